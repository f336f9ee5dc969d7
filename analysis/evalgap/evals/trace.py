"""The trace of an eval: what it did, as plain data that holds no positions and can cross processes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from evalgap.evals.inference import possible_exits, presupposed_by
from evalgap.frameworks.kit.tools import MISSING_TOOLS
from evalgap.frameworks.kit.walks import PASSAGES
from evalgap.index.source import Definition, Dependency, FunctionKey
from evalgap.interpreter.idle import Idle, why_idle
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import Unknown
from evalgap.interpreter.visits import NOT_ENTERED, PROPAGATED, Check, Exit, UnfollowedCall, Visit
from evalgap.model import OnRequest


class UnitCall(NamedTuple):
    """That an eval calls a function."""

    function: FunctionKey
    certain: bool
    check: Check
    """On its result or its effects."""
    by_agent: bool = False
    blind: bool = False
    """Which way it left could not be worked out at all."""
    leaves: bool = True
    """False if all that is seen is a callee's exception passing through."""


class OutcomeHit(NamedTuple):
    """That an eval leaves a function by a statement, or passes one that matters."""

    function: FunctionKey
    site: int
    label: str | None
    certain: bool
    check: Check
    effects: Check = Check.NONE
    by_agent: bool = False
    is_unexpected: bool = False
    """If it is a failure or a refusal, no check of the eval could fit it."""


class Run(NamedTuple):
    """That an eval runs an agent, and what it says of the agent's choices."""

    agent: str
    names: Mapping[str, frozenset[FunctionKey]]
    expected: frozenset[str]
    forbidden: frozenset[str]
    mentioned: frozenset[str]
    output: Check
    is_complete: bool
    agent_files: frozenset[str] = frozenset()
    origin: str = ""
    is_scripted: bool = False
    pauses_at: frozenset[str] | None = None
    suspected: frozenset[str] = frozenset()

    def may_require(self, name: str) -> bool:
        return name in self.suspected or (name in self.mentioned and self.output >= Check.LOOSE)


class Passed(NamedTuple):
    """That an eval's walk of a graph may go from one step to another."""

    source: str
    target: str
    checked: bool
    graph: tuple[str, str] | None
    """Its file and its name."""


class Reading(NamedTuple):
    """That a case expects something, such as an output, and whether an evaluator may look at it."""

    expectation: str
    is_read: bool


READINGS: Final = Note(list[Reading])
"""What the evaluators of the case were seen to read."""
EXACT_SITES: Final = Note(list[tuple[Definition, int]])
"""Where the eval contradicts the exact reading, the ways out that this found."""
PASS_MARKS: Final = Note(list[float])
"""For each metric, the share of a dataset row's expected calls with which the case passes."""
IGNORES_ROWS: Final = -1.0
"""In place of a pass mark: the rows have no bearing on the case, or its model reads them itself."""


@dataclass(slots=True)
class Trace:
    calls: set[UnitCall] = field(default_factory=set)
    hits: set[OutcomeHit] = field(default_factory=set)
    runs: list[Run] = field(default_factory=list)
    passed: set[Passed] = field(default_factory=set)
    doubts: set[UnfollowedCall] = field(default_factory=set)
    readings: set[Reading] = field(default_factory=set)
    missing_tools: frozenset[tuple[str, str]] = frozenset()
    """The origin of each server that it asks for a tool which that lacks, with the name."""
    on_request: OnRequest | None = None
    is_off: bool = False
    """Whether it is skipped or left out for good."""
    cases: int = 0
    idle: Idle | None = None
    """Set if every case is idle."""
    pass_mark: float | None = None
    dependencies: tuple[Dependency, ...] = ()
    """A tuple, as a large suite makes millions."""

    @property
    def is_scripted(self) -> bool:
        """Whether some run has a stand-in for its model, and no other has anything to choose from."""
        free = (each for each in self.runs if each.names and not each.is_scripted)
        return any(each.is_scripted for each in self.runs) and not any(free)

    def add(self, vm: Machine) -> None:
        """Takes in what the machine has recorded by the end of one case."""
        self.idle = why_idle(vm) if self.idle or not self.cases else None
        self.cases += 1
        verdicts = _verdicts(vm)
        checked = {visit for visit, each in verdicts.items() if each and each.is_verified}
        for visit, verdict in verdicts.items():
            if verdict:
                key = visit.definition.key
                hits = list(verdict.hits(checked))
                check = max([verdict.check, *(each.check for each in hits if each.certain)])
                if any(not checked.isdisjoint(each.hinted_by) for each in verdict.taken):
                    check = Check.STRONG
                self.calls.add(
                    UnitCall(key, verdict.entered, check, visit.by_agent, verdict.blind, bool(hits))
                )
                self.hits.update(hits)
        for run in vm.runs:
            claims = frozenset(run.expected), frozenset(run.forbidden), frozenset(run.mentioned)
            built = run.agent_files, run.origin
            summary = Run(
                run.agent,
                run.names,
                *claims,
                run.output,
                run.is_complete,
                *built,
                run.is_scripted,
                run.pauses_at,
                frozenset(run.suspected),
            )
            if summary not in self.runs:
                self.runs.append(summary)
        for passage in vm.note(PASSAGES):
            is_taken = passage.is_only_way or (
                passage.route and all(_is_taken(each, verdicts) for each in passage.route)
            )
            graph = passage.graph and (passage.graph.span.path, passage.graph.name)
            is_checked = bool(is_taken) and not checked.isdisjoint(passage.visits)
            self.passed.add(Passed(passage.source, passage.target, is_checked, graph))
        self.readings.update(vm.note(READINGS))
        self.missing_tools = self.missing_tools.union(vm.note(MISSING_TOOLS))
        self.pass_mark = max(vm.note(PASS_MARKS), default=self.pass_mark)
        self.add_doubts(vm)

    def add_uncaught(self, vm: Machine) -> None:
        """An eval that passes has caught these somehow, and so may have checked them."""
        for visit in (each for each in vm.visits if each not in vm.log.vars and each.outer is None):
            sites = [exit.site for exit in visit.exits if not exit.speculative]
            if len(sites) == 1 and sites[0] >= 0 and type(visit.definition.statements[sites[0]]) is ast.Raise:
                self.hits.add(OutcomeHit(visit.definition.key, sites[0], None, False, Check.LOOSE))

    def add_doubts(self, vm: Machine) -> None:
        self.doubts.update(doubts_that_matter(vm, vm.doubts))


def doubts_that_matter(vm: Machine, doubts: list[UnfollowedCall]) -> Iterator[UnfollowedCall]:
    """Without the functions that lead to no unit."""
    for doubt in dict.fromkeys(doubts):
        functions = frozenset(key for key in doubt.functions if _may_lead(vm, key))
        if functions or doubt.names:
            yield doubt._replace(functions=functions)


def _may_lead(vm: Machine, key: FunctionKey) -> bool:
    definition = vm.codebase.definition(key) if key.symbol else None
    if definition is None or definition.file.is_test or key.top_name == "lambda":
        return True
    return vm.matters(definition)


@dataclass(slots=True)
class _Verdict:
    """Which exits a visit took."""

    visit: Visit
    entered: bool
    taken: list[Exit]
    """The best supported."""
    rivals: list[Exit]
    """Less so, yet not ruled out."""
    blind: bool = False

    def check_on(self, exit: Exit) -> Check:
        """An agent's result holds much besides this exit's, so a check on it counts only if it fits."""
        is_among_more = self.visit.by_agent or exit.is_among_output
        return min(exit.check, Check.LOOSE) if is_among_more and not exit.fit else exit.check

    @property
    def check(self) -> Check:
        on_result = (self.check_on(exit) for exit in self.taken)
        return max(self.visit.effects, *on_result, Check.NONE)

    @property
    def is_verified(self) -> bool:
        return self.entered and self.check is Check.STRONG

    def favour(self, exits: frozenset[Exit]) -> None:
        if taken := [each for each in self.taken if each in exits]:
            self.rivals += (each for each in self.taken if each not in exits)
            self.entered, self.taken = True, taken

    def hits(self, checked: set[Visit]) -> Iterator[OutcomeHit]:
        visit, exits = self.visit, self.taken + self.rivals
        for exit in exits:
            check = self.check_on(exit)
            if not checked.isdisjoint(exit.follows_from):
                check = Check.STRONG
            elif not checked.isdisjoint(exit.hinted_by):
                check = max(check, Check.LOOSE)
            best = self.entered and exit in self.taken
            rest = (check, visit.effects, visit.by_agent, exit.is_unexpected)
            if exit.site != PROPAGATED:
                alone = all((each.site, each.label) == (exit.site, exit.label) for each in self.taken)
                yield OutcomeHit(visit.definition.key, exit.site, exit.label, best and alone, *rest)
            for site in exit.via.keys() - {exit.site}:
                always = all(each.via.get(site) for each in self.taken)
                yield OutcomeHit(visit.definition.key, site, None, best and always, *rest)


def _is_taken(exit: Exit, verdicts: Mapping[Visit, _Verdict | None]) -> bool:
    verdict = verdicts.get(exit.visit)
    return verdict is not None and verdict.entered and verdict.taken == [exit]


def _verdicts(vm: Machine) -> dict[Visit, _Verdict | None]:
    possible = possible_exits(vm)
    verdicts = {visit: _settle(vm, visit, possible.get(visit)) for visit in vm.visits}
    # A visit that the assertions speak for speaks for the way to it, though it rules out no other.
    for verdict in reversed(verdicts.values()):
        if verdict and verdict.entered and verdict.taken and NOT_ENTERED in possible[verdict.visit]:
            for visit, allowed in presupposed_by(verdict.taken, possible).items():
                if (earlier := verdicts[visit]) and NOT_ENTERED not in allowed:
                    earlier.favour(allowed)
    return verdicts


def _settle(vm: Machine, visit: Visit, live: frozenset[object] | None) -> _Verdict | None:
    if visit.cut_short or (live is None and vm.dead_ends):
        return _Verdict(visit, False, [], [], blind=True)
    if live is None or live == {NOT_ENTERED}:
        return None
    exits = [exit for exit in visit.exits if exit in live]
    best = max((exit.fit for exit in exits), default=0)
    fitting = [exit for exit in exits if exit.fit == best]
    taken = [exit for exit in fitting if not exit.speculative] or fitting
    exact = [exit for exit in visit.exits if (visit.definition, exit.site) in vm.note(EXACT_SITES)]
    if not best and set(taken).isdisjoint(exact):
        # Nothing speaks for these but a mismatch with the exits that the conditions lead to, and it may be
        # their results that were misread.
        taken = [*taken, *exact]
        for exit in exact:
            exit.check = max(exit.check, Check.LOOSE)
    # A result of which nothing is known could have fitted just as well. So could a library's exception,
    # where the conditions did not decide the way.
    is_open = best > 0 and sum(not exit.speculative for exit in visit.exits) > 1
    rivals = [
        exit
        for exit in exits
        if exit not in taken
        and (is_open and exit in fitting if exit.speculative else type(exit.value) is Unknown)
    ]
    is_confirmed = visit.confirmed and not all(exit.is_contradicted for exit in taken)
    return _Verdict(visit, NOT_ENTERED not in live or is_confirmed, taken, rivals)
