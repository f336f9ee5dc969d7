"""Models of `argparse`: a parser turns the words that an eval gives it into a namespace, or exits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final, NoReturn

from evalgap.entry_points.arguments import (
    UNLIMITED,
    Answered,
    Parameter,
    Reading,
    UsageError,
    check_choice,
    is_set,
    read,
    words_of,
)
from evalgap.interpreter.execution import calls, containers, handlers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, PathEnded
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.stdlib.commands import ANY_WORDS
from evalgap.interpreter.stdlib.records import NAMESPACE
from evalgap.interpreter.values import MISSING, OTHER_KEYS, UNKNOWN, Many, Text, Value, hidden, present
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, is_a

LIBRARY: Final = Library(steering={"ArgumentParser", "add_argument", "add_parser", "parse_args"})
PARSER: Final = LIBRARY.define("argparse:ArgumentParser")
_SUBPARSERS: Final = LibraryClass("_SubParsersAction")
_PARAMETERS: Final = hidden("parameters")
_DEFAULTS: Final = hidden("defaults")
_COUNTS: Final[dict[object, tuple[int, int]]] = {
    None: (1, 1),
    "?": (0, 1),
    "*": (0, UNLIMITED),
    "+": (1, UNLIMITED),
    "...": (0, UNLIMITED),
}
_SWITCHES: Final = ("store_true", "store_false", "store_const", "append_const", "count", "help", "version")
_EITHER_WAY: Final = External("argparse.BooleanOptionalAction")
_SUPPRESS: Final = "==SUPPRESS=="
LIBRARY.constant(_SUPPRESS, "argparse:SUPPRESS")
LIBRARY.constant("...", "argparse:REMAINDER")


@PARSER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    parameters: list[Value] = [Parameter("", ("-h", "--help"), 0, 0, answers=True)]
    parameters *= call.get(None, "add_help", default=True) is not False
    defaults: dict[Value, Value] = {}
    for parent in containers.items_of(vm, call.get(None, "parents", default=())):
        parameters += _parameters(vm, parent)
        defaults |= _defaults(vm, parent)
    reads_otherwise = call.kwargs.keys() & {"prefix_chars", "fromfile_prefix_chars", "argument_default"}
    vm.heap.write(call.this, _PARAMETERS, vm.new_list([*parameters, *(ANY_WORDS if reads_otherwise else ())]))
    vm.heap.write(call.this, _DEFAULTS, vm.new_dict(defaults))
    vm.heap.write(call.this, "exit_on_error", call.get(None, "exit_on_error", default=True))


def _parameters(vm: Machine, parser: Value) -> Sequence[Value]:
    """Anything in it but a `Parameter` stands for some that are not known."""
    return containers.items_of(vm, parser.vars.get(_PARAMETERS)) if is_a(parser, PARSER) else ANY_WORDS


def _defaults(vm: Machine, parser: Value) -> dict[Value, Value]:
    return dict(containers.pairs_of(vm, parser.vars.get(_DEFAULTS))) if is_a(parser, PARSER) else {}


def _add(vm: Machine, parser: Instance, parameter: Value) -> None:
    vm.heap.write(parser, _PARAMETERS, vm.new_list([*_parameters(vm, parser), parameter]))


PARSER.method("add_argument_group", "add_mutually_exclusive_group")(lambda vm, call: call.this)
PARSER.method("print_help", "print_usage")(nothing)


@PARSER.method("add_argument")
def _add_argument(vm: Machine, call: Call) -> Value:
    names, action, count = call.args, call.get(None, "action"), vm.plain(call.get(None, "nargs"))
    is_readable = names and all(type(each) is str for each in names) and not call.is_open
    if not is_readable or not (type(count) is int or count in _COUNTS):
        _add(vm, call.this, UNKNOWN)
        return UNKNOWN
    flags = tuple(each for each in names if each.startswith("-"))
    longest = next((each for each in flags if each.startswith("--")), names[0])
    name = call.get(None, "dest", default=longest.lstrip("-").replace("-", "_") if flags else longest)
    least, most = (count, count) if type(count) is int else _COUNTS[count]
    if action in _SWITCHES or action == _EITHER_WAY:
        least = most = 0
    if action == _EITHER_WAY:
        flags += tuple(f"--no-{each[2:]}" for each in flags if each.startswith("--"))
    is_required = is_set(vm, call.kwargs, "required") if flags else least > 0
    answers, takes_rest = action in ("help", "version"), count == "..."
    _add(
        vm, call.this, Parameter(str(name), flags, least, most, is_required, answers, takes_rest, call.kwargs)
    )
    return UNKNOWN


@LIBRARY.on_unmodelled.append
def _given_to_unknown_code(vm: Machine, callee: Value, call: Call) -> Value:
    """It may add parameters."""
    for each in (*call.args, *call.kwargs.values()):
        if is_a(each, PARSER):
            _add(vm, each, UNKNOWN)
    return MISSING


@PARSER.method("set_defaults")
def _set_defaults(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _DEFAULTS, vm.new_dict(_defaults(vm, call.this) | call.kwargs))


@PARSER.method("add_subparsers")
def _add_subparsers(vm: Machine, call: Call) -> Value:
    parsers, name = vm.new_dict({}), call.get(None, "dest", default="")
    settings, is_required = {"parsers": parsers}, is_set(vm, call.kwargs, "required")
    _add(vm, call.this, Parameter(str(name), (), 1, UNLIMITED, is_required, False, True, settings))
    # Whoever is handed the parser can reach its subcommands' functions.
    vm.heap.write(call.this, hidden("subparsers"), parsers)
    return vm.new_instance(
        _SUBPARSERS, choices=parsers, made_by=call.get(None, "parser_class", default=call.this.cls)
    )


@_SUBPARSERS.method("add_parser")
def _add_parser(vm: Machine, call: Call) -> Value:
    parser = calls.call(vm, call.this.vars["made_by"], [], call.kwargs)
    for name in (call.get(0, "name"), *containers.items_of(vm, call.get(None, "aliases", default=()))):
        containers.set_item(vm, call.this.vars["choices"], present(name), parser)
    return parser


def _refuse(vm: Machine, parser: Instance) -> NoReturn:
    """A subclass may have an `error` of its own."""
    if parser.vars.get("exit_on_error") is False:
        vm.maybe(lambda: vm.throw(vm.error("argparse.ArgumentError", Text())))
    calls.call_method(vm, parser, "error", [Text()])
    raise PathEnded


@PARSER.method("error")
def _error(vm: Machine, call: Call) -> NoReturn:
    streams.write(vm, None, call.args)
    streams.exit_with(vm, 2)


@PARSER.method("exit")
def _exit(vm: Machine, call: Call) -> Value:
    streams.write(vm, None, [call.get(1, "message", default="")])
    streams.exit_with(vm, call.get(0, "status", default=0))


def _parse_args(vm: Machine, call: Call, extra: Value = None) -> Value:
    if not vm.is_eval:
        return UNKNOWN
    given = call.get(1, "namespace")
    namespace = given if isinstance(given, Instance) else vm.new_instance(NAMESPACE)
    _parse(vm, call.this, words_of(vm, call.get(0, "args")), namespace, extra)
    return namespace


PARSER.method("parse_args", "parse_intermixed_args")(_parse_args)


@PARSER.method("parse_known_args", "parse_known_intermixed_args")
def _parse_known_args(vm: Machine, call: Call) -> Value:
    extra = vm.new_list(() if vm.is_eval else ANY_WORDS)
    return _parse_args(vm, call, extra), extra


def _parse(vm: Machine, parser: Value, words: Sequence[Value], namespace: Instance, extra: Value) -> None:
    """Fills the namespace. Words that are left over go to `extra`, or without it are an error."""
    declared, defaults = _parameters(vm, parser), _defaults(vm, parser)
    parameters = [each for each in map(present, declared) if type(each) is Parameter]
    is_whole = all(type(each) is Parameter for each in declared)
    try:
        reading = read(vm, parameters, words, extra is not None)
        values = {each: _value(vm, each, reading, defaults) for each in parameters}
    except Answered:
        streams.exit_with(vm, 0)
    except UsageError:
        if is_whole and not vm.lenient:
            _refuse(vm, parser)
        reading, values = Reading(is_open=True), dict.fromkeys(parameters, UNKNOWN)
    # Several parameters may fill one attribute: the first gives its default, and any that is used its value.
    unused = {each.name: values[each] for each in reversed(parameters) if each not in reading.uses}
    used = {each.name: values[each] for each in reading.uses}
    for name, value in (defaults | unused | used).items():
        if name and value != _SUPPRESS:
            vm.heap.write(namespace, name, present(value))
    if vm.heap.owns(namespace) and not (is_whole and is_a(parser, PARSER)):
        namespace.is_open = True
    if extra is not None:
        containers.extend(vm, extra, [*reading.extra, *(ANY_WORDS if reading.is_open else ())])
    for each in parameters:
        if "parsers" in each.settings:
            _enter_subcommand(vm, parser, each, reading, namespace, extra)


def _enter_subcommand(
    vm: Machine, outer: Value, parameter: Parameter, reading: Reading, namespace: Instance, extra: Value
) -> None:
    parsers = parameter.settings["parsers"]
    if parameter not in reading.uses and not reading.is_open:
        return
    chosen, *words = reading.uses[parameter][0][1] if parameter in reading.uses else [UNKNOWN, *ANY_WORDS]

    def enter(name: Value, parser: Value) -> None:
        vm.heap.write(namespace, parameter.name, UNKNOWN if name is OTHER_KEYS else name)
        vm.each(present(parser), lambda one: _parse(vm, one, words, namespace, extra))

    names = vm.choices(chosen)
    may_be_any = any(type(each) is not str for each in names)
    entries = [each for each in parsers.entries() if may_be_any or each[0] in (*names, OTHER_KEYS)]
    if not entries and not vm.lenient:
        _refuse(vm, outer)
    vm.fork([partial(enter, *each) for each in entries or [(chosen, UNKNOWN)]])


def _value(vm: Machine, parameter: Parameter, reading: Reading, defaults: Mapping[str, Value]) -> Value:
    settings, uses = parameter.settings, reading.uses.get(parameter, [])
    action = settings.get("action", "store")
    if "parsers" in settings or parameter.answers:
        return None if parameter.name and not parameter.answers else _SUPPRESS
    if not uses:
        return UNKNOWN if reading.is_open else _default(vm, parameter, defaults)
    if action in ("store_true", "store_false"):
        return action == "store_true"
    if action == _EITHER_WAY:
        return not uses[-1][0].startswith("--no-")
    given = [_taken(vm, parameter, words) for _, words in uses]
    before = _default(vm, parameter, defaults)
    if action in ("append", "append_const", "extend"):
        added = [x for each in given for x in containers.items_of(vm, each)] if action == "extend" else given
        return vm.new_list([*containers.items_of(vm, before or ()), *added])
    if action == "count":
        return len(uses) + (before or 0) if type(before or 0) is int else UNKNOWN
    return given[-1] if action in ("store", "store_const") else UNKNOWN


def _default(vm: Machine, parameter: Parameter, defaults: Mapping[str, Value]) -> Value:
    settings = parameter.settings
    action = settings.get("action")
    implied = action == "store_false" if action in ("store_true", "store_false") else None
    if not parameter.flags and parameter.most > 1:
        implied = vm.new_list(())
    default = defaults.get(parameter.name, settings.get("default", implied))
    is_text = isinstance(default, str | Text) and default != _SUPPRESS
    return _converted(vm, settings, default) if is_text else default


def _taken(vm: Machine, parameter: Parameter, words: list[Value]) -> Value:
    """What one use of a parameter gives."""
    settings = parameter.settings
    values = [each if type(each) is Many else _converted(vm, settings, each) for each in words]
    for value in values:
        check_choice(vm, present(value), settings.get("choices"))
    if settings.get("nargs") not in (None, "?"):
        return vm.new_list(values)
    return values[0] if values else settings.get("const")


def _converted(vm: Machine, settings: Mapping[str, Value], word: Value) -> Value:
    if (kind := settings.get("type")) is None:
        return word
    return handlers.converting(
        vm, lambda: calls.call(vm, kind, [word]), lambda why: _error(vm, Call([why], {}))
    )
