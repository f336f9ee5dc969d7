"""The first drafts in a search for what leads one of an agent's units a certain way. None is ever written."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.testing import Harness
from evalgap.index.source import Definition
from evalgap.model import UnitKind
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.obtaining import Obtained
from evalgap.suggestions.agents.steering import as_mapping, example_arguments
from evalgap.suggestions.draft import CallForm, Destination, Draft, reply_calling
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import call, dotted, is_mock, literal, ref, rewritten
from evalgap.suggestions.seeds.from_scratch import graph_drafts
from evalgap.suggestions.seeds.keys_read import with_keys_read
from evalgap.suggestions.simulation.library_models import HELD
from evalgap.suggestions.simulation.simulator import Simulator

MAX_NAMED: Final = 4


def seeds_within(
    simulator: Simulator,
    file: EvalFile,
    harness: Harness,
    obtained: Obtained,
    goal: Goal,
    tools: Iterable[UnitEntry],
) -> Iterator[Draft]:
    """The unit is taken from its agent, so it may be a closure or a method, and is given what it is there."""
    entry, destination = goal.entry, Destination(file.neighbour)
    definition, is_step = entry.definition, entry.unit.kind in (UnitKind.NODE, UnitKind.ROUTER)
    with simulator.machine(entry) as vm:
        examples = Examples(simulator, vm, destination.path)
        arguments = examples.arguments(definition)
        first = next(iter(arguments), "")
        state = with_keys_read(examples, definition, first, arguments[first]) if is_step and first else None
    states = (
        list(_states(simulator, definition, state, tools, destination.path))
        if isinstance(state, ast.Dict)
        else []
    )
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


def first_state(simulator: Simulator, step: UnitEntry, path: str) -> dict[str, ast.expr] | None:
    """With every key that the step reads. None if that takes a mock."""
    with simulator.machine(step) as vm:
        examples = Examples(simulator, vm, path)
        name, least = next(iter(examples.arguments(step.definition).items()), ("", literal({})))
        state = with_keys_read(examples, step.definition, name, least) if name else least
    fields = {each.arg or "": each.value for each in getattr(state, "keywords", ())}
    return None if any(map(is_mock, ast.walk(state))) else as_mapping(state) | fields


def _states(
    simulator: Simulator, step: Definition, state: ast.Dict, tools: Iterable[UnitEntry], path: str
) -> Iterator[ast.expr]:
    """If the step looks for tool calls: with any one, with none, and with each that it names."""
    if "tool_calls" in step.words:
        key = next(iter(re.findall(r"""["'](\w*messages)["']""", step.text)), "messages")
        named = {each.unit.subject: each for each in tools if each.unit.subject in step.words}
        calls: list[list[dict[str, object]]] = [[{}], []]
        calls += [
            [{"name": name, "args": example_arguments(simulator, each.definition, path)}]
            for name, each in islice(named.items(), MAX_NAMED)
        ]
        for each in calls:
            yield literal(as_mapping(state) | {key: [reply_calling(each)]})
    yield state


def with_real_messages(state: ast.expr) -> ast.expr:
    """A search puts a mock for a message that calls a tool, which a graph refuses."""

    def real(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Call(keywords=[ast.keyword("tool_calls", ast.List(items))]) if is_mock(node):
                return reply_calling([*map(as_mapping, items)])
        return None

    return rewritten(state, real)
