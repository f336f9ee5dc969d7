"""Interprets parts of a file for the facts that they declare, and keeps those until an edit."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Final

from evalgap.blame import working_on
from evalgap.frameworks.kit.facts import Holder, LiveFact, UnitFact
from evalgap.index.source import Dependency, FunctionKey, last_name
from evalgap.interpreter import exploration
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.limits import failure
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import contents_of, present
from evalgap.interpreter.values.entities import Function, Module, unwrapped
from evalgap.model import Problem, Span, UnitKind
from evalgap.syntax import nodes_in

MAX_FORWARDS: Final = 2


@dataclass(frozen=True, slots=True)
class Survey:
    """What one file declares."""

    facts: tuple[object, ...]
    dependencies: frozenset[Dependency]
    files: frozenset[str]
    """Itself, and those that its facts point into. Any edit to one of them invalidates it."""
    contributes_to: frozenset[str]


class Readings:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._surveys: dict[tuple[str, Hashable], Survey] = {}

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> None:
        self._surveys = {
            key: survey
            for key, survey in self._surveys.items()
            if survey.dependencies.isdisjoint(dependencies) and survey.files.isdisjoint(paths)
        }

    def of(self, path: str, inputs: Hashable, explore: Callable[[Machine], Iterable[object]]) -> Survey:
        """`inputs` are all that `explore` depends on, besides the files."""
        if (path, inputs) not in self._surveys:
            with working_on(path), self._modules.run() as vm:
                facts = [each for each in explore(vm) if not isinstance(each, LiveFact)]
            module = vm.loaded.get(path)
            owners = frozenset(thing.owner for thing, *_ in (module.effects if module else ()) if thing.owner)
            files = frozenset([path, *(each for fact in facts for each in _files_in(fact))])
            self._surveys[path, inputs] = Survey(tuple(facts), frozenset(vm.dependencies), files, owners)
        return self._surveys[path, inputs]

    def of_module(self, path: str, inputs: Hashable, read: Callable[[Machine, Module], None]) -> Survey:
        def explore(vm: Machine) -> list[object]:
            return facts_from(vm, path, 1, partial(read, vm, vm.modules.load(vm, path)))

        return self.of(path, inputs, explore)


def _files_in(fact: object) -> Iterator[str]:
    if isinstance(fact, Span | Problem | FunctionKey):
        yield fact.path
    elif isinstance(fact, Holder):
        yield fact.span.path
    elif is_dataclass(fact):
        for each in fields(fact):
            yield from _files_in(getattr(fact, each.name))


def facts_from(vm: Machine, path: str, line: int, action: Callable[[], object]) -> list[object]:
    vm.restart(ROOT)
    vm.facts = []
    try:
        vm.attempt(action)
        for fact in list(vm.facts):
            if type(fact) is UnitFact and fact.kind is UnitKind.TOOL:
                vm.facts += _forwards(vm, fact)
            elif type(fact) is UnitFact and fact.kind in (UnitKind.GUARDRAIL, UnitKind.HOOK):
                vm.facts += _chained(vm, fact)
    except Exception as error:
        vm.facts.append(failure(path, line, error))
    return [replace(fact, value=None) if type(fact) is UnitFact else fact for fact in vm.facts]


def _chained(vm: Machine, hook: UnitFact) -> Iterator[UnitFact]:
    """The hooks that a hook calls in turn, from a list that it closes over."""
    chain: Function | None = hook.value
    if chain is None or chain.closure.definition is None:
        return
    loops = (each for each in chain.definition.statements if type(each) is ast.For)
    for loop in loops:
        callees = {last_name(each) for each in nodes_in(loop) if type(each) is ast.Call}
        held = chain.closure.vars.get(last_name(loop.iter)) if last_name(loop.target) in callees else None
        for link in filter(
            None, (unwrapped(each) for item in contents_of(held) for each in vm.choices(present(item)))
        ):
            yield replace(hook, function=link.definition.key, name=link.definition.node.name)


def _forwards(vm: Machine, tool: UnitFact) -> Iterator[UnitFact]:
    """The functions that a tool only hands its work to."""
    function: Function | None = tool.value
    for _ in range(MAX_FORWARDS):
        if function is None or (callee := _forwarded_call(function)) is None:
            return
        ends = vm.attempt(partial(exploration.evaluate_at_end, vm, function, callee))
        function = unwrapped(vm.plain(ends[0][1])) if ends else None
        if function:
            yield replace(tool, function=function.definition.key, kind=UnitKind.HELPER, serves=tool.function)


def _forwarded_call(function: Function) -> ast.expr | None:
    *before, last = function.definition.node.body
    result = last.value if isinstance(last, ast.Return) else None
    result = result.value if isinstance(result, ast.Await) else result
    is_simple = all(
        isinstance(each, ast.Expr | ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom)
        for each in before
    )
    return result.func if isinstance(result, ast.Call) and is_simple and len(before) <= 4 else None
