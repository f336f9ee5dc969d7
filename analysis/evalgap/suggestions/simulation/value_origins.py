"""Traces a variable in the unit back to the expression that gave it its value."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.index.source import last_name
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import CONSTANT_TYPES, Map, Seq, Text
from evalgap.interpreter.values.entities import (
    External,
    Scope,
)
from evalgap.suggestions.draft import ASYNC_ITEMS, RAISES, AccessPath, AccessStep
from evalgap.suggestions.simulation.simulator import ProgramPoint

SAME_AS_RECEIVER: Final = (
    "lower",
    "upper",
    "casefold",
    "strip",
    "lstrip",
    "rstrip",
    "copy",
    "title",
    "keys",
)
_IN_THREAD: Final = {"to_thread": 0, "run_in_executor": 1}
"""With the position of the function that is run."""
_SAME_AS_ARGUMENT: Final = (
    "str",
    "int",
    "float",
    "bool",
    "list",
    "dict",
    "sorted",
    "set",
    "tuple",
    "expanduser",
)


class ValueOrigin(NamedTuple):
    """Where a variable got its value."""

    point: ProgramPoint
    node: ast.expr
    steps: AccessPath
    """From that expression to the variable, such as into a tuple that is unpacked."""


def source_of(point: ProgramPoint, name: str) -> ValueOrigin | None:
    if scope := scope_of(point, name):
        for earlier in reversed(point.vm.points[: point.order]):
            if earlier.scope is scope and (found := _binding(earlier.node, name)):
                return ValueOrigin(earlier, *found)
    return None


def scope_of(point: ProgramPoint, name: str) -> Scope | None:
    point.vm.heap.restore(point.version)
    scope: Scope | None = point.scope
    while scope and name not in scope.vars:
        scope = scope.enclosing
    return scope


def _binding(node: ast.AST, name: str) -> tuple[ast.expr, AccessPath] | None:
    pairs: list[tuple[ast.expr | None, ast.expr | None, AccessPath]] = []
    if isinstance(node, ast.Assign):
        pairs = [(each, node.value, ()) for each in node.targets]
    elif isinstance(node, ast.AnnAssign):
        pairs = [(node.target, node.value, ())]
    elif isinstance(node, ast.For):
        pairs = [(node.target, node.iter, (AccessStep("key", 0),))]
    elif isinstance(node, ast.AsyncFor):
        pairs = [(node.target, node.iter, (*ASYNC_ITEMS, AccessStep("key", 0)))]
    elif isinstance(node, ast.With | ast.AsyncWith):
        entering = AccessStep("attribute", "__enter__" if isinstance(node, ast.With) else "__aenter__")
        pairs = [
            (each.optional_vars, each.context_expr, (entering, AccessStep("call"))) for each in node.items
        ]
    elif isinstance(node, ast.If | ast.While):
        pairs = [
            (each.target, each.value, ()) for each in ast.walk(node.test) if isinstance(each, ast.NamedExpr)
        ]
    for target, value, steps in pairs:
        if isinstance(target, ast.Tuple):
            pairs += [(each, value, (*steps, AccessStep("key", at))) for at, each in enumerate(target.elts)]
        elif isinstance(target, ast.Name) and target.id == name and value:
            return value, steps
    return None


def inner_sources(
    point: ProgramPoint, node: ast.expr, steps: AccessPath
) -> Iterator[tuple[ast.expr, AccessPath]]:
    """The inner expressions that a node's value comes from, with the steps from each."""
    if isinstance(node, ast.Attribute):
        yield node.value, (AccessStep("attribute", node.attr), *steps)
    elif isinstance(node, ast.Subscript):
        if type(key := point.value(node.slice)) in (str, int, slice):
            yield node.value, steps if type(key) is slice else (AccessStep("key", key), *steps)
    elif isinstance(node, ast.NamedExpr):
        yield node.value, steps
    elif isinstance(node, ast.List | ast.Tuple | ast.Dict) and steps:
        yield from (
            (item, steps[1:]) for key, item in _items_written(node) if steps[0] == AccessStep("key", key)
        )
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and steps:
        yield node.left, (AccessStep("attribute", "__truediv__"), AccessStep("call"), *steps)
    elif isinstance(node, ast.BoolOp):
        yield from ((each, steps) for each in node.values)
    elif isinstance(node, ast.IfExp):
        yield from ((each, steps) for each in (node.body, node.orelse))
    elif isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
        yield from _call_sources(point, node.value, steps, "awaited")
    elif isinstance(node, ast.Call):
        yield from _call_sources(point, node, steps, "awaited" if _is_awaited(point, node) else "call")


def _items_written(node: ast.List | ast.Tuple | ast.Dict) -> Iterator[tuple[object, ast.expr]]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return ((key.value, value) for key, value in pairs if isinstance(key, ast.Constant))
    return enumerate(node.elts)


def _is_awaited(point: ProgramPoint, node: ast.Call) -> bool:
    holder = point.definition.node if point.definition else point.node
    return any(isinstance(each, ast.Await) and each.value is node for each in ast.walk(holder))


def _call_sources(
    point: ProgramPoint, node: ast.Call, steps: AccessPath, kind: str
) -> Iterator[tuple[ast.expr, AccessPath]]:
    name, args = last_name(node), node.args
    receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
    is_result = steps[:1] != (RAISES,)
    if type(point.value(node.func)) is Mock and name == "to_thread":
        yield node.func, (AccessStep(kind), *steps)
    elif name in _IN_THREAD and len(args) > _IN_THREAD[name]:
        work = args[_IN_THREAD[name]]
        yield (work.body, steps) if isinstance(work, ast.Lambda) else (work, (AccessStep("call"), *steps))
    elif name == "enumerate" and args and [each.name for each in steps[:2]] == [0, 1]:
        yield args[0], (steps[0], *steps[2:])
    elif name == "splitlines" and receiver and steps == (AccessStep("key", 0),):
        yield receiver, ()
    elif receiver and (inside := _through_view(point, receiver, name, steps)):
        yield receiver, inside
    elif is_result and receiver and name in SAME_AS_RECEIVER:
        yield receiver, steps
    elif is_result and args and name in _SAME_AS_ARGUMENT:
        yield args[0], steps
    elif is_result and args and name in ("cast", "wait_for"):
        yield args[-1] if name == "cast" else ast.Await(args[0]), steps
    elif (
        name == "getattr"
        and len(args) > 1
        and type(key := point.value(args[1])) is str
        and key.isidentifier()
    ):
        yield args[0], (AccessStep("attribute", key), *steps)
    elif is_result and receiver and _is_lookup(point, node, receiver, kind):
        yield receiver, (AccessStep("key", point.value(args[0])), *steps)
    elif not (receiver and type(point.value(receiver)) in (*CONSTANT_TYPES, Text, Map, Seq)):
        yield node.func, (AccessStep(kind), *steps)


def _through_view(point: ProgramPoint, receiver: ast.expr, name: str, steps: AccessPath) -> AccessPath:
    """Steps into the first of a dict's `values()` or `items()`, as steps into the dict."""
    way = {"values": [0], "items": [0, 1]}.get(name, [])
    if not way or [each.name for each in steps[: len(way)]] != way:
        return ()
    holder = point.value(receiver)
    keys = [key for key, _ in holder.entries() if type(key) in (str, int)] if type(holder) is Map else []
    return (AccessStep("key", keys[0]), *steps[len(way) :]) if keys else ()


def _is_lookup(point: ProgramPoint, node: ast.Call, receiver: ast.expr, kind: str) -> bool:
    """`mapping.get(key)`, as against a client's `get(url)`."""
    if last_name(node) not in ("get", "pop") or kind != "call" or not node.args or node.keywords:
        return False
    key, holder = point.value(node.args[0]), point.value(receiver)
    is_named = isinstance(node.args[0], ast.Constant) and str(key).replace("-", "_").isidentifier()
    return type(key) in (str, int) and (type(holder) is Map or (is_named and type(holder) is not External))


def environment_key(point: ProgramPoint, node: ast.expr) -> str | None:
    """The environment variable that the node reads, if any."""
    match node:
        case ast.Call(function, [name, *_]) if ast.unparse(function).endswith(("environ.get", "getenv")):
            key = point.value(name)
        case ast.Subscript(holder, name) if last_name(holder) == "environ":
            key = point.value(name)
        case _:
            return None
    return key if type(key) is str else None
