"""Tools given to a model's API as plain schemas, with the repository's own code to dispatch their calls."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import Final

from evalgap.frameworks.kit.agents import start_run
from evalgap.frameworks.kit.dispatch import declare_dispatched, dispatched_by, table_in
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.tool_calls import run_tool
from evalgap.frameworks.kit.tools import (
    TOOL_NAME,
    Tool,
    declare_tool,
    declare_tools,
    decorator,
    mark_function,
    tool_for,
    tools_in,
)
from evalgap.index.source import Dependency, ReadKind, SourceFile, kept_with_file, last_name
from evalgap.interpreter import exploration
from evalgap.interpreter.execution import modules
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, Map, Unknown, Value
from evalgap.interpreter.values.entities import Call, Class, External, Function, Module, Native, unwrapped
from evalgap.model import UnitKind

NAME: Final = "Tool schemas"
LIBRARY: Final = Library()
_REQUESTS: Final = (
    "create",
    "parse",
    "stream",
    "completion",
    "acompletion",
    "chat",
    "complete",
    "tool_runner",
)


def _beta_tool(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        call = Native(lambda vm, inner: run_tool(vm, function, inner.get(0, "input")))
        public = tool_for(vm, function, name).name
        mark_function(vm, function, {TOOL_NAME: name, "name": public, "func": function, "call": call})
    declare_tools(vm, function, NAME)
    return function


LIBRARY.function("anthropic:beta_tool", "anthropic:beta_async_tool")(decorator(_beta_tool, "name"))


@LIBRARY.function("openai:pydantic_function_tool", "openai:pydantic_responses_function_tool")
def _model_schema(vm: Machine, call: Call) -> Value:
    model = call.get(0, "model")
    return vm.new_dict({"name": call.get(None, "name") or (model.name if type(model) is Class else None)})


def _on_request(vm: Machine, callee: Value, call: Call) -> Value:
    """`client.messages.create(tools=[...])` and the like, of any provider."""
    name = callee.name.rpartition(".")[2] if type(callee) in (External, Unknown) else ""
    if name not in _REQUESTS or "tools" not in call.kwargs or vm.scope is None:
        return MISSING
    if not call.is_open and call.kwargs.keys().isdisjoint(("model", "messages", "input")):
        return MISSING
    tools = tools_in(vm, call.kwargs["tools"])
    names = tuple(tool.name for tool in tools if tool.name and type(tool.value) is Map)
    if not names and name != "tool_runner":
        return MISSING
    bodies = _bodies(vm, vm.scope.module, names)
    for tool in tools:
        if tool.name not in bodies and not vm.is_eval:
            declare_tool(vm, tool, NAME)
    tools = [Tool(tool.name, bodies.get(tool.name or "", tool.target), tool.value) for tool in tools]
    return Unknown(run=start_run(vm, None, tools))


def _bodies(vm: Machine, origin: Module, names: tuple[str, ...]) -> dict[str, Function]:
    """Declares the function behind each name: by a dispatcher, else by a table, else by being so named."""
    found: dict[str, Function] = {}
    nearby = list(_nearby(vm, origin, names))
    for module in nearby:
        for definition in filter(None, map(module.file.find, _functions_quoting(module.file, names))):
            function = exploration.function_for(vm, module, definition)
            targets = {name: each for name, each in dispatched_by(vm, function).items() if name in names}
            declare_dispatched(vm, function, targets, NAME, None)
            found = targets | found
    tables = {
        name: each
        for module in nearby
        for value in module.vars.values()
        for name, each in table_in(vm, value).items()
    }
    rest = {
        name: body
        for name in names
        if name not in found and (body := tables.get(name) or _so_named(vm, nearby, name))
    }
    declare_dispatched(vm, None, rest, NAME, None)
    if not vm.is_eval:
        for module in nearby:
            _declare_dispatchers(vm, module, found | rest)
    return found | rest


@kept_with_file
def _functions_quoting(file: SourceFile, names: tuple[str, ...]) -> list[str]:
    endings = [name + quote for name in names for quote in "'\""]
    return [each.key.symbol for each in file.outermost if any(end in each.text for end in endings)]


def _declare_dispatchers(vm: Machine, module: Module, bodies: dict[str, Function]) -> None:
    """A function that runs a tool by name has failure paths of its own, such as an unknown name."""
    for definition in module.file.outermost:
        takes_name = any(each.arg.endswith("name") for each in definition.parameters)
        if takes_name and sum(isinstance(each, ast.Return | ast.Raise) for each in definition.statements) > 1:
            function = exploration.function_for(vm, module, definition)
            if not bodies.keys().isdisjoint(dispatched_by(vm, function)):
                declare_unit(vm, function, UnitKind.TOOL, None, NAME)


def _nearby(vm: Machine, origin: Module, names: Collection[str]) -> Iterator[Module]:
    """The module that makes the request, and those that it imports which mention a tool."""
    imported = (
        vm.codebase.resolve(spelling, origin.file.path, each.level)
        for each in origin.file.imports
        for spelling in (each.module, f"{each.module}.{each.name}".strip("."))
    )
    for path in dict.fromkeys([origin.file.path, *imported]):
        if path and path in vm.codebase:
            vm.dependencies.add(Dependency(ReadKind.TEXT, path))
            if path == origin.file.path or any(name in vm.codebase.file(path).text for name in names):
                yield vm.modules.load(vm, path)


def _so_named(vm: Machine, nearby: list[Module], name: str) -> Function | None:
    for module in nearby:
        if function := unwrapped(modules.module_name(vm, module, name)):
            return function
        for definition in module.file.outermost:
            if definition.node.name == name and not any(map(last_name, definition.node.decorator_list)):
                return exploration.function_for(vm, module, definition)
    return None


LIBRARY.on_unmodelled.append(_on_request)

FRAMEWORK: Final = Framework(NAME, {"anthropic": ()}, "beta_tool beta_async_tool", LIBRARY)
