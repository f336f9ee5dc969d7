"""Responses and HTTP errors as an application makes them, still marked with the exits that they come from."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Final

from evalgap.entry_points.web import fields
from evalgap.entry_points.web.fields import ANY_OTHERS, HEADERS, new_fields
from evalgap.entry_points.web.paths import as_value, spelt, with_other_ending
from evalgap.interpreter.execution import calls, containers, expressions, handlers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.data import dumps
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import (
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    derived,
    hidden,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call, Class, Instance, LibraryClass, Partial, is_a

LIBRARY: Final = Library()
COOKIES: Final = hidden("cookies")
KEEPS_QUERY: Final = hidden("keeps query")
CHUNKS: Final = "body_iterator"
_TASKS: Final = "tasks"
_FORMER_NAMES: Final = {
    413: "REQUEST_ENTITY_TOO_LARGE CONTENT_TOO_LARGE",
    422: "UNPROCESSABLE_ENTITY UNPROCESSABLE_CONTENT",
}


def in_starlette(*names: str) -> list[str]:
    """FastAPI exports most of Starlette's names as its own."""
    return [f"{package}:{name}" for name in names for package in ("starlette", "fastapi")]


RESPONSE: Final = LIBRARY.define(*in_starlette("Response", "PlainTextResponse", "HTMLResponse"))
JSON: Final = LIBRARY.define(*in_starlette("JSONResponse", "ORJSONResponse", "UJSONResponse"), base=RESPONSE)
STREAM: Final = LIBRARY.define(*in_starlette("StreamingResponse"), base=RESPONSE)
EVENTS: Final = LIBRARY.define(
    "sse_starlette:EventSourceResponse", "fastapi:EventSourceResponse", base=STREAM
)
JSON_LINES: Final = LibraryClass("JSONLinesResponse", STREAM)
EVENT: Final = LIBRARY.define("sse_starlette:ServerSentEvent", "fastapi:ServerSentEvent")
FILE: Final = LIBRARY.define(*in_starlette("FileResponse"), base=RESPONSE)
REDIRECT: Final = LIBRARY.define(*in_starlette("RedirectResponse"), base=RESPONSE)
TASKS: Final = LIBRARY.define(*in_starlette("BackgroundTasks"))
HTTP_ERROR: Final = LIBRARY.define(*in_starlette("HTTPException"), "werkzeug:HTTPException", is_closed=True)

for _status in HTTPStatus:
    for _name in _FORMER_NAMES.get(_status, _status.name).split():
        LIBRARY.constant(int(_status), f"http.HTTPStatus:{_name}", *in_starlette(f"HTTP_{_status:d}_{_name}"))


def new_response(vm: Machine, body: Value, status: Value = 200, cls: LibraryClass = RESPONSE) -> Instance:
    response = vm.new_instance(cls)
    fill(vm, response, body, status)
    return response


def fill(vm: Machine, response: Instance, body: Value, status: Value, headers: Value = None) -> None:
    parts = {
        "body": "" if body is None else body,
        "status_code": status,
        "headers": new_fields(vm, ANY_OTHERS, headers, cls=HEADERS),
        COOKIES: new_fields(vm),
    }
    for name, value in parts.items():
        vm.heap.write(response, name, value)


def unknown_response(vm: Machine, source: Value = UNKNOWN) -> Instance:
    response = new_response(vm, unknown_calls.carrying(vm, [source]), UNKNOWN)
    fields.update(vm, response.vars[COOKIES], ANY_OTHERS)
    return response


def is_response(value: Value) -> bool:
    return is_a(value, RESPONSE) and COOKIES in value.vars


def as_response(vm: Machine, result: Value, render: Callable[[Value], Value]) -> Value:
    """What a route returned. The cases that are plain data share one response, whose status shows none."""
    cases = vm.live(result)
    data = tuple(case for case in cases if not is_a(case[1], RESPONSE))
    if len(data) == len(cases):
        return render(result)
    ready = Cases(tuple(case for case in cases if case not in data)) if data else result
    return vm.fork([lambda: ready, *[lambda: render(Cases(data))] * bool(data)])


def may_be_response(vm: Machine, result: Value) -> bool:
    """Whether code that was not followed made it, and so may have chosen any status."""
    return any(
        (type(option) is Unknown and option.lost and not guard)
        or (
            type(option) is Instance
            and option.cls.name.endswith("Response")
            and type(option.cls) is not Class
        )
        for guard, option in vm.live(result)
    )


def caused_by(vm: Machine, status: Value, cause: Value) -> Value:
    """Marks an error's status as its cause is marked. Success could follow from any result."""
    return vm.lift(lambda _: status, cause) if type(status) is int and status >= 400 else status


def as_chosen_here(vm: Machine, status: Value) -> Value:
    return caused_by(vm, status, cause_here(vm))


def cause_here(vm: Machine) -> Value:
    """The unit's result or exception that the conditions and handlers around this statement look at."""
    scope, statement = vm.scope, vm.statement
    if not (vm.visits and scope and scope.definition and statement) or vm.inside_unit:
        return None
    causes: list[Value] = []
    for outer in scope.definition.statements:
        if isinstance(outer, ast.If) and outer.lineno <= statement.lineno <= (outer.end_lineno or 0):
            causes += (scope.vars.get(each.id) for each in ast.walk(outer.test) if type(each) is ast.Name)
        for arm in outer.handlers if isinstance(outer, ast.Try) else ():
            if arm.lineno <= statement.lineno <= (arm.end_lineno or 0):
                causes.append(handlers.being_handled(scope))
    return next((each for each in reversed(causes) if vm.live(each)[0][0]), None)


@LIBRARY.function("fastapi:jsonable_encoder")
def _jsonable_encoder(vm: Machine, call: Call) -> Value:
    return jsonable(vm, call.get(0, "obj"))


def jsonable(vm: Machine, value: Value, depth: int = 4) -> Value:
    """A value as JSON gives it back."""
    kind = type(value)
    if kind is Cases:
        return vm.lift(lambda case: jsonable(vm, case, depth), value)
    if kind is Many:
        return Many(jsonable(vm, value.value, depth), value.claims)
    if kind is EnumMember:
        return value.vars["value"]
    if kind is Instance:
        data = as_data(vm, value, 1)
        return jsonable(vm, data, depth) if type(data) is Map else derived(text.shown(value))
    if depth and kind is Map:
        return vm.new_dict({key: jsonable(vm, entry, depth - 1) for key, entry in value.entries()})
    if depth and kind in (Seq, tuple):
        return vm.new_list(jsonable(vm, item, depth - 1) for item in containers.items_of(vm, value))
    return value


def encoded(vm: Machine, data: Value) -> Value:
    return vm.lift(text.Encoded, jsonable(vm, data))


def _init(body_of: Callable[[Machine, Value], Value], status: int, vm: Machine, call: Call) -> None:
    body = body_of(vm, call.get(0, "content", "url", "path"))
    chosen = as_chosen_here(vm, call.get(1, "status_code", default=UNKNOWN if call.is_open else status))
    fill(vm, call.this, body, chosen, call.get(2, "headers"))
    vm.heap.write(call.this, "background", call.get(None, "background"))
    if "media_type" in call.kwargs:
        vm.heap.write(call.this, "media_type", call.kwargs["media_type"])


RESPONSE.method("__init__")(partial(_init, lambda vm, content: content, 200))
JSON.method("__init__")(partial(_init, encoded, 200))
FILE.method("__init__")(partial(_init, lambda vm, path: UNKNOWN, 200))


@REDIRECT.method("__init__")
def _redirect(vm: Machine, call: Call) -> Value:
    _init(lambda vm, url: "", 307, vm, call)
    fields.update(vm, call.this.vars["headers"], {"location": objects.to_text(vm, call.get(0, "url"))})


@STREAM.method("__init__")
def _stream(vm: Machine, call: Call) -> Value:
    _init(lambda vm, content: UNKNOWN, 200, vm, call)
    vm.heap.write(call.this, CHUNKS, call.get(0, "content"))


def chunks_of(vm: Machine, response: Instance) -> list[Value]:
    """The pieces of a body, as text."""
    if CHUNKS not in response.vars:
        return [vm.lift(_decoded, response.vars["body"])]
    formats: dict[LibraryClass, Callable[[Value], Value]] = {
        EVENTS: partial(_event, vm),
        JSON_LINES: lambda item: text.concat([encoded(vm, item), "\n"]),
    }
    render = next((each for cls, each in formats.items() if is_a(response, cls)), _decoded)
    return [
        Many(vm.lift(render, item.value)) if type(item) is Many else vm.lift(render, item)
        for item in containers.items_of(vm, response.vars[CHUNKS])
    ]


def _decoded(chunk: Value) -> Value:
    return chunk.decode(errors="replace") if type(chunk) is bytes else chunk


def _event(vm: Machine, item: Value) -> Value:
    """An item of a stream in the format of server-sent events."""
    parts = {"data": item}
    if is_a(item, EVENT):
        parts = {"data": next(iter(item.vars.get("args", ())), None)} | item.vars
    elif type(item) is Map and "data" in item.vars:
        parts = item.vars
    data = present(parts["data"])
    shown = vm.lift(
        lambda case: case if isinstance(case, str | Text | Unknown) else dumps(vm, Call([case], {})), data
    )
    name = ["event: ", present(parts["event"]), "\n"] if "event" in parts else []
    return expressions.join_text(vm, [*name, "data: ", shown, "\n\n"])


@RESPONSE.method("set_cookie")
def _set_cookie(vm: Machine, call: Call) -> Value:
    name = containers.key_of(vm, call.get(0, "key"))
    fields.update(vm, call.this.vars.get(COOKIES), {name: call.get(1, "value", default="")})


@RESPONSE.method("delete_cookie")
def _delete_cookie(vm: Machine, call: Call) -> Value:
    fields.update(vm, call.this.vars.get(COOKIES), {containers.key_of(vm, call.get(0, "key")): None})


@HTTP_ERROR.method("__init__")
def _error(vm: Machine, call: Call) -> Value:
    status = as_chosen_here(vm, call.get(0, "status_code", default=UNKNOWN))
    detail = call.get(1, "detail", "description", default=Text())
    for name, value in describe_error(status, detail, call.get(2, "headers")).items():
        vm.heap.write(call.this, name, value)


def describe_error(status: Value, detail: Value, headers: Value = None) -> dict[str, Value]:
    """An HTTP error's attributes, as Starlette names them and as Flask does."""
    return {
        "status_code": status,
        "detail": detail,
        "headers": headers,
        "code": status,
        "description": detail,
    }


def refuse(vm: Machine, status: Value, detail: Value = UNKNOWN, cls: LibraryClass = HTTP_ERROR) -> None:
    vm.throw(vm.new_instance(cls, **describe_error(status, detail)))


@HTTP_ERROR.method("__str__")
def _error_text(vm: Machine, call: Call) -> Value:
    return expressions.join_text(vm, [UNKNOWN, objects.to_text(vm, call.this.vars.get("detail", UNKNOWN))])


@LIBRARY.function(*in_starlette("BackgroundTask"))
def _one_task(vm: Machine, call: Call) -> Value:
    tasks = calls.call(vm, TASKS, [])
    _add_task(vm, Call(call.args, call.kwargs, tasks))
    return tasks


@TASKS.method("__init__")
def _no_tasks(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _TASKS, vm.new_list(containers.items_of(vm, call.get(0, "tasks") or ())))


@TASKS.method("add_task")
def _add_task(vm: Machine, call: Call) -> Value:
    keywords = dict(call.kwargs)
    function = call.args[0] if call.args else keywords.pop("func", UNKNOWN)
    task = vm.heap.new(Partial(function, tuple(call.args[1:]), keywords))
    task.vars |= {"func": function, "args": task.args, "kwargs": vm.new_dict(dict(keywords))}
    if type(waiting := call.this.vars.get(_TASKS)) is Seq:
        containers.extend(vm, waiting, [task])


@TASKS.method("__call__")
def _run_tasks(vm: Machine, call: Call) -> Value:
    run_each(vm, call.this.vars.get(_TASKS, ()))


def run_each(vm: Machine, functions: Value, *arguments: Value) -> None:
    def run(function: Value) -> None:
        calls.finish(vm, calls.call(vm, function, arguments))

    for item in containers.items_of(vm, functions):
        if type(item) is Many:
            vm.maybe(partial(run, item.value))
        else:
            run(item)


def slash_redirect(vm: Machine, request: Instance, status: int) -> Instance:
    """To the same path with its final slash, or without."""
    path = spelt(request.vars["url"].vars["path"])
    response = new_response(vm, "", status)
    other = with_other_ending(path)
    fields.update(vm, response.vars["headers"], {"location": as_value(other)})
    vm.heap.write(response, KEEPS_QUERY, True)
    return response


def as_bytes(vm: Machine, body: Value) -> Value:
    """Bytes with holes are not modelled, so those stay text."""
    return vm.lift(lambda case: case.encode(errors="replace") if type(case) is str else case, body)
