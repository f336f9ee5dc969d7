"""Finds what the code declares, by interpreting the files and functions that use a framework's words."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache, partial
from typing import Final
from weakref import WeakKeyDictionary

from evalgap.blame import working_on
from evalgap.frameworks.kit.facts import DeclaringName, Holder, UnitFact
from evalgap.frameworks.kit.framework import Framework
from evalgap.index.source import Dependency, FunctionKey, SourceFile
from evalgap.interpreter import exploration
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.limits import failure
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Function, Module, unwrapped
from evalgap.model import Problem, Span, UnitKind
from evalgap.reachability.names import Reachability

MAX_ROUNDS: Final = 3
"""How far to follow the users of a factory or base class that declares things."""
MAX_FORWARDS: Final = 2
_ANYWHERE: Final = (
    "tool",
    "tool_plain",
    "function_tool",
    "tools",
    "bind_tools",
    "add_tool",
    "add_node",
    "handoffs",
    "TOOL_SPEC",
)
_TOOL_SIGN: Final = re.compile(r"tool(?:(?:_plain)?(?:\(|\r?\n)|s ?=|s\()")
_OTHER_SIGNS: Final = ("TOOL_SPEC", "add_node", "handoffs", "output_validator")


@dataclass(frozen=True, slots=True)
class Survey:
    """What one file declares."""

    facts: tuple[object, ...]
    words: frozenset[str]
    dependencies: frozenset[Dependency]
    files: frozenset[str]
    """Itself, and those that its facts point into. Any edit to one of them invalidates it."""
    contributes_to: frozenset[str]


@cache
def _usage(words: frozenset[str]) -> re.Pattern[str]:
    """Matches one of the words being called, subclassed, assigned or used as a decorator."""
    either = "|".join(sorted(map(re.escape, words)))
    followed = r"[(\[]|\.append|\.extend| ?=(?!=)|[,)]:?\r?$|\):|, [^=\n]{0,300}\):"
    return re.compile(rf"\b(?:{either})(?:{followed})|@[\w.]*\b(?:{either})\b", re.MULTILINE)


class Surveyor:
    def __init__(self, modules: Modules, reachability: Reachability, frameworks: Sequence[Framework]) -> None:
        self._modules = modules
        self._reachability = reachability
        self._frameworks = frameworks
        self._documents = {
            name: read for framework in frameworks for name, read in framework.documents.items()
        }
        self._surveys: dict[str, Survey] = {}
        self._used: WeakKeyDictionary[SourceFile, dict[DeclaringName, bool]] = WeakKeyDictionary()
        self._words: WeakKeyDictionary[SourceFile, frozenset[str]] = WeakKeyDictionary()

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> None:
        self._surveys = {
            path: survey
            for path, survey in self._surveys.items()
            if survey.dependencies.isdisjoint(dependencies) and survey.files.isdisjoint(paths)
        }

    def survey(self, tick: Callable[[int, int], None]) -> dict[str, Survey]:
        codebase = self._modules.codebase
        sources = [path for path in codebase.paths if not path.startswith(codebase.library_folders)]
        wanted = {path: words for path in sources if (words := self._words_of(codebase.file(path)))}
        wanted |= {
            path: frozenset()
            for path in codebase.contents.paths
            if posixpath.basename(path) in self._documents
        }
        found: dict[str, Survey] = {}
        for _ in range(MAX_ROUNDS):
            for path, words in sorted(wanted.items()):
                tick(len(found), len(wanted.keys() | found.keys()))
                found[path] = self._survey_of(path, words)
            more = self._users_of_declaring_names(found)
            wanted = {
                path: words for path, words in more.items() if path not in found or words != found[path].words
            }
        return dict(sorted(found.items()))

    def _words_of(self, file: SourceFile) -> frozenset[str]:
        """The words that can declare something in this file, or none if it uses none."""
        if file not in self._words:
            config = self._modules.codebase.contents.config
            words = {name.rpartition(".")[2] for name in (*config.tool_decorators, *config.tool_base_classes)}
            if not file.is_test:
                for framework in self._frameworks:
                    if not file.packages.isdisjoint(framework.packages):
                        words.update(framework.words.split())
                if words or _TOOL_SIGN.search(file.text) or any(sign in file.text for sign in _OTHER_SIGNS):
                    words.update(_ANYWHERE, ["output_validator"])
                    words.update([each.alias for each in file.imports if each.name in words])
            is_used = not file.is_test and words and _usage(frozenset(words)).search(file.text)
            self._words[file] = frozenset(words if is_used else ())
        return self._words[file]

    def _users_of_declaring_names(self, found: dict[str, Survey]) -> dict[str, frozenset[str]]:
        codebase = self._modules.codebase
        declaring_names = {
            fact for survey in found.values() for fact in survey.facts if type(fact) is DeclaringName
        }
        wanted: dict[str, frozenset[str]] = {}
        for declaring in declaring_names:
            importers = {declaring.path, *self._reachability.importers(declaring.path)}
            for package in [path for path in importers if path.endswith("__init__.py")]:
                importers.update(self._reachability.importers(package))
            for file in map(codebase.file, importers):
                if not file.is_test and self._uses(file, declaring):
                    wanted[file.path] = wanted.get(file.path, self._words_of(file)) | {declaring.name}
        return wanted

    def _uses(self, file: SourceFile, declaring: DeclaringName) -> bool:
        known = self._used.setdefault(file, {})
        if declaring not in known:
            known[declaring] = declaring.name in file.text and declaring.is_used_in(file.text)
        return known[declaring]

    def _survey_of(self, path: str, words: frozenset[str]) -> Survey:
        key = f"{path}:{','.join(sorted(words))}"
        if key not in self._surveys:
            with working_on(path), self._modules.run() as vm:
                facts = list(self._explore(vm, path, words))
            module = vm.loaded.get(path)
            owners = (
                frozenset(thing.owner for thing, *_ in module.effects if thing.owner)
                if module
                else frozenset()
            )
            files = frozenset([path, *(each for fact in facts for each in _files_in(fact))])
            self._surveys[key] = Survey(tuple(facts), words, frozenset(vm.dependencies), files, owners)
        return self._surveys[key]

    def _explore(self, vm: Machine, path: str, words: frozenset[str]) -> Iterator[object]:
        if path not in vm.codebase:
            yield from _facts_from(vm, path, 1, partial(self._documents[posixpath.basename(path)], vm, path))
            return
        module, usage = vm.modules.load(vm, path), _usage(words)
        yield from _facts_from(vm, path, 1, partial(self._top_level, vm, module))
        if main := exploration.main_block(module.file):
            yield from _facts_from(vm, path, main[0].lineno, partial(exploration.run_block, vm, module, main))
        for definition in module.file.outermost:
            if usage.search(definition.body_text):
                explore = partial(exploration.run_with_closures, vm, module, definition, usage.search)
                yield from _facts_from(vm, path, definition.node.lineno, explore)

    def _top_level(self, vm: Machine, module: Module) -> None:
        vm.facts += module.facts
        vm.scope, vm.node = module, next(iter(module.file.parsed.tree.body), None)
        for framework in self._frameworks:
            if framework.on_module:
                framework.on_module(vm, module)


def _files_in(fact: object) -> Iterator[str]:
    if isinstance(fact, Span | Problem | FunctionKey):
        yield fact.path
    elif isinstance(fact, Holder):
        yield fact.span.path
    elif is_dataclass(fact):
        for each in fields(fact):
            yield from _files_in(getattr(fact, each.name))


def _facts_from(vm: Machine, path: str, line: int, action: Callable[[], object]) -> list[object]:
    vm.restart(ROOT)
    vm.facts = []
    try:
        vm.attempt(action)
        for fact in list(vm.facts):
            if type(fact) is UnitFact and fact.kind is UnitKind.TOOL:
                vm.facts += _forwards(vm, fact)
    except Exception as error:
        vm.facts.append(failure(path, line, error))
    return [replace(fact, value=None) if type(fact) is UnitFact else fact for fact in vm.facts]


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
