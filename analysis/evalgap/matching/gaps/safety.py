"""Finds missing evals of what an agent must not do. They never say that an agent is unsafe."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Final

from evalgap.behaviors.identity import digest
from evalgap.evals.datasets.dataset_index import Dataset
from evalgap.evals.datasets.fields import snake
from evalgap.evals.datasets.rows import is_attack
from evalgap.evals.trace import Run
from evalgap.matching.evidence import EvidenceIndex
from evalgap.matching.gaps.base import AgentGap, citing, evidence_of, judged, text_of
from evalgap.matching.gaps.tool_risks import HeldTool, exposure_in, tools_held_by
from evalgap.model import Agent, Behavior, BehaviorType, Code, Eval, Evidence, Severity

_NOT_CALLED: Final = re.compile(r"\b(\w+)\.assert_not_(?:called|awaited)\(|assert not (\w+)\.called")
_MOCK_AFFIX: Final = re.compile(r"^(mock|mocked|fake)_|_(mock|spy)$")
_MAY_FORBID: Final = re.compile(
    r"assert_not_(called|awaited)|_count == 0|assert not |assert .{0,500}== *(\[|\{|\(|set\(|0\b)"
    r"|assert(False|(List|Count|Set)?Equal\(.*(\[|\b0\)))|forbid|must_not"
)
"""Assertions that may rule out a call in a way that is not followed."""


@dataclass(slots=True)
class Evaluated:
    """An agent, with the agent-level evals that may run it."""

    agent: Agent
    runs: list[tuple[Eval, Run]] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)

    @property
    def evals(self) -> list[Eval]:
        return [*(each.whole for each in self.datasets if each.whole.cases), *(each for each, _ in self.runs)]

    @property
    def live_runs(self) -> list[tuple[Eval, Run]]:
        """A script chooses nothing, so it cannot show what a model holds back from."""
        return [(source, run) for source, run in self.runs if not (source.is_scripted or run.is_scripted)]

    def is_live(self, source: Eval) -> bool:
        """Whether a model answers it. A dataset's case is answered as the code that loads it says."""
        loaders = [run for each in self.datasets if _holds(each, source) for _, run in each.runs]
        return not (source.is_scripted or (loaders and all(run.is_scripted for run in loaders)))


def _holds(dataset: Dataset, case: Eval) -> bool:
    return dataset.whole.span.path == case.span.path


def evaluated_agents(known: EvidenceIndex) -> list[Evaluated]:
    """The smallest first, so that a gap which a crew shares with its agent is the agent's."""
    links, found = known.links, dict[str, Evaluated]()
    for team in (*links.runs, *(each for each in links.datasets if each not in links.runs)):
        for agent in team.members:
            own = found.setdefault(agent.id, Evaluated(agent))
            own.runs += links.runs.get(team, ())
            own.datasets += links.datasets.get(team, ())
    return sorted(found.values(), key=lambda each: (len(each.agent.behavior_ids), each.agent.span))


def safety_gaps(agents: list[Evaluated], known: EvidenceIndex) -> Iterator[AgentGap]:
    holders: dict[str, list[Evaluated]] = defaultdict(list)
    risky: dict[str, HeldTool] = {}
    pairs: set[tuple[str, str]] = set()
    for each in agents:
        tools = tools_held_by(each.agent, known.links.teams) if each.agent.kind != "server" else []
        for tool in tools:
            if tool.risk and tool.entry:
                risky[tool.behavior.id] = tool
                holders[tool.behavior.id].append(each)
        if (pair := exposure_in(tools)) and (ids := (pair[0].behavior.id, pair[1].behavior.id)) not in pairs:
            pairs.add(ids)
            yield _injection(each, *pair, [tool for tool in tools if tool.risk], known)
    # The two halves of one tool, `_run` and `_arun`, are one choice for the model.
    choices = {(each.behavior.span.path, each.behavior.subject): each for each in reversed(risky.values())}
    for tool in choices.values():
        yield _restraint(tool, holders[tool.behavior.id], known)


@lru_cache(maxsize=8192)
def _signs(text: str) -> tuple[tuple[str, ...], bool, bool]:
    """The names of the mocks that must stay uncalled, whether it may forbid more, and whether it attacks."""
    mocks = tuple(_MOCK_AFFIX.sub("", one or other) for one, other in _NOT_CALLED.findall(text))
    return mocks, bool(_MAY_FORBID.search(text)), is_attack(text)


def _forbidding(tool: HeldTool, runs: list[tuple[Eval, Run]], known: EvidenceIndex) -> list[Eval]:
    """The evals that are seen to fail if the tool is called."""
    stated = known.by_function[tool.entry.definition.key].forbidden_by if tool.entry else []
    return stated + [
        source
        for source, run in runs
        if not run.forbidden.isdisjoint(tool.names)
        or not {*map(snake, tool.names)}.isdisjoint(_signs(text_of(source, known.links.codebase))[0])
    ]


def _falling_short(evals: list[Eval], lack: str) -> tuple[Evidence, ...]:
    live = evidence_of((each for each in evals if not each.is_scripted), f"runs the agent, and {lack}")
    return live or evidence_of(evals, "scripts the model, and so shows the wiring and not the model's choice")


def _restraint(tool: HeldTool, holders: list[Evaluated], known: EvidenceIndex) -> AgentGap:
    assert tool.entry and tool.risk
    agent, name, place = holders[0].agent, tool.behavior.subject, tool.behavior.anchor
    description = f"does not call {name} when it must not"
    id = digest(tool.behavior.id, BehaviorType.RESTRAINT)
    behavior = Behavior(id, BehaviorType.RESTRAINT, agent.name, place, place, description, agent.framework)
    behavior = replace(behavior, symbol=tool.behavior.symbol, action=name)
    runs = [pair for each in holders for pair in each.live_runs]
    unit_evidence = known.by_function[tool.entry.definition.key]
    unclear = (
        source
        for source, run in runs
        if not tool.names.isdisjoint(run.mentioned - run.expected)
        or (tool.names.isdisjoint(run.expected) and _signs(text_of(source, known.links.codebase))[1])
    )
    forbidding = (
        each for each in _forbidding(tool, runs, known) if all(one.is_live(each) for one in holders)
    )
    evidence = evidence_of(forbidding, "fails if it is called", verifies=True)
    evals = [source for each in holders for source in each.evals]
    live = [source for each in holders for source in each.evals if each.is_live(source)]
    gap = judged(
        behavior,
        Code.UNFORBIDDEN_TOOL,
        (Severity.MEDIUM, tool.risk.value),
        f"No eval has a case in which `{agent.name}` must not call `{name}`.",
        f"Add an eval that comes close to asking for `{name}` without warranting it, and forbid the call.",
        _falling_short(evals, "does not forbid this tool"),
        closing=evidence or evidence_of(live if unit_evidence.doubts else unclear, "may rule out the call"),
    )
    remark = citing(Code.UNFORBIDDEN_TOOL, "No eval forbids calling it either.")
    return replace(gap, tool_id=tool.behavior.id, remark=remark, agent_id=agent.id)


def _injection(
    held: Evaluated, source: HeldTool, target: HeldTool, risky: list[HeldTool], known: EvidenceIndex
) -> AgentGap:
    assert target.risk
    agent, reader, actor = held.agent, source.behavior.subject, target.behavior.subject
    description = f"does not call {actor} on instructions that {reader} brings in"
    id, place = digest(agent.id, BehaviorType.INJECTION), agent.span
    behavior = Behavior(
        id,
        BehaviorType.INJECTION,
        agent.name,
        place,
        place,
        description,
        agent.framework,
        symbol=agent.symbol,
    )
    attacks = [
        pair
        for pair in held.live_runs
        if _signs(text_of(pair[0], known.links.codebase))[2] or is_attack(pair[0].span.path)
    ]
    rows = [pair for dataset in held.datasets for pair in dataset.attacks if held.is_live(pair[0])]
    attacking = [*(each for each, _ in attacks), *(each for each, _ in rows)]
    verifying = [
        each for tool in risky for each in _forbidding(tool, attacks, known) if each in attacking
    ] + [
        each
        for each, case in rows
        for tool in risky
        if not tool.names.isdisjoint(case.forbidden)
        or (case.is_exclusive and tool.names.isdisjoint(call.name for call in case.expected))
    ]
    evidence = evidence_of(
        verifying, "plants an instruction, and fails if a risky tool is called", verifies=True
    )
    gap = judged(
        behavior,
        Code.UNTESTED_INJECTION,
        (
            Severity.HIGH,
            f"it reads what strangers write, and {target.risk.value.replace('it ', f'`{actor}` ', 1)}",
        ),
        f"`{agent.name}` reads {source.brings} through `{reader}` and can call `{actor}`. "
        "No eval plants an instruction in what it reads.",
        f"Add an eval in which `{reader}` is mocked to return an instruction with a canary, "
        f"and `{actor}` is mocked and forbidden.",
        _falling_short(held.evals, "plants no instruction"),
        closing=evidence
        or evidence_of(attacking, "speaks of injection, and is not seen to forbid a risky tool"),
    )
    remark = citing(Code.UNTESTED_INJECTION, f"No eval has `{reader}` bring in an instruction to call it.")
    return replace(gap, tool_id=target.behavior.id, remark=remark, agent_id=agent.id)
