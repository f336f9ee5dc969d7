"""Fits a URL's path to a route's template, where either may have parts that are not known."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from evalgap.interpreter.values import UNKNOWN, Text, Value, text

HOLE: Final = "\0"
"""Stands in a path or a template for text that is not known."""
MAX_SEGMENTS: Final = 16
_PARAMETER: Final = re.compile(r"\{(\w+)(?::(\w+))?\}|<(?:(\w+)(?:\([^>]*\))?:)?(\w+)>")
"""As Starlette writes one, or as Flask does."""
_ACCEPTED: Final = {"int": r"[\d\0]+", "float": r"[\d.\0]+", "uuid": r"[\da-fA-F\0-]+"}


class Fit(NamedTuple):
    agreed: int
    """How many segments are spelt out alike on both sides."""
    parameters: dict[str, Value]


def spelt(value: Value) -> str:
    if type(value) is Text:
        return "".join(HOLE if part is None else part for part in value.parts)
    return value if type(value) is str else HOLE


def as_value(spelling: str) -> Value:
    return text.concat(UNKNOWN if part == HOLE else part for part in re.split(f"({HOLE})", spelling))


def with_other_ending(path: str) -> str:
    """With a final slash if it has none, and else without."""
    return path.removesuffix("/") if path.endswith("/") else f"{path}/"


def fit(template: str, path: str, holes_span: bool) -> Fit | None:
    """Unless `holes_span`, a hole in the path is taken to hold no slash, but for one that starts it."""
    segments = path.split("/")
    if len(segments) > MAX_SEGMENTS:
        segments[MAX_SEGMENTS // 2 : -MAX_SEGMENTS // 2] = [HOLE]
        holes_span = True
    return _fit(template.split("/"), segments, holes_span)


def _fit(wanted: Sequence[str], given: Sequence[str], holes_span: bool, is_start: bool = True) -> Fit | None:
    if not wanted or not given:
        return None if wanted or given else Fit(0, {})
    first, segment = wanted[0], given[0]
    pattern, parameters = _compiled(first)
    takes_rest = next((name for name, kind in parameters if kind == "path"), None)
    if takes_rest or HOLE in first:
        sizes = [(1, size) for size in range(1, len(given) + 1)]
    elif HOLE in segment and (holes_span or is_start):
        sizes = [(size, 1) for size in range(1, len(wanted) + 1)]
    else:
        sizes = [(1, 1)]
    for own, taken in sizes:
        found = pattern.fullmatch("/".join(given[:taken])) if own == 1 else None
        if not (found or _may_spell(segment, first, is_whole=own == 1)):
            continue
        if rest := _fit(wanted[own:], given[taken:], holes_span, False):
            values = map(_converted, parameters, found.groups()) if found else ()
            return Fit(rest.agreed + (first == segment != HOLE), dict(values) | rest.parameters)
    return None


@lru_cache(maxsize=4_000)
def _compiled(segment: str) -> tuple[re.Pattern[str], list[tuple[str, str]]]:
    """A pattern for one segment of a template, and the name and kind of each parameter in it."""
    pattern, parameters, position = "", [], 0
    for found in _PARAMETER.finditer(segment):
        name, kind = found[1] or found[4], found[2] or found[3] or "str"
        accepted = ".*" if kind == "path" else _ACCEPTED.get(kind, "[^/]+")
        pattern += f"{re.escape(segment[position : found.start()])}({accepted})"
        parameters.append((name, kind))
        position = found.end()
    return re.compile(re.sub(f"{HOLE}+", ".*", pattern + re.escape(segment[position:]))), parameters


def _may_spell(segment: str, wanted: str, is_whole: bool) -> bool:
    """Whether a segment with a hole may be this one of a template, or else start with it."""
    if HOLE not in segment:
        return False
    start, end = segment.partition(HOLE)[0], segment.rpartition(HOLE)[2]
    return bool(_PARAMETER.search(wanted)) or (
        wanted.startswith(start) and (not is_whole or wanted.endswith(end))
    )


def _converted(parameter: tuple[str, str], spelling: str) -> tuple[str, Value]:
    name, kind = parameter
    if kind in ("str", "string", "path"):
        return name, as_value(spelling)
    return name, int(spelling) if kind == "int" and HOLE not in spelling else UNKNOWN


def filled(template: str, values: Mapping[str, str]) -> Value:
    return as_value(_PARAMETER.sub(lambda found: values[found[1] or found[4]], template))


def parameter_names(template: str) -> list[str]:
    return [found[1] or found[4] for found in _PARAMETER.finditer(template)]
