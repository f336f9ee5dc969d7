"""Converts what a request carries to a parameter's type, and tells when pydantic is sure to refuse it."""

from __future__ import annotations

import ast
import operator
import re
from typing import Final

from evalgap.entry_points.web.parameters import Parameter, fields_of, is_enum, is_record, members, types_in
from evalgap.interpreter.execution import calls, construction, expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, OTHER_KEYS, UNKNOWN, Many, Map, Seq, Text, Value
from evalgap.interpreter.values.entities import Call, Class

_BOUNDS: Final = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}
_LENGTHS: Final = {"min_length": operator.ge, "max_length": operator.le}
_NUMBERS: Final = {"int": int, "float": float}
_FLAGS: Final = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_WRONG_TYPES: Final[dict[str, tuple[type, ...]]] = {
    "str": (int, float, bool, Map, Seq),
    "int": (Map, Seq),
    "float": (Map, Seq),
    "list": (str, int, float, bool, Map),
    "dict": (str, int, float, bool, Seq),
}
_RESHAPES: Final = re.compile(r"alias|before|Before|^pre$|^wrap$|coerce")
"""Words of a model that takes other input than its fields say."""


def from_text(value: Value, parameter: Parameter) -> Value:
    """What a parameter that is sent as text is given. Text that is no number stays as it is."""
    kind = parameter.type_name
    if kind in ("", "str", "literal", "any") or is_enum(parameter.cls) or not isinstance(value, str | Text):
        return value
    if type(value) is str and kind in _NUMBERS:
        return _number(value, kind)
    return _FLAGS.get(value.lower(), UNKNOWN) if type(value) is str and kind == "bool" else UNKNOWN


def _number(spelling: str, kind: str) -> Value:
    try:
        return _NUMBERS[kind](spelling)
    except ValueError:
        return UNKNOWN if "." in spelling else spelling


def built(vm: Machine, value: Value, parameter: Parameter) -> Value:
    """The value as validation leaves it."""
    if value is not None and is_enum(parameter.cls):
        return calls.call(vm, parameter.cls, [value])
    if value is not None and is_record(parameter.cls):
        return as_record(vm, parameter.cls, value)
    return construction.coerced(vm, value, parameter.annotation, parameter.scope)


def as_record(vm: Machine, cls: Class, data: Value) -> Value:
    call = Call([], {})
    expressions.spread_keywords(vm, data, call)
    return calls.invoke(vm, cls, call)


def is_refused(vm: Machine, value: Value, parameter: Parameter) -> bool:
    kind = parameter.type_name
    if value is MISSING:
        return parameter.default is MISSING
    if type(value) in _WRONG_TYPES.get(kind, ()) or _passes_a_limit(vm, value, parameter):
        return True
    if type(value) is str and kind in _NUMBERS:
        return type(_number(value, kind)) is str
    if type(value) is str and kind == "literal":
        allowed = [
            getattr(each, "value", each) for node in types_in(parameter.annotation) for each in members(node)
        ]
        return bool(allowed) and not any(each == value or isinstance(each, ast.AST) for each in allowed)
    return type(value) is Map and is_record(parameter.cls) and _has_bad_field(vm, value, parameter.cls)


def _passes_a_limit(vm: Machine, value: Value, parameter: Parameter) -> bool:
    is_exact_list = type(value) is Seq and Many not in map(type, value.items)
    size = len(value) if type(value) is str else len(value.items) if is_exact_list else None
    measure: Value = value if size is None else size
    for keyword in (each for call in parameter.declarations for each in call.keywords):
        holds = (_BOUNDS if size is None else _LENGTHS).get(keyword.arg or "")
        limit: Value = expressions.evaluate(vm, keyword.value, parameter.scope) if holds else None
        if holds and {type(measure), type(limit)} <= {int, float} and not holds(measure, limit):
            return True
    return False


def _has_bad_field(vm: Machine, data: Map, cls: Class) -> bool:
    words = (
        word for each in cls.mro if type(each) is Class for word in each.scope.module.file.words_of(each.node)
    )
    if any(map(_RESHAPES.search, words)):
        return False
    absent = UNKNOWN if OTHER_KEYS in data.vars else MISSING
    return any(is_refused(vm, data.vars.get(each.name, absent), each) for each in fields_of(vm, cls))
