"""How much work the interpreter may do, and what to report when it stops."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from evalgap.model import Problem, ProblemKind

STEP_LIMIT: Final = 40_000
"""Statements and calls for one eval, one module or one factory."""
RECURSION_LIMIT: Final = 6_000
TOO_MUCH_WORK: Final = "following this code would pass the limit on steps or depth"


class OutOfSteps(Exception):
    pass


@contextmanager
def room_to_work() -> Iterator[None]:
    """The interpreter recurses deeply, and makes millions of objects that the collector would rescan."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 1_000, 1_000)
    try:
        yield
    finally:
        # After much work, moves its objects to the oldest generation, where a collection would walk them all.
        if gc.get_freeze_count() or gc.get_count()[1] > 10:
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*thresholds)


def failure(path: str, line: int, error: Exception) -> Problem:
    """What to report of an exception that stopped the interpreter. It spoils only the code at hand."""
    if isinstance(error, ValueError) and "int_max_str_digits" in str(error):
        return Problem(path, line, "a number here passes Python's limit on digits", ProblemKind.LIMIT)
    if isinstance(error, OutOfSteps | RecursionError):
        return Problem(path, line, TOO_MUCH_WORK, ProblemKind.LIMIT)
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    cause = f"{type(error).__name__} at {frame.f_globals['__name__']}:{number}: {error}"
    return Problem(path, line, f"evalgap failed while reading this, which is a bug: {cause}")
