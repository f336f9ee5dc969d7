"""The rule for "covered": what a trace must show for its eval to verify a unit or an outcome."""

from __future__ import annotations

from collections.abc import Iterable

from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.evals.trace import OutcomeHit, Trace, UnitCall
from evalgap.interpreter.visits import Check
from evalgap.model import BehaviorType, EvalLevel, Evidence


def verifies_unit(entry: UnitEntry, call: UnitCall) -> bool:
    """An exception that only passes through a unit with no outcomes says nothing of the unit."""
    has_outcomes = any(branch.definition is entry.definition for branch in entry.branches)
    return call.certain and call.check is Check.STRONG and (has_outcomes or call.leaves)


def verifies_outcome(branch: Branch, hit: OutcomeHit) -> bool:
    return hit.certain and check_on(branch, hit) is Check.STRONG


def check_on(branch: Branch, hit: OutcomeHit) -> Check:
    """A check on a call's effects pins down its success, and only hints at any other outcome."""
    effects = hit.effects if branch.is_shown_by_effects else min(hit.effects, Check.LOOSE)
    return max(hit.check, effects)


def is_trouble(branch: Branch) -> bool:
    """Whether it is a failure or a refusal, which an eval checks only if it sets out to."""
    return branch.behavior.type in (BehaviorType.TOOL_FAILURE, BehaviorType.GUARDRAIL_TRIP)


def could_check(branch: Branch, hit: OutcomeHit) -> bool:
    """Whether an eval that may reach an outcome may also check it."""
    # Whatever an agent answers after a certain refusal is that refusal's doing.
    is_unexpected = hit.is_unexpected and is_trouble(branch) and not (hit.certain and hit.by_agent)
    return check_on(branch, hit) >= Check.LOOSE and not is_unexpected


def as_hit_of(entry: UnitEntry, branch: Branch, hit: OutcomeHit) -> OutcomeHit | None:
    """What a hit at one of an outcome's sites says of it. One statement may pick several routes."""
    if branch.label is None:
        return hit
    if hit.label not in (None, branch.label):
        return None
    alike = sum((each.label, each.sites) == (branch.label, branch.sites) for each in entry.branches)
    return hit if hit.label and alike == 1 else hit._replace(certain=False)


def is_verified_by(trace: Trace, entry: UnitEntry, branch: Branch | None) -> bool:
    """Whether one eval covers an outcome, or with None the unit's invocation."""
    if branch is None:
        return any(
            each.function == entry.definition.key and verifies_unit(entry, each) for each in trace.calls
        )
    hits = (
        as_hit_of(entry, branch, each)
        for each in trace.hits
        if each.function == branch.definition.key and each.site in branch.sites
    )
    return any(each and verifies_outcome(branch, each) for each in hits)


def default_runs_first(evidence: Iterable[Evidence]) -> list[Evidence]:
    """The evals that run only on request come last. Their notes say so, as do those of a script."""
    return [_qualified(each) for each in sorted(evidence, key=lambda each: bool(each.eval.on_request))]


def _qualified(evidence: Evidence) -> Evidence:
    source, note = evidence.eval, evidence.note
    if source.is_scripted and evidence.verifies and evidence.level is EvalLevel.AGENT:
        note += ", with a scripted model"
    return evidence._replace(note=f"{note}, but runs only on request" if source.on_request else note)
