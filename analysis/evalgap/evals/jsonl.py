"""JSON Lines datasets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Final

from evalgap.evals.format import EvalFormat
from evalgap.evals.rows import Dataset, has_expectation, has_input, read_row
from evalgap.files import Config
from evalgap.model import Problem, Span
from evalgap.semantics.source import WORD
from evalgap.syntax.documents import Malformed, parse_json

PROBE_LINES: Final = 20
EVAL_FOLDER: Final = re.compile(r"(^|/)(evals?|evaluations?)/", re.IGNORECASE)
_LINE: Final = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")


def _rows(text: str) -> Iterator[tuple[int, str, object]]:
    for number, match in enumerate(_LINE.finditer(text), 1):
        if line := match[1].strip():
            try:
                yield number, line, parse_json(line)
            except Malformed as error:
                yield number, line, error


def read(path: str, text: str, config: Config) -> Dataset | None:
    keys = config.dataset_keys
    probe = [row for _, _, row in islice(_rows(text), PROBE_LINES) if not isinstance(row, Malformed)]
    inputs = [row for row in probe if has_input(row, keys)]
    is_plain = 2 * len(inputs) > len(probe) and all("input" in row for row in inputs if isinstance(row, dict))
    in_eval_folder = bool(EVAL_FOLDER.search(path) and (inputs or (text.strip() and not probe)))
    if not (is_plain or in_eval_folder or any(has_expectation(row, keys) for row in inputs)):
        return None
    cases, unread = [], []
    for number, line, row in _rows(text):
        if isinstance(row, dict) and has_input(row, keys):
            cases.append(read_row(row, Span(path, number, number, 0, len(line)), "jsonl", keys))
        else:
            message = (
                row.message if isinstance(row, Malformed) else "this row is not an object with an `input`"
            )
            unread.append((Problem(path, number, message), frozenset(WORD.findall(line))))
    return Dataset(tuple(cases), tuple(problem for problem, _ in unread), tuple(unread))


FORMAT: Final = EvalFormat(suffixes=(".jsonl", ".ndjson"), read=read)
