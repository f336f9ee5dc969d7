"""A section for each agent: its graph, and a card for everything else that it holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evalgap.model import Agent, Behavior, BehaviorType, Edge, ProblemKind, UnitKind
from evalgap.model.behavior import END_LABELS
from evalgap_server.reports.html.cards import Card
from evalgap_server.reports.html.drawing import draw
from evalgap_server.reports.html.marks import CHANGED, Standing
from evalgap_server.reports.html.markup import WORST_FIRST, Markup, status_chip, tag
from evalgap_server.reports.html.panels import Panels, title_of
from evalgap_server.reports.report import Report

_GROUPS = {
    BehaviorType.AGENT: "Agents",
    BehaviorType.TOOL_INVOCATION: "Tools",
    UnitKind.NODE: "Steps",
    UnitKind.ROUTER: "Routers",
    UnitKind.GUARDRAIL: "Guardrails",
    UnitKind.VALIDATOR: "Validators",
    UnitKind.HOOK: "Hooks",
    BehaviorType.APPROVAL: "Approvals",
    BehaviorType.RESTRAINT: "What it must not do",
    BehaviorType.INJECTION: "What it must not do",
    BehaviorType.WIRING: "Evals and wiring that do not fit",
    BehaviorType.LOSS: "Since the baseline",
    None: "Other behaviours",
}


class Section(NamedTuple):
    agent: Agent | None
    behaviors: Sequence[Behavior]
    """Without those that only the agents which it is made of hold."""

    @property
    def id(self) -> str:
        return f"agent-{self.agent.id}" if self.agent else "no-agent"

    @property
    def name(self) -> str:
        return self.agent.name if self.agent else "No known agent"


class Agents:
    def __init__(self, report: Report, panels: Panels) -> None:
        self._report = report
        self._panels = panels
        self._analysis = analysis = report.project.analysis
        self._by_id = {each.id: each for each in analysis.agents}
        self._shown = {each.id: each for agent in report.agents for each in self._with_parts(agent)}
        self._named: dict[str, list[Agent]] = defaultdict(list)
        self._dynamic = {each.path for each in analysis.problems if each.kind is ProblemKind.DYNAMIC}
        self._changed = {(each.agent_id, each.behavior_id) for each in report.agent_changes}
        self._changed_agents = {key for key, _ in self._changed}
        self.sections = []
        for agent in (each for each in analysis.agents if each.id in self._shown):
            self._named[agent.name].append(agent)
            self.sections.append(Section(agent, list(self._own(agent))))
        held = {key for agent in self._shown.values() for key in agent.behavior_ids}
        if loose := [each for key, each in report.behaviors.items() if key not in held]:
            self.sections.append(Section(None, loose))
        self.sections.sort(key=lambda each: not each.behaviors)

    def render(self, section: Section) -> Markup:
        agent = section.agent
        about: list[object] = ["Held by no agent that evalgap can see."]
        if agent:
            itself, status = self._analysis.behaviors[agent.id], self._analysis.assessments[agent.id].status
            runs = tag("a", "As a whole: ", status_chip(status), href=self._panels.link(itself))
            about = [f"{agent.framework} {agent.kind}, {agent.span}. ", runs]
            if agent.span.path in self._dynamic:
                about += [
                    " ",
                    tag("a", "Some of its file is only known when the code runs.", href="#problems"),
                ]
        body = list(self._contents(section)) or [
            tag("p", "It holds no tool or step that is in this report.", class_="note")
        ]
        return tag(
            "section",
            tag("h2", section.name, " ", self.tally(section)),
            tag("p", *about, class_="place"),
            tag("div", *body, class_="contents"),
            id=section.id,
            data_heading=agent and f"{agent.name} {agent.span}",
        )

    def tally(self, section: Section) -> Markup:
        counts = Counter(self._analysis.assessments[each.id].status for each in section.behaviors)
        chips = [status_chip(each, counts[each]) for each in WORST_FIRST if counts[each]]
        is_changed = section.agent and section.agent.id in self._changed_agents
        return tag("span", *chips, CHANGED.chip if is_changed else None, class_="tally")

    def _with_parts(self, agent: Agent) -> list[Agent]:
        found = [agent]
        for each in found:
            parts = (self._by_id.get(step.behavior_id) for step in each.steps)
            found += (part for part in parts if part and part not in found)
        return found

    def _own(self, agent: Agent) -> Iterator[Behavior]:
        steps = {each.behavior_id for each in agent.steps} | {each.behavior_id for each in agent.edges}
        inherited = {key for part in self._with_parts(agent)[1:] for key in part.behavior_ids}
        for key in agent.behavior_ids[1:]:
            behavior = self._report.behaviors.get(key)
            if behavior and (key not in inherited or not steps.isdisjoint([key, behavior.unit_id])):
                yield behavior

    def _contents(self, section: Section) -> Iterator[Markup]:
        agent, behaviors = section.agent, self._analysis.behaviors
        heads = dict.fromkeys(each.unit_id or each.id for each in section.behaviors)
        drawn: set[str] = set()
        if agent:
            heads |= dict.fromkeys(
                each.behavior_id for each in agent.steps if each.behavior_id in self._shown
            )
            shown = {each.id for each in section.behaviors}
            if edges := [each for each in agent.edges if each.behavior_id in shown]:
                cards = self._step_cards(agent, edges)
                yield draw(self._report, self._panels, edges, cards)
                alone = (it.standing.heads for it in cards.values() if it.standing)
                drawn = {each[0].id for each in alone if len(each) == 1 or each[0].id in self._shown}
                drawn.update(each.behavior_id for each in edges if not behaviors[each.behavior_id].unit_id)
        groups: dict[str, list[Card]] = {name: [] for name in _GROUPS.values()}
        for head in map(behaviors.__getitem__, heads):
            # A box may bear the name of its node, so a tool is listed under its own as well.
            if head.id not in drawn or head.type is BehaviorType.TOOL_INVOCATION:
                card = self._card(agent, title_of(head), [head])
                groups[self._group(head)].append(card if agent else card._replace(note=_short_place(head)))
        if any(groups.values()):
            yield tag("div", *_listed(section, groups), class_="groups")

    def _group(self, head: Behavior) -> str:
        kind = self._analysis.units[head.id].kind if head.type is BehaviorType.STEP_INVOCATION else head.type
        return _GROUPS.get(kind, _GROUPS[None])

    def _step_cards(self, agent: Agent, edges: Sequence[Edge]) -> dict[str, Card]:
        steps: dict[str, list[Behavior]] = defaultdict(list)
        for step in agent.steps:
            steps[step.name].append(self._analysis.behaviors[step.behavior_id])
        ends = dict.fromkeys(end for each in edges for end in (each.source, each.target))
        return {name: self._step_card(agent, name, steps[name]) for name in ends}

    def _step_card(self, agent: Agent, name: str, heads: list[Behavior]) -> Card:
        """A step may be a function, an agent, or a node that runs several tools."""
        heads = [each for each in heads if self._group(each) != "Routers"] or heads
        if not heads:
            namesakes = self._named.get(name, [])
            nearby = [each for each in namesakes if each.span.path == agent.span.path] or namesakes
            meant = [agent] if name == agent.name else nearby
            heads = [self._analysis.behaviors[meant[0].id]] if len(meant) == 1 else []
        if not heads:
            return Card(END_LABELS.get(name, name))
        card = self._card(agent, name, heads)
        is_tool_node = all(
            self._group(each) == "Tools" and each.id in self._report.behaviors for each in heads
        )
        return card._replace(link=f"#agent-{agent.id}-tools") if is_tool_node and heads[1:] else card

    def _card(self, holder: Agent | None, name: str, heads: Sequence[Behavior]) -> Card:
        if part := self._shown.get(heads[0].id):
            held = _heads_among(self._analysis.behaviors[key] for key in part.behavior_ids)
            return Card(name, Standing(self._report, held), f"#agent-{part.id}")
        standing = Standing(self._report, heads)
        is_changed = any((holder.id if holder else "", each.id) in self._changed for each in heads)
        link = self._panels.link(heads[0])
        return Card(name, standing, link, is_changed=is_changed and not standing.change)


def _listed(section: Section, groups: dict[str, list[Card]]) -> Iterator[Markup]:
    for name, cards in groups.items():
        if cards:
            listed = tag("div", *(each.render() for each in sorted(cards, key=_worst_first)), class_="cards")
            id = f"{section.id}-tools" if name == "Tools" else None
            yield tag("div", tag("h3", name), listed, class_="group", id=id)


def _short_place(behavior: Behavior) -> str:
    return "/".join(str(behavior.anchor).split("/")[-2:])


def _heads_among(behaviors: Iterable[Behavior]) -> list[Behavior]:
    return [
        each
        for each in behaviors
        if not each.is_outcome and each.type is not BehaviorType.WORKFLOW_TRANSITION
    ]


def _worst_first(card: Card) -> tuple[object, ...]:
    assert card.standing
    severity = max((each.severity.rank for each in card.standing.findings), default=-1)
    return card.standing.is_settled, -severity, WORST_FIRST.index(card.standing.status)
