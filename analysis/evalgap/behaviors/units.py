"""Turns a registered function into a unit, with a behaviour for its invocation and for each outcome."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from evalgap.behaviors.identity import digest, tokens
from evalgap.behaviors.outcomes import Outcome, outcomes_of
from evalgap.behaviors.stakes import stakes_in
from evalgap.behaviors.wording import ESCALATION
from evalgap.frameworks.kit.facts import UnitFact
from evalgap.index.source import Definition, last_name
from evalgap.model import Behavior, BehaviorType, Span, Stake, Unit, UnitKind, worst_stake

MAX_PHRASE: Final = 70
_SUCCESSES: Final = (BehaviorType.CONDITIONAL_BRANCH, BehaviorType.ROUTE)
_FAILURES: Final = (BehaviorType.TOOL_FAILURE, BehaviorType.FALLBACK)


@dataclass(frozen=True, slots=True)
class Branch:
    """An outcome, as a behaviour and as code."""

    behavior: Behavior
    outcome: Outcome
    definition: Definition
    """The function that it is in: the unit's own, or one that the unit forwards to."""
    effect: str
    """What happens, such as "raises ValueError". With the `situation`, it makes the description."""
    situation: str
    """When it happens, such as "amount <= 0". Empty if no condition leads to it."""

    @property
    def is_shown_by_effects(self) -> bool:
        """What a call changed shows that it worked. It does not show how it reports a failure."""
        return self.behavior.type in _SUCCESSES or self.outcome.is_effect


@dataclass(frozen=True, slots=True)
class UnitEntry:
    unit: Unit
    definition: Definition
    invocation: Behavior
    branches: tuple[Branch, ...]
    names: frozenset[str]
    """Everything that an eval may call it."""
    source: str = ""
    routes: tuple[tuple[str, str], ...] = ()

    @property
    def stake(self) -> Stake | None:
        return worst_stake(self.invocation.stakes)


def build_unit(definition: Definition, facts: Sequence[UnitFact]) -> UnitEntry:
    first = min(facts, key=lambda fact: (list(UnitKind).index(fact.kind), -fact.rank, fact.name))
    node, key, kind = definition.node, definition.key, first.kind
    subject = f"router after {first.source}" if first.name == "<lambda>" and first.source else first.name
    span = definition.file.span(node)
    unit = Unit(digest(*key), kind, subject, key.symbol, first.framework, span, _name_span(definition, span))
    # A factory is also read by itself, with arguments that no caller gives it.
    surest = [fact for fact in facts if fact.routes and fact.are_routes_certain] or facts
    routes = tuple(sorted({route for fact in surest for route in fact.routes or ()}))
    meanings = {pair for fact in facts for pair in fact.constants}
    spellings = Counter(name for name, _ in meanings)
    constants = {name: label for name, label in meanings if spellings[name] == 1}
    outcomes = outcomes_of(definition, kind, list(dict(routes)), constants)
    names = frozenset(fact.name for fact in facts) | (
        {node.name} if not node.name.startswith(("_", "<")) else set()
    )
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
        stakes=stakes_in(names, definition) if kind in (UnitKind.TOOL, UnitKind.NODE) else frozenset(),
    )
    branches = _branches(invocation, definition, outcomes, dict(routes))
    return UnitEntry(unit, definition, invocation, branches, names, first.source, routes)


def _structure_of(definition: Definition) -> str:
    """The body without what a rename changes: its docstring and the names of its parameters."""
    body = definition.node.body[ast.get_docstring(definition.node) is not None :]
    parameters = {each.arg for each in definition.parameters}
    return digest(len(parameters), *(word for word in tokens(body).split(" ") if word not in parameters))


def with_failures_of(entry: UnitEntry, callee: Definition) -> UnitEntry:
    """A tool, with the failure paths of a function that it forwards to."""
    failures = [each for each in outcomes_of(callee, UnitKind.HELPER) if each.type in _FAILURES]
    stakes = entry.invocation.stakes | stakes_in([], callee)
    branches = tuple(
        replace(each, behavior=replace(each.behavior, stakes=stakes))
        for each in entry.branches + _branches(entry.invocation, callee, failures, {})
    )
    return replace(entry, invocation=replace(entry.invocation, stakes=stakes), branches=branches)


def _name_span(definition: Definition, span: Span) -> Span:
    name = definition.node.name.strip("<>")
    line = definition.file.lines[span.line - 1]
    column = line.find(
        name, span.column + (4 if name != "lambda" else 0) + 6 * line.startswith("async", span.column)
    )
    column = max(column, span.column)
    return Span(span.path, span.line, span.line, column, column + len(name))


def _branches(
    head: Behavior, definition: Definition, outcomes: list[Outcome], targets: dict[str, str]
) -> tuple[Branch, ...]:
    seen, found = Counter[str](), []
    for outcome in outcomes:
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
        target = None if outcome.phrase else outcome.label and targets.get(outcome.label, outcome.label)
        effect, situation = _describe(outcome, target), _shortened(condition, 2 * MAX_PHRASE)
        behavior = replace(
            head,
            id=digest(essence, seen[essence]),
            type=BehaviorType.ESCALATION if target and ESCALATION.search(target) else outcome.type,
            span=span,
            anchor=span if span.line == span.end_line else anchor,
            description=f"{effect} when {situation}" if situation else effect,
            symbol=definition.key.symbol,
            condition=condition,
            action=target or ast.unparse(statement),
            structure=digest(tokens(code, named=False)),
        )
        found.append(Branch(behavior, outcome, definition, effect, situation))
    return tuple(found)


def _describe(outcome: Outcome, target: str | None) -> str:
    statement = outcome.statement
    if outcome.phrase:
        return outcome.phrase
    if target:
        return f"routes to {'END' if target == '__end__' else target}"
    if isinstance(statement, ast.Raise):
        return f"raises {last_name(statement.exc) or 'an exception'}" if statement.exc else "raises it again"
    if not isinstance(statement, ast.Return):
        return "pauses for approval"
    return f"returns {_shortened(ast.unparse(statement.value), MAX_PHRASE) if statement.value else 'None'}"


def _shortened(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
