"""WebSockets. The interpreter cannot pause a route, so it runs the route anew on all that has been sent."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.entry_points.web import responses, serving
from evalgap.entry_points.web.requests import CONNECTION, HANDLED, from_json
from evalgap.entry_points.web.responses import in_starlette
from evalgap.interpreter.execution import containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.values import UNKNOWN, Many, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Manager, Native

LIBRARY: Final = Library()
SOCKET: Final = LIBRARY.define(*in_starlette("WebSocket"), base=CONNECTION)
SESSION: Final = LibraryClass("WebSocketTestSession")
"""The test's end."""
_SENT: Final = hidden("sent")
_INCOMING: Final = hidden("incoming")
_READ: Final = hidden("read")
"""How many of the incoming messages."""
_CLOSED: Final = hidden("closed")
_IS_BEHIND: Final = hidden("is behind")
_CONNECT: Final = hidden("connect")


def connect(vm: Machine, app: Value, new_socket: Callable[[], Instance]) -> Manager:
    def run_route(vm: Machine, call: Call) -> Value:
        session, socket, start = call.this, new_socket(), len(vm.jumps)
        socket.vars |= {_SENT: vm.new_list(()), _INCOMING: session.vars[_SENT], _READ: 0, _CLOSED: False}
        ends = vm.attempt(partial(serving.serve, vm, app, socket))
        vm.meet(ends + [(jump.version, None) for jump in vm.take(start, JumpKind.SUSPEND)])
        is_closed = socket.vars[_CLOSED] if socket.vars.get(HANDLED) else UNKNOWN
        for name, value in {_INCOMING: socket.vars[_SENT], _CLOSED: is_closed, _IS_BEHIND: False}.items():
            vm.heap.write(session, name, value)

    def around(block: Callable[[Value], None]) -> None:
        session = vm.heap.new(Instance(SESSION, {_SENT: vm.new_list(()), _READ: 0, _IS_BEHIND: True}))
        session.vars[_CONNECT] = Native(run_route, session)
        _catch_up(vm, session)
        if session.vars[_CLOSED] is not False and not containers.items_of(vm, session.vars[_INCOMING]):
            vm.maybe(partial(_disconnect, vm, session.vars[_CLOSED]))
        block(session)
        _catch_up(vm, session)

    return Manager(around)


def _catch_up(vm: Machine, end: Instance) -> None:
    if end.vars.get(_IS_BEHIND, False) is not False:
        end.vars[_CONNECT].model(vm, Call([], {}, end))


def _disconnect(vm: Machine, code: Value) -> None:
    error = vm.error("starlette.websockets.WebSocketDisconnect")
    error.vars["code"] = code
    vm.throw(error)


def _send(is_json: bool, vm: Machine, call: Call) -> Value:
    if _SENT in call.this.vars:
        data = call.get(0, "data")
        containers.extend(vm, call.this.vars[_SENT], [responses.encoded(vm, data) if is_json else data])
        vm.heap.write(call.this, _IS_BEHIND, _CONNECT in call.this.vars)


def _receive(is_json: bool, vm: Machine, call: Call) -> Value:
    end = call.this
    _catch_up(vm, end)
    position = end.vars.get(_READ)
    if position is None:
        return UNKNOWN
    if type(position) is int and position >= len(containers.items_of(vm, end.vars[_INCOMING])):
        if end.cls is not SESSION:
            vm.jump(JumpKind.SUSPEND, None, None)
        if end.vars[_CLOSED] not in (False, UNKNOWN):
            _disconnect(vm, end.vars[_CLOSED])
        vm.maybe(partial(_disconnect, vm, UNKNOWN))
        return UNKNOWN
    vm.heap.write(end, _READ, position + 1 if type(position) is int else UNKNOWN)
    return _parsed(is_json, vm, containers.get_item(vm, end.vars[_INCOMING], position))


def _parsed(is_json: bool, vm: Machine, message: Value) -> Value:
    if type(message) is Many:
        return Many(_parsed(is_json, vm, message.value))
    return from_json(vm, message) if is_json else message


def _iterate(is_json: bool, vm: Machine, call: Call) -> Value:
    messages = containers.items_of(vm, call.this.vars.get(_INCOMING, UNKNOWN))
    position = call.this.vars.get(_READ)
    return vm.new_list(
        _parsed(is_json, vm, each) for each in messages[position if type(position) is int else 0 :]
    )


for _kind in ("text", "bytes", "json"):
    SOCKET.method(f"iter_{_kind}")(partial(_iterate, _kind == "json"))
    for _cls in (SOCKET, SESSION):
        _cls.method(f"send_{_kind}")(partial(_send, _kind == "json"))
        _cls.method(f"receive_{_kind}")(partial(_receive, _kind == "json"))
SOCKET.method("accept")(nothing)
SOCKET.method("close")(lambda vm, call: vm.heap.write(call.this, _CLOSED, call.get(0, "code", default=1000)))
SESSION.method("close")(lambda vm, call: _catch_up(vm, call.this))
