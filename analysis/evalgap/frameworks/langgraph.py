"""LangGraph: nodes, edges, routers, `Command`, `Send` and `interrupt`."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.frameworks.kit.agents import become_holder, held_tools, start_holding, start_run
from evalgap.frameworks.kit.facts import Includes, declare_dynamic, declare_link
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.graphs import (
    ROUTE,
    Frontier,
    declare_step,
    label_of,
    literal_labels,
    steps_for,
    then,
    walk,
)
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    find_tool,
    holder_of,
    name_of,
    run_tool,
)
from evalgap.frameworks.langchain import RUNS, itself, tool_message
from evalgap.model import BehaviorType, UnitKind
from evalgap.semantics import calls, containers, handlers, logic, objects
from evalgap.semantics.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    Native,
    is_a,
    lineage_of,
    unwrapped,
)
from evalgap.semantics.library import Library
from evalgap.semantics.machine import Machine
from evalgap.semantics.stdlib.builtins import new_dict
from evalgap.semantics.stdlib.records import as_data
from evalgap.semantics.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    functions_in,
    join,
    present,
    tagged,
)

NAME: Final = "LangGraph"
LIBRARY: Final = Library()
START: Final = "__start__"
END: Final = "__end__"
LIBRARY.constant(START, "langgraph:START")
LIBRARY.constant(END, "langgraph:END")

BUILDER: Final = LIBRARY.define("langgraph:StateGraph", "langgraph:MessageGraph", "langgraph:Graph")
GRAPH: Final = LibraryClass("CompiledStateGraph")
COMMAND: Final = LIBRARY.define("langgraph:Command")
SEND: Final = LIBRARY.define("langgraph:Send")
TOOL_NODE: Final = LIBRARY.define("langgraph:ToolNode")
INTERRUPT: Final = LIBRARY.define("langgraph:GraphInterrupt")
MESSAGES_STATE: Final = LIBRARY.define("langgraph:MessagesState")
MESSAGES_STATE.static("__new__")(new_dict)


@dataclass(frozen=True, slots=True)
class Branch:
    """What follows a node: a fixed target, or a router with its labels' targets."""

    source: str
    router: Value
    targets: dict[str, Value] | None


def _part(vm: Machine, builder: Instance, name: str) -> Value:
    """A builder that came as an annotated parameter has none of its parts yet."""
    if name not in builder.vars:
        vm.heap.write(builder, name, vm.new_list(()) if name == "<branches>" else vm.new_dict({}))
    return builder.vars[name]


@BUILDER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "graph", NAME)
    vm.heap.write(call.this, "<schema>", call.get(0, "state_schema"))
    _part(vm, call.this, "nodes")
    _part(vm, call.this, "<branches>")


def _node_name(vm: Machine, node: Value) -> Value:
    if is_a(node, TOOL_NODE):
        return node.vars.get("name", "tools")
    return objects.get_attribute(vm, node, "__name__") if unwrapped(node) else logic.simplest(vm.plain(node))


@BUILDER.method("add_node")
def _add_node(vm: Machine, call: Call) -> Value:
    name = _node_name(vm, call.get(0, "node"))
    action, holder = call.get(1, "action") or call.get(0, "node"), holder_of(call.this)
    containers.set_item(vm, _part(vm, call.this, "nodes"), name, action)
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


def _names(vm: Machine, value: Value) -> list[str]:
    values = containers.items_of(vm, value) if type(value) in (Seq, tuple) else [value]
    return [name for each in values for name in logic.constants(vm, present(each)) or () if type(name) is str]


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    target = call.get(1, "end_key")
    for source in _names(vm, call.get(0, "start_key")):
        containers.extend(vm, _part(vm, call.this, "<branches>"), [Branch(source, None, {"": target})])
        for name in _names(vm, target):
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
    routes = targets and tuple(
        (label, name) for label, target in targets.items() for name in _names(vm, target) or [label]
    )
    for source in _names(vm, call.get(0, "source")) or [""]:
        containers.extend(vm, _part(vm, call.this, "<branches>"), [Branch(source, router, targets)])
        declare_step(vm, router, UnitKind.ROUTER, None, NAME, holder, source=source, routes=routes)
        if type(router) is Native:
            for _, name in routes or [("", "tools"), ("", END)]:
                declare_link(
                    vm,
                    BehaviorType.WORKFLOW_TRANSITION,
                    holder,
                    (source, name),
                    f"may be followed by {name}",
                    NAME,
                )
    if type(router) is Unknown:
        declare_dynamic(vm, "this router is only known when the code runs")
    return call.this


def _targets(vm: Machine, router: Value, path_map: Value) -> dict[str, Value] | None:
    if type(path_map) is Map:
        labelled = {label_of(key, True): present(target) for key, target in path_map.entries()}
        return None if None in labelled else labelled  # type: ignore[return-value]
    labels = _names(vm, path_map) if path_map is not None else literal_labels(vm, unwrapped(router))
    return {label: label for label in labels} if labels else None


@BUILDER.method("compile")
def _compile(vm: Machine, call: Call) -> Value:
    for option, when in (("interrupt_before", "before"), ("interrupt_after", "after")):
        for name in _names(vm, call.get(None, option)):
            description = f"pauses for approval {when} it runs"
            declare_link(vm, BehaviorType.APPROVAL, holder_of(call.this), (name, name), description, NAME)
    return vm.heap.new(Instance(GRAPH, call.this.vars | call.kwargs | {"builder": call.this}))


@COMMAND.static("__new__")
def _command(vm: Machine, call: Call) -> Value:
    def build(goto: Value) -> Value:
        fields = {"update": None, "resume": None, "graph": None} | call.kwargs | {"goto": goto}
        return vm.heap.new(Instance(COMMAND, fields | {ROUTE: goto} if "goto" in call.kwargs else fields))

    return vm.each(call.get(None, "goto", default=()), build)


@SEND.method("__init__")
def _send(vm: Machine, call: Call) -> Value:
    for name, value in {
        "node": call.get(0, "node"),
        ROUTE: call.get(0, "node"),
        "arg": call.get(1, "arg"),
    }.items():
        vm.heap.write(call.this, name, value)


@LIBRARY.function("langgraph:interrupt")
def _interrupt(vm: Machine, call: Call) -> Value:
    if vm.scope and vm.statement:
        vm.pass_waypoint(vm.scope, vm.statement)
    if resumes := vm.notes.get("resumes"):
        return resumes[-1]
    if "graphs" not in vm.notes:
        return UNKNOWN
    vm.jump("raise", vm.new_instance(INTERRUPT, value=call.get(0, "value")), vm.scope, vm.statement)
    return None


@TOOL_NODE.method("__init__")
def _init_tool_node(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "toolset", NAME)
    vm.heap.write(call.this, "name", call.get(None, "name", default="tools"))
    start_holding(vm, call.this, call.get(0, "tools"), NAME)


TOOL_NODE.method(LISTS_TOOLS)(lambda vm, call: held_tools(vm, call.this))


def _requests(vm: Machine, state: Value) -> Value:
    messages = state if type(state) is Seq else containers.get_item(vm, state, "messages")
    last = containers.get_item(vm, messages, -1)
    return vm.lift(
        lambda one: found if (found := objects.find_attribute(vm, one, "tool_calls")) is not MISSING else (),
        last,
    )


@TOOL_NODE.method("invoke", "ainvoke")
def _run_tools(vm: Machine, call: Call) -> Value:
    tools, answers = held_tools(vm, call.this), vm.new_list(())

    def answer(request: Value) -> None:
        name = containers.get_item(vm, request, "name")
        if type(name := vm.plain(name)) is Unknown:
            # A model chose it, so the run is evidence only of what the eval then expects.
            containers.extend(vm, answers, [Unknown(run=name.run or start_run(vm, None, tools))])
        elif (tool := find_tool(vm, tools, name)) and tool.target:
            action = partial(run_tool, vm, tool.target, containers.get_item(vm, request, "args"))
            result = handlers.converting(
                vm,
                action,
                lambda error: vm.fork([lambda: vm.throw(error), lambda: objects.to_text(vm, error)]),
            )
            containers.extend(vm, answers, [tool_message(vm, result, name)])

    for request in containers.items_of(vm, _requests(vm, call.get(0))):
        if type(request) is Many:
            vm.maybe(partial(vm.each, request.value, answer))
        else:
            vm.each(request, answer)
    return vm.new_dict({"messages": answers})


@LIBRARY.function("langgraph:tools_condition")
def _tools_condition(vm: Machine, call: Call) -> Value:
    return logic.decide(vm, _requests(vm, call.get(0)), lambda: "tools", lambda: END)


GRAPH.method("with_config", "with_retry")(itself)


class _Run:
    """One invocation of a compiled graph."""

    def __init__(self, vm: Machine, graph: Instance, state: Map) -> None:
        self.vm = vm
        self.graph = graph
        self.state = state
        self.nodes: Map = vm.plain(graph.vars.get("nodes")) or vm.new_dict({})
        self.branches = containers.items_of(vm, graph.vars.get("<branches>", ()))
        self.sent: dict[str, list[Value]] = {}
        schema = lineage_of(graph.vars.get("<schema>"))
        self.model = schema[0] if type(schema[0]) is Class and not any(map(_is_typed_dict, schema)) else None
        self.accumulating = {"messages"} | {
            name
            for cls in schema
            if type(cls) is Class
            for name, annotation in cls.fields.items()
            if ast.unparse(annotation).startswith("Annotated")
        }

    def step(self, name: str) -> Value:
        vm = self.vm
        if name in _names(vm, self.graph.vars.get("interrupt_before")) and not vm.notes.get("resumes"):
            return self._pause(name, None)
        action = containers.entry_of(vm, self.nodes, name)
        given = join(self.sent.pop(name)) if name in self.sent else self._input()
        run = partial(
            vm.each,
            present(UNKNOWN if action is MISSING else action),
            lambda node: _call_node(vm, node, given),
        )

        def on_error(error: Value) -> Value:
            if not handlers.catches(vm, INTERRUPT, error):
                vm.throw(error)
            return self._pause(name, error)

        return handlers.converting(vm, lambda: self._after(name, run()), on_error)

    def _pause(self, name: str, interrupt: Value) -> Frontier:
        self.vm.heap.write(self.state, "__interrupt__", self.vm.new_list([interrupt]))
        self.vm.heap.write(self.graph, "<paused at>", (name,))
        return ()

    def _input(self) -> Value:
        """The state as a node sees it. Which exit wrote each part matters only to the eval's assertions."""
        vm = self.vm
        state = vm.new_dict({key: _untraced(vm, entry) for key, entry in self.state.entries()})
        return (
            calls.call(vm, objects.get_attribute(vm, self.model, "model_validate"), [state])
            if self.model
            else state
        )

    def _after(self, name: str, result: Value) -> Value:
        vm, start, ends = self.vm, self.vm.heap.now, []
        for guard, output in vm.live(result):
            vm.heap.restore(start)
            vm.assume([guard])
            is_command = is_a(output, COMMAND)
            self.update(tagged(output.vars["update"] if is_command else output, guard))
            ends += vm.attempt(
                lambda: tagged(self._steps(output.vars["goto"], None), guard) if is_command else ()
            )
        return then(vm, vm.meet(ends), self.onward(name))

    def update(self, changes: Value) -> None:
        vm = self.vm
        for key, entry in containers.pairs_of(vm, vm.lift(partial(as_data, vm, depth=1), changes)):
            if key is OTHER_KEYS:
                for known, old in self.state.entries():
                    vm.heap.write(self.state, known, join([present(old), present(entry)]))
            old = self.state.vars.get(key, MISSING)
            if key in self.accumulating and any(
                type(each) in (Seq, Instance, Unknown) for each in vm.choices(present(entry))
            ):
                added = present(entry)
                is_one = all(type(each) is not Seq for each in vm.choices(added))
                earlier = () if old is MISSING else containers.items_of(vm, present(old))
                entry = vm.new_list([*earlier, *([added] if is_one else containers.items_of(vm, added))])
            elif key in self.accumulating and old is not MISSING:
                entry = calls.carrying(vm, [present(entry)])
            containers.update(vm, self.state, [(key, entry)])

    def onward(self, source: str) -> Value:
        vm = self.vm
        onward: Value = ()
        for entry in self.branches:
            for branch in vm.choices(present(entry)):
                if type(branch) is Branch and branch.source == source:
                    picked = "" if branch.router is None else _call_node(vm, branch.router, self._input())
                    steps = self._steps(picked, branch.targets)
                    onward = then(vm, onward, steps if branch is entry else join([steps, ()]))
        return onward

    def _steps(self, picked: Value, targets: dict[str, Value] | None) -> Value:
        vm, sends = self.vm, set()
        for option in vm.choices(picked):
            for each in map(present, containers.items_of(vm, option) if type(option) is Seq else [option]):
                if is_a(each, SEND) and (node := name_of(vm, each.vars["node"])):
                    self.sent.setdefault(node, []).append(each.vars["arg"])
                    sends.add(node)

        def possible(label: str | None) -> list[Frontier]:
            if label is None:
                names = (
                    _names(vm, tuple(targets.values()))
                    if targets
                    else [*_names(vm, tuple(self.nodes.vars)), END]
                )
            else:
                names = (
                    _names(vm, targets[label])
                    if targets and label in targets and label not in sends
                    else [label]
                )
            return [() if name == END else (name,) for name in dict.fromkeys(names)] or [()]

        return steps_for(vm, picked, possible)


def _untraced(vm: Machine, value: Value) -> Value:
    if type(value) is Many:
        return Many(_untraced(vm, value.value))
    value = vm.plain(value)
    if type(value) is Seq and any(type(present(item)) is Cases for item in value.items):
        return vm.new_list(_untraced(vm, item) for item in value.items)
    return value


def _is_typed_dict(cls: Value) -> bool:
    return (type(cls) is LibraryClass and "__new__" in cls.statics) or getattr(cls, "name", "").endswith(
        "AgentState"
    )


def _call_node(vm: Machine, node: Value, state: Value) -> Value:
    runner = objects.special(vm, node, "invoke") if not unwrapped(node) else MISSING
    return calls.finish(vm, calls.call(vm, node if runner is MISSING else runner, [state]))


@GRAPH.method("invoke", "ainvoke")
def _invoke(vm: Machine, call: Call) -> Value:
    graph, given = call.this, vm.plain(call.get(0, "input"))
    if graph in vm.notes.setdefault("graphs", []):
        return UNKNOWN
    resuming = given is None or is_a(given, COMMAND)
    saved = vm.plain(graph.vars.get("<state>")) if resuming or graph.vars.get("checkpointer") else None
    run = _Run(vm, graph, vm.new_dict(dict(containers.pairs_of(vm, saved))))
    agent_run = start_run(vm, graph, [])
    agent_run.names |= {
        name: functions_in([present(node)], 2) for name, node in run.nodes.entries() if type(name) is str
    }
    vm.notes["graphs"].append(graph)
    vm.notes.setdefault("resumes", []).extend([given and given.vars["resume"]] if resuming else [])
    try:
        if resuming:
            first = graph.vars.get("<paused at>", ())
        else:
            run.update(given)
            first = run.onward(START)
        vm.heap.write(run.state, "__interrupt__", MISSING)
        vm.heap.write(graph, "<paused at>", ())
        walk(vm, first, run.step)
    finally:
        vm.notes["graphs"].pop()
        if not vm.notes["graphs"]:
            del vm.notes["graphs"]
        if resuming:
            vm.notes["resumes"].pop()
    vm.heap.write(graph, "<state>", run.state)
    return run.state


@GRAPH.method(*(name for name in RUNS if not name.endswith("invoke")))
def _stream(vm: Machine, call: Call) -> Value:
    before = len(vm.runs)
    state = _invoke(vm, call)
    names = {name: held for run in vm.runs[before:] for name, held in run.names.items()}
    run = start_run(vm, call.this, [])
    run.names |= names
    return vm.new_list(
        [
            Many(
                join([state, Unknown(run=run)])
                if call.get(None, "stream_mode") == "values"
                else Unknown(run=run)
            )
        ]
    )


@GRAPH.method("get_state", "aget_state")
def _get_state(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return vm.new_instance(
        SNAPSHOT, values=state.get("<state>", UNKNOWN), next=state.get("<paused at>", UNKNOWN)
    )


SNAPSHOT: Final = LibraryClass("StateSnapshot")

FRAMEWORK: Final = Framework(
    NAME,
    {"langgraph": ()},
    "StateGraph MessageGraph ToolNode add_node add_edge add_sequence add_conditional_edges create_react_agent",
    LIBRARY,
)
