"""Finds the module-level names that may lead to a unit, by imports and words alone.

It errs towards yes. What it rules out need not be parsed, let alone interpreted.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final

from evalgap.blame import working_on
from evalgap.index.codebase import Codebase
from evalgap.index.imports import names_for_types
from evalgap.index.source import Definition, FunctionKey, SourceFile, kept_with_file
from evalgap.interpreter.values import NOTHING
from evalgap.model import Span
from evalgap.reachability.links import Detour, ImportLink, detours_of, links_of
from evalgap.reachability.symbols import Names, bound_at, idle_methods, names_using, symbols_of
from evalgap.reachability.units import Node, ReachableUnits

_LOOKED_UP: Final = re.compile(r"""(?:ool|OOL|egistry)\w*(?:\[|(?:\.\w+)?\(\s*)["'](\w+)["']""")


@dataclass(frozen=True, slots=True)
class RelevantNames:
    """For each file, its names that lead to a watched function. For a test file, only its imported ones."""

    names: Mapping[str, Names]
    idle: Mapping[str, Names] = field(default_factory=dict)
    """Methods that lead nowhere, though their class does."""

    def __call__(self, definition: Definition) -> bool:
        path = definition.key.path
        is_idle = definition.dependency.part in self.idle.get(path, NOTHING)
        return not is_idle and definition.top_name in self.names.get(path, NOTHING)

    def files_unlike(self, other: RelevantNames) -> list[str]:
        return [
            path
            for path in self.names.keys() | other.names.keys()
            if (self.names.get(path), self.idle.get(path)) != (other.names.get(path), other.idle.get(path))
        ]


@kept_with_file
def _names_for_types(file: SourceFile) -> Names:
    return names_for_types(file.text)


@kept_with_file
def _looked_up(file: SourceFile) -> list[str]:
    """The names by which it seems to look tools up, each after a quote."""
    return [f"'{name}" for name in _LOOKED_UP.findall(file.text)]


class Reachability:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._links: dict[str, list[ImportLink]] = {}
        self._detours: dict[str, list[Detour]] = {}
        self._importers: dict[str, set[str]] = defaultdict(set)
        self._listing: object = None
        self._unlinked: set[str] = set()
        self._touched: set[str] = set()
        self._is_rewired = True
        self._seeds: Mapping[str, set[str]] = {}
        self._contributors: Mapping[str, Collection[str]] = {}
        self._watched: dict[Node, set[FunctionKey]] = {}
        self._found: dict[str, Names] = {}
        """For each file that others may import, its names that lead somewhere."""
        self._obtainable: dict[str, Names] = {}
        """Those that do so without an import for type checkers. Others run a unit only if given one."""
        self._relevant: dict[str, Names] = {}
        """`_found`, with what the tests that nothing imports can obtain."""
        self._called: dict[str, list[SourceFile]] | None = None
        self.reachable_units = ReachableUnits(codebase, {}, {}, {})

    def update(self, changed: Iterable[str]) -> None:
        self._unlinked.update(changed)

    def importers(self, path: str) -> Collection[str]:
        self._link()
        return self._importers.get(path, ())

    def with_test_support(self, path: str) -> set[str]:
        """A file, and the fixtures' and helpers' files that it takes names from."""
        self._link()
        targets = (link.target for link in self._links.get(path, ()) if link.target in self._codebase)
        return {path, *(each for each in targets if self._codebase.file(each).is_test)}

    def _link(self) -> None:
        """Reads the imports of what has changed. Code that declares nothing never needs this."""
        codebase = self._codebase
        if self._listing is not codebase.paths:
            self._listing, self._unlinked, self._is_rewired = codebase.paths, set(codebase.paths), True
            self._links.clear()
            self._detours.clear()
            self._importers.clear()
        while self._unlinked:
            path = self._unlinked.pop()
            if path in codebase and not path.startswith(codebase.library_folders):
                with working_on(path):
                    self._link_file(codebase.file(path))

    def _link_file(self, file: SourceFile) -> None:
        codebase, path = self._codebase, file.path
        old, new = self._links.get(path, []), list(links_of(codebase, file))
        self._links[path] = new
        self._detours[path] = list(detours_of(codebase, file)) if file.is_test else []
        for link in old:
            self._importers[link.target].discard(path)
        for link in new:
            self._importers[link.target].add(path)
        self._is_rewired = self._is_rewired or any(
            not self._is_leaf_test(path) or codebase.file(link.target).is_test
            for link in set(old) ^ set(new)
            if link.target in codebase
        )
        self._touched.add(path)

    def _given(self, path: str, found: Mapping[str, Names]) -> Names:
        """A file's imported names that lead somewhere."""
        given: set[str] = set()
        for target, name, alias in self._links.get(path, ()):
            if names := found.get(target):
                if name == "*":
                    given.update(self._used_of(names, path))
                elif name is None or name in names:
                    given.add(alias)
        for word, targets in self._detours.get(path, ()):
            if targets is None or not found.keys().isdisjoint(targets):
                given.add(word)
        # A test's annotation may be all that tells what a plug-in's fixture gives it.
        if given and found is self._obtainable and not (file := self._codebase.file(path)).is_test:
            given -= _names_for_types(file)
        return frozenset(given)

    def _used_of(self, names: Names, path: str) -> Iterable[str]:
        """A test file asks for few of the fixtures that it can see, unless it inherits tests that do."""
        codebase = self._codebase
        imported = (link.target for link in self._links[path] if link.alias and link.target in codebase)
        if not self._is_leaf_test(path) or any(codebase.file(each).is_test for each in imported):
            return names
        return (name for name in names if name in codebase.file(path).text)

    def relevant_names(
        self,
        watched: Collection[FunctionKey],
        contributors: Mapping[str, Collection[str]],
        agents: Iterable[Span] = (),
    ) -> RelevantNames:
        """`agents` are where agents are built. An eval may check their handoffs, which are no function."""
        codebase = self._codebase
        by_name: dict[Node, set[FunctionKey]] = defaultdict(set)
        seeds: dict[str, set[str]] = defaultdict(set)
        methods: dict[str, set[str]] = defaultdict(set)
        for key in watched:
            by_name[key.path, key.top_name].add(key)
            seeds[key.path].add(key.top_name)
            methods[key.path].add(".".join(key.symbol.split(".")[:2]))
        for place in agents:
            if place.path in codebase:
                seeds[place.path] |= bound_at(codebase.file(place.path), place.line)
        if seeds:
            self._link()
        is_as_before = (seeds, by_name, contributors) == (self._seeds, self._watched, self._contributors)
        if self._is_rewired or not is_as_before or not self._patch():
            self._seeds, self._watched, self._contributors = seeds, dict(by_name), contributors
            self._close()
        self._touched, self._is_rewired = set(), False
        self._called = None
        idle = {}
        for path, names in self._found.items():
            with working_on(path):
                idle[path] = idle_methods(codebase.file(path), names, frozenset(methods[path]))
        return RelevantNames(dict(self._relevant), idle)

    def _names_in(self, path: str, found: Mapping[str, Names]) -> Names:
        given = self._given(path, found).union(self._seeds.get(path, ()))
        contributors = self._contributors.get(path, ())
        if any(each in found or each in self._seeds for each in contributors):
            # What is registered with it from outside may be behind any of its names.
            given = given.union(*(symbol.names for symbol in symbols_of(self._codebase.file(path))))
        if not given or self._is_leaf_test(path):
            return given
        with working_on(path):
            return names_using(self._codebase.file(path), given)

    def _spread(self, found: dict[str, Names]) -> None:
        """Fills in the names that lead somewhere, from the units outwards."""
        waiting = {*self._seeds, *self._contributors}
        helpers = [
            path for path, detours in self._detours.items() if detours and not self._is_leaf_test(path)
        ]
        while waiting:
            batch, waiting = sorted(waiting), set()
            for path in batch:
                names = NOTHING if self._is_leaf_test(path) else self._names_in(path, found)
                if names != found.get(path, NOTHING):
                    found[path] = names
                    waiting.update(self.importers(path), helpers)
                    waiting.update(owner for owner, others in self._contributors.items() if path in others)

    def _close(self) -> None:
        self._found, self._obtainable = {}, {}
        self._spread(self._found)
        self._spread(self._obtainable)
        users = {path for path, detours in self._detours.items() if detours and self._found}
        tests = filter(self._is_leaf_test, users.union(*map(self.importers, self._found)))
        given = {path: names for path in tests if (names := self._names_in(path, self._obtainable))}
        self._relevant = self._found | given
        self.reachable_units = ReachableUnits(self._codebase, self._links, self._relevant, self._watched)

    def _patch(self) -> bool:
        """Takes in edits that left every file's relevant names as they were. False if one did not."""
        if not self._seeds:
            return True
        for path in self._touched:
            names, is_leaf = self._names_in(path, self._obtainable), self._is_leaf_test(path)
            if is_leaf and names:
                self._relevant[path] = names
            elif is_leaf:
                self._relevant.pop(path, None)
            elif any(
                self._names_in(path, each) != each.get(path, NOTHING)
                for each in (self._found, self._obtainable)
            ):
                return False
            self.reachable_units.invalidate(path, is_imported=not is_leaf)
        return True

    def _is_leaf_test(self, path: str) -> bool:
        return not self._importers.get(path) and self._codebase.file(path).is_test

    def _callers_of(self, name: str) -> list[SourceFile]:
        """The files that lead somewhere and seem to call a name. After a quote, those that look it up."""
        if self._called is None:
            self._called = defaultdict(list)
            for file in map(self._codebase.file, self._found):
                for each in (*file.seemingly_called, *_looked_up(file)):
                    self._called[each].append(file)
        return self._called.get(name, [])

    def is_called_elsewhere(self, definition: Definition) -> bool:
        return any(file.path != definition.key.path for file in self._callers_of(definition.name))

    def is_called(self, definition: Definition, tool_name: str) -> bool:
        """Whether code that leads somewhere runs a tool unasked: by its function, its class or its name."""
        if not definition.is_entry_method:
            name = definition.name
            name = definition.top_name if name.startswith("_") or name in ("run", "forward") else name
            return any(name in file.called for file in self._callers_of(name))
        builders = self._callers_of(definition.top_name)
        return bool(self._callers_of(f"'{tool_name}")) or any(
            definition.top_name in each.built_for_use for each in builders
        )
