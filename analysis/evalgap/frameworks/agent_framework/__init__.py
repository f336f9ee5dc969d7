"""The Microsoft Agent Framework: tools, agents and middleware."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_tool,
    define_agent,
    intercepting,
    methods_of,
    read_tool_options,
    require_approval,
)
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.fakes import request
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import ToolCall, ask, record
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Extra, Hook, Part, declare_part
from evalgap.frameworks.kit.schemas import schema_of
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tool_calls import run_tool
from evalgap.frameworks.kit.tools import (
    declare_tools,
    function_tool,
    holder_of,
    shown_name,
    tool_decorator,
)
from evalgap.index.source import last_name
from evalgap.interpreter.execution import calls, handlers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import LOST, MISSING, Unknown, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Partial, is_a, unwrapped

NAME: Final = "Microsoft Agent Framework"
LIBRARY: Final = Library(model_methods={"_inner_get_response"})


def _spellings(*names: str) -> list[str]:
    return [f"agent_framework:{name}" for name in names]


TOOL: Final = LIBRARY.define(*_spellings("FunctionTool", "AIFunction"))
AGENT: Final = LIBRARY.define(*_spellings("Agent", "ChatAgent"))
CONTENT: Final = LIBRARY.define(*_spellings("Content"))
MIDDLEWARE: Final = LIBRARY.define(*_spellings("AgentMiddleware", "ChatMiddleware"))
FUNCTION_MIDDLEWARE: Final = LIBRARY.define(*_spellings("FunctionMiddleware"), base=MIDDLEWARE)
INVOCATION: Final = LibraryClass("FunctionInvocationContext")
CONTENT.static("from_function_call")(lambda vm, call: request(vm, Call(call.args[1:], call.kwargs)))
_STOPS: Final = r"^\w+\.(terminate = True|result = (?!.*\.result))"
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools func approval_mode kind additional_properties *options context_providers middleware messages "
    "require_per_service_call_history_persistence compaction_strategy tokenizer *_kwargs thread temperature "
    "tool_choice response_format arg_* propagate_session",
    callbacks="stream_callback",
)
_ON_FUNCTIONS: Final = hidden("function middleware")


LIBRARY.function(*_spellings("tool", "ai_function"))(tool_decorator(TOOL, "func"))


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function = call.get(None, "func")
    name = shown_name(vm, function, call.get(None, "name"))
    keep_settings(vm, call.this, call.kwargs | {"func": function, "name": name})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "approval_mode") == "always_require", NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


function_tool(TOOL, "func")
TOOL.method("__call__")(lambda vm, call: calls.invoke(vm, call.this.vars.get("func", LOST), call))


@TOOL.method("__get__")
def _bind(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return vm.heap.new(Instance(TOOL, state | {"func": Partial(state.get("func"), (call.get(0),))}))


@TOOL.method("invoke")
def _invoke(vm: Machine, call: Call) -> Value:
    arguments = as_data(vm, vm.plain(call.get(None, "arguments", default=vm.new_dict(call.kwargs))), depth=1)
    result = run_tool(vm, call.this.vars.get("func", LOST), arguments, schema=schema_of(vm, call.this))
    if call.get(None, "skip_parsing") is True:
        return result
    return vm.new_list([vm.new_instance(CONTENT, type="text", text=objects.to_text(vm, result))])


def _process_call(vm: Machine, process: Value, call: ToolCall) -> Value:
    function = record(vm, TOOL, name=call.tool.name)
    context = record(vm, INVOCATION, function=function, arguments=call.arguments(vm), result=None)

    def go_on(_: Call) -> None:
        result = call.proceed(vm, context.vars["arguments"])
        vm.heap.write(context, "result", unknown_calls.carrying(vm, [result]))

    def outcome(ending: Value) -> Value:
        return vm.each(ending, lambda case: getattr(case, "vars", {}).get("result") or context.vars["result"])

    return handlers.converting(vm, lambda: outcome(ask(vm, process, context, call.handler(go_on))), outcome)


def _middleware(vm: Machine, middleware: Value) -> Iterator[Part]:
    if is_a(middleware, MIDDLEWARE):
        around = _process_call if is_a(middleware, FUNCTION_MIDDLEWARE) else None
        for _, method in methods_of(vm, middleware, ["process"]):
            yield from intercepting(Hook(method, _STOPS, name=middleware.cls.name), around)
    elif function := unwrapped(middleware):
        annotations = [
            last_name(each.annotation) for each in function.definition.parameters if each.annotation
        ]
        is_on_functions = _ON_FUNCTIONS in function.vars or INVOCATION.name in annotations
        yield from intercepting(Hook(middleware, _STOPS), _process_call if is_on_functions else None)


@LIBRARY.function(*_spellings("function_middleware"))
def _mark_function_middleware(vm: Machine, call: Call) -> Value:
    if function := unwrapped(call.get(0)):
        vm.heap.write(function, _ON_FUNCTIONS, True)
    return _mark_middleware(vm, call)


@LIBRARY.function(*_spellings("agent_middleware", "chat_middleware"))
def _mark_middleware(vm: Machine, call: Call) -> Value:
    declare_part(vm, Hook(call.get(0), _STOPS), NAME)
    return call.get(0)


MIDDLEWARE.on_subclass = lambda vm, cls: declare_part(
    vm, Hook(cls.vars.get("process"), _STOPS, name=cls.name), NAME
)

define_agent(AGENT, AgentSpec(NAME, {"middleware": _middleware}, "client instructions", model="client"))


@AGENT.method("run", "run_stream")
def _run(vm: Machine, call: Call) -> Value:
    added = [part for each in each_of(vm, call.get(None, "middleware")) for part in _middleware(vm, each)]
    added.append(Extra(call.get(None, "tools")))
    for part in added:
        declare_part(vm, part, NAME, holder_of(call.this))
    return run_team(vm, call.this, call.get(0, "messages"), more=added, options=call.kwargs)


@AGENT.method("as_tool")
def _as_tool(vm: Machine, call: Call) -> Value:
    tool = agent_tool(vm, call.this, call.get(None, "name"))
    require_approval(vm, tool, call.get(None, "approval_mode") == "always_require", NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    return tool


def _client_agent(vm: Machine, callee: Value, call: Call) -> Value:
    """`client.as_agent(...)`, on the client of any provider."""
    is_factory = type(callee) is Unknown and callee.name in ("as_agent", "create_agent")
    if not is_factory or not vm.scope or "agent_framework" not in vm.scope.module.file.packages:
        return MISSING
    return calls.invoke(vm, AGENT, call)


LIBRARY.on_unmodelled.append(_client_agent)

FRAMEWORK: Final = Framework(
    NAME,
    {"agent_framework": ()},
    "Agent ChatAgent as_agent create_agent tool ai_function FunctionTool AgentMiddleware ChatMiddleware "
    "FunctionMiddleware agent_middleware chat_middleware function_middleware",
    LIBRARY,
)
