"""Models of `unittest.mock.patch` in all its forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from evalgap.interpreter.execution import calls, containers, handlers, modules, objects
from evalgap.interpreter.heap import overwritten
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.stdlib.environment import TABLE
from evalgap.interpreter.stdlib.mocks import new_mock, spellings
from evalgap.interpreter.values import AROUND, LOST, MISSING, UNKNOWN, Map, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LocalModule,
    Manager,
    Native,
    is_a,
)

LIBRARY: Final = Library(is_harmless=True)
PATCHER: Final = LIBRARY.define("unittest.mock:_patch")
PATCHINGS: Final = hidden("patchings")
"""The patches that decorate a test or its class, innermost first."""
_UNDO: Final = hidden("undo")
_NO_CHANGE: Final = Native(nothing, is_harmless=True)


def resolve(vm: Machine, dotted: Value) -> Value:
    """What a patch's target string names."""
    if type(dotted) is not str or not vm.scope:
        return LOST
    parts = dotted.split(".")
    for end in range(len(parts), 0, -1):
        found = modules.find_module(vm, ".".join(parts[:end]), vm.scope.module.file.path)
        if type(found) is LocalModule or end == 1:
            break
    for name in parts[end:]:
        found = objects.get_attribute(vm, found, name)
    return found


def split_target(vm: Machine, dotted: Value) -> tuple[Value, Value]:
    if type(dotted := vm.plain(dotted)) is not str:
        return LOST, None
    owner, _, name = dotted.rpartition(".")
    return resolve(vm, owner), name


def _patcher(vm: Machine, apply: Callable[[Machine], Value], passes_mock: bool) -> Value:
    return vm.new_instance(PATCHER, apply=Native(lambda vm, _: apply(vm)), passes_mock=passes_mock)


def _replacing(
    vm: Machine, find: Callable[[Machine], tuple[Value, Value]], new: Value, options: Call
) -> Value:
    def apply(vm: Machine) -> Value:
        target, name = find(vm)
        settings = {
            key: value for key, value in options.kwargs.items() if key not in ("autospec", "create", "new")
        }
        factory = settings.pop("new_callable", None)
        value = new
        if new is MISSING:
            value = calls.call(vm, factory, [], settings) if factory else new_mock(vm, Call([], settings))
        if type(name) is str:
            objects.set_attribute(vm, target, name, value)
        return value

    return _patcher(vm, apply, new is MISSING)


@LIBRARY.function(*spellings("patch"))
def _patch(vm: Machine, call: Call) -> Value:
    return _replacing(
        vm, lambda vm: split_target(vm, call.get(0, "target")), call.get(1, "new", default=MISSING), call
    )


@LIBRARY.function("patch:object")
def _patch_object(vm: Machine, call: Call) -> Value:
    return _replacing(
        vm,
        lambda _: (call.get(0, "target"), call.get(1, "attribute")),
        call.get(2, "new", default=MISSING),
        call,
    )


@LIBRARY.function("patch:multiple")
def _patch_multiple(vm: Machine, call: Call) -> Value:
    def apply(vm: Machine) -> Value:
        target = resolve(vm, call.get(0)) if type(call.get(0)) is str else call.get(0)
        for name, value in call.kwargs.items():
            objects.set_attribute(vm, target, name, value)
        return vm.new_dict(dict(call.kwargs))

    return _patcher(vm, apply, False)


@LIBRARY.function("patch:dict")
def _patch_dict(vm: Machine, call: Call) -> Value:
    def apply(vm: Machine) -> Value:
        target = resolve(vm, call.get(0)) if type(call.get(0)) is str else call.get(0)
        options = dict(call.kwargs)
        if options.pop("clear", False) is True and (type(target) is Map or is_a(target, TABLE)):
            calls.call_method(vm, target, "clear")
        for key, value in [
            *containers.pairs_of(vm, call.get(1, default=options.pop("values", None))),
            *options.items(),
        ]:
            containers.set_item(vm, target, key, present(value))
        return target

    return _patcher(vm, apply, False)


@PATCHER.method("start", "__enter__")
def start(vm: Machine, call: Call) -> Value:
    return reversibly(vm, call.this, lambda: calls.call(vm, call.this.vars.get("apply", UNKNOWN), []))


def reversibly(vm: Machine, patcher: Instance, change: Callable[[], Value]) -> Value:
    """Makes a change, and has the patcher note what it wrote over."""
    before = vm.heap.now
    value = change()
    replaced, earlier = overwritten(before, vm.heap.now), patcher.vars.get(_UNDO, _NO_CHANGE)

    def put_back(vm: Machine, _: Call) -> None:
        for thing, key, old in replaced:
            vm.heap.write(thing, key, old)
        calls.call(vm, earlier, [])

    vm.heap.write(patcher, _UNDO, Native(put_back, is_harmless=True))
    return value


@PATCHER.method("stop")
def undo(vm: Machine, call: Call) -> Value:
    calls.call(vm, call.this.vars.get(_UNDO, _NO_CHANGE), [])
    vm.heap.write(call.this, _UNDO, _NO_CHANGE)


@PATCHER.method(AROUND)
def _around(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        value = start(vm, call)
        handlers.protect(vm, lambda: block(value), lambda: undo(vm, call))

    return Manager(around)


@PATCHER.method("__call__")
def _decorate(vm: Machine, call: Call) -> Value:
    target = call.get(0)
    if type(target) in (Function, Class):
        vm.heap.write(target, PATCHINGS, (*target.vars.get(PATCHINGS, ()), call.this))
    return target
