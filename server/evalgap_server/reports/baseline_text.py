"""Puts a comparison with the baseline into words, for every format that people read."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalgap.model import Finding
from evalgap_server.reports.report import Report
from evalgap_server.wording import STATUS_LABELS, behavior_phrase, count

if TYPE_CHECKING:
    from evalgap.changes import Change

DECISIONS = "New decisions"


def headline(report: Report) -> str:
    assert report.baseline
    found = Counter(report.news(each.finding)[0].delta.value for each in report.featured)
    changed = Counter(each.delta.value for each in report.changes)
    parts = [count(found["new_gap"], "new gap"), count(found["regression"], "regression")]
    others = {
        "improvement": "improved",
        "added_covered": "added with evals",
        "removed": "removed",
        "uncertain": "not comparable",
    }
    parts += [
        f"{count(changed[delta], 'behaviour')} {what}" for delta, what in others.items() if changed[delta]
    ]
    name, commit = report.baseline.name, report.baseline.commit
    since = commit[:8] if name == commit else f"{name} ({commit[:8]})"
    return f"Since {since}: {', '.join(parts)}."


def about(report: Report, finding: Finding) -> str | None:
    """Why a finding is news."""
    news = report.news(finding)
    if not news:
        return None
    first = news[0]
    if first.risen:
        return f"Regression: the stakes rose, since {first.risen.value} now."
    if first.before is None:
        if first.delta == "regression":
            return "Regression."
        if first.behavior.id == finding.behavior_ids[0]:
            return "New gap."
        return f"New gap: {'; '.join(each.behavior.description for each in news)}."
    by = "".join(f" by {each.eval.name} ({each.eval.span.path})" for each in first.lost[:1])
    return f"Regression: it was {STATUS_LABELS[first.before]}{by}."


def sections(report: Report) -> dict[str, list[tuple[str, str]]]:
    """What changed besides the findings that are news, as places and phrases under headings."""
    found = report.project.finding_of

    def listed(*deltas: str, unless_found: bool = False) -> list[tuple[str, str]]:
        return [
            (str(each.behavior.anchor), _change_phrase(each))
            for each in report.changes
            if each.delta in deltas and not (unless_found and each.behavior.id in found)
        ]

    every = {
        DECISIONS: list(_new_decisions(report)),
        "Lost evidence, with no finding": listed("regression", unless_found=True),
        "Improvements": listed("improvement"),
        "Not comparable": listed("uncertain"),
    }
    return {heading: rows for heading, rows in every.items() if rows}


def _new_decisions(report: Report) -> Iterator[tuple[str, str]]:
    for place, subject, decision in report.new_decisions:
        what = f"ignored by a comment ({decision.note})" if decision.comment else decision
        yield str(place), f"{subject} is {what}"


def _change_phrase(change: "Change") -> str:
    before, after = (
        STATUS_LABELS[status] if status else "absent" for status in (change.before, change.after)
    )
    return f"{behavior_phrase(change.behavior)}: was {before}, now {after}"
