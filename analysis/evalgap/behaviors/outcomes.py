"""A function's outcomes: each way out of it, with the conditions that lead there."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from evalgap.behaviors.guards import Guard, guarded
from evalgap.behaviors.routes import Routes
from evalgap.behaviors.wording import fields_of, returned_by, type_of
from evalgap.frameworks.kit.graphs import PASSES, TRIPS
from evalgap.index.source import Definition, last_name
from evalgap.model import BehaviorType, UnitKind
from evalgap.syntax import nodes_in

_PLAIN: Final = BehaviorType.CONDITIONAL_BRANCH
_PAUSES: Final = ("interrupt", "request_confirmation")


@dataclass(frozen=True, slots=True)
class Outcome:
    type: BehaviorType
    statement: ast.stmt
    """Where it is decided. For a route, that may be an assignment."""
    guards: tuple[Guard, ...]
    sites: frozenset[int]
    """The statements by which it leaves."""
    label: str | None = None
    phrase: str = ""
    """What it does, where neither its label nor its statement says."""
    value: ast.expr | None = None
    """What it returns, looking through a variable."""

    @property
    def handler(self) -> ast.ExceptHandler | None:
        return next(
            (each.node for each in reversed(self.guards) if isinstance(each.node, ast.ExceptHandler)), None
        )


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A function's outcomes. They hold its tree, so the cache keeps only what it takes to find them again."""

    definition: Definition
    kind: UnitKind
    labels: Sequence[str] = ()
    """The routes that a router is declared to have."""
    constants: Mapping[str, str] | None = None
    """The names that stand for one of them."""

    def __reduce__(self) -> tuple[object, ...]:
        return Outcomes, (self.definition, self.kind, self.labels, self.constants)

    @cached_property
    def all(self) -> list[Outcome]:
        """A function with one way out has none: its invocation says it all."""
        return _outcomes_of(self.definition, self.kind, self.labels, self.constants or {})


def _outcomes_of(
    definition: Definition, kind: UnitKind, labels: Sequence[str], constants: Mapping[str, str]
) -> list[Outcome]:
    placed = list(guarded(definition.node.body, ()))
    routes = Routes(placed, kind is UnitKind.ROUTER, constants)
    found: list[Outcome] = []
    open_routes: list[tuple[ast.stmt, tuple[Guard, ...]]] = []
    for statement, guards, block in placed:
        site = frozenset([definition.sites[statement]])
        if isinstance(statement, ast.Return) and (picks := routes.picked_by(statement, guards)):
            found += [
                Outcome(routes.type_of(label, statement), place, conditions, site, label)
                for label, place, conditions in picks
                if label
            ]
            if any(label is None for label, *_ in picks):
                open_routes.append((statement, guards))
        elif isinstance(statement, ast.Return) and (flag := _computed_tripwire(statement, block)):
            found += [
                Outcome(BehaviorType.GUARDRAIL_TRIP, statement, (*guards, Guard(flag)), site, TRIPS, "trips"),
                Outcome(_PLAIN, statement, (*guards, Guard(flag, False)), site, PASSES, "lets it through"),
            ]
        elif isinstance(statement, ast.Return | ast.Raise):
            result = returned_by(statement, block) if isinstance(statement, ast.Return) else None
            found.append(
                Outcome(type_of(statement, guards, block, kind), statement, guards, site, value=result)
            )
        elif (value := getattr(statement, "value", getattr(statement, "test", None))) and _pauses(value):
            # A mocked context marks no pause, but the `return` after it shows that one was asked for.
            if last_name(value) != "interrupt" and isinstance(block[-1], ast.Return):
                site |= {definition.sites[block[-1]]}
            found.append(Outcome(BehaviorType.APPROVAL, statement, guards, site))
        else:
            found += _decisions(statement, guards, site, routes)
    if kind is UnitKind.GUARDRAIL:
        found = _with_implied_trips(definition, found)
    unpicked = [label for label in labels if all(label != each.label for each in found)]
    for statement, guards in open_routes:
        site = frozenset([definition.sites[statement]])
        own = unpicked if unpicked and len(open_routes) == 1 else [None]
        result = getattr(statement, "value", None)
        found += [
            Outcome(routes.type_of(label, statement), statement, guards, site, label, value=result)
            for label in own
        ]
    if (
        len(found) == 1
        and isinstance(found[0].statement, ast.Return | ast.Raise)
        and not _falls_through(definition.node.body)
    ):
        return []
    return sorted(found, key=lambda each: (each.statement.lineno, each.statement.col_offset))


def _computed_tripwire(statement: ast.Return, block: list[ast.stmt]) -> ast.expr | None:
    value = returned_by(statement, block)
    flag = fields_of(value).get("tripwire_triggered") if isinstance(value, ast.Call) else None
    return None if isinstance(flag, ast.Constant) else flag


def _decisions(
    statement: ast.stmt, guards: tuple[Guard, ...], site: frozenset[int], routes: Routes
) -> Iterator[Outcome]:
    """What a function decides without leaving: by yielding a route, or by setting one on its context."""
    value, route = getattr(statement, "value", None), None
    if isinstance(value, ast.Yield) and isinstance(value.value, ast.Call):
        route = fields_of(value.value).get("route")
    elif isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Attribute):
        if target.attr == "route" and last_name(target.value) != "self":
            route = value
        elif target.attr == "cancel_tool":
            yield Outcome(BehaviorType.GUARDRAIL_TRIP, statement, guards, site, None, "cancels the tool call")
    if route is not None:
        picks = routes.picks(route, statement, guards)
        label = picks[0][0] if len(picks) == 1 else None
        phrase = f"routes to {label or ast.unparse(route)}"
        yield Outcome(routes.type_of(label, statement), statement, guards, site, None, phrase)


def _with_implied_trips(definition: Definition, found: list[Outcome]) -> list[Outcome]:
    """If a guardrail lets a run go on by returning nothing or by calling on, any other answer stops it."""
    own = {each.arg for each in definition.parameters}

    def goes_on(statement: ast.stmt) -> bool:
        value = getattr(statement, "value", None)
        called = {last_name(each) for each in nodes_in(statement) if isinstance(each, ast.Call)}
        return getattr(value, "value", value) is None or not own.isdisjoint(called)

    returns = [each.statement for each in found if isinstance(each.statement, ast.Return)]
    is_explicit = any(each.type is BehaviorType.GUARDRAIL_TRIP for each in found if each.statement in returns)
    if is_explicit or not (any(map(goes_on, returns)) or _falls_through(definition.node.body)):
        return found
    return [
        replace(each, type=BehaviorType.GUARDRAIL_TRIP)
        if each.type is _PLAIN and each.statement in returns and not goes_on(each.statement)
        else each
        for each in found
    ]


def _falls_through(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.With | ast.AsyncWith):
        return _falls_through(last.body)
    if isinstance(last, ast.Try):
        return any(map(_falls_through, [last.orelse or last.body, *(each.body for each in last.handlers)]))
    return not isinstance(last, ast.Return | ast.Raise)


def _pauses(value: ast.expr) -> bool:
    return any(isinstance(node, ast.Call) and last_name(node) in _PAUSES for node in nodes_in(value))
