"""ADK's workflows: nodes, edges, and the events that pick a route."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from typing import Final

from evalgap.frameworks.google_adk.agents import BASE_AGENT
from evalgap.frameworks.google_adk.tools import NAME, spellings
from evalgap.frameworks.kit.agent_spec import AgentSpec, agent_name, define_agent
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.graphs import ROUTE, label_of
from evalgap.frameworks.kit.parts import Link, Member, Part, Step
from evalgap.frameworks.kit.teams import WALKS
from evalgap.frameworks.kit.tools import class_name, decorator, mark_function, name_of
from evalgap.frameworks.kit.walks import Frontier, Walk, arrival, handed_on, joined
from evalgap.frameworks.kit.workflows import call_step, is_agent, retried, run_member, run_workflow
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.conversions import with_models
from evalgap.interpreter.values import (
    DECORATED,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import Call, Function, Instance, LibraryClass, is_a, unwrapped

LIBRARY: Final = Library(decisions={"route"})
ACTIONS: Final = LibraryClass("EventActions")
WORKFLOW: Final = LIBRARY.define(*spellings("Workflow"), base=BASE_AGENT)
EVENT: Final = LIBRARY.define(*spellings("Event"))
DEFAULT_ROUTE: Final = "__DEFAULT__"
_NODE_NAME: Final = hidden("node name")
_NODE_OPTIONS: Final = hidden("node options")
_IS_PAUSED: Final = hidden("is paused")
CONTEXT: Final = LibraryClass("Context")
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


def _links(vm: Machine, chain: Value) -> list[Value]:
    """One entry of a workflow's `edges`, as nodes, tuples of nodes, and maps from routes to those."""
    if isinstance(chain, Instance):
        source, target, route = (chain.vars.get(key) for key in ("from_node", "to_node", "route"))
        chain = (source, target if route is None else vm.new_dict(dict.fromkeys(each_of(vm, route), target)))
    return [vm.plain(present(each)) for each in containers.items_of(vm, chain)]


def _chain(vm: Machine, chain: Value) -> Iterator[Part]:
    links = _links(vm, chain)
    for link in links:
        for node in each_of(vm, tuple(link.vars.values()) if type(link) is Map else link):
            yield Step(node, _node_name(vm, node)) if unwrapped(node) else Member(node)
    for sources, targets in pairwise(links):
        for source in each_of(vm, sources) if type(sources) is not Map else ():
            yield from _connect(vm, source, targets)


define_agent(WORKFLOW, AgentSpec(NAME, {"edges": _chain}, kind="graph"))


def _node(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        given = tuple(key for key, each in options.kwargs.items() if each)
        mark_function(
            vm, function, {_NODE_NAME: name, DECORATED: True, "_func": function, _NODE_OPTIONS: given}
        )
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


class _Run:
    def __init__(self, vm: Machine, workflow: Instance, plugins: Sequence[Part], state: Value) -> None:
        self.vm, self.workflow, self.plugins, self.state = vm, workflow, plugins, state
        self.nodes: dict[str, Value] = {}
        self.edges: list[tuple[str, str | None, str]] = []
        """Source, route and target."""
        for chain in each_of(vm, workflow.vars.get("edges")):
            for sources, targets in pairwise(_links(vm, chain)):
                self._connect(tuple(sources.vars.values()) if type(sources) is Map else sources, targets)
        successors = {name: [to for source, _, to in self.edges if source == name] for name in self.nodes}
        self.walk = Walk(vm, workflow, successors)
        self.given, self.outputs = vm.new_list(()), vm.new_dict({})

    def _connect(self, sources: Value, targets: Value) -> None:
        vm = self.vm
        for label, group in targets.entries() if type(targets) is Map else [(None, targets)]:
            for source, target in product(each_of(vm, sources), each_of(vm, present(group))):
                names = _node_name(vm, source), _node_name(vm, target)
                self.nodes |= {names[0]: source, names[1]: target}
                self.edges.append(
                    (names[0], None if label is None else label_of(label, True) or "", names[1])
                )

    def run(self, message: Value) -> list[Value]:
        first = self._onward("START", None, message)
        if self.workflow.vars.get(_IS_PAUSED):
            # It goes on from a node that asked a person, with an answer that is not followed.
            first = join([first, *((self.walk.to(name, UNKNOWN),) for name in self.nodes if name != "START")])
        self.walk.run(first, self._step, self._plan)
        return list(self.given.items)

    def _plan(self, frontier: Frontier) -> tuple[Frontier, Frontier]:
        needs = ((self._joined_by(name), name) for name in self.nodes)
        return joined(frontier, [(sources, name) for sources, name in needs if sources])

    def _joined_by(self, name: str) -> list[str]:
        is_join = class_name(self.nodes[name]).endswith(".JoinNode")
        return [source for source, _, target in self.edges if target == name and is_join]

    def _step(self, name: str, message: Value) -> Value:
        vm, node = self.vm, self.nodes[name]
        if sources := self._joined_by(name):
            outputs = {each: present(self.outputs.vars.get(each, UNKNOWN)) for each in sources}
            return self._onward(name, None, vm.new_dict(outputs))
        context = vm.new_instance(CONTEXT, state=self.state, route=None, run=self)
        result = self.walk.caused(self.run_node(node, handed_on(vm, message), context))
        function = unwrapped(node)
        is_generator = function is not None and function.definition.is_generator

        def finish(case: Value) -> Value:
            marked = vm.lift(lambda each: each, result)
            for event in containers.items_of(vm, marked) if is_generator else [marked]:
                take = partial(vm.each, present(event), partial(self._take_in, context, present(event)))
                logic.decide(vm, type(event) is not Many or UNKNOWN, take, lambda: None)
            output = context.vars.get("output")
            vm.heap.write(self.outputs, name, output)
            onward = vm.each(context.vars["route"], lambda route: self._onward(name, route, output))
            return vm.lift(
                lambda is_paused: () if is_paused else onward, context.vars.get("is_paused", False)
            )

        return vm.each(result, finish)

    def run_node(self, node: Value, given: Value, context: Instance) -> Value:
        vm, function = self.vm, unwrapped(node)
        if is_a(node, WORKFLOW):
            inner = _Run(vm, node, self.plugins, self.state)
            return run_workflow(vm, node, partial(inner.run, given))
        if is_agent(node):
            containers.update(vm, self.state, [(key, Many(UNKNOWN)) for key, _ in self.state.entries()])
            return run_member(self.walk, node, more=self.plugins)
        if function is None:
            return calls.call_method(vm, node, "run", [], {"ctx": context, "node_input": given})
        options = containers.items_of(vm, function.vars.get(_NODE_OPTIONS, ()))
        is_plain = not {"parallel_worker", "parameter_binding"}.intersection(options)
        supplied: dict[str, Value] = {}
        for parameter in function.definition.parameters:
            name, annotation = parameter.arg, parameter.annotation
            if name == "ctx" or (annotation and last_name(annotation).endswith("Context")):
                supplied[name] = context
            elif name == "node_input" and is_plain:
                supplied[name] = vm.lift(partial(_coerced, vm, annotation, function), given)
            elif name != "self":
                supplied[name] = present(self.state.vars.get(name, UNKNOWN)) if is_plain else UNKNOWN
        return retried(
            vm, UNKNOWN if "retry_config" in options else 1, partial(call_step, vm, node, supplied=supplied)
        )

    def _take_in(self, context: Instance, marked: Value, event: Value) -> None:
        vm, marked = self.vm, self.vm.lift(lambda each: each, marked)
        if class_name(event).endswith(".RequestInput"):
            vm.heap.write(context, "is_paused", True)
            vm.heap.write(self.workflow, _IS_PAUSED, True)
        elif type(event) is Unknown and not event.run:
            vm.heap.write(context, "route", join([context.vars["route"], event]))
        fields = event.vars if is_a(event, EVENT) else {} if event is None else {"output": event}
        for key in ("output", "route", "message", "content"):
            if fields.get(key) is not None:
                value = vm.lift(lambda _, key=key: fields[key], marked)
                vm.heap.write(context, key, value)
                containers.extend(vm, self.given, [value])
        containers.update(vm, self.state, containers.pairs_of(vm, fields.get("state")))

    def _onward(self, source: str, route: Value, output: Value) -> Value:
        def to(labels: Sequence[str | None]) -> Frontier:
            edges = [(label, target) for each, label, target in self.edges if each == source]
            is_matched = any(label in labels for label, _ in edges if label)
            taken = (None, *labels) if is_matched else (None, DEFAULT_ROUTE)
            targets = dict.fromkeys(target for label, target in edges if label in taken or label == "")
            return tuple(
                arrival(source, each) if self._joined_by(each) else self.walk.to(each, output)
                for each in targets
            )

        labels = [label_of(each, True) for each in each_of(self.vm, route)]
        if None not in labels:
            return to(labels)
        return join([to([]), *(to([label]) for each, label, _ in self.edges if each == source and label)])


def _coerced(vm: Machine, annotation: ast.expr | None, function: Function, given: Value) -> Value:
    if class_name(given).endswith("Content") and annotation and last_name(annotation) == "str":
        parts = containers.items_of(vm, objects.get_attribute(vm, given, "parts"))
        return expressions.join_text(vm, [objects.get_attribute(vm, present(each), "text") for each in parts])
    return with_models(vm, given, annotation, function.closure)


@CONTEXT.method("run_node")
def _run_node(vm: Machine, call: Call) -> Value:
    context = vm.heap.new(Instance(CONTEXT, dict(call.this.vars)))
    result = call.this.vars["run"].run_node(vm.plain(call.get(0, "node")), call.get(1, "node_input"), context)
    return vm.lift(lambda each: UNKNOWN if is_a(each, EVENT) or type(each) is Seq else each, result)


@WORKFLOW.method(WALKS)
def _walk(vm: Machine, call: Call) -> Value:
    options, plugins = call.args
    edges = call.this.vars.get("edges")
    if type(edges) is not Seq or not all(isinstance(each, tuple | Instance) for each in edges.items):
        return MISSING
    message = options.get("new_message", options.get("user_messages", UNKNOWN))
    # The session may hold anything from before the run.
    run = _Run(vm, call.this, plugins, vm.new_dict({OTHER_KEYS: Many(UNKNOWN)}))
    return run_workflow(
        vm, call.this, partial(run.run, UNKNOWN if type(message) is Seq else message), plugins
    )
