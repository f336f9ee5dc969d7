"""Findings and unconfirmed gaps, each with its message and the eval that would close it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Final

from evalgap.behaviors.catalog import Declared
from evalgap.behaviors.descriptions import either
from evalgap.behaviors.identity import digest
from evalgap.behaviors.stakes import Sign
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.index.source import FunctionKey
from evalgap.matching.ratings import (
    BY_TYPE,
    HARMLESS,
    Rating,
    branch_rating,
    ranked,
    stake_rating,
    whole_rating,
    worst,
)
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
    Urgency,
)

MAX_CLOSEST: Final = 3
MAX_LEADING: Final = 2
"""How many outcomes of one unit may be ranked ahead of other units' lesser ones."""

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


def finding_for(
    code: Code,
    behaviors: Sequence[Behavior],
    rating: Rating | tuple[Severity, str],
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
    severity, reason, urgency = Rating(*rating)
    id = digest("finding", main.id)
    return Finding(id, code, ids, severity, reason, message, advice, main.anchor, closest, doubt, urgency)


def joined(findings: Sequence[Finding]) -> Finding:
    """Several findings as one item, at the first."""
    rating = worst(Rating(each.severity, each.stakes, each.urgency) for each in findings)
    return replace(
        findings[0],
        behavior_ids=tuple(held for each in findings for held in each.behavior_ids),
        severity=rating.severity,
        stakes=rating.reason,
        urgency=rating.urgency,
        parts=tuple(findings),
    )


def _remedy(behavior: Behavior, assessment: Assessment) -> str:
    if unread := [each for each in assessment.doubts if each.kind is ProblemKind.UNREADABLE]:
        return f"To settle it, mend {unread[0].place}."
    name = f"`{behavior.subject}`"
    may_run = behavior.unit_id and not any(each.observed for each in assessment.evidence)
    settle = "To settle it, run `evalgap verify`, or" if may_run else "To settle it,"
    if assessment.doubts:
        if not behavior.unit_id:
            return "To settle it, add an eval that runs its agent and expects it by name."
        wanted = "this outcome" if behavior.is_outcome else "the result"
        return f"{settle} add an eval that calls {name} directly and asserts on {wanted}."
    closest = assessment.evidence[0].eval.name
    if behavior.type is BehaviorType.APPROVAL:
        return f"To settle it, have {closest} run the agent and assert that it pauses at {name}."
    if behavior.type in (BehaviorType.RESTRAINT, BehaviorType.INJECTION):
        return f"To settle it, have {closest} assert that the risky tool is not called."
    if behavior.type is BehaviorType.HANDOFF and not behavior.unit_id:
        return f"To settle it, have {closest} start from {name} and expect `{behavior.action}` to take over."
    if assessment.status is Status.POTENTIALLY_UNCOVERED:
        return f"{settle} have {closest} fail unless {name} is called."
    if behavior.is_outcome:
        return (
            f"{settle} assert on something that only this outcome gives, in {closest} if it is meant to "
            "get here, or else in a new eval."
        )
    return f"{settle} have {closest} assert on what {name} returns or changes."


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
    siblings: dict[object, list[Branch]] = defaultdict(list)
    for branch in entry.branches:
        if (assessment := assessments[branch.behavior.id]).is_gap:
            if whole.is_gap and whole.is_certain == assessment.is_certain:
                folded.append(branch)
            else:
                siblings[_try_of(branch) or branch.behavior.id, assessment.is_certain].append(branch)
    own = ranked(_arms_finding(entry, arms, assessments) for arms in siblings.values())
    yield from own[:MAX_LEADING]
    yield from (replace(each, urgency=Urgency.FURTHER_PATH) for each in own[MAX_LEADING:])
    if whole.is_gap:
        yield _unit_finding(entry, folded, whole)


def _try_of(branch: Branch) -> tuple[FunctionKey, int] | None:
    """The `try` statement, for a failure that is all that one of its arms does."""
    if branch.try_site is None or _CODES[branch.behavior.type] is not Code.UNTESTED_FAILURE:
        return None
    return branch.definition.key, branch.try_site


def _arms_finding(entry: UnitEntry, arms: Sequence[Branch], assessments: Mapping[str, Assessment]) -> Finding:
    """One item for the `except` arms of one `try`."""
    findings = [_branch_finding(entry, each, assessments[each.behavior.id]) for each in arms]
    if len(arms) == 1:
        return findings[0]
    first, assessment = arms[0], assessments[arms[0].behavior.id]
    caught = either([name for each in arms for name in each.caught])
    actions = {each.effect for each in arms}
    does = f"{actions.pop()} on" if len(actions) == 1 else "handles"
    claim = f"{_no_eval('verify', assessment)} that {_name_in(entry, first)} {does} {caught}."
    advice = f"For each, add an eval that has it raised in `{entry.unit.subject}`, and assert what comes out."
    whole = finding_for(
        Code.UNTESTED_FAILURE, [first.behavior], HARMLESS, _and_why(claim, assessment), advice, assessment
    )
    return replace(joined(findings), message=whole.message, advice=advice)


def _unit_finding(entry: UnitEntry, folded: Sequence[Branch], whole: Assessment) -> Finding:
    name = f"{entry.unit.kind.value} `{entry.unit.subject}`"
    outcomes = f", nor its {len(folded)} outcomes" if len(folded) > 1 else ""
    is_run = whole.status is not Status.POTENTIALLY_UNCOVERED and bool(whole.evidence)
    if is_run:
        # A run alters only the result, so an eval may yet check the effects.
        does = "returns" if whole.is_certain and whole.evidence[0].observed else "does"
        message = _and_why(f"{_no_eval('check', whole)} what {name} {does}.", whole)
    elif whole.evidence or not whole.is_certain:
        message = _and_why(f"{_no_eval('verify', whole)} {name}{outcomes}.", whole)
    else:
        message = f"No eval reaches {name}{outcomes}."
    each = " for each of its outcomes" if len(folded) > 1 else ""
    advice = f"Add an eval that runs `{entry.unit.subject}` and asserts on the result{each}."
    rating = whole_rating(entry, folded)
    code = Code.UNCHECKED_RESULT if is_run else Code.UNTESTED_UNIT
    behaviors = [entry.invocation, *(branch.behavior for branch in folded)]
    return finding_for(code, behaviors, rating, message, advice, whole)


def _name_in(entry: UnitEntry, branch: Branch) -> str:
    is_own = branch.definition is entry.definition
    return f"`{entry.unit.subject}`" + ("" if is_own else f", through `{branch.behavior.symbol}`,")


def _branch_finding(entry: UnitEntry, branch: Branch, assessment: Assessment) -> Finding:
    behavior, returns = branch.behavior, branch.statement_type is ast.Return
    claim = f"{_no_eval('verify', assessment)} that {_name_in(entry, branch)} {behavior.description}."
    if branch.phrase:
        check = f"assert that it {branch.phrase}"
    elif branch.label:
        check = "assert that this route is taken"
    elif behavior.type is BehaviorType.GUARDRAIL_TRIP and returns:
        check = "assert the refusal"
    elif branch.statement_type is ast.Raise:
        check = "assert the exception and its message"
    else:
        check = "assert what it returns" if returns else "assert that it pauses"
    situation = branch.situation.removeprefix("when ") or "it gets this far"
    if branch.caught:
        situation = f"{either(branch.caught)} is raised".replace("any exception", "an exception")
    advice = f"Add an eval that runs `{behavior.subject}` so that {situation}, and {check}."
    rating, message = branch_rating(entry, branch), _and_why(claim, assessment)
    return finding_for(_CODES[behavior.type], [behavior], rating, message, advice, assessment)


def declared_findings(declared: Declared, assessment: Assessment) -> Iterator[Finding]:
    """Of what is only declared, the repository's own: handoffs, API operations, and agents as tools."""
    behavior = declared.behavior
    if behavior.type is BehaviorType.HANDOFF and assessment.is_gap:
        message = f"{_no_eval('verify', assessment)} that `{behavior.subject}` {behavior.description}."
        advice = (
            f"Add an eval that runs `{behavior.subject}` and asserts that `{declared.target}` takes over."
        )
        yield finding_for(
            Code.UNTESTED_HANDOFF, [behavior], BY_TYPE[behavior.type], message, advice, assessment
        )
    elif assessment.is_gap and (declared.request or declared.is_risky_delegation):
        call = f"a call of tool `{behavior.subject}`, which {behavior.description}"
        message = f"{_no_eval('expect', assessment)} {call}."
        advice = f"Add an eval in which the agent must call `{behavior.subject}`."
        rating = stake_rating(declared.stake, Sign.WORDS) if declared.stake else HARMLESS
        yield finding_for(Code.UNTESTED_UNIT, [behavior], rating, message, advice, assessment)
