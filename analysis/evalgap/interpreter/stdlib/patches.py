"""Models of `unittest.mock.patch` in all its forms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.execution import calls, containers, handlers, modules, objects, stores
from evalgap.interpreter.heap import overwritten
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.stdlib.builtins import nothing, wrapper_of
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
    Pending,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library(is_harmless=True)
PATCHER: Final = LIBRARY.define("unittest.mock:_patch")
PATCHINGS: Final = hidden("patchings")
"""The patches that decorate a test or its class, innermost first."""
APPLIED: Final = Note(list[Instance])
"""Each patch that has been applied so far, on any path."""
_STARTED_BY: Final = hidden("started by")
_ON_CALL: Final = hidden("patches on call")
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
            stores.set_attribute(vm, target, name, value)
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
            stores.set_attribute(vm, target, name, value)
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


def start_for(owner: str, vm: Machine, call: Call) -> Value:
    """Starts a patch that the owner's `stopall` ends."""
    vm.heap.write(call.this, _STARTED_BY, owner)
    return start(vm, call)


def stop_all(owner: str, vm: Machine, call: Call) -> Value:
    for patcher in reversed(vm.note(APPLIED)):
        if owner in vm.choices(patcher.vars.get(_STARTED_BY)):
            undo(vm, Call([], {}, patcher))


PATCHER.method("start")(partial(start_for, "patch"))
LIBRARY.function("patch:stopall")(partial(stop_all, "patch"))


@PATCHER.method("__enter__")
def start(vm: Machine, call: Call) -> Value:
    vm.note(APPLIED).append(call.this)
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
    if type(target) is Function and not _is_called_by_runner(target):
        target = target if _ON_CALL in target.vars else _patching(vm, target)
        vm.heap.write(target, _ON_CALL, (*target.vars.get(_ON_CALL, ()), call.this))
    elif type(target) in (Function, Class):
        vm.heap.write(target, PATCHINGS, (*target.vars.get(PATCHINGS, ()), call.this))
    return target


def _is_called_by_runner(function: Function) -> bool:
    definition = (unwrapped(function) or function).definition
    return definition.is_case or "fixture" in map(last_name, definition.node.decorator_list)


def _patching(vm: Machine, function: Function) -> Function:
    """A wrapper whose patches last for each call. They end before a generator's body begins."""

    def run(vm: Machine, call: Call) -> Value:
        patches, result = [Call([], {}, each) for each in wrapper.vars[_ON_CALL]], vm.new_dict({})
        started = [(start(vm, each), each.this.vars["passes_mock"]) for each in patches]
        call = replace(call, args=[*call.args, *(mock for mock, is_passed in started if is_passed)])

        def body() -> None:
            value = calls.invoke(vm, function, call)
            vm.heap.write(result, "value", calls.finish(vm, value) if is_async else value)

        def stop() -> None:
            for each in reversed(patches):
                undo(vm, each)

        if function.definition.is_generator:
            stop()
        handlers.protect(vm, body, stop)
        return result.vars["value"]

    is_async = function.definition.is_coroutine
    wrapper = wrapper_of(
        vm, function, (lambda vm, call: Pending(partial(run, vm, call))) if is_async else run
    )
    vm.heap.write(wrapper, "__wrapped__", function)
    return wrapper
