"""Turns a registered function into a unit, with a behaviour for its invocation and for each outcome."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from evalgap.behaviors.descriptions import action_of, caught_by, describe, situation_of
from evalgap.behaviors.helpers import Helper
from evalgap.behaviors.identity import digest, tokens
from evalgap.behaviors.outcomes import Outcome, Outcomes
from evalgap.behaviors.stakes import Sign, kind_by_conduct, signs_of
from evalgap.behaviors.wording import ESCALATION
from evalgap.frameworks.kit.facts import UnitFact
from evalgap.index.source import Definition
from evalgap.model import Behavior, BehaviorType, Edge, Span, Stake, Unit, UnitKind, worst_stake

_SUCCESSES: Final = (BehaviorType.CONDITIONAL_BRANCH, BehaviorType.ROUTE)
_FAILURES: Final = (BehaviorType.TOOL_FAILURE, BehaviorType.FALLBACK)


@dataclass(frozen=True, slots=True)
class Branch:
    """An outcome as a behaviour, with all that matching needs to know of its code."""

    behavior: Behavior
    outcomes: Outcomes
    number: int
    """Its place among them."""
    definition: Definition
    """The function that it is in: the unit's own, or one of its helpers."""
    sites: frozenset[int]
    label: str | None
    phrase: str
    statement_type: type[ast.stmt]
    effect: str
    """What happens, such as "raises ValueError"."""
    situation: str
    """Such as "when amount <= 0"."""
    caught: tuple[str, ...]
    """The exceptions of the innermost `except` arm that it is in."""
    try_site: int | None
    """The `try` statement, if it is all that one of the arms does."""

    @property
    def outcome(self) -> Outcome:
        """The code itself. After a scan from the cache, this takes parsing its file."""
        return self.outcomes.all[self.number]

    @property
    def is_shown_by_effects(self) -> bool:
        """What a call changed shows that it worked. It does not show how it reports a failure."""
        only_sets_something = self.statement_type is ast.Assign and bool(self.phrase)
        return self.behavior.type in _SUCCESSES or only_sets_something


@dataclass(frozen=True, slots=True)
class UnitEntry:
    unit: Unit
    definition: Definition
    invocation: Behavior
    branches: tuple[Branch, ...]
    names: frozenset[str]
    """Everything that an eval may call it."""
    routes: tuple[tuple[str, str], ...] = ()
    signs: Mapping[Stake, Sign] = field(default_factory=dict, compare=False)
    """What shows each of its stakes."""
    edges: Mapping[UnitFact, tuple[Edge, ...]] = field(default_factory=dict, compare=False)
    """Those that it gives each graph in which it is a step."""

    @property
    def stake(self) -> Stake | None:
        return worst_stake(self.invocation.stakes)


def build_unit(definition: Definition, facts: Sequence[UnitFact]) -> UnitEntry:
    first = min(facts, key=lambda fact: (list(UnitKind).index(fact.kind), -fact.rank, fact.name))
    node, key, kind = definition.node, definition.key, kind_by_conduct(first.kind, definition)
    subject = f"router after {first.source}" if first.name == "<lambda>" and first.source else first.name
    span = definition.file.span(node)
    place, parameters = (
        (span, _name_span(definition, span)),
        tuple(each.arg for each in definition.parameters),
    )
    unit = Unit(digest(*key), kind, subject, key.symbol, first.framework, *place, parameters)
    # A factory is also read by itself, with arguments that no caller gives it.
    surest = [fact for fact in facts if fact.routes and fact.are_routes_certain] or facts
    routes = tuple(sorted({route for fact in surest for route in fact.routes or ()}))
    meanings = {pair for fact in facts for pair in fact.constants}
    spellings = Counter(name for name, _ in meanings)
    constants = {name: label for name, label in meanings if spellings[name] == 1}
    outcomes = Outcomes(definition, kind, list(dict(routes)), constants)
    names = frozenset(fact.name for fact in facts) | (
        {node.name} if not node.name.startswith(("_", "<")) else set()
    )
    can_act = kind in (UnitKind.TOOL, UnitKind.NODE)
    signs = signs_of(names, definition, kind is UnitKind.TOOL) if can_act else {}
    invocation = Behavior(
        unit.id,
        BehaviorType.TOOL_INVOCATION if kind is UnitKind.TOOL else BehaviorType.STEP_INVOCATION,
        subject,
        span,
        unit.name_span,
        "is called" if kind is UnitKind.TOOL else "runs",
        unit.framework,
        unit.id,
        unit.symbol,
        structure=_structure_of(definition),
        stakes=frozenset(signs),
    )
    branches = _branches(invocation, outcomes, routes)
    return UnitEntry(unit, definition, invocation, branches, names, routes, signs)


def _structure_of(definition: Definition) -> str:
    """The body without what a rename changes: its docstring and the names of its parameters."""
    body = definition.node.body[ast.get_docstring(definition.node) is not None :]
    parameters = {each.arg for each in definition.parameters}
    return digest(len(parameters), *(word for word in tokens(body).split(" ") if word not in parameters))


def with_failures_of(entry: UnitEntry, helper: Helper) -> UnitEntry:
    """A tool, with those failure paths of a helper that are its own."""
    callee = helper.definition

    def is_own_failure(outcome: Outcome) -> bool:
        leaves = helper.is_uncaught if isinstance(outcome.statement, ast.Raise) else helper.is_returned
        return leaves and outcome.type in _FAILURES

    failures = _branches(entry.invocation, Outcomes(callee, UnitKind.HELPER), (), is_own_failure)
    signs = dict(entry.signs)
    for stake, sign in signs_of(entry.names, callee, False).items() if helper.is_returned else ():
        signs[stake] = max(sign, signs.get(stake, sign))
    stakes = frozenset(signs)
    branches = tuple(
        replace(each, behavior=replace(each.behavior, stakes=stakes)) for each in entry.branches + failures
    )
    return replace(entry, invocation=replace(entry.invocation, stakes=stakes), branches=branches, signs=signs)


def _name_span(definition: Definition, span: Span) -> Span:
    name = definition.node.name.strip("<>")
    line = definition.file.lines[span.line - 1]
    column = line.find(
        name, span.column + (4 if name != "lambda" else 0) + 6 * line.startswith("async", span.column)
    )
    column = max(column, span.column)
    return Span(span.path, span.line, span.line, column, column + len(name))


def _branches(
    head: Behavior,
    outcomes: Outcomes,
    routes: Sequence[tuple[str, str]],
    is_wanted: Callable[[Outcome], bool] = lambda _: True,
) -> tuple[Branch, ...]:
    definition, seen, found = outcomes.definition, Counter[str](), []
    for number, outcome in enumerate(outcomes.all):
        if not is_wanted(outcome):
            continue
        statement, file = outcome.statement, definition.file
        code = [
            *(node for guard in outcome.guards for node in guard.code),
            None if outcome.label else statement,
        ]
        essence = digest(*definition.key, tokens(code), outcome.label)
        seen[essence] += 1
        span = file.span(statement)
        anchor = replace(span, end_line=span.line, end_column=len(file.lines[span.line - 1].rstrip()))
        condition = " and ".join(map(str, outcome.guards))
        # A router that several nodes share may have a label lead somewhere else from each.
        targets = [to for label, to in routes if label == outcome.label] or [outcome.label or ""]
        target = None if outcome.phrase else " or ".join(targets).replace("__end__", "END")
        (effect, quote), situation = action_of(outcome, target), situation_of(outcome.guards)
        behavior = replace(
            head,
            id=digest(essence, seen[essence]),
            type=BehaviorType.ESCALATION if target and ESCALATION.search(target) else outcome.type,
            span=span,
            anchor=span if span.line == span.end_line else anchor,
            description=describe(effect, quote, situation),
            symbol=definition.key.symbol,
            condition=condition,
            action=(target and targets[-1]) or ast.unparse(statement),
            structure=digest(tokens(code, named=False)),
        )
        branch = Branch(
            behavior,
            outcomes,
            number,
            definition,
            outcome.sites,
            outcome.label,
            outcome.phrase,
            type(statement),
            effect,
            situation,
            caught=tuple(caught_by(outcome.handler)) if outcome.handler else (),
            try_site=_try_site(outcome, definition),
        )
        found.append(branch)
    return tuple(found)


def _try_site(outcome: Outcome, definition: Definition) -> int | None:
    if not outcome.guards or (arm := outcome.guards[-1].node) is not outcome.handler:
        return None
    return next(site for each, site in definition.sites.items() if arm in getattr(each, "handlers", ()))
