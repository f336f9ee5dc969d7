"""Models of a program's dealings with its terminal: what it prints, what it reads, and how it exits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Final, NoReturn

from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import assertions, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.values import (
    ITEMS,
    MISSING,
    UNKNOWN,
    Many,
    Seq,
    Text,
    Unknown,
    Value,
    hidden,
    join,
    present,
    tagged,
    text,
)
from evalgap.interpreter.values.entities import Call, External, Instance, Manager, is_a
from evalgap.interpreter.visits import Check

LIBRARY: Final = Library(is_harmless=True)
BUFFER: Final = LIBRARY.define("io:StringIO")
STDOUT: Final = "sys.stdout"
STDERR: Final = "sys.stderr"
ARGV: Final = "sys.argv"
MAX_PIECES: Final = 60
_PIECES: Final = hidden("pieces")
_TYPED: Final = hidden("typed lines")
_SYSTEM_EXIT: Final = External("builtins.SystemExit")


def new_buffer(vm: Machine) -> Instance:
    return vm.new_instance(BUFFER, **{_PIECES: vm.new_list(())})


def capture(vm: Machine) -> Instance:
    """Has all that is printed from here on go to one buffer. A passing eval looks in the right stream."""
    buffer = new_buffer(vm)
    for name in (STDOUT, STDERR):
        vm.heap.write(vm.patched, name, buffer)
    return buffer


def is_captured(vm: Machine) -> bool:
    return is_a(vm.patched.vars.get(STDOUT), BUFFER)


def drain(vm: Machine, buffer: Instance) -> Instance:
    """Moves what a buffer holds to a new one."""
    drained = vm.new_instance(BUFFER, **buffer.vars)
    vm.heap.write(buffer, _PIECES, vm.new_list(()))
    return drained


@BUFFER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _PIECES, vm.new_list(call.args[:1]))


def write(vm: Machine, stream: Value, values: Iterable[Value]) -> None:
    """Writes to a stream, or with None to standard output. Only a buffer keeps anything."""
    for target in vm.choices(vm.patched.vars.get(STDOUT) if stream is None else stream):
        if is_a(target, BUFFER) and type(pieces := target.vars.get(_PIECES)) is Seq:
            written = [objects.to_text(vm, each) for each in values]
            vm.heap.write(pieces, ITEMS, (*pieces.items, *written)[-MAX_PIECES:])


@LIBRARY.function("builtins:print")
def _print(vm: Machine, call: Call) -> Value:
    write(vm, call.get(None, "file"), call.args)


@LIBRARY.function("pprint:pprint", "pprint:pp")
def _pretty_print(vm: Machine, call: Call) -> Value:
    write(vm, call.get(1, "stream"), (loosely(vm, each) for each in call.args[:1]))


def loosely(vm: Machine, value: Value) -> Value:
    """A value as text whose layout is not known."""
    return vm.lift(lambda case: text.concat([UNKNOWN, case, UNKNOWN]), objects.to_text(vm, value))


BUFFER.method("write")(lambda vm, call: write(vm, call.this, call.args[:1]))
BUFFER.method("flush")(nothing)


def contents(vm: Machine, buffer: Value) -> Value:
    """What a buffer holds, as a choice of its pieces. Each stays marked by the exits that it came from.

    Code that was not followed may have written to it too, so the whole text is never known.
    """
    held = buffer.vars.get(_PIECES) if isinstance(buffer, Instance) else None
    pieces = [case for item in (held.items if type(held) is Seq else ()) for case in vm.live(present(item))]
    marked = [(guard, piece) for guard, piece in pieces if guard or _stands_alone(piece)]
    rest = text.concat(_among_text(piece) for guard, piece in pieces if not guard)
    if not vm.inside_unit:
        for guard, _ in marked:
            for exit in guard:
                exit.is_among_output = True
        # What is printed may depend on any result, in ways that leave no mark.
        for visit in vm.visits:
            assertions.credit_effects(visit, Check.LOOSE)
    return join([Text(), _among_text(rest), *(tagged(_among_text(piece), guard) for guard, piece in marked)])


def _stands_alone(piece: Value) -> bool:
    """Whether it is more than its words: JSON that may be decoded again, or an account of an agent's run."""
    return type(piece) is text.Encoded or (type(piece) is Unknown and piece.run is not None)


def _among_text(piece: Value) -> Value:
    return piece if _stands_alone(piece) else text.concat([UNKNOWN, piece, UNKNOWN])


BUFFER.method("getvalue", "read")(lambda vm, call: contents(vm, call.this))


def replacing(vm: Machine, state: Mapping[Any, Value], action: Callable[[], Value]) -> None:
    """Runs an action while some names of the library have other values."""
    before = {name: vm.patched.vars.get(name, MISSING) for name in state}

    def put(values: Mapping[Any, Value]) -> None:
        for name, value in values.items():
            vm.heap.write(vm.patched, name, value)

    put(state)
    handlers.protect(vm, action, partial(put, before))


def _redirect(name: str, vm: Machine, call: Call) -> Value:
    target = call.get(0, "new_target")
    return Manager(lambda block: replacing(vm, {name: target}, partial(block, target)))


LIBRARY.function("contextlib:redirect_stdout")(partial(_redirect, STDOUT))
LIBRARY.function("contextlib:redirect_stderr")(partial(_redirect, STDERR))


def terminal(vm: Machine, buffer: Instance, typed: Value) -> dict[str, Value]:
    """For `replacing`: a program prints to this buffer, and reads this text."""
    lines = vm.new_list(typed.splitlines()) if type(typed := vm.plain(typed)) is str else None
    return {STDOUT: buffer, STDERR: buffer, _TYPED: lines}


def read_line(vm: Machine) -> Value:
    lines = vm.patched.vars.get(_TYPED)
    vm.risks += 1
    # A call that was not followed may have taken a line.
    if type(lines) is not Seq or not lines.items or type(lines.items[0]) is Many or vm.abandoned:
        return Text()
    first, *rest = lines.items
    vm.heap.write(lines, ITEMS, tuple(rest))
    return first


def exit_with(vm: Machine, code: Value) -> NoReturn:
    vm.throw(vm.lift(lambda case: vm.new_instance(_SYSTEM_EXIT, args=(case,), code=case), code))


def exit_status(
    vm: Machine, program: Callable[[], Value], lets_errors_through: bool = False
) -> tuple[Value, Value]:
    """Runs a program to its end. Returns its exit status, and the exception that made it fail, if any."""
    start, risks = len(vm.jumps), vm.risks
    ends = [(version, 0) for version, _ in vm.attempt(program)]
    raised, errors = vm.take(start, JumpKind.RAISE), list[Value]([None] * len(ends))
    if lets_errors_through:
        raised, escaped = handlers.sort_out(vm, raised, _SYSTEM_EXIT)
        vm.jumps += escaped
    for jump in raised:
        vm.heap.restore(jump.version)
        for version, code in vm.attempt(partial(vm.each, jump.value, partial(_status_after, vm))):
            ends.append((version, code))
            errors.append(None if vm.plain(code) == 0 else jump.value)
    status = vm.meet(ends)
    # A library may have ended it some other way. That cannot turn a failure into a success, and an eval
    # that expects one must be seen to contradict the reading.
    may_succeed = any(logic.truth(vm, code) is not True for _, code in ends)
    if (vm.risks > risks and may_succeed) or vm.lenient:
        return join([status, UNKNOWN]), join([UNKNOWN, *errors])
    return status, join(errors)


def _status_after(vm: Machine, error: Value) -> Value:
    is_exit = kinds.is_instance(vm, error, _SYSTEM_EXIT)
    if not is_exit:
        write(vm, None, [loosely(vm, error)])
        return UNKNOWN if type(error) is Unknown else 1

    def status(code: Value) -> Value:
        if isinstance(code, str | Text):
            write(vm, None, [code])
            return 1
        return 0 if code is None else code if type(code) is int else UNKNOWN

    code = next(iter(containers.items_of(vm, error.vars.get("args", ()))), None)
    return vm.lift(status, code)
