"""Tells which file was being worked on when a fault of ours ended an analysis."""

from __future__ import annotations

from collections.abc import Container
from traceback import walk_tb

from evalgap.behaviors.units import UnitEntry
from evalgap.evals.files import Job
from evalgap.frameworks.kit.facts import Holder, LinkFact, UnitFact
from evalgap.semantics.source import Definition, FunctionKey, SourceFile


def file_at_fault(error: Exception, candidates: Container[str]) -> str | None:
    """The file that the innermost call was about. It spares each stage a guard of its own."""
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        for name, value in frame.f_locals.items():
            if (path := _path_of(name, value)) and path in candidates:
                return path
    return None


def _path_of(name: str, value: object) -> str | None:
    # Under another name, a fact may be left over from a loop that has ended.
    if name == "self" and isinstance(value, UnitFact | LinkFact | Holder):
        return value.function.path if isinstance(value, UnitFact) else value.span.path
    if isinstance(value, UnitEntry):
        value = value.definition
    if isinstance(value, Definition):
        value = value.key
    if isinstance(value, SourceFile | FunctionKey | Job):
        return value.path
    return value if name == "path" and isinstance(value, str) else None
