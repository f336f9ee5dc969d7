"""The result for a terminal: the worst findings in full, and the rest counted."""

from collections.abc import Iterator, Sequence

from evalgap.model import Behavior, BehaviorType, Problem, ProblemKind
from evalgap.review import Reviewed
from evalgap.usage import how_often
from evalgap_server.project import Project
from evalgap_server.reports import agent_text, baseline_text
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import COLOURS, Styler
from evalgap_server.wording import (
    STATUS_LABELS,
    behavior_phrase,
    count,
    evidence_phrase,
    grade,
    more_gaps,
    sentence,
    short_id,
)

_PROBLEMS_LISTED = 5
_EVALS_LISTED = 5
_DIFF_LINES = 8
_DIFF_COLOURS = {"-": "red", "+": "green"}


def render(report: Report, styler: Styler, limit: int | None) -> str:
    return "\n".join(_lines(report, styler, limit))


def _lines(report: Report, styler: Styler, limit: int | None) -> Iterator[str]:
    if report.baseline:
        yield from _agents_diff(report, styler, limit)
    # A finding that the user has already weighed gives way to one that is unseen.
    featured = sorted(
        report.featured, key=lambda each: (each.decision is not None, -each.finding.severity.rank)
    )
    for each in featured[:limit]:
        yield from card(report, each, styler)
        yield ""
    if limit is not None and len(featured) > limit:
        yield styler(
            f"... and {more_gaps(each.finding for each in featured[limit:])}. --all lists them.", "dim"
        )
        yield ""
    for heading, rows in baseline_text.sections(report).items():
        yield styler(heading, "bold")
        yield from _limited(
            [f"  {styler.place(place)}  {styler(phrase)}" for place, phrase in rows], limit, styler
        )
        yield ""
    if unread := [
        each for each in report.problems if each.kind in (ProblemKind.UNREADABLE, ProblemKind.SETTING)
    ]:
        yield styler("Problems" if report.project.analysis.complete else "The scan is incomplete", "bold")
        yield from problem_lines(unread, styler, None if limit is None else _PROBLEMS_LISTED)
        yield ""
    yield from map(styler, report.summary)
    if report.unconfirmed and not report.baseline:
        yield styler("`evalgap findings --unconfirmed` gives each doubt, and what would settle it.", "dim")
    if unfollowed := len(report.problems) - len(unread):
        yield styler(f"{count(unfollowed, 'place')} could not be followed; `evalgap doctor` lists them.")
    if report.baseline:
        yield styler(baseline_text.headline(report), "bold")
        yield from map(styler, agent_text.what_to_run(report))
    if report.notice:
        yield styler(report.notice, "yellow")
    if report.gate:
        yield styler(report.gate.message, "bold red" if report.gate.exit_code else "bold green")
    elif gaps := [each for each, _ in featured if not report.needs_baseline(each)]:
        first = short_id(gaps[0].id)
        yield styler(
            f"Next: `evalgap suggest {first}` drafts an eval; `evalgap review` goes through them all.", "dim"
        )


def _agents_diff(report: Report, styler: Styler, limit: int | None) -> Iterator[str]:
    entries = [agent_text.abridged(each, limit and _DIFF_LINES) for each in agent_text.entries(report)]
    yield styler("What changed", "bold") if entries else styler(agent_text.no_entries(report))
    for each in entries:
        yield f"  {styler.place(each.place)}  {styler(f'{each.who}: {each.what}')}"
        yield from (f"      {styler(line, _DIFF_COLOURS[line[0]])}" for line in each.diff)
    if agent_text.shows_holes(entries):
        yield f"  {styler(agent_text.HOLES, 'dim')}"
    yield ""


def card(report: Report, reviewed: Reviewed, styler: Styler) -> Iterator[str]:
    finding, project = reviewed.finding, report.project
    main = project.main_behavior(finding)
    yield heading(reviewed, styler)
    yield f"  {styler(finding.message, '' if _is_quiet(reviewed) else 'bold')}"
    if why := baseline_text.about(report, finding):
        yield f"  {styler(why, 'magenta')}"
    lines = project.excerpt(main.anchor, 1) if main.is_invocation else project.context(main, 2, before=1)
    yield from styler.source(lines, finding.span.line)
    yield from _advice(reviewed, styler, closest=1)


def _is_quiet(reviewed: Reviewed) -> bool:
    return reviewed.decision is not None or not reviewed.finding.is_certain


def heading(reviewed: Reviewed, styler: Styler) -> str:
    finding = reviewed.finding
    severity = styler(grade(finding), "dim" if _is_quiet(reviewed) else COLOURS[finding.severity])
    label = styler(f"{finding.code}  {short_id(finding.id)}", "dim")
    return f"{severity}  {styler.place(finding.span)}  {label}"


def explanation(project: Project, behavior: Behavior, styler: Styler) -> Iterator[str]:
    """Everything known about one behaviour, whether or not it is a gap."""
    reviewed = project.finding_of.get(behavior.id)
    if reviewed:
        yield heading(reviewed, styler)
        yield f"  {styler(reviewed.finding.message, 'bold')}"
    else:
        yield f"{styler.place(behavior.anchor)}  {styler(behavior_phrase(behavior), 'bold')}"
    yield from styler.source(project.context(behavior, 30, before=4), behavior.anchor.line)
    for each in (behavior, *project.outcomes(behavior.id)):
        assessment = project.analysis.assessments[each.id]
        yield from verdict(project, each, styler, _EVALS_LISTED if each is behavior else 1)
        if each is behavior:
            said = any(evidence.note in assessment.reason for evidence in assessment.evidence)
            said |= behavior.type is BehaviorType.LOSS  # Its reason is its finding's message.
            reason = "" if said else f"{sentence(assessment.reason)} "
            if assessment.verified_by:
                reason += f"{assessment.verified_by} "
            yield f"      {styler(f'{reason}Confidence is {assessment.confidence}.')}"
    if reviewed:
        yield from _advice(
            reviewed, styler, closest=0 if project.analysis.assessments[behavior.id].evidence else 3
        )


def verdict(project: Project, behavior: Behavior, styler: Styler, evals: int | None) -> Iterator[str]:
    assessment = project.analysis.assessments[behavior.id]
    status = styler(STATUS_LABELS[assessment.status], COLOURS[assessment.status])
    yield f"  {status}: {styler(behavior_phrase(behavior))}  {styler.place(behavior.anchor)}"
    if use := how_often(project.analysis, [behavior.id]):
        yield f"      {use}"
    details = [evidence_phrase(each) for each in assessment.evidence]
    details += map(str, assessment.doubts)
    yield from _limited([f"      {styler(each, 'dim')}" for each in details], evals, styler, indent=6)


def problem_lines(problems: Sequence[Problem], styler: Styler, limit: int | None) -> Iterator[str]:
    return _limited([f"  {styler.place(p.place)}  {styler(p.message)}" for p in problems], limit, styler)


def _advice(reviewed: Reviewed, styler: Styler, closest: int) -> Iterator[str]:
    finding = reviewed.finding
    rows = [("Closest", evidence_phrase(each, finding.message)) for each in finding.closest[:closest]]
    rows += [("Stakes", finding.stakes), ("To close", finding.advice)]
    rows += [("Decision", str(reviewed.decision))] if reviewed.decision else []
    yield from (f"  {styler(f'{label}:', 'dim')} {styler(text)}" for label, text in rows if text)


def _limited(lines: Sequence[str], limit: int | None, styler: Styler, indent: int = 2) -> Iterator[str]:
    yield from lines[:limit]
    if limit is not None and len(lines) > limit:
        yield " " * indent + styler(f"... and {len(lines) - limit:,} more", "dim")
