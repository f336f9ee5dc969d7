"""Facts: plain records of what a framework's calls declare, which `behaviors` turns into behaviours."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from evalgap.index.source import FunctionKey, last_name
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import unwrapped
from evalgap.model import BehaviorType, Problem, ProblemKind, Safeguard, Span, UnitKind

PLACES: Final = Note(list[Span])
"""Where to put what is declared now, if not at the call under way. The last one counts."""


class Holder(NamedTuple):
    """Identifies an agent, graph, server or toolset. One factory may make several at one place."""

    span: Span
    name: str
    origin: str = ""
    """The file, function and variable that it is built in. Unlike its span, an eval's trace may hold this."""


@dataclass(frozen=True, slots=True)
class HolderFact:
    holder: Holder
    kind: str
    """`agent`, `graph`, `crew`, `flow` or `server`. A `toolset` only groups tools, and is not listed."""
    framework: str
    symbol: str = ""
    prose: tuple[str, ...] = ()
    linked_files: tuple[str, ...] = ()
    settings: tuple[tuple[str, str | None], ...] = ()
    """What it is built with, positional arguments first: each name, and the value if that is plain text."""


@dataclass(frozen=True, slots=True)
class Includes:
    holder: Holder
    part: Holder
    step: str = ""
    """The name of the node that it is, in a graph."""


@dataclass(frozen=True, slots=True)
class UnitFact:
    function: FunctionKey
    kind: UnitKind
    name: str
    framework: str
    holder: Holder | None = None
    rank: int = 0
    """Of the names that one function is registered under, the highest ranked is shown."""
    source: str | None = ""
    """For a router, the step that it follows. None if that is unknown."""
    rescues: str = ""
    """For a node that handles errors, the step whose errors they are."""
    routes: tuple[tuple[str, str], ...] | None = None
    """For a router, each label that is declared, with its target."""
    listeners: tuple[tuple[str, str], ...] = ()
    """For a router, each label that a step waits for, with that step. It need not return them all."""
    are_routes_certain: bool = True
    """False if some of them are there only on some ways through the code that builds the graph."""
    destinations: tuple[str, ...] = ()
    """For a node, the steps that it is declared to send the run on to."""
    constants: tuple[tuple[str, str], ...] = ()
    """The labels that names in its body stand for, such as `END`."""
    serves: FunctionKey | None = None
    """For a helper, the tool that forwards to it."""
    protects: str = ""
    """For a guardrail on one tool, the tool's name."""
    value: Value = field(default=None, compare=False)
    """The function itself, until the survey that found it has looked at what it forwards to."""


@dataclass(frozen=True, slots=True)
class LinkFact:
    """A behaviour that is only declared: an edge, a handoff, an approval step, a third-party tool."""

    type: BehaviorType
    holder: Holder | None
    span: Span
    source: str
    target: str
    description: str
    framework: str
    names: tuple[str, ...] = ()
    """What an eval may call it, besides `target`."""
    request: str = ""
    """For an operation of the repository's own API, its HTTP method."""
    agent: Holder | None = None
    """For a tool that runs an agent, that agent."""
    label: str = ""
    """For an edge that is not always taken, what decides."""


@dataclass(frozen=True, slots=True)
class UnmappedRoute:
    """A label that a library's own router returns, and that the map which it is given lacks."""

    span: Span
    router: str
    label: str
    mapped: tuple[str, ...]
    framework: str


@dataclass(frozen=True, slots=True)
class GuardFact:
    """A guard that is no behaviour, since a library supplies it."""

    holder: Holder
    guard: Safeguard


@dataclass(frozen=True, slots=True)
class DeclaringName:
    """A name whose users declare things through it, such as a factory that is handed its tools."""

    name: str
    path: str
    is_base_class: bool = False

    def is_used_in(self, text: str) -> bool:
        name = re.escape(self.name)
        pattern = rf"class \w+\([^)]*\b{name}\b" if self.is_base_class else rf"(?<!def )(?<!class )\b{name}\("
        return bool(re.search(pattern, text))


class LiveFact:
    """A fact that holds the interpreter's values, and so serves only the run that records it."""

    __slots__ = ()


def here(vm: Machine) -> Span:
    """The call under way, or the place in a config file that is being read."""
    if places := vm.note(PLACES):
        return places[-1]
    # An eval library's runner may call a library directly, from no place in the repository.
    return vm.scope.module.file.span(vm.node) if vm.scope and vm.node else Span("", 1, 1)


@contextmanager
def placed_at(vm: Machine, span: Span | None) -> Iterator[None]:
    """Puts what is declared meanwhile at this place, if there is one."""
    places = vm.note(PLACES)
    places.append(span or here(vm))
    try:
        yield
    finally:
        places.pop()


def symbol_here(vm: Machine) -> str:
    """The variable that the statement under way assigns, or else its function."""
    statement = vm.statement
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        if name := last_name(target):
            return name
    return vm.scope.definition.node.name if vm.scope and vm.scope.definition else ""


def declare_unit(
    vm: Machine, function: Value, kind: UnitKind, name: Value, framework: str, **details: Value
) -> None:
    for choice in vm.choices(function):
        if (written := unwrapped(choice)) and not vm.is_eval:
            shown = name if type(name) is str else written.definition.node.name
            vm.facts.append(
                UnitFact(written.definition.key, kind, shown, framework, value=written, **details)
            )


def declare_link(
    vm: Machine,
    type: BehaviorType,
    holder: Holder | None,
    ends: tuple[str, str],
    description: str,
    framework: str,
    *names: str,
    **details: Value,
) -> None:
    if not vm.is_eval:
        vm.facts.append(LinkFact(type, holder, here(vm), *ends, description, framework, names, **details))


def declare_dynamic(vm: Machine, message: str) -> None:
    """Notes something that the code decides only when it runs."""
    if not vm.is_eval:
        place = here(vm)
        vm.facts.append(Problem(place.path, place.line, message, ProblemKind.DYNAMIC))
        if vm.stack:
            outermost = vm.stack[0]
            name = outermost.top_name if outermost.node.name == "__init__" else outermost.node.name
            vm.facts.append(DeclaringName(name, outermost.key.path))
