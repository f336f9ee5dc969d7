"""The first drafts in a search for what leads one of an agent's units a certain way. None is ever written."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Final

from evalgap.frameworks import framework_named
from evalgap.frameworks.kit.testing import Harness
from evalgap.index.source import Definition
from evalgap.interpreter.values.entities import unwrapped
from evalgap.model import UnitKind
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.obtaining import Obtained
from evalgap.suggestions.agents.steering import as_mapping
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import call, dotted, filled_value, is_mock, literal, ref, rewritten
from evalgap.suggestions.seeds.from_scratch import graph_drafts
from evalgap.suggestions.simulation.library_models import HELD
from evalgap.suggestions.simulation.simulator import Simulator

_CALL: Final[dict[str, object]] = {"name": "example", "args": {}, "id": "1"}


def seeds_within(
    simulator: Simulator, file: EvalFile, harness: Harness, obtained: Obtained, goal: Goal
) -> Iterator[Draft]:
    """The unit is taken from its agent, so it may be a closure or a method, and is given what it is there."""
    entry, destination = goal.entry, Destination(file.neighbour)
    definition, is_step = entry.definition, entry.unit.kind in (UnitKind.NODE, UnitKind.ROUTER)
    with simulator.machine(entry) as vm:
        examples = Examples(simulator, vm, destination.path)
        arguments = examples.arguments(definition)
        first = next(iter(arguments), "")
        states = list(_states(examples, goal, first, arguments[first])) if is_step and first else []
    if entry.unit.kind is not UnitKind.TOOL:
        arguments |= {
            name: file.value(each) for name, each in harness.hook_arguments.items() if name in arguments
        }
    unit = call(ref(*HELD), obtained.name, literal(tuple(definition.key)))
    form = CallForm(unit, runner=dotted(ref("asyncio"), "run") if definition.is_coroutine else None)
    direct = [Draft(destination, form, arguments, obtained.setup, is_borrowed=True)]
    for seed in graph_drafts(simulator, entry, destination) if goal.is_pause else direct:
        yield from (replace(seed, arguments={**seed.arguments, first: each}) for each in states)
        yield seed


def _states(examples: Examples, goal: Goal, parameter: str, least: ast.expr) -> Iterator[ast.expr]:
    """A state with every key that the step needs, and with a call for a tool if it looks for one."""
    if not isinstance(least, ast.Dict):
        return
    definition = goal.entry.definition
    scope, state = examples.scope_of(definition), as_mapping(least)
    annotation = next(each.annotation for each in definition.parameters if each.arg == parameter)
    for key, read in _keys_read(definition, parameter).items():
        declared, owner = examples.member(annotation, scope, key) or (None, scope)
        value = state.get(key) or examples.of(declared, owner, key)
        if ast.unparse(value) == "{}":
            inner = (each for pair in _receivers(examples, definition, read) for each in _keys_read(*pair))
            value = literal({each: examples.of(None, scope, each) for each in inner})
        state[key] = value
    message = framework_named(goal.entry.unit.framework).test_style.tool_call_message
    if message and "tool_calls" in definition.words:
        yield literal(state | {"messages": [filled_value(message, CALLS=literal([_CALL]))]})
    yield literal(state)


def with_real_messages(state: ast.expr, framework: str) -> ast.expr:
    """A search puts a mock for a message that calls a tool, which no checkpoint can hold."""
    message = framework_named(framework).test_style.tool_call_message

    def real(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Call(keywords=[ast.keyword("tool_calls", ast.List(items))]) if message and is_mock(node):
                return filled_value(message, CALLS=literal([_CALL | as_mapping(each) for each in items]))
        return None

    return rewritten(state, real)


def _keys_read(definition: Definition, name: str) -> Mapping[str, ast.Subscript]:
    subscripts = (each for each in ast.walk(definition.node) if isinstance(each, ast.Subscript))
    own = (each for each in subscripts if ast.unparse(each.value) == name and isinstance(each.ctx, ast.Load))
    return {key: each for each in own if type(key := getattr(each.slice, "value", None)) is str}


def _receivers(
    examples: Examples, definition: Definition, part: ast.expr
) -> Iterator[tuple[Definition, str]]:
    """The functions that read a part of the state, each with the name by which it does."""
    spelled = ast.unparse(part)
    yield definition, spelled
    for node in (each for each in ast.walk(definition.node) if isinstance(each, ast.Call)):
        given = [*map(ast.unparse, node.args)]
        if spelled in given and isinstance(node.func, ast.Name):
            callee = unwrapped(examples.evaluated(node.func, examples.scope_of(definition)))
            names = callee.definition.positional[given.index(spelled) :] if callee else ()
            yield from ((callee.definition, each) for each in names[:1] if callee)
