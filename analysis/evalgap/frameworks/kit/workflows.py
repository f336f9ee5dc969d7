"""Runs a workflow: a graph whose steps are functions and agents, and pass messages to each other."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import parts_of
from evalgap.frameworks.kit.agents import TOOLS
from evalgap.frameworks.kit.graphs import quietly
from evalgap.frameworks.kit.interceptors import Interceptor
from evalgap.frameworks.kit.parts import Hook, Part, Step
from evalgap.frameworks.kit.teams import raised_or_reported, run_team, team_of
from evalgap.frameworks.kit.walks import Walk
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import UNKNOWN, Many, Value, hidden, join, present
from evalgap.interpreter.values.entities import Call, Class, Function, Instance, LibraryClass, unwrapped

RESULT: Final = LibraryClass("WorkflowResult")
"""What a run gives. Whatever is not modelled of it stands for all that the run did."""
MAX_ATTEMPTS: Final = 4
_OUTCOME: Final = hidden("outcome")
_UNDER_WAY: Final = Note(list[Value])
RESULT.method("__getattr__")(
    lambda vm, call: objects.get_attribute(vm, call.this.vars.get(_OUTCOME, UNKNOWN), call.get(0))
)
RESULT.method("__iter__", "__aiter__")(
    lambda vm, call: vm.new_list([Many(call.this.vars.get(_OUTCOME, UNKNOWN))])
)
RESULT.method("__str__")(lambda vm, call: objects.to_text(vm, call.this.vars.get(_OUTCOME, UNKNOWN)))


def result_of(vm: Machine, outcome: Value, cls: LibraryClass = RESULT, /, **known: Value) -> Instance:
    return vm.heap.new(Instance(cls, {_OUTCOME: outcome, **known}))


def run_workflow(
    vm: Machine, workflow: Instance, walk: Callable[[], Sequence[Value]], more: Sequence[Part] = ()
) -> Value:
    """Records a run, with the workflow's own hooks, around a walk that returns what the steps gave out."""
    if workflow in (under_way := vm.note(_UNDER_WAY)):
        return UNKNOWN
    team, own = team_of(vm, workflow), parts_of(vm, workflow)
    # Its steps, and the hooks of its agents, run only if the walk gets to them.
    steps = {unwrapped(each.function) for each in team.parts if type(each) is Step}
    team.parts = [
        each
        for each in team.parts
        if not isinstance(each, Hook | Interceptor | Step)
        or (each in own and unwrapped(each.function) not in steps)
    ]

    def outputs() -> Value:
        return join([present(each) for each in walk()] or [None])

    under_way.append(workflow)
    try:
        return run_team(vm, workflow, team=team, planned=[], more=more, on_error=vm.throw, steps=[outputs])
    finally:
        under_way.pop()


def is_agent(value: Value) -> bool:
    return isinstance(value, Instance) and TOOLS in value.vars


def run_member(walk: Walk, agent: Value, prompt: Value = None, more: Sequence[Part] = ()) -> Value:
    """Runs an agent as a step. One that the walk only may get to is not credited with having run."""
    vm, position = walk.vm, len(walk.vm.runs)
    result = run_team(vm, agent, prompt, more=more, on_error=raised_or_reported(vm))
    for run in () if walk.is_certain else vm.runs[position:]:
        run.agent = ""
    return result


def call_step(
    vm: Machine, step: Value, *arguments: Value, supplied: Mapping[str, Value] | None = None
) -> Value:
    """Calls a step with these arguments, and with those of the `supplied` that it has parameters for."""
    function = unwrapped(vm.plain(step))
    names = {each.arg for each in function.definition.parameters} if function else set()
    given = {name: value for name, value in (supplied or {}).items() if name in names}
    return calls.finish(vm, calls.call(vm, step, arguments, given))


def retried(vm: Machine, attempts: Value, action: Callable[[], Value]) -> Value:
    """Tries again after each exception. If the number of attempts is unknown, any may be the last."""

    def attempt(number: int) -> Value:
        def on_error(error: Value) -> Value:
            give_up = partial(vm.throw, error)
            if number >= min(MAX_ATTEMPTS, attempts if type(attempts) is int else MAX_ATTEMPTS):
                return give_up()
            again = partial(attempt, number + 1)
            return again() if type(attempts) is int else vm.fork([again, give_up])

        return handlers.converting(vm, action, on_error)

    return attempt(1)


def sent_by(vm: Machine, result: Value, messages: Value) -> list[Value]:
    """The messages that a step sent while it ran, marked with the exit by which it then left."""

    def marked(message: Value) -> Value:
        return vm.lift(lambda _: message, result)

    items = containers.items_of(vm, messages)
    return [Many(marked(each.value)) if type(each) is Many else marked(each) for each in items]


def classes_in(vm: Machine, annotation: ast.expr | None, function: Function) -> list[Value]:
    """The classes that an annotation in a function's signature names."""
    vm.dependencies.add(function.definition.dependency)
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        with suppress(SyntaxError, ValueError):
            annotation = ast.parse(annotation.value, mode="eval").body
    match annotation:
        case ast.Name() | ast.Attribute():
            found = quietly(vm, annotation, function)
            options = containers.items_of(vm, found) if type(found) is tuple else vm.choices(found)
            return [each for each in options if type(each) in (Class, LibraryClass)]
        case ast.BinOp(left, _, right):
            return [*classes_in(vm, left, function), *classes_in(vm, right, function)]
        case ast.Subscript(outer, inner):
            return [*classes_in(vm, outer, function), *classes_in(vm, inner, function)]
        case ast.Tuple(parts):
            return [cls for part in parts for cls in classes_in(vm, part, function)]
    return []


def mapping_of(vm: Machine, this: Instance, name: str) -> Value:
    """A dict that an object keeps under a name, made when it is first needed."""
    if name not in this.vars:
        vm.heap.write(this, name, vm.new_dict({}))
    return this.vars[name]


def look_up(vm: Machine, mapping: Value, call: Call) -> Value:
    """`mapping.get(...)`, with the arguments of another call."""
    arguments = [call.get(0, "key", "path"), call.get(1, "default")]
    return calls.call_method(vm, mapping, "get", arguments)
