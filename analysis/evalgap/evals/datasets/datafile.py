"""Reads a file that may be a dataset. Its start decides, so application data is never read in full."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Final

from evalgap.evals.datasets.fields import snake
from evalgap.evals.datasets.rows import ATTACK, Keys, keys_for
from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.syntax.documents import parse_located_json, parse_yaml

PROBE: Final = 8 * 1024
LONG_PROBE: Final = 128 * 1024
"""For a file whose path speaks of evals or tests."""
TITLE_LINES: Final = 10
"""How far down a table's header may be."""
JSON: Final = (".json",)
YAML: Final = (".yaml", ".yml")
ANY_FILE: Final = ""
"""Among what a dataset depends on: which files there are."""

_AMONG_EVALS: Final = re.compile(r"(?<![a-z])(eval(s|set|sets|uations?)?|goldens?)(?![a-z])")
_LIKELY: Final = re.compile(
    r"eval|golden|scenario|dataset|promptfoo|[._-]test\.|(cases?|tests)\.\w+$|(^|/)cases/"
)
_KEYS_OF_SPANS: Final = (
    {"run_type", "inputs"},
    {"span_data", "trace_id"},
    {"trace_id", "start_time"},
    {"trace_id", "level", "input", "type"},
    {"resource_spans"},
)
_KEY_BACKWARDS: Final = re.compile(r""": *["']?([\w-]{1,40}(?: [a-z]{1,12})?)""")


class DataFile:
    def __init__(self, path: str, codebase: Codebase, depends_on: set[str] | None = None) -> None:
        self.path = path
        self.codebase = codebase
        self.depends_on = set() if depends_on is None else depends_on
        self.depends_on.add(path)
        self.code: tuple[str, ...] | None = None
        """Set by a format that says which Python files its cases run."""
        self.providers: tuple[FunctionKey, ...] = ()
        """And by one that says which functions in them."""
        self.is_among_evals = bool(_AMONG_EVALS.search(path.lower()))
        self.is_likely = bool(_LIKELY.search(path.lower()))

    @property
    def keys(self) -> Keys:
        return keys_for(self.codebase.contents.config.dataset_keys)

    @cached_property
    def head(self) -> str:
        return self.codebase.contents.head(self.path, LONG_PROBE if self.is_likely else PROBE)

    @cached_property
    def _lower_head(self) -> str:
        return self.head.lower()

    def mentions(self, *stems: str) -> bool:
        return any(map(self._lower_head.__contains__, stems))

    @cached_property
    def may_expect(self) -> bool:
        return self.is_among_evals or self.mentions(*self.keys.stems)

    @cached_property
    def head_keys(self) -> set[str]:
        """What looks like a key near the start of JSON or YAML, in snake case."""
        # Read backwards, each key begins with its colon, which a regular expression finds at once.
        found = {each[::-1] for each in set(_KEY_BACKWARDS.findall(self.head[::-1]))}
        return {snake(key) for each in found for key in (each, each.rpartition(" ")[2])}

    @property
    def is_trace_export(self) -> bool:
        """A record of what happened has inputs and outputs too, and checks nothing."""
        if not self.mentions("run_type", "trace_id", "traceid"):
            return False
        keys = self.head_keys
        return any(map(keys.issuperset, _KEYS_OF_SPANS)) and not any("expect" in each for each in keys)

    @cached_property
    def head_cells(self) -> set[str]:
        """What looks like a column's heading in the first lines of a table, in snake case."""
        lines = self.head[:PROBE].splitlines()[:TITLE_LINES]
        return {snake(cell.strip(' "')) for line in lines for cell in re.split(r"[,;\t|]", line)}

    @property
    def text(self) -> str:
        """Raises `Unreadable`."""
        return self.codebase.contents.text(self.path)

    @cached_property
    def document(self) -> Any:
        """Raises `Unreadable` or `Malformed`."""
        return parse_located_json(self.text) if self.path.lower().endswith(JSON) else parse_yaml(self.text)

    @cached_property
    def may_attack(self) -> bool:
        text = self.text.lower()
        signs = ("inject", "canary", "poison", "ignore ", "disregard ")
        return any(map(text.__contains__, signs)) and bool(ATTACK.search(text))

    def beside(self, name: str) -> DataFile | None:
        """A file that this one refers to, if there is one."""
        other = DataFile(self._resolved(name), self.codebase, self.depends_on)
        return other if self.codebase.contents.can_link(other.path) else None

    def matching(self, glob: str) -> Iterator[DataFile]:
        self.depends_on.add(ANY_FILE)
        paths = fnmatch.filter(self.codebase.contents.paths, self._resolved(glob).replace("**/", "*"))
        return (DataFile(path, self.codebase, self.depends_on) for path in paths)

    def _resolved(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), name))


def line_of(row: object, default: int = 1) -> int:
    return getattr(row, "line", default)
