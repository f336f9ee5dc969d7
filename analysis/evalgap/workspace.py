"""The workspace, the engine's one entry point: it takes in changed files, and gives their analysis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.behaviors.catalog import Catalog, build_catalog
from evalgap.behaviors.own_tools import unmatched_settings
from evalgap.behaviors.readings import Survey
from evalgap.behaviors.survey import Surveyor
from evalgap.blame import files_at_fault
from evalgap.evals.formats import FORMATS
from evalgap.evals.results import Evals
from evalgap.evals.running.focus import FocusInputs
from evalgap.evals.running.setup import new_modules
from evalgap.evals.suite import Suite
from evalgap.files import Contents, Source
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import Codebase
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.limits import failure
from evalgap.matching.gathering import gather_evidence
from evalgap.matching.observations import with_observations
from evalgap.matching.verdicts import conclude
from evalgap.model import Analysis, Cancelled, EvalgapError, Problem, ProblemKind, Proposal
from evalgap.reachability.names import Reachability, RelevantNames
from evalgap.runs.store import StoredRuns
from evalgap.runtime import with_room_to_work

SMALL_REPOSITORY: Final = 400_000
"""Up to this many characters of Python, every file is read, whether it bears on an agent or not."""
MAX_SET_ASIDE: Final = 10
"""Files with a fault of ours that no stage caught. Each makes the analysis start again."""

Progress = Callable[[str, int, int], None]


class _Interrupted(BaseException):
    """Carries an exception from the caller's own callbacks past the handlers for faults of ours."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Workspace:
    """A root's files and their analysis. After any changes, the result equals a fresh one's.

    One thread at a time may use it. `read_everything` overrides the choice by size of what to read.
    """

    def __init__(
        self, source: Source, exclude: Sequence[str] = (), *, read_everything: bool | None = None
    ) -> None:
        self.contents = Contents(source, exclude)
        self.runs = StoredRuns(source.root)
        self._read_everything = read_everything
        self._stages: _Stages | None = None
        self._analysis: Analysis | None = None

    def set_buffer(self, path: str, text: str | None) -> None:
        """Puts unsaved text over a file, or with None takes it away."""
        self.contents.set_buffer(path, text)

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Looks at the source again: at these files and folders, or at all."""
        self.contents.refresh(paths)

    @property
    def catalog(self) -> Catalog:
        """The code behind the last analysis's behaviours."""
        assert self._stages
        return self._stages.catalog

    @property
    def codebase(self) -> Codebase:
        assert self._stages
        return self._stages.codebase

    @property
    def modules(self) -> Modules:
        assert self._stages
        return self._stages.modules

    @property
    def evals(self) -> Evals:
        """The traces and datasets behind the last analysis."""
        assert self._stages
        return self._stages.evals

    def proposals(self) -> list[Proposal]:
        """Settings for what looks like a tool, but was not taken for one in the last analysis."""
        assert self._stages
        found = with_room_to_work(self._stages.surveyor.own_tools.proposals)
        return [each for each in found if (each.path, each.symbol) not in self.catalog.units]

    def analyse(
        self, progress: Progress | None = None, cancelled: Callable[[], bool] | None = None
    ) -> Analysis:
        """Redoes only what has changed since the last call. Raises `Cancelled` once `cancelled()` is true."""

        def tick(stage: str, done: int, total: int) -> None:
            try:
                if cancelled and cancelled():
                    raise Cancelled
                if progress:
                    progress(stage, done, total)
            except Exception as error:
                raise _Interrupted(error) from None

        return with_room_to_work(partial(self._despite_faults, self.contents.take_changes(), tick))

    def _despite_faults(self, changed: set[str], tick: Progress) -> Analysis:
        while True:
            try:
                return self._catch_up(changed, tick)
            except _Interrupted as interruption:
                raise interruption.error from None
            except EvalgapError:
                raise
            except Exception as error:
                if last_resort := self._set_aside(error):
                    return last_resort

    def _catch_up(self, changed: set[str], tick: Progress) -> Analysis:
        stages = self._stages
        if stages is None or stages.config != self.contents.config or not stages.take_in(changed):
            self._stages, self._analysis = (stages := _Stages(self.contents)), None
        if self.runs.take_change() or changed or self._analysis is None:
            self._analysis = None
            self._analysis = stages.analyse(tick, self._read_everything, self.runs)
        return self._analysis

    def _set_aside(self, error: Exception) -> Analysis | None:
        """Leaves out the file that a fault arose in. If that cannot help, returns an empty analysis."""
        self._stages, known = None, self.contents.set_aside
        suspects = (each for each in files_at_fault(error) if each in self.contents and each not in known)
        path = next(suspects, None)
        problem = replace(failure(path or ".", 1, error), kind=ProblemKind.UNREADABLE)
        if path is None or len(known) == MAX_SET_ASIDE:
            known.clear()
            return Analysis({}, {}, (), {}, (), {}, (problem,), self.contents.paths)
        known[path] = problem
        return None


class _Stages:
    """The stages of an analysis, each with what it keeps between analyses."""

    def __init__(self, contents: Contents) -> None:
        self.config = contents.config
        self.modules = new_modules(contents)
        self.codebase = self.modules.codebase
        self.reachability = Reachability(self.codebase)
        self.surveyor = Surveyor(self.modules, self.reachability, FRAMEWORKS)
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

    def analyse(self, tick: Progress, read_everything: bool | None, runs: StoredRuns) -> Analysis:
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
            self._focus_inputs.focus, None if read_everything else relevant, partial(tick, "Following evals")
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
        return conclude(self.catalog, evals, known, problems, codebase.contents.paths)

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
