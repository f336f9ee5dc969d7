"""An agent's parts other than tools: handoffs, hooks, members, edges and approval steps."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, TypeAlias

from evalgap.frameworks.kit.facts import Holder, Includes, declare_dynamic, declare_link, declare_unit
from evalgap.frameworks.kit.graphs import declare_step
from evalgap.frameworks.kit.interceptors import Interceptor
from evalgap.frameworks.kit.tools import declare_tools, holder_of
from evalgap.index.source import Definition, last_name, statements_in
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value, contents_of
from evalgap.interpreter.values.entities import Class, Function, Instance, unwrapped
from evalgap.model import BehaviorType, UnitKind

_REPORTING: Final = re.compile(r"print|debug|info|warning|error|exception|log|len|str|format|dumps|get")


@dataclass(frozen=True, slots=True)
class Handoff:
    target: str
    agent: Value = None
    names: tuple[str, ...] = ()
    """The tools that a model calls to take it."""
    source: str = ""
    """Who hands off, if not the holder."""


@dataclass(frozen=True, slots=True)
class Member:
    """An agent that runs as part of another."""

    agent: Value


@dataclass(frozen=True, slots=True)
class Extra:
    """Tools that come with something else, such as a middleware."""

    tools: Value


@dataclass(frozen=True, slots=True)
class Hook:
    function: Value
    refusal: str | None = None
    """Matches a statement by which it stops or diverts a run, and so is a guardrail. Raising always does."""
    always: bool = False
    """Whether every run calls it."""
    name: Value = None
    is_guardrail: bool = False
    protects: str = ""
    """The tool that it is on, if not on the whole agent."""
    is_opening: bool = False
    """For one that every run calls, whether that is only before any tool."""


@dataclass(frozen=True, slots=True)
class Step:
    """A node of a workflow or, with `routes`, a function that picks the next one."""

    function: Value
    name: Value = None
    source: str = ""
    routes: tuple[tuple[str, str], ...] | None = None
    is_node: bool = False
    """It has routes, and still picks one only by saying so."""


@dataclass(frozen=True, slots=True)
class Link:
    source: str
    target: str
    is_certain: bool = True


@dataclass(frozen=True, slots=True)
class Approval:
    tool: str
    is_certain: bool = True
    """False if a function decides whether each call waits."""


@dataclass(frozen=True, slots=True)
class UnknownOption:
    """An option, or a method, that the framework's model does not know."""

    name: str
    value: Value


Part: TypeAlias = Handoff | Member | Extra | Hook | Step | Link | Approval | Interceptor | UnknownOption


def edge(source: str, target: str, condition: Value = None) -> Iterator[Part]:
    """An edge, which may be taken only if a function says so."""
    if unwrapped(condition):
        yield Step(condition, None, source, (("True", target), ("False", "another step")))
    yield Link(source, target, condition is None)


def declare_part(vm: Machine, part: Part, framework: str, holder: Holder | None = None) -> None:
    def link(
        kind: BehaviorType, ends: tuple[str, str], description: str, *names: str, label: str = ""
    ) -> None:
        declare_link(vm, kind, holder, ends, description, framework, *names, label=label)

    if vm.is_eval:
        return
    match part:
        case Handoff(target, _, names, source) if holder:
            link(BehaviorType.HANDOFF, (source or holder.name, target), f"hands off to {target}", *names)
        case Member(agent) if holder and (inner := holder_of(agent)):
            vm.facts.append(Includes(holder, inner))
        case Extra(tools):
            declare_tools(vm, tools, framework, holder)
        case Hook(function, name=name) if kind := unit_kind(vm, part):
            rank = int(name is not None)
            declare_unit(
                vm, function, kind, name, framework, holder=holder, rank=rank, protects=part.protects
            )
        case Step(function, name, source, routes, is_node):
            kind = UnitKind.NODE if routes is None or is_node else UnitKind.ROUTER
            declare_step(vm, function, kind, name, framework, holder, source=source, routes=routes)
        case Link(source, target, is_certain):
            verb, label = ("is", "") if is_certain else ("may be", "conditional")
            link(
                BehaviorType.WORKFLOW_TRANSITION,
                (source, target),
                f"{verb} followed by {target}",
                label=label,
            )
        case Approval(tool):
            link(BehaviorType.APPROVAL, (tool, tool), "pauses for approval before it runs")
        case UnknownOption(name, value) if any(map(_is_own_object, (value, *contents_of(value)))):
            declare_dynamic(
                vm, f"`{name}` is given an object, and which of its methods are called is not known"
            )


def _is_own_object(value: Value) -> bool:
    """Whether it is of a class to which the repository gives methods."""
    is_own = type(value) is Instance and type(value.cls) is Class
    return is_own and any(type(each) is Function for each in value.cls.vars.values())


def unit_kind(vm: Machine, hook: Hook) -> UnitKind | None:
    """None for a hook that only reports what it sees, which leaves nothing to verify."""
    if hook.is_guardrail:
        return UnitKind.GUARDRAIL
    functions = [function for each in vm.choices(hook.function) if (function := unwrapped(each))]
    vm.dependencies.update(each.definition.dependency for each in functions)
    if any(_refuses(each.definition, hook.refusal) for each in functions):
        return UnitKind.GUARDRAIL
    return UnitKind.HOOK if any(_acts(each.definition) for each in functions) else None


def may_answer(hook: Hook) -> bool:
    """Whether it can stop a run without raising."""
    function = unwrapped(hook.function)
    statements = function.definition.statements if function else ()
    return any(_is_refusal(each, hook.refusal) for each in statements)


def _is_refusal(statement: ast.stmt, refusal: str | None) -> bool:
    is_answer = isinstance(statement, ast.Return | ast.Assign)
    return bool(refusal and is_answer and re.search(refusal, ast.unparse(statement)))


def _refuses(definition: Definition, refusal: str | None) -> bool:
    handling = {
        each
        for statement in definition.statements
        for handler in getattr(statement, "handlers", ())
        for each in statements_in(handler)
    }
    return any(
        isinstance(each, ast.Raise) or _is_refusal(each, refusal)
        for each in definition.statements
        if each not in handling
    )


def _acts(definition: Definition) -> bool:
    return any(
        (isinstance(each, ast.Return) and getattr(each.value, "value", each.value) is not None)
        or (isinstance(each, ast.Assign) and not isinstance(each.targets[0], ast.Name | ast.Tuple))
        or (isinstance(each, ast.AugAssign) and _is_part_of_argument(each.target))
        or (isinstance(each, ast.Delete) and any(map(_is_part_of_argument, each.targets)))
        or (
            isinstance(each, ast.Expr)
            and not isinstance(each.value, ast.Constant)
            and not _REPORTING.fullmatch(last_name(each.value))
        )
        for each in definition.statements
    )


def _is_part_of_argument(target: ast.expr) -> bool:
    """A hook's own counters are not."""
    return not isinstance(target, ast.Name) and not ast.unparse(target).startswith("self.")
