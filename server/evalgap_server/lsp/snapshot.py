"""One result of the engine, indexed for the handlers. Never changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from evalgap.model import Analysis, Behavior, Finding, Status
from evalgap.review import Review, Reviewed

T = TypeVar("T")

_BLANK = re.compile(r"""TODO: (?<=["']TODO: ).*""")


@dataclass(frozen=True, eq=False)
class Snapshot:
    analysis: Analysis
    review: Review
    texts: Mapping[str, str]
    """The text that was analysed, of each file that holds a behaviour."""
    eval_texts: Mapping[str, str]
    """Likewise of each file that may hold an eval."""

    def with_covered_in(self, early: Analysis) -> "Snapshot":
        """A gap may close before all evals are read. No other verdict is certain by then."""
        old = self.analysis
        covered = {
            key: each
            for key, each in early.assessments.items()
            if each.status is Status.COVERED and key in old.assessments
        }

        def still_open(gaps: Iterable[Reviewed]) -> tuple[Reviewed, ...]:
            return tuple(each for each in gaps if each.finding.behavior_ids[0] not in covered)

        review = replace(
            self.review, shown=still_open(self.review.shown), unconfirmed=still_open(self.review.unconfirmed)
        )
        analysis = replace(old, assessments={**old.assessments, **covered}, is_early=True)
        return replace(self, analysis=analysis, review=review)

    def blanks_near(self, finding: Finding) -> tuple[str, ...]:
        """What inserted evals leave for the user to fill in, in the files that name a gap's subject."""
        held = [self.analysis.behaviors[each] for each in finding.behavior_ids]
        names = {name for each in held for name in (each.subject, each.symbol, each.action) if name}
        return tuple(
            blank
            for path, blanks in self._blanks.items()
            if any(name in path or name in self.eval_texts[path] for name in names)
            for blank in blanks
        )

    @cached_property
    def _blanks(self) -> Mapping[str, list[str]]:
        return {path: found for path, text in self.eval_texts.items() if (found := _BLANK.findall(text))}

    def rank_on(self, behavior: Behavior) -> int:
        """The place of its gap among the open ones, worst first. One that has none comes last."""
        return self._ranks.get(behavior.id, len(self._ranks))

    @cached_property
    def _ranks(self) -> Mapping[str, int]:
        gaps = [each.finding for each in (*self.review.shown, *self.review.unconfirmed)]
        gaps.sort(key=lambda each: -each.severity.rank)
        return {each.behavior_ids[0]: rank for rank, each in enumerate(gaps)}

    @cached_property
    def shown(self) -> Mapping[str, list[Reviewed]]:
        """The open findings, then the high unconfirmed gaps, by path and worst first."""
        prominent = (each for each in self.review.unconfirmed if each.finding.is_prominent)
        return _grouped((*self.review.shown, *prominent), lambda each: each.finding.span.path)

    @cached_property
    def unshown(self) -> Mapping[str, list[Reviewed]]:
        """The gaps that have no diagnostic, by path."""
        minor = (each for each in self.review.unconfirmed if not each.finding.is_prominent)
        return _grouped((*minor, *self.review.hidden), lambda each: each.finding.span.path)

    @cached_property
    def behaviors(self) -> Mapping[str, list[Behavior]]:
        """By path."""
        return _grouped(self.analysis.behaviors.values(), lambda each: each.anchor.path)

    @cached_property
    def outcomes(self) -> Mapping[str, list[Behavior]]:
        """By unit id."""
        outcomes = (each for each in self.analysis.behaviors.values() if not each.is_invocation)
        return _grouped(outcomes, lambda each: each.unit_id or "")

    @cached_property
    def findings(self) -> Mapping[str, Reviewed]:
        """Shown or not, by id."""
        return {each.finding.id: each for each in self.review.everything}

    @cached_property
    def finding_on(self) -> Mapping[str, Reviewed]:
        """By the id of its main behaviour."""
        return {each.finding.behavior_ids[0]: each for each in self.findings.values()}


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
