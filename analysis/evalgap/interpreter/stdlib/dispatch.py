"""A model of `functools.singledispatch`, which picks a function by the type of its first argument."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.interpreter import kinds
from evalgap.interpreter.execution import calls, containers, expressions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import wrapper_of
from evalgap.interpreter.values import UNKNOWN, Value, present
from evalgap.interpreter.values.entities import Call, Function, Native, unwrapped

LIBRARY: Final = Library(is_harmless=True)


@LIBRARY.function("functools:singledispatch", "functools:singledispatchmethod")
def _dispatcher(vm: Machine, call: Call) -> Value:
    default = call.get(0)
    if type(default) is not Function:
        return default
    variants, position = vm.new_list(()), _position(default)

    def pick(vm: Machine, inner: Call, argument: Value) -> Value:
        pairs = map(present, containers.items_of(vm, variants))
        fits = [(kinds.is_instance(vm, argument, kind), function) for kind, function in pairs]
        chosen = [function for fit, function in fits if fit is not False]
        chosen += [] if any(fit for fit, _ in fits) else [default]
        return vm.fork(partial(calls.invoke, vm, each, inner) for each in chosen)

    def add(kind: Value, vm: Machine, inner: Call) -> Value:
        containers.extend(vm, variants, [(kind, inner.get(0))])
        return inner.get(0)

    def register(vm: Machine, inner: Call) -> Value:
        if function := unwrapped(inner.get(0)):
            return add(_annotated_type(vm, function), vm, inner)
        if len(inner.args) > 1:
            return add(inner.get(0), vm, Call(inner.args[1:], {}))
        return Native(partial(add, inner.get(0)), is_harmless=True)

    wrapper = wrapper_of(
        vm, default, lambda vm, inner: vm.each(inner.get(position), partial(pick, vm, inner))
    )
    vm.heap.write(wrapper, "register", Native(register, is_harmless=True))
    vm.heap.write(wrapper, "registry", variants)
    return wrapper


def _position(function: Function) -> int:
    return int(function.definition.positional[:1] in (["self"], ["cls"]))


def _annotated_type(vm: Machine, function: Function) -> Value:
    annotations = (each.annotation for each in function.definition.parameters if each.annotation)
    annotation = next(annotations, None)
    return expressions.evaluate(vm, annotation, function.closure) if annotation else UNKNOWN
