"""Running a compiled LangGraph graph."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import start_run
from evalgap.frameworks.kit.graphs import Frontier, steps_for, then, walk
from evalgap.frameworks.kit.tools import name_of
from evalgap.frameworks.langchain import RUNS, itself
from evalgap.frameworks.langgraph.builder import (
    BRANCHES,
    BUILDER,
    GRAPH,
    NODES,
    SCHEMA,
    Successor,
    step_names,
)
from evalgap.frameworks.langgraph.steps import COMMAND, END, INTERRUPT, RESUMES, RUNNING_GRAPHS, SEND, START
from evalgap.interpreter.execution import calls, containers, handlers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Guard,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    functions_in,
    hidden,
    join,
    present,
    tagged,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    is_a,
    lineage_of,
    unwrapped,
)

LIBRARY: Final = Library()
NODE: Final = LibraryClass("PregelNode")
SNAPSHOT: Final = LibraryClass("StateSnapshot")
_PAUSED_AT: Final = hidden("paused at")
_STATE: Final = hidden("state")
GRAPH.method("with_config", "with_retry")(itself)


class _GraphRun:
    """One invocation of a compiled graph."""

    def __init__(self, vm: Machine, graph: Instance, state: Map) -> None:
        self.vm = vm
        self.graph = graph
        self.state = state
        self.nodes: Map = vm.plain(graph.vars.get(NODES)) or vm.new_dict({})
        self.branches = containers.items_of(vm, graph.vars.get(BRANCHES, ()))
        self.sent: dict[str, list[Value]] = {}
        schema = lineage_of(graph.vars.get(SCHEMA))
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
        if name in step_names(vm, self.graph.vars.get("interrupt_before")) and not vm.note(RESUMES):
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
        self.vm.heap.write(
            self.state, "__interrupt__", self.vm.lift(lambda each: self.vm.new_list([each]), interrupt)
        )
        self.vm.heap.write(self.graph, _PAUSED_AT, (name,))
        return ()

    def _input(self) -> Value:
        """The state as a node sees it. Which exit wrote each part matters only to the eval's assertions."""
        vm = self.vm
        state = vm.new_dict({key: _untraced(vm, entry) for key, entry in self.state.entries()})
        if self.model:
            return calls.call(vm, objects.get_attribute(vm, self.model, "model_validate"), [state])
        return state

    def _after(self, name: str, result: Value) -> Value:
        vm, start, ends = self.vm, self.vm.heap.now, []
        for guard, output in vm.live(result):
            vm.heap.restore(start)
            vm.assume([guard])
            is_command = is_a(output, COMMAND)
            self.update(tagged(output.vars["update"] if is_command else output, guard))
            ends += vm.attempt(partial(self._goto, output.vars["goto"] if is_command else (), guard))
        return then(vm, vm.meet(ends), self.onward(name))

    def _goto(self, target: Value, guard: Guard) -> Value:
        return tagged(self._steps(target, None), guard) if target != () else ()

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
                entry = unknown_calls.carrying(vm, [present(entry)])
            containers.update(vm, self.state, [(key, entry)])

    def onward(self, source: str) -> Value:
        vm = self.vm
        onward: Value = ()
        for entry in self.branches:
            for branch in vm.choices(present(entry)):
                if type(branch) is Successor and branch.source == source:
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
            if label is None and targets:
                names = step_names(vm, tuple(targets.values()))
            elif label is None:
                names = [*step_names(vm, tuple(self.nodes.vars)), END]
            elif targets and label in targets and label not in sends:
                names = step_names(vm, targets[label])
            else:
                names = [label]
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
    is_made_as_dict = type(cls) is LibraryClass and "__new__" in cls.statics
    return is_made_as_dict or getattr(cls, "name", "").endswith("AgentState")


def _call_node(vm: Machine, node: Value, state: Value) -> Value:
    runner = objects.special(vm, node, "invoke") if not unwrapped(node) else MISSING
    return calls.finish(vm, calls.call(vm, node if runner is MISSING else runner, [state]))


@GRAPH.getter("nodes")
@BUILDER.getter("nodes")
def _nodes(vm: Machine, this: Value) -> Value:
    """Each node as an object that a test can run by itself."""

    def wrapped(action: Value) -> Value:
        if type(action) is Many:
            return Many(wrapped(action.value))
        return vm.new_instance(NODE, func=action, afunc=action)

    return vm.new_dict({name: wrapped(each) for name, each in containers.pairs_of(vm, this.vars.get(NODES))})


@BUILDER.getter("branches")
def _branches(vm: Machine, this: Value) -> Value:
    branches = (vm.plain(present(each)) for each in containers.items_of(vm, this.vars.get(BRANCHES, ())))
    return Unknown(holds=functions_in([each.router for each in branches if type(each) is Successor]))


NODE.getter("runnable", "bound")(lambda vm, this: this)
NODE.method("invoke", "ainvoke")(lambda vm, call: _call_node(vm, call.this.vars.get("func"), call.get(0)))


@GRAPH.method("invoke", "ainvoke")
def _invoke(vm: Machine, call: Call) -> Value:
    graph, given = call.this, vm.plain(call.get(0, "input"))
    if graph in vm.note(RUNNING_GRAPHS):
        return UNKNOWN
    resuming = given is None or is_a(given, COMMAND)
    saved = vm.plain(graph.vars.get(_STATE)) if resuming or graph.vars.get("checkpointer") else None
    run = _GraphRun(vm, graph, vm.new_dict(dict(containers.pairs_of(vm, saved))))
    agent_run = start_run(vm, graph, [])
    agent_run.names |= {
        name: functions_in([present(node)], 2) for name, node in run.nodes.entries() if type(name) is str
    }
    vm.note(RUNNING_GRAPHS).append(graph)
    vm.note(RESUMES).extend([given and given.vars["resume"]] if resuming else [])
    try:
        if resuming:
            first = graph.vars.get(_PAUSED_AT, ())
        else:
            run.update(given)
            first = run.onward(START)
        vm.heap.write(run.state, "__interrupt__", MISSING)
        vm.heap.write(graph, _PAUSED_AT, ())
        walk(vm, first, run.step)
    finally:
        vm.note(RUNNING_GRAPHS).pop()
        if resuming:
            vm.note(RESUMES).pop()
    vm.heap.write(graph, _STATE, run.state)
    return run.state


@GRAPH.method(*(name for name in RUNS if not name.endswith("invoke")))
def _stream(vm: Machine, call: Call) -> Value:
    before = len(vm.runs)
    state = _invoke(vm, call)
    names = {name: held for run in vm.runs[before:] for name, held in run.names.items()}
    run = start_run(vm, call.this, [])
    run.names |= names
    gives_states = call.get(None, "stream_mode") == "values"
    return vm.new_list([Many(join([state, Unknown(run=run)]) if gives_states else Unknown(run=run))])


@GRAPH.method("get_state", "aget_state")
def _get_state(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return vm.new_instance(SNAPSHOT, values=state.get(_STATE, UNKNOWN), next=state.get(_PAUSED_AT, UNKNOWN))
