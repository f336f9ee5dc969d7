"""What a Flask view uses: `request`, `g` and `current_app`, and the functions that make responses."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.entry_points.web import fields, requests, responses, routes
from evalgap.entry_points.web.fields import STATE
from evalgap.entry_points.web.requests import BODY, FORM, current_request
from evalgap.entry_points.web.responses import CHUNKS, HTTP_ERROR, RESPONSE
from evalgap.interpreter.execution import handlers, objects, stores
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.runtime import identity
from evalgap.interpreter.values import UNKNOWN, Map, Seq, Text, Unknown, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass
from evalgap.interpreter.values.text import Encoded

LIBRARY: Final = Library()


def in_flask(*names: str) -> list[str]:
    return [f"{package}:{name}" for name in names for package in ("flask", "quart")]


FLASK_RESPONSE: Final = LIBRARY.define(*in_flask("Response"), base=RESPONSE)
REQUEST: Final = LibraryClass("Request")
CURRENT_APP: Final = LibraryClass("LocalProxy")
GLOBALS: Final = Instance(STATE)
_CAUSE: Final = hidden("cause")
_ERRORS: Final = {"BadRequest": 400, "Unauthorized": 401, "Forbidden": 403, "NotFound": 404, "Conflict": 409}
_ERROR_CLASSES: Final = {
    status: LIBRARY.define(f"werkzeug:{name}", base=HTTP_ERROR, is_closed=True)
    for name, status in _ERRORS.items()
}

LIBRARY.constant(Instance(REQUEST), *in_flask("request"))
LIBRARY.constant(Instance(CURRENT_APP), *in_flask("current_app"))
LIBRARY.constant(GLOBALS, *in_flask("g"))
LIBRARY.function(*in_flask("stream_with_context"))(identity)


@LIBRARY.function(*in_flask("abort"), "flask_restful:abort")
def abort(vm: Machine, call: Call) -> Value:
    status = vm.plain(call.get(0, "code"))
    chosen = responses.as_chosen_here(vm, status if type(status) is int else UNKNOWN)
    cls = _ERROR_CLASSES.get(status, HTTP_ERROR) if type(status) is int else HTTP_ERROR
    responses.refuse(vm, chosen, call.get(1, "description", "message", default=Text()), cls)


def _new_error(status: int, vm: Machine, call: Call) -> Value:
    HTTP_ERROR.methods["__init__"](vm, Call([status, *call.args], call.kwargs, call.this))


for _status, _cls in _ERROR_CLASSES.items():
    _cls.method("__init__")(partial(_new_error, _status))


@LIBRARY.function(*in_flask("make_response"))
def make_response(vm: Machine, call: Call) -> Value:
    result = call.get(0) if len(call.args) < 2 else tuple(call.args)
    if any(type(each) is tuple for each in vm.choices(result)):
        return vm.each(result, partial(_with_status, vm))
    return responses.as_response(vm, result, partial(_render, vm))


def _with_status(vm: Machine, result: Value) -> Value:
    body, *rest = result if type(result) is tuple and result else (result,)
    response = responses.as_response(vm, body, partial(_render, vm))
    for each in rest:
        if type(each) in (Map, Seq):
            fields.update(vm, objects.get_attribute(vm, response, "headers"), each)
        else:
            cause = response.vars.get(_CAUSE) if type(response) is Instance else None
            stores.set_attribute(vm, response, "status_code", responses.caused_by(vm, each, cause))
    return response


def _render(vm: Machine, result: Value) -> Value:
    if responses.may_be_response(vm, result):
        return responses.unknown_response(vm, result)

    def body(case: Value) -> Value:
        return case if isinstance(case, str | bytes | Text | Unknown) else responses.encoded(vm, case)

    return responses.new_response(vm, vm.lift(body, result), cls=FLASK_RESPONSE)


@LIBRARY.function(*in_flask("jsonify"))
def _jsonify(vm: Machine, call: Call) -> Value:
    data = call.get(0) if len(call.args) == 1 else tuple(call.args) or vm.new_dict(dict(call.kwargs))
    response = responses.new_response(vm, responses.encoded(vm, data), cls=FLASK_RESPONSE)
    # A status may be put beside it, once the place is no longer known.
    vm.heap.write(response, _CAUSE, responses.cause_here(vm))
    return response


@LIBRARY.function(*in_flask("redirect"))
def _redirect(vm: Machine, call: Call) -> Value:
    response = responses.new_response(vm, Text(), call.get(1, "code", default=302), FLASK_RESPONSE)
    fields.update(vm, response.vars["headers"], {"location": call.get(0, "location")})
    return response


@FLASK_RESPONSE.method("__init__")
def _response(vm: Machine, call: Call) -> Value:
    body, status = call.get(0, "response"), responses.as_chosen_here(vm, call.get(1, "status") or 200)
    responses.fill(vm, call.this, body, UNKNOWN if type(status) is str else status, call.get(2, "headers"))
    if type(body) is Seq:
        vm.heap.write(call.this, CHUNKS, body)


def _of_request(read: Callable[[Machine, Instance], Value], vm: Machine, _: Value) -> Value:
    request = current_request(vm)
    return read(vm, request) if request else UNKNOWN


def _json(vm: Machine, request: Instance, is_silent: bool = False) -> Value:
    def fail(error: Value) -> Value:
        # With no body it is 400 or 415, by Flask's version.
        return None if is_silent else abort(vm, Call([UNKNOWN if request.vars[BODY] == b"" else 400], {}))

    return handlers.converting(vm, partial(requests.json_of, vm, request), fail)


for _name, _key in {
    "args": "query_params",
    "form": FORM,
    "data": BODY,
    "view_args": "path_params",
    "headers": "headers",
    "cookies": "cookies",
    "method": "method",
}.items():
    REQUEST.getter(_name)(partial(_of_request, partial(lambda key, vm, request: request.vars[key], _key)))
REQUEST.getter("path")(partial(_of_request, lambda vm, request: request.vars["url"].vars["path"]))
REQUEST.getter("json")(partial(_of_request, _json))
REQUEST.getter("is_json")(
    partial(_of_request, lambda vm, request: type(request.vars[BODY]) is Encoded or UNKNOWN)
)
REQUEST.method("get_data")(partial(_of_request, lambda vm, request: request.vars[BODY]))
REQUEST.method("get_json")(
    lambda vm, call: _of_request(partial(_json, is_silent=call.get(1, "silent") is True), vm, call)
)


@LIBRARY.function(*in_flask("url_for"))
def _url_for(vm: Machine, call: Call) -> Value:
    return routes.path_for(vm, _of_request(requests.app_of, vm, call), call)


@CURRENT_APP.method("__getattr__")
def _of_current_app(vm: Machine, call: Call) -> Value:
    return objects.get_attribute(vm, _of_request(requests.app_of, vm, call), call.get(0))


CURRENT_APP.method("_get_current_object")(partial(_of_request, requests.app_of))
