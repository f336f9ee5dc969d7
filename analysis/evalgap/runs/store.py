"""The stored observations, and which of them still hold."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, NamedTuple

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.observation import Exit, Observation, Proof, Result
from evalgap.files import Disk
from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.model import EvalgapError, Problem, ProblemKind
from evalgap.review.folder import RUNS_PATH, RunsStamp, prepare_ignored, refuse_links, replace_file
from evalgap.runs.parts import LISTING, WHOLE, Digests, Part, part_of
from evalgap.runs.sites import signatures

VERSION: Final = 1
MAX_RUNS: Final = 4

Key = tuple[str, str, str]


class Record(NamedTuple):
    observation: Observation
    rests_on: tuple[frozenset[Part], ...]
    """In groups, as evals share most of it."""


@dataclass(frozen=True, slots=True)
class Runs:
    """Records that all held for one state of the files."""

    records: Sequence[Record]
    digests: Mapping[str, Mapping[str, str]]
    """By path, and then by the name of the part."""
    watched: Mapping[FunctionKey, str]

    def holding(
        self, codebase: Codebase, digests: Digests, watched: Mapping[FunctionKey, str] | None = None
    ) -> list[Record]:
        changed = {part_of(key) for key, _ in (watched or {}).items() - self.watched.items()}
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
        self._stored: list[Runs] = []
        """The latest first. The others had lapsed by then, and may hold for a baseline or another branch."""
        self.digests = Digests()
        self.problems: list[Problem] = []
        self.admitted: frozenset[Key] | None = None
        """If set, no other observation counts."""
        self.current: list[Record] = []
        """Those that the last analysis used."""

    def exist(self) -> bool:
        """Reads the file again if it has changed."""
        if (stamp := RunsStamp.on(self._disk)) != self._stamp:
            self._stamp, self._stored, self.problems = stamp, [], []
            if stamp.is_committed:
                # Or a pull request could write its own verdicts.
                message = "Evidence that git tracks is not used. Take it out with `git rm --cached`"
                self.problems = [Problem(RUNS_PATH, 1, message, ProblemKind.SETTING)]
                return False
            try:
                self._stored = _read(self._disk) if stamp.content else []
            except EvalgapError as error:
                message = f"{error} No evidence from runs is used until `evalgap verify` replaces it"
                self.problems = [Problem(RUNS_PATH, 1, message, ProblemKind.SETTING)]
        return bool(self._stored)

    def take_change(self) -> bool:
        admitted, before = self.admitted if self.exist() else None, self._taken
        self._taken = self._stamp, admitted
        return self._taken != before

    def comparable(self, tree: Codebase) -> frozenset[Key]:
        """The evals for which a baseline may use its evidence: this tree has the like, or lacks the eval."""
        digests = Digests()
        holding = _latest(runs.holding(tree, digests) for runs in self._stored)
        unfinished = {key for keys in untried(holding, holding).values() for key in keys}
        stored = [each for runs in self._stored for each in runs.records]
        times = Counter(each.observation.key for each in stored)
        alike = (
            key
            for key, (seen, _) in holding.items()
            if times[key] == 1 or (seen.result is Result.PASSED and key not in unfinished)
        )
        gone = (
            seen.key
            for seen, groups in stored
            if any((seen.path, seen.name) in each for each in groups)
            and not tree.definition(FunctionKey(seen.path, seen.name))
        )
        return frozenset([*alike, *gone])

    def observations(self, codebase: Codebase, catalog: Catalog) -> list[Observation]:
        stored = self._stored if self.admitted != frozenset() else []
        watched = signatures(catalog) if stored else {}
        holding = _latest(runs.holding(codebase, self.digests, watched) for runs in stored)
        self.current = [
            each for key, each in holding.items() if self.admitted is None or key in self.admitted
        ]
        return [each.observation for each in self.current]

    def save(self, records: Iterable[Record], codebase: Codebase, catalog: Catalog) -> None:
        """All of them must hold for the codebase of the last analysis. They replace those that it used."""
        records = sorted(records, key=lambda each: each.observation.key)
        parts = frozenset[Part]().union(*{*_groups(records)})
        parts |= {Part(path, WHOLE) for path, name in parts if name != LISTING}
        digests = {
            path: {name: self.digests.of(Part(path, name), codebase) for name in names}
            for path, names in _by_path(parts).items()
        }
        replaced = set(map(id, self.current))
        lapsed = (
            replace(runs, records=[each for each in runs.records if id(each) not in replaced])
            for runs in self._stored
        )
        stored = [Runs(records, digests, signatures(catalog)), *(each for each in lapsed if each.records)]
        document = {"version": VERSION, "runs": list(map(_document, stored[:MAX_RUNS]))}
        try:
            path = prepare_ignored(self._disk.root, RUNS_PATH)
            replace_file(path, json.dumps(document, separators=(",", ":")).encode())
        except OSError as error:
            raise EvalgapError(f"Cannot write {RUNS_PATH}: {error.strerror}.") from None


def untried(records: Mapping[Key, Record], among: Container[Key]) -> dict[Exit, list[Key]]:
    """The outcomes that no eval is proved to check, each with the evals that may yet be."""
    proofs = [(key, *pair) for key, each in records.items() for pair in each.observation.exits.items()]
    noticed = {exit for _, exit, proof in proofs if proof is Proof.NOTICED}
    found = defaultdict(list)
    for key, exit, proof in proofs:
        if proof is Proof.REACHED and exit not in noticed and key in among:
            found[exit].append(key)
    return dict(sorted(found.items(), key=lambda pair: (*pair[0][:2], pair[0].label or "")))


def _latest(runs: Iterable[list[Record]]) -> dict[Key, Record]:
    found = {each.observation.key: each for records in reversed(list(runs)) for each in records}
    return dict(sorted(found.items()))


def _groups(records: Iterable[Record]) -> Iterable[frozenset[Part]]:
    return (group for each in records for group in each.rests_on)


def _by_path(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path, name in sorted(pairs):
        found[path].append(name)
    return found


def _document(runs: Runs) -> dict[str, object]:
    numbers = {group: number for number, group in enumerate(dict.fromkeys(_groups(runs.records)))}
    evals = [
        {
            **{
                name: getattr(seen, name)
                for name in ("path", "name", "format", "command", "result", "is_whole")
            },
            "calls": sorted(seen.calls),
            "exits": sorted(
                [*key, site, label or "", proof] for (key, site, label), proof in seen.exits.items()
            ),
            "handoffs": sorted(seen.handoffs),
            "rests_on": [numbers[group] for group in groups],
        }
        for seen, groups in runs.records
    ]
    watched = sorted((*key, signature) for key, signature in runs.watched.items())
    return {
        "evals": evals,
        "groups": list(map(_by_path, numbers)),
        "digests": runs.digests,
        "watched": watched,
    }


def _read(disk: Disk) -> list[Runs]:
    refuse_links(disk.root)
    try:
        document = json.loads(disk.read(RUNS_PATH))
        if document["version"] != VERSION:
            raise EvalgapError("Another version of evalgap wrote this file.")
        return list(map(_runs, document["runs"]))
    except OSError as error:
        raise EvalgapError(f"Cannot read this file: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise EvalgapError("This file is damaged.") from None


def _runs(document: dict[str, Any]) -> Runs:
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
        frozenset((str(source), str(target)) for source, target in row["handoffs"]),
        str(row["command"]),
    )
