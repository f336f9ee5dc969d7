"""Models of typer, whose applications are click's commands, declared by their functions' signatures."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Final

from evalgap.entry_points.click import commands as click
from evalgap.entry_points.click.parameters import CHOICE, new_argument, new_option
from evalgap.entry_points.click.runtime import CONTEXT, current_context
from evalgap.index.source import last_name
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.execution.annotations import alias_of, type_arguments
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Map, Seq, Unknown, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    Native,
    Partial,
    Scope,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library()
APP: Final = LIBRARY.define("typer:Typer", base=click.COMMAND)
_INFO: Final = LibraryClass("ParameterInfo")
_ENTRY: Final = LibraryClass("CommandInfo", base=click.COMMAND)
_ENTRIES: Final = hidden("entries")
_CALLBACK: Final = hidden("callback settings")
_LISTS: Final = ("list", "List", "Sequence")
MAX_ALIASES: Final = 8


@APP.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "info", vm.new_dict(dict(call.kwargs)))
    vm.heap.write(call.this, _ENTRIES, vm.new_list(()))


def _register(vm: Machine, app: Instance, target: Value, name: Value, call: Call) -> None:
    entry = vm.new_instance(_ENTRY, target=target, name=name, settings=vm.new_dict(dict(call.kwargs)))
    if type(entries := app.vars.get(_ENTRIES)) is Seq:
        containers.extend(vm, entries, [entry])


@APP.method("command")
def _command(vm: Machine, call: Call) -> Value:
    def decorate(vm: Machine, inner: Call) -> Value:
        _register(vm, call.this, inner.get(0), call.get(0, "name") or _name_of(vm, inner.get(0)), call)
        return inner.get(0)

    return Native(decorate)


def _name_of(vm: Machine, function: Value) -> Value:
    name = objects.get_attribute(vm, function, "__name__")
    return name.lower().replace("_", "-") if type(name) is str else UNKNOWN


@APP.method("callback")
def _callback(vm: Machine, call: Call) -> Value:
    def decorate(vm: Machine, inner: Call) -> Value:
        vm.heap.write(call.this, _CALLBACK, vm.new_dict(call.kwargs | {"callback": inner.get(0)}))
        return inner.get(0)

    return Native(decorate)


@APP.method("add_typer")
def _add_typer(vm: Machine, call: Call) -> Value:
    _register(vm, call.this, call.get(0, "typer_instance"), call.get(None, "name"), call)


@LIBRARY.function("typer:run")
def _run(vm: Machine, call: Call) -> Value:
    return click.main(vm, Call([], {}, vm.new_instance(_ENTRY, target=call.get(0, "function"))))


LIBRARY.function("typer:get_command", "typer:get_group")(lambda vm, call: call.get(0))


def _settings(vm: Machine, app: Instance) -> dict[str, Value]:
    pairs = (pair for key in ("info", _CALLBACK) for pair in containers.pairs_of(vm, app.vars.get(key)))
    return {key: present(value) for key, value in pairs if type(key) is str}


def _entries(vm: Machine, app: Instance) -> list[Value]:
    return [present(each) for each in containers.items_of(vm, app.vars.get(_ENTRIES))]


@APP.method(click.AS_COMMAND)
def _app_as_command(vm: Machine, call: Call) -> Value:
    app = call.this
    entries, settings = _entries(vm, app), _settings(vm, app)
    is_alone = len(entries) == 1 and is_a(entries[0], _ENTRY) and unwrapped(entries[0].vars["target"])
    if is_alone and "callback" not in settings:
        return _entry_as_command(vm, Call([], settings, entries[0]))
    return _group(vm, app, settings)


@_ENTRY.method(click.AS_COMMAND)
def _entry_as_command(vm: Machine, call: Call) -> Value:
    target = call.this.vars["target"]
    own = dict(containers.pairs_of(vm, call.this.vars.get("settings")))
    if is_a(target, APP):
        return _group(vm, target, _settings(vm, target) | own)
    inherited = {key: value for key, value in call.kwargs.items() if key == "context_settings"}
    return _built(vm, click.COMMAND, inherited | own | {"callback": target})


def _group(vm: Machine, app: Instance, settings: Mapping[str, Value]) -> Instance:
    group = _built(vm, click.GROUP, settings)
    # Modules that add commands may be loaded later still.
    vm.heap.write(group, "commands", MISSING)
    vm.heap.write(group, click.LISTS_COMMANDS, Native(lambda vm, _: _commands(vm, app, [app])))
    return group


def _commands(vm: Machine, app: Instance, around: list[Instance]) -> Map:
    commands = vm.new_dict({})
    for entry in _entries(vm, app):
        name, target = (objects.get_attribute(vm, entry, each) for each in ("name", "target"))
        if name is None and is_a(target, APP):
            settings = _settings(vm, target)
            if (name := settings.get("name")) is None and target not in around:
                containers.update(vm, commands, _commands(vm, target, [*around, target]).entries())
                # Before version 0.14, a group with no name took its callback's.
                name = _name_of(vm, settings["callback"]) if "callback" in settings else ""
        containers.set_item(vm, commands, UNKNOWN if name is None else name, entry)
    return commands


def _built(vm: Machine, base: LibraryClass, settings: Mapping[str, Value]) -> Instance:
    """The click command for a function."""
    callback, parameters, contexts = settings.get("callback"), list[Value](), list[str]()
    if function := unwrapped(callback):
        definition, scope = function.definition, function.closure
        vm.dependencies.add(definition.dependency)
        for each in definition.parameters[len(callback.args) if type(callback) is Partial else 0 :]:
            kinds = list(_parts(vm, each.annotation, scope, MAX_ALIASES))
            if any(kind is CONTEXT for kind in kinds):
                contexts.append(each.arg)
            else:
                parameters.append(_parameter(vm, each.arg, kinds, definition.defaults.get(each.arg), scope))
    elif callback is not None:
        parameters.append(UNKNOWN)

    def run(vm: Machine, call: Call) -> Value:
        given = call.kwargs | dict.fromkeys(contexts, current_context(vm))
        return calls.invoke(vm, call.this, Call([], given, is_open=call.is_open))

    own = {"callback": callback and Native(run, callback), "params": tuple(parameters)}
    rest = {key: value for key, value in settings.items() if key != "cls"}
    return click.new_command(vm, base, settings.get("cls"), rest | own)


def _parts(vm: Machine, node: ast.expr | None, scope: Scope, depth: int) -> Iterator[Value]:
    """What an annotation is made of: types, the words "list" and "tuple", and what `Annotated` holds."""
    if isinstance(node, ast.Constant):
        yield from [UNKNOWN] if type(node.value) is str else []
    elif isinstance(node, ast.BinOp):
        yield from (part for side in (node.left, node.right) for part in _parts(vm, side, scope, depth))
    elif isinstance(node, ast.Subscript):
        name, inner = last_name(node), type_arguments(node)
        if name == "Literal":
            yield calls.call(vm, CHOICE, [tuple(expressions.evaluate(vm, x, scope) for x in inner)])
        elif name in ("Annotated", "Optional", "Union", *_LISTS):
            yield from ["list"] if name in _LISTS else []
            yield from (part for each in inner for part in _parts(vm, each, scope, depth))
        else:
            yield UNKNOWN
    elif node and depth and (alias := alias_of(vm, node, scope)) and type(alias.node) is not ast.Call:
        yield from _parts(vm, *alias, depth - 1)
    elif node is not None:
        yield expressions.evaluate(vm, node, scope)


def _info(is_option: bool, vm: Machine, call: Call) -> Value:
    is_required = isinstance(vm.node, ast.Call) and any(
        isinstance(each, ast.Constant) and each.value is ...
        for each in (*vm.node.args[:1], *(each.value for each in vm.node.keywords if each.arg == "default"))
    )
    settings = {key: value for key, value in call.kwargs.items() if key != "default" or not is_required}
    given = Call([MISSING, *call.args[1:]] if is_required and call.args else call.args, settings)
    return vm.new_instance(_INFO, is_option=is_option, given=given)


LIBRARY.function("typer:Option")(lambda vm, call: _info(True, vm, call))
LIBRARY.function("typer:Argument")(lambda vm, call: _info(False, vm, call))


def _parameter(vm: Machine, name: str, parts: list[Value], written: ast.expr | None, scope: Scope) -> Value:
    is_absent = written is None or (isinstance(written, ast.Constant) and written.value is ...)
    default: Value = MISSING if is_absent or not written else expressions.evaluate(vm, written, scope)
    info: Value = (
        default if is_a(default, _INFO) else next((each for each in parts if is_a(each, _INFO)), None)
    )
    given: Call = info.vars["given"] if info else Call([], {})
    flags = given.args
    if info is default:
        default, flags = given.get(0, "default", default=MISSING), given.args[1:]
    kind = next((each for each in parts if each != "list" and each is not info), None)
    if type(kind) is Unknown or (type(default) is Unknown and not info):
        return UNKNOWN
    settings = {"signature": Native(_call_back), **given.kwargs}
    default = settings.get("default_factory", default)
    settings |= {"required": True} if default is MISSING else {"default": default, "required": False}
    is_switch = kind is vm.library.lookup("builtins.bool") or (kind is None and type(default) is bool)
    is_own_class = type(kind) is Class and "parser" not in settings
    settings["type"] = settings.get("parser") or settings.get("click_type") or kind
    if is_own_class and settings.get("case_sensitive") is False:
        settings["type"] = UNKNOWN
    if not (info.vars["is_option"] if info else default is not MISSING):
        return new_argument(vm, [name], settings | ({"nargs": -1} if "list" in parts else {}))
    word = name.replace("_", "-")
    flags = [each for each in flags if each is not MISSING]
    flags = flags or [f"--{word}/--no-{word}" if is_switch else f"--{word}"]
    return new_option(vm, [name, *flags], settings | {"is_flag": is_switch, "multiple": "list" in parts})


def _call_back(vm: Machine, call: Call) -> Value:
    """A parameter's callback takes what its annotations ask for, and the value."""
    callback, context, value = call.args
    if not (function := unwrapped(callback)):
        return calls.call(vm, callback, [value])
    vm.dependencies.add(function.definition.dependency)
    parameters = function.definition.parameters
    asked = [last_name(each.annotation) if each.annotation else each.arg for each in parameters]
    known = {"Context": context, "ctx": context, "CallbackParam": UNKNOWN, "param": UNKNOWN}
    return calls.call(vm, callback, [known.get(each, value) for each in asked])
