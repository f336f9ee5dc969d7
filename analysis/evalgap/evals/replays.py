"""Replays a dataset's expected tool call through the interpreter, to see which way the tool goes."""

from __future__ import annotations

import json

from evalgap.blame import working_on
from evalgap.evals.cases import run_case
from evalgap.evals.trace import Trace
from evalgap.semantics import calls, entry
from evalgap.semantics.entities import Call
from evalgap.semantics.heap import ROOT
from evalgap.semantics.machine import Focus, JumpKind
from evalgap.semantics.modules import Modules
from evalgap.semantics.source import FunctionKey, Read
from evalgap.semantics.stdlib.data import from_data
from evalgap.semantics.values import UNKNOWN


class Replays:
    def __init__(self, modules: Modules) -> None:
        self.focus = Focus()
        self._modules = modules
        self._traces: dict[tuple[FunctionKey, str], Trace] = {}

    def outdate(self, reads: set[Read]) -> None:
        self._traces = {key: trace for key, trace in self._traces.items() if reads.isdisjoint(trace.reads)}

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
                function = entry.function_for(vm, self._modules.load(vm, key.path), definition)
                given = {name: from_data(vm, value) for name, value in json.loads(arguments).items()}
                names = {each.arg for each in definition.parameters}
                start = len(vm.jumps)
                ends = vm.attempt(
                    lambda: calls.enter(vm, function, Call([], given, None, not names >= given.keys()))
                )
                vm.meet(ends + [(jump.version, UNKNOWN) for jump in vm.take(start, JumpKind.RAISE)])

            run_case(vm, ROOT, call, trace, key)
        trace.reads = tuple(vm.reads)
        return trace
