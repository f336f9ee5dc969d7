"""LlamaIndex: tools, tool specs, and agents with their handoffs."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    attach_to_tool,
    define_agent,
    handoffs,
    intercepting,
    members,
    methods_of,
    read_tool_options,
)
from evalgap.frameworks.kit.agents import ScriptedCall, each_of, keep_settings
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import ToolCall, ask, unless_answered
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Extra, Hook
from evalgap.frameworks.kit.teams import run_team, team_of
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.frameworks.kit.tools import LISTS_TOOLS, Tool, declare_tools, name_of, shown_name
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, Class, LibraryClass, class_attribute, is_a, unwrapped

NAME: Final = "LlamaIndex"
LIBRARY: Final = Library(model_methods={"achat_with_tools", "response_generator"})

TOOL: Final = LIBRARY.define("llama_index:FunctionTool")
SPEC: Final = LIBRARY.define("llama_index:BaseToolSpec")
OUTPUT: Final = LibraryClass("ToolOutput")
METADATA: Final = LIBRARY.define("llama_index:ToolMetadata")
AGENT: Final = LIBRARY.define(
    "llama_index:FunctionAgent", "llama_index:ReActAgent", "llama_index:CodeActAgent"
)
TEAM: Final = LIBRARY.define("llama_index:AgentWorkflow", base=AGENT)
MOCK_MODEL: Final = LIBRARY.define("llama_index:MockFunctionCallingLLM")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools fn async_fn *callback return_direct tool_metadata query_engine retriever resolve_input_errors "
    "initial_state root_agent output_cls early_stopping_method formatter user_msg chat_history ctx "
    "initial_tool_choice allow_parallel_tool_calls",
    callbacks="structured_output_fn",
)


def _init_tool(default_name: str | None, vm: Machine, call: Call) -> Value:
    function = None if default_name else call.get(0, "fn") or call.get(None, "async_fn")
    metadata = vm.plain(call.get(None, "metadata", "tool_metadata", default=call.get(1)))
    given = metadata.vars.get("name") if is_a(metadata, METADATA) else call.get(1, "name")
    name = shown_name(vm, function, given or default_name)
    settings = {"fn": function, "async_fn": call.get(None, "async_fn") or function, "real_fn": function}
    keep_settings(vm, call.this, settings | {"metadata": vm.new_instance(METADATA, name=name)})
    if function:
        declare_tools(vm, call.this, NAME)
    if callback := call.get(None, "callback") or call.get(None, "async_callback"):
        vm.heap.write(call.this, "callback", callback)
        attach_to_tool(vm, call.this, intercepting(Hook(callback), _call_back), NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _call_back(vm: Machine, callback: Value, call: ToolCall) -> Value:
    return _output(vm, callback, call.proceed(vm))


def _output(vm: Machine, callback: Value, result: Value) -> Value:
    """A tool's callback may replace its result."""
    return unless_answered(vm, ask(vm, callback, result) if callback else None, lambda: result)


for _cls, _default in (
    (TOOL, None),
    (LIBRARY.define("llama_index:QueryEngineTool", base=TOOL), "query_engine_tool"),
    (LIBRARY.define("llama_index:RetrieverTool", base=TOOL), "retriever_tool"),
):
    _cls.method("__init__")(partial(_init_tool, _default))
TOOL.static("from_defaults")(lambda vm, call: calls.invoke(vm, call.this, call))
METADATA.method("get_name")(lambda vm, call: call.this.vars.get("name", UNKNOWN))


@TOOL.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    name = objects.get_attribute(vm, call.this.vars.get("metadata", UNKNOWN), "name")
    return [Tool(name_of(vm, name), call.this.vars.get("fn"), call.this)]


def _call(slot: str, vm: Machine, call: Call) -> Value:
    result = calls.finish(vm, calls.invoke(vm, call.this.vars.get(slot) or UNKNOWN, call))
    return vm.new_instance(
        OUTPUT,
        raw_output=result,
        content=objects.to_text(vm, _output(vm, call.this.vars.get("callback"), result)),
        is_error=False,
    )


TOOL.method("__call__", "call")(partial(_call, "fn"))
TOOL.method("acall")(partial(_call, "async_fn"))
OUTPUT.method("__str__")(lambda vm, call: call.this.vars["content"])


def _spec_names(vm: Machine, listed: Value) -> list[str]:
    """An entry is a method's name, or a pair of names for its two halves."""
    return [name for entry in each_of(vm, listed) for name in each_of(vm, entry) if type(name) is str]


@SPEC.method("to_tool_list")
def _spec_tools(vm: Machine, call: Call) -> Value:
    listed = call.get(0, "spec_functions") or objects.get_attribute(vm, call.this, "spec_functions")
    methods = methods_of(vm, call.this, _spec_names(vm, listed))
    return vm.new_list(calls.call(vm, TOOL, [method]) for _, method in methods)


def _declare_spec(vm: Machine, cls: Class) -> None:
    names = _spec_names(vm, class_attribute(cls, "spec_functions"))
    declare_tools(vm, tuple(class_attribute(cls, name) for name in names), NAME)


SPEC.on_subclass = _declare_spec

define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "can_handoff_to": handoffs(),
            "code_execute_fn": lambda vm, function: [Extra(function)],
            "tool_retriever": lambda vm, retriever: [Extra(UNKNOWN)],
        },
        model="llm",
        schema=None,
    ),
)
define_agent(TEAM, AgentSpec(NAME, {"agents": members}, "agents", model="llm", kind="graph", schema=None))


@AGENT.static("from_tools", "from_tools_or_functions")
def _from_tools(vm: Machine, call: Call) -> Value:
    settings = {"tools": call.get(0, "tools", "tools_or_functions"), "llm": call.get(1, "llm")}
    return calls.call(vm, AGENT, [], call.kwargs | settings)


@AGENT.method("run", "chat", "achat")
def _run(vm: Machine, call: Call) -> Value:
    team, planned = team_of(vm, call.this), None
    if any(is_a(each, MOCK_MODEL) and "response_generator" not in each.vars for each in team.models()):
        # It calls every tool once, with no arguments, which only a tool that needs none survives.
        planned = [ScriptedCall(tool.name, vm.new_dict({})) for tool in team.tools if _needs_nothing(tool)]
    return run_team(vm, call.this, call.get(0, "user_msg"), planned=planned, options=call.kwargs)


def _needs_nothing(tool: Tool) -> bool:
    function = unwrapped(tool.target)
    return function is not None and all(
        each.arg in ("self", "ctx", *function.definition.defaults) for each in function.definition.parameters
    )


FRAMEWORK: Final = Framework(
    NAME,
    {"llama_index": ()},
    "FunctionTool from_defaults BaseToolSpec FunctionAgent ReActAgent CodeActAgent AgentWorkflow from_tools "
    "from_tools_or_functions step catch_error",
    LIBRARY,
    supplied_tools="hand_?off(_|$)",
    handoff_tools={"handoff": "to_agent"},
    test_style=TestStyle((CallStyle("fn", "async_fn"),)),
)
