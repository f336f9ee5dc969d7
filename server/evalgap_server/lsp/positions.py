"""Turns the engine's spans and texts into the editor's ranges and edits."""

import re
from bisect import bisect_right
from difflib import SequenceMatcher
from itertools import accumulate, islice
from typing import NamedTuple

from lsprotocol import types
from pygls.workspace import PositionCodec

from evalgap.model import Span
from evalgap.syntax import split_lines

_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_AFTER_LINE_END = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")


class _Block(NamedTuple):
    """Old lines that gave way to new ones."""

    old: range
    new: range


class Placer:
    """Places the spans of an analysed text in the text that the editor holds now."""

    def __init__(self, analysed: str, current: str, codec: PositionCodec) -> None:
        self._codec = codec
        self._old = split_lines(analysed)
        self._new = self._old if current == analysed else split_lines(current)
        self._blocks = [] if self._new is self._old else _changed_blocks(self._old, self._new)

    def range(self, span: Span) -> types.Range | None:
        """The part of the span that is on its first line, or None if that line was deleted."""
        if (place := self._place(span)) is None:
            return None
        line, start, end = place
        text = self._new[line]
        return types.Range(
            _position(line, text[:start], self._codec), _position(line, text[:end], self._codec)
        )

    def line(self, span: Span) -> int | None:
        place = self._place(span)
        return place[0] if place else None

    def _place(self, span: Span) -> tuple[int, int, int] | None:
        line = min(span.line, len(self._old)) - 1
        start = span.column
        end = span.end_column if span.end_line == span.line else len(self._old[line])
        if end <= start:
            start, end = _without_margins(self._old[line])
        passed = bisect_right(self._blocks, line, key=lambda block: block.old.start)
        if not passed:
            return line, start, end
        old, new = self._blocks[passed - 1]
        if line not in old:
            return line + new.stop - old.stop, start, end
        if not new:
            return None
        likeliest = new[min(line - old.start, len(new) - 1)]
        marked = self._old[line][start:end]
        for candidate in (likeliest, *new):
            if (found := self._new[candidate].find(marked)) >= 0:
                return candidate, found, found + len(marked)
        return likeliest, *_without_margins(self._new[likeliest])


def line_start(line: int) -> types.Range:
    position = types.Position(max(line - 1, 0), 0)
    return types.Range(position, position)


def text_edits(before: str, after: str, codec: PositionCodec) -> list[types.TextEdit]:
    """The edits that turn one text into the other, touching only the lines that differ."""
    old, new = _AFTER_LINE_END.split(before), _AFTER_LINE_END.split(after)

    def start_of(line: int) -> types.Position:
        return types.Position(line, 0) if line < len(old) else _position(len(old) - 1, old[-1], codec)

    return [
        types.TextEdit(
            types.Range(start_of(block.old.start), start_of(block.old.stop)),
            "".join(new[block.new.start : block.new.stop]),
        )
        for block in _changed_blocks(old, new)
    ]


def apply_change(text: str, change: types.TextDocumentContentChangeEvent, codec: PositionCodec) -> str:
    if not isinstance(change, types.TextDocumentContentChangePartial):
        return change.text
    start, end = _offset(text, change.range.start, codec), _offset(text, change.range.end, codec)
    return text[:start] + change.text + text[end:]


def _offset(text: str, position: types.Position, codec: PositionCodec) -> int:
    """A position past the end of its line, or of the text, means that end."""
    line = next(islice(_LINE.finditer(text), position.line, None), None)
    if line is None:
        return len(text)
    if line[1].isascii():
        return line.start() + min(position.character, len(line[1]))
    ends = list(accumulate(map(codec.client_num_units, line[1])))
    return line.start() + bisect_right(ends, position.character)


def _position(line: int, prefix: str, codec: PositionCodec) -> types.Position:
    return types.Position(line, len(prefix) if prefix.isascii() else codec.client_num_units(prefix))


def _without_margins(line: str) -> tuple[int, int]:
    end = len(line.rstrip())
    return end - len(line.strip()), end


def _changed_blocks(old: list[str], new: list[str]) -> list[_Block]:
    # Most edits are small, and difflib is slow on all that they leave alone.
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    return [
        _Block(range(head + old_start, head + old_stop), range(head + new_start, head + new_stop))
        for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes()
        if tag != "equal"
    ]


def _common_length(first: list[str], second: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
