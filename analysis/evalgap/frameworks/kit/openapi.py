"""The operations of an OpenAPI document, as tools."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.frameworks.kit.facts import Holder, LinkFact, here
from evalgap.frameworks.kit.tools import Tool, name_of
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import FILES_READ
from evalgap.interpreter.values import Map, Value
from evalgap.model import BehaviorType, Span

_METHODS: Final = ("get", "post", "put", "patch", "delete", "head", "options", "trace")


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    id: str | None
    summary: str | None


def operation_tools(vm: Machine, spec: Value, name: Callable[[Operation], str]) -> list[Tool]:
    """A tool for each operation, or an unresolved one if the document cannot be read."""
    operations = list(_operations(vm, vm.plain(spec)))
    if not operations:
        return [Tool(None)]
    places = {} if vm.is_eval else _places(vm, operations)
    return [
        Tool(name(each), declare=partial(_declare, each, places[each]) if places else None)
        for each in operations
    ]


def _operations(vm: Machine, spec: Value) -> Iterator[Operation]:
    paths = spec.vars.get("paths") if type(spec) is Map else None
    for path, item in paths.entries() if type(paths) is Map else ():
        for method, details in item.entries() if type(item) is Map and type(path) is str else ():
            if method in _METHODS and type(details) is Map:
                named = (name_of(vm, details.vars.get(key)) for key in ("operationId", "summary"))
                yield Operation(method, path, *named)


def _places(vm: Machine, operations: list[Operation]) -> dict[Operation, Span]:
    """Each operation's line, in the file last read or else in the code under way, if it is written there."""
    call = here(vm)
    for file in dict.fromkeys([*reversed(vm.note(FILES_READ)), call.path]):
        if operations[0].path in (text := vm.codebase.contents.text(file)):
            return {each: _place(file, text, each) or call for each in operations}
    return dict.fromkeys(operations, call)


def _place(file: str, text: str, operation: Operation) -> Span | None:
    def key(name: str, start: int) -> re.Match[str] | None:
        return re.compile(rf"""(?<![\w/}}]){re.escape(name)}(?=["']?\s*:)""").search(text, start)

    path = key(operation.path, 0)
    if not (method := path and key(operation.method, path.end())):
        return None
    line = text.count("\n", 0, method.start()) + 1
    column = method.start() - text.rfind("\n", 0, method.start()) - 1
    return Span(file, line, line, column, column + len(operation.method))


def _declare(
    operation: Operation, span: Span, vm: Machine, name: str, framework: str, holder: Holder | None
) -> None:
    method, source = operation.method.upper(), holder.name if holder else ""
    description = f"requests {method} {operation.path}"
    vm.facts.append(
        LinkFact(BehaviorType.TOOL_INVOCATION, holder, span, source, name, description, framework, (), method)
    )
