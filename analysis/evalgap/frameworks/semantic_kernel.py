"""Semantic Kernel: plugins of kernel functions, the kernel with its filters, and agents."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_tool,
    attach,
    define_agent,
    init_agent,
    parts_of,
)
from evalgap.frameworks.kit.agents import (
    become_holder,
    each_of,
    held_tools,
    hold,
    keep_settings,
    list_of,
    start_holding,
)
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, record
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Hook, Part, UnknownOption
from evalgap.frameworks.kit.schemas import CONVERSION
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tool_calls import find_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    class_name,
    decorator,
    mark_tool,
    name_of,
    tool_methods,
    tools_in,
)
from evalgap.interpreter.execution import containers, expressions, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Map, Unknown, Value, functions_in
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    Native,
    Pending,
    is_a,
)

NAME: Final = "Semantic Kernel"
LIBRARY: Final = Library(model_methods={"_inner_get_chat_message_contents"})
KERNEL: Final = LIBRARY.define("semantic_kernel:Kernel")
AGENT: Final = LIBRARY.define(
    *(
        f"semantic_kernel:{each}Agent"
        for each in ("ChatCompletion", "AzureAI", "OpenAIAssistant", "AzureAssistant")
    )
)
PLUGIN: Final = LIBRARY.define("semantic_kernel:KernelPlugin")
RESULT: Final = LIBRARY.define("semantic_kernel:FunctionResult")
FUNCTION: Final = LibraryClass("KernelFunction")
CONTEXT: Final = LibraryClass("FunctionInvocationContext")
_IN_TEMPLATE: Final = re.compile(r"\{\{\s*(?:\w+[.-])?(\w+)")

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "kernel plugins service arguments function_choice_behavior prompt_* definition messages thread on_*",
)
LIBRARY.function("semantic_kernel:kernel_function")(
    decorator(lambda vm, function, name, _: mark_tool(vm, function, name, NAME), "name")
)
LIBRARY.function("semantic_kernel:KernelArguments")(
    lambda vm, call: (
        UNKNOWN if call.is_open else vm.new_dict({k: v for k, v in call.kwargs.items() if k != "settings"})
    )
)


def _plugin(vm: Machine, given: Value, name: Value = None) -> Value:
    if is_a(given := vm.plain(given), PLUGIN):
        return given
    if is_a(given, AGENT):
        return agent_tool(vm, given)
    is_own = isinstance(given, Instance) and type(given.cls) is Class
    functions = tool_methods(vm, given) if is_own else given
    return vm.new_instance(PLUGIN, name=name or class_name(given) or UNKNOWN, functions=functions)


PLUGIN.static("from_object")(
    lambda vm, call: _plugin(vm, call.get(1, "plugin_instance"), call.get(0, "plugin_name"))
)


@PLUGIN.method(LISTS_TOOLS)
def _plugin_tools(vm: Machine, call: Call) -> Value:
    """A model calls each function by its plugin's name and its own."""
    tools, prefix = tools_in(vm, call.this.vars.get("functions")), name_of(vm, call.this.vars.get("name"))
    return tools + [
        replace(each, name=f"{prefix}-{each.name}", rank=-1) for each in tools if prefix and each.name
    ]


def _function(vm: Machine, owner: Value, name: Value, plugin: Value = None) -> Value:
    if type(plugin) is str and type(name) is str:
        name = f"{plugin}-{name}"
    tool = find_tool(vm, tools_in(vm, owner), name)
    return vm.new_instance(FUNCTION, name=name, method=tool.target) if tool and tool.target else UNKNOWN


PLUGIN.method("__getitem__", "get")(lambda vm, call: _function(vm, call.this, call.get(0)))


@KERNEL.method("__init__")
def _init_kernel(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "toolset", NAME)
    keep_settings(
        vm, call.this, {"services": vm.new_list([call.get(1, "services")]), "plugins": vm.new_dict({})}
    )
    start_holding(vm, call.this, None, NAME)
    _add_plugins(vm, call)


def _add(vm: Machine, kernel: Instance, plugin: Value) -> Value:
    hold(vm, kernel, plugin, NAME)
    containers.set_item(vm, kernel.vars.get("plugins", UNKNOWN), plugin.vars.get("name", UNKNOWN), plugin)
    return plugin


@KERNEL.method("add_plugins")
def _add_plugins(vm: Machine, call: Call) -> Value:
    given = vm.plain(call.get(0, "plugins"))
    named = (
        containers.pairs_of(vm, given)
        if type(given) is Map
        else [(None, each) for each in each_of(vm, given)]
    )
    for name, plugin in named:
        _add(vm, call.this, _plugin(vm, plugin, name))


@KERNEL.method("add_plugin")
def _add_plugin(vm: Machine, call: Call) -> Value:
    return _add(
        vm, call.this, _plugin(vm, call.get(0, "plugin", default=UNKNOWN), call.get(1, "plugin_name"))
    )


@KERNEL.method("add_function", "add_functions")
def _add_functions(vm: Machine, call: Call) -> Value:
    if (given := call.get(1, "function", "functions")) is None:
        return vm.new_instance(FUNCTION, prompt=call.get(4, "prompt", default=UNKNOWN))
    plugin = _add(vm, call.this, vm.new_instance(PLUGIN, name=call.get(0, "plugin_name"), functions=given))
    return plugin if len(tools := tools_in(vm, given)) != 1 else _function(vm, plugin, tools[0].name)


KERNEL.method(LISTS_TOOLS)(lambda vm, call: held_tools(vm, call.this))
KERNEL.method("add_service")(
    lambda vm, call: containers.extend(vm, list_of(vm, call.this, "services"), call.args[:1])
)
KERNEL.method("get_plugin")(
    lambda vm, call: containers.get_item(
        vm, call.this.vars.get("plugins", UNKNOWN), call.get(0, "plugin_name")
    )
)
KERNEL.method("get_function")(
    lambda vm, call: _function(vm, call.this, call.get(1, "function_name"), call.get(0, "plugin_name"))
)


@KERNEL.method("add_filter")
def _add_filter(vm: Machine, call: Call) -> Value:
    given, function = vm.plain(call.get(0, "filter_type")), call.get(1, "filter")
    kind = str(getattr(given, "last", given)).lower()
    parts: list[Part] = [Hook(function, r"\.terminate = True|\.(function_)?result = ")]
    if kind == "function_invocation":
        parts.append(Interceptor(function, _filtered))
    elif kind != "prompt_rendering":
        parts.append(UnknownOption("add_filter", function))
    attach(vm, call.this, parts, NAME)
    return function


KERNEL.method("filter")(
    lambda vm, call: Native(
        lambda vm, inner: _add_filter(vm, Call([call.get(0, "filter_type"), inner.get(0)], {}, call.this))
    )
)


def _filtered(vm: Machine, function: Value, call: ToolCall) -> Value:
    about = record(vm, FUNCTION, name=(call.tool.name or "").rpartition("-")[2] or UNKNOWN)
    context = record(vm, CONTEXT, function=about, arguments=call.arguments(vm), result=None)

    def go_on(_: Call) -> None:
        vm.heap.write(
            context, "result", vm.new_instance(RESULT, value=call.proceed(vm, context.vars["arguments"]))
        )

    ask(vm, function, context, next=call.handler(go_on))
    return vm.each(context.vars["result"], lambda each: each and objects.get_attribute(vm, each, "value"))


RESULT.method("__str__")(lambda vm, call: objects.to_text(vm, call.this.vars.get("value", UNKNOWN)))


def _invoke(vm: Machine, kernel: Value, function: Value, call: Call) -> Value:
    if not (is_a(function := vm.plain(function), FUNCTION) and "method" in function.vars):
        return _run_prompt(vm, kernel, getattr(function, "vars", {}).get("prompt", UNKNOWN))
    given = Call([], {}, is_open=call.is_open)
    expressions.spread_keywords(vm, call.get(1, "arguments", default=vm.new_dict({})), given)
    own = ("function", "arguments", "function_name", "plugin_name", "metadata", "kernel")
    arguments = vm.new_dict(given.kwargs | {key: each for key, each in call.kwargs.items() if key not in own})
    filters = (
        [each for each in parts_of(vm, kernel) if type(each) is Interceptor] if is_a(kernel, KERNEL) else []
    )
    tool = Tool(name_of(vm, function.vars["name"]), function.vars["method"])
    return vm.new_instance(RESULT, value=ToolCall(tool, arguments, filters, schema=CONVERSION).proceed(vm))


@FUNCTION.method("invoke", "__call__")
def _invoke_function(vm: Machine, call: Call) -> Value:
    return Pending(partial(_invoke, vm, vm.plain(call.get(0, "kernel")), call.this, call))


@KERNEL.method("invoke")
def _invoke_on_kernel(vm: Machine, call: Call) -> Value:
    names = call.get(2, "function_name"), call.get(3, "plugin_name")
    function = call.get(0, "function") or _function(vm, call.this, *names)
    run = partial(_invoke, vm, call.this, function, call)

    def wrap(cause: Value) -> Value:
        error = "semantic_kernel.exceptions.KernelInvokeException"
        vm.throw(
            vm.lift(lambda each: vm.new_instance(External(error), args=(UNKNOWN,), __cause__=each), cause)
        )

    return Pending(lambda: handlers.converting(vm, run, wrap))


def _run_prompt(vm: Machine, kernel: Value, prompt: Value, service: Value = None) -> Value:
    if not is_a(kernel, KERNEL):
        return UNKNOWN
    if type(prompt) is not str:
        vm.doubt("what the kernel runs here could not be worked out", functions=functions_in([kernel]))
    elif named := _IN_TEMPLATE.findall(prompt):
        vm.doubt("this prompt's template calls functions", names=frozenset(named))
    return run_team(
        vm, kernel, "", model=service or next(iter(each_of(vm, kernel.vars.get("services"))), None)
    )


KERNEL.method("invoke_prompt", "invoke_prompt_stream")(
    lambda vm, call: _run_prompt(vm, call.this, vm.plain(call.get(0, "prompt")))
)


def _chat(vm: Machine, callee: Value, call: Call) -> Value:
    """Any service, given a kernel, offers its functions to the model."""
    is_chat = type(callee) is Unknown and "chat_message_content" in callee.name
    kernel = vm.plain(call.get(None, "kernel")) if is_chat else None
    return _run_prompt(vm, kernel, "", callee.of) if is_a(kernel, KERNEL) else MISSING


LIBRARY.on_unmodelled.append(_chat)


@AGENT.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    init_agent(vm, call)
    plugins = [_plugin(vm, each) for each in each_of(vm, call.get(None, "plugins"))]
    hold(vm, call.this, (call.get(None, "kernel"), *plugins), NAME)


@AGENT.method("get_response", "invoke", "invoke_stream")
def _run_agent(vm: Machine, call: Call) -> Value:
    kernel = vm.plain(call.this.vars.get("kernel"))
    services = each_of(
        vm, (call.this.vars.get("service"), kernel.vars.get("services") if is_a(kernel, KERNEL) else None)
    )
    services = [each for service in services for each in each_of(vm, service)]
    result = run_team(vm, call.this, "", model=next(iter(services), None), options=call.kwargs)
    if listener := call.get(None, "on_intermediate_message"):
        ask(vm, listener, result)
    return result


define_agent(AGENT, AgentSpec(NAME, model="service", schema=CONVERSION))

FRAMEWORK: Final = Framework(
    NAME,
    {"semantic_kernel": ()},
    "kernel_function Kernel add_plugin add_plugins add_function add_filter filter ChatCompletionAgent "
    "AzureAIAgent OpenAIAssistantAgent AzureAssistantAgent",
    LIBRARY,
    member_settings=("plugins",),
)
