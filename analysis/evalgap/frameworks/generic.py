"""Tools declared through code with no model: a team's own decorators, or an unknown framework."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import Final

from evalgap.frameworks.kit.agents import run_agent
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.testing import TestStyle
from evalgap.frameworks.kit.tools import LISTS_TOOLS, TOOL_NAME, Tool, adopt, declare_tools, name_of, tools_in
from evalgap.frameworks.kit.unknown_methods import note_functions_given
from evalgap.frameworks.own_tools import classes
from evalgap.index.source import Dependency, ReadKind, SourceFile, last_name
from evalgap.interpreter.execution import expressions, objects
from evalgap.interpreter.execution.unknown_calls import note_handover
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, Unknown, Value, functions_in
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    own_lineage,
    unwrapped,
)
from evalgap.model import UnitKind

NAME: Final = "Python tools"
LIBRARY: Final = Library(products={"tool", "agent", "callback"})
OWN_BASE: Final = LibraryClass("Tool", is_closed=True)
"""Put among the bases of each class whose base the config names."""

_TOOL_DECORATORS: Final = ("tool", "function_tool", "tool_plain")
_AGENT_WORDS: Final = re.compile(
    r"agent|llm|mcp|openai|anthropic|langchain|langgraph|crew|assistant|chat", re.I
)


@dataclass(frozen=True, slots=True)
class Matched:
    """A fact: this name from the config made a tool."""

    name: str


def _is_agent_code(file: SourceFile) -> bool:
    """Whether a file imports anything to do with agents or models."""
    return any(_AGENT_WORDS.search(f"{each.module} {each.name}") for each in file.imports)


def _matches(names: tuple[str, ...], *spellings: str) -> list[Matched]:
    return [
        Matched(name)
        for name in names
        if any(f".{name}".endswith(f".{each}") or f".{each}".endswith(f".{name}") for each in spellings)
    ]


def _configured_bases(vm: Machine, *lineage: Class) -> list[Matched]:
    if not (names := vm.codebase.contents.config.tool_base_classes):
        return []
    written = (
        getattr(base, "value", base) if type(base) is ast.Subscript else base
        for cls in lineage
        for base in cls.node.bases
    )
    meant = (base.name for cls in lineage for base in cls.bases if type(base) in (Class, External))
    return _matches(names, *map(ast.unparse, written), *meant)


def _on_decorator(vm: Machine, node: ast.expr, decorator: Value, decorated: Value) -> None:
    function = unwrapped(decorated)
    if function is None or vm.scope is None:
        return
    named = node.func if isinstance(node, ast.Call) else node
    matches = _matches(vm.codebase.contents.config.tool_decorators, ast.unparse(named))
    vm.facts += matches
    if not matches:
        if last_name(node) not in _TOOL_DECORATORS or not _is_agent_code(vm.scope.module.file):
            return
        if not _may_be_agent_api(vm, named):
            return
    name = _name_given(node) if isinstance(node, ast.Call) else None
    vm.heap.write(function, TOOL_NAME, name if type(name) is str else None)
    declare_unit(vm, function, UnitKind.TOOL, name, NAME, rank=-1)
    library = decorator.package if type(decorator) is External else getattr(decorator, "library", "")
    note_handover(vm, library, frozenset([function.definition.key]))


def _name_given(decorator: ast.Call) -> Value:
    given = [*(each.value for each in decorator.keywords if each.arg == "name"), *decorator.args]
    return given[0].value if given and isinstance(given[0], ast.Constant) else None


def _may_be_agent_api(vm: Machine, node: ast.expr) -> bool:
    """False for a decorator whose origin is known, and has nothing to do with agents."""
    assert vm.scope
    origin = expressions.evaluate(vm, node.value if isinstance(node, ast.Attribute) else node, vm.scope)
    origin = origin.cls if isinstance(origin, Instance) else origin
    if type(origin) is External:
        return bool(_AGENT_WORDS.search(origin.name))
    if type(origin) in (Class, Function):
        scope = origin.scope if type(origin) is Class else origin.closure
        vm.dependencies.add(Dependency(ReadKind.TEXT, scope.module.file.path))
        return _is_agent_code(scope.module.file)
    return type(origin) is Unknown


def _on_class(vm: Machine, cls: Class) -> None:
    if OWN_BASE not in cls.mro and _configured_bases(vm, cls):
        adopt(vm, cls, OWN_BASE)


def _declare_subclass(vm: Machine, cls: Class) -> None:
    classes.declare_class(vm, cls, NAME, is_certain=True)
    if classes.entry_methods(vm, cls):
        vm.facts += _configured_bases(vm, *own_lineage(cls))


@OWN_BASE.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    this = call.this
    name = name_of(vm, objects.find_attribute(vm, this, "name")) or this.cls.name
    return [Tool(name, classes.entry_of(vm, this), this, -1)]


def _on_call(vm: Machine, callee: Value, call: Call) -> Value:
    """`anything(tools=[...])`."""
    given = call.kwargs.get("tools")
    if given is None or vm.scope is None or not isinstance(vm.node, ast.Call):
        return MISSING
    spelling = callee.name if type(callee) is External else ast.unparse(vm.node.func)
    is_model_call = bool(call.kwargs.keys() & {"model", "llm", "instructions", "system_prompt", "messages"})
    is_opaque = type(callee) is Unknown and callee.lost
    may_be_agent = is_model_call or is_opaque
    if not (_AGENT_WORDS.search(spelling) or (may_be_agent and _is_agent_code(vm.scope.module.file))):
        return MISSING
    tools = tools_in(vm, given)
    if not any(tool.target for tool in tools):
        return MISSING
    declare_tools(vm, given, NAME)
    note_handover(vm, callee.package if type(callee) is External else "", functions_in([given]))
    return vm.heap.new(Instance(UNKNOWN_AGENT, call.kwargs, is_open=True))


UNKNOWN_AGENT: Final = LibraryClass("Agent")


@UNKNOWN_AGENT.method("run", "arun", "run_sync", "invoke", "ainvoke", "chat", "stream", "__call__")
def _run(vm: Machine, call: Call) -> Value:
    return run_agent(vm, call.this, tools_in(vm, call.this.vars["tools"]))


OWN_BASE.on_subclass = _declare_subclass
LIBRARY.on_decorator.append(_on_decorator)
LIBRARY.on_class.append(_on_class)
LIBRARY.on_unmodelled.append(_on_call)

LIBRARY.on_unmodelled.append(note_functions_given)

FRAMEWORK: Final = Framework(
    NAME,
    {},
    "",
    LIBRARY,
    test_style=TestStyle(tool_methods=("_run", "_arun")),
)
