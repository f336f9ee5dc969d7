"""Interprets loops and comprehensions: known items one by one, and the rest once, as a possibility."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from evalgap.index.source import (
    Definition,
    kept_with_definition,
    last_name,
    names_in,
    names_written,
    statements_in,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions, containers, expressions, skimming, statements
from evalgap.interpreter.heap import Version
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.values import NOTHING, UNKNOWN, Many, Value, derived, join, present
from evalgap.interpreter.values.entities import Scope

MAX_ROUNDS: Final = 130
MAX_ROUNDS_IN_EVALS: Final = 1_000
MAX_UNCERTAIN_ROUNDS: Final = 12
MAX_POLLS: Final = 2
"""Rounds of a counting loop that may each have been the last, and that ran no unit."""
MAX_WHILE_ROUNDS: Final = 12


def _rounds(vm: Machine, items: Sequence[Value], scope: Scope) -> Sequence[Value]:
    """The items to take, with those past the limits taken together."""
    limit = MAX_ROUNDS_IN_EVALS if scope.module.file.is_test or scope.definition is None else MAX_ROUNDS
    vague = [position for position, item in enumerate(items) if type(item) is Many]
    if len(vague) > MAX_UNCERTAIN_ROUNDS:
        limit = min(limit, vague[MAX_UNCERTAIN_ROUNDS])
    if len(items) <= limit:
        return items
    return [*items[:limit], Many(join([present(item) for item in items[limit:]]))]


def _round(vm: Machine, body: list[ast.stmt], scope: Scope) -> None:
    start = len(vm.jumps)
    ends = vm.attempt(lambda: statements.run(vm, body, scope))
    vm.meet(ends + [(jump.version, None) for jump in vm.take(start, JumpKind.CONTINUE, scope)])


def _until_break(vm: Machine, loop: Callable[[], None], scope: Scope) -> None:
    start = len(vm.jumps)
    ends = vm.attempt(loop)
    vm.meet(ends + [(jump.version, None) for jump in vm.take(start, JumpKind.BREAK, scope)])


def _ways_out(vm: Machine, start: int, scope: Scope) -> int:
    return sum(
        jump.scope is scope and jump.kind in (JumpKind.RETURN, JumpKind.BREAK) for jump in vm.jumps[start:]
    )


def _may_be_empty(node: ast.For | ast.AsyncFor, scope: Scope) -> bool:
    """Whether a test loops over something of which it asserts nothing outside the loop."""
    if not (scope.definition and scope.module.file.is_test):
        return False
    words, inside = scope.module.file.words_of, set(statements_in(node))
    outside = (each for each in scope.definition.statements if each not in inside)
    checks = (
        each
        for each in outside
        if type(each) is ast.Assert or (type(each) is ast.Expr and "assert" in last_name(each.value))
    )
    names = names_in(node.iter)
    return all(names.isdisjoint(words(each)) for each in checks)


@kept_with_definition
def _carried_variables(definition: Definition) -> dict[ast.stmt, set[str]]:
    """For each loop, those that a round tests and an earlier one wrote, as in a check for duplicates."""
    carried: dict[ast.stmt, set[str]] = {}
    for loop in definition.statements:
        tested: set[str] = set()
        fresh: set[str] = set()
        for each in statements_in(loop) if isinstance(loop, ast.For | ast.AsyncFor) else ():
            if type(each) is ast.If:
                tested |= names_in(each.test) - fresh
            elif names := tested & (written := names_written(each)):
                carried.setdefault(loop, set()).update(names)
            else:
                fresh |= written
    return carried


def _iterated(vm: Machine, node: ast.expr, scope: Scope) -> tuple[Value, list[Value]]:
    """What a loop goes through. For a generator that is bound to raise, also what it raises in the end."""
    start = len(vm.jumps)
    if ends := vm.attempt(partial(expressions.evaluate, vm, node, scope)):
        return ends[0][1], []
    failed = {
        each: each.cut_short[1] for each in vm.jumps[start:] if each.cut_short and each.cut_short[0] is node
    }
    vm.jumps[start:] = (each for each in vm.jumps[start:] if each not in failed)
    return vm.meet([(each.version, items) for each, items in failed.items()]), [each.value for each in failed]


def run_for(vm: Machine, node: ast.For | ast.AsyncFor, scope: Scope) -> None:
    source, errors = _iterated(vm, node.iter, scope)
    items = _rounds(vm, containers.items_of(vm, source), scope)

    def take(item: Value) -> None:
        expressions.assign(vm, node.target, item, scope)
        _round(vm, node.body, scope)

    def loop() -> None:
        start, visits, ways_out = len(vm.jumps), len(vm.visits), set()
        for position, item in enumerate(items):
            only_counts = type(item) is int and len(vm.visits) == visits
            ways_out.add(_ways_out(vm, start, scope) if only_counts else 0)
            if only_counts and len(ways_out) > MAX_POLLS:
                # It polls for something that is not watched, and any attempt may be the last.
                vm.maybe(partial(take, join([present(each) for each in items[position:]])))
                break
            if type(item) is Many and vm.runs and _may_be_empty(node, scope):
                assertions.branch(vm, lambda *arms: vm.fork(arms), partial(take, item.value), lambda: None)
            elif type(item) is Many:
                if vm.inside_unit and scope.definition:
                    skimming.forget_variables(vm, scope, _carried_variables(scope.definition).get(node, ()))
                vm.maybe(partial(take, item.value))
            else:
                take(item)
        if errors:
            vm.fork(partial(vm.throw, each) for each in errors)
        statements.run(vm, node.orelse, scope)

    _until_break(vm, loop, scope)


def run_while(vm: Machine, node: ast.While, scope: Scope) -> None:
    def loop() -> None:
        finished: list[tuple[Version, Value]] = []
        uncertain = 0
        for _ in range(MAX_WHILE_ROUNDS):
            verdict = logic.truth(vm, expressions.evaluate(vm, node.test, scope))
            if not verdict:
                finished.append((vm.heap.now, None))
            waiting = len(vm.jumps)
            if verdict is False or not vm.attempt(partial(_round, vm, node.body, scope)):
                break
            may_have_left = verdict is None or len(vm.jumps) > waiting
            uncertain += may_have_left
            if uncertain == 2:
                if not isinstance(node.test, ast.Constant):
                    finished.append((vm.heap.now, None))
                break
        else:
            # One round with its counters unknown stands for all that are left.
            for each in ast.walk(node):
                stored = type(each) is ast.Name and type(each.ctx) is ast.Store and each.id
                if stored and type(scope.vars.get(stored)) in (int, float):
                    expressions.bind(vm, stored, UNKNOWN, scope)
            vm.maybe(partial(_round, vm, node.body, scope))
            finished.append((vm.heap.now, None))
        vm.meet(finished)
        statements.run(vm, node.orelse, scope)

    _until_break(vm, loop, scope)


def comprehend(
    vm: Machine, generators: list[ast.comprehension], scope: Scope, element: Callable[[Scope], Value]
) -> list[Value]:
    inner = vm.heap.new(Scope({}, scope.module, scope, scope.definition))
    found: list[Value] = []

    def visit(level: int, certain: bool, claims: frozenset[Value]) -> None:
        if level == len(generators):
            value = element(inner)
            found.append(value if certain else Many(value, claims))
            return
        source = expressions.evaluate(vm, generators[level].iter, inner)
        for item in _rounds(vm, containers.items_of(vm, source), scope):
            step = partial(take, level, present(item), certain and type(item) is not Many, claims)
            if type(item) is Many:
                vm.maybe(step)
            else:
                step()

    def take(level: int, item: Value, certain: bool, claims: frozenset[Value]) -> None:
        vm.step()
        expressions.assign(vm, generators[level].target, item, inner)
        is_sure = True
        for test in generators[level].ifs:
            condition = expressions.evaluate(vm, test, inner)
            if (verdict := logic.truth(vm, condition)) is False:
                return
            if verdict is None:
                is_sure, claims = False, claims | derived(condition).claims
        if is_sure:
            visit(level + 1, certain, claims)
        else:
            vm.maybe(partial(visit, level + 1, False, claims))

    visit(0, True, NOTHING)
    inner.transient = not inner.captured
    return found
