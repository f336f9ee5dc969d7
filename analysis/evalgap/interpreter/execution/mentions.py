"""Finds the tools that a check may require a live model to call, where it is not seen to require any."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Final

from evalgap.index.source import WORD, Definition, last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value, contents_of
from evalgap.interpreter.visits import AgentRun

MIN_FACT: Final = 4
"""A shorter text is in an answer by chance."""
_PATCHED: Final = re.compile(r"""(?:patch|object|setattr)\([\w.,\s]*["'][\w.]*?(\w+)["']""")


def by_check(vm: Machine, condition: Value) -> None:
    """It may spell the tool's name, expect words that the tool gives, or need what the tool changes."""
    runs, nodes = _live_runs(vm), _nodes_of_check(vm)
    if not (runs and nodes and vm.scope):
        return
    values = [
        vm.scope.vars.get(each.id) if isinstance(each, ast.Name) else each.value
        for each in nodes
        if isinstance(each, ast.Name | ast.Constant)
    ]
    texts = {each for value in values for each in (value, *contents_of(value)) if type(each) is str}
    members = {last_name(each) for each in nodes if isinstance(each, ast.Attribute | ast.Call)}
    is_on_answer = members & (objects.PROSE | {"str"}) or any(getattr(each, "said_in", 0) for each in values)
    for run in runs:
        if is_on_answer:
            run.suspected |= _tools(vm, run, lambda tool: _gives_any(vm, tool, texts))
        elif spelt := {word for each in texts for word in (each, *each.split())} & run.names.keys():
            run.suspected |= spelt
        elif logic.truth(vm, condition) is False:
            run.suspected |= _tools(vm, run, _changes_state)


def by_mock(vm: Machine) -> None:
    """A mock must have been called, and nothing was seen to call it. A tool that names it may have."""
    patched = {name for each in vm.stack if each.file.is_test for name in _PATCHED.findall(each.text)}
    patched.update(each.attr for each in _nodes_of_check(vm) if isinstance(each, ast.Attribute))
    for run in _live_runs(vm):
        run.suspected |= _tools(vm, run, lambda tool: not patched.isdisjoint(tool.words))


def _live_runs(vm: Machine) -> list[AgentRun]:
    return [run for run in vm.runs if not run.is_scripted]


def _nodes_of_check(vm: Machine) -> list[ast.AST]:
    match vm.statement:
        case ast.Assert(check) | ast.If(check):
            return list(ast.walk(check))
        case ast.Expr(check) if "assert" in last_name(check):
            return list(ast.walk(check))
        case ast.Match(_, cases):
            return [node for each in cases for node in ast.walk(each.pattern)]
    return []


def _tools(vm: Machine, run: AgentRun, is_meant: Callable[[Definition], bool]) -> set[str]:
    def functions_of(name: str) -> Iterator[Definition]:
        for function in filter(None, map(vm.codebase.definition, run.names[name])):
            vm.dependencies.add(function.dependency)
            yield function

    return {name for name in run.names if any(map(is_meant, functions_of(name)))}


def _gives_any(vm: Machine, tool: Definition, texts: set[str]) -> bool:
    """Words that the test also puts in its prompt may only be repeated."""
    returns = (each for each in tool.statements if type(each) is ast.Return)
    given = [getattr(node, "value", None) for each in returns for node in ast.walk(each)]
    words = {word.lower() for each in given if type(each) is str for word in WORD.findall(each)}
    test = "".join(each.text for each in vm.stack).lower()
    facts = (each.lower() for each in texts if len(each) >= MIN_FACT and test.count(each.lower()) < 2)
    return any((own := WORD.findall(each)) and words.issuperset(own) for each in facts)


def _changes_state(tool: Definition) -> bool:
    return any(
        isinstance(each, ast.Global | ast.Nonlocal | ast.Delete | ast.AugAssign)
        or (isinstance(each, ast.Expr) and not isinstance(each.value, ast.Constant))
        or (isinstance(each, ast.Assign) and not isinstance(each.targets[0], ast.Name))
        for each in tool.statements
    )
