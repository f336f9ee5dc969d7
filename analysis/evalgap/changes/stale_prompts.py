"""Finds prompts that still name a tool which a change renamed or took away."""

import re
from collections.abc import Iterator, Sequence

from evalgap.changes.agent_diff import AgentChange
from evalgap.changes.losses import Loss, absence, doubted, loss_of, run_time_doubt
from evalgap.changes.pairing import Pairing
from evalgap.changes.profiles import Profiles, Trait
from evalgap.changes.profiles.holes import shown
from evalgap.changes.prompt_lines import place_of
from evalgap.model import Agent, Analysis, BehaviorType, Code, Doubt, Severity
from evalgap.model.aspect import Aspect

_RATING = Severity.MEDIUM, "the model is told to use a tool that it does not have"


def stale_prompts(changes: Sequence[AgentChange], pairing: Pairing, profiles: Profiles) -> Iterator[Loss]:
    agents = {each.id: each for each in pairing.after.agents}
    tools = [each for each in changes if each.aspect is Aspect.TOOL]
    for change in (each for each in tools if each.verb in ("removed", "renamed")):
        name, agent = change.before or change.name, agents.get(change.agent_id)
        if change.after:
            fate, doubt = f"is now `{change.after}`", None
        elif agent:
            heirs = [each.who for each in tools if (each.verb, each.name) == ("added", name) and each.agent]
            moved = (
                Doubt(f"It may mean that of {heirs[0]}.", "To settle it, read the prompt.") if heirs else None
            )
            fate, doubt = f"{change.who} no longer has", moved or run_time_doubt(pairing.unknowns(agent))
        else:
            fate, doubt = "is gone", None
        for prompt in _prompts_naming(name, agent, pairing.after, profiles):
            place = place_of([[name]], prompt.places, pairing.text_after) or change.span
            behavior = absence(place, change.agent or name, f"is told of tool {name}")
            message = f"A prompt still names the tool `{name}`, which {fate}."
            loss = loss_of(behavior, Code.STALE_EXPECTATION, _RATING, message, "Reword it", change.agent_id)
            yield doubted(loss, doubt)


def _prompts_naming(name: str, agent: Agent | None, analysis: Analysis, profiles: Profiles) -> list[Trait]:
    """The agent's, or without one those of all steps and functions. None if the name is still in use."""
    held = [analysis.behaviors[each] for each in (agent.behavior_ids if agent else analysis.behaviors)]
    if any(name in (each.subject, each.action) for each in held if each.type is not BehaviorType.WIRING):
        return []
    given = [profiles.by_id.get(each.id, {}) for each in held if agent or each.unit_id]
    given += (
        profiles.tasks.get(agent.id, {}).values()
        if agent
        else (each.profile for each in profiles.callers.values())
    )
    prose = (trait for each in given for (aspect, _), trait in each.items() if aspect.is_prose)
    return [each for each in prose if _mention(name).search(shown(each.text))]


def _mention(name: str) -> re.Pattern[str]:
    """A name that is also an ordinary word counts only where it is written as a tool's."""
    word = re.escape(name)
    if re.search(r"_|[a-z][A-Z]", name):
        return re.compile(rf"(?<![\w{{<-]){word}(?![\w}}>-])")
    return re.compile(rf"[`'\"]{word}[`'\"]|\b{word}(\(| tool\b)|\btool:? {word}\b")
