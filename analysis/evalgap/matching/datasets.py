"""Ties each dataset to the agent that it runs, and each name in it to a tool, handoff or route."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import islice

from evalgap.behaviors.catalog import Catalog
from evalgap.blame import working_on
from evalgap.evals.datasets.calls import ExpectedCall
from evalgap.evals.datasets.dataset_index import (
    MAX_PLACES,
    MAX_REPLAYS,
    CasesForName,
    Dataset,
    add_case,
)
from evalgap.evals.datasets.rows import Case
from evalgap.evals.results import Evals
from evalgap.evals.trace import Run, Trace, UnitCall
from evalgap.index.source import FunctionKey
from evalgap.interpreter.values import NOTHING
from evalgap.interpreter.visits import Check
from evalgap.matching.eval_links import EvalLinks, MissingName
from evalgap.matching.evidence import EvidenceIndex
from evalgap.matching.spellings import Spellings, shared
from evalgap.matching.teams import Team
from evalgap.model import BehaviorType, Eval, Problem, ProblemKind, UnitKind
from evalgap.reachability.names import Reachability

Replay = Callable[[FunctionKey, str], Trace]


def add_datasets(
    known: EvidenceIndex, catalog: Catalog, evals: Evals, reachability: Reachability, replay: Replay
) -> None:
    links = known.links
    linker = _Linker(known, catalog, links, reachability, replay)
    followed = {source for source, _ in evals.traced if source.span.path in evals.datasets}
    for source, run in [pair for pairs in known.runs.values() for pair in pairs]:
        if team := links.teams.run_in(source.span.path, run):
            links.runs[team].append((source, run))
            if source not in followed:
                linker.add_strays(source, run, team)
    for path, dataset in evals.datasets.items():
        # The cases that were followed as code are counted already.
        cases = max(dataset.whole.cases - sum(each.span.path == path for each in followed), 0)
        with working_on(path):
            linker.add(replace(dataset, whole=replace(dataset.whole, cases=cases)))


class _Linker:
    def __init__(
        self,
        known: EvidenceIndex,
        catalog: Catalog,
        links: EvalLinks,
        reachability: Reachability,
        replay: Replay,
    ) -> None:
        self._known = known
        self._catalog = catalog
        self._links = links
        self._reachability = reachability
        self._replay = replay
        self._spellings = Spellings(catalog, links.teams)

    def add_strays(self, source: Eval, run: Run, team: Team) -> None:
        """What code expects beyond its agent's choices: routes to steps, and names that it does not hold."""
        for step in sorted(run.expected & team.routes):
            self._add_route(step, CasesForName(expected=[source]), source.span.path, [team])
        expected, forbidden = (sorted(each.difference(run.names)) for each in (run.expected, run.forbidden))
        if expected or forbidden:
            dataset = Dataset(source, runs=((source, run),))
            case = Case(
                source.span.path, source.span.line, "", [*map(ExpectedCall, expected)], forbidden=forbidden
            )
            add_case(dataset, case, source)
            self._add_names(dataset, self._spellings.of(dataset), [team], is_stated=True)

    def add(self, dataset: Dataset) -> None:
        dataset = self._spellings.with_lists_split(dataset)
        path, known, spellings = dataset.whole.span.path, self._known, self._spellings.of(dataset)
        stated = self._stated_teams(dataset)
        is_about_no_agent = dataset.code == () or (
            dataset.runs and not any(run.agent for _, run in dataset.runs)
        )
        is_about_no_agent = is_about_no_agent or not (spellings or dataset.is_of_agents)
        teams = stated or ([] if is_about_no_agent else self._links.teams.meant_by(path, spellings.values()))
        self._add_names(dataset, spellings, teams, is_stated=bool(stated))
        for team in teams if dataset.whole.cases or dataset.runs else ():
            self._add_run(dataset, team)
        if stated or len(teams) == 1:
            self._add_starts(dataset, spellings, teams)
        for word in shared(dataset.unread, self._spellings.names):
            known.doubt(known.meant(word, path), dataset.unread[word])
        for word in islice(dataset.unread, MAX_PLACES):
            known.doubt(self._spellings.served(word), dataset.unread[word])
        for provider in dataset.providers if dataset.whole.cases else ():
            if self._links.codebase.definition(provider):
                self._add_provider(provider, dataset.whole)

    def _add_provider(self, provider: FunctionKey, source: Eval) -> None:
        """The cases' assertions on its output may check whatever it runs."""
        trace = self._replay(provider, "{}")
        reached = {call.function for call in trace.calls}
        if trace.doubts:
            reachable = self._reachability.reachable_units.function(provider) or NOTHING
            units = filter(None, map(self._catalog.units.get, reachable))
            reached |= {each.definition.key for each in units if each.unit.kind is not UnitKind.TOOL}
        reason = f"the output of {provider.path} is not followed into these assertions"
        self._known.doubt(reached, Problem(source.span.path, 1, reason, ProblemKind.DYNAMIC))

    def _stated_teams(self, dataset: Dataset) -> list[Team]:
        """Those that code runs it on, or that its own settings lead to."""
        teams = self._links.teams
        found = [teams.run_in(source.span.path, run) for source, run in dataset.runs]
        if scripts := set(dataset.code or ()):
            agent_files = {agent.span.path for agent in self._catalog.agents}
            used = {
                each
                for each in agent_files
                if each in scripts or scripts & {*self._reachability.importers(each)}
            }
            found += defined if len(defined := teams.defined_in(used)) == 1 else []
        return list(dict.fromkeys(filter(None, found)))

    def _add_run(self, dataset: Dataset, team: Team) -> None:
        self._links.datasets[team].append(dataset)
        whole = dataset.whole
        allowing = [(source, {*map(self._spellings.own, names)}) for source, names in dataset.exclusive]
        for entry in team.units:
            unit_evidence = self._known.by_function[entry.definition.key]
            if whole.cases:
                unit_evidence.offered_to.append(whole)
            if entry.unit.kind is UnitKind.TOOL:
                unit_evidence.forbidden_by += (
                    source for source, names in allowing if names.isdisjoint(entry.names)
                )
        if whole.cases:
            self._known.runs[team.lead.name].append((whole, _run_of(team)))

    def _add_starts(self, dataset: Dataset, spellings: Mapping[str, str], teams: list[Team]) -> None:
        """Where several agents hand off to one target, a case counts for the agent that it starts from."""
        for team in teams:
            contested = {name for each in team.declared if each.rivals for name in each.names}
            for cases in (dataset.names[name] for name, own in spellings.items() if own in contested):
                sources = (replace(each, cases=0) for each in (*cases.routed, *cases.expected))
                self._known.runs[team.lead.name] += ((source, _run_of(team)) for source in sources)

    def _add_names(
        self, dataset: Dataset, spellings: Mapping[str, str], teams: list[Team], is_stated: bool
    ) -> None:
        is_checked = not dataset.runs or any(run.output >= Check.LOOSE for _, run in dataset.runs)
        held = NOTHING.union(*(team.names for team in teams), *(run.names for _, run in dataset.runs))
        is_closed = bool(teams) and all(run.is_complete for _, run in dataset.runs)
        is_closed = is_closed and all(map(self._links.teams.is_fully_known, teams))
        unseen = NOTHING if dataset.sees_into_tools else self._inside_tools(teams)
        # With no word of the outer agent, it may be run on the inner one.
        unseen = unseen if is_stated or not unseen.issuperset(spellings.values()) else NOTHING
        for name, own in spellings.items():
            cases = dataset.names[name]
            keys = self._spellings.served(name) or self._units_for(own, dataset, teams if is_stated else ())
            if is_stated and own not in held and all(team.lead.kind == "agent" for team in teams):
                # It belongs to another agent than the one that runs.
                if is_closed:
                    self._add_missing(dataset, name, teams[0], is_elsewhere=True)
                else:
                    self._mention(keys, cases)
                continue
            if own in unseen or (is_checked and _is_unused(dataset)):
                self._mention(keys, cases)
                continue
            if is_checked:
                handoffs = [] if is_stated and own == teams[0].lead.name else cases.routed
                self._known.expected_names[own] += (*cases.expected, *handoffs)
                self._add_route(own, cases, dataset.whole.span.path, teams)
            # The two halves of one tool, `_run` and `_arun`, are no ambiguity.
            is_clear = len({(key.path, key.symbol.rpartition(".")[0] or key.symbol) for key in keys}) == 1
            for key in keys if is_clear else ():
                self._add_calls(key, cases, is_checked)
            self._mention(() if is_clear else keys, cases)
            for key in keys if is_checked else ():
                self._known.by_function[key].forbidden_by += cases.forbidden
        self._add_unknown_names(dataset, spellings, teams, is_closed, is_stated)

    def _inside_tools(self, teams: list[Team]) -> frozenset[str]:
        """The tools that only agents which are themselves used as tools hold."""
        links = (each for team in teams for each in team.declared)
        used = {each.target for each in links if each.behavior.type is BehaviorType.TOOL_INVOCATION}
        inner: set[str] = set()
        outer: set[str] = set()
        for team in teams:
            for agent in team.members:
                names = inner if agent.name in used and agent is not team.lead else outer
                names.update(*(each.names for each in self._links.teams.tools_of(agent)))
        return frozenset(inner - outer)

    def _add_route(self, name: str, cases: CasesForName, path: str, teams: Collection[Team]) -> None:
        """A case that expects a route checks the router. So does one that expects a step with one way in."""
        ways_in = {
            edge for team in teams for each in team.members for edge in each.edges if edge.target == name
        }
        sources = cases.routed + (cases.expected if len(ways_in) == 1 else [])
        units = [each for team in teams for each in team.units] if teams else self._catalog.units.values()
        routers = {
            entry.definition.key
            for entry in (units if sources else ())
            if any(each.label and name in (each.label, each.behavior.action) for each in entry.branches)
            if self._known.is_near(path, entry.unit.span.path)
        }
        is_clear = len(routers) < 2 or any(
            routers <= {each.definition.key for each in team.units} for team in teams
        )
        if not is_clear:
            # It is not known which of these graphs the case runs.
            self._mention(routers, CasesForName(mentioned=sources))
        for key in routers if is_clear else ():
            self._known.by_function[key].expected_by += sources
            self._known.expected_routes[key, name] += sources

    def _units_for(self, name: str, dataset: Dataset, teams: Collection[Team]) -> list[FunctionKey]:
        held = [entry.definition.key for team in teams for entry in team.units if name in entry.names]
        return list(dict.fromkeys(held)) or self._known.meant(name, dataset.whole.span.path)

    def _mention(self, keys: Collection[FunctionKey], cases: CasesForName) -> None:
        for key in keys:
            self._known.by_function[key].mentioned_by += (*cases.expected, *cases.exercised, *cases.mentioned)

    def _add_calls(self, key: FunctionKey, cases: CasesForName, is_checked: bool) -> None:
        by_function = self._known.by_function
        unit_evidence = by_function[key]
        unit_evidence.mentioned_by += cases.mentioned
        unit_evidence.calls += (
            (each, UnitCall(key, True, Check.NONE, by_agent=True)) for each in cases.exercised
        )
        if not is_checked:
            unit_evidence.calls += (
                (each, UnitCall(key, False, Check.NONE, by_agent=True)) for each in cases.expected
            )
            return
        unit_evidence.expected_by += cases.expected
        unit_evidence.unguided += cases.unguided
        if cases.unguided and len(cases.replays) >= MAX_REPLAYS:
            place = cases.unguided[-1].span
            reason = f"only the first {MAX_REPLAYS} sets of expected arguments are followed into a tool"
            unit_evidence.doubts.add(Problem(place.path, place.line, reason, ProblemKind.LIMIT))
        for arguments, (source, checks) in cases.replays.items():
            for each in self._replay(key, arguments).hits:
                hit = each._replace(
                    check=Check.LOOSE if checks else Check.NONE, by_agent=True, is_unexpected=False
                )
                by_function[each.function].hits[each.site].append((source, hit))

    def _add_unknown_names(
        self,
        dataset: Dataset,
        spellings: Mapping[str, str],
        teams: list[Team],
        is_closed: bool,
        is_stated: bool,
    ) -> None:
        """Such a name is a part of a tool's name, a pattern, or out of date."""
        path = dataset.whole.span.path
        known = [
            dataset.names[name] for name, own in spellings.items() if any(own in team.names for team in teams)
        ]
        for name in islice((each for each in dataset.names if each not in spellings), MAX_PLACES):
            cases, resembling = dataset.names[name], sorted(self._spellings.resembling(name))
            for other in resembling:
                keys = self._known.meant(other, path)
                self._mention(keys, cases)
                for key in keys:
                    self._known.by_function[key].forbidden_by += cases.forbidden
            # A dataset that shares no such name with the team may be about something else altogether.
            is_ours = any(each.expected for each in known) or is_stated
            is_ours = is_ours if cases.expected else any(each.routed for each in known)
            if is_closed and is_ours and not any(each in team.names for team in teams for each in resembling):
                self._add_missing(dataset, name, teams[0], is_elsewhere=False)

    def _add_missing(self, dataset: Dataset, name: str, team: Team, is_elsewhere: bool) -> None:
        cases = dataset.names[name]
        if any(name in run.names for _, run in dataset.runs):
            return
        if sources := cases.expected or (() if is_elsewhere else cases.routed):
            kind, place = "tool" if cases.expected else "route", dataset.places.get(name, sources[0].span)
            self._links.missing.append(MissingName(name, kind, sources[0], place, team, is_elsewhere))


def _is_unused(dataset: Dataset) -> bool:
    """Python rows are followed into the evals that import them, where a check of them would be seen."""
    is_followed = dataset.whole.format == "python" and dataset.is_loaded
    return is_followed and not any(run.mentioned or run.forbidden for _, run in dataset.runs)


def _run_of(team: Team) -> Run:
    names = {entry.unit.subject: frozenset([entry.definition.key]) for entry in team.units}
    return Run(team.lead.name, names, NOTHING, NOTHING, NOTHING, Check.LOOSE, False)
