"""Models of click's options and arguments: how they are declared, and the values that they take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.arguments import UNLIMITED, Parameter, Reading, UsageError, check_choice, is_set
from evalgap.entry_points.click.runtime import fail, spellings
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.commands import ANY_WORDS
from evalgap.interpreter.stdlib.environment import ENVIRON
from evalgap.interpreter.stdlib.files import new_path
from evalgap.interpreter.values import DECORATED, UNKNOWN, Many, Stateful, Value, derived, hidden, join
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    Model,
    Native,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library()
CHOICE: Final = LIBRARY.define(*spellings("Choice"))
_TYPE: Final = LibraryClass("ParamType")
DECLARED: Final = hidden("declared parameters")

LIBRARY.constant(Instance(_TYPE, {"convert": "str"}), *spellings("STRING", "UNPROCESSED"))
LIBRARY.constant(Instance(_TYPE, {"convert": "int"}), *spellings("INT"))
LIBRARY.constant(Instance(_TYPE, {"convert": "float"}), *spellings("FLOAT"))
LIBRARY.function(*spellings("IntRange"))(lambda vm, call: _ranged(vm, "int", call))
LIBRARY.function(*spellings("FloatRange"))(lambda vm, call: _ranged(vm, "float", call))
LIBRARY.function(*spellings("Path"))(
    lambda vm, call: vm.new_instance(_TYPE, convert="path" if "path_type" in call.kwargs else "file name")
)


def _ranged(vm: Machine, kind: str, call: Call) -> Value:
    bounds = {"min": call.get(0, "min"), "max": call.get(1, "max")}
    return vm.new_instance(_TYPE, convert=kind, **(call.kwargs | bounds))


@CHOICE.method("__init__")
def _init_choice(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "choices", call.get(0, "choices"))
    vm.heap.write(call.this, "case_sensitive", call.get(1, "case_sensitive", default=True))


def new_option(vm: Machine, declarations: Sequence[Value], settings: Mapping[str, Value]) -> Value:
    if not declarations or any(type(each) is not str for each in declarations):
        return UNKNOWN
    spelled = [[part.strip() for part in each.split("/")] for each in declarations if not each.isidentifier()]
    on, off = [each[0] for each in spelled if each[0]], [each[1] for each in spelled if each[1:]]
    longest = next((each for each in on if each.startswith("--")), on[0] if on else "")
    name = next(filter(str.isidentifier, declarations), longest.lstrip("-").replace("-", "_").lower())
    is_switch = off or is_set(vm, settings, "is_flag") or is_set(vm, settings, "count")
    is_switch = is_switch or ("flag_value" in settings and "is_flag" not in settings)
    count = 0 if is_switch else settings.get("nargs", 1)
    if type(count) is not int:
        return UNKNOWN
    least = 0 if "flag_value" in settings else count
    is_required = is_set(vm, settings, "required") and not _has_fallback(settings)
    return Parameter(name, (*on, *off), least, count, is_required, settings={**settings, "off": tuple(off)})


def new_argument(vm: Machine, declarations: Sequence[Value], settings: Mapping[str, Value]) -> Value:
    count = settings.get("nargs", 1)
    if not declarations or type(declarations[0]) is not str or type(count) is not int:
        return UNKNOWN
    is_required = logic.truth(vm, settings.get("required", count > 0)) is True and not _has_fallback(settings)
    name = declarations[0].replace("-", "_").lower()
    return Parameter(
        name, (), max(count, 0), count if count > 0 else UNLIMITED, is_required, settings=settings
    )


def _has_fallback(settings: Mapping[str, Value]) -> bool:
    return any(settings.get(each) is not None for each in ("default", "envvar", "prompt"))


def declared_on(function: Value) -> tuple[Value, ...]:
    """The parameters that decorators have put on a function, or on one that it wraps."""
    found: tuple[Value, ...] = ()
    seen = []
    while isinstance(function, Stateful) and function not in seen:
        seen.append(function)
        found += (*function.vars.get(DECLARED, ()), *(ANY_WORDS if DECORATED in function.vars else ()))
        function = function.vars.get("__wrapped__")
    return found


def _declaring(make: Model, vm: Machine, call: Call) -> Value:
    def decorate(vm: Machine, inner: Call) -> Value:
        parameter = UNKNOWN if call.is_open or "cls" in call.kwargs else make(vm, call)
        if isinstance(target := inner.get(0), Stateful):
            vm.heap.write(target, DECLARED, (parameter, *target.vars.get(DECLARED, ())))
        return target

    return Native(decorate)


def _answering(flag: str, vm: Machine, call: Call) -> Value:
    flags = tuple(each for each in call.args if type(each) is str and each.startswith("-"))
    return Parameter("", flags or (flag,), 0, 0, answers=True)


_DECORATORS: Final[dict[str, Model]] = {
    "option": lambda vm, call: new_option(vm, call.args, call.kwargs),
    "argument": lambda vm, call: new_argument(vm, call.args, call.kwargs),
    "version_option": partial(_answering, "--version"),
    "help_option": partial(_answering, "--help"),
}
for _name, _make in _DECORATORS.items():
    LIBRARY.function(*spellings(_name))(partial(_declaring, _make))
LIBRARY.function(*spellings("Option"))(
    lambda vm, call: new_option(vm, containers.items_of(vm, call.get(0, "param_decls")), call.kwargs)
)
LIBRARY.function(*spellings("Argument"))(
    lambda vm, call: new_argument(vm, containers.items_of(vm, call.get(0, "param_decls")), call.kwargs)
)


def value_of(vm: Machine, context: Instance, parameter: Parameter, reading: Reading) -> Value:
    settings, uses = parameter.settings, reading.uses.get(parameter, [])
    is_many = is_set(vm, settings, "multiple")
    if not uses:
        value = UNKNOWN if reading.is_open else _default(vm, context, parameter)
    elif is_set(vm, settings, "count"):
        value = len(uses)
    elif not uses[-1][1]:
        toggled = not is_set(vm, settings, "default") or bool(settings.get("off")) or "signature" in settings
        value = uses[-1][0] not in settings.get("off", ()) and settings.get("flag_value", toggled or UNKNOWN)
    else:
        given = [tuple(_converted(vm, settings, word) for word in words) for _, words in uses]
        each = [words[0] if parameter.most == 1 else words for words in given]
        value = tuple(each) if is_many else each[-1]
    if type(value) is tuple and "signature" in settings and (is_many or parameter.most == UNLIMITED):
        value = vm.new_list(value) if value else None
    if (callback := settings.get("callback")) is None:
        return value
    if "signature" not in settings:
        return calls.call(vm, callback, [context, UNKNOWN, value])
    return calls.call(vm, settings["signature"], [callback, context, value])


def _default(vm: Machine, context: Instance, parameter: Parameter) -> Value:
    settings = parameter.settings
    is_many = is_set(vm, settings, "multiple") or parameter.most == UNLIMITED
    implied = () if is_many else 0 if is_set(vm, settings, "count") else None if parameter.most else False
    default = settings.get("default", None if "flag_value" in settings else implied)
    if default is True and "flag_value" in settings:
        default = settings["flag_value"]
    if unwrapped(default) or type(default) in (Native, Class):
        default = calls.call(vm, default, [])
    elif type(default) is str and parameter.most:
        default = _converted(vm, settings, default)
    if settings.get("prompt") is not None:
        typed = streams.read_line(vm)
        default = default if typed == "" else _converted(vm, settings, typed) if parameter.most else UNKNOWN
    if context.vars.get("default_map") is not None or context.vars.get("auto_envvar_prefix") is not None:
        return join([default, UNKNOWN])
    if (variable := settings.get("envvar")) is None:
        return default
    found = calls.call_method(vm, ENVIRON, "get", [variable])
    from_text = partial(_converted, vm, settings) if parameter.most == 1 and not is_many else derived
    return vm.lift(lambda word: default if word is None else from_text(word), found)


def _converted(vm: Machine, settings: Mapping[str, Value], word: Value) -> Value:
    if type(word) is Many:
        return Many(UNKNOWN)
    kind: Value = settings.get("type")
    default = settings.get("default")
    if kind is None and type(default) in (int, float, bool):
        kind = vm.library.lookup(f"builtins.{type(default).__name__}")
    if is_a(kind, CHOICE):
        choices = kind.vars.get("choices")
        if kind.vars.get("case_sensitive") is not True or type(choices) is Class:
            return word if logic.truth(vm, containers.contains(vm, choices, word)) else derived(word)
        check_choice(vm, word, choices)
        return word
    if is_a(kind, _TYPE):
        settings, name = kind.vars, kind.vars["convert"]
        if name in ("path", "file name"):
            vm.risks += 1
            return new_path(vm, word) if name == "path" else word
        kind = vm.library.lookup(f"builtins.{name}")
    if kind is None:
        return word
    if isinstance(kind, Instance):
        convert = partial(
            calls.call, vm, objects.get_attribute(vm, kind, "convert"), [word, UNKNOWN, UNKNOWN]
        )
    elif type(kind) is tuple or kind is vm.library.lookup("builtins.bool"):
        return UNKNOWN
    else:
        convert = partial(calls.call, vm, kind, [word])
    return _in_range(vm, handlers.converting(vm, convert, partial(fail, vm)), settings)


def _in_range(vm: Machine, value: Value, settings: Mapping[str, Value]) -> Value:
    low, high = settings.get("min"), settings.get("max")
    if type(value) not in (int, float):
        return value
    is_outside = (type(low) in (int, float) and value < low) or (type(high) in (int, float) and value > high)
    if is_outside and not is_set(vm, settings, "clamp"):
        raise UsageError
    return UNKNOWN if is_outside else value
