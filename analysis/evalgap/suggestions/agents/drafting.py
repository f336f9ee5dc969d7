"""Drafts what an offer of an agent-level eval promises."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from evalgap.evals.datasets.new_case import NewCase
from evalgap.frameworks import framework_named
from evalgap.frameworks.kit.testing import Harness
from evalgap.matching.gaps.tool_risks import HeldTool, tools_held_by
from evalgap.matching.teams import Teams
from evalgap.suggestions.agents import cases
from evalgap.suggestions.agents.choices import Choices, near_miss_of, request_for
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.obtaining import Obtained, Obtaining
from evalgap.suggestions.agents.sealing import Plan, Sealing
from evalgap.suggestions.agents.skeletons import Skeleton
from evalgap.suggestions.agents.sweep import operation_sweep, tool_sweep
from evalgap.suggestions.agents.wiring import Wiring
from evalgap.suggestions.available import AgentOffer, Purpose, Suggestion
from evalgap.suggestions.nodes import identifier
from evalgap.suggestions.simulation.simulator import Simulator

if TYPE_CHECKING:
    from evalgap.model import Agent, Analysis
    from evalgap.suggestions.drafting import WorkspaceView


class AgentDrafting:
    def __init__(self, project: WorkspaceView, analysis: Analysis) -> None:
        self._project = project
        self._analysis = analysis
        self._simulator = Simulator(project.codebase)

    def suggestion(self, title: str, offer: AgentOffer) -> Suggestion | None:
        agent, main, simulator = offer.agent, offer.behaviors[0], self._simulator
        if agent is None:
            return self._tool_sweep(title, offer)
        if offer.dataset:
            return self._case(title, offer, agent)
        harness = framework_named(agent.framework).test_style.harness
        is_choice = offer.purpose not in (Purpose.WIRING, Purpose.SWEEP)
        if harness is None or (is_choice and not harness.live):
            return Skeleton(self._project, self._analysis, agent).suggestion(title, main)
        file = EvalFile(simulator, harness, agent.span.path, "choices" if is_choice else offer.purpose.value)
        subject = Obtaining(simulator, file, harness, agent).best()
        groups: Iterable[Sequence[Plan]]
        if is_choice:
            choices = Choices(simulator, self._project.catalog, file, harness, agent)
            plans = list(self._choices(offer, agent, choices))
            asks_no_model = harness.route and not any(each.scene.step for each in plans)
            if asks_no_model and offer.purpose in (Purpose.FORBIDS, Purpose.INJECTION):
                return Skeleton(self._project, self._analysis, agent).suggestion(title, main)
            groups = ([each] for each in plans)
        elif offer.purpose is Purpose.SWEEP:
            groups = [[operation_sweep(harness, main.subject)]]
        else:
            wiring = Wiring(simulator, self._project.catalog, file, harness, agent, subject)
            groups = map(wiring.plans_for, offer.behaviors)
        return Sealing(simulator, file, harness, subject).suggestion(title, groups)

    def _tools(self, agent: Agent) -> list[HeldTool]:
        return tools_held_by(agent, Teams(self._project.catalog, lambda *_: True))

    def _tool(self, offer: AgentOffer, agent: Agent) -> HeldTool:
        main = offer.behaviors[0]
        name = main.action if offer.purpose is Purpose.FORBIDS else main.subject
        return next(each for each in self._tools(agent) if each.behavior.subject == name)

    def _choices(self, offer: AgentOffer, agent: Agent, choices: Choices) -> Iterable[Plan]:
        if offer.purpose is Purpose.INJECTION:
            return [choices.planting(self._tools(agent))]
        tool = self._tool(offer, agent)
        return [choices.forbidding(tool)] if offer.purpose is Purpose.FORBIDS else choices.expecting(tool)

    def _case(self, title: str, offer: AgentOffer, agent: Agent) -> Suggestion | None:
        assert offer.dataset
        tool = self._tool(offer, agent)
        name = tool.behavior.subject
        if offer.purpose is Purpose.FORBIDS:
            case = NewCase(identifier("does not call", name, "unasked"), near_miss_of(tool), name, None)
        else:
            request, arguments = request_for(self._simulator, tool, agent.span.path)
            case = NewCase(identifier("calls", name, "when asked"), request, name, arguments)
        return cases.suggestion(self._project.codebase, title, offer.dataset, case)

    def _tool_sweep(self, title: str, offer: AgentOffer) -> Suggestion | None:
        units = self._project.catalog.units.values()
        entry, harness = (
            next(each for each in units if each.unit.id == offer.behaviors[0].id),
            Harness("", ""),
        )
        file = EvalFile(self._simulator, harness, entry.unit.span.path, offer.purpose.value)
        if (planned := tool_sweep(self._simulator, file, entry)) is None:
            return None
        return Sealing(self._simulator, file, harness, Obtained(None, planned[1])).suggestion(
            title, [planned[:1]]
        )
