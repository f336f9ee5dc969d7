"""Converts what a request carries to a parameter's type, and tells when pydantic is sure to refuse it."""

from __future__ import annotations

from typing import Final

from evalgap.entry_points.web.parameters import Parameter, is_enum, is_record
from evalgap.frameworks.kit.schemas import as_number, refuses
from evalgap.interpreter.execution import calls, construction, expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Text, Value
from evalgap.interpreter.values.entities import Call, Class

_FLAGS: Final = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def from_text(value: Value, parameter: Parameter) -> Value:
    """What a parameter that is sent as text is given. Text that is no number stays as it is."""
    kind = parameter.type_name
    if kind in ("", "str", "literal", "any") or is_enum(parameter.cls) or not isinstance(value, str | Text):
        return value
    if type(value) is str and kind in ("int", "float"):
        return as_number(value, kind)
    return _FLAGS.get(value.lower(), UNKNOWN) if type(value) is str and kind == "bool" else UNKNOWN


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
    if value is MISSING:
        return parameter.default is MISSING
    annotation = parameter.annotation
    return annotation is not None and refuses(vm, value, annotation, parameter.default_node, parameter.scope)
