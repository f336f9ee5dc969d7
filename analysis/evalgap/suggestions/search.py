"""Looks for a test that reaches an outcome safely and checks it."""

from __future__ import annotations

import ast
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Final, NamedTuple

from evalgap.matching.credit import is_verified_by
from evalgap.suggestions.checks import act_and_checks
from evalgap.suggestions.draft import Draft
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.lab import Lab
from evalgap.suggestions.moves import Moves
from evalgap.suggestions.tidying import tidied
from evalgap.suggestions.trial import Score, Trial, tried

MAX_TRIALS: Final = 120
"""For each kind of set-up."""
MAX_MOVES: Final = 40
MAX_SIDESTEPS: Final = 2
"""How many changes in a row may bring a draft no closer."""


class Found(NamedTuple):
    draft: Draft
    act: Sequence[ast.stmt] = ()
    """Empty if the draft does not reach the outcome, or nothing is known to assert."""
    checks: Sequence[ast.stmt] = ()
    unmocked: str = ""
    """What an unfinished draft would still call for real."""


@dataclass(order=True)
class _Lead:
    rank: tuple[int, ...]
    score: Score = field(compare=False)
    sidesteps: int = field(compare=False)
    moves: Iterator[Draft] = field(compare=False)


class Search:
    def __init__(self, lab: Lab, goal: Goal) -> None:
        self._lab = lab
        self._goal = goal
        self._seen: set[tuple[object, str]] = set()
        self._order = count()
        self._leads: list[_Lead] = []
        self._closest: tuple[Score, Found] | None = None

    def run(self, kinds: Iterable[Iterable[Draft]]) -> Found | None:
        """Tries each kind of set-up in turn. Failing a whole test, gives the draft that came closest."""
        for scenes in kinds:
            self._leads, budget = [], len(self._seen) + MAX_TRIALS
            for draft in scenes:
                if found := self._try(draft, None):
                    return found
            while self._leads and len(self._seen) < budget:
                lead = self._leads[0]
                if (moved := next(lead.moves, None)) is None:
                    heapq.heappop(self._leads)
                elif found := self._try(moved, lead):
                    return found
        return self._closest[1] if self._closest else None

    def _try(self, draft: Draft, parent: _Lead | None) -> Found | None:
        key = (draft.home, ast.unparse(draft.function("test", [ast.Expr(draft.call)])))
        if key in self._seen:
            return None
        self._seen.add(key)
        with tried(self._lab, self._goal, draft) as trial:
            if not trial.is_entered:
                return None
            if self._closest is None or trial.score > self._closest[0]:
                self._closest = (trial.score, Found(draft, unmocked=_real_calls(trial)))
            if trial.obstacle:
                self._add_lead(trial, parent)
                return None
            if act_and_checks(trial) is None:
                return None
            tidy = tidied(trial)
        return self._finished(tidy) or self._finished(draft)

    def _add_lead(self, trial: Trial, parent: _Lead | None) -> None:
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
        moves = list(islice(Moves(trial).past(trial.obstacle), MAX_MOVES))
        rank = (*(-each for each in score), sidesteps, next(self._order))
        heapq.heappush(self._leads, _Lead(rank, score, sidesteps, iter(moves)))

    def _finished(self, draft: Draft) -> Found | None:
        with tried(self._lab, self._goal, draft) as trial:
            ending = act_and_checks(trial) if trial.is_entered and not trial.obstacle else None
        found = ending and Found(draft, *ending)
        return found if found and self._is_credited(found) else None

    def _is_credited(self, found: Found) -> bool:
        """Whether a scan would count the test as verifying the outcome."""
        entry, branch = self._goal.entry, self._goal.branch
        trace = self._lab.trace(
            entry, found.draft.home, found.draft.function("test_draft", found.act, found.checks)
        )
        return is_verified_by(trace, entry, branch)


def _real_calls(trial: Trial) -> str:
    callees = (getattr(each.node, "func", each.node) for each in trial.hazards if each.is_call)
    return ", ".join(dict.fromkeys(map(ast.unparse, callees)))
