"""Follows evals that no test runner collects: a script's main block, a test file's top level, a notebook."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable
from typing import Final

from evalgap.evals.run_case import run_case
from evalgap.evals.trace import Trace
from evalgap.files.notebooks import NOTEBOOK, place_of
from evalgap.index.imports import Import
from evalgap.index.source import FUNCTION_NODES, WORD, FunctionKey, SourceFile, last_name
from evalgap.interpreter import exploration
from evalgap.interpreter.execution import assertions
from evalgap.interpreter.execution.modules import Modules, module_name
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, functions_in
from evalgap.interpreter.values.entities import Module
from evalgap.interpreter.visits import Check, UnfollowedCall
from evalgap.model import Eval, OnRequest, Span

_EVAL_PATH: Final = re.compile(r"(^|/)(run_)?eval(s|uate|uations?)?[/_.]|_evals?\.py$")
_RUNNER: Final = re.compile(r"eval|experiment|benchmark", re.IGNORECASE)
"""In the names of the libraries that run evals, and of their runners."""
_RUNNER_CALL: Final = re.compile(r"\.a?(?:[eE]valuat(?:e|ion)|Eval|run_experiment|run_evals?)\(")
_RUNNER_OPTION: Final = re.compile(r"\b(?:task|dataset|cases|scorers?|evaluators|(?:scoring_)?metrics)=")
_SCORES: Final = re.compile(r"expected|passed|failed|failures|score|accuracy|correct", re.IGNORECASE)
_CHECKS_ON_LOAD: Final = (ast.Assert, ast.With, ast.For, ast.Try)


def is_script(file: SourceFile, modules: Modules) -> bool:
    """Whether it may be run by name as an eval."""
    if is_notebook(file):
        return bool(file.text or file.problems)
    return _is_named_as_eval(file) or _uses_unknown_runner(file, modules)


def is_notebook(file: SourceFile) -> bool:
    return file.path.endswith(NOTEBOOK)


def _is_named_as_eval(file: SourceFile) -> bool:
    return bool(_EVAL_PATH.search(file.path)) or (file.is_test and _asserts_in_main(file))


def _uses_unknown_runner(file: SourceFile, modules: Modules) -> bool:
    may_be_one = "task=" in file.text or any(word in file.text for word in ("val", "xperiment", "enchmark"))
    if not (may_be_one and (options := set(_RUNNER_OPTION.findall(file.text)))):
        return False
    is_called = len(options) > 1 or bool(_RUNNER_CALL.search(file.text))
    foreign = (each for each in file.imports if _is_unknown(each, file, modules))
    return any(is_called or _RUNNER.search(f"{each.module} {each.name}") for each in foreign)


def _is_unknown(imported: Import, file: SourceFile, modules: Modules) -> bool:
    is_unmodelled = not imported.level and modules.library.is_unknown(imported.package)
    return is_unmodelled and not modules.codebase.resolve(imported.module, file.path)


def _asserts_in_main(file: SourceFile) -> bool:
    return "__main__" in file.text and "assert " in file.text


def _asserts_at_top(file: SourceFile) -> bool:
    statements = (node for each in file.parsed.tree.body for node in _outside_functions(each))
    return bool(_EVAL_PATH.search(file.path)) and any(type(each) is ast.Assert for each in statements)


def loose_code(file: SourceFile, relevant: frozenset[str] | None, runs_main: bool) -> list[ast.stmt]:
    """The statements outside every test, if they may run a unit."""
    body = file.parsed.tree.body
    on_load = [
        each
        for each in body
        if isinstance(each, (ast.Assign, ast.Expr, *_CHECKS_ON_LOAD * file.is_test))
        and any(type(inner) in (ast.Call, ast.Assert) for inner in ast.walk(each))
    ]
    is_whole = is_notebook(file) or (runs_main and not file.is_test)
    code = (body if is_whole else on_load) + (exploration.main_block(file) if runs_main else [])
    return (
        code if relevant is None or any(not relevant.isdisjoint(file.words_of(each)) for each in code) else []
    )


def eval_of(file: SourceFile, code: list[ast.stmt]) -> Eval:
    """Loose code as one eval, placed at its first assertion or else its first call."""
    kinds = (ast.Assert, ast.Call) if is_notebook(file) else (ast.Call,)
    nodes = [node for each in code for node in _outside_functions(each)]
    line = next((getattr(node, "lineno", 1) for kind in kinds for node in nodes if type(node) is kind), 1)
    name = posixpath.basename(file.path)
    if not is_notebook(file):
        return Eval(name, "script", Span(file.path, line, line))
    cell, line = place_of(file.lines, line)
    return Eval(f"{name} (cell {cell})", "notebook", Span(file.path, line, line), on_request=OnRequest.PATH)


def _outside_functions(statement: ast.stmt) -> Iterable[ast.AST]:
    return () if isinstance(statement, (*FUNCTION_NODES, ast.ClassDef)) else ast.walk(statement)


def run_loose_code(file: SourceFile, code: list[ast.stmt], has_tests: bool, vm: Machine) -> Trace:
    module, trace = vm.modules.load(vm, file.path), Trace()
    checks = file.is_test or _asserts_in_main(file) or _asserts_at_top(file)

    def run() -> None:
        exploration.run_block(vm, module, code)
        if not (checks or "main" in file.called) and (main := file.find("main")):
            # A console script may start it.
            exploration.run_anyhow(vm, exploration.function_for(vm, module, main))
        if not file.is_test or is_notebook(file):
            _doubt_what_is_left_to_runners(vm, module)
        if has_tests:
            # Any of them may assert on what was kept.
            assertions.verify(vm, UNKNOWN, Check.LOOSE)

    whole = FunctionKey(file.path, "")
    run_case(vm, ROOT, run, trace, whole)
    if not checks:
        # Nothing is seen to be checked, so it is an eval only if a runner that is not known makes it one.
        doubts = {each for each in trace.doubts if each.library or _RUNNER.search(each.method)}
        named = (
            keys
            for run in trace.runs
            for name, keys in run.names.items()
            if name in run.mentioned | run.suspected
        )
        called = frozenset(each.function for each in trace.calls).union(*named)
        if called and _EVAL_PATH.search(file.path) and _SCORES.search(file.text):
            reason = "this script asserts nothing, and may score the results in its own way"
            doubts.add(UnfollowedCall(whole, code[-1].lineno, reason, functions=called))
        return Trace(doubts=doubts)
    if (
        has_tests
        or is_notebook(file)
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


def _doubt_what_is_left_to_runners(vm: Machine, module: Module) -> None:
    """A library's own command may run what it decorates, is a base of, or makes."""
    file = module.file
    packages = {each.alias: each.package for each in file.imports if not each.level}
    for statement in file.parsed.tree.body:
        makers = getattr(statement, "decorator_list", [getattr(statement, "value", None)])
        makers = [*makers, *getattr(statement, "bases", ())]
        makers = [each for each in makers if each and "assert" not in last_name(each)]
        libraries = (packages.get(WORD.findall(f"{ast.unparse(each)} _")[0], "") for each in makers)
        for library in libraries:
            if vm.library.is_unknown(library) and not vm.codebase.resolve(library, file.path):
                vm.scope, vm.node = module, statement
                functions = _functions_of(vm, module, statement)
                vm.doubt(f"`{library}` may run this as an eval", functions=functions, library=library)
    for test in (each for each in file.outermost if is_notebook(file) and each.is_case):
        if test.node.name not in file.called and "." not in test.key.symbol:
            vm.scope, vm.node = module, test.node
            vm.doubt("a notebook's runner may run this test", functions=frozenset([test.key]))


def _functions_of(vm: Machine, module: Module, statement: ast.stmt) -> frozenset[FunctionKey]:
    if isinstance(statement, FUNCTION_NODES):
        return frozenset([module.file.definition(statement, None).key])
    if isinstance(statement, ast.ClassDef):
        return frozenset(each.key for each in module.file.outermost if each.key.top_name == statement.name)
    names = (each.id for each in ast.walk(statement) if type(each) is ast.Name)
    return functions_in([module_name(vm, module, name) for name in names])
