"""The stages of an analysis, each with what it keeps between analyses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.behaviors.catalog import Catalog, build_catalog
from evalgap.behaviors.own_tools import unmatched_settings
from evalgap.behaviors.readings import Survey
from evalgap.behaviors.survey import Surveyor
from evalgap.cache import Reducers
from evalgap.evals.formats import FORMATS
from evalgap.evals.formats.eval_format import Reader
from evalgap.evals.results import Evals
from evalgap.evals.running.focus import FocusInputs
from evalgap.evals.running.setup import new_modules, whole_library
from evalgap.evals.suite import Suite
from evalgap.files import Contents
from evalgap.index.codebase import Codebase
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.machine import Focus
from evalgap.matching.gathering import gather_evidence
from evalgap.matching.observations import with_observations
from evalgap.matching.verdicts import conclude
from evalgap.model import Analysis, Hurry, Problem
from evalgap.reachability.names import Reachability, RelevantNames
from evalgap.runs.store import StoredRuns

SMALL_REPOSITORY: Final = 400_000
"""Up to this many characters of Python, every file is read, whether it bears on an agent or not."""


class Stages:
    def __init__(self, contents: Contents) -> None:
        self.config = contents.config
        self.modules = new_modules(contents)
        self.codebase = self.modules.codebase
        self.reachability = Reachability(self.codebase)
        self.surveyor = Surveyor(self.modules, self.reachability)
        self.suite = Suite(self.modules, partial(new_modules, contents), FORMATS)
        self.catalog, self.evals = Catalog(), Evals()
        self._focus_inputs = FocusInputs()

    def take_in(self, changed: set[str]) -> bool:
        """Drops what changed files invalidate. False if that is everything."""
        if not changed:
            return True
        if (dependencies := self.codebase.update(changed)) is None:
            return False
        dependencies = self.modules.invalidate(dependencies, changed)
        self.reachability.update(changed)
        self.surveyor.invalidate(dependencies, changed)
        self.suite.invalidate(dependencies, changed)
        return True

    def analyse(
        self,
        tick: Callable[[str, int, int], None],
        read_everything: bool | None,
        runs: StoredRuns,
        hurry: Hurry | None,
    ) -> Analysis:
        codebase = self.codebase
        if read_everything is None:
            read_everything = (
                sum(len(codebase.file(path).text) for path in codebase.paths) <= SMALL_REPOSITORY
            )
        surveys = self.surveyor.survey(partial(tick, "Finding behaviours"))
        self.catalog = build_catalog(
            codebase, (fact for each in surveys.values() for fact in each.facts), self.catalog
        )
        relevant = self._refocus(surveys)
        self.evals = evals = self.suite.run(
            self._focus_inputs.focus,
            None if read_everything else relevant,
            partial(tick, "Following evals"),
            hurry,
        )
        read = codebase.paths if read_everything else {*surveys, *relevant.names} - {*evals.files}
        problems: list[Problem] = [*codebase.contents.problems, *codebase.contents.set_aside.values()]
        problems += unmatched_settings(self.config, surveys.values())
        for path in read:
            if path in codebase and (
                read_everything or not codebase.file(path).is_test or self.reachability.importers(path)
            ):
                problems += codebase.file(path).problems
        evals.problems += [
            each for each in problems if each.path in codebase and codebase.file(each.path).is_test
        ]
        problems += runs.problems
        evals = with_observations(evals, runs.observations(codebase, self.catalog), codebase)
        known = gather_evidence(self.catalog, evals, codebase, self.reachability, self.suite.replay)
        analysis = conclude(self.catalog, evals, known, problems, codebase.contents.paths)
        return analysis if self.evals.are_all_read else replace(analysis, is_early=True)

    def _refocus(self, surveys: dict[str, Survey]) -> RelevantNames:
        """Points the evals at the present units, and invalidates those that saw other ones."""
        contributors: dict[str, list[str]] = defaultdict(list)
        for path, survey in surveys.items():
            for owner in survey.contributes_to:
                contributors[owner].append(path)
        old, new = self._focus_inputs, FocusInputs.at(self.catalog.units.values())
        relevant = self.reachability.relevant_names(
            new.watched, contributors, [each.span for each in self.catalog.agents]
        )
        self._focus_inputs = new = replace(new, relevant=relevant, contributors=dict(contributors))
        if dependencies := set(new.sees_otherwise(old, self.codebase)):
            self.suite.invalidate(self.modules.dependents(dependencies), set())
        return relevant


def _reader_named(name: str, suffixes: tuple[str, ...]) -> Reader:
    readers = (each.reader for each in FORMATS if each.reader)
    return next(each for each in readers if (each.name, each.suffixes) == (name, suffixes))


def _unloaded(codebase: Codebase) -> Modules:
    return Modules(codebase, whole_library())


AS_STORED: Final[Reducers] = {
    Reader: lambda reader: (_reader_named, (reader.name, reader.suffixes)),
    Modules: lambda modules: (_unloaded, (modules.codebase,), {"dependencies": modules.dependencies}),
    **{kind: lambda each: (type(each), ()) for kind in (Evals, Focus)},
}
"""Readers are stored by name. What holds interpreted values is left out, and built again."""
