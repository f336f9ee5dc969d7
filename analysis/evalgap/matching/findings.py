"""Findings and unconfirmed gaps, each with its severity and the eval that would close it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

from evalgap.behaviors.catalog import Declared
from evalgap.behaviors.identity import digest
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.index.source import last_name
from evalgap.model import (
    Assessment,
    Behavior,
    BehaviorType,
    Code,
    Doubt,
    Finding,
    ProblemKind,
    Severity,
    Status,
    UnitKind,
)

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


def finding_for(
    code: Code,
    behaviors: Sequence[Behavior],
    rating: Rating,
    message: str,
    advice: str,
    assessment: Assessment,
) -> Finding:
    """Unconfirmed if the assessment is not certain. That changes neither its id, code nor severity."""
    main, doubt = behaviors[0], None
    if not assessment.is_certain:
        doubt = Doubt(assessment.reason, _remedy(main, assessment), assessment.doubts)
        message = f"{message} {doubt.reason} {doubt.remedy}"
    ids, closest = tuple(each.id for each in behaviors), assessment.evidence[:MAX_CLOSEST]
    return Finding(
        digest("finding", main.id), code, ids, *rating, message, advice, main.anchor, closest, doubt
    )


def _remedy(behavior: Behavior, assessment: Assessment) -> str:
    if unread := [each for each in assessment.doubts if each.kind is ProblemKind.UNREADABLE]:
        return f"To settle it, mend {unread[0].path}:{unread[0].line}."
    if assessment.doubts:
        return (
            f"To settle it, add an eval that calls `{behavior.subject}` directly and asserts on the result."
        )
    return f"To settle it, have {assessment.evidence[0].eval.name} assert on something that only this gives."


def _no_eval(verb: str, assessment: Assessment) -> str:
    """Such as "No eval checks" where that is certain, and "No eval is seen to check" where it is not."""
    if not assessment.is_certain:
        return f"No eval is seen to {verb}"
    return f"No eval {verb.removesuffix('y')}ies" if verb.endswith("y") else f"No eval {verb}s"


def _and_why(claim: str, assessment: Assessment) -> str:
    """An unconfirmed gap gives its reason as its doubt."""
    return f"{claim} {assessment.reason}" if assessment.is_certain else claim


def unit_findings(entry: UnitEntry, assessments: Mapping[str, Assessment]) -> Iterator[Finding]:
    """A gap in the whole unit takes in those of its outcomes that are just as certain."""
    whole, folded = assessments[entry.invocation.id], []
    for branch in entry.branches:
        if (assessment := assessments[branch.behavior.id]).is_gap:
            if whole.is_gap and whole.is_certain == assessment.is_certain:
                folded.append(branch)
            else:
                yield _branch_finding(entry, branch, assessment)
    if whole.is_gap:
        yield _unit_finding(entry, folded, whole)


def _unit_finding(entry: UnitEntry, folded: Sequence[Branch], whole: Assessment) -> Finding:
    name = f"{entry.unit.kind.value} `{entry.unit.subject}`"
    outcomes = f", nor its {len(folded)} outcomes" if len(folded) > 1 else ""
    is_run = whole.status is not Status.POTENTIALLY_UNCOVERED and bool(whole.evidence)
    if is_run:
        message = _and_why(f"{_no_eval('check', whole)} what {name} does.", whole)
    elif whole.evidence or not whole.is_certain:
        message = _and_why(f"{_no_eval('verify', whole)} {name}{outcomes}.", whole)
    else:
        message = f"No eval reaches {name}{outcomes}."
    each = " for each of its outcomes" if len(folded) > 1 else ""
    advice = f"Add an eval that runs `{entry.unit.subject}` and asserts on the result{each}."
    rating = max(
        [_unit_rating(entry), *(_branch_rating(entry, branch) for branch in folded)],
        key=lambda pair: pair[0].rank,
    )
    code = Code.UNCHECKED_RESULT if is_run else Code.UNTESTED_UNIT
    behaviors = [entry.invocation, *(branch.behavior for branch in folded)]
    return finding_for(code, behaviors, rating, message, advice, whole)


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
    claim = f"{_no_eval('verify', assessment)} that `{behavior.subject}`{through} {behavior.description}."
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
    situation = branch.situation or "it gets this far"
    advice = f"Add an eval that runs `{behavior.subject}` so that {situation}, and {check}."
    rating, message = _branch_rating(entry, branch), _and_why(claim, assessment)
    return finding_for(_CODES[behavior.type], [behavior], rating, message, advice, assessment)


def declared_findings(declared: Declared, assessment: Assessment) -> Iterator[Finding]:
    """Of what is only declared, handoffs and API operations alone are the repository's own."""
    behavior = declared.behavior
    if behavior.type is BehaviorType.HANDOFF and assessment.is_gap:
        message = f"{_no_eval('verify', assessment)} that `{behavior.subject}` {behavior.description}."
        advice = (
            f"Add an eval that runs `{behavior.subject}` and asserts that `{declared.target}` takes over."
        )
        yield finding_for(
            Code.UNTESTED_HANDOFF, [behavior], _RATINGS[behavior.type], message, advice, assessment
        )
    elif declared.request and assessment.is_gap:
        call = f"a call of tool `{behavior.subject}`, which {behavior.description}"
        message = f"{_no_eval('expect', assessment)} {call}."
        advice = f"Add an eval in which the agent must call `{behavior.subject}`."
        rating = (Severity.HIGH, declared.stake.value) if declared.stake else _HARMLESS
        yield finding_for(Code.UNTESTED_UNIT, [behavior], rating, message, advice, assessment)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Worst first. Among equals, a whole unit before one outcome, then by place."""
    return sorted(
        findings,
        key=lambda each: (-each.severity.rank, each.code is not Code.UNTESTED_UNIT, each.span, each.id),
    )
