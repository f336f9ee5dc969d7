"""Runs one of the repository's programs as a process of its own, free of the eval's patches."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, Final

from evalgap.index.source import Dependency, FunctionKey, ReadKind
from evalgap.interpreter.execution import calls, containers, handlers, objects, statements
from evalgap.interpreter.heap import ROOT, overwritten
from evalgap.interpreter.machine import JumpKind, Machine, Note
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.commands import Program
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Map,
    Stateful,
    Text,
    Unknown,
    Value,
    hidden,
)
from evalgap.interpreter.values.entities import Instance, LocalModule, Module

Cell = tuple[Stateful, Any]
_IN_CHILD: Final = hidden("in a child process")
_STARTING: Final = Note(list[str])


class Process(Stateful):
    """What a process has changed of the state that every process starts from, by object and key."""

    __slots__ = ("output", "program")

    def __init__(self, program: Program, output: Instance) -> None:
        super().__init__({})
        self.program = program
        self.output = output

    def joined(self, key: Cell, values: list[Value]) -> Value:
        known = [each for each in values if each is not MISSING]
        return key[0].joined(key[1], known) if known else MISSING

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return frozenset()


def new_process(vm: Machine, program: Program, environment: Value = None, typed: Value = None) -> Process:
    """It inherits the environment, unless it is given one that is wholly known."""
    process = vm.heap.new(Process(program, streams.new_buffer(vm)))
    state = {key: value for key, value in vm.patched.vars.items() if _is_variable(key)}
    given = containers.pairs_of(vm, environment)
    if type(vm.plain(environment)) is Map and all(type(key) is str for key, _ in given):
        state = {}
    state |= {("os.environ", key): value for key, value in given if type(key) is str}
    state |= streams.terminal(vm, process.output, typed)
    state |= {streams.ARGV: vm.new_list([Text(), *program.arguments]), _IN_CHILD: True}
    for key, value in state.items():
        vm.heap.write(process, (vm.patched, key), value)
    return process


def _is_variable(key: object) -> bool:
    return type(key) is tuple and key[0] == "os.environ"


def _changed(vm: Machine) -> dict[Cell, Value]:
    """What the run has written over, of all that it started from. Its own record is no part of that."""
    writes = overwritten(ROOT, vm.heap.now)
    return {(thing, key): old for thing, key, old in writes if thing is not vm.log}


def _switch(vm: Machine, state: Mapping[Cell, Value]) -> dict[Cell, Value]:
    """Moves to the starting state with these changes. Returns the changes that it leaves."""
    start, left = _changed(vm), {}
    author, vm.heap.author = vm.heap.author, None
    for cell, value in (start | dict(state)).items():
        thing, key = cell
        current = thing.vars.get(key, MISSING)
        if current is not start.get(cell, current):
            left[cell] = current
        if current is not value:
            vm.heap.write(thing, key, value)
    vm.heap.author = author
    return left


def inside(vm: Machine, process: Process, action: Callable[[], Value]) -> Value:
    """Runs an action in a process, and comes back to the caller's state however that ends."""
    outside = _switch(vm, process.vars)
    result = vm.new_instance(UNKNOWN)

    def leave() -> None:
        own = {cell: cell[0].vars.get(cell[1], MISSING) for cell in process.vars}
        for cell, value in (own | _switch(vm, outside)).items():
            vm.heap.write(process, cell, value)

    handlers.protect(vm, lambda: vm.heap.write(result, "value", action()), leave)
    return result.vars.get("value")


def run_file(vm: Machine, path: str, name: Value = "__main__") -> Module:
    """Runs a file's top level anew."""
    vm.dependencies.add(Dependency(ReadKind.TEXT, path))
    module = vm.heap.new(Module(vm.codebase.file(path)))
    module.vars["__name__"] = name
    place = (vm.scope, vm.statement, vm.node)
    try:
        statements.run(vm, module.file.parsed.tree.body, module)
    finally:
        vm.scope, vm.statement, vm.node = place
    return module


def _main(vm: Machine, program: Program) -> None:
    if program.served:
        names = vm.modules.load(vm, program.path).vars
        name = next((each for each in program.served if each in names), program.served[0])
        serve(vm, objects.get_attribute(vm, LocalModule(program.path), name))
    elif program.function:
        function = reduce(
            partial(objects.get_attribute, vm), program.function.split("."), LocalModule(program.path)
        )
        streams.exit_with(vm, calls.call(vm, function, []))
    else:
        run_file(vm, program.path)


def is_in_child(vm: Machine) -> bool:
    return vm.patched.vars.get(_IN_CHILD) is True


def serve(vm: Machine, server: Value) -> None:
    """For a server's model: in a child process, it now waits for requests, and nothing after it runs."""
    if is_in_child(vm):
        vm.jump(JumpKind.SUSPEND, server, None)


def start(vm: Machine, process: Process) -> tuple[Value, list[Value]]:
    """Runs a process until it ends or waits for requests. Returns its exit status, and what it may serve."""
    starting, path, servers = vm.note(_STARTING), process.program.path, list[Value]()
    if path in starting:
        return UNKNOWN, [Unknown(holds=frozenset([FunctionKey(path, "")]))]

    def run() -> Value:
        first = len(vm.jumps)
        ends = vm.attempt(lambda: streams.exit_status(vm, partial(_main, vm, process.program))[0])
        waiting = vm.take(first, JumpKind.SUSPEND)
        servers.extend(jump.value for jump in waiting)
        # An eval that talks to a server takes it to have started.
        return vm.meet([(jump.version, UNKNOWN) for jump in waiting] or ends)

    starting.append(path)
    try:
        return inside(vm, process, run), servers
    finally:
        starting.pop()
