"""Reads a Jupyter notebook as the Python in its code cells, each line where the file has it."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, Final

NOTEBOOK: Final = ".ipynb"
_MAY_CHECK: Final = (b"assert", b"eval", b"Eval", b"experiment", b"expect", b"raises")
_CHECKS: Final = re.compile(r"assert|\.raises\(|\bexpect\b|(?<![a-z])eval(?!\()|evals?\.|Eval|experiment\(")
_END_OF_CELL: Final = re.compile(r"  # cell (\d+), to line (\d+)$")
_SOURCE: Final = re.compile(r'"source"\s*:\s*')
_STRING_OR_COMMENT: Final = re.compile(r""""[^"]*"|'[^']*'|#.*""")
_RUNS_ITS_CELL: Final = re.compile(r"%%(time|timeit|capture|prun|ipytest)\b")
_REWRITES: Final = (
    (re.compile(r"^(\s*)%run +(?:-\w +)*(?:\./)?(\w+)\.py\b.*"), r"\1from \2 import *"),
    (re.compile(r"^(\s*)%time +"), r"\1"),
    (re.compile(r"^(\s*[\w, ]+= *)(?:%[a-z]|![^=]).*"), r"\1get_ipython()"),
    (re.compile(r"^(\s*)(?:%%?[a-z]|![^=]|\?|[\w.]+\?\??\s*$|(?:pip|conda) install ).*"), r"\1pass"),
)
"""IPython's own syntax, and the Python that stands for it."""


def code_of(path: str, notebook: bytes) -> str:
    """Empty if it shows no sign of being an eval, as most do not. Raises ValueError."""
    is_named_as_eval = bool(_CHECKS.search(path))
    if not (is_named_as_eval or any(word in notebook for word in _MAY_CHECK)):
        return ""
    text = notebook.decode("utf-8-sig")
    lines: list[str] = []
    for number, first, last, cell in _code_cells(text):
        if code := list(_as_python(cell)):
            # Where the file has several lines of code to a line, they run on below their place.
            lines += [""] * (first - 1 - len(lines)) + code
            lines[-1] += f"  # cell {number}, to line {last}"
    whole = "".join(f"{each}\n" for each in lines)
    return whole if is_named_as_eval or _CHECKS.search(whole) else ""


def place_of(code: Sequence[str], line: int) -> tuple[int, int]:
    """For a line of a notebook's code, the number of its cell and the line of the file."""
    end = next(filter(None, map(_END_OF_CELL.search, code[line - 1 :])), None)
    return (int(end[1]), min(line, int(end[2]))) if end else (1, 1)


def _code_cells(text: str) -> Iterator[tuple[int, int, int, str]]:
    """Each with its number, and the first and last lines of the file that its source is on."""
    match json.loads(text):
        case {"metadata": {"kernelspec": {"language": str(language)}}} if language.lower() != "python":
            return
        case {"cells": list(cells)} if all(isinstance(each, dict) for each in cells):
            places = _sources(text)
        case _:
            raise ValueError("it has no list of cells")
    for number, cell in enumerate(cells, 1):
        source = cell.get("source", "")
        lines = next((lines for found, lines in places if found == source), (1, 1))
        if cell.get("cell_type") == "code":
            yield number, *lines, "".join(map(str, source)) if isinstance(source, list) else str(source)


def _sources(text: str) -> Iterator[tuple[Any, tuple[int, int]]]:
    """The value of each `source` key, some of which may be in outputs, with its first and last lines."""
    line, position = 1, 0
    for key in _SOURCE.finditer(text):
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        start = max(text.find('"', key.end(), end), key.end())
        line, position = line + text.count("\n", position, start), start
        yield value, (line, line + text.count("\n", start, end))


def _as_python(cell: str) -> Iterator[str]:
    if cell.lstrip().startswith("%%") and not _RUNS_ITS_CELL.match(cell.lstrip()):
        return
    is_continued, depth = False, 0
    for line in re.split(r"\r\n?|\n", textwrap.dedent(cell).rstrip()):
        code = line
        for pattern, replacement in _REWRITES if depth <= 0 else ():
            code = pattern.sub(replacement, code)
        yield "" if is_continued else code
        is_continued = (is_continued or code != line) and line.endswith("\\") and "%time " not in line
        bare = _STRING_OR_COMMENT.sub("", code)
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
