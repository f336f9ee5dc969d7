"""Rewrites a unit as it would be with an outcome's guards broken, which is when its test fails."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from copy import copy

from evalgap.index.source import Definition, names_in, statements_in
from evalgap.suggestions.goals import Goal, Stop, blocks_of, way_to
from evalgap.suggestions.nodes import own_expressions, rewritten
from evalgap.suggestions.simulation.simulator import ProgramPoint

StandIns = dict[ast.stmt, ast.stmt]


def without_guards(goal: Goal, points: Iterable[ProgramPoint]) -> StandIns:
    """Each refusal on the run is taken out, and each condition that led to one may go either way."""
    exits: dict[ast.stmt, Definition] = {}
    reached = {each.node: each for each in points if not each.scope.module.file.is_test}
    for node, point in reached.items():
        if isinstance(node, ast.Raise | ast.Assert) and point.definition and not _is_lookup(point):
            exits[node] = point.definition
    if goal.branch:
        exits[goal.branch.outcome.statement] = goal.branch.definition
    stand_ins: StandIns = {}
    for exit, definition in exits.items():
        way = way_to(definition, definition.node, exit)
        stand_ins |= {each: _failing(each) for each in _left_without_a_value(definition, way, reached)}
        stand_ins |= {each: undecided(each) for each in _conditions_on(way)}
        # A call whose result is dropped is there to raise, as `validate(command)` is.
        checks = [each for each in _last_tried(way, reached) if isinstance(each, ast.Expr)]
        stand_ins |= {each: _taken_out(each) for each in (*checks, exit)}
    return stand_ins


def _is_lookup(point: ProgramPoint) -> bool:
    """That a module lacks a name is no refusal, and an import of its submodule counts on being told so."""
    return any(each.definition.key.symbol == "__getattr__" for each in point.frames() if each.definition)


def _conditions_on(way: list[Stop]) -> list[ast.If]:
    """Those around an exit. With none, those before it that return, as `if allowed:` may."""
    tests = [(each.statement, each.toward) for each in way if isinstance(each.statement, ast.If)]
    around = [statement for statement, toward in tests if toward]
    leaving = [statement for statement, _ in tests if ast.Return in map(type, statements_in(statement))]
    return around or leaving


def _last_tried(way: list[Stop], reached: Collection[ast.AST]) -> list[ast.stmt]:
    """For an exit in a handler, the statement that failed."""
    tried = (
        [each for each in statement.body if each in reached][-1:]
        for _, statement, toward in way
        if isinstance(statement, ast.Try) and any(toward in each.body for each in statement.handlers)
    )
    return [each for last in tried for each in last if not blocks_of(each)]


def _left_without_a_value(
    definition: Definition, way: list[Stop], reached: Collection[ast.AST]
) -> list[ast.stmt]:
    """For an exit in a handler, the statements that need a name which the failed statement was to bind."""
    failed = [each for each in _last_tried(way, reached) if not isinstance(each, ast.Expr)]
    others = [each for each in definition.statements if each not in failed]
    unbound = _bound_by(failed) - _bound_by(others) - {each.arg for each in definition.parameters}
    simple = (each for each in others if not isinstance(each, ast.If | ast.While | ast.Try))
    return [each for each in simple if unbound & names_in(*own_expressions(each))]


def _bound_by(statements: list[ast.stmt]) -> set[str]:
    names = (node for each in statements for node in own_expressions(each) if isinstance(node, ast.Name))
    imports = (each for each in statements if isinstance(each, ast.Import | ast.ImportFrom))
    assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    return assigned | {alias.asname or alias.name for each in imports for alias in each.names}


def _failing(statement: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assert(ast.Constant(False)), statement)


def _taken_out(exit: ast.stmt) -> ast.stmt:
    """If it chooses within itself, as `return a if condition else b` does, it takes both ways."""

    def both_ways(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.IfExp):
            return ast.IfExp(ast.Constant(...), node.body, rewritten(node.orelse, both_ways))
        return node if isinstance(node, ast.Lambda) else None

    if isinstance(exit, ast.Return) and exit.value and ast.IfExp in map(type, ast.walk(exit)):
        return ast.copy_location(ast.Expr(rewritten(exit.value, both_ways)), exit)
    return ast.copy_location(ast.Pass(), exit)


def undecided(statement: ast.If) -> ast.If:
    """The condition is still worked out, for what it binds."""
    changed = copy(statement)
    changed.test = ast.Subscript(ast.Tuple([statement.test, ast.Constant(...)]), ast.Constant(1), ast.Load())
    return changed
