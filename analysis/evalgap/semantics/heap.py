"""All mutable state, kept as a tree of versions so that paths can part, be undone and meet again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from operator import is_
from typing import Any, Final, TypeAlias, TypeVar

from evalgap.semantics.values import MISSING, Marker, Stateful, Value

Version: TypeAlias = tuple[Any, int, Any, Any, Value, Value]
"""One write: the version before it, its depth, and the object, key, old value and new value."""
Changes: TypeAlias = dict[Stateful, dict[Any, Value]]

ROOT: Final[Version] = (None, 0, None, None, None, None)
BORN: Final = Marker("born")
ABSENT: Final = Marker("absent")

_UNTOUCHED: Final[dict[Any, Value]] = {}

S = TypeVar("S", bound=Stateful)


class Heap:
    def __init__(self) -> None:
        self.now = ROOT
        self.owner: str | None = None
        """The module being loaded, which owns whatever is made meanwhile."""
        self.author: Any = None
        """The visit under way, which is the author of whatever is written meanwhile."""
        self._signed: list[Stateful] = []

    def new(self, thing: S) -> S:
        thing.owner = self.owner
        self.now = (self.now, self.now[1] + 1, thing, BORN, None, None)
        return thing

    def write(self, thing: Stateful, key: Any, value: Value) -> None:
        state = thing.vars
        self.now = (self.now, self.now[1] + 1, thing, key, state.get(key, ABSENT), value)
        state[key] = value
        if self.author is not None:
            thing.author = self.author
            if thing.owner:
                self._signed.append(thing)

    def reset(self) -> None:
        """Undoes everything, and lets go of the visits that wrote to what outlives them."""
        self.restore(ROOT)
        for thing in self._signed:
            thing.author = None
        self.author, self._signed = None, []

    def restore(self, target: Version) -> None:
        here, there, ahead = self.now, target, []
        while here is not there:
            if here[1] >= there[1]:
                here, _, thing, key, old, _ = here
                if key is not BORN:
                    put(thing, key, old)
            else:
                ahead.append(there)
                there = there[0]
        while ahead:
            _, _, thing, key, _, new = ahead.pop()
            if key is not BORN:
                thing.vars[key] = new
        self.now = target

    def merge(self, versions: Sequence[Version]) -> None:
        """Moves to a state that stands for any of these."""
        base = versions[0]
        if all(version is base for version in versions):
            return self.restore(base)
        for version in versions:
            base = _common_ancestor(base, version)
        paths = [changes(base, version) for version in versions]
        self.restore(base)
        # For an object made since the paths parted, what it holds on each path that knows of it.
        made_on: dict[Stateful, list[dict[Any, Value]]] = {}
        for path in paths:
            for thing, written in path.items():
                states = made_on.setdefault(thing, [])
                if written.pop(BORN, ABSENT) is not ABSENT:
                    states.append(written)
        author, self.author = self.author, None
        for thing, states in made_on.items():
            if not states:
                self._join(thing, [path.get(thing, _UNTOUCHED) for path in paths])
                continue
            self.now = (self.now, self.now[1] + 1, thing, BORN, None, None)
            if len(states) > 1:
                self._join(thing, states)
            else:
                for key, value in states[0].items():
                    self.write(thing, key, value)
        self.author = author
        return None

    def _join(self, thing: Stateful, paths: list[dict[Any, Value]]) -> None:
        for key in dict.fromkeys(chain.from_iterable(paths)):
            before = thing.vars.get(key, MISSING)
            values = [each.get(key, before) for each in paths]
            agreed = all(map(is_, values, repeat(values[0])))
            self.write(thing, key, values[0] if agreed else thing.joined(key, values))


def put(thing: Stateful, key: Any, value: Value) -> None:
    """Writes past the heap's record."""
    if value is ABSENT:
        thing.vars.pop(key, None)
    else:
        thing.vars[key] = value


def changes(base: Version, version: Version) -> Changes:
    """The last value of everything written between two versions, in the order first written."""
    writes = []
    while version is not base:
        if not version[2].transient:
            writes.append(version)
        version = version[0]
    found: Changes = {}
    for _, _, thing, key, _, new in reversed(writes):
        found.setdefault(thing, {})[key] = new
    return found


def overwritten(base: Version, version: Version) -> list[tuple[Stateful, Any, Value]]:
    """What the objects that existed at `base` held before each later write, latest first."""
    writes = []
    while version[1] > base[1]:
        writes.append(version)
        version = version[0]
    born = {thing for _, _, thing, key, _, _ in writes if key is BORN}
    return [
        (thing, key, MISSING if old is ABSENT else old)
        for _, _, thing, key, old, _ in writes
        if thing not in born
    ]


def _common_ancestor(a: Version, b: Version) -> Version:
    while a is not b:
        if a[1] >= b[1]:
            a = a[0]
        else:
            b = b[0]
    return a
