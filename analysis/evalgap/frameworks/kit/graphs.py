"""Graphs of steps, whatever the framework: route labels, and a bounded walk."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.frameworks.kit.facts import Holder, declare_unit
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.heap import Version
from evalgap.interpreter.limits import STEP_LIMIT, OutOfSteps
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import UNKNOWN, Many, Seq, Value, contents_of, hidden, join, present
from evalgap.interpreter.values.entities import Function, Instance, unwrapped
from evalgap.interpreter.visits import Visit
from evalgap.model import UnitKind

ROUTE: Final = hidden("route")
"""The attribute of an object, such as LangGraph's `Command`, that says where it leads."""
TRIPS: Final = hidden("trips")
PASSES: Final = hidden("passes")
"""The two routes of a guardrail's verdict."""
MAX_CERTAIN_STEPS: Final = 40
MAX_STEPS: Final = 8 * MAX_CERTAIN_STEPS
MAX_UNCERTAIN_ROUNDS: Final = 2

Frontier = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Passage:
    """A walk's move from one step to the next."""

    source: str
    target: str
    visits: tuple[Visit, ...]


PASSAGES: Final = Note(list[Passage])
"""Each move from one step to another that a walk may have made."""


def label_of(value: Value, is_router: bool) -> str | None:
    """The route that a returned value picks."""
    if isinstance(value, Instance) and ROUTE in value.vars:
        return label_of(value.vars[ROUTE], True)
    if not is_router:
        return None
    if type(value) is logic.EnumMember:
        value = value.vars["value"]
    if type(value) in (Seq, tuple):
        labels = {label_of(present(item), True) for item in contents_of(value)}
        return labels.pop() if len(labels) == 1 else None
    return str(value) if type(value) in (str, bool, int) else None


def declare_step(
    vm: Machine,
    step: Value,
    kind: UnitKind,
    name: Value,
    framework: str,
    holder: Holder | None,
    **details: Value,
) -> None:
    """Declares a node or router, with the labels that the names in its body stand for."""
    for choice in vm.choices(step) if not vm.is_eval else ():
        if function := _behind_lambda(vm, unwrapped(choice)):
            picks_route = kind is UnitKind.ROUTER or function.definition.words & {"goto", "route"}
            constants = _constants(vm, function) if picks_route else ()
            declare_unit(vm, function, kind, name, framework, holder=holder, constants=constants, **details)


def _behind_lambda(vm: Machine, function: Function | None) -> Function | None:
    """The function that a lambda only passes its arguments to, if it is such a one."""
    if function and function.definition.node.name == "<lambda>":
        vm.dependencies.add(function.definition.dependency)
        body = function.definition.statements[0].value  # type: ignore[attr-defined]
        if isinstance(body, ast.Call) and isinstance(body.func, ast.Name | ast.Attribute):
            return unwrapped(quietly(vm, body.func, function)) or function
    return function


def quietly(vm: Machine, node: ast.expr, function: Function) -> Value:
    before = vm.heap.now
    ends = vm.attempt(lambda: expressions.evaluate(vm, node, function.closure))
    vm.heap.restore(before)
    return ends[0][1] if ends else None


def _constants(vm: Machine, function: Function) -> tuple[tuple[str, str], ...]:
    own = {each.arg for each in function.definition.parameters}
    values = (getattr(statement, "value", None) for statement in function.definition.statements)
    nodes = (node for value in values if value for node in ast.walk(value))
    spellings = {ast.unparse(node): node for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    labels = {
        spelling: label_of(quietly(vm, node, function), True)
        for spelling, node in spellings.items()
        if not spelling.islower()
        and spelling.replace(".", "_").isidentifier()
        and spelling.split(".")[0] not in own
    }
    return tuple((spelling, label) for spelling, label in labels.items() if label is not None)


def literal_labels(vm: Machine, function: Function | None) -> list[str] | None:
    """The labels that a `Literal[...]` return annotation lists."""
    annotation = function.definition.node.returns if function else None
    if not function or not isinstance(annotation, ast.Subscript) or last_name(annotation) != "Literal":
        return None
    members = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
    return [label for each in members if (label := label_of(quietly(vm, each, function), True)) is not None]


def walk(vm: Machine, first: Value, run_step: Callable[[str], Value]) -> None:
    """Walks a graph from its first steps.

    `first`, and what `run_step` returns, is a tuple of the steps that come next, or a choice of such tuples.
    Paths that arrive at the same steps are joined, and a loop is left once it has been round a few times.
    """
    waiting: dict[Frontier, list[tuple[Version, Value]]] = {}
    finished: list[tuple[Version, Value]] = []
    rounds = Counter[Frontier]()
    arrivals: dict[str, list[tuple[str, Value]]] = {}

    def send_on(source: str, rest: Frontier, onward: Value) -> None:
        start = vm.heap.now
        for guard, targets in vm.live(onward):
            vm.heap.restore(start)
            vm.assume([guard])
            if type(targets) is not tuple:
                raise OutOfSteps
            frontier = tuple(dict.fromkeys((*rest, *targets)))
            (waiting.setdefault(frontier, []) if frontier else finished).append((vm.heap.now, None))
            for target in targets:
                arrivals.setdefault(target, []).append((source, guard))

    send_on("__start__", (), first)
    for taken in range(MAX_STEPS):
        if not waiting:
            break
        frontier = min(waiting, key=rounds.__getitem__)
        paths = waiting.pop(frontier)
        is_certain = not waiting and not finished and taken < MAX_CERTAIN_STEPS
        rounds[frontier] += 1
        is_costly = vm.steps > STEP_LIMIT // 2 and rounds[frontier] > 1
        if is_costly or (rounds[frontier] > MAX_UNCERTAIN_ROUNDS and not is_certain):
            if not finished and not waiting:
                finished += paths
            continue
        vm.meet(paths)
        before = len(vm.visits)
        ends = vm.attempt(partial(run_step, frontier[0]))
        _credit_routes(vm, frontier[0], arrivals.pop(frontier[0], []), vm.visits[before : before + 1])
        if ends:
            send_on(frontier[0], frontier[1:], ends[0][1])
    vm.meet(finished + [path for paths in waiting.values() for path in paths])


def _credit_routes(
    vm: Machine, step: str, arrivals: Sequence[tuple[str, Value]], visits: list[Visit]
) -> None:
    for source, guard in arrivals:
        vm.note(PASSAGES).append(Passage(source, step, tuple(visits)))
        for exit in guard:
            exit.follows_from += visits


def then(vm: Machine, onward: Value, more: Value) -> Value:
    """Both sets of next steps, either of which may be a choice."""
    return vm.lift(
        lambda some, others: some + others if type(some) is type(others) is tuple else UNKNOWN, onward, more
    )


def steps_for(vm: Machine, picked: Value, targets: Callable[[str | None], Sequence[Frontier]]) -> Value:
    """The next steps for what a router returned. `targets` gives those possible for a label, or any."""

    def resolve(value: Value) -> Value:
        if type(value) in (Seq, tuple):
            onward: Value = ()
            for item in contents_of(value):
                branch = steps_for(vm, present(item), targets)
                onward = then(vm, onward, join([branch, ()]) if type(item) is Many else branch)
            return onward
        return join(targets(label_of(value, True)))

    return vm.each(picked, resolve)
