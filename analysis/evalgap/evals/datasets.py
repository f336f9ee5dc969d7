"""The datasets of a repository, each read once until its file changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from evalgap.evals.format import EvalFormat
from evalgap.evals.rows import Dataset
from evalgap.files import Unreadable
from evalgap.semantics.modules import Modules
from evalgap.semantics.source import Read

if TYPE_CHECKING:
    from evalgap.evals.suite import Evals


class Datasets:
    def __init__(self, modules: Modules, formats: Sequence[EvalFormat]) -> None:
        self._contents = modules.codebase.contents
        self._formats = formats
        self._suffixes = tuple(suffix for each in formats for suffix in each.suffixes)
        self._read: dict[str, Dataset | None] = {}

    def outdate(self, reads: set[Read], paths: set[str]) -> None:
        for path in paths:
            self._read.pop(path, None)

    def add_to(self, evals: Evals) -> None:
        for path in self._contents.paths:
            if path.endswith(self._suffixes):
                if path not in self._read:
                    self._read[path] = self._dataset_in(path)
                if dataset := self._read[path]:
                    evals.datasets[path] = dataset
                    evals.problems += dataset.problems
                    if dataset.cases:
                        evals.counts[dataset.cases[0].eval.format][path] = len(dataset.cases)

    def _dataset_in(self, path: str) -> Dataset | None:
        try:
            text = self._contents.text(path)
        except Unreadable as error:
            return Dataset((), (error.problem,)) if "eval" in path.lower() else None
        readers = (each.read for each in self._formats if each.read and path.endswith(each.suffixes))
        return next(filter(None, (read(path, text, self._contents.config) for read in readers)), None)
