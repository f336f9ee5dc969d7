"""Metrics of how true and useful the findings have been. The formulas and names are Skout Scan's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalgap.model import Confidence
from evalgap.review.decision import Classification, Decision
from evalgap.review.history import Past
from evalgap.review.lifecycle import Event, Tracked


class RecordedFinding(NamedTuple):
    """One recorded finding, with all that the formulas ask about it."""

    tracked: Tracked
    decision: Decision | None
    resolved: bool
    """Whether it ever was."""
    confirmed: bool
    rescanned: bool
    """Whether a complete scan followed the one that found it."""

    def is_(self, *classifications: Classification) -> bool:
        return self.decision is not None and self.decision.classification in classifications

    @property
    def valid(self) -> bool:
        return self.is_(Classification.ADD_EVAL, Classification.VALID_LATER)

    @property
    def reviewed(self) -> bool:
        """Suppressing with no reason says nothing about whether the finding is true."""
        if self.decision is None or not self.tracked.assessable:
            return False
        return bool(self.decision.note) or not self.is_(Classification.SUPPRESSED)


@dataclass(frozen=True, slots=True)
class Cohort:
    description: str
    eligible_finding_ids: list[str]
    excluded_finding_count: int


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    numerator: int
    denominator: int
    rate: float | None
    explanation: str
    cohort: Cohort


@dataclass(frozen=True, slots=True)
class Breakdown:
    dimension: str
    value: str
    total: int
    reviewed: int
    valid_gap: int
    add_eval: int
    already_covered: int
    not_relevant: int
    suppressed: int
    observed_resolution: int
    confirmed_impact: int


@dataclass(frozen=True, slots=True)
class Criterion:
    name: str
    current: str
    target: str
    status: str
    explanation: str


_Test = Callable[[RecordedFinding], bool]

_REVIEWED: tuple[str, _Test] = "Assessable findings with a decision", lambda each: each.reviewed
_RESCANNED: tuple[str, _Test] = (
    "Assessable findings that a later complete scan saw",
    lambda each: each.rescanned and bool(each.tracked.assessable),
)
# Every finding has high confidence, so the reviewed ones are also the high-confidence reviewed ones.
_FORMULAS: dict[str, tuple[str, _Test, tuple[str, _Test]]] = {
    "valid_gap_rate": ("Marked add_eval or valid_later.", lambda each: each.valid, _REVIEWED),
    "intent_to_act_rate": ("Marked add_eval.", lambda each: each.is_(Classification.ADD_EVAL), _REVIEWED),
    "observed_resolution_rate": ("Resolved at some time.", lambda each: each.resolved, _RESCANNED),
    "confirmed_impact_rate": ("Their impact was confirmed.", lambda each: each.confirmed, _REVIEWED),
    "false_positive_rate": (
        "Marked already_covered.",
        lambda each: each.is_(Classification.ALREADY_COVERED),
        _REVIEWED,
    ),
    "resolved_by_test_rate": ("Resolved by an eval.", lambda each: each.resolved, _RESCANNED),
}

_DIMENSIONS: dict[str, Callable[[RecordedFinding], str | None]] = {
    "behavior_type": lambda each: each.tracked.behavior_type,
    "source_file": lambda each: each.tracked.path,
    "confidence": lambda _: Confidence.HIGH,
    "coverage_status": lambda each: each.tracked.coverage,
    "rejection_reason": lambda each: each.decision.reason if each.decision else None,
}


def recorded_findings(past: Past, decided: Mapping[str, Decision]) -> list[RecordedFinding]:
    happened = {(each.finding, each.event) for each in past.events}
    last_complete = max((scan.at for scan in past.scans if scan.complete), default="")
    return [
        RecordedFinding(
            tracked,
            decided.get(tracked.behavior_id),
            resolved=(tracked.key, Event.RESOLVED) in happened,
            confirmed=(tracked.key, Event.IMPACT_CONFIRMED) in happened,
            rescanned=last_complete > tracked.first_seen,
        )
        for tracked in past.findings
    ]


def rates(every: Sequence[RecordedFinding]) -> Iterator[Metric]:
    for name, (explanation, counts, (description, eligible)) in _FORMULAS.items():
        members = list(filter(eligible, every))
        hits = sum(map(counts, members))
        cohort = Cohort(description, sorted(c.tracked.finding_id for c in members), len(every) - len(members))
        yield Metric(name, hits, len(members), hits / len(members) if members else None, explanation, cohort)


def breakdowns(every: Sequence[RecordedFinding]) -> Iterator[Breakdown]:
    for dimension, value_of in _DIMENSIONS.items():
        groups = defaultdict(list)
        for each in every:
            if value := value_of(each):
                groups[value].append(each)
        for value, group in sorted(groups.items()):
            yield Breakdown(
                dimension,
                value,
                total=len(group),
                reviewed=sum(each.decision is not None for each in group),
                valid_gap=sum(each.valid for each in group),
                add_eval=sum(each.is_(Classification.ADD_EVAL) for each in group),
                already_covered=sum(each.is_(Classification.ALREADY_COVERED) for each in group),
                not_relevant=sum(each.is_(Classification.NOT_RELEVANT) for each in group),
                suppressed=sum(each.is_(Classification.SUPPRESSED) for each in group),
                observed_resolution=sum(each.resolved for each in group),
                confirmed_impact=sum(each.confirmed for each in group),
            )


def criteria(every: Sequence[RecordedFinding], scans: int) -> Iterator[Criterion]:
    rate = {metric.name: metric.rate for metric in rates(every)}

    def by_rate(name: str, metric: str, target: str, meets: Callable[[float], bool]) -> Criterion:
        value = rate[metric]
        status = _status(is_met=value is not None and meets(value), has_data=value is not None)
        return Criterion(name, percentage(value), target, status, f"The {metric}.")

    def by_count(name: str, value: int, least: int, explanation: str) -> Criterion:
        status = _status(is_met=value >= least, has_data=scans > 0)
        return Criterion(name, str(value), f"{least}+", status, explanation)

    examples = sum(each.resolved and each.confirmed for each in every)
    yield by_count("repositories_evaluated", min(scans, 1), 20, "A history covers one repository.")
    yield by_rate("valid_high_confidence_findings", "valid_gap_rate", "70%+", lambda value: value >= 0.7)
    yield by_rate("confirmed_impact", "confirmed_impact_rate", "30%+", lambda value: value >= 0.3)
    yield by_rate("false_positive_rate", "false_positive_rate", "<25%", lambda value: value < 0.25)
    yield by_count("repeat_scan_evidence", scans, 2, "Recorded scans.")
    yield by_count("resolution_impact_examples", examples, 1, "Findings both resolved and confirmed.")


def _status(is_met: bool, has_data: bool) -> str:
    if is_met:
        return "pass"
    return "not_yet" if has_data else "not_enough_data"


def percentage(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
