"""One result of the engine, indexed for the handlers. Never changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from evalgap.model import Analysis, Behavior
from evalgap.review import Review, Reviewed

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Snapshot:
    analysis: Analysis
    review: Review
    texts: Mapping[str, str]
    """The text that was analysed, of each file that holds a behaviour."""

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
