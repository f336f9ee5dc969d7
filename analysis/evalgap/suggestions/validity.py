"""Whether a value would get past pydantic, which the interpreter takes for granted."""

from __future__ import annotations

import ast
import operator
from typing import Final

from evalgap.semantics.source import last_name
from evalgap.semantics.stdlib.mocks import Mock
from evalgap.semantics.values import CONSTANT_TYPES, Map, Seq, Value
from evalgap.suggestions.examples import allows_none, options_of, parameters_of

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
    size = len(value) if type(value) is str else len(value.items) if type(value) is Seq else None
    number = value if type(value) in (int, float) else None
    for each in (node for tree in (annotation, field) if tree for node in ast.walk(tree)):
        if isinstance(each, ast.keyword) and isinstance(
            limit := getattr(each.value, "value", None), int | float
        ):
            for measure, tests in ((number, _LIMITS), (size, _SIZES)):
                if measure is not None and each.arg in tests and not tests[each.arg](measure, limit):
                    return False
    options = list(options_of(annotation))
    return not options or any(_is_of(value, each) for each in options)


def _is_of(value: Value, annotation: ast.expr) -> bool:
    kind, inner = last_name(annotation), parameters_of(annotation)
    if kind in ("Any", "object"):
        return True
    if type(value) not in (*CONSTANT_TYPES, Seq, Map):
        return type(value) is not Mock
    if kind == "Literal":
        return any(getattr(each, "value", value) == value for each in inner)
    if kind.lower() == "list" and inner and type(value) is Seq:
        return all(is_valid(each, inner[0], None) for each in value.items)
    return type(value) in _TYPES.get(kind.lower(), (type(value),))
