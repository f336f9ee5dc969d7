"""Finds the function that a tool's name is dispatched to, where only the name ties a schema to its body."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.facts import Holder, declare_unit
from evalgap.frameworks.kit.graphs import quietly
from evalgap.frameworks.kit.tools import name_of
from evalgap.index.source import last_name, names_in
from evalgap.interpreter import exploration
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Map, Value, contents_of, present
from evalgap.interpreter.values.entities import Function, Instance, class_attribute, unwrapped
from evalgap.model import UnitKind

MAX_DELEGATIONS: Final = 3
_RUNS_TOOL: Final = re.compile(r"call|dispatch|exec|handle|invoke|route|run")


def dispatched_by(vm: Machine, function: Function) -> dict[str, Function]:
    """For each name that a function picks by, the function that it then calls, or else itself."""
    vm.dependencies.add(function.definition.dependency)
    arms = {
        name: _callees(vm, function, body)
        for label, body in _arms(function)
        if (name := name_of(vm, _value(vm, function, label)))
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
            found |= written_table(vm, function, node)
        elif table := _looked_up(node):
            found |= table_in(vm, _value(vm, function, table))
    return found


def dispatched_from(vm: Machine, handler: Function) -> Iterator[tuple[Function, dict[str, Function]]]:
    """A handler and each function that it leaves the choice of a tool to, with what they choose among."""
    chain = [handler]
    for function in chain:
        targets = dispatched_by(vm, function) or _tables_held(vm, function)
        yield function, targets
        if not targets and len(chain) <= MAX_DELEGATIONS:
            known = {each.definition for each in chain}
            chain += [each for each in _delegates(vm, function) if each.definition not in known]


def _delegates(vm: Machine, function: Function) -> Iterator[Function]:
    """The functions that are given the tool's name, and whose result is returned."""
    nodes = list(ast.walk(function.definition.node))
    returned = [each.value for each in nodes if type(each) is ast.Return and each.value]
    names = names_in(*returned)
    returned += [
        each.value for each in nodes if type(each) is ast.Assign and last_name(each.targets[0]) in names
    ]
    for call in (each for value in returned for each in ast.walk(value) if type(each) is ast.Call):
        given = [*call.args, *(each.value for each in call.keywords)]
        callee = len(given) > 1 and any(map(_is_name, given)) and unwrapped(_value(vm, function, call.func))
        if callee and _RUNS_TOOL.search(callee.definition.node.name):
            yield callee


def _tables_held(vm: Machine, function: Function) -> dict[str, Function]:
    """The tables of functions in the objects that a function asks about a name."""
    calls = (each for each in ast.walk(function.definition.node) if type(each) is ast.Call)
    asked = (
        each.func for each in calls if type(each.func) is ast.Attribute and any(map(_is_name, each.args))
    )
    found: dict[str, Function] = {}
    for node in asked:
        for holder in vm.choices(_value(vm, function, node.value)):
            method = unwrapped(class_attribute(holder.cls, node.attr)) if type(holder) is Instance else None
            if method:
                vm.dependencies.add(method.definition.dependency)
                for name in sorted(method.definition.words & holder.vars.keys()):
                    found |= table_in(vm, holder.vars[name])
    return found


def written_table(vm: Machine, function: Function, node: ast.Dict) -> dict[str, Function]:
    """The functions in a dict that is written in a function, by name."""
    return {
        name: behind_lambda(vm, target)
        for key, entry in zip(node.keys, node.values, strict=True)
        if key and (target := unwrapped(_value(vm, function, entry)))
        if (name := name_of(vm, _value(vm, function, key)))
    }


def table_in(vm: Machine, value: Value) -> dict[str, Function]:
    """The functions in a dict, by name. An entry may be a record with one function in it."""
    found = {}
    for key, entry in value.entries() if type(value) is Map else ():
        record = present(entry)
        inner = [record, *(record.vars.values() if type(record) is Instance else contents_of(record))]
        if (name := name_of(vm, key)) and (function := next(filter(None, map(unwrapped, inner)), None)):
            found[name] = behind_lambda(vm, function)
    return found


def behind_lambda(vm: Machine, function: Function) -> Function:
    """The function that a lambda only hands its arguments to, or else the function itself."""
    node = function.definition.node
    call = getattr(node.body[0], "value", None) if node.name == "<lambda>" else None
    return (type(call) is ast.Call and unwrapped(_value(vm, function, call.func))) or function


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
    if dispatcher in targets.values():
        declare_unit(vm, dispatcher, UnitKind.TOOL, None, framework, holder=holder)


def _is_name(node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return node.slice.value == "name"
    if isinstance(node, ast.Call) and len(node.args) == 1:
        return _is_name(node.args[0])  # As an enum's member, say.
    return last_name(node).endswith(("name", "tool"))


def _arms(function: Function) -> Iterator[tuple[ast.expr, list[ast.stmt]]]:
    for node in function.definition.statements:
        if isinstance(node, ast.If) and isinstance(test := node.test, ast.Compare) and _is_name(test.left):
            label = test.comparators[0]
            if isinstance(test.ops[0], ast.Eq | ast.Is | ast.In):
                yield from ((each, node.body) for each in getattr(label, "elts", [label]))
        elif isinstance(node, ast.Match) and _is_name(node.subject):
            for case in node.cases:
                patterns = case.pattern.patterns if type(case.pattern) is ast.MatchOr else [case.pattern]
                yield from ((each.value, case.body) for each in patterns if type(each) is ast.MatchValue)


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
    """What a name or a chain of attributes stands for in a function, which may close over it."""
    base = node
    while isinstance(base, ast.Attribute):
        base = base.value
    is_captured = type(base) is ast.Name and function.closure.definition and base.id in function.closure.vars
    if is_captured:
        return vm.plain(quietly(vm, node, function))
    return exploration.value_at_rest(vm, function.closure.module, function.definition, node)
