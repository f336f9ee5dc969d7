"""A short diff of two texts, in which their layout does not count."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from textwrap import shorten
from typing import Final

WIDTH: Final = 150
_CONTEXT: Final = 5
"""How many words to keep on each side of a change in a long line."""
_MOST_WORDS: Final = 3_000
"""Matching words takes the square of their number."""


def text_diff(before: str, after: str) -> list[str]:
    """Lines that start with `- ` or `+ `."""
    old, new = (
        [" ".join(line.split()) for line in text.splitlines() if line.strip()] for text in (before, after)
    )
    return [
        f"{sign} {shorten(line, WIDTH, placeholder=' …') if ' ' in line[:WIDTH] else line[:WIDTH]}"
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
        for sign, line in _block(old[start:end], new[new_start:new_end])
    ]


def _block(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Whole lines, unless they are long or were only wrapped otherwise."""
    was, now = (" ".join(lines).split() for lines in (old, new))
    if was == now:
        return
    is_short = all(len(line) <= WIDTH for line in (*old, *new)) and len(old) + len(new) <= 2
    matcher = SequenceMatcher(None, was[:_MOST_WORDS], now[:_MOST_WORDS], autojunk=False)
    if is_short or max(len(was), len(now)) > _MOST_WORDS or matcher.ratio() < 0.6:
        # What is cut off a long line must not be the part that changed.
        kind, _, shared, *_ = matcher.get_opcodes()[0]
        same = shared - _CONTEXT if kind == "equal" and len(old[0]) > WIDTH else 0
        for sign, (first_line, *lines) in (pair for pair in (("-", old), ("+", new)) if pair[1]):
            words = first_line.split()
            yield sign, _excerpt(words, max(min(same, len(words) - _CONTEXT), 0), len(words))
            yield from ((sign, line) for line in lines)
        return
    for first, *rest in matcher.get_grouped_opcodes(_CONTEXT):
        last = rest[-1] if rest else first
        yield "-", _excerpt(was, first[1], last[2])
        yield "+", _excerpt(now, first[3], last[4])


def _excerpt(words: Sequence[str], start: int, end: int) -> str:
    return " ".join([*["…"] * (start > 0), *words[start:end], *["…"] * (end < len(words))])
