"""Finds the line on which some words of a prompt are written."""

import re
from collections.abc import Callable, Iterable, Sequence

from evalgap.model import Span
from evalgap.syntax import split_lines

_LONGEST_PHRASE = 6


def first_difference(before: str, after: str) -> list[list[str]]:
    """Phrases of the later text at the first place where the two differ, the most telling first."""
    old, new = (re.findall(r"\w+", text) for text in (before, after))
    at = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    lengths = range(_LONGEST_PHRASE, 0, -1)
    phrases = (each for n in lengths for each in (new[at : at + n], new[max(at - n + 1, 0) : at + 1]))
    return [*filter(None, phrases), *filter(None, (new[max(at - n, 0) : at] for n in lengths))]


def place_of(
    phrases: Iterable[Sequence[str]], places: Sequence[Span], read: Callable[[str], str]
) -> Span | None:
    """The first line among these places that has one of the phrases."""
    files = {path: split_lines(read(path)) for path in {each.path for each in places}}
    lines = [
        (each.path, number, text)
        for each in places
        for number, text in enumerate(files[each.path][each.line - 1 : each.end_line], each.line)
    ]
    for phrase in phrases:
        pattern = re.compile(r"(?:\b|(?<=\\n))" + r"(?:\\n|\W)+".join(map(re.escape, phrase)) + r"\b")
        for path, number, text in lines:
            if pattern.search(text):
                return Span(path, number, number, len(text) - len(text.lstrip()), len(text.rstrip()))
    return None
