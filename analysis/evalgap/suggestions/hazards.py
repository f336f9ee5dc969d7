"""What a draft must not do for real: call a dependency, or use a mock where only a real value works."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalgap.semantics.source import last_name
from evalgap.suggestions.awaiting import async_mocks, mismatches_in
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.harmless import is_harmless
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.misfits import invalid_fields, misfits_in
from evalgap.suggestions.nodes import mock


class Hazard(NamedTuple):
    moment: Moment
    node: ast.expr
    value: ast.expr
    """What the node should give instead."""
    is_call: bool = False
    """Whether it is a real call, which may also be mocked further out."""


def hazards_in(moments: Sequence[Moment], examples: Examples) -> Iterator[Hazard]:
    seen: set[ast.AST] = set()
    called = {each.node for each in moments}
    asynchronous = async_mocks(moments[-1]) if moments else set()
    for moment in moments:
        node = moment.node
        if node in seen or moment.definition is None or moment.scope.module.file.is_test:
            continue
        if isinstance(node, ast.Call):
            if not is_harmless(moment, node):
                seen.add(node)
                yield Hazard(moment, node, mock(), is_call=True)
            elif last_name(node)[:1].isupper():
                yield from (Hazard(moment, *each) for each in invalid_fields(moment, node, examples))
        else:
            seen.add(node)
            # The interpreter passes over some calls whose result is dropped.
            dropped = node.value if isinstance(node, ast.Expr) else None
            if isinstance(dropped, ast.Call) and dropped not in called and not is_harmless(moment, dropped):
                yield Hazard(replace(moment, node=dropped), dropped, mock(), is_call=True)
            for misfit in (*mismatches_in(moment, asynchronous), *misfits_in(moment)):
                yield Hazard(moment, *misfit)
