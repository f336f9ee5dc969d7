"""Converts what a request carries to a parameter's type, and tells when pydantic is sure to refuse it."""

from __future__ import annotations

from evalgap.entry_points.web.parameters import Parameter, is_enum, is_record
from evalgap.interpreter.execution import calls, expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.conversions import converted
from evalgap.interpreter.stdlib.refusals import FLAGS, as_number, refuses
from evalgap.interpreter.values import MISSING, UNKNOWN, Text, Value
from evalgap.interpreter.values.entities import Call, Class


def from_text(value: Value, parameter: Parameter) -> Value:
    """What a parameter that is sent as text is given. Text that is no number stays as it is."""
    kind = parameter.type_name
    if kind in ("", "str", "literal", "any") or is_enum(parameter.cls) or not isinstance(value, str | Text):
        return value
    if type(value) is str and kind in ("int", "float"):
        return as_number(value, kind)
    return FLAGS.get(value.lower(), UNKNOWN) if type(value) is str and kind == "bool" else UNKNOWN


def built(vm: Machine, value: Value, parameter: Parameter) -> Value:
    """The value as validation leaves it."""
    if value is not None and is_enum(parameter.cls):
        return calls.call(vm, parameter.cls, [value])
    if value is not None and is_record(parameter.cls):
        return as_record(vm, parameter.cls, value)
    return converted(vm, value, parameter.annotation, parameter.scope) if parameter.annotation else value


def as_record(vm: Machine, cls: Class, data: Value) -> Value:
    call = Call([], {})
    expressions.spread_keywords(vm, data, call)
    return calls.invoke(vm, cls, call)


def is_refused(vm: Machine, value: Value, parameter: Parameter) -> bool:
    if value is MISSING:
        return parameter.default is MISSING
    annotation = parameter.annotation
    return annotation is not None and refuses(vm, value, annotation, parameter.default_node, parameter.scope)
