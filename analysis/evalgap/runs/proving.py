"""Alters each outcome that was reached, and reruns the evals that reached it until one fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Final

from evalgap.evals.observation import Exit, Proof, Result, most_telling
from evalgap.model import Analysis
from evalgap.runs.observing import Observer
from evalgap.runs.reruns import Candidate, Reruns
from evalgap.runs.store import Key, Record

MAX_DERAILED: Final = 3
"""An alteration is given up once so many evals have not got to an assertion with it."""
_OBSTACLES: Final = {"fenced": Proof.FENCED, "timed_out": Proof.TIMED_OUT}


class Prover:
    """Writes what it finds into the records."""

    def __init__(
        self, reruns: Reruns, observer: Observer, records: dict[Key, Record], analysis: Analysis
    ) -> None:
        self._reruns, self._observer, self._records, self._analysis = reruns, observer, records, analysis
        self._sites = {(each.definition.key, each.number): each for each in observer.sites.values()}
        self._cases_of: Callable[[Key], list[Candidate]] = cache(self._cases)
        self._derailed = Counter[tuple[str, str]]()

    def prove(self, exit: Exit, keys: Sequence[Key]) -> None:
        assessments = map(self._analysis.assessments.__getitem__, self._sites[exit[:2]].behavior_ids)
        checking = (each.eval for it in assessments for each in it.evidence if each.verifies)
        likely = {(each.span.path, each.name) for each in checking}

        def cost(key: Key) -> tuple[bool, float]:
            """One failure is enough, so those that are read to check it come first."""
            return key[:2] not in likely, sum(each.seconds for each in self._cases_of(key))

        for key in sorted(keys, key=cost):
            proofs = []
            for proof in (each for case in self._cases_of(key) for each in self._attempts(exit, key, case)):
                proofs.append(proof)
                if proof is Proof.NOTICED:
                    break
            seen, rests_on = self._records[key]
            # If no case got there, it could not be loaded, or it needs the evals before it.
            proof = most_telling(proofs) or (Proof.FLAKY if self._cases_of(key) else Proof.FENCED)
            if proof is Proof.UNNOTICED and seen.result is not Result.PASSED:
                proof = Proof.UNCLEAR  # A case that did not run may check it.
            self._records[key] = Record(replace(seen, exits={**seen.exits, exit: proof}), rests_on)
            if proof is Proof.NOTICED:
                return

    def _cases(self, key: Key) -> list[Candidate]:
        if key[2]:
            return [Candidate("", self._observer.seconds, None)]
        first = {each.id: each for each in self._observer.logs.cases.get(key[:2], ())}
        cases = (
            Candidate(id, first[id].seconds, frozenset(self._observer.exits(first[id].events.left)))
            if id in first
            else Candidate(id, 1, None)
            for id in self._reruns.cases[key[:2]]
        )
        return sorted(cases, key=lambda each: each.seconds)

    def _attempts(self, exit: Exit, key: Key, case: Candidate) -> Iterator[Proof]:
        if case.exits is not None and exit not in case.exits:
            return
        plain = self._reruns.plainly(case)
        if plain["end"] != "passed":
            yield _OBSTACLES.get(plain["end"], Proof.FLAKY)
            return
        # Alone, it runs code whose result it first took over from an earlier eval.
        seen, rests_on = self._records[key]
        if more := frozenset(self._observer.functions(plain["entered"])).difference(*rests_on):
            self._records[key] = Record(seen, (*rests_on, more))
        targets = [each for each in plain["choices"] if exit in self._observer.exits([tuple(each[1:3])])]
        if not targets and case.exits is not None:
            yield Proof.FLAKY
        for target, _, _, (broad, narrow) in targets:
            if target in plain["awaited"]:
                yield Proof.NOTICED if self._reruns.is_steady(case) else Proof.FLAKY
            # One route of several that are picked at once cannot be altered by itself.
            proofs = list(self._until_noticed(case, target, broad if "\n" not in target else ()))
            yield from proofs or [Proof.UNCLEAR]
            if Proof.UNCLEAR in proofs:
                yield from self._until_noticed(case, target, narrow)

    def _until_noticed(self, case: Candidate, target: str, alterations: Sequence[str]) -> Iterator[Proof]:
        for alteration in alterations:
            is_hopeless = self._derailed[target, alteration] == MAX_DERAILED
            yield (proof := Proof.UNCLEAR if is_hopeless else self._trial(case, target, alteration))
            if proof not in (Proof.UNNOTICED, Proof.UNCLEAR):
                return

    def _trial(self, case: Candidate, target: str, alteration: str) -> Proof:
        answer = self._reruns.run(case, target, alteration)
        if answer["end"] == "passed":
            return Proof.UNNOTICED if answer["is_altered"] and not answer["is_partial"] else Proof.UNCLEAR
        if answer["end"] != "failed":
            self._derailed[target, alteration] += 1
            return _OBSTACLES.get(answer["end"], Proof.UNCLEAR)
        if alteration == "keys":
            return Proof.UNCLEAR  # It may only check that there is a result.
        # A failure that does not quote the altered value may be chance.
        is_sure = answer["is_altered"] and (
            answer.get("is_quoted") or self._reruns.run(case, target, alteration)["end"] == "failed"
        )
        return Proof.NOTICED if is_sure and self._reruns.is_steady(case) else Proof.FLAKY
