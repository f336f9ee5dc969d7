"""Pydantic AI: agents, tools, toolsets, output validators and its offline models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import require_approval
from evalgap.frameworks.kit.agents import (
    LISTENERS,
    TOOLS,
    ScriptedCall,
    become_holder,
    held_tools,
    hold,
    keep_settings,
    run_agent,
    script,
    scripted_calls,
    start_holding,
)
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.safeguards import declare_approvals, declare_library_guard
from evalgap.frameworks.kit.testing import BodyPatch, CallStyle, Template, TestStyle
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    by_name,
    declare_tools,
    decorator,
    find_tool,
    function_tool,
    holder_of,
    prefixed,
    run_tool,
    shown_name,
    tools_in,
)
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import HOLDER, MISSING, UNKNOWN, Many, Seq, Value, hidden, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Manager, Native, is_a, unwrapped
from evalgap.model import UnitKind

NAME: Final = "Pydantic AI"
LIBRARY: Final = Library()

TOOL: Final = LIBRARY.define("pydantic_ai:Tool")
TOOLSET: Final = LIBRARY.define("pydantic_ai:AbstractToolset")
FUNCTIONS: Final = LIBRARY.define("pydantic_ai:FunctionToolset", "pydantic_ai:Capability", base=TOOLSET)
COMBINED: Final = LIBRARY.define("pydantic_ai:CombinedToolset", base=TOOLSET)
WRAPPER: Final = LIBRARY.define("pydantic_ai:WrapperToolset", "pydantic_ai:PrefixedToolset", base=TOOLSET)
AGENT: Final = LIBRARY.define("pydantic_ai:Agent")
CONTEXT: Final = LIBRARY.define("pydantic_ai:RunContext")
TEST_MODEL: Final = LIBRARY.define("pydantic_ai:TestModel")
FUNCTION_MODEL: Final = LIBRARY.define("pydantic_ai:FunctionModel")
RETRY: Final = LIBRARY.define("pydantic_ai:ModelRetry")
_HANDLED: Final = ("ModelRetry", "ToolFailed", "ApprovalRequired", "CallDeferred")
_VALIDATORS: Final = hidden("validators")
_OVERRIDES: Final = hidden("overrides")


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "function")
    name = shown_name(vm, function, call.get(None, "name"))
    keep_settings(vm, call.this, call.kwargs | {"function": function, "name": name})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "requires_approval"), NAME)


TOOL.static("from_schema")(lambda vm, call: calls.call(vm, TOOL, call.args[:1], call.kwargs))


function_tool(TOOL, "function")


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    settings = {"name": name, "requires_approval": options.get(None, "requires_approval")}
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
    keep_settings(vm, call.this, {"id": call.get(None, "id")})
    start_holding(vm, call.this, call.get(0, "tools"), NAME)
    hold(vm, call.this, call.get(None, "toolsets"), NAME)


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
    return [
        replace(tool, name=new_names[tool.name], rank=1) if tool.name in new_names else tool for tool in tools
    ]


TOOLSET.method("prefixed")(lambda vm, call: calls.call(vm, WRAPPER, [call.this, call.get(0, "prefix")]))
TOOLSET.method("renamed")(lambda vm, call: calls.call(vm, WRAPPER, [call.this], {"name_map": call.get(0)}))
TOOLSET.method("filtered", "prepared")(lambda vm, call: calls.call(vm, WRAPPER, [call.this]))


@TOOLSET.method("approval_required")
def _approval_required(vm: Machine, call: Call) -> Value:
    declare_approvals(vm, call.this, holder_of(call.this))
    return calls.call(vm, WRAPPER, [call.this])


@AGENT.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    this = call.this
    holder = become_holder(vm, this, "agent", NAME, call.get(None, "name"), call.kwargs)
    keep_settings(vm, this, {"model": call.get(0, "model"), "name": call.get(None, "name")})
    vm.heap.write(this, _VALIDATORS, vm.new_list(()))
    start_holding(vm, this, call.get(None, "tools", default=UNKNOWN if call.is_open else None), NAME)
    hold(vm, this, call.get(None, "toolsets"), NAME)
    hold(vm, this, call.get(None, "builtin_tools"), NAME)
    for capability in containers.items_of(vm, call.get(None, "capabilities", default=())):
        declare_library_guard(vm, "capabilities", capability, holder)
        if is_a(capability, TOOLSET):
            hold(vm, this, capability, NAME)
    output = call.get(None, "output_type")
    for each in containers.items_of(vm, output) if type(output) in (Seq, tuple) else [output]:
        wrapped = each.vars.get("args") if isinstance(each, Instance) else None
        declare_unit(vm, wrapped[0] if wrapped else each, UnitKind.VALIDATOR, None, NAME, holder=holder)


@AGENT.method("output_validator", "result_validator")
def _output_validator(vm: Machine, call: Call) -> Value:
    declare_unit(vm, call.get(0), UnitKind.VALIDATOR, None, NAME, holder=holder_of(call.this))
    if type(validators := call.this.vars.get(_VALIDATORS)) is Seq:
        containers.extend(vm, validators, call.args[:1])
    return call.get(0)


@AGENT.method("system_prompt", "instructions", "toolset")
def _prompt(vm: Machine, call: Call) -> Value:
    return call.get(0) or Native(lambda vm, inner: inner.get(0))


@AGENT.method("override")
def _override(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        before = call.this.vars.get(_OVERRIDES, MISSING)
        vm.heap.write(call.this, _OVERRIDES, vm.new_dict(_overrides(call.this) | call.kwargs))
        handlers.protect(vm, lambda: block(None), lambda: vm.heap.write(call.this, _OVERRIDES, before))

    return Manager(around)


def _overrides(agent: Instance) -> dict[str, Value]:
    return dict(getattr(agent.vars.get(_OVERRIDES), "vars", {}))


@LIBRARY.function("pydantic_ai:ToolCallPart")
def _tool_call_part(vm: Machine, call: Call) -> Value:
    name, arguments = call.get(0, "tool_name"), call.get(1, "args")
    script(vm, name, arguments)
    return vm.new_instance(LibraryClass("ToolCallPart"), tool_name=name, args=arguments)


@LIBRARY.function("pydantic_ai:capture_run_messages")
def _capture(vm: Machine, call: Call) -> Value:
    messages = vm.new_list(())
    vm.note(LISTENERS).append(messages)
    return Manager(lambda block: block(messages))


def _planned(vm: Machine, model: Value, tools: list[Tool]) -> list[ScriptedCall]:
    if is_a(model, TEST_MODEL):
        chosen = model.vars.get("call_tools", "all")
        names = [tool.name for tool in tools] if chosen == "all" else containers.items_of(vm, chosen)
        return [ScriptedCall(name, UNKNOWN) for name in names]
    if is_a(model, FUNCTION_MODEL):
        given = model.vars.get("args")
        function = given[0] if given else model.vars.get("function") or model.vars.get("stream_function")
        vm.maybe(lambda: calls.finish(vm, calls.call(vm, function, [UNKNOWN, UNKNOWN])))
        return scripted_calls(vm)
    return []


def _retried(vm: Machine, error: Value) -> Value:
    """What a run makes of a tool's exception: it tells the model of a few kinds, or else gives up."""
    names = {each.cls.name.rpartition(".")[2] for each in vm.choices(error) if isinstance(each, Instance)}
    if names.isdisjoint(_HANDLED) and not handlers.catches(vm, RETRY, error):
        vm.throw(error)
    message = objects.to_text(vm, error)
    gave_up = vm.lift(lambda _: vm.error("pydantic_ai.UnexpectedModelBehavior", UNKNOWN), message)
    return vm.fork([lambda: message, lambda: vm.throw(gave_up)])


@AGENT.method("run", "run_sync", "run_stream", "run_stream_sync", "run_stream_events", "iter")
def _run(vm: Machine, call: Call) -> Value:
    agent = call.this
    settings = {"model": agent.vars.get("model"), "deps": None} | call.kwargs | _overrides(agent)
    declare_tools(vm, call.get(None, "toolsets"), NAME, holder_of(agent))
    tools = tools_in(vm, (settings.get("tools"), settings.get("toolsets")))
    if not _overrides(agent).keys() & {"tools", "toolsets"}:
        tools += held_tools(vm, agent)
    model, context = vm.plain(settings["model"]), vm.new_instance(CONTEXT, deps=settings["deps"])
    model = vm.new_instance(TEST_MODEL) if model == "test" else model
    output = model.vars.get("custom_output_text", UNKNOWN) if is_a(model, TEST_MODEL) else UNKNOWN

    def validate(validator: Value) -> Value:
        function = unwrapped(validator)
        takes_context = function and len(function.definition.positional) > 1
        return calls.finish(vm, calls.call(vm, validator, [context, output] if takes_context else [output]))

    validators = [
        partial(validate, present(each)) for each in containers.items_of(vm, agent.vars.get(_VALIDATORS, ()))
    ]
    planned, on_error = _planned(vm, model, tools), partial(_retried, vm)
    return run_agent(
        vm, agent, tools, planned, injected={"RunContext": context}, on_error=on_error, steps=validators
    )


FRAMEWORK: Final = Framework(
    NAME,
    {"pydantic_ai": ("RunContext", "ModelRetry", "Agent")},
    "Agent Tool FunctionToolset CombinedToolset Capability tool tool_plain add_function add_tool "
    "output_validator",
    LIBRARY,
    supplied_tools="final(_|$)",
    tool_sources=(".toolset",),
    calls_every_tool=("TestModel", 'Agent("test"', 'model="test"'),
    test_style=TestStyle(
        (CallStyle("function"),),
        run_agent=Template("AGENT.run_sync(REQUEST)"),
        answer="RESULT.output",
        body_patch=BodyPatch(
            ("tool", "tool_plain"), "AGENT._function_toolset.tools[NAME].function_schema", "function"
        ),
    ),
)
