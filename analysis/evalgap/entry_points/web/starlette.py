"""Starlette's applications and routers, on which FastAPI's are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.web import fields, requests, responses, routes, serving
from evalgap.entry_points.web.fields import STATE
from evalgap.entry_points.web.paths import spelt
from evalgap.entry_points.web.requests import PATH, current_request
from evalgap.entry_points.web.responses import HTTP_ERROR, RESPONSE, in_starlette, unknown_response
from evalgap.entry_points.web.routes import (
    WEBSOCKET,
    Candidate,
    Routing,
    decorator,
    option,
    register,
    registered,
)
from evalgap.entry_points.web.serving import ANSWER, ERROR_HANDLERS, LIFESPAN, SERVE
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, REGISTERED, UNKNOWN, Map, Unknown, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Model,
    Native,
    is_a,
    lineage_of,
    unwrapped,
)

LIBRARY: Final = Library()
ROUTER: Final = LIBRARY.define("starlette:Router")
APP: Final = LIBRARY.define("starlette:Starlette", base=ROUTER)
HTTP_MIDDLEWARE: Final = LIBRARY.define("starlette:BaseHTTPMiddleware")
MIDDLEWARE: Final = LibraryClass("Middleware")
RUN: Final = "<run>"
"""The option of a route that runs it: a model that is given the application, the request and the route."""
_MIDDLEWARE: Final = hidden("middleware")
_LIFESPAN_STATE: Final = hidden("lifespan state")
_REST: Final = "rest_of_path"


@ROUTER.method("__init__")
def start(vm: Machine, call: Call) -> Value:
    this = call.this
    routes.start_routing(vm, this, call.get(None, "prefix"), call.kwargs)
    vm.heap.write(this, "state", vm.new_instance(STATE))
    vm.heap.write(this, "lifespan_context", call.get(None, "lifespan"))
    given = {
        REGISTERED: call.get(None if is_a(this, APP) else 0, "routes"),
        _MIDDLEWARE: call.get(None, "middleware"),
        hidden("startup"): call.get(None, "on_startup"),
        hidden("shutdown"): call.get(None, "on_shutdown"),
        ERROR_HANDLERS: tuple(containers.pairs_of(vm, call.get(None, "exception_handlers"))),
    }
    for kind, entries in given.items():
        items = containers.items_of(vm, entries or ())
        # Middleware that is added later goes around the earlier, and that which is listed later inside it.
        register(vm, this, items[::-1] if kind == _MIDDLEWARE else items, kind)


ROUTER.getter("router")(lambda vm, this: this)
ROUTER.method("openapi")(lambda vm, call: UNKNOWN)
ROUTER.method("url_path_for")(lambda vm, call: routes.path_for(vm, call.this, call))


@ROUTER.getter("routes")
def _routes(vm: Machine, this: Instance) -> Value:
    """What is added to the list counts, but it is not all spelt out as a library would."""
    view = vm.new_list(containers.items_of(vm, Unknown(of=this)))
    view.on_add = lambda vm, added: register(vm, this, added)
    return view


@LIBRARY.function("starlette:Route")
def _route(vm: Machine, call: Call) -> Value:
    endpoint = call.get(1, "endpoint", "route")
    methods = call.get(2, "methods") or (("GET", "HEAD") if unwrapped(endpoint) else None)
    return routes.new_route(vm, call.get(0, "path"), endpoint, methods, {})


@LIBRARY.function("starlette:WebSocketRoute")
def _socket_route(vm: Machine, call: Call) -> Value:
    return routes.new_route(vm, call.get(0, "path"), call.get(1, "endpoint", "route"), (WEBSOCKET,), {})


@LIBRARY.function(*in_starlette("Mount"))
def _mount(vm: Machine, call: Call) -> Value:
    app = call.get(1, "app") or calls.call(vm, ROUTER, [call.get(2, "routes")])
    template = f"{spelt(vm.plain(call.get(0, 'path'))).rstrip('/')}/{{{_REST}:path}}"
    return routes.new_route(vm, template, app, None, {RUN: Native(_run_mounted)})


def _add(new: Model, vm: Machine, call: Call) -> None:
    register(vm, call.this, [new(vm, call)])


def _add_decorated(new: Model, vm: Machine, call: Call, function: Value) -> None:
    _add(new, vm, Call([call.get(0, "path"), function, *call.args[1:]], call.kwargs, call.this))


for _name, _new in (("route", _route), ("websocket_route", _socket_route)):
    ROUTER.method(f"add_{_name}")(partial(_add, _new))
    ROUTER.method(_name)(decorator(partial(_add_decorated, _new)))
ROUTER.method("mount")(partial(_add, _mount))


@LIBRARY.function(*in_starlette("Middleware"))
def _middleware(vm: Machine, call: Call) -> Value:
    options = {name: each for name, each in call.kwargs.items() if name != "middleware_class"}
    cls = call.get(0, "middleware_class")
    return vm.new_instance(MIDDLEWARE, cls=cls, args=tuple(call.args[1:]), kwargs=vm.new_dict(options))


@APP.method("add_middleware")
def _add_middleware(vm: Machine, call: Call) -> Value:
    register(vm, call.this, [_middleware(vm, call)], _MIDDLEWARE)


@APP.method("middleware")
@decorator
def _add_dispatch(vm: Machine, call: Call, function: Value) -> None:
    _add_middleware(vm, Call([HTTP_MIDDLEWARE], {"dispatch": function}, call.this))


@APP.method("add_exception_handler")
def _add_error_handler(vm: Machine, call: Call) -> Value:
    register(
        vm, call.this, [(call.get(0, "exc_class_or_status_code"), call.get(1, "handler"))], ERROR_HANDLERS
    )


@ROUTER.method("add_event_handler")
def _add_event_handler(vm: Machine, call: Call) -> Value:
    register(vm, call.this, [call.get(1, "func")], hidden(spelt(call.get(0, "event_type"))))


def _with_function_last(
    add: Callable[[Machine, Call], Value], vm: Machine, call: Call, function: Value
) -> None:
    add(vm, Call([*call.args, *call.kwargs.values(), function], {}, call.this))


APP.method("exception_handler")(decorator(partial(_with_function_last, _add_error_handler)))
ROUTER.method("on_event")(decorator(partial(_with_function_last, _add_event_handler)))


@ROUTER.method(LIFESPAN)
def _lifespan(vm: Machine, call: Call) -> Value:
    return Manager(partial(_around, vm, call.this, routes.routers_in(vm, call.this)))


def _around(vm: Machine, app: Instance, routers: Sequence[Instance], block: Callable[[Value], None]) -> None:
    if not routers:
        return block(None)
    router, *others = routers

    def started(state: Value) -> None:
        register(vm, app, [state] if type(state) is Map else [], _LIFESPAN_STATE)
        responses.run_each(vm, router.vars.get(hidden("startup"), ()))
        _around(vm, app, others, block)
        responses.run_each(vm, router.vars.get(hidden("shutdown"), ()))

    lifespan = vm.plain(router.vars.get("lifespan_context"))
    if type(lifespan) is Function and lifespan.definition.is_generator and not lifespan.model:
        lifespan = calls.call(vm, vm.library.lookup("contextlib.contextmanager"), [lifespan])
    return handlers.manage(vm, lifespan and calls.call(vm, lifespan, [app]), started)


@ROUTER.method(SERVE)
def _serve(vm: Machine, call: Call) -> Value:
    app, request = call.this, call.get(0)
    if is_a(app, APP):
        requests.arrive(vm, request, app, app.vars.get("state"))
    for state in registered(vm, app, _LIFESPAN_STATE):
        for name, value in containers.pairs_of(vm, state):
            vm.heap.write(request.vars["state"], name, value)
    routing = routes.find_route(vm, app, request, in_order=True)
    pairs = registered(vm, app, ERROR_HANDLERS)
    last_resorts = [pair for pair in pairs if type(pair) is tuple and _is_last_resort(pair[0])]
    answer = partial(_answer_error, vm, app, request)
    routed = partial(_routed, vm, app, request, routing)
    inner = partial(
        serving.handling_errors, vm, routed, [each for each in pairs if each not in last_resorts], answer
    )
    for middleware in registered(vm, app, _MIDDLEWARE):
        inner = partial(_through, vm, middleware, request, serving.as_called_from_here(vm, inner))

    def fail(error: Value) -> Value:
        """The client raises the error, or else gives this answer."""
        for _, handler in last_resorts[-1:]:
            vm.heap.write(request, ANSWER, answer(error, handler))
        vm.throw(error)

    respond = partial(handlers.converting, vm, inner, fail) if last_resorts else inner
    return serving.trusting_assertions(vm, request, routing.found and routing.found.endpoint, respond)


def _is_last_resort(key: Value) -> bool:
    return key == 500 if type(key) is int else kinds.builtin_class(key) is Exception


def _answer_error(vm: Machine, app: Instance, request: Instance, error: Value, handler: Value) -> Value:
    if handler is not None:
        return calls.finish(vm, calls.call(vm, handler, [request, error]))
    if not is_a(error, HTTP_ERROR):
        return MISSING
    status, detail = (objects.get_attribute(vm, error, name) for name in ("status_code", "detail"))
    is_fastapi = "dependency_overrides" in app.vars
    response = responses.new_response(
        vm, responses.encoded(vm, vm.new_dict({"detail": detail})) if is_fastapi else detail, status
    )
    fields.update(vm, response.vars["headers"], error.vars.get("headers"))
    return response


def _through(vm: Machine, middleware: Value, request: Instance, inner: Callable[[], Value]) -> Value:
    """Passes a request through one middleware. A library's is taken to pass it on, but may answer OPTIONS."""
    cls = middleware.vars["cls"] if is_a(middleware, MIDDLEWARE) else UNKNOWN
    options = dict(containers.pairs_of(vm, middleware.vars["kwargs"])) if cls is not UNKNOWN else {}
    if type(cls) is not Class and cls is not HTTP_MIDDLEWARE:
        return unknown_response(vm) if request.vars["method"] == "OPTIONS" else inner()
    passed_on = Native(lambda vm, call: vm.heap.write(request, ANSWER, inner()))
    layer = serving.follow(vm, cls, Call([passed_on, *middleware.vars["args"]], options))
    if HTTP_MIDDLEWARE not in lineage_of(cls):
        return serving.call_asgi(vm, layer, request, inner)
    return _dispatch(vm, layer, request, inner)


def _dispatch(vm: Machine, layer: Value, request: Instance, inner: Callable[[], Value]) -> Value:
    if request.vars["method"] == WEBSOCKET:
        return inner()
    calls_next: list[None] = []

    def call_next(vm: Machine, call: Call) -> Value:
        calls_next.append(None)
        return inner()

    dispatch = objects.get_attribute(vm, layer, "dispatch")
    response = serving.follow(vm, dispatch, Call([request, Native(call_next)], {}))
    if calls_next or not any(type(each) is Unknown for each in vm.choices(response)):
        return response
    # It handed the request to code that was not followed, which may well pass it on.
    return vm.fork([inner, lambda: response])


@HTTP_MIDDLEWARE.method("__init__")
def _wrap(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "app", call.get(0, "app"))
    if dispatch := call.get(1, "dispatch"):
        vm.heap.write(call.this, "dispatch", dispatch)


@HTTP_MIDDLEWARE.method(SERVE)
def _serve_wrapped(vm: Machine, call: Call) -> Value:
    inner = partial(serving.serve, vm, call.this.vars.get("app", UNKNOWN), call.get(0))
    return _dispatch(vm, call.this, call.get(0), serving.as_called_from_here(vm, inner))


def _routed(vm: Machine, app: Instance, request: Instance, routing: Routing) -> Value:
    if routing.status == 307:
        return responses.slash_redirect(vm, request, 307)
    if routing.status:
        responses.refuse(vm, routing.status)
    if routing.found is None:
        return unknown_response(vm)
    containers.update(vm, request.vars["path_params"], list((routing.parameters or {}).items()))
    run = option(routing.found.route, RUN, Native(_run_plain))
    response = run.model(vm, Call([app, request, routing.found], {}))
    for each in vm.choices(response):
        if is_a(each, RESPONSE) and (tasks := each.vars.get("background")):
            responses.run_each(vm, (tasks,))
    return response


def _run_plain(vm: Machine, call: Call) -> Value:
    app, request = call.args[:2]
    found: Candidate = call.args[2]
    endpoint = vm.plain(found.endpoint)
    if type(endpoint) is Class:
        method = spelt(request.vars["method"]).lower()
        endpoint = objects.find_attribute(vm, vm.new_instance(endpoint), method)
        if unwrapped(endpoint) is None:
            routes.doubt(vm, request, "which method takes it", list(found.endpoint.vars.values()))
            return unknown_response(vm)
    elif type(endpoint) is Instance:
        return _run_mounted(vm, call)
    return serving.call_endpoint(vm, request, endpoint, Call([request], {}), app.vars.get("state"))


def _run_mounted(vm: Machine, call: Call) -> Value:
    _, request, found = call.args
    if (rest := request.vars["path_params"].vars.get(_REST, MISSING)) is not MISSING:
        vm.heap.write(request, PATH, f"/{spelt(rest)}")
    vm.heap.write(request, requests.HANDLED, True)
    return serving.serve(vm, found.endpoint, request)


@ROUTER.method("__call__")
def _call_as_asgi(vm: Machine, call: Call) -> Value:
    if request := current_request(vm):
        vm.heap.write(request, ANSWER, _serve(vm, Call([request], {}, call.this)))
        return None
    scope = call.get(0, "scope")
    path, method = (
        vm.plain(calls.call_method(vm, scope, "get", [name, UNKNOWN])) for name in ("path", "method")
    )
    unknown: dict[str, Value] = dict.fromkeys(("params", "headers", "cookies", "body", "form"), UNKNOWN)
    request = requests.new_request(vm, method, spelt(path), **unknown)
    with requests.under_way(vm, request):
        response = _serve(vm, Call([request], {}, call.this))
    return vm.each(response, partial(_send, vm, call.get(2, "send")))


@RESPONSE.method("__call__")
def _answer(vm: Machine, call: Call) -> Value:
    if request := current_request(vm):
        return vm.heap.write(request, ANSWER, call.this)
    return _send(vm, call.get(2, "send"), call.this)


def _send(vm: Machine, send: Value, response: Value) -> None:
    status, body = (objects.get_attribute(vm, response, name) for name in ("status_code", "body"))
    for message in (
        {"type": "http.response.start", "status": status},
        {"type": "http.response.body", "body": responses.as_bytes(vm, body)},
    ):
        responses.run_each(vm, (send,), vm.new_dict(fields.ANY_OTHERS | message))
