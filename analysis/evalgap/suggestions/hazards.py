"""What a draft must not do for real: have an effect, or use a mock where only a real value works."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalgap.semantics.source import last_name
from evalgap.suggestions.awaiting import async_mocks, mismatches_in
from evalgap.suggestions.effects import Effect
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.misfits import invalid_fields, misfits_in


class Mismatch(NamedTuple):
    moment: Moment
    node: ast.expr
    value: ast.expr
    """What the node should give instead."""


Hazard = Effect | Mismatch


def mismatches_among(moments: Sequence[Moment], examples: Examples) -> Iterator[Mismatch]:
    seen: set[ast.AST] = set()
    asynchronous = async_mocks(moments[-1]) if moments else set()
    for moment in moments:
        node = moment.node
        if node in seen or moment.definition is None or moment.scope.module.file.is_test:
            continue
        if not isinstance(node, ast.Call):
            seen.add(node)
            for misfit in (*mismatches_in(moment, asynchronous), *misfits_in(moment)):
                yield Mismatch(moment, *misfit)
        elif last_name(node)[:1].isupper():
            yield from (Mismatch(moment, *each) for each in invalid_fields(moment, node, examples))
