"""The answer to `evalgap/outline`, worst first: the gaps alone, or agents, their units and the outcomes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from lsprotocol import types

from evalgap.model import Agent, Behavior, BehaviorType, Severity, Span, Status
from evalgap.review import Reviewed
from evalgap_server.lsp.verdicts import LABELS, tally
from evalgap_server.lsp.view import View
from evalgap_server.wording import grade

OUTLINE = "evalgap/outline"


@dataclass
class Node:
    id: str
    label: str
    state: str
    """A status, "folder", "group" or "problem"."""
    detail: str = ""
    tooltip: str = ""
    location: types.Location | None = None
    gap: dict[str, str] | None = None
    decided: dict[str, str] | None = None
    children: list["Node"] = field(default_factory=list)
    severity: Severity | None = None
    """Of the worst gap, here or below, that has a diagnostic and awaits a decision."""
    certain: bool = True
    """Whether that gap is."""
    rank: int | None = None
    """Its place among all the gaps of its root."""


def outline(views: Sequence[View], reports: Callable[[View, str], bool], gaps_only: bool) -> list[Node]:
    """Several roots get a node each."""
    names, folders = _short_names(view.root for view in views), []
    for view in views:
        rows = _Rows(view, partial(reports, view))
        folder = Node(view.root, names[view.root], "folder", tooltip=view.root)
        folders.append(_adopt(folder, rows.gaps() if gaps_only else rows.agents()))
    if len(folders) == 1:
        return folders[0].children
    return sorted((each for each in folders if each.children), key=_order)


class _Rows:
    def __init__(self, view: View, reports: Callable[[str], bool]) -> None:
        self._view, self._snapshot, self._analysis = view, view.snapshot, view.snapshot.analysis
        self._paths = set(filter(reports, view.snapshot.behaviors))
        self._shown = {each.finding.id: each for path in self._paths for each in view.shown(path)}
        self._names = _short_names({*self._paths, *(each.span.path for each in self._analysis.agents)})

    def gaps(self) -> list[Node]:
        """One for each diagnostic."""
        behaviors = (self._analysis.behaviors[each.finding.behavior_ids[0]] for each in self._shown.values())
        return list(map(self._gap, sorted(behaviors, key=self._snapshot.rank_on)))

    def agents(self) -> list[Node]:
        behaviors, agents = self._analysis.behaviors, self._analysis.agents
        tops = {
            each.id: each
            for each in behaviors.values()
            if each.anchor.path in self._paths
            and (each.is_invocation or each.unit_id not in behaviors)
            and each.type is not BehaviorType.AGENT
        }

        def group(key: str, label: str, ids: Iterable[str]) -> Node:
            node = Node(f"{self._view.root}/{key}", label, "group")
            return _adopt(node, [self._behavior(node.id, tops[each]) for each in ids if each in tops])

        groups = []
        by_id = {agent.id: agent for agent in agents}
        own = {agent.id: _own_ids(agent, by_id) for agent in agents}
        for agent in agents:
            node = group(agent.id, agent.name, own[agent.id])
            node.detail, node.tooltip = self._place(agent.span), f"{agent.kind} at {agent.span}"
            node.location = self._view.location(agent.span)
            groups.append(node)
        attached = {each for ids in own.values() for each in ids}
        loose = group("loose", "Not attached to an agent", (each for each in tops if each not in attached))
        return [node for node in (*groups, loose, self._problems()) if node.children]

    def _gap(self, behavior: Behavior) -> Node:
        node = self._row(f"{self._view.root}/gaps", behavior)
        finding, decision = self._snapshot.finding_on[behavior.id]
        what = LABELS[Status(node.state)] if behavior.is_invocation else behavior.description
        standing = decision.classification.label if decision else grade(finding)
        node.label, node.detail = behavior.subject, f"{standing} · {self._place(finding.span)}"
        if behavior.unit_id:
            node.detail += f" · {what}"
        else:
            node.label += f" {what}"
        return node

    def _behavior(self, parent: str, behavior: Behavior) -> Node:
        node = self._row(parent, behavior)
        reviewed = self._snapshot.finding_on.get(behavior.id)
        if behavior.is_invocation:
            node.label, node.detail = behavior.subject, tally(self._snapshot, behavior)
            outcomes = self._snapshot.outcomes.get(behavior.id, ())
            _adopt(node, [self._behavior(node.id, each) for each in outcomes])
            # A unit that runs is not done while one of its outcomes is open.
            unverified = {child.state for child in node.children} - {Status.COVERED}
            if node.state == Status.COVERED and unverified:
                node.state = (
                    Status.UNAVAILABLE if unverified == {Status.UNAVAILABLE} else Status.PARTIALLY_COVERED
                )
        elif behavior.unit_id is None:
            node.label = f"{behavior.subject} {behavior.description}"
        if reviewed and reviewed.decision:
            node.detail = str(reviewed.decision)
        elif node.severity:
            node.detail = f"{node.severity}{'' if node.certain else ', unconfirmed'} · {node.detail}"
        return node

    def _row(self, parent: str, behavior: Behavior) -> Node:
        assessment = self._analysis.assessments[behavior.id]
        node = Node(
            f"{parent}/{behavior.id}", behavior.description, assessment.status, LABELS[assessment.status]
        )
        node.tooltip, node.location = assessment.reason, self._view.location(behavior.anchor)
        if reviewed := self._snapshot.finding_on.get(behavior.id):
            self._mark(node, reviewed, self._snapshot.rank_on(behavior))
        return node

    def _mark(self, node: Node, reviewed: Reviewed, rank: int) -> None:
        finding, decision = reviewed
        target = {"uri": self._view.uri(finding.span.path), "finding_id": finding.id}
        node.tooltip = "\n".join(
            [f"{finding.span}: {finding.severity}, as {finding.stakes}.", finding.message, finding.advice]
        )
        node.gap = None if decision and decision.classification.hides else target
        node.decided = target if decision and not decision.comment else None
        if finding.id in self._shown and not decision:
            node.severity, node.certain, node.rank = finding.severity, finding.is_certain, rank

    def _place(self, span: Span) -> str:
        return f"{self._names[span.path]}:{span.line}"

    def _problems(self) -> Node:
        node = Node(f"{self._view.root}/problems", "Not understood", "problem")
        for index, problem in enumerate((*self._analysis.problems, *self._snapshot.review.problems)):
            span = Span(problem.path, problem.line, problem.line)
            child = Node(
                f"{node.id}/{index}", str(span), Status.UNAVAILABLE, problem.message, problem.message
            )
            child.location = self._view.location(span)
            node.children.append(child)
        node.detail = str(len(node.children))
        return node


def _own_ids(agent: Agent, agents: Mapping[str, Agent]) -> list[str]:
    """Without what only its subgraphs and the other agents in it hold, which is listed under those."""
    steps = {step.behavior_id for step in agent.steps}
    members = (agents[each] for each in steps - {agent.id} if each in agents)
    inner = {each for member in members for each in member.behavior_ids} - steps
    return [each for each in dict.fromkeys(agent.behavior_ids) if each not in inner]


def _adopt(node: Node, children: list[Node]) -> Node:
    """Puts the children in order, and gives their parent the worst gap among them all."""
    node.children = sorted(children, key=_order)
    worst = min([node, *children], key=_order)
    node.severity, node.certain, node.rank = worst.severity, worst.certain, worst.rank
    return node


def _order(node: Node) -> tuple[int, bool, int]:
    return -node.severity.rank if node.severity else 1, not node.certain, node.rank or 0


def _short_names(paths: Iterable[str]) -> dict[str, str]:
    """For each path, the fewest last parts that tell it from the others."""
    tails = {}
    for path in paths:
        parts = path.split("/")
        tails[path] = ["/".join(parts[start:]) for start in reversed(range(len(parts)))]
    uses = Counter(tail for each in tails.values() for tail in each)
    return {path: next((tail for tail in each if uses[tail] == 1), path) for path, each in tails.items()}
