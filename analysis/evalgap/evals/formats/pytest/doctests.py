"""Turns the doctests that pytest collects into assertions, line for line, and follows them."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.selection import LeftOut, left_out_file
from evalgap.evals.run_case import run_case
from evalgap.evals.trace import Trace
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, Dependency, FunctionKey, ReadKind
from evalgap.interpreter.execution import statements
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN
from evalgap.interpreter.values.entities import Module, Scope
from evalgap.model import OnRequest

if TYPE_CHECKING:
    from doctest import Example


class Doctest(NamedTuple):
    name: str
    line: int
    code: str
    """Python, with each example on the line that it has in the file."""


def doctests_run(codebase: Codebase, path: str) -> LeftOut | None:
    """None if a plain run has the file's doctests. They may be run on request, or not at all."""
    settings = settings_for(codebase, path)
    if not path.endswith(".py"):
        is_collected = any(fnmatchcase(posixpath.basename(path), each) for each in settings.doctest_globs)
        return left_out_file(settings, path, any_name=True) if is_collected else LeftOut()
    if ">>> " not in (text := codebase.file(path).text):
        return LeftOut()
    left_out = left_out_file(settings, path, any_name=True) if settings.doctests_modules else LeftOut()
    if left_out and "testmod(" in text:
        return LeftOut(OnRequest.PATH)
    return left_out and LeftOut()


def doctests_in(codebase: Codebase, path: str) -> Iterator[Doctest]:
    from doctest import SKIP, DocTestParser

    for name, line, text in _texts_in(codebase, path):
        try:
            examples = [each for each in DocTestParser().get_examples(text) if not each.options.get(SKIP)]
        except ValueError:
            continue
        lines: list[str] = []
        for example in examples:
            lines += [""] * (line + example.lineno - 1 - len(lines))
            lines += _as_code(example).splitlines()
        if examples:
            yield Doctest(name, line + examples[0].lineno, "\n".join(lines))


def _texts_in(codebase: Codebase, path: str) -> Iterator[tuple[str, int, str]]:
    name, file = posixpath.basename(path), codebase.file(path)
    if not path.endswith(".py"):
        yield name, 1, file.text
        return
    for node in ast.walk(file.parsed.tree):
        if isinstance(node, (ast.Module, ast.ClassDef, *FUNCTION_NODES)) and (
            text := ast.get_docstring(node, False)
        ):
            yield getattr(node, "name", name), node.body[0].lineno, text


def _as_code(example: Example) -> str:
    try:
        (statement,) = ast.parse(example.source).body
    except (SyntaxError, ValueError):
        return example.source
    if example.exc_msg and not hasattr(statement, "body"):
        kind, _, message = example.exc_msg.strip().partition(": ")
        pattern = re.escape(message.partition("...")[0]) or None
        return f"with __raises__({_as_name(kind)}, match={pattern!r}): {ast.unparse(statement)}"
    if not (example.want and isinstance(statement, ast.Expr)):
        return example.source
    shown, wanted = statement.value, example.want.removesuffix("\n")
    match shown:
        case ast.Call(ast.Name("print"), [printed], []) if "..." not in wanted:
            return f"assert str({ast.unparse(printed)}) == {wanted!r}"
        case ast.Call(ast.Name("print" | "pprint"), [printed, *_]):
            shown = printed
    try:
        literal = repr(ast.literal_eval(wanted)) if "..." not in wanted else "__unknown__"
    except (SyntaxError, ValueError, TypeError):
        literal = "__unknown__"
    return f"assert ({ast.unparse(shown)}) == {literal}"


def _as_name(exception: str) -> str:
    name = exception.rpartition(".")[2]
    return name if name.isidentifier() else "__unknown__"


def run_doctest(path: str, doctest: Doctest, vm: Machine) -> Trace:
    vm.dependencies.add(Dependency(ReadKind.TEXT, path))
    file, trace = vm.codebase.new_file(path, doctest.code), Trace()
    file.is_test = True

    def run() -> None:
        module = vm.heap.new(Module(file))
        if path.endswith(".py"):
            module.enclosing = vm.modules.load(vm, path)
        names = {"__raises__": vm.library.lookup("pytest.raises"), "__unknown__": UNKNOWN}
        statements.run_forgivingly(vm, file.parsed.tree.body, vm.heap.new(Scope(names, module, module, None)))

    run_case(vm, ROOT, run, trace, FunctionKey(path, ""))
    return trace
