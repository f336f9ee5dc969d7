"""Which module-level names lead to a watched function, judged by imports and words alone.

It errs towards yes. What it rules out need not be parsed, let alone interpreted.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, NamedTuple
from weakref import WeakKeyDictionary

from evalgap.model import Span
from evalgap.semantics.codebase import Codebase, folders_above
from evalgap.semantics.source import FUNCTION_NODES, WORD, Definition, FunctionKey, SourceFile, statements_in
from evalgap.semantics.values import NOTHING

Names = frozenset[str]
_DYNAMIC: Final = frozenset({"import_module", "__import__", "importorskip", "spec_from_file_location"})
_NAMED_MODULE: Final = re.compile(r"""(?:import_module|importorskip|__import__)\(\s*(f?)["']([\w.]*)""")


class Symbol(NamedTuple):
    """A module-level statement."""

    names: Names
    """What it binds, and the variables that it may change."""
    words: Names


class Link(NamedTuple):
    target: str
    name: str | None
    """None for the whole module."""
    alias: str


_symbols: WeakKeyDictionary[SourceFile, list[Symbol]] = WeakKeyDictionary()
_closures: WeakKeyDictionary[SourceFile, dict[Names, Names]] = WeakKeyDictionary()


def symbols_of(file: SourceFile) -> list[Symbol]:
    if file not in _symbols:
        body = [each for each in file.parsed.tree.body if not isinstance(each, ast.Import | ast.ImportFrom)]
        words = [frozenset(WORD.findall(file.text_of(each))) for each in body]
        bound = [_bound_by(each) for each in body]
        variables = {
            name
            for each, names in zip(body, bound, strict=True)
            if isinstance(getattr(each, "value", None), ast.Call | ast.List | ast.Dict | ast.Set)
            for name in names
            if "log" not in name.lower()
        }
        by_name = {name: used for names, used in zip(bound, words, strict=True) for name in names}
        _symbols[file] = [
            Symbol(names | _changed_by(each, used, by_name, variables) | _renamed(each), used)
            for each, names, used in zip(body, bound, words, strict=True)
        ]
    return _symbols[file]


def _bound_by(node: ast.stmt) -> Names:
    if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        return frozenset([node.name])
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return frozenset(
            each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
        )
    return NOTHING.union(*map(_bound_by, statements_in(node)))


def _renamed(node: ast.stmt) -> Names:
    """The name that a decorator gives a function, by which a test asks for a fixture."""
    keywords = (
        each for part in getattr(node, "decorator_list", ()) for each in getattr(part, "keywords", ())
    )
    return frozenset(str(getattr(each.value, "value", "")) for each in keywords if each.arg == "name")


def _changed_by(node: ast.stmt, words: Names, by_name: Mapping[str, Names], variables: set[str]) -> Names:
    """The variables that a call or a decorator may register something with."""
    if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        words = frozenset(
            each.id for part in node.decorator_list for each in ast.walk(part) if isinstance(each, ast.Name)
        )
    elif isinstance(node, ast.Assign | ast.AnnAssign) or "__main__" in words:
        return NOTHING
    return words.union(*(by_name[word] for word in words & by_name.keys() - variables)) & variables


def names_using(file: SourceFile, names: Names) -> Names:
    """These names, and every module-level name in the file that uses one, however indirectly."""
    known = _closures.setdefault(file, {})
    if names not in known:
        found, rest = set(names), symbols_of(file)
        while reached := [symbol for symbol in rest if not found.isdisjoint(symbol.words)]:
            rest = [symbol for symbol in rest if found.isdisjoint(symbol.words)]
            found.update(*(symbol.names for symbol in reached))
        known[names] = frozenset(found)
    return known[names]


@dataclass(frozen=True, slots=True)
class Leads:
    """For each file, its names that lead to a watched function. For a test file, only its imported ones."""

    names: Mapping[str, Names]

    def __call__(self, definition: Definition) -> bool:
        return definition.top_name in self.names.get(definition.key.path, NOTHING)


class References:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._links: dict[str, list[Link]] = {}
        self._importers: dict[str, set[str]] = defaultdict(set)
        self._listing: object = None
        self._behind: dict[FunctionKey, frozenset[FunctionKey]] = {}
        self._watched: dict[tuple[str, str], set[FunctionKey]] = {}
        self._leads = Leads({})

    def update(self, changed: Iterable[str]) -> None:
        if self._listing is not self._codebase.paths:
            self._listing, changed = self._codebase.paths, self._codebase.paths
            self._links.clear()
            self._importers.clear()
        for path in changed:
            if path in self._codebase:
                for link in self._links.get(path, ()):
                    self._importers[link.target].discard(path)
                self._links[path] = self._find_links(self._codebase.file(path))
                for link in self._links[path]:
                    self._importers[link.target].add(path)

    def importers(self, path: str) -> Collection[str]:
        return self._importers.get(path, ())

    def _find_links(self, file: SourceFile) -> list[Link]:
        codebase, links = self._codebase, []
        if file.path.startswith(codebase.library_folders):
            return []
        for module, level, name, alias in file.imports:
            if (target := codebase.resolve(module, file.path, level)) is None:
                continue
            is_package = not target.endswith(".py") or target.endswith("__init__.py")
            if name and is_package and (inner := codebase.below(target.removesuffix("__init__.py"), name)):
                links.append(Link(inner, None, alias))
            links.append(Link(target, name, alias))
        if file.is_test:
            for folder in folders_above(file.path):
                conftest = posixpath.join(folder, "conftest.py")
                links += [Link(conftest, "*", "")] * (conftest in codebase and conftest != file.path)
            if "pytest_plugins" in file.text:
                plugins = (
                    codebase.resolve(name, file.path)
                    for name in re.findall(r"""["']([\w.]+)["']""", file.text)
                )
                links += [Link(plugin, "*", "") for plugin in plugins if plugin]
        return links

    def _given(self, path: str, found: Mapping[str, Names]) -> Names:
        """A file's imported names that lead somewhere."""
        given: set[str] = set()
        for target, name, alias in self._links.get(path, ()):
            if names := found.get(target):
                if name == "*":
                    given |= names
                elif name is None or name in names:
                    given.add(alias)
        file = self._codebase.file(path)
        if file.is_test:
            given.update(
                word for word in _DYNAMIC if word in file.text and self._imports_by_name(file, word, found)
            )
        return frozenset(given)

    def _imports_by_name(self, file: SourceFile, word: str, found: Mapping[str, Names]) -> bool:
        named = _NAMED_MODULE.findall(file.text)
        if word == "spec_from_file_location":
            return any(f"{posixpath.basename(path)}" in file.text for path, names in found.items() if names)
        return not named or any(
            is_built or found.get(self._codebase.resolve(name, file.path) or "") for is_built, name in named
        )

    def leads_to(
        self,
        watched: Collection[FunctionKey],
        contributors: Mapping[str, Collection[str]],
        agents: Iterable[Span] = (),
    ) -> Leads:
        """`agents` are where agents are built. An eval may check their handoffs, which are no function."""
        self._behind, self._watched = {}, defaultdict(set)
        seeds: dict[str, set[str]] = defaultdict(set)
        for key in watched:
            top = re.split(r"[.#]", key.symbol)[0]
            seeds[key.path].add("lambda" if top == "<lambda>" else top)
            self._watched[key.path, top].add(key)
        for place in agents:
            for node in (
                self._codebase.file(place.path).parsed.tree.body if place.path in self._codebase else ()
            ):
                if node.lineno <= place.line <= (node.end_lineno or 0):
                    seeds[place.path] |= _bound_by(node)
        for owner in contributors:
            seeds[owner].update(*(symbol.names for symbol in symbols_of(self._codebase.file(owner))))
        found: dict[str, Names] = {}
        waiting = set(seeds)
        while waiting:
            batch, waiting = sorted(waiting), set()
            for path in batch:
                if self._is_leaf_test(path):
                    continue
                given = self._given(path, found) | seeds.get(path, NOTHING)
                if given and (names := names_using(self._codebase.file(path), given)) != found.get(path):
                    found[path] = names
                    waiting.update(self.importers(path))
        tests = {
            path: given
            for path in self._links
            if self._is_leaf_test(path) and (given := self._given(path, found))
        }
        self._leads = Leads(found | tests)
        return self._leads

    def _is_leaf_test(self, path: str) -> bool:
        return not self._importers.get(path) and self._codebase.file(path).is_test

    def behind(self, key: FunctionKey) -> frozenset[FunctionKey]:
        """The watched functions that calling this one may run."""
        if key not in self._behind:
            top = re.split(r"[.#]", key.symbol)[0]
            if key in self._watched.get((key.path, top), ()):
                return frozenset([key])
            definition = self._codebase.definition(key) if key.path in self._leads.names else None
            own = {
                each
                for each in self._watched.get((key.path, top), ())
                if each.symbol.startswith(f"{key.symbol}.")
            }
            words = definition.words - {top} if definition else NOTHING
            named = {
                each
                for each in self._watched.get((key.path, top), ())
                if each.symbol.rpartition(".")[2] in words
            }
            self._behind[key] = self.behind_words(key.path, words) | own | named
        return self._behind[key]

    def behind_words(self, path: str, words: Names) -> frozenset[FunctionKey]:
        """The watched functions that code in a file may run, given the words that it uses."""
        found: set[FunctionKey] = set()
        seen: set[tuple[str, str]] = set()
        waiting = [(path, words)]
        while waiting:
            path, words = waiting.pop()
            if path not in self._leads.names:
                continue
            file = self._codebase.file(path)
            for word in words & names_using(file, self._leads.names[path]):
                if (path, word) not in seen:
                    seen.add((path, word))
                    found.update(self._watched.get((path, word), ()))
                    waiting += [(path, symbol.words) for symbol in symbols_of(file) if word in symbol.names]
                    for target, name, alias in self._links.get(path, ()):
                        if alias == word or name == "*":
                            whole = (
                                words
                                if words & self._leads.names.get(target, NOTHING)
                                else self._leads.names.get(target, NOTHING)
                            )
                            waiting.append(
                                (
                                    target,
                                    whole if name is None else frozenset([word if name == "*" else name]),
                                )
                            )
        return frozenset(found)
