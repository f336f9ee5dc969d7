"""Models of the clients that start an MCP server over stdio, where the server is the repository's own.

For any other server they stay calls of unknown code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from evalgap.frameworks import mcp
from evalgap.frameworks.kit.agents import LISTENERS
from evalgap.frameworks.kit.tools import LISTS_TOOLS, prefixed
from evalgap.frameworks.mcp.stdio import LAUNCH, launch_in, served_tools
from evalgap.interpreter.execution import calls, containers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Map, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Instance,
    LibraryClass,
    Model,
    Native,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library()
_STREAMS: Final = LibraryClass("stdio_client")
_TOOLSET: Final = LibraryClass("MCPServerStdio", base=LAUNCH)
_CLIENTS: Final = LibraryClass("MultiServerMCPClient")
_TOOL: Final = LibraryClass("StructuredTool")
_SERVED: Final = hidden("served tool")


def _parameters(vm: Machine, call: Call, cls: LibraryClass = LAUNCH) -> Value:
    """For a class that takes a command and its arguments, or some settings that hold them."""
    given = dict(zip(("command", "args"), call.args, strict=False)) | call.kwargs
    first = vm.plain(call.get(0, "params", "server_params", "client", "transport"))
    is_wrapper = "args" not in given and (type(first) is Map or isinstance(first, Instance))
    launch = launch_in(vm, first if is_wrapper else vm.new_dict(given), cls)
    return launch and vm.heap.new(Instance(cls, launch.vars | call.kwargs))


def _script(vm: Machine, call: Call) -> Value:
    words = (call.get(0, "script_path"), *containers.items_of(vm, call.get(1, "args") or ()))
    return _parameters(vm, Call([], call.kwargs | {"command": "python", "args": words}))


def _streams(vm: Machine, call: Call) -> Value:
    launch = launch_in(vm, call.get(0, "server"))
    return launch and vm.new_instance(_STREAMS, launch=launch)


_STREAMS.method("__aenter__")(lambda vm, call: (call.this.vars["launch"],) * 2)
_STREAMS.method("__aexit__")(nothing)


def _session(vm: Machine, call: Call) -> Value:
    stream = vm.plain(call.get(0, "read_stream"))
    return calls.call(vm, mcp.SESSION, [stream]) if is_a(stream, LAUNCH) else None


def _strands_client(vm: Machine, call: Call) -> Value:
    """It is given a function that opens the transport."""
    opener = call.get(0, "transport_callable")
    streams: Value = vm.plain(calls.call(vm, opener, [])) if unwrapped(opener) else None
    return launch_in(vm, streams.vars["launch"], _TOOLSET) if is_a(streams, _STREAMS) else None


def _as_list(vm: Machine, call: Call) -> Value:
    toolset = _parameters(vm, call, _TOOLSET)
    return toolset and vm.new_list([toolset])


_TOOLSET.method("list_tools_sync")(lambda vm, call: vm.new_list([call.this]))


@_TOOLSET.method("call_tool_sync", "call_tool_async")
def _call_for_strands(vm: Machine, call: Call) -> Value:
    result = _call_tool(vm, call.this, call.get(1, "name"), call.get(2, "arguments"))
    return unknown_calls.carrying(vm, [objects.get_attribute(vm, result, "data")])


def _call_tool(vm: Machine, launch: Value, name: Value, arguments: Value) -> Value:
    session = calls.call(vm, mcp.SESSION, [launch])
    return calls.call_method(vm, session, "call_tool", [name, arguments])


@_TOOLSET.method(LISTS_TOOLS)
def _listed(vm: Machine, call: Call) -> Value:
    """An agent's run takes its tools, and tells Pydantic AI's `process_tool_call` of whichever it calls."""
    hook = call.this.vars.get("process_tool_call")

    def tell(vm: Machine, outcomes: Sequence[Value]) -> None:
        outcome = vm.plain(present(outcomes[0]))
        given = [UNKNOWN, Native(lambda vm, _: UNKNOWN), objects.get_attribute(vm, outcome, "name"), UNKNOWN]
        vm.maybe(lambda: calls.finish(vm, calls.call(vm, hook, given)))

    if hook is not None and vm.is_eval:
        vm.note(LISTENERS).append(listener := vm.new_list(()))
        listener.on_add = tell
    return LAUNCH.methods[LISTS_TOOLS](vm, call)


_TOOLSET.method("connect", "cleanup", "close", "start", "stop")(nothing)
_TOOLSET.method("list_tools")(lambda vm, call: UNKNOWN)
_TOOLSET.method("call_tool")(
    lambda vm, call: _call_tool(
        vm, call.this, call.get(0, "name", "tool_name"), call.get(1, "arguments", "tool_args")
    )
)


@_TOOLSET.method("direct_call_tool")
def _direct_call(vm: Machine, call: Call) -> Value:
    result = _call_tool(vm, call.this, call.get(0, "name"), call.get(1, "args"))
    return objects.get_attribute(vm, result, "data")


def _tool_objects(vm: Machine, launch: Instance, prefix: Value = None) -> list[Value]:
    """A server's tools as LangChain has them."""
    tools = served_tools(vm, launch)
    return [
        vm.new_instance(_TOOL, name=shown.name, launch=launch, own_name=own.name, **{_SERVED: shown})
        if shown.name
        else Many(shown.value)
        for own, shown in zip(tools, prefixed(tools, prefix), strict=True)
    ]


_TOOL.method(LISTS_TOOLS)(lambda vm, call: [replace(call.this.vars[_SERVED], value=call.this)])


@_TOOL.method("ainvoke", "invoke", "arun")
def _invoke(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    result = _call_tool(vm, state["launch"], state["own_name"], call.get(0, "input"))
    # It is text or a list of blocks, by the adapter's version.
    return unknown_calls.carrying(vm, [objects.get_attribute(vm, result, "data")])


def _load_tools(vm: Machine, call: Call) -> Value:
    session = vm.plain(call.get(0, "session"))
    launch = launch_in(
        vm, session.vars.get("server") if is_a(session, mcp.SESSION) else call.get(None, "connection")
    )
    return launch and vm.new_list(_tool_objects(vm, launch))


def _clients(vm: Machine, call: Call) -> Value:
    connections = containers.pairs_of(vm, call.get(0, "connections"))
    launches = {name: launch_in(vm, present(each)) for name, each in connections}
    prefixes = call.get(None, "tool_name_prefix") is True
    return (
        vm.new_instance(_CLIENTS, launches=vm.new_dict(launches), prefixes=prefixes)
        if any(launches.values())
        else None
    )


@_CLIENTS.method("get_tools")
def _get_tools(vm: Machine, call: Call) -> Value:
    state, wanted = call.this.vars, call.get(None, "server_name")
    tools: list[Value] = []
    for name, launch in state["launches"].entries():
        if type(wanted) is not str or wanted == name:
            tools += (
                _tool_objects(vm, launch, name if state["prefixes"] else None) if launch else [Many(UNKNOWN)]
            )
    return vm.new_list(tools)


@_CLIENTS.method("session")
def _named_session(vm: Machine, call: Call) -> Value:
    launch = containers.get_item(vm, call.this.vars["launches"], call.get(0, "server_name"))
    return calls.call(vm, mcp.SESSION, [launch])


_MODELS: Final[dict[str, Model]] = {
    **dict.fromkeys(("StdioServerParameters", "StdioServerParams", "StdioTransport"), _parameters),
    **dict.fromkeys(
        ("MCPServerStdio", "MCPToolset", "FastMCPToolset", "MCPTools", "MCPStdioTool"),
        lambda vm, call: _parameters(vm, call, _TOOLSET),
    ),
    "PythonStdioTransport": _script,
    "MCPClient": _strands_client,
    "mcp_server_tools": _as_list,
    "stdio_client": _streams,
    "ClientSession": _session,
    "load_mcp_tools": _load_tools,
    "MultiServerMCPClient": _clients,
}


@LIBRARY.on_unmodelled.append
def _if_ours(vm: Machine, callee: Value, call: Call) -> Value:
    model = _MODELS.get(callee.last) if type(callee) is External else None
    return (model and model(vm, call)) or MISSING
