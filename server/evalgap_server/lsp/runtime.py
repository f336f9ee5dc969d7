"""Tunes the interpreter so that a large result does not hold requests up."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**31 - 1
_SPARE_BLOCKS = 300_000
"""About 20 MiB, so that a small project is seldom paused."""


@contextmanager
def tuned() -> Iterator[None]:
    # At the default 5 ms, a request loses the interpreter to a busy worker for that long, many times over.
    sys.setswitchinterval(0.0005)
    # The engine recurses deeply, and on some systems a thread's stack is small.
    threading.stack_size(64 << 20)
    # Going over a large result takes seconds, so only `Collector` decides when that is worth it.
    gc.set_threshold(5_000, _NEVER, _NEVER)
    yield
    gc.freeze()  # Spares that pause on the way out, too.


class Collector:
    """Clears the garbage of recent edits every 20 MiB or so, and older garbage once memory has grown by half.

    Whatever is alive at one of the short collections waits for a long one, so they must not be too frequent.
    """

    def __init__(self) -> None:
        self._needed = self._tidied = 0

    def accept(self) -> None:
        """Takes all that is in memory now to be needed, as it is after a first scan."""
        gc.freeze()
        gc.unfreeze()  # Everything is now in the oldest generation, without having been looked at.
        self._needed = self._tidied = sys.getallocatedblocks()

    def tidy(self) -> None:
        if sys.getallocatedblocks() > self._tidied + _SPARE_BLOCKS:
            gc.collect(1)
            self._tidied = sys.getallocatedblocks()
        if self._tidied > self._needed * 1.5 + _SPARE_BLOCKS:
            gc.collect()
            self.accept()
