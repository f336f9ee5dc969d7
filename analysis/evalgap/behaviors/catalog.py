"""The catalogue: every behaviour of the repository, built from the facts that its files declare."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalgap.behaviors.edges import edges_from
from evalgap.behaviors.helpers import Helper, own_helpers, twin_name
from evalgap.behaviors.identity import digest
from evalgap.behaviors.stakes import stakes_in, stakes_in_description, stakes_of_request
from evalgap.behaviors.units import UnitEntry, build_unit, with_failures_of
from evalgap.blame import working_on
from evalgap.frameworks.kit.facts import (
    GuardFact,
    Holder,
    HolderFact,
    Includes,
    LinkFact,
    UnitFact,
    UnmappedRoute,
)
from evalgap.index.codebase import Codebase
from evalgap.index.source import Definition, FunctionKey
from evalgap.interpreter.escapes import Handover
from evalgap.model import (
    Agent,
    Behavior,
    BehaviorType,
    Edge,
    Problem,
    Safeguard,
    Span,
    Stake,
    Step,
    UnitKind,
    worst_stake,
)


@dataclass(frozen=True, slots=True)
class Declared:
    """A behaviour with no code of its own: an agent, an edge, a handoff, a third party's tool."""

    behavior: Behavior
    source: str
    target: str
    names: frozenset[str]
    request: str = ""
    """For an operation of the repository's own API, its HTTP method."""
    rivals: frozenset[str] = frozenset()
    """For a handoff, the other agents that hand off to the same target."""
    agent_file: str = ""
    """For an agent, its handoff or its edge, the file that builds the agent."""
    origin: str = ""
    """For an agent, what tells it from its namesakes."""
    delegated: tuple[FunctionKey, ...] | None = None
    """For an agent that is used as a tool, the units that it holds."""
    label: str = ""
    """For an edge that is not always taken, what decides."""

    def is_among(self, agent_files: Collection[str]) -> bool:
        """Whether a run of agents built in these files may involve it. With none, any run may."""
        return not self.agent_file or not agent_files or self.agent_file in agent_files

    @property
    def is_risky_delegation(self) -> bool:
        """An agent that "writes" or "creates" may only compose a text."""
        return self.delegated is not None and self.stake not in (None, Stake.WRITES)

    @property
    def stake(self) -> Stake | None:
        return worst_stake(self.behavior.stakes)


@dataclass(slots=True)
class Catalog:
    units: dict[FunctionKey, UnitEntry] = field(default_factory=dict)
    declared: list[Declared] = field(default_factory=list)
    agents: list[Agent] = field(default_factory=list)
    holders: dict[str, list[Holder]] = field(default_factory=dict)
    """By agent id: the agent itself, then the toolsets, tasks and agents that it is made of."""
    own: dict[str, frozenset[str]] = field(default_factory=dict)
    """By agent id: its units and what it declares, without those of the agents that it is made of."""
    readings: dict[Holder, list[HolderFact]] = field(default_factory=dict)
    """Every reading of each holder. A factory has one for each caller."""
    problems: list[Problem] = field(default_factory=list)
    handovers: list[Handover] = field(default_factory=list)
    unmapped_routes: list[UnmappedRoute] = field(default_factory=list)
    built: dict[object, UnitEntry] = field(default_factory=dict)
    """Entries by what they were built from, for the next catalogue to reuse."""
    helpers: dict[Definition, tuple[Helper, ...]] = field(default_factory=dict)
    """Likewise each tool's own helpers."""


def build_catalog(codebase: Codebase, facts: Iterable[object], previous: Catalog) -> Catalog:
    by_type: dict[type, dict[Any, None]] = defaultdict(dict)
    for fact in facts:
        by_type[type(fact)][fact] = None

    def is_source(path: str) -> bool:
        return path not in codebase or not codebase.file(path).is_test

    catalog = Catalog()
    unit_facts = [fact for fact in by_type[UnitFact] if is_source(fact.function.path)]
    _add_units(catalog, codebase, unit_facts, previous)
    holders = _distinct_holders([fact for fact in by_type[HolderFact] if is_source(fact.holder.span.path)])
    for fact in by_type[HolderFact]:
        catalog.readings.setdefault(fact.holder, []).append(fact)
    links = sorted((fact for fact in by_type[LinkFact] if is_source(fact.span.path)), key=_link_order)
    members = _Members(by_type[Includes])
    for fact in unit_facts:
        if fact.holder and (entry := catalog.units.get(fact.function)):
            members.units[fact.holder][fact.function] = entry
            members.steps[fact.holder].append((entry, fact))
            if entry.unit.kind in (UnitKind.GUARDRAIL, UnitKind.VALIDATOR):
                members.guards[fact.holder].append(
                    Safeguard(entry.unit.subject, fact.protects, entry.unit.id)
                )
    for fact in by_type[GuardFact]:
        members.guards[fact.holder].append(fact.guard)
    _add_links(catalog, links, members, {fact.holder: fact.prose for fact in holders})
    _add_agents(catalog, holders, members)
    catalog.problems = [problem for problem in by_type[Problem] if is_source(problem.path)]
    catalog.handovers = list(by_type[Handover])
    catalog.unmapped_routes = [fact for fact in by_type[UnmappedRoute] if is_source(fact.span.path)]
    return catalog


def _add_units(catalog: Catalog, codebase: Codebase, facts: list[UnitFact], previous: Catalog) -> None:
    registrations: dict[FunctionKey, list[UnitFact]] = defaultdict(list)
    for fact in facts:
        registrations[fact.function].append(fact)
    helpers = _helpers_by_tool(catalog, codebase, facts, previous)
    for key, own in sorted(registrations.items()):
        as_unit = [fact for fact in own if fact.kind is not UnitKind.HELPER]
        if as_unit and (definition := codebase.definition(key)):
            inputs = (definition, frozenset(own), *helpers[key])
            if (entry := previous.built.get(inputs)) is None:
                with working_on(key.path):
                    entry = build_unit(definition, as_unit)
                    for helper in helpers[key]:
                        entry = with_failures_of(entry, helper)
                    entry = replace(entry, edges={fact: tuple(edges_from(entry, fact)) for fact in own})
            catalog.units[key] = catalog.built[inputs] = entry


def _helpers_by_tool(
    catalog: Catalog, codebase: Codebase, facts: list[UnitFact], previous: Catalog
) -> dict[FunctionKey, list[Helper]]:
    """The functions that a tool only forwards to, and its own helpers. Each serves one tool."""
    found = [
        (served, Helper(callee))
        for served, key in sorted({(fact.serves, fact.function) for fact in facts if fact.serves})
        if (callee := codebase.definition(key))
    ]
    twins: dict[tuple[str, str], list[Definition]] = defaultdict(list)
    for key in sorted({fact.function for fact in facts if fact.kind is UnitKind.TOOL}):
        if tool := codebase.definition(key):
            twins[key.path, twin_name(key.symbol)].append(tool)
    for tool, forms in ((each, group) for group in twins.values() for each in group):
        with working_on(tool.key.path):
            own = previous.helpers[tool] if tool in previous.helpers else own_helpers(tool, forms)
        catalog.helpers[tool] = own
        found += ((tool.key, each) for each in own)
    helpers = defaultdict(list)
    taken = {fact.function for fact in facts if fact.kind is not UnitKind.HELPER}
    for served, helper in found:
        if helper.definition.key not in taken:
            taken.add(helper.definition.key)
            helpers[served].append(helper)
    return helpers


def _distinct_holders(facts: list[HolderFact]) -> list[HolderFact]:
    """One fact for each holder: the fullest, where a factory was read both alone and from a caller."""
    ordered = sorted(
        facts, key=lambda fact: (fact.holder, len(fact.linked_files), len("".join(fact.prose)), fact.prose)
    )
    return list({fact.holder: fact for fact in ordered}.values())


def _link_order(fact: LinkFact) -> tuple[object, ...]:
    return (
        fact.span,
        fact.type,
        fact.source,
        fact.target,
        fact.description,
        fact.holder is None,
        fact.holder or (),
    )


class _Members:
    """What each holder holds."""

    def __init__(self, inclusions: Iterable[Includes]) -> None:
        self.units: dict[Holder, dict[FunctionKey, UnitEntry]] = defaultdict(dict)
        self.steps: dict[Holder, list[tuple[UnitEntry, UnitFact]]] = defaultdict(list)
        self.declared: dict[Holder, list[Declared]] = defaultdict(list)
        self.guards: dict[Holder, list[Safeguard]] = defaultdict(list)
        self._parts: dict[Holder, set[Holder]] = defaultdict(set)
        self._nodes: dict[tuple[Holder, Holder], set[str]] = defaultdict(set)
        for each in inclusions:
            self._parts[each.holder].add(each.part)
            self._nodes[each.holder, each.part].add(each.step)

    def with_parts(self, holder: Holder, but: Collection[Holder] = ()) -> list[Holder]:
        found = [holder]
        for each in found:
            found += sorted(part for part in self._parts[each] if part not in found and part not in but)
        return found

    def steps_of(self, holder: Holder, agent_ids: Mapping[Holder, str]) -> Iterator[Step]:
        for part in self.with_parts(holder, but=agent_ids):
            for node in sorted(self._nodes.get((holder, part), [""])):
                yield from (Step(node or fact.name, entry.unit.id) for entry, fact in self.steps[part])
            for inner in sorted(each for each in self._parts[part] if each in agent_ids):
                yield from (Step(node or inner.name, agent_ids[inner]) for node in self._nodes[part, inner])

    def ids_in(self, holders: Iterable[Holder]) -> Iterator[str]:
        for holder in holders:
            yield from (entry.unit.id for entry in self.units[holder].values())
            yield from (each.behavior.id for each in self.declared[holder])

    def guards_of(self, holder: Holder) -> Iterator[Safeguard]:
        yield from self.guards[holder]
        for each in self.declared[holder]:
            if each.behavior.type is BehaviorType.APPROVAL:
                yield Safeguard(None, each.target, is_afterwards=" after " in each.behavior.description)
            elif each.behavior.type is BehaviorType.GUARDRAIL_TRIP:
                yield Safeguard("judged by a model")
        for entry in self.units[holder].values():
            for branch in entry.branches:
                if branch.behavior.type is BehaviorType.APPROVAL:
                    yield Safeguard(None, entry.unit.subject, branch.behavior.id)


def _first_line(span: Span) -> Span:
    return (
        span if span.line == span.end_line else replace(span, end_line=span.line, end_column=span.column + 1)
    )


def _add_links(
    catalog: Catalog, links: list[LinkFact], members: _Members, prose: Mapping[Holder, Sequence[str]]
) -> None:
    known: dict[str, Declared] = {}
    senders: dict[tuple[str, str], set[str]] = defaultdict(set)
    for link in links:
        if link.type is BehaviorType.HANDOFF:
            senders[posixpath.dirname(link.span.path), link.target].add(link.source)
    for link in links:
        is_tool = link.type is BehaviorType.TOOL_INVOCATION
        owner = "" if is_tool or not link.holder else link.holder.name
        id = digest(
            link.span.path, link.type, owner, "" if is_tool else link.source, link.target, link.description
        )
        if id not in known:
            span = _first_line(link.span)
            subject = link.target if is_tool else link.source.replace("__start__", "START")
            description = link.description.replace("__end__", "END")
            behavior = Behavior(
                id, link.type, subject, span, span, description, link.framework, None, owner, "", link.target
            )
            if link.request:
                behavior = replace(behavior, stakes=stakes_of_request(link.request, link.target))
            elif is_tool:
                behavior = replace(behavior, stakes=stakes_in([link.target]))
            names = frozenset([link.target, *link.names])
            rivals = frozenset(senders[posixpath.dirname(span.path), link.target] - {link.source})
            is_own = link.type in (BehaviorType.HANDOFF, BehaviorType.WORKFLOW_TRANSITION)
            agent_file = link.holder.span.path if link.holder and is_own else ""
            details = link.source, link.target, names, link.request, rivals, agent_file
            known[id] = Declared(behavior, *details, label=link.label)
            if link.agent:
                known[id] = _as_delegation(known[id], link.agent, members, prose.get(link.agent, ()))
        if link.holder:
            members.declared[link.holder].append(known[id])
    catalog.declared += known.values()


def _as_delegation(tool: Declared, agent: Holder, members: _Members, prose: Sequence[str]) -> Declared:
    """An agent that is used as a tool puts at stake what its name, its description and its own tools do."""
    held = {key: entry for part in members.with_parts(agent) for key, entry in members.units[part].items()}
    stakes = tool.behavior.stakes.union(
        stakes_in([f"{agent.name} agent"]),
        *(
            stakes_in_description(each.partition(": ")[2])
            for each in prose
            if each.startswith(("description", "instruction"))
        ),
        *(entry.invocation.stakes for entry in held.values()),
    )
    return replace(tool, behavior=replace(tool.behavior, stakes=stakes), delegated=tuple(sorted(held)))


def _agent_ids(holders: list[HolderFact]) -> Iterator[tuple[Holder, str]]:
    seen = Counter[str]()
    for fact in holders:
        if fact.kind != "toolset":
            essence = digest(fact.holder.span.path, fact.kind, fact.holder.name)
            seen[essence] += 1
            yield fact.holder, digest(essence, seen[essence])


def _add_agents(catalog: Catalog, holders: list[HolderFact], members: _Members) -> None:
    agents = dict(_agent_ids(holders))
    graphs = {fact.holder for fact in holders if fact.kind == "graph"}
    for fact in holders:
        if fact.holder not in agents:
            continue
        id, span, name = agents[fact.holder], _first_line(fact.holder.span), fact.holder.name
        itself = Behavior(
            id, BehaviorType.AGENT, name, span, span, "is run", fact.framework, None, fact.symbol
        )
        names, origin = frozenset([name]), fact.holder.origin
        catalog.declared.append(Declared(itself, name, name, names, agent_file=span.path, origin=origin))
        catalog.holders[id] = parts = members.with_parts(fact.holder)
        entries = {
            key: entry for part in parts for key, entry in sorted(members.units[part].items())
        }.values()
        declared = [each for part in parts for each in members.declared[part]]
        held = [
            each
            for entry in entries
            for each in (entry.invocation, *(branch.behavior for branch in entry.branches))
        ]
        ids = dict.fromkeys(each.id for each in (itself, *held, *(each.behavior for each in declared)))
        # A graph that is a node of another keeps its edges to itself.
        drawn = members.with_parts(fact.holder, but=graphs)
        edges = [
            Edge(each.source, each.target, each.behavior.id, each.label)
            for part in drawn
            for each in members.declared[part]
            if each.behavior.type is not BehaviorType.TOOL_INVOCATION
            if each.source != each.target or each.behavior.type is BehaviorType.WORKFLOW_TRANSITION
        ] + [edge for part in drawn for entry, step in members.steps[part] for edge in entry.edges[step]]
        details = (fact.symbol, tuple(ids), tuple(dict.fromkeys(edges)), fact.prose, fact.linked_files)
        toolsets = members.with_parts(fact.holder, but=agents)[1:]
        catalog.own[id] = frozenset(members.ids_in([fact.holder, *toolsets]))
        guards = {*members.guards_of(fact.holder)} | {
            replace(guard, protects=guard.protects or part.name)
            for part in toolsets
            for guard in members.guards_of(part)
        }
        defences = tuple(sorted(guards, key=repr)), tuple(part.name for part in toolsets)
        steps = tuple(sorted({*members.steps_of(fact.holder, agents)}, key=repr))
        catalog.agents.append(Agent(id, name, fact.kind, fact.framework, span, *details, *defences, steps))
