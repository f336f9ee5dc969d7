"""FastAPI's applications and routers, and how it fills a function's parameters from a request."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Final, NamedTuple

from evalgap.entry_points.web import fields, requests, responses, routes, serving, starlette, validation
from evalgap.entry_points.web.paths import parameter_names
from evalgap.entry_points.web.requests import BODY, CONNECTION, FORM
from evalgap.entry_points.web.responses import COOKIES, HTTP_ERROR, RESPONSE, STREAM, TASKS
from evalgap.entry_points.web.routes import VERBS, WEBSOCKET, Candidate, decorator, option, register
from evalgap.entry_points.web.validation import is_record, types_in
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, construction, containers, expressions, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.values import MISSING, OTHER_KEYS, UNKNOWN, Many, Map, Seq, Value, join, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    Scope,
    class_attribute,
    is_a,
    lineage_of,
    unwrapped,
)

LIBRARY: Final = Library()
ROUTER: Final = LIBRARY.define("fastapi:APIRouter", base=starlette.ROUTER)
APP: Final = LIBRARY.define("fastapi:FastAPI", base=starlette.APP)
INVALID: Final = LIBRARY.define("fastapi:RequestValidationError", base=HTTP_ERROR, is_closed=True)
DECLARED: Final = LibraryClass("Param")
"""What `Depends`, `Query` and their like give."""
SCHEME: Final = LibraryClass("SecurityBase")
_SCHEMES: Final = ("HTTPBearer", "HTTPBasic", "OAuth2PasswordBearer", "APIKeyHeader")
_CARRIERS: Final = {"Query": "query_params", "Header": "headers", "Cookie": "cookies", "Form": FORM}
_SCALARS: Final = ("str", "int", "float", "bool")
MAX_DEPTH: Final = 12


@APP.method("__init__")
def _start(vm: Machine, call: Call) -> Value:
    starlette.start(vm, call)
    vm.heap.write(call.this, "dependency_overrides", vm.new_dict({}))


def _add_route(methods: Value, vm: Machine, call: Call, endpoint: Value) -> None:
    options = call.kwargs | {starlette.RUN: Native(_run)}
    methods = methods or call.get(None, "methods") or ("GET",)
    register(vm, call.this, [routes.new_route(vm, call.get(0, "path"), endpoint, methods, options)])


def _include(vm: Machine, call: Call) -> Value:
    register(
        vm, call.this, [routes.include(vm, call.get(0, "router"), call.get(None, "prefix"), call.kwargs)]
    )


for _cls in (APP, ROUTER):
    for _verb in (*VERBS, "websocket"):
        _cls.method(_verb)(decorator(partial(_add_route, (_verb.upper(),))))
    _cls.method("api_route")(decorator(partial(_add_route, None)))
    _cls.method("add_api_route")(lambda vm, call: _add_route(None, vm, call, call.get(1, "endpoint")))
    _cls.method("add_api_websocket_route")(
        lambda vm, call: _add_route((WEBSOCKET,), vm, call, call.get(1, "endpoint"))
    )
    _cls.method("include_router")(_include)


def _declare(kind: str, vm: Machine, call: Call) -> Value:
    if kind in ("Depends", "Security"):
        return vm.new_instance(DECLARED, kind="Depends", dependency=call.get(0, "dependency"))
    factory = call.get(None, "default_factory")
    default = calls.call(vm, factory, []) if factory else call.get(0, "default", default=MISSING)
    return vm.new_instance(DECLARED, **call.kwargs | {"kind": kind, "default": default})


for _kind in (*_CARRIERS, "Depends", "Security", "Path", "Body", "File"):
    LIBRARY.function(f"fastapi:{_kind}")(partial(_declare, _kind))
for _kind in _SCHEMES:
    LIBRARY.define(f"fastapi:{_kind}", base=SCHEME)
INVALID.method("errors")(lambda vm, call: UNKNOWN)
INVALID.getter("body")(lambda vm, this: UNKNOWN)


@SCHEME.method("__call__")
def _credentials(vm: Machine, call: Call) -> Value:
    state, headers = call.this.vars, objects.get_attribute(vm, call.get(0, "request"), "headers")
    sent = fields.entry_of(vm, headers, state.get("name", "authorization"))
    if sent is MISSING and state.get("auto_error", True) is not False:
        # 401 or 403, by FastAPI's version.
        responses.refuse(vm, UNKNOWN)
    if sent is MISSING or "name" in state:
        return fields.or_default(sent, None)
    scheme, _, token = sent.partition(" ") if type(sent) is str else (UNKNOWN, None, UNKNOWN)
    is_token_alone = any(each.name.startswith("OAuth2") for each in lineage_of(call.this.cls))
    credentials = vm.new_instance(LibraryClass("Credentials"), scheme=scheme, credentials=token)
    given = token if is_token_alone else credentials
    return join([given, None]) if type(sent) is Many and state.get("auto_error") is False else given


class _Parameter(NamedTuple):
    name: str
    annotation: ast.expr | None
    default: ast.expr | None
    scope: Scope


def _parameters(vm: Machine, target: Value) -> Iterator[_Parameter]:
    """Of a function, of a method that is bound, of an object's `__call__`, or of a class's constructor."""
    bound = len(target.args) if type(target) is Partial else type(target) in (Instance, Class)
    function = unwrapped(class_attribute(target, "__init__") if type(target) is Class else target)
    if function:
        vm.dependencies.add(function.definition.dependency)
        closure, defaults = function.closure, function.definition.defaults
        # A signature is evaluated when its module loads, out of any patch's reach.
        scope = (
            Scope(closure.module.initial, closure.module, None, None)
            if closure is closure.module
            else closure
        )
        for each in function.definition.parameters[bound:]:
            if each.arg not in getattr(target, "kwargs", ()):
                yield _Parameter(each.arg, each.annotation, defaults.get(each.arg), scope)
    elif is_record(target):
        for each in target.node.body:
            if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
                yield _Parameter(each.target.id, each.annotation, each.value, target.scope)


@dataclass(slots=True)
class _Solver:
    """Fills the parameters of one request's route, and of its dependencies."""

    vm: Machine
    app: Instance
    request: Instance
    template: str
    response: Instance
    tasks: Instance
    solved: dict[int, Value] = field(default_factory=dict)
    is_invalid: bool = False

    def arguments(self, target: Value, depth: int = 0) -> Call:
        described = [(each, *self._describe(each)) for each in _parameters(self.vm, target)]
        bodies = [
            declared for each, cls, declared in described if self._source(each, cls, declared) == "Body"
        ]
        is_whole_body = len(bodies) == 1 and not bodies[0].get("embed")
        call = Call([], {})
        for parameter, cls, declared in described:
            source = self._source(parameter, cls, declared)
            if source == "Depends":
                value = self.dependency(declared["dependency"] or cls, depth + 1)
            elif source == "given":
                lineage = lineage_of(cls)
                value = (
                    self.tasks if TASKS in lineage else self.response if RESPONSE in lineage else self.request
                )
            else:
                sent = self._sent(parameter, source, declared, is_whole_body)
                value = self._converted(sent, parameter, cls, declared, is_text=source != "Body")
            call.kwargs[parameter.name] = value
        return call

    def _describe(self, parameter: _Parameter) -> tuple[Value, dict[str, Value]]:
        """A parameter's class, and what its default or its annotation declares."""
        vm, annotation, scope = self.vm, parameter.annotation, parameter.scope
        first = next(types_in(annotation), None)
        cls = (
            expressions.evaluate(
                vm, getattr(first, "value", first) if type(first) is ast.Subscript else first, scope
            )
            if first
            else None
        )
        is_annotated = annotation is not None and last_name(annotation) == "Annotated"
        hint = expressions.evaluate(vm, annotation, scope) if annotation and is_annotated else cls
        extras: tuple[Value, ...] = ()
        if type(hint) is Instance and "__metadata__" in hint.vars:
            cls, extras = hint.vars["__origin__"], hint.vars["__metadata__"]
        default = expressions.evaluate(vm, parameter.default, scope) if parameter.default else MISSING
        declared = dict(next((each.vars for each in (*extras, default) if is_a(each, DECLARED)), {}))
        if not is_a(default, DECLARED):
            declared["default"] = default
        elif isinstance(parameter.default, ast.Call) and validation.is_ellipsis(parameter.default):
            declared["default"] = MISSING
        return cls, declared

    def _source(self, parameter: _Parameter, cls: Value, declared: dict[str, Value]) -> str:
        if "kind" in declared:
            return str(declared["kind"])
        if any(each in (CONNECTION, RESPONSE, TASKS) for each in lineage_of(cls)):
            return "given"
        if parameter.name in parameter_names(self.template):
            return "Path"
        name = getattr(cls, "name", "").rpartition(".")[2].lower()
        if is_record(cls) or name in ("dict", "list"):
            return "Body"
        return (
            "Query" if cls is None or name in (*_SCALARS, "literal") or validation.is_enum(cls) else "unknown"
        )

    def _sent(
        self, parameter: _Parameter, source: str, declared: dict[str, Value], is_whole_body: bool
    ) -> Value:
        """The value, a `Many` if it may be absent, or `MISSING`."""
        vm, request = self.vm, self.request
        name = declared.get("alias") or (
            parameter.name.replace("_", "-") if source == "Header" else parameter.name
        )
        if source in _CARRIERS:
            return fields.entry_of(vm, request.vars[_CARRIERS[source]], name)
        if source == "Path":
            return request.vars["path_params"].vars.get(name, UNKNOWN)
        if source != "Body":
            return UNKNOWN
        if request.vars[BODY] == b"":
            return MISSING
        data = handlers.converting(vm, partial(requests.json_of, vm, request), lambda error: self._refuse())
        if is_whole_body:
            return data
        return containers.entry_of(vm, data, name) if type(data) is Map else UNKNOWN

    def _converted(
        self, sent: Value, parameter: _Parameter, cls: Value, declared: dict[str, Value], is_text: bool
    ) -> Value:
        vm, default = self.vm, declared.get("default", MISSING)
        if is_text and is_record(cls):
            return construction.example_of(vm, parameter.annotation, parameter.scope)
        if sent is MISSING:
            self.is_invalid |= default is MISSING
            return UNKNOWN if default is MISSING else default
        value = present(sent)
        types = list(types_in(parameter.annotation))
        if is_text and not validation.is_enum(cls):
            name = getattr(cls, "name", "?" if types else "").rpartition(".")[2]
            value = validation.from_text(value, name) if len(types) <= 1 else UNKNOWN
        if value is MISSING or validation.is_refused(
            vm, value, parameter.annotation, parameter.default, parameter.scope
        ):
            self.is_invalid, value = True, UNKNOWN
        built = handlers.converting(
            vm, partial(self._built, value, parameter, cls), lambda error: self._refuse()
        )
        return join([built, default]) if type(sent) is Many and default is not MISSING else built

    def _built(self, value: Value, parameter: _Parameter, cls: Value) -> Value:
        vm = self.vm
        if validation.is_enum(cls):
            return calls.call(vm, cls, [value])
        if is_record(cls) and value is not None:
            call = Call([], {})
            expressions.spread_keywords(vm, value, call)
            return calls.invoke(vm, cls, call)
        return construction.coerced(vm, value, parameter.annotation, parameter.scope)

    def _refuse(self) -> None:
        responses.refuse(self.vm, 422, cls=INVALID)

    def checked(self, call: Call) -> Call:
        if self.is_invalid:
            self._refuse()
        return call

    def dependency(self, wanted: Value, depth: int = 0) -> Value:
        vm, wanted = self.vm, self.vm.plain(wanted)
        if id(wanted) not in self.solved:
            overrides = objects.get_attribute(vm, self.app, "dependency_overrides")
            entry = containers.entry_of(vm, overrides, wanted) if type(overrides) is Map else MISSING
            if type(overrides) is Map and containers.key_of(vm, wanted) is OTHER_KEYS:
                # An object as a key cannot be told from others, but it is no function.
                entry = overrides.vars.get(OTHER_KEYS, MISSING)
            elif type(overrides) is Map and type(wanted) is Function and wanted not in overrides.vars:
                entry = MISSING
            self.solved[id(wanted)] = vm.each(fields.or_default(entry, wanted), partial(self._provide, depth))
        return self.solved[id(wanted)]

    def _provide(self, depth: int, provider: Value) -> Value:
        vm = self.vm
        if depth > MAX_DEPTH or type(provider) is External:
            return UNKNOWN
        if is_a(provider, SCHEME):
            return calls.finish(vm, calls.call(vm, provider, [self.request]))
        call = self.arguments(provider, depth)
        if self.is_invalid:
            return UNKNOWN
        if type(provider) is not Function or not provider.definition.is_generator:
            result = calls.finish(vm, calls.invoke(vm, provider, call))
            function = unwrapped(provider)
            yields = function and function.definition.is_generator and type(result) is Seq
            return containers.get_item(vm, result, 0) if yields else result
        start = len(vm.jumps)
        vm.attempt(
            lambda: calls.enter(vm, provider, call, lambda value: vm.jump(JumpKind.SUSPEND, value, None))
        )
        return vm.meet([(jump.version, jump.value) for jump in vm.take(start, JumpKind.SUSPEND)])


def _run(vm: Machine, call: Call) -> Value:
    app, request = call.args[:2]
    found: Candidate = call.args[2]
    status = option(found.route, "status_code") or 200
    solver = _Solver(
        vm, app, request, found.template, responses.new_response(vm, "", status), calls.call(vm, TASKS, [])
    )
    for holder in (*found.around, found.route):
        for each in map(present, containers.items_of(vm, option(holder, "dependencies") or ())):
            if is_a(each, DECLARED):
                solver.dependency(each.vars.get("dependency"))
    endpoint = vm.plain(found.endpoint)
    arguments = solver.checked(solver.arguments(endpoint))
    result = serving.call_endpoint(vm, request, endpoint, arguments, app.vars.get("state"))
    response = responses.as_response(vm, result, partial(_render, vm, found, solver.response))
    responses.run_each(vm, (solver.tasks,))
    return response


def _render(vm: Machine, found: Candidate, draft: Instance, result: Value) -> Value:
    """The response for plain data. `draft` has the status, headers and cookies that the route's code set."""
    if responses.may_be_response(vm, result):
        return responses.unknown_response(vm, result)
    chosen, function = option(found.route, "response_class"), unwrapped(vm.plain(found.endpoint))
    if function and function.definition.is_generator and chosen is None:
        chosen = responses.JSON_LINES
    is_json = chosen is None or responses.JSON in lineage_of(chosen)
    if is_json or STREAM not in lineage_of(chosen):
        result = vm.lift(partial(_as_declared, vm, found), result)
    response = calls.call(vm, responses.JSON if is_json else chosen, [result])
    if responses.is_response(response) and responses.REDIRECT not in lineage_of(chosen):
        for name in ("status_code", "headers", COOKIES):
            vm.heap.write(response, name, draft.vars[name])
    return response


def _as_declared(vm: Machine, found: Candidate, result: Value) -> Value:
    """A route's result with the fields of its response model, and no others."""
    model, function = option(found.route, "response_model", MISSING), unwrapped(vm.plain(found.endpoint))
    if model is MISSING and function and isinstance(returns := function.definition.node.returns, ast.Name):
        model = expressions.evaluate(vm, returns, function.closure)
    if is_record(model) and type(result) is Map:
        call = Call([], {})
        expressions.spread_keywords(vm, result, call)
        result = calls.invoke(vm, model, call)
    options = (
        "response_model_exclude_none",
        "response_model_exclude_unset",
        "response_model_exclude_defaults",
    )
    leaves_some_out = any(logic.truth(vm, option(found.route, each)) is not False for each in options)
    if leaves_some_out and type(data := responses.jsonable(vm, result)) is Map:
        return vm.new_dict({name: Many(present(entry)) for name, entry in data.entries()})
    return result
