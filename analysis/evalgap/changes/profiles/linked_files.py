"""Finds the files that code reads a prompt from."""

import re
from collections.abc import Iterable, Iterator, Sequence

from evalgap.changes.profiles.holes import OR, as_pattern, shown
from evalgap.matching.teams import nearest
from evalgap.syntax.documents import Malformed, parse_document


def files_named(path: str, reader: str, paths: Sequence[str]) -> list[str]:
    """Those nearest to the reader that fit the longest end of a path, in which a hole fits any name."""
    segments = [each for each in re.split(r"[/\\]", path.split(OR)[-1]) if each not in ("", ".", "..")]
    for start, first in enumerate(segments):
        if not shown(first).startswith("{"):
            pattern = re.compile("(^|/)" + "/".join(map(as_pattern, segments[start:])) + "$")
            if found := nearest(filter(pattern.search, paths), reader, str):
                return found
    return []


def entry_in(path: str, text: str, keys: Iterable[object]) -> str | None:
    """The text under some keys of a file of data. A key that is not known leaves all."""
    try:
        data = parse_document(path, text)
    except Malformed:
        return None
    for each in keys:
        data = data.get(each, data) if isinstance(data, dict) else data
    return "\n".join(_leaves(data))


def line_of_entry(text: str, keys: Iterable[object]) -> int:
    start = 0
    for each in keys:
        if found := re.compile(rf"(?<!\w){re.escape(str(each))}\W? ?[:=\]]").search(text, start):
            start = found.start()
    return text.count("\n", 0, start) + 1


def _leaves(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _leaves(each)
    else:
        yield str(data)
