"""Runs one case of an eval that is code."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from evalgap.evals.trace import Trace
from evalgap.model import Eval
from evalgap.semantics.heap import Version
from evalgap.semantics.machine import Machine, OutOfSteps
from evalgap.semantics.source import WORD, FunctionKey, Read
from evalgap.semantics.visits import Doubt


@dataclass(frozen=True, slots=True)
class Deferred:
    """A case that a library's runner was asked to run. A model adds it to the machine's `facts`.

    It is run afterwards by itself, so that each case of a dataset is an eval with a trace of its own.
    """

    eval: Eval
    run: Callable[[Machine], object]
    version: Version | None
    """The state that it starts from. None at a module's top level."""


def run_case(
    vm: Machine, start: Version, action: Callable[[], object], trace: Trace, origin: FunctionKey, line: int
) -> None:
    """Adds what a case does to a trace.

    The case is taken to pass. If the exact reading says that it cannot, that reading is wrong somewhere,
    and a second one trusts only the assertions.
    """
    for lenient in (False, True):
        vm.restart(start)
        vm.lenient = lenient
        try:
            finished = vm.attempt(action)
        except (OutOfSteps, RecursionError):
            reason = "following this eval would pass the limit on steps or depth"
            vm.reads.add(Read("text", origin.path))
            trace.doubts.add(Doubt(origin.path, line, reason, functions=frozenset([origin]), is_limit=True))
            vm.dead_ends.append(ast.Pass())
            break
        if not finished and any(jump.kind == "skip" for jump in vm.jumps):
            return
        if not finished:
            vm.dead_ends.append(ast.Pass())
        if not vm.dead_ends:
            break
    else:
        for node in vm.dead_ends:
            if isinstance(node, ast.With | ast.AsyncWith | ast.For | ast.If | ast.Try):
                names = frozenset(WORD.findall(ast.unparse(node)))
                vm.reads.add(Read("text", origin.path))
                trace.doubts.add(
                    Doubt(origin.path, line, "this eval could not be followed to its end", names)
                )
    vm.lenient = False
    trace.add(vm)
