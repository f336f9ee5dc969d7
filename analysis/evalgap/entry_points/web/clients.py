"""Test clients, and httpx's clients whose transport is an application: their requests and replies."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.web import fields, responses, serving, sockets
from evalgap.entry_points.web.fields import HEADERS, new_fields
from evalgap.entry_points.web.paths import HOLE, spelt
from evalgap.entry_points.web.requests import from_json, new_request
from evalgap.entry_points.web.responses import COOKIES, KEEPS_QUERY, in_starlette, is_response
from evalgap.entry_points.web.routes import VERBS, WEBSOCKET
from evalgap.entry_points.web.serving import ANSWER, LIFESPAN
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.stdlib.runtime import enter_context
from evalgap.interpreter.values import AROUND, MISSING, UNKNOWN, Many, Map, Text, Value, hidden, present, text
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Instance,
    LibraryClass,
    Manager,
    class_attribute,
    is_a,
)

LIBRARY: Final = Library()
CLIENT: Final = LibraryClass("Client")
TEST_CLIENT: Final = LIBRARY.define(*in_starlette("TestClient"), base=CLIENT)
TRANSPORT: Final = LibraryClass("ASGITransport")
REPLY: Final = LibraryClass("Response")
"""A response as the client gives it."""
RAISES: Final = hidden("raises")
"""Whether the client raises what the application does, or gives status 500."""
_REPLY: Final = hidden("reply")
_CHUNKS: Final = hidden("chunks")
_ORIGIN: Final = re.compile(r"\w+://[^/]*")
_REDIRECTS: Final = (301, 302, 303, 307, 308)
MAX_REDIRECTS: Final = 3


def set_up(vm: Machine, client: Instance, app: Value, call: Call, reply: LibraryClass = REPLY) -> None:
    state = {
        "app": app,
        "base_url": call.get(None, "base_url", default=""),
        "headers": new_fields(vm, call.get(None, "headers"), cls=HEADERS),
        "cookies": new_fields(vm, call.get(None, "cookies")),
        "params": new_fields(vm, call.get(None, "params")),
        "follow_redirects": call.get(None, "follow_redirects", default=False),
        RAISES: call.get(None, "raise_server_exceptions", "raise_app_exceptions", default=True),
        _REPLY: reply,
    }
    if call.is_open or "auth" in call.kwargs:
        fields.update(vm, state["headers"], fields.ANY_OTHERS)
    for name, value in state.items():
        vm.heap.write(client, name, value)


@TEST_CLIENT.method("__init__")
def _test_client(vm: Machine, call: Call) -> Value:
    options = Call([], {"follow_redirects": True} | call.kwargs, None, call.is_open)
    set_up(vm, call.this, call.get(0, "app"), options)


@LIBRARY.on_unmodelled.append
def _of_httpx(vm: Machine, callee: Value, call: Call) -> Value:
    """Any other client of httpx's talks to the network, and stays a library's object with no model."""
    if type(callee) is not External or not callee.package.startswith("httpx"):
        return MISSING
    if callee.last in ("ASGITransport", "WSGITransport"):
        return vm.new_instance(TRANSPORT, **{"app": call.get(0)} | call.kwargs)
    transport = vm.plain(call.get(None, "transport"))
    options = call.kwargs | (transport.vars if is_a(transport, TRANSPORT) else {})
    if not callee.last.endswith("Client") or "app" not in options:
        return MISSING
    client = vm.new_instance(CLIENT)
    set_up(vm, client, options["app"], Call([], options, None, call.is_open))
    return client


def _while_running(vm: Machine, app: Value, value: Value) -> Manager:
    def around(block: Callable[[Value], None]) -> None:
        lifespan = objects.special(vm, vm.plain(app), LIFESPAN)
        manager = None if lifespan is MISSING else calls.call(vm, lifespan, [])
        handlers.manage(vm, manager, lambda _: block(value))

    return Manager(around)


TEST_CLIENT.method(AROUND)(lambda vm, call: _while_running(vm, call.this.vars.get("app"), call.this))
CLIENT.method("close", "aclose", "__exit__", "__aexit__")(nothing)
CLIENT.method("__enter__", "__aenter__")(lambda vm, call: call.this)


@TEST_CLIENT.method("__enter__")
def _enter(vm: Machine, call: Call) -> Value:
    return enter_context(vm, Call([_while_running(vm, call.this.vars.get("app"), call.this)], {}))


@LIBRARY.function("asgi_lifespan:LifespanManager")
def _lifespan_manager(vm: Machine, call: Call) -> Value:
    app = call.get(0, "app")
    return _while_running(vm, app, vm.new_instance(LibraryClass("LifespanManager"), app=app))


def _verb(method: str, vm: Machine, call: Call) -> Value:
    whole = Call([method, *call.args], call.kwargs, call.this, call.is_open)
    if class_attribute(call.this.cls, "request") is MISSING:
        return send(vm, whole)
    return calls.invoke(vm, objects.get_attribute(vm, call.this, "request"), whole)


for _name in VERBS:
    CLIENT.method(_name)(partial(_verb, _name.upper()))


@CLIENT.method("request", "stream")
def send(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    method, url = (vm.plain(each) for each in (call.get(0, "method"), call.get(1, "url", "path")))

    def to(one_method: Value, one_url: Value) -> Value:
        name = one_method.upper() if type(one_method) is str else UNKNOWN
        return _exchange(vm, call, name, _target(vm, call.this, one_url), MAX_REDIRECTS)

    return vm.lift(to, logic.simplest(method), logic.simplest(url))


def _target(vm: Machine, client: Instance, url: Value) -> str:
    """The path and the query that a URL names."""
    spelling = spelt(url)
    if not (origin := _ORIGIN.match(spelling)):
        base = _ORIGIN.sub("", spelt(vm.plain(client.vars.get("base_url", ""))), 1).rstrip("/")
        return spelling if spelling.startswith(HOLE) else f"{base}/{spelling.lstrip('/')}"
    rest = spelling[origin.end() :]
    return rest or (HOLE if origin[0].endswith(HOLE) else "/")


def request_for(vm: Machine, call: Call, method: Value, url: str, **more: Value) -> Instance:
    client, unknown = call.this.vars, fields.ANY_OTHERS if call.is_open else None
    data, json = vm.plain(call.get(None, "content", "data")), call.get(None, "json")
    is_form = type(data) is Map
    body = UNKNOWN if is_form or "files" in call.kwargs or (call.is_open and data is None) else data
    credentials = {"authorization": Text()} if "auth" in call.kwargs else None
    params = call.get(None, "params", "query_string")
    # Parameters, the client's or the request's, take the place of the URL's own query.
    has_params = vm.plain(params) is not None or fields.pairs_of(vm, client.get("params"))
    return new_request(
        vm,
        method,
        url.partition("?")[0] if has_params else url,
        params=new_fields(vm, unknown, client.get("params"), params),
        headers=new_fields(
            vm, unknown, client.get("headers"), call.get(None, "headers"), credentials, cls=HEADERS
        ),
        cookies=new_fields(vm, unknown, client.get("cookies"), call.get(None, "cookies")),
        body=responses.encoded(vm, json) if json is not None else b"" if body is None else body,
        form=data if is_form else call.get(None, "form") if body is None else UNKNOWN,
        **more,
    )


def _exchange(vm: Machine, call: Call, method: Value, url: str, redirects: int) -> Value:
    client, request = call.this, request_for(vm, call, method, url)

    def fail(error: Value) -> Value:
        def answer() -> Value:
            sent = request.vars.get(ANSWER, MISSING)
            status = vm.lift(lambda _: 500, error)
            return responses.new_response(vm, Text(), status) if sent is MISSING else sent

        return logic.decide(vm, client.vars.get(RAISES, UNKNOWN), lambda: vm.throw(error), answer)

    def receive(response: Value) -> Value:
        response = response if is_response(response) else responses.unknown_response(vm, response)
        cookies = fields.pairs_of(vm, response.vars[COOKIES])
        fields.update(
            vm,
            client.vars.get("cookies"),
            {name: MISSING if each is None else each for name, each in cookies},
        )
        status = vm.plain(response.vars["status_code"])
        follows = call.get(None, "follow_redirects", default=client.vars.get("follow_redirects"))
        if not (redirects and status in _REDIRECTS and logic.truth(vm, follows)):
            return _reply(vm, client, response)
        location = vm.plain(present(fields.entry_of(vm, response.vars["headers"], "location")))
        query = "".join(url.partition("?")[1:]) if KEEPS_QUERY in response.vars else ""
        target = _target(vm, Instance(CLIENT), location) + query
        return _exchange(vm, call, method if status >= 307 else "GET", target, redirects - 1)

    response = handlers.converting(
        vm, partial(serving.serve, vm, client.vars.get("app", UNKNOWN), request), fail
    )
    return vm.each(response, receive)


@TEST_CLIENT.method("websocket_connect")
def _connect(vm: Machine, call: Call) -> Value:
    url = _target(vm, call.this, vm.plain(call.get(0, "url")))
    new_socket = partial(request_for, vm, call, WEBSOCKET, url, cls=sockets.SOCKET)
    return sockets.connect(vm, call.this.vars.get("app", UNKNOWN), new_socket)


def _reply(vm: Machine, client: Instance, response: Instance) -> Instance:
    state = {name: response.vars[name] for name in ("status_code", "headers")}
    state |= {"cookies": response.vars[COOKIES], _CHUNKS: tuple(responses.chunks_of(vm, response))}
    return vm.heap.new(Instance(client.vars.get(_REPLY, REPLY), state))


def _chunks(reply: Instance) -> Sequence[Value]:
    chunks: Sequence[Value] = reply.vars[_CHUNKS]
    return chunks


@REPLY.getter("text")
def text_of(vm: Machine, reply: Instance) -> Value:
    chunks = _chunks(reply)
    if (
        len(chunks) == 1
        and type(chunks[0]) is not Many
        and getattr(chunks[0], "payload", None) in (None, chunks[0])
    ):
        return chunks[0]
    return "".join(chunks) if all(type(each) is str for each in chunks) else text.Streamed(chunks)


@REPLY.getter("content")
def content_of(vm: Machine, reply: Instance) -> Value:
    return responses.as_bytes(vm, text_of(vm, reply))


def json_of(vm: Machine, reply: Instance) -> Value:
    return from_json(vm, text_of(vm, reply))


REPLY.method("json")(lambda vm, call: json_of(vm, call.this))
REPLY.method("read", "aread")(lambda vm, call: content_of(vm, call.this))
REPLY.method("iter_text", "aiter_text")(lambda vm, call: vm.new_list(_chunks(call.this)))
REPLY.method("close", "aclose")(nothing)


@REPLY.method("iter_bytes", "aiter_bytes", "iter_raw", "aiter_raw", "iter_encoded")
def _iter_bytes(vm: Machine, call: Call) -> Value:
    return vm.new_list(
        Many(responses.as_bytes(vm, each.value)) if type(each) is Many else responses.as_bytes(vm, each)
        for each in _chunks(call.this)
    )


@REPLY.method("iter_lines", "aiter_lines")
def _iter_lines(vm: Machine, call: Call) -> Value:
    return calls.call_method(vm, text.Streamed(_chunks(call.this)), "splitlines")


@REPLY.getter("is_success")
def _is_success(vm: Machine, reply: Instance) -> Value:
    return vm.lift(
        lambda status: status // 100 == 2 if type(status) is int else UNKNOWN, reply.vars["status_code"]
    )


@REPLY.method("raise_for_status")
def _raise_for_status(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    error = vm.error("httpx.HTTPStatusError", Text())
    error.vars["response"] = call.this
    return logic.decide(vm, _is_success(vm, call.this), lambda: call.this, lambda: vm.throw(error))
