"""Interprets conditions: takes the arms that a test allows, and narrows its variable in each."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from evalgap.interpreter import logic
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Cases, Stateful, Unknown, Value, derived, join
from evalgap.interpreter.values.entities import Instance, Scope


def branch(
    vm: Machine, test: ast.expr, scope: Scope, yes: Callable[[], Value], no: Callable[[], Value]
) -> Value:
    condition = expressions.evaluate(vm, test, scope)
    if vm.lenient and scope.visit:
        return vm.fork([yes, no])
    if type(condition) is bool:
        return yes() if condition else no()
    return logic.decide(vm, condition, yes, no, partial(_refine, vm, test, scope))


def _refine(vm: Machine, test: ast.expr, scope: Scope, holds: bool) -> None:
    """Drops the cases of a variable that a simple test on it has ruled out."""
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        return _refine(vm, test.operand, scope, not holds)
    if type(test) is ast.BoolOp and (type(test.op) is ast.And) == holds:
        for part in test.values:
            _refine(vm, part, scope, holds)
        return None
    holder, name = _variable(vm, _subject_of(test), scope)
    if type(value := holder.vars.get(name)) is Cases:
        kept, before = [], vm.heap.now
        for guard, option in value.options:
            vm.heap.write(holder, name, option)
            try:
                if logic.truth(vm, expressions.evaluate(vm, test, scope)) in (holds, None):
                    kept.append((guard, option))
            finally:
                vm.heap.restore(before)
        if 0 < len(kept) < len(value.options):
            vm.heap.write(holder, name, join([Cases(tuple(kept)), Cases(tuple(kept[:1]))]))
    return None


def _variable(vm: Machine, node: ast.expr, scope: Scope) -> tuple[Stateful, str | None]:
    """Where a name or an attribute is kept. To narrow a shared one in a unit would count as its effect."""
    may_be_shared = vm.is_eval and not vm.inside_unit
    if type(node) is ast.Name:
        return scope.redirects.get(node.id, scope) if may_be_shared and scope.redirects else scope, node.id
    if may_be_shared and type(node) is ast.Attribute and type(node.value) is ast.Name:
        owner = scope.vars.get(node.value.id)
        return (owner, node.attr) if type(owner) is Instance else (scope, None)
    return scope, None


def _subject_of(test: ast.expr) -> ast.expr:
    """`x` for `x == 1`, `isinstance(x, int)` and `x` itself."""
    if type(test) is ast.Compare and len(test.ops) == 1 and type(test.comparators[0]) is ast.Constant:
        return test.left
    if type(test) is ast.Call and test.args and getattr(test.func, "id", None) == "isinstance":
        return test.args[0]
    return test


def conditional(vm: Machine, node: ast.IfExp, scope: Scope) -> Value:
    arms = (node.body, node.orelse)
    is_simple = (
        vm.runs and not vm.inside_unit and all(type(each) in (ast.Constant, ast.Name) for each in arms)
    )
    if is_simple and (scores := [expressions.evaluate(vm, each, scope) for each in arms]) == [1, 0]:
        # A score of 1 or 0 claims what its condition does.
        condition = logic.as_bool(vm, expressions.evaluate(vm, node.test, scope))
        if getattr(condition, "claims", None):
            return condition
        return logic.decide(vm, condition, lambda: scores[0], lambda: scores[1])
    return branch(
        vm,
        node.test,
        scope,
        lambda: expressions.evaluate(vm, node.body, scope),
        lambda: expressions.evaluate(vm, node.orelse, scope),
    )


def boolean(vm: Machine, node: ast.BoolOp, scope: Scope, start: int = 0) -> Value:
    stops_at = type(node.op) is ast.Or
    for position in range(start, len(node.values) - 1):
        value = expressions.evaluate(vm, node.values[position], scope)
        verdict = logic.truth(vm, value)
        if verdict is stops_at:
            return value
        if verdict is None:
            sides = [value]

            def stop(value: Value = value) -> Value:
                left = logic.narrow(vm, value, stops_at)
                # What stopped an `and` was false, whatever else it was.
                return (
                    left if stops_at else vm.lift(lambda case: False if type(case) is Unknown else case, left)
                )

            def go_on(value: Value = value, position: int = position, sides: list[Value] = sides) -> Value:
                left = logic.narrow(vm, value, not stops_at)
                _refine(vm, node.values[position], scope, not stops_at)
                rest = boolean(vm, node, scope, position + 1)
                sides.append(rest)
                return rest if stops_at else _as_sure_as(vm, rest, left)

            whole = vm.fork([stop, go_on])
            return _either(vm, whole, sides) if stops_at else whole
    return expressions.evaluate(vm, node.values[-1], scope)


def _either(vm: Machine, whole: Value, sides: list[Value]) -> Value:
    """The value of `left or rest`, which claims only what each side that may be true does."""
    if not any(getattr(each, "claims", None) for each in vm.choices(whole)):
        return whole
    possible = (each for each in sides if logic.truth(vm, each) is not False)
    shared = frozenset.intersection(*(derived(logic.as_bool(vm, each)).claims for each in possible))
    return vm.lift(
        lambda case: replace(case, claims=shared) if getattr(case, "claims", None) else case, whole
    )


def _as_sure_as(vm: Machine, rest: Value, left: Value) -> Value:
    """The value of `left and rest`, where `left` was only taken to be true."""
    claims = derived(left).claims
    return (
        Unknown(claims=claims | derived(rest).claims)
        if claims and logic.truth(vm, rest) is not False
        else rest
    )
