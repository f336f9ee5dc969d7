"""Compares two analyses by their behaviours' statuses.

Finding ids would mislead: a tool's first test replaces one finding with several, and is an improvement.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from evalgap.model import Analysis, Behavior, BehaviorType, Evidence, ProblemKind, Status
from evalgap.review.targets import Locator

_CREDIT = {Status.POTENTIALLY_UNCOVERED: 0, Status.PARTIALLY_COVERED: 1, Status.COVERED: 2}


class Delta(StrEnum):
    NEW_GAP = "new_gap"
    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    ADDED_COVERED = "added_covered"
    REMOVED = "removed"
    UNCERTAIN = "uncertain"
    """One side could not be assessed."""


@dataclass(frozen=True, slots=True)
class Change:
    delta: Delta
    behavior: Behavior
    """As it is now, or as it was if it is removed."""
    before: Status | None
    after: Status | None
    lost: tuple[Evidence, ...] = ()
    """For a regression, what the baseline's evals did for it."""


@dataclass(frozen=True, slots=True)
class ToolChange:
    agent: str
    """Empty for a tool that no known agent holds."""
    tool: Behavior
    added: bool


@dataclass(frozen=True, slots=True)
class Comparison:
    changes: Mapping[str, Change]
    """By behaviour id. Behaviours whose status is the same are left out."""
    tools: tuple[ToolChange, ...]


def compare(before: Analysis, after: Analysis) -> Comparison:
    present_ids = _pair(before, after)
    changes = _changes(before, after, present_ids)
    return Comparison({c.behavior.id: c for c in changes}, tuple(_tool_changes(before, after, present_ids)))


def _pair(before: Analysis, after: Analysis) -> dict[str, str]:
    """The present id of each behaviour of the baseline that still exists, moved or renamed as it may be."""
    pairs = {each: each for each in before.behaviors if each in after.behaviors}
    locator, taken = Locator(after), set(pairs)
    for target in Locator(before).describe([each for each in before.behaviors if each not in pairs]):
        for old, new in locator.find(target).items():
            if new not in taken:
                taken.add(new)
                pairs[old] = new
    return pairs | _pair_renamed_agents(before, after, pairs)


def _pair_renamed_agents(before: Analysis, after: Analysis, pairs: Mapping[str, str]) -> dict[str, str]:
    """An agent has no shape of its own, so it is known by its variable or by what it holds."""
    taken = set(pairs.values())
    newcomers = [agent for agent in after.agents if agent.id not in taken]
    renamed = {}
    for old in (agent for agent in before.agents if agent.id not in pairs):
        held = {pairs.get(each) for each in old.behavior_ids if each != old.id}
        fits = [
            new
            for new in newcomers
            if (old.symbol and (old.span.path, old.symbol) == (new.span.path, new.symbol))
            or (held and held == set(new.behavior_ids) - {new.id})
        ]
        if len(fits) == 1:
            renamed[old.id] = fits[0].id
            newcomers.remove(fits[0])
    return renamed


def _changes(before: Analysis, after: Analysis, present_ids: Mapping[str, str]) -> Iterator[Change]:
    earlier_ids = {new: old for old, new in present_ids.items()}
    unread_before, unread_after = _unread(before), _unread(after)
    for behavior in after.behaviors.values():
        now = after.assessments[behavior.id].status
        if behavior.id not in earlier_ids:
            if now is Status.COVERED:
                yield Change(Delta.ADDED_COVERED, behavior, None, now)
            else:
                doubtful = now is Status.UNAVAILABLE or behavior.span.path in unread_before
                yield Change(Delta.UNCERTAIN if doubtful else Delta.NEW_GAP, behavior, None, now)
            continue
        then = before.assessments[earlier_ids[behavior.id]]
        if then.status is now:
            continue
        if now is Status.COVERED:
            yield Change(Delta.IMPROVEMENT, behavior, then.status, now)
        elif Status.UNAVAILABLE in (then.status, now):
            yield Change(Delta.UNCERTAIN, behavior, then.status, now)
        elif _CREDIT[now] > _CREDIT[then.status]:
            yield Change(Delta.IMPROVEMENT, behavior, then.status, now)
        else:
            yield Change(Delta.REGRESSION, behavior, then.status, now, then.evidence)
    for behavior in before.behaviors.values():
        if behavior.id not in present_ids:
            delta = Delta.UNCERTAIN if behavior.span.path in unread_after else Delta.REMOVED
            yield Change(delta, behavior, before.assessments[behavior.id].status, None)


def _unread(analysis: Analysis) -> set[str]:
    return {problem.path for problem in analysis.problems if problem.kind is ProblemKind.UNREADABLE}


def _tool_changes(before: Analysis, after: Analysis, present_ids: Mapping[str, str]) -> Iterator[ToolChange]:
    """Tools that an agent gained or lost, then those that came or went with no agent."""
    old_tools, new_tools = _tools(before), _tools(after)

    def differences(name: str, old: Sequence[str], new: Sequence[str]) -> Iterator[ToolChange]:
        kept = {present_ids.get(each) for each in old}.intersection(new)
        for each in new:
            if each in new_tools and each not in kept:
                yield ToolChange(name, new_tools[each], added=True)
        for each in old:
            if each in old_tools and present_ids.get(each) not in kept:
                yield ToolChange(name, old_tools[each], added=False)

    held = {present_ids[agent.id]: agent.behavior_ids for agent in before.agents if agent.id in present_ids}
    changes: list[ToolChange] = []
    for agent in after.agents:
        changes += differences(agent.name, held.get(agent.id, ()), agent.behavior_ids)
    for agent in before.agents:
        if agent.id not in present_ids:
            changes += differences(agent.name, agent.behavior_ids, ())
    named = {each.tool.id for each in changes}
    yield from changes
    yield from (each for each in differences("", [*old_tools], [*new_tools]) if each.tool.id not in named)


def _tools(analysis: Analysis) -> dict[str, Behavior]:
    return {b.id: b for b in analysis.behaviors.values() if b.type is BehaviorType.TOOL_INVOCATION}
