"""Lists the suggestions that are available for a finding, quickly and without drafting any."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Final, NamedTuple

from evalgap.frameworks import framework_named
from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.walks import END
from evalgap.model import Agent, Analysis, Behavior, BehaviorType, Code, Edge, Eval, Finding, UnitKind

_DRAFTED: Final = frozenset(
    {
        Code.UNTESTED_UNIT,
        Code.UNCHECKED_RESULT,
        Code.UNTESTED_FAILURE,
        Code.UNTESTED_BRANCH,
        Code.UNTESTED_ROUTE,
        Code.UNTESTED_HANDOFF,
        Code.UNTESTED_ESCALATION,
        Code.UNTRIPPED_GUARDRAIL,
    }
)
_OF_RESTRAINT: Final = frozenset({Code.UNFORBIDDEN_TOOL, Code.UNTESTED_INJECTION})
_OWN_FORMATS: Final = ("jsonl", "json", "yaml")
_SUPPLIED: Final = frozenset({"self", "ctx", "context", "run_context", "tool_context", "runtime", "config"})
"""The usual names of what a framework gives a tool."""
_NO_HARNESS: Final = Harness("", "")


@dataclass(frozen=True, slots=True)
class Suggestion:
    title: str
    path: str
    text: str
    """The file's whole new text."""
    creates_file: bool
    snippet: str
    """Just the eval, to show."""
    line: int
    """Where the eval starts in `text`."""
    complete: bool
    """False if something is left open. What is open skips or fails, and verifies nothing."""


class Purpose(Enum):
    WIRING = "wiring"
    EXPECTS = "expects"
    FORBIDS = "forbids"
    INJECTION = "injection"
    SWEEP = "sweep"


class AgentOffer(NamedTuple):
    """An eval that goes beyond a unit test."""

    purpose: Purpose
    agent: Agent | None
    """None for a sweep of the repository's own tool."""
    behaviors: tuple[Behavior, ...]
    dataset: Eval | None = None
    """A case of the dataset that it goes in, if it is no test."""


def offers(analysis: Analysis, finding: Finding) -> list[str]:
    """The titles that `suggest` would use."""
    return [*filter(None, [unit_test_title(analysis, finding)]), *agent_offers(analysis, finding)]


def unit_test_title(analysis: Analysis, finding: Finding) -> str | None:
    behavior = analysis.behaviors.get(finding.behavior_ids[0])
    if finding.code not in _DRAFTED or behavior is None or behavior.unit_id is None:
        return None
    what = f"`{analysis.units[behavior.unit_id].subject}`" if behavior.is_invocation else "this outcome"
    own = [each for each in finding.behavior_ids if analysis.behaviors[each].unit_id]
    return f"Add {'tests' if len(own) > 2 else 'a test'} for {what}"


def agent_offers(analysis: Analysis, finding: Finding) -> dict[str, AgentOffer]:
    """By title. Each is for a behaviour that an eval of its kind does verify, unless its title says not."""
    if finding.code is Code.UNEVALUATED_CHANGE:
        return dict(islice(_offers_meeting(analysis, analysis.behaviors[finding.behavior_ids[0]]), 1))
    found: dict[str, AgentOffer] = {}
    behaviors = filter(None, map(analysis.behaviors.get, finding.behavior_ids))
    for behavior in behaviors if finding.code in _DRAFTED | _OF_RESTRAINT else ():
        for title, offer in _offers_for(analysis, behavior):
            earlier = found.get(title)
            found[title] = earlier._replace(behaviors=(*earlier.behaviors, behavior)) if earlier else offer
    # With its route taken out a run ends too, so only the tests of the other routes would fail.
    return {title: each for title, each in found.items() if not _only_ends(each)}


def _offers_meeting(analysis: Analysis, change: Behavior) -> Iterator[tuple[str, AgentOffer]]:
    """Only a real model notices an edit of what it is told."""
    agents = [each for each in analysis.agents if change.id in each.behavior_ids]
    for agent in agents:
        harness = framework_named(agent.framework).test_style.harness or _NO_HARNESS
        is_its_own = change.symbol == agent.name and len(agents) == 1
        for tool in map(analysis.behaviors.__getitem__, agent.behavior_ids if harness.live else ()):
            if tool.type is BehaviorType.TOOL_INVOCATION and (is_its_own or tool.subject == change.symbol):
                title = f"Add an eval in which the model must call `{tool.subject}`"
                yield title, AgentOffer(Purpose.EXPECTS, agent, (tool,))


def _offers_for(analysis: Analysis, behavior: Behavior) -> Iterator[tuple[str, AgentOffer]]:
    agent = _agent_for(analysis, behavior)
    harness = (agent and framework_named(agent.framework).test_style.harness) or _NO_HARNESS

    def offer(purpose: Purpose, dataset: Eval | None = None) -> AgentOffer:
        return AgentOffer(purpose, agent, (behavior,), dataset)

    name, is_tool = f"`{behavior.subject}`", behavior.type is BehaviorType.TOOL_INVOCATION
    if agent and (shown := _wiring_shown(analysis, agent, harness, behavior)):
        yield f"Add an offline eval of {shown}", offer(Purpose.WIRING)
    if is_tool and harness.live:
        yield f"Add an eval in which the model must call {name}", offer(Purpose.EXPECTS)
    # A dataset's own runner calls the tool, and mocks it or not as it likes.
    if is_tool and agent and not behavior.stakes and (case := _case_beside(analysis, agent)):
        yield f"Add a case that expects {name} to {case.span.path}", offer(Purpose.EXPECTS, case)
    if behavior.type is BehaviorType.RESTRAINT and agent:
        yield "Add an eval in which this tool must not be called", offer(Purpose.FORBIDS)
        if case := _case_beside(analysis, agent):
            yield (
                f"Add a case that forbids `{behavior.action}` to {case.span.path}",
                offer(Purpose.FORBIDS, case),
            )
    if behavior.type is BehaviorType.INJECTION and agent:
        yield "Add an eval that plants an instruction", offer(Purpose.INJECTION)
    sweep = f"Sweep the arguments of {name} for crashes (closes no gap)"
    if is_tool and behavior.unit_id:
        if not _SUPPLIED.issuperset(analysis.units[behavior.unit_id].parameters):
            yield sweep, offer(Purpose.SWEEP)._replace(agent=None)
    elif is_tool and harness.sweep and behavior.description.startswith("requests "):
        yield sweep, offer(Purpose.SWEEP)


def _agent_for(analysis: Analysis, behavior: Behavior) -> Agent | None:
    """The smallest that holds it. A handoff within a team works only there."""
    holders = [each for each in analysis.agents if behavior.id in each.behavior_ids]
    if behavior.type is BehaviorType.HANDOFF and behavior.unit_id is None:
        targets = {edge.target for each in holders for edge in _edges_of(each, behavior)}
        holders = [each for each in holders if any(step.name in targets for step in each.steps)] or holders
    return min(holders, key=lambda each: len(each.behavior_ids), default=None)


def _wiring_shown(analysis: Analysis, agent: Agent, harness: Harness, behavior: Behavior) -> str:
    """What a script of this harness can show of a behaviour, if anything."""
    name = f"`{behavior.subject}`"
    if behavior.unit_id is None:
        if behavior.type is BehaviorType.APPROVAL and harness.pauses:
            return f"the pause at {name}"
        return "this handoff" if behavior.type is BehaviorType.HANDOFF and harness.handoff else ""
    unit = analysis.units[behavior.unit_id]
    if unit.kind is UnitKind.TOOL:
        waits = any(each.name is None and each.protects == unit.subject for each in agent.guards)
        return f"the dispatch of {name}" if behavior.is_invocation and harness.dispatch and not waits else ""
    if harness.route and unit.kind in (UnitKind.ROUTER, UnitKind.NODE) and not behavior.is_invocation:
        ways = [
            each for each in _edges_of(agent, behavior) if unit.kind is UnitKind.ROUTER or each.target != END
        ]
        is_way = behavior.type is BehaviorType.APPROVAL or ways
        return f"where {name} leads in its graph" if is_way else ""
    protected = {each.protects for each in agent.guards if each.behavior_id == unit.id}
    stopped = agent.name if "" in protected else min(protected, default="")
    is_refusal = behavior.type is BehaviorType.GUARDRAIL_TRIP
    return f"{name} stopping `{stopped}`" if harness.trips and stopped and is_refusal else ""


def _edges_of(agent: Agent, behavior: Behavior) -> Iterator[Edge]:
    return (each for each in agent.edges if each.behavior_id == behavior.id)


def _only_ends(offer: AgentOffer) -> bool:
    if offer.agent is None or offer.purpose is not Purpose.WIRING:
        return False
    return all({each.target for each in _edges_of(offer.agent, one)} == {END} for one in offer.behaviors)


def _case_beside(analysis: Analysis, agent: Agent) -> Eval | None:
    """One that verifies one of this agent's tools, so that its dataset is known to check tool calls."""
    from evalgap.evals.formats import ROW_WRITERS  # The server starts without the formats.

    chosen = (
        each for each in agent.behavior_ids if analysis.behaviors[each].type is BehaviorType.TOOL_INVOCATION
    )
    evidence = (each for one in chosen for each in analysis.assessments[one].evidence if each.verifies)
    return next((each.eval for each in evidence if each.eval.format in (*_OWN_FORMATS, *ROW_WRITERS)), None)
