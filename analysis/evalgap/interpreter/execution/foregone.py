"""Finds the assertions that look exact, yet would hold whichever way a unit had gone."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution.expectations import skipped_by
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Seq, Value
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import Exit

_OPPOSITES: Final[dict[type, ast.cmpop]] = {ast.NotEq: ast.Eq(), ast.NotIn: ast.In(), ast.IsNot: ast.Is()}


def is_foregone(vm: Machine, test: ast.expr, value: Value, wanted: bool, scope: Scope) -> bool:
    """Of asserting that `test`, which came to this value, is true or false as `wanted`."""
    if _repeats_its_condition(vm.statement, test, wanted, scope):
        return True
    if not (wanted and (choices := set(_alternatives(test, scope)))):
        return False
    exits = [exit for guard, case in vm.live(value) if logic.truth(vm, case) is not False for exit in guard]
    visits = {each.visit for each in exits}
    return any(
        _accepts_either([each for each in exits if each.visit is visit and each.site >= 0], choices)
        for visit in visits
    )


def _alternatives(test: ast.expr, scope: Scope) -> Iterator[str]:
    """The texts of which any one will do."""
    match test:
        case ast.BoolOp(ast.Or(), parts):
            nodes: Sequence[ast.AST] = [node for each in parts for node in ast.walk(each)]
        case (
            ast.Compare(_, [ast.In()], [listed])
            | ast.Call(ast.Attribute(_, "startswith" | "endswith"), [listed])
            | ast.Call(ast.Name("any"), [ast.GeneratorExp(_, [ast.comprehension(_, listed)])])
        ):
            nodes = getattr(_as_assigned(listed, scope), "elts", ())
        case ast.Call(ast.Attribute(_, "search" | "match"), [ast.Constant(str(pattern)), _]) if (
            "|" in pattern
        ):
            nodes = [ast.Constant(each.strip("^$()")) for each in pattern.split("|")]
        case _:
            return
    for each in nodes:
        if type(each) is ast.Constant and type(each.value) is str and each.value:
            yield each.value.lower()


def _as_assigned(node: ast.expr, scope: Scope) -> ast.expr:
    """The list that a name was given in the eval or at the top of its file, or else the node itself."""
    if type(node) is ast.Name and type(scope.vars.get(node.id, scope.module.vars.get(node.id))) in (
        Seq,
        tuple,
    ):
        own = scope.definition.statements if scope.definition else []
        for each in own if node.id in scope.vars else scope.module.file.parsed.tree.body:
            if type(each) is ast.Assign and last_name(each.targets[0]) == node.id:
                return each.value
    return node


def _accepts_either(exits: Sequence[Exit], choices: set[str]) -> bool:
    """Whether it has words of their own for the way taken, and for a library's failure or every other way."""
    ordinary = [each for each in exits if not each.speculative]
    if not ordinary:
        return False
    statements = ordinary[0].visit.definition.statements

    def said_by(statement: ast.stmt) -> set[str]:
        texts = (each.value for each in ast.walk(statement) if type(each) is ast.Constant)
        text = "\n".join(each for each in texts if type(each) is str).lower()
        return {each for each in choices if each in text}

    taken = set().union(*(said_by(statements[each.site]) for each in ordinary))
    returns = [said_by(each) for each in statements if type(each) is ast.Return]
    if len(returns) > 1 and all(returns) and all(each - set.intersection(*returns) for each in returns):
        return True
    failures = (said_by(statements[each.site]) for each in exits if each.speculative)
    return any(each - taken and taken - each for each in failures)


def _repeats_its_condition(statement: ast.stmt | None, test: ast.expr, wanted: bool, scope: Scope) -> bool:
    """Whether the eval gets here only if it holds, and nothing has run since that was tested."""
    for node in scope.definition.statements if scope.definition else ():
        if type(node) is ast.If:
            for block, holds in ((node.body, True), (node.orelse or skipped_by(node, scope), False)):
                if statement and statement in takewhile(_only_looks, block):
                    return set(_facts(test, wanted)) <= set(_facts(node.test, holds))
    return False


def _only_looks(node: ast.stmt) -> bool:
    is_call = type(node) is ast.Expr and last_name(node.value).startswith(("assert", "print"))
    return is_call or type(node) is ast.Assert


def _facts(test: ast.expr, holds: bool) -> Iterator[tuple[str, bool]]:
    """What a test's being true or false comes to, however it is spelt."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            yield from _facts(inner, not holds)
        case ast.BoolOp(op, parts) if isinstance(op, ast.And) == holds:
            yield from (fact for each in parts for fact in _facts(each, holds))
        case ast.Compare(left, [op], others) if type(op) in _OPPOSITES:
            yield from _facts(ast.Compare(left, [_OPPOSITES[type(op)]], others), not holds)
        case _:
            yield ast.dump(test), holds
