"""LangGraph's control flow inside a node: `Command`, `Send`, `interrupt` and the prebuilt tool node."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import become_holder, held_tools, start_holding, start_run
from evalgap.frameworks.kit.graphs import ROUTE
from evalgap.frameworks.kit.schemas import schema_of
from evalgap.frameworks.kit.teams import raised_or_reported
from evalgap.frameworks.kit.tools import LISTS_TOOLS, find_tool, run_tool
from evalgap.frameworks.langchain import tool_message
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine, Note
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Seq, Unknown, Value
from evalgap.interpreter.values.entities import Call, Instance

NAME: Final = "LangGraph"
START: Final = "__start__"
END: Final = "__end__"
LIBRARY: Final = Library()
COMMAND: Final = LIBRARY.define("langgraph:Command")
SEND: Final = LIBRARY.define("langgraph:Send")
TOOL_NODE: Final = LIBRARY.define("langgraph:ToolNode")
INTERRUPT: Final = LIBRARY.define("langgraph:GraphInterrupt")
RUNNING_GRAPHS: Final = Note(list[Value])
"""The graphs under way, outermost first."""
RESUMES: Final = Note(list[Value])
"""What each graph that is being resumed was resumed with."""


@COMMAND.static("__new__")
def _command(vm: Machine, call: Call) -> Value:
    def build(goto: Value) -> Value:
        fields = {"update": None, "resume": None, "graph": None} | call.kwargs | {"goto": goto}
        return vm.heap.new(Instance(COMMAND, fields | {ROUTE: goto} if "goto" in call.kwargs else fields))

    return vm.each(call.get(None, "goto", default=()), build)


@SEND.method("__init__")
def _send(vm: Machine, call: Call) -> Value:
    node = call.get(0, "node")
    for name, value in {"node": node, ROUTE: node, "arg": call.get(1, "arg")}.items():
        vm.heap.write(call.this, name, value)


@LIBRARY.function("langgraph:interrupt")
def _interrupt(vm: Machine, call: Call) -> Value:
    if vm.scope and vm.statement:
        vm.pass_waypoint(vm.scope, vm.statement)
    if resumes := vm.note(RESUMES):
        return resumes[-1]
    if not vm.note(RUNNING_GRAPHS):
        return UNKNOWN
    vm.jump(JumpKind.RAISE, vm.new_instance(INTERRUPT, value=call.get(0, "value")), vm.scope, vm.statement)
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
            if name.lost and not name.run and vm.stack:
                reason = "which tool this node is asked to run could not be worked out"
                vm.doubt(reason, names=vm.stack[0].words)
            # A model chose it, so the run is evidence only of what the eval then expects.
            containers.extend(vm, answers, [Unknown(run=name.run or start_run(vm, None, tools))])
        elif (tool := find_tool(vm, tools, name)) and tool.target:
            action = partial(
                run_tool,
                vm,
                tool.target,
                containers.get_item(vm, request, "args"),
                schema=schema_of(vm, tool.value),
            )
            result = handlers.converting(vm, action, raised_or_reported(vm))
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
