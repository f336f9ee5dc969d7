"""Strands Agents: decorated tools, module tools, and calling one through its agent."""

from __future__ import annotations

from typing import Final

from evalgap.frameworks.kit.agent_spec import equip, read_options
from evalgap.frameworks.kit.agents import (
    become_holder,
    held_tools,
    hold,
    keep_settings,
    settings_of,
    start_holding,
)
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tool_calls import find_tool, run_tool
from evalgap.frameworks.kit.tools import (
    TOOL_NAME,
    Tool,
    class_tool,
    declare_tool,
    declare_tools,
    decorator,
    mark_function,
    module_tools,
    tool_for,
)
from evalgap.interpreter.execution import calls, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import DECORATED, UNKNOWN, Map, Unknown, Value, hidden, text
from evalgap.interpreter.values.entities import Call, Function, LibraryClass, LocalModule, Module, Native

NAME: Final = "Strands"
LIBRARY: Final = Library()
AGENT: Final = LIBRARY.define("strands:Agent")
REGISTRY: Final = LIBRARY.define("strands:HookRegistry")
CALLER: Final = LibraryClass("ToolCaller")
_AGENT: Final = hidden("agent")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools messages *_manager record_direct_tool_call baggage_attributes sort_tools tool_executor sandbox "
    "retry_strategy concurrent_invocation_mode background_tasks invocation_state entry_point repetitive_* "
    "load_tools_from_directory",
    callbacks="callback_handler",
)
class_tool(LIBRARY.define("strands:AgentTool"), NAME, "stream", name="tool_name")


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        public = tool_for(vm, function, name).name
        attributes = {TOOL_NAME: name, "tool_name": public, "_tool_func": function, DECORATED: True}
        mark_function(vm, function, attributes)
    declare_tools(vm, function, NAME)
    return function


LIBRARY.function("strands:tool")(decorator(_register, "name"))


def _on_module(vm: Machine, module: Module) -> None:
    for tool in module_tools(vm, LocalModule(module.file.path)):
        if type(tool.value) is LocalModule:
            declare_tool(vm, tool, NAME)


@AGENT.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "agent", NAME, call.get(None, "name"), settings_of(call, "model"))
    keep_settings(vm, call.this, call.kwargs | {"model": call.get(0, "model")})
    start_holding(vm, call.this, call.get(2, "tools"), NAME)
    if call.get(None, "load_tools_from_directory"):
        hold(vm, call.this, UNKNOWN, NAME)
    equip(vm, call.this)
    read_options(vm, call.this, call.kwargs, NAME)
    registry = vm.new_instance(REGISTRY, agent=call.this, providers=call.get(None, "hooks"))
    vm.heap.write(call.this, "hooks", registry)


@AGENT.method("__call__", "invoke_async", "stream_async", "structured_output")
def _run(vm: Machine, call: Call) -> Value:
    return run_team(vm, call.this, call.get(0, "prompt"))


AGENT.getter("tool")(lambda vm, this: vm.new_instance(CALLER, **{_AGENT: this}))


@CALLER.method("__getattr__")
def _tool_method(vm: Machine, call: Call) -> Value:
    agent, name = call.this.vars[_AGENT], call.get(0)

    def call_directly(vm: Machine, inner: Call) -> Value:
        tool = find_tool(vm, held_tools(vm, agent), name)
        if tool is None or tool.target is None:
            return UNKNOWN
        return handlers.converting(
            vm,
            lambda: vm.lift(lambda result: _as_result(vm, result), _call(vm, agent, tool, inner)),
            lambda error: vm.lift(
                lambda words: _result(vm, "error", text.concat(["Error: ", UNKNOWN, words])),
                objects.to_text(vm, error),
            ),
        )

    return Native(call_directly)


def _call(vm: Machine, agent: Value, tool: Tool, call: Call) -> Value:
    arguments = calls.invoke(
        vm, vm.library.lookup("builtins.dict"), Call([], call.kwargs, None, call.is_open)
    )
    if type(tool.value) is not LocalModule:
        return run_tool(vm, tool.target, arguments, {"Agent": agent})
    use = vm.new_dict({"toolUseId": text.ANY_TEXT, "name": tool.name, "input": arguments})
    return calls.finish(vm, calls.call(vm, tool.target, [use], call.kwargs | {"agent": agent}))


def _as_result(vm: Machine, value: Value) -> Value:
    if type(value) is Unknown or (type(value) is Map and {"status", "content"} <= value.vars.keys()):
        return value
    return _result(vm, "success", objects.to_text(vm, value))


def _result(vm: Machine, status: str, words: Value) -> Value:
    return vm.new_dict(
        {"toolUseId": UNKNOWN, "status": status, "content": vm.new_list([vm.new_dict({"text": words})])}
    )


FRAMEWORK: Final = Framework(
    NAME,
    {"strands": ()},
    "tool Agent AgentTool TOOL_SPEC",
    LIBRARY,
    on_module=_on_module,
    handoff_tools={"handoff_to_agent": "agent_name"},
)
