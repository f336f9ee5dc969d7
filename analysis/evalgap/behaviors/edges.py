"""The edges that a router or a node gives one graph, by the routes that it picks and is declared to have."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from evalgap.behaviors.descriptions import situation_of
from evalgap.behaviors.guards import Guard, guarded
from evalgap.behaviors.routes import Routes
from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.facts import UnitFact
from evalgap.model import Edge, UnitKind
from evalgap.syntax import nodes_in


def edges_from(entry: UnitEntry, step: UnitFact) -> Iterator[Edge]:
    """One function may serve several nodes or graphs, each with routes of its own."""
    if step.source is None:
        return
    source, routes, name = step.source or step.name, step.routes or (), entry.unit.subject
    if step.rescues:
        yield Edge(step.rescues, source, entry.invocation.id, "on error")
    picked = [
        (branch.outcome.label, branch.behavior.id, branch.outcome.statement, branch.outcome.guards)
        for branch in entry.branches
        if branch.outcome.label and not branch.outcome.phrase
    ] or list(_only_route(entry, step))
    targets = set()
    chooser = name if step.kind is UnitKind.ROUTER else "goto"
    unconditional = "otherwise" if any(guards for *_, guards in picked) else chooser
    for label, behavior_id, statement, guards in picked:
        mapped = [target for each, target in (*step.listeners, *routes) if each == label]
        goes_past_map = not routes or any(isinstance(each, ast.Call) for each in nodes_in(statement))
        for target in mapped or ([label] if goes_past_map else []):
            targets.add(target)
            situation = situation_of(guards[-1:]).removeprefix("when ") or unconditional
            yield Edge(source, target, behavior_id, situation if label == target else label)
    declared = dict.fromkeys(step.destinations, chooser) | {target: label for label, target in routes}
    for target, label in declared.items():
        if target not in targets:
            yield Edge(source, target, entry.invocation.id, chooser if label == target else label)


def _only_route(entry: UnitEntry, step: UnitFact) -> Iterator[tuple[str, str, ast.stmt, tuple[Guard, ...]]]:
    """A function with one way out has no outcomes, and may still pick a route."""
    if step.kind in (UnitKind.ROUTER, UnitKind.NODE) and not entry.branches:
        placed = list(guarded(entry.definition.node.body, ()))
        routes = Routes(placed, step.kind is UnitKind.ROUTER, dict(step.constants))
        for statement, guards, _ in placed:
            picks = routes.picked_by(statement, guards) if isinstance(statement, ast.Return) else []
            yield from ((label, entry.invocation.id, statement, own) for label, _, own in picks if label)
