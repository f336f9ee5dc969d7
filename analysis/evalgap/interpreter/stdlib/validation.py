"""The constructor of a pydantic model."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import construction, handlers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import made_of
from evalgap.interpreter.stdlib.conversions import converted, is_plain_data
from evalgap.interpreter.stdlib.field_rules import ANY_FIELD, EVERY_FIELD, has_no_rules, rules_of, tidied_for
from evalgap.interpreter.stdlib.records import MODEL, doubt_hooks
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Many,
    Seq,
    Value,
    contents_of,
    derived,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Field,
    Instance,
    class_attribute,
    lineage_of,
    own_lineage,
)

_COMPLAINTS: Final = ("ValueError", "AssertionError")


@MODEL.method("__init__")
def validate(vm: Machine, call: Call) -> Value:
    vm.risks += call.is_open or not _is_plainly_valid(vm, call.this.cls, call.kwargs)
    classes = own_lineage(call.this.cls)
    doubt_hooks(vm, call.this, "validator", call)
    keeps_values = any(rules_of(cls.scope.module.file, cls.node).keeps_enum_values for cls in classes)
    for name, value in tidied_for(call.this.cls, call.kwargs).items():
        if owner := next((cls for cls in classes if name in cls.fields), None):
            call.kwargs[name] = converted(vm, value, owner.fields[name], owner.scope, keeps_values)
    for cls in classes:
        _forget_rewritten(vm, cls, call)
    handlers.converting(vm, partial(construction.initialise, vm, call), partial(_report, vm))


def _report(vm: Machine, error: Value) -> None:
    """A validator's complaint comes out as pydantic's own error, which quotes it."""
    is_complaint = any(handlers.catches(vm, External(f"builtins.{each}"), error) for each in _COMPLAINTS)
    if is_complaint and type(error) is Instance:
        message = text.concat([Many(UNKNOWN), *contents_of(error.vars.get("args"))[:1], Many(UNKNOWN)])
        error = vm.error("pydantic.ValidationError", message)
    vm.throw(error)


def _forget_rewritten(vm: Machine, cls: Class, call: Call) -> None:
    """Makes unknown the fields that a class's validators or aliases may give another value."""
    rules = rules_of(cls.scope.module.file, cls.node)
    if not (rules.rewritten or rules.aliased):
        return
    vm.dependencies.add(Dependency(ReadKind.TEXT, cls.scope.module.file.path))
    given, fields = call.kwargs, {name for each in own_lineage(call.this.cls) for name in each.fields}
    strays = [value for name, value in given.items() if name not in fields]
    for name in list(given) if EVERY_FIELD in rules.rewritten else rules.rewritten & given.keys():
        if is_plain_data(given[name]):
            given[name] = derived(given[name])
    for name in sorted(fields - given.keys()):
        if ANY_FIELD in rules.rewritten or (strays and not rules.aliased.isdisjoint([name, EVERY_FIELD])):
            given[name] = made_of(strays)


def _is_plainly_valid(vm: Machine, cls: Value, given: dict[str, Value]) -> bool:
    """Whether a model with no rules of its own is given just what its fields' simple types ask for."""
    classes = own_lineage(cls)
    fields = {name: annotation for each in reversed(classes) for name, annotation in each.fields.items()}
    return (
        all(has_no_rules(each.node) for each in classes)
        and given.keys() <= fields.keys()
        and all(
            _is_of_type(vm, given[name], annotation) if name in given else _has_default(cls, name)
            for name, annotation in fields.items()
        )
    )


def _has_default(cls: Value, name: str) -> bool:
    default = class_attribute(cls, name)
    return (
        bool(default.factory) or default.default not in (MISSING, UNKNOWN)
        if type(default) is Field
        else default is not MISSING
    )


def _is_of_type(vm: Machine, value: Value, annotation: ast.expr) -> bool:
    value = vm.plain(value)
    match annotation:
        case ast.Name(name) if type(value) is Instance:
            return any(getattr(each, "name", "") == name for each in lineage_of(value.cls))
        case ast.Name(name):
            return name in (kinds.type_name(value), "Any") or (name, type(value)) == ("float", int)
        case ast.Constant(None):
            return value is None
        case ast.BinOp(left, _, right):
            return _is_of_type(vm, value, left) or _is_of_type(vm, value, right)
        case ast.Subscript(ast.Name("Optional"), inner):
            return value is None or _is_of_type(vm, value, inner)
        case ast.Subscript(ast.Name("list" | "List"), inner) if type(value) is Seq:
            return all(_is_of_type(vm, present(each), inner) for each in value.items)
        case ast.Subscript(ast.Name("Literal"), listed) if type(value) is str:
            return any(getattr(each, "value", None) == value for each in ast.walk(listed))
    return False
