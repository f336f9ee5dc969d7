"""All the evals of a repository, kept up to date."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from evalgap.evals.datasets import Datasets
from evalgap.evals.files import FileResult, Job, Traced, run_file, starters_in
from evalgap.evals.format import EvalFormat
from evalgap.evals.pytest.collection import count_tests, holds_tests
from evalgap.evals.replays import Replays
from evalgap.evals.summary import Dataset
from evalgap.evals.trace import Trace
from evalgap.model import Problem
from evalgap.semantics.machine import Focus
from evalgap.semantics.modules import Modules
from evalgap.semantics.references import Leads
from evalgap.semantics.source import Read


@dataclass(slots=True)
class Evals:
    traced: list[Traced] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    problems: list[Problem] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """The Python files whose evals were run."""


class Suite:
    def __init__(self, modules: Modules, formats: Sequence[EvalFormat]) -> None:
        self._modules = modules
        self._packages = {package: names for each in formats for package, names in each.packages.items()}
        self._results: dict[str, FileResult] = {}
        self._reusable: dict[str, dict[str, Trace]] = {}
        self._datasets = Datasets(modules, formats)
        self.replay = Replays(modules)
        self._about: dict[str, tuple[int, frozenset[str]]] = {}

    def outdate(self, reads: set[Read], paths: set[str]) -> None:
        for path, result in list(self._results.items()):
            if not result.reads.isdisjoint(reads):
                self._reusable[path] = self._results.pop(path).tests
        for path, tests in self._reusable.items():
            self._reusable[path] = {
                name: trace for name, trace in tests.items() if trace.reads.isdisjoint(reads)
            }
        self.replay.outdate(reads)
        self._datasets.outdate(reads, paths)
        for path in paths:
            self._about.pop(path, None)

    def run(self, focus: Focus, leads: Leads | None, tick: Callable[[int, int], None]) -> Evals:
        """With no `leads`, runs every test, and not only those that may reach a unit."""
        self.replay.focus = focus
        evals = Evals()
        jobs = self._jobs(leads, evals)
        waiting = [job for job in jobs if job.path not in self._results or self._results[job.path].job != job]
        for done, job in enumerate(waiting):
            stale = self._results.get(job.path)
            reusable = stale.tests if stale else self._reusable.get(job.path, {})
            self._results[job.path] = run_file(
                self._modules, focus, job, reusable, partial(tick, done, len(waiting))
            )
            self._reusable.pop(job.path, None)
        self._results = {job.path: self._results[job.path] for job in jobs}
        seen = set()
        for path, result in self._results.items():
            evals.files.append(path)
            evals.problems += result.problems
            for each, trace in result.evals:
                if each not in seen:
                    seen.add(each)
                    evals.traced.append((each, trace))
                    if each.format not in ("pytest", "unittest"):
                        evals.counts[each.format][each.span.path] += 1
        self._datasets.add_to(evals)
        return evals

    def _jobs(self, leads: Leads | None, evals: Evals) -> list[Job]:
        codebase, jobs = self._modules.codebase, []
        for path in codebase.paths:
            if path not in self._about:
                file = codebase.file(path)
                is_ours = not path.startswith(codebase.library_folders)
                tests = (count_tests(file) or -1) if holds_tests(file) else 0
                self._about[path] = (tests, starters_in(file, self._packages) if is_ours else frozenset())
            tests, starters = self._about[path]
            if tests > 0:
                evals.counts["unittest" if "TestCase" in codebase.file(path).text else "pytest"][path] = tests
            given = leads.names.get(path, frozenset()) if leads else None
            if starters or (tests and (given is None or given)):
                jobs.append(Job(path, given, starters))
        return jobs
