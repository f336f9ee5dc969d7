"""What pydantic makes of a value for a declared type. Where that is not worked out, the result is unknown."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import calls, containers, expressions
from evalgap.interpreter.execution.annotations import (
    MAX_DEPTH,
    Written,
    alias_of,
    calls_in,
    type_arguments,
    types_in,
)
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.field_rules import switched_on, tidied
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.stdlib.records import ENUM, MODEL, TYPED_DICT, doubt_annotated
from evalgap.interpreter.stdlib.refusals import FLAGS, SHORTHANDS, as_number, refuses
from evalgap.interpreter.values import Cases, Many, Map, Seq, Text, Value, contents_of, derived
from evalgap.interpreter.values.entities import Call, Class, Function, Instance, Partial, Scope, own_lineage

_KINDS: Final = {
    **{name: kind for name, (kind, _) in SHORTHANDS.items()},
    **{f"Strict{kind.title()}": kind for kind in ("str", "int", "float", "bool")},
    **dict.fromkeys(("EmailStr", "LiteralString"), "str"),
    **dict.fromkeys(("List", "Sequence", "MutableSequence"), "list"),
    **dict.fromkeys(("Set", "frozenset", "FrozenSet"), "set"),
    **dict.fromkeys(("Dict", "Mapping", "MutableMapping"), "dict"),
    "Tuple": "tuple",
    **dict.fromkeys(("object", "JsonValue", "TypeVar", "Literal", "SkipValidation", "ClassVar"), "Any"),
}
"""Other names for the built-in types, and for those that leave a value as it is."""
_SEQUENCES: Final = ("list", "set", "tuple")
_NUMBERS: Final = ("int", "float", "bool")


def converted(
    vm: Machine, value: Value, annotation: ast.expr, scope: Scope, keeps_enum_values: bool = False
) -> Value:
    if doubt_annotated(vm, annotation, scope, "validator") and is_plain_data(value):
        return derived(value)
    return _Converter(vm, keeps_enum_values).convert(annotation, scope, MAX_DEPTH, value)


def with_models(vm: Machine, value: Value, annotation: ast.expr | None, scope: Scope) -> Value:
    """For a library that converts nothing but dicts, to the models that are declared for them."""
    return converted(vm, value, annotation, scope) if annotation and holds_mapping(value) else value


def holds_mapping(value: Value) -> bool:
    return type(value) is Map or (type(value) is Seq and any(type(each) is Map for each in value.items))


def is_plain_data(value: Value, depth: int = 3) -> bool:
    """Objects and functions are taken to get through a validator, so that what they run is not lost."""
    if isinstance(value, Instance | Function | Partial | Class) and type(value) is not EnumMember:
        return False
    return not depth or all(is_plain_data(each, depth - 1) for each in contents_of(value))


def _kind(node: ast.expr) -> str:
    return _KINDS.get(name := last_name(node), name)


@dataclass(frozen=True, slots=True)
class _Converter:
    vm: Machine
    keeps_enum_values: bool

    def convert(self, annotation: ast.expr, scope: Scope, depth: int, value: Value) -> Value:
        vm = self.vm
        if type(value) is Many:
            inner = self.convert(annotation, scope, depth, value.value)
            return value if inner is value.value else Many(inner, value.claims)
        if not (depth and any(each is not None and kinds.type_name(each) for each in vm.choices(value))):
            return value
        members = list(self._members(annotation, scope, depth))
        settings = [each for call in calls_in(vm, annotation, scope) for each in switched_on(call.node)]
        if not members or (any(_kind(each.node) == "Any" for each in members) and len(members) == 1):
            return value
        if type(value) is not Cases:
            return self._to_any(members, depth, tidied(value, settings))
        is_as_declared = all(each is None or self._is_exact(members, each) for each in vm.choices(value))
        if is_as_declared and not settings:
            return value
        return vm.lift(lambda case: self._to_any(members, depth, tidied(case, settings)), value)

    def _members(self, annotation: ast.expr, scope: Scope, depth: int) -> Iterator[Written]:
        """The types of a union, with no alias among them."""
        for node in types_in(annotation):
            named = node.value if isinstance(node, ast.Subscript) else node
            if depth and (alias := alias_of(self.vm, named, scope)):
                yield from self._members(*alias, depth - 1)
            elif isinstance(node, ast.Call) and last_name(node) == "NewType" and node.args:
                yield from self._members(node.args[-1], scope, depth - 1)
            else:
                yield Written(node, scope)

    def _is_exact(self, members: list[Written], value: Value) -> bool:
        given = kinds.type_name(value)
        is_container = given in (*_SEQUENCES, "dict")
        return not given or any(
            _kind(each.node) in (given, "Any") and not (is_container and type_arguments(each.node))
            for each in members
            if last_name(each.node) != "Literal" or not refuses(self.vm, value, each.node, None, each.scope)
        )

    def _to_any(self, members: list[Written], depth: int, value: Value) -> Value:
        """A member that the value already is comes first. Else each that may take it is tried."""
        if value is None or self._is_exact(members, value):
            return value
        if len(members) > 1:
            given = kinds.type_name(value)
            possible = [each for each in members if not refuses(self.vm, value, each.node, None, each.scope)]
            members = [each for each in possible if _kind(each.node) == given] or possible
        if len(members) < 2:
            return self._to(*members[0], depth - 1, value) if members else value
        start = len(self.vm.jumps)
        result = self.vm.fork(partial(self._to, *each, depth - 1, value) for each in members)
        # One member's refusal does not count while another takes the value.
        del self.vm.jumps[start:]
        return result

    def _to(self, node: ast.expr, scope: Scope, depth: int, value: Value) -> Value:
        vm, kind, given = self.vm, _kind(node), kinds.type_name(value)
        if kind in _SEQUENCES and given in _SEQUENCES:
            return self._to_sequence(node, scope, depth, value)
        if kind == "dict" and given == "dict":
            declared = dict.fromkeys(value.vars, Written(type_arguments(node)[-1], scope))
            return self._to_dict(declared, depth, value)
        if kind in _NUMBERS and given in (*_NUMBERS, "str"):
            return _to_number(kind, value)
        named = node.value if isinstance(node, ast.Subscript) else node
        is_named = isinstance(named, ast.Name | ast.Attribute)
        cls = vm.plain(expressions.evaluate(vm, named, scope)) if is_named else None
        if type(cls) is Class and ENUM in cls.mro:
            return value if self.keeps_enum_values else _to_member(cls, value)
        if type(cls) is Class and given == "dict":
            return self._to_record(cls, depth, value)
        if cls is PATH and given == "str":
            return calls.call(vm, cls, [value])
        # A library's type for a container, such as a message or a context, is read as the container is.
        return value if given in (*_SEQUENCES, "dict") or kind == "Any" else derived(value)

    def _to_sequence(self, node: ast.expr, scope: Scope, depth: int, value: Value) -> Value:
        kind, items = _kind(node), list(contents_of(value) if type(value) is tuple else value.items)
        declared = [each for each in type_arguments(node) if getattr(each, "value", None) is not ...]
        declared *= len(items) if len(declared) == 1 else len(declared) == len(items)
        new = [self.convert(each, scope, depth, item) for each, item in zip(declared, items, strict=False)]
        new = new or items
        if kind == "tuple":
            return tuple(new)
        if kind == kinds.type_name(value) and all(a is b for a, b in zip(new, items, strict=True)):
            return value
        return self.vm.new_list(containers.distinct(new) if kind == "set" else new, kind)

    def _to_dict(self, declared: dict[str, Written], depth: int, value: Map) -> Map:
        entries = dict(value.entries())
        new = {key: self.convert(*declared[key], depth, entries[key]) for key in entries if key in declared}
        return value if all(new[key] is entries[key] for key in new) else self.vm.new_dict(entries | new)

    def _to_record(self, cls: Class, depth: int, value: Map) -> Value:
        if MODEL not in cls.mro:
            classes = reversed(own_lineage(cls))
            fields = {
                name: Written(node, each.scope) for each in classes for name, node in each.fields.items()
            }
            value = self._to_dict(fields, depth, value)
        if TYPED_DICT in cls.mro:
            return value
        given = Call([], {})
        expressions.spread_keywords(self.vm, value, given)
        return calls.invoke(self.vm, cls, given)


def _to_number(kind: str, value: Value) -> Value:
    if isinstance(value, Text):
        return derived(value)
    if kind == "bool":
        return FLAGS.get(value.lower(), value) if type(value) is str else bool(value)
    if type(value) is str:
        return as_number(value, kind)
    return as_number(str(int(value) if type(value) is bool else value), kind) if abs(value) < 2**53 else value


def _to_member(cls: Class, value: Value) -> Value:
    members = (each for each in cls.vars.values() if type(each) is EnumMember)
    return next((each for each in members if each.vars["value"] == value), None) or derived(value)
