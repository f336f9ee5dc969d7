"""How much a gap matters: its severity, the reason for that, and its place among those as severe."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

from evalgap.behaviors.stakes import Sign
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.model import BehaviorType, Code, Finding, Severity, Stake, UnitKind, Urgency

_REFUSES_ACCESS: Final = re.compile(
    r"refus|denied|forbid|not.(allowed|permitted|authori)|unauthori|permission|admin|escape|outside|traversal"
    r"|blocked|unsafe|sensitive",
    re.IGNORECASE,
)
_EXAMPLES: Final = re.compile(r"(^|/)(examples?|samples?|demos?|docs?|cookbooks?|tutorials?)/")


class Rating(NamedTuple):
    severity: Severity
    reason: str
    urgency: Urgency = Urgency.USUAL

    @property
    def rank(self) -> tuple[int, int]:
        return self.severity.rank, self.urgency


HARMLESS: Final = Rating(Severity.LOW, "it is not seen to change anything")
BY_TYPE: Final[Mapping[BehaviorType, Rating]] = {
    BehaviorType.GUARDRAIL_TRIP: Rating(Severity.HIGH, "it is a guardrail", Urgency.SAFEGUARD),
    BehaviorType.APPROVAL: Rating(Severity.HIGH, "it asks a person for approval", Urgency.SAFEGUARD),
    BehaviorType.ESCALATION: Rating(Severity.HIGH, "it escalates to a person"),
    BehaviorType.HANDOFF: Rating(Severity.MEDIUM, "it hands the work to another agent", Urgency.PATH),
    BehaviorType.ROUTE: Rating(Severity.MEDIUM, "it decides what happens next", Urgency.PATH),
}


def stake_rating(stake: Stake, sign: Sign) -> Rating:
    if sign is Sign.INCIDENTAL:
        urgency = Urgency.INCIDENTAL_HARM
    elif stake is Stake.WRITES:
        urgency = Urgency.CHANGE if sign is Sign.CODE else Urgency.NAMED_CHANGE
    else:
        urgency = Urgency.HARM if sign is Sign.CODE or stake is Stake.MONEY else Urgency.NAMED_HARM
    return Rating(Severity.HIGH, stake.value, urgency)


def whole_rating(entry: UnitEntry, outcomes: Iterable[Branch]) -> Rating:
    """A unit's own, unless one of its outcomes is more severe, or is a safeguard."""
    own = _unit_rating(entry)
    ratings = (branch_rating(entry, each) for each in outcomes)
    others = (
        each for each in ratings if each.severity is not own.severity or each.urgency is Urgency.SAFEGUARD
    )
    return worst([own, *others])


def _unit_rating(entry: UnitEntry) -> Rating:
    if entry.stake:
        return stake_rating(entry.stake, entry.signs[entry.stake])
    if entry.unit.kind in (UnitKind.GUARDRAIL, UnitKind.VALIDATOR):
        return BY_TYPE[BehaviorType.GUARDRAIL_TRIP]
    if entry.unit.kind is UnitKind.ROUTER:
        return BY_TYPE[BehaviorType.ROUTE]
    return HARMLESS


def branch_rating(entry: UnitEntry, branch: Branch) -> Rating:
    behavior, caught = branch.behavior, set(branch.caught)
    if behavior.type in BY_TYPE:
        return BY_TYPE[behavior.type]
    if behavior.type is BehaviorType.CONDITIONAL_BRANCH:
        return Rating(Severity.LOW, "it is a plain branch", Urgency.PATH)
    if "any exception" in caught:
        return Rating(Severity.LOW, "it is a catch-all handler", Urgency.PATH)
    if caught and caught <= {"ImportError", "ModuleNotFoundError"}:
        return Rating(Severity.LOW, "it only reports a missing package", Urgency.FURTHER_PATH)
    refuses = _REFUSES_ACCESS.search(f"{behavior.condition} {behavior.action}")
    what, urgency = (
        ("it refuses access", Urgency.REFUSAL) if refuses else ("it is a failure path", Urgency.PATH)
    )
    if entry.stake:
        what_it_does = entry.stake.value.removeprefix("it ")
        return Rating(Severity.HIGH, f"{what}, and the {entry.unit.kind.value} {what_it_does}", urgency)
    return Rating(Severity.MEDIUM, what, urgency)


def worst(ratings: Iterable[Rating]) -> Rating:
    return max(ratings, key=lambda each: each.rank)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Worst first. Among those as severe, examples come last, and a whole unit before one outcome."""
    return sorted(
        findings,
        key=lambda each: (
            -each.severity.rank,
            bool(_EXAMPLES.search(each.span.path)),
            -each.urgency,
            each.code is not Code.UNTESTED_UNIT,
            each.span,
            each.id,
        ),
    )
