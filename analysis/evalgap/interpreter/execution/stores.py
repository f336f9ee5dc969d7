"""Assigns and deletes attributes, by way of whatever a class puts in between."""

from __future__ import annotations

from evalgap.interpreter.execution import calls, objects, unknown_calls
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Cases, Seq, Stateful, Text, Unknown, Value, join
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Module,
    class_attribute,
    lineage_of,
)


def name_for(vm: Machine, target: Value, name: Value) -> Value:
    """The name under which to set an attribute. A test is collected by the start of its name alone."""
    name, file = vm.plain(name), vm.scope.module.file if vm.scope else None
    start = name.parts[0] if type(name) is Text and isinstance(target, Class | Module) else None
    if start and file and file.is_test and file.discovery_rules.is_function(start):
        return f"{start}{len(target.vars)}"
    return name


def set_attribute(vm: Machine, target: Value, name: str, value: Value, is_hooked: bool = True) -> None:
    """Deletes it if the value is `MISSING`. Unless `is_hooked`, a class's `__setattr__` is passed by."""
    kind = type(target)
    if kind is Cases:
        vm.each(target, lambda case: set_attribute(vm, case, name, value, is_hooked))
    elif kind is LocalModule and target.path.endswith(".py"):
        vm.heap.write(vm.modules.load(vm, target.path), name, value)
    elif kind is Unknown:
        unknown_calls.store_in_unknown(vm, target, value)
    elif kind is External:
        unknown_calls.store_in_unknown(vm, target, value)
        vm.heap.write(vm.patched, f"{target.name}.{name}", value)
    elif kind is LibraryClass:
        vm.heap.write(vm.patched, (target, name), value)
    elif isinstance(target, Instance):
        _set_on_instance(vm, target, name, value, is_hooked)
    elif isinstance(target, Stateful) and kind is not Seq:
        vm.heap.write(target, objects.as_written(name) if kind is Class else name, value)


def _set_on_instance(vm: Machine, this: Instance, name: str, value: Value, is_hooked: bool) -> None:
    declared = class_attribute(this.cls, name)
    if value is MISSING:
        store(vm, this, name, value)
    elif is_hooked and type(hook := class_attribute(this.cls, "__setattr__")) is Function:
        calls.enter(vm, hook, Call([this, name, value], {}), matters=True)
    elif type(declared) is Function and "setter" in declared.vars:
        calls.call(vm, declared.vars["setter"], [this, value])
    elif type(declared) is Instance and class_attribute(declared.cls, "__set__") is not MISSING:
        calls.call_method(vm, declared, "__set__", [this, value])
    else:
        store(vm, this, name, value)


def store(vm: Machine, owner: Instance | Module, name: Value, value: Value) -> None:
    """Writes straight to a namespace, under a name that may not be known."""
    if type(name) is not str:
        name = name_for(vm, owner, name)
    if not isinstance(owner, Instance):
        if type(name) is str:
            vm.heap.write(owner, name, value)
    elif type(name) is str:
        vm.heap.write(owner, name := objects.as_written(name), value)
        if vm.heap.author:
            vm.note(objects.SET_BY)[owner, name] = vm.heap.author
        if told := next(filter(None, (getattr(cls, "on_set", None) for cls in lineage_of(owner.cls))), None):
            told(vm, owner, name)
    else:
        owner.is_open |= vm.heap.owns(owner)
        for known in list(owner.vars):
            vm.heap.write(owner, known, join([owner.vars[known], UNKNOWN]))


def set_by_name(vm: Machine, call: Call, is_hooked: bool = True) -> None:
    """`setattr`, and `delattr`."""
    target, value = call.get(0), call.get(2, default=MISSING)
    if type(name := name_for(vm, target, call.get(1))) is str:
        set_attribute(vm, target, name, value, is_hooked)
    elif isinstance(target, Instance):
        store(vm, target, name, value)
