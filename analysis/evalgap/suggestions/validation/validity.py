"""Tells whether a value would pass pydantic's validation, which the interpreter takes for granted."""

from __future__ import annotations

import ast
import operator
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.execution.annotations import type_arguments
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import CONSTANT_TYPES, Map, Seq, Value
from evalgap.suggestions.examples import allows_none, options_of

_LIMITS: Final = {"ge": operator.ge, "gt": operator.gt, "le": operator.le, "lt": operator.lt}
_SIZES: Final = {"min_length": operator.ge, "max_length": operator.le}
_TYPES: Final = {
    "str": (str,),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "list": (Seq, tuple),
    "dict": (Map,),
}


def is_valid(value: Value, annotation: ast.expr | None, field: ast.expr | None) -> bool:
    """False only if it is seen not to be. `field` is the default, which may be a `Field(...)`."""
    if value is None:
        return allows_none(annotation)
    if not all(_is_within(value, tree) for tree in (annotation, field) if tree):
        return False
    options = list(options_of(annotation))
    return not options or any(_is_of(value, each) for each in options)


def _is_within(value: Value, declared: ast.expr) -> bool:
    """Whether it keeps to each limit that is written there, such as `ge=1`."""
    if type(value) in (int, float):
        measure, tests = value, _LIMITS
    elif type(value) in (str, Seq):
        measure, tests = len(value if type(value) is str else value.items), _SIZES
    else:
        return True
    for node in ast.walk(declared):
        match node:
            case ast.keyword(str(name), ast.Constant(int() | float() as limit)) if name in tests:
                if not tests[name](measure, limit):
                    return False
    return True


def _is_of(value: Value, annotation: ast.expr) -> bool:
    kind, inner = last_name(annotation), type_arguments(annotation)
    if kind in ("Any", "object"):
        return True
    if type(value) not in (*CONSTANT_TYPES, Seq, Map):
        return type(value) is not Mock
    if kind == "Literal":
        return any(getattr(each, "value", value) == value for each in inner)
    if kind.lower() == "list" and inner and type(value) is Seq:
        return all(is_valid(each, inner[0], None) for each in value.items)
    if kind.lower() == "dict" and inner and type(value) is Map:
        return all(is_valid(each, inner[-1], None) for _, each in value.entries())
    return type(value) in _TYPES.get(kind.lower(), (type(value),))
