"""Detects a file's quotes, indentation and line width, and formats a test to match."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Final

from evalgap.suggestions.nodes import rewritten

WIDTH: Final = 88
_IMPORTS: Final = ast.Import | ast.ImportFrom


@dataclass(frozen=True, slots=True)
class CodeStyle:
    quote: str = '"'
    indent: str = "    "
    width: int = WIDTH

    def lines(self, node: ast.stmt, depth: int = 0) -> list[str]:
        node = rewritten(node, self._quoted)
        return self._statement(node, self.indent * depth)

    def _quoted(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.JoinedStr):
            return node
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            return None
        text = repr(node.value)
        if self.quote not in node.value:
            text = f"{self.quote}{text[1:-1]}{self.quote}"
        return ast.Name(text)

    def _statement(self, node: ast.stmt, margin: str) -> list[str]:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                head = self._signature(node, margin)
            case ast.With() | ast.AsyncWith():
                head = self._managers(node, margin)
            case ast.Assign(targets, value):
                return self._expression(
                    "".join(f"{ast.unparse(each)} = " for each in targets), value, "", margin
                )
            case ast.Expr(value):
                return self._expression("", value, "", margin)
            case ast.Assert(test) if not node.msg:
                return self._expression("assert ", test, "", margin)
            case _:
                lines = ast.unparse(ast.fix_missing_locations(node)).split("\n")
                return [margin + self._reindented(each) for each in lines if each]
        for each, following in zip(node.body, [*node.body[1:], None], strict=True):
            head += self._statement(each, margin + self.indent)
            head += [""] * (isinstance(each, _IMPORTS) and not isinstance(following, _IMPORTS | None))
        return head

    def _reindented(self, line: str) -> str:
        """`ast.unparse` indents by four spaces."""
        code = line.lstrip(" ")
        return self.indent * ((len(line) - len(code)) // 4) + code

    def _signature(self, node: ast.FunctionDef | ast.AsyncFunctionDef, margin: str) -> list[str]:
        decorators = [
            line for each in node.decorator_list for line in self._expression("@", each, "", margin)
        ]
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        opening, parameters = f"{margin}{keyword} {node.name}(", ast.unparse(node.args)
        closing = f") -> {ast.unparse(node.returns)}:" if node.returns else "):"
        if len(flat := opening + parameters + closing) <= self.width or not parameters:
            return [*decorators, flat]
        return [*decorators, opening, margin + self.indent + parameters, margin + closing]

    def _managers(self, node: ast.With | ast.AsyncWith, margin: str) -> list[str]:
        keyword = "async with " if isinstance(node, ast.AsyncWith) else "with "
        if len(flat := f"{margin}{keyword}{', '.join(map(ast.unparse, node.items))}:") <= self.width:
            return [flat]

        def lines_of(before: str, item: ast.withitem, after: str, margin: str) -> list[str]:
            alias = f" as {ast.unparse(item.optional_vars)}" if item.optional_vars else ""
            return self._expression(before, item.context_expr, alias + after, margin)

        if len(node.items) == 1:
            return lines_of(keyword, node.items[0], ":", margin)
        items = [line for each in node.items for line in lines_of("", each, ",", margin + self.indent)]
        return [f"{margin}{keyword}(", *items, f"{margin}):"]

    def _expression(self, before: str, node: ast.expr, after: str, margin: str) -> list[str]:
        """One line if it fits, or else a line for each argument or item."""
        flat = f"{margin}{before}{ast.unparse(node)}{after}"
        if len(flat) <= self.width:
            return [flat]
        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            return self._expression(f"{before}await ", node.value, after, margin)
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq) and len(node.ops) == 1:
            return self._expression(
                f"{before}{ast.unparse(node.left)} == ", node.comparators[0], after, margin
            )
        if isinstance(node, ast.Call) and not isinstance(node.func, ast.Lambda | ast.Await):
            opening, closing = f"{ast.unparse(node.func)}(", ")"
            items = [
                *(("", each) for each in node.args),
                *((f"{each.arg}=" if each.arg else "**", each.value) for each in node.keywords),
            ]
        elif isinstance(node, ast.Dict):
            opening, closing = "{}"
            items = [
                (f"{ast.unparse(key)}: " if key else "**", value)
                for key, value in zip(node.keys, node.values, strict=True)
            ]
        elif isinstance(node, ast.List):
            opening, closing = "[]"
            items = [("", each) for each in node.elts]
        else:
            return [flat]
        inner = margin + self.indent
        body = [line for label, each in items for line in self._expression(label, each, ",", inner)]
        return [f"{margin}{before}{opening}", *body, f"{margin}{closing}{after}"] if items else [flat]
