"""The Microsoft Agent Framework's workflows: executors that send messages along edges."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.frameworks.agent_framework import NAME
from evalgap.frameworks.kit.agent_spec import agent_name, attach, methods_of
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.builders import NODES, Wire, add_wire, define_builder, wires_of
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.graphs import quietly
from evalgap.frameworks.kit.parts import Handoff, Member, Part, Step, declare_part, edge
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.frameworks.kit.testing import DIRECT, CallStyle, TestStyle
from evalgap.frameworks.kit.tools import decorator, mark_function, name_of, tool_for
from evalgap.frameworks.kit.walks import (
    Frontier,
    Walk,
    arrival,
    for_each,
    handed_on,
    joined,
    only_if,
    steps_for,
    then,
)
from evalgap.frameworks.kit.workflows import (
    RESULT,
    call_step,
    is_agent,
    look_up,
    result_of,
    run_member,
    run_workflow,
    sent_by,
)
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import DECORATED, MISSING, UNKNOWN, Many, Value, hidden, join, present
from evalgap.interpreter.values.entities import (
    Call,
    Function,
    Instance,
    LibraryClass,
    is_a,
    own_members,
    unwrapped,
)

LIBRARY: Final = Library()
EXECUTOR: Final = LIBRARY.define("agent_framework:Executor")
BUILDER: Final = LIBRARY.define(
    *(f"agent_framework:{kind}Builder" for kind in ("Handoff", "Sequential", "Concurrent", "GroupChat"))
)
GRAPH_BUILDER: Final = LIBRARY.define("agent_framework:WorkflowBuilder", base=BUILDER)
CONTEXT: Final = LibraryClass("WorkflowContext")
RUN_RESULT: Final = LibraryClass("WorkflowRunResult", RESULT)
_ID: Final = hidden("executor id")
_ANSWERS: Final = hidden("handles responses")


def _executor(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        mark_function(vm, function, {_ID: name, DECORATED: True, "_original_func": function})
    declare_part(vm, Step(function, name), NAME)
    return function


def _response_handler(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        vm.heap.write(function, _ANSWERS, True)
    return _executor(vm, function, None, options)


LIBRARY.function(*(f"agent_framework:{name}" for name in ("executor", "handler", "FunctionExecutor")))(
    decorator(_executor, "id")
)
LIBRARY.function("agent_framework:workflow", "agent_framework:step")(decorator(_executor, "name"))
LIBRARY.function("agent_framework:response_handler")(decorator(_response_handler, "id"))
EXECUTOR.method("__init__")(lambda vm, call: vm.heap.write(call.this, "id", call.get(0, "id")))


def _node_name(vm: Machine, node: Value) -> str:
    state = getattr(node, "vars", {})
    given = agent_name(vm, node) or name_of(vm, state.get(_ID, state.get("id")))
    return given or tool_for(vm, node).name or "a step"


def _handlers(vm: Machine, node: Value) -> list[Value]:
    if unwrapped(node) or not is_a(node, EXECUTOR):
        return [node] if unwrapped(node) else []
    names = [
        name for name, each in own_members(node.cls).items() if type(each) is Function and _ID in each.vars
    ]
    return [method for _, method in methods_of(vm, node, names)]


def _add(vm: Machine, builder: Instance, node: Value) -> str:
    name = _node_name(vm, node)
    steps: list[Part] = [Step(each, name if each is node else None) for each in _handlers(vm, node)]
    attach(vm, builder, steps or [Member(node)], NAME)
    known = builder.vars.get(NODES)
    is_ambiguous = known is not None and known.vars.get(name, node) is not node
    containers.set_item(vm, known, UNKNOWN if is_ambiguous else name, node)
    return name


def _connect(
    vm: Machine, builder: Instance, sources: Value, targets: Value, condition: Value = None, kind: str = ""
) -> Value:
    ends = [tuple(_add(vm, builder, each) for each in each_of(vm, side)) for side in (sources, targets)]
    shown = UNKNOWN if kind in ("select", "case") and not (kind == "case" and condition) else condition
    attach(vm, builder, [part for a in ends[0] for b in ends[1] for part in edge(a, b, shown)], NAME)
    add_wire(vm, builder, Wire(ends[0], ends[1], condition, kind))
    return builder


define_builder(BUILDER, NAME, "run", "run_stream")
_init_graph: Final = BUILDER.methods["__init__"]


@BUILDER.method("__init__")
def _init_builder(vm: Machine, call: Call) -> Value:
    _init_graph(vm, call)
    _add_first(vm, Call([call.get(None, "participants", "start_executor")], {}, call.this))
    vm.heap.write(call.this, "is_selective", bool(call.kwargs.keys() & {"output_from", "output_executors"}))


@BUILDER.method("participants", "set_start_executor")
def _add_first(vm: Machine, call: Call) -> Value:
    return call.this if call.get(0) is None else _connect(vm, call.this, (), call.get(0))


def _add_edges(kind: str, vm: Machine, call: Call) -> Value:
    ends = call.get(0, "source", "sources"), call.get(1, "target", "targets")
    return _connect(vm, call.this, *ends, call.get(2, "condition"), kind)


BUILDER.method("add_edge", "add_fan_out_edges")(partial(_add_edges, ""))
BUILDER.method("add_fan_in_edges")(partial(_add_edges, "join"))


@BUILDER.method("add_chain")
def _add_chain(vm: Machine, call: Call) -> Value:
    for pair in pairwise(each_of(vm, call.get(0, "executors"))):
        _connect(vm, call.this, *pair)
    return call.this


@BUILDER.method("add_switch_case_edge_group")
def _add_switch(vm: Machine, call: Call) -> Value:
    for case in each_of(vm, call.get(1, "cases")):
        state = getattr(case, "vars", {})
        # `Case(condition, target)` and `Default(target)` both end in the target.
        given = dict(zip(("target", "condition"), reversed(state.get("args", ())), strict=False)) | state
        _connect(
            vm, call.this, call.get(0, "source"), given.get("target", UNKNOWN), given.get("condition"), "case"
        )
    return call.this


@BUILDER.method("add_multi_selection_edge_group")
def _add_selection(vm: Machine, call: Call) -> Value:
    source, select = vm.plain(call.get(0, "source")), call.get(2, "selection_func")
    attach(vm, call.this, [Step(select, None, _node_name(vm, source), ())], NAME)
    return _connect(vm, call.this, source, call.get(1, "targets"), select, "select")


@BUILDER.method("add_handoff")
def _add_handoff(vm: Machine, call: Call) -> Value:
    source = _node_name(vm, vm.plain(call.get(0, "source")))
    for target in each_of(vm, call.get(1, "targets")):
        name = _node_name(vm, target)
        attach(vm, call.this, [Handoff(name, target, (f"handoff_to_{name}",), source)], NAME)
    return call.this


@CONTEXT.method("send_message")
def _send(vm: Machine, call: Call) -> Value:
    containers.extend(vm, call.this.vars["sent"], [(call.get(0, "message"), call.get(1, "target_id"))])


CONTEXT.method("yield_output")(
    lambda vm, call: containers.extend(vm, call.this.vars["yielded"], [call.get(0, "output")])
)
CONTEXT.method("get_state", "get_shared_state")(lambda vm, call: look_up(vm, call.this.vars["shared"], call))
CONTEXT.method("set_state", "set_shared_state")(
    lambda vm, call: containers.set_item(
        vm, call.this.vars["shared"], call.get(0, "key"), call.get(1, "value")
    )
)
RUN_RESULT.method("get_outputs")(lambda vm, call: call.this.vars["outputs"])
RUN_RESULT.method("get_final_response")(lambda vm, call: call.this)


class _Run:
    def __init__(self, vm: Machine, workflow: Instance, wires: list[Wire], is_resumed: bool) -> None:
        self.vm, self.wires, self.is_resumed = vm, wires, is_resumed
        self.nodes = {name: present(each) for name, each in containers.pairs_of(vm, workflow.vars[NODES])}
        successors = {
            name: [to for each in wires if name in each.sources for to in each.targets] for name in self.nodes
        }
        self.walk = Walk(vm, workflow, successors)
        self.outputs, self.gathered = vm.new_list(()), vm.new_dict({})
        self.shared = UNKNOWN if is_resumed else vm.new_dict({})

    def run(self, message: Value) -> list[Value]:
        starts = [
            (self.walk.to(name, message),) for each in self.wires if not each.sources for name in each.targets
        ]
        # A run that is resumed goes on from a place that was saved, or from an answer to a request.
        anywhere: list[Frontier] = [(self.walk.to(name, UNKNOWN),) for name in self.nodes] or [()]
        self.walk.run(
            join(anywhere if self.is_resumed or not starts else starts[-1:]), self._step, self._plan
        )
        return list(self.outputs.items)

    def _plan(self, frontier: Frontier) -> tuple[Frontier, Frontier]:
        return joined(
            frontier, [(each.sources, each.targets[0]) for each in self.wires if each.kind == "join"]
        )

    def _step(self, name: str, message: Value) -> Value:
        vm, node = self.vm, self.nodes[name]
        if message is MISSING:
            message = vm.new_list(containers.items_of(vm, present(self.gathered.vars.get(name, UNKNOWN))))
            vm.heap.write(self.gathered, name, ())
        context = vm.new_instance(CONTEXT, sent=vm.new_list(()), yielded=vm.new_list(()), shared=self.shared)
        if _handlers(vm, node):
            result = self._handle(_handlers(vm, node), handed_on(vm, message), context)
        else:
            result = run_member(self.walk, node) if is_agent(node) else self._run_unknown(node, message)
            containers.extend(vm, context.vars["sent"], [(result, None)])
            containers.extend(vm, context.vars["yielded"], [Many(result)])
        containers.extend(
            vm,
            self.outputs,
            [self.walk.caused(each) for each in sent_by(vm, result, context.vars["yielded"])],
        )
        sent = sent_by(vm, result, context.vars["sent"])
        return for_each(vm, sent, lambda each: self._route(name, self.walk.caused(present(each))))

    def _run_unknown(self, node: Value, message: Value) -> Value:
        vm = self.vm
        wrapped = [
            each
            for part in getattr(node, "vars", {}).values()
            for each in each_of(vm, part)
            if is_agent(each)
        ]
        if len(wrapped) == 1 and not is_a(wrapped[0], BUILDER):
            return run_member(self.walk, wrapped[0])
        return calls.call_method(vm, node, "execute", [message])

    def _handle(self, handlers: list[Value], message: Value, context: Value) -> Value:
        """The first handler that takes the message's type gets it."""
        vm = self.vm
        if not handlers or (function := unwrapped(handlers[0])) is None:
            return None
        parameters = [each for each in function.definition.parameters if each.arg != "self"]
        arguments = [message, *[UNKNOWN] * (len(parameters) - 2), context][: len(parameters)]
        annotation = parameters[0].annotation if parameters else None
        fits = kinds.instance_test(vm, message, quietly(vm, annotation, function)) if annotation else UNKNOWN
        if _ANSWERS in function.vars:
            fits = self.is_resumed and UNKNOWN
        elif len(handlers) == 1 and logic.truth(vm, fits) is not False:
            fits = True
        run = partial(call_step, vm, handlers[0], *arguments)
        return logic.decide(vm, fits, run, partial(self._handle, handlers[1:], message, context))

    def _route(self, source: str, letter: Value) -> Value:
        vm = self.vm
        message, addressee = (containers.get_item(vm, letter, position) for position in (0, 1))
        wires = [each for each in self.wires if source in each.sources]

        def to(names: Frontier) -> Frontier:
            only = vm.plain(addressee)
            return tuple(
                self.walk.to(each, message) for each in names if type(only) is not str or each == only
            )

        def selected(targets: Frontier, label: str | None) -> list[Frontier]:
            return (
                [to((label,))] if label in targets else [(), to(targets), *(to((each,)) for each in targets)]
            )

        def switch(cases: list[Wire]) -> Value:
            if not cases or cases[0].condition is None:
                return to(cases[0].targets) if cases else ()
            verdict = logic.as_bool(vm, call_step(vm, cases[0].condition, message))
            yes, no = partial(to, cases[0].targets), partial(switch, cases[1:])
            return vm.each(verdict, lambda each: logic.decide(vm, each, yes, no))

        onward = switch([each for each in wires if each.kind == "case"])
        for wire in wires:
            if wire.kind == "join":
                earlier = containers.items_of(vm, present(self.gathered.vars.get(wire.targets[0], ())))
                vm.heap.write(self.gathered, wire.targets[0], (*earlier, message))
                onward = then(vm, onward, (arrival(source, wire.targets[0]),))
            elif wire.kind == "select":
                picked = call_step(vm, wire.condition, message, vm.new_list(wire.targets))
                onward = then(vm, onward, steps_for(vm, picked, partial(selected, wire.targets)))
            elif wire.kind != "case":
                holds = wire.condition is None or call_step(vm, wire.condition, message)
                onward = then(vm, onward, only_if(vm, holds, to(wire.targets)))
        return onward


@GRAPH_BUILDER.method("as_agent")
def _as_agent(vm: Machine, call: Call) -> Value:
    """Its first executor is then given chat messages, whatever the run is given."""
    return vm.heap.new(Instance(call.this.cls, call.this.vars | {"is_agent": True}))


@GRAPH_BUILDER.method("run", "run_stream")
def _run(vm: Machine, call: Call) -> Value:
    if (wires := wires_of(vm, call.this)) is None:
        return run_team(vm, call.this, on_error=raised_or_reported(vm))
    run = _Run(vm, call.this, wires, bool(call.kwargs.keys() & {"responses", "checkpoint_id"}))
    message = UNKNOWN if "is_agent" in call.this.vars else call.get(0, "message")
    outcome = run_workflow(vm, call.this, partial(run.run, message))
    is_selective = call.this.vars.get("is_selective")
    outputs = vm.new_list(Many(present(each)) if is_selective else each for each in run.outputs.items)
    return result_of(vm, outcome, RUN_RESULT, outputs=outputs)


FRAMEWORK: Final = Framework(
    NAME,
    {"agent_framework": ()},
    "executor handler response_handler workflow step FunctionExecutor WorkflowBuilder HandoffBuilder "
    "SequentialBuilder ConcurrentBuilder GroupChatBuilder",
    LIBRARY,
    test_style=TestStyle(
        (
            DIRECT,
            CallStyle("_original_func", decorator="executor"),
            CallStyle(decorator="handler", by_position=True),
        ),
        required={EXECUTOR: ("id",)},
    ),
)
