"""Validates a tool's arguments as pydantic would: its body gets them converted, or never runs."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter.execution import calls, expressions, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.conversions import converted, holds_mapping, with_models
from evalgap.interpreter.stdlib.field_rules import tidied_for
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.stdlib.refusals import Declared, fields_of, lacks_any, refuses_any
from evalgap.interpreter.values import (
    MISSING,
    Marker,
    Text,
    Value,
    functions_in,
    join,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    Partial,
    class_attribute,
    own_lineage,
    unwrapped,
)

SIGNATURE: Final = Marker("signature")
"""The schema of a tool whose framework makes one from its function's parameters."""
CONVERSION: Final = Marker("conversion")
"""Likewise, where the framework converts to the parameters' types but keeps to no other rule."""

_SCHEMA_SETTINGS: Final = ("args_schema", "input_model", "inputSchema", "input_schema")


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
    """Raises if the schema is certain to refuse the call, and else converts its keywords."""
    function = unwrapped(vm.plain(target))
    signature = _parameters_of(vm, function) if function else {}
    parameters = signature if schema is SIGNATURE else fields_of(schema)
    if schema in (SIGNATURE, CONVERSION, None):
        lacks = lacks_argument(vm, target, call)
    else:
        lacks = not (call.is_open or call.args) and lacks_any(vm, parameters, call.kwargs)
    if lacks or refuses_any(vm, parameters, tidied_for(schema, call.kwargs)):
        if vm.lenient:
            reason = "the tool's schema seems to refuse these arguments, which the eval does not expect"
            vm.doubt(reason, functions=functions_in([function]))
        vm.throw(
            vm.error("TypeError" if schema in (CONVERSION, None) else "pydantic.ValidationError", Text())
        )
    if type(schema) is Class and MODEL in schema.mro and not call.args:
        _pass_through(vm, schema, call, function)
    convert = converted if schema in (SIGNATURE, CONVERSION) else with_models
    for name, parameter in signature.items():
        if name in call.kwargs:
            call.kwargs[name] = convert(vm, call.kwargs[name], parameter.annotation, parameter.scope)


def _pass_through(vm: Machine, schema: Class, call: Call, function: Function | None) -> None:
    """Builds the schema from the keywords, and reads them back from it."""
    given = dict(call.kwargs)
    model = calls.invoke(vm, schema, Call([], dict(given), is_open=call.is_open))
    defaults = function.definition.defaults if function else {}
    parameters = [each.arg for each in function.definition.parameters] if function else []
    for name in dict.fromkeys(name for cls in own_lineage(schema) for name in cls.fields):
        if name in given:
            # Some frameworks hand a nested model on, and others turn it back into a dict.
            if not holds_mapping(given[name]):
                call.kwargs[name] = objects.get_attribute(vm, model, name)
        elif name in parameters and (name in model.vars or class_attribute(schema, name) is not MISSING):
            # Whether the schema's default or the function's holds depends on the framework's release.
            own = (
                [expressions.evaluate(vm, defaults[name], function.closure)]
                if function and name in defaults
                else []
            )
            call.kwargs[name] = join([objects.get_attribute(vm, model, name), *own])


def lacks_argument(vm: Machine, target: Value, call: Call) -> bool:
    """Whether a call by keywords leaves out something that only the model could have given."""
    # A wrapper or a partial may supply the rest. A method is given just its object.
    is_method = type(target) is Partial and not target.kwargs and len(target.args) == 1
    function = target.target if is_method else target
    if call.is_open or call.args or type(function) is not Function:
        return False
    given = [*call.kwargs, *function.definition.positional[:is_method]]
    return unwrapped(function) is function and lacks_any(vm, _parameters_of(vm, function), given)


def _parameters_of(vm: Machine, function: Function) -> dict[str, Declared]:
    definition = function.definition
    vm.dependencies.add(definition.dependency)
    return {
        each.arg: Declared(each.annotation, definition.defaults.get(each.arg), function.closure)
        for each in definition.parameters
        if each.annotation
    }
