"""LangChain: tools, chat models, messages and prebuilt agents."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    attach_to_tool,
    equip,
    intercepting,
    read_options,
    read_tool_options,
)
from evalgap.frameworks.kit.agents import (
    become_holder,
    is_fake,
    keep_settings,
    script,
    scripted_calls,
    settings_of,
    start_holding,
    start_run,
)
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Hook
from evalgap.frameworks.kit.schemas import schema_of
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.frameworks.kit.testing import CallStyle, Template, TestStyle
from evalgap.frameworks.kit.tool_calls import call_tool, run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    adopt,
    body_of,
    class_name,
    class_tool,
    declare_tools,
    decorator,
    function_tool,
    name_of,
    shown_name,
    tools_in,
)
from evalgap.frameworks.langchain.harness import HARNESS
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects, stores
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Many,
    Map,
    Text,
    Unknown,
    Value,
    contents_of,
    functions_in,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import Call, Class, External, Instance, LibraryClass, is_a, unwrapped

NAME: Final = "LangChain"
LIBRARY: Final = Library()


def spellings(*names: str) -> list[str]:
    return [
        f"{package}:{name}"
        for name in names
        for package in ("langchain_core", "langchain", "langchain_classic")
    ]


BASE_TOOL: Final = LIBRARY.define(*spellings("BaseTool"), base=MODEL)
FUNCTION_TOOL: Final = LIBRARY.define(*spellings("StructuredTool", "Tool"), base=BASE_TOOL)
TOOL_ERROR: Final = LIBRARY.define(*spellings("ToolException"))
MESSAGE: Final = LIBRARY.define(*spellings("BaseMessage"), base=MODEL, is_closed=True)
AI_MESSAGE: Final = LIBRARY.define(*spellings("AIMessage", "AIMessageChunk"), base=MESSAGE, is_closed=True)
TOOL_MESSAGE: Final = LIBRARY.define(*spellings("ToolMessage"), base=MESSAGE, is_closed=True)
LIBRARY.define(*spellings("HumanMessage"), base=MESSAGE, is_closed=True)
LIBRARY.define(*spellings("SystemMessage"), base=MESSAGE, is_closed=True)
CHAT_MODEL: Final = LIBRARY.define(*spellings("BaseChatModel"))
LIBRARY.define(*spellings("GenericFakeChatModel", "FakeMessagesListChatModel"), base=CHAT_MODEL)
BOUND_MODEL: Final = LibraryClass("RunnableBinding")
PIPED: Final = hidden("piped")
"""Marks a bound model that stands for a whole chain, whose other steps are not followed."""
LAMBDA: Final = LIBRARY.define(*spellings("RunnableLambda"))
LAMBDA_TOOL: Final = LibraryClass("RunnableTool")
AGENT: Final = LIBRARY.define(*spellings("AgentExecutor"))
RUNS: Final = ("invoke", "ainvoke", "stream", "astream", "astream_events", "batch", "abatch")

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools response_format skills permissions backend func coroutine name_or_callable runnable return_* "
    "parse_docstring error_on_invalid_docstring extras handle_*_error* agent early_stopping_method config "
    "input subgraphs durability print_mode output_keys transformers interrupt_after",
    callbacks="pre_model_hook post_model_hook callbacks",
)

class_tool(BASE_TOOL, NAME, "_run", "_arun")
_SYNC: Final = ("func", "_run", "coroutine", "_arun")


def _wrap(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    written = unwrapped(function)
    slot = "coroutine" if written and written.definition.is_coroutine else "func"
    return _from_function(vm, Call([], options.kwargs | {slot: function, "name": name}))


LIBRARY.function(*spellings("tool"))(decorator(_wrap, "name_or_callable"))


@FUNCTION_TOOL.static("from_function")
def _from_function(vm: Machine, call: Call) -> Value:
    this = vm.new_instance(FUNCTION_TOOL)
    _init_tool(vm, Call([], call.kwargs | {"func": call.get(0, "func")}, this))
    return this


@FUNCTION_TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function, coroutine = call.get(1, "func"), call.get(None, "coroutine")
    name = call.get(0, "name") or shown_name(vm, function or coroutine)
    keep_settings(vm, call.this, call.kwargs | {"name": name, "func": function, "coroutine": coroutine})
    halves = (vm.new_instance(FUNCTION_TOOL, name=name, func=each) for each in (function, coroutine) if each)
    declare_tools(vm, tuple(halves), NAME)
    if unwrapped(handler := call.get(None, "handle_tool_error")):
        attach_to_tool(vm, call.this, intercepting(Hook(handler), _explain_error), NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _explain_error(vm: Machine, handler: Value, call: ToolCall) -> Value:
    def on_error(error: Value) -> Value:
        return _explained(vm, handler, error) if handlers.catches(vm, TOOL_ERROR, error) else vm.throw(error)

    return handlers.converting(vm, partial(call.proceed, vm), on_error)


def _explained(vm: Machine, handler: Value, error: Value) -> Value:
    """What `handle_tool_error` makes of an exception."""
    if unwrapped(handler):
        return vm.each(error, partial(ask, vm, handler))
    return vm.lift(lambda words: words if handler is True else handler, objects.to_text(vm, error))


@FUNCTION_TOOL.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    return [Tool(name_of(vm, call.this.vars.get("name")), body_of(vm, call.this, _SYNC), call.this)]


def _invoke(order: tuple[str, ...], vm: Machine, call: Call) -> Value:
    this, body = call.this, body_of(vm, call.this, order) or Unknown(lost=True)
    given = vm.plain(call.get(0, "input", "tool_input"))
    is_tool_call = type(given) is Map and given.vars.get("type") == "tool_call"

    def run() -> Value:
        if isinstance(given, str | Text):
            return call_tool(vm, body, Call([given], {}))
        return run_tool(
            vm, body, given.vars.get("args") if is_tool_call else given, schema=schema_of(vm, this)
        )

    def on_error(error: Value) -> Value:
        if class_name(error) == "pydantic.ValidationError" and this.vars.get("handle_validation_error"):
            return Text()
        handler = objects.find_attribute(vm, this, "handle_tool_error")
        if (
            type(handler) is Unknown
            or not logic.truth(vm, handler)
            or not handlers.catches(vm, TOOL_ERROR, error)
        ):
            vm.throw(error)
        return _explained(vm, handler, error)

    result = handlers.converting(vm, run, on_error)
    if objects.find_attribute(vm, this, "response_format") != "content_and_artifact":
        return tool_message(vm, result, this.vars.get("name")) if is_tool_call else result
    content, artifact = (vm.lift(partial(_half_of, vm, index), result) for index in (0, 1))
    if not is_tool_call:
        return content
    message = tool_message(vm, content, this.vars.get("name"))
    stores.set_attribute(vm, message, "artifact", artifact)
    return message


def _half_of(vm: Machine, index: int, result: Value) -> Value:
    """The text of a handled error comes with no artifact."""
    return (result, None)[index] if isinstance(result, str | Text) else containers.get_item(vm, result, index)


BASE_TOOL.method("invoke", "run", "__call__")(partial(_invoke, _SYNC))
BASE_TOOL.method("ainvoke", "arun")(partial(_invoke, ("coroutine", "_arun", "func", "_run")))


@BASE_TOOL.method("batch", "abatch")
def _batch(vm: Machine, call: Call) -> Value:
    return batched(vm, call, lambda given: calls.call_method(vm, call.this, "invoke", [given]))


def batched(vm: Machine, call: Call, invoke: Callable[[Value], Value]) -> Value:
    """What a runnable's `batch` gives."""

    def one(given: Value) -> Value:
        run = partial(invoke, present(given))
        if call.get(None, "return_exceptions"):
            run = partial(handlers.converting, vm, run, lambda error: error)
        return Many(vm.fork([run, lambda: UNKNOWN])) if type(given) is Many else run()

    return vm.new_list([one(each) for each in containers.items_of(vm, call.get(0, "inputs"))])


def tool_message(vm: Machine, result: Value, name: Value) -> Value:
    if any(isinstance(each, Instance) and type(each.cls) is LibraryClass for each in vm.choices(result)):
        return result
    return calls.call(vm, TOOL_MESSAGE, [objects.to_text(vm, result)], {"name": name, "status": UNKNOWN})


@MESSAGE.method("__init__")
def _init_message(vm: Machine, call: Call) -> Value:
    usual: dict[str, Value] = dict.fromkeys(
        ("id", "name", "type", "text", "additional_kwargs", "response_metadata"), UNKNOWN
    )
    if is_a(call.this, AI_MESSAGE):
        usual |= {
            "tool_calls": vm.new_list(()),
            "usage_metadata": None,
            "invalid_tool_calls": vm.new_list(()),
        }
    if is_a(call.this, TOOL_MESSAGE):
        usual |= {"status": "success", "artifact": None, "tool_call_id": UNKNOWN}
    keep_settings(vm, call.this, usual | call.kwargs | {"content": call.get(0, "content", default="")})
    for request in containers.items_of(vm, call.kwargs.get("tool_calls") or ()):
        if type(request := present(request)) is Map:
            script(vm, request.vars.get("name"), request.vars.get("args"), call.this)


@LIBRARY.function(*spellings("ToolCall"))
def _tool_call(vm: Machine, call: Call) -> Value:
    return vm.new_dict(dict(call.kwargs))


@CHAT_MODEL.method("invoke", "ainvoke")
def _answer(vm: Machine, call: Call) -> Value:
    """The next answer of a fake model."""
    this = call.this
    if (generate := body_of(vm, this, ("_generate", "_agenerate"))) is not None:
        result = ask(vm, generate, call.get(0))
        first = containers.get_item(vm, objects.get_attribute(vm, result, "generations"), 0)
        return objects.get_attribute(vm, first, "message")
    answers = containers.items_of(vm, this.vars.get("responses", this.vars.get("messages", UNKNOWN)))
    used = this.vars.get("i", 0)
    if type(used) is not int or not answers or any(type(each) is Many for each in answers):
        return join([present(each) for each in answers] or [UNKNOWN])
    vm.heap.write(this, "i", used + 1)
    return answers[used % len(answers)]


def _bind_tools(vm: Machine, callee: Value, call: Call) -> Value:
    """`bind_tools` on a model of any provider."""
    if type(callee) is not Unknown or callee.name != "bind_tools":
        return MISSING
    declare_tools(vm, call.get(0, "tools"), NAME)
    return vm.new_instance(BOUND_MODEL, tools=call.get(0, "tools"))


@BOUND_MODEL.method(*RUNS)
def _ask_live_model(vm: Machine, call: Call) -> Value:
    return Unknown(run=start_run(vm, None, tools_in(vm, call.this.vars["tools"])))


@BOUND_MODEL.method("__or__", "__ror__")
def _pipe(vm: Machine, call: Call) -> Value:
    return vm.heap.new(Instance(BOUND_MODEL, call.this.vars | {PIPED: True}))


@BOUND_MODEL.method("with_fallbacks")
def _with_fallbacks(vm: Machine, call: Call) -> Value:
    return _pipe(vm, call) if functions_in([call.get(0, "fallbacks")], 3) else call.this


@BOUND_MODEL.method("with_retry", "with_config", "bind")
@CHAT_MODEL.method("bind_tools", "bind", "with_config", "with_retry")
@AGENT.method("with_config", "with_retry")
@BASE_TOOL.method("with_config", "with_retry")
def itself(vm: Machine, call: Call) -> Value:
    return call.this


@LAMBDA.method("invoke", "ainvoke", "__call__")
def _run_lambda(vm: Machine, call: Call) -> Value:
    return calls.finish(vm, calls.call(vm, call.this.vars.get("__wrapped__"), call.args[:1]))


@LAMBDA.method("as_tool")
def _lambda_as_tool(vm: Machine, call: Call) -> Value:
    tool = vm.new_instance(
        LAMBDA_TOOL, name=shown_name(vm, call.this, call.get(None, "name")), func=call.this
    )
    attach_to_tool(vm, tool, [Interceptor(call.this, _call_with_dict)], NAME)
    declare_tools(vm, tool, NAME)
    return tool


def _call_with_dict(vm: Machine, function: Value, call: ToolCall) -> Value:
    """A runnable takes a tool's arguments as one dict."""
    return ask(vm, function, call.arguments(vm))


function_tool(LAMBDA_TOOL, "func")
LAMBDA_TOOL.method("invoke", "ainvoke")(
    lambda vm, call: ask(vm, call.this.vars["func"], call.get(0, "input"))
)


@LAMBDA.method("__init__")
def _init_lambda(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "__wrapped__", call.get(0, "func"))


@AGENT.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "agent", NAME, call.get(None, "name"), settings_of(call, "model tools"))
    keep_settings(vm, call.this, call.kwargs | {"model": call.get(0, "model", "llm")})
    start_holding(vm, call.this, call.get(1, "tools", default=UNKNOWN if call.is_open else None), NAME)
    equip(vm, call.this)
    read_options(vm, call.this, call.kwargs, NAME)


@LIBRARY.function(*spellings("create_agent"), "langgraph:create_react_agent", "deepagents:create_deep_agent")
def _create_agent(vm: Machine, call: Call) -> Value:
    return calls.invoke(vm, AGENT, call)


@LIBRARY.function(*spellings("create_tool_calling_agent", "create_openai_tools_agent", "create_react_agent"))
def _agent_runnable(vm: Machine, call: Call) -> Value:
    declare_tools(vm, call.get(1, "tools"), NAME)
    return UNKNOWN


def _run_agent(unused_hook: str, vm: Machine, call: Call) -> Value:
    # What is patched into the base class answers for every model.
    patched = vm.patched.vars.get((CHAT_MODEL, "invoke"), MISSING)
    model, planned = vm.plain(call.this.vars.get("model") if patched is MISSING else patched), []
    if is_fake(model):
        if is_a(model, CHAT_MODEL) and type(model.cls) is Class:
            vm.maybe(lambda: _answer(vm, Call([UNKNOWN], {}, model)))
        history = [each for part in contents_of(call.get(0)) for each in contents_of(part)]
        planned = [
            each for each in scripted_calls(vm) if not any(each.origin is message for message in history)
        ]
    # Only a command or `None` resumes a run. A step of a resumed graph may give its agent the same state.
    is_new_input = type(vm.plain(call.get(0, "input"))) is Map and not vm.inside_unit
    return run_team(
        vm,
        call.this,
        Text() if is_new_input else call.get(0),
        planned=planned,
        model=model,
        on_error=raised_or_reported(vm),
        skipped=lambda hook: f".{unused_hook}" in str(hook.name),
        options=call.kwargs,
    )


for _run in (*RUNS, "run", "arun"):
    AGENT.method(_run)(partial(_run_agent, "wrap_" if _run.startswith("a") else "awrap_"))


def _on_class(vm: Machine, cls: Class) -> None:
    """A subclass of a third party's tool."""
    bases = [base.name for base in cls.mro if type(base) is External]
    if (
        BASE_TOOL not in cls.mro
        and any(base.startswith("langchain") for base in bases)
        and "_run" in cls.vars
    ):
        adopt(vm, cls, BASE_TOOL)


LIBRARY.on_unmodelled.append(_bind_tools)
LIBRARY.on_class.append(_on_class)

_MESSAGE: Final = Template("HumanMessage(TEXT)", ("from langchain_core.messages import HumanMessage",))
_STATE: Final = Template('{"messages": [HumanMessage(TEXT)]}', _MESSAGE.imports)
_HOOKS: Final = "before_agent before_model after_model after_agent wrap_model_call wrap_tool_call"
TEST_STYLE: Final = TestStyle(
    call_styles=(
        CallStyle("invoke", "ainvoke", as_mapping=True),
        CallStyle("func", "coroutine"),
        *(CallStyle(each, f"a{each}", decorator=each, by_position=True) for each in _HOOKS.split()),
    ),
    lends_tools=True,
    run_agent=Template(
        'AGENT.invoke({"messages": [("user", REQUEST)]}, {"configurable": {"thread_id": "eval"}})'
    ),
    answer='RESULT["messages"][-1].content',
    harness=HARNESS,
    tool_bodies={"tool": "func"},
    tool_methods=("_run", "_arun"),
    examples={
        **dict.fromkeys(("AnyMessage", "BaseMessage", "HumanMessage"), _MESSAGE),
        **dict.fromkeys(("MessagesState", "AgentState"), _STATE),
        "RemainingSteps": Template("25"),
        "IsLastStep": Template("False"),
    },
    tool_call_message=Template(
        'AIMessage("", tool_calls=CALLS)', ("from langchain_core.messages import AIMessage",)
    ),
    pure_modules=tuple(f"langchain_core.{each}" for each in ("messages", "prompts", "documents")),
    model_class=CHAT_MODEL,
)
FRAMEWORK: Final = Framework(
    NAME,
    {
        "langchain": (),
        "langchain_core": (),
        "langchain_classic": (),
        "langchain_community": (),
        "deepagents": (),
    },
    "tool Tool BaseTool StructuredTool from_function bind_tools AgentExecutor create_agent create_deep_agent "
    "create_react_agent create_tool_calling_agent create_openai_tools_agent as_tool",
    LIBRARY,
    supplied_tools=r".*(todos?|skills?)(_|$)|(ls|glob|grep|task|execute|delete|(read|write|edit)_file)$",
    handoff_tools={"task": "subagent_type"},
    tool_sources=("toolkit", "get_tools", "load_tools"),
    test_style=TEST_STYLE,
)
