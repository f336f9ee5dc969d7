"""The edges that a router or a node gives one graph, by the routes that it picks and is declared to have."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from evalgap.behaviors.guards import guarded
from evalgap.behaviors.routes import Routes
from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.facts import UnitFact
from evalgap.model import Edge, UnitKind


def edges_from(entry: UnitEntry, step: UnitFact) -> Iterator[Edge]:
    """One function may serve several nodes or graphs, each with routes of its own."""
    source, routes = step.source or step.name, step.routes or ()
    picked = [
        (branch.outcome.label, branch.behavior.id, branch.outcome.statement)
        for branch in entry.branches
        if branch.outcome.label and not branch.outcome.phrase
    ] or list(_only_route(entry, step))
    targets = set()
    for label, behavior_id, statement in picked:
        mapped = [target for each, target in routes if each == label]
        goes_past_map = not routes or any(isinstance(each, ast.Call) for each in ast.walk(statement))
        for target in mapped or ([label] if goes_past_map else []):
            targets.add(target)
            yield Edge(source, target, behavior_id)
    for target in dict.fromkeys((*(target for _, target in routes), *step.destinations)):
        if target not in targets:
            yield Edge(source, target, entry.invocation.id)


def _only_route(entry: UnitEntry, step: UnitFact) -> Iterator[tuple[str, str, ast.stmt]]:
    """A function with one way out has no outcomes, and may still pick a route."""
    if step.kind in (UnitKind.ROUTER, UnitKind.NODE) and not entry.branches:
        placed = list(guarded(entry.definition.node.body, ()))
        routes = Routes(entry.definition, placed, step.kind is UnitKind.ROUTER, dict(step.constants))
        for statement, guards, _ in placed:
            picks = routes.picked_by(statement, guards) if isinstance(statement, ast.Return) else []
            yield from ((label, entry.invocation.id, statement) for label, *_ in picks if label)
