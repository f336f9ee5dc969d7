"""Interceptors: what a framework puts between a model's call of a tool and the tool's own function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, TypeAlias

from evalgap.frameworks.kit.tool_calls import loads_if_text, run_tool
from evalgap.frameworks.kit.tools import Tool
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import UNKNOWN, Value, functions_in
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native

Around: TypeAlias = "Callable[[Machine, Value, ToolCall], Value]"
"""Given the repository's function and a call, gives the call's result, with or without letting it proceed."""
_COUNTED: Final = Note(Counter[object])


@dataclass(frozen=True, slots=True)
class Interceptor:
    function: Value
    around: Around
    tools: frozenset[str | None] | None = None
    """The names of the tools that it applies to. None for all."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call on its way to a tool."""

    tool: Tool
    given: Value
    """The arguments: a dict, or its JSON."""
    ahead: Sequence[Interceptor] = ()
    """Those that it has yet to pass, outermost first."""
    injected: Mapping[str, Value] = field(default_factory=dict)
    schema: Value = None
    """What the framework validates the arguments against, if it does."""
    is_resumed: bool = False
    """Whether its run carries on from a pause for approval."""

    def arguments(self, vm: Machine) -> Value:
        return loads_if_text(vm, self.given)

    def proceed(self, vm: Machine, arguments: Value = None) -> Value:
        """Goes on towards the tool, with other arguments if some are given."""
        given = self.given if arguments is None else arguments
        for position, each in enumerate(self.ahead, 1):
            if each.tools is None or self.tool.name in each.tools:
                return each.around(vm, each.function, replace(self, given=given, ahead=self.ahead[position:]))
        if self.tool.target is None:
            return UNKNOWN
        return run_tool(vm, self.tool.target, given, self.injected, self.schema)

    def handler(self, go_on: Callable[[Call], Value]) -> Native:
        """The function that a wrapping hook calls to proceed. Whoever holds it can run the tool."""
        return Native(lambda vm, call: go_on(call), self.tool.target)


def ask(vm: Machine, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """Calls a hook, whether or not it is a coroutine function."""
    return calls.finish(vm, calls.call(vm, function, args, kwargs))


def record(vm: Machine, cls: LibraryClass, /, **known: Value) -> Instance:
    """An object that a framework hands to a hook, of which only these attributes are known."""
    return vm.heap.new(Instance(cls, known, is_open=True))


def unless_answered(vm: Machine, answer: Value, otherwise: Callable[[], Value]) -> Value:
    """A hook's answer, or what happens if it gives None."""

    def settle(case: Value) -> Value:
        is_absent = logic.identical(case, None)
        return logic.decide(vm, is_absent, otherwise, lambda: case)

    return vm.each(answer, settle)


def limit_on_calls(limit: Value, option: str, tool: Value = None) -> Iterator[Interceptor]:
    """A call past a limit may be refused in the framework's own words, which a tool's can resemble."""
    counter = object()

    def around(vm: Machine, _: Value, call: ToolCall) -> Value:
        vm.note(_COUNTED)[counter] += 1
        if vm.note(_COUNTED)[counter] <= limit:
            return call.proceed(vm)
        reason = f"`{option}` may refuse a call here, and whether it does could not be worked out"
        vm.doubt(reason, functions=functions_in([call.tool.target], 3))
        return UNKNOWN

    if type(limit) is int:
        yield Interceptor(None, around, frozenset([tool]) if type(tool) is str else None)


def pausing_if(needs_approval: Around) -> Around:
    """For a function that says whether a call waits for a person."""

    def around(vm: Machine, function: Value, call: ToolCall) -> Value:
        if call.is_resumed:
            return call.proceed(vm)
        return logic.decide(vm, needs_approval(vm, function, call), lambda: UNKNOWN, lambda: call.proceed(vm))

    return around
