"""Finds a tool's own helpers: functions beside it that nothing else uses, and whose failure is its own."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evalgap.behaviors.wording import is_failure
from evalgap.index.source import Definition, last_name, statements_in


class Helper(NamedTuple):
    definition: Definition
    is_returned: bool = True
    """Whether the tool returns what it returns."""
    is_uncaught: bool = True
    """Whether what it raises leaves the tool."""


def twin_name(symbol: str) -> str:
    """The same for the sync and async forms of a function, such as `_run` and `_arun`."""
    owner, dot, name = symbol.rpartition(".")
    return owner + dot + re.sub(r"^(_*)(a?sync_|a+)|_a?sync$", r"\1", name)


def own_helpers(tool: Definition, twins: Collection[Definition]) -> tuple[Helper, ...]:
    """A helper that other code shares is left out, or each of its users would list it."""
    found = [Helper(tool)]
    for caller in found:
        users = {*twins, *(each.definition for each in found)}
        for helper in _called_by(caller):
            is_new = all(helper.definition is not each.definition for each in found)
            if is_new and _is_used_only_by(helper.definition, users):
                found.append(helper)
    return tuple(found[1:])


def _called_by(caller: Helper) -> Iterator[Helper]:
    definition = caller.definition
    statements = definition.statements
    returned = {node for each in statements if isinstance(each, ast.Return) for node in _results(each.value)}
    variables = {each.id for each in returned if isinstance(each, ast.Name)}
    caught = {
        inner
        for each in statements
        if isinstance(each, ast.Try) and each.handlers
        for statement in each.body
        for inner in (statement, *statements_in(statement))
    }
    for statement in statements:
        value = getattr(statement, "value", getattr(statement, "test", None))
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        if isinstance(value, ast.NamedExpr):
            targets, value = [value.target], value.value
        is_kept = any(isinstance(each, ast.Name) and each.id in variables for each in targets)
        for call in _results(value):
            # One that only words an error has no failures of its own.
            is_returned = caller.is_returned and (is_kept or (call in returned and not is_failure(call)))
            is_uncaught = caller.is_uncaught and statement not in caught
            if (is_returned or is_uncaught) and (callee := _callee(definition, call)):
                yield Helper(callee, is_returned, is_uncaught)


def _results(node: ast.expr | None) -> Iterator[ast.expr]:
    """The expressions whose value an expression may have."""
    if isinstance(node, ast.Await):
        yield from _results(node.value)
    elif isinstance(node, ast.IfExp):
        yield from (*_results(node.body), *_results(node.orelse))
    elif isinstance(node, ast.BoolOp):
        yield from (each for value in node.values for each in _results(value))
    elif node:
        yield node


def _callee(caller: Definition, call: ast.expr) -> Definition | None:
    if not isinstance(call, ast.Call):
        return None
    function = call.args[0] if last_name(call) == "to_thread" and call.args else call.func
    if isinstance(function, ast.Attribute) and getattr(function.value, "id", "") in ("self", "cls"):
        return caller.file.find(f"{caller.key.symbol.rpartition('.')[0]}.{function.attr}")
    if not isinstance(function, ast.Name):
        return None
    scope: Definition | None = caller
    while scope:
        if inner := caller.file.find(f"{scope.key.symbol}.{function.id}"):
            return inner
        scope = scope.outer
    return caller.file.find(function.id)


def _is_used_only_by(helper: Definition, users: Collection[Definition]) -> bool:
    use = re.compile(rf"(?<!def )\b{re.escape(helper.node.name)}\b")
    spans = [range(each.node.lineno, (each.node.end_lineno or 0) + 1) for each in (helper, *users)]
    return all(
        any(number in span for span in spans)
        for number, line in enumerate(helper.file.lines, 1)
        if helper.node.name in line and use.search(line.partition("#")[0])
    )
