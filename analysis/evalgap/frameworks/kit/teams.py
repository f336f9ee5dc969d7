"""Models a run of an agent together with every agent that it can hand off to or call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import FRAMEWORK, NEEDS_APPROVAL, PARTS, agent_name, parts_of, spec_of
from evalgap.frameworks.kit.agents import TOOLS, ScriptedCall, each_of, held_tools, run_agent
from evalgap.frameworks.kit.fakes import is_script, planned_calls, values_within, written_replies
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall
from evalgap.frameworks.kit.options import option_parts
from evalgap.frameworks.kit.parts import (
    Approval,
    Extra,
    Handoff,
    Hook,
    Link,
    Member,
    Part,
    Step,
    UnknownOption,
    declare_part,
    may_answer,
)
from evalgap.frameworks.kit.schemas import SIGNATURE
from evalgap.frameworks.kit.tool_calls import doubt_option
from evalgap.frameworks.kit.tools import Tool, holder_of, name_of, tools_in
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    MISSING,
    NOTHING,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    functions_in,
    hidden,
)
from evalgap.interpreter.values.entities import Call, Instance, unwrapped
from evalgap.interpreter.visits import AgentRun

WALKS: Final = hidden("walks")
"""A workflow's method that walks it, given the run's options and parts, or else gives `MISSING`."""


@dataclass(slots=True)
class RunMembers:
    """Everything that running an agent may involve."""

    agents: list[Instance] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    answering: Sequence[Value] = ()
    """The models of this run, where they are not the agents' own."""

    def models(self) -> list[Value]:
        return [each.vars.get(spec.model) for each in self.agents if (spec := spec_of(each))]

    def add_tools(self, vm: Machine, given: Sequence[Value]) -> None:
        tools = tools_in(vm, tuple(given))
        self.tools += tools
        self.parts += _brought_by(vm, tools)

    def waiting_for_approval(self) -> set[str]:
        names = {each.tool for each in self.parts if type(each) is Approval and each.is_certain}
        return names | {tool.name or "" for tool in self.tools if _waits(tool)}

    def unknown_options(self) -> list[UnknownOption]:
        return [each for each in self.parts if type(each) is UnknownOption]

    def planned_calls(self, vm: Machine, *models: Value) -> list[ScriptedCall]:
        """The calls and handoffs that these models make, or else its own. Any unknown option may hold one."""
        self.answering = given = [each for each in models if each is not None] or self.models()
        transfers = [Tool(name) for each in self.parts if type(each) is Handoff for name in each.names]
        return planned_calls(
            vm, given + [each.value for each in self.unknown_options()], self.tools + transfers
        )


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
            team.parts += [_applying_to(tools, each) for each in parts]
            team.parts += _brought_with(vm, agent.vars[TOOLS]) + _brought_by(vm, tools)
            team.tools += [tool for tool in tools if not any(_is_same(tool, each) for each in team.tools)]
    named = [name for each in team.parts if type(each) is Handoff for name in (each.target, *each.names)]
    named += [name for each in team.parts if type(each) is Link for name in (each.source, each.target)]
    named += [name for each in team.agents if (name := agent_name(vm, each))]
    # That the first agent answers shows no handoff to it.
    team.names = [name for name in named if name != agent_name(vm, vm.plain(first))]
    return team


def _applying_to(tools: Sequence[Tool], part: Part) -> Part:
    """What intercepts the calls of one agent's or toolset's tools leaves those of others alone."""
    if type(part) is Interceptor and part.tools is None:
        return replace(part, tools=frozenset(tool.name for tool in tools))
    return part


def _brought_by(vm: Machine, tools: Sequence[Tool]) -> list[Part]:
    return [
        _applying_to([tool], part)
        for tool in tools
        for part in (*tool.parts, *(parts_of(vm, tool.value) if _has_parts(tool.value) else ()))
    ]


def _brought_with(vm: Machine, held: Value) -> list[Part]:
    """The parts of the toolsets among what an agent holds."""
    toolsets = [
        each
        for item in each_of(vm, held)
        for each in each_of(vm, item)
        if _has_parts(each) and TOOLS in each.vars
    ]
    return [
        _applying_to(tools_in(vm, toolset), part) for toolset in toolsets for part in parts_of(vm, toolset)
    ]


def _has_parts(value: Value) -> bool:
    return isinstance(value, Instance) and PARTS in value.vars and not spec_of(value)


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
    more: Sequence[Part] = (),
    options: Mapping[str, Value] | None = None,
    team: RunMembers | None = None,
    steps: Sequence[Callable[[], Value]] = (),
    is_approved: bool = False,
) -> Value:
    """Runs an agent with all that it leads to.

    `given` holds the arguments of its hooks, by name. `more` are parts of this run alone, and `options` the
    keywords of the call that starts it. `steps` run last. With `is_approved`, nothing waits for a person.
    """
    if type(earlier := vm.plain(agent)) is Unknown and earlier.run:
        return Unknown(run=earlier.run)
    walk = None if team else getattr(getattr(earlier, "cls", None), "methods", {}).get(WALKS)
    if walk and (walked := walk(vm, Call([options or {}, more], {}, earlier))) is not MISSING:
        return walked
    team = team or team_of(vm, agent)
    team.parts = [*more, *team.parts, *_parts_of_run(vm, team, options or {})]
    team.add_tools(vm, [part.tools for part in more if type(part) is Extra])
    if functions := functions_in([tool.value for tool in team.tools if tool.is_unresolved]):
        vm.doubt("an agent runs here, and what it holds could not all be worked out", functions=functions)
    if planned is None:
        planned = team.planned_calls(vm, model)
    is_resumed = is_approved or _resumes(vm, prompt)
    waiting = set() if is_resumed else team.waiting_for_approval()
    planned = [call for call in planned if name_of(vm, call.name) not in waiting]
    called = [tool for tool in team.tools if any(tool.name == name_of(vm, call.name) for call in planned)]
    for option in team.unknown_options():
        doubt_option(vm, option.name, option.value, functions_in([tool.target for tool in called], 3))
    left_out = {unwrapped(each.function) for each in team.parts if type(each) is Hook and skipped(each)}
    left_out.discard(None)
    interceptors = [
        each for each in team.parts if type(each) is Interceptor and unwrapped(each.function) not in left_out
    ]
    if called and all(tool.target is not None for tool in called):
        # The calls are known, and so is all that their interceptors see.
        left_out.update(unwrapped(each.function) for each in interceptors)
    own = [*(parts_of(vm, team.agents[0]) if team.agents else []), *more]
    certain = {unwrapped(each.function): each for each in own if type(each) is Hook and each.always}
    if any(may_answer(hook) for each, hook in certain.items() if each not in left_out):
        # It may answer in the model's place, and then no call is made.
        interceptors.insert(0, Interceptor(None, _perhaps))
    position = len(vm.runs)
    hooks = {
        function: partial(_run_step, vm, each.function, dict(given or {}), function in certain, position)
        for each in team.parts
        if isinstance(each, Hook | Step) and (function := unwrapped(each.function))
        if function not in left_out
    }
    opening = [
        hooks.pop(each) for each, hook in certain.items() if hook.is_opening and each and each in hooks
    ]
    result = run_agent(
        vm,
        vm.plain(agent),
        team.tools,
        planned,
        others=team.names,
        injected=injected,
        on_error=on_error,
        steps=[*hooks.values(), *steps],
        opening=opening,
        interceptors=interceptors,
        is_resumed=is_resumed,
        schema=getattr(spec_of(vm.plain(agent)), "schema", SIGNATURE),
    )
    models = team.answering or (team.models() if model is None else [model])
    vm.runs[position].is_scripted = any(is_script(vm, each) for each in models)
    vm.runs[position].replies = written_replies(models, planned) if planned else NOTHING
    _remember(vm, team, vm.runs[position], result)
    return result


def _perhaps(vm: Machine, _: Value, call: ToolCall) -> Value:
    return vm.fork([partial(call.proceed, vm), lambda: None])


def _parts_of_run(vm: Machine, team: RunMembers, options: Mapping[str, Value]) -> Iterator[Part]:
    if team.agents and (framework := team.agents[0].vars.get(FRAMEWORK)):
        for part in option_parts(vm, options, framework):
            declare_part(vm, part, framework, holder_of(team.agents[0]))
            yield part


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
    if not vm.runs or isinstance(prompt := vm.plain(prompt), str | Text):
        return False
    is_written_out = all(
        type(each) in (*CONSTANT_TYPES, Text, Map, Seq, tuple) for each in values_within([prompt])
    )
    # A step of a graph that is resumed gives its agent the same input again.
    return prompt is None or vm.inside_unit or not is_written_out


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
