"""Reads home-made datasets in CSV, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Final

from evalgap.evals.datasets.datafile import TITLE_LINES, DataFile
from evalgap.evals.datasets.fields import listed, literal_in, snake
from evalgap.evals.datasets.rows import CHOICES, Keys, Role, RowFault
from evalgap.evals.datasets.switches import UnclearSwitch, is_ticked
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.model import Problem

SUFFIXES: Final = (".csv", ".tsv")
_DELIMITERS: Final = ",;\t|"

_NUMBERING: Final = re.compile(r"[ _.#]*\d+$")

Cells = list[tuple[str, str]]
"""Each with its column's heading, which need not be unique."""
Record = tuple[int, Cells] | RowFault


def records_in(file: DataFile, is_header: Callable[[list[str]], bool]) -> Iterator[Record] | None:
    """Each row under the header, with its line. The header also shows the delimiter."""
    lines = io.StringIO(file.text, newline="").readlines()
    for number, line in enumerate(islice(lines, TITLE_LINES)):
        splits = {each: [cell.strip().strip('"') for cell in line.split(each)] for each in _DELIMITERS}
        if fitting := [each for each, cells in splits.items() if is_header(cells)]:
            return _records(file.path, lines, number, max(fitting, key=lambda each: len(splits[each])))
    return None


def _records(path: str, lines: list[str], start: int, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    first = start
    try:
        for row in reader:
            cells, last = [cell.strip() for cell in row], start + reader.line_num
            text = "".join(lines[first:last])
            if not header:
                header = cells
            elif last > first + 1 and text.count('"') % 2:
                yield RowFault(Problem(path, first + 1, "a quotation mark in this row is never closed"), text)
            elif any(cells[len(header) :]):
                message = f"this row has more cells than the header; quote any cell that holds {delimiter!r}"
                yield RowFault(Problem(path, first + 1, message), text)
            elif any(cells) and cells != header and not text.startswith("#"):
                yield first + 1, list(zip(header, cells, strict=False))
            first = last
    except csv.Error as error:
        yield RowFault(Problem(path, first + 1, f"not valid CSV: {error}"), "".join(lines[first:]))


@lru_cache(maxsize=256)
def _key_for(heading: str, keys: Keys) -> str:
    return snake(heading if keys.roles_in([heading]) else _NUMBERING.sub("", heading))


def _is_dataset(file: DataFile, headings: set[str] | list[str]) -> bool:
    keys = (key for each in headings for key in _key_for(each, file.keys).split("."))
    return file.keys.is_eval(file.keys.roles_among(keys), file.is_among_evals)


def _read(file: DataFile) -> Rows | None:
    if (records := records_in(file, lambda cells: _is_dataset(file, cells))) is None:
        return None
    rows = list(records)
    first = next((row[1] for row in rows if not isinstance(row, RowFault)), [])
    if Role.RESULT in file.keys.roles_in(key for key, cell in first if cell):
        return None
    return _cases(file, rows)


def _cases(file: DataFile, records: list[Record]) -> Rows:
    columns = (pair for each in records if not isinstance(each, RowFault) for pair in each[1])
    # Where some rows are ticked, an empty cell may be the default or the lack of a tick.
    ticked = {key for key, cell in columns if is_ticked(snake(key), cell)}
    for record in records:
        if isinstance(record, RowFault):
            yield record
            continue
        line, cells = record
        # A row of totals or of notes has neither an input nor an expectation.
        if not file.keys.roles_of(row := _as_row(file, cells)):
            continue
        if unticked := sorted(ticked.difference(key for key, cell in cells if cell)):
            yield RowFault(Problem(file.path, line, str(UnclearSwitch(unticked[0], ""))), str(row))
        else:
            yield from file.keys.read(row, file.path, line, file.may_attack)


def _as_row(file: DataFile, cells: Cells) -> dict[str, Any]:
    """Dotted headings nest, and columns of tools that share a heading, or number it, make one list."""
    row: dict[str, Any] = {}
    for heading, cell in cells:
        *outer, key = _key_for(heading, file.keys).split(".")
        holder = row
        for name in outer:
            if not isinstance(holder.get(name), dict):
                holder[name] = {}
            holder = holder[name]
        if not holder.get(key):
            holder[key] = (cell.startswith("{") and literal_in(cell)) or cell or None
        elif cell and not CHOICES.isdisjoint(file.keys.roles_among([key])):
            holder[key] = [*listed(holder[key]), cell]
    return row


def _probe(file: DataFile) -> bool:
    return file.may_expect and _is_dataset(file, file.head_cells)


FORMAT: Final = EvalFormat(reader=Reader("csv", SUFFIXES, _probe, _read, is_generic=True))
