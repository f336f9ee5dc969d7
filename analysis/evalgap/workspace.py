"""The workspace, the engine's one entry point: it takes in changed files, and gives their analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Final

from evalgap.blame import files_at_fault
from evalgap.cache import Cache, StoredWork
from evalgap.files import Contents, Source
from evalgap.model import Analysis, Cancelled, EvalgapError, Hurry, ProblemKind, Proposal
from evalgap.runtime import made_to_last, with_room_to_work

# A result that is found in the cache needs none of the engine, whose imports take longer than all the rest.
if TYPE_CHECKING:
    from evalgap.behaviors.catalog import Catalog
    from evalgap.evals.results import Evals
    from evalgap.index.codebase import Codebase
    from evalgap.interpreter.execution.modules import Modules
    from evalgap.runs.store import StoredRuns
    from evalgap.stages import Stages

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
        self,
        source: Source,
        exclude: Sequence[str] = (),
        *,
        read_everything: bool | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.contents = Contents(source, exclude)
        self._read_everything = read_everything
        self._stages: Stages | None = None
        self._analysis: Analysis | None = None
        self._has_worked = False
        key = (str(source.root), tuple(exclude), read_everything)
        self._stored = StoredWork(cache, self.contents, key) if cache else None

    @cached_property
    def runs(self) -> StoredRuns:
        from evalgap.runs.store import StoredRuns

        return StoredRuns(self.contents.source.root)

    def set_buffer(self, path: str, text: str | None) -> None:
        """Puts unsaved text over a file, or with None takes it away."""
        self.contents.set_buffer(path, text)

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Looks at the source again: at these files and folders, or at all."""
        self.contents.refresh(paths)

    @property
    def catalog(self) -> Catalog:
        """The code behind the last analysis's behaviours."""
        return self._ready().catalog

    @property
    def codebase(self) -> Codebase:
        return self._ready().codebase

    @property
    def modules(self) -> Modules:
        return self._ready().modules

    @property
    def evals(self) -> Evals:
        """The traces and datasets behind the last analysis."""
        return self._ready().evals

    def proposals(self) -> list[Proposal]:
        """Settings for what looks like a tool, but was not taken for one in the last analysis."""
        found = with_room_to_work(self._ready().surveyor.own_tools.proposals)
        return [each for each in found if (each.path, each.symbol) not in self.catalog.units]

    def analyse(
        self,
        progress: Progress | None = None,
        cancelled: Callable[[], bool] | None = None,
        hurry: Hurry | None = None,
    ) -> Analysis:
        """Redoes only what has changed since the last call. Raises `Cancelled` once `cancelled()` is true."""
        recalled = self._stored.result() if self._stored and not self._has_worked else None
        return recalled or self.work_out(progress, cancelled, hurry)

    def work_out(
        self,
        progress: Progress | None = None,
        cancelled: Callable[[], bool] | None = None,
        hurry: Hurry | None = None,
    ) -> Analysis:
        """Like `analyse`, but takes no finished result from the cache, and so gets ready for edits."""

        def tick(stage: str, done: int, total: int) -> None:
            try:
                if cancelled and cancelled():
                    raise Cancelled
                if progress:
                    progress(stage, done, total)
            except Exception as error:
                raise _Interrupted(error) from None

        self._has_worked = True
        return with_room_to_work(partial(self._despite_faults, self.contents.take_changes(), tick, hurry))

    def store(self) -> None:
        """Keeps the last analysis for a later process, unless the files have changed since it began.

        Worker processes read the disk for themselves, so they may have seen text that this one has not.
        """
        contents, analysis = self.contents, self._analysis
        if not (self._stored and self._stages and analysis) or contents.set_aside or contents.has_changes:
            return
        from evalgap.stages import AS_STORED

        if not analysis.is_early and self.runs.admitted is None:
            self._stored.store_result(analysis)
        self._stored.store_stages(self._stages, AS_STORED)

    def _ready(self) -> Stages:
        if self._stages is None:
            self.work_out()
        assert self._stages
        return self._stages

    def _despite_faults(self, changed: set[str], tick: Progress, hurry: Hurry | None) -> Analysis:
        while True:
            try:
                return self._catch_up(changed, tick, hurry)
            except _Interrupted as interruption:
                raise interruption.error from None
            except EvalgapError:
                raise
            except Exception as error:
                if last_resort := self._set_aside(error):
                    return last_resort

    def _catch_up(self, changed: set[str], tick: Progress, hurry: Hurry | None) -> Analysis:
        if self._stages is None:
            made_to_last(partial(import_module, "evalgap.stages"))
        from evalgap.stages import Stages

        if self._stages is None and self._stored and not self.contents.set_aside:
            # To stored stages, the differences on the disk are edits like any other.
            self._stages, changed = self._stored.stages() or (None, changed)
            self._analysis = None
        stages = self._stages
        if stages is None or stages.config != self.contents.config or not stages.take_in(changed):
            self._stages, self._analysis = (stages := Stages(self.contents)), None
        if self.runs.take_change() or changed or self._analysis is None or self._analysis.is_early:
            self._analysis = None
            with self._stored.analysing() if self._stored else nullcontext():
                self._analysis = stages.analyse(tick, self._read_everything, self.runs, hurry)
        return self._analysis

    def _set_aside(self, error: Exception) -> Analysis | None:
        """Leaves out the file that a fault arose in. If that cannot help, returns an empty analysis."""
        from evalgap.interpreter.limits import failure

        self._stages, known = None, self.contents.set_aside
        suspects = (each for each in files_at_fault(error) if each in self.contents and each not in known)
        path = next(suspects, None)
        problem = replace(failure(path or ".", 1, error), kind=ProblemKind.UNREADABLE)
        if path is None or len(known) == MAX_SET_ASIDE:
            known.clear()
            return Analysis({}, {}, (), {}, (), {}, (problem,), self.contents.paths)
        known[path] = problem
        return None
