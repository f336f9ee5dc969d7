"""Builds the syntax trees of test code. The user's strings enter only as constants, so they stay text."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, Final, NamedTuple, TypeVar

from evalgap.frameworks.kit.testing import Template
from evalgap.index.source import names_in
from evalgap.syntax import split_camel_case

N = TypeVar("N", bound=ast.AST)
MOCKS: Final = ("MagicMock", "AsyncMock", "Mock")
ASYNC_METHODS: Final = ("__aenter__", "__aexit__", "__anext__")
"""Those that are an `AsyncMock` even on a `MagicMock`."""


class Origin(NamedTuple):
    """`from module import name`, or with no name, `import module`."""

    module: str
    name: str | None = None


def ref(module: str, name: str | None = None) -> ast.Name:
    """A name that brings its import along."""
    node = ast.Name(name or module)
    vars(node)["origin"] = Origin(module, name)
    return node


def origin_of(node: ast.AST) -> Origin | None:
    return vars(node).get("origin")


def call(function: ast.expr, /, *args: ast.expr, **keywords: ast.expr) -> ast.Call:
    return ast.Call(function, list(args), [ast.keyword(*each) for each in keywords.items()])


def dotted(base: ast.expr, *names: str) -> ast.expr:
    for name in names:
        base = ast.Attribute(base, name)
    return base


def mock(is_async: bool = False, /, **settings: ast.expr) -> ast.Call:
    return call(ref("unittest.mock", "AsyncMock" if is_async else "MagicMock"), **settings)


def is_mock(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in MOCKS


def skip_mark(reason: str) -> ast.expr:
    return call(dotted(ref("pytest"), "mark", "skip"), reason=literal(reason))


def assignment(target: ast.expr | str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(target) if isinstance(target, str) else target], value, lineno=0)


def literal(value: Any) -> ast.expr:
    """Data as code. It may hold trees."""
    if isinstance(value, ast.expr):
        return value
    if isinstance(value, dict):
        return ast.Dict([*map(literal, value)], [*map(literal, value.values())])
    if isinstance(value, list | tuple):
        return (ast.List if isinstance(value, list) else ast.Tuple)([*map(literal, value)])
    return ast.Constant(value)


def rewritten(node: N, change: Callable[[ast.AST], ast.AST | None]) -> N:
    """A copy in which each node is replaced by what `change` gives for it, if anything."""

    def visit(item: Any) -> Any:
        if isinstance(item, list):
            return [visit(each) for each in item]
        if not isinstance(item, ast.AST):
            return item
        if (new := change(item)) is not None:
            return new
        new = copy(item)
        for name, value in ast.iter_fields(item):
            setattr(new, name, visit(value))
        return new

    result: N = visit(node)
    return result


def filled(template: Template, **parts: ast.expr) -> list[ast.stmt]:
    """A framework's template with these parts for its names in capitals. Other names bring their imports."""
    for statement in ast.parse("\n".join(template.imports)).body:
        match statement:
            case ast.ImportFrom(module=str(module), names=names):
                parts |= {each.name: ref(module, each.name) for each in names}
            case ast.Import(names=names):
                parts |= {each.name: ref(each.name) for each in names}
    return rewritten(ast.parse(template.code), lambda node: parts.get(getattr(node, "id", ""))).body


def filled_value(template: Template, **parts: ast.expr) -> ast.expr:
    """`filled`, for a template that is one expression."""
    (statement,) = filled(template, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value


def swapped(tree: N, old: ast.AST, new: ast.AST) -> N:
    return rewritten(tree, lambda node: new if node is old else None)


def renamed(tree: N, old: str, new: str) -> N:
    return rewritten(tree, lambda node: ast.Name(new) if getattr(node, "id", None) == old else None)


def own_expressions(statement: ast.AST) -> Iterator[ast.expr]:
    """Every expression of a statement, without those of the statements inside it."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr | ast.withitem):
            yield from (node for node in ast.walk(child) if isinstance(node, ast.expr))


def identifier(*words: str) -> str:
    """The words as one name, in snake case."""
    return "_".join(re.findall(r"[^\W_]+", split_camel_case(" ".join(words)).lower()))


def unused(name: str, taken: Sequence[str] | set[str]) -> str:
    number, candidate = 1, name
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def with_own_imports(
    tests: list[ast.stmt], imports: list[ast.Import | ast.ImportFrom]
) -> tuple[list[ast.stmt], list[ast.Import | ast.ImportFrom]]:
    """Moves into each test the imports that its body uses, since even a skipped test's file is imported."""
    bound = {each: each.names[0].asname or each.names[0].name for each in imports}
    needed_outside = set()
    for test in tests:
        assert isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef)
        needed_outside |= names_in(*test.decorator_list)
        used = names_in(*test.body)
        test.body[:0] = [each for each in imports if bound[each] in used]
    return tests, [each for each in imports if bound[each] in needed_outside]
