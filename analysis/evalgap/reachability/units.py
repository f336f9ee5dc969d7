"""Maps a function to the units that it may call, by imports and words alone. Lazy, and errs towards yes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.interpreter.values import NOTHING
from evalgap.reachability.links import ImportLink
from evalgap.reachability.symbols import (
    Names,
    globals_used_by,
    is_only_looked_into,
    names_using,
    symbols_of,
)

Node = tuple[str, str]
"""A file, and a module-level name in it."""
Keys = frozenset[FunctionKey]


class ReachableUnits:
    """Works out only what it is asked, and keeps that until the files change."""

    def __init__(
        self,
        codebase: Codebase,
        links: Mapping[str, Sequence[ImportLink]],
        relevant: Mapping[str, Names],
        watched: Mapping[Node, Collection[FunctionKey]],
    ) -> None:
        self._codebase = codebase
        self._links = links
        self._relevant = relevant
        self._watched = watched
        self._edges: dict[str, dict[str, set[Node]]] = {}
        self._modules_in: dict[str, set[str]] = {}
        """For each file with edges, its names for whole modules."""
        self._of_name: dict[str, dict[str, Keys]] = defaultdict(dict)
        self._of_function: dict[str, dict[str, Keys]] = defaultdict(dict)

    def invalidate(self, path: str, is_imported: bool) -> None:
        edges = self._edges.pop(path, None)
        self._of_function.pop(path, None)
        if not is_imported:
            self._of_name.pop(path, None)
        elif edges is not None and edges != self._edges_in(path):
            self._of_name.clear()
            self._of_function.clear()

    def function(self, key: FunctionKey) -> Keys:
        if key.path not in self._relevant:
            return NOTHING
        known = self._of_function[key.path]
        if key.symbol not in known:
            beside = self._watched.get((key.path, key.top_name), ())
            if not key.symbol:
                words = frozenset(self._edges_in(key.path))
            elif key not in beside and key.path in self._codebase:
                words = globals_used_by(self._codebase.file(key.path), key.symbol)
            else:
                words = NOTHING
            near = (
                each
                for each in beside
                if f"{each.symbol}.".startswith(f"{key.symbol}.") or each.symbol.rpartition(".")[2] in words
            )
            known[key.symbol] = self.words(key.path, words).union(near)
        return known[key.symbol]

    def words(self, path: str, words: Names) -> Keys:
        """For code in a file that uses these words."""
        relevant = words & self._edges_in(path).keys() if words else ()
        nodes = self._narrowed(path, self._edges_in(path), relevant, words)
        return NOTHING.union(*(self._name(*node) for node in nodes))

    def _narrowed(
        self, path: str, edges: Mapping[str, set[Node]], names: Iterable[str], words: Names
    ) -> Iterator[Node]:
        """Code that only looks into an imported module gets at just the members that it names."""
        for name in names:
            if name in self._modules_in[path] and is_only_looked_into(self._codebase.file(path), name):
                yield from (node for node in edges[name] if node[1] in words)
            else:
                yield path, name

    def _name(self, path: str, name: str) -> Keys:
        if name not in self._of_name[path]:
            found: set[FunctionKey] = set()
            seen, waiting = {(path, name)}, [(path, name)]
            while waiting:
                file, word = waiting.pop()
                if word in self._of_name[file]:
                    found |= self._of_name[file][word]
                    continue
                found.update(self._watched.get((file, word), ()))
                waiting += (onward := self._edges_in(file)[word] - seen)
                seen |= onward
            self._of_name[path][name] = frozenset(found)
        return self._of_name[path][name]

    def _edges_in(self, path: str) -> dict[str, set[Node]]:
        """For each relevant name in a file, the relevant names that it uses or stands for."""
        if path not in self._edges:
            given = self._relevant.get(path)
            uses = names_using(self._codebase.file(path), given) if given else NOTHING
            edges = self._edges[path] = {name: set() for name in uses}
            links = self._links.get(path, ())
            self._modules_in[path] = {each.alias for each in links if each.name is None}
            for target, name, alias in links:
                names = self._relevant.get(target, NOTHING)
                if name == "*":
                    for each in names & edges.keys():
                        edges[each].add((target, each))
                elif alias in edges:
                    edges[alias].update((target, each) for each in names if name in (None, each))
            imported = {name: set(nodes) for name, nodes in edges.items()}
            for symbol in symbols_of(self._codebase.file(path)) if uses else ():
                used = set(self._narrowed(path, imported, symbol.words & uses, symbol.words))
                for name in symbol.names & uses:
                    edges[name] |= used
        return self._edges[path]
