"""Interprets assertions. An eval is taken to pass, so each rules out the paths on which it would fail."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Final

from evalgap.index.source import last_name, names_in
from evalgap.interpreter import logic
from evalgap.interpreter.execution import expressions, mentions
from evalgap.interpreter.execution.foregone import is_foregone
from evalgap.interpreter.execution.strength import strength_of
from evalgap.interpreter.idle import CHECKS, Asserted
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import LIKELY, Guard, Unknown, Value, contents_of
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import AgentRun, Check, Exit, Visit

_LAST_ANSWER: Final = re.compile(r"\[-1\]\.(content|text)|\.(final_)?output\b")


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
        strength = strength_of(vm, as_written or test, value, wanted, scope)
        if (
            strength is Check.STRONG
            and not vm.lenient
            and is_foregone(vm, as_written or test, value, wanted, scope)
        ):
            strength = Check.LOOSE
            # An eval that allows for a library's failure has suggested it.
            for guard, case in vm.live(value):
                for exit in guard if logic.truth(vm, case) is wanted else ():
                    exit.speculative = False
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


def verify(vm: Machine, condition: Value, strength: Check, observed: set[Visit] | None = None) -> None:
    """Takes a condition to hold, and credits the check to whatever it depends on."""
    vm.note(CHECKS).append(Asserted(strength, vm.check_limit))
    if vm.runs and strength is Check.STRONG:
        mentions.by_check(vm, condition)
    if vm.check_limit < Check.STRONG:
        # The eval may pass although it does not hold.
        if strength := min(strength, vm.check_limit):
            _credit_loosely(vm, condition, strength)
        return
    cases = vm.live(condition)
    involved = {exit.visit for guard, _ in cases for exit in guard}
    if involved and (vm.lenient or vm.statement in vm.unsatisfiable) and logic.truth(vm, condition) is False:
        vm.unsatisfiable.add(vm.statement)
        if vm.lenient:
            for visit in involved:
                visit.cut_short = True
        else:
            most = Check.UNMET if _expects_other_text(vm, involved) else Check.LOOSE
            _credit_loosely(vm, condition, min(strength, most))
        return
    fits: dict[Exit, int] = {}
    fitting: list[set[Visit]] = []
    possible = vm.live(logic.narrow(vm, condition, True))
    holds_anyway = any(verdict is True for guard, verdict in possible if not guard)
    is_written = _expects_written_reply(vm)
    for guard, verdict in possible:
        is_said_anyway = any(
            (holds_anyway and exit.is_among_output) or (is_written and exit.visit.by_agent) for exit in guard
        )
        fit = _fit(verdict) if strength >= Check.STRONG and not is_said_anyway else 0
        if fit:
            fitting.append({exit.visit for exit in guard})
        for exit in guard:
            fits[exit] = max(min(fit, _best_fit(vm, exit)), fits.get(exit, 0))
        if type(verdict) is Unknown and strength:
            for claim in (each for each in verdict.claims if not each.score_without):
                (claim.run.expected if claim.holds else claim.run.forbidden).add(claim.name)
    for visit in set.intersection(*fitting) if fitting else ():
        visit.confirmed = True
    for exit in {exit for guard, _ in cases for exit in guard}:
        if exit in fits:
            exit.check = max(exit.check, strength)
        else:
            exit.is_contradicted = True
    for exit, fit in (fits | _overwritten(fits, [guard for guard, _ in possible], cases)).items():
        exit.fit += fit
    for run in vm.runs:
        run.output = max(run.output, strength)
    for visit in observed or ():
        if visit not in involved:
            credit_effects(visit, strength)
    if not involved or vm.runs:
        # It may depend on them in a way that was not followed: through a file, or an agent's later steps.
        is_known = not vm.runs and all(verdict is True for _, verdict in cases)
        for visit in vm.visits:
            if not (is_known and visit.is_without_influence):
                credit_effects(visit, min(strength, Check.LOOSE))


def branch(vm: Machine, choose: Callable[..., object], *arms: Callable[[], Value]) -> None:
    """Takes a test's `if`. Where it may go either way, only what both arms expect of a run is expected."""
    before = {run: frozenset(run.expected) for run in vm.runs}
    after: list[dict[AgentRun, set[str]]] = []

    def take(arm: Callable[[], Value]) -> None:
        for run, names in before.items():
            run.expected = set(names)
        after.append({run: run.expected for run in before})
        arm()

    try:
        choose(*(partial(take, each) for each in arms))
    finally:
        for run in before if after else ():
            run.expected = set.intersection(*(each[run] for each in after))


def _expects_written_reply(vm: Machine) -> bool:
    """Whether it looks in a run's last answer for words that a fake model is written to say."""
    replies = [each for run in vm.runs for each in run.replies]
    match getattr(vm.statement, "test", None) if replies else None:
        case ast.Compare(ast.Constant(str(sought)), _, [answer]) | ast.Compare(
            answer, _, [ast.Constant(str(sought))]
        ):
            names = names_in(answer)
            statements = vm.scope.definition.statements if vm.scope and vm.scope.definition else []
            assigned = (each for each in statements if type(each) is ast.Assign)
            sources = [answer, *(each.value for each in assigned if last_name(each.targets[0]) in names)]
            is_last = any(_LAST_ANSWER.search(ast.unparse(each)) for each in sources)
            return is_last and any(sought.lower() in each.lower() for each in replies)
    return False


def _expects_other_text(vm: Machine, involved: set[Visit]) -> bool:
    """Whether an unsatisfiable assertion is itself at fault: it expects text that nothing could reword."""
    test = getattr(vm.statement, "test", None)
    operands = [test.left, *test.comparators] if type(test) is ast.Compare else []
    has_text = any(type(each) is ast.Constant and type(each.value) is str for each in operands)
    return has_text and not (vm.runs or vm.doubts or any(each.by_agent for each in involved))


def _overwritten(
    fits: dict[Exit, int], guards: list[Guard], cases: Sequence[tuple[Guard, Value]]
) -> dict[Exit, int]:
    """Where a value may owe nothing to a visit, the exits that lead to that fit as well as its best does."""
    found: dict[Exit, int] = {}
    marked = {exit for guard, _ in cases for exit in guard}
    for visit in {exit.visit for exit in fits if not exit.visit.by_agent}:
        best = max(fits.get(exit, 0) for exit in visit.exits)
        for guard in guards:
            if all(exit.visit is not visit for exit in guard):
                ways = [exit.given[visit] for exit in guard if visit in exit.given]
                leading = frozenset.intersection(*ways) if ways else set(visit.exits) - marked
                found |= {exit: best for exit in visit.exits if exit in leading}
    return found


def _credit_loosely(vm: Machine, condition: Value, strength: Check) -> None:
    exits = [exit for guard, _ in vm.live(condition) for exit in guard]
    for exit in exits:
        exit.check = max(exit.check, strength)
    for run in vm.runs:
        run.output = max(run.output, strength)
    for visit in () if exits and not vm.runs else vm.visits:
        credit_effects(visit, strength)


@contextmanager
def limited(vm: Machine, limit: Check) -> Iterator[None]:
    """For a block whose failed assertions may not fail the eval."""
    outer, vm.check_limit = vm.check_limit, min(vm.check_limit, limit)
    try:
        yield
    finally:
        vm.check_limit = outer


def skip_if(vm: Machine, test: ast.expr, condition: Value, scope: Scope) -> None:
    """An eval that skips itself unless a result is just right may never fail on that result."""
    is_about_result = any(guard or getattr(case, "claims", None) for guard, case in vm.live(condition))
    if is_about_result and strength_of(vm, test, condition, False, scope) is Check.STRONG:
        vm.check_limit = min(vm.check_limit, Check.LOOSE)


def _best_fit(vm: Machine, exit: Exit) -> int:
    """An argument or other data in a result is little sign of an early way out, as others may hold it."""
    match getattr(vm.statement, "test", None):
        case ast.Compare(left=ast.Constant(value=str(sought)), ops=[ast.In()]) if exit.site >= 0:
            definition = exit.visit.definition
            statement = definition.statements[exit.site]
            is_early = exit.speculative or statement is not definition.node.body[-1]
            is_given = any(sought in each for each in exit.visit.given_text)
            if is_early and is_given and sought not in definition.file.text_of(statement):
                return 0 if exit.speculative else _fit(LIKELY)
            if is_early and not exit.speculative and sought not in definition.text:
                return _fit(LIKELY)
    return _fit(True)


def _fit(verdict: Value) -> int:
    """How far a strong assertion's verdict speaks for the exits under which it was reached."""
    if verdict is True:
        return 3
    return 2 if verdict is LIKELY else 0


def may_depend_on(vm: Machine, values: Sequence[Value]) -> None:
    """For code that was not followed: it may check the exits that these values come from."""
    vm.note(CHECKS).append(Asserted(Check.LOOSE, vm.check_limit))
    for exit in exits_behind(vm, values):
        exit.check = max(exit.check, Check.LOOSE)


def exits_behind(vm: Machine, values: Sequence[Value], depth: int = 1) -> list[Exit]:
    """The exits that these values, or their items, come from."""
    parts, level = list(values), values
    for _ in range(depth):
        level = [inner for each in level for inner in contents_of(each)]
        parts += level
    return [exit for value in parts for guard, _ in vm.live(value) for exit in guard]


def credit_effects(visit: Visit | None, strength: Check) -> None:
    while visit:
        visit.effects = max(visit.effects, strength)
        visit = visit.outer
