"""Finds what the code declares, by interpreting the files and functions that use a framework's words."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Final

from evalgap.behaviors.own_tools import OwnToolSurveyor
from evalgap.behaviors.readings import Readings, Survey, facts_from
from evalgap.entry_points import REGISTRATION
from evalgap.frameworks import FRAMEWORKS
from evalgap.frameworks.kit.facts import DeclaringName
from evalgap.index.source import Dependency, SourceFile, kept_with_file
from evalgap.interpreter import exploration
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Module
from evalgap.reachability.names import Reachability

MAX_ROUNDS: Final = 3
"""How far to follow the users of a factory or base class that declares things."""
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
_METHOD_AS_DECORATOR: Final = re.compile(r"^@(\w+)\.(\w+)", re.MULTILINE)
_OTHER_SIGNS: Final = ("TOOL_SPEC", "add_node", "handoffs", "output_validator")
_DOCUMENTS: Final = {name: read for each in FRAMEWORKS for name, read in each.documents.items()}


@cache
def _usage(words: frozenset[str]) -> re.Pattern[str]:
    """Matches one of the words being called, subclassed, assigned or used as a decorator."""
    either = "|".join(sorted(map(re.escape, words)))
    followed = r"[(\[]|\.append|\.extend| ?=(?!=)|[,)]:?\r?$|\):|, [^=\n]{0,300}\):"
    return re.compile(rf"\b(?:{either})(?:{followed})|@[\w.]*\b(?:{either})\b", re.MULTILINE)


def _registrations_elsewhere(file: SourceFile) -> set[str]:
    """The calls by which its top level adds to an application that it imports, and whose tests load it."""
    found = REGISTRATION.findall(file.text)
    if decorators := _METHOD_AS_DECORATOR.findall(file.text):
        # Any object that is taken from another module may keep what its methods decorate.
        taken = {each.alias for each in file.imports if each.name}
        found += [(owner, method) for owner, method in decorators if owner in taken]
    imported = {each.alias for each in file.imports} if found else set()
    return {f"{owner}.{method}" for owner, method in found if owner.partition(".")[0] in imported}


@kept_with_file
def _declaring_words(file: SourceFile, configured: tuple[str, ...]) -> frozenset[str]:
    """The words that can declare something in this file, or none if it uses none."""
    if file.is_test:
        return frozenset()
    words = {name.rpartition(".")[2] for name in configured}
    for framework in FRAMEWORKS:
        # A file may take the framework's names from a module of the project, and import only a neighbour.
        if any(name.partition(".")[0] in file.packages for name in framework.packages):
            words.update(framework.words.split())
    if words or _TOOL_SIGN.search(file.text) or any(sign in file.text for sign in _OTHER_SIGNS):
        words.update(_ANYWHERE, ["output_validator"])
        words.update([each.alias for each in file.imports if each.name in words])
    is_used = words and _usage(frozenset(words)).search(file.text)
    return frozenset(words if is_used else _registrations_elsewhere(file))


@kept_with_file
def _uses(file: SourceFile, declaring: DeclaringName) -> bool:
    return declaring.name in file.text and declaring.is_used_in(file.text)


class Surveyor:
    def __init__(self, modules: Modules, reachability: Reachability) -> None:
        self._modules = modules
        self._reachability = reachability
        self._readings = Readings(modules)
        self.own_tools = OwnToolSurveyor(modules.codebase, self._readings)

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> None:
        self._readings.invalidate(dependencies, paths)

    def survey(self, tick: Callable[[int, int], None]) -> dict[str, Survey]:
        codebase = self._modules.codebase
        sources = [path for path in codebase.paths if not path.startswith(codebase.library_folders)]
        wanted = {path: words for path in sources if (words := self._words_of(codebase.file(path)))}
        wanted |= {
            path: frozenset() for path in codebase.contents.paths if posixpath.basename(path) in _DOCUMENTS
        }
        found: dict[str, Survey] = {}
        used: dict[str, frozenset[str]] = {}
        for _ in range(MAX_ROUNDS):
            for path, words in sorted(wanted.items()):
                tick(len(found), len(wanted.keys() | found.keys()))
                found[path] = self._readings.of(path, words, partial(self._explore, path=path, words=words))
            used |= wanted
            more = self._users_of_declaring_names(found)
            wanted = {path: words for path, words in more.items() if words != used.get(path)}
        found = self.own_tools.added_to(found, partial(tick, len(found), len(found)))
        return dict(sorted(found.items()))

    def _words_of(self, file: SourceFile) -> frozenset[str]:
        config = self._modules.codebase.contents.config
        return _declaring_words(file, (*config.tool_decorators, *config.tool_base_classes))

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
                if not file.is_test and _uses(file, declaring):
                    wanted[file.path] = wanted.get(file.path, self._words_of(file)) | {declaring.name}
        return wanted

    def _explore(self, vm: Machine, path: str, words: frozenset[str]) -> Iterator[object]:
        if path not in vm.codebase:
            yield from facts_from(vm, path, 1, partial(_DOCUMENTS[posixpath.basename(path)], vm, path))
            return
        module, usage = vm.modules.load(vm, path), _usage(words)
        yield from facts_from(vm, path, 1, partial(self._top_level, vm, module))
        if main := exploration.main_block(module.file):
            yield from facts_from(vm, path, main[0].lineno, partial(exploration.run_block, vm, module, main))
        for definition in module.file.outermost:
            if usage.search(definition.body_text):
                explore = partial(exploration.run_with_closures, vm, module, definition, usage.search)
                yield from facts_from(vm, path, definition.node.lineno, explore)

    def _top_level(self, vm: Machine, module: Module) -> None:
        vm.facts += module.facts
        vm.scope, vm.node = module, next(iter(module.file.parsed.tree.body), None)
        for framework in FRAMEWORKS:
            if framework.on_module:
                framework.on_module(vm, module)
