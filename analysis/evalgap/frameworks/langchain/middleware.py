"""LangChain's middleware and approval steps, and the sub-agents of deepagents."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    Reader,
    class_hooks,
    define_agent,
    intercepting,
    methods_of,
)
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import (
    Interceptor,
    ToolCall,
    ask,
    limit_on_calls,
    pausing_if,
    record,
)
from evalgap.frameworks.kit.parts import (
    Approval,
    Extra,
    Handoff,
    Hook,
    Part,
    Step,
    declare_part,
)
from evalgap.frameworks.kit.testing import CallStyle, Template, TestStyle
from evalgap.frameworks.kit.tools import (
    adopt,
    class_name,
    decorator,
    name_of,
    tool_for,
    tools_in,
)
from evalgap.frameworks.langchain import AGENT, NAME, tool_message
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Map, Unknown, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    is_a,
    unwrapped,
)

LIBRARY: Final = Library()
MIDDLEWARE: Final = LIBRARY.define("langchain:AgentMiddleware")
REVIEW: Final = LIBRARY.define("langchain:HumanInTheLoopMiddleware", base=MIDDLEWARE)
PROMPT: Final = LibraryClass("DynamicPrompt", MIDDLEWARE)
_HOOK: Final = hidden("hook")
REQUEST: Final = LibraryClass("ToolCallRequest")

_JUMPS: Final = "jump_to"
_HOOKS: Final = {
    "before_agent": _JUMPS,
    "before_model": _JUMPS,
    "after_model": _JUMPS,
    "after_agent": _JUMPS,
    "wrap_model_call": r"^return (AIMessage|ModelResponse)\(",
    "wrap_tool_call": r"^return ToolMessage\(",
}
"""With each, how it refuses to go on."""
_METHODS: Final = {f"{prefix}{hook}": refusal for hook, refusal in _HOOKS.items() for prefix in ("", "a")}


def _from_function(hook: str, vm: Machine, function: Value, name: Value, options: Call) -> Value:
    written = unwrapped(function)
    method = f"a{hook}" if written and written.definition.is_coroutine else hook
    fields = {
        method: function,
        "name": tool_for(vm, function, name).name,
        "tools": options.get(None, "tools"),
    }
    declare_part(vm, Hook(function, _HOOKS[hook]), NAME)
    return vm.heap.new(Instance(MIDDLEWARE, fields))


for _hook in _HOOKS:
    LIBRARY.function(f"langchain.agents:{_hook}")(decorator(partial(_from_function, _hook), "name"))


def _dynamic_prompt(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    hook = _from_function("wrap_model_call", vm, function, name, options)
    is_sync = "wrap_model_call" in hook.vars
    return vm.heap.new(Instance(PROMPT, {_HOOK: hook, "name": hook.vars["name"]})) if is_sync else hook


@PROMPT.method("wrap_model_call", "awrap_model_call")
def _prompt_model_call(vm: Machine, call: Call) -> Value:
    """Its function takes the request alone, and the handler gets what that returns as the prompt."""
    request, function = call.get(0, "request"), call.this.vars[_HOOK].vars["wrap_model_call"]
    prompt = ask(vm, function, request)
    changed = Instance(
        External("langchain.agents.middleware.ModelRequest"), {"system_prompt": prompt}, is_open=True
    )
    return ask(vm, call.get(1, "handler"), vm.heap.new(changed))


LIBRARY.function("langchain.agents:dynamic_prompt")(decorator(_dynamic_prompt))


@LIBRARY.on_class.append
def _on_class(vm: Machine, cls: Class) -> None:
    """A subclass of a ready-made middleware, or of a third party's."""
    has_ready_base = any(type(base) is External and base.last.endswith("Middleware") for base in cls.mro)
    if has_ready_base and MIDDLEWARE not in cls.mro and not _METHODS.keys().isdisjoint(cls.vars):
        adopt(vm, cls, MIDDLEWARE)


class_hooks(MIDDLEWARE, NAME, _METHODS)
REVIEW.method("__init__")(
    lambda vm, call: keep_settings(vm, call.this, {"interrupt_on": call.get(0, "interrupt_on")})
)


def _approvals(vm: Machine, settings: Value) -> Iterator[Part]:
    for name, setting in containers.pairs_of(vm, settings):
        if type(name) is str and logic.truth(vm, present(setting)) is not False:
            when = present(setting).vars.get("when") if isinstance(present(setting), Map | Instance) else None
            yield Approval(name, is_certain=when is None)
            if when is not None:
                yield Step(when, None, name, (("True", "a person's approval"), ("False", name)))
                yield Interceptor(when, pausing_if(_is_reviewed), frozenset([name]))


def _request(vm: Machine, call: ToolCall) -> Value:
    tool_call = vm.new_dict({"name": call.tool.name, "args": call.arguments(vm), "id": UNKNOWN})
    return record(vm, REQUEST, tool_call=tool_call, tool=record(vm, REQUEST, name=call.tool.name))


@REQUEST.method("override")
def _override(vm: Machine, call: Call) -> Value:
    return record(vm, REQUEST, **call.this.vars | call.kwargs)


def _is_reviewed(vm: Machine, when: Value, call: ToolCall) -> Value:
    return ask(vm, when, _request(vm, call))


def _wrap_tool_call(vm: Machine, function: Value, call: ToolCall) -> Value:
    def go_on(inner: Call) -> Value:
        arguments = containers.get_item(
            vm, objects.get_attribute(vm, inner.get(0, "request"), "tool_call"), "args"
        )
        return tool_message(vm, call.proceed(vm, arguments), call.tool.name)

    message = ask(vm, function, _request(vm, call), call.handler(go_on))
    return vm.lift(
        lambda each: each.vars.get("content", each) if isinstance(each, Instance) else each, message
    )


def _middleware(vm: Machine, middleware: Value) -> Iterator[Part]:
    if class_name(middleware).endswith(".ShellToolMiddleware"):
        yield Extra("shell")
    if class_name(middleware).endswith(".SubAgentMiddleware"):
        yield from (
            part for each in each_of(vm, middleware.vars.get("subagents")) for part in _sub_agent(vm, each)
        )
    if class_name(middleware).endswith(".LLMToolEmulator"):
        names = [tool.name for tool in tools_in(vm, middleware.vars.get("tools"))]
        yield Interceptor(None, lambda *_: UNKNOWN, frozenset(names) or None)
    if class_name(middleware).endswith((".ToolCallLimitMiddleware", ".ModelCallLimitMiddleware")):
        for key in ("run_limit", "thread_limit"):
            yield from limit_on_calls(middleware.vars.get(key), key, middleware.vars.get("tool_name"))
    if not is_a(middleware, MIDDLEWARE):
        return
    middleware = middleware.vars.get(_HOOK, middleware)
    own = {name: middleware.vars[name] for name in _METHODS if name in middleware.vars}
    for name, function in (*own.items(), *methods_of(vm, middleware, _METHODS)):
        label = None if name in own else f"{middleware.cls.name}.{name}"
        hook = Hook(function, _METHODS[name], name in ("before_agent", "before_model"), label)
        yield from intercepting(hook, _wrap_tool_call if name.endswith("wrap_tool_call") else None)
    tools = objects.find_attribute(vm, middleware, "tools")
    if tools is not MISSING and type(tools) is not Unknown:
        yield Extra(tools)
    yield from _approvals(vm, middleware.vars.get("interrupt_on"))


def _sub_agent(vm: Machine, spec: Value) -> Iterator[Part]:
    state = spec.vars if isinstance(spec, Map | Instance) else {}
    if name := name_of(vm, state.get("name")):
        yield Handoff(name, state.get("runnable"))
    yield Extra(state.get("tools"))
    yield from _approvals(vm, state.get("interrupt_on"))
    for middleware in containers.items_of(vm, state.get("middleware") or ()):
        # It intercepts no call that the main agent makes.
        yield from (each for each in _middleware(vm, present(middleware)) if type(each) is not Interceptor)


_PARTS: Final[dict[str, Reader]] = {
    "middleware": _middleware,
    "subagents": _sub_agent,
    "interrupt_on": _approvals,
    "interrupt_before": lambda vm, step: [Approval(step)] if type(step) is str else [],
}
define_agent(AGENT, AgentSpec(NAME, _PARTS))

FRAMEWORK: Final = Framework(
    NAME,
    dict.fromkeys(
        ["langchain", "langchain_anthropic", "langchain_aws", "langchain_openai", "deepagents"], ()
    ),
    f"AgentMiddleware dynamic_prompt {' '.join(_HOOKS)}",
    LIBRARY,
    guardrail_makers=tuple(_HOOKS),
    test_style=TestStyle(
        (
            CallStyle(
                "wrap_model_call",
                decorator="dynamic_prompt",
                by_position=True,
                then="lambda request: request.system_prompt",
            ),
        ),
        examples={
            "langchain:ModelRequest": Template(
                "ModelRequest(model=MagicMock(), messages=[], tools=[], state={'messages': []},"
                " runtime=MagicMock())",
                (
                    "from langchain.agents.middleware import ModelRequest",
                    "from unittest.mock import MagicMock",
                ),
            )
        },
        copiers=("ModelRequest.override",),
    ),
)
