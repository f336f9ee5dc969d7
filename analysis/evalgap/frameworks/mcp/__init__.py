"""MCP servers, as the official SDK and FastMCP declare them, and their in-memory clients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    attach,
    methods_of,
    parts_of,
    read_options,
    read_tool_options,
)
from evalgap.frameworks.kit.agents import (
    TOOLS,
    become_holder,
    each_of,
    held_tools,
    hold,
    keep_settings,
    start_holding,
)
from evalgap.frameworks.kit.dispatch import declare_dispatched, dispatched_from
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import (
    Interceptor,
    ToolCall,
    ask,
)
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import UnknownOption, declare_part
from evalgap.frameworks.kit.schemas import SIGNATURE
from evalgap.frameworks.kit.testing import DIRECT, CallStyle, TestStyle
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    TOOL_NAME,
    Tool,
    by_name,
    class_name,
    declare_tools,
    decorator,
    doubt_option,
    find_tool,
    function_tool,
    holder_of,
    mark_function,
    name_of,
    note_missing_tool,
    prefixed,
    run_tool,
    shown_name,
    tools_in,
)
from evalgap.frameworks.mcp.middleware import MIDDLEWARE, ON_LISTING, middleware_parts, own_hooks, seeing_name
from evalgap.frameworks.mcp.stdio import LAUNCH, launch_in, with_server
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, handlers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import programs
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import (
    HOLDER,
    UNKNOWN,
    Many,
    Seq,
    Text,
    Unknown,
    Value,
    functions_in,
    hidden,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Native,
    is_a,
    unwrapped,
)
from evalgap.model import UnitKind

NAME: Final = "MCP"
LIBRARY: Final = Library(products={"server"})

SERVER: Final = LIBRARY.define("mcp:FastMCP", "mcp:MCPServer")
FAST_SERVER: Final = LIBRARY.define("fastmcp:FastMCP", base=SERVER)
LOW_LEVEL: Final = LIBRARY.define("mcp.server:Server")
TOOL: Final = LIBRARY.define("fastmcp:FunctionTool", "fastmcp.tools:Tool", "mcp.server:Tool")
MOUNT: Final = LibraryClass("Mount")
MANAGER: Final = LibraryClass("ToolManager")
SESSION: Final = LIBRARY.define("mcp:Client")
FAST_CLIENT: Final = LIBRARY.define("fastmcp:Client", base=SESSION)
RESULT: Final = LibraryClass("CallToolResult")
TEXT: Final = LIBRARY.define("mcp:TextContent")
_OTHER_HANDLERS: Final = hidden("resources and prompts")
_HANDLER: Final = hidden("call handler")
_MIDDLEWARE: Final = hidden("middleware")
LIBRARY.constant(MIDDLEWARE, "fastmcp:Middleware")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools resources fn name_or_fn on_* providers "
    "warn_on_* lifespan auth_server_provider token_verifier *_security website_url icons meta app task* host "
    "port *_path *log_level json_response stateless_http dependencies mask_error_details dereference_schemas "
    "list_page_size structured_output run_in_thread exclude_args experimental_capabilities subscriptions",
)


@SERVER.method("__init__")
@LOW_LEVEL.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "server", NAME, call.get(0, "name"), call.kwargs)
    keep_settings(vm, call.this, {"name": call.get(0, "name")})
    start_holding(vm, call.this, call.get(None, "tools"), NAME)
    if handler := call.get(None, "on_call_tool"):
        _handle_calls(vm, call.this, handler, takes_context=True)
    for middleware in each_of(vm, call.get(None, "middleware")):
        _add_middleware(vm, Call([middleware], {}, call.this))
    for provider in each_of(vm, call.get(None, "providers")):
        _add_provider(vm, Call([provider], {}, call.this))
    # A client in the same process is not asked to log in.
    options = {key: value for key, value in call.kwargs.items() if key not in ("middleware", "auth")}
    read_options(vm, call.this, options, NAME)


@FAST_SERVER.method("add_middleware")
def _add_middleware(vm: Machine, call: Call) -> Value:
    middleware = vm.plain(call.get(0, "middleware"))
    vm.heap.write(call.this, _MIDDLEWARE, (*each_of(vm, call.this.vars.get(_MIDDLEWARE)), middleware))
    attach(vm, call.this, middleware_parts(vm, middleware), NAME)


def _declare_middleware(vm: Machine, cls: Class) -> None:
    for hook in own_hooks(cls):
        declare_part(vm, hook, NAME)


MIDDLEWARE.on_subclass = _declare_middleware


def _notify(vm: Machine, server: Value, methods: Sequence[str]) -> None:
    """Has a server's middleware see a request of which nothing more is known."""
    if is_a(server, LAUNCH):
        with_server(vm, server, lambda started: _notify(vm, started, methods))
    for middleware in each_of(vm, server.vars.get(_MIDDLEWARE)) if isinstance(server, Instance) else ():
        for _, method in methods_of(vm, middleware, methods):
            vm.maybe(partial(ask, vm, method, UNKNOWN, UNKNOWN))


@TOOL.static("from_function")
def _new_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "fn")
    tool = vm.new_instance(TOOL, fn=function, name=shown_name(vm, function, call.get(1, "name")))
    declare_tools(vm, tool, NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    return tool


@TOOL.static("from_tool")
def _transformed(vm: Machine, call: Call) -> Value:
    """The same function behind other arguments, or another function that may forward to it."""
    inner = next(iter(tools_in(vm, call.get(0, "tool"))), Tool(None))
    function, name = call.get(None, "transform_fn") or inner.target, call.get(None, "name") or inner.name
    changes = {"transform_args": call.get(None, "transform_args"), "transform_fn": None}
    if function is not inner.target:
        changes["transform_fn"] = Unknown(holds=functions_in([inner.target]))
    return _new_tool(vm, Call([function, name], changes))


function_tool(TOOL, "fn")


@TOOL.method("run")
def _run(vm: Machine, call: Call) -> Value:
    return _result(vm, run_tool(vm, call.this.vars.get("fn"), call.get(0, "arguments")))


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    tool = _new_tool(vm, Call([function, name], options.kwargs))
    if options.this:
        hold(vm, options.this, tool, NAME)
    if type(function) is Function:
        # FastMCP 2 returns a tool object where the others return the function. This stands for both.
        attributes = {"fn": function, "name": tool.vars["name"], TOOL_NAME: name, "run": Native(_run, tool)}
        mark_function(vm, function, attributes)
    return function


SERVER.method("tool")(decorator(_register, "name"))
LIBRARY.function("fastmcp:tool")(decorator(_register, "name"))


@SERVER.method("add_tool")
def _add_tool(vm: Machine, call: Call) -> Value:
    given, name = call.get(0, "fn", "tool"), call.get(1, "name")
    hold(vm, call.this, given if name is None else _new_tool(vm, Call([given, name], {})), NAME)


@SERVER.method("resource", "prompt", "completion")
@LOW_LEVEL.method("list_tools", "list_resources", "read_resource", "list_prompts", "get_prompt")
def _not_a_tool(vm: Machine, call: Call) -> Value:
    def keep(vm: Machine, inner: Call) -> Value:
        held = functions_in([inner.get(0), call.this.vars.get(_OTHER_HANDLERS)])
        vm.heap.write(call.this, _OTHER_HANDLERS, Unknown(holds=held))
        return inner.get(0)

    return keep(vm, call) if type(call.get(0)) is Function else Native(keep)


LOW_LEVEL.method("create_initialization_options", "get_capabilities")(lambda vm, call: UNKNOWN)


@SERVER.method(
    "run", "run_async", "run_stdio_async", "run_http_async", "run_sse_async", "run_streamable_http_async"
)
@LOW_LEVEL.method("run")
def _serve(vm: Machine, call: Call) -> Value:
    """Starting a server calls none of its tools."""
    vm.risks += 1
    programs.serve(vm, call.this)


@SERVER.method("mount", "import_server")
def _mount(vm: Machine, call: Call) -> Value:
    child, prefix = call.get(0, "server"), call.get(1, "prefix", "namespace")
    if type(child) is str:
        child, prefix = prefix, child
    mount = Instance(MOUNT, {"server": child, "prefix": prefix, HOLDER: holder_of(child)})
    hold(vm, call.this, vm.heap.new(mount), NAME)


MOUNT.method(LISTS_TOOLS)(
    lambda vm, call: prefixed(tools_in(vm, call.this.vars["server"]), call.this.vars["prefix"])
)


@SERVER.method(LISTS_TOOLS)
def _served_tools(vm: Machine, call: Call) -> Value:
    """Each with the middleware that a call of it passes."""
    parts = [each for each in parts_of(vm, call.this) if isinstance(each, Interceptor | UnknownOption)]

    def served(tool: Tool) -> Tool:
        own = (seeing_name(each, tool.name) if type(each) is Interceptor else each for each in parts)
        return replace(tool, parts=(*own, *tool.parts))

    return list(map(served, held_tools(vm, call.this))) if parts else held_tools(vm, call.this)


@FAST_SERVER.method("add_provider")
def _add_provider(vm: Machine, call: Call) -> Value:
    provider = call.get(0, "provider")
    is_server = is_a(provider, SERVER)
    _mount(
        vm, Call([provider if is_server else Unknown(holds=functions_in([provider]))], call.kwargs, call.this)
    )


def _tool_objects(vm: Machine, this: Value) -> list[Tool]:
    return [
        replace(tool, value=vm.new_instance(TOOL, fn=tool.target, name=tool.name)) if tool.target else tool
        for tool in held_tools(vm, this)
    ]


@SERVER.method("get_tools")
@MANAGER.method("get_tools")
def _tool_table(vm: Machine, call: Call) -> Value:
    return by_name(vm, _tool_objects(vm, call.this))


@SERVER.method("list_tools")
@MANAGER.method("list_tools")
def _tool_list(vm: Machine, call: Call) -> Value:
    _notify(vm, call.this, ON_LISTING)
    return vm.new_list(tool.value if tool.name else Many(tool.value) for tool in _tool_objects(vm, call.this))


@SERVER.method("get_tool")
@MANAGER.method("get_tool")
def _get_tool(vm: Machine, call: Call) -> Value:
    tool = find_tool(vm, _tool_objects(vm, call.this), call.get(0, "name", "key"))
    return tool.value if tool else UNKNOWN


MANAGER.getter("_tools")(lambda vm, this: _tool_table(vm, Call([], {}, this)))
SERVER.getter("_tool_manager")(
    lambda vm, this: vm.heap.new(Instance(MANAGER, {TOOLS: this.vars.get(TOOLS, UNKNOWN)}))
)
SERVER.getter("_mcp_server", "_lowlevel_server")(lambda vm, this: this)


def _handle_calls(vm: Machine, server: Instance, handler: Value, takes_context: bool = False) -> Value:
    vm.heap.write(server, _HANDLER, (handler, takes_context))
    declare_unit(vm, handler, UnitKind.TOOL, None, NAME, holder=holder_of(server))
    if (function := unwrapped(handler)) and not vm.is_eval:
        for dispatcher, targets in dispatched_from(vm, function):
            declare_dispatched(vm, dispatcher, targets, NAME, holder_of(server))
            if dispatcher in targets.values():
                declare_unit(vm, dispatcher, UnitKind.TOOL, None, NAME, holder=holder_of(server))
    return handler


LOW_LEVEL.method("call_tool")(
    lambda vm, call: Native(lambda vm, inner: _handle_calls(vm, call.this, inner.get(0)))
)


def _dispatch(vm: Machine, server: Value, call: Call) -> Value:
    """What the tool's own function returns."""
    if is_a(server, LAUNCH):
        return with_server(vm, server, lambda started: _dispatch(vm, started, call))
    name, arguments = call.get(0, "name", "key"), call.get(1, "arguments")
    if isinstance(server, Instance) and _HANDLER in server.vars:
        handler, takes_context = server.vars[_HANDLER]
        given = (
            [UNKNOWN, vm.new_instance(RESULT, name=name, arguments=arguments)]
            if takes_context
            else [name, arguments]
        )
        return calls.finish(vm, calls.call(vm, handler, given))
    is_known = isinstance(server, Instance) and TOOLS in server.vars
    tools = (tools_in if is_a(server, SERVER) else held_tools)(vm, server) if is_known else []

    def run(one: Value) -> Value:
        note_missing_tool(vm, server, tools, one)
        vm.risks += 1
        tool = find_tool(vm, tools, one) or Tool(
            name_of(vm, one), parts=tuple(parts_of(vm, server) if is_known else ())
        )
        for option in (each for each in tool.parts if type(each) is UnknownOption):
            doubt_option(vm, option.name, option.value, functions_in([tool.target], 3))
        middleware = [each for each in tool.parts if type(each) is Interceptor]
        if middleware:
            middleware.append(Interceptor(None, _call_behind_middleware))
        return ToolCall(tool, arguments, middleware, schema=SIGNATURE).proceed(vm)

    return vm.each(name, run)


def _call_behind_middleware(vm: Machine, _: Value, call: ToolCall) -> Value:
    return _result(vm, handlers.converting(vm, partial(call.proceed, vm), partial(_as_tool_error, vm)))


def _as_tool_error(vm: Machine, error: Value) -> Value:
    message = objects.to_text(vm, error)
    vm.throw(vm.lift(lambda words: vm.error("mcp.ToolError", text.concat([UNKNOWN, words])), message))


def _content(vm: Machine, value: Value) -> Value:
    def is_ready(each: Value) -> bool:
        return type(each) is Seq and any(
            isinstance(item, Instance) and type(item.cls) is LibraryClass for item in each.items
        )

    if any(map(is_ready, vm.choices(value))):
        return value
    words = vm.lift(
        lambda each: each if isinstance(each, str | Text | Unknown) else text.Encoded(as_data(vm, each)),
        value,
    )
    return vm.new_list([vm.new_instance(TEXT, type="text", text=words)])


def _result(vm: Machine, value: Value, failed: bool = False) -> Value:
    if all(class_name(each).endswith("CallToolResult") for each in vm.choices(value)):
        return value
    flag = vm.lift(lambda _: failed, value)
    data = vm.lift(
        lambda each: each if not isinstance(each, str | Text) else vm.new_dict({"result": each}), value
    )
    return vm.new_instance(
        RESULT,
        content=_content(vm, value),
        data=value,
        is_error=flag,
        isError=flag,
        structured_content=data,
        structuredContent=data,
    )


RESULT.method("__getitem__")(lambda vm, call: unknown_calls.carrying(vm, [call.this.vars.get("data")]))
RESULT.method("__str__")(
    lambda vm, call: vm.lift(lambda each: text.concat([Many(text.shown(each))]), call.this.vars.get("data"))
)
RESULT.method("__iter__")(
    lambda vm, call: (call.this.vars.get("content"), call.this.vars.get("structured_content"))
)


@SERVER.method("call_tool", "_call_tool_mcp", "_mcp_call_tool")
def _call_on_server(vm: Machine, call: Call) -> Value:
    return _result(vm, _call_on_manager(vm, call))


@MANAGER.method("call_tool")
def _call_on_manager(vm: Machine, call: Call) -> Value:
    return handlers.converting(vm, partial(_dispatch, vm, call.this, call), partial(_as_tool_error, vm))


@LIBRARY.function("fastmcp:FastMCPTransport", "mcp:InMemoryTransport")
def _transport(vm: Machine, call: Call) -> Value:
    return call.get(0, "mcp", "server")


@LIBRARY.function("mcp:create_connected_server_and_client_session")
def _connected(vm: Machine, call: Call) -> Value:
    return calls.call(vm, SESSION, [call.get(0, "server")])


@SESSION.method("__init__")
def _connect(vm: Machine, call: Call) -> Value:
    given = call.get(0, "transport", "server")
    vm.heap.write(call.this, "server", launch_in(vm, given) or given)
    _notify(vm, vm.plain(given), ["on_initialize", "on_discover"])


SESSION.method("initialize", "ping", "send_ping", "send_notification")(lambda vm, call: UNKNOWN)


@SESSION.method("read_resource", "get_prompt", "complete")
def _ask_for_no_tool(vm: Machine, call: Call) -> Value:
    """It can run a tool only by way of the server's resources and prompts."""

    def handlers_of(server: Value) -> Value:
        if is_a(server, LAUNCH):
            return with_server(vm, server, handlers_of)
        return server.vars.get(_OTHER_HANDLERS) if is_a(server, SERVER) or is_a(server, LOW_LEVEL) else server

    held = functions_in([vm.each(call.this.vars.get("server"), handlers_of)])
    vm.risks += 1
    vm.doubt("a resource or a prompt is asked for here, and is not followed", functions=held)
    return UNKNOWN


@SESSION.method("send_request")
def _send_request(vm: Machine, call: Call) -> Value:
    """A request that the eval builds itself calls a tool only if the eval spells that kind of request."""
    files = {each.file for each in vm.stack}
    vm.dependencies.update(Dependency(ReadKind.TEXT, each.path) for each in files)
    if any("CallToolRequest" in each.text or "tools/call" in each.text for each in files):
        return unknown_calls.call_unknown(vm, Unknown(name="send_request", of=call.this), call)
    return _ask_for_no_tool(vm, call)


@SESSION.method("list_tools")
def _listed(vm: Machine, call: Call) -> Value:
    _notify(vm, vm.plain(call.this.vars.get("server")), ON_LISTING)
    return UNKNOWN


@SESSION.method("call_tool", "call_tool_mcp")
def _call_through_client(vm: Machine, call: Call) -> Value:
    raises = is_a(call.this, FAST_CLIENT) and logic.truth(vm, call.get(None, "raise_on_error", default=True))

    def on_error(error: Value) -> Value:
        if raises:
            _as_tool_error(vm, error)
        return _result(
            vm, vm.lift(lambda words: text.concat([UNKNOWN, words]), objects.to_text(vm, error)), failed=True
        )

    def succeed() -> Value:
        return _result(vm, vm.each(call.this.vars.get("server"), lambda server: _dispatch(vm, server, call)))

    return handlers.converting(vm, succeed, on_error)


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
    test_style=TestStyle((DIRECT, CallStyle("fn")), pure_modules=("mcp.types",), versioned_results=SERVER),
)
