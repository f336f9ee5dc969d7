"""The limit on the interpreter's work, and the problem to report when a limit or a fault stops it."""

from __future__ import annotations

import traceback
from typing import Final

from evalgap.model import Problem, ProblemKind

STEP_LIMIT: Final = 40_000
"""Statements and calls for one eval, one module or one factory."""
TOO_MUCH_WORK: Final = "following this code would pass the limit on steps or depth"


class OutOfSteps(Exception):
    pass


def failure(path: str, line: int, error: Exception) -> Problem:
    """What to report of an exception that stopped the interpreter. It spoils only the code at hand."""
    if isinstance(error, ValueError) and "int_max_str_digits" in str(error):
        return Problem(path, line, "a number here passes Python's limit on digits", ProblemKind.LIMIT)
    if isinstance(error, OutOfSteps | RecursionError):
        return Problem(path, line, TOO_MUCH_WORK, ProblemKind.LIMIT)
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    cause = f"{type(error).__name__} at {frame.f_globals['__name__']}:{number}: {error}"
    return Problem(path, line, f"evalgap failed while reading this, which is a bug: {cause}")
