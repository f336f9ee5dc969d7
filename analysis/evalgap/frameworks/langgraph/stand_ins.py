"""Tells whether a stand-in answered for the model in a graph's run. A graph has no setting that says so."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final

from evalgap.frameworks.kit.fakes import USUAL_METHODS, is_script, values_within
from evalgap.frameworks.langchain import AI_MESSAGE, RUNS
from evalgap.index.source import last_name
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import Unknown, Value
from evalgap.interpreter.values.entities import Call, External, is_a, unwrapped
from evalgap.interpreter.visits import AgentRun

_GRAPH_RUNS: Final = Note(list[AgentRun])
_ASKING: Final = frozenset({*RUNS, *USUAL_METHODS})


@dataclass(slots=True)
class _Asked:
    stand_ins: dict[int, Value] = field(default_factory=dict)
    is_by_a_models_method: bool = False
    has_unknown: bool = False
    """Whether something that is not known was called as a model is."""


@contextmanager
def noting_script(vm: Machine, run: AgentRun) -> Iterator[None]:
    """A stand-in may be for anything. It is for the model if it gives a reply, or no other can be."""
    asked, outer, first = _Asked(), vm.on_call, len(vm.runs)

    def note(callee: Value, call: Call) -> None:
        if outer:
            outer(callee, call)
        if _is_stand_in(vm, callee):
            asked.stand_ins[id(callee)] = callee
            asked.is_by_a_models_method |= _is_asking(vm)
        elif type(callee) in (Unknown, External):
            asked.has_unknown |= _is_asking(vm)

    vm.note(_GRAPH_RUNS).append(run)
    vm.on_call = note
    try:
        yield
    finally:
        vm.on_call = outer
        inner, graphs = vm.runs[first:], vm.note(_GRAPH_RUNS)
        agents = [each for each in inner if each.agent and each not in graphs]
        is_answered = any(map(_gives_a_reply, asked.stand_ins.values())) or any(
            each.is_scripted for each in agents
        )
        if (is_answered or (asked.is_by_a_models_method and not asked.has_unknown)) and all(
            each.is_scripted or each in graphs for each in inner
        ):
            for each in (run, *inner):
                each.is_scripted = True


def _is_asking(vm: Machine) -> bool:
    return isinstance(vm.node, ast.Call) and last_name(vm.node) in _ASKING


def _is_stand_in(vm: Machine, callee: Value) -> bool:
    if function := unwrapped(callee):
        return function.definition.file.is_test
    return type(callee) is Mock or (
        (owner := getattr(callee, "this", None)) is not None and is_script(vm, owner)
    )


def _gives_a_reply(stand_in: Value) -> bool:
    if function := unwrapped(stand_in):
        return "AIMessage" in function.definition.words
    held = values_within([getattr(stand_in, "this", stand_in)])
    return any(is_a(each, AI_MESSAGE) or (type(each) is Mock and "tool_calls" in each.vars) for each in held)
