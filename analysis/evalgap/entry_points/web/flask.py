"""Flask's applications, blueprints and test client. Quart's have the same names, and are awaited."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.entry_points.web import clients, fields, requests, responses, routes, serving
from evalgap.entry_points.web.fields import ANY_OTHERS, FIELDS, STATE, new_fields
from evalgap.entry_points.web.paths import spelt
from evalgap.entry_points.web.requests import BODY, FORM, current_request
from evalgap.entry_points.web.responses import CHUNKS, HTTP_ERROR, RESPONSE
from evalgap.entry_points.web.routes import VERBS, Routing, decorator, register, registered
from evalgap.entry_points.web.serving import ERROR_HANDLERS, SERVE
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.execution.expressions import join_text
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.runtime import identity
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Cases,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    hidden,
    is_hidden,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    Manager,
    is_a,
    unwrapped,
)
from evalgap.interpreter.values.text import Encoded

LIBRARY: Final = Library()


def _named(*names: str) -> list[str]:
    return [f"{package}:{name}" for name in names for package in ("flask", "quart")]


BLUEPRINT: Final = LIBRARY.define(*_named("Blueprint"))
APP: Final = LIBRARY.define("flask:Flask", "quart:Quart", base=BLUEPRINT)
VIEW: Final = LIBRARY.define(*_named("MethodView", "View"), "flask_restful:Resource")
API: Final = LIBRARY.define("flask_restful:Api")
FLASK_RESPONSE: Final = LIBRARY.define(*_named("Response"), base=RESPONSE)
CONFIG: Final = LibraryClass("Config", FIELDS)
CLIENT: Final = LibraryClass("FlaskClient", clients.CLIENT)
REPLY: Final = LibraryClass("TestResponse", clients.REPLY)
REQUEST: Final = LibraryClass("Request")
CURRENT_APP: Final = LibraryClass("LocalProxy")
GLOBALS: Final = Instance(STATE)
_BEFORE: Final = hidden("before request")
_AFTER: Final = hidden("after request")
_CAUSE: Final = hidden("cause")
_EVERYWHERE: Final = hidden("hooks of the whole application")
_ERRORS: Final = {"BadRequest": 400, "Unauthorized": 401, "Forbidden": 403, "NotFound": 404, "Conflict": 409}
_ERROR_CLASSES: Final = {
    status: LIBRARY.define(f"werkzeug:{name}", base=HTTP_ERROR, is_closed=True)
    for name, status in _ERRORS.items()
}

LIBRARY.constant(Instance(REQUEST), *_named("request"))
LIBRARY.constant(Instance(CURRENT_APP), *_named("current_app"))
LIBRARY.constant(GLOBALS, *_named("g"))
LIBRARY.function(*_named("stream_with_context"))(identity)


@BLUEPRINT.method("__init__")
def _start(vm: Machine, call: Call) -> Value:
    routes.start_routing(vm, call.this, call.get(None, "url_prefix"), {})
    for kind in (_BEFORE, _AFTER, ERROR_HANDLERS):
        register(vm, call.this, [], kind)
    vm.heap.write(call.this, _EVERYWHERE, vm.new_instance(BLUEPRINT))
    if is_a(call.this, APP):
        vm.heap.write(call.this, "config", new_fields(vm, ANY_OTHERS, {"TESTING": False}, cls=CONFIG))
        vm.heap.write(call.this, "extensions", vm.new_dict(dict(ANY_OTHERS)))


@CONFIG.method("from_object", "from_pyfile", "from_file", "from_envvar", "from_prefixed_env")
def _configure(vm: Machine, call: Call) -> Value:
    source = vm.plain(call.get(0, "obj"))
    classes = [each for each in reversed(source.mro) if type(each) is Class] if type(source) is Class else []
    settings = {name: value for each in classes for name, value in each.vars.items() if name.isupper()}
    fields.update(vm, call.this, settings if classes else {"TESTING": UNKNOWN})


def _add_rule(methods: Value, vm: Machine, call: Call, view: Value) -> None:
    is_class_based = is_a(view, VIEW)
    methods = methods or call.get(None, "methods") or (None if is_class_based else ("GET", "HEAD"))
    options = {"defaults": call.get(None, "defaults"), "strict_slashes": call.get(None, "strict_slashes")}
    register(vm, call.this, [routes.new_route(vm, call.get(0, "rule"), view, methods, options)])


for _verb in VERBS:
    BLUEPRINT.method(_verb)(decorator(partial(_add_rule, (_verb.upper(),))))
BLUEPRINT.method("route")(decorator(partial(_add_rule, None)))
BLUEPRINT.method("add_url_rule")(lambda vm, call: _add_rule(None, vm, call, call.get(2, "view_func")))


@BLUEPRINT.method("register_blueprint")
def _include(vm: Machine, call: Call) -> Value:
    inclusion = routes.include(vm, call.get(0, "blueprint"), call.get(None, "url_prefix"), call.kwargs)
    register(vm, call.this, [inclusion])


@VIEW.static("as_view")
def _as_view(vm: Machine, call: Call) -> Value:
    return calls.invoke(vm, call.this, Call(call.args[1:], call.kwargs))


@API.method("__init__", "init_app")
def _api(vm: Machine, call: Call) -> Value:
    if routes.PREFIX not in call.this.vars:
        routes.start_routing(vm, call.this, call.get(1, "prefix"), {})
    if is_a(app := vm.plain(call.get(0, "app")), BLUEPRINT):
        register(vm, app, [routes.include(vm, call.this, None, {})])


@API.method("add_resource")
def _add_resource(vm: Machine, call: Call) -> Value:
    arguments = Call([], dict(containers.pairs_of(vm, call.get(None, "resource_class_kwargs"))))
    view = calls.invoke(vm, call.get(0), arguments)
    for rule in call.args[1:]:
        _add_rule(None, vm, Call([rule], {}, call.this), view)


def _add_hook(kind: str, is_everywhere: bool, vm: Machine, call: Call, entry: Value = MISSING) -> Value:
    owner = call.this.vars.get(_EVERYWHERE, call.this) if is_everywhere else call.this
    register(vm, owner, [call.get(0) if entry is MISSING else entry], kind)
    return call.get(0)


def _add_error_handler(is_everywhere: bool, vm: Machine, call: Call, handler: Value) -> None:
    _add_hook(ERROR_HANDLERS, is_everywhere, vm, call, (call.get(0, "code_or_exception"), handler))


BLUEPRINT.method("before_request")(partial(_add_hook, _BEFORE, False))
BLUEPRINT.method("before_app_request")(partial(_add_hook, _BEFORE, True))
BLUEPRINT.method("after_request")(partial(_add_hook, _AFTER, False))
BLUEPRINT.method("after_app_request")(partial(_add_hook, _AFTER, True))
BLUEPRINT.method("errorhandler")(decorator(partial(_add_error_handler, False)))
BLUEPRINT.method("app_errorhandler")(decorator(partial(_add_error_handler, True)))
BLUEPRINT.method("register_error_handler")(
    lambda vm, call: _add_error_handler(False, vm, call, call.get(1, "f"))
)
APP.method("run")(lambda vm, call: None)
APP.getter("wsgi_app")(lambda vm, this: UNKNOWN)


@APP.method(SERVE)
def _serve(vm: Machine, call: Call) -> Value:
    app, request = call.this, call.get(0)
    requests.arrive(vm, request, app, app.vars.get("config"))
    for name in list(GLOBALS.vars):
        vm.heap.write(GLOBALS, name, MISSING)
    routing = routes.find_route(vm, app, request, in_order=False)
    everywhere = [each.vars[_EVERYWHERE] for each in routes.routers_in(vm, app) if _EVERYWHERE in each.vars]
    owners = [app, *everywhere, *(routing.found.around[1:] if routing.found else ())]

    def hooks(kind: str) -> list[Value]:
        return [each for owner in owners for each in registered(vm, owner, kind)]

    def respond() -> Value:
        action = partial(_dispatch, vm, app, request, routing, hooks(_BEFORE))
        response = serving.handling_errors(
            vm, action, hooks(ERROR_HANDLERS), partial(_answer_error, vm, app, hooks)
        )
        for hook in reversed(hooks(_AFTER)):
            response = serving.follow(vm, hook, Call([response], {}))
        return response

    return serving.trusting_assertions(vm, request, routing.found and routing.found.endpoint, respond)


def _dispatch(vm: Machine, app: Instance, request: Instance, routing: Routing, before: list[Value]) -> Value:
    if before:
        early = calls.finish(vm, calls.call(vm, before[0], []))
        passes = vm.lift(lambda case: logic.identical(case, None), early)

        def answer() -> Value:
            cases = tuple(case for case in vm.live(early) if case[1] is not None)
            return _make_response(vm, Call([Cases(cases)], {}))

        return logic.decide(vm, passes, partial(_dispatch, vm, app, request, routing, before[1:]), answer)
    if routing.status == 307:
        return responses.slash_redirect(vm, request, 308)
    if routing.status:
        _abort(vm, Call([routing.status], {}))
    if routing.found is None:
        return responses.unknown_response(vm)
    view = vm.plain(routing.found.endpoint)
    if is_a(view, VIEW):
        names = ("dispatch_request", spelt(request.vars["method"]).lower())
        view = next(
            (each for name in names if unwrapped(each := objects.find_attribute(vm, view, name))), None
        )
        if view is None:
            _abort(vm, Call([405], {}))
    arguments = dict(containers.pairs_of(vm, routes.option(routing.found.route, "defaults"))) | (
        routing.parameters or {}
    )
    shared = (
        app.vars.get("config"),
        app.vars.get("extensions"),
        *(each for name, each in app.vars.items() if not is_hidden(name)),
    )
    return _make_response(
        vm, Call([serving.call_endpoint(vm, request, view, Call([], arguments), shared)], {})
    )


def _answer_error(
    vm: Machine, app: Instance, hooks: Callable[[str], list[Value]], error: Value, handler: Value
) -> Value:
    def by(function: Value) -> Value:
        return _make_response(vm, Call([calls.finish(vm, calls.call(vm, function, [error]))], {}))

    if handler is not None:
        return by(handler)
    if is_a(error, HTTP_ERROR):
        page = join_text(
            vm, [UNKNOWN, objects.to_text(vm, objects.get_attribute(vm, error, "description")), UNKNOWN]
        )
        return responses.new_response(vm, page, objects.get_attribute(vm, error, "code"), FLASK_RESPONSE)
    setting = fields.or_default(fields.entry_of(vm, app.vars.get("config"), "TESTING"), False)
    propagates = logic.any_of(vm, [setting, app.vars.get("testing"), app.vars.get("debug")])
    last_resort = next(
        (pair[1] for pair in hooks(ERROR_HANDLERS) if type(pair) is tuple and pair[0] == 500), None
    )
    if logic.truth(vm, propagates) is not False:
        return MISSING
    return by(last_resort) if last_resort else responses.new_response(vm, Text(), 500, FLASK_RESPONSE)


@LIBRARY.function(*_named("abort"), "flask_restful:abort")
def _abort(vm: Machine, call: Call) -> Value:
    status = vm.plain(call.get(0, "code"))
    chosen = responses.as_chosen_here(vm, status if type(status) is int else UNKNOWN)
    cls = _ERROR_CLASSES.get(status, HTTP_ERROR) if type(status) is int else HTTP_ERROR
    responses.refuse(vm, chosen, call.get(1, "description", "message", default=Text()), cls)


for _status, _cls in _ERROR_CLASSES.items():
    _cls.method("__init__")(
        partial(
            lambda status, vm, call: HTTP_ERROR.methods["__init__"](
                vm, Call([status, *call.args], call.kwargs, call.this)
            ),
            _status,
        )
    )


@LIBRARY.function(*_named("make_response"))
def _make_response(vm: Machine, call: Call) -> Value:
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
            objects.set_attribute(vm, response, "status_code", responses.caused_by(vm, each, cause))
    return response


def _render(vm: Machine, result: Value) -> Value:
    if responses.may_be_response(vm, result):
        return responses.unknown_response(vm, result)

    def body(case: Value) -> Value:
        return case if isinstance(case, str | bytes | Text | Unknown) else responses.encoded(vm, case)

    return responses.new_response(vm, vm.lift(body, result), cls=FLASK_RESPONSE)


@LIBRARY.function(*_named("jsonify"))
def _jsonify(vm: Machine, call: Call) -> Value:
    data = call.get(0) if len(call.args) == 1 else tuple(call.args) or vm.new_dict(dict(call.kwargs))
    response = responses.new_response(vm, responses.encoded(vm, data), cls=FLASK_RESPONSE)
    # A status may be put beside it, once the place is no longer known.
    vm.heap.write(response, _CAUSE, responses.cause_here(vm))
    return response


@LIBRARY.function(*_named("redirect"))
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
    status = 415 if request.vars[BODY] == b"" else 400
    refuse = partial(_abort, vm, Call([UNKNOWN if status == 415 else status], {}))
    return handlers.converting(
        vm, partial(requests.json_of, vm, request), lambda error: None if is_silent else refuse()
    )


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


@CURRENT_APP.method("__getattr__")
def _of_current_app(vm: Machine, call: Call) -> Value:
    return objects.get_attribute(vm, _of_request(requests.app_of, vm, call), call.get(0))


CURRENT_APP.method("_get_current_object")(partial(_of_request, requests.app_of))


@APP.method("app_context", "test_request_context", "test_app")
def _context(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        options = Call([], call.kwargs, Instance(CLIENT), call.is_open)
        request = clients.request_for(
            vm, options, call.get(None, "method", default="GET"), spelt(call.get(0, "path", default="/"))
        )
        requests.arrive(vm, request, call.this, call.this.vars.get("config"))
        with requests.under_way(vm, request):
            block(call.this)

    return Manager(around)


@APP.method("test_client")
def _test_client(vm: Machine, call: Call) -> Value:
    client = vm.new_instance(CLIENT, application=call.this)
    clients.set_up(vm, client, call.this, Call([], {}), REPLY)
    return client


@CLIENT.method("open")
def _open(vm: Machine, call: Call) -> Value:
    method = call.get(None, "method", default="GET")
    return clients.send(vm, Call([method, *call.args], call.kwargs, call.this, call.is_open))


@CLIENT.method("set_cookie")
def _set_cookie(vm: Machine, call: Call) -> Value:
    fields.update(vm, call.this.vars["cookies"], ANY_OTHERS)


CLIENT.method("session_transaction")(lambda vm, call: UNKNOWN)
REPLY.getter("data")(clients.content_of)
REPLY.getter("json")(
    lambda vm, this: handlers.converting(vm, partial(clients.json_of, vm, this), lambda error: None)
)
REPLY.method("get_json")(lambda vm, call: REPLY.properties["json"](vm, call.this))
REPLY.method("get_data")(
    lambda vm, call: (clients.text_of if call.get(0, "as_text") else clients.content_of)(vm, call.this)
)
