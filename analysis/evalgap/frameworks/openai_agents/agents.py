"""The agents, handoffs and runs of the OpenAI Agents SDK."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_name,
    agent_tool,
    attach_to_tool,
    define_agent,
    methods_of,
    parts_of,
    read_tool_options,
    require_approval,
)
from evalgap.frameworks.kit.agents import ScriptedCall, each_of, keep_settings, list_of, start_run
from evalgap.frameworks.kit.fakes import request
from evalgap.frameworks.kit.interceptors import Interceptor, ask
from evalgap.frameworks.kit.options import option_parts
from evalgap.frameworks.kit.parts import Handoff, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import RunMembers, raised_or_reported, run_team, team_of
from evalgap.frameworks.kit.tools import Tool, holder_of, name_of
from evalgap.frameworks.openai_agents.guardrails import GUARDRAIL, guardrail_hook, screen, tool_guardrails
from evalgap.frameworks.openai_agents.tools import CONTEXT, NAME, call_in_run, injected, mcp_server_parts
from evalgap.interpreter.execution import containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Unknown, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, is_a

LIBRARY: Final = Library(model_methods={"get_response", "get_model"})
AGENT: Final = LIBRARY.define("agents:Agent", "agents:RealtimeAgent", "agents:SandboxAgent")
RUN_CONFIG: Final = LIBRARY.define("agents:RunConfig")
RUNNER: Final = LIBRARY.define("agents:Runner")
SCRIPTED_MODEL: Final = LIBRARY.define("agents:ScriptedModel")
_STEPS: Final = hidden("steps")
LIBRARY.function("agents.testing:function_call")(request)
_LIFECYCLE: Final = "start end agent_start agent_end handoff tool_start tool_end llm_start llm_end"
HANDOFF: Final = LIBRARY.define("agents:Handoff")


@LIBRARY.function("agents:handoff", "agents:realtime_handoff")
def _new_handoff(vm: Machine, call: Call) -> Value:
    name = agent_name(vm, agent := vm.plain(call.get(0, "agent")))
    default = re.sub(r"[^a-zA-Z0-9_]", "_", f"transfer_to_{name}").lower() if name else UNKNOWN
    fields = {"agent": agent, "agent_name": name or UNKNOWN}
    tool_name = call.get(None, "tool_name_override") or default
    return vm.heap.new(Instance(HANDOFF, call.kwargs | fields | {"tool_name": tool_name}))


@HANDOFF.method("__init__")
def _init_handoff(vm: Machine, call: Call) -> Value:
    """Which agent takes over is up to its function."""
    unknown = dict.fromkeys(("agent", "agent_name", "tool_name"), Unknown(lost=True))
    keep_settings(vm, call.this, unknown | call.kwargs)


@HANDOFF.method("on_invoke_handoff")
def _take_handoff(vm: Machine, call: Call) -> Value:
    if callback := call.this.vars.get("on_handoff"):
        ask(vm, callback, call.get(0, "ctx", "context"))
    return call.this.vars.get("agent", UNKNOWN)


def _handoff(vm: Machine, item: Value) -> Iterator[Part]:
    state = (item if is_a(item, HANDOFF) else _new_handoff(vm, Call([item], {}))).vars
    if name := name_of(vm, state.get("agent_name")):
        yield Handoff(name, state["agent"], tuple(filter(None, [name_of(vm, state["tool_name"])])))
    yield from (
        Hook(state[key])
        for key in ("on_handoff", "on_invoke_handoff", "input_filter", "failure_error_function")
        if key in state
    )
    yield from option_parts(vm, state, NAME)


def _lifecycle(vm: Machine, observer: Value) -> Iterator[Hook]:
    events = (f"on_{event}" for event in _LIFECYCLE.split())
    return (Hook(method) for _, method in methods_of(vm, observer, events))


define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "handoffs": _handoff,
            "input_guardrails": guardrail_hook,
            "output_guardrails": guardrail_hook,
            "hooks": _lifecycle,
            "tools": tool_guardrails,
            "tool_use_behavior": lambda vm, function: [Hook(function)],
            "mcp_servers": lambda vm, server: [*mcp_server_parts(vm, server), *tool_guardrails(vm, server)],
        },
        "name",
    ),
)


@AGENT.method("as_tool")
def _agent_as_tool(vm: Machine, call: Call) -> Value:
    tool = agent_tool(vm, call.this, call.get(0, "tool_name"))
    require_approval(vm, tool, call.get(None, "needs_approval"), NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    own = [Hook(each) for each in each_of(vm, call.get(None, "failure_error_function"))]
    attach_to_tool(vm, tool, [*own, *_lifecycle(vm, vm.plain(call.get(None, "hooks")))], NAME)
    return tool


AGENT.method("get_all_tools")(lambda vm, call: call.this.vars.get("tools", UNKNOWN))


@RUN_CONFIG.method("__init__")
def _init_config(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs)
    for part in option_parts(vm, call.kwargs, NAME):
        declare_part(vm, part, NAME)


def _last_agents(
    vm: Machine, team: RunMembers, planned: list[ScriptedCall], is_scripted: bool
) -> list[Value]:
    """Those that may give the final answer. A script says which one does."""
    if not (team.agents and is_scripted):
        return list(team.agents)
    last = team.agents[0]
    for call in planned:
        ways = [
            each for each in parts_of(vm, last) if type(each) is Handoff and isinstance(each.agent, Instance)
        ]
        last = next((each.agent for each in ways if name_of(vm, call.name) in each.names), last)
    return [last]


def _guardrails_in(vm: Machine, key: str, *owners: Value) -> list[Value]:
    return [
        each for owner in owners if isinstance(owner, Instance) for each in each_of(vm, owner.vars.get(key))
    ]


@RUNNER.static("run", "run_sync", "run_streamed")
def _run(vm: Machine, call: Call) -> Value:
    agent, prompt = vm.plain(call.get(0, "starting_agent")), call.get(1, "input")
    context = vm.new_instance(CONTEXT, context=call.get(None, "context"))
    config, team = vm.plain(call.get(None, "run_config")), team_of(vm, agent)
    settings = config.vars if isinstance(config, Instance) else {}
    observers = list(_lifecycle(vm, vm.plain(call.get(None, "hooks"))))
    for part in observers:
        declare_part(vm, part, NAME)
    inputs = _guardrails_in(vm, "input_guardrails", agent, config)
    for guardrail in inputs + _guardrails_in(vm, "output_guardrails", agent, config):
        for guard in guardrail_hook(vm, guardrail):
            declare_part(vm, guard, NAME, holder_of(agent))
    if inputs:
        start_run(vm, agent, [Tool(None)])
        screen(vm, inputs, [context, agent, prompt], "agents.InputGuardrailTripwireTriggered")
    models = (
        [settings["model"]] if settings.get("model") else [*team.models(), settings.get("model_provider")]
    )
    planned = team.planned_calls(vm, *models)
    finishers = _last_agents(vm, team, planned, any(is_a(each, SCRIPTED_MODEL) for each in models)) or [agent]
    outputs = _guardrails_in(vm, "output_guardrails", *team.agents, config)
    screened = [each.vars.get("guardrail_function") for each in inputs + outputs if is_a(each, GUARDRAIL)]
    position = len(vm.runs)
    team.parts.append(Interceptor(None, call_in_run))
    result = run_team(
        vm,
        agent,
        prompt,
        planned=planned,
        injected=injected(context),
        on_error=raised_or_reported(vm),
        more=[*observers, *option_parts(vm, settings, NAME)],
        team=team,
        skipped=lambda hook: hook.function in screened,
        options=call.kwargs,
    )

    def finish(last: Value) -> None:
        guardrails = _guardrails_in(vm, "output_guardrails", last, config)
        screen(vm, guardrails, [context, last, UNKNOWN], "agents.OutputGuardrailTripwireTriggered")

    is_trip_after_handoff = (
        vm.expecting and agent not in finishers and _guardrails_in(vm, "output_guardrails", *finishers)
    )
    if is_trip_after_handoff and (name := agent_name(vm, finishers[0])):
        vm.runs[position].expected.add(name)
    vm.fork(partial(finish, each) for each in (finishers if outputs else [agent]))
    return result


@SCRIPTED_MODEL.method("__init__", "enqueue", "extend")
def _add_steps(vm: Machine, call: Call) -> Value:
    containers.extend(vm, list_of(vm, call.this, _STEPS), [call.get(0, "steps", "step")])
