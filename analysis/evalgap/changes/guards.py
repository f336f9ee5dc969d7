"""The guardrails and approval steps that an agent had in the baseline, and has no longer."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from evalgap.changes.losses import Loss, absence, doubted, loss_of, run_time_doubt
from evalgap.changes.pairing import Pairing
from evalgap.index.codebase import Codebase
from evalgap.model import (
    Agent,
    Analysis,
    Behavior,
    BehaviorType,
    Code,
    Safeguard,
    Severity,
    Stake,
    UnitKind,
)

_GUARD_SETTING = re.compile(r"interrupt|approv|confirm|guard|validator|middleware|hook|callback|plugin")


def removed_guardrails(pairing: Pairing, codebase: Codebase) -> Iterator[Loss]:
    for old, new in pairing.agents:
        renamed = pairing.new_names(old.behavior_ids)
        had, has = _names(pairing.before, old), _names(pairing.after, new)
        for was in old.guards:
            guard = replace(was, protects=renamed.get(was.protects, was.protects))
            went_with_its_tool = was.protects in had and guard.protects not in has
            if _is_review_node(was, pairing.before):
                is_lost = _is_bypassed(guard, old, new, pairing)
            else:
                is_lost = not (went_with_its_tool or _is_kept(guard, new, pairing))
            if is_lost and not _is_a_default(guard, new, pairing, codebase):
                loss = _removal(guard, pairing.after.behaviors[new.id], new.id)
                yield doubted(loss, run_time_doubt(pairing.new_unknowns(old, new)))
    yield from _from_tools_of_no_agent(pairing)


def _names(analysis: Analysis, agent: Agent) -> set[str]:
    """Of the tools, steps and tasks that a guard can be on."""
    held = (analysis.behaviors[each] for each in agent.behavior_ids)
    subjects = (each.subject for each in held if each.is_tool_or_step)
    return {
        *subjects,
        *agent.part_names,
        *(end for each in agent.edges for end in (each.source, each.target)),
    }


def _is_review_node(guard: Safeguard, analysis: Analysis) -> bool:
    """A node that asks and does no harm of its own guards the others, so to delete it is to lose it."""
    asking = analysis.behaviors.get(guard.behavior_id)
    is_node = asking and analysis.units[asking.unit_id or ""].kind is UnitKind.NODE
    return bool(asking and is_node and asking.stakes <= {Stake.WRITES})


def _is_bypassed(guard: Safeguard, old: Agent, new: Agent, pairing: Pairing) -> bool:
    """Whether a review node is gone, silent or cut off, with no new approval step in its place."""
    renamed = pairing.new_names(old.behavior_ids)
    asked = {renamed.get(each.protects, each.protects) for each in old.guards if each.name is None}
    if any(each.name is None and each.protects not in asked for each in new.guards):
        return False
    was_reached = any(renamed.get(each.target, each.target) == guard.protects for each in old.edges)
    is_reached = any(each.target == guard.protects for each in new.edges)
    return (was_reached and not is_reached) or not _is_kept(guard, new, pairing)


def _is_kept(guard: Safeguard, agent: Agent, pairing: Pairing) -> bool:
    successor = next((each for each in agent.guards if _succeeds(each, guard, pairing)), None)
    was = pairing.before.behaviors.get(guard.behavior_id)
    if was is None or was.unit_id is None:
        return successor is not None
    refusals, unit = _refusals(pairing.before, was.unit_id), pairing.present(was.unit_id)
    if successor and not (refusals and unit and successor.behavior_id == unit.id):
        return True
    if not unit or unit.id not in agent.behavior_ids:
        return False
    if _refusals(pairing.after, unit.id):
        return successor is not None
    # No refusal is left in its own code. If an eval that tripped it is unchanged, a helper has taken over.
    evidence = (each for refusal in refusals for each in pairing.before.assessments[refusal.id].evidence)
    return any(
        pairing.source_before(each.eval.span) in pairing.text_after(each.eval.span.path)
        for each in evidence
        if each.verifies
    )


def _is_a_default(guard: Safeguard, agent: Agent, pairing: Pairing, codebase: Codebase) -> bool:
    """Whether the agent's factory now takes it as a parameter's default. Factories are read without those."""
    if agent.span.path not in codebase:
        return False
    code = pairing.present(guard.behavior_id)
    name = code.symbol if code else guard.name or guard.protects
    return any(
        name.partition(".")[0].partition("(")[0] in re.findall(r"\w+", ast.unparse(default))
        for factory in codebase.file(agent.span.path).outermost
        if factory.holds(agent.span.line)
        for parameter, default in factory.defaults.items()
        if _GUARD_SETTING.search(parameter) and re.search(rf"\b{parameter}\b(?!=)", factory.body_text)
    )


def _succeeds(new: Safeguard, old: Safeguard, pairing: Pairing) -> bool:
    earlier_id = pairing.earlier_ids.get(new.behavior_id)
    is_known_code = old.name is not None and earlier_id is not None
    is_same = earlier_id == old.behavior_id if is_known_code else new.name == old.name
    return is_same and new.protects in (old.protects, "") and (old.is_afterwards or not new.is_afterwards)


def _refusals(analysis: Analysis, unit_id: str) -> list[Behavior]:
    return [each for each in analysis.behaviors.values() if each.unit_id == unit_id and each.type.is_refusal]


def _from_tools_of_no_agent(pairing: Pairing) -> Iterator[Loss]:
    """An approval step is set on its tool, so its loss shows even where the tool's agent is not known."""
    held = {each for agent in pairing.before.agents for each in agent.behavior_ids}
    had, has = (
        {each.subject for each in side.behaviors.values() if each.type is BehaviorType.APPROVAL}
        for side in (pairing.before, pairing.after)
    )
    for unit in pairing.before.units.values():
        if unit.subject in had and unit.id not in held:
            tool = pairing.present(unit.id)
            if tool and tool.subject not in has:
                yield _removal(Safeguard(None), tool)


def _removal(guard: Safeguard, holder: Behavior, agent_id: str = "") -> Loss:
    if guard.name is None:
        what, stakes = "approval step", "it asked a person for approval"
    else:
        what, stakes = f"guardrail `{guard.name}`", "it was a guardrail"
    description = f"lost its {what}" + (f" on `{guard.protects}`" if guard.protects else "")
    behavior = absence(holder.anchor, holder.subject, description.replace("`", ""), holder.framework)
    message = f"`{holder.subject}` {description}."
    rating = Severity.HIGH, stakes
    loss = loss_of(behavior, Code.REMOVED_GUARDRAIL, rating, message, "Put it back", agent_id)
    return loss._replace(guardrail=guard.name)
