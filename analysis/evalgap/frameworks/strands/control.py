"""Strands Agents' control flow: hooks, interventions and swarms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    PARTS,
    AgentSpec,
    agent_tool,
    attach,
    class_hooks,
    define_agent,
    handoffs,
    init_agent,
    intercepting,
    members,
    methods_of,
    parts_of,
)
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import ToolCall, ask, record
from evalgap.frameworks.kit.parts import Extra, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tools import TOOL_NAME, class_name, decorator
from evalgap.frameworks.strands import AGENT, NAME, REGISTRY
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    is_a,
    own_members,
    unwrapped,
)

LIBRARY: Final = Library(decisions={"cancel_tool"})
PROVIDER: Final = LIBRARY.define("strands:HookProvider")
INTERVENTION: Final = LIBRARY.define("strands:InterventionHandler")
SWARM: Final = LIBRARY.define("strands:Swarm")
PLUGIN: Final = LIBRARY.define("strands:Plugin")
EVENT: Final = LibraryClass("BeforeToolCallEvent")

_IS_HOOK: Final = hidden("is a hook")
_RUNS: Final = ("__call__", "invoke_async", "stream_async")
_STOPS: Final = r"\.cancel(_tool|_node)? = |\.interrupt\(|^return (Deny|Guide|Confirm)\("
_MOMENTS: Final = (
    "before_invocation",
    "before_tool_call",
    "after_tool_call",
    "before_model_call",
    "after_model_call",
)


def _owner(registry: Instance) -> Value:
    """What keeps the hooks that are added to a registry: its agent, if it has one."""
    return registry.vars.get("agent", registry)


@REGISTRY.method("add_callback")
def _add_callback(vm: Machine, call: Call) -> Value:
    attach(vm, _owner(call.this), _callback(call.get(1, "callback"), call.get(0, "event_type")), NAME)


@REGISTRY.method("add_hook")
def _add_provider(vm: Machine, call: Call) -> Value:
    attach(vm, _owner(call.this), _provider(vm, vm.plain(call.get(0, "hook"))), NAME)


def _callback(function: Value, event_type: Value = None) -> list[Part]:
    """With no type of event given, the annotation of its parameter says which it is for."""
    written = unwrapped(function)
    annotations = [each.annotation for each in written.definition.parameters] if written else []
    events = [getattr(event_type, "last", "")] if event_type else map(last_name, filter(None, annotations))
    return intercepting(Hook(function, _STOPS), _before_tool if "BeforeToolCallEvent" in events else None)


def _before_tool(vm: Machine, function: Value, call: ToolCall) -> Value:
    """A hook cancels a call by setting the event's `cancel_tool`, and an intervention by its answer."""
    use = vm.new_dict({"name": call.tool.name, "input": call.arguments(vm), "toolUseId": UNKNOWN})
    event = record(vm, EVENT, tool_use=use, cancel_tool=False)

    def go_on() -> Value:
        return call.proceed(vm, containers.get_item(vm, event.vars["tool_use"], "input"))

    def obey(answer: Value) -> Value:
        action, reason = class_name(answer).rpartition(".")[2], event.vars["cancel_tool"]
        if action in ("Deny", "Guide"):
            return unknown_calls.carrying(vm, list(answer.vars.values()))
        if answer is not None and action != "Proceed":
            return vm.fork([partial(call.proceed, vm, UNKNOWN), lambda: UNKNOWN])
        return logic.decide(vm, reason, lambda: reason, go_on)

    return vm.each(ask(vm, function, event), obey)


def _mark_hook(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        vm.heap.write(function, _IS_HOOK, True)
    declare_part(vm, Hook(function, _STOPS), NAME)
    return function


LIBRARY.function("strands:hook")(decorator(_mark_hook))


def _plugin(vm: Machine, plugin: Value) -> Iterator[Part]:
    """Its decorated methods are hooks and tools, and its `init_agent` may add any others."""
    for name, member in own_members(plugin.cls).items() if is_a(plugin, PLUGIN) else ():
        marks = member.vars if type(member) is Function else {}
        if _IS_HOOK in marks:
            yield from _callback(objects.get_attribute(vm, plugin, name))
        elif TOOL_NAME in marks:
            yield Extra(objects.get_attribute(vm, plugin, name))
        elif name == "init_agent":
            stand_in = record(vm, AGENT, hooks=(registry := vm.new_instance(REGISTRY)))
            vm.maybe(partial(ask, vm, objects.get_attribute(vm, plugin, name), stand_in))
            yield from (*parts_of(vm, registry), *each_of(vm, stand_in.vars.get(PARTS)))


@REGISTRY.method("invoke_callbacks", "invoke_callbacks_async")
def _invoke_callbacks(vm: Machine, call: Call) -> Value:
    for hook in parts_of(vm, _owner(call.this)):
        if type(hook) is Hook:
            vm.maybe(partial(ask, vm, hook.function, call.get(0, "event")))
    return (call.get(0, "event"), UNKNOWN)


def _provider(vm: Machine, provider: Value) -> list[Part]:
    """The hooks that it registers. A function is one itself, and a registry stands for its providers."""
    if is_a(provider, REGISTRY):
        return [part for each in each_of(vm, provider.vars.get("providers")) for part in _provider(vm, each)]
    registry = vm.new_instance(REGISTRY)
    for _, register in methods_of(vm, provider, ["register_hooks"]):
        calls.call(vm, register, [registry])
    return parts_of(vm, registry) or _callback(provider)


def _intervention(vm: Machine, handler: Value) -> Iterator[Part]:
    for name, method in methods_of(vm, handler, _MOMENTS) if is_a(handler, INTERVENTION) else ():
        hook = Hook(method, _STOPS, name == "before_invocation", f"{handler.cls.name}.{name}")
        yield from intercepting(hook, _before_tool if name == "before_tool_call" else None)


def _declare_provider(vm: Machine, cls: Class) -> None:
    if not vm.is_eval:
        vm.maybe(lambda: _provider(vm, vm.heap.new(Instance(cls, {}, is_open=True))))


PROVIDER.on_subclass = _declare_provider
class_hooks(INTERVENTION, NAME, dict.fromkeys(_MOMENTS, _STOPS))

define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {"hooks": _provider, "interventions": _intervention, "plugins": _plugin},
        history="messages event_loop_metrics",
    ),
)
AGENT.method("as_tool")(lambda vm, call: agent_tool(vm, call.this, call.get(None, "name")))
AGENT.method("add_hook")(
    lambda vm, call: attach(
        vm, call.this, _callback(call.get(0, "callback"), call.get(1, "event_type")), NAME
    )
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


FRAMEWORK: Final = Framework(
    NAME,
    {"strands": ()},
    "Swarm HookProvider InterventionHandler add_callback add_hook hook add_middleware",
    LIBRARY,
)
