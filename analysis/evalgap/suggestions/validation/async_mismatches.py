"""Finds async mocks that are not awaited, and plain ones that are. The interpreter takes both alike."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from evalgap.index.source import last_name, names_in
from evalgap.interpreter.heap import ROOT, changes
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import Seq
from evalgap.suggestions.nodes import ASYNC_METHODS, mock, own_expressions
from evalgap.suggestions.simulation.library_models import ASYNC_MOCK
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.validation.type_mismatches import Mismatch

_TAKE_COROUTINES: Final = (
    *("gather", "wait", "wait_for", "as_completed", "create_task", "ensure_future", "shield"),
    *("run", "run_until_complete", "run_coroutine_threadsafe"),
)


def async_mocks(point: ProgramPoint) -> set[Mock]:
    """The mocks made so far whose call gives a coroutine, by the rules of `unittest.mock`."""
    made = (each for each in changes(ROOT, point.version) if type(each) is Mock)
    found = set()
    queue = [(each, each.cls is ASYNC_MOCK) for each in made]
    for parent, is_async in queue:
        if is_async:
            found.add(parent)
        # With a spec, each method is as the real class has it.
        hands_down = is_async and "__class__" not in parent.vars
        queue += [
            (child, name in ASYNC_METHODS if name.startswith("__") else hands_down)
            for name, child in parent.children.items()
        ]
    return found


def async_mismatches_in(point: ProgramPoint, asynchronous: set[Mock]) -> Iterator[Mismatch]:
    """Those of the point's statement, without the statements inside it."""
    for node in own_expressions(point.node):
        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            if not _can_be_awaited(point, node.value.func):
                yield node, mock()
        elif isinstance(node, ast.Call) and asynchronous:
            callee = point.value(node.func)
            if type(callee) is Mock and callee in asynchronous and _needs_result(point, node, callee):
                yield node.func, mock()
    match point.node:
        case ast.AsyncFor(iter=ast.Call(function) as items) if type(point.value(function)) is Mock:
            if type(point.value(items)) in (Seq, tuple, str):
                yield items, mock()


def _can_be_awaited(point: ProgramPoint, function: ast.expr) -> bool:
    callee = point.value(function)
    if type(callee) is not Mock or callee.vars.keys() & {"return_value", "side_effect"}:
        return True
    while type(callee) is Mock:
        if callee.cls is ASYNC_MOCK or "__class__" in callee.vars:
            # What it gives by itself is another AsyncMock, which is of no use as a value.
            return isinstance(point.node, ast.Expr)
        if not isinstance(function, ast.Attribute):
            break
        function = function.value
        callee = point.value(function)
    return False


def _needs_result(point: ProgramPoint, call: ast.Call, callee: Mock) -> bool:
    """Whether the code counts on the call being done at once, so that a coroutine would not do."""
    statement, definition = point.node, point.definition
    assert definition
    if isinstance(statement, ast.Expr) and statement.value is call:
        return "side_effect" in callee.vars
    if isinstance(statement, ast.Return) and statement.value is call and not definition.is_coroutine:
        return False
    awaited = list(_awaited_in(definition.node))
    if call in awaited:
        return False
    match statement:
        case ast.Assign([ast.Name(holder)]) | ast.Expr(ast.Call(ast.Attribute(ast.Name(holder), "append"))):
            return holder not in names_in(*(each for each in awaited if isinstance(each, ast.Name)))
    return True


def _awaited_in(function: ast.AST) -> Iterator[ast.AST]:
    """What is awaited, or is among what is handed to an event loop."""
    for node in ast.walk(function):
        if isinstance(node, ast.Await):
            yield node.value
        elif isinstance(node, ast.Call) and last_name(node) in _TAKE_COROUTINES:
            yield from (each for argument in node.args for each in ast.walk(argument))
