"""Turns the logs of a run into observations, each with the parts of files that it rests on."""

from __future__ import annotations

import posixpath
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Final

from evalgap.evals.observation import COMMAND, LOADING, Exit, Observation, Proof, Result
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.source import Definition, FunctionKey, first_line
from evalgap.runs.logs import Case, Events, Logs, Name
from evalgap.runs.parts import LISTING, OUTLINE, SUPPORT, WHOLE, Part, functions_in, part_of
from evalgap.runs.sites import Site, place_of
from evalgap.runs.store import Record

_ENVIRONMENT: Final = (
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "pylock.toml",
    "requirements.txt",
)
"""Files that say which libraries ran."""
_SETTINGS: Final = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "conftest.py")
"""Files whose appearance changes how the tests below them run."""


class Observer:
    def __init__(
        self, logs: Logs, codebase: Codebase, watched: Mapping[Definition, list[Site]], began: float
    ) -> None:
        self.logs, self._codebase, self._began = logs, codebase, began
        self.seconds = time.time() - began
        self.edited: set[Part] = set()
        """Data that the run read, and that something else changed meanwhile."""
        self.sites = {site.place: site for sites in watched.values() for site in sites}
        self._units = {place_of(each, each.node): each.key for each in watched}
        self._functions_in = cache(self._functions_by_place)
        self._imported_by = cache(self._imports_of)
        self._closure = cache(self._with_imports)
        everything = Events()
        for each in (logs.outside, *(case.events for cases in logs.cases.values() for case in cases)):
            everything.loaded |= each.loaded
        self.loaded = {path: self._part_loaded(path, everything) for path, _ in everything.loaded}
        with_units = {each.key.path for each in watched}
        self.unprobed = {path for path, is_probed in everything.loaded if not is_probed} & with_units
        self.unprobed |= logs.stale.keys() - self.loaded.keys()
        test_files = frozenset(path for path, _ in logs.collected)
        # What no test is seen to import, any may depend on.
        unclaimed = self.loaded.keys() - self._closure(test_files | self._conftests(test_files))
        self._shared = frozenset(
            [
                *self._parts(logs.outside),
                *self._parts(logs.importing),
                *map(self.loaded.__getitem__, unclaimed),
                *(Part(name, WHOLE) for name in _ENVIRONMENT),
            ]
        )

    def tests(self) -> Iterator[Record]:
        for name, cases in self.logs.cases.items():
            if name[0] in self._codebase.contents:
                yield self._test(name, cases)

    def command(self, path: str, name: str, format: str, digest: str, result: Result) -> Record:
        events, is_whole = self.logs.outside, format != COMMAND and result is Result.PASSED
        exits = dict.fromkeys(
            self.exits(events.left), Proof.REACHED if result is Result.PASSED else Proof.FAILING
        )
        is_whole = is_whole and self._is_all_seen(events)
        seen = Observation(
            path,
            name,
            format,
            result,
            is_whole,
            self._calls(events),
            exits,
            frozenset(events.handoffs),
            digest,
        )
        return Record(seen, (self._shared, frozenset(self.loaded.values())))

    def outside_tests(self) -> Iterator[Record]:
        """What ran as the tests loaded is no eval, so it neither fails nor is rerun."""
        seen, rests_on = self.command("", LOADING, COMMAND, "pytest", Result.SKIPPED)
        if seen.calls:
            exits = dict.fromkeys(seen.exits, Proof.UNCLEAR)
            yield Record(replace(seen, path=min(seen.calls).path, exits=exits), rests_on)

    def _test(self, name: Name, cases: list[Case]) -> Record:
        events, exits = Events(), dict[Exit, Proof]()
        for case in sorted(cases, key=lambda each: each.result == "passed"):
            events.add(case.events)
            proof = Proof.REACHED if case.result == "passed" else Proof.FAILING
            exits |= dict.fromkeys(self.exits(case.events.left), proof)
        results = {each.result for each in cases}
        has_all = self.logs.has_all_cases and len({each.id for each in cases}) >= self.logs.collected[name]
        result = Result.PASSED if has_all and results == {"passed"} else Result.SKIPPED
        result = Result.FAILED if "failed" in results else result
        is_whole = result is Result.PASSED and self._is_all_seen(events)
        seen = Observation(
            *name, "pytest", result, is_whole, self._calls(events), exits, frozenset(events.handoffs)
        )
        for process in [*events.processes]:
            events.add(self.logs.by_process[process])
        own = {*self._parts(events), *(self._test_function(name[0], each.function) for each in cases)}
        paths = frozenset([name[0]])
        paths |= self._conftests(paths) | {each.path for each in own} | {path for path, _ in events.loaded}
        settings = (posixpath.join(each, file) for each in folders_above(name[0]) for file in _SETTINGS)
        modules = [
            *(self.loaded[each] for each in self._closure(paths) if each in self.loaded),
            *(Part(each, SUPPORT if each in self._codebase else WHOLE) for each in (name[0], *settings)),
        ]
        return Record(seen, (self._shared, frozenset(modules), frozenset(own)))

    def exits(self, left: Iterable[tuple[str, str | None]]) -> Iterator[Exit]:
        """One statement may pick several routes at once."""
        for place, words in left:
            site = self.sites[place]
            for word in (words or "").split("\n"):
                yield Exit(site.definition.key, site.number, site.labels.get(word))

    def functions(self, places: Iterable[str]) -> Iterator[Part]:
        for place in places:
            if key := self._units.get(place) or self._functions_in(place.rsplit(":", 2)[0]).get(place):
                yield part_of(key)

    def _calls(self, events: Events) -> frozenset[FunctionKey]:
        entered = (self._units[each] for each in events.entered if each in self._units)
        return frozenset([*entered, *(each.function for each in self.exits(events.left))])

    def _is_all_seen(self, events: Events) -> bool:
        """A server that was running already may be this very code."""
        is_unseen = self.unprobed or events.unseen or self.logs.outside.unseen
        return not is_unseen and events.connected <= self.logs.listened

    def _parts(self, events: Events) -> Iterator[Part]:
        yield from self.functions(events.entered)
        yield from (Part(each, WHOLE) for each in events.read - self.logs.written if self._is_input(each))
        yield from (Part(each, LISTING) for each in events.listed)

    def _is_input(self, path: str) -> bool:
        """Whether it is in scope, and is not the run's own work."""
        contents = self._codebase.contents
        if not contents.in_scope(path):
            return False
        file = contents.source.root / path
        is_changed = file.is_file() and file.stat().st_mtime > self._began
        if is_changed and (path in self.logs.databases or not contents.can_link(path)):
            return False
        self.edited.update([Part(path, WHOLE)] if is_changed else ())
        return True

    def _part_loaded(self, path: str, events: Events) -> Part:
        if self._codebase.file(path).is_test:
            return Part(path, SUPPORT)
        return Part(path, WHOLE if (path, False) in events.loaded else OUTLINE)

    def _test_function(self, path: str, start: tuple[str | None, int] | None) -> Part:
        home, line = start or (None, 0)
        found = (
            (each for each in functions_in(self._codebase.file(home)) if first_line(each.node) == line)
            if home
            else ()
        )
        return next((part_of(each.key) for each in found), Part(path, WHOLE))

    def _functions_by_place(self, path: str) -> dict[str, FunctionKey]:
        return {place_of(each, each.node): each.key for each in functions_in(self._codebase.file(path))}

    def _conftests(self, paths: Iterable[str]) -> frozenset[str]:
        return frozenset(
            posixpath.join(each, "conftest.py") for path in paths for each in folders_above(path)
        )

    def _with_imports(self, paths: frozenset[str]) -> frozenset[str]:
        found, waiting = set[str](), set(paths)
        while waiting:
            found.add(path := waiting.pop())
            waiting |= self._imported_by(path) - found
        return frozenset(found)

    def _imports_of(self, path: str) -> set[str]:
        codebase = self._codebase
        found = {posixpath.join(each, "__init__.py") for each in folders_above(path)}
        for each in codebase.file(path).imports if path in self.loaded else ():
            names = [each.module, f"{each.module}.{each.name}".lstrip(".")] if each.name else [each.module]
            found.update(target for name in names for target in codebase.candidates(name, path, each.level))
        return found & self.loaded.keys()
