"""The tools of the OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import attach_to_tool, methods_of, read_tool_options, require_approval
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Approval, Extra, Hook, Part
from evalgap.frameworks.kit.tool_calls import run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    declare_tools,
    name_of,
    prefixed,
    tool_decorator,
    tools_in,
)
from evalgap.frameworks.mcp.stdio import LAUNCH
from evalgap.interpreter.execution import containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Map,
    Text,
    Unknown,
    Value,
    hidden,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, is_a, unwrapped

NAME: Final = "OpenAI Agents"
LIBRARY: Final = Library()
TOOL: Final = LIBRARY.define("agents:FunctionTool", "agents:CustomTool")
LOCAL_TOOL: Final = LibraryClass("LocalTool")
NAMESPACE: Final = LibraryClass("ToolNamespace")
CONTEXT: Final = LIBRARY.define("agents:RunContextWrapper", "agents:ToolContext")
_BODIES: Final = hidden("bodies")
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools handoffs mcp_servers mcp_config *_guardrails hooks run_config model_provider needs_approval "
    "failure_error_function on_invoke_tool executor editor computer environment format starting_agent input "
    "agent on*_handoff input_filter "
    "name_override *description_override tool_name_override docstring_style "
    "use_docstring_info reset_tool_choice defer_loading allowed_callers *previous_response_id parameters "
    "nest_handoff_history session_settings reasoning_item_id_policy default_manifest run_as "
    "input_queue tool_config tool_execution *_policy *_behavior on_stream_max_pending_events",
    callbacks="is_enabled timeout_error_function custom_*_extractor on_approval on_safety_check on_stream "
    "error_handlers *_input_filter handoff_history_mapper session_input_callback tool_error_formatter "
    "input_builder capabilities output_guardrail_blocked_message",
)
_FAILED: Final = "An error occurred while running the tool."
_ACTIONS: Final = (
    "create_file update_file delete_file screenshot click double_click scroll type wait move keypress drag"
)


LIBRARY.function("agents:function_tool", "agents.decorators:tool")(
    tool_decorator(TOOL, "__wrapped__", "name_override")
)


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    given = dict(zip(["on_invoke_tool"], filter(unwrapped, call.args), strict=False))
    keep_settings(vm, call.this, given | call.kwargs | {"name": call.get(0, "name")})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "needs_approval"), NAME, _needs_approval)
    if unwrapped(handler := call.get(None, "failure_error_function")):
        attach_to_tool(vm, call.this, [Hook(handler), Interceptor(handler, _proceed)], NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _needs_approval(vm: Machine, function: Value, call: ToolCall) -> Value:
    return ask(vm, function, call.injected["RunContextWrapper"], call.arguments(vm), UNKNOWN)


def _proceed(vm: Machine, function: Value, call: ToolCall) -> Value:
    """For a function that `on_invoke_tool` itself calls when it is due."""
    return call.proceed(vm)


@TOOL.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return [
        Tool(name_of(vm, state.get("name")), state.get("__wrapped__", state.get("on_invoke_tool")), call.this)
    ]


def injected(context: Value) -> dict[str, Value]:
    return dict.fromkeys(("RunContextWrapper", "ToolContext"), context)


@TOOL.method("on_invoke_tool")
def _invoke_tool(vm: Machine, call: Call) -> Value:
    state, context = call.this.vars, call.get(0, "ctx", "context")

    def on_error(error: Value) -> Value:
        handler = state.get("failure_error_function", MISSING)
        if handler is None:
            vm.throw(error)
        if unwrapped(handler):
            return vm.each(error, lambda case: ask(vm, handler, context, case))
        # Older releases go on to quote the exception.
        words = objects.to_text(vm, error)
        return vm.lift(lambda case: join([_FAILED, text.concat([_FAILED, UNKNOWN, case])]), words)

    body = state.get("__wrapped__", Unknown(lost=True))
    return handlers.converting(
        vm, partial(run_tool, vm, body, call.get(1, "input"), injected(context)), on_error
    )


def call_in_run(vm: Machine, _: Value, call: ToolCall) -> Value:
    """A run calls a tool by `on_invoke_tool`, and wraps any exception that this lets out."""

    def on_error(error: Value) -> Value:
        message = objects.to_text(vm, error)
        vm.throw(vm.lift(lambda words: vm.error("agents.UserError", text.concat([UNKNOWN, words])), message))

    tool, context = call.tool.value, call.injected["ToolContext"]
    if not is_a(tool, TOOL):
        return call.proceed(vm)
    invoke = objects.get_attribute(vm, tool, "on_invoke_tool")
    given = call.given if "__wrapped__" in tool.vars else as_json(call.given)
    return handlers.converting(vm, partial(ask, vm, invoke, context, given), on_error)


def as_json(arguments: Value) -> Value:
    return arguments if isinstance(arguments, str | Text) else text.Encoded(arguments)


def _local_tool(cls_name: str, name: str, setting: str, vm: Machine, call: Call) -> Value:
    """A tool of the provider's design, whose work is done by a function or object that it is given."""
    worker = vm.plain(call.get(0, setting))
    if unwrapped(worker):
        bodies = [worker]
    else:
        bodies = [method for _, method in methods_of(vm, worker, _ACTIONS.split())]
    if not bodies:
        return vm.heap.new(Instance(External(f"agents.{cls_name}"), call.kwargs, is_open=True))
    settings = {"name": name, setting: worker} | call.kwargs
    tool = vm.new_instance(LOCAL_TOOL, **settings | {_BODIES: tuple(bodies)})
    declare_tools(vm, tool, NAME)
    require_approval(vm, tool, call.get(None, "needs_approval"), NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    return tool


for _entry in (
    ("ShellTool", "shell", "executor"),
    ("LocalShellTool", "local_shell", "executor"),
    ("ApplyPatchTool", "apply_patch", "editor"),
    ("ComputerTool", "computer", "computer"),
):
    LIBRARY.function(f"agents:{_entry[0]}")(partial(_local_tool, *_entry))
LOCAL_TOOL.method(LISTS_TOOLS)(
    lambda vm, call: [
        Tool(name_of(vm, call.this.vars["name"]), body, call.this) for body in call.this.vars[_BODIES]
    ]
)


@LIBRARY.function("agents:tool_namespace")
def _namespace(vm: Machine, call: Call) -> Value:
    return vm.new_list([vm.new_instance(NAMESPACE, **call.kwargs)])


NAMESPACE.method(LISTS_TOOLS)(
    lambda vm, call: prefixed(tools_in(vm, call.this.vars.get("tools")), call.this.vars.get("name"), ".")
)


@CONTEXT.method("__init__")
def _init_context(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs | {"context": call.get(0, "context")})


def mcp_server_parts(vm: Machine, server: Value) -> Iterator[Part]:
    """Its tools are known only if it is the repository's own, but which of them wait for a person is."""
    yield Extra(server if is_a(server, LAUNCH) else UNKNOWN)
    state = server.vars if isinstance(server, Instance) else {}
    policy = vm.plain(state.get("require_approval"))
    if policy is True or policy == "always" or unwrapped(policy):
        yield Approval(name_of(vm, state.get("name")) or "the MCP server's tools")
    for key, rule in containers.pairs_of(vm, policy) if type(policy) is Map else ():
        listed = present(rule).vars.get("tool_names") if type(present(rule)) is Map else None
        names = each_of(vm, listed) if key == "always" else [key] if present(rule) == "always" else []
        yield from (Approval(name) for name in names if type(name) is str)
