"""Puts the probe's calls into a module's tree. Every statement keeps its line."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import CodeType
from typing import Any

from .watch import NAME

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def compiled(
    source: bytes, filename: str, path: str, sites: dict[str, object], marks_blocks: bool
) -> CodeType:
    tree = ast.parse(source, filename)
    _Instrumenter(path, sites, marks_blocks).module(tree, b"lambda" in source)
    return compile(tree, filename, "exec", dont_inherit=True)


class _Instrumenter:
    def __init__(self, path: str, sites: dict[str, object], marks_blocks: bool) -> None:
        self._path, self._sites, self._marks_blocks = path, sites, marks_blocks

    def module(self, tree: ast.Module, has_lambdas: bool) -> None:
        nodes = ast.walk(tree) if has_lambdas else ()
        for node in [each for each in nodes if isinstance(each, ast.Lambda)]:
            if self._place(node.body) in self._sites:
                entered = ast.BoolOp(ast.Or(), [self._call("enters", node), node.body])
                node.body = self._call("gives", node.body, ast.copy_location(entered, node.body))
        self._visit(tree, None)

    def _place(self, node: Any) -> str:
        return f"{self._path}:{node.lineno}:{node.col_offset}"

    def _call(self, method: str, about: Any, *values: ast.expr, at: Any = None) -> ast.expr:
        at = at or about
        where = {"lineno": at.lineno, "end_lineno": at.lineno, "col_offset": 0, "end_col_offset": 0}
        function = ast.Attribute(ast.Name(NAME, ast.Load(), **where), method, ast.Load(), **where)
        return ast.Call(function, [ast.Constant(self._place(about), **where), *values], [], **where)

    def _statement(self, method: str, about: Any, *values: ast.expr, at: Any = None) -> ast.stmt:
        call = self._call(method, about, *values, at=at)
        return ast.copy_location(ast.Expr(call), call)

    def _visit(self, node: Any, function: Any) -> None:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        function = node if is_function else None if isinstance(node, ast.ClassDef) else function
        for name in _BLOCKS:
            block = getattr(node, name, ())
            for each in block:
                if hasattr(each, "body") or hasattr(each, "cases"):
                    self._visit(each, function)
            if function and block and isinstance(block[0], ast.stmt):
                setattr(node, name, list(self._probed(block, function, starts_block=not is_function)))
        if is_function:
            first = int(ast.get_docstring(node, clean=False) is not None)
            node.body.insert(
                first, self._statement("enters", node, at=node.body[min(first, len(node.body) - 1)])
            )

    def _probed(self, block: list[Any], function: Any, starts_block: bool) -> Iterator[ast.stmt]:
        for each in block:
            if self._marks_blocks and starts_block:
                yield self._statement(
                    "steps", function, ast.copy_location(ast.Constant(each.lineno), each), at=each
                )
            starts_block = hasattr(each, "body") or hasattr(each, "cases")
            if self._place(each) in self._sites:
                giver = each if isinstance(each, ast.Return) else getattr(each, "value", None)
                if isinstance(giver, ast.Return | ast.Yield) and giver.value:
                    giver.value = self._call("gives", each, giver.value)
                elif isinstance(each, ast.Raise) and each.exc:
                    each.exc = self._call("raises", each, each.exc)
                elif isinstance(each, ast.Raise):
                    yield self._statement("raises", each, ast.copy_location(ast.Constant(None), each))
                else:
                    yield self._statement("passes", each)
            yield each
