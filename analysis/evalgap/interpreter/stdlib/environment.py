"""Models of `os.environ` and `sys.modules`, of which only what a run puts in them is known."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, expressions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import anything
from evalgap.interpreter.stdlib.imports import import_module
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Value,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call, Instance

LIBRARY: Final = Library(is_harmless=True)
TABLE: Final = LIBRARY.define("os:_Environ")
LIBRARY.constant(ENVIRON := Instance(TABLE, {"name": "os.environ"}), "os:environ")
LIBRARY.constant(Instance(TABLE, {"name": "sys.modules"}), "sys:modules")


def _entry(vm: Machine, table: Instance, key: Value) -> Value:
    """What a run has put in `os.environ` or `sys.modules`. The rest depends on the machine."""
    name = table.vars.get("name")
    entry = vm.patched.vars.get((name, containers.key_of(vm, key)), MISSING)
    if entry is MISSING:
        entry = vm.patched.vars.get((name, OTHER_KEYS), Many(text.ANY_TEXT if table is ENVIRON else UNKNOWN))
    return entry


@TABLE.method("get")
def _get(vm: Machine, call: Call) -> Value:
    entry, default = _entry(vm, call.this, call.get(0, "key")), call.get(1, "default")
    return default if entry is None else join([entry.value, default]) if type(entry) is Many else entry


@LIBRARY.function("os:getenv")
def _getenv(vm: Machine, call: Call) -> Value:
    return _get(vm, Call(call.args, call.kwargs, ENVIRON))


@TABLE.method("__getitem__")
def _get_item(vm: Machine, call: Call) -> Value:
    entry = _entry(vm, call.this, call.get(0))
    if entry is None:
        vm.throw(vm.error("KeyError", call.get(0)))
    vm.risks += 1
    if call.this is not ENVIRON and type(entry) is Many and type(call.get(0)) is str:
        return import_module(vm, Call(call.args[:1], {}))
    return present(entry)


@TABLE.method("__contains__")
def _has(vm: Machine, call: Call) -> Value:
    entry = _entry(vm, call.this, call.get(0))
    return UNKNOWN if type(entry) is Many else logic.negate(vm, vm.lift(logic.identical, entry, None))


@TABLE.method("__setitem__", "__delitem__")
def _set_entry(vm: Machine, call: Call) -> Value:
    if (key := containers.key_of(vm, call.get(0))) is not OTHER_KEYS:
        vm.heap.write(vm.patched, (call.this.vars.get("name"), key), call.get(1))


@TABLE.method("pop")
def _pop(vm: Machine, call: Call) -> Value:
    value = _get(vm, call)
    if call.this is ENVIRON:
        _set_entry(vm, Call(call.args[:1], {}, call.this))
    return value


@TABLE.method("update")
def _update(vm: Machine, call: Call) -> Value:
    given = Call([], dict(call.kwargs))
    expressions.spread_keywords(vm, call.get(0), given)
    for key, value in given.kwargs.items():
        _set_entry(vm, Call([key, value], {}, call.this))


@TABLE.method("clear")
def _clear(vm: Machine, call: Call) -> Value:
    name = call.this.vars.get("name")
    for key in [
        *(key for key in vm.patched.vars if type(key) is tuple and key[0] == name),
        (name, OTHER_KEYS),
    ]:
        vm.heap.write(vm.patched, key, None)


@TABLE.method("setdefault")
def _set_default(vm: Machine, call: Call) -> Value:
    if _entry(vm, call.this, call.get(0)) is None:
        _set_entry(vm, call)
    return UNKNOWN


TABLE.method("copy", "items", "keys")(anything)
