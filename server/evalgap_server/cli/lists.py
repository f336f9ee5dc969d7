"""`evalgap findings`, `behaviors` and `scopes`. They read the tree as it is now, and write nothing."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from evalgap.model import EvalgapError, Severity
from evalgap.review import Decision, Reviewed
from evalgap.review.history import timestamp
from evalgap.review.lifecycle import FindingState, Tracked, advance
from evalgap_server.cli.console import complain, emit, styler_for
from evalgap_server.cli.opening import least_severity, open_report
from evalgap_server.project import selector
from evalgap_server.reports import as_json, text
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import COLOURS, Styler
from evalgap_server.wording import count, short_id


class _Row(NamedTuple):
    tracked: Tracked
    decision: Decision | None
    present: Reviewed | None
    """None if only the history knows it."""

    @property
    def reopened(self) -> bool:
        return self.tracked.state == FindingState.OPEN and self.tracked.reopened


def findings(options: Namespace) -> None:
    report = open_report(options)
    if options.unconfirmed:
        _list_unconfirmed(report, options)
        return
    every = list(_rows(report))
    rows = [row for row in every if _wanted(row, options)]
    if options.json:
        emit(as_json.dumps({"schema_version": 1, "findings": [_row_json(report, row) for row in rows]}))
        return
    styler = styler_for(report.project.root)
    lines = []
    for row in rows:
        detailed = options.details and row.present
        lines += [*text.card(report, detailed, styler), ""] if detailed else [_row_line(row, styler)]
    others = f"; --all lists {len(every):,}" if len(every) > len(rows) else ""
    emit(*lines, styler(f"{count(len(rows), 'finding')}{others}.", "dim"), *_notice(report, styler))


def _list_unconfirmed(report: Report, options: Namespace) -> None:
    least = least_severity(options).rank
    gaps = [
        each
        for each in report.unconfirmed
        if each.finding.severity.rank >= least and options.code in (None, each.finding.code)
    ]
    if options.json:
        emit(
            as_json.dumps(
                {"schema_version": 1, "unconfirmed": [as_json.finding(report, each) for each in gaps]}
            )
        )
        return
    styler = styler_for(report.project.root)
    cards = (line for each in gaps for line in (*text.card(report, each, styler), ""))
    emit(*cards, styler(f"{count(len(gaps), 'unconfirmed gap')}.", "dim"), *_notice(report, styler))


def behaviors(options: Namespace) -> None:
    report = open_report(options)
    project = report.project
    assessments = project.analysis.assessments
    listed = [b for b in report.behaviors.values() if options.status in (None, assessments[b.id].status)]
    if options.json:
        emit(
            as_json.dumps({"schema_version": 1, "behaviors": [as_json.behavior(project, b) for b in listed]})
        )
        return
    styler = styler_for(project.root)
    lines, path = [], None
    for behavior in listed:
        if behavior.span.path != path:
            path = behavior.span.path
            lines.append(styler(path, "bold"))
        lines += text.verdict(project, behavior, styler, evals=3)
    emit(*lines, styler(report.summary[0], "dim"), *_notice(report, styler))


def scopes(options: Namespace) -> None:
    report = open_report(options)
    if options.json:
        emit(as_json.dumps({"schema_version": 1, "scopes": [as_json.agent(each) for each in report.agents]}))
        return
    if not report.agents:
        emit("No agent or graph was recognised. `evalgap doctor` says what was seen.")
        return
    shown = {held: each.finding.id for each in report.shown for held in each.finding.behavior_ids}
    selectors = Counter(map(selector, report.project.analysis.agents))
    rows = [("Name", "Kind", "Behaviours", "Findings", "Scope")]
    for agent in report.agents:
        name = selector(agent) if selectors[selector(agent)] == 1 else str(agent.span)
        gaps = {shown[each] for each in agent.behavior_ids if each in shown}
        kind = f"{agent.framework} {agent.kind}"
        rows.append((agent.name, kind, str(len(agent.behavior_ids)), str(len(gaps)), name))
    emit(*styler_for(report.project.root).table(rows))


def _rows(report: Report) -> Iterator[_Row]:
    """Present findings, worst first; then those that only the history knows."""
    project = report.project
    try:
        known = project.state.history.read().findings
    except EvalgapError as error:
        complain(f"Closed findings are left out. {error}")
        known = ()
    # Decisions may have parted a finding that the analysis has as one.
    parted = tuple(each.finding for each in project.review.everything if each.finding.is_certain)
    steps = advance(known, replace(project.analysis, findings=parted), timestamp())
    tracked = {step.tracked.behavior_id: step.tracked for step in steps}
    certain = [each for each in (*report.shown, *report.hidden) if each.finding.is_certain]
    for each in certain:
        # An incomplete scan reopens nothing in the history, but what it finds is open all the same.
        now = replace(
            tracked[each.finding.behavior_ids[0]], state=FindingState.OPEN, finding_id=each.finding.id
        )
        yield _Row(now, each.decision, each)
    present = {held for each in certain for held in each.finding.behavior_ids}
    for key, old in tracked.items():
        within = key in report.behaviors or (not report.scope and report.includes(old.path))
        if within and key not in present:
            yield _Row(old, project.review.decided.get(key), None)


def _wanted(row: _Row, options: Namespace) -> bool:
    classification = row.decision.classification if row.decision else None
    state = options.state or ("all" if options.all else FindingState.OPEN)
    hidden = classification is not None and classification.hides
    wants_unshown = options.all or options.state or options.classification
    if not wants_unshown and (hidden or not row.present):
        return False
    return (
        (state in ("all", row.tracked.state) or (state == "reopened" and bool(row.reopened)))
        and options.classification in (None, classification or "none")
        and options.code in (None, row.tracked.code)
        and Severity(row.tracked.severity).rank >= least_severity(options).rank
    )


def _row_line(row: _Row, styler: Styler) -> str:
    tracked = row.tracked
    notes = [str(row.decision)] if row.decision else []
    if tracked.state == FindingState.RESOLVED:
        notes.append(f"resolved by {tracked.resolved_by}")
    elif tracked.state == FindingState.NO_LONGER_OBSERVED:
        notes.append("no longer observed")
    elif not row.present:
        notes.append("still open, but this scan is not sure of it")
    elif row.reopened:
        notes.append("reopened")
    quiet = row.decision or not row.present
    cells = (
        styler(short_id(tracked.finding_id), "dim"),
        styler(f"{tracked.severity:<6}", "dim" if quiet else COLOURS[tracked.severity]),
        styler.place(f"{tracked.path}:{tracked.line}"),
        styler(row.present.finding.message if row.present else tracked.message),
        *(styler(f"[{note}]", "magenta") for note in notes),
    )
    return "  ".join(cells)


def _row_json(report: Report, row: _Row) -> dict[str, object]:
    tracked = row.tracked
    remembered = {
        "id": tracked.finding_id,
        "behavior_ids": [tracked.behavior_id],
        **{
            name: getattr(tracked, name)
            for name in ("severity", "message", "path", "line", "code", "subject")
        },
        "decision": as_json.decision(row.decision),
    }
    return (vars(as_json.finding(report, row.present)) if row.present else remembered) | {
        "state": tracked.state,
        "reopened": bool(row.reopened),
        "resolved_by": tracked.resolved_by if tracked.state == FindingState.RESOLVED else None,
        "assessment_available": bool(tracked.assessable),
        "first_seen": tracked.first_seen if tracked.key else None,
    }


def _notice(report: Report, styler: Styler) -> list[str]:
    notices = [report.notice] if report.notice else []
    if not report.project.analysis.complete:
        notices.append("The scan is incomplete. `evalgap doctor` says why.")
    return [styler(each, "yellow") for each in notices]
