"""Resolves the names in every file to the statements that bind them, through imports."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.changes.affected.nodes import Kind, Node, Place
from evalgap.changes.affected.statements import Chain, Mentions, Statement, statements_of
from evalgap.index.codebase import Codebase
from evalgap.index.source import SourceFile
from evalgap.model import Span, UnitKind
from evalgap.reachability.links import ImportLink, detours_of, links_of

_RUNS_PYTHON: Final = re.compile(r"sys\.executable|[\"'](python|uv)|spec_from_file|runpy")


class File:
    def __init__(self, codebase: Codebase, source: SourceFile, tools: Iterable[str]) -> None:
        self.source = source
        self.statements = statements_of(source, tools)
        self.binding: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for name in statement.names:
                self.binding[name].append(statement)
        self.links: dict[str, list[ImportLink]] = defaultdict(list)
        """By the name that they bind. Those that bring all of a file's names are under `*`."""
        self.detours: dict[str, set[str]] = defaultdict(set)
        """The files that a word may run without importing them, as by a subprocess or a search."""
        aliases = {each.alias for each in source.imports}
        for link in links_of(codebase, source):
            self.links["*" if link.name == "*" else link.alias].append(link)
            if link.name is None and link.alias not in aliases:
                self.detours[link.alias].add(link.target)
        for word, targets in (
            detours_of(codebase, source) if source.is_test or _RUNS_PYTHON.search(source.text) else ()
        ):
            self.detours[word].update(targets or ())
        for each in source.imports:
            if each.name is None and "." in each.module:  # `import a.b` binds `a`.
                top = each.module.partition(".")[0]
                self.links[top] += [
                    ImportLink(path, None, top) for path in codebase.candidates(top, source.path)
                ]


class Names:
    def __init__(self, codebase: Codebase, catalog: Catalog) -> None:
        self.codebase = codebase
        self.tools: dict[str, list[str]] = defaultdict(list)
        """The symbols of each file's tools."""
        for key, entry in catalog.units.items():
            is_named = "<lambda>" not in key.symbol
            if entry.unit.kind is UnitKind.TOOL and is_named and not entry.definition.file.is_test:
                self.tools[key.path].append(key.symbol)
        paths = (path for path in codebase.paths if not path.startswith(codebase.library_folders))
        self.files = {path: File(codebase, codebase.file(path), self.tools[path]) for path in paths}
        self.statements = [each for file in self.files.values() for each in file.statements]
        self.packages = {package for file in self.files.values() for package in file.source.packages}
        """All that the files import, by their top-level names."""
        self._resolved: dict[tuple[str, Chain], frozenset[Place]] = {}

    def statements_in(self, path: str) -> list[Statement]:
        return self.files[path].statements if path in self.files else []

    def statements_at(self, span: Span) -> Iterator[Statement]:
        for each in self.statements_in(span.path):
            if each.node.lineno <= span.line <= (each.node.end_lineno or 0):
                yield each

    def resolve(self, path: str, chain: Chain) -> frozenset[Place]:
        """What a dotted name may stand for in a file or a folder, and each import on the way there."""
        if (path, chain) not in self._resolved:
            found: set[Place] = set()
            seen, waiting = set(), [(path, chain)]
            while waiting:
                if (step := waiting.pop()) not in seen and len(step[1]) <= len(chain) + 1:
                    seen.add(step)
                    waiting += self._look_up(*step, found)
            self._resolved[path, chain] = frozenset(found)
        return self._resolved[path, chain]

    def _look_up(self, path: str, chain: Chain, found: set[Place]) -> Iterator[tuple[str, Chain]]:
        if not chain or chain[0] in ("__dict__", "__path__"):
            found.add((path, ""))
            return
        name, rest = chain[0], chain[1:]
        if submodule := self.codebase.submodule(path, name):
            yield submodule, rest
        if (file := self.files.get(path)) is None:
            return
        # Even if it is not bound, since the change may be that it no longer is.
        found.add((path, name))
        for link in file.links.get(name, ()):
            yield link.target, (link.name, *rest) if link.name else rest
        if name not in file.binding or file.source.is_test:
            yield from ((link.target, chain) for link in file.links.get("*", ()))
            if "__getattr__" in file.binding and name != "__getattr__":
                found.add((path, "__getattr__"))

    def binders(self, place: Place) -> list[Statement]:
        return self.files[place[0]].binding.get(place[1], []) if place[0] in self.files else []

    def places(self, path: str, chains: Iterable[Chain]) -> set[Place]:
        return {place for chain in chains for place in self.resolve(path, chain)}

    def is_variable(self, place: Place) -> bool:
        return any(not (each.is_definition or each.is_import) for each in self.binders(place))

    def is_subclass(self, path: str, name: str) -> bool:
        return any(getattr(each.node, "bases", None) for each in self.binders((path, name)))

    def imported(self, path: str, mentions: Mentions) -> Iterator[Node]:
        for node in mentions.imports:
            for alias in node.names:
                if isinstance(node, ast.Import):
                    yield from (
                        Node(Kind.IMPORT, each) for each in self.codebase.candidates(alias.name, path)
                    )
                    continue
                for target in self.codebase.candidates(node.module or "", path, node.level):
                    yield from (Node(Kind.IMPORT, target), Node(Kind.EXISTS, target, alias.name))
                    if submodule := self.codebase.submodule(target, alias.name):
                        yield Node(Kind.IMPORT, submodule)

    def is_of_library(self, place: Place) -> bool:
        is_imported = any(each.is_import for each in self.binders(place))
        return is_imported and not self.files[place[0]].links.get(place[1])
