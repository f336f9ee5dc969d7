"""MCP, as the official SDK and FastMCP offer it: the classes that the modules beside this one model."""

from __future__ import annotations

from typing import Final

from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.testing import DIRECT, CallStyle, Releases, TestStyle
from evalgap.frameworks.mcp.harness import HARNESS
from evalgap.frameworks.mcp.middleware import MIDDLEWARE
from evalgap.interpreter.library import Library

NAME: Final = "MCP"
LIBRARY: Final = Library(
    products={"server"}, server_commands=dict.fromkeys(("fastmcp", "mcp"), ("mcp", "server", "app"))
)

SERVER: Final = LIBRARY.define("mcp:FastMCP", "mcp:MCPServer")
FAST_SERVER: Final = LIBRARY.define("fastmcp:FastMCP", base=SERVER)
LOW_LEVEL: Final = LIBRARY.define("mcp.server:Server")
TOOL: Final = LIBRARY.define("fastmcp:FunctionTool", "fastmcp.tools:Tool", "mcp.server:Tool")
SESSION: Final = LIBRARY.define("mcp:Client")
FAST_CLIENT: Final = LIBRARY.define("fastmcp:Client", base=SESSION)
TEXT: Final = LIBRARY.define("mcp:TextContent")
LIBRARY.constant(MIDDLEWARE, "fastmcp:Middleware")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools resources fn name_or_fn on_* providers "
    "warn_on_* lifespan auth_server_provider token_verifier *_security website_url icons meta app task* host "
    "port *_path *log_level json_response stateless_http dependencies mask_error_details dereference_schemas "
    "list_page_size structured_output run_in_thread exclude_args experimental_capabilities subscriptions",
)
_GIVES_OBJECTS: Final = Releases("fastmcp", "fastmcp", (2, 7), (3,))
"""In these, a decorated function cannot be called."""


FRAMEWORK: Final = Framework(
    NAME,
    {"mcp": (), "fastmcp": ()},
    "FastMCP MCPServer Server tool add_tool call_tool on_call_tool mount import_server from_function "
    "from_tool Middleware add_middleware",
    LIBRARY,
    supplied_tools="mcp(_|$)",
    tool_sources=("mcp", "list_tools"),
    served_tool_sources=(
        "proxy",
        "openapi",
        "from_fastapi",
        "provider",
        "transform",
        "middleware",
        "list_tools",
        "call_tool",
        "_tool_manager",
        "tool_names",
        "import_module",
        "walk_packages",
        "iter_modules",
        "entry_points",
    ),
    test_style=TestStyle(
        (DIRECT, CallStyle("fn"), CallStyle("fn", decorator="tool", releases=_GIVES_OBJECTS)),
        harness=HARNESS,
        pure_modules=("mcp.types",),
        versioned_results=SERVER,
    ),
)
