"""Follows all the evals of a repository, and after an edit redoes only those that it invalidates."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, count, filterfalse
from typing import Final, NamedTuple

from evalgap.blame import working_on
from evalgap.evals.dataset_loader import Datasets
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.pytest.collection import autouse_fixtures, equips_tests, holds_tests
from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.doctests import doctests_run
from evalgap.evals.formats.pytest.listing import listed_tests
from evalgap.evals.formats.pytest.other_runners import serves_another_runner
from evalgap.evals.formats.pytest.selection import left_out_file
from evalgap.evals.results import Evals
from evalgap.evals.running.pool import run_all
from evalgap.evals.running.replays import Replays
from evalgap.evals.running.run_file import FileResult, Job, run_file, starters_in
from evalgap.evals.running.scripts import is_script
from evalgap.evals.trace import Trace
from evalgap.index.source import Dependency, SourceFile
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.machine import Focus
from evalgap.interpreter.values import NOTHING
from evalgap.model import Hurry
from evalgap.reachability.names import RelevantNames

CALLS_BETWEEN_POLLS: Final = 50
"""Within one eval. That is a few milliseconds."""
_TEXT_FILES: Final = (".txt", ".rst", ".md")


class _About(NamedTuple):
    """What a file's text says of it, without parsing."""

    tests: frozenset[str]
    format: str
    is_runnable: bool
    starters: frozenset[str]
    equips: bool
    has_doctests: bool


class _OutOfTime(BaseException):
    pass


class Suite:
    def __init__(
        self, modules: Modules, fresh_modules: Callable[[], Modules], formats: Sequence[EvalFormat]
    ) -> None:
        """`fresh_modules` builds the same modules anew, in another process."""
        self._fresh_modules = fresh_modules
        self._modules = modules
        self._packages = {package: names for each in formats for package, names in each.packages.items()}
        self._results: dict[str, FileResult] = {}
        self._reusable: dict[str, dict[str, Trace]] = {}
        self._urgent: set[str] = set()
        """The files of the latest edit."""
        self._units_run: dict[str, set[str]] = {}
        """For a file that waits to be read again, the files whose units it used to run."""
        self._datasets = Datasets(modules, formats)
        self.replay = Replays(modules)
        self._about: dict[str, _About] = {}

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> None:
        for path, result in list(self._results.items()):
            if not result.dependencies.isdisjoint(dependencies):
                self._reusable[path] = self._results.pop(path).tests
                self._units_run[path] = {
                    each.function.path for _, trace in result.evals for each in trace.calls
                }
        for path, tests in self._reusable.items():
            self._reusable[path] = {
                name: trace for name, trace in tests.items() if dependencies.isdisjoint(trace.dependencies)
            }
        self._urgent = paths or self._urgent
        self.replay.invalidate(dependencies)
        self._datasets.invalidate(dependencies, paths)
        for path in paths:
            self._about.pop(path, None)

    def run(
        self,
        focus: Focus,
        relevant: RelevantNames | None,
        tick: Callable[[int, int], None],
        hurry: Hurry | None = None,
    ) -> Evals:
        """With no `relevant`, runs every test, and not only those that may reach a unit."""
        self.replay.focus = focus
        evals = Evals()
        jobs = self._jobs(relevant, evals)
        waiting = [job for job in jobs if job.path not in self._results or self._results[job.path].job != job]
        for job in waiting:
            if stale := self._results.pop(job.path, None):
                self._reusable[job.path] = stale.tests
        with suppress(_OutOfTime):
            self._catch_up(focus, waiting, tick, hurry)
        self._results = {job.path: self._results[job.path] for job in jobs if job.path in self._results}
        evals.are_all_read = len(self._results) == len(jobs)
        seen = set()
        for path, result in self._results.items():
            evals.files.append(path)
            evals.problems += result.problems
            self._recount(path, result, evals)
            for each, trace in result.evals:
                if each.is_test:
                    evals.traced.append((each, trace))
                elif each not in seen:
                    # Several files may run one dataset.
                    seen.add(each)
                    evals.traced.append((each, trace))
                    evals.counts[each.format][each.span.path] += 1
        self._datasets.add_to(evals)
        return evals

    def _recount(self, path: str, result: FileResult, evals: Evals) -> None:
        """Following a file shows tests that its text does not, and some of those to be switched off."""
        tests = [(each.name, trace.is_off) for each, trace in result.evals if each.is_test]
        if tests:
            about = self._about[path]
            running = about.tests.difference(name for name, _ in tests).union(
                name for name, is_off in tests if not is_off
            )
            evals.counts[about.format][path] = len(running)
            if not running:
                del evals.counts[about.format][path]

    def _catch_up(
        self, focus: Focus, jobs: list[Job], tick: Callable[[int, int], None], hurry: Hurry | None
    ) -> None:
        done, start, calls = 0, time.monotonic(), count(1)

        def poll(allowance: float = 1) -> None:
            tick(done, len(jobs))
            if hurry and time.monotonic() > start + allowance * hurry.seconds:
                raise _OutOfTime

        def poll_seldom() -> None:
            if next(calls) % CALLS_BETWEEN_POLLS == 0:
                # An eval that is abandoned has to be read again from its start, so it gets longer.
                poll(allowance=2)

        def remoteness(job: Job) -> tuple[bool, bool]:
            is_far = not hurry or self._units_run.get(job.path, set()).isdisjoint(hurry.paths)
            return job.path not in self._urgent, is_far

        def is_new(job: Job) -> bool:
            """Other processes take too long to start for a hurry, and could reuse no trace."""
            return not (hurry or self._reusable.get(job.path))

        new = list(filter(is_new, jobs))
        again = (
            run_file(self._modules, focus, job, self._reusable.setdefault(job.path, {}), poll)
            for job in sorted(filterfalse(is_new, jobs), key=remoteness)
        )
        first_runs = run_all(self._modules, self._fresh_modules, focus, new, poll)
        with closing(first_runs), self._modules.polling(poll_seldom):
            for result in chain(again, first_runs):
                self._results[result.job.path] = result
                self._reusable.pop(result.job.path, None)
                self._units_run.pop(result.job.path, None)
                done += 1

    def _jobs(self, relevant: RelevantNames | None, evals: Evals) -> list[Job]:
        codebase, jobs = self._modules.codebase, []
        abouts = {path: self._about.get(path) or self._look_at(path) for path in codebase.paths}
        equipped = tuple(
            path.removesuffix("conftest.py")
            for path, about in abouts.items()
            if about.equips and relevant and path in relevant.names
        )
        samples = set(self._samples(abouts, relevant)) if relevant else NOTHING
        for path, (tests, format, is_runnable, starters, _, has_doctests) in abouts.items():
            if tests:
                evals.counts[format][path] = len(tests)
            if not (starters or is_runnable or has_doctests):
                continue
            is_wanted_whole = path in samples or path.startswith(equipped)
            given = relevant.names.get(path, NOTHING) if relevant and not is_wanted_whole else None
            if starters or given is None or given or not codebase.file(path).text:
                jobs.append(Job(path, given, starters, bool(starters) or is_runnable, has_doctests))
        texts = (path for path in codebase.contents.paths if path.endswith(_TEXT_FILES))
        return jobs + [
            Job(path, None, has_code=False, has_doctests=True) for path in texts if self._has_doctests(path)
        ]

    def _samples(self, abouts: dict[str, _About], relevant: RelevantNames) -> Iterator[str]:
        """An autouse fixture that may run a unit does so for any test, so one small file will show it."""
        codebase = self._modules.codebase
        for path, names in relevant.names.items():
            if path.endswith("conftest.py") and not names.isdisjoint(autouse_fixtures(codebase.file(path))):
                folder = path.removesuffix("conftest.py")
                below = (each for each, about in abouts.items() if about.tests and each.startswith(folder))
                yield min(below, key=lambda each: len(abouts[each].tests), default="")

    def _has_doctests(self, path: str) -> bool:
        left_out = doctests_run(self._modules.codebase, path)
        return left_out is None or bool(left_out.on_request)

    def _may_run(self, file: SourceFile) -> bool:
        settings = settings_for(self._modules.codebase, file.path)
        left_out = left_out_file(settings, file.path, any_name="TestCase" in file.text)
        return left_out is None or bool(left_out.on_request)

    def _look_at(self, path: str) -> _About:
        with working_on(path):
            codebase = self._modules.codebase
            file, is_ours = codebase.file(path), not path.startswith(codebase.library_folders)
            self._about[path] = about = _About(
                listed_tests(file) if holds_tests(file) and self._may_run(file) else NOTHING,
                "unittest" if "TestCase" in file.text else "pytest",
                holds_tests(file) or is_script(file, self._modules) or serves_another_runner(file),
                starters_in(file, self._packages) if is_ours else NOTHING,
                equips_tests(file),
                is_ours and self._has_doctests(path),
            )
            return about
