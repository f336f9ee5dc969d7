"""Strands Agents' control flow: hooks, interventions, graphs and swarms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_name,
    agent_tool,
    attach,
    define_agent,
    handoffs,
    init_agent,
    members,
    methods_of,
)
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.builders import define_builder
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Hook, Member, Part, declare_part, edge
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tools import name_of
from evalgap.frameworks.strands import AGENT, NAME
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Class, Instance, is_a

LIBRARY: Final = Library(decisions={"cancel_tool"})
REGISTRY: Final = LIBRARY.define("strands:HookRegistry")
PROVIDER: Final = LIBRARY.define("strands:HookProvider")
INTERVENTION: Final = LIBRARY.define("strands:InterventionHandler")
BUILDER: Final = LIBRARY.define("strands:GraphBuilder")
SWARM: Final = LIBRARY.define("strands:Swarm")

_RUNS: Final = ("__call__", "invoke_async", "stream_async")
_STOPS: Final = r"\.cancel(_tool)? = |\.interrupt\(|^return (Deny|Guide|Confirm)\("
_MOMENTS: Final = (
    "before_invocation",
    "before_tool_call",
    "after_tool_call",
    "before_model_call",
    "after_model_call",
)
_HOOKS: Final = hidden("hooks")


@REGISTRY.method("add_callback")
def _add_callback(vm: Machine, call: Call) -> Value:
    hook = Hook(call.get(1, "callback"), _STOPS)
    declare_part(vm, hook, NAME)
    if (held := call.this.vars.get(_HOOKS)) is not None:
        containers.extend(vm, held, [hook])


REGISTRY.method("__init__")(lambda vm, call: vm.heap.write(call.this, _HOOKS, vm.new_list(())))


@REGISTRY.method("invoke_callbacks", "invoke_callbacks_async")
def _invoke_callbacks(vm: Machine, call: Call) -> Value:
    for hook in containers.items_of(vm, call.this.vars.get(_HOOKS, ())):
        vm.maybe(partial(_notify, vm, present(hook), call.get(0, "event")))
    return (call.get(0, "event"), UNKNOWN)


def _notify(vm: Machine, hook: Hook, event: Value) -> None:
    calls.finish(vm, calls.call(vm, hook.function, [event]))


def _provider(vm: Machine, provider: Value) -> Iterator[Part]:
    registry = calls.call(vm, REGISTRY, [])
    for _, register in methods_of(vm, provider, ["register_hooks"]):
        calls.call(vm, register, [registry])
    yield from [present(each) for each in registry.vars[_HOOKS].items] or [Hook(provider, _STOPS)]


def _intervention(vm: Machine, handler: Value) -> Iterator[Part]:
    for name, method in methods_of(vm, handler, _MOMENTS) if is_a(handler, INTERVENTION) else ():
        yield Hook(method, _STOPS, name == "before_invocation", f"{handler.cls.name}.{name}")


def _declare_intervention(vm: Machine, cls: Class) -> None:
    for name in _MOMENTS:
        declare_part(vm, Hook(cls.vars.get(name), _STOPS, name=f"{cls.name}.{name}"), NAME)


def _declare_provider(vm: Machine, cls: Class) -> None:
    if not vm.is_eval:
        vm.maybe(lambda: list(_provider(vm, vm.heap.new(Instance(cls, {}, is_open=True)))))


INTERVENTION.on_subclass, PROVIDER.on_subclass = _declare_intervention, _declare_provider

define_agent(
    AGENT,
    AgentSpec(
        NAME, {"hooks": _provider, "interventions": _intervention}, history="messages event_loop_metrics"
    ),
)
AGENT.method("as_tool")(lambda vm, call: agent_tool(vm, call.this, call.get(None, "name")))
AGENT.method("add_hook")(
    lambda vm, call: attach(vm, call.this, [Hook(call.get(0, "callback"), _STOPS)], NAME)
)

define_agent(SWARM, AgentSpec(NAME, {"nodes": members}, "nodes", kind="graph"))
SWARM.method(*_RUNS)(lambda vm, call: run_team(vm, call.this, call.get(0, "task")))


@SWARM.method("__init__")
def _init_swarm(vm: Machine, call: Call) -> Value:
    """Any member may hand off to any other, so there is one handoff for each that a run does not start at."""
    init_agent(vm, call)
    nodes = each_of(vm, call.get(0, "nodes"))
    first = vm.plain(call.get(None, "entry_point")) or next(iter(nodes), None)
    attach(
        vm, call.this, [part for each in nodes if each is not first for part in handoffs()(vm, each)], NAME
    )


define_builder(BUILDER, NAME, *_RUNS)


@BUILDER.method("add_node")
def _add_node(vm: Machine, call: Call) -> Value:
    """The node is its id, which is all that edges need."""
    executor = vm.plain(call.get(0, "executor"))
    name = name_of(vm, call.get(1, "node_id")) or agent_name(vm, executor)
    attach(vm, call.this, [Member(executor)], NAME)
    return name or UNKNOWN


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    source, target = name_of(vm, call.get(0, "from_node")), name_of(vm, call.get(1, "to_node"))
    if source and target:
        attach(vm, call.this, edge(source, target, call.get(2, "condition")), NAME)
    return UNKNOWN


FRAMEWORK: Final = Framework(
    NAME,
    {"strands": ()},
    "GraphBuilder Swarm HookProvider InterventionHandler add_callback add_hook",
    LIBRARY,
)
