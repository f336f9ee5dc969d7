"""Pydantic AI's capabilities: the hooks and tools that they add to an agent."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import class_hooks, intercepting, methods_of
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import Around, ToolCall, ask
from evalgap.frameworks.kit.parts import Extra, Hook, Part, UnknownOption, declare_part
from evalgap.frameworks.kit.tools import class_name, decorator
from evalgap.frameworks.pydantic_ai import NAME, TOOLSET, WRAPPER, call_part, definition_of
from evalgap.interpreter.execution import calls, handlers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value, hidden
from evalgap.interpreter.values.entities import Call, Class, External, Instance, LibraryClass, Native, is_a

LIBRARY: Final = Library()
CAPABILITY: Final = LIBRARY.define("pydantic_ai:AbstractCapability")
HOOKS: Final = LIBRARY.define("pydantic_ai:Hooks")
REGISTRATION: Final = LibraryClass("HookRegistration")
_ANSWERS: Final = hidden("answers deferred calls")
_ADDED: Final = hidden("hooks")

_STAGES: Final = (
    "run",
    "node_run",
    "model_request",
    "tool_validate",
    "tool_execute",
    "output_validate",
    "output_process",
)
_METHODS: Final = (
    *(
        form.format(stage)
        for stage in _STAGES
        for form in ("before_{}", "after_{}", "wrap_{}", "on_{}_error")
    ),
    *("prepare_tools", "prepare_output_tools", "prepare_model_request", "process_history", "compact_history"),
    *("on_activate", "on_deactivate", "on_event", "wrap_run_event_stream", "handle_deferred_tool_calls"),
)
_BY_SHORT_NAME: Final = {
    name.removeprefix("wrap_").removeprefix("on_").removeprefix("handle_"): name for name in _METHODS
}
"""The methods, by the names that `Hooks` has for them."""
FOR_THE_MODEL: Final = ("ModelRetry", "ToolFailed", "ApprovalRequired", "CallDeferred")
"""The exceptions that do not end a run."""
_ALWAYS: Final = ("before_run", "before_model_request")


def _ask(vm: Machine, function: Value, call: ToolCall, **more: Value) -> Value:
    about = {"call": call_part(vm, call), "tool_def": definition_of(vm, call), "args": call.arguments(vm)}
    return ask(vm, function, call.injected["RunContext"], **about, **more)


def _before(vm: Machine, function: Value, call: ToolCall) -> Value:
    return call.proceed(vm, _ask(vm, function, call))


def _after(vm: Machine, function: Value, call: ToolCall) -> Value:
    return _ask(vm, function, call, result=call.proceed(vm))


def _wrap(vm: Machine, function: Value, call: ToolCall) -> Value:
    return _ask(vm, function, call, handler=call.handler(lambda inner: call.proceed(vm, inner.get(0))))


def _on_error(vm: Machine, function: Value, call: ToolCall) -> Value:
    def handle(error: Value) -> Value:
        if class_name(vm.plain(error)).endswith(FOR_THE_MODEL):
            vm.throw(error)
        return vm.each(error, lambda case: _ask(vm, function, call, error=case))

    return handlers.converting(vm, partial(call.proceed, vm), handle)


_AROUND: Final[dict[str, Around]] = {
    "before_tool_validate": _before,
    "after_tool_validate": _before,
    "before_tool_execute": _before,
    "after_tool_execute": _after,
    "wrap_tool_execute": _wrap,
    "on_tool_execute_error": _on_error,
}


def _hook(method: str, function: Value, name: Value = None, tools: Value = None) -> list[Part]:
    hook = Hook(function, always=method in _ALWAYS, name=name, is_opening=method == "before_run")
    return intercepting(hook, _AROUND.get(method), tools)


def _add(vm: Machine, hooks: Instance, short_name: str, function: Value, tools: Value = None) -> Value:
    if short_name == "deferred_tool_calls":
        vm.heap.write(hooks, _ANSWERS, True)
    names = None if tools is None else frozenset(each_of(vm, tools))
    for part in _hook(_BY_SHORT_NAME.get(short_name, short_name), function, None, names):
        declare_part(vm, part, NAME)
        vm.heap.write(hooks, _ADDED, (*each_of(vm, hooks.vars.get(_ADDED)), part))
    return function


@HOOKS.method("__init__")
def _init_hooks(vm: Machine, call: Call) -> Value:
    for short_name, function in call.kwargs.items():
        _add(vm, call.this, short_name, function)


HOOKS.getter("on")(lambda vm, this: vm.new_instance(REGISTRATION, hooks=this))


@REGISTRATION.method("__getattr__")
def _registrar(vm: Machine, call: Call) -> Value:
    def register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
        if type(function) in (Class, External):
            # The types of event that it is for.
            return Native(decorator(register))
        return _add(vm, call.this.vars["hooks"], call.get(0), function, options.get(None, "tools"))

    return Native(decorator(register))


class_hooks(CAPABILITY, NAME, dict.fromkeys(_METHODS))
LIBRARY.function("pydantic_ai.capabilities:Toolset")(lambda vm, call: call.get(0, "toolset"))
LIBRARY.function("pydantic_ai:PrefixTools")(lambda vm, call: calls.invoke(vm, WRAPPER, call))


def capability_parts(vm: Machine, capability: Value) -> Iterator[Part]:
    if is_a(capability, TOOLSET):
        yield Extra(capability)
    elif is_a(capability, HOOKS):
        yield from each_of(vm, capability.vars.get(_ADDED))
    elif is_a(capability, CAPABILITY):
        for name, method in methods_of(vm, capability, _METHODS):
            yield from _hook(name, method, f"{capability.cls.name}.{name}")
        for _, method in methods_of(vm, capability, ["get_toolset"]):
            yield Extra(ask(vm, method))
        for name, method in methods_of(vm, capability, ["get_wrapper_toolset", "for_run"]):
            yield UnknownOption(name, method)
    elif type(capability) is not Instance:
        yield from (Hook(capability), UnknownOption("capabilities", capability))
    elif class_name(capability).endswith("CombinedCapability"):
        inner = capability.vars.get("capabilities") or next(iter(capability.vars.get("args", ())), None)
        yield from (part for each in each_of(vm, inner) for part in capability_parts(vm, each))


def answers_deferred_calls(vm: Machine, capability: Value) -> bool:
    """Whether it may approve a call itself, so that the run does not pause."""
    has_hook = is_a(capability, HOOKS) and _ANSWERS in capability.vars
    return has_hook or any(methods_of(vm, capability, ["handle_deferred_tool_calls"]))


FRAMEWORK: Final = Framework(NAME, {"pydantic_ai": ()}, "Hooks AbstractCapability on", LIBRARY)
