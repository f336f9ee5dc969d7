"""The parts of files that an observation rests on, and digests that tell when one has changed."""

from __future__ import annotations

import ast
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Final, NamedTuple

from evalgap.behaviors.identity import digest
from evalgap.files import Unreadable
from evalgap.index.codebase import Codebase
from evalgap.index.source import WORD, Definition, FunctionKey, SourceFile, first_line
from evalgap.syntax.comments import without_comments

WHOLE: Final = "<whole>"
OUTLINE: Final = "<outline>"
"""A module without the bodies of its functions."""
SUPPORT: Final = "<support>"
"""A test file without its tests."""
LISTING: Final = "<listing>"
"""The names in a folder."""


class Part(NamedTuple):
    path: str
    name: str
    """One of the above, or a function's symbol. The bodies of the functions inside that are not in it."""


def part_of(function: FunctionKey) -> Part:
    """A lambda is in the part that defines it."""
    return Part(function.path, function.symbol.partition("<lambda>")[0].rstrip(".") or OUTLINE)


def functions_in(file: SourceFile, outer: Definition | None = None) -> Iterator[Definition]:
    for each in file.inside(outer) if outer else file.outermost:
        yield each
        yield from functions_in(file, each)


class Digests:
    """Comments, blank lines and line endings change none. What does not exist has an empty one."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, dict[str, str]]] = {}

    def of(self, part: Part, codebase: Codebase) -> str:
        contents, (path, name) = codebase.contents, part
        if name == LISTING:
            below = (posixpath.relpath(each, path) for each in contents.linkable if _is_in(each, path))
            return digest(*sorted({each.partition("/")[0] for each in below}))
        if not contents.can_link(path):
            return ""
        try:
            version: object = contents.text(path)
        except Unreadable:
            version = contents.source.stamp(path)
        if path not in self._known or self._known[path][0] != version:
            self._known[path] = version, {WHOLE: _whole(path, version, codebase)}
        known = self._known[path][1]
        if name != WHOLE and len(known) == 1 and path in codebase and not codebase.file(path).problems:
            known.update(_parts_of(codebase.file(path)))
        return known.get(name, "")


def _is_in(path: str, folder: str) -> bool:
    return folder == "." or path.startswith(f"{folder}/")


def _whole(path: str, text: object, codebase: Codebase) -> str:
    if isinstance(text, str):
        return digest(text.replace("\r\n", "\n"))
    with suppress(OSError):
        return sha256(codebase.contents.source.read(path)).hexdigest()[:16]
    return ""


def _parts_of(file: SourceFile) -> Iterator[tuple[str, str]]:
    def without(whole: range, gaps: Iterable[range]) -> str:
        left_out = {number for gap in gaps for number in gap}
        code = "\n".join(file.lines[number - 1] for number in whole if number not in left_out)
        return digest(*filter(None, map(str.rstrip, without_comments(code).split("\n"))))

    everything = range(1, len(file.lines) + 1)
    yield OUTLINE, without(everything, _bodies(file.outermost))
    yield SUPPORT, without(everything, map(_lines, _lone_tests(file)))
    for each in functions_in(file):
        yield each.key.symbol, without(_lines(each), _bodies(file.inside(each)))


def _lines(function: Definition) -> range:
    return range(first_line(function.node), (function.node.end_lineno or 0) + 1)


def _bodies(functions: Iterable[Definition]) -> Iterator[range]:
    """But for those that are cached, as an eval can use their result without running them."""
    for node in (each.node for each in functions):
        if not any("cache" in ast.unparse(each) for each in node.decorator_list):
            yield range(max(first_line(node.body[0]), node.lineno + 1), (node.end_lineno or 0) + 1)


def _lone_tests(file: SourceFile) -> list[Definition]:
    """Those that no other code names, and that replace none."""
    tests = [each for each in file.outermost if each.is_case and "#" not in each.key.symbol]
    mentions = Counter(WORD.findall(without_comments(file.text)) if tests else ())
    mentions.subtract(each.node.name for each in tests)
    return [each for each in tests if not mentions[each.node.name]]
