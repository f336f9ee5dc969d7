"""ADK's tools and toolsets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.agent_spec import agent_tool, methods_of, read_tool_options, require_approval
from evalgap.frameworks.kit.agents import each_of, keep_settings, name_tool
from evalgap.frameworks.kit.interceptors import ToolCall
from evalgap.frameworks.kit.openapi import Operation, operation_tools
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Approval, Hook, Part, declare_part
from evalgap.frameworks.kit.schemas import lacks_argument
from evalgap.frameworks.kit.tool_calls import run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    class_tool,
    declare_tools,
    function_tool,
    prefixed,
    shown_name,
    tools_in,
)
from evalgap.frameworks.mcp.stdio import launch_in
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import OTHER_KEYS, UNKNOWN, Text, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, is_a, unwrapped

NAME: Final = "Google ADK"
LONGEST_NAME: Final = 60
"""Where ADK cuts an operation's name."""
LIBRARY: Final = Library()
_OPERATIONS: Final = hidden("operations")


def spellings(*names: str) -> list[str]:
    return [f"google.adk:{name}" for name in names]


BASE_TOOL: Final = LIBRARY.define(*spellings("BaseTool"))
TOOL: Final = LIBRARY.define(
    *spellings("FunctionTool", "LongRunningFunctionTool", "AuthenticatedFunctionTool")
)
TOOLSET: Final = LIBRARY.define(*spellings("BaseToolset", "McpToolset", "MCPToolset"))
API_TOOLSET: Final = LIBRARY.define(*spellings("OpenAPIToolset"), base=TOOLSET)

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools sub_agents func require_confirmation generate_content_config mode parallel_worker disallow_* "
    "include_* output_key planner auth_* response_for_auth_required *_config new_message state_delta "
    "yield_user_message user_messages quiet message live_request_queue abort_signal "
    "parent_agent rerun_on_resume wait_for_output",
)

class_tool(BASE_TOOL, NAME, "run_async")
BASE_TOOL.method("__init__")(lambda vm, call: name_tool(vm, call.this, call.get(None, "name"), NAME))


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "func")
    keep_settings(vm, call.this, {"func": function, "name": shown_name(vm, function)})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "require_confirmation"), NAME, _needs_confirmation)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _needs_confirmation(vm: Machine, function: Value, call: ToolCall) -> Value:
    return run_tool(vm, function, call.given, schema=None)


@LIBRARY.function(*spellings("LangchainTool", "CrewaiTool"))
def _borrowed(vm: Machine, call: Call) -> Value:
    """Another framework's tool, perhaps under another name."""
    inner = next(iter(tools_in(vm, call.get(0, "tool"))), Tool(None))
    name = call.get(None, "name") or inner.name or UNKNOWN
    declare_tools(vm, tool := vm.new_instance(TOOL, func=inner.target, name=name), NAME)
    return tool


function_tool(TOOL, "func")


@TOOL.method("run_async")
def _run_tool(vm: Machine, call: Call) -> Value:
    arguments = dict(containers.pairs_of(vm, call.get(None, "args")))
    arguments["tool_context"] = call.get(None, "tool_context", default=UNKNOWN)
    if lacks_argument(vm, call.this.vars.get("func"), Call([], arguments, is_open=OTHER_KEYS in arguments)):
        return vm.new_dict({"error": Text()})
    return run_tool(vm, call.this.vars.get("func"), vm.new_dict(arguments), schema=None)


LIBRARY.function(*spellings("AgentTool"))(lambda vm, call: agent_tool(vm, vm.plain(call.get(0, "agent"))))


def _snake_case(operation: Operation) -> str:
    name = operation.id or f"{operation.path}_{operation.method}"
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))[:LONGEST_NAME]


@TOOLSET.method("__init__")
def _init_toolset(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs)
    for hook in _filters(vm, call.this):
        declare_part(vm, hook, NAME)


def _filters(vm: Machine, toolset: Instance) -> list[Part]:
    """The functions that pick its tools, or say which calls wait for a person."""
    return [
        Hook(toolset.vars.get(key))
        for key in ("tool_filter", "require_confirmation")
        if unwrapped(toolset.vars.get(key))
    ]


def toolset_approvals(vm: Machine, toolset: Value) -> Iterator[Part]:
    if is_a(toolset, TOOLSET):
        yield from _filters(vm, toolset)
        flag = toolset.vars.get("require_confirmation")
        if flag is not None and logic.truth(vm, flag) is not False:
            yield from (Approval(tool.name or "the toolset's tools") for tool in tools_in(vm, toolset))


@API_TOOLSET.method("__init__")
def _init_api(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs)
    reader = "yaml.safe_load" if call.get(None, "spec_str_type") == "yaml" else "json.loads"
    spec = call.get(None, "spec_dict") or calls.call(
        vm, vm.library.lookup(reader), [call.get(None, "spec_str")]
    )
    vm.heap.write(call.this, _OPERATIONS, tuple(operation_tools(vm, spec, _snake_case)))
    declare_tools(vm, call.this, NAME)


@TOOLSET.method(LISTS_TOOLS)
def _toolset_tools(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    listed = each_of(vm, state.get("tool_filter"))
    wanted = listed if all(type(each) is str for each in listed) else []
    tools = state.get(_OPERATIONS)
    for _, method in methods_of(vm, call.this, ["get_tools"]):
        tools = tools_in(vm, calls.finish(vm, calls.call(vm, method, [])))
    if tools is None and (launch := launch_in(vm, call.this)):
        tools = tools_in(vm, launch)
    if tools is None:
        tools = [Tool(name) for name in wanted or [None]]
    return prefixed(
        [each for each in tools if not wanted or each.name in wanted], state.get("tool_name_prefix")
    )
