"""The goal of a search: an outcome to reach, and the statements on the way to it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.index.source import Definition, last_name, statements_in
from evalgap.suggestions.nodes import own_expressions


class Stop(NamedTuple):
    """A statement that the run has to pass or to enter."""

    definition: Definition
    statement: ast.stmt
    toward: ast.stmt | None = None
    """The statement directly inside it that comes next, if it has to be entered."""


class Filter(NamedTuple):
    """A comprehension that keeps some of a list's items."""

    definition: Definition
    statement: ast.stmt
    node: ast.ListComp


@dataclass(frozen=True)
class Goal:
    entry: UnitEntry
    branch: Branch | None
    """None for a unit with one way out."""
    filter: Filter | None = None
    """What has to drop one item and keep another."""

    @cached_property
    def way(self) -> list[Stop]:
        unit = self.entry.definition
        if self.branch:
            definition, target = self.branch.definition, self.branch.outcome.statement
        elif self.filter:
            definition, target, _ = self.filter
        else:
            return [Stop(unit, each) for each in unit.node.body]
        stops = []
        if definition is not unit:
            name = definition.node.name
            calling = (
                each
                for each in unit.statements
                if any(
                    name in (getattr(node, "id", ""), getattr(node, "attr", ""))
                    for node in own_expressions(each)
                )
            )
            stops = way_to(unit, unit.node, next(calling, unit.node.body[0]))[:-1]
        return stops + way_to(definition, definition.node, target)

    @property
    def is_pause(self) -> bool:
        return (
            bool(self.branch)
            and not isinstance(self.way[-1].statement, ast.Return | ast.Raise)
            and last_name(getattr(self.way[-1].statement, "value", ast.Name(""))) == "interrupt"
        )

    @cached_property
    def exits(self) -> set[ast.stmt]:
        """The statements by which it may leave."""
        if self.branch is None:
            return set(self.entry.definition.statements)
        return {self.branch.definition.statements[site] for site in self.branch.outcome.sites}


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    arms = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    own = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
    return [block for block in (*own, *(each.body for each in arms)) if block]


def way_to(definition: Definition, holder: ast.AST, target: ast.stmt) -> list[Stop]:
    for block in blocks_of(holder):
        for position, statement in enumerate(block):
            if statement is target or (
                statement.lineno <= target.lineno <= (statement.end_lineno or 0)
                and target in statements_in(statement)
            ):
                inner = [] if statement is target else way_to(definition, statement, target)
                passed = [Stop(definition, each) for each in block[:position]]
                return [*passed, Stop(definition, statement, inner[0].statement if inner else None), *inner]
    return []
