"""Builds the interpreter's focus from the units, and tells which evals a change of focus outdates."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.graphs import label_of
from evalgap.model import UnitKind
from evalgap.semantics.codebase import Codebase
from evalgap.semantics.machine import Focus
from evalgap.semantics.references import Leads
from evalgap.semantics.source import Definition, FunctionKey, Read, ReadKind
from evalgap.semantics.values import NOTHING, Value


@dataclass(frozen=True, slots=True)
class Aim:
    watched: frozenset[FunctionKey] = NOTHING
    routers: frozenset[FunctionKey] = NOTHING
    leads: Leads = field(default_factory=lambda: Leads({}))
    contributors: dict[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def at(units: Collection[UnitEntry]) -> Aim:
        """Watches these units, and the functions that they hand their work to."""
        own = (each.definition.key for each in units)
        forwarded = (branch.definition.key for each in units for branch in each.branches)
        routers = (each.definition.key for each in units if each.unit.kind is UnitKind.ROUTER)
        return Aim(frozenset([*own, *forwarded]), frozenset(routers))

    @property
    def focus(self) -> Focus:
        return Focus(self.watched, self.leads, self._label_of, self.contributors)

    def _label_of(self, definition: Definition, value: Value) -> str | None:
        return label_of(value, definition.key in self.routers)

    def sees_otherwise(self, old: Aim, codebase: Codebase) -> Iterator[Read]:
        """The code that an eval would now follow differently."""
        for key in (old.watched ^ self.watched) | (old.routers ^ self.routers):
            if definition := codebase.definition(key):
                yield definition.read
        for path in old.leads.files_unlike(self.leads):
            if path in codebase and not (file := codebase.file(path)).is_test:
                yield from (each.read for each in file.outermost if old.leads(each) != self.leads(each))
        for path in old.contributors.keys() | self.contributors.keys():
            if old.contributors.get(path) != self.contributors.get(path):
                yield Read(ReadKind.MODULE, path)
