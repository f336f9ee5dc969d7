"""Tunes Python's garbage collector and stack for an analysis, which makes millions of long-lived objects."""

import gc
import sys
from collections.abc import Callable
from typing import Final, TypeVar

T = TypeVar("T")

RECURSION_LIMIT: Final = 6_000
_OBJECTS_BETWEEN_COLLECTIONS: Final = 50_000
_NEVER: Final = 2**31 - 1
_SPARE_BLOCKS: Final = 300_000
"""About 20 MiB, so that a small project is seldom paused."""


def with_room_to_work(action: Callable[[], T]) -> T:
    """The interpreter recurses deeply, and makes millions of objects that the collector would rescan."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 1_000, 1_000)
    try:
        return action()
    finally:
        gc.set_threshold(*thresholds)


# CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a recursion crosses its
# edge. A frame this large gets a block of twice its size, whose other half holds all the frames below it.
with_room_to_work.__code__ = with_room_to_work.__code__.replace(co_stacksize=1 << 18)


def made_to_last(make: Callable[[], T]) -> T:
    """Makes what it returns old at once, so that the collector does not walk it while it is built."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return make()
    finally:
        keep_all()
        stop_keeping()
        if was_enabled:
            gc.enable()


def collect_seldom() -> None:
    """For a process in which most of what is made lives to the end, so that collections find little."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def leave_old_objects_to_collector() -> None:
    """Going over a large result takes seconds, so only a `Collector` decides when that is worth it."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, _NEVER, _NEVER)


def keep_all() -> None:
    """Takes all that is in memory now to be needed, so that no later collection walks it."""
    gc.freeze()


def keep_survivors() -> None:
    gc.collect()
    keep_all()


def stop_keeping() -> None:
    """Moves what was kept to the oldest generation, where a full collection can free it."""
    gc.unfreeze()


class Collector:
    """Clears the garbage of recent edits every 20 MiB or so, and older garbage once memory has grown by half.

    Whatever is alive at one of the short collections waits for a long one, so they must not be too frequent.
    """

    def __init__(self) -> None:
        self._needed = self._tidied = 0

    def accept(self) -> None:
        """Makes all that is in memory now old, without looking at it, as suits the end of a first scan."""
        keep_all()
        stop_keeping()
        self._needed = self._tidied = sys.getallocatedblocks()

    @property
    def is_due(self) -> bool:
        return sys.getallocatedblocks() > self._tidied + _SPARE_BLOCKS

    @property
    def is_overdue(self) -> bool:
        """Whether memory has grown by more than half, so that it should not wait for a good moment."""
        return sys.getallocatedblocks() > self._tidied * 1.5 + _SPARE_BLOCKS

    def tidy(self) -> None:
        gc.collect(1)
        self._tidied = sys.getallocatedblocks()
        if self._tidied > self._needed * 1.5 + _SPARE_BLOCKS:
            gc.collect()
            self.accept()
