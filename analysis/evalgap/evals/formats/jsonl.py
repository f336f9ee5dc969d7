"""Reads home-made datasets in JSON Lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Final

from evalgap.evals.datasets.datafile import DataFile
from evalgap.evals.datasets.rows import CHOICES, INPUTS, Role, RowFault
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.model import Problem
from evalgap.syntax.documents import Malformed, parse_json

PROBE_ROWS: Final = 20
_PLAIN_KEYS: Final = frozenset({"input", "expected", "metadata", "id", "name", "tags"})
_LINE: Final = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")


def rows_in(text: str) -> Iterator[tuple[int, str, object]]:
    """Each line that is neither blank nor a comment, with its number, and its value or its error."""
    for number, match in enumerate(_LINE.finditer(text), 1):
        if (line := match[1].strip()) and not line.startswith(("#", "//")):
            try:
                yield number, line, parse_json(line)
            except Malformed as error:
                yield number, line, error


def _probe(file: DataFile) -> bool:
    if not file.may_expect and not file.mentions('"input"'):
        return False
    keys = file.keys
    rows = [row for _, _, row in islice(rows_in(file.head), PROBE_ROWS) if isinstance(row, dict)]
    if not rows:
        # Every line is broken, or the first is longer than the probe.
        roles = keys.roles_among(file.head_keys)
        return keys.is_eval(roles, file.is_among_evals) or (file.is_among_evals and bool(roles & INPUTS))
    roles_of_rows = list(map(keys.roles_of, rows))
    inputs = [roles for roles in roles_of_rows if roles & (INPUTS | CHOICES) and Role.RESULT not in roles]
    plain = sum("input" in row and row.keys() <= _PLAIN_KEYS for row in rows)
    return plain > len(rows) / 2 or any(file.is_among_evals or keys.is_eval(roles, False) for roles in inputs)


def _read(file: DataFile) -> Rows:
    keys = file.keys
    for number, line, row in rows_in(file.text):
        if isinstance(row, Malformed):
            yield RowFault(Problem(file.path, number, row.message), line)
        else:
            yield from keys.read(row, file.path, number, file.may_attack)


FORMAT: Final = EvalFormat(reader=Reader("jsonl", (".jsonl", ".ndjson"), _probe, _read, is_generic=True))
