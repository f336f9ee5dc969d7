"""Compares the working tree with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalgap.changes.baseline import Baseline
from evalgap.changes.deltas import Change, changes_in
from evalgap.changes.guards import removed_guardrails
from evalgap.changes.losses import Loss, lost_coverage, risky_tools_gained
from evalgap.changes.pairing import Pairing
from evalgap.changes.scope import left_scope
from evalgap.changes.tools import ToolChange, tool_changes
from evalgap.matching.ratings import ranked
from evalgap.model import Analysis, BehaviorType, Code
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
    with baseline.revision:
        changes, tools = list(changes_in(pairing)), tuple(tool_changes(pairing))
        # What an unread file holds would look lost.
        losses = _losses(pairing, changes, tools, workspace) if after.complete else []
    old_ignores = frozenset(
        (behavior.subject, decision.note)
        for earlier_id, decision in baseline.review.decided.items()
        if decision.comment and (behavior := pairing.present(earlier_id))
    )
    analysis = _with_losses(_without_repeats(after, losses), losses)
    repeats = after.behaviors.keys() - analysis.behaviors.keys()
    changes = [each for each in changes if each.behavior.id not in repeats]
    by_id = {each.behavior.id: each for each in (*changes, *(loss.change for loss in losses))}
    return Comparison(analysis, by_id, tools, baseline, old_ignores)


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
                + tuple(each.change.behavior.id for each in losses if each.agent_id == agent.id),
            )
            for agent in analysis.agents
        ),
    )
