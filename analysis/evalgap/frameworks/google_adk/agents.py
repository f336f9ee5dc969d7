"""ADK's agents, callbacks, plugins and runners."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.frameworks.google_adk.tools import BASE_TOOL, NAME, spellings, toolset_approvals
from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_name,
    attach,
    define_agent,
    handoffs,
    hooks,
    init_agent,
    intercepting,
    members,
    methods_of,
)
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.fakes import request, values_within
from evalgap.frameworks.kit.interceptors import ToolCall, ask, record, unless_answered
from evalgap.frameworks.kit.parts import Extra, Hook, Link, Step, declare_part
from evalgap.frameworks.kit.safeguards import declare_library_guard
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.frameworks.kit.tools import holder_of
from evalgap.interpreter.execution import handlers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Seq, Text, Value
from evalgap.interpreter.values.entities import Call, Class, Instance, class_attribute, is_a

LIBRARY: Final = Library(model_methods={"generate_content_async"})


BASE_AGENT: Final = LIBRARY.define(*spellings("BaseAgent", "ParallelAgent"))
AGENT: Final = LIBRARY.define(*spellings("LlmAgent", "Agent"), base=BASE_AGENT)
SEQUENCE: Final = LIBRARY.define(*spellings("SequentialAgent", "LoopAgent"), base=BASE_AGENT)
PLUGIN: Final = LIBRARY.define(*spellings("BasePlugin"))
RUNNER: Final = LIBRARY.define(*spellings("Runner", "InMemoryRunner", "App"), "vertexai:AdkApp")
PART: Final = LIBRARY.define("google.genai:Part")
PART.static("from_function_call")(request)

_ANSWERS: Final = r"^return (?!None$)"
"""A callback that returns anything before a step replaces the step."""
_CALLBACKS: Final = {
    **{f"before_{step}_callback": _ANSWERS for step in ("agent", "model", "tool", "run")},
    **{f"after_{step}_callback": None for step in ("agent", "model", "tool", "run")},
    **{f"on_{event}_callback": None for event in ("user_message", "event")},
    **{f"on_{step}_error_callback": None for step in ("agent", "model", "tool", "run")},
}


def _ask(vm: Machine, callback: Value, call: ToolCall, **more: Value) -> Value:
    """An agent's callbacks and a plugin's have different names for the same things."""
    tool = record(vm, BASE_TOOL, name=call.tool.name)
    return ask(vm, callback, tool=tool, **dict.fromkeys(("args", "tool_args"), call.arguments(vm)), **more)


def _before_tool(vm: Machine, callback: Value, call: ToolCall) -> Value:
    return unless_answered(vm, _ask(vm, callback, call), partial(call.proceed, vm))


def _after_tool(vm: Machine, callback: Value, call: ToolCall) -> Value:
    result = call.proceed(vm)
    return unless_answered(vm, _ask(vm, callback, call, tool_response=result, result=result), lambda: result)


def _on_tool_error(vm: Machine, callback: Value, call: ToolCall) -> Value:
    def handle(error: Value) -> Value:
        answer = vm.each(error, lambda case: _ask(vm, callback, call, error=case))
        return unless_answered(vm, answer, partial(vm.throw, error))

    return handlers.converting(vm, partial(call.proceed, vm), handle)


_AROUND: Final = {
    "before_tool_callback": _before_tool,
    "after_tool_callback": _after_tool,
    "on_tool_error_callback": _on_tool_error,
}
_HOOKS: Final = {
    key: hooks(
        refusal, always=key in ("before_agent_callback", "before_model_callback"), around=_AROUND.get(key)
    )
    for key, refusal in _CALLBACKS.items()
}
_CUSTOM_RUN: Final = ("_run_async_impl",)

define_agent(BASE_AGENT, AgentSpec(NAME, {"sub_agents": members, **_HOOKS}, "name", schema=None))
define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "sub_agents": handoffs(),
            "code_executor": lambda vm, each: [Extra(each)],
            "tools": toolset_approvals,
            **_HOOKS,
        },
        schema=None,
    ),
)


AGENT.getter("canonical_before_tool_callbacks")(
    lambda vm, this: vm.new_list(each_of(vm, this.vars.get("before_tool_callback")))
)


@BASE_AGENT.method("__init__")
def _init_base_agent(vm: Machine, call: Call) -> Value:
    init_agent(vm, call)
    steps = [Step(method, call.this.cls.name) for _, method in methods_of(vm, call.this, _CUSTOM_RUN)]
    attach(vm, call.this, steps, NAME)
    if is_a(call.this, SEQUENCE):
        names = filter(None, (agent_name(vm, each) for each in each_of(vm, call.get(None, "sub_agents"))))
        attach(vm, call.this, [Link(*pair) for pair in pairwise(names)], NAME)


def _declare_custom_agent(vm: Machine, cls: Class) -> None:
    for method in _CUSTOM_RUN:
        declare_part(vm, Step(cls.vars.get(method), cls.name), NAME)


def _declare_plugin(vm: Machine, cls: Class) -> None:
    for key, refusal in _CALLBACKS.items():
        declare_part(vm, Hook(class_attribute(cls, key), refusal, name=f"{cls.name}.{key}"), NAME)


BASE_AGENT.on_subclass, PLUGIN.on_subclass = _declare_custom_agent, _declare_plugin


@RUNNER.method("__init__")
def _init_runner(vm: Machine, call: Call) -> Value:
    app = vm.plain(call.get(None, "app"))
    own = {"agent": call.get(0, "agent", "root_agent", "node"), "plugins": call.get(None, "plugins")}
    keep_settings(vm, call.this, call.kwargs | (app.vars if is_a(app, RUNNER) else own))
    holder = holder_of(vm.plain(call.this.vars.get("agent")))
    for plugin in each_of(vm, call.this.vars.get("plugins")):
        declare_library_guard(vm, "plugins", plugin, holder)
        for key, method in methods_of(vm, plugin, _CALLBACKS):
            declare_part(vm, Hook(method, _CALLBACKS[key], name=f"{plugin.cls.name}.{key}"), NAME, holder)


@RUNNER.method("run", "run_async", "run_debug", "run_live", "stream_query", "async_stream_query")
def _run_through(vm: Machine, call: Call) -> Value:
    plugins = [
        part
        for plugin in each_of(vm, call.this.vars.get("plugins"))
        for key, method in methods_of(vm, plugin, _CALLBACKS)
        for part in intercepting(Hook(method), _AROUND.get(key))
    ]
    options = call.kwargs | {"user_messages": call.args[0]} if call.args else call.kwargs
    message = options.get("new_message", options.get("user_messages"))
    prompt = Text() if message is not None and _is_only_text(message) else None
    agent = call.this.vars.get("agent")
    return run_team(vm, agent, prompt, on_error=raised_or_reported(vm), more=plugins, options=options)


def _is_only_text(message: Value) -> bool:
    """A confirmation comes as a function's response, so text resumes nothing."""
    return all(
        "function_response" not in each.vars
        if isinstance(each, Instance)
        else each is None or isinstance(each, str | Text | Seq | tuple)
        for each in values_within([message])
    )


BASE_AGENT.method("run_async", "run_live")(
    lambda vm, call: run_team(vm, call.this, on_error=raised_or_reported(vm))
)
