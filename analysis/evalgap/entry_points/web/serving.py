"""Hands a request to an application: through its middleware, into a route, and back by its error handlers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.web import routes
from evalgap.entry_points.web.requests import HANDLED, under_way
from evalgap.entry_points.web.responses import HTTP_ERROR, unknown_response
from evalgap.interpreter import kinds
from evalgap.interpreter.escapes import runnable_with
from evalgap.interpreter.execution import calls, handlers, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Unknown, Value, contents_of, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    Native,
    Partial,
    class_attribute,
    is_a,
    lineage_of,
    unwrapped,
)

SERVE: Final = hidden("serve")
"""An application's method that takes a request and gives a response."""
LIFESPAN: Final = hidden("lifespan")
"""An application's method that gives a `Manager` around its starting and stopping."""
ERROR_HANDLERS: Final = hidden("error handlers")
"""Pairs of a status or an exception's class, and a function."""
ANSWER: Final = hidden("answer")
"""The response that an ASGI callable has sent for a request."""


def serve(vm: Machine, app: Value, request: Instance) -> Value:
    """The response of an application, or of any ASGI callable."""

    def serve_by(one: Value) -> Value:
        has_own_call = type(one) is Instance and class_attribute(one.cls, "__call__") is not MISSING
        if not has_own_call and (method := objects.special(vm, one, SERVE)) is not MISSING:
            return calls.call(vm, method, [request])
        if (function := unwrapped(one)) and "start_response" not in function.definition.positional:
            return call_asgi(vm, one, request, lambda: unknown_app(one))
        return unknown_app(one)

    def unknown_app(one: Value) -> Value:
        routes.doubt(vm, request, "what takes it", [one], lost=type(one) is Unknown and one.lost)
        return unknown_response(vm)

    with under_way(vm, request):
        return vm.each(vm.plain(app), serve_by)


def call_asgi(vm: Machine, app: Value, request: Instance, otherwise: Callable[[], Value]) -> Value:
    """Calls the repository's own ASGI callable. `otherwise` answers if it is not seen to."""
    send = Native(lambda vm, call: vm.heap.write(request, ANSWER, unknown_response(vm, call.get(0))))
    vm.heap.write(request, ANSWER, MISSING)
    follow(vm, app, Call([request.vars["scope"], Native(lambda vm, call: UNKNOWN), send], {}))
    answer = request.vars[ANSWER]
    return otherwise() if answer is MISSING else answer


def follow(vm: Machine, callee: Value, call: Call) -> Value:
    """Calls a function that is given the way on, and so is followed though its words lead to no unit."""
    callee = vm.plain(callee)
    if type(callee) is Instance and (method := objects.special(vm, callee, "__call__")) is not MISSING:
        callee = method
    while type(callee) is Partial:
        callee, call = callee.target, Call([*callee.args, *call.args], callee.kwargs | call.kwargs)
    if type(callee) is Function and not callee.model:
        return calls.finish(vm, calls.enter(vm, callee, call, matters=True))
    return calls.finish(vm, calls.invoke(vm, callee, call))


def as_called_from_here(vm: Machine, action: Callable[[], Value]) -> Callable[[], Value]:
    """For what middleware passes on to: how far that is followed does not depend on the middleware."""
    depth, place = len(vm.stack), (vm.scope, vm.statement, vm.node)

    def resume() -> Value:
        inner, inner_place = vm.stack[depth:], (vm.scope, vm.statement, vm.node)
        del vm.stack[depth:]
        vm.scope, vm.statement, vm.node = place
        try:
            return action()
        finally:
            vm.stack[depth:] = inner
            vm.scope, vm.statement, vm.node = inner_place

    return resume


def call_endpoint(vm: Machine, request: Instance, endpoint: Value, call: Call, shared: Value) -> Value:
    """Calls a route's function. `shared` is what the application keeps for all of them, such as an agent."""
    vm.heap.write(request, HANDLED, True)
    function = unwrapped(vm.plain(endpoint))
    kept = list(shared.vars.values()) if type(shared) is Instance else contents_of(shared)
    if function and (
        vm.matters(function.definition) or _may_lead_to_unit(vm, [*call.kwargs.values(), *kept])
    ):
        return follow(vm, endpoint, call)
    return calls.finish(vm, calls.invoke(vm, endpoint, call))


def _may_lead_to_unit(vm: Machine, values: Iterable[Value]) -> bool:
    """Whether they hold a function that does, or are objects of a class with a method that does."""
    near = [inner for each in values for inner in (each, *contents_of(each))]
    classes = (cls for each in near if type(each) is Instance for cls in lineage_of(each.cls))
    methods = (unwrapped(member) for cls in classes if type(cls) is Class for member in cls.vars.values())
    held = map(vm.codebase.definition, sorted(runnable_with(near, vm.focus.watched)))
    return any(map(vm.matters, (*(each.definition for each in methods if each), *filter(None, held))))


def trusting_assertions(
    vm: Machine, request: Instance, endpoint: Value, respond: Callable[[], Value]
) -> Value:
    """Where the eval contradicts the exact reading, a request may have been refused, or else let through."""
    if not vm.lenient:
        return respond()
    start, place = vm.heap.now, (vm.scope, vm.node)
    ends = vm.attempt(respond)
    if not (ends and request.vars.get(HANDLED)):
        vm.scope, vm.node = place
        routes.doubt(vm, request, "whether it gets through", [endpoint])
    vm.heap.restore(start)
    return vm.meet([*ends, *vm.attempt(partial(unknown_response, vm))])


def handling_errors(
    vm: Machine, action: Callable[[], Value], pairs: Sequence[Value], answer: Callable[[Value, Value], Value]
) -> Value:
    """`answer` is given each error of the action, and its handler or None. `MISSING` lets it pass."""

    def handle(error: Value, case: Value) -> Value:
        response = answer(case, _handler_for(vm, case, pairs))
        return vm.throw(error) if response is MISSING else response

    return handlers.converting(vm, action, lambda error: vm.each(error, partial(handle, error)))


def _handler_for(vm: Machine, error: Value, pairs: Sequence[Value]) -> Value:
    status = vm.plain(error.vars.get("status_code")) if is_a(error, HTTP_ERROR) else None
    found, depth = None, 0
    for key, handler in (pair for pair in pairs if type(pair) is tuple):
        if type(key) is int:
            if key == status:
                return handler
        elif kinds.is_instance(vm, error, key) and _depth(key) >= depth:
            found, depth = handler, _depth(key)
    return found


def _depth(cls: Value) -> int:
    """How far an exception's class is from `BaseException`."""
    *own, base = lineage_of(cls)
    builtin = kinds.builtin_class(base)
    return len(own) + (len(builtin.__mro__) if builtin else len(ValueError.__mro__))
