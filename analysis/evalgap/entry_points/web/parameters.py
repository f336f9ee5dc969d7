"""What a signature or a model declares about each of its parameters, as FastAPI and pydantic read it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.execution.annotations import metadata_of, types_in
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import ENUM, MODEL
from evalgap.interpreter.values import MISSING, UNKNOWN, Value
from evalgap.interpreter.values.entities import (
    Class,
    Field,
    Instance,
    LibraryClass,
    Partial,
    Scope,
    class_attribute,
    is_a,
    unwrapped,
)

DECLARED: Final = LibraryClass("Param")
"""What `Depends`, `Query` and their like give."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    annotation: ast.expr | None
    scope: Scope
    cls: Value
    """Its type, without arguments or None. Unknown for a union."""
    default: Value
    """`MISSING` if it is required."""
    declared: dict[str, Value]
    """What `Depends`, `Query` or the like says of it."""
    default_node: ast.expr | None

    @property
    def type_name(self) -> str:
        """In lower case. Empty if it has no annotation."""
        name: str = getattr(self.cls, "name", "?") if self.annotation else ""
        return name.rpartition(".")[2].lower()


def is_record(cls: Value) -> bool:
    return type(cls) is Class and (cls.is_record or MODEL in cls.mro)


def is_enum(cls: Value) -> bool:
    return type(cls) is Class and ENUM in cls.mro


def parameters_of(vm: Machine, target: Value) -> list[Parameter]:
    """Of a function, of a method that is bound, of an object's `__call__`, or of a class's constructor."""
    function = unwrapped(class_attribute(target, "__init__") if type(target) is Class else target)
    if function is None:
        return _fields_of(vm, target) if is_record(target) else []
    definition, scope = function.definition, function.closure
    vm.dependencies.add(definition.dependency)
    if scope is scope.module:
        # A signature is evaluated when its module loads, out of any patch's reach.
        scope = Scope(scope.module.initial, scope.module, None, None)
    bound = len(target.args) if type(target) is Partial else type(target) in (Instance, Class)
    found = []
    for each in definition.parameters[bound:]:
        node = definition.defaults.get(each.arg)
        default = expressions.evaluate(vm, node, scope) if node else MISSING
        found.append(_read(vm, each.arg, each.annotation, node, default, scope))
    return [each for each in found if each.name not in getattr(target, "kwargs", ())]


def _fields_of(vm: Machine, cls: Class) -> list[Parameter]:
    statements = {
        node.target.id: (node, each.scope)
        for each in reversed(cls.mro)
        for node in (each.node.body if type(each) is Class else ())
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
    }
    return [
        _read(vm, name, node.annotation, node.value, class_attribute(cls, name), scope)
        for name, (node, scope) in statements.items()
        if not name.startswith("_") and last_name(node.annotation) != "ClassVar"
    ]


def _read(
    vm: Machine, name: str, annotation: ast.expr | None, node: ast.expr | None, default: Value, scope: Scope
) -> Parameter:
    inline = metadata_of(annotation)
    types = [each.value if isinstance(each, ast.Subscript) else each for each in types_in(annotation)]
    cls = expressions.evaluate(vm, types[0], scope) if len(types) == 1 else UNKNOWN
    extras = [default, *(expressions.evaluate(vm, each, scope) for each in inline)]
    if type(cls) is Instance and "__metadata__" in cls.vars:
        cls, extras = cls.vars["__origin__"], [*extras, *cls.vars["__metadata__"]]
    declared: dict[str, Value] = next((each.vars for each in extras if is_a(each, DECLARED)), {})
    if isinstance(node, ast.Call) and any(getattr(each, "value", None) is ... for each in node.args):
        default = MISSING
    elif is_a(default, DECLARED):
        default = default.vars.get("default", MISSING)
    elif field := next((each for each in extras if type(each) is Field), None):
        is_required = field.default is MISSING and field.factory is None and default in (field, MISSING)
        default = MISSING if is_required else UNKNOWN
    return Parameter(name, annotation, scope, cls, default, declared, node)
