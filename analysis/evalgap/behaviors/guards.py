"""Guards: the conditions that must hold for each statement of a function to run."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.index.source import FUNCTION_NODES


@dataclass(frozen=True, slots=True)
class Guard:
    """One step on the way to a statement."""

    node: ast.expr | ast.ExceptHandler | ast.pattern
    holds: bool = True
    subject: ast.expr | None = None
    """What a `match` is on."""

    def __str__(self) -> str:
        node = self.node
        if isinstance(node, ast.ExceptHandler):
            return f"{ast.unparse(node.type) if node.type else 'anything'} is raised"
        if self.subject:
            return f"{ast.unparse(self.subject)} matches {ast.unparse(node)}"
        test = self.test or node
        is_choice = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
        return f"({ast.unparse(test)})" if is_choice else ast.unparse(test)

    @property
    def test(self) -> ast.expr | None:
        """What is true here. None for a handler or a pattern."""
        if not isinstance(self.node, ast.expr):
            return None
        return self.node if self.holds else _negation(self.node)

    @property
    def code(self) -> tuple[ast.AST | None, ...]:
        tested = self.node.type if isinstance(self.node, ast.ExceptHandler) else self.node
        return (None if self.holds else ast.Not(), self.subject, tested)


_OPPOSITES: Final[dict[type, type]] = {
    ast.Eq: ast.NotEq,
    ast.In: ast.NotIn,
    ast.Is: ast.IsNot,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
}


def _negation(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        opposites: dict[type, type] = {**_OPPOSITES, **{b: a for a, b in _OPPOSITES.items()}}
        return ast.Compare(test.left, [opposites[type(test.ops[0])]()], test.comparators)
    return ast.UnaryOp(ast.Not(), test)


Placed = tuple[ast.stmt, tuple[Guard, ...], list[ast.stmt]]


def guarded(block: list[ast.stmt], guards: tuple[Guard, ...]) -> Iterator[Placed]:
    for node in block:
        yield node, guards, block
        if isinstance(node, ast.If):
            # Of an `elif` chain, only the last arm is told by what came before it.
            earlier: tuple[Guard, ...] = ()
            while True:
                yield from guarded(node.body, (*guards, Guard(node.test)))
                earlier += (Guard(node.test, False),)
                if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                    break
                node = node.orelse[0]
            yield from guarded(node.orelse, guards + earlier)
        elif isinstance(node, ast.Match):
            for case in node.cases:
                extra = (Guard(case.guard),) if case.guard else ()
                yield from guarded(case.body, (*guards, Guard(case.pattern, True, node.subject), *extra))
        elif not isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
            yield from guarded(getattr(node, "body", []), guards)
            for handler in getattr(node, "handlers", ()):
                yield from guarded(handler.body, (*guards, Guard(handler)))
            yield from guarded(getattr(node, "orelse", []) + getattr(node, "finalbody", []), guards)
