"""Chooses and orders the seeds for a unit: copied from an existing test's set-up, or built from scratch."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.model import Analysis, Eval
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.seeds.from_scratch import drafts_from_scratch, graph_drafts
from evalgap.suggestions.seeds.from_tests import drafts_from_test
from evalgap.suggestions.seeds.placement import file_for_tests_of
from evalgap.suggestions.simulation.simulator import Simulator

MAX_OWN: Final = 12
"""Tests of the unit itself whose set-up is tried."""
MAX_NEIGHBOURS: Final = 16
MAX_PER_NEIGHBOUR: Final = 3
MAX_STEPS_PER_FILE: Final = 20_000
"""For borrowing from one file's tests and trying each once. They share set-ups, so more add little."""


def _may_be_live(test: Eval) -> bool:
    return bool(re.search(r"(?<![a-z])(e2e|live|integ(ration)?|smoke)(?![a-z])", test.span.path))


class Seeds:
    def __init__(
        self, simulator: Simulator, analysis: Analysis, entry: UnitEntry, units: Sequence[UnitEntry]
    ) -> None:
        self._simulator = simulator
        self._analysis = analysis
        self._entry = entry
        self._lent: dict[tuple[Eval, str], list[Draft]] = {}
        self._spent = Counter[str]()
        key = entry.definition.key
        self._neighbours = sorted(
            (each for each in units if each is not entry and each.definition.key.path == key.path),
            key=lambda each: (
                each.definition.top_name != entry.definition.top_name,
                abs(each.unit.span.line - entry.unit.span.line),
            ),
        )

    def for_file(self, path: str | None, needs_graph: bool) -> Iterator[Iterable[Draft]]:
        """The drafts of each kind, best kind first, for a test in this file or in any."""
        entry = self._entry
        if needs_graph:
            yield graph_drafts(self._simulator, entry, self._destination(path))
            return
        yield self._borrowed([(test, entry) for test in self._tests_of(entry)[:MAX_OWN]], path)
        # A neighbour's test that may reach a real service is no model for a new one.
        nearby = [
            (test, each) for each in self._neighbours for test in self._tests_of(each)[:MAX_PER_NEIGHBOUR]
        ]
        offline = [(test, each) for test, each in nearby if not _may_be_live(test)]
        yield self._borrowed(offline[:MAX_NEIGHBOURS], path)
        yield drafts_from_scratch(self._simulator, entry, self._destination(path))

    def _borrowed(self, lenders: Iterable[tuple[Eval, UnitEntry]], path: str | None) -> Iterator[Draft]:
        """Following a test is costly, so each is followed once, and only when its turn comes."""
        for test, called in lenders:
            key, file = (test, called.unit.id), test.span.path
            if path not in (None, file):
                continue
            if key in self._lent:
                yield from self._lent[key]
            elif self._spent[file] < MAX_STEPS_PER_FILE:
                before = self._simulator.steps
                self._lent[key] = drafts_from_test(self._simulator, test, called, self._entry)
                yield from self._lent[key]
                self._spent[file] += self._simulator.steps - before

    def _tests_of(self, entry: UnitEntry) -> list[Eval]:
        behaviors = (entry.invocation, *(each.behavior for each in entry.branches))
        evidence = (
            each for behavior in behaviors for each in self._analysis.assessments[behavior.id].evidence
        )
        tests = dict.fromkeys(each.eval for each in evidence if each.eval.is_test)
        return sorted(tests, key=_may_be_live)

    def placeholder(self, path: str | None) -> Draft:
        """For a unit that no draft is seen to enter."""
        destination = self._destination(path)
        unknown = CallForm(ast.Name(re.sub(r"\W|^\d", "_", self._entry.definition.node.name)))
        return next(
            iter(drafts_from_scratch(self._simulator, self._entry, destination)),
            Draft(destination, unknown, {}),
        )

    def _destination(self, path: str | None) -> Destination:
        return Destination(
            path or file_for_tests_of(self._simulator.codebase, self._entry.definition.file.path)
        )
