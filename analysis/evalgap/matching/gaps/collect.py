"""Collects every kind of `AgentGap`, and adds them to an analysis."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.results import Evals
from evalgap.matching.evidence import EvidenceIndex
from evalgap.matching.gaps.approvals import approval_gaps
from evalgap.matching.gaps.base import AgentGap
from evalgap.matching.gaps.idle import idle_evals
from evalgap.matching.gaps.safety import Evaluated, evaluated_agents, safety_gaps
from evalgap.matching.gaps.unwired import unwired_guardrails
from evalgap.matching.gaps.wiring import stale_expectations, unmapped_routes, unread_expectations
from evalgap.matching.ratings import ranked
from evalgap.matching.twins import with_twins_joined
from evalgap.model import Analysis, Eval, Finding


def with_gaps(
    analysis: Analysis, findings: list[Finding], catalog: Catalog, evals: Evals, known: EvidenceIndex
) -> Analysis:
    agents = evaluated_agents(known)
    gaps = [
        *stale_expectations(catalog, evals, known.links, analysis.problems),
        *unmapped_routes(catalog),
        *unwired_guardrails(catalog, known.links.codebase),
        *unread_expectations(evals, known.links.codebase),
        *idle_evals(evals, known.links.codebase),
        *approval_gaps(catalog, evals, agents, known, analysis.assessments),
        *safety_gaps(agents, known),
    ]
    findings = ranked(with_twins_joined(_folded(findings, gaps), analysis))
    analysis = replace(
        analysis,
        findings=tuple(each for each in findings if each.is_certain),
        unconfirmed=tuple(each for each in findings if not each.is_certain),
        agent_evals=_agent_evals(agents, catalog, known),
    )
    if not gaps:
        return analysis
    behaviors = {**analysis.behaviors, **{gap.behavior.id: gap.behavior for gap in gaps}}
    held: dict[str | None, tuple[str, ...]] = defaultdict(tuple)
    for gap in gaps:
        held[gap.agent_id] += (gap.behavior.id,)
    return replace(
        analysis,
        behaviors=dict(sorted(behaviors.items(), key=lambda pair: (pair[1].span.path, pair[1].span.line))),
        assessments={**analysis.assessments, **{gap.behavior.id: gap.assessment for gap in gaps}},
        agents=tuple(
            replace(each, behavior_ids=each.behavior_ids + held[each.id]) if each.id in held else each
            for each in analysis.agents
        ),
    )


def _agent_evals(
    agents: list[Evaluated], catalog: Catalog, known: EvidenceIndex
) -> dict[str, tuple[Eval, ...]]:
    found = {each.agent.id: each.evals for each in agents}
    found |= {entry.unit.id: known.by_function[key].expected_by for key, entry in catalog.units.items()}
    return {
        key: tuple(sorted(set(evals), key=lambda each: (each.span, each.name)))
        for key, evals in found.items()
        if evals
    }


def _folded(findings: list[Finding], gaps: list[AgentGap]) -> list[Finding]:
    by_behavior = {each.behavior_ids[0]: each for each in findings}
    for gap in gaps:
        host = by_behavior.get(gap.tool_id or "")
        if gap.finding and host and host.is_certain == gap.finding.is_certain:
            worst = max(host, gap.finding, key=lambda each: each.severity.rank)
            by_behavior[host.behavior_ids[0]] = replace(
                host,
                behavior_ids=(*host.behavior_ids, gap.behavior.id),
                message=f"{host.message} {gap.remark}" if host.is_certain else host.message,
                severity=worst.severity,
                stakes=worst.stakes,
            )
        elif gap.finding:
            by_behavior[gap.behavior.id] = gap.finding
    return list(by_behavior.values())
