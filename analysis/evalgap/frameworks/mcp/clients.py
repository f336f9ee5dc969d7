"""MCP clients, connected to a server in the same process or to one that they start."""

from __future__ import annotations

from evalgap.frameworks.mcp import FAST_CLIENT, LIBRARY, LOW_LEVEL, SERVER, SESSION
from evalgap.frameworks.mcp.middleware import ON_LISTING
from evalgap.frameworks.mcp.results import as_tool_error, tool_result
from evalgap.frameworks.mcp.servers import OTHER_HANDLERS, dispatch, notify
from evalgap.frameworks.mcp.stdio import LAUNCH, launch_in, with_server
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, handlers, objects, unknown_calls
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Unknown, Value, functions_in, text
from evalgap.interpreter.values.entities import Call, is_a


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
    notify(vm, vm.plain(given), ["on_initialize", "on_discover"])


SESSION.method("initialize", "ping", "send_ping", "send_notification")(lambda vm, call: UNKNOWN)


@SESSION.method("read_resource", "get_prompt", "complete")
def _ask_for_no_tool(vm: Machine, call: Call) -> Value:
    """It can run a tool only by way of the server's resources and prompts."""

    def handlers_of(server: Value) -> Value:
        if is_a(server, LAUNCH):
            return with_server(vm, server, handlers_of)
        return server.vars.get(OTHER_HANDLERS) if is_a(server, SERVER) or is_a(server, LOW_LEVEL) else server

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
    notify(vm, vm.plain(call.this.vars.get("server")), ON_LISTING)
    return UNKNOWN


def _call_through_client(vm: Machine, call: Call, raises: bool | None = False) -> Value:
    def on_error(error: Value) -> Value:
        if raises:
            as_tool_error(vm, error)
        return tool_result(
            vm, vm.lift(lambda words: text.concat([UNKNOWN, words]), objects.to_text(vm, error)), failed=True
        )

    def succeed() -> Value:
        return tool_result(
            vm, vm.each(call.this.vars.get("server"), lambda server: dispatch(vm, server, call))
        )

    return handlers.converting(vm, succeed, on_error)


SESSION.method("call_tool", "call_tool_mcp")(_call_through_client)


@FAST_CLIENT.method("call_tool")
def _call_or_raise(vm: Machine, call: Call) -> Value:
    return _call_through_client(vm, call, logic.truth(vm, call.get(None, "raise_on_error", default=True)))
