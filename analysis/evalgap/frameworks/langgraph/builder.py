"""Building a LangGraph graph: its nodes, edges and routers."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

from evalgap.frameworks.kit.agents import PAUSES_AT, become_holder
from evalgap.frameworks.kit.facts import Includes, UnmappedRoute, declare_dynamic, declare_link, here
from evalgap.frameworks.kit.graphs import declare_step, label_of, labels_looked_up, literal_labels, quietly
from evalgap.frameworks.kit.tools import holder_of, name_of
from evalgap.frameworks.kit.walks import END, START
from evalgap.frameworks.langgraph.state import ADD_MESSAGES
from evalgap.frameworks.langgraph.steps import NAME, note_unknown_options
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    contents_of,
    hidden,
    present,
)
from evalgap.interpreter.values.entities import Call, Function, Instance, LibraryClass, Native, unwrapped
from evalgap.model import BehaviorType, UnitKind

LIBRARY: Final = Library(products={"graph", "node"})
BRANCHES: Final = hidden("branches")
ROUTERS: Final = hidden("routers")
"""As plain values, which whoever is handed the graph can run."""
SCHEMA: Final = hidden("schema")
NODES: Final = hidden("nodes")
NODE_OPTIONS: Final = hidden("node options")
"""By node, with the defaults under the empty name."""
LIBRARY.constant(START, "langgraph:START")
LIBRARY.constant(END, "langgraph:END")

BUILDER: Final = LIBRARY.define("langgraph:StateGraph", "langgraph:Graph")
MESSAGE_GRAPH: Final = LIBRARY.define("langgraph:MessageGraph", base=BUILDER)
CHANNEL_NODE: Final = LIBRARY.define("langgraph:NodeBuilder")
GRAPH: Final = LibraryClass("CompiledStateGraph")

_POLICIES: Final = "retry_policy retry cache_policy error_handler timeout"
_NODE_OPTIONS: Final = f"node action defer metadata input_schema input destinations trace_policy {_POLICIES}"
_GRAPH_OPTIONS: Final = "state_schema context_schema config_schema input_schema input output_schema output"
_COMPILE_OPTIONS: Final = "checkpointer cache store interrupt_before interrupt_after debug name"


@dataclass(frozen=True, slots=True)
class Successor:
    """What follows a node: a fixed target, or a router with its labels' targets."""

    source: str
    router: Value
    targets: dict[str, Value] | None
    waits_for: tuple[str, ...] = ()
    """All the nodes that must have run before its target does."""


def _part(vm: Machine, builder: Instance, name: str) -> Value:
    """A builder that came as an annotated parameter has none of its parts yet."""
    if name not in builder.vars:
        vm.heap.write(builder, name, vm.new_list(()) if name in (BRANCHES, ROUTERS) else vm.new_dict({}))
    return builder.vars[name]


@BUILDER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "graph", NAME)
    vm.heap.write(call.this, SCHEMA, call.get(0, "state_schema"))
    vm.heap.write(call.this, "output_schema", call.get(None, "output_schema", "output"))
    vm.heap.write(call.this, "context_schema", call.get(1, "context_schema"))
    for name in (NODES, NODE_OPTIONS, BRANCHES, ROUTERS):
        _part(vm, call.this, name)
    note_unknown_options(vm, call.this, call, _GRAPH_OPTIONS)


MESSAGE_GRAPH.method("__init__")(lambda vm, call: _init(vm, Call([ADD_MESSAGES], {}, call.this)))


def _node_name(vm: Machine, node: Value) -> Value:
    node = logic.simplest(vm.plain(node))
    if unwrapped(node):
        is_object = type(node) is Instance and "__wrapped__" not in node.vars
        return node.cls.name if is_object else objects.get_attribute(vm, node, "__name__")
    return node.vars.get("name") or UNKNOWN if isinstance(node, Instance) else node


@BUILDER.method("add_node")
def add_node(vm: Machine, call: Call) -> Value:
    name = _node_name(vm, call.get(0, "node"))
    action, holder = call.get(1, "action") or call.get(0, "node"), holder_of(call.this)
    containers.set_item(vm, _part(vm, call.this, NODES), name, action)
    function, listed = unwrapped(vm.plain(action)), vm.plain(call.get(None, "destinations"))
    destinations = step_names(vm, listed) if listed is not None else _annotated_destinations(vm, function)
    _set_options(vm, call, name, destinations=tuple(destinations))
    declare_step(vm, action, UnitKind.NODE, name, NAME, holder, destinations=tuple(destinations))
    for choice in vm.choices(action):
        if (part := holder_of(choice)) and holder:
            vm.facts.append(Includes(holder, part, name if type(name) is str else ""))
        elif type(choice) is Unknown:
            declare_dynamic(vm, "this node's function is only known when the code runs")
        elif not unwrapped(choice):
            # A chain, of which the repository's functions are steps.
            for step in contents_of(getattr(choice, "vars", {}).get("steps")):
                declare_step(vm, step, UnitKind.NODE, None, NAME, holder)
    for target in destinations if type(name) is str and not function else ():
        _declare_edge(vm, call.this, name, target, "goto")
    return call.this


def _annotated_destinations(vm: Machine, function: Function | None) -> list[str]:
    """The labels in a return annotation such as `Command[Literal["a", "b"]]`."""
    annotation = function.definition.node.returns if function else None
    if not (function and annotation):
        return []
    vm.dependencies.add(function.definition.dependency)
    lists = [
        each.slice.slice
        for each in ast.walk(annotation)
        if isinstance(each, ast.Subscript) and last_name(each) == "Command"
        if isinstance(each.slice, ast.Subscript)
    ]
    return [name for each in lists for name in step_names(vm, quietly(vm, each, function))]


def _set_options(vm: Machine, call: Call, node: Value, **more: Value) -> Value:
    given = {key: value for key, value in call.kwargs.items() if value is not None} | more
    containers.set_item(vm, _part(vm, call.this, NODE_OPTIONS), node, vm.new_dict(given))
    handler, rescues = call.get(None, "error_handler"), node if type(node) is str else ""
    declare_step(vm, handler, UnitKind.NODE, None, NAME, holder_of(call.this), rescues=rescues)
    note_unknown_options(vm, call.this, call, _NODE_OPTIONS)
    return call.this


BUILDER.method("set_node_defaults")(lambda vm, call: _set_options(vm, call, ""))
BUILDER.method("validate")(lambda vm, call: call.this)


@BUILDER.method("add_sequence")
def _add_sequence(vm: Machine, call: Call) -> Value:
    steps = [
        step if type(step) is tuple else (step,)
        for step in map(present, containers.items_of(vm, call.get(0, "nodes")))
    ]
    for step in steps:
        add_node(vm, Call(list(step), {}, call.this))
    for source, target in pairwise(_node_name(vm, step[0]) for step in steps):
        _add_edge(vm, Call([source, target], {}, call.this))
    return call.this


def step_names(vm: Machine, value: Value) -> list[str]:
    value = vm.plain(value)
    values = containers.items_of(vm, value) if type(value) in (Seq, tuple, Map) else [value]
    options = (option for each in values for option in vm.choices(present(each)))
    return [name for each in options if (name := name_of(vm, logic.simplest(each)))]


def _declare_edge(vm: Machine, builder: Instance, source: str, target: str, label: str) -> None:
    kind, description = (
        BehaviorType.WORKFLOW_TRANSITION,
        f"{'may be' if label else 'is'} followed by {target}",
    )
    declare_link(vm, kind, holder_of(builder), (source, target), description, NAME, label=label)


def _is_in_loop(vm: Machine) -> bool:
    """There, each round may have a target of its own, and to pair all with all would invent edges."""
    if vm.is_eval or not vm.scope:
        return False
    loops = (each for each in ast.walk(vm.scope.module.file.parsed.tree) if isinstance(each, ast.For))
    return any(each.lineno <= here(vm).line <= (each.end_lineno or 0) for each in loops)


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    start, target = vm.plain(call.get(0, "start_key")), call.get(1, "end_key")
    sources, targets = step_names(vm, start), step_names(vm, target)
    is_join = type(start) in (Seq, tuple)
    waits_for = tuple(sources) if is_join and Many not in map(type, contents_of(start)) else ()
    is_one_of_many = len(sources) > 1 and not is_join
    if not sources or not targets or (len(targets) > 1 and (is_one_of_many or _is_in_loop(vm))):
        declare_dynamic(vm, "this edge is only known when the code runs")
        targets = []
    for source in sources or [""]:
        branch = Successor(source, None, {"": target}, waits_for)
        is_sure = bool(sources) and not is_one_of_many
        containers.extend(vm, _part(vm, call.this, BRANCHES), [branch if is_sure else Many(branch)])
        for name in targets:
            _declare_edge(vm, call.this, source, name, f"one of {len(targets)}" if targets[1:] else "")
    return call.this


@BUILDER.method("set_entry_point")
def set_entry(vm: Machine, call: Call) -> Value:
    return _add_edge(vm, Call([START, call.get(0, "key")], {}, call.this))


@BUILDER.method("set_finish_point")
def _set_finish(vm: Machine, call: Call) -> Value:
    return _add_edge(vm, Call([call.get(0, "key"), END], {}, call.this))


@BUILDER.method("set_conditional_entry_point")
def _set_conditional_entry(vm: Machine, call: Call) -> Value:
    return add_router(vm, Call([START, *call.args], call.kwargs, call.this))


@BUILDER.method("add_conditional_edges")
def add_router(vm: Machine, call: Call) -> Value:
    router, holder = call.get(1, "path"), holder_of(call.this)
    path_map = vm.plain(call.get(2, "path_map"))
    targets = _targets(vm, router, path_map)
    named = (targets or {}).items()
    routes = tuple((label, name) for label, to in named for name in step_names(vm, to) or [label]) or None
    is_sure = Many not in map(type, contents_of(path_map))
    sources = step_names(vm, call.get(0, "source"))
    containers.extend(vm, _part(vm, call.this, ROUTERS), [router])
    varying = (router, *contents_of(path_map))
    if is_unpaired := len(sources) > 1 and any(len(vm.choices(present(each))) > 1 for each in varying):
        declare_dynamic(vm, "which node has which of these routes is only known when the code runs")
    for source in sources or [""]:
        branch = Successor(source, router, targets)
        containers.extend(vm, _part(vm, call.this, BRANCHES), [branch if len(sources) == 1 else Many(branch)])
        details = {
            "source": None if is_unpaired else source or None,
            "routes": routes,
            "are_routes_certain": is_sure,
        }
        declare_step(vm, router, UnitKind.ROUTER, None, NAME, holder, **details)
        if type(router) is Native and not is_unpaired:
            for _, name in routes or [("", "tools"), ("", END)]:
                _declare_edge(vm, call.this, source, name, router.name)
    if type(router) is Native and router.name == "tools_condition" and targets and is_sure and not vm.is_eval:
        missing = (label for label in ("tools", END) if label not in targets)
        vm.facts += (UnmappedRoute(here(vm), router.name, each, tuple(targets), NAME) for each in missing)
    if targets and is_sure and not vm.is_eval and (function := unwrapped(router)):
        vm.facts += (
            UnmappedRoute(place, function.definition.node.name, label, tuple(targets), NAME)
            for label, place in labels_looked_up(vm, function)
            if label not in targets
        )
    if type(router) is Unknown:
        declare_dynamic(vm, "this router is only known when the code runs")
    note_unknown_options(vm, call.this, call, "source path path_map")
    return call.this


def _targets(vm: Machine, router: Value, path_map: Value) -> dict[str, Value] | None:
    if type(path_map) is Map:
        labelled = {label_of(key, True): present(target) for key, target in path_map.entries()}
        return None if None in labelled else labelled  # type: ignore[return-value]
    if type(path_map) in (Seq, tuple) and not all(
        step_names(vm, present(each)) for each in contents_of(path_map)
    ):
        return None
    labels = step_names(vm, path_map) if path_map is not None else literal_labels(vm, unwrapped(router))
    return {label: label for label in labels} if labels else None


@BUILDER.method("compile")
def compile_graph(vm: Machine, call: Call) -> Value:
    pauses: list[str] = []
    is_known = not call.is_open
    for option, when in (("interrupt_before", "before"), ("interrupt_after", "after")):
        steps = call.get(None, option)
        if any(type(each) in (Unknown, Many) for each in (steps, *contents_of(steps))):
            declare_dynamic(vm, f"`{option}` is only fully known when the code runs")
            is_known = False
        for name in step_names(vm, call.this.vars.get(NODES) if steps == "*" else steps):
            pauses.append(name)
            description = f"pauses for approval {when} it runs"
            declare_link(vm, BehaviorType.APPROVAL, holder_of(call.this), (name, name), description, NAME)
    # The graph stays as it was compiled, whatever is added to its builder afterwards.
    parts = {name: _copied(vm, _part(vm, call.this, name)) for name in (NODES, BRANCHES)}
    settings = {"checkpointer": call.get(0, "checkpointer"), "store": None, "name": NAME} | call.kwargs
    settings[PAUSES_AT] = tuple(pauses) if is_known and Cases not in map(type, call.kwargs.values()) else None
    graph = vm.heap.new(Instance(GRAPH, call.this.vars | parts | settings | {"builder": call.this}))
    note_unknown_options(vm, graph, call, _COMPILE_OPTIONS)
    return graph


def _copied(vm: Machine, part: Value) -> Value:
    if type(vm.choices(part)[0]) is Seq:
        return vm.new_list(containers.items_of(vm, part))
    return vm.new_dict(dict(containers.pairs_of(vm, part)))


@CHANNEL_NODE.method("do")
def _set_channel_function(vm: Machine, call: Call) -> Value:
    """`Pregel` itself is not walked, so that running it leaves these functions in doubt."""
    declare_step(vm, call.get(0, "node"), UnitKind.NODE, None, NAME, None)
    declare_dynamic(vm, "which nodes this one's channels lead to is not followed")
    vm.heap.write(call.this, "node", (call.this.vars.get("node"), call.get(0, "node")))
    return call.this


CHANNEL_NODE.method("subscribe_only", "subscribe_to", "read_from", "write_to", "meta", "build")(
    lambda vm, call: call.this
)
