"""The result as JSON, in the shapes of `shapes`."""

import json
from typing import TYPE_CHECKING

from evalgap import __version__
from evalgap.model import Agent, Behavior, Doubt, Evidence, Problem
from evalgap.review import Decision, Reviewed
from evalgap_server.reports import shapes
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.project import Project, selector
from evalgap_server.reports.report import Report

if TYPE_CHECKING:
    from evalgap.changes import Change, ToolChange
    from evalgap.suggestions import Suggestion

_encode = json.JSONEncoder(default=vars).encode


def render(report: Report) -> str:
    project, analysis, gate = report.project, report.project.analysis, report.gate
    whole = shapes.ScanReport(
        schema_version=1,
        evalgap_version=__version__,
        inputs_digest=inputs_digest(report),
        complete=analysis.complete,
        summary=summary(report),
        gate=shapes.Gate(report.fail_on, *gate) if gate and report.fail_on else None,
        findings=[finding(report, each) for each in report.shown],
        unconfirmed=[finding(report, each) for each in report.unconfirmed],
        hidden_findings=[finding(report, each) for each in report.hidden],
        behaviors=[behavior(project, each) for each in report.behaviors.values()],
        agents=[agent(each) for each in report.agents],
        problems=[problem(each) for each in report.problems],
        baseline=baseline(report),
    )
    return dumps(vars(whole))


def dumps(members: dict[str, object]) -> str:
    """One line for each item of a list: easy to grep and diff, and far quicker than an indenting encoder."""

    def member(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"    {_encode(item)}" for item in value) + "\n  ]"
        return _encode(value)

    return (
        "{\n" + ",\n".join(f"  {_encode(name)}: {member(value)}" for name, value in members.items()) + "\n}"
    )


def schema() -> str:
    from pydantic import TypeAdapter

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | TypeAdapter(shapes.ScanReport).json_schema(), indent=2) + "\n"


def summary(report: Report) -> shapes.Summary:
    analysis = report.project.analysis
    return shapes.Summary(
        files=len(analysis.files),
        evals=analysis.eval_total,
        behaviors=report.status_counts,
        open_findings=len(report.shown),
        unconfirmed=len(report.unconfirmed),
        hidden_findings=len(report.hidden),
        notice=report.notice,
    )


def finding(report: Report, reviewed: Reviewed) -> shapes.Finding:
    it = reviewed.finding
    news = report.news(it)
    return shapes.Finding(
        id=it.id,
        behavior_ids=list(it.behavior_ids),
        severity=it.severity,
        message=it.message,
        path=it.span.path,
        line=it.span.line,
        code=it.code,
        subject=report.project.main_behavior(it).subject,
        stakes=it.stakes,
        advice=it.advice,
        closest=[evidence(each) for each in it.closest],
        decision=decision(reviewed.decision),
        change=news[0].delta.value if news else None,
        doubt=_doubt(it.doubt) if it.doubt else None,
    )


def _doubt(it: Doubt) -> shapes.Doubt:
    return shapes.Doubt(it.reason, it.remedy, [problem(each) for each in it.problems])


def behavior(project: Project, it: Behavior) -> shapes.Behavior:
    assessment = project.analysis.assessments[it.id]
    return shapes.Behavior(
        id=it.id,
        type=it.type,
        subject=it.subject,
        path=it.span.path,
        line=it.span.line,
        end_line=it.span.end_line,
        status=assessment.status,
        confidence=assessment.confidence,
        description=it.description,
        reason=assessment.reason,
        framework=it.framework,
        symbol=it.symbol,
        unit_id=it.unit_id,
        evidence=[evidence(each) for each in assessment.evidence],
        doubts=[problem(each) for each in assessment.doubts],
    )


def explanation(report: Report, it: Behavior) -> shapes.Explanation:
    project = report.project
    found = project.finding_of.get(it.id)
    unit = project.analysis.behaviors.get(it.unit_id or "", it)
    return shapes.Explanation(
        behavior=behavior(project, it),
        outcomes=[behavior(project, each) for each in project.outcomes(it.id)],
        finding=finding(report, found) if found else None,
        source="\n".join(f"{number}: {line}" for number, line in project.excerpt(unit.span, 200)),
    )


def suggestion(it: "Suggestion") -> shapes.Suggestion:
    return shapes.Suggestion(it.title, it.path, it.line, it.creates_file, it.complete, it.snippet)


def decision(it: Decision | None) -> shapes.Decision | None:
    return shapes.Decision(it.classification, it.reason, it.note, it.comment is not None) if it else None


def evidence(it: Evidence) -> shapes.Evidence:
    span = it.eval.span
    return shapes.Evidence(
        it.eval.name, span.path, span.line, it.eval.format, it.level, it.verifies, it.note, it.eval.on_request
    )


def problem(it: Problem) -> shapes.Problem:
    return shapes.Problem(it.path, it.line, it.message, it.kind)


def agent(it: Agent) -> shapes.Agent:
    place = it.span.path, it.span.line
    return shapes.Agent(it.id, it.name, selector(it), it.kind, it.framework, *place, list(it.behavior_ids))


def baseline(report: Report) -> shapes.Baseline | None:
    if report.baseline is None:
        return None
    changes = [_change(each) for each in report.changes]
    tools = [_tool_change(report, each) for each in report.tool_changes]
    decisions = [
        shapes.NewDecision(subject, place.path, place.line, decision(made))
        for place, subject, made in report.new_decisions
    ]
    return shapes.Baseline(report.baseline.name, report.baseline.commit, changes, tools, decisions)


def _change(it: "Change") -> shapes.Change:
    what = it.behavior.id, it.behavior.subject, it.behavior.description
    place = it.behavior.span.path, it.behavior.span.line
    return shapes.Change(it.delta.value, *what, *place, it.before, it.after, [*map(evidence, it.lost)])


def _tool_change(report: Report, it: "ToolChange") -> shapes.ToolChange:
    return shapes.ToolChange(
        change="added" if it.added else "removed",
        agent=it.agent or None,
        tool=it.tool.subject,
        path=it.tool.span.path,
        line=it.tool.span.line,
        stakes=report.project.stakes.get(it.tool.id),
    )
