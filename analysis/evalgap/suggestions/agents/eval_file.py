"""`EvalFile`: a test file of one kind of agent-level evals, with the helpers that they share."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from evalgap.frameworks.kit.testing import Harness, Template
from evalgap.index.source import FUNCTION_NODES, names_in
from evalgap.suggestions.agents import offline
from evalgap.suggestions.nodes import filled, rewritten
from evalgap.suggestions.output.lint_settings import lint_settings
from evalgap.suggestions.output.writer import add_tests
from evalgap.suggestions.seeds.placement import file_for_tests_of
from evalgap.suggestions.simulation.simulator import Simulator


class Helper(NamedTuple):
    source: str
    node: ast.stmt


class Added(NamedTuple):
    text: str
    snippet: str
    spelled: ast.expr
    """The expression that was asked about, as the file spells it."""


@cache
def helpers_in(source: str) -> dict[str, Helper]:
    """Each as it is written, so that it keeps its comments."""
    lines, found = source.splitlines(), {}
    for node in ast.parse(source).body:
        found[_name_of(node)] = Helper("\n".join(lines[_first_line(node) - 1 : node.end_lineno]) + "\n", node)
    return found


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _name_of(node: ast.stmt) -> str:
    named = node.targets[0] if isinstance(node, ast.Assign) else node
    return getattr(named, "name", None) or getattr(named, "id", "")


class EvalFile:
    def __init__(self, simulator: Simulator, harness: Harness, source_path: str, kind: str) -> None:
        self._simulator = simulator
        self._harness = harness
        codebase, stem = simulator.codebase, source_path.removesuffix(".py").removesuffix("/__init__")
        self.path = re.sub(r"_\d+\.py$", ".py", file_for_tests_of(codebase, f"{stem}_{kind}.py"))
        self.is_new = self.path not in codebase
        self.text = "" if self.is_new else codebase.file(self.path).text
        self.is_writable = codebase.contents.in_scope(self.path) and (
            self.is_new or not codebase.file(self.path).problems
        )
        self.neighbour = posixpath.join(posixpath.dirname(self.path), "test_.py")
        """A file beside it, which has none of its fixtures."""

    def defines(self, name: str) -> bool:
        return any(_name_of(each) == name for each in ast.parse(self.text).body)

    def line_of(self, name: str) -> int:
        node = next(each for each in ast.parse(self.text).body if _name_of(each) == name)
        return _first_line(node)

    def script(self, source: str, **parts: ast.expr) -> list[ast.stmt]:
        """A script of the harness, filled in."""
        return filled(Template(source, (self._harness.imports, offline.IMPORTS)), **parts)

    def value(self, source: str, **parts: ast.expr) -> ast.expr:
        (statement,) = self.script(source, **parts)
        assert isinstance(statement, ast.Expr)
        return statement.value

    def with_test(self, test: ast.stmt, asked: ast.expr, more_helpers: str = "") -> Added | None:
        """The test imports the repository's modules itself, so its fixtures and marks apply by then."""
        helpers = self._missing(helpers_in(more_helpers) | helpers_in(self._harness.helpers), test)
        uses = self.script("\n".join(each.source for each in helpers))
        (test, spelled, *_), imports = self._simulator.linked(self.path, [test, ast.Expr(asked), *uses])
        assert isinstance(test, FUNCTION_NODES) and isinstance(spelled, ast.Expr)
        own = [each for each in imports if self._is_own(each)]
        test.body[:0] = own
        bound = {ast.unparse(each) for each in _one_by_one(ast.parse(self.text).body)}
        others = [each for each in imports if each not in own and ast.unparse(each) not in bound]
        settings = lint_settings(self._simulator.codebase.contents, self.path)
        if (written := add_tests(self.text, (), [test], others, settings)) is None:
            return None
        lines, sources = re.split(r"(?<=\n)", written.text), [each.source for each in helpers]
        added = "".join(f"{each}\n\n" for each in sources).replace(
            "\n", "\r\n" if "\r\n" in self.text else "\n"
        )
        lines.insert(written.line - 1, added)
        return Added("".join(lines), "\n\n".join([*sources, written.snippet]), spelled.value)

    def is_helper(self, node: ast.stmt) -> bool:
        return _name_of(node) in helpers_in(self._harness.helpers)

    @property
    def changed_helper(self) -> str:
        """One that is no longer as the harness has it, and so may do anything."""
        helpers = helpers_in(self._harness.helpers)
        own = filter(self.is_helper, ast.parse(self.text).body)
        return next(
            (_name_of(each) for each in own if _shape(each) != _shape(helpers[_name_of(each)].node)), ""
        )

    def _missing(self, helpers: dict[str, Helper], test: ast.stmt) -> list[Helper]:
        wanted = names_in(test) | {name for name, each in helpers.items() if "autouse" in each.source}
        for name in reversed(helpers):
            wanted |= names_in(helpers[name].node) if name in wanted else set()
        return [each for name, each in helpers.items() if name in wanted and not self.defines(name)]

    def _is_own(self, node: ast.Import | ast.ImportFrom) -> bool:
        module = getattr(node, "module", None) or node.names[0].name
        is_of_harness = ast.unparse(node) in map(
            ast.unparse, _one_by_one(ast.parse(self._harness.imports).body)
        )
        return not is_of_harness and self._simulator.codebase.resolve(module, self.path) is not None


def _one_by_one(statements: Iterable[ast.stmt]) -> Iterable[ast.stmt]:
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [each], node.level) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (ast.Import([each]) for each in node.names)


def _shape(node: ast.stmt) -> str:
    """What a formatter, or a reworded docstring, leaves as it is."""

    def without_text(each: ast.AST) -> ast.AST | None:
        return ast.Pass() if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant) else None

    return ast.dump(rewritten(node, without_text))
