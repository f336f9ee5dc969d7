"""Streams the calls of one export, each with a key that is the same in every export that holds it."""

from __future__ import annotations

import binascii
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Final

from evalgap.model import EvalgapError, Problem
from evalgap.usage.calls import RecordedCall
from evalgap.usage.formats import reader_for
from evalgap.usage.json_stream import records

MAX_PROBLEMS: Final = 20
"""Listed for one file. All are counted."""


@dataclass(slots=True)
class Export:
    path: Path
    spans: int = 0
    """How many were read so far, calls or not."""
    bad_lines: int = 0
    problems: list[Problem] = field(default_factory=list)

    def calls(self, start: int = 1) -> Iterator[tuple[int, RecordedCall]]:
        """Each with its line."""
        try:
            for line, record in records(self.path, self.report, start):
                if (read := reader_for(record)) is None:
                    continue
                try:
                    if (call := read(record)) and (type(call.name), type(call.agent)) != (str, str):
                        raise TypeError
                except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
                    self.report(line, "A span here has a field of the wrong type.")
                    continue
                self.spans += 1
                if call:
                    # With no id, a call is known by its content and its turn, which a copy keeps.
                    call.id = call.id or f"{self.spans} {record}"
                    yield line, call
        except OSError as error:
            raise EvalgapError(f"Cannot read {self.path}: {error.strerror}.") from None

    def report(self, line: int, message: str) -> None:
        self.bad_lines += 1
        if self.bad_lines <= MAX_PROBLEMS:
            self.problems.append(Problem(str(self.path), line, message))


def key_of(trace_id: object, span_id: object) -> int:
    text = f"{trace_id} {span_id}"
    if text.endswith("=") or text.startswith("0x"):
        text = f"{_hexadecimal(trace_id)} {_hexadecimal(span_id)}"
    return int.from_bytes(blake2b(text.lower().encode(errors="replace")).digest()[:8], signed=True)


def _hexadecimal(id: object) -> str:
    """The console exporter writes `0x` first, and protobuf's own JSON has base64."""
    text = str(id)
    if text.endswith("=") and len(text) in (12, 24) and text.isascii():
        try:
            return binascii.a2b_base64(text).hex()
        except binascii.Error:
            return text
    return text.removeprefix("0x")
