"""Interprets a regular expression on known text, within a limit on steps.

A pattern from scanned code is never handed to `re` whole, as its backtracking could take forever. Only its
pieces that leave no choice are, such as one character class.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, Final

MAX_PATTERN: Final = 2_000
MAX_STEPS: Final = 20_000
CHARACTERS_PER_STEP: Final = 100

Spans = dict[int, tuple[int, int]]
"""By group, with the whole match as group 0."""
_Ends = Iterator[tuple[int, Spans]]
_Matcher = Callable[["_Search", int, Spans], _Ends]
_CHARACTERS: Final = ("LITERAL", "NOT_LITERAL", "IN", "ANY")


class Undecided(Exception):
    """The pattern is malformed, uses a construct that is not interpreted, or takes too many steps."""


@dataclass(frozen=True, slots=True)
class Regex:
    matcher: _Matcher
    start: re.Pattern[str] | None
    """What every match starts with, if that leaves no choice."""
    groups: int
    names: dict[str, int]


@dataclass(slots=True)
class _Search:
    text: str
    steps: int = 0

    def step(self, characters: int = 0) -> None:
        self.steps += 1 + characters // CHARACTERS_PER_STEP
        if self.steps > MAX_STEPS:
            raise Undecided


@lru_cache(maxsize=512)
def parse(pattern: str, flags: int) -> Regex | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(pattern, flags) if len(pattern) <= MAX_PATTERN else None
        if tree is None:
            return None
        items, flags = list(tree), tree.state.flags
        start = _piece(items[:1], flags) if items and _leaves_no_choice(items[0]) else None
        return Regex(_sequence(items, flags), start, tree.state.groups - 1, dict(tree.state.groupdict))
    except (re.error, ValueError, OverflowError, RecursionError, Undecided):
        return None


@lru_cache(maxsize=2_048)
def find(pattern: str, flags: int, text: str, how: str) -> tuple[Spans, ...] | None:
    """The matches that `match`, `fullmatch`, `search` or `finditer` gives, or None if that is undecided."""
    if (regex := parse(pattern, flags)) is None:
        return None
    search, position, found = _Search(text), 0, list[Spans]()
    try:
        while position <= len(text):
            if regex.start and how in ("search", "finditer"):
                if not (first := regex.start.search(text, position)):
                    break
                position = first.start()
            follows_empty = bool(found) and found[-1][0] == (position, position)
            for end, spans in regex.matcher(search, position, {}):
                if (how != "fullmatch" or end == len(text)) and not (follows_empty and end == position):
                    found.append(spans | {0: (position, end)})
                    position = end
                    break
            else:
                position += 1
            if how in ("match", "fullmatch") or (found and how == "search"):
                break
    except (Undecided, RecursionError):
        return None
    return tuple(found)


def _leaves_no_choice(item: Any) -> bool:
    return item[0].name in (*_CHARACTERS, "AT")


def _piece(items: list[Any], flags: int) -> re.Pattern[str]:
    state = _parser.State()
    state.flags = flags
    compiled: re.Pattern[str] = _compiler.compile(_parser.SubPattern(state, items), flags)
    return compiled


def _sequence(items: list[Any], flags: int) -> _Matcher:
    if all(map(_leaves_no_choice, items)):
        return partial(_fixed, _piece(items, flags))
    length = next(position for position, item in enumerate(items) if not _leaves_no_choice(item))
    first = _sequence(items[:length], flags) if length else _construct(items[0], flags)
    rest = _sequence(items[max(length, 1) :], flags)
    return lambda search, at, spans: (
        end for middle in first(search, at, spans) for end in rest(search, *middle)
    )


def _fixed(piece: re.Pattern[str], search: _Search, at: int, spans: Spans) -> _Ends:
    search.step()
    if found := piece.match(search.text, at):
        yield found.end(), spans


def _construct(item: Any, flags: int) -> _Matcher:
    match item[0].name, item[1]:
        case "BRANCH", (_, choices):
            arms = [_sequence(list(each), flags) for each in choices]
            return lambda search, at, spans: (end for arm in arms for end in arm(search, at, spans))
        case "SUBPATTERN", (group, added, removed, inner):
            return partial(_group, group, _sequence(list(inner), (flags | added) & ~removed))
        case ("MAX_REPEAT" | "MIN_REPEAT") as kind, (least, most, inner):
            if len(inner) == 1 and inner[0][0].name in _CHARACTERS:
                longest = _piece([(_parser.MAX_REPEAT, (0, most, inner))], flags)
                return partial(_run_of, longest, least, kind == "MAX_REPEAT")
            return partial(_repeat, _sequence(list(inner), flags), least, most, kind == "MAX_REPEAT")
        case ("ASSERT" | "ASSERT_NOT") as kind, (direction, inner):
            back = inner.getwidth()[0] if direction < 0 else 0
            return partial(_look, _sequence(list(inner), flags), back, kind == "ASSERT")
    raise Undecided


def _group(group: int | None, inner: _Matcher, search: _Search, at: int, spans: Spans) -> _Ends:
    return ((end, found | {group: (at, end)} if group else found) for end, found in inner(search, at, spans))


def _run_of(
    longest: re.Pattern[str], least: int, is_greedy: bool, search: _Search, at: int, spans: Spans
) -> _Ends:
    found = longest.match(search.text, at)
    ends = range(at + least, found.end() + 1 if found else 0)
    search.step(len(ends))
    return ((end, spans) for end in (reversed(ends) if is_greedy else ends))


def _repeat(
    inner: _Matcher, least: int, most: int, is_greedy: bool, search: _Search, at: int, spans: Spans
) -> _Ends:
    search.step()
    if least <= 0 and not is_greedy:
        yield at, spans
    for end, found in inner(search, at, spans) if most else ():
        if end == at and most > 1:
            # Engines differ on a repeat that consumes nothing.
            raise Undecided
        yield from _repeat(inner, least - 1, most - 1, is_greedy, search, end, found)
    if least <= 0 and is_greedy:
        yield at, spans


def _look(inner: _Matcher, back: int, wanted: bool, search: _Search, at: int, spans: Spans) -> _Ends:
    found = next(inner(search, at - back, spans), None) if at >= back else None
    if (found is not None) == wanted:
        yield at, found[1] if found else spans
