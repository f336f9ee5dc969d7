"""Finds the changes to what a model is given that no agent-level eval would meet."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Final

from evalgap.behaviors.identity import digest
from evalgap.changes.agent_diff import LOOSE_PROMPT, AgentChange
from evalgap.changes.deltas import Delta
from evalgap.changes.losses import Loss, absence, doubted, loss_of
from evalgap.changes.profiles import Profiles
from evalgap.index.codebase import Codebase
from evalgap.index.source import SourceFile
from evalgap.model import Analysis, Code, Doubt, Eval, EvalLevel, Severity, Span
from evalgap.model.listing import abbreviated

_NAMES_LISTED: Final = 3
_MAX_CALLS: Final = 4
"""How many calls away an eval may be from a function, and still be taken to run it."""


def evals_of_agent(analysis: Analysis, profiles: Profiles, agent_id: str) -> tuple[Eval, ...]:
    """The agent-level evals that run it, by itself or as part of another."""
    runners = [agent_id, *(key for key, members in profiles.members.items() if agent_id in members)]
    seen = (
        each.eval
        for key in runners
        if key in analysis.assessments
        for each in analysis.assessments[key].evidence
    )
    return tuple(
        dict.fromkeys([*(each for key in runners for each in analysis.agent_evals.get(key, ())), *seen])
    )


def evals_of_tool(analysis: Analysis, tool_id: str) -> tuple[Eval, ...]:
    """The agent-level evals that expect a call of it."""
    evidence = analysis.assessments[tool_id].evidence
    verifying = (each.eval for each in evidence if each.verifies and each.level is EvalLevel.AGENT)
    return tuple(dict.fromkeys([*analysis.agent_evals.get(tool_id, ()), *verifying]))


def evals_for(change: AgentChange, analysis: Analysis, profiles: Profiles) -> tuple[Eval, ...]:
    if change.is_about_a_tool:
        return evals_of_tool(analysis, change.behavior_id)
    if change.agent_id or change.behavior_id not in analysis.assessments:
        return evals_of_agent(analysis, profiles, change.agent_id)
    return evals_of_tool(analysis, change.behavior_id)


def unevaluated_changes(
    changes: Iterable[AgentChange], analysis: Analysis, profiles: Profiles, codebase: Codebase
) -> Iterator[tuple[Loss, Sequence[AgentChange]]]:
    """One for each edit, with what it changed in each of the agents that share it."""
    alike = defaultdict(list)
    for each in changes:
        # A script says the same whatever the model is given, though it does walk a graph's edges.
        meeting = (
            one
            for one in evals_for(each, analysis, profiles)
            if each.verb == "cut off" or not one.is_scripted
        )
        if each.needs_an_eval and not any(meeting):
            alike[each.essence, each.name].append(each)
    doubts = _Doubts(analysis, profiles, codebase)
    for group in alike.values():
        reasons = [doubts.about(each) for each in group]
        certain = [each for each, reason in zip(group, reasons, strict=True) if not reason]
        yield doubted(_finding(certain or group, bool(certain)), None if certain else reasons[0]), group


def _finding(group: Sequence[AgentChange], is_certain: bool) -> Loss:
    first, agents = group[0], [*dict.fromkeys(each.who for each in group if each.agent)]
    listed = abbreviated(agents, _NAMES_LISTED)
    owner = f"{first.kind} `{first.name}`" if first.name else listed
    what = f"The {first.aspect.label} of {owner} {'changed' if first.is_certain else 'may have changed'}"
    if first.verb == "cut off":
        what = f"No {'' if first.is_certain else 'known '}edge leads to {owner} any more"
    if first.kind == LOOSE_PROMPT:
        message, remedy = f"The prompt `{first.name}` changed.", "Run the evals of the agent that is given it"
    elif first.is_about_a_tool or not agents:
        expects = "expects" if is_certain else "is seen to expect"
        message = f"{what}, and no agent-level eval {expects} a call of it."
        remedy = f"Add an eval in which the agent's real model must call `{first.name}`"
    else:
        whom = listed if first.name else "them" if agents[1:] else "it"
        message = f"{what}, and no agent-level eval {'runs' if is_certain else 'is seen to run'} {whom}."
        remedy = f"Add an eval that runs {agents[0]}{'' if first.verb == 'cut off' else ' with a real model'}"
    subject = first.name or first.agent
    # Its identity is the edit and its agents, so that a decision on it holds for no other.
    identity = digest(Code.UNEVALUATED_CHANGE, first.essence, first.name, *sorted(agents))
    behavior = replace(
        absence(first.span, subject, f"has a change to its {first.aspect.label}"),
        id=identity,
        condition=identity,
        # The agent or tool that a model is told of. A step's own prompt has none.
        symbol=subject if first.is_about_a_tool or not first.name else "",
    )
    rating = Severity.MEDIUM, "it changes what the model does"
    loss = loss_of(
        behavior, Code.UNEVALUATED_CHANGE, rating, message, remedy, *(each.agent_id for each in group)
    )
    return loss._replace(change=replace(loss.change, delta=Delta.NEW_GAP))


class _Doubts:
    """Says why an eval may meet a change after all."""

    def __init__(self, analysis: Analysis, profiles: Profiles, codebase: Codebase) -> None:
        self._analysis, self._profiles, self._codebase = analysis, profiles, codebase
        self._agents = {each.id: each for each in analysis.agents}

    def about(self, change: AgentChange) -> Doubt | None:
        if change.kind == LOOSE_PROMPT:
            reason = "Which model is given it, if any, could not be traced."
            return Doubt(reason, "To settle it, pass it to the model in a way that evalgap can follow.")
        if not change.is_certain:
            return Doubt("Part of it is known only at run time.", "To settle it, compare the two in a run.")
        if scripted := evals_for(change, self._analysis, self._profiles):
            reason = f"{scripted[0].name} has a scripted model, which takes no notice of it."
            return Doubt(reason, "To settle it, add an eval with a real model.")
        agent = self._agents.get(change.agent_id)
        held = [change.behavior_id] if change.is_about_a_tool or not agent else agent.behavior_ids
        remedy = "To settle it, have the eval run the agent in a way that evalgap can follow."
        problems = (one for each in filter(None, held) for one in self._analysis.assessments[each].doubts)
        if problem := next(problems, None):
            return Doubt(f"An eval may: at {problem.place}, {problem.message}.", remedy, (problem,))
        path = self._naming(change) if change.is_about_a_tool else self._leading_to(change)
        return Doubt(f"An eval in {path} may.", remedy) if path else None

    def _naming(self, change: AgentChange) -> str | None:
        """A file of its agent's evals that has the tool's name."""
        paths = {each.span.path for each in evals_of_agent(self._analysis, self._profiles, change.agent_id)}
        texts = ((path, self._codebase.file(path).text) for path in sorted(paths) if path in self._codebase)
        return next(
            (path for path, text in texts if re.search(rf"[\"']{re.escape(change.name)}[\"']", text)), None
        )

    def _leading_to(self, change: AgentChange) -> str | None:
        """A file of evals that is not seen to run the agent or function, and may."""
        analysis, agent = self._analysis, self._agents.get(change.agent_id)
        if not analysis.eval_total:
            return None
        names = self._callers(
            {agent.symbol, self._top_name(agent.span)}
            if agent
            else {change.name or change.agent.partition(".")[0]}
        )
        for other in analysis.agents:
            units = filter(None, map(analysis.units.get, other.behavior_ids))
            if any(each.symbol.partition(".")[0] in names for each in units):
                for each in evals_of_agent(analysis, self._profiles, other.id):
                    return each.span.path
        linked = {each.span.path for evals in analysis.agent_evals.values() for each in evals}
        # Where an agent has units, a test that may run it has left its doubt on them.
        shows_doubt = agent and not analysis.units.keys().isdisjoint(agent.behavior_ids)
        for path in sorted(analysis.eval_files):
            if path not in self._codebase:
                if path not in linked:
                    return path
            elif not shows_doubt and not names.isdisjoint(self._codebase.file(path).words):
                return path
        return None

    def _top_name(self, place: Span) -> str:
        functions = self._codebase.file(place.path).outermost if place.path in self._codebase else []
        return next((each.top_name for each in functions if each.holds(place.line)), "")

    def _callers(self, names: set[str]) -> set[str]:
        """These names, and those of the functions and classes that may lead to them."""
        found = names = names - {""}
        for _ in range(_MAX_CALLS):
            files = (each for each in self._sources if not names.isdisjoint(each.words))
            names = {
                each.top_name for file in files for each in file.outermost if not names.isdisjoint(each.words)
            } - found
            found = found | names
        return found

    @cached_property
    def _sources(self) -> list[SourceFile]:
        return [each for each in map(self._codebase.file, self._codebase.paths) if not each.is_test]
