"""Renders the report as JSON, in the shapes of `json_schema`."""

import json
from typing import TYPE_CHECKING

from evalgap import __version__
from evalgap.model import Agent, Behavior, Doubt, Evidence, Problem
from evalgap.review import Decision, Reviewed
from evalgap_server.project import Project, selector
from evalgap_server.reports import agent_text, json_schema
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.report import Report

if TYPE_CHECKING:
    from evalgap.changes import AgentChange, Change, ToolChange
    from evalgap.suggestions import Suggestion

_encode = json.JSONEncoder(default=vars).encode


def render(report: Report) -> str:
    project, analysis, gate = report.project, report.project.analysis, report.gate
    whole = json_schema.ScanReport(
        schema_version=1,
        evalgap_version=__version__,
        inputs_digest=inputs_digest(report),
        complete=analysis.complete,
        summary=summary(report),
        gate=json_schema.Gate(report.fail_on, *gate) if gate and report.fail_on else None,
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
    return json.dumps(dialect | TypeAdapter(json_schema.ScanReport).json_schema(), indent=2) + "\n"


def summary(report: Report) -> json_schema.Summary:
    analysis = report.project.analysis
    return json_schema.Summary(
        files=len(analysis.files),
        evals=analysis.eval_total,
        behaviors=report.status_counts,
        open_findings=len(report.shown),
        unconfirmed=len(report.unconfirmed),
        hidden_findings=len(report.hidden),
        notice=report.notice,
    )


def finding(report: Report, reviewed: Reviewed) -> json_schema.Finding:
    it = reviewed.finding
    news = report.news(it)
    return json_schema.Finding(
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


def _doubt(it: Doubt) -> json_schema.Doubt:
    return json_schema.Doubt(it.reason, it.remedy, [problem(each) for each in it.problems])


def behavior(project: Project, it: Behavior) -> json_schema.Behavior:
    assessment = project.analysis.assessments[it.id]
    shown = json_schema.Behavior(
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
    if calls := project.analysis.usage.get(it.id):
        shown.usage = json_schema.Usage(calls)
    return shown


def explanation(report: Report, it: Behavior) -> json_schema.Explanation:
    project = report.project
    found = project.finding_of.get(it.id)
    unit = project.analysis.behaviors.get(it.unit_id or "", it)
    return json_schema.Explanation(
        behavior=behavior(project, it),
        outcomes=[behavior(project, each) for each in project.outcomes(it.id)],
        finding=finding(report, found) if found else None,
        source="\n".join(f"{number}: {line}" for number, line in project.excerpt(unit.span, 200)),
    )


def suggestion(it: "Suggestion") -> json_schema.Suggestion:
    return json_schema.Suggestion(it.title, it.path, it.line, it.creates_file, it.complete, it.snippet)


def decision(it: Decision | None) -> json_schema.Decision | None:
    return json_schema.Decision(it.classification, it.reason, it.note, it.comment is not None) if it else None


def evidence(it: Evidence) -> json_schema.Evidence:
    source = it.eval
    place = source.name, source.span.path, source.span.line, source.format
    return json_schema.Evidence(
        *place, it.level, it.verifies, it.note, source.on_request, it.observed, source.is_scripted
    )


def problem(it: Problem) -> json_schema.Problem:
    return json_schema.Problem(it.path, it.line, it.message, it.kind)


def agent(it: Agent) -> json_schema.Agent:
    place = it.span.path, it.span.line
    return json_schema.Agent(
        it.id, it.name, selector(it), it.kind, it.framework, *place, list(it.behavior_ids)
    )


def baseline(report: Report) -> json_schema.Baseline | None:
    if report.baseline is None:
        return None
    changes = [_change(each) for each in report.changes]
    tools = [_tool_change(report, each) for each in report.tool_changes]
    decisions = [
        json_schema.NewDecision(subject, place.path, place.line, decision(made))
        for place, subject, made in report.new_decisions
    ]
    agents = [agent_change(report, each) for each in report.agent_changes]
    name, commit = report.baseline.name, report.baseline.commit
    return json_schema.Baseline(name, commit, changes, tools, decisions, agents)


def agent_change(report: Report, it: "AgentChange") -> json_schema.AgentChange:
    assert report.baseline
    comparison = report.baseline.comparison
    return json_schema.AgentChange(
        agent=it.agent or None,
        agent_id=it.agent_id or None,
        aspect=it.aspect,
        change=it.verb,
        name=it.name or None,
        path=it.span.path,
        line=it.span.line,
        summary=agent_text.phrase(it),
        diff=it.diff,
        certain=it.is_certain,
        evals=[
            json_schema.Eval(each.name, each.span.path, each.span.line, each.format, each.cases)
            for each in comparison.evals_for(it)
        ],
        finding_id=comparison.finding_ids.get(it),
    )


def _change(it: "Change") -> json_schema.Change:
    what = it.behavior.id, it.behavior.subject, it.behavior.description
    place = it.behavior.span.path, it.behavior.span.line
    return json_schema.Change(it.delta.value, *what, *place, it.before, it.after, [*map(evidence, it.lost)])


def _tool_change(report: Report, it: "ToolChange") -> json_schema.ToolChange:
    return json_schema.ToolChange(
        change="added" if it.added else "removed",
        agent=it.agent or None,
        tool=it.tool.subject,
        path=it.tool.span.path,
        line=it.tool.span.line,
        stakes=report.project.stakes.get(it.tool.id),
    )
