"""A test as text, in the style of the file that it goes into."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Final

from evalgap.suggestions.nodes import rewritten

WIDTH: Final = 88


@dataclass(frozen=True, slots=True)
class Layout:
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
        inner = margin + self.indent
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            parameters = ast.unparse(node.args)
            head = [f"{margin}{keyword} {node.name}({parameters}){returns}:"]
            if len(head[0]) > self.width and parameters:
                head = [f"{margin}{keyword} {node.name}(", f"{inner}{parameters}", f"{margin}){returns}:"]
            head = [
                line for each in node.decorator_list for line in self._expression("@", each, "", margin)
            ] + head
        elif isinstance(node, ast.With | ast.AsyncWith):
            keyword = f"{margin}{'async ' * isinstance(node, ast.AsyncWith)}with "
            head = [f"{keyword}{', '.join(map(ast.unparse, node.items))}:"]
            if len(head[0]) > self.width:
                items = [
                    (
                        each.context_expr,
                        f" as {ast.unparse(each.optional_vars)}" if each.optional_vars else "",
                    )
                    for each in node.items
                ]
                head = [
                    f"{keyword}(",
                    *(
                        line
                        for item, alias in items
                        for line in self._expression("", item, f"{alias},", inner)
                    ),
                    f"{margin}):",
                ]
                if len(items) == 1:
                    head = self._expression(keyword.lstrip(), items[0][0], f"{items[0][1]}:", margin)
        elif isinstance(node, ast.Assign):
            return self._expression(
                "".join(f"{ast.unparse(each)} = " for each in node.targets), node.value, "", margin
            )
        elif isinstance(node, ast.Expr):
            return self._expression("", node.value, "", margin)
        elif isinstance(node, ast.Assert) and not node.msg:
            return self._expression("assert ", node.test, "", margin)
        else:
            lines = ast.unparse(ast.fix_missing_locations(node)).split("\n")
            return [
                margin + self.indent * ((len(each) - len(each.lstrip(" "))) // 4) + each.lstrip(" ")
                for each in lines
                if each
            ]
        return head + [line for each in node.body for line in self._statement(each, inner)]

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
