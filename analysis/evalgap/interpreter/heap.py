"""The heap: all mutable state, kept as a tree of versions so that paths can part, be undone and meet."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, TypeAlias, TypeVar

from evalgap.interpreter.values import MISSING, Marker, Stateful, Value

Version: TypeAlias = list[Any]
"""One write: the version before it, its depth, and the object, key, old value and new value.

A plain list, as a scan makes millions. Only the old value ever changes, when `preset` alters the root.
The key `BORN` says that the object was made, or after a merge all those in the new value.
"""
Changes: TypeAlias = dict[Stateful, dict[Any, Value]]
_Born: TypeAlias = dict[Stateful, None]

ROOT: Final[Version] = [None, 0, None, None, None, None]
BORN: Final = Marker("born")
ABSENT: Final = Marker("absent")

_SEVERAL: Final = Stateful({})
"""Stands for all the objects that were made on paths that have met."""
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
        self._presets: list[tuple[Stateful, Any, Value, Value]] = []
        """What the run under way has changed at the root: object, key, old value and new value."""

    def new(self, thing: S) -> S:
        thing.owner = self.owner
        self.now = [self.now, self.now[1] + 1, thing, BORN, None, None]
        return thing

    def write(self, thing: Stateful, key: Any, value: Value) -> None:
        state = thing.vars
        self.now = [self.now, self.now[1] + 1, thing, key, state.get(key, ABSENT), value]
        state[key] = value
        if self.author is not None:
            thing.author = self.author
            self._signed.append(thing)

    def owns(self, thing: Stateful) -> bool:
        """Whether the run under way made this. Only then may it be changed in ways that cannot be undone."""
        return thing.owner == self.owner

    def preset(self, thing: Stateful, key: Any, value: Value) -> None:
        """Changes the state that every path of this run starts from. The heap must be `at_root`."""
        assert self.now is ROOT
        self._presets.append((thing, key, thing.vars.get(key, ABSENT), value))
        _put(thing, key, value)

    @contextmanager
    def at_root(self) -> Iterator[None]:
        """Steps back to the start of the run, and returns afterwards."""
        version = self.now
        self.restore(ROOT)
        try:
            yield
        finally:
            self.restore(version)

    @contextmanager
    def undone_afterwards(self) -> Iterator[None]:
        """One run: nothing that it writes or presets outlasts it."""
        start = len(self._presets)
        try:
            yield
        finally:
            self.restore(ROOT)
            self._take_presets(start)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Hides all that the run under way has done, so that another can start clean."""
        owner, author = self.owner, self.author
        with self.at_root():
            presets = self._take_presets(0)
            try:
                yield
            finally:
                for thing, key, _, new in presets:
                    self.preset(thing, key, new)
                self.owner, self.author = owner, author

    def _take_presets(self, start: int) -> list[tuple[Stateful, Any, Value, Value]]:
        taken, self._presets[start:] = self._presets[start:], []
        for thing, key, old, _ in reversed(taken):
            _put(thing, key, old)
        return taken

    def forget_authors(self) -> None:
        """Lets go of the visits that wrote to what outlives them."""
        for thing in self._signed:
            thing.author = None
        self.author, self._signed = None, []

    def restore(self, target: Version) -> None:
        here, there, ahead = self.now, target, []
        while here is not there:
            if here[1] >= there[1]:
                here, _, thing, key, old, _ = here
                if old is ABSENT:
                    thing.vars.pop(key, None)
                elif key is not BORN:
                    thing.vars[key] = old
            else:
                ahead.append(there)
                there = there[0]
        while ahead:
            _, _, thing, key, _, new = version = ahead.pop()
            if key is not BORN:
                version[4] = thing.vars.get(key, ABSENT)
                thing.vars[key] = new
        self.now = target

    def merge(self, versions: Sequence[Version]) -> None:
        """Moves to a state that stands for any of these."""
        base = versions[0]
        for version in versions:
            if version is not base:
                base = common_ancestor(base, version)
        paths = [_since(base, version) for version in versions]
        self.restore(base)
        now, depth = base, base[1]
        born: _Born = {}
        written_to: Changes = {}
        for written, made in paths:
            born |= made
            written_to |= written
        if born:
            now = [now, depth := depth + 1, _SEVERAL, BORN, None, born]
        # New objects come first, since joining the values of a key may look into them.
        for thing in sorted(written_to, key=born.__contains__, reverse=True) if born else written_to:
            is_old = thing not in born
            writes = [written.get(thing, _UNTOUCHED) for written, made in paths if is_old or thing in made]
            state = thing.vars
            for key, value in (writes[0] if len(writes) == 1 else _joined(thing, writes)).items():
                now = [now, depth := depth + 1, thing, key, state.get(key, ABSENT), value]
                state[key] = value
        self.now = now


def _joined(thing: Stateful, paths: list[dict[Any, Value]]) -> dict[Any, Value]:
    joined: dict[Any, Value] = {}
    for path in paths:
        for key, value in path.items():
            if key not in joined:
                before, values, differ = thing.vars.get(key, MISSING), [], False
                for each in paths:
                    values.append(other := each.get(key, before))
                    differ = differ or other is not value
                joined[key] = thing.joined(key, values) if differ else value
    return joined


def _put(thing: Stateful, key: Any, value: Value) -> None:
    if value is ABSENT:
        thing.vars.pop(key, None)
    else:
        thing.vars[key] = value


def _since(base: Version, version: Version) -> tuple[Changes, _Born]:
    """What was written between two versions, and the objects that were made."""
    writes = []
    while version is not base:
        if not version[2].transient:
            writes.append(version)
        version = version[0]
    found: Changes = {}
    born: _Born = {}
    for _, _, thing, key, _, new in reversed(writes):
        if key is BORN:
            born |= new or {thing: None}
        elif thing in found:
            found[thing][key] = new
        else:
            found[thing] = {key: new}
    return found, born


def changes(base: Version, version: Version) -> Changes:
    """Each object that was made or written to between two versions, with the last values written."""
    written, born = _since(base, version)
    return {thing: {} for thing in born} | written


def made_between(base: Version, version: Version) -> Collection[Stateful]:
    return _since(base, version)[1]


def overwritten(base: Version, version: Version) -> list[tuple[Stateful, Any, Value]]:
    """What the objects that existed at `base` held before each later write, latest first."""
    writes = []
    while version[1] > base[1]:
        writes.append(version)
        version = version[0]
    born = {each for _, _, thing, key, _, new in writes if key is BORN for each in (thing, *(new or ()))}
    return [
        (thing, key, MISSING if old is ABSENT else old)
        for _, _, thing, key, old, _ in writes
        if thing not in born
    ]


def common_ancestor(a: Version, b: Version) -> Version:
    while a is not b:
        if a[1] >= b[1]:
            a = a[0]
        else:
            b = b[0]
    return a
