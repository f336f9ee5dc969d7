"""Flask's applications, blueprints and test client. Quart's have the same names, and are awaited."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.entry_points.web import clients, fields, requests, responses, routes, serving
from evalgap.entry_points.web.fields import ANY_OTHERS, FIELDS, new_fields
from evalgap.entry_points.web.flask_helpers import FLASK_RESPONSE, GLOBALS, abort, in_flask, make_response
from evalgap.entry_points.web.paths import spelt
from evalgap.entry_points.web.responses import HTTP_ERROR
from evalgap.entry_points.web.routes import VERBS, Routing, decorator, register, registered
from evalgap.entry_points.web.serving import ERROR_HANDLERS, SERVE
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.execution.expressions import join_text
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.values import MISSING, UNKNOWN, Cases, Text, Value, hidden, is_hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    Manager,
    is_a,
    own_lineage,
    unwrapped,
)

LIBRARY: Final = Library()


BLUEPRINT: Final = LIBRARY.define(*in_flask("Blueprint"))
APP: Final = LIBRARY.define("flask:Flask", "quart:Quart", base=BLUEPRINT)
VIEW: Final = LIBRARY.define(*in_flask("MethodView", "View"), "flask_restful:Resource")
API: Final = LIBRARY.define("flask_restful:Api")
CONFIG: Final = LibraryClass("Config", FIELDS)
CLIENT: Final = LibraryClass("FlaskClient", clients.CLIENT)
REPLY: Final = LibraryClass("TestResponse", clients.REPLY)
_BEFORE: Final = hidden("before request")
_AFTER: Final = hidden("after request")
_EVERYWHERE: Final = hidden("hooks of the whole application")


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
    classes = own_lineage(source)[::-1] if type(source) is Class else []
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
APP.method("run")(nothing)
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
            return make_response(vm, Call([Cases(cases)], {}))

        return logic.decide(vm, passes, partial(_dispatch, vm, app, request, routing, before[1:]), answer)
    if routing.status == 307:
        return responses.slash_redirect(vm, request, 308)
    if routing.status:
        abort(vm, Call([routing.status], {}))
    if routing.found is None:
        return responses.unknown_response(vm)
    view = vm.plain(routing.found.endpoint)
    if is_a(view, VIEW):
        names = ("dispatch_request", spelt(request.vars["method"]).lower())
        view = next(
            (each for name in names if unwrapped(each := objects.find_attribute(vm, view, name))), None
        )
        if view is None:
            abort(vm, Call([405], {}))
    arguments = dict(containers.pairs_of(vm, routes.option(routing.found.route, "defaults"))) | (
        routing.parameters or {}
    )
    shared = (
        app.vars.get("config"),
        app.vars.get("extensions"),
        *(each for name, each in app.vars.items() if not is_hidden(name)),
    )
    return make_response(
        vm, Call([serving.call_endpoint(vm, request, view, Call([], arguments), shared)], {})
    )


def _answer_error(
    vm: Machine, app: Instance, hooks: Callable[[str], list[Value]], error: Value, handler: Value
) -> Value:
    def by(function: Value) -> Value:
        return make_response(vm, Call([calls.finish(vm, calls.call(vm, function, [error]))], {}))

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
