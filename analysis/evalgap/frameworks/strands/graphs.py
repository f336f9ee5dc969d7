"""Strands Agents' graphs: agents and custom nodes, joined by edges that may have conditions."""

from __future__ import annotations

from typing import Final

from evalgap.frameworks.kit.agent_spec import agent_name, attach, methods_of
from evalgap.frameworks.kit.builders import NODES, Wire, add_wire, define_builder, wires_of
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Member, Step, edge
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.frameworks.kit.tools import name_of
from evalgap.frameworks.kit.walks import Walk, only_if, then
from evalgap.frameworks.kit.workflows import RESULT, call_step, is_agent, result_of, run_member, run_workflow
from evalgap.frameworks.strands import NAME
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, present, tagged
from evalgap.interpreter.values.entities import Call, LibraryClass, is_a

LIBRARY: Final = Library()
BUILDER: Final = LIBRARY.define("strands:GraphBuilder")
NODE: Final = LibraryClass("GraphNode")
STATE: Final = LibraryClass("GraphState")
define_builder(BUILDER, NAME)


def _id(vm: Machine, node: Value) -> str | None:
    node = vm.plain(node)
    return name_of(vm, node.vars["node_id"] if is_a(node, NODE) else node)


@BUILDER.method("add_node")
def _add_node(vm: Machine, call: Call) -> Value:
    executor = vm.plain(call.get(0, "executor"))
    own = getattr(executor, "vars", {})
    given = call.get(1, "node_id") or agent_name(vm, executor) or own.get("id") or own.get("name")
    name = name_of(vm, given) or UNKNOWN
    steps = [Step(method, name) for _, method in methods_of(vm, executor, ["invoke_async"])]
    attach(vm, call.this, steps or [Member(executor)], NAME)
    node = vm.new_instance(NODE, node_id=name, executor=executor)
    containers.set_item(vm, call.this.vars.get(NODES), name, node)
    return node


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    source, target = _id(vm, call.get(0, "from_node")), _id(vm, call.get(1, "to_node"))
    if source and target:
        attach(vm, call.this, edge(source, target, call.get(2, "condition")), NAME)
    add_wire(vm, call.this, Wire((source or "",), (target or "",), call.get(2, "condition")))
    return UNKNOWN


@BUILDER.method("set_entry_point")
def _set_entry_point(vm: Machine, call: Call) -> Value:
    add_wire(vm, call.this, Wire((), (_id(vm, call.get(0, "node_id")) or "",)))
    return call.this


@BUILDER.method("__call__", "invoke_async")
def _run(vm: Machine, call: Call) -> Value:
    graph, wires = call.this, wires_of(vm, call.this)
    if wires is None:
        return run_team(vm, graph, on_error=raised_or_reported(vm))
    nodes = dict(containers.pairs_of(vm, graph.vars[NODES]))
    task, results, order = call.get(0, "task"), vm.new_dict({}), vm.new_list(())
    shared = call.get(1, "invocation_state") or vm.new_dict({})
    state = vm.new_instance(STATE, task=task, results=results, execution_order=order)
    successors = {name: [each.targets[0] for each in wires if name in each.sources] for name in nodes}
    walk = Walk(vm, graph, successors)

    def run_step(name: str, _: Value) -> Value:
        executor = present(nodes[name]).vars["executor"]
        if is_agent(executor) and not is_a(executor, BUILDER):
            result = run_member(walk, executor)
        else:
            method = objects.get_attribute(vm, executor, "invoke_async")
            result = call_step(
                vm, method, task if len(order.items) == 0 else UNKNOWN, supplied={"invocation_state": shared}
            )
        containers.set_item(vm, results, name, tagged(vm.new_instance(RESULT, result=result), walk.cause))
        containers.extend(vm, order, [tagged(present(nodes[name]), walk.cause)])
        onward: Value = ()
        for wire in (each for each in wires if name in each.sources):
            holds = wire.condition is None or call_step(
                vm, wire.condition, state, supplied={"invocation_state": shared}
            )
            onward = then(vm, onward, only_if(vm, holds, wire.targets))
        return onward

    def outputs() -> list[Value]:
        entries = [each.targets[0] for each in wires if not each.sources]
        unreached = [name for name in nodes if not any(name in each for each in successors.values())]
        walk.run(tuple(entries or unreached), run_step)
        return [objects.get_attribute(vm, present(each), "result") for _, each in results.entries()]

    return result_of(vm, run_workflow(vm, graph, outputs), results=results, execution_order=order)


BUILDER.method("stream_async")(_run)
FRAMEWORK: Final = Framework(NAME, {"strands": ()}, "GraphBuilder", LIBRARY)
