"""The stored observations, and which of them still hold."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, NamedTuple

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.observation import Exit, Observation, Proof, Result
from evalgap.files import Disk
from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.model import EvalgapError, Problem, ProblemKind
from evalgap.review.folder import RUNS_PATH, prepare, refuse_links, replace_file
from evalgap.runs.parts import LISTING, WHOLE, Digests, Part, part_of
from evalgap.runs.sites import signatures

VERSION: Final = 1

Key = tuple[str, str, str]


class Record(NamedTuple):
    observation: Observation
    rests_on: tuple[frozenset[Part], ...]
    """In groups, as evals share most of it."""


@dataclass(frozen=True, slots=True)
class Runs:
    records: Sequence[Record] = ()
    digests: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By path, and then by the name of the part."""
    watched: Mapping[FunctionKey, str] = field(default_factory=dict)

    def holding(
        self, codebase: Codebase, digests: Digests, also_changed: Iterable[Part] = ()
    ) -> list[Record]:
        changed = set(also_changed)
        for path, then in self.digests.items():
            if LISTING in then or then.get(WHOLE) != digests.of(Part(path, WHOLE), codebase):
                parts = (Part(path, name) for name in then)
                changed.update(each for each in parts if then[each.name] != digests.of(each, codebase))
        lapsed = {group for group in {*_groups(self.records)} if not group.isdisjoint(changed)}
        return [each for each in self.records if lapsed.isdisjoint(each.rests_on)]


class StoredRuns:
    """Follows the file. It is the working tree's, whichever revision is analysed."""

    def __init__(self, root: Path) -> None:
        self._disk = Disk(root)
        self._stamp: object = None
        self._taken: object = (None, None)
        self._runs = Runs()
        self.digests = Digests()
        self.problems: list[Problem] = []
        self.admitted: frozenset[Key] | None = None
        """If set, no other observation counts."""
        self.current: list[Record] = []
        """Those that the last analysis used."""

    def exist(self) -> bool:
        """Reads the file again if it has changed."""
        if (stamp := self._disk.stamp(RUNS_PATH)) != self._stamp:
            self._stamp, self._runs, self.problems = stamp, Runs(), []
            try:
                self._runs = _read(self._disk) if stamp else self._runs
            except EvalgapError as error:
                message = f"{error} No evidence from runs is used until `evalgap verify` replaces it"
                self.problems = [Problem(RUNS_PATH, 1, message, ProblemKind.SETTING)]
        return bool(self._runs.records)

    def take_change(self) -> bool:
        admitted, before = self.admitted if self.exist() else None, self._taken
        self._taken = self._stamp, admitted
        return self._taken != before

    def comparable(self, tree: Codebase) -> frozenset[Key]:
        """The evals for which a baseline may use its evidence: this tree has it too, or lacks the eval."""
        holding = (each.observation.key for each in self._runs.holding(tree, Digests()))
        gone = (
            seen.key
            for seen, groups in self._runs.records
            if any((seen.path, seen.name) in each for each in groups)
            and not tree.definition(FunctionKey(seen.path, seen.name))
        )
        return frozenset([*holding, *gone])

    def observations(self, codebase: Codebase, catalog: Catalog) -> list[Observation]:
        runs, self.current = self._runs, []
        if runs.records and self.admitted != frozenset():
            unwatched = (part_of(key) for key, _ in signatures(catalog).items() - runs.watched.items())
            self.current = [
                each
                for each in runs.holding(codebase, self.digests, unwatched)
                if self.admitted is None or each.observation.key in self.admitted
            ]
        return [each.observation for each in self.current]


def _groups(records: Iterable[Record]) -> Iterable[frozenset[Part]]:
    return (group for each in records for group in each.rests_on)


def _by_path(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path, name in sorted(pairs):
        found[path].append(name)
    return found


def save(
    root: Path, records: Sequence[Record], codebase: Codebase, catalog: Catalog, digests: Digests
) -> None:
    """All of them must hold for the codebase as it is."""
    records = sorted(records, key=lambda each: each.observation.key)
    numbers = {group: number for number, group in enumerate(dict.fromkeys(_groups(records)))}
    parts = {part for group in numbers for part in group}
    parts |= {Part(path, WHOLE) for path, name in parts if name != LISTING}
    document = {
        "version": VERSION,
        "digests": {
            path: {name: digests.of(Part(path, name), codebase) for name in names}
            for path, names in _by_path(parts).items()
        },
        "watched": sorted((*key, signature) for key, signature in signatures(catalog).items()),
        "groups": list(map(_by_path, numbers)),
        "evals": [
            {
                name: getattr(seen, name)
                for name in ("path", "name", "format", "command", "result", "is_whole")
            }
            | {
                "calls": sorted(seen.calls),
                "exits": sorted(
                    ([*key, site, label or "", proof] for (key, site, label), proof in seen.exits.items())
                ),
                "rests_on": [numbers[group] for group in groups],
            }
            for seen, groups in records
        ],
    }
    path = root / RUNS_PATH
    try:
        prepare(root)
        path.parent.mkdir(exist_ok=True)
        replace_file(path.with_name(".gitignore"), b"*\n")
        replace_file(path, json.dumps(document, separators=(",", ":")).encode())
    except OSError as error:
        raise EvalgapError(f"Cannot write {RUNS_PATH}: {error.strerror}.") from None


def _read(disk: Disk) -> Runs:
    refuse_links(disk.root)
    try:
        document = json.loads(disk.read(RUNS_PATH))
        if document["version"] != VERSION:
            raise EvalgapError("Another version of evalgap wrote this file.")
        groups = [
            frozenset(Part(path, str(name)) for path, names in each.items() for name in names)
            for each in document["groups"]
        ]
        digests = {path: dict(each.items()) for path, each in document["digests"].items()}
        if not all(name in digests[path] for group in groups for path, name in group):
            raise KeyError
        return Runs(
            [
                Record(_observation(each), tuple(groups[n] for n in each["rests_on"]))
                for each in document["evals"]
            ],
            digests,
            {_key(path, symbol): str(signature) for path, symbol, signature in document["watched"]},
        )
    except OSError as error:
        raise EvalgapError(f"Cannot read this file: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise EvalgapError("This file is damaged.") from None


def _key(path: object, symbol: object) -> FunctionKey:
    return FunctionKey(str(path), str(symbol))


def _observation(row: dict[str, Any]) -> Observation:
    return Observation(
        str(row["path"]),
        str(row["name"]),
        str(row["format"]),
        Result(row["result"]),
        row["is_whole"] is True,
        frozenset(_key(*each) for each in row["calls"]),
        {
            Exit(_key(path, symbol), int(site), str(label) or None): Proof(proof)
            for path, symbol, site, label, proof in row["exits"]
        },
        str(row["command"]),
    )
