"""FastMCP servers that are made from an OpenAPI document."""

from __future__ import annotations

import re
from typing import Final

from evalgap.frameworks.kit.agents import hold
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.openapi import Operation, operation_tools
from evalgap.frameworks.kit.tools import LISTS_TOOLS, Tool, name_of
from evalgap.frameworks.mcp import FAST_SERVER, NAME
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Call, LibraryClass

LONGEST_NAME: Final = 56
"""Where FastMCP cuts an operation's name."""
OPERATIONS: Final = LibraryClass("OpenAPIProvider")
OPERATIONS.method(LISTS_TOOLS)(lambda vm, call: list(call.this.vars["tools"]))


@FAST_SERVER.static("from_openapi")
def _from_openapi(vm: Machine, call: Call) -> Value:
    renamed = dict(containers.pairs_of(vm, call.get(None, "mcp_names")))

    def name(operation: Operation) -> str:
        given = name_of(vm, renamed.get(operation.id)) or (operation.id or "").partition("__")[0]
        words = given or operation.summary or f"{operation.method.upper()}_{operation.path}"
        words = re.sub(r"[^\w\s.-]", "", words, flags=re.ASCII)
        return re.sub(r"[\s._-]+", "_", words).strip("_")[:LONGEST_NAME]

    # Route maps may exclude an operation or make a resource of it.
    is_mapped = call.kwargs.keys() & {"route_maps", "route_map_fn"}
    tools = [Tool(None)] if is_mapped else operation_tools(vm, call.get(0, "openapi_spec"), name)
    server = calls.call(vm, FAST_SERVER, [call.get(2, "name")])
    hold(vm, server, vm.new_instance(OPERATIONS, tools=tuple(tools)), NAME)
    return server


FRAMEWORK: Final = Framework(NAME, {"fastmcp": ()}, "from_openapi", Library())
