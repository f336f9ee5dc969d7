"""Finds and reads the repository's datasets, and keeps each until a file that it rests on changes."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Final

from evalgap.blame import working_on
from evalgap.evals.datasets.datafile import ANY_FILE, DataFile
from evalgap.evals.datasets.dataset_index import Dataset, merged, summarise
from evalgap.evals.datasets.rows import CHOICES, RowFault
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.evals.results import Evals
from evalgap.evals.running.run_file import Traced
from evalgap.evals.trace import IGNORES_ROWS
from evalgap.files import Unreadable
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution.modules import Modules
from evalgap.model import Problem
from evalgap.syntax import split_lines
from evalgap.syntax.documents import Malformed

MAX_SEPARATE_FILES: Final = 20
MAX_FAULT_TEXT: Final = 16 << 20
"""How much of a broken file is searched for the names that it puts in doubt."""


class Datasets:
    def __init__(self, modules: Modules, formats: Sequence[EvalFormat]) -> None:
        self._modules = modules
        self._contents = modules.codebase.contents
        self._readers = [each.reader for each in formats if each.reader]
        self._suffixes = tuple(suffix for each in self._readers for suffix in each.suffixes)
        self._listing: tuple[str, ...] = ()
        self._waiting: set[str] = set()
        self._found: dict[str, Dataset] = {}
        self._arranged: dict[str, Dataset] = {}
        self._paths_by_dependency: dict[Dependency, str] = {}
        """By what loading each file reads, the dataset that the file is, or is part of."""
        self._counts: dict[str, dict[str, int]] = {}
        self._dependents: dict[str, set[str]] = defaultdict(set)

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> None:
        self._waiting.update(paths, *(self._dependents.pop(path, ()) for path in paths))

    def add_to(self, evals: Evals) -> None:
        if (listing := self._contents.paths) is not self._listing:
            self._waiting.update(set(listing) ^ set(self._listing), self._dependents.pop(ANY_FILE, ()))
            self._listing = listing
        dropped = [self._found.pop(path) for path in self._waiting if path in self._found]
        for path in self._waiting:
            if path.lower().endswith(self._suffixes) and path in self._contents:
                with working_on(path):
                    if dataset := self._read(path):
                        self._found[path] = dataset
        if dropped or any(path in self._found for path in self._waiting):
            self._arrange()
        self._waiting.clear()
        loaders = self._loaders(evals)
        for path, dataset in self._arranged.items():
            if path in loaders:
                evals.datasets[path] = _as_run_by(dataset, loaders[path])
            elif evals.are_all_read:  # Or a test that is still unread may load it, and check nothing.
                evals.datasets[path] = dataset
            evals.problems += dataset.problems
        for format, counts in self._counts.items():
            dict.update(evals.counts[format], counts)

    def _arrange(self) -> None:
        """Where each case has a file of its own, the folder is the dataset."""
        groups: dict[object, list[Dataset]] = defaultdict(list)
        self._arranged, self._paths_by_dependency, self._counts = {}, {}, defaultdict(dict)
        for path, dataset in sorted(self._found.items()):
            groups[posixpath.dirname(path), dataset.whole.format, dataset.code].append(dataset)
            if dataset.whole.cases:
                self._counts[dataset.whole.format][path] = dataset.whole.cases
        for group in groups.values():
            for parts in [group] if len(group) > MAX_SEPARATE_FILES else ([each] for each in group):
                paths = [each.whole.span.path for each in parts]
                self._arranged[paths[0]] = merged(parts) if parts[1:] else parts[0]
                self._paths_by_dependency |= {
                    Dependency(ReadKind.MODULE if each.endswith(".py") else ReadKind.TEXT, each): paths[0]
                    for each in paths
                }

    def _read(self, path: str) -> Dataset | None:
        if problem := self._contents.set_aside.get(path):
            fault = RowFault(problem, self._contents.head(path, MAX_FAULT_TEXT))
            return None if path.endswith(".py") else summarise(path, "dataset", iter([fault]), lambda _: [])
        file = DataFile(path, self._modules.codebase)
        if not path.endswith(".py") and file.is_trace_export:
            return None
        readers = (
            each for each in self._readers if path.lower().endswith(each.suffixes) and each.probe(file)
        )
        dataset = next(filter(None, (self._read_as(reader, file) for reader in readers)), None)
        for other in file.depends_on - {path}:
            self._dependents[other].add(path)
        return dataset

    def _read_as(self, reader: Reader, file: DataFile) -> Dataset | None:
        lines_of = cache(lambda path: split_lines(self._contents.text(path)))
        try:
            if (rows := reader.read(file)) is None:
                return None
            dataset = summarise(file.path, reader.name, rows, lines_of)
        except (Unreadable, Malformed, RecursionError) as error:
            return summarise(file.path, reader.name, self._as_fault(file, error), lines_of)
        dataset.code, dataset.is_of_agents = file.code, file.is_among_evals or not reader.is_generic
        dataset.providers, dataset.sees_into_tools = file.providers, reader.sees_into_tools
        return dataset

    def _as_fault(self, file: DataFile, error: Exception) -> Rows:
        """A file that cannot be read is a problem only if it is plainly meant as a dataset."""
        if file.is_likely or not CHOICES.isdisjoint(file.keys.roles_among(file.head_keys | file.head_cells)):
            line = error.line if isinstance(error, Malformed) else 1
            message = error.message if isinstance(error, Malformed) else "this dataset is nested too deeply"
            problem = error.problem if isinstance(error, Unreadable) else Problem(file.path, line, message)
            yield RowFault(problem, self._contents.head(file.path, MAX_FAULT_TEXT))

    def _loaders(self, evals: Evals) -> dict[str, list[Traced]]:
        """An eval that opens or imports a dataset, or whose file does, ties it to the agents that it runs."""
        paths = self._paths_by_dependency

        def loaded(dependencies: Iterable[Dependency]) -> set[str]:
            return {paths[each] for each in paths.keys() & dependencies}

        by_module = cache(lambda path: loaded(self._modules.dependencies.get(path, frozenset())))
        loaders: dict[str, list[Traced]] = defaultdict(list)
        for source, trace in evals.traced if paths else ():
            # A library's case is meant to run an agent, even where that could not be followed.
            is_loader = trace.runs or trace.idle or trace.pass_mark or not source.is_test
            for path in (loaded(trace.dependencies) or by_module(source.span.path)) if is_loader else ():
                loaders[path].append((source, trace))
        return loaders


def _as_run_by(dataset: Dataset, loaders: list[Traced]) -> Dataset:
    """A dataset requires only what the strictest of the evals that load it does."""
    runs = tuple((source, run) for source, trace in loaders for run in trace.runs)
    dataset = replace(dataset, runs=runs, is_loaded=True)
    pass_mark = max(
        IGNORES_ROWS if trace.idle else 1.0 if trace.pass_mark is None else trace.pass_mark
        for _, trace in loaders
    )
    if pass_mark == IGNORES_ROWS:
        return replace(dataset, names={}, exclusive=[], attacks=[], ignored=None)
    if pass_mark < 1:
        spared = (name for name, cases in dataset.names.items() if cases.expected or not pass_mark)
        dataset.names = dataset.names | {
            name: cases.as_mentions()
            for name in spared
            if (cases := dataset.names[name]).recall_without >= pass_mark
        }
    return dataset
