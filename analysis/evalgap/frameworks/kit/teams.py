"""Models a run of an agent together with every agent that it can hand off to or call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from evalgap.frameworks.kit.agent_spec import NEEDS_APPROVAL, agent_name, parts_of, spec_of
from evalgap.frameworks.kit.agents import TOOLS, ScriptedCall, each_of, held_tools, run_agent
from evalgap.frameworks.kit.fakes import planned_calls
from evalgap.frameworks.kit.parts import Approval, Extra, Handoff, Hook, Link, Member, Part, Step
from evalgap.frameworks.kit.tools import Tool, holder_of, name_of, tools_in
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Unknown, Value, functions_in
from evalgap.interpreter.values.entities import Call, Instance, unwrapped
from evalgap.interpreter.visits import AgentRun


@dataclass(slots=True)
class RunMembers:
    """Everything that running an agent may involve."""

    agents: list[Instance] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    names: list[str] = field(default_factory=list)

    def models(self) -> list[Value]:
        return [each.vars.get(spec.model) for each in self.agents if (spec := spec_of(each))]


def team_of(vm: Machine, first: Value) -> RunMembers:
    team, waiting = RunMembers(), each_of(vm, first)
    for agent in waiting:
        if not isinstance(agent, Instance) or TOOLS not in agent.vars:
            if type(agent) is not str:
                team.tools.append(Tool(None, None, agent))
        elif agent not in team.agents:
            parts, tools = parts_of(vm, agent), held_tools(vm, agent)
            tools += [tool for part in parts if type(part) is Extra for tool in tools_in(vm, part.tools)]
            waiting += [each.agent for each in parts if isinstance(each, Handoff | Member) and each.agent]
            waiting += [each.value.vars.get("agent") for each in tools if each.declare and _delegates(each)]
            if (spec := spec_of(agent)) and spec.has_own_tools:
                tools.append(Tool(None))
            team.agents.append(agent)
            team.parts += parts
            team.tools += [tool for tool in tools if not any(_is_same(tool, each) for each in team.tools)]
    named = [name for each in team.parts if type(each) is Handoff for name in (each.target, *each.names)]
    named += [name for each in team.parts if type(each) is Link for name in (each.source, each.target)]
    named += [name for each in team.agents if (name := agent_name(vm, each))]
    # That the first agent answers shows no handoff to it.
    team.names = [name for name in named if name != agent_name(vm, vm.plain(first))]
    return team


def _delegates(tool: Tool) -> bool:
    return isinstance(tool.value, Instance) and "agent" in tool.value.vars


def _is_same(one: Tool, other: Tool) -> bool:
    return one.name == other.name and unwrapped(one.target) is unwrapped(other.target)


def run_team(
    vm: Machine,
    agent: Value,
    prompt: Value = None,
    *,
    planned: Sequence[ScriptedCall] | None = None,
    model: Value = None,
    injected: Mapping[str, Value] | None = None,
    given: Mapping[str, Value] | None = None,
    on_error: Callable[[Value], Value] | None = None,
    skipped: Callable[[Hook], bool] = lambda _: False,
    more: Sequence[Hook] = (),
) -> Value:
    """Runs an agent with all that it leads to. `given` holds the arguments of its hooks, by name."""
    if type(earlier := vm.plain(agent)) is Unknown and earlier.run:
        return Unknown(run=earlier.run)
    team = team_of(vm, agent)
    if functions := functions_in([tool.value for tool in team.tools if tool.is_unresolved]):
        vm.doubt("an agent runs here, and what it holds could not all be worked out", functions=functions)
    if planned is None:
        planned = planned_calls(vm, [model] if model else team.models(), team.tools)
    if not _resumes(vm, prompt):
        waiting = {each.tool for each in team.parts if type(each) is Approval}
        waiting |= {tool.name or "" for tool in team.tools if _waits(tool)}
        planned = [call for call in planned if name_of(vm, call.name) not in waiting]
    own = parts_of(vm, team.agents[0]) if team.agents else []
    certain = {unwrapped(each.function) for each in own if type(each) is Hook and each.always}
    position = len(vm.runs)
    steps = {
        function: partial(_run_step, vm, each.function, dict(given or {}), function in certain, position)
        for each in (*more, *team.parts)
        if isinstance(each, Hook | Step) and (function := unwrapped(each.function))
        if not (type(each) is Hook and skipped(each))
    }
    result = run_agent(
        vm,
        vm.plain(agent),
        team.tools,
        planned,
        others=team.names,
        injected=injected,
        on_error=on_error,
        steps=list(steps.values()),
        validates=getattr(spec_of(vm.plain(agent)), "validates", True),
    )
    _remember(vm, team, vm.runs[position], result)
    return result


def _remember(vm: Machine, team: RunMembers, run: AgentRun, result: Value) -> None:
    """Leaves the result in each agent's history, and notes the files in which the agents were made."""
    for agent in team.agents:
        if spec := spec_of(agent):
            for key in spec.history.split():
                vm.heap.write(agent, key, result)
    agent_files = frozenset(holder.span.path for each in team.agents if (holder := holder_of(each)))
    # An agent that the eval builds may be a copy of any.
    if not any(path in vm.codebase and vm.codebase.file(path).is_test for path in agent_files):
        run.agent_files = agent_files


def _waits(tool: Tool) -> bool:
    return isinstance(tool.value, Instance) and tool.value.vars.get(NEEDS_APPROVAL) is True


def _resumes(vm: Machine, prompt: Value) -> bool:
    """Whether a run may carry on from a pause: it was given something that an earlier one made."""
    return bool(vm.runs) and type(prompt) is not str


def _run_step(
    vm: Machine, function: Value, given: dict[str, Value], is_certain: bool, position: int
) -> Value:
    if (written := unwrapped(function)) and written.definition.file.is_test:
        # An eval's own hook is there to record what the run does.
        given = {each.arg: Unknown(run=vm.runs[position]) for each in written.definition.parameters}

    def run() -> Value:
        return calls.finish(vm, calls.invoke(vm, function, Call([], dict(given), None, is_open=True)))

    return run() if is_certain else vm.fork([run, lambda: None])


def raised_or_reported(vm: Machine) -> Callable[[Value], Value]:
    """For a framework that lets an exception out of a run, unless it was set up to handle it."""
    return lambda error: vm.fork([lambda: vm.throw(error), lambda: objects.to_text(vm, error)])
