"""Finds the agent that an eval runs, and its team: the other agents that it may run in turn."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Final, TypeVar

from evalgap.behaviors.catalog import Catalog, Declared
from evalgap.behaviors.units import UnitEntry
from evalgap.evals.trace import Run
from evalgap.index.source import FunctionKey
from evalgap.model import Agent, BehaviorType, Eval, UnitKind

T = TypeVar("T")
_RUNS_AN_AGENT: Final = re.compile(
    r"\.(a?run|run_sync|run_async|run_stream\w*|a?invoke|a?stream|kickoff\w*)\("
)


@dataclass(frozen=True, eq=False)
class Team:
    """An agent, with those that it hands off to or uses as tools, however indirectly."""

    members: tuple[Agent, ...]
    units: tuple[UnitEntry, ...]
    declared: tuple[Declared, ...]

    @property
    def lead(self) -> Agent:
        return self.members[0]

    @cached_property
    def routes(self) -> frozenset[str]:
        """Every name for a place that it can go next."""
        labels = (branch.label for entry in self.units for branch in entry.branches)
        ends = (end for agent in self.members for edge in agent.edges for end in (edge.source, edge.target))
        return frozenset([*filter(None, labels), *ends, *(agent.name for agent in self.members)])

    @cached_property
    def names(self) -> frozenset[str]:
        return self.routes.union(
            *(each.names for each in self.units), *(each.names for each in self.declared)
        )

    @cached_property
    def folder(self) -> str:
        """What the paths of all its code start with."""
        paths = [*(each.span.path for each in self.members), *(each.unit.span.path for each in self.units)]
        return posixpath.join(posixpath.commonpath([posixpath.dirname(path) for path in paths]), "")


def nearest(things: Iterable[T], path: str, path_of: Callable[[T], str]) -> list[T]:
    depths = [(len(posixpath.commonpath([path, path_of(each)])), each) for each in things]
    deepest = max((depth for depth, _ in depths), default=0)
    return [each for depth, each in depths if depth == deepest]


class Teams:
    """Works out only what it is asked."""

    def __init__(self, catalog: Catalog, is_near: Callable[[str, str], bool]) -> None:
        self._catalog = catalog
        self._is_near = is_near
        self._teams: dict[str, Team] = {}
        self._holding: dict[str, dict[FunctionKey, list[Team]]] = {}
        self._run_by: dict[tuple[str, str, frozenset[str]], Team | None] = {}

    @cached_property
    def _units(self) -> dict[str, UnitEntry]:
        return {entry.unit.id: entry for entry in self._catalog.units.values()}

    @cached_property
    def _declared(self) -> dict[str, Declared]:
        return {each.behavior.id: each for each in self._catalog.declared}

    @cached_property
    def _named(self) -> dict[str, list[Agent]]:
        named = defaultdict(list)
        for agent in self._catalog.agents:
            named[agent.name].append(agent)
        return dict(named)

    def tools_of(self, agent: Agent) -> list[UnitEntry]:
        units = filter(None, map(self._units.get, agent.behavior_ids))
        return [each for each in units if each.unit.kind is UnitKind.TOOL]

    def declared_by(self, agent: Agent) -> list[Declared]:
        return list(filter(None, map(self._declared.get, agent.behavior_ids)))

    def _agents_named(self, name: str, path: str) -> list[Agent]:
        near = (each for each in self._named.get(name, ()) if self._is_near(path, each.span.path))
        return nearest(near, path, lambda each: each.span.path)

    def of(self, lead: Agent) -> Team:
        if lead.id not in self._teams:
            members, seen = [lead], {lead.id}
            for agent in members:
                for link in self.declared_by(agent):
                    is_link = link.behavior.type is not BehaviorType.AGENT
                    others = self._agents_named(link.target, agent.span.path) if is_link else []
                    if len(others) == 1 and others[0].id not in seen:
                        seen.add(others[0].id)
                        members.append(others[0])
            ids = dict.fromkeys(each for agent in members for each in agent.behavior_ids)
            units = filter(None, map(self._units.get, ids))
            declared = filter(None, map(self._declared.get, ids))
            self._teams[lead.id] = Team(tuple(members), tuple(units), tuple(declared))
        return self._teams[lead.id]

    def run_in(self, path: str, run: Run) -> Team | None:
        """The team that an eval in this file runs. None for an agent that the eval builds itself."""
        key = (path, run.agent, frozenset(run.names))
        if key not in self._run_by:
            functions = frozenset().union(*run.names.values()) & self._catalog.units.keys()
            named = self._holders(run.agent, functions)
            shares = Counter(team for team in named if self._is_near(path, team.lead.span.path))
            most = max(shares.values(), default=0)
            best = [team for team, share in shares.items() if share == most]
            best = nearest(best, path, lambda team: team.lead.span.path)
            self._run_by[key] = best[0] if len(best) == 1 else None
        return self._run_by[key]

    def _holders(self, name: str, functions: Collection[FunctionKey]) -> Iterable[Team]:
        """The teams whose lead has this name. Given functions, each comes once for each that it holds."""
        teams = map(self.of, self._named.get(name, ()))
        if not functions:
            return teams
        if name not in self._holding:
            self._holding[name] = defaultdict(list)
            for team in teams:
                for entry in team.units:
                    self._holding[name][entry.definition.key].append(team)
        return (team for key in functions for team in self._holding[name][key])

    def among_namesakes(self, source: Eval, run: Run) -> Agent | None:
        """Which of the agents that share its name a run is of, if that is known."""
        team = self.run_in(source.span.path, run) if len(self._named.get(run.agent, ())) > 1 else None
        return team.lead if team else None

    @cached_property
    def _outermost(self) -> list[Team]:
        """The teams that are no part of a larger one. In a cycle of handoffs, one for each member."""
        teams = [self.of(agent) for agent in self._catalog.agents]
        inner = {each.id for team in teams for each in team.members if team.lead not in self.of(each).members}
        wholes = [set(team.lead.behavior_ids) for team in teams if team.lead.kind != "agent"]
        return [
            team
            for team in teams
            if team.lead.id not in inner
            and not (
                (own := set(team.lead.behavior_ids[1:]))
                and any(len(own) + 1 < len(each) and own < each for each in wholes)
            )
        ]

    def meant_by(self, path: str, names: Collection[str]) -> list[Team]:
        """The team that a dataset is about, by the names that it gives and where it lies.

        Several only if they are one team with different leads.
        """
        near = [team for team in self._outermost if self._is_near(path, team.lead.span.path)]
        shares = {team: sum(name in team.names for name in names) for team in near}
        most = max(shares.values(), default=0)
        best = [team for team in near if shares[team] == most and (most or team.lead.kind != "server")]
        best = nearest(best, path, lambda team: team.lead.span.path)
        return best if len({frozenset(each.id for each in team.members) for team in best}) == 1 else []

    def defined_in(self, paths: Collection[str]) -> list[Team]:
        return [team for team in self._outermost if team.lead.span.path in paths]

    def is_fully_known(self, team: Team) -> bool:
        """Whether every name that its runs can show is among its `names`."""
        members = {agent.name for agent in team.members}
        foreign = (
            each.behavior.type in (BehaviorType.TOOL_INVOCATION, BehaviorType.HANDOFF)
            and not each.request
            and each.target not in members
            for each in team.declared
        )
        delegating = (
            entry.unit.kind is UnitKind.TOOL and _RUNS_AN_AGENT.search(entry.definition.text)
            for entry in team.units
        )
        dynamic = (problem.path.startswith(team.folder) for problem in self._catalog.problems)
        return not (any(foreign) or any(dynamic) or any(delegating))
