"""What the map says of some behaviours at a glance, and what its filters know of them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evalgap.model import Behavior, Finding, Status
from evalgap_server.reports.html.markup import Markup, chip
from evalgap_server.reports.report import Report
from evalgap_server.wording import count, grade


class Mark(NamedTuple):
    text: str
    kind: str

    @property
    def chip(self) -> Markup:
        return chip(self.text, self.kind)


DECIDED = Mark("decided", "decided")
CHANGED = Mark("changed", "changed")
"""The agents' diff tells of it."""
CHANGES = {
    "regression": Mark("regressed", "worse"),
    "new_gap": Mark("new", "worse"),
    "improvement": Mark("improved", "better"),
    "added_covered": Mark("added", "better"),
}
"""By delta, the most pressing first."""


def severity_mark(finding: Finding) -> Mark:
    return Mark(grade(finding), f"severity {finding.severity}{'' if finding.is_certain else ' unconfirmed'}")


def usage_mark(calls: int) -> Mark:
    return Mark(count(calls, "call"), "usage")


class Standing:
    """How some units or declared behaviours stand, with their outcomes."""

    def __init__(self, report: Report, heads: Sequence[Behavior]) -> None:
        self._report = report
        self._project = project = report.project
        self.heads = heads
        self._ids = [each.id for head in heads for each in (head, *project.outcomes(head.id))]
        self._gaps = [each for each in self._ids if project.analysis.assessments[each].is_gap]
        self._decisions = [project.review.decided.get(each) for each in self._gaps]
        hidden = {
            key for key, it in zip(self._gaps, self._decisions, strict=True) if it and it.classification.hides
        }
        self._open = [each for each in self._ids if each not in hidden]
        self.is_settled = bool(hidden) and len(hidden) == len(self._gaps)
        """Whether decisions hide all its gaps."""
        self.status = _together(map(self._status_of, heads))

    @property
    def pips(self) -> list[Status]:
        """The status of each outcome of one unit, or of each of several."""
        if len(self.heads) > 1:
            return list(map(self._status_of, self.heads))
        return [self._project.analysis.assessments[each].status for each in self._ids[1:]]

    @property
    def findings(self) -> list[Finding]:
        """Those that are open, worst first."""
        found = (self._project.finding_of.get(each) for each in self._open)
        distinct = {each.finding.id: each.finding for each in found if each}
        return sorted(distinct.values(), key=lambda each: (-each.severity.rank, not each.is_certain))

    @property
    def change(self) -> Mark | None:
        changes = self._report.baseline.comparison.changes if self._report.baseline else {}
        deltas = {changes[each].delta.value for each in self._open if each in changes}
        return next((mark for delta, mark in CHANGES.items() if delta in deltas), None)

    def marks(self, with_severity: bool = True) -> Iterator[Mark]:
        yield from map(severity_mark, self.findings[:with_severity])
        yield from filter(None, [self.change])
        if any(self._decisions):
            yield DECIDED
        if len(self.heads) == 1 and (calls := self._project.analysis.usage.get(self.heads[0].id)):
            yield usage_mark(calls)

    def facets(self, *words: object) -> dict[str, object]:
        """The attributes by which an element is searched and filtered."""
        named = (f"{each.subject} {each.symbol} {each.anchor}" for each in self.heads)
        return facets(self.status, self.findings, self.change, *words, *named)

    def _status_of(self, head: Behavior) -> Status:
        """A unit is green only if all its outcomes are."""
        assessments = self._project.analysis.assessments
        if assessments[head.id].is_gap:
            return assessments[head.id].status
        return _together(assessments[each.id].status for each in (head, *self._project.outcomes(head.id)))


def facets(
    status: Status, findings: Sequence[Finding], change: Mark | None, *words: object
) -> dict[str, object]:
    return {
        "data_words": " ".join(map(str, (*words, *(each.id for each in findings)))),
        "data_status": status,
        "data_severity": " ".join(dict.fromkeys(each.severity for each in findings)),
        "data_change": change.kind if change else None,
    }


def _together(statuses: Iterable[Status]) -> Status:
    distinct = set(statuses)
    known = distinct - {Status.UNAVAILABLE}
    if known <= {Status.COVERED}:
        return Status.COVERED if distinct == {Status.COVERED} else Status.UNAVAILABLE
    return known.pop() if len(known) == 1 else Status.PARTIALLY_COVERED
