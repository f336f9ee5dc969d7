"""Interprets assertions. An eval is taken to pass, so each rules out the paths on which it would fail."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import LIKELY, Unknown, Value, contents_of
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import Check, Exit, Visit

_SHAPE_TESTS: Final = frozenset({"isinstance", "hasattr", "callable", "issubclass", "len", "type", "bool"})


def assert_that(
    vm: Machine, test: ast.expr, scope: Scope, wanted: bool = True, as_written: ast.expr | None = None
) -> None:
    """`assert test`, or `assert not test`. `as_written` is the eval's own form of it, if that differs."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        assert_that(vm, test.operand, scope, not wanted, as_written)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if wanted else ast.Or):
        for part in test.values:
            assert_that(vm, part, scope, wanted)
    else:
        observed, value = observing(vm, lambda: expressions.evaluate(vm, test, scope))
        test = as_written or test
        strength = _strength(test, wanted) or _strength_of_truth(vm, value, wanted)
        if isinstance(test, ast.Constant | ast.Tuple):
            strength = Check.NONE
        verify(vm, logic.as_bool(vm, value) if wanted else logic.negate(vm, value), strength, observed)


def observing(vm: Machine, action: Callable[[], Value]) -> tuple[set[Visit], Value]:
    """An action's result, after the earlier visits whose effects it read."""
    outer, earlier = vm.observed, set(vm.visits)
    observed: set[Visit] = set()
    vm.observed = observed
    try:
        value = action()
    finally:
        vm.observed = outer
    return observed & earlier, value


def _strength(test: ast.expr, wanted: bool) -> Check | None:
    """How much a test pins down, or None for the bare truth of a value."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _strength(test.operand, not wanted)
    if isinstance(test, ast.BoolOp):
        return min(_strength(part, wanted) or Check.LOOSE for part in test.values)
    if isinstance(test, ast.Call):
        name = last_name(test)
        if name in ("any", "all") and test.args and isinstance(test.args[0], ast.GeneratorExp | ast.ListComp):
            return _strength(test.args[0].elt, wanted) or Check.LOOSE
        if name in _SHAPE_TESTS:
            return Check.WEAK
        if name.endswith(("with", "search", "match")):
            return Check.STRONG if wanted else Check.LOOSE
        return None
    if not isinstance(test, ast.Compare):
        return None
    op, other = test.ops[0], test.comparators[0]
    compares_with_itself = isinstance(other, ast.Name) and ast.dump(other) == ast.dump(test.left)
    looks_for_empty_text = isinstance(op, ast.In) and getattr(test.left, "value", None) == ""
    if compares_with_itself or looks_for_empty_text:
        return Check.WEAK
    says_what_it_is = isinstance(op, ast.NotEq | ast.NotIn | ast.IsNot) != wanted
    constant = other.value if isinstance(other, ast.Constant) else ...
    if isinstance(test.left, ast.Call) and last_name(test.left) in _SHAPE_TESTS:
        exact_size = last_name(test.left) == "len" and (isinstance(op, ast.Eq) or constant not in (0, 1))
        return Check.STRONG if exact_size and says_what_it_is else Check.WEAK
    if says_what_it_is:
        return Check.STRONG
    return Check.WEAK if constant is None or constant == "" else Check.LOOSE


def _strength_of_truth(vm: Machine, value: Value, wanted: bool) -> Check:
    """A flag being true says something. A result merely being non-empty does not."""
    kinds = {type(option) for option in vm.choices(value)}
    if not wanted or bool in kinds or LIKELY in vm.choices(value):
        return Check.STRONG
    is_whole_result = all(any(option is exit.value for exit in guard) for guard, option in vm.live(value))
    return Check.LOOSE if Unknown in kinds and not is_whole_result else Check.WEAK


def verify(vm: Machine, condition: Value, strength: Check, observed: set[Visit] | None = None) -> None:
    """Takes a condition to hold, and credits the check to whatever it depends on."""
    if vm.swallowing:
        return
    cases = vm.live(condition)
    involved = {exit.visit for guard, _ in cases for exit in guard}
    if vm.lenient and involved and logic.truth(vm, condition) is False:
        for visit in involved:
            visit.cut_short = True
        return
    fits: dict[Exit, int] = {}
    fitting: list[set[Visit]] = []
    for guard, verdict in vm.live(logic.narrow(vm, condition, True)):
        fit = _fit(verdict) if strength >= Check.STRONG else 0
        if fit:
            fitting.append({exit.visit for exit in guard})
        for exit in guard:
            fits[exit] = max(fit, fits.get(exit, 0))
        if type(verdict) is Unknown and strength:
            for claim in verdict.claims:
                (claim.run.expected if claim.holds else claim.run.forbidden).add(claim.name)
    for visit in set.intersection(*fitting) if fitting else ():
        visit.confirmed = True
    for exit, fit in fits.items():
        exit.fit += fit
        exit.check = max(exit.check, strength)
    for run in vm.runs:
        run.output = max(run.output, strength)
    for visit in observed or ():
        if visit not in involved:
            credit_effects(visit, strength)
    if not involved or vm.runs:
        # It may depend on them in a way that was not followed: through a file, or an agent's later steps.
        for visit in vm.visits:
            credit_effects(visit, min(strength, Check.LOOSE))


def _fit(verdict: Value) -> int:
    """How far a strong assertion's verdict speaks for the exits under which it was reached."""
    if verdict is True:
        return 3
    return 2 if verdict is LIKELY else 0


def may_depend_on(vm: Machine, values: Sequence[Value]) -> None:
    """For code that was not followed: it may check the exits that these values come from."""
    for value in (inner for each in values for inner in (each, *contents_of(each))):
        for guard, _ in vm.live(value):
            for exit in guard:
                exit.check = max(exit.check, Check.LOOSE)


def credit_effects(visit: Visit | None, strength: Check) -> None:
    while visit:
        visit.effects = max(visit.effects, strength)
        visit = visit.outer
