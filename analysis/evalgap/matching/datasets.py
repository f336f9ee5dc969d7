"""Ties the names in datasets to the code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.rows import Case, ExpectedCall
from evalgap.evals.suite import Evals
from evalgap.evals.trace import Entry, Trace
from evalgap.semantics.source import FunctionKey
from evalgap.semantics.visits import Check

if TYPE_CHECKING:
    from evalgap.matching.evidence import Evidence

MAX_REPLAYS: Final = 100
"""Distinct sets of expected arguments that are followed into one tool."""


def add_datasets(
    known: Evidence, catalog: Catalog, evals: Evals, replay: Callable[[FunctionKey, str], Trace]
) -> None:
    linker = _Linker(known, replay)
    for path, dataset in evals.datasets.items():
        for case in dataset.cases:
            linker.add_case(case)
        for problem, words in dataset.unread:
            known.doubt((key for word in words for key in known.meant(word, path)), problem)


class _Linker:
    def __init__(self, known: Evidence, replay: Callable[[FunctionKey, str], Trace]) -> None:
        self._known = known
        self._replay = replay
        self._replayed: dict[FunctionKey, set[str]] = defaultdict(set)

    def add_case(self, case: Case) -> None:
        path = case.eval.span.path
        for name in (*(call.name for call in case.expected), *case.routes):
            self._known.expected_names[name].append(case.eval)
        for name in case.routes:
            self._known.expected_routes[name].append(case.eval)
        for call in (*case.expected, *case.exercised):
            keys = self._known.meant(call.name, path)
            # The two halves of one tool, `_run` and `_arun`, are no ambiguity.
            is_clear = len({(key.path, key.symbol.rpartition(".")[0] or key.symbol) for key in keys}) == 1
            for key in keys:
                self._add_call(case, call, key, is_clear)
        for name in case.forbidden:
            for key in self._known.meant(name, path):
                self._known.dossiers[key].forbidden_by.append(case.eval)

    def _add_call(self, case: Case, call: ExpectedCall, key: FunctionKey, is_clear: bool) -> None:
        dossier, replayed = self._known.dossiers[key], self._replayed[key]
        if not is_clear:
            dossier.mentioned_by.append(case.eval)
            return
        if call in case.expected:
            dossier.expected_by.append(case.eval)
        else:
            dossier.entries.append((case.eval, Entry(key, True, Check.NONE, by_agent=True)))
        if call.arguments is None or len(replayed) >= MAX_REPLAYS:
            dossier.unguided += [case.eval] * (call in case.expected)
        elif call.arguments not in replayed:
            replayed.add(call.arguments)
            check = Check.LOOSE if call in case.expected else Check.NONE
            for each in self._replay(key, call.arguments).sightings:
                sighting = each._replace(check=check, by_agent=True)
                self._known.dossiers[each.function].sightings[each.site].append((case.eval, sighting))
