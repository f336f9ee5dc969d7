"""Tells when pydantic is certain to refuse a value for the type that is declared for it."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Final, NamedTuple

from evalgap.index.source import last_name
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.execution.annotations import MAX_DEPTH, alias_of, metadata_of, type_arguments
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.field_rules import tidied_for
from evalgap.interpreter.stdlib.records import ENUM, MODEL
from evalgap.interpreter.values import (
    OTHER_KEYS,
    Many,
    Map,
    Seq,
    Text,
    Value,
    contents_of,
)
from evalgap.interpreter.values.entities import (
    Class,
    Scope,
    own_lineage,
)

_BOUNDS: Final[Mapping[str, Callable[[Any, Any], bool]]] = {
    "gt": operator.gt, "ge": operator.ge, "min_length": operator.ge,
    "lt": operator.lt, "le": operator.le, "max_length": operator.le,
}  # fmt: skip
SHORTHANDS: Final = {
    **{f"con{kind}": (kind, {}) for kind in ("int", "float", "str", "list")},
    **{
        f"{sign}{kind.title()}": (kind, {bound: 0})
        for sign, bound in {
            "Positive": "gt",
            "NonNegative": "ge",
            "Negative": "lt",
            "NonPositive": "le",
        }.items()
        for kind in ("int", "float")
    },
}
_ACCEPTED: Final = {
    "str": ("str", "bytes"),
    **dict.fromkeys(("int", "float", "bool"), ("int", "float", "bool", "str", "bytes")),
    **dict.fromkeys(("list", "set", "tuple"), ("list", "set", "tuple")),
    "dict": ("dict",),
}
"""The types that pydantic's lax mode may take for each."""
_NEVER_INJECTED: Final = ("str", "int", "float", "bool", "Literal", *SHORTHANDS)
_ALWAYS_SENT: Final = (*_NEVER_INJECTED, "list", "List", "dict", "Dict")
"""Inside a model that is itself an argument."""
_FIELDS: Final = ("Field", "Query", "Path", "Body", "Header", "Form", "Cookie")
"""pydantic's own declaration of a field, and FastAPI's."""
FLAGS: Final = {
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
}
_REWRITES_INPUT: Final = frozenset(
    ["before", "wrap", "plain", "pre", "alias", "validation_alias", "alias_generator"]
)


class Declared(NamedTuple):
    annotation: ast.expr
    default: ast.expr | None
    scope: Scope

    @property
    def is_required(self) -> bool:
        """Under this name, and so not if it has an alias."""
        fields = [each for each in (*metadata_of(self.annotation), self.default) if each and _is_field(each)]
        return self.default in (None, *fields) and not any(map(_has_default_or_alias, fields))


def fields_of(model: Value) -> dict[str, Declared]:
    """Empty unless it is a pydantic model that takes its input as it comes."""
    if type(model) is not Class or MODEL not in model.mro:
        return {}
    classes = own_lineage(model)[::-1]
    for node in (inner for each in classes for inner in ast.walk(each.node)):
        word = (
            node.arg if isinstance(node, ast.keyword) else getattr(node, "value", getattr(node, "name", ""))
        )
        if type(word) is str and (word in _REWRITES_INPUT or word.startswith(("coerce_", "__init__"))):
            return {}
    return {
        each.target.id: Declared(each.annotation, each.value, cls.scope)
        for cls in classes
        for each in cls.node.body
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        if not each.target.id.startswith("_")
    }


def lacks_any(
    vm: Machine,
    parameters: Mapping[str, Declared],
    given: Collection[str],
    types: Collection[str] = _NEVER_INJECTED,
) -> bool:
    return any(
        each.is_required and _kind_of(vm, each) in types
        for name, each in parameters.items()
        if name not in given
    )


def refuses_any(
    vm: Machine, parameters: Mapping[str, Declared], given: Mapping[str, Value], depth: int = MAX_DEPTH
) -> bool:
    return any(refuses(vm, given[name], *each, depth) for name, each in parameters.items() if name in given)


def refuses(
    vm: Machine,
    value: Value,
    annotation: ast.expr,
    default: ast.expr | None,
    scope: Scope,
    depth: int = MAX_DEPTH,
) -> bool:
    """Whether pydantic is certain to refuse a value for a parameter that is declared so."""
    choices = vm.choices(value)
    bounds = _bounds(vm, default, scope) if default and _is_field(default) else {}
    is_default = choices == [None] and default is not None and ast.unparse(default) == "None"
    return not is_default and all(_refuses(vm, each, annotation, scope, bounds, depth) for each in choices)


def _is_field(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and last_name(node) in _FIELDS


def _has_default_or_alias(field: Any) -> bool:
    keywords = (each for each in field.keywords if re.search("default|alias|^$", each.arg or ""))
    values = [*field.args[:1], *(each.value for each in keywords)]
    return any(getattr(each, "value", None) is not ... for each in values)


def _kind_of(vm: Machine, parameter: Declared) -> str:
    """The name of its type. Empty if more than the type has a say."""
    annotation = parameter.annotation
    if isinstance(annotation, ast.Name) and annotation.id not in _ACCEPTED:
        annotation = (alias_of(vm, annotation, parameter.scope) or [annotation])[0]
    bare = type_arguments(annotation)[0] if metadata_of(annotation) else annotation
    return last_name(bare) if _is_plain(annotation) else ""


def _is_plain(annotation: ast.expr) -> bool:
    """Whether it has no validator of its own, and no sign that the framework supplies the value."""
    return all(isinstance(each, ast.Constant) or _is_field(each) for each in metadata_of(annotation))


def _bounds(vm: Machine, field: ast.expr, scope: Scope) -> dict[str, Value]:
    keywords = getattr(field, "keywords", ())
    return {each.arg: expressions.evaluate(vm, each.value, scope) for each in keywords if each.arg in _BOUNDS}


def _refuses(
    vm: Machine, value: Value, annotation: ast.expr, scope: Scope, bounds: Mapping[str, Value], depth: int
) -> bool:
    def by(inner: ast.expr, more: Mapping[str, Value] = {}, within: Scope = scope) -> bool:
        return _refuses(vm, value, inner, within, {**bounds, **more}, depth - 1)

    given, name, arguments = kinds.type_name(value), last_name(annotation), type_arguments(annotation)
    if given is None or not depth or not _is_plain(annotation):
        return False
    if isinstance(annotation, ast.BinOp):
        return by(annotation.left) and by(annotation.right)
    if isinstance(annotation, ast.Constant):
        return annotation.value is None and value is not None
    if name == "Annotated" and arguments:
        return by(arguments[0], {k: v for each in arguments[1:] for k, v in _bounds(vm, each, scope).items()})
    if name in ("Optional", "Union") and arguments:
        return (name == "Union" or value is not None) and all(map(by, arguments))
    if name == "Literal":
        return _is_none_of(vm, value, [expressions.evaluate(vm, each, scope) for each in arguments])
    if name in SHORTHANDS:
        kind, implied = SHORTHANDS[name]
        return by(ast.Name(kind), implied | _bounds(vm, annotation, scope))
    if type(value) is str and name != "str" and value.lstrip().startswith(("[", "{", "null")):
        # MCP servers parse such text first.
        return False
    if (kind := name.lower() if name in ("List", "Set", "Dict") else name) in _ACCEPTED:
        if given not in _ACCEPTED[kind]:
            return type(value) is not Text
        items = (
            [each for each in contents_of(value) if type(each) is not Many] if kind in ("list", "set") else []
        )
        return _breaks(value, kind, bounds) or any(
            _refuses(vm, item, each, scope, {}, depth - 1) for item in items for each in arguments[:1]
        )
    if not isinstance(annotation, ast.Name):
        return False
    if type(cls := expressions.look_up(vm, name, scope)) is not Class:
        alias = alias_of(vm, annotation, scope)
        return alias is not None and by(alias.node, {}, alias.scope)
    if ENUM in cls.mro and "_missing_" not in cls.vars:
        members = [each for each in cls.vars.values() if type(each) is logic.EnumMember]
        return bool(members) and _is_none_of(vm, value, [each.vars["value"] for each in members])
    if type(value) is Map:
        fields, entries = fields_of(cls), tidied_for(cls, dict(value.entries()))
        lacks = OTHER_KEYS not in value.vars and lacks_any(vm, fields, entries, _ALWAYS_SENT)
        return lacks or refuses_any(vm, fields, entries, depth - 1)
    return bool(fields_of(cls)) and type(value) is not Text


def _is_none_of(vm: Machine, value: Value, allowed: list[Value]) -> bool:
    # Text may be converted to a number first.
    spellings = [value, as_number(value, "float")] if type(value) is str else [value]
    return all(logic.among(vm, each, allowed) is False for each in spellings)


def as_number(text: str, kind: str) -> Value:
    try:
        number = float(text) if kind in ("int", "float") else math.nan
    except ValueError:
        return text
    return text if math.isnan(number) else int(number) if kind == "int" and number.is_integer() else number


def _breaks(value: Value, kind: str, bounds: Mapping[str, Value]) -> bool:
    """Whether a value of an acceptable type cannot be converted, or is out of bounds."""
    if kind == "bool":
        return (
            value.lower() not in FLAGS
            if type(value) is str
            else type(value) in (int, float) and value not in (0, 1)
        )
    if kind in ("int", "float"):
        size = as_number(value, kind) if type(value) is str else value
        if type(size) is str or (kind == "int" and type(size) is float and not size.is_integer()):
            return str(size).lower() != "nan"
    elif type(value) is str or (type(value) in (Seq, tuple) and Many not in map(type, contents_of(value))):
        size = len(value if type(value) is str else contents_of(value))
    else:
        return False
    limits = [(name, limit) for name, limit in bounds.items() if type(limit) in (int, float)]
    return type(size) in (int, float) and not all(_BOUNDS[name](size, limit) for name, limit in limits)
