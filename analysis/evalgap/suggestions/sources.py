"""Where the value of an expression in the unit comes from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.semantics.entities import (
    External,
    Scope,
)
from evalgap.semantics.source import last_name
from evalgap.semantics.stdlib.mocks import Mock
from evalgap.semantics.values import CONSTANT_TYPES, Map, Seq, Text
from evalgap.suggestions.draft import ASYNC_ITEMS, RAISES, Step, Steps
from evalgap.suggestions.lab import Moment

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


class Source(NamedTuple):
    """Where a variable got its value."""

    moment: Moment
    node: ast.expr
    steps: Steps
    """From that expression to the variable, such as into a tuple that is unpacked."""


def source_of(moment: Moment, name: str) -> Source | None:
    if scope := scope_of(moment, name):
        for earlier in reversed(moment.vm.moments[: moment.order]):
            if earlier.scope is scope and (found := _binding(earlier.node, name)):
                return Source(earlier, *found)
    return None


def scope_of(moment: Moment, name: str) -> Scope | None:
    moment.vm.heap.restore(moment.version)
    scope: Scope | None = moment.scope
    while scope and name not in scope.vars:
        scope = scope.enclosing
    return scope


def _binding(node: ast.AST, name: str) -> tuple[ast.expr, Steps] | None:
    pairs: list[tuple[ast.expr | None, ast.expr | None, Steps]] = []
    if isinstance(node, ast.Assign):
        pairs = [(each, node.value, ()) for each in node.targets]
    elif isinstance(node, ast.AnnAssign):
        pairs = [(node.target, node.value, ())]
    elif isinstance(node, ast.For):
        pairs = [(node.target, node.iter, (Step("key", 0),))]
    elif isinstance(node, ast.AsyncFor):
        pairs = [(node.target, node.iter, (*ASYNC_ITEMS, Step("key", 0)))]
    elif isinstance(node, ast.With | ast.AsyncWith):
        entering = Step("attribute", "__enter__" if isinstance(node, ast.With) else "__aenter__")
        pairs = [(each.optional_vars, each.context_expr, (entering, Step("call"))) for each in node.items]
    elif isinstance(node, ast.If | ast.While):
        pairs = [
            (each.target, each.value, ()) for each in ast.walk(node.test) if isinstance(each, ast.NamedExpr)
        ]
    for target, value, steps in pairs:
        if isinstance(target, ast.Tuple):
            pairs += [(each, value, (*steps, Step("key", at))) for at, each in enumerate(target.elts)]
        elif isinstance(target, ast.Name) and target.id == name and value:
            return value, steps
    return None


def inner_sources(moment: Moment, node: ast.expr, steps: Steps) -> Iterator[tuple[ast.expr, Steps]]:
    """The inner expressions that a node's value comes from, with the steps from each."""
    if isinstance(node, ast.Attribute):
        yield node.value, (Step("attribute", node.attr), *steps)
    elif isinstance(node, ast.Subscript):
        if type(key := moment.value(node.slice)) in (str, int, slice):
            yield node.value, steps if type(key) is slice else (Step("key", key), *steps)
    elif isinstance(node, ast.NamedExpr):
        yield node.value, steps
    elif isinstance(node, ast.List | ast.Tuple | ast.Dict) and steps:
        yield from ((item, steps[1:]) for key, item in _items_written(node) if steps[0] == Step("key", key))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and steps:
        yield node.left, (Step("attribute", "__truediv__"), Step("call"), *steps)
    elif isinstance(node, ast.BoolOp):
        yield from ((each, steps) for each in node.values)
    elif isinstance(node, ast.IfExp):
        yield from ((each, steps) for each in (node.body, node.orelse))
    elif isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
        yield from _call_sources(moment, node.value, steps, "awaited")
    elif isinstance(node, ast.Call):
        yield from _call_sources(moment, node, steps, "awaited" if _is_awaited(moment, node) else "call")


def _items_written(node: ast.List | ast.Tuple | ast.Dict) -> Iterator[tuple[object, ast.expr]]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return ((key.value, value) for key, value in pairs if isinstance(key, ast.Constant))
    return enumerate(node.elts)


def _is_awaited(moment: Moment, node: ast.Call) -> bool:
    holder = moment.definition.node if moment.definition else moment.node
    return any(isinstance(each, ast.Await) and each.value is node for each in ast.walk(holder))


def _call_sources(
    moment: Moment, node: ast.Call, steps: Steps, kind: str
) -> Iterator[tuple[ast.expr, Steps]]:
    name, args = last_name(node), node.args
    receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
    is_result = steps[:1] != (RAISES,)
    if type(moment.value(node.func)) is Mock and name == "to_thread":
        yield node.func, (Step(kind), *steps)
    elif name in _IN_THREAD and len(args) > _IN_THREAD[name]:
        work = args[_IN_THREAD[name]]
        yield (work.body, steps) if isinstance(work, ast.Lambda) else (work, (Step("call"), *steps))
    elif is_result and receiver and name in SAME_AS_RECEIVER:
        yield receiver, steps
    elif is_result and args and name in _SAME_AS_ARGUMENT:
        yield args[0], steps
    elif is_result and args and name in ("cast", "wait_for"):
        yield args[-1] if name == "cast" else ast.Await(args[0]), steps
    elif (
        name == "getattr"
        and len(args) > 1
        and type(key := moment.value(args[1])) is str
        and key.isidentifier()
    ):
        yield args[0], (Step("attribute", key), *steps)
    elif is_result and receiver and _is_lookup(moment, node, receiver, kind):
        yield receiver, (Step("key", moment.value(args[0])), *steps)
    elif not (receiver and type(moment.value(receiver)) in (*CONSTANT_TYPES, Text, Map, Seq)):
        yield node.func, (Step(kind), *steps)


def _is_lookup(moment: Moment, node: ast.Call, receiver: ast.expr, kind: str) -> bool:
    """`mapping.get(key)`, as against a client's `get(url)`."""
    if last_name(node) != "get" or kind != "call" or not node.args or node.keywords:
        return False
    key, holder = moment.value(node.args[0]), moment.value(receiver)
    is_named = isinstance(node.args[0], ast.Constant) and str(key).replace("-", "_").isidentifier()
    return type(key) is str and (type(holder) is Map or (is_named and type(holder) is not External))


def environment_key(moment: Moment, node: ast.expr) -> str | None:
    """The environment variable that the node reads, if any."""
    match node:
        case ast.Call(function, [name, *_]) if ast.unparse(function).endswith(("environ.get", "getenv")):
            key = moment.value(name)
        case ast.Subscript(holder, name) if last_name(holder) == "environ":
            key = moment.value(name)
        case _:
            return None
    return key if type(key) is str else None
