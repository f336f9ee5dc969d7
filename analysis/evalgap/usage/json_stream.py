"""Streams the JSON objects of an export, however they are laid out, and reads on past what is broken."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any, Final, cast

from pydantic_core import from_json

Record = dict[str, Any]

WINDOW: Final = 1 << 20
"""An object of up to this many characters is decoded in one go, and a larger one member by member."""
MAX_VALUE: Final = 16 << 20
"""Characters in one member of a record, such as a tool's result."""
MAX_DEPTH: Final = 100

_LISTS: Final = frozenset(
    {
        *("resourceSpans", "scopeSpans", "resource_spans", "scope_spans", "instrumentationLibrarySpans"),
        *("spans", "batches", "runs", "child_runs", "observations", "traces", "data", "items"),
    }
)
"""The members under which exports and pages of an API hold records."""
_GAP: Final = re.compile(r"[\s,\ufeff]*")
_KEY: Final = re.compile(r'"((?:[^"\\\n]|\\.)*)"\s*:\s*')
_OBJECT_ON_A_NEW_LINE: Final = re.compile(r"\n([ \t]*)\{")
_decode: Final = json.JSONDecoder().raw_decode


def records(path: Path, report: Callable[[int, str], None], start: int = 1) -> Iterator[tuple[int, Record]]:
    """Each object with the line of the value that holds it. `report` is told of each bad line."""
    with path.open("rb") as file:
        data = _Gzip(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        with io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "replace") as text:
            for _ in islice(text, start - 1):
                pass
            yield from (reader := _Reader(text, report, start)).read()
        if isinstance(data, _Gzip) and data.is_damaged:
            report(reader.line, "The compressed data is damaged or cut off after here.")


class _Gzip(gzip.GzipFile):
    """It ends where the damage is, so that all before that is read."""

    is_damaged = False

    def peek(self, n: int) -> bytes:
        return self._until_damage(super().peek, n)

    def read1(self, size: int = -1) -> bytes:
        return self._until_damage(super().read1, min(size, io.DEFAULT_BUFFER_SIZE))

    def _until_damage(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            return b"" if self.is_damaged else read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.is_damaged = True
            return b""


def _held_by(record: Record) -> list[Record]:
    found = [record]
    for each in found:
        if not _LISTS.isdisjoint(each):
            for key, items in each.items():
                if key in _LISTS and type(items) is list:
                    found += [item for item in items if type(item) is dict]
    return found


@dataclass(slots=True)
class _Open:
    """A list or an object whose end has not been read."""

    members: Record | None
    """None for a list."""
    line: int
    offset: int
    indent: int


class _Reader:
    def __init__(self, file: io.TextIOBase, report: Callable[[int, str], None], line: int) -> None:
        self._file = file
        self._report = report
        self._text = ""
        self._dropped = 0
        self._is_read = False
        self._at = 0
        self._mark = 0
        """Where the last item or member began. A line that was cut off seems to run on into the next."""
        self.line = line
        """The line of the mark."""
        self._open: list[_Open] = []
        self._large_depths: set[int] = set()
        """Where the last object was too large for the window, so that the next is not tried whole."""

    def read(self) -> Iterator[tuple[int, Record]]:
        while character := self._next():
            try:
                if (record := self._step(character)) is not None:
                    yield from zip(repeat(self.line), _held_by(record))
            except (ValueError, RecursionError) as error:
                self._skip(error)
        if self._open:
            self._report(self._open[-1].line, "What starts here is never closed: the file may be cut off.")

    def _step(self, character: str) -> Record | None:
        """Reads one item, member or bracket. Returns an object once it is whole."""
        members = self._open[-1].members if self._open else None
        if self._open and character == ("]" if members is None else "}"):
            self._at += 1
            is_large = self._dropped + self._at - self._open.pop().offset > WINDOW
            (self._large_depths.add if is_large else self._large_depths.discard)(len(self._open))
            return members
        if members is not None:
            self._member(members)
            return None
        self._move_mark(self._at)
        if character == "{" and len(self._open) not in self._large_depths:
            try:
                return self._whole_object()
            except ValueError:
                pass  # It is too large, or its fault is found member by member.
        if character not in "[{":
            raise ValueError("expected an object")
        self._enter({} if character == "{" else None)
        return None

    def _whole_object(self) -> Record:
        if not self._open and (end := self._text.find("\n", self._at)) > 0:
            try:
                # This parser is quicker, but has to be told where the value ends.
                line: Record = from_json(self._text[self._at : end], cache_strings="keys")
                self._at = end
                return line
            except ValueError:
                pass
        record, self._at = _decode(self._text, self._at)
        return cast(Record, record)

    def _member(self, members: Record) -> None:
        if not (key := _KEY.match(self._text, self._at)):
            raise ValueError("expected a key")
        self._move_mark(self._at)
        self._at = key.end()
        if key[1] in _LISTS and self._text.startswith("[", self._at):
            return self._enter(None)
        while True:
            try:
                members[key[1]], self._at = _decode(self._text, self._at)
                return None
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 10
                if self._is_read or not is_cut:
                    raise
                if len(self._text) - self._at > MAX_VALUE:
                    raise ValueError(f"a value is larger than {MAX_VALUE >> 20} MiB") from None
                self._fill(min(len(self._text), MAX_VALUE // 4))

    def _enter(self, members: Record | None) -> None:
        if len(self._open) == MAX_DEPTH:
            raise RecursionError
        before = self._text[max(self._at - MAX_DEPTH, 0) : self._at].rpartition("\n")[2]
        outer = self._open[-1] if self._open else None
        is_on_new_line = outer and outer.line != self.line
        indent = len(before) - len(before.lstrip()) if is_on_new_line else outer.indent if outer else 0
        self._open.append(_Open(members, self.line, self._dropped + self._at, indent))
        self._at += 1

    def _skip(self, error: ValueError | RecursionError) -> None:
        """Goes on at the next line that starts an object no further in than the broken one."""
        first = self.line
        is_in_list = bool(self._open) and self._open[-1].members is None and self._open[-1].line != first
        indent = MAX_DEPTH if is_in_list else self._open[-1].indent if self._open else 0
        while True:
            lines = _OBJECT_ON_A_NEW_LINE.finditer(self._text, self._mark)
            found = next((each for each in lines if len(each[1]) <= indent), None)
            self._at = found.end() - 1 if found else len(self._text)
            if found or self._is_read:
                break
            self._move_mark(max(self._mark, self._at - MAX_DEPTH))
            self._fill(WINDOW)
        self._move_mark(self._at)
        # A list that began on an earlier line, and no further in, holds that object too.
        while self._open and not (
            found
            and self._open[-1].members is None
            and self._open[-1].line < first
            and self._open[-1].indent <= len(found[1])
        ):
            self._open.pop()
        cause = (
            "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
        )
        rest = f" Reading goes on at line {self.line}." if found and self.line > first + 1 else ""
        cause = str(cause).removesuffix(" at").removesuffix(" starting")
        self._report(first, f"This is not valid JSON: {cause[0].lower()}{cause[1:]}.{rest}")

    def _next(self) -> str:
        """The next character that means something, with a window of text after it. Empty at the end."""
        while True:
            self._at = _GAP.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._is_read or len(self._text) - self._at >= WINDOW:
                return self._text[self._at : self._at + 1]
            if self._at - self._mark > 2 * MAX_VALUE:  # Endless white space.
                self._move_mark(self._at)
            self._fill(WINDOW)

    def _move_mark(self, to: int) -> None:
        self.line += self._text.count("\n", self._mark, to)
        self._mark = to

    def _fill(self, size: int) -> None:
        more = self._file.read(size)
        self._is_read = not more
        self._text = self._text[self._mark :] + more
        self._dropped += self._mark
        self._at -= self._mark
        self._mark = 0
