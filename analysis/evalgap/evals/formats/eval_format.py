"""The interface of an eval format: models of its Python API, and a reader for its files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from evalgap.evals.datasets.datafile import DataFile
from evalgap.evals.datasets.new_case import NewCase, Row
from evalgap.evals.datasets.rows import Case, RowFault
from evalgap.interpreter.library import Library

Rows = Iterable[Case | RowFault]


@dataclass(frozen=True, slots=True)
class Reader:
    """How a format's files are read."""

    name: str
    suffixes: tuple[str, ...]
    probe: Callable[[DataFile], bool]
    """Whether a file may be one, by its path and its `head` alone."""
    read: Callable[[DataFile], Rows | None]
    """None if it is not one after all."""
    is_generic: bool = False
    """Whether data for any other kind of test could look the same."""
    sees_into_tools: bool = True
    """Whether its runner sees the calls of an agent that is used as a tool."""
    new_row: Callable[[DataFile, list[Row], NewCase], Row] | None = None
    """Writes a case to go after some rows. Without it, a case copies the keys of those rows."""


@dataclass(frozen=True, slots=True)
class EvalFormat:
    library: Library = field(default_factory=Library)
    """Models of its Python API."""
    packages: Mapping[str, str] = field(default_factory=dict)
    """Its import names. With each, the names, separated by spaces, by which a script starts its evals."""
    reader: Reader | None = None
