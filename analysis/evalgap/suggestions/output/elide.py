"""Hides the definitions that an edit does not touch from libcst, which takes a second for 10,000 lines."""

from __future__ import annotations

import ast
import io
import re
from collections.abc import Callable
from itertools import groupby
from typing import Final

from evalgap.syntax import parse

_MARK: Final = "evalgap_set_aside_"
_DEFINITIONS: Final = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def abridged(text: str, needed: str | None) -> tuple[str, Callable[[str], str]]:
    """The text with one line for each run of such definitions, and what puts them back.

    The first stays, since it shows the indentation, and so do the last and the one that is `needed`.
    """
    tree = (parsed := parse("", text)).tree
    if parsed.problems or _MARK in text:
        return text, str
    definitions = [each for each in tree.body if isinstance(each, _DEFINITIONS)]
    idle = {each for each in definitions[1:-1] if each.name != needed}
    runs = [list(run) for is_idle, run in groupby(tree.body, idle.__contains__) if is_idle]
    lines, parts = io.StringIO(text, newline="").readlines(), []
    for run in reversed(runs):
        first = min(each.lineno for each in (run[0], *getattr(run[0], "decorator_list", ())))
        start, end = first - 1, run[-1].end_lineno
        if not lines[start].startswith(("@", "def", "async", "class")):
            continue  # A decorator that starts on a later line than its `@`.
        whole = "".join(lines[start:end])
        parts.append(whole.rstrip("\r\n"))
        lines[start:end] = [f"{_MARK}{len(parts) - 1}{whole.removeprefix(parts[-1])}"]

    def restored(edited: str) -> str:
        return re.sub(rf"{_MARK}(\d+)", lambda match: parts[int(match[1])], edited)

    return "".join(lines), restored
