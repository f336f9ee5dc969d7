"""Finds the code behind schemas that are written out in one place and dispatched in another."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import Final

from evalgap.frameworks.kit.dispatch import declare_dispatched, dispatched_by, table_in, written_table
from evalgap.index.source import Definition
from evalgap.interpreter import exploration
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Function, Module

_DISPATCHES: Final = re.compile(
    r"(?:^|_)a?(?:exec|execute|dispatch|handle|run|call|invoke|process|use)(?:_|$)"
)
_ONLY_SHOWS: Final = re.compile(r"format|render|display|print|show|summar|preview|label|icon|log|valid", re.I)
_PREFIXES: Final = r"_?(?:(?:tool|handle|do|run|exec|execute|call)_)?"


def _may_dispatch(definition: Definition) -> bool:
    name = definition.node.name
    reads_calls = not definition.words.isdisjoint(("tool_calls", "tool_use"))
    return bool(_DISPATCHES.search(name) or reads_calls) and not _ONLY_SHOWS.search(name)


def declare_bodies(names: Collection[str], framework: str, vm: Machine, module: Module) -> None:
    """By a dispatcher's arms, else by a table that is mostly of these names, else by being so named."""
    found: dict[str, Function] = {}
    for definition in filter(_may_dispatch, module.file.outermost):
        function = exploration.function_for(vm, module, definition)
        targets = {name: each for name, each in dispatched_by(vm, function).items() if name in names}
        declare_dispatched(vm, function, targets, framework, None)
        found |= targets
    tables = [
        table_in(vm, value) for name, value in list(module.vars.items()) if not _ONLY_SHOWS.search(name)
    ]
    tables += [
        written_table(vm, exploration.function_for(vm, module, definition), node)
        for definition in module.file.outermost
        if not _ONLY_SHOWS.search(definition.key.symbol) and any(name in definition.text for name in names)
        for node in ast.walk(definition.node)
        if type(node) is ast.Dict
    ]
    rest = _so_named(vm, module, names)
    for table in tables:
        offered = {name: each for name, each in table.items() if name in names}
        rest |= offered if 2 * len(offered) >= len(table) else {}
    declare_dispatched(
        vm, None, {name: each for name, each in rest.items() if name not in found}, framework, None
    )


def _so_named(vm: Machine, module: Module, names: Collection[str]) -> dict[str, Function]:
    """The functions that `getattr` or `globals()` would find, in a module about tools."""
    file = module.file
    if "tool" not in file.path and not (
        "tool" in file.text and re.search(r"getattr\(|globals\(\)", file.text)
    ):
        return {}
    return {
        name: exploration.function_for(vm, module, definition)
        for definition in file.outermost
        for name in names
        if name in definition.node.name
        and re.fullmatch(f"{_PREFIXES}{re.escape(name)}(_tool)?", definition.node.name)
    }
