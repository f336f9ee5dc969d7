"""What a draft must not do for real: have an effect, or use a mock where only a real value works."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalgap.index.source import last_name
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.validation.async_mismatches import async_mismatches_in, async_mocks
from evalgap.suggestions.validation.side_effects import Effect
from evalgap.suggestions.validation.type_mismatches import invalid_fields, type_mismatches_in


class Mismatch(NamedTuple):
    point: ProgramPoint
    node: ast.expr
    value: ast.expr
    """What the node should give instead."""


Hazard = Effect | Mismatch


def mismatches_among(points: Sequence[ProgramPoint], examples: Examples) -> Iterator[Mismatch]:
    seen: set[ast.AST] = set()
    asynchronous = async_mocks(points[-1]) if points else set()
    for point in points:
        node = point.node
        if node in seen or point.definition is None or point.scope.module.file.is_test:
            continue
        if not isinstance(node, ast.Call):
            seen.add(node)
            for mismatch in (*async_mismatches_in(point, asynchronous), *type_mismatches_in(point)):
                yield Mismatch(point, *mismatch)
        elif last_name(node)[:1].isupper():
            yield from (Mismatch(point, *each) for each in invalid_fields(point, node, examples))
