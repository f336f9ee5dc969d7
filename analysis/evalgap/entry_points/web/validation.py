"""Converts what a request carries to a parameter's type, and tells when pydantic is sure to refuse it."""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterable, Iterator
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import ENUM, MODEL
from evalgap.interpreter.values import MISSING, OTHER_KEYS, UNKNOWN, Many, Map, Seq, Text, Value
from evalgap.interpreter.values.entities import Class, Field, Function, Scope, class_attribute

_BOUNDS: Final = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}
_LENGTHS: Final = {"min_length": operator.ge, "max_length": operator.le}
_NUMBERS: Final = {"int": int, "float": float}
_FLAGS: Final = dict.fromkeys(("1", "true", "on", "yes"), True) | dict.fromkeys(
    ("0", "false", "off", "no"), False
)


def types_in(annotation: ast.expr | None) -> Iterator[ast.expr]:
    """The members of a union, but for None."""
    match annotation:
        case ast.BinOp(left, _, right):
            yield from (*types_in(left), *types_in(right))
        case ast.Subscript(_, ast.Tuple([first, *_])) if last_name(annotation) == "Annotated":
            yield from types_in(first)
        case ast.Subscript(_, inner) if last_name(annotation) in ("Optional", "Union"):
            for member in inner.elts if isinstance(inner, ast.Tuple) else [inner]:
                yield from types_in(member)
        case ast.Constant(str(name)) if name.isidentifier():
            yield ast.copy_location(ast.Name(name, ast.Load()), annotation)
        case ast.Name() | ast.Attribute() | ast.Subscript():
            yield annotation


def is_record(cls: Value) -> bool:
    return type(cls) is Class and (cls.is_record or MODEL in cls.mro)


def is_enum(cls: Value) -> bool:
    return type(cls) is Class and ENUM in cls.mro


def from_text(value: Value, type_name: str) -> Value:
    """A parameter that is sent as text, or `MISSING` if it is not of that type."""
    if type_name in ("str", "", "Literal", "Any") or not isinstance(value, str | Text):
        return value
    if type(value) is not str:
        return UNKNOWN
    try:
        if type_name in _NUMBERS:
            return _NUMBERS[type_name](value)
    except ValueError:
        return UNKNOWN if "." in value else MISSING
    return _FLAGS.get(value.lower(), UNKNOWN) if type_name == "bool" else UNKNOWN


def is_refused(
    vm: Machine, value: Value, annotation: ast.expr | None, default: ast.expr | None, scope: Scope
) -> bool:
    """By its type, or by the limits that its default or its annotation declares."""
    if not all(_limits_kept(vm, value, [annotation, default], scope)):
        return True
    types = list(types_in(annotation))
    return value is not None and len(types) == 1 and _is_mistyped(vm, value, types[0], scope)


def _limits_kept(vm: Machine, value: Value, nodes: Iterable[ast.expr | None], scope: Scope) -> Iterator[bool]:
    is_exact_list = type(value) is Seq and Many not in map(type, value.items)
    size = len(value) if type(value) is str else len(value.items) if is_exact_list else None
    for node in nodes:
        inline = (
            node.slice.elts
            if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple)
            else [node]
        )
        for keyword in (
            keyword for each in inline if isinstance(each, ast.Call) for keyword in each.keywords
        ):
            name = keyword.arg or ""
            measure, holds = (size, _LENGTHS[name]) if name in _LENGTHS else (value, _BOUNDS.get(name))
            if holds and type(measure) in (int, float):
                limit = expressions.evaluate(vm, keyword.value, scope)
                yield type(limit) not in (int, float) or holds(measure, limit)


def _is_mistyped(vm: Machine, value: Value, wanted: ast.expr, scope: Scope) -> bool:
    name = last_name(wanted)
    if name == "Literal" and isinstance(wanted, ast.Subscript):
        allowed = wanted.slice.elts if isinstance(wanted.slice, ast.Tuple) else [wanted.slice]
        return (
            type(value) is str
            and all(getattr(each, "value", value) != value for each in allowed if type(each) is ast.Constant)
            and all(type(each) is ast.Constant for each in allowed)
        )
    if name == "str":
        return type(value) in (int, float, bool, Map, Seq)
    if name in _NUMBERS:
        return type(value) in (Map, Seq) or from_text(value, name) is MISSING
    if name.lower() in ("list", "dict"):
        return type(value) in (str, int, float, bool, Map if name.lower() == "list" else Seq)
    cls = expressions.evaluate(vm, wanted, scope) if isinstance(wanted, ast.Name | ast.Attribute) else None
    return type(value) is Map and is_record(cls) and _lacks_or_breaks_fields(vm, value, cls)


def _lacks_or_breaks_fields(vm: Machine, data: Map, cls: Class) -> bool:
    classes = [each for each in reversed(cls.mro) if type(each) is Class]
    members = [member for each in classes for member in each.vars.values()]
    decorators = (
        each
        for member in members
        if type(member) is Function
        for each in member.definition.node.decorator_list
    )
    may_reshape = any("before" in ast.unparse(each) or "pre=" in ast.unparse(each) for each in decorators)
    has_aliases = any(
        "alias" in each.scope.module.file.words_of(each.node)
        or "alias_generator" in each.scope.module.file.words_of(each.node)
        or "validation_alias" in each.scope.module.file.words_of(each.node)
        for each in classes
    )
    if may_reshape or has_aliases:
        return False
    declared = {
        statement.target.id: (statement, each.scope)
        for each in classes
        for statement in each.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    }
    for name, (statement, scope) in declared.items():
        given = data.vars.get(name, MISSING)
        if given is MISSING and OTHER_KEYS not in data.vars and _is_required(cls, name, statement):
            return True
        if given is not MISSING and is_refused(vm, given, statement.annotation, statement.value, scope):
            return True
    return False


def _is_required(cls: Class, name: str, statement: ast.AnnAssign) -> bool:
    default = class_attribute(cls, name)
    if type(default) is Field and isinstance(statement.value, ast.Call):
        return default.factory is None and (default.default is MISSING or is_ellipsis(statement.value))
    is_plain = not any(
        last_name(each) in ("ClassVar", "Field")
        for each in ast.walk(statement.annotation)
        if isinstance(each, ast.Name)
    )
    return default is MISSING and is_plain and not name.startswith("_")


def is_ellipsis(declaration: ast.Call) -> bool:
    """`Field(...)`, which declares that there is no default."""
    return any(type(each) is ast.Constant and each.value is ... for each in declaration.args[:1])
