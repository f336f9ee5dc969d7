"""Interprets Python's binary and comparison operators."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, objects, unknown_calls
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    contents_of,
    derived,
    functions_in,
    present,
    text,
)
from evalgap.interpreter.values.entities import Class, External, LibraryClass, Native

LARGEST: Final = 10**18
_ARITHMETIC: Final[Mapping[type, Callable[[Any, Any], Any]]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.BitOr: lambda a, b: a | b if type(a) is type(b) is int else UNKNOWN,
    ast.Mod: operator.mod,
}
_ORDER: Final[Mapping[type, Callable[[Any, Any], Any]]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SPECIAL: Final[Mapping[type, str]] = {ast.BitOr: "__or__", ast.Div: "__truediv__", ast.Add: "__add__"}
_NUMBERS: Final = (int, float, bool)
_TYPES: Final = (Class, External, LibraryClass, Native)


def binary(vm: Machine, op: type, a: Value, b: Value) -> Value:
    """One operation on operands that are not choices."""
    a, b = logic.simplest(a), logic.simplest(b)
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return _arithmetic(vm, op, a, b)
    if op is ast.Add and (isinstance(a, str | Text) or isinstance(b, str | Text)):
        return text.concat([a, b])
    if op is ast.Mod and type(a) is str:
        return _percent(vm, a, b)
    if op is ast.Mult and type(b) is int and type(a) in (str, Seq, tuple):
        size = max(len(a if type(a) is str else contents_of(a)), 1) * abs(b)
        if type(a) is str:
            return a * b if size <= text.MAX_LENGTH else text.concat([a, UNKNOWN])
        items = tuple(contents_of(a))
        return vm.new_list(items * b if size <= containers.MAX_ITEMS else [*items, *map(Many, items)])
    if op is ast.BitOr and type(a) is Map:
        merged = vm.new_dict(dict(a.entries()))
        containers.override(vm, merged, b)
        return merged
    is_union_of_types = op is ast.BitOr and type(a) in _TYPES and (b is None or type(b) in _TYPES)
    if is_union_of_types:
        return (a, b)
    if type(a) in (Seq, tuple) or type(b) in (Seq, tuple):
        return _on_items(vm, op, a, b)
    if op in _SPECIAL and (method := objects.special(vm, a, _SPECIAL[op])) is not MISSING:
        return calls.call(vm, method, [b])
    if op is ast.BitOr and (method := objects.special(vm, b, "__ror__")) is not MISSING:
        return calls.call(vm, method, [a])
    return unknown_calls.carrying(
        vm, [a, b], Unknown(holds=functions_in([a, b], 3)) if op is ast.BitOr else UNKNOWN
    )


def _arithmetic(vm: Machine, op: type, a: float, b: float) -> Value:
    is_small_power = op is ast.Pow and type(b) is int and 0 <= b <= 64 and abs(a) < 10_000
    if is_small_power:
        return a**b
    if op not in _ARITHMETIC or abs(a) > LARGEST or abs(b) > LARGEST:
        return UNKNOWN
    try:
        return _ARITHMETIC[op](a, b)
    except ZeroDivisionError as error:
        vm.throw(vm.error("ZeroDivisionError", str(error)))


def _percent(vm: Machine, template: str, filling: Value) -> Value:
    values = iter(filling if type(filling) is tuple else [filling])
    pieces = []
    for piece in re.split(r"(%(?:\(\w+\))?[-+ #\d.]*[a-zA-Z%])", template):
        if piece in ("%s", "%d"):
            pieces.append(objects.to_text(vm, next(values, UNKNOWN)))
        elif piece[:1] == "%" and piece != "%%":
            pieces.append(Many(objects.to_text(vm, next(values, UNKNOWN))))
        else:
            pieces.append("%" if piece == "%%" else piece)
    return text.concat(pieces)


def _on_items(vm: Machine, op: type, a: Value, b: Value) -> Value:
    left, right = containers.items_of(vm, a), containers.items_of(vm, b)
    if op is ast.Add:
        items = [*left, *right][: 2 * containers.MAX_ITEMS]
        return tuple(items) if type(a) is tuple else vm.new_list(items)
    is_frozen = type(a) is Seq and a.is_frozen
    if op is ast.BitOr:
        return vm.new_list(containers.distinct([*left, *right]), "set", is_frozen)
    if op in (ast.Sub, ast.BitAnd):
        return vm.new_list(filtered(vm, left, right, op is ast.BitAnd), "set", is_frozen)
    return derived(a, b)


def filtered(vm: Machine, items: Sequence[Value], others: Sequence[Value], keep_shared: bool) -> list[Value]:
    kept = []
    for item in items:
        shared = logic.among(vm, present(item), others)
        keep = shared if keep_shared else logic.negate(vm, shared)
        if (verdict := logic.truth(vm, keep)) is not False:
            kept.append(item if verdict else Many(present(item), derived(keep).claims))
    return kept


def compare(vm: Machine, op: type, a: Value, b: Value) -> Value:
    if op is ast.Eq:
        return logic.equal(vm, a, b)
    if op is ast.In:
        return containers.contains(vm, b, a)
    if op is ast.Is:
        return vm.lift(logic.identical, a, b)
    if op in _ORDER:
        return vm.lift(lambda x, y: _ordered(vm, op, x, y), a, b)
    opposite = ast.Eq if op is ast.NotEq else ast.In if op is ast.NotIn else ast.Is
    return logic.negate(vm, compare(vm, opposite, a, b))


def _ordered(vm: Machine, op: type, a: Value, b: Value) -> Value:
    a, b = logic.simplest(a), logic.simplest(b)
    are_numbers = type(a) in _NUMBERS and type(b) in _NUMBERS
    if are_numbers or (type(a) is str and type(b) is str):
        return _ORDER[op](a, b)
    if type(a) is tuple and type(b) is tuple and a and b and Many not in map(type, (*a, *b)):
        if logic.equal(vm, a[0], b[0]) is True:
            rest = (a[1:], b[1:]) if a[1:] and b[1:] else (len(a), len(b))
            return _ordered(vm, op, *rest)
        is_less, is_greater = (_ordered(vm, each, a[0], b[0]) is True for each in (ast.Lt, ast.Gt))
        return is_greater is (op in (ast.Gt, ast.GtE)) if is_less or is_greater else UNKNOWN
    if type(a) is Unknown and type(b) is int:
        # Each of the four comparisons asks whether a length reaches some number, or denies it.
        threshold = b if op in (ast.GtE, ast.Lt) else b + 1
        if a.at_least >= threshold > 0:
            return op in (ast.Gt, ast.GtE)
    if type(a) is Unknown and a.claims and type(b) in (int, float):
        least = math.nextafter(b, math.inf) if op is ast.Gt else b
        return a.reaching(least) if op in (ast.Gt, ast.GtE) else UNKNOWN
    if any(type(each) is Seq and each.kind == "set" for each in (a, b)):
        small, large = (a, b) if op in (ast.Lt, ast.LtE) else (b, a)
        return logic.subset(vm, containers.items_of(vm, small), containers.items_of(vm, large))
    return UNKNOWN
