"""Runs a generator in two parts, as a fixture or a dependency is: up to its `yield`, and later the rest."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from evalgap.index.source import statements_in
from evalgap.interpreter.execution import calls, statements
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Call, Function, Native, Scope


def up_to_yield(vm: Machine, generator: Function, call: Call, keep: Callable[[Native], None]) -> Value:
    """What it yields. `keep` is given a function that runs the rest."""
    start = len(vm.jumps)

    def pause(value: Value) -> None:
        if vm.scope and vm.statement and (rest := _after(generator.definition.node.body, vm.statement)):
            vm.scope.captured = True
            keep(Native(partial(_resume, generator, vm.scope, rest), is_harmless=True))
        vm.jump(JumpKind.SUSPEND, value, None)

    ends = vm.attempt(partial(calls.enter, vm, generator, call, pause))
    return vm.meet(ends + [(jump.version, jump.value) for jump in vm.take(start, JumpKind.SUSPEND)])


def _resume(generator: Function, scope: Scope, rest: list[ast.stmt], vm: Machine, _: Call) -> None:
    start, place = len(vm.jumps), (vm.scope, vm.statement, vm.node)
    scope.on_yield = lambda value: None
    vm.stack.append(generator.definition)
    try:
        ends = vm.attempt(partial(statements.run, vm, rest, scope))
        vm.meet(ends + [(jump.version, None) for jump in vm.take(start, JumpKind.RETURN, scope)])
    finally:
        vm.stack.pop()
        vm.scope, vm.statement, vm.node = place


def _after(block: list[ast.stmt], done: ast.stmt) -> list[ast.stmt]:
    """What runs once a statement somewhere in a block has ended, if nothing is raised."""
    for position, statement in enumerate(block):
        if statement is done:
            return block[position + 1 :]
        if done in statements_in(statement):
            inner = [
                each for name in ("body", "orelse") for each in _after(getattr(statement, name, []), done)
            ]
            closing = [*statement.orelse, *statement.finalbody] if isinstance(statement, ast.Try) else []
            return [*inner, *closing, *block[position + 1 :]]
    return []
