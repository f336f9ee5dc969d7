"""Models of what a running click or typer command uses: its context, its ways to exit, echoes and prompts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, NoReturn

from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.runtime import enter_context
from evalgap.interpreter.values import UNKNOWN, Text, Value, derived, hidden, present, tagged
from evalgap.interpreter.values.entities import Call, Function, Instance, LibraryClass, Native, is_a


def spellings(*names: str) -> list[str]:
    return [f"{package}:{name}" for name in names for package in ("click", "rich_click")]


def _with_typer(*names: str) -> list[str]:
    return [*spellings(*names), *(f"typer:{name}" for name in names)]


LIBRARY: Final = Library()
CONTEXT: Final = LIBRARY.define(*_with_typer("Context"))
CURRENT: Final = hidden("click context")
_ON_CLOSE: Final = hidden("on close")
_RUNTIME_ERROR: Final = LibraryClass("RuntimeError", is_closed=True)
_EXIT: Final = LIBRARY.define(*_with_typer("Exit"), base=_RUNTIME_ERROR, is_closed=True)
_ABORT: Final = LIBRARY.define(*_with_typer("Abort"), base=_RUNTIME_ERROR, is_closed=True)
_ERROR: Final = LIBRARY.define(*spellings("ClickException"), is_closed=True)
_USAGE: Final = LIBRARY.define(*spellings("UsageError"), base=_ERROR, is_closed=True)
LIBRARY.define(*_with_typer("BadParameter"), base=_USAGE, is_closed=True)

_EXIT.method("__init__")(
    lambda vm, call: vm.heap.write(call.this, "exit_code", call.get(0, "code", default=0))
)
_ERROR.method("__init__")(lambda vm, call: vm.heap.write(call.this, "message", call.get(0, "message")))
_ERROR.method("format_message", "__str__")(lambda vm, call: call.this.vars.get("message", Text()))
_ERROR.getter("exit_code")(lambda vm, this: 1)
_USAGE.getter("exit_code")(lambda vm, this: 2)


def fail(vm: Machine, message: Value) -> NoReturn:
    vm.throw(vm.new_instance(_USAGE, message=message))


def leave(vm: Machine, code: Value) -> NoReturn:
    vm.throw(vm.new_instance(_EXIT, exit_code=code))


def handle(vm: Machine, is_standalone: bool, raised: Value) -> Value:
    """What a command's `main` makes of an exception."""

    def one(error: Value) -> Value:
        if is_a(error, _EXIT) and not is_standalone:
            return error.vars.get("exit_code")
        if is_standalone and is_a(error, _ERROR):
            streams.write(vm, None, [objects.get_attribute(vm, error, "message")])
        if is_standalone and (is_a(error, _ERROR) or is_a(error, _EXIT)):
            streams.exit_with(vm, objects.get_attribute(vm, error, "exit_code"))
        if is_standalone and is_a(error, _ABORT):
            streams.exit_with(vm, 1)
        return vm.throw(error)

    start = len(vm.jumps)
    try:
        return vm.each(raised, one)
    finally:
        if len(marks := vm.live(raised)) == 1:
            for jump in vm.jumps[start:]:
                jump.value = tagged(jump.value, marks[0][0])


def new_context(vm: Machine, command: Instance, parent: Value, settings: Mapping[Value, Value]) -> Instance:
    state: dict[Value, Value] = {"obj": None, "invoked_subcommand": None, "resilient_parsing": False}
    state |= {"command": command, "parent": parent, "info_name": command.vars.get("name")}
    state |= {
        _ON_CLOSE: vm.new_list(()),
        "meta": parent.vars.get("meta", UNKNOWN) if parent else vm.new_dict({}),
    }
    return vm.heap.new(Instance(CONTEXT, {**state, **settings}))


def close(vm: Machine, context: Instance) -> None:
    for callback in reversed(containers.items_of(vm, context.vars[_ON_CLOSE])):
        calls.call(vm, present(callback), [])


def current_context(vm: Machine) -> Value:
    found = vm.patched.vars.get(CURRENT)
    return found if is_a(found, CONTEXT) else UNKNOWN


LIBRARY.function(*_with_typer("get_current_context"))(lambda vm, call: current_context(vm))


@CONTEXT.method("call_on_close")
def _call_on_close(vm: Machine, call: Call) -> Value:
    if _ON_CLOSE in call.this.vars:
        containers.extend(vm, call.this.vars[_ON_CLOSE], call.args[:1])
    return call.get(0)


CONTEXT.method("with_resource")(enter_context)
CONTEXT.method("exit")(lambda vm, call: leave(vm, call.get(0, "code", default=0)))
CONTEXT.method("fail")(lambda vm, call: fail(vm, call.get(0, "message")))
CONTEXT.method("abort")(lambda vm, call: vm.throw(vm.new_instance(_ABORT)))
CONTEXT.method("get_help", "get_usage")(lambda vm, call: Text())
CONTEXT.method("get_parameter_source")(lambda vm, call: UNKNOWN)


@CONTEXT.method("find_root")
def _find_root(vm: Machine, call: Call) -> Value:
    context = call.this
    while is_a(context.vars.get("parent"), CONTEXT):
        context = context.vars["parent"]
    return context


@CONTEXT.method("find_object")
def _find_object(vm: Machine, call: Call) -> Value:
    context = call.this
    while is_a(context, CONTEXT):
        found = context.vars.get("obj")
        if logic.truth(vm, kinds.instance_test(vm, found, call.get(0))) is not False:
            return found
        context = context.vars.get("parent")
    return None


@CONTEXT.method("ensure_object")
def _ensure_object(vm: Machine, call: Call) -> Value:
    if (found := _find_object(vm, call)) is None:
        vm.heap.write(call.this, "obj", found := calls.call(vm, call.get(0), []))
    return found


@CONTEXT.method("invoke")
def _invoke(vm: Machine, call: Call) -> Value:
    target = call.get(0)
    is_command = isinstance(target, Instance) and "callback" in target.vars
    # A command's other parameters take their defaults, which its function need not have.
    given = Call(call.args[1:], call.kwargs, is_open=call.is_open or is_command)
    return calls.invoke(vm, target.vars["callback"] if is_command else target, given)


@CONTEXT.method("forward")
def _forward(vm: Machine, call: Call) -> Value:
    given = Call(call.args, {})
    expressions.spread_keywords(vm, call.this.vars.get("params"), given)
    given.kwargs |= call.kwargs
    return _invoke(vm, given)


def _passing(first: Callable[[Machine, Value], Value], vm: Machine, call: Call) -> Value:
    """A decorator by which a function is given something of the current context as its first argument."""
    target = call.get(0)
    if type(target) is not Function:
        return target

    def model(vm: Machine, inner: Call) -> Value:
        arguments = [first(vm, current_context(vm)), *inner.args]
        return calls.invoke(vm, target, Call(arguments, inner.kwargs, is_open=inner.is_open))

    wrapper = vm.heap.new(Function(target.definition, target.closure))
    wrapper.model = model
    vm.heap.write(wrapper, "__wrapped__", target)
    return wrapper


LIBRARY.function(*spellings("pass_context"))(partial(_passing, lambda vm, context: context))
LIBRARY.function(*spellings("pass_obj"))(
    partial(_passing, lambda vm, context: objects.get_attribute(vm, context, "obj"))
)


@LIBRARY.function(*spellings("make_pass_decorator"))
def _make_pass_decorator(vm: Machine, call: Call) -> Value:
    method = "ensure_object" if call.get(1, "ensure") else "find_object"

    def found(vm: Machine, context: Value) -> Value:
        return calls.call_method(vm, context, method, [call.get(0, "object_type")])

    return Native(partial(_passing, found))


@LIBRARY.function(*_with_typer("echo", "secho", "echo_via_pager"))
def _echo(vm: Machine, call: Call) -> Value:
    streams.write(vm, call.get(1, "file"), [call.get(0, "message", default="")])


LIBRARY.function(*_with_typer("style", "unstyle"))(lambda vm, call: streams.loosely(vm, call.get(0, "text")))


@LIBRARY.function(*_with_typer("prompt"))
def _prompt(vm: Machine, call: Call) -> Value:
    typed, default = streams.read_line(vm), call.get(1, "default")
    if typed == "" and default is not None:
        return default
    is_plain = "type" not in call.kwargs and isinstance(default, str | None)
    return typed if is_plain else derived(typed)


@LIBRARY.function(*_with_typer("confirm"))
def _confirm(vm: Machine, call: Call) -> Value:
    answers = {"y": True, "yes": True, "n": False, "no": False, "": call.get(1, "default", default=False)}
    typed = streams.read_line(vm)
    agreed = answers.get(typed.strip().lower(), UNKNOWN) if type(typed) is str else UNKNOWN
    if not call.get(2, "abort"):
        return agreed
    return logic.decide(vm, agreed, lambda: True, lambda: vm.throw(vm.new_instance(_ABORT)))
