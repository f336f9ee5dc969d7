"""All the evals of a repository, kept up to date."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from evalgap.evals.cases import run_case
from evalgap.evals.files import FileResult, Job, Traced, run_file, starters_in
from evalgap.evals.format import EvalFormat
from evalgap.evals.pytest.collection import count_tests, holds_tests
from evalgap.evals.rows import Dataset
from evalgap.evals.trace import Trace
from evalgap.files import Unreadable
from evalgap.model import Problem
from evalgap.semantics import calls, entry
from evalgap.semantics.entities import Call
from evalgap.semantics.heap import ROOT
from evalgap.semantics.machine import Focus
from evalgap.semantics.modules import Modules
from evalgap.semantics.references import Leads
from evalgap.semantics.source import FunctionKey, Read
from evalgap.semantics.stdlib.data import from_data
from evalgap.semantics.values import UNKNOWN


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
        self._formats = formats
        self._packages = {package: names for each in formats for package, names in each.packages.items()}
        self._suffixes = tuple(suffix for each in formats for suffix in each.suffixes)
        self._results: dict[str, FileResult] = {}
        self._reusable: dict[str, dict[str, Trace]] = {}
        self._datasets: dict[str, Dataset | None] = {}
        self._replays: dict[tuple[FunctionKey, str], Trace] = {}
        self._about: dict[str, tuple[int, frozenset[str]]] = {}
        self._focus = Focus()

    def outdate(self, reads: set[Read], paths: set[str]) -> None:
        for path, result in list(self._results.items()):
            if not result.reads.isdisjoint(reads):
                self._reusable[path] = self._results.pop(path).tests
        for path, tests in self._reusable.items():
            self._reusable[path] = {
                name: trace for name, trace in tests.items() if trace.reads.isdisjoint(reads)
            }
        self._replays = {key: trace for key, trace in self._replays.items() if trace.reads.isdisjoint(reads)}
        for path in paths:
            self._datasets.pop(path, None)
            self._about.pop(path, None)

    def run(self, focus: Focus, leads: Leads | None, tick: Callable[[int, int], None]) -> Evals:
        """With no `leads`, runs every test, and not only those that may reach a unit."""
        self._focus = focus
        evals = Evals()
        jobs = self._jobs(leads, evals) if focus.watched or leads is None else self._jobs(Leads({}), evals)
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
        self._read_datasets(evals)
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

    def _read_datasets(self, evals: Evals) -> None:
        for path in self._modules.codebase.contents.paths:
            if path.endswith(self._suffixes):
                if path not in self._datasets:
                    self._datasets[path] = self._read(path)
                if dataset := self._datasets[path]:
                    evals.datasets[path] = dataset
                    evals.problems += dataset.problems
                    if dataset.cases:
                        evals.counts[dataset.cases[0].eval.format][path] = len(dataset.cases)

    def _read(self, path: str) -> Dataset | None:
        contents = self._modules.codebase.contents
        try:
            text = contents.text(path)
        except Unreadable as error:
            return Dataset((), (error.problem,)) if "eval" in path.lower() else None
        readers = (each.read for each in self._formats if each.read and path.endswith(each.suffixes))
        return next(filter(None, (read(path, text, contents.config) for read in readers)), None)

    def replay(self, key: FunctionKey, arguments: str) -> Trace:
        """Where a tool goes when it is called with the arguments that a dataset expects."""
        if (key, arguments) not in self._replays:
            self._replays[key, arguments] = trace = Trace()
            definition = self._modules.codebase.definition(key)
            with self._modules.run(self._focus) as vm:

                def call() -> None:
                    assert definition
                    function = entry.function_for(vm, self._modules.load(vm, key.path), definition)
                    given = {name: from_data(vm, value) for name, value in json.loads(arguments).items()}
                    names = {each.arg for each in definition.parameters}
                    start = len(vm.jumps)
                    ends = vm.attempt(
                        lambda: calls.enter(vm, function, Call([], given, None, not names >= given.keys()))
                    )
                    vm.meet(ends + [(jump.version, UNKNOWN) for jump in vm.take(start, "raise")])

                run_case(vm, ROOT, call, trace, key, 1)
            trace.reads = frozenset(vm.reads)
        return self._replays[key, arguments]
