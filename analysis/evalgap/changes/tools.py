"""The tools that each agent gained or lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalgap.changes.pairing import Pairing
from evalgap.model import Analysis, Behavior, BehaviorType


@dataclass(frozen=True, slots=True)
class ToolChange:
    agent: str
    """Empty for a tool that no known agent holds."""
    tool: Behavior
    added: bool


def tool_changes(pairing: Pairing) -> Iterator[ToolChange]:
    """Tools that an agent gained or lost, then those that came or went with no agent."""
    before, after, present_ids = pairing.before, pairing.after, pairing.present_ids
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
