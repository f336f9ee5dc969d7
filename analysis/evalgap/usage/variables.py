"""Finds the expressions that a function's variables and its module's constants stand for."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import Final

from evalgap.behaviors.guards import guarded
from evalgap.index.source import MUTATING_METHODS, Definition, names_in

MAX_STEPS: Final = 3
"""From one variable to the next."""


class Variables:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._parameters = {each.arg for each in definition.parameters}
        self.changes = Counter(_changed_names(definition.node))
        """How many places in the function set or change each name."""

    def fixed(self, name: str) -> ast.expr | None:
        """What a name stands for wherever the function uses it."""
        return self._locals.get(name) or self._constant(name)

    def inlined(self, node: ast.expr, statement: ast.stmt, steps: int = MAX_STEPS) -> ast.expr:
        """An expression of a statement, with the constants and what its own block has just set put in."""
        variables, block = self, self._blocks.get(statement, [statement])

        class Inliner(ast.NodeTransformer):
            def visit_Name(self, name: ast.Name) -> ast.expr:
                for earlier in reversed(block[: block.index(statement)]) if steps else ():
                    if value := _assigned([earlier]).get(name.id):
                        return variables.inlined(value, earlier, steps - 1)
                    if name.id in _changed_names(earlier):
                        break
                return variables._constant(name.id) or name

        return Inliner().visit(deepcopy(node))  # type: ignore[no-any-return]

    def _constant(self, name: str) -> ast.expr | None:
        """A literal of the module that nothing in its file changes. An empty list is there to be filled."""
        if name in self._parameters or self.changes[name] or self._definition.outer:
            return None
        return _constants(self._definition.file.parsed.tree).get(name)

    @cached_property
    def _blocks(self) -> dict[ast.stmt, list[ast.stmt]]:
        return {statement: block for statement, _, block in guarded(self._definition.node.body, ())}

    @cached_property
    def _locals(self) -> dict[str, ast.expr]:
        """The variables that are set once, at the top of the function, from what was set before."""
        assigned = _assigned(self._definition.node.body)
        found: dict[str, ast.expr] = {}
        for name, value in assigned.items():
            used = names_in(value) & assigned.keys()
            is_set_once = self.changes[name] == 1 and name not in self._parameters
            if is_set_once and used <= found.keys() and ast.unparse(value) not in ("[]", "{}", "set()"):
                found[name] = value
        return found


@lru_cache(maxsize=8)
def _constants(module: ast.Module) -> dict[str, ast.expr]:
    changes = Counter(_changed_names(module))
    return {
        name: value
        for name, value in _assigned(module.body).items()
        if changes[name] == 1
        and (
            (isinstance(value, ast.Constant) and value.value is not None)
            or (isinstance(value, ast.Tuple | ast.Set | ast.List) and value.elts)
        )
    }


def _assigned(block: Sequence[ast.stmt]) -> dict[str, ast.expr]:
    return {
        target.id: each.value
        for each in block
        if isinstance(each, ast.Assign | ast.AnnAssign) and each.value
        if isinstance(target := each.targets[0] if isinstance(each, ast.Assign) else each.target, ast.Name)
    }


def _changed_names(code: ast.AST) -> Iterator[str]:
    """A name for each place that binds it, sets a part of it, or calls a method that changes it."""
    for node in ast.walk(code):
        changed = node if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) else None
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            changed = node.func if node.func.attr in MUTATING_METHODS else None
        while isinstance(changed, ast.Attribute | ast.Subscript):
            changed = changed.value
        if isinstance(changed, ast.Name):
            yield changed.id
