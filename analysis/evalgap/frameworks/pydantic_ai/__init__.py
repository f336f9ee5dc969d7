"""Pydantic AI: its tools and toolsets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    attach_to_tool,
    class_hooks,
    intercepting,
    methods_of,
    read_options,
    read_tool_options,
    require_approval,
)
from evalgap.frameworks.kit.agents import (
    TOOLS,
    become_holder,
    each_of,
    held_tools,
    hold,
    keep_settings,
    settings_of,
    start_holding,
)
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, pausing_if, record
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Approval, Hook, Part, Step, declare_part
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.frameworks.kit.tool_calls import find_tool, run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    by_name,
    declare_tools,
    decorator,
    function_tool,
    holder_of,
    name_of,
    prefixed,
    shown_name,
    tool_factory,
    tools_in,
)
from evalgap.frameworks.pydantic_ai.harness import HARNESS
from evalgap.interpreter.execution import calls, containers, expressions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import HOLDER, UNKNOWN, Many, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Function,
    Instance,
    LibraryClass,
    Partial,
    is_a,
    unwrapped,
)

NAME: Final = "Pydantic AI"
LIBRARY: Final = Library()

TOOL: Final = LIBRARY.define("pydantic_ai:Tool")
TOOLSET: Final = LIBRARY.define("pydantic_ai:AbstractToolset")
FUNCTIONS: Final = LIBRARY.define("pydantic_ai:FunctionToolset", "pydantic_ai:Capability", base=TOOLSET)
COMBINED: Final = LIBRARY.define("pydantic_ai:CombinedToolset", base=TOOLSET)
WRAPPER: Final = LIBRARY.define("pydantic_ai:WrapperToolset", "pydantic_ai:PrefixedToolset", base=TOOLSET)
AGENT: Final = LIBRARY.define("pydantic_ai:Agent")
CONTEXT: Final = LIBRARY.define("pydantic_ai:RunContext")
_BRINGS: Final = hidden("parts of each tool")
RECORD: Final = LibraryClass("ToolCallPart")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools toolsets *_tools capabilities function takes_ctx requires_approval args_validator "
    "docstring_format "
    "require_parameter_descriptions schema_generator sequential tool_kind durable ui_visibility defer_* "
    "validation_context end_strategy instrument user_prompt message_history conversation usage usage_limits "
    "deferred_tool_results cancellation_token workspace compact prefix wrapped name_map",
    callbacks="prepare prepare_tools prepare_output_tools history_processors event_stream_handler",
)


def call_part(vm: Machine, call: ToolCall) -> Value:
    return record(vm, RECORD, tool_name=call.tool.name, args=call.given)


def definition_of(vm: Machine, call: ToolCall) -> Value:
    return record(vm, RECORD, name=call.tool.name)


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "function")
    name = shown_name(vm, function, call.get(None, "name"))
    keep_settings(vm, call.this, call.kwargs | {"function": function, "name": name})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "requires_approval"), NAME)
    if validator := call.get(None, "args_validator"):
        guard = Hook(validator, is_guardrail=True, protects=name_of(vm, name) or "")
        attach_to_tool(vm, call.this, intercepting(guard, _validate), NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _validate(vm: Machine, validator: Value, call: ToolCall) -> Value:
    given = Call([call.injected["RunContext"]], {})
    expressions.spread_keywords(vm, call.arguments(vm), given)
    calls.finish(vm, calls.invoke(vm, validator, given))
    return call.proceed(vm)


TOOL.static("from_schema")(lambda vm, call: calls.call(vm, TOOL, [], settings_of(call, "function name")))


function_tool(TOOL, "function")


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    default = {"requires_approval": options.this.vars.get("requires_approval")}
    settings = default | options.kwargs | {"name": name}
    settings.pop("func", None)
    hold(vm, options.this, calls.call(vm, TOOL, [function], settings), NAME)
    return function


for _holder in (AGENT, FUNCTIONS):
    _holder.method("tool", "tool_plain")(decorator(_register, "name"))


@FUNCTIONS.method("add_function")
def _add_function(vm: Machine, call: Call) -> Value:
    _register(vm, call.get(0, "func"), call.get(2, "name"), call)


@FUNCTIONS.method("add_tool")
def _add_tool(vm: Machine, call: Call) -> Value:
    hold(vm, call.this, call.get(0, "tool"), NAME)


@FUNCTIONS.method("__init__")
@COMBINED.method("__init__")
def _init_toolset(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "toolset", NAME, call.get(None, "id"))
    keep_settings(vm, call.this, {key: call.get(None, key) for key in ("id", "requires_approval")})
    tools = call.get(0, "tools")
    if flag := call.get(None, "requires_approval"):
        asking = partial(calls.call, vm, TOOL, kwargs={"requires_approval": flag})
        tools = tuple(asking([each]) if unwrapped(each) else each for each in each_of(vm, tools))
    start_holding(vm, call.this, tools, NAME)
    hold(vm, call.this, as_toolsets(vm, call.get(None, "toolsets")), NAME)
    read_options(vm, call.this, call.kwargs, NAME)


def as_toolsets(vm: Machine, given: Value) -> Value:
    """Among toolsets, a function is one that picks a toolset."""
    items = each_of(vm, given)
    if not any(type(each) in (Function, Partial) for each in items):
        return given
    return tuple(tool_factory(vm, each) if type(each) in (Function, Partial) else each for each in items)


LIBRARY.function("pydantic_ai:DynamicToolset")(lambda vm, call: tool_factory(vm, call.get(0, "toolset_func")))


TOOLSET.method(LISTS_TOOLS)(lambda vm, call: held_tools(vm, call.this))


@TOOLSET.method("get_tools")
def _get_tools(vm: Machine, call: Call) -> Value:
    return _table(vm, call.this)


@FUNCTIONS.getter("tools")
@AGENT.getter("_function_tools")
def _table(vm: Machine, this: Value) -> Value:
    tools = tools_in(vm, this) if is_a(this, TOOLSET) else held_tools(vm, this)
    wrapped = [
        tool
        if is_a(tool.value, TOOL) or tool.target is None
        else replace(tool, value=vm.new_instance(TOOL, name=tool.name, function=tool.target))
        for tool in tools
    ]
    return by_name(vm, wrapped)


@AGENT.getter("_function_toolset")
def _own_toolset(vm: Machine, this: Value) -> Value:
    return vm.heap.new(Instance(FUNCTIONS, {TOOLS: this.vars.get(TOOLS, UNKNOWN)}))


@AGENT.getter("toolsets")
def _toolsets(vm: Machine, this: Value) -> Value:
    return vm.new_list([_own_toolset(vm, this), Many(UNKNOWN)])


@TOOLSET.method("call_tool", "direct_call_tool")
def _call_tool(vm: Machine, call: Call) -> Value:
    tool = find_tool(vm, tools_in(vm, call.this), call.get(0, "name"))
    injected = {"RunContext": call.get(2, "ctx", default=UNKNOWN)}
    return (
        run_tool(vm, tool.target, call.get(1, "tool_args"), injected, None)
        if tool and tool.target
        else UNKNOWN
    )


@WRAPPER.method("__init__")
def _init_wrapper(vm: Machine, call: Call) -> Value:
    wrapped = call.get(0, "wrapped")
    settings = {"wrapped": wrapped, "prefix": call.get(1, "prefix"), HOLDER: holder_of(wrapped)}
    keep_settings(vm, call.this, settings | call.kwargs)


@WRAPPER.method(LISTS_TOOLS)
def _wrapped_tools(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    new_names = {present(old): new for new, old in containers.pairs_of(vm, state.get("name_map"))}
    tools = prefixed(tools_in(vm, state.get("wrapped", UNKNOWN)), state.get("prefix"))
    parts = each_of(vm, state.get(_BRINGS))
    for _, method in methods_of(vm, call.this, ["call_tool"]):
        parts += intercepting(Hook(method), _call_through)
    tools = [replace(tool, parts=(*parts, *tool.parts)) for tool in tools]
    return [
        replace(tool, name=new_names[tool.name], rank=1) if tool.name in new_names else tool for tool in tools
    ]


def _call_through(vm: Machine, method: Value, call: ToolCall) -> Value:
    return ask(vm, method, call.tool.name, call.arguments(vm), call.injected["RunContext"], UNKNOWN)


class_hooks(TOOLSET, NAME, {"call_tool": None})
TOOLSET.method("prefixed")(lambda vm, call: calls.call(vm, WRAPPER, [call.this, call.get(0, "prefix")]))
TOOLSET.method("renamed")(lambda vm, call: calls.call(vm, WRAPPER, [call.this], {"name_map": call.get(0)}))
TOOLSET.method("defer_loading", "include_return_schemas", "with_metadata")(lambda vm, call: call.this)


def _wrap(vm: Machine, toolset: Value, parts: list[Part]) -> Value:
    for part in parts:
        declare_part(vm, part, NAME, holder_of(toolset))
    return calls.call(vm, WRAPPER, [toolset], {_BRINGS: tuple(parts)})


def _on_toolset(model: Callable[[Machine, Value, Value], Value], method: str, cls: str, setting: str) -> None:
    """Models a wrapper that is given one function, as a method and as a class."""
    TOOLSET.method(method)(lambda vm, call: model(vm, call.this, call.get(0, setting)))
    LIBRARY.function(f"pydantic_ai:{cls}")(
        lambda vm, call: model(vm, call.get(0, "wrapped"), call.get(1, setting))
    )


def _choosing(vm: Machine, toolset: Value, function: Value) -> Value:
    return _wrap(vm, toolset, [Hook(function)])


def _approving(vm: Machine, toolset: Value, function: Value) -> Value:
    names = [tool.name for tool in tools_in(vm, toolset) if tool.name]
    for name in names:
        declare_part(vm, Approval(name), NAME, holder_of(toolset))
    if function is None:
        return _wrap(vm, toolset, [Interceptor(None, pausing_if(lambda *_: True))])
    routes = (("True", "a person's approval"), ("False", "the tool"))
    step = Step(function, None, ", ".join(names), routes)
    return _wrap(vm, toolset, [step, Interceptor(function, pausing_if(_needs_approval))])


def _needs_approval(vm: Machine, function: Value, call: ToolCall) -> Value:
    return ask(vm, function, call.injected["RunContext"], definition_of(vm, call), call.arguments(vm))


_on_toolset(_choosing, "filtered", "FilteredToolset", "filter_func")
_on_toolset(_choosing, "prepared", "PreparedToolset", "prepare_func")
_on_toolset(_approving, "approval_required", "ApprovalRequiredToolset", "approval_required_func")

FRAMEWORK: Final = Framework(
    NAME,
    {"pydantic_ai": ("RunContext", "ModelRetry", "Agent")},
    "Agent Tool FunctionToolset CombinedToolset Capability tool tool_plain add_function add_tool "
    "output_validator toolset WrapperToolset AbstractToolset approval_required filtered prepared",
    LIBRARY,
    supplied_tools="final(_|$)",
    tool_sources=(".toolset",),
    calls_every_tool=("TestModel", 'Agent("test"', 'model="test"'),
    test_style=TestStyle((CallStyle("function"),), harness=HARNESS),
)
