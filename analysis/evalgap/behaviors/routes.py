"""Finds the route labels that a router or a graph node can return."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from evalgap.behaviors.guards import Guard, Placed
from evalgap.behaviors.wording import ESCALATION
from evalgap.index.source import last_name
from evalgap.model import BehaviorType
from evalgap.syntax import nodes_in

Pick = tuple[str | None, ast.stmt, tuple[Guard, ...]]


class Routes:
    """Works out which labels a `return` picks, and where."""

    def __init__(self, placed: list[Placed], is_router: bool, constants: Mapping[str, str]) -> None:
        self.placed = placed
        self.is_router = is_router
        self.constants = constants

    def type_of(self, label: str | None, statement: ast.stmt) -> BehaviorType:
        if any(isinstance(node, ast.Attribute) and node.attr == "PARENT" for node in nodes_in(statement)):
            return BehaviorType.HANDOFF
        return BehaviorType.ESCALATION if label and ESCALATION.search(label) else BehaviorType.ROUTE

    def picked_by(self, statement: ast.Return, guards: tuple[Guard, ...]) -> list[Pick]:
        value = statement.value
        goto = next(
            (each.value for each in getattr(value, "keywords", ()) if each.arg in ("goto", "route")), None
        )
        if goto is None and not (self.is_router and value):
            return []
        return self.picks(goto or value, statement, guards)

    def picks(self, node: ast.expr | None, statement: ast.stmt, guards: tuple[Guard, ...]) -> list[Pick]:
        if isinstance(node, ast.IfExp):
            arms = ((node.body, Guard(node.test)), (node.orelse, Guard(node.test, False)))
            return [pick for arm, guard in arms for pick in self.picks(arm, statement, (*guards, guard))]
        if isinstance(node, ast.Constant):
            return [(str(node.value), statement, guards)]
        if isinstance(node, ast.ListComp):
            return self.picks(node.elt, statement, guards)
        if isinstance(node, ast.List) and node.elts:
            return list(
                dict.fromkeys(pick for each in node.elts for pick in self.picks(each, statement, guards))
            )
        if isinstance(node, ast.Call) and last_name(node) == "Send" and node.args:
            return self.picks(node.args[0], statement, guards)
        if isinstance(node, ast.Name | ast.Attribute) and (label := self.constants.get(ast.unparse(node))):
            return [(label, statement, guards)]
        if isinstance(node, ast.Name) and isinstance(statement, ast.Return):
            assignments = [
                (each, own)
                for each, own, _ in self.placed
                if isinstance(each, ast.Assign)
                and last_name(each.targets[0]) == node.id
                and each.lineno < statement.lineno
            ]
            picks = [pick for each, own in assignments for pick in self.picks(each.value, each, own)]
            if picks:
                return picks
        return [(None, statement, guards)]
