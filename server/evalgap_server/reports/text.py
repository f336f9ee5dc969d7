"""The result for a terminal: the worst findings in full, and the rest counted."""

from collections.abc import Iterator, Sequence

from evalgap.model import Behavior, Problem, ProblemKind
from evalgap.review import Reviewed
from evalgap_server.reports import news
from evalgap_server.reports.project import Project
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import COLOURS, Pen
from evalgap_server.reports.wording import (
    STATUS_LABELS,
    behavior_phrase,
    count,
    evidence_phrase,
    grade,
    sentence,
    short_id,
)

_PROBLEMS_LISTED = 5
_EVALS_LISTED = 5


def render(report: Report, pen: Pen, limit: int | None) -> str:
    return "\n".join(_lines(report, pen, limit))


def _lines(report: Report, pen: Pen, limit: int | None) -> Iterator[str]:
    # A finding that the user has already weighed gives way to one that is unseen.
    featured = sorted(
        report.featured, key=lambda each: (each.decision is not None, -each.finding.severity.rank)
    )
    for each in featured[:limit]:
        yield from card(report, each, pen)
        yield ""
    if limit is not None and len(featured) > limit:
        yield pen(f"... and {count(len(featured) - limit, 'more finding')}. --all lists them.", "dim")
        yield ""
    for heading, rows in news.sections(report).items():
        yield pen(heading, "bold")
        yield from _limited([f"  {pen.place(place)}  {pen(phrase)}" for place, phrase in rows], limit, pen)
        yield ""
    if unread := [each for each in report.problems if each.kind is ProblemKind.UNREADABLE]:
        yield pen("Problems" if report.project.analysis.complete else "The scan is incomplete", "bold")
        yield from problem_lines(unread, pen, None if limit is None else _PROBLEMS_LISTED)
        yield ""
    yield from map(pen, report.summary)
    if report.unconfirmed and not report.baseline:
        yield pen("`evalgap findings --unconfirmed` gives each doubt, and what would settle it.", "dim")
    if unfollowed := len(report.problems) - len(unread):
        yield pen(f"{count(unfollowed, 'place')} could not be followed; `evalgap doctor` lists them.")
    if report.baseline:
        yield pen(news.headline(report), "bold")
    if report.notice:
        yield pen(report.notice, "yellow")
    if report.gate:
        yield pen(report.gate.message, "bold red" if report.gate.exit_code else "bold green")
    elif featured:
        first = short_id(featured[0].finding.id)
        yield pen(
            f"Next: `evalgap suggest {first}` drafts an eval; `evalgap review` goes through them all.", "dim"
        )


def card(report: Report, reviewed: Reviewed, pen: Pen) -> Iterator[str]:
    finding, project = reviewed.finding, report.project
    main = project.main_behavior(finding)
    yield heading(reviewed, pen)
    yield f"  {pen(finding.message, '' if _is_quiet(reviewed) else 'bold')}"
    if why := news.about(report, finding):
        yield f"  {pen(why, 'magenta')}"
    lines = project.excerpt(main.anchor, 1) if main.is_invocation else project.context(main, 2, before=1)
    yield from pen.source(lines, finding.span.line)
    yield from _advice(reviewed, pen, closest=1)


def _is_quiet(reviewed: Reviewed) -> bool:
    return reviewed.decision is not None or not reviewed.finding.is_certain


def heading(reviewed: Reviewed, pen: Pen) -> str:
    finding = reviewed.finding
    severity = pen(grade(finding), "dim" if _is_quiet(reviewed) else COLOURS[finding.severity])
    return f"{severity}  {pen.place(finding.span)}  {pen(f'{finding.code}  {short_id(finding.id)}', 'dim')}"


def explanation(project: Project, behavior: Behavior, pen: Pen) -> Iterator[str]:
    """Everything known about one behaviour, whether or not it is a gap."""
    reviewed = project.finding_of.get(behavior.id)
    if reviewed:
        yield heading(reviewed, pen)
        yield f"  {pen(reviewed.finding.message, 'bold')}"
    else:
        yield f"{pen.place(behavior.anchor)}  {pen(behavior_phrase(behavior), 'bold')}"
    yield from pen.source(project.context(behavior, 30, before=4), behavior.anchor.line)
    for each in (behavior, *project.outcomes(behavior.id)):
        assessment = project.analysis.assessments[each.id]
        yield from verdict(project, each, pen, _EVALS_LISTED if each is behavior else 1)
        if each is behavior:
            said = any(evidence.note in assessment.reason for evidence in assessment.evidence)
            reason = "" if said else f"{sentence(assessment.reason)} "
            if assessment.verified_by:
                reason += f"{assessment.verified_by} "
            yield f"      {pen(f'{reason}Confidence is {assessment.confidence}.')}"
    if reviewed:
        yield from _advice(
            reviewed, pen, closest=0 if project.analysis.assessments[behavior.id].evidence else 3
        )


def verdict(project: Project, behavior: Behavior, pen: Pen, evals: int | None) -> Iterator[str]:
    assessment = project.analysis.assessments[behavior.id]
    status = pen(STATUS_LABELS[assessment.status], COLOURS[assessment.status])
    yield f"  {status}: {pen(behavior_phrase(behavior))}  {pen.place(behavior.anchor)}"
    details = [evidence_phrase(each) for each in assessment.evidence]
    details += [f"{each.path}:{each.line}: {each.message}" for each in assessment.doubts]
    yield from _limited([f"      {pen(each, 'dim')}" for each in details], evals, pen, indent=6)


def problem_lines(problems: Sequence[Problem], pen: Pen, limit: int | None) -> Iterator[str]:
    return _limited([f"  {pen.place(f'{p.path}:{p.line}')}  {pen(p.message)}" for p in problems], limit, pen)


def _advice(reviewed: Reviewed, pen: Pen, closest: int) -> Iterator[str]:
    finding = reviewed.finding
    rows = [("Closest", evidence_phrase(each, finding.message)) for each in finding.closest[:closest]]
    rows += [("Stakes", finding.stakes), ("To close", finding.advice)]
    rows += [("Decision", str(reviewed.decision))] if reviewed.decision else []
    yield from (f"  {pen(f'{label}:', 'dim')} {pen(text)}" for label, text in rows if text)


def _limited(lines: Sequence[str], limit: int | None, pen: Pen, indent: int = 2) -> Iterator[str]:
    yield from lines[:limit]
    if limit is not None and len(lines) > limit:
        yield " " * indent + pen(f"... and {len(lines) - limit:,} more", "dim")
