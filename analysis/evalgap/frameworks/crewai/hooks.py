"""CrewAI's global hooks, which apply to every agent once their module is loaded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.frameworks.crewai.tools import NAME, public_name
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.facts import LiveFact, declare_unit
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, record
from evalgap.frameworks.kit.parts import Hook, Part, declare_part, unit_kind
from evalgap.frameworks.kit.tools import decorator
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter import logic
from evalgap.interpreter.execution import handlers
from evalgap.interpreter.execution.modules import find_module
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import Call, LibraryClass, Partial, unwrapped

LIBRARY: Final = Library()
CONTEXT: Final = LibraryClass("ToolCallHookContext")
MOMENTS: Final = ("before_tool_call", "after_tool_call", "before_llm_call", "after_llm_call")
_BY_POINT: Final = {"pre_tool_call": "before_tool_call", "post_tool_call": "after_tool_call"}
_BLOCKS: Final = r"^return False$"
_ANY_HOOK: Final = hidden("global hook")
"""A name that each has, so that a run can doubt those in modules which it was not seen to load."""


@dataclass(frozen=True, slots=True, eq=False)
class GlobalHook(LiveFact):
    """A fact of the module or the eval that registers it."""

    hook: Hook
    moment: str
    tools: frozenset[str | None] | None
    is_for_some_agents: bool


def _register(moment: str, vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if written := unwrapped(function):
        is_unbound = written is function and written.definition.positional[:1] == ["self"]
        hook = Hook(Partial(function, (UNKNOWN,)) if is_unbound else function, _BLOCKS)
        declare_part(vm, hook, NAME)
        if kind := unit_kind(vm, hook):
            declare_unit(vm, function, kind, _ANY_HOOK, NAME, rank=-9)
        names = [public_name(each) for each in each_of(vm, options.get(None, "tools")) if type(each) is str]
        vm.facts.append(GlobalHook(hook, moment, frozenset(names) or None, bool(options.get(None, "agents"))))
    return function


for _moment in MOMENTS:
    LIBRARY.function(f"crewai:{_moment}", f"crewai:register_{_moment}_hook")(
        decorator(partial(_register, _moment))
    )


@LIBRARY.function("crewai.hooks:on", "crewai.hooks:register_hook")
def _at_point(vm: Machine, call: Call) -> Value:
    point = call.get(0, "point")
    name = str(getattr(point, "last", point)).lower()
    return decorator(partial(_register, _BY_POINT.get(name, name)))(vm, Call(call.args[1:], call.kwargs))


def _load_imported_hooks(vm: Machine) -> None:
    """An import is followed on first use, and that of a module of hooks may have none."""
    for file in [each.file for each in vm.loaded.values()]:
        vm.dependencies.add(Dependency(ReadKind.TEXT, file.path))
        for each in file.imports:
            for name in (each.module, f"{each.module}.{each.name}".strip(".")):
                path = getattr(find_module(vm, name, file.path, each.level), "path", "")
                if path in vm.codebase and "crewai.hooks" in vm.codebase.file(path).text:
                    vm.modules.load(vm, path)


def global_parts(vm: Machine, is_scripted: bool) -> Iterator[Part]:
    if is_scripted:
        _load_imported_hooks(vm)
    modules = [each for each in vm.loaded.values() if "crewai" in each.file.packages]
    vm.dependencies.update(Dependency(ReadKind.TEXT, each.file.path) for each in modules)
    facts = [*(fact for each in modules for fact in each.facts), *vm.facts]
    registered = list(dict.fromkeys(each for each in facts if type(each) is GlobalHook))
    if is_scripted and not registered:
        vm.doubt(
            "a crew runs here, and whether this hook is registered is not known", names=frozenset([_ANY_HOOK])
        )
    for each in registered:
        yield each.hook
        if each.moment in _AROUND and not each.is_for_some_agents:
            yield Interceptor(each.hook.function, _AROUND[each.moment], each.tools)


def _before(vm: Machine, function: Value, call: ToolCall) -> Value:
    context = record(vm, CONTEXT, tool_name=call.tool.name, tool_input=call.arguments(vm))
    blocked = f"Tool execution blocked by hook. Tool: {call.tool.name}"
    go_on = partial(call.proceed, vm, context.vars["tool_input"])
    answer = handlers.converting(
        vm, partial(ask, vm, function, context), lambda error: vm.lift(lambda _: False, error)
    )
    return vm.each(
        answer, lambda case: logic.decide(vm, logic.identical(case, False), lambda: blocked, go_on)
    )


def _after(vm: Machine, function: Value, call: ToolCall) -> Value:
    result = call.proceed(vm)
    context = record(vm, CONTEXT, tool_name=call.tool.name, tool_input=call.arguments(vm), tool_result=result)
    return vm.each(ask(vm, function, context), lambda case: result if case is None else case)


_AROUND: Final = {"before_tool_call": _before, "after_tool_call": _after}
