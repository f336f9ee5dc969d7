"""A request as the application sees it. Flask's `request` is a view of the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final
from urllib.parse import parse_qsl, unquote

from evalgap.entry_points.web import fields
from evalgap.entry_points.web.fields import ANY_OTHERS, HEADERS, STATE, new_fields
from evalgap.entry_points.web.paths import HOLE, as_value
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.stdlib.data import loads
from evalgap.interpreter.values import UNKNOWN, Many, Map, Seq, Text, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass

LIBRARY: Final = Library()
CONNECTION: Final = LIBRARY.define("starlette:HTTPConnection", "fastapi:HTTPConnection")
REQUEST: Final = LIBRARY.define("starlette:Request", "fastapi:Request", base=CONNECTION)
URL: Final = LibraryClass("URL")

PATH: Final = hidden("path")
"""What is left to route, with holes."""
BODY: Final = hidden("body")
FORM: Final = hidden("form")
HANDLED: Final = hidden("handled")
"""Set once the route's own function has been called."""
_APP: Final = hidden("app")
_APP_STATE: Final = hidden("app state")
_ORIGINAL: Final = hidden("request")
_UNDER_WAY: Final = Note(list[Instance])
_SENT_BY_CLIENTS: Final = ("host", "accept", "accept-encoding", "connection", "user-agent")
_SENT_AT_TIMES: Final = ("content-length", "content-type", "cookie", "transfer-encoding")


@dataclass(frozen=True, slots=True, eq=False)
class Unreachable:
    """Hides a value from escape analysis: whoever is given a request does not run the other routes."""

    value: Value


def new_request(
    vm: Machine,
    method: Value,
    url: str,
    *,
    params: Value = None,
    headers: Value = None,
    cookies: Value = None,
    body: Value = b"",
    form: Value = None,
    cls: LibraryClass = REQUEST,
) -> Instance:
    """`url` is spelt with holes, and has no host."""
    path, _, query = url.partition("#")[0].partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    in_url = {name: as_value(value) for name, value in pairs if HOLE not in name}
    has_unknown_names = any(HOLE in name for name, _ in pairs)
    path, state = unquote(path), vm.new_instance(STATE)
    usual = dict.fromkeys(_SENT_BY_CLIENTS, Text()) | dict.fromkeys(_SENT_AT_TIMES, Many(Text()))
    request = vm.heap.new(Instance(cls, {PATH: path, BODY: body, FORM: new_fields(vm, form)}))
    kind = "http" if cls is REQUEST else "websocket"
    scope = {"type": kind, "method": method, "path": as_value(path), "root_path": "", "state": state}
    request.vars |= {
        "method": method,
        "url": vm.new_instance(URL, path=as_value(path)),
        "headers": new_fields(vm, usual, headers, cls=HEADERS),
        "cookies": new_fields(vm, cookies),
        "query_params": new_fields(
            vm, ANY_OTHERS if has_unknown_names else None, in_url, _as_texts(vm, params)
        ),
        "path_params": vm.new_dict({}),
        "state": state,
        "scope": vm.new_dict(ANY_OTHERS | scope | {_ORIGINAL: request}),
    }
    return request


def _as_texts(vm: Machine, params: Value) -> dict[Value, Value]:
    def sent(value: Value) -> Value:
        if type(value) is bool:
            return str(value).lower()
        return value if type(value) in (Seq, tuple) else "" if value is None else objects.to_text(vm, value)

    return {
        name: Many(sent(present(entry))) if type(entry) is Many else sent(entry)
        for name, entry in fields.pairs_of(vm, params)
    }


def arrive(vm: Machine, request: Instance, app: Instance, state: Value) -> None:
    vm.heap.write(request, _APP, Unreachable(app))
    vm.heap.write(request, _APP_STATE, state)


@contextmanager
def under_way(vm: Machine, request: Instance) -> Iterator[None]:
    requests = vm.note(_UNDER_WAY)
    requests.append(request)
    try:
        yield
    finally:
        requests.pop()


def current_request(vm: Machine) -> Instance | None:
    return next(reversed(vm.note(_UNDER_WAY)), None)


@CONNECTION.method("__init__")
def _from_scope(vm: Machine, call: Call) -> Value:
    scope = vm.plain(call.get(0, "scope"))
    vm.heap.write(call.this, "scope", scope)
    if type(scope) is Map:
        original = scope.vars.get(_ORIGINAL)
        given = {name: scope.vars[name] for name in ("app", "method", "path_params") if name in scope.vars}
        for name, value in (original.vars if type(original) is Instance else given).items():
            vm.heap.write(call.this, name, present(value))


@CONNECTION.getter("app")
def app_of(vm: Machine, request: Instance) -> Value:
    return vm.lift(lambda app: app.value if type(app) is Unreachable else UNKNOWN, request.vars.get(_APP))


@CONNECTION.getter("state")
def _state(vm: Machine, request: Instance) -> Value:
    vm.heap.write(request, "state", vm.new_instance(STATE))
    return request.vars["state"]


def from_json(vm: Machine, text: Value) -> Value:
    return vm.lift(lambda case: loads(vm, Call([case], {})), text)


def json_of(vm: Machine, request: Instance) -> Value:
    return from_json(vm, request.vars.get(BODY, UNKNOWN))


CONNECTION.method("__getitem__")(
    lambda vm, call: containers.get_item(vm, call.this.vars.get("scope", UNKNOWN), call.get(0))
)
CONNECTION.method("url_for")(lambda vm, call: UNKNOWN)
REQUEST.method("json")(lambda vm, call: json_of(vm, call.this))
REQUEST.method("body")(lambda vm, call: call.this.vars.get(BODY, UNKNOWN))
REQUEST.method("stream")(lambda vm, call: vm.new_list([call.this.vars.get(BODY, UNKNOWN)]))
REQUEST.method("form")(lambda vm, call: call.this.vars.get(FORM, UNKNOWN))
REQUEST.method("is_disconnected")(lambda vm, call: False if PATH in call.this.vars else UNKNOWN)
