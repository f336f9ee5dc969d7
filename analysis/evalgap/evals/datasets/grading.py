"""How eval libraries grade tool calls. A call is required only if the best score without it fails."""

from collections.abc import Callable
from typing import TypeAlias

Grading: TypeAlias = Callable[[int, int, int], float]
"""The score from 0 to 1, given how many calls are expected, how many are missing, and how many extra."""


def all_or_nothing(expected: int, missing: int, extra: int) -> float:
    return 0.0 if missing or extra else 1.0


def recall(expected: int, missing: int, extra: int) -> float:
    return (expected - missing) / expected if expected else all_or_nothing(expected, missing, extra)


def f1(expected: int, missing: int, extra: int) -> float:
    made = expected - missing
    return 2 * made / (2 * made + missing + extra) if missing or extra else 1.0
