"""The answer to `evalgap/outline`: agents, their units and each unit's outcomes, for a side bar."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from lsprotocol import types

from evalgap.model import Behavior, BehaviorType, Span, Status
from evalgap_server.lsp.verdicts import LABELS, tally
from evalgap_server.lsp.view import View

OUTLINE = "evalgap/outline"


@dataclass
class Node:
    id: str
    label: str
    state: str
    """A status, "group" or "problem"."""
    detail: str = ""
    tooltip: str = ""
    location: types.Location | None = None
    gap: dict[str, str] | None = None
    decided: dict[str, str] | None = None
    children: list["Node"] = field(default_factory=list)


def outline(view: View, reports: Callable[[str], bool]) -> list[Node]:
    analysis = view.snapshot.analysis
    paths = set(filter(reports, view.snapshot.behaviors))
    tops = {
        each.id: each
        for each in analysis.behaviors.values()
        if each.anchor.path in paths
        and (each.is_invocation or each.unit_id not in analysis.behaviors)
        and each.type is not BehaviorType.AGENT
    }

    def group(key: str, label: str, ids: Iterable[str]) -> Node:
        node = Node(f"{view.root}/{key}", label, "group")
        node.children = [_node(view, node.id, tops[each]) for each in dict.fromkeys(ids) if each in tops]
        return node

    groups = []
    for agent in analysis.agents:
        node = group(agent.id, agent.name, agent.behavior_ids)
        node.detail, node.tooltip, node.location = agent.kind, str(agent.span), view.location(agent.span)
        groups.append(node)
    attached = {each for agent in analysis.agents for each in agent.behavior_ids}
    groups.append(group("loose", "Not attached to an agent", (each for each in tops if each not in attached)))
    groups.append(_problems(view))
    return [node for node in groups if node.children]


def _node(view: View, parent: str, behavior: Behavior) -> Node:
    snapshot = view.snapshot
    assessment = snapshot.analysis.assessments[behavior.id]
    node = Node(f"{parent}/{behavior.id}", behavior.description, assessment.status, LABELS[assessment.status])
    node.tooltip, node.location = assessment.reason, view.location(behavior.anchor)
    if behavior.is_invocation:
        node.label, node.detail = behavior.subject, tally(snapshot, behavior)
        node.children = [_node(view, node.id, each) for each in snapshot.outcomes.get(behavior.id, ())]
        # A unit that runs is not done while one of its outcomes is open.
        if node.state == Status.COVERED and (unverified := {c.state for c in node.children} - {node.state}):
            node.state = (
                Status.UNAVAILABLE if unverified == {Status.UNAVAILABLE} else Status.PARTIALLY_COVERED
            )
    elif behavior.unit_id is None:
        node.label = f"{behavior.subject} {behavior.description}"
    if reviewed := snapshot.finding_on.get(behavior.id):
        finding, decision = reviewed
        target = {"uri": view.uri(finding.span.path), "finding_id": finding.id}
        node.tooltip = f"{finding.message}\n{finding.advice}"
        node.gap = None if decision and decision.classification.hides else target
        if decision:
            node.detail, node.decided = str(decision), None if decision.comment else target
    return node


def _problems(view: View) -> Node:
    node = Node(f"{view.root}/problems", "Not understood", "problem")
    for index, problem in enumerate((*view.snapshot.analysis.problems, *view.snapshot.review.problems)):
        span = Span(problem.path, problem.line, problem.line)
        child = Node(f"{node.id}/{index}", str(span), Status.UNAVAILABLE, problem.message, problem.message)
        child.location = view.location(span)
        node.children.append(child)
    node.detail = str(len(node.children))
    return node
