"""FastAPI's applications and routers, and how it runs a route and renders the result."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.entry_points.web import responses, routes, serving, starlette, validation
from evalgap.entry_points.web.dependencies import Solver
from evalgap.entry_points.web.parameters import DECLARED, is_record
from evalgap.entry_points.web.responses import COOKIES, JSON, STREAM, TASKS
from evalgap.entry_points.web.routes import VERBS, WEBSOCKET, Candidate, decorator, option, register
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, expressions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Map, Value, present
from evalgap.interpreter.values.entities import Call, Instance, Native, is_a, lineage_of, unwrapped

LIBRARY: Final = Library()
ROUTER: Final = LIBRARY.define("fastapi:APIRouter", base=starlette.ROUTER)
APP: Final = LIBRARY.define("fastapi:FastAPI", base=starlette.APP)
_OWN_PAGES: Final = {"openapi_url": "/openapi.json", "docs_url": "/docs", "redoc_url": "/redoc"}


@APP.method("__init__")
def _start(vm: Machine, call: Call) -> Value:
    starlette.start(vm, call)
    vm.heap.write(call.this, "dependency_overrides", vm.new_dict({}))
    pages = (call.get(None, name) or path for name, path in _OWN_PAGES.items())
    register(vm, call.this, [routes.include(vm, UNKNOWN, page, {}) for page in pages])


def _add_route(methods: Value, vm: Machine, call: Call, endpoint: Value) -> None:
    options = call.kwargs | {starlette.RUN: Native(_run)}
    methods = methods or call.get(None, "methods") or ("GET",)
    register(vm, call.this, [routes.new_route(vm, call.get(0, "path"), endpoint, methods, options)])


def _include(vm: Machine, call: Call) -> Value:
    inclusion = routes.include(vm, call.get(0, "router"), call.get(None, "prefix"), call.kwargs)
    register(vm, call.this, [inclusion])


for _cls in (APP, ROUTER):
    for _verb in (*VERBS, "websocket"):
        _cls.method(_verb)(decorator(partial(_add_route, (_verb.upper(),))))
    _cls.method("api_route")(decorator(partial(_add_route, None)))
    _cls.method("add_api_route")(lambda vm, call: _add_route(None, vm, call, call.get(1, "endpoint")))
    _cls.method("add_api_websocket_route")(
        lambda vm, call: _add_route((WEBSOCKET,), vm, call, call.get(1, "endpoint"))
    )
    _cls.method("include_router")(_include)


def _run(vm: Machine, call: Call) -> Value:
    app, request = call.args[:2]
    found: Candidate = call.args[2]
    draft = responses.new_response(vm, "", option(found.route, "status_code") or 200)
    solver = Solver(vm, app, request, found.template, draft, calls.call(vm, TASKS, []))
    for holder in (*found.around, found.route):
        for item in containers.items_of(vm, option(holder, "dependencies") or ()):
            if is_a(declared := vm.plain(present(item)), DECLARED):
                solve = partial(solver.dependency, declared.vars.get("dependency"))
                vm.fork([solve, lambda: None] if type(item) is Many else [solve])
    endpoint = vm.plain(found.endpoint)
    result = serving.call_endpoint(vm, request, endpoint, solver.arguments(endpoint), app.vars.get("state"))
    response = responses.as_response(vm, result, partial(_render, vm, found, draft))
    responses.run_each(vm, (solver.tasks,))
    solver.clean_up()
    return response


def _render(vm: Machine, found: Candidate, draft: Instance, result: Value) -> Value:
    """The response for plain data. `draft` has the status, headers and cookies that the route's code set."""
    if responses.may_be_response(vm, result):
        return responses.unknown_response(vm, result)
    function = unwrapped(vm.plain(found.endpoint))
    streams = function is not None and function.definition.is_generator
    cls = option(found.route, "response_class") or (responses.JSON_LINES if streams else JSON)
    if STREAM not in lineage_of(cls):
        result = vm.lift(partial(_as_declared, vm, found), result)
    response = calls.call(vm, cls, [result])
    if responses.is_response(response) and responses.REDIRECT not in lineage_of(cls):
        for name in ("status_code", "headers", COOKIES):
            vm.heap.write(response, name, draft.vars[name])
    return response


def _as_declared(vm: Machine, found: Candidate, result: Value) -> Value:
    """A route's result with the fields of its response model, and no others."""
    model, function = option(found.route, "response_model", MISSING), unwrapped(vm.plain(found.endpoint))
    if model is MISSING and function and isinstance(returns := function.definition.node.returns, ast.Name):
        model = expressions.evaluate(vm, returns, function.closure)
    if is_record(model) and type(result) is Map:
        result = validation.as_record(vm, model, result)
    exclusions = (
        option(found.route, f"response_model_exclude_{each}") for each in ("none", "unset", "defaults")
    )
    leaves_some_out = any(logic.truth(vm, each) is not False for each in exclusions)
    if leaves_some_out and type(data := responses.jsonable(vm, result)) is Map:
        return vm.new_dict({name: Many(present(entry)) for name, entry in data.entries()})
    return result
