"""Splits a stream of events, and one such as `data: {...}`, so that the JSON in each keeps its data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Final

from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Many, Text, Value, present, text

_JSON: Final = "\0"
"""Stands for the JSON in an event."""
_JSON_START: Final = re.compile(r'[{\["]')


def split(vm: Machine, whole: Value, method: str, arguments: Sequence[Value]) -> list[Value] | None:
    """The pieces that a method of `str` gives. None if this is no way to split a stream or an event."""
    if method not in ("split", "splitlines", "partition") or not isinstance(whole, Text):
        return None
    separator = "\n" if method == "splitlines" else next(iter(arguments), None)
    is_by_line = separator in ("\n", "\n\n") and len(arguments) < 2 and method != "partition"
    if type(whole) is text.Streamed and is_by_line:
        return [*_lines(vm, whole.chunks, separator), *[Many("")] * (method == "split")]
    event = _spelt(whole)
    if event is None or "data:" not in event or not all(type(each) in (str, int) for each in arguments):
        return None
    stops_early = method == "partition" or arguments[1:] == [1] or separator in ("data:", "data: ")
    if is_by_line or (stops_early and separator and type(separator) is str and separator in event):
        return [_filled(each, whole) for each in getattr(event, method)(*arguments)]
    return None


def _lines(vm: Machine, chunks: Sequence[Value], separator: Value) -> list[Value]:
    """Each depends only on the exits that its own chunk does."""

    def lines_of(chunk: Value) -> Value:
        *lines, rest = (_spelt(chunk) or _JSON).split(separator)
        return (Many(text.concat([Many(chunk)])),) if rest else tuple(_filled(each, chunk) for each in lines)

    return [
        Many(present(line)) if type(chunk) is Many else line
        for chunk in chunks
        for line in containers.items_of(vm, vm.lift(lines_of, present(chunk)))
    ]


def _spelt(event: Value) -> str | None:
    if type(event) is not Text or event.payload is None:
        return event if type(event) is str else None
    before, after = event.parts[0] or "", event.parts[-1] or ""
    return _JSON_START.split(before)[0] + _JSON + after


def _filled(piece: str, event: Value) -> Value:
    before, found, after = piece.partition(_JSON)
    return text.concat([before, event.payload, after]) if found and type(event) is Text else piece
