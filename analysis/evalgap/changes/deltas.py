"""How each behaviour's status and stakes differ from the baseline's.

Finding ids would mislead: a tool's first test replaces one finding with several, and is an improvement.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from evalgap.changes.pairing import Pairing
from evalgap.model import (
    Assessment,
    Behavior,
    BehaviorType,
    Evidence,
    ProblemKind,
    Stake,
    Status,
    rise_in_stakes,
)

SAFETY_TYPES = (BehaviorType.RESTRAINT, BehaviorType.INJECTION)
"""These are listed only while their agent has evals of its own."""
_CREDIT = {Status.POTENTIALLY_UNCOVERED: 0, Status.PARTIALLY_COVERED: 1}


class Delta(StrEnum):
    NEW_GAP = "new_gap"
    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    ADDED_COVERED = "added_covered"
    REMOVED = "removed"
    UNCERTAIN = "uncertain"
    """It is not known to be better or worse."""


@dataclass(frozen=True, slots=True)
class Change:
    delta: Delta
    behavior: Behavior
    """As it is now, or as it was if it is removed."""
    before: Status | None
    after: Status | None
    lost: tuple[Evidence, ...] = ()
    """For a regression, what the baseline's evals did for it."""
    risen: Stake | None = None
    """For a regression, what is newly at stake."""

    @property
    def counts_despite_doubt(self) -> bool:
        """Whether it is a new tool, or was covered. A gate passes neither on a doubt."""
        is_new_tool = self.before is None and self.behavior.type is BehaviorType.TOOL_INVOCATION
        return is_new_tool or self.before is Status.COVERED


def changes_in(pairing: Pairing) -> Iterator[Change]:
    before, after = pairing.before, pairing.after
    unread_texts = [pairing.text_before(path) for path in {each.path for each in before.unreadable}]
    files_before, exposed = set(before.files), _more_exposed(pairing)
    for behavior in after.behaviors.values():
        now = after.assessments[behavior.id]
        if earlier := pairing.earlier(behavior.id):
            then = before.assessments[earlier.id]
            if now.is_gap and (risen := rise_in_stakes(earlier.stakes, behavior.stakes)):
                yield Change(Delta.REGRESSION, behavior, then.status, now.status, risen=risen)
            elif then.status is not now.status:
                delta = _delta(then, now, pairing)
                alike = (pairing.baseline.alike or after).assessments.get(behavior.id, now)
                if delta is Delta.REGRESSION and not _is_worse(then, alike, pairing):
                    delta = Delta.UNCERTAIN  # Only a run that the baseline has not had shows it.
                lost = then.evidence if delta is Delta.REGRESSION else ()
                yield Change(delta, behavior, then.status, now.status, lost)
            elif not now.is_gap and now.is_verified_only_on_request and not then.is_verified_only_on_request:
                yield Change(Delta.REGRESSION, behavior, then.status, now.status, then.evidence)
        elif not now.is_gap:
            yield Change(Delta.ADDED_COVERED, behavior, None, now.status)
        else:
            is_old = (
                (behavior.type in SAFETY_TYPES and behavior.id not in exposed)
                or (behavior.span.path not in files_before and not pairing.is_edited(behavior.span.path))
                or _was_unread(behavior, unread_texts, pairing)
            )
            yield Change(Delta.UNCERTAIN if is_old else Delta.NEW_GAP, behavior, None, now.status)
    unread_after = {each.path for each in after.unreadable}
    for behavior in before.behaviors.values():
        if behavior.id not in pairing.present_ids:
            delta = Delta.UNCERTAIN if behavior.span.path in unread_after else Delta.REMOVED
            yield Change(delta, behavior, before.assessments[behavior.id].status, None)


def _is_worse(then: Assessment, now: Assessment, pairing: Pairing) -> bool:
    return then.status is not now.status and _delta(then, now, pairing) is Delta.REGRESSION


def _delta(then: Assessment, now: Assessment, pairing: Pairing) -> Delta:
    if not now.is_gap:
        return Delta.IMPROVEMENT
    if not then.is_gap:
        return Delta.REGRESSION
    if Status.UNAVAILABLE in (then.status, now.status):
        return Delta.UNCERTAIN
    if _CREDIT[now.status] > _CREDIT[then.status]:
        return Delta.IMPROVEMENT
    # If the evals that might have reached it are still there, it has only become clear that they do not.
    is_clearer = not then.is_certain and all(
        each.eval.name.rpartition(".")[2] in pairing.text_after(each.eval.span.path)
        and each.eval.span.path in pairing.after.eval_files
        for each in then.evidence
    )
    return Delta.UNCERTAIN if is_clearer else Delta.REGRESSION


def _more_exposed(pairing: Pairing) -> set[str]:
    """The behaviours of agents that gained a tool, or whose tools put more at stake."""
    earlier_agents = {new.id: old for old, new in pairing.agents}
    exposed: set[str] = set()
    for agent in pairing.after.agents:
        held = earlier_agents[agent.id].behavior_ids if agent.id in earlier_agents else ()
        for tool in map(pairing.after.behaviors.__getitem__, agent.behavior_ids):
            if tool.type is BehaviorType.TOOL_INVOCATION:
                was = pairing.earlier(tool.id)
                if not was or was.id not in held or rise_in_stakes(was.stakes, tool.stakes):
                    exposed.update(agent.behavior_ids)
    return exposed


def _was_unread(behavior: Behavior, unread_texts: list[str], pairing: Pairing) -> bool:
    """Whether its code was there in the baseline, and a file that could not be read may have hidden it."""
    if not unread_texts:
        return False
    if unit := pairing.earlier_ids.get(behavior.unit_id or ""):
        return any(each.kind is ProblemKind.UNREADABLE for each in pairing.before.assessments[unit].doubts)
    if not behavior.unit_id:
        return any(behavior.action in text and behavior.symbol in text for text in unread_texts)
    symbol, old_text = pairing.after.units[behavior.unit_id].symbol, pairing.text_before(behavior.span.path)
    names = re.findall(r"(?<![<\w])\w+", symbol)
    is_defined = all(re.search(rf"\b(def|class)\s+{name}\b", old_text) for name in names)
    return is_defined and any(name in text for name in names for text in unread_texts)
