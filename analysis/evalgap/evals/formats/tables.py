"""Reads home-made datasets in CSV, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Final

from evalgap.evals.datasets.datafile import TITLE_LINES, DataFile
from evalgap.evals.datasets.rows import Role, RowFault
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.model import Problem

SUFFIXES: Final = (".csv", ".tsv")
_DELIMITERS: Final = ",;\t|"

Record = tuple[int, dict[str, str]] | RowFault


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
                yield first + 1, dict(zip(header, cells, strict=False))
            first = last
    except csv.Error as error:
        yield RowFault(Problem(path, first + 1, f"not valid CSV: {error}"), "".join(lines[first:]))


def _is_dataset(file: DataFile, headings: set[str] | list[str]) -> bool:
    return file.keys.is_eval(file.keys.roles_in(headings), file.is_among_evals)


def _read(file: DataFile) -> Rows | None:
    if (records := records_in(file, lambda cells: _is_dataset(file, cells))) is None:
        return None
    rows = list(records)
    first = next((row[1] for row in rows if not isinstance(row, RowFault)), {})
    if Role.RESULT in file.keys.roles_in(key for key, cell in first.items() if cell):
        return None
    return _cases(file, rows)


def _cases(file: DataFile, records: list[Record]) -> Rows:
    keys = file.keys
    for record in records:
        if isinstance(record, RowFault):
            yield record
            continue
        line, cells = record
        filled = {key: cell for key, cell in cells.items() if cell}
        # A row of totals or of notes has neither an input nor an expectation.
        if keys.roles_in(filled):
            yield from keys.read(dict.fromkeys(cells) | filled, file.path, line, file.may_attack)


def _probe(file: DataFile) -> bool:
    return file.may_expect and _is_dataset(file, file.head_cells)


FORMAT: Final = EvalFormat(reader=Reader("csv", SUFFIXES, _probe, _read, is_generic=True))
