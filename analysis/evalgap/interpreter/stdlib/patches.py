"""Models of `unittest.mock.patch` in all its forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from evalgap.interpreter.execution import calls, containers, handlers, modules, objects
from evalgap.interpreter.heap import overwritten
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import TABLE
from evalgap.interpreter.stdlib.mocks import new_mock, spellings
from evalgap.interpreter.values import AROUND, LOST, MISSING, UNKNOWN, Map, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Class, Function, LocalModule, Manager, Native, is_a

LIBRARY: Final = Library(is_harmless=True)
PATCHER: Final = LIBRARY.define("unittest.mock:_patch")
PATCHINGS: Final = hidden("patchings")
"""The patches that decorate a test or its class, innermost first."""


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
        vm, lambda _: (call.get(0), call.get(1, "attribute")), call.get(2, "new", default=MISSING), call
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
            calls.call(vm, objects.get_attribute(vm, target, "clear"), [])
        for key, value in [
            *containers.pairs_of(vm, call.get(1, default=options.pop("values", None))),
            *options.items(),
        ]:
            containers.set_item(vm, target, key, present(value))
        return target

    return _patcher(vm, apply, False)


@PATCHER.method("start", "__enter__")
def start(vm: Machine, call: Call) -> Value:
    """Applies the patch, and notes what it wrote over."""
    before = vm.heap.now
    value = calls.call(vm, call.this.vars.get("apply", UNKNOWN), [])
    replaced = overwritten(before, vm.heap.now)

    def undo(vm: Machine, _: Call) -> None:
        for thing, key, old in replaced:
            vm.heap.write(thing, key, old)

    vm.heap.write(call.this, "undo", Native(undo))
    return value


@PATCHER.method("stop")
def _stop(vm: Machine, call: Call) -> Value:
    if "undo" in call.this.vars:
        calls.call(vm, call.this.vars["undo"], [])


@PATCHER.method(AROUND)
def _around(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        value = start(vm, call)
        handlers.protect(vm, lambda: block(value), lambda: _stop(vm, call))

    return Manager(around)


@PATCHER.method("__call__")
def _decorate(vm: Machine, call: Call) -> Value:
    target = call.get(0)
    if type(target) in (Function, Class):
        vm.heap.write(target, PATCHINGS, (*target.vars.get(PATCHINGS, ()), call.this))
    return target
