"""Follows evals that no test runner collects: a script's main block, and a test file's top level."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.evals.run_case import run_case
from evalgap.evals.trace import Trace
from evalgap.index.source import FunctionKey, SourceFile
from evalgap.interpreter import exploration
from evalgap.interpreter.execution import assertions
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN
from evalgap.interpreter.visits import Check, UnfollowedCall

_EVAL_PATH: Final = re.compile(r"(^|/)(run_)?eval(s|uate|uations?)?[/_.]|_evals?\.py$")


def is_script(file: SourceFile) -> bool:
    """Whether it may be run by name as an eval."""
    return bool(_EVAL_PATH.search(file.path)) or (file.is_test and _asserts_in_main(file))


def _asserts_in_main(file: SourceFile) -> bool:
    return "__main__" in file.text and "assert " in file.text


def loose_code(file: SourceFile, relevant: frozenset[str] | None, runs_main: bool) -> list[ast.stmt]:
    """The statements outside every test, if they may run a unit."""
    on_load = [
        each
        for each in file.parsed.tree.body
        if isinstance(each, ast.Assign | ast.Expr)
        and any(type(inner) is ast.Call for inner in ast.walk(each.value))
    ]
    code = on_load + (exploration.main_block(file) if runs_main and is_script(file) else [])
    return (
        code if relevant is None or any(not relevant.isdisjoint(file.words_of(each)) for each in code) else []
    )


def run_loose_code(file: SourceFile, code: list[ast.stmt], has_tests: bool, vm: Machine) -> Trace:
    module, trace = vm.modules.load(vm, file.path), Trace()

    def run() -> None:
        exploration.run_block(vm, module, code)
        if has_tests:
            # Any of them may assert on what was kept.
            assertions.verify(vm, UNKNOWN, Check.LOOSE)

    whole = FunctionKey(file.path, "")
    run_case(vm, ROOT, run, trace, whole)
    if not (file.is_test or _asserts_in_main(file)):
        # Nothing is seen to be checked, so it is an eval only if a library that is not known makes it one.
        return Trace(doubts={each for each in trace.doubts if each.library})
    if (
        has_tests
        or _EVAL_PATH.search(file.path)
        or not any(each in code for each in exploration.main_block(file))
    ):
        return trace
    reached = {each.function for each in trace.calls}.union(
        *(keys for each in trace.runs for keys in each.names.values())
    )
    reason = "pytest collects no test here, so this main block may never run"
    return Trace(
        doubts={*trace.doubts, UnfollowedCall(whole, code[-1].lineno, reason, functions=frozenset(reached))}
    )
