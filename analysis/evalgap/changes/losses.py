"""Findings that only a baseline shows: what is worse than it was, and has no finding of its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalgap.behaviors.identity import digest
from evalgap.changes.deltas import SAFETY_TYPES, Change, Delta
from evalgap.changes.pairing import Pairing
from evalgap.changes.tools import ToolChange
from evalgap.matching.findings import finding_for
from evalgap.model import (
    Assessment,
    Behavior,
    BehaviorType,
    Code,
    Confidence,
    Doubt,
    Finding,
    Problem,
    Severity,
    Span,
    Status,
    worst_stake,
)


class Loss(NamedTuple):
    change: Change
    assessment: Assessment
    finding: Finding
    agent_ids: tuple[str, ...] = ()
    guardrail: str | None = None
    """The name of the guardrail that is lost, if that is what is."""


def loss_of(
    what: Behavior, code: Code, rating: tuple[Severity, str], message: str, remedy: str, *agent_ids: str
) -> Loss:
    """For something that is gone, and so is a behaviour only in this comparison."""
    assessment = Assessment(Status.POTENTIALLY_UNCOVERED, Confidence.HIGH, message)
    finding = finding_for(code, [what], rating, message, "", assessment)
    advice = f"{remedy}, or accept this with `evalgap feedback {finding.id[:8]} suppressed --note WHY`."
    change = Change(Delta.REGRESSION, what, None, assessment.status)
    return Loss(change, assessment, replace(finding, advice=advice), agent_ids)


def doubted(loss: Loss, doubt: Doubt | None) -> Loss:
    """Unconfirmed, if there is a doubt."""
    if doubt is None:
        return loss
    message = f"{loss.finding.message} {doubt.reason} {doubt.remedy}"
    return loss._replace(finding=replace(loss.finding, message=message, doubt=doubt))


def run_time_doubt(unknowns: Sequence[Problem]) -> Doubt | None:
    """That what an agent seems to have lost may come from code which could not be followed."""
    if not unknowns:
        return None
    first = unknowns[0]
    reason = f"It may still be there: at {first.place}, {first.message}."
    return Doubt(reason, "To settle it, name it where the agent is built.", tuple(unknowns))


def absence(place: Span, subject: str, description: str, framework: str = "") -> Behavior:
    id = digest(place.path, BehaviorType.LOSS, subject, description)
    return Behavior(id, BehaviorType.LOSS, subject, place, place, description, framework, action=description)


def risky_tools_gained(pairing: Pairing, tools: Iterable[ToolChange], reported: set[str]) -> Iterator[Loss]:
    """A tool whose code is not the repository's has no finding otherwise."""
    gone = (each for each in pairing.before.agents if each.id not in pairing.present_ids)
    inherited = {pairing.present_ids.get(held) for agent in gone for held in agent.behavior_ids}
    for each in tools:
        tool, stake = each.tool, worst_stake(each.tool.stakes)
        if not (each.added and stake) or tool.id in reported or tool.id in inherited:
            continue
        assessment = pairing.after.assessments[tool.id]
        if assessment.is_gap and not tool.unit_id:
            message = (
                f"`{each.agent}` gained the tool `{tool.subject}`"
                if each.agent
                else f"Tool `{tool.subject}` is new"
            )
            message += f", and {stake.value}. No eval expects a call of it."
            advice = f"Add an eval in which the agent must call `{tool.subject}`."
            rating = Severity.HIGH, stake.value
            finding = finding_for(Code.UNTESTED_UNIT, [tool], rating, message, advice, assessment)
            yield Loss(Change(Delta.REGRESSION, tool, None, assessment.status), assessment, finding)


def lost_coverage(pairing: Pairing, changes: Iterable[Change], reported: set[str]) -> Iterator[Loss]:
    """What was covered, still exists, is in no finding, and is no longer verified by a plain run."""
    for change in changes:
        behavior = change.behavior
        if change.before is not Status.COVERED or behavior.id in reported:
            continue
        if change.delta is Delta.REGRESSION:
            yield _lost(change, pairing.after.assessments[behavior.id])
        elif change.delta is Delta.REMOVED and behavior.type in SAFETY_TYPES:
            yield from _lost_with_its_evals(pairing, behavior)


def _lost_with_its_evals(pairing: Pairing, behavior: Behavior) -> Iterator[Loss]:
    for old, new in pairing.agents:
        held = [pairing.after.behaviors[each] for each in new.behavior_ids]
        risky = {each.subject for each in held if each.stakes}
        still_applies = behavior.action in risky if behavior.action else bool(risky)
        has_no_evals = not any(each.type in SAFETY_TYPES for each in held)
        if behavior.id in old.behavior_ids and still_applies and has_no_evals:
            evidence = pairing.before.assessments[behavior.id].evidence
            assessment = Assessment(Status.POTENTIALLY_UNCOVERED, Confidence.HIGH, "Its agent has no evals.")
            moved = replace(behavior, span=new.span, anchor=new.span)
            change = Change(Delta.REGRESSION, moved, Status.COVERED, assessment.status, evidence)
            yield _lost(change, assessment)._replace(agent_ids=(new.id,))


def _lost(change: Change, assessment: Assessment) -> Loss:
    behavior = change.behavior
    rating = Severity.MEDIUM, "an eval verified it"
    if stake := worst_stake(behavior.stakes):
        rating = Severity.HIGH, stake.value
    elif behavior.type in (BehaviorType.INJECTION, BehaviorType.GUARDRAIL_TRIP):
        rating = Severity.HIGH, "it is a guardrail"
    elif behavior.type in (BehaviorType.WORKFLOW_TRANSITION, BehaviorType.TOOL_INVOCATION):
        rating = Severity.LOW, "it is not seen to change anything"
    claim = (
        f"tool `{behavior.subject}` is called"
        if behavior.type is BehaviorType.TOOL_INVOCATION
        else f"`{behavior.subject}` {behavior.description}"
    )
    message = f"No eval is seen to verify any longer that {claim}."
    advice = "Restore the eval that did, or add another."
    if not assessment.is_gap:
        message = f"A plain run of pytest no longer verifies that {claim}. {assessment.reason}"
        advice = "Have it run by default again, or add an eval that does."
    return Loss(
        change, assessment, finding_for(Code.LOST_COVERAGE, [behavior], rating, message, advice, assessment)
    )
