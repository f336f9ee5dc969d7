"""ADK's workflows: nodes, edges, and the events that pick a route."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Final

from evalgap.frameworks.google_adk.agents import BASE_AGENT
from evalgap.frameworks.google_adk.tools import NAME, spellings
from evalgap.frameworks.kit.agent_spec import AgentSpec, agent_name, define_agent
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.graphs import ROUTE, label_of
from evalgap.frameworks.kit.parts import Link, Member, Part, Step
from evalgap.frameworks.kit.tools import decorator, name_of
from evalgap.interpreter.execution import containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import DECORATED, Map, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Function, Instance, LibraryClass, unwrapped

LIBRARY: Final = Library(decisions={"route"})
ACTIONS: Final = LibraryClass("EventActions")
WORKFLOW: Final = LIBRARY.define(*spellings("Workflow"), base=BASE_AGENT)
EVENT: Final = LIBRARY.define(*spellings("Event"))
DEFAULT_ROUTE: Final = "__DEFAULT__"
_NODE_NAME: Final = hidden("node name")
LIBRARY.constant("START", *spellings("START"))
LIBRARY.constant(DEFAULT_ROUTE, *spellings("DEFAULT_ROUTE"))


def _node_name(vm: Machine, node: Value) -> str:
    if function := unwrapped(node):
        return name_of(vm, node.vars.get(_NODE_NAME)) or function.definition.node.name
    return agent_name(vm, node) or name_of(vm, getattr(node, "vars", {}).get("name")) or "a step"


def _connect(vm: Machine, source: Value, targets: Value) -> Iterator[Part]:
    name = _node_name(vm, source)
    if type(targets) is not Map:
        yield from (Link(name, _node_name(vm, each)) for each in each_of(vm, targets))
        return
    routes = tuple(
        (label_of(label, True) or "", _node_name(vm, each))
        for label, target in targets.entries()
        for each in each_of(vm, present(target))
    )
    yield Step(
        source, name, name, tuple(route for route in routes if route[0] != DEFAULT_ROUTE), is_node=True
    )
    yield from (Link(name, target, is_certain=False) for _, target in routes)


def _chain(vm: Machine, chain: Value) -> Iterator[Part]:
    """One entry of a workflow's `edges`."""
    if isinstance(chain, Instance):
        source, target, route = (chain.vars.get(key) for key in ("from_node", "to_node", "route"))
        chain = (source, target if route is None else vm.new_dict(dict.fromkeys(each_of(vm, route), target)))
    links = [vm.plain(present(each)) for each in containers.items_of(vm, chain)]
    for link in links:
        for node in each_of(vm, tuple(link.vars.values()) if type(link) is Map else link):
            yield Step(node, _node_name(vm, node)) if unwrapped(node) else Member(node)
    for sources, targets in pairwise(links):
        for source in each_of(vm, sources) if type(sources) is not Map else ():
            yield from _connect(vm, source, targets)


define_agent(WORKFLOW, AgentSpec(NAME, {"edges": _chain}, kind="graph"))


def _node(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        vm.heap.write(function, _NODE_NAME, name)
        vm.heap.write(function, DECORATED, True)
    return function


LIBRARY.function("google.adk.workflow:node", "google.adk.workflow:FunctionNode")(decorator(_node, "name"))


@EVENT.static("__new__")
def _event(vm: Machine, call: Call) -> Value:
    def build(route: Value) -> Value:
        actions = vm.heap.new(Instance(ACTIONS, {"route": route}))
        return vm.heap.new(Instance(EVENT, {"actions": actions} | call.kwargs | {ROUTE: route}))

    if "route" not in call.kwargs:
        return vm.heap.new(Instance(EVENT, dict(call.kwargs)))
    if vm.scope and vm.statement:
        vm.pass_waypoint(vm.scope, vm.statement)
    return vm.each(call.kwargs["route"], build)
