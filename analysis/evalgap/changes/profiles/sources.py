"""Pieces of code with their scopes, and how to find them by place or by name."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Final, NamedTuple

from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, SourceFile, last_name
from evalgap.model import Span
from evalgap.syntax import children_of

CALLABLES: Final = (*FUNCTION_NODES, ast.Lambda)


@dataclass(frozen=True, eq=False)
class Scope:
    file: SourceFile
    node: ast.AST
    outer: Scope | None = None
    call: Source | None = None
    """The call that entered it, if one is known."""
    this: Source | None = None
    """For a method, its object as the call that builds it."""

    @property
    def functions(self) -> list[ast.AST]:
        """Those whose calls are under way, innermost first."""
        if self.call:
            return [self.node, *self.call.scope.functions]
        return self.outer.functions if self.outer else []


class Source(NamedTuple):
    """An expression or a definition, in its scope."""

    node: ast.AST
    scope: Scope
    condition: Source | None = None
    """What must hold for it to be the value."""
    this: Source | None = None
    """For a method, the object that it was taken from."""

    def part(self, node: ast.AST) -> Source:
        return Source(node, self.scope)

    @property
    def span(self) -> Span | None:
        """None for what stands in no file, such as an import's meaning."""
        node = self.node
        is_written = isinstance(node, ast.expr | ast.stmt) and hasattr(node, "lineno")
        return self.scope.file.span(node) if is_written else None  # type: ignore[arg-type]


class _AnyInstance(ast.Call):
    """An object that is known only by its class."""


def is_typed_only(source: Source) -> bool:
    return isinstance(source.node, _AnyInstance)


def keywords_of(node: ast.AST) -> dict[str, ast.expr]:
    """Of a call, or of a dict with text for keys."""
    if isinstance(node, ast.Dict):
        keys = (getattr(each, "value", None) for each in node.keys)
        return {key: value for key, value in zip(keys, node.values, strict=True) if type(key) is str}
    return {each.arg: each.value for each in node.keywords if each.arg} if isinstance(node, ast.Call) else {}


def defaults_of(signature: ast.arguments) -> dict[ast.arg, ast.expr | None]:
    """Of every named parameter, the positional ones first."""
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults]
    return dict(zip([*positional, *signature.kwonlyargs], [*defaults, *signature.kw_defaults], strict=True))


def name_of(node: ast.AST) -> str:
    return last_name(node) if isinstance(node, ast.expr) else getattr(node, "name", "")


class Finder:
    """For one state of the files. It gives the same scope each time, so that sources can be compared."""

    def __init__(self, codebase: Codebase) -> None:
        self.codebase = codebase
        self._scope = cache(Scope)
        self._having = cache(self._files_having)
        self.any_instance = cache(lambda cls: cls.part(_AnyInstance(cls.node, [], [])))

    def module(self, path: str) -> Scope:
        file = self.codebase.file(path)
        return self._scope(file, file.parsed.tree)

    def inside(self, definition: Source, call: Source | None = None) -> Scope:
        """The scope of a function's or class's body."""
        outer, this = definition.scope, definition.this
        if isinstance(outer.node, ast.ClassDef) and outer.outer:
            this, outer = this or self.any_instance(Source(outer.node, outer.outer)), outer.outer
        return self._scope(outer.file, definition.node, outer, call, this)

    def at(self, span: Span) -> Source | None:
        """The call or definition that has exactly this place."""
        found = self.around(span.path, span.line) if span.path in self.codebase else ()
        return next(
            (each for each in found if isinstance(each.node, (ast.Call, *CALLABLES)) and each.span == span),
            None,
        )

    def mentions(self, name: str, among: str = "") -> Iterator[Source]:
        """The code around each line that has a name, in the files outside the tests that have `among`."""
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        for file in self._having(among):
            for number, line in enumerate(file.lines, 1) if name in file.text else ():
                if name in line and word.search(line):
                    yield from self.around(file.path, number)

    def _files_having(self, text: str) -> list[SourceFile]:
        files = map(self.codebase.file, self.codebase.paths)
        return [each for each in files if not each.is_test and text in each.text]

    def around(self, path: str, line: int) -> Iterator[Source]:
        """All the code on a line or around it, outermost first."""
        scope = self.module(path)
        waiting = [Source(scope.node, scope)]
        for each in waiting:
            yield each
            is_scope = isinstance(each.node, (*CALLABLES, ast.ClassDef))
            scope = self.inside(each) if is_scope else each.scope
            for child in children_of(each.node):
                if getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line):
                    waiting.append(Source(child, scope))
