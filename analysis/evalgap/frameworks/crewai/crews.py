"""CrewAI's agents, tasks and crews."""

from __future__ import annotations

import re
from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.frameworks.crewai.hooks import global_parts
from evalgap.frameworks.crewai.tools import NAME
from evalgap.frameworks.kit.agent_spec import parts_of, read_options
from evalgap.frameworks.kit.agents import (
    become_holder,
    each_of,
    held_tools,
    hold,
    is_fake,
    keep_settings,
    start_holding,
)
from evalgap.frameworks.kit.facts import Holder, Includes, declare_link, declare_unit
from evalgap.frameworks.kit.parts import Link, Step, declare_part
from evalgap.frameworks.kit.safeguards import declare_library_guard
from evalgap.frameworks.kit.teams import RunMembers, run_team
from evalgap.frameworks.kit.tools import Tool, holder_of, name_of
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Instance, is_a, unwrapped
from evalgap.model import BehaviorType, UnitKind

LIBRARY: Final = Library(products={"crew"})
AGENT: Final = LIBRARY.define("crewai:Agent")
TASK: Final = LIBRARY.define("crewai:Task", "crewai:ConditionalTask")
CREW: Final = LIBRARY.define("crewai:Crew")
KICKOFFS: Final = ("kickoff", "kickoff_async", "akickoff", "kickoff_for_each", "test", "train")
_MODEL_CALL: Final = re.compile(r"crewai\.[\w.]*\.call")
CONFIG_KEY: Final = hidden("config key")
"""The name that an entry has in its config file."""


def _settings(vm: Machine, call: Call) -> dict[str, Value]:
    config = vm.plain(call.kwargs.get("config"))
    configured = {key: present(value) for key, value in config.entries()} if type(config) is Map else {}
    return configured | call.kwargs


def _guardrails(vm: Machine, this: Value) -> list[Value]:
    return each_of(vm, this.vars.get("guardrail")) + each_of(vm, this.vars.get("guardrails"))


def _set_up(vm: Machine, call: Call, kind: str, name_key: str) -> Holder:
    settings = _settings(vm, call)
    name = settings.get(CONFIG_KEY) or name_of(vm, settings.get(name_key))
    holder = become_holder(vm, call.this, kind, NAME, name and name.strip(), settings)
    keep_settings(vm, call.this, settings)
    start_holding(vm, call.this, settings.get("tools"), NAME)
    if settings.get("mcps") or settings.get("apps"):
        hold(vm, call.this, UNKNOWN, NAME)
    read_options(vm, call.this, call.kwargs, NAME)
    for guardrail in _guardrails(vm, call.this):
        declare_unit(vm, guardrail, UnitKind.GUARDRAIL, None, NAME, holder=holder)
        declare_library_guard(vm, "guardrail", guardrail, holder)
        if type(guardrail) is str:
            description = f"has a guardrail that a model judges: {' '.join(guardrail.split())[:80]}"
            declare_link(
                vm, BehaviorType.GUARDRAIL_TRIP, holder, (holder.name, holder.name), description, NAME
            )
    return holder


AGENT.method("__init__")(lambda vm, call: _set_up(vm, call, "agent", "role"))


@TASK.method("__init__")
def _init_task(vm: Machine, call: Call) -> Value:
    holder, state = _set_up(vm, call, "toolset", "name"), call.this.vars
    declare_unit(vm, state.get("condition"), UnitKind.ROUTER, None, NAME, holder=holder, source=holder.name)
    declare_unit(vm, state.get("callback"), UnitKind.HOOK, None, NAME, holder=holder)
    if logic.truth(vm, state.get("human_input")):
        declare_link(
            vm, BehaviorType.APPROVAL, holder, (holder.name, holder.name), "waits for a person's review", NAME
        )
    for earlier in filter(None, map(holder_of, each_of(vm, state.get("context")))):
        description = f"gives its output to {holder.name}"
        declare_link(
            vm, BehaviorType.WORKFLOW_TRANSITION, holder, (earlier.name, holder.name), description, NAME
        )
    if agent := holder_of(vm.plain(state.get("agent"))):
        vm.facts.append(Includes(holder, agent))


@CREW.method("__init__")
def _init_crew(vm: Machine, call: Call) -> Value:
    settings = _settings(vm, call)
    process = getattr(vm.plain(settings.get("process")), "name", settings.get("process"))
    is_managed = type(process) is str and process.endswith("hierarchical")
    manager = holder_of(vm.plain(settings.get("manager_agent")))
    about = (
        {"description": f"hierarchical, managed by {manager.name if manager else 'a model'}"}
        if is_managed
        else {}
    )
    owner = vm.scope.this[0].name if vm.scope and vm.scope.this else None
    holder = become_holder(vm, call.this, "crew", NAME, settings.get("name") or owner, about)
    keep_settings(vm, call.this, settings)
    read_options(vm, call.this, call.kwargs, NAME)
    for part in filter(None, map(holder_of, _members(vm, call.this))):
        vm.facts.append(Includes(holder, part))
    tasks = filter(None, map(holder_of, each_of(vm, settings.get("tasks"))))
    for first, second in pairwise(() if is_managed else tasks):
        declare_part(vm, Link(first.name, second.name), NAME, holder)
    for hook in _hooks(vm, call.this, "before") + _hooks(vm, call.this, "after"):
        declare_unit(vm, hook, UnitKind.HOOK, None, NAME, holder=holder)


def _hooks(vm: Machine, crew: Instance, when: str) -> list[Value]:
    return each_of(vm, crew.vars.get(f"{when}_kickoff_callbacks"))


def _members(vm: Machine, this: Instance) -> list[Value]:
    """The agents and tasks that running a crew or a task involves."""
    direct = [
        each
        for key in ("agents", "tasks", "agent", "manager_agent")
        for each in each_of(vm, this.vars.get(key))
    ]
    return direct + [
        agent for each in direct if is_a(each, TASK) for agent in each_of(vm, each.vars.get("agent"))
    ]


@CREW.method(*KICKOFFS)
@AGENT.method(*KICKOFFS, "execute_task")
@TASK.method("execute_sync", "execute_async")
def _kickoff(vm: Machine, call: Call) -> Value:
    this = call.this
    members = list(dict.fromkeys([*([] if is_a(this, CREW) else [this]), *_members(vm, this)]))
    known = [member for member in members if holder_of(member)]
    tools = [tool for member in known for tool in held_tools(vm, member)]
    if len(known) < len(members):
        tools.append(Tool(None))
    for hook in _hooks(vm, this, "before"):
        calls.call(vm, hook, [call.get(0, "inputs")])
    afterwards = [each for member in known for each in _guardrails(vm, member)] + _hooks(vm, this, "after")
    steps = [partial(calls.call, vm, each, [UNKNOWN]) for each in afterwards if unwrapped(each)]
    # A model that is patched where it is defined answers for every agent.
    patched = [fake for name, fake in vm.patched.vars.items() if _MODEL_CALL.fullmatch(str(name))]
    models = [*(each.vars.get("llm") for each in known), this.vars.get("manager_llm"), *patched]
    parts = [
        *global_parts(vm, any(is_fake(vm.plain(each)) for each in models)),
        *(part for each in dict.fromkeys([this, *known]) for part in parts_of(vm, each)),
        *(Step(each.vars.get("condition")) for each in known),
    ]
    names = [holder.name for each in known if (holder := holder_of(each))]
    team = RunMembers([], parts, tools, names)
    return run_team(vm, this, "", team=team, planned=team.planned_calls(vm, *models), steps=steps)
