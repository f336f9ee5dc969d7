"""Inline `# evalgap: ignore REASON` comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from evalgap.syntax.lines import unify_newlines

MARKER = "evalgap:"

_STRING_OR_COMMENT = re.compile(
    r"""
      \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+'
    | (?P<comment>\#[^\n]*)
    """,
    re.VERBOSE | re.DOTALL,
)
_IGNORE = re.compile(r"#\s*evalgap:\s*ignore(?![\w-])([^#]*(?:#\d[^#]*)*)")
_BLANK_OR_COMMENT = re.compile(r"\s*(#|$)")


@dataclass(frozen=True, slots=True)
class Ignore:
    line: int
    reason: str
    applies_to: int
    """Its own line; or the next line of code if it stands alone; or the `def` if that is a decorator's."""


@lru_cache(maxsize=1024)
def read_ignores(text: str) -> tuple[Ignore, ...]:
    text = unify_newlines(text)
    lines = text.split("\n")
    return tuple(Ignore(line, reason, _subject_line(lines, line)) for line, reason in _comments(text))


def _comments(text: str) -> Iterator[tuple[int, str]]:
    line, counted = 1, 0
    for token in _STRING_OR_COMMENT.finditer(text):
        if token["comment"] and (ignore := _IGNORE.search(token["comment"])):
            line += text.count("\n", counted, token.start())
            counted = token.start()
            reason = ignore[1].lstrip(" \t:,-\u2013\u2014").rstrip()
            yield line, reason[1:-1] if reason[:1] + reason[-1:] in ("()", "[]") else reason


def _subject_line(lines: list[str], line: int) -> int:
    following = range(line, len(lines) + 1)
    line = next((n for n in following if not _BLANK_OR_COMMENT.match(lines[n - 1])), line)
    if lines[line - 1].lstrip().startswith("@"):
        definition = ("def ", "async def ", "class ")
        return next((n for n in following if lines[n - 1].lstrip().startswith(definition)), line)
    return line
