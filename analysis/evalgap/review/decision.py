"""Data types for a user's decision about a finding, and for its entry in the log."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from evalgap.model import Span
from evalgap.review.targets import Target


class Reason(StrEnum):
    ALIAS_OR_WRAPPER = "alias_or_wrapper"
    FIXTURE_INDIRECTION = "fixture_indirection"
    PARAMETRIZED_TEST = "parametrized_test"
    UNSUPPORTED_FRAMEWORK_PATTERN = "unsupported_framework_pattern"
    MATCHER_MISSED_EXISTING_EVAL = "matcher_missed_existing_eval"
    BEHAVIOR_NOT_WORTH_TESTING = "behavior_not_worth_testing"
    DUPLICATE_CONCERN = "duplicate_concern"
    IMPLEMENTATION_DETAIL = "implementation_detail"
    INTENTIONALLY_UNCOVERED = "intentionally_uncovered"
    OTHER = "other"


class Classification(StrEnum):
    ADD_EVAL = "add_eval"
    VALID_LATER = "valid_later"
    ALREADY_COVERED = "already_covered"
    NOT_RELEVANT = "not_relevant"
    SUPPRESSED = "suppressed"

    @property
    def hides(self) -> bool:
        """The others keep the finding, quieter."""
        return self not in (Classification.ADD_EVAL, Classification.VALID_LATER)

    @property
    def label(self) -> str:
        """A phrase that follows "marked as"."""
        return _LABELS[self]

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """The structured reasons that fit it."""
        return _REASONS.get(self, ())


_LABELS = {
    Classification.ADD_EVAL: "needing an eval",
    Classification.VALID_LATER: "valid, for later",
    Classification.ALREADY_COVERED: "already covered",
    Classification.NOT_RELEVANT: "not relevant",
    Classification.SUPPRESSED: "suppressed",
}

_REASONS = {
    Classification.ALREADY_COVERED: (
        Reason.ALIAS_OR_WRAPPER,
        Reason.FIXTURE_INDIRECTION,
        Reason.PARAMETRIZED_TEST,
        Reason.UNSUPPORTED_FRAMEWORK_PATTERN,
        Reason.MATCHER_MISSED_EXISTING_EVAL,
        Reason.OTHER,
    ),
    Classification.NOT_RELEVANT: (
        Reason.BEHAVIOR_NOT_WORTH_TESTING,
        Reason.DUPLICATE_CONCERN,
        Reason.IMPLEMENTATION_DETAIL,
        Reason.INTENTIONALLY_UNCOVERED,
        Reason.OTHER,
    ),
}


@dataclass(frozen=True, slots=True)
class Decision:
    """What holds for a behaviour now."""

    classification: Classification
    reason: Reason | None = None
    note: str = ""
    comment: Span | None = None
    """Set if it is an inline ignore, which only deleting that comment undoes."""
    at: datetime | None = None
    """When it was stored."""

    def __str__(self) -> str:
        what = f"ignored at {self.comment}" if self.comment else f"marked as {self.classification.label}"
        why = "; ".join(filter(None, (self.reason and self.reason.replace("_", " "), self.note)))
        return f"{what} ({why})" if why else what


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One line of the decisions file."""

    at: datetime
    classification: Classification | None
    """None undoes earlier decisions."""
    finding_id: str
    """Only for people who search the file. The targets say what is decided."""
    targets: tuple[Target, ...]
    reason: Reason | None = None
    note: str = ""
    only_latest: bool = False
    """For an undo: the decision before the latest holds again."""

    @property
    def moment(self) -> datetime:
        return self.at.replace(tzinfo=self.at.tzinfo or UTC)

    @property
    def decision(self) -> Decision | None:
        return (
            Decision(self.classification, self.reason, self.note, at=self.moment)
            if self.classification
            else None
        )
