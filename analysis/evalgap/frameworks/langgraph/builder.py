"""Building a LangGraph graph: its nodes, edges and routers."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Final

from evalgap.frameworks.kit.agents import become_holder
from evalgap.frameworks.kit.facts import Includes, declare_dynamic, declare_link
from evalgap.frameworks.kit.graphs import declare_step, label_of, literal_labels
from evalgap.frameworks.kit.tools import holder_of
from evalgap.frameworks.langgraph.steps import END, NAME, START, TOOL_NODE
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import new_dict
from evalgap.interpreter.values import Many, Map, Seq, Unknown, Value, contents_of, hidden, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native, is_a, unwrapped
from evalgap.model import BehaviorType, UnitKind

LIBRARY: Final = Library(products={"graph", "node"})
BRANCHES: Final = hidden("branches")
SCHEMA: Final = hidden("schema")
NODES: Final = hidden("nodes")
LIBRARY.constant(START, "langgraph:START")
LIBRARY.constant(END, "langgraph:END")

BUILDER: Final = LIBRARY.define("langgraph:StateGraph", "langgraph:MessageGraph", "langgraph:Graph")
GRAPH: Final = LibraryClass("CompiledStateGraph")
MESSAGES_STATE: Final = LIBRARY.define("langgraph:MessagesState")
MESSAGES_STATE.static("__new__")(new_dict)


@dataclass(frozen=True, slots=True)
class Successor:
    """What follows a node: a fixed target, or a router with its labels' targets."""

    source: str
    router: Value
    targets: dict[str, Value] | None


def _part(vm: Machine, builder: Instance, name: str) -> Value:
    """A builder that came as an annotated parameter has none of its parts yet."""
    if name not in builder.vars:
        vm.heap.write(builder, name, vm.new_list(()) if name == BRANCHES else vm.new_dict({}))
    return builder.vars[name]


@BUILDER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "graph", NAME)
    vm.heap.write(call.this, SCHEMA, call.get(0, "state_schema"))
    _part(vm, call.this, NODES)
    _part(vm, call.this, BRANCHES)


def _node_name(vm: Machine, node: Value) -> Value:
    if is_a(node, TOOL_NODE):
        return node.vars.get("name", "tools")
    return objects.get_attribute(vm, node, "__name__") if unwrapped(node) else logic.simplest(vm.plain(node))


@BUILDER.method("add_node")
def _add_node(vm: Machine, call: Call) -> Value:
    name = _node_name(vm, call.get(0, "node"))
    action, holder = call.get(1, "action") or call.get(0, "node"), holder_of(call.this)
    containers.set_item(vm, _part(vm, call.this, NODES), name, action)
    declare_step(vm, action, UnitKind.NODE, name, NAME, holder)
    for choice in vm.choices(action):
        if (part := holder_of(choice)) and holder:
            vm.facts.append(Includes(holder, part))
        elif type(choice) is Unknown:
            declare_dynamic(vm, "this node's function is only known when the code runs")
    return call.this


@BUILDER.method("add_sequence")
def _add_sequence(vm: Machine, call: Call) -> Value:
    steps = [
        step if type(step) is tuple else (step,)
        for step in map(present, containers.items_of(vm, call.get(0)))
    ]
    for step in steps:
        _add_node(vm, Call(list(step), {}, call.this))
    for source, target in pairwise(_node_name(vm, step[0]) for step in steps):
        _add_edge(vm, Call([source, target], {}, call.this))
    return call.this


def step_names(vm: Machine, value: Value) -> list[str]:
    values = containers.items_of(vm, value) if type(value) in (Seq, tuple) else [value]
    return [name for each in values for name in logic.constants(vm, present(each)) or () if type(name) is str]


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    target = call.get(1, "end_key")
    for source in step_names(vm, call.get(0, "start_key")):
        containers.extend(vm, _part(vm, call.this, BRANCHES), [Successor(source, None, {"": target})])
        for name in step_names(vm, target):
            ends, holder = (source, name), holder_of(call.this)
            declare_link(vm, BehaviorType.WORKFLOW_TRANSITION, holder, ends, f"is followed by {name}", NAME)
    return call.this


@BUILDER.method("set_entry_point")
def _set_entry(vm: Machine, call: Call) -> Value:
    return _add_edge(vm, Call([START, call.get(0, "key")], {}, call.this))


@BUILDER.method("set_finish_point")
def _set_finish(vm: Machine, call: Call) -> Value:
    return _add_edge(vm, Call([call.get(0, "key"), END], {}, call.this))


@BUILDER.method("set_conditional_entry_point")
def _set_conditional_entry(vm: Machine, call: Call) -> Value:
    return _add_router(vm, Call([START, *call.args], call.kwargs, call.this))


@BUILDER.method("add_conditional_edges")
def _add_router(vm: Machine, call: Call) -> Value:
    router, holder = call.get(1, "path"), holder_of(call.this)
    targets = _targets(vm, router, vm.plain(call.get(2, "path_map")))
    named = (targets or {}).items()
    routes = tuple((label, name) for label, to in named for name in step_names(vm, to) or [label]) or None
    for source in step_names(vm, call.get(0, "source")) or [""]:
        containers.extend(vm, _part(vm, call.this, BRANCHES), [Successor(source, router, targets)])
        declare_step(vm, router, UnitKind.ROUTER, None, NAME, holder, source=source, routes=routes)
        if type(router) is Native:
            for _, name in routes or [("", "tools"), ("", END)]:
                description = f"may be followed by {name}"
                declare_link(vm, BehaviorType.WORKFLOW_TRANSITION, holder, (source, name), description, NAME)
    if type(router) is Unknown:
        declare_dynamic(vm, "this router is only known when the code runs")
    return call.this


def _targets(vm: Machine, router: Value, path_map: Value) -> dict[str, Value] | None:
    if type(path_map) is Map:
        labelled = {label_of(key, True): present(target) for key, target in path_map.entries()}
        return None if None in labelled else labelled  # type: ignore[return-value]
    if type(path_map) in (Seq, tuple) and not all(step_names(vm, each) for each in contents_of(path_map)):
        return None
    labels = step_names(vm, path_map) if path_map is not None else literal_labels(vm, unwrapped(router))
    return {label: label for label in labels} if labels else None


@BUILDER.method("compile")
def _compile(vm: Machine, call: Call) -> Value:
    for option, when in (("interrupt_before", "before"), ("interrupt_after", "after")):
        steps = call.get(None, option)
        if any(type(each) in (Unknown, Many) for each in (steps, *contents_of(steps))):
            declare_dynamic(vm, f"`{option}` is only fully known when the code runs")
        for name in step_names(vm, steps):
            description = f"pauses for approval {when} it runs"
            declare_link(vm, BehaviorType.APPROVAL, holder_of(call.this), (name, name), description, NAME)
    return vm.heap.new(Instance(GRAPH, call.this.vars | call.kwargs | {"builder": call.this}))
