"""Declares the steps of a graph, whatever the framework, and reads the labels of their routes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.facts import Holder, declare_unit
from evalgap.index.source import WORD, Definition, Dependency, ReadKind, last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Seq, Value, contents_of, hidden, present
from evalgap.interpreter.values.entities import Function, Instance, unwrapped
from evalgap.model import Span, UnitKind

ROUTE: Final = hidden("route")
"""The attribute of an object, such as LangGraph's `Command`, that says where it leads."""
TRIPS: Final = hidden("trips")
PASSES: Final = hidden("passes")
"""The two routes of a guardrail's verdict."""


def label_of(value: Value, is_router: bool) -> str | None:
    """The route that a returned value picks."""
    if isinstance(value, Instance) and ROUTE in value.vars:
        return label_of(value.vars[ROUTE], True)
    if not is_router:
        return None
    if type(value) is logic.EnumMember:
        value = value.vars["value"]
    if type(value) in (Seq, tuple):
        labels = {label_of(present(item), True) for item in contents_of(value)}
        return labels.pop() if len(labels) == 1 else None
    return str(value) if type(value) in (str, bool, int) else None


def declare_step(
    vm: Machine,
    step: Value,
    kind: UnitKind,
    name: Value,
    framework: str,
    holder: Holder | None,
    **details: Value,
) -> None:
    """Declares a node or router, with the labels that the names in its body stand for."""
    for choice in vm.choices(step) if not vm.is_eval else ():
        if function := _behind_lambda(vm, unwrapped(choice)):
            picks_route = kind is UnitKind.ROUTER or function.definition.words & {"goto", "route"}
            constants = _constants(vm, function) if picks_route else ()
            declare_unit(vm, function, kind, name, framework, holder=holder, constants=constants, **details)


def _behind_lambda(vm: Machine, function: Function | None) -> Function | None:
    """The function that a lambda only passes its arguments to, if it is such a one."""
    if function and function.definition.node.name == "<lambda>":
        vm.dependencies.add(function.definition.dependency)
        body = function.definition.statements[0].value  # type: ignore[attr-defined]
        if isinstance(body, ast.Call) and isinstance(body.func, ast.Name | ast.Attribute):
            return unwrapped(quietly(vm, body.func, function)) or function
    return function


def quietly(vm: Machine, node: ast.expr, function: Function) -> Value:
    before = vm.heap.now
    ends = vm.attempt(lambda: expressions.evaluate(vm, node, function.closure))
    vm.heap.restore(before)
    return ends[0][1] if ends else None


def _constants(vm: Machine, function: Function) -> tuple[tuple[str, str], ...]:
    own = {each.arg for each in function.definition.parameters}
    assigned = {
        node.id
        for node in ast.walk(function.definition.node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    from_factory = function.closure.vars.keys() - assigned if function.closure.definition else set()
    values = (getattr(statement, "value", None) for statement in function.definition.statements)
    nodes = (node for value in values if value for node in ast.walk(value))
    spellings = {ast.unparse(node): node for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    labels = {
        spelling: label_of(quietly(vm, node, function), True)
        for spelling, node in spellings.items()
        if (not spelling.islower() or spelling in from_factory)
        and spelling.replace(".", "_").isidentifier()
        and spelling.split(".")[0] not in own
    }
    return tuple((spelling, label) for spelling, label in labels.items() if label is not None)


def labels_looked_up(vm: Machine, router: Function) -> Iterator[tuple[str, Span]]:
    """The labels that it returns straight from a dict, as in `{...}.get(key, default)`, with the places."""
    definition = router.definition
    tests = " ".join(ast.unparse(each.test) for each in definition.statements if type(each) is ast.If)
    for statement in definition.statements:
        match statement:
            case ast.Return(ast.Call(ast.Attribute(table, "get"), [key, *default])):
                pass
            case ast.Return(ast.Subscript(table, key)):
                default = []
            case _:
                continue
        # A key that is tested first may never pick some of the entries.
        if type(key) is not ast.Constant and ast.unparse(key) not in tests:
            vm.dependencies.add(Dependency(ReadKind.TEXT, definition.file.path))
            written = _own_dict(definition, table)
            for node in (*written.values, *default) if written else ():
                is_fixed = type(node) is ast.Constant or not ast.unparse(node).islower()
                if is_fixed and (label := label_of(quietly(vm, node, router), True)):
                    yield label, definition.file.span(statement)


def _own_dict(definition: Definition, node: ast.expr) -> ast.Dict | None:
    """The dict that is written there, or under a name that nothing else uses."""
    if type(node) is ast.Name and WORD.findall(definition.file.text).count(node.id) == 2:
        for each in (*definition.statements, *definition.file.parsed.tree.body):
            match each:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    if name == node.id and type(value) is ast.Dict:
                        return value
    return node if type(node) is ast.Dict else None


def literal_labels(vm: Machine, function: Function | None) -> list[str] | None:
    """The labels that a `Literal[...]` return annotation lists."""
    annotation = function.definition.node.returns if function else None
    if not function or not isinstance(annotation, ast.Subscript) or last_name(annotation) != "Literal":
        return None
    members = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
    return [label for each in members if (label := label_of(quietly(vm, each, function), True)) is not None]
