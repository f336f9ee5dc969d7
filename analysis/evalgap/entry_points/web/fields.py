"""The mappings that web frameworks keep: headers, cookies, query strings, settings and state."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter.execution import calls, containers, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Unknown,
    Value,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, is_a

FIELDS: Final = LibraryClass("MultiDict")
HEADERS: Final = LibraryClass("Headers", FIELDS)
STATE: Final = LibraryClass("State")
"""Holds attributes, which can also be used as items. Code that was not followed may have set more."""
ANY_OTHERS: Final = {OTHER_KEYS: Many(UNKNOWN)}
_ENTRIES: Final = hidden("entries")


def new_fields(vm: Machine, *sources: Value, cls: LibraryClass = FIELDS) -> Instance:
    """Takes in mappings, the later over the earlier. Each is a value, or else a plain dict."""
    fields = vm.heap.new(Instance(cls, {_ENTRIES: vm.new_dict({})}))
    for source in sources:
        update(vm, fields, source)
    return fields


def update(vm: Machine, fields: Value, source: Value) -> None:
    if is_a(fields, FIELDS):
        pairs = [(_key(fields, key), entry) for key, entry in pairs_of(vm, source)]
        containers.update(vm, fields.vars[_ENTRIES], pairs)


def pairs_of(vm: Machine, source: Value) -> list[tuple[Value, Value]]:
    if type(source) is dict:
        return list(source.items())
    return containers.pairs_of(vm, source.vars[_ENTRIES] if is_a(source, FIELDS) else source)


def entry_of(vm: Machine, fields: Value, name: Value) -> Value:
    """The value, a `Many` if it may be absent, or `MISSING`."""
    if not is_a(fields, FIELDS):
        return Many(UNKNOWN)
    return containers.entry_of(vm, fields.vars[_ENTRIES], _key(fields, name))


def or_default(entry: Value, default: Value) -> Value:
    return default if entry is MISSING else join([entry.value, default]) if type(entry) is Many else entry


def _key(fields: Instance, name: Value) -> Value:
    return name.lower() if type(name) is str and is_a(fields, HEADERS) else name


@FIELDS.method("get")
def _get(vm: Machine, call: Call) -> Value:
    entry = entry_of(vm, call.this, call.get(0, "key", "name"))
    if entry is not MISSING and (convert := call.get(2, "type")):
        value = calls.call(vm, convert, [present(entry)])
        entry = Many(value) if type(entry) is Many else value
    return or_default(entry, call.get(1, "default"))


@FIELDS.method("__setitem__", "set", "append", "add")
def _set(vm: Machine, call: Call) -> Value:
    key = _key(call.this, call.get(0, "key", "name"))
    containers.set_item(vm, call.this.vars[_ENTRIES], key, call.get(1, "value"))


@FIELDS.method("__delitem__", "delete")
def _delete(vm: Machine, call: Call) -> Value:
    containers.set_item(vm, call.this.vars[_ENTRIES], _key(call.this, call.get(0, "name")), MISSING)


@FIELDS.method("update", "from_mapping")
def _update(vm: Machine, call: Call) -> Value:
    for source in (call.get(0), call.kwargs):
        update(vm, call.this, source)


def _as_dict_does(name: str) -> None:
    @FIELDS.method(name)
    def method(vm: Machine, call: Call) -> Value:
        arguments = [_key(call.this, each) for each in call.args[:1]] + call.args[1:]
        return calls.call_method(vm, call.this.vars[_ENTRIES], name, arguments)


for _name in ("items", "keys", "values", "pop", "setdefault", "clear"):
    _as_dict_does(_name)
FIELDS.method("to_dict")(lambda vm, call: vm.new_dict(dict(pairs_of(vm, call.this))))
FIELDS.method("__iter__")(lambda vm, call: call.this.vars[_ENTRIES])
FIELDS.method("__getitem__")(
    lambda vm, call: containers.get_item(vm, call.this.vars[_ENTRIES], _key(call.this, call.get(0)))
)
FIELDS.method("__contains__")(
    lambda vm, call: containers.contains(vm, call.this.vars[_ENTRIES], _key(call.this, call.get(0)))
)


@STATE.method("__getitem__", "get", "pop", "setdefault")
def _state_item(vm: Machine, call: Call) -> Value:
    name = call.get(0)
    found = objects.get_attribute(vm, call.this, name) if type(name) is str else UNKNOWN
    return found if len(call.args) < 2 or name in call.this.vars else join([found, call.get(1)])


@STATE.method("__setitem__")
def _set_state_item(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, containers.key_of(vm, call.get(0)), call.get(1))


STATE.method("__getattr__")(lambda vm, call: Unknown(lost=True, name=call.get(0)))
STATE.method("__contains__")(lambda vm, call: containers.key_of(vm, call.get(0)) in call.this.vars or UNKNOWN)
