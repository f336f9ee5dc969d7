"""The format of `decisions.jsonl`: one versioned line for each decision or undo."""

import codecs
import json
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from evalgap.model import Problem
from evalgap.review.decision import LogEntry
from evalgap.review.folder import DECISIONS_PATH

if TYPE_CHECKING:
    from pydantic import TypeAdapter

VERSION = 1
_MERGE_MARKERS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")


@dataclass(frozen=True, slots=True)
class Decisions:
    entries: tuple[LogEntry, ...] = ()
    """Oldest first, whatever order a merge left the lines in."""
    problems: tuple[Problem, ...] = ()


def parse_log(data: bytes) -> Decisions:
    """A bad line costs only itself."""
    entries, problems = [], []
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), start=1):
        if line.strip():
            try:
                entries.append(_parse_line(line))
            except ValueError as error:
                problems.append(Problem(DECISIONS_PATH, number, str(error)))
    entries.sort(key=lambda entry: entry.moment)
    return Decisions(tuple(entries), tuple(problems))


def format_line(entry: LogEntry) -> bytes:
    fields = _adapter().dump_python(entry, exclude_defaults=True)
    fields["at"] = entry.at.isoformat()
    targets = fields.pop("targets")
    line = json.dumps({"version": VERSION, **fields, "targets": targets}, ensure_ascii=False)
    return line.encode(errors="backslashreplace") + b"\n"


def _parse_line(line: bytes) -> LogEntry:
    from pydantic import ValidationError

    if line.startswith(_MERGE_MARKERS):
        raise ValueError("This is a merge marker. Delete it and keep the lines of both sides.")
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This line is not JSON: {error}.") from None
    version = fields.get("version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"A newer evalgap wrote this line (format {version}). Upgrade to read it.")
    if version != VERSION:
        raise ValueError("This line is not a decision: it has no valid version.")
    try:
        return _adapter().validate_python(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise ValueError(f"This line is not a decision: {where}: {fault['msg']}.") from None


@cache
def _adapter() -> "TypeAdapter[LogEntry]":
    from pydantic import TypeAdapter

    return TypeAdapter(LogEntry)
