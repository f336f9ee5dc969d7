"""Compares the working tree with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalgap.changes.agent_diff import AgentChange, agent_changes
from evalgap.changes.baseline import Baseline
from evalgap.changes.deltas import Change, changes_in
from evalgap.changes.guards import removed_guardrails
from evalgap.changes.losses import Loss, lost_coverage, risky_tools_gained
from evalgap.changes.pairing import Pairing
from evalgap.changes.profiles import Profiles, read_profiles
from evalgap.changes.scope import left_scope
from evalgap.changes.stale_prompts import stale_prompts
from evalgap.changes.tools import ToolChange, tool_changes
from evalgap.changes.unevaluated import evals_for, unevaluated_changes
from evalgap.files import NOTEBOOK
from evalgap.index.codebase import Codebase
from evalgap.matching.ratings import ranked
from evalgap.model import Analysis, BehaviorType, Code, Eval
from evalgap.review import Decision
from evalgap.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Comparison:
    analysis: Analysis
    """The working tree's, with the findings that only the baseline shows."""
    changes: Mapping[str, Change]
    """By behaviour id. Behaviours whose status and stakes are the same are left out."""
    tools: tuple[ToolChange, ...]
    baseline: Baseline
    old_ignores: frozenset[tuple[str, str]]
    """The reason of each inline ignore in the baseline, after the present name of what it is on."""
    agents: tuple[AgentChange, ...]
    """What the change did to each agent."""
    compares_agents: bool
    """False if a changed file could not be read. What it holds would look lost."""
    profiles: Profiles
    finding_ids: Mapping[AgentChange, str]
    """For each of those changes that is unevaluated."""
    own_findings: frozenset[str]
    """The ids of the findings that a scan with no baseline lacks."""

    def evals_for(self, change: AgentChange) -> tuple[Eval, ...]:
        """The agent-level evals that would meet a change."""
        return evals_for(change, self.analysis, self.profiles)

    def is_new(self, behavior_id: str, decision: Decision) -> bool:
        """Whether a decision or an inline ignore was made since the baseline."""
        if decision.comment:
            return (self.analysis.behaviors[behavior_id].subject, decision.note) not in self.old_ignores
        return all(decision != each.decision for each in self.baseline.decisions.entries)

    def outdates(self, behavior_id: str, decision: Decision) -> bool:
        """Whether a decision was made before the loss, or the rise in stakes, that it would hide."""
        change = self.changes.get(behavior_id)
        is_worse = change and (change.risen or change.behavior.type is BehaviorType.LOSS)
        return bool(is_worse) and not self.is_new(behavior_id, decision)


def compare(baseline: Baseline, workspace: Workspace, after: Analysis) -> Comparison:
    """`after` is the workspace's present analysis."""
    pairing = Pairing(baseline, after, workspace.contents.source)
    profiles = read_profiles(workspace)
    with baseline.revision:
        changes, tools = list(changes_in(pairing)), tuple(tool_changes(pairing))
        # What an unread file holds would look lost.
        losses = _losses(pairing, changes, tools, workspace) if after.complete else []
        compares_agents = all(
            _builds_no_other_agent(each, workspace.codebase) for each in pairing.unread_changes
        )
        agents = agent_changes(pairing, profiles, workspace.codebase) if compares_agents else []
        unevaluated = list(unevaluated_changes(agents, after, profiles, workspace.codebase))
        others = (*stale_prompts(agents, pairing, profiles), *(loss for loss, _ in unevaluated))
        losses += {each.finding.id: each for each in others}.values()
    finding_ids = {each: loss.finding.id for loss, group in unevaluated for each in group}
    old_ignores = frozenset(
        (behavior.subject, decision.note)
        for earlier_id, decision in baseline.review.decided.items()
        if decision.comment and (behavior := pairing.present(earlier_id))
    )
    if faults := {*baseline.profiles.problems, *profiles.problems}:
        after = replace(after, problems=tuple(sorted({*after.problems, *faults})))
    analysis = _with_losses(_without_repeats(after, losses), losses)
    repeats = after.behaviors.keys() - analysis.behaviors.keys()
    changes = [each for each in changes if each.behavior.id not in repeats]
    by_id = {each.behavior.id: each for each in (*changes, *(loss.change for loss in losses))}
    return Comparison(
        analysis,
        by_id,
        tools,
        baseline,
        old_ignores,
        tuple(agents),
        compares_agents,
        profiles,
        finding_ids,
        frozenset(each.finding.id for each in losses),
    )


def _builds_no_other_agent(path: str, codebase: Codebase) -> bool:
    return path.endswith(NOTEBOOK) or codebase.discovery.rules_for(path).is_test_code(path)


def _without_repeats(analysis: Analysis, losses: Sequence[Loss]) -> Analysis:
    """A guardrail that was taken off its agent is reported as removed, and not also as unwired."""
    lost = {each.guardrail for each in losses}
    unwired = (each.behavior_ids[0] for each in analysis.findings if each.code is Code.UNWIRED_GUARDRAIL)
    repeats = {each for each in unwired if analysis.behaviors[each].action in lost}
    return replace(
        analysis,
        behaviors={key: each for key, each in analysis.behaviors.items() if key not in repeats},
        assessments={key: each for key, each in analysis.assessments.items() if key not in repeats},
        findings=tuple(each for each in analysis.findings if each.behavior_ids[0] not in repeats),
    )


def _losses(
    pairing: Pairing, changes: list[Change], tools: Sequence[ToolChange], workspace: Workspace
) -> list[Loss]:
    reported = {each for gap in pairing.after.gaps for each in gap.behavior_ids}
    found = (
        *removed_guardrails(pairing, workspace.codebase),
        *left_scope(pairing, tools, workspace.codebase),
        *risky_tools_gained(pairing, tools, reported),
        *lost_coverage(pairing, changes, reported),
    )
    return list({each.finding.id: each for each in found}.values())


def _with_losses(analysis: Analysis, losses: Sequence[Loss]) -> Analysis:
    if not losses:
        return analysis
    behaviors = {**analysis.behaviors, **{each.change.behavior.id: each.change.behavior for each in losses}}
    gaps = ranked([*analysis.gaps, *(each.finding for each in losses)])
    return replace(
        analysis,
        behaviors=dict(sorted(behaviors.items(), key=lambda pair: (pair[1].span.path, pair[1].span.line))),
        assessments={**analysis.assessments, **{each.change.behavior.id: each.assessment for each in losses}},
        findings=tuple(each for each in gaps if each.is_certain),
        unconfirmed=tuple(each for each in gaps if not each.is_certain),
        agents=tuple(
            replace(
                agent,
                behavior_ids=agent.behavior_ids
                + tuple(each.change.behavior.id for each in losses if agent.id in each.agent_ids),
            )
            for agent in analysis.agents
        ),
    )
