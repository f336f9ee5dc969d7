"""Models of click's commands and groups: a command line is followed into the command that it names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.arguments import (
    UNLIMITED,
    Answered,
    Parameter,
    Reading,
    UsageError,
    is_set,
    read,
    words_of,
)
from evalgap.entry_points.click import runtime
from evalgap.entry_points.click.parameters import DECLARED, declared_on, value_of
from evalgap.entry_points.click.runtime import CONTEXT, CURRENT, fail, spellings
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, expressions, handlers, objects, stores
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.commands import ANY_WORDS
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Text,
    Unknown,
    Value,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Instance,
    LibraryClass,
    Native,
    class_attribute,
    is_a,
    lineage_of,
    unwrapped,
)

LIBRARY: Final = Library(steering={"get_command"})
COMMAND: Final = LIBRARY.define(*spellings("Command", "RichCommand"), "typer:TyperCommand")
GROUP: Final = LIBRARY.define(
    *spellings("Group", "MultiCommand", "RichGroup"), "typer:TyperGroup", base=COMMAND
)
PARAMETERS: Final = hidden("parameters")
"""A command's method that lists them. Anything in the list but a `Parameter` stands for unknown ones."""
AS_COMMAND: Final = hidden("as command")
"""A method that gives the command which running an object runs."""
LISTS_COMMANDS: Final = hidden("commands")
"""On a group whose commands are kept elsewhere, a function that gives them."""
_READS_OTHERWISE: Final = ("main", "make_context", "parse_args", "resolve_command", "get_params")
_INHERITED: Final = ("obj", "default_map", "auto_envvar_prefix", "help_option_names")
_SUFFIX: Final = re.compile(r"-(command|cmd|group|grp)$")


@COMMAND.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    state = {"callback": None} | call.kwargs | {"name": call.get(0, "name"), "commands": vm.new_dict({})}
    for name, value in state.items():
        vm.heap.write(call.this, name, value)
    for command in containers.items_of(vm, call.get(None, "commands", default=())):
        is_name = type(command) is str
        given = [containers.get_item(vm, call.kwargs["commands"], command), command] if is_name else [command]
        _add_command(vm, Call([present(each) for each in given], {}, call.this))


@COMMAND.method(PARAMETERS)
def _parameters(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    listed = containers.items_of(vm, state.get("params") or ())
    return (*listed, *declared_on(state.get("callback")), *state.get(DECLARED, ()))


COMMAND.method(AS_COMMAND)(lambda vm, call: call.this)


def _making(base: LibraryClass, vm: Machine, call: Call) -> Value:
    """`@command`, `@group`, and a group's methods of those names."""
    is_bare = unwrapped(call.get(0)) is not None

    def decorate(vm: Machine, inner: Call) -> Value:
        function, name = inner.get(0), None if is_bare else call.get(0, "name")
        names = [name]
        if name is None and type(own := objects.get_attribute(vm, function, "__name__")) is str:
            # Since version 8.2 the name loses a suffix such as `_command`.
            names = [_SUFFIX.sub("", whole := own.lower().replace("_", "-")), whole]
        settings = {key: value for key, value in call.kwargs.items() if key not in ("name", "cls")}
        command = new_command(
            vm, base, call.get(1, "cls"), {**settings, "name": names[0], "callback": function}
        )
        for each in names if call.this else ():
            _add_command(vm, Call([command, each], {}, call.this))
        vm.heap.write(command, "aliases", (*names, *containers.items_of(vm, settings.get("aliases", ()))))
        return command

    return decorate(vm, call) if is_bare else Native(decorate)


def new_command(vm: Machine, base: LibraryClass, cls: Value, settings: dict[str, Value]) -> Instance:
    """A command of the class that the code asks for. If that has no model, it may accept anything."""
    is_modelled = any(each is COMMAND for each in lineage_of(cls))
    command: Instance = calls.call(vm, cls if is_modelled else base, [], settings)
    if cls is not None and not is_modelled:
        vm.heap.write(command, DECLARED, ANY_WORDS)
    return command


for _name, _base in (("command", COMMAND), ("group", GROUP)):
    LIBRARY.function(*spellings(_name))(partial(_making, _base))
    GROUP.method(_name)(partial(_making, _base))


@GROUP.method("add_command")
def _add_command(vm: Machine, call: Call) -> Value:
    command, name = call.get(0, "cmd"), call.get(1, "name")
    own = command.vars.get("aliases", [command.vars.get("name")]) if is_a(command, COMMAND) else [UNKNOWN]
    for each in own if name is None else [name]:
        containers.set_item(vm, call.this.vars.get("commands"), present(each), command)


GROUP.getter("commands")(lambda vm, this: calls.call(vm, this.vars.get(LISTS_COMMANDS, UNKNOWN), []))


@GROUP.method("get_command")
def _get_command(vm: Machine, call: Call) -> Value:
    commands = objects.get_attribute(vm, call.this, "commands")
    return calls.call_method(vm, commands, "get", [call.get(1, "cmd_name")])


@GROUP.method("result_callback")
def _result_callback(vm: Machine, call: Call) -> Value:
    def keep(vm: Machine, inner: Call) -> Value:
        vm.heap.write(call.this, "_result_callback", inner.get(0))
        return inner.get(0)

    return Native(keep)


@COMMAND.method("main", "__call__")
def main(vm: Machine, call: Call) -> Value:
    if not vm.is_eval:
        return UNKNOWN
    settings = {key: value for key, value in call.kwargs.items() if key in ("obj", "default_map")}
    run = partial(_run, vm, call.this, words_of(vm, call.get(0, "args")), None, settings)
    is_standalone = call.get(None, "standalone_mode") is not False
    result = handlers.converting(vm, run, partial(runtime.handle, vm, is_standalone))
    return streams.exit_with(vm, 0) if is_standalone else result


def _run(
    vm: Machine, thing: Value, words: Sequence[Value], parent: Value, settings: Mapping[str, Value]
) -> Value:
    """Reads a command's arguments, and invokes it."""
    parent = parent if is_a(parent, CONTEXT) else None
    if not is_a(thing, COMMAND):
        return calls.call_method(vm, thing, "main", [vm.new_list(words)])
    command = calls.call_method(vm, thing, AS_COMMAND)
    inherited = {key: parent.vars.get(key) for key in _INHERITED} if parent else {}
    own = dict(containers.pairs_of(vm, command.vars.get("context_settings")))
    context = runtime.new_context(vm, command, parent, {**inherited, **own, **settings})
    result = vm.new_list(())

    def within() -> None:
        _read_into(vm, context, command, words)
        containers.extend(vm, result, [calls.call_method(vm, command, "invoke", [context])])

    streams.replacing(
        vm, {CURRENT: context}, partial(handlers.protect, vm, within, partial(runtime.close, vm, context))
    )
    return join([present(each) for each in result.items])


def _is_customised(command: Instance) -> bool:
    """Whether it may accept a command line that its known parameters and subcommands do not."""
    overrides = any(class_attribute(command.cls, name) is not MISSING for name in _READS_OTHERWISE)
    return overrides or DECLARED in command.vars


def _read_into(vm: Machine, context: Instance, command: Instance, words: Sequence[Value]) -> None:
    declared = calls.call_method(vm, command, PARAMETERS)
    parameters = [each for each in map(present, declared) if type(each) is Parameter]
    is_whole = len(parameters) == len(declared) and not _is_customised(command)
    state = context.vars
    asking = containers.items_of(vm, state.get("help_option_names") or ("--help",))
    help = Parameter("", tuple(each for each in asking if type(each) is str), 0, 0, answers=True)
    rest = Parameter("", (), 0, UNLIMITED, takes_rest=is_a(command, GROUP))
    passes_on = is_set(vm, state, "ignore_unknown_options")
    takes_more = rest.takes_rest or is_set(vm, state, "allow_extra_args")
    try:
        if not words and is_set(vm, command.vars, "no_args_is_help"):
            raise UsageError
        # An option that ends the program is seen to before anything is found missing.
        eager = [each for each in parameters if is_set(vm, each.settings, "is_eager") and each.flags]
        for each in eager:
            if flag := next((flag for flag in each.flags if flag in words and not each.most), None):
                value_of(vm, context, each, Reading({each: [(flag, [])]}))
        reading = read(vm, [help, *parameters, *([rest] if takes_more else [])], words, passes_on)
        values: dict[Value, Value] = {}
        # Of the options that fill one parameter, a given one wins, or else one with a default.
        for each in sorted(parameters, key=lambda each: (each in reading.uses, "default" in each.settings)):
            if not each.answers:
                value = value_of(vm, context, each, reading)
                values |= {each.name: value} if each.settings.get("expose_value") is not False else {}
    except Answered:
        runtime.leave(vm, 0)
    except UsageError:
        if is_whole and not vm.lenient:
            fail(vm, Text())
        reading, values = Reading(is_open=True), {each.name: UNKNOWN for each in parameters if each.name}
    left = [word for _, given in reading.uses.get(rest, ()) for word in given]
    is_partly_known = len(parameters) < len(declared)
    vm.heap.write(
        context, "params", vm.new_dict(values | {OTHER_KEYS: Many(UNKNOWN)} if is_partly_known else values)
    )
    vm.heap.write(
        context, "args", vm.new_list([*left, *reading.extra, *(ANY_WORDS if reading.is_open else ())])
    )


@COMMAND.method("invoke")
def _invoke(vm: Machine, call: Call) -> Value:
    if (callback := call.this.vars.get("callback")) is None:
        return None
    given = Call([], {})
    expressions.spread_keywords(vm, objects.get_attribute(vm, call.get(0, "ctx"), "params"), given)
    return calls.invoke(vm, callback, given)


@GROUP.method("invoke")
def _invoke_group(vm: Machine, call: Call) -> Value:
    group, context = call.this, call.get(0, "ctx")
    words = list(containers.items_of(vm, objects.get_attribute(vm, context, "args")))
    runs_alone = logic.truth(vm, group.vars.get("invoke_without_command")) is not False
    if not words:
        return _invoke(vm, call) if runs_alone else fail(vm, "Missing command.")
    name, rest = (UNKNOWN, words) if type(words[0]) is Many else (words[0], words[1:])

    def enter(command: Value) -> Value:
        if command is None:
            fail(vm, Text(("No such command", None)))
        stores.set_attribute(vm, context, "invoked_subcommand", Text() if type(name) is Unknown else name)
        _invoke(vm, call)
        result = _run(vm, command, rest, context, {})
        after = group.vars.get("_result_callback") or group.vars.get("result_callback")
        return calls.invoke(vm, after, Call([result], {}, is_open=True)) if after else result

    found = _subcommand(vm, group, context, name)
    if is_set(vm, group.vars, "chain"):
        # Where one command's words end is not worked out.
        rest = list(ANY_WORDS)
        found = _subcommand(
            vm, group, context, join([each for each in words if type(each) is not Many] or [name])
        )
    arms = [partial(vm.each, found, enter)]
    return vm.fork([*arms, partial(_invoke, vm, call)] if runs_alone and type(words[0]) is Many else arms)


def _subcommand(vm: Machine, group: Instance, context: Value, name: Value) -> Value:
    def named(name: Value) -> Value:
        return calls.call_method(vm, group, "get_command", [context, name])

    found = named(name)
    if vm.plain(found) is None and (vm.lenient or _is_customised(group)):
        return named(UNKNOWN)
    return found
