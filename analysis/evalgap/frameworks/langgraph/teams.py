"""langgraph-supervisor and langgraph-swarm: prebuilt agents that hand the work to each other."""

from __future__ import annotations

import re
from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, agent_name, attach, define_agent, hooks, members
from evalgap.frameworks.kit.agents import each_of, is_fake
from evalgap.frameworks.kit.facts import Holder
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Handoff, declare_part
from evalgap.frameworks.kit.tools import LISTS_TOOLS, Tool, name_of
from evalgap.frameworks.kit.walks import START
from evalgap.frameworks.langchain import AGENT
from evalgap.frameworks.langgraph.builder import add_router
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native, is_a

NAME: Final = "LangGraph supervisor and swarm"
LIBRARY: Final = Library()
TEAM: Final = LibraryClass("Team", AGENT)
HANDOFF_TOOL: Final = LibraryClass("HandoffTool")
TEAM.methods["__init__"] = AGENT.methods["__init__"]
_CALLED: Final = hidden("called")
"""The name that a team is compiled under, by which another team hands off to it."""
_PARTS: Final = {
    "agents": members,
    "pre_model_hook": hooks(always=True),
    "post_model_hook": hooks(always=True),
}
define_agent(TEAM, AgentSpec(NAME, _PARTS))


@TEAM.method("compile")
def _compile(vm: Machine, call: Call) -> Value:
    kept = {key: call.get(None, key) for key in ("store", "cache")} | {
        "checkpointer": call.get(0, "checkpointer")
    }
    return vm.heap.new(
        Instance(TEAM, call.this.vars | kept | {"builder": call.this, _CALLED: call.get(None, "name")})
    )


def _tool_name(agent: str, prefix: str = "transfer_to_") -> str:
    return prefix + re.sub(r"\s+", "_", agent.strip()).lower()


def _team(vm: Machine, call: Call, name: Value) -> Value:
    agents = call.get(0, "agents")
    # Scripted calls are followed if any member's model is a fake.
    models = [
        call.get(None, "model"),
        *(getattr(each, "vars", {}).get("model") for each in each_of(vm, agents)),
    ]
    model = next((each for each in models if is_fake(vm.plain(each))), models[0])
    return calls.call(vm, TEAM, [], call.kwargs | {"agents": agents, "name": name, "model": model})


@LIBRARY.function("langgraph_supervisor:create_supervisor")
def _supervisor(vm: Machine, call: Call) -> Value:
    team = _team(vm, call, call.get(None, "supervisor_name", default="supervisor"))
    prefix = name_of(vm, call.get(None, "handoff_tool_prefix")) or "transfer_to_"
    if not any(is_a(each, HANDOFF_TOOL) for each in each_of(vm, call.get(None, "tools"))):
        named = [
            (name, each) for each in each_of(vm, call.get(0, "agents")) if (name := agent_name(vm, each))
        ]
        tools = (
            _tool_name(name_of(vm, getattr(each, "vars", {}).get(_CALLED)) or name, prefix)
            for name, each in named
        )
        attach(vm, team, [Handoff(*pair, (tool,)) for pair, tool in zip(named, tools, strict=True)], NAME)
    return team


LIBRARY.function("langgraph_swarm:create_swarm")(lambda vm, call: _team(vm, call, None))


@LIBRARY.function("langgraph_supervisor:create_handoff_tool", "langgraph_swarm:create_handoff_tool")
def _handoff_tool(vm: Machine, call: Call) -> Value:
    target = name_of(vm, call.get(None, "agent_name"))
    name = call.get(None, "name") or (_tool_name(target) if target else UNKNOWN)
    return vm.new_instance(HANDOFF_TOOL, name=name, target=target)


@HANDOFF_TOOL.method(LISTS_TOOLS)
def _list_handoff(vm: Machine, call: Call) -> Value:
    target = call.this.vars["target"]

    def declare(vm: Machine, name: str, framework: str, holder: Holder | None) -> None:
        if target:
            declare_part(vm, Handoff(target, names=(name,)), NAME, holder)

    return [Tool(name_of(vm, call.this.vars["name"]), None, call.this, declare=declare)]


@LIBRARY.function("langgraph_swarm:add_active_agent_router")
def _add_active_agent_router(vm: Machine, call: Call) -> Value:
    def active_agent(vm: Machine, inner: Call) -> Value:
        state = dict(containers.pairs_of(vm, inner.get(0)))
        return UNKNOWN if "active_agent" in state else call.get(None, "default_active_agent")

    arguments = [START, Native(active_agent), call.get(None, "route_to")]
    return vm.each(
        call.get(0, "builder"),
        lambda builder: add_router(vm, Call(arguments, {}, builder)) if hasattr(builder, "cls") else builder,
    )


FRAMEWORK: Final = Framework(
    NAME,
    {"langgraph_supervisor": (), "langgraph_swarm": ()},
    "create_supervisor create_swarm create_handoff_tool add_active_agent_router",
    LIBRARY,
    supplied_tools="transfer_(back_)?to_|forward_message$",
)
