"""LangGraph's prebuilt `ToolNode`, and the router that leads to it."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import become_holder, held_tools, keep_settings, start_holding, start_run
from evalgap.frameworks.kit.interceptors import ask
from evalgap.frameworks.kit.parts import Hook, declare_part
from evalgap.frameworks.kit.schemas import schema_of
from evalgap.frameworks.kit.tool_calls import find_tool, run_tool
from evalgap.frameworks.kit.tools import LISTS_TOOLS, Tool, by_name
from evalgap.frameworks.kit.walks import END
from evalgap.frameworks.langchain import TOOL_MESSAGE, tool_message
from evalgap.frameworks.langgraph.steps import (
    BUBBLES_UP,
    COMMAND,
    NAME,
    RUNNING,
    UNKNOWN_OPTIONS,
    note_unknown_options,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    functions_in,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native, is_a, unwrapped

LIBRARY: Final = Library()
TOOL_NODE: Final = LIBRARY.define("langgraph:ToolNode")
TOOL_REQUEST: Final = LibraryClass("ToolCallRequest")
TOOL_RUNTIME: Final = LibraryClass("ToolRuntime")
_WRAPPERS: Final = ("wrap_tool_call", "awrap_tool_call")
_OPTIONS: Final = f"tools name tags handle_tool_errors messages_key {' '.join(_WRAPPERS)}"


@TOOL_NODE.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    holder = become_holder(vm, call.this, "toolset", NAME)
    keep_settings(vm, call.this, {"name": "tools", "messages_key": "messages"} | call.kwargs)
    start_holding(vm, call.this, call.get(0, "tools"), NAME)
    for key in _WRAPPERS:
        declare_part(vm, Hook(call.get(None, key), r"^return ToolMessage\("), NAME, holder)
    note_unknown_options(vm, call.this, call, _OPTIONS)


TOOL_NODE.method(LISTS_TOOLS)(lambda vm, call: held_tools(vm, call.this))
TOOL_NODE.method("with_config", "with_retry")(lambda vm, call: call.this)
TOOL_NODE.getter("tools_by_name")(lambda vm, this: by_name(vm, held_tools(vm, this)))
TOOL_REQUEST.method("override")(
    lambda vm, call: vm.new_instance(TOOL_REQUEST, **call.this.vars | call.kwargs)
)


@TOOL_NODE.method("with_fallbacks")
def _with_fallbacks(vm: Machine, call: Call) -> Value:
    fallback = containers.get_item(vm, call.get(0, "fallbacks"), 0)
    return vm.heap.new(Instance(TOOL_NODE, call.this.vars | {"fallback": fallback}))


def _requests(vm: Machine, state: Value, key: Value) -> Value:
    def of(state: Value) -> Value:
        last = containers.get_item(
            vm, state if type(state) is Seq else containers.get_item(vm, state, key), -1
        )
        return vm.lift(partial(_calls_in, vm, state), last)

    return vm.lift(of, state)


def _calls_in(vm: Machine, state: Value, message: Value) -> Value:
    if type(state) is Seq and getattr(message, "vars", {}).get("type") == "tool_call":
        return state
    found = objects.find_attribute(vm, message, "tool_calls")
    return () if found is MISSING else found


@TOOL_NODE.method("invoke", "ainvoke")
def _run(vm: Machine, call: Call) -> Value:
    this, state = call.this, call.get(0, "input")
    if UNKNOWN_OPTIONS in this.vars:
        vm.doubt("this tool node has an option whose effect is not known", functions=functions_in([this]))

    def fall_back(error: Value) -> Value:
        if "fallback" not in this.vars or handlers.catches(vm, BUBBLES_UP, error):
            vm.throw(error)
        given = vm.new_dict(dict(containers.pairs_of(vm, state)) | {"error": error})
        return ask(vm, this.vars["fallback"], given)

    return handlers.converting(vm, partial(_answer_all, vm, this, state), fall_back)


def _answer_all(vm: Machine, this: Instance, state: Value) -> Value:
    key, tools = this.vars.get("messages_key", "messages"), held_tools(vm, this)
    messages, commands = vm.new_list(()), vm.new_list(())
    wrapper = next((this.vars[each] for each in _WRAPPERS if this.vars.get(each)), None)

    def execute(vm: Machine, call: Call) -> Value:
        return _answer(vm, this, tools, objects.get_attribute(vm, call.get(0), "tool_call"), state)

    def answer(request: Value) -> None:
        given = vm.new_instance(TOOL_REQUEST, tool_call=request, state=state)
        result = calls.finish(vm, calls.call(vm, wrapper or Native(execute), [given, Native(execute)]))
        is_command = any(is_a(each, COMMAND) for each in vm.choices(result))
        containers.extend(vm, commands if is_command else messages, [result])

    for request in containers.items_of(vm, _requests(vm, state, key)):
        if type(request) is Many:
            vm.maybe(partial(vm.each, request.value, answer))
        else:
            vm.each(request, answer)
    output = messages if type(vm.plain(state)) is Seq else vm.new_dict({key: messages})
    return vm.new_list([*commands.items, output]) if commands.items else output


def _answer(vm: Machine, this: Instance, tools: list[Tool], request: Value, state: Value) -> Value:
    name = vm.plain(containers.get_item(vm, request, "name"))
    if type(name) is Unknown:
        if name.lost and not name.run and vm.stack:
            vm.doubt("which tool this node is asked to run could not be worked out", names=vm.stack[0].words)
        # A model chose it, so the run is evidence only of what the eval then expects.
        return Unknown(run=name.run or start_run(vm, None, tools))
    if not ((tool := find_tool(vm, tools, name)) and tool.target):
        return UNKNOWN
    running = vm.note(RUNNING)
    runtime = vm.new_instance(TOOL_RUNTIME, **running[-1].runtime.vars if running else {}, state=state)
    arguments = containers.get_item(vm, request, "args")

    def run() -> Value:
        result = run_tool(
            vm, tool.target, arguments, {"ToolRuntime": runtime}, schema=schema_of(vm, tool.value)
        )
        return vm.each(result, lambda each: tool_message(vm, each, name))

    def report(error: Value) -> Value:
        content = _error_text(vm, vm.plain(this.vars.get("handle_tool_errors", MISSING)), error)
        return vm.each(
            content, lambda each: calls.call(vm, TOOL_MESSAGE, [each], {"name": name, "status": "error"})
        )

    message = handlers.converting(vm, run, report)
    for each in vm.choices(message):
        if is_a(each, TOOL_MESSAGE) and type(request := vm.plain(request)) is Map:
            vm.heap.write(each, "tool_call_id", present(request.vars.get("id", UNKNOWN)))
    return message


def _error_text(vm: Machine, setting: Value, error: Value) -> Value:
    """What the model is told of a tool's exception, unless the setting lets it out of the node."""
    if setting is False or handlers.catches(vm, BUBBLES_UP, error):
        vm.throw(error)
    if isinstance(setting, str | Text):
        return vm.lift(lambda _: setting, error)
    if unwrapped(setting):
        return calls.call(vm, setting, [error])

    def worded() -> Value:
        return vm.lift(lambda each: text.concat(["Error: ", Many(each)]), objects.to_text(vm, error))

    # By default, releases before 1.0 report the exception and later ones raise it.
    is_open = setting is MISSING or type(setting) is Unknown
    verdict = setting is True or (None if is_open else handlers.catches(vm, setting, error))
    return logic.decide(vm, UNKNOWN if verdict is None else verdict, worded, lambda: vm.throw(error))


@LIBRARY.function("langgraph:tools_condition")
def _tools_condition(vm: Machine, call: Call) -> Value:
    requests = _requests(vm, call.get(0, "state"), call.get(1, "messages_key", default="messages"))
    return logic.decide(vm, requests, lambda: "tools", lambda: END)
