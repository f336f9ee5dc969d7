"""How much work the interpreter may do, and what to report when it stops."""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Callable
from typing import Final, TypeVar

from evalgap.model import Problem, ProblemKind

T = TypeVar("T")

STEP_LIMIT: Final = 40_000
"""Statements and calls for one eval, one module or one factory."""
RECURSION_LIMIT: Final = 6_000
TOO_MUCH_WORK: Final = "following this code would pass the limit on steps or depth"


class OutOfSteps(Exception):
    pass


def with_room_to_work(action: Callable[[], T]) -> T:
    """The interpreter recurses deeply, and makes millions of objects that the collector would rescan."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 1_000, 1_000)
    try:
        return action()
    finally:
        gc.set_threshold(*thresholds)


# CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a recursion crosses its
# edge. A frame this large gets a block of twice its size, whose other half holds all the frames below it.
with_room_to_work.__code__ = with_room_to_work.__code__.replace(co_stacksize=1 << 18)


def failure(path: str, line: int, error: Exception) -> Problem:
    """What to report of an exception that stopped the interpreter. It spoils only the code at hand."""
    if isinstance(error, ValueError) and "int_max_str_digits" in str(error):
        return Problem(path, line, "a number here passes Python's limit on digits", ProblemKind.LIMIT)
    if isinstance(error, OutOfSteps | RecursionError):
        return Problem(path, line, TOO_MUCH_WORK, ProblemKind.LIMIT)
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    cause = f"{type(error).__name__} at {frame.f_globals['__name__']}:{number}: {error}"
    return Problem(path, line, f"evalgap failed while reading this, which is a bug: {cause}")
