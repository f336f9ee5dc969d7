"""Finds the function that a tool's name is dispatched to, where only the name ties a schema to its body."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator

from evalgap.frameworks.kit.facts import Holder, declare_unit
from evalgap.frameworks.kit.graphs import quietly
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Map, Value, present
from evalgap.interpreter.values.entities import Function, class_attribute, unwrapped
from evalgap.model import UnitKind


def dispatched_by(vm: Machine, function: Function) -> dict[str, Function]:
    """For each name that a function picks by, the function that it then calls, or else itself."""
    vm.dependencies.add(function.definition.dependency)
    arms = {
        name: _callees(vm, function, body)
        for label, body in _arms(function)
        if type(name := logic.simplest(_value(vm, function, label))) is str
    }
    uses = Counter(callee.definition for callees in arms.values() for callee in callees)
    found = {}
    for name, callees in arms.items():
        # A function that several arms call is a helper of the dispatcher's.
        own = [each for each in callees if uses[each.definition] == 1]
        own = [each for each in own if name in each.definition.node.name] or own
        found[name] = own[0] if len(own) == 1 else function
    for node in ast.walk(function.definition.node):
        if isinstance(node, ast.Dict):
            found |= {
                key.value: target
                for key, entry in zip(node.keys, node.values, strict=True)
                if isinstance(key, ast.Constant) and type(key.value) is str
                if (target := unwrapped(_value(vm, function, entry)))
            }
        elif table := _looked_up(node):
            found |= table_in(_value(vm, function, table))
    return found


def table_in(value: Value) -> dict[str, Function]:
    """The functions in a dict, by name. An entry may be a record with one function in it."""
    found = {}
    for name, entry in value.entries() if type(value) is Map else ():
        inner = [present(entry), *getattr(present(entry), "vars", {}).values()]
        if type(name) is str and (function := next(filter(None, map(unwrapped, inner)), None)):
            found[name] = function
    return found


def declare_dispatched(
    vm: Machine,
    dispatcher: Function | None,
    targets: dict[str, Function],
    framework: str,
    holder: Holder | None,
) -> None:
    """A name that the dispatcher handles itself is one more name for the dispatcher."""
    for name, target in targets.items():
        rank = -1 if target is dispatcher else 0
        declare_unit(vm, target, UnitKind.TOOL, name, framework, holder=holder, rank=rank)


def _is_name(node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return node.slice.value == "name"
    return last_name(node).endswith(("name", "tool"))


def _arms(function: Function) -> Iterator[tuple[ast.expr, list[ast.stmt]]]:
    for node in function.definition.statements:
        if isinstance(node, ast.If) and isinstance(test := node.test, ast.Compare):
            if isinstance(test.ops[0], ast.Eq) and _is_name(test.left):
                yield test.comparators[0], node.body
        elif isinstance(node, ast.Match) and _is_name(node.subject):
            yield from (
                (each.pattern.value, each.body) for each in node.cases if type(each.pattern) is ast.MatchValue
            )


def _looked_up(node: ast.AST) -> ast.expr | None:
    """`table`, for `table[name]` and `table.get(name)`."""
    if isinstance(node, ast.Subscript) and _is_name(node.slice):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get":
        return node.func.value if node.args and _is_name(node.args[0]) else None
    return None


def _callees(vm: Machine, function: Function, body: list[ast.stmt]) -> list[Function]:
    nodes = (node.func for statement in body for node in ast.walk(statement) if isinstance(node, ast.Call))
    callees = filter(None, (unwrapped(_value(vm, function, node)) for node in nodes))
    return list({each.definition: each for each in callees}.values())


def _value(vm: Machine, function: Function, node: ast.expr) -> Value:
    """What a constant, a name or a chain of attributes stands for inside a function that is not running."""
    base = node
    while isinstance(base, ast.Attribute):
        base = base.value
    if isinstance(node, ast.Attribute) and last_name(node.value) == "self" and function.defining_class:
        return class_attribute(function.defining_class, node.attr)
    return vm.plain(quietly(vm, node, function)) if isinstance(base, ast.Name | ast.Constant) else None
