"""The datasets of a repository, each read once until a file that it rests on changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Final

from evalgap.evals.datafile import ANY_FILE, DataFile
from evalgap.evals.format import EvalFormat, Reader, Rows
from evalgap.evals.rows import CHOICES, Fault
from evalgap.evals.summary import Dataset, summarise
from evalgap.evals.trace import Run
from evalgap.files import Unreadable
from evalgap.model import Eval, Problem
from evalgap.semantics.modules import Modules
from evalgap.semantics.source import Read
from evalgap.syntax import split_lines
from evalgap.syntax.documents import Malformed

if TYPE_CHECKING:
    from evalgap.evals.suite import Evals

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
        self._dependents: dict[str, set[str]] = defaultdict(set)

    def outdate(self, reads: set[Read], paths: set[str]) -> None:
        self._waiting.update(paths, *(self._dependents.pop(path, ()) for path in paths))

    def add_to(self, evals: Evals) -> None:
        if (listing := self._contents.paths) is not self._listing:
            self._waiting.update(set(listing) ^ set(self._listing), self._dependents.pop(ANY_FILE, ()))
            self._listing = listing
        for path in self._waiting:
            self._found.pop(path, None)
            if path.endswith(self._suffixes) and path in self._contents and (dataset := self._read(path)):
                self._found[path] = dataset
        self._waiting.clear()
        runs = self._runs_by_loaders(evals)
        for path, dataset in sorted(self._found.items()):
            evals.datasets[path] = replace(dataset, runs=tuple(runs.get(path, ())))
            evals.problems += dataset.problems
            if dataset.whole.cases:
                evals.counts[dataset.whole.format][path] = dataset.whole.cases

    def _read(self, path: str) -> Dataset | None:
        file = DataFile(path, self._modules.codebase)
        readers = (each for each in self._readers if path.endswith(each.suffixes) and each.probe(file))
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
        dataset.code = file.code
        return dataset

    def _as_fault(self, file: DataFile, error: Exception) -> Rows:
        """A file that cannot be read is a problem only if it is plainly meant as a dataset."""
        if file.is_likely or not CHOICES.isdisjoint(file.keys.roles_in(file.head_keys | file.head_cells)):
            line = error.line if isinstance(error, Malformed) else 1
            message = error.message if isinstance(error, Malformed) else "this dataset is nested too deeply"
            problem = error.problem if isinstance(error, Unreadable) else Problem(file.path, line, message)
            yield Fault(problem, self._contents.head(file.path, MAX_FAULT_TEXT))

    def _runs_by_loaders(self, evals: Evals) -> dict[str, list[tuple[Eval, Run]]]:
        """An eval that opens or imports a dataset, itself or at the top of its file, ties it to its agents."""
        wanted = {Read("module" if path.endswith(".py") else "text", path) for path in self._found}
        by_module = cache(lambda path: wanted & self._modules.reads.get(path, frozenset()))
        runs: dict[str, list[tuple[Eval, Run]]] = defaultdict(list)
        for source, trace in evals.traced if wanted else ():
            if trace.runs:
                for read in (wanted & trace.reads) or by_module(source.span.path):
                    runs[read.subject] += ((source, run) for run in trace.runs)
        return runs
