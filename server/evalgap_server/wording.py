"""Phrases that all front ends and report formats share."""

import re
from collections.abc import Iterable, Mapping

from evalgap.model import Behavior, Evidence, Finding, Severity, Status

STATUS_LABELS = {
    Status.COVERED: "covered",
    Status.PARTIALLY_COVERED: "partially covered",
    Status.POTENTIALLY_UNCOVERED: "potentially uncovered",
    Status.UNAVAILABLE: "unavailable",
}

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CI_COMMANDS = re.compile(r"(?<=##)\[|(?<=^:):|(?<=\s:):(?=[\w-]+( |::))")


def visible(text: str) -> str:
    """Text on one line, with its control characters and direction overrides spelled out."""
    if text.isprintable():
        return text  # Most text, and the pattern is slow.
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.expandtabs(4))


def plain(text: str) -> str:
    """Text from the scanned repository, on one line and unable to steer a terminal or a CI log."""
    if "::" in text or "##[" in text:
        text = _CI_COMMANDS.sub(r"\\\g<0>", text)
    return visible(text)


def short_id(full: str) -> str:
    return full.rpartition("_")[2][:8]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def more_gaps(gaps: Iterable[Finding]) -> str:
    """For those that a list leaves out. An unconfirmed gap is no finding."""
    certain = [each.is_certain for each in gaps]
    return count(len(certain), "more finding" if all(certain) else "more gap")


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {label}" for label, number in counts.items() if number)


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def loudness(finding: Finding) -> Severity:
    """The severity to show it at, where nothing but a level can say that it is unconfirmed."""
    if finding.is_certain:
        return finding.severity
    return Severity.MEDIUM if finding.severity is Severity.HIGH else Severity.LOW


def grade(finding: Finding) -> str:
    return finding.severity if finding.is_certain else f"{finding.severity}, unconfirmed"


def behavior_phrase(behavior: Behavior) -> str:
    return f"{behavior.subject} {behavior.description}"


def evidence_phrase(evidence: Evidence, after: str = "") -> str:
    """It does not repeat a note that the text before it has."""
    named = f"{evidence.eval.name} ({evidence.eval.span})"
    return named if evidence.note in after else f"{named} {evidence.note}"
