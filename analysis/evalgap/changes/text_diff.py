"""A short diff of two texts, in which their layout does not count."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Final

WIDTH: Final = 150
_CONTEXT: Final = 5
"""How many words to keep on each side of a change in a long line."""
_KEYWORD: Final = re.compile(r"(?:, |(?<=\())(?=(?:\{if [^}]*\} )?\w+=)|(?=\)$)")
_MOST_WORDS: Final = 3_000
"""Matching words takes the square of their number."""


def text_diff(before: str, after: str) -> list[str]:
    """Lines that start with `- ` or `+ `."""
    return _diff(before, after, _block)


def code_diff(before: str, after: str) -> list[str]:
    """Likewise, with each keyword of a long call on a line of its own."""
    if max(map(len, f"{before}\n{after}".split("\n"))) > WIDTH:
        before, after = (_KEYWORD.sub("\n", each) for each in (before, after))
    return _diff(before, after, _lines)


def _diff(
    before: str, after: str, show: Callable[[list[str], list[str]], Iterator[tuple[str, str]]]
) -> list[str]:
    old, new = (
        [" ".join(each.split()) for each in text.splitlines() if each.strip()] for text in (before, after)
    )
    return [
        f"{sign} {line if len(line) <= WIDTH else line[:WIDTH].rsplit(' ', 1)[0] + ' …'}"
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
        for sign, line in show(old[start:end], new[new_start:new_end])
    ]


def _lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield from (("-", line) for line in old)
    yield from (("+", line) for line in new)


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
