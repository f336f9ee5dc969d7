"""The nodes of the graph of what code may run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from evalgap.changes.affected.statements import Statement


class Kind(IntEnum):
    VALUE = auto()
    """A module-level name, with all that is registered with it."""
    CODE = auto()
    """The statements that bind a name."""
    CALLED = auto()
    """What runs when an import calls a name."""
    READ = auto()
    """A variable's value, where an import reads it."""
    EXISTS = auto()
    IMPORT = auto()
    """What importing a file does, besides binding names."""
    MODULE = auto()
    """All the names of a file."""
    FILE = auto()
    """A file that is not Python, and the code that it names."""
    APPLICATION = auto()
    """All code that is not the tests'."""


class Node(NamedTuple):
    kind: Kind
    path: str = ""
    name: str = ""


Place = tuple[str, str]
"""A file, and a name in it. An empty name stands for the whole file."""


def values_of(places: Iterable[Place]) -> Iterator[Node]:
    for path, name in places:
        yield Node(Kind.VALUE, path, name) if name else Node(Kind.MODULE, path)


def nodes_of(statement: Statement) -> list[Node]:
    return [Node(Kind.CODE, statement.file.path, name) for name in statement.names]
