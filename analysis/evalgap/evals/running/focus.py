"""Builds the interpreter's focus from the units, and tells which evals a change of focus invalidates."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.graphs import label_of
from evalgap.index.codebase import Codebase
from evalgap.index.source import Definition, Dependency, FunctionKey, ReadKind
from evalgap.interpreter.machine import Focus
from evalgap.interpreter.values import NOTHING, Value
from evalgap.model import UnitKind
from evalgap.reachability.names import RelevantNames


@dataclass(frozen=True, slots=True)
class FocusInputs:
    watched: frozenset[FunctionKey] = NOTHING
    routers: frozenset[FunctionKey] = NOTHING
    relevant: RelevantNames = field(default_factory=lambda: RelevantNames({}))
    contributors: dict[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def at(units: Collection[UnitEntry]) -> FocusInputs:
        """Watches these units, and the functions that they hand their work to."""
        own = (each.definition.key for each in units)
        forwarded = (branch.definition.key for each in units for branch in each.branches)
        routers = (each.definition.key for each in units if each.unit.kind is UnitKind.ROUTER)
        return FocusInputs(frozenset([*own, *forwarded]), frozenset(routers))

    @property
    def focus(self) -> Focus:
        return Focus(self.watched, self.relevant, self._label_of, self.contributors)

    def _label_of(self, definition: Definition, value: Value) -> str | None:
        return label_of(value, definition.key in self.routers)

    def sees_otherwise(self, old: FocusInputs, codebase: Codebase) -> Iterator[Dependency]:
        """The code that an eval would now follow differently."""
        for key in (old.watched ^ self.watched) | (old.routers ^ self.routers):
            if definition := codebase.definition(key):
                yield definition.dependency
        for path in old.relevant.files_unlike(self.relevant):
            if path in codebase and not (file := codebase.file(path)).is_test:
                yield from (
                    each.dependency for each in file.outermost if old.relevant(each) != self.relevant(each)
                )
        for path in old.contributors.keys() | self.contributors.keys():
            if old.contributors.get(path) != self.contributors.get(path):
                yield Dependency(ReadKind.MODULE, path)
