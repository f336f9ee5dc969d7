"""The state machine that takes a finding from one scan to the next. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from evalgap.model import Analysis, Finding, Status
from evalgap.review.targets import Locator, Target


class FindingState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    NO_LONGER_OBSERVED = "no_longer_observed"


class Event(StrEnum):
    CREATED = "created"
    RESOLVED = "resolved"
    REOPENED = "reopened"
    NO_LONGER_OBSERVED = "no_longer_observed"
    IMPACT_CONFIRMED = "impact_confirmed"


@dataclass(frozen=True, slots=True)
class Tracked:
    """A finding over time, as it was last seen. Its ids follow the code when that moves."""

    key: int | None
    """Its row in the history, or None until it is stored."""
    finding_id: str
    behavior_id: str
    behavior_type: str
    subject: str
    path: str
    line: int
    code: str
    severity: str
    message: str
    target: str
    """The main behaviour's `Target` as JSON, read only if that behaviour has gone."""
    coverage: str
    first_seen: str
    last_seen: str
    state: str = FindingState.OPEN
    assessable: bool = True
    resolved_by: str = ""
    """The eval that resolved it."""
    reopened: bool = False


class Transition(NamedTuple):
    tracked: Tracked
    event: Event | None


@dataclass(frozen=True, slots=True)
class ScanChanges:
    """What one scan did to the findings."""

    new: int = 0
    existing: int = 0
    resolved: int = 0
    reopened: int = 0
    no_longer_observed: int = 0

    @classmethod
    def of(cls, steps: Iterable[Transition]) -> "ScanChanges":
        counts = Counter(event for tracked, event in steps if event or tracked.state == FindingState.OPEN)
        events = Event.CREATED, None, Event.RESOLVED, Event.REOPENED, Event.NO_LONGER_OBSERVED
        return cls(*(counts[event] for event in events))


def advance(known: Iterable[Tracked], analysis: Analysis, now: str) -> Iterator[Transition]:
    """Every finding, old or new, in its state after this analysis."""
    locator = Locator(analysis)
    unclaimed = {finding.behavior_ids[0]: finding for finding in analysis.findings}
    claimed = set()
    # Those that kept their id choose first, so that none is taken for one that moved.
    for old in sorted(known, key=lambda each: each.behavior_id not in analysis.behaviors):
        behavior_id = _present_id(old, analysis, locator)
        if behavior_id is None or behavior_id in claimed:
            yield _gone(old, analysis)
            continue
        claimed.add(behavior_id)
        finding = unclaimed.pop(behavior_id, None)
        covered = analysis.assessments[behavior_id].status is Status.COVERED
        if old.state != FindingState.OPEN and not (covered or analysis.complete):
            # The eval that closed it may be in what could not be read.
            yield Transition(replace(old, behavior_id=behavior_id, assessable=False), None)
        elif finding:
            fresh = _track(finding, analysis, locator, now)
            yield _still_a_gap(old, replace(fresh, key=old.key, first_seen=old.first_seen))
        else:
            yield _without_finding(old, behavior_id, analysis, locator, now)
    for finding in unclaimed.values():
        yield Transition(_track(finding, analysis, locator, now), Event.CREATED)


def _present_id(old: Tracked, analysis: Analysis, locator: Locator) -> str | None:
    if old.behavior_id in analysis.behaviors:
        return old.behavior_id
    try:
        target = Target.from_json(old.target)
    except ValueError:
        return None
    return locator.find(target).get(old.behavior_id)


def _still_a_gap(old: Tracked, new: Tracked) -> Transition:
    was_closed = old.state != FindingState.OPEN
    new = replace(new, state=FindingState.OPEN, reopened=was_closed or old.reopened)
    return Transition(new, Event.REOPENED if was_closed else None)


def _gone(old: Tracked, analysis: Analysis) -> Transition:
    if old.state != FindingState.OPEN:
        return Transition(old, None)
    if not analysis.complete:
        return Transition(replace(old, assessable=False), None)
    return Transition(
        replace(old, state=FindingState.NO_LONGER_OBSERVED, assessable=True), Event.NO_LONGER_OBSERVED
    )


def _without_finding(
    old: Tracked, behavior_id: str, analysis: Analysis, locator: Locator, now: str
) -> Transition:
    """The behaviour exists, and is covered, in doubt, or folded into its unit's finding."""
    assessment = analysis.assessments[behavior_id]
    if assessment.status is Status.UNAVAILABLE:
        return Transition(replace(old, assessable=False), None)
    anchor = analysis.behaviors[behavior_id].anchor
    tracked = replace(
        old,
        behavior_id=behavior_id,
        path=anchor.path,
        line=anchor.line,
        target=_target(behavior_id, locator),
        coverage=assessment.status,
        assessable=True,
    )
    if assessment.status is not Status.COVERED:
        return _still_a_gap(old, replace(tracked, last_seen=now))
    if old.state == FindingState.RESOLVED:
        return Transition(tracked, None)
    by = next((f"{each.eval.name} ({each.eval.span})" for each in assessment.evidence), "an eval")
    return Transition(
        replace(tracked, state=FindingState.RESOLVED, resolved_by=by, last_seen=now), Event.RESOLVED
    )


def _track(finding: Finding, analysis: Analysis, locator: Locator, now: str) -> Tracked:
    behavior = analysis.behaviors[finding.behavior_ids[0]]
    return Tracked(
        key=None,
        finding_id=finding.id,
        behavior_id=behavior.id,
        behavior_type=behavior.type,
        subject=behavior.subject,
        path=finding.span.path,
        line=finding.span.line,
        code=finding.code,
        severity=finding.severity,
        message=finding.message,
        target=_target(behavior.id, locator),
        coverage=analysis.assessments[behavior.id].status,
        first_seen=now,
        last_seen=now,
    )


def _target(behavior_id: str, locator: Locator) -> str:
    (target,) = locator.describe([behavior_id])
    return target.as_json()
