"""Finds prompts that still name a tool which a change renamed or took away."""

import re
from collections.abc import Iterator, Sequence

from evalgap.changes.agent_diff import AgentChange
from evalgap.changes.losses import Loss, absence, doubted, loss_of, run_time_doubt
from evalgap.changes.pairing import Pairing
from evalgap.changes.places import place_of
from evalgap.changes.profiles import Profile, Profiles
from evalgap.changes.profiles.holes import shown
from evalgap.model import BehaviorType, Code, Severity
from evalgap.model.aspect import Aspect


def stale_prompts(changes: Sequence[AgentChange], pairing: Pairing, profiles: Profiles) -> Iterator[Loss]:
    agents = {new.id: (old, new) for old, new in pairing.agents}
    for change in changes:
        if change.aspect is not Aspect.TOOL or change.verb not in ("removed", "renamed"):
            continue
        name, pair = change.before or change.name, agents.get(change.agent_id)
        held = pair[1].behavior_ids if pair else pairing.after.behaviors
        if any(
            name in (each.subject, each.action)
            for each in map(pairing.after.behaviors.__getitem__, held)
            if each.type is not BehaviorType.WIRING
        ):
            continue
        given: list[Profile] = [
            profiles.by_id[each]
            for each in held
            if each in profiles.by_id and (pair or each in pairing.after.units)
        ]
        given += [] if pair else [each.profile for each in profiles.callers.values()]
        prose = (trait for each in given for (aspect, _), trait in each.items() if aspect.is_prose)
        for trait in prose:
            if _mention(name).search(shown(trait.text)):
                place = place_of([[name]], trait.places, pairing.text_after) or change.span
                now = (
                    f"is now `{change.after}`"
                    if change.after
                    else f"`{change.agent}` no longer has"
                    if pair
                    else "is gone"
                )
                message = f"A prompt still names the tool `{name}`, which {now}."
                rating = Severity.MEDIUM, "the model is told to use a tool that it does not have"
                behavior = absence(place, change.agent or name, f"is told of tool {name}")
                loss = loss_of(
                    behavior, Code.STALE_EXPECTATION, rating, message, "Reword the prompt", change.agent_id
                )
                yield doubted(loss, run_time_doubt(pairing, *pair) if pair and not change.after else None)


def _mention(name: str) -> re.Pattern[str]:
    """A name that is also an ordinary word counts only where it is written as a tool's."""
    word = re.escape(name)
    if re.search(r"_|[a-z][A-Z]", name):
        return re.compile(rf"(?<![\w-]){word}(?![\w-])")
    return re.compile(rf"[`'\"]{word}[`'\"]|\b{word}(\(| tool\b)|\btool:? {word}\b")
