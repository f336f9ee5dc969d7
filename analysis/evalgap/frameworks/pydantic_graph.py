"""pydantic-graph: steps joined by a builder's paths, and nodes that return the node to run next."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import attach
from evalgap.frameworks.kit.agents import become_holder, each_of, start_holding
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Link, Part, Step, declare_part
from evalgap.frameworks.kit.tools import name_of, shown_name
from evalgap.frameworks.kit.walks import END, START, Frontier, Walk, for_each, handed_on, then
from evalgap.frameworks.kit.workflows import call_step, classes_in, result_of, run_workflow
from evalgap.index.source import last_name
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Value, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    Native,
    class_attribute,
    is_a,
    unwrapped,
)

NAME: Final = "pydantic_graph"
LIBRARY: Final = Library()
BUILDER: Final = LIBRARY.define("pydantic_graph:GraphBuilder")
NODE_GRAPH: Final = LIBRARY.define("pydantic_graph:Graph", base=BUILDER)
"""As releases before 2.0 have it, made from a list of node classes."""
BASE_NODE: Final = LIBRARY.define("pydantic_graph:BaseNode")
ENDING: Final = LIBRARY.define("pydantic_graph:End")
CONTEXT: Final = LIBRARY.define("pydantic_graph:StepContext", "pydantic_graph:GraphRunContext")
STEP, JOIN, DECISION, PATH, STEP_NODE, LITERAL = map(
    LibraryClass, ("Step", "Join", "Decision", "Path", "StepNode", "Literal")
)
_FOLDS: Final = {
    "reduce_list_append": "append",
    "reduce_list_extend": "extend",
    "reduce_dict_update": "update",
}

ENDING.method("__init__")(lambda vm, call: vm.heap.write(call.this, "data", call.get(0, "data")))
BASE_NODE.on_subclass = lambda vm, cls: declare_part(vm, Step(cls.vars.get("run"), cls.name), NAME)
STEP.method("as_node")(
    lambda vm, call: vm.new_instance(STEP_NODE, step=call.this, inputs=call.get(0, "inputs"))
)
JOIN.methods["as_node"] = STEP.methods["as_node"]
BUILDER.getter("start_node")(lambda vm, this: START)
BUILDER.getter("end_node")(lambda vm, this: END)
BUILDER.method("build")(lambda vm, call: call.this)


def _name(vm: Machine, node: Value) -> str:
    if type(node) in (str, Class):
        return str(getattr(node, "name", node))
    return name_of(vm, getattr(node, "vars", {}).get("id")) or "a step"


@BUILDER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "graph", NAME, call.get(None, "name"))
    start_holding(vm, call.this, None, NAME)
    containers.update(vm, call.this, [("nodes", vm.new_dict({})), ("paths", vm.new_list(()))])
    _add_classes(vm, Call([call.get(None, "nodes")], {}, call.this))


def _register(vm: Machine, builder: Instance, node: Value, *parts: Part) -> Value:
    containers.set_item(vm, builder.vars.get("nodes"), _name(vm, node), node)
    attach(vm, builder, parts, NAME)
    return node


def _returned_by(vm: Machine, cls: Class) -> list[Value]:
    run = unwrapped(class_attribute(cls, "run"))
    classes = classes_in(vm, run.definition.node.returns, run) if run else []
    return [each for each in classes if each is ENDING or (type(each) is Class and BASE_NODE in each.mro)]


@BUILDER.method("node", "add_reachable")
def _add_classes(vm: Machine, call: Call) -> Value:
    waiting = [each for given in call.args for each in each_of(vm, given) if type(each) is Class]
    for cls in waiting:
        following = _returned_by(vm, cls)
        waiting += [each for each in following if type(each) is Class and each not in waiting]
        links = [
            Link(cls.name, END if each is ENDING else each.name, len(following) == 1) for each in following
        ]
        _register(vm, call.this, cls, Step(class_attribute(cls, "run"), cls.name), *links)


@BUILDER.method("step", "stream")
def _step(vm: Machine, call: Call) -> Value:
    if (function := call.get(0, "call")) is None:
        return Native(lambda vm, inner: _step(vm, Call(inner.args, call.kwargs, call.this)))
    name = shown_name(vm, function, call.get(None, "node_id"))
    return _register(vm, call.this, vm.new_instance(STEP, id=name, call=function), Step(function, name))


@BUILDER.method("join")
def _join(vm: Machine, call: Call) -> Value:
    reducer = call.get(0, "reducer")
    name = (
        call.get(None, "node_id")
        or f"{getattr(reducer, 'last', 'join')} {len(containers.pairs_of(vm, call.this.vars.get('nodes')))}"
    )
    return _register(vm, call.this, vm.new_instance(JOIN, **call.kwargs | {"id": name, "reducer": reducer}))


def _path(vm: Machine, **fields: Value) -> Value:
    return vm.new_instance(PATH, **{"sources": (), "moves": (), "targets": ()} | fields)


def _extended(vm: Machine, path: Instance, key: str, *more: Value) -> Value:
    return vm.heap.new(Instance(path.cls, path.vars | {key: (*path.vars[key], *more)}))


BUILDER.method("edge_from")(lambda vm, call: _path(vm, sources=tuple(call.args)))
BUILDER.method("decision")(lambda vm, call: vm.new_instance(DECISION, branches=()))
BUILDER.method("match_node")(
    lambda vm, call: _path(vm, kind=call.get(0), test=call.get(None, "matches"), targets=(call.get(0),))
)
DECISION.method("branch")(lambda vm, call: _extended(vm, call.this, "branches", call.get(0, "branch")))
PATH.method("label")(lambda vm, call: call.this)
PATH.method("map")(lambda vm, call: _extended(vm, call.this, "moves", "map"))
PATH.method("transform")(lambda vm, call: _extended(vm, call.this, "moves", call.get(0)))
PATH.method("to")(lambda vm, call: _extended(vm, call.this, "targets", *call.args))


@BUILDER.method("match")
def _match(vm: Machine, call: Call) -> Value:
    """A type keeps nothing of its arguments as a value, so a `Literal` is read from the code."""
    kind, written = call.get(0, "source"), getattr(vm.node, "args", [])[:1]
    subscripts = (each for node in written for each in ast.walk(node) if isinstance(each, ast.Subscript))
    if vm.scope and (
        listed := next((each.slice for each in subscripts if last_name(each) == "Literal"), None)
    ):
        kind = vm.new_instance(
            LITERAL, members=tuple(each_of(vm, expressions.evaluate(vm, listed, vm.scope)))
        )
    return _path(vm, kind=kind, test=call.get(None, "matches"))


@PATH.method("broadcast")
def _broadcast(vm: Machine, call: Call) -> Value:
    return _extended(vm, call.this, "targets", *each_of(vm, calls.call(vm, call.get(0), [_path(vm)])))


def _ends_of(vm: Machine, target: Value) -> list[str]:
    inner = target.vars["branches" if is_a(target, DECISION) else "targets"] if _is_way(target) else None
    return [_name(vm, target)] if inner is None else [name for each in inner for name in _ends_of(vm, each)]


def _is_way(value: Value) -> bool:
    return is_a(value, DECISION) or is_a(value, PATH)


@BUILDER.method("add")
def _add(vm: Machine, call: Call) -> Value:
    for path in (
        each for each in map(vm.plain, (*call.args, *map(present, call.spread))) if is_a(each, PATH)
    ):
        is_certain = not any(is_a(each, DECISION) for each in path.vars["targets"])
        sources = [_name(vm, each) for each in path.vars["sources"]]
        attach(vm, call.this, [Link(a, b, is_certain) for a in sources for b in _ends_of(vm, path)], NAME)
        _add_classes(vm, Call([path.vars["sources"], path.vars["targets"]], {}, call.this))
        if "paths" in call.this.vars:
            containers.extend(vm, call.this.vars["paths"], [path])


def _add_edge(moves: tuple[str, ...], vm: Machine, call: Call) -> Value:
    ends = {"sources": (call.get(0, "source"),), "targets": (call.get(1, "destination", "map_to"),)}
    return _add(vm, Call([_path(vm, moves=moves, **ends)], {}, call.this))


BUILDER.method("add_edge")(partial(_add_edge, ()))
BUILDER.method("add_mapping_edge")(partial(_add_edge, ("map",)))


class _Run:
    def __init__(self, vm: Machine, graph: Instance, call: Call) -> None:
        self.vm, self.graph = vm, graph
        self.shared = {key: call.get(None, key) for key in ("state", "deps")}
        self.nodes = {name: present(each) for name, each in containers.pairs_of(vm, graph.vars.get("nodes"))}
        self.paths = [each for each in each_of(vm, graph.vars.get("paths")) if is_a(each, PATH)]
        self.successors = {
            name: [to for path in self._paths_from(name) for to in _ends_of(vm, path)]
            + [
                _name(vm, each)
                for each in (_returned_by(vm, node) if type(node) is Class else ())
                if each is not ENDING
            ]
            for name, node in self.nodes.items()
        }
        self.walk = Walk(vm, graph, self.successors)
        self.values = vm.new_dict({})
        """The output, and what each join has gathered."""

    def run(self, inputs: Value) -> list[Value]:
        self.walk.run(self._onward(START, inputs), self._step, self._plan)
        return [self.values.vars.get(END)]

    def _plan(self, frontier: Frontier) -> tuple[Frontier, Frontier]:
        joins = tuple(each for each in frontier if is_a(self.nodes.get(each), JOIN))
        others = tuple(each for each in frontier if each not in joins)
        return ((), ()) if END in frontier else (others, joins) if others else (joins[:1], joins[1:])

    def _paths_from(self, name: str) -> list[Instance]:
        return [
            each for each in self.paths if name in (_name(self.vm, source) for source in each.vars["sources"])
        ]

    def _context(self, inputs: Value) -> Value:
        return self.vm.new_instance(CONTEXT, **self.shared, inputs=handed_on(self.vm, inputs))

    def _step(self, name: str, inputs: Value) -> Value:
        vm, node = self.vm, self.nodes.get(name, UNKNOWN)
        if is_a(node, JOIN):
            output = present(self.values.vars.get(name, UNKNOWN))
            vm.heap.write(self.values, name, MISSING)
        elif is_a(node, STEP):
            output = call_step(vm, node.vars["call"], self._context(inputs))
        else:
            is_known = all(isinstance(each, Instance) for each in vm.choices(inputs))
            this = (
                inputs if is_known or type(node) is not Class else vm.heap.new(Instance(node, is_open=True))
            )
            output = call_step(vm, objects.get_attribute(vm, handed_on(vm, this), "run"), self._context(None))
        return self._onward(name, self.walk.caused(output))

    def _onward(self, source: str, output: Value) -> Value:
        vm, paths = self.vm, self._paths_from(source)
        onward: Value = ()
        for path in paths:
            onward = then(vm, onward, self._along(path, path.vars["moves"], output))
        return onward if paths else vm.each(output, lambda each: self._to_node(source, each, output))

    def _to_node(self, source: str, node: Value, marked: Value) -> Value:
        """Where a step leads by what it returns."""
        vm, marked = self.vm, self.vm.lift(lambda each: each, marked)
        if is_a(node, ENDING):
            return self._enter(END, objects.get_attribute(vm, marked, "data"))
        if is_a(node, STEP_NODE):
            return self._enter(node.vars["step"], objects.get_attribute(vm, marked, "inputs"))
        if is_a(node, BASE_NODE):
            return self._enter(node.cls, marked)
        targets = [END, *(self.nodes.get(each, END) for each in self.successors.get(source) or self.nodes)]
        return vm.fork([partial(self._enter, each, marked) for each in targets])

    def _along(self, path: Instance, moves: tuple[Value, ...], value: Value) -> Value:
        vm = self.vm
        if not moves:
            return for_each(vm, path.vars["targets"], lambda target: self._enter(vm.plain(target), value))
        if moves[0] != "map":
            return self._along(path, moves[1:], call_step(vm, moves[0], self._context(value)))
        items = containers.items_of(vm, value)
        return for_each(vm, items, lambda item: self._along(path, moves[1:], present(item)))

    def _enter(self, target: Value, value: Value) -> Value:
        vm, name = self.vm, _name(self.vm, target)
        if is_a(target, PATH):
            return self._along(target, target.vars["moves"], value)
        if is_a(target, DECISION):
            return self._decide(target.vars["branches"], value)
        if is_a(target, JOIN) or name == END:
            vm.heap.write(self.values, name, value if name == END else self._folded(target, value))
            return (name,)
        return (self.walk.to(name, value),)

    def _decide(self, branches: tuple[Value, ...], value: Value) -> Value:
        vm = self.vm
        if not branches or not is_a(branch := vm.plain(branches[0]), PATH):
            return ()
        test, kind = branch.vars.get("test"), branch.vars.get("kind", UNKNOWN)
        if test is not None:
            fits = logic.as_bool(vm, call_step(vm, test, value))
        elif is_a(kind, LITERAL):
            fits = logic.among(vm, value, kind.vars["members"])
        else:
            fits = UNKNOWN if type(kind) is External else kinds.instance_test(vm, value, kind)
        yes, no = partial(self._enter, branch, value), partial(self._decide, branches[1:], value)
        return vm.each(fits, lambda each: logic.decide(vm, each, yes, no))

    def _folded(self, node: Instance, value: Value) -> Value:
        vm, state = self.vm, node.vars
        current = present(self.values.vars.get(_name(vm, node), MISSING))
        if current is MISSING:
            current = (
                calls.call(vm, state["initial_factory"], [])
                if "initial_factory" in state
                else state.get("initial")
            )
        reducer = state["reducer"]
        if function := unwrapped(reducer):
            context = [self._context(None)] if len(function.definition.positional) > 2 else []
            return call_step(vm, reducer, *context, current, value)
        if method := _FOLDS.get(getattr(reducer, "last", "")):
            calls.call_method(vm, current, method, [value])
            return current
        return vm.lift(lambda _: UNKNOWN, value)


@BUILDER.method("run", "run_sync")
def _run(vm: Machine, call: Call) -> Value:
    run = _Run(vm, call.this, call)
    outcome = run_workflow(vm, call.this, partial(run.run, call.get(0, "inputs", "start_node")))
    output = present(run.values.vars.get(END, UNKNOWN))
    return (
        result_of(vm, outcome, output=output, state=run.shared["state"])
        if is_a(call.this, NODE_GRAPH)
        else output
    )


FRAMEWORK: Final = Framework(NAME, {"pydantic_graph": ()}, "GraphBuilder Graph BaseNode step", LIBRARY)
