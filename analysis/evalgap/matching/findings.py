"""The gaps that are certain, each with its severity and the eval that would close it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from evalgap.behaviors.catalog import Declared
from evalgap.behaviors.identity import digest
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.model import (
    Assessment,
    Behavior,
    BehaviorType,
    Code,
    Confidence,
    Finding,
    Severity,
    Status,
    UnitKind,
)
from evalgap.semantics.source import last_name

MAX_CLOSEST: Final = 3
Rating = tuple[Severity, str]

_CODES: Final = {
    BehaviorType.TOOL_FAILURE: Code.UNTESTED_FAILURE,
    BehaviorType.FALLBACK: Code.UNTESTED_FAILURE,
    BehaviorType.CONDITIONAL_BRANCH: Code.UNTESTED_BRANCH,
    BehaviorType.ROUTE: Code.UNTESTED_ROUTE,
    BehaviorType.HANDOFF: Code.UNTESTED_HANDOFF,
    BehaviorType.ESCALATION: Code.UNTESTED_ESCALATION,
    BehaviorType.APPROVAL: Code.UNTRIPPED_GUARDRAIL,
    BehaviorType.GUARDRAIL_TRIP: Code.UNTRIPPED_GUARDRAIL,
}
_HARMLESS: Final[Rating] = (Severity.LOW, "it is not seen to change anything")
_RATINGS: Final[Mapping[BehaviorType, Rating]] = {
    BehaviorType.GUARDRAIL_TRIP: (Severity.HIGH, "it is a guardrail"),
    BehaviorType.APPROVAL: (Severity.HIGH, "it asks a person for approval"),
    BehaviorType.ESCALATION: (Severity.HIGH, "it escalates to a person"),
    BehaviorType.HANDOFF: (Severity.MEDIUM, "it hands the work to another agent"),
    BehaviorType.ROUTE: (Severity.MEDIUM, "it decides what happens next"),
}


def _is_gap(assessment: Assessment) -> bool:
    return assessment.status is not Status.COVERED and assessment.confidence is Confidence.HIGH


def _finding(
    code: Code, behaviors: list[Behavior], rating: Rating, words: tuple[str, str], assessment: Assessment
) -> Finding:
    ids = tuple(each.id for each in behaviors)
    closest = assessment.evidence[:MAX_CLOSEST]
    return Finding(digest("finding", ids[0]), code, ids, *rating, *words, behaviors[0].anchor, closest)


def unit_findings(entry: UnitEntry, assessments: Mapping[str, Assessment]) -> Iterator[Finding]:
    gaps = [branch for branch in entry.branches if _is_gap(assessments[branch.behavior.id])]
    whole = assessments[entry.invocation.id]
    if not _is_gap(whole):
        yield from (_branch_finding(entry, branch, assessments[branch.behavior.id]) for branch in gaps)
        return
    name = f"{entry.unit.kind.value} `{entry.unit.subject}`"
    folded = f", nor its {len(gaps)} outcomes" if len(gaps) > 1 else ""
    if whole.status is Status.POTENTIALLY_UNCOVERED:
        code = Code.UNTESTED_UNIT
        is_run = "this agent" in whole.reason
        message = (
            f"No eval verifies {name}{folded}. {whole.reason}"
            if is_run
            else f"No eval reaches {name}{folded}."
        )
    else:
        code, message = Code.UNCHECKED_RESULT, f"No eval checks what {name} does. {whole.reason}"
    each = " for each of its outcomes" if len(gaps) > 1 else ""
    advice = f"Add an eval that runs `{entry.unit.subject}` and asserts on the result{each}."
    rating = max(
        [_unit_rating(entry), *(_branch_rating(entry, branch) for branch in gaps)],
        key=lambda pair: pair[0].rank,
    )
    yield _finding(
        code, [entry.invocation, *(branch.behavior for branch in gaps)], rating, (message, advice), whole
    )


def _unit_rating(entry: UnitEntry) -> Rating:
    if entry.stake:
        return Severity.HIGH, entry.stake.value
    if entry.unit.kind in (UnitKind.GUARDRAIL, UnitKind.VALIDATOR):
        return _RATINGS[BehaviorType.GUARDRAIL_TRIP]
    if entry.unit.kind is UnitKind.ROUTER:
        return _RATINGS[BehaviorType.ROUTE]
    return _HARMLESS


def _branch_rating(entry: UnitEntry, branch: Branch) -> Rating:
    kind, handler = branch.behavior.type, branch.outcome.handler
    if kind in _RATINGS:
        return _RATINGS[kind]
    if kind is BehaviorType.CONDITIONAL_BRANCH:
        return Severity.LOW, "it is a plain branch"
    if handler and (handler.type is None or last_name(handler.type) in ("Exception", "BaseException")):
        return Severity.LOW, "it is a catch-all handler"
    if entry.stake:
        what_it_does = entry.stake.value.removeprefix("it ")
        return Severity.HIGH, f"it is a failure path, and the {entry.unit.kind.value} {what_it_does}"
    return Severity.MEDIUM, "it is a failure path"


def _branch_finding(entry: UnitEntry, branch: Branch, assessment: Assessment) -> Finding:
    behavior, outcome = branch.behavior, branch.outcome
    through = "" if branch.definition is entry.definition else f", through `{branch.definition.node.name}`,"
    message = (
        f"No eval verifies that `{behavior.subject}`{through} {behavior.description}. {assessment.reason}"
    )
    if outcome.phrase:
        check = f"assert that it {outcome.phrase}"
    elif outcome.label:
        check = "assert that this route is taken"
    elif isinstance(outcome.statement, ast.Raise):
        check = "assert the exception and its message"
    else:
        check = (
            "assert what it returns" if isinstance(outcome.statement, ast.Return) else "assert that it pauses"
        )
    situation = behavior.description.partition(" when ")[2] if behavior.condition else "it gets this far"
    advice = f"Add an eval that runs `{behavior.subject}` so that {situation}, and {check}."
    return _finding(
        _CODES[behavior.type], [behavior], _branch_rating(entry, branch), (message, advice), assessment
    )


def declared_findings(declared: Declared, assessment: Assessment) -> Iterator[Finding]:
    """Of what is only declared, handoffs and API operations alone are the repository's own."""
    behavior = declared.behavior
    if behavior.type is BehaviorType.HANDOFF and _is_gap(assessment):
        message = f"No eval verifies that `{behavior.subject}` {behavior.description}."
        advice = (
            f"Add an eval that runs `{behavior.subject}` and asserts that `{declared.target}` takes over."
        )
        yield _finding(
            Code.UNTESTED_HANDOFF, [behavior], _RATINGS[behavior.type], (message, advice), assessment
        )
    elif declared.request and _is_gap(assessment):
        message = f"No eval expects a call of tool `{behavior.subject}`, which {behavior.description}."
        advice = f"Add an eval in which the agent must call `{behavior.subject}`."
        rating = (Severity.HIGH, declared.stake.value) if declared.stake else _HARMLESS
        yield _finding(Code.UNTESTED_UNIT, [behavior], rating, (message, advice), assessment)


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Worst first. Among equals, a whole unit before one outcome, then by place."""
    return tuple(
        sorted(
            findings,
            key=lambda each: (-each.severity.rank, each.code is not Code.UNTESTED_UNIT, each.span, each.id),
        )
    )
