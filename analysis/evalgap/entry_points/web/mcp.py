"""An MCP server as a web application: its own routes, and a tool for each request that names one."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.entry_points.web import requests, responses, routes, starlette
from evalgap.entry_points.web.requests import Unreachable
from evalgap.frameworks.kit.agents import held_tools
from evalgap.frameworks.mcp import SERVER, SESSION
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Unknown, Value, functions_in, hidden
from evalgap.interpreter.values.entities import Call, Instance, Native

LIBRARY: Final = Library()
_OWN_ROUTES: Final = hidden("routes")


@SERVER.method("custom_route")
@routes.decorator
def _custom_route(vm: Machine, call: Call, endpoint: Value) -> None:
    route = routes.new_route(vm, call.get(0, "path"), endpoint, call.get(1, "methods"), {})
    # A request for one of them is the only way to run it.
    routes.register(vm, call.this, [Unreachable(route)], _OWN_ROUTES)


@SERVER.method("http_app", "sse_app", "streamable_http_app")
def _web_app(vm: Machine, call: Call) -> Value:
    server = call.this
    # Whoever else is given the application can run only a tool that the eval names.
    words = vm.stack[0].file.words if vm.is_eval and vm.stack else None
    tools = Unknown(
        holds=functions_in(each.target for each in held_tools(vm, server) if not words or each.name in words)
    )
    run = Native(lambda vm, inner: _answer(vm, server, tools, inner.get(1)))
    protocol = routes.new_route(vm, "/{path:path}", tools, None, {starlette.RUN: run})
    own = [each.value for each in routes.registered(vm, server, _OWN_ROUTES) if type(each) is Unreachable]
    return calls.call(
        vm, starlette.APP, [], {"routes": (*own, protocol), "middleware": call.get(None, "middleware")}
    )


def _answer(vm: Machine, server: Instance, tools: Unknown, request: Instance) -> Value:
    vm.heap.write(request, requests.HANDLED, True)
    message = handlers.converting(vm, partial(requests.json_of, vm, request), lambda error: vm.new_dict({}))

    def part(of: Value, name: str) -> Value:
        return calls.call_method(vm, of, "get", [name])

    is_call = logic.truth(vm, logic.equal(vm, part(message, "method"), "tools/call"))
    if is_call is None and request.vars["method"] != "GET":
        routes.doubt(vm, request, "which tool it names", [tools])
    if not is_call:
        return responses.unknown_response(vm)
    session, given = calls.call(vm, SESSION, [server]), containers.get_item(vm, message, "params")
    result = calls.call(
        vm, objects.get_attribute(vm, session, "call_tool"), [part(given, "name"), part(given, "arguments")]
    )
    reply = {"result": vm.lift(partial(_as_sent, vm), result), "id": part(message, "id"), "jsonrpc": "2.0"}
    return responses.new_response(vm, responses.encoded(vm, vm.new_dict(reply)), UNKNOWN)


def _as_sent(vm: Machine, result: Value) -> Value:
    sent = {name: objects.get_attribute(vm, result, name) for name in ("isError", "structuredContent")}
    blocks = containers.items_of(vm, objects.get_attribute(vm, result, "content"))
    content = (
        vm.new_dict({name: objects.get_attribute(vm, each, name) for name in ("type", "text")})
        for each in blocks
    )
    return vm.new_dict(sent | {"content": vm.new_list(content)})
