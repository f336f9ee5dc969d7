"""First drafts: the set-up of a test that calls the unit or its neighbour, or else one from nothing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.model import Analysis, Eval
from evalgap.suggestions.borrowing import borrowed_drafts
from evalgap.suggestions.draft import Draft, Form, Home
from evalgap.suggestions.fresh import fresh_drafts, graph_drafts
from evalgap.suggestions.homes import file_for_tests_of
from evalgap.suggestions.lab import Lab

MAX_OWN: Final = 12
"""Tests of the unit itself whose set-up is tried."""
MAX_NEIGHBOURS: Final = 16
MAX_PER_NEIGHBOUR: Final = 3


class Scenes:
    def __init__(self, lab: Lab, analysis: Analysis, entry: UnitEntry, units: Sequence[UnitEntry]) -> None:
        self._lab = lab
        self._analysis = analysis
        self._entry = entry
        key = entry.definition.key
        self._neighbours = sorted(
            (each for each in units if each is not entry and each.definition.key.path == key.path),
            key=lambda each: (
                each.definition.top_name != entry.definition.top_name,
                abs(each.unit.span.line - entry.unit.span.line),
            ),
        )

    def for_file(self, path: str | None, needs_graph: bool) -> Iterator[list[Draft]]:
        """The drafts of each kind, best kind first, for a test in this file or in any."""
        if needs_graph:
            yield graph_drafts(self._lab, self._entry, self._home(path))
            return
        yield [each for each in self._borrowed if path in (None, each.home.path)]
        yield [each for each in self._adapted if path in (None, each.home.path)]
        yield fresh_drafts(self._lab, self._entry, self._home(path))

    @cached_property
    def _borrowed(self) -> list[Draft]:
        tests = self._tests_of(self._entry)[:MAX_OWN]
        return [
            draft for test in tests for draft in borrowed_drafts(self._lab, test, self._entry, self._entry)
        ]

    @cached_property
    def _adapted(self) -> list[Draft]:
        pairs = [
            (test, each) for each in self._neighbours for test in self._tests_of(each)[:MAX_PER_NEIGHBOUR]
        ]
        return [
            draft
            for test, called in pairs[:MAX_NEIGHBOURS]
            for draft in borrowed_drafts(self._lab, test, called, self._entry)
        ]

    def _tests_of(self, entry: UnitEntry) -> list[Eval]:
        behaviors = (entry.invocation, *(each.behavior for each in entry.branches))
        evidence = (
            each for behavior in behaviors for each in self._analysis.assessments[behavior.id].evidence
        )
        return list(
            dict.fromkeys(each.eval for each in evidence if each.eval.format in ("pytest", "unittest"))
        )

    def placeholder(self, path: str | None) -> Draft:
        """For a unit that no draft is seen to enter."""
        home = self._home(path)
        unknown = Form(ast.Name(re.sub(r"\W|^\d", "_", self._entry.definition.node.name)))
        return next(iter(fresh_drafts(self._lab, self._entry, home)), Draft(home, unknown, {}))

    def _home(self, path: str | None) -> Home:
        return Home(path or file_for_tests_of(self._lab.codebase, self._entry.definition.file.path))
