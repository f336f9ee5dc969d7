"""Replays a dataset's expected tool call through the interpreter, to see which way the tool goes."""

from __future__ import annotations

import json

from evalgap.blame import working_on
from evalgap.evals.run_case import run_case
from evalgap.evals.trace import Trace
from evalgap.index.source import Dependency, FunctionKey
from evalgap.interpreter import exploration
from evalgap.interpreter.execution import calls
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.machine import Focus, JumpKind
from evalgap.interpreter.stdlib.data import from_data
from evalgap.interpreter.values import UNKNOWN
from evalgap.interpreter.values.entities import Call


class Replays:
    def __init__(self, modules: Modules) -> None:
        self.focus = Focus()
        self._modules = modules
        self._traces: dict[tuple[FunctionKey, str], Trace] = {}

    def invalidate(self, dependencies: set[Dependency]) -> None:
        self._traces = {
            key: trace for key, trace in self._traces.items() if dependencies.isdisjoint(trace.dependencies)
        }

    def __call__(self, key: FunctionKey, arguments: str) -> Trace:
        if (key, arguments) not in self._traces:
            with working_on(key.path):
                self._traces[key, arguments] = self._run(key, arguments)
        return self._traces[key, arguments]

    def _run(self, key: FunctionKey, arguments: str) -> Trace:
        trace, definition = Trace(), self._modules.codebase.definition(key)
        with self._modules.run(self.focus) as vm:

            def call() -> None:
                assert definition
                function = exploration.function_for(vm, self._modules.load(vm, key.path), definition)
                given = {name: from_data(vm, value) for name, value in json.loads(arguments).items()}
                names = {each.arg for each in definition.parameters}
                start = len(vm.jumps)
                ends = vm.attempt(
                    lambda: calls.enter(vm, function, Call([], given, None, not names >= given.keys()))
                )
                vm.meet(ends + [(jump.version, UNKNOWN) for jump in vm.take(start, JumpKind.RAISE)])

            run_case(vm, ROOT, call, trace, key)
        trace.dependencies = tuple(vm.dependencies)
        return trace
