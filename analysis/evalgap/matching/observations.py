"""Puts what runs observed into the evals' traces, where it outranks what was read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from evalgap.evals.observation import COMMAND, LOADING, Exit, Observation, Proof
from evalgap.evals.results import Evals
from evalgap.evals.trace import OutcomeHit, Trace, UnitCall
from evalgap.files import NOTEBOOK
from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.interpreter.visits import Check
from evalgap.model import Eval, Span

_PROVED: Final = {Proof.NOTICED: Check.STRONG, Proof.UNNOTICED: Check.NONE}


def with_observations(evals: Evals, observations: Sequence[Observation], codebase: Codebase) -> Evals:
    """An eval that did not run, or not in full, keeps its reading and its doubts."""
    if not observations:
        return evals
    # What ran before any test, a test may check without running it.
    early = {key for each in observations if each.name == LOADING for key in each.calls}
    waiting = {(each.path, each.name): each for each in observations if each.format != COMMAND}
    traced, observed = [], {}
    for source, read in evals.traced:
        is_run = (source.is_test or source.format == "script") and not (read.idle and read.is_off)
        if is_run and (seen := waiting.pop((source.span.path, source.name), None)):
            observed[source], read = seen, _merged(read, seen, early)
        traced.append((source, read))
    for seen in (*waiting.values(), *(each for each in observations if each.format == COMMAND)):
        observed[source := _eval_of(seen, codebase)] = seen
        traced += [(source, _merged(Trace(), seen, early))] if seen.calls else []
    return replace(evals, traced=traced, observed=observed)


def _eval_of(seen: Observation, codebase: Codebase) -> Eval:
    """Finding its place parses its file, which is not worth it for one that reaches nothing."""
    function = codebase.definition(FunctionKey(seen.path, seen.name)) if seen.calls or seen.handoffs else None
    span = replace(function.file.span(function.node), end_column=0) if function else Span(seen.path, 1, 1)
    return Eval(seen.name, seen.format, span)


def _merged(read: Trace, seen: Observation, early: set[FunctionKey]) -> Trace:
    def is_kept(function: FunctionKey) -> bool:
        return not seen.is_whole or function in early or function.path.endswith(NOTEBOOK)

    hits = {_hit(exit, read, seen) for exit in seen.exits}
    taken = {(exit.function, exit.site, exit.label) for exit in seen.exits}
    return replace(
        read,
        calls={_call(each, hits, read, seen) for each in seen.calls}
        | {each for each in read.calls if is_kept(each.function) and each.function not in seen.calls},
        hits=hits | {each for each in read.hits if is_kept(each.function) and each[:3] not in taken},
        idle=None if Proof.NOTICED in seen.exits.values() else read.idle,
        doubts=set() if seen.is_whole else read.doubts,
    )


def _unread_check(read: Trace) -> Check:
    """An eval that can fail may check what it was not read to reach."""
    return Check.NONE if read.idle else Check.LOOSE


def _hit(exit: Exit, read: Trace, seen: Observation) -> OutcomeHit:
    proof, own = seen.exits[exit], [each for each in read.hits if each.function == exit.function]
    here = [each for each in own if each.site == exit.site and exit.label in (None, each.label or exit.label)]
    guess = OutcomeHit(*exit, False, _unread_check(read), by_agent=bool(read.runs))
    best = max(here, key=lambda each: (each.check, each.certain, each.effects), default=guess)
    # An assertion that fits several outcomes checks the one that was taken, if it was the only one.
    rivals = [other for other in seen.exits if other != exit and other.function == exit.function]
    is_settled = best.certain or not (rivals or proof is Proof.FAILING)
    check, effects = (each if is_settled else min(each, Check.LOOSE) for each in (best.check, best.effects))
    if proof in _PROVED:
        # Altering a result says nothing of the checks on a call's effects.
        check, effects = _PROVED[proof], effects if effects is Check.STRONG else Check.NONE
    label = exit.label or (best.label if best.certain else None)
    return best._replace(label=label, certain=True, check=check, effects=effects)


def _call(function: FunctionKey, hits: set[OutcomeHit], read: Trace, seen: Observation) -> UnitCall:
    own = [each for each in hits if each.function == function]
    guess = UnitCall(function, False, _unread_check(read), bool(read.runs), leaves=bool(own))
    calls = (each for each in read.calls if each.function == function and not each.blind)
    best = max(calls, key=lambda each: (each.check, each.certain), default=guess)
    proof = seen.proof_of(function)
    check = best.check if best.certain or proof is not Proof.FAILING else min(best.check, Check.LOOSE)
    if proof in _PROVED:
        check = max(_PROVED[proof], *(each.effects for each in own))
    return best._replace(certain=True, check=check, leaves=best.leaves or bool(own))
