"""Tells which of the code's names a dataset means by one of its own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.datasets.dataset_index import MAX_PLACES, CasesForName, Dataset
from evalgap.evals.datasets.fields import snake
from evalgap.index.source import WORD, FunctionKey
from evalgap.matching.teams import Teams

MIN_FRAGMENT: Final = 3
_BETWEEN_NAMES: Final = re.compile(r"(?:\s*[+&]\s*|\s+)(?:(?:and|then)\s+)*")


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", snake(name)))


class Spellings:
    def __init__(self, catalog: Catalog, teams: Teams) -> None:
        self._catalog = catalog
        self._teams = teams

    @cached_property
    def names(self) -> frozenset[str]:
        """Everything that a dataset can name."""
        units = self._catalog.units.values()
        routes = [branch for entry in units for branch in entry.branches if branch.label]
        labels = (name for each in routes for name in (each.label or "", each.behavior.action))
        declared = (each.names for each in self._catalog.declared)
        return frozenset(labels).union(*declared, *(each.names for each in units))

    @cached_property
    def _served(self) -> dict[str, tuple[str, list[FunctionKey]]]:
        """Each MCP tool's own name and functions, by the names with its server's that clients give it."""
        served: dict[str, tuple[str, list[FunctionKey]]] = {}
        for server in (each for each in self._catalog.agents if each.kind == "server"):
            whole = _plain(server.name)
            short = "_".join(word for word in whole.split("_") if word not in ("mcp", "server")) or whole
            for entry in self._teams.tools_of(server):
                name = entry.unit.subject
                for prefix in {whole, short, f"mcp_{whole}", f"mcp_{short}"}:
                    served.setdefault(f"{prefix}_{_plain(name)}", (name, []))[1].append(entry.definition.key)
        return served

    @cached_property
    def _respelt(self) -> dict[str, str]:
        prefixed = {spelling: name for spelling, (name, _) in self._served.items()}
        return prefixed | {_plain(name): name for name in sorted(self.names)}

    def own(self, given: str) -> str | None:
        """The code's name for one that is written in another case, or with its server's prefix."""
        return given if given in self.names else None if "*" in given else self._respelt.get(_plain(given))

    def served(self, given: str) -> list[FunctionKey]:
        """The tools that a name's prefix singles out."""
        return [] if given in self.names else self._served.get(_plain(given), ("", []))[1]

    def of(self, dataset: Dataset) -> dict[str, str]:
        exact = {name: name for name in shared(dataset.names, self.names)}
        others = (name for name in islice(dataset.names, MAX_PLACES) if name not in exact)
        return exact | {name: own for name in others if (own := self.own(name))}

    def with_lists_split(self, dataset: Dataset) -> Dataset:
        """A name may hold spaces, so only the code tells "lookup refund" to be two."""
        lists = {
            name: parts
            for name in islice(dataset.names, MAX_PLACES)
            if (parts := _BETWEEN_NAMES.split(name))[1:] and not self.own(name) and all(map(self.own, parts))
        }
        if not lists:
            return dataset
        names: dict[str, CasesForName] = {}
        for name, cases in dataset.names.items():
            for part in lists.get(name, [name]):
                names.setdefault(part, CasesForName()).absorb(cases)
        exclusive = [
            (source, allowed.union(*(lists.get(name, ()) for name in allowed)))
            for source, allowed in dataset.exclusive
        ]
        return replace(dataset, names=names, exclusive=exclusive)

    def resembling(self, given: str) -> Iterator[str]:
        """The names of which one in a dataset may be a fragment, a pattern, or a longer form."""
        fragment, words = given.strip("^$.*"), WORD.findall(given)
        bare = re.split(r"__|[:/]", given)[-1]
        pattern = bare.strip("^$").replace(".*", "*")
        for name in self.names:
            is_held = name in words or given.endswith((f"__{name}", f".{name}", f":{name}", f"/{name}"))
            is_fragment = len(fragment) >= MIN_FRAGMENT and fragment in name
            if is_held or is_fragment or ("*" in pattern and fnmatchcase(name, pattern)):
                yield name


def shared(some: Collection[str], others: Collection[str]) -> list[str]:
    """Takes as long as the smaller of the two."""
    small, large = sorted((some, others), key=len)
    return sorted(name for name in small if name in large)
