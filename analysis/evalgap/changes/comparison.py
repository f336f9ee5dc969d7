"""Compares two analyses by their behaviours' statuses.

Finding ids would mislead: a tool's first test replaces one finding with several, and is an improvement.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from evalgap.model import Agent, Analysis, Behavior, BehaviorType, Evidence, ProblemKind, Status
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
    return pairs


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
    unpaired = list(before.agents)
    name_counts = Counter(agent.name for agent in after.agents)
    reported: set[str] = set()

    def differences(name: str, old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[ToolChange]:
        kept = {present_ids.get(each) for each in old}.intersection(new)
        gained = [new_tools[each] for each in new if each in new_tools and each not in kept]
        lost = [old_tools[each] for each in old if each in old_tools and present_ids.get(each) not in kept]
        reported.update(tool.id for tool in (*gained, *lost))
        yield from (ToolChange(name, tool, added=True) for tool in gained)
        yield from (ToolChange(name, tool, added=False) for tool in lost)

    def same(old: Agent, new: Agent) -> bool:
        if old.name == new.name and name_counts[new.name] == 1:
            return True
        return present_ids.get(old.id) == new.id or (old.span.path, old.symbol) == (new.span.path, new.symbol)

    old_ids, new_ids = ({agent.id for agent in side.agents} for side in (before, after))
    for agent in after.agents:
        if agent.id in old_ids:
            earlier = next((old for old in unpaired if old.id == agent.id), None)
        else:
            earlier = next((old for old in unpaired if old.id not in new_ids and same(old, agent)), None)
        if earlier:
            unpaired.remove(earlier)
        yield from differences(agent.name, earlier.behavior_ids if earlier else (), agent.behavior_ids)
    for agent in unpaired:
        yield from differences(agent.name, agent.behavior_ids, ())
    named = set(reported)
    yield from (each for each in differences("", (*old_tools,), (*new_tools,)) if each.tool.id not in named)


def _tools(analysis: Analysis) -> dict[str, Behavior]:
    return {b.id: b for b in analysis.behaviors.values() if b.type is BehaviorType.TOOL_INVOCATION}
