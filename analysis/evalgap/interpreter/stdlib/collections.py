"""Models of the methods of `list`, `set` and `dict`."""

from __future__ import annotations

import ast
from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import construction, containers, operators
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import exact, new_dict, sorted_list
from evalgap.interpreter.values import (
    ITEMS,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Seq,
    Value,
    derived,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call

LIBRARY: Final = Library(is_harmless=True)


@LIBRARY.method("list", "append")
@LIBRARY.method("set", "add")
def _append(vm: Machine, call: Call) -> Value:
    containers.extend(vm, call.this, call.args[:1])


@LIBRARY.method("list", "extend")
@LIBRARY.method("set", "update")
def _extend(vm: Machine, call: Call) -> Value:
    containers.extend(vm, call.this, _chained(vm, call))


def _chained(vm: Machine, call: Call) -> list[Value]:
    """The items of all the arguments."""
    return [
        Many(present(item)) if type(part) is Many else item
        for part in (*call.args, *call.spread)
        for item in containers.items_of(vm, present(part))
    ]


@LIBRARY.method("list", "insert", "appendleft")
def _insert(vm: Machine, call: Call) -> Value:
    items, position = call.this.items, vm.plain(call.args[0]) if len(call.args) == 2 else 0
    containers.extend(vm, call.this, call.args[-1:])
    if type(position) is int:
        items, added = call.this.items[:-1], call.this.items[-1:]
        vm.heap.write(call.this, ITEMS, (*items[:position], *added, *items[position:]))
    elif items:
        _unsettle_items(vm, Call([], {}, call.this))


@LIBRARY.method("list", "pop")
@LIBRARY.method("set", "pop")
def _pop(vm: Machine, call: Call) -> Value:
    position = vm.plain(call.get(0, default=-1))
    item, items = containers.get_item(vm, call.this, position), list(call.this.items)
    if type(position) is int and exact(items):
        del items[position]
    else:
        items = [Many(present(each)) for each in items]
    vm.heap.write(call.this, ITEMS, tuple(items))
    return item


@LIBRARY.method("list", "popleft")
def _pop_first(vm: Machine, call: Call) -> Value:
    return _pop(vm, Call([0], {}, call.this))


def _look_for(vm: Machine, call: Call) -> Value:
    """Whether the argument is among the items, for a method that raises if it is not."""
    found = logic.among(vm, call.get(0), containers.items_of(vm, call.this))
    if (is_there := logic.truth(vm, found)) is False:
        is_set = getattr(call.this, "kind", "") == "set"
        vm.throw(vm.error("KeyError", call.get(0)) if is_set else vm.error("ValueError", text.ANY_TEXT))
    vm.risks += is_there is None
    return found


@LIBRARY.method("list", "remove")
@LIBRARY.method("set", "remove")
def _remove(vm: Machine, call: Call) -> Value:
    _look_for(vm, call)
    _discard(vm, call)


@LIBRARY.method("set", "discard")
def _discard(vm: Machine, call: Call) -> Value:
    """Only the first of equal items goes."""
    items = call.this.items
    is_it = (type(each) is not Many and logic.truth(vm, logic.equal(vm, each, call.get(0))) for each in items)
    end = next((count for count, found in enumerate(is_it, 1) if found), len(items))
    kept = operators.filtered(vm, items[:end], call.args[:1], False)
    vm.heap.write(call.this, ITEMS, (*kept, *items[end:]))


@LIBRARY.method("list", "extendleft")
@LIBRARY.method("set", "difference_update", "intersection_update", "symmetric_difference_update")
def _unsettle_items(vm: Machine, call: Call) -> Value:
    """For a change that is not worked out."""
    items = (*call.this.items, *_chained(vm, call))
    vm.heap.write(call.this, ITEMS, tuple(Many(present(each)) for each in items))


@LIBRARY.function("heapq:heappush", "bisect:insort", "bisect:insort_left", "bisect:insort_right")
def _insert_in_order(vm: Machine, call: Call) -> Value:
    anywhere = [UNKNOWN, call.get(1)]
    vm.each(call.get(0), lambda each: type(each) is Seq and _insert(vm, Call(anywhere, {}, each)))


@LIBRARY.function("heapq:heappop", lifts=True)
def _pop_least(vm: Machine, call: Call) -> Value:
    return _pop(vm, Call([UNKNOWN], {}, call.get(0))) if type(call.get(0)) is Seq else derived(call.get(0))


@LIBRARY.method("dict", "popitem")
def _pop_any_entry(vm: Machine, call: Call) -> Value:
    if not (items := _items(vm, call).items):
        vm.throw(vm.error("KeyError", text.ANY_TEXT))
    containers.set_item(vm, call.this, UNKNOWN, MISSING)
    return join([present(each) for each in items])


@LIBRARY.method("list", "clear")
@LIBRARY.method("set", "clear")
def _clear(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, ITEMS, ())


@LIBRARY.method("list", "sort")
def _sort(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, ITEMS, sorted_list(vm, Call([call.this], call.kwargs)).items)


@LIBRARY.method("list", "reverse")
def _reverse(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, ITEMS, call.this.items[::-1])


@LIBRARY.method("list", "copy")
@LIBRARY.method("set", "copy")
@LIBRARY.method("dict", "copy")
def _copy(vm: Machine, call: Call) -> Value:
    return construction.copy_of(vm, call.this)


@LIBRARY.method("list", "count")
@LIBRARY.method("tuple", "count")
def _count(vm: Machine, call: Call) -> Value:
    return _as_number(vm, logic.among(vm, call.get(0), containers.items_of(vm, call.this)))


@LIBRARY.method("list", "index")
@LIBRARY.method("tuple", "index")
def _index(vm: Machine, call: Call) -> Value:
    return _as_number(vm, _look_for(vm, call))


def _as_number(vm: Machine, found: Value) -> Value:
    return vm.lift(lambda case: UNKNOWN if type(case) is bool else case, found)


def _set_operation(name: str, op: type) -> None:
    @LIBRARY.method("set", name, lifts=True)
    def model(vm: Machine, call: Call) -> Value:
        result = call.this
        for other in call.args:
            apply = operators.compare if op in (ast.LtE, ast.GtE) else operators.binary
            result = apply(vm, op, result, vm.new_list(containers.items_of(vm, other), "set"))
        return result


def _operate(op: type[ast.operator], vm: Machine, call: Call) -> Value:
    return operators.binary(vm, op, call.get(0), call.get(1))


for _name, _op in {
    "union": ast.BitOr,
    "intersection": ast.BitAnd,
    "difference": ast.Sub,
    "issubset": ast.LtE,
    "issuperset": ast.GtE,
}.items():
    _set_operation(_name, _op)


@LIBRARY.method("set", "isdisjoint", lifts=True)
def _is_disjoint(vm: Machine, call: Call) -> Value:
    others = vm.new_list(containers.items_of(vm, call.get(0)), "set")
    return logic.negate(vm, operators.binary(vm, ast.BitAnd, call.this, others))


@LIBRARY.method("dict", "get")
def _get(vm: Machine, call: Call) -> Value:
    def look(key: Value) -> Value:
        entry, default = containers.entry_of(vm, call.this, key), call.get(1, "default")
        return default if entry is MISSING else join([entry.value, default]) if type(entry) is Many else entry

    return vm.lift(look, call.get(0))


@LIBRARY.method("dict", "pop")
def _pop_entry(vm: Machine, call: Call) -> Value:
    value = _get(vm, call) if len(call.args) > 1 else containers.get_item(vm, call.this, call.get(0))
    containers.set_item(vm, call.this, call.get(0), MISSING)
    return value


@LIBRARY.method("dict", "setdefault")
def _set_default(vm: Machine, call: Call) -> Value:
    value = _get(vm, call)
    containers.set_item(vm, call.this, call.get(0), value)
    return value


@LIBRARY.method("dict", "__setitem__")
def _set_item(vm: Machine, call: Call) -> Value:
    containers.set_item(vm, call.this, call.get(0), call.get(1))


@LIBRARY.method("dict", "update")
def _update(vm: Machine, call: Call) -> Value:
    containers.override(vm, call.this, new_dict(vm, call))


@LIBRARY.method("dict", "clear")
def _clear_entries(vm: Machine, call: Call) -> Value:
    for key, _ in call.this.entries():
        vm.heap.write(call.this, key, MISSING)


@LIBRARY.method("dict", "keys")
def _keys(vm: Machine, call: Call) -> Value:
    return vm.new_list(containers.items_of(vm, call.this), "set")


@LIBRARY.method("dict", "values")
def _values(vm: Machine, call: Call) -> Value:
    return vm.new_list(entry for _, entry in containers.pairs_of(vm, call.this))


@LIBRARY.method("dict", "items")
def _items(vm: Machine, call: Call) -> Value:
    return vm.new_list(
        Many((UNKNOWN if key is OTHER_KEYS else key, entry.value)) if type(entry) is Many else (key, entry)
        for key, entry in containers.pairs_of(vm, call.this)
    )


@LIBRARY.function("dict:fromkeys")
def _from_keys(vm: Machine, call: Call) -> Value:
    mapping = vm.new_dict({})
    for item in containers.items_of(vm, call.get(0)):
        key = containers.key_of(vm, present(item))
        vague = type(item) is Many or key is OTHER_KEYS
        containers.update(vm, mapping, [(key, Many(call.get(1)) if vague else call.get(1))])
    return mapping


@LIBRARY.function("collections:defaultdict")
def _default_dict(vm: Machine, call: Call) -> Value:
    mapping = new_dict(vm, Call(call.args[1:], call.kwargs))
    mapping.default = call.get(0)
    return mapping


for _name, _op in {
    "add": ast.Add,
    "iadd": ast.Add,
    "concat": ast.Add,
    "or_": ast.BitOr,
    "ior": ast.BitOr,
}.items():
    LIBRARY.function(f"operator:{_name}", lifts=True)(partial(_operate, _op))


@LIBRARY.function("itertools:pairwise")
def _pairwise(vm: Machine, call: Call) -> Value:
    items = containers.items_of(vm, call.get(0))
    if exact(items):
        return vm.new_list(pairwise(items))
    either = join([present(item) for item in items])
    return vm.new_list([Many((either, either))])


@LIBRARY.function("itertools:chain")
def _chain(vm: Machine, call: Call) -> Value:
    return vm.new_list(_chained(vm, call))
