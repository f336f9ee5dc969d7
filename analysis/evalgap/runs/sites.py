"""The statements that the probe watches, and how each may be altered."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.frameworks.kit.graphs import PASSES, TRIPS
from evalgap.index.source import Definition, FunctionKey
from evalgap.model import BehaviorType, UnitKind

_FAILURES: Final = (BehaviorType.TOOL_FAILURE, BehaviorType.ESCALATION)
_WORDS: Final[dict[str, str]] = {TRIPS: "True", PASSES: "False"}


class Site(NamedTuple):
    definition: Definition
    number: int
    labels: dict[str, str]
    """By the word that the probe finds in the value."""
    kind: str
    """As `probe.alter` names them."""
    behavior_ids: tuple[str, ...]

    @property
    def place(self) -> str:
        return place_of(self.definition, self.definition.statements[self.number])


def place_of(definition: Definition, node: ast.stmt) -> str:
    return f"{definition.key.path}:{node.lineno}:{node.col_offset}"


def watched_in(catalog: Catalog) -> dict[Definition, list[Site]]:
    """The units, and those of their helpers that have an outcome."""
    return {
        definition: list(_sites(entry, definition))
        for entry in catalog.units.values()
        for definition in dict.fromkeys([entry.definition, *(each.definition for each in entry.branches)])
    }


def signatures(catalog: Catalog) -> dict[FunctionKey, str]:
    """A run says nothing of a function that was not watched then as it is now."""
    return {
        definition.key: digest(*((each.number, *sorted(each.labels)) for each in sites))
        for definition, sites in watched_in(catalog).items()
    }


def _sites(entry: UnitEntry, definition: Definition) -> Iterator[Site]:
    branches = [each for each in entry.branches if each.definition is definition]
    for number, statement in enumerate(definition.statements):
        own = [each for each in branches if number in each.outcome.sites]
        gives = isinstance(statement, ast.Return | ast.Raise) or isinstance(
            getattr(statement, "value", None), ast.Yield
        )
        if own or (gives and definition is entry.definition):
            labels = {_WORDS.get(label, label): label for each in own if (label := each.outcome.label)}
            ids = tuple(each.behavior.id for each in own) or (entry.invocation.id,)
            yield Site(definition, number, labels, _kind(entry, own), ids)


def _kind(entry: UnitEntry, branches: list[Branch]) -> str:
    types = {each.behavior.type for each in branches}
    if entry.unit.kind is UnitKind.ROUTER:
        return "route"
    if entry.unit.kind is UnitKind.GUARDRAIL or any(each.is_refusal for each in types):
        return "refusal"
    return "result" if types.isdisjoint(_FAILURES) else "failure"
