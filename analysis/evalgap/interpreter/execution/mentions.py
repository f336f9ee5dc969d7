"""Finds the tools that a check may require a live model to call, where it is not seen to require any."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from evalgap.files import Unreadable
from evalgap.index.source import WORD, Definition, Dependency, ReadKind, SourceFile, kept_with_file, last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import objects
from evalgap.interpreter.limits import STEP_LIMIT
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Unknown, Value, contents_of
from evalgap.interpreter.visits import AgentRun

MIN_FACT: Final = 4
"""A shorter text is in an answer by chance."""
_TABLE: Final = re.compile(r"""(?<![\w.-])([\w.-]+\.[ct]sv)["']""")
_PATCHED: Final = re.compile(r"""(?:patch|object|setattr)\([\w.,\s]*["'][\w.]*?(\w+)["']""")


def by_check(vm: Machine, condition: Value) -> None:
    """It may spell the tool's name or take it from a table, or need what the tool gives or changes."""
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
        elif logic.truth(vm, condition) is False and vm.steps <= STEP_LIMIT:
            # Past the limit, the change that it needs more likely lies in the code that was skipped.
            run.suspected |= _tools(vm, run, _changes_state)
        elif all(type(each) is Unknown and not each.claims for each in vm.choices(condition)):
            run.suspected |= run.names.keys() & _words_in_tables(vm, vm.scope.module.file)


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


def _words_in_tables(vm: Machine, file: SourceFile) -> set[str]:
    """The words in the tables that a file names. Their rows are not followed into a test."""
    contents, words = vm.codebase.contents, set()
    for name in _tables_named(file):
        vm.dependencies.add(Dependency(ReadKind.NAME, name))
        for path in (each for each in contents.paths if f"/{each}".endswith(f"/{name}")):
            vm.dependencies.add(Dependency(ReadKind.TEXT, path))
            with suppress(Unreadable):
                words.update(WORD.findall(contents.text(path)))
    return words


@kept_with_file
def _tables_named(file: SourceFile) -> frozenset[str]:
    return frozenset(_TABLE.findall(file.text))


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
