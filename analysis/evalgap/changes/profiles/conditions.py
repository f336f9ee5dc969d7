"""Decides a condition whose names all stand for constants, such as a choice of provider."""

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

_COMPARISONS: Final[dict[type, Callable[[Any, Any], Any]]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def holds(test: ast.expr, origins: Callable[[ast.expr], list[ast.AST]]) -> bool | None:
    """None if that is known only at run time."""
    match test:
        case ast.BoolOp(kind, parts):
            answers, decisive = [holds(each, origins) for each in parts], isinstance(kind, ast.Or)
            return decisive if decisive in answers else None if None in answers else not decisive
        case ast.UnaryOp(ast.Not(), operand):
            return None if (answer := holds(operand, origins)) is None else not answer
    with suppress(ValueError, TypeError, AttributeError):
        match test:
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                return bool(_COMPARISONS[type(sign)](_constant(origins(left)), _constant(origins(right))))
            case ast.Call(ast.Attribute(text, "startswith" | "endswith" as method), [affix]):
                return bool(getattr(_constant(origins(text)), method)(_constant(origins(affix))))
        return bool(_constant(origins(test)))
    return None


def _constant(origins: list[Any]) -> Any:
    """None and an empty container are usually filled in later, out of sight."""
    (only,) = origins
    value = ast.literal_eval(only)
    if not (value or isinstance(value, str | int)):
        raise ValueError
    return value
