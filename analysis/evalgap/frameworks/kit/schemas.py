"""Validates a tool's arguments as pydantic would. What its schema refuses never reaches its body."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Final, NamedTuple

from evalgap.index.source import Dependency, ReadKind, last_name
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import expressions, modules, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import ENUM, MODEL
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    Many,
    Map,
    Marker,
    Seq,
    Text,
    Value,
    contents_of,
    functions_in,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LazyImport,
    LocalModule,
    Partial,
    Scope,
    own_lineage,
    unwrapped,
)

SIGNATURE: Final = Marker("signature")
"""The schema of a tool whose framework makes one from its function's parameters."""

_SCHEMA_SETTINGS: Final = ("args_schema", "input_model", "inputSchema", "input_schema")
_BOUNDS: Final[Mapping[str, Callable[[Any, Any], bool]]] = {
    "gt": operator.gt, "ge": operator.ge, "min_length": operator.ge,
    "lt": operator.lt, "le": operator.le, "max_length": operator.le,
}  # fmt: skip
_SHORTHANDS: Final = {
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
_NEVER_INJECTED: Final = ("str", "int", "float", "bool", "Literal", *_SHORTHANDS)
_ALWAYS_SENT: Final = (*_NEVER_INJECTED, "list", "List", "dict", "Dict")
"""Inside a model that is itself an argument."""
_FIELDS: Final = ("Field", "Query", "Path", "Body", "Header", "Form", "Cookie")
"""pydantic's own declaration of a field, and FastAPI's."""
_FLAGS: Final = {
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
}
_REWRITES_INPUT: Final = frozenset(
    ["before", "wrap", "plain", "pre", "alias", "validation_alias", "alias_generator"]
)
MAX_DEPTH: Final = 6


class _Parameter(NamedTuple):
    annotation: ast.expr
    default: ast.expr | None
    scope: Scope

    @property
    def is_required(self) -> bool:
        """Under this name, and so not if it has an alias."""
        fields = [each for each in (*_metadata(self.annotation), self.default) if each and _is_field(each)]
        return self.default in (None, *fields) and not any(map(_has_default_or_alias, fields))


def schema_of(vm: Machine, tool: Value) -> Value:
    """The schema that a tool object was given, or else its signature. A class with neither has none."""
    if not isinstance(tool, Instance):
        return SIGNATURE
    given = (objects.inherited(vm, getattr(tool.cls, "mro", []), tool, name) for name in _SCHEMA_SETTINGS)
    for schema in (*map(tool.vars.get, _SCHEMA_SETTINGS), *given):
        if schema is not None and schema is not MISSING:
            return schema
    return None if type(tool.cls) is Class or tool.vars.get("infer_schema") is False else SIGNATURE


def validate(vm: Machine, target: Value, call: Call, schema: Value) -> None:
    """Raises if the schema is certain to refuse the call. Numbers and flags given as text are converted."""
    function = unwrapped(vm.plain(target))
    parameters = _parameters_of(vm, function) if schema is SIGNATURE and function else _fields_of(schema)
    for name, parameter in parameters.items():
        if type(given := call.kwargs.get(name)) is str:
            kind = _kind_of(vm, parameter)
            call.kwargs[name] = _FLAGS.get(given.lower(), given) if kind == "bool" else as_number(given, kind)
    if schema is SIGNATURE or schema is None:
        lacks = lacks_argument(vm, target, call)
    else:
        lacks = not (call.is_open or call.args) and _lacks(vm, parameters, call.kwargs)
    if lacks or _refuses_any(vm, parameters, call.kwargs, MAX_DEPTH):
        if vm.lenient:
            reason = "the tool's schema seems to refuse these arguments, which the eval does not expect"
            vm.doubt(reason, functions=functions_in([function]))
        vm.throw(vm.error("TypeError" if schema is None else "pydantic.ValidationError", Text()))


def lacks_argument(vm: Machine, target: Value, call: Call) -> bool:
    """Whether a call by keywords leaves out something that only the model could have given."""
    # A wrapper or a partial may supply the rest. A method is given just its object.
    is_method = type(target) is Partial and not target.kwargs and len(target.args) == 1
    function = target.target if is_method else target
    if call.is_open or call.args or type(function) is not Function:
        return False
    given = [*call.kwargs, *function.definition.positional[:is_method]]
    return unwrapped(function) is function and _lacks(vm, _parameters_of(vm, function), given)


def _parameters_of(vm: Machine, function: Function) -> dict[str, _Parameter]:
    definition = function.definition
    vm.dependencies.add(definition.dependency)
    return {
        each.arg: _Parameter(each.annotation, definition.defaults.get(each.arg), function.closure)
        for each in definition.parameters
        if each.annotation
    }


def _fields_of(model: Value) -> dict[str, _Parameter]:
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
        each.target.id: _Parameter(each.annotation, each.value, cls.scope)
        for cls in classes
        for each in cls.node.body
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        if not each.target.id.startswith("_")
    }


def _lacks(
    vm: Machine,
    parameters: Mapping[str, _Parameter],
    given: Collection[str],
    types: Collection[str] = _NEVER_INJECTED,
) -> bool:
    return any(
        each.is_required and _kind_of(vm, each) in types
        for name, each in parameters.items()
        if name not in given
    )


def _refuses_any(
    vm: Machine, parameters: Mapping[str, _Parameter], given: Mapping[str, Value], depth: int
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


def type_arguments(node: ast.expr | None) -> list[ast.expr]:
    """`a` and `b` for `X[a, b]`."""
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _metadata(annotation: ast.expr) -> list[ast.expr]:
    return type_arguments(annotation)[1:] if last_name(annotation) == "Annotated" else []


def _kind_of(vm: Machine, parameter: _Parameter) -> str:
    """The name of its type. Empty if more than the type has a say."""
    annotation = parameter.annotation
    if isinstance(annotation, ast.Name) and annotation.id not in _ACCEPTED:
        annotation = next(_alias(vm, annotation.id, parameter.scope), [annotation])[0]
    bare = type_arguments(annotation)[0] if _metadata(annotation) else annotation
    return last_name(bare) if _is_plain(annotation) else ""


def _is_plain(annotation: ast.expr) -> bool:
    """Whether it has no validator of its own, and no sign that the framework supplies the value."""
    return all(isinstance(each, ast.Constant) or _is_field(each) for each in _metadata(annotation))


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
    if name in _SHORTHANDS:
        kind, implied = _SHORTHANDS[name]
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
        return any(by(alias, {}, module) for alias, module in _alias(vm, name, scope))
    if ENUM in cls.mro and "_missing_" not in cls.vars:
        members = [each for each in cls.vars.values() if type(each) is logic.EnumMember]
        return bool(members) and _is_none_of(vm, value, [each.vars["value"] for each in members])
    if type(value) is Map:
        fields, entries = _fields_of(cls), dict(value.entries())
        lacks = OTHER_KEYS not in entries and _lacks(vm, fields, entries, _ALWAYS_SENT)
        return lacks or _refuses_any(vm, fields, entries, depth - 1)
    return bool(_fields_of(cls)) and type(value) is not Text


def _alias(vm: Machine, name: str, scope: Scope) -> Iterator[tuple[ast.expr, Scope]]:
    """What a type alias stands for, in the module that defines it."""
    module, imported = scope.module, scope.module.vars.get(name)
    if type(imported) is LazyImport and imported.name:
        source = modules.find_module(vm, imported.module, imported.importer, imported.level)
        if type(source) is not LocalModule or source.path not in vm.codebase:
            return
        module, name = vm.modules.load(vm, source.path), imported.name
    vm.dependencies.add(Dependency(ReadKind.GLOBAL, module.file.path, name))
    for statement in module.file.parsed.tree.body:
        match statement:
            case ast.Assign([ast.Name(bound)], value) | ast.AnnAssign(
                ast.Name(bound), _, ast.expr() as value
            ):
                if bound == name:
                    yield value, module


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
            value.lower() not in _FLAGS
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
