"""Finds a tool by its name and calls it, as a framework does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from evalgap.frameworks.kit.schemas import SIGNATURE, validate
from evalgap.frameworks.kit.tools import MISSING_TOOLS, UNKNOWN_OPTIONS, Tool, holder_of, name_of
from evalgap.index.source import FunctionKey, last_name
from evalgap.interpreter.escapes import runnable_with
from evalgap.interpreter.execution import calls, expressions
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.conversions import holds_mapping
from evalgap.interpreter.stdlib.data import loads
from evalgap.interpreter.values import NOTHING, Cases, Text, Unknown, Value, functions_in, options, same
from evalgap.interpreter.values.entities import Call, unwrapped


def run_tool(
    vm: Machine,
    target: Value,
    arguments: Value,
    injected: Mapping[str, Value] | None = None,
    schema: Value = SIGNATURE,
) -> Value:
    """Calls a tool as a framework does, given a dict or its JSON.

    `injected` supplies parameters by the name of their annotation. Other missing ones are unknown.
    `schema` is what the framework validates them against, or None if it does not.
    """
    call = Call([], {})
    expressions.spread_keywords(vm, loads_if_text(vm, arguments), call)
    return call_tool(vm, target, call, injected, schema)


def loads_if_text(vm: Machine, arguments: Value) -> Value:
    return loads(vm, Call([arguments], {})) if isinstance(arguments, str | Text) else arguments


def call_tool(
    vm: Machine,
    target: Value,
    call: Call,
    injected: Mapping[str, Value] | None = None,
    schema: Value = SIGNATURE,
    may_not_convert: bool = False,
) -> Value:
    """`may_not_convert` is for a framework whose older releases hand the arguments on as they are."""
    given = dict(call.kwargs)
    validate(vm, target, call, schema)
    for name, value in given.items() if may_not_convert else ():
        if not (same(value, call.kwargs[name]) or holds_mapping(value)):
            # Not joined, which would make one unknown number of 5 and 5.0.
            call.kwargs[name] = Cases((*options(call.kwargs[name]), *options(value)))
    # The schema may still refuse what is not known.
    vm.risks += 1
    if function := unwrapped(vm.plain(target)):
        for option, value in function.vars.get(UNKNOWN_OPTIONS, ()):
            doubt_option(vm, option, value, frozenset([function.definition.key]))
        for parameter in function.definition.parameters:
            name, annotation = parameter.arg, parameter.annotation
            if name not in call.kwargs and annotation and injected and last_name(annotation) in injected:
                call.kwargs[name] = injected[last_name(annotation)]
    return calls.finish(vm, calls.invoke(vm, target, call))


def doubt_option(vm: Machine, name: str, value: Value, tools: frozenset[FunctionKey]) -> None:
    """An option that no model knows may change how these tools are called, and may call what it holds."""
    reason = f"`{name}` takes effect here, and what it does is not known"
    # One at a time, as each of them is known to run.
    for key in sorted(tools | runnable_with([value], vm.focus.watched)):
        vm.doubt(reason, functions=frozenset([key]))


def find_tool(vm: Machine, tools: Sequence[Tool], name: Value) -> Tool | None:
    """The tool of this name. Where there may be one that cannot be told, records the doubt."""
    wanted = name_of(vm, name)
    if found := next((tool for tool in reversed(tools) if wanted is not None and tool.name == wanted), None):
        return found
    if type(name) is Unknown and name.run:
        return None
    possible = [tool.target or tool.value for tool in tools if wanted is None or tool.name is None]
    if possible or not tools:
        names = frozenset([wanted]) if wanted else NOTHING
        reason = "a tool is looked up by name here, and which one could not be worked out"
        vm.doubt(reason, names=names, functions=functions_in(possible))
    return None


def note_missing_tool(vm: Machine, server: Value, tools: Sequence[Tool], name: Value) -> None:
    """Notes that an eval asks a server for a tool which it certainly lacks."""
    wanted, holder = name_of(vm, name), holder_of(server)
    is_lacking = wanted and tools and all(tool.name not in (None, wanted) for tool in tools)
    if vm.is_eval and holder and wanted and is_lacking:
        vm.note(MISSING_TOOLS).append((holder.origin, wanted))
