"""A best-first search over drafts, for one that reaches an outcome safely and checks it."""

from __future__ import annotations

import ast
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice, pairwise
from typing import Final, NamedTuple

from evalgap.matching.credit import is_verified_by
from evalgap.suggestions.draft import Draft
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.search.assertions import act_and_checks, call_checks
from evalgap.suggestions.search.cleanup import cleaned_up, with_callbacks_named, without_unused
from evalgap.suggestions.search.mutations import Mutations
from evalgap.suggestions.search.paring import parings
from evalgap.suggestions.search.trial import Score, Trial, tried
from evalgap.suggestions.simulation.simulator import Simulator
from evalgap.suggestions.validation.broken_guards import StandIns, without_guards
from evalgap.suggestions.validation.side_effects import Effect

MAX_TRIALS: Final = 120
"""For each kind of set-up."""
MAX_MUTATIONS: Final = 40
MAX_REHEARSALS: Final = 120
"""Runs with the guards broken, for one outcome."""
MAX_PARINGS: Final = 20
MAX_SIDESTEPS: Final = 2
"""How many changes in a row may bring a draft no closer."""


class Found(NamedTuple):
    draft: Draft
    act: Sequence[ast.stmt] = ()
    """Empty if the draft does not reach the outcome, or nothing is known to assert."""
    checks: Sequence[ast.stmt] = ()
    unmocked: str = ""
    """What an unfinished draft would still call for real."""
    is_safe_to_import: bool = True


@dataclass(order=True)
class _Candidate:
    rank: tuple[int, ...]
    score: Score = field(compare=False)
    sidesteps: int = field(compare=False)
    mutations: Iterator[Draft] = field(compare=False)


class Search:
    def __init__(self, simulator: Simulator, goal: Goal) -> None:
        self._simulator = simulator
        self._goal = goal
        self._seen: set[tuple[object, str]] = set()
        self._order = count()
        self._rehearsals = 0
        self._candidates: list[_Candidate] = []
        self._closest: tuple[Score, Found] | None = None

    def run(self, kinds: Iterable[Iterable[Draft]]) -> Found | None:
        """Tries each kind of set-up in turn. Failing a whole test, gives the draft that came closest."""
        for seeds in kinds:
            self._candidates, budget = [], len(self._seen) + MAX_TRIALS
            for draft in seeds:
                if found := self._try(draft, None):
                    return found
            while self._candidates and len(self._seen) < budget:
                candidate = self._candidates[0]
                if (mutated := next(candidate.mutations, None)) is None:
                    heapq.heappop(self._candidates)
                elif found := self._try(mutated, candidate):
                    return found
        return self._closest[1] if self._closest else None

    def _try(self, draft: Draft, parent: _Candidate | None) -> Found | None:
        key = (draft.destination, _code_of(draft))
        if key in self._seen:
            return None
        self._seen.add(key)
        with tried(self._simulator, self._goal, draft) as trial:
            if not trial.is_entered:
                return None
            if self._closest is None or trial.score > self._closest[0]:
                self._closest = (trial.score, _unfinished(trial))
            if trial.import_effect:
                return None
            if trial.obstacle:
                self._add_candidate(trial, parent)
                return None
            named = with_callbacks_named(draft, self._goal.entry.definition)
            if named is draft and act_and_checks(trial) is None:
                return None
            tidy, broken = cleaned_up(trial), without_guards(self._goal, trial.points)
        if named is not draft:
            return self._try(named, parent)
        options = [each for each, following in pairwise([*tidy, None]) if each and each != following]
        return next(filter(None, (self._finished(each, broken) for each in options)), None)

    def _add_candidate(self, trial: Trial, parent: _Candidate | None) -> None:
        """Keeps the ways on from a draft, unless it has fallen back or has marked time for too long."""
        assert trial.obstacle
        score, sidesteps = trial.score, 0
        if parent:
            if (score.position, score.line) <= (parent.score.position, parent.score.line):
                sidesteps = parent.sidesteps + 1
            if score.position < parent.score.position or (
                sidesteps > MAX_SIDESTEPS and score <= parent.score
            ):
                return
        mutations = list(islice(Mutations(trial).past(trial.obstacle), MAX_MUTATIONS))
        rank = (*(-each for each in score), sidesteps, next(self._order))
        heapq.heappush(self._candidates, _Candidate(rank, score, sidesteps, iter(mutations)))

    def _finished(self, draft: Draft, broken: StandIns) -> Found | None:
        if (safe := self._harmless_on_failure(draft, broken) if broken else draft) is None:
            return None
        with tried(self._simulator, self._goal, safe) as trial:
            ending = act_and_checks(trial) if _is_sound(trial) else None
            if ending is None:
                return None
            found, options = Found(safe, *ending), list(islice(parings(trial), MAX_PARINGS))
            polished = found._replace(checks=[*found.checks, *call_checks(trial)])
        if not self._is_credited(found):
            return None
        for paring in options:
            polished = self._pared(without_unused(paring(polished.draft)), polished, found) or polished
        return polished if self._is_credited(polished) else found

    def _pared(self, draft: Draft, latest: Found, whole: Found) -> Found | None:
        """If the draft checks what the whole one does, and is harmless on failure as it stands."""
        if _code_of(draft) == _code_of(latest.draft):
            return None
        with tried(self._simulator, self._goal, draft) as trial:
            ending = act_and_checks(trial) if _is_sound(trial) else None
            if ending is None or [*map(ast.unparse, ending[1])] != [*map(ast.unparse, whole.checks)]:
                return None
            found = Found(draft, ending[0], [*ending[1], *call_checks(trial)])
            broken = without_guards(self._goal, trial.points)
        with tried(self._simulator, self._goal, draft, broken) as trial:
            return found if trial.start and not (trial.is_cut_short or trial.effects) else None

    def _harmless_on_failure(self, draft: Draft, broken: StandIns) -> Draft | None:
        """Mocks, one at a time, the effects that the draft would have if the guards were broken."""
        options, mocked = [draft], set[tuple[object, ...]]()
        while options and self._rehearsals < MAX_REHEARSALS:
            self._rehearsals += 1
            with tried(self._simulator, self._goal, option := options.pop(0), broken) as trial:
                if not trial.start or trial.is_cut_short:
                    continue
                if not trial.effects:
                    return option
                if not mocked and self._closest:
                    self._closest = (self._closest[0], _unfinished(trial))
                effect = trial.effects[0]
                if not mocked.isdisjoint(map(_place_of, trial.effects)):
                    continue
                mutations = list(islice(Mutations(trial).defusing(effect), MAX_MUTATIONS))
            mocked.add(_place_of(effect))
            options = [each for each in mutations if each != option and not self._strays(each, option)]
        return None

    def _strays(self, draft: Draft, before: Draft) -> bool:
        """Whether it was given other arguments, and no longer reaches the outcome."""
        if _code_of(replace(before, arguments=draft.arguments)) == _code_of(before):
            return False
        with tried(self._simulator, self._goal, draft) as trial:
            return self._goal.way[-1].statement not in trial.reached

    def _is_credited(self, found: Found) -> bool:
        """Whether a scan would count the test as verifying the outcome, in a plain run of pytest."""
        entry, branch = self._goal.entry, self._goal.branch
        trace = self._simulator.trace(
            entry, found.draft.destination, found.draft.function("test_draft", found.act, found.checks)
        )
        is_left_out = found.draft.is_borrowed and trace.on_request
        return not is_left_out and is_verified_by(trace, entry, branch)


def _code_of(draft: Draft) -> str:
    return ast.unparse(draft.function("test", [ast.Expr(draft.call)]))


def _is_sound(trial: Trial) -> bool:
    return trial.is_entered and not trial.obstacle and not trial.import_effect


def _place_of(effect: Effect) -> tuple[object, ...]:
    """The same in every run. A call may be mocked on one route to it, and not yet on another."""
    return effect.name, *(
        each.node.lineno for each in effect.point.frames() if not each.scope.module.file.is_test
    )


def _unfinished(trial: Trial) -> Found:
    names = filter(None, [trial.import_effect, *(each.name for each in trial.effects)])
    return Found(
        without_unused(trial.draft),
        unmocked=", ".join(dict.fromkeys(names)),
        is_safe_to_import=not trial.import_effect,
    )
