"""Detects a file's quotes, indentation and line width, and formats a test to match."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from itertools import groupby
from textwrap import wrap
from typing import Final

from evalgap.suggestions.nodes import rewritten
from evalgap.suggestions.output.imports import ImportNode, import_lines
from evalgap.suggestions.output.lint_settings import LintSettings

MIN_PIECE: Final = 20
"""Of a string that is too long for its line."""


def _target(node: ast.expr) -> str:
    """Names that are unpacked need no brackets."""
    is_unpacked = isinstance(node, ast.Tuple) and len(node.elts) > 1
    return ast.unparse(node)[1:-1] if is_unpacked else ast.unparse(node)


@dataclass(frozen=True, slots=True)
class CodeStyle:
    quote: str = '"'
    indent: str = "    "
    settings: LintSettings = field(default_factory=LintSettings)

    @property
    def width(self) -> int:
        return self.settings.width

    def lines(self, node: ast.stmt, depth: int = 0) -> list[str]:
        node = rewritten(node, self._quoted)
        return self._statement(node, self.indent * depth)

    def _quoted(self, node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.JoinedStr):
            return node
        if isinstance(node, ast.Call) and not node.keywords and [*map(type, node.args)] == [ast.GeneratorExp]:
            # `ast.unparse` gives it brackets of its own.
            function, items = (rewritten(each, self._quoted) for each in (node.func, node.args[0]))
            bare = ast.Name(ast.unparse(items)[1:-1])
            vars(bare)["is_generator"] = True
            return ast.Call(function, [bare], [])
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)):
            return None
        if isinstance(node.value, bytes):
            return ast.Name(f"b{self._spelled(node.value.decode())}") if node.value.isascii() else None
        spelled = ast.Name(self._spelled(node.value))
        vars(spelled)["text"] = node.value
        return spelled

    def _spelled(self, text: str) -> str:
        return repr(text) if self.quote in text else f"{self.quote}{repr(text)[1:-1]}{self.quote}"

    def _statement(self, node: ast.stmt, margin: str) -> list[str]:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                head = self._signature(node, margin)
            case ast.With() | ast.AsyncWith():
                head = self._managers(node, margin)
            case ast.Assign(targets, value):
                return self._expression("".join(f"{_target(each)} = " for each in targets), value, "", margin)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                return self._expression(
                    f"{ast.unparse(target)}: {ast.unparse(annotation)} = ", value, "", margin
                )
            case ast.Return(ast.expr() as value):
                return self._expression("return ", value, "", margin)
            case ast.Expr(value):
                return self._expression("", value, "", margin)
            case ast.Assert(test) if not node.msg:
                return self._assertion(test, margin)
            case _:
                lines = ast.unparse(ast.fix_missing_locations(node)).split("\n")
                return [margin + self._reindented(each) for each in lines if each]
        inner = margin + self.indent
        for are_imports, run in groupby(node.body, lambda each: isinstance(each, ImportNode)):
            if are_imports:
                imports = [each for each in run if isinstance(each, ImportNode)]
                head += [*import_lines(imports, self.settings, inner, self.indent), ""]
            else:
                head += (line for each in run for line in self._statement(each, inner))
        return head if head[-1] else head[:-1]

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
        lines = [f"{margin}{self.indent}{parameters}"]
        if len(lines[0]) > self.width or len(node.args.args) == 1:
            lines = [f"{margin}{self.indent}{ast.unparse(each)}," for each in node.args.args]
        return [*decorators, opening, *lines, margin + closing]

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

    def _assertion(self, test: ast.expr, margin: str) -> list[str]:
        lines, inner = [f"{margin}assert {ast.unparse(test)}"], margin + self.indent
        if len(lines[0]) <= self.width or not (isinstance(test, ast.Compare) and len(test.ops) == 1):
            return self._expression("assert ", test, "", margin)
        left, right = ast.unparse(test.left), test.comparators[0]
        operator = ast.unparse(ast.Compare(ast.Name(""), test.ops, [ast.Name("")])).lstrip()
        if isinstance(right, ast.Dict | ast.List | ast.Call):
            lines = self._expression(f"assert {left} {operator}", right, "", margin)
        parts = [inner + ast.unparse(test)]
        if "text" in vars(right) and len(f"{inner}{operator}{ast.unparse(right)}") > self.width:
            lines = self._expression(f"assert {left} {operator}", right, "", margin)
        if max(map(len, lines)) <= self.width:
            return lines
        if len(parts[0]) > self.width:
            parts = [
                *self._expression("", test.left, "", inner),
                *self._expression(operator, right, "", inner),
            ]
        return [f"{margin}assert (", *parts, f"{margin})"]

    def _text(self, before: str, text: str, after: str, margin: str) -> list[str]:
        """A string in pieces, which Python joins again."""
        inner = margin + self.indent
        room = max(self.width - len(inner) - len(self._spelled(text)) + len(text), MIN_PIECE)
        pieces = wrap(
            text,
            room,
            expand_tabs=False,
            replace_whitespace=False,
            drop_whitespace=False,
            break_on_hyphens=False,
        )
        return [f"{margin}{before}(", *(inner + self._spelled(each) for each in pieces), f"{margin}){after}"]

    def _expression(self, before: str, node: ast.expr, after: str, margin: str) -> list[str]:
        """One line if it fits, or else a line for each argument or item."""
        flat = f"{margin}{before}{ast.unparse(node)}{after}"
        if len(flat) <= self.width:
            return [flat]
        if isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
            return self._expression(f"{before}await ", node.value, after, margin)
        if (text := vars(node).get("text")) and " " in text:
            return self._text(before, text, after, margin)
        if isinstance(node, ast.BinOp) and isinstance(node.left, ast.List) and isinstance(node.op, ast.Mult):
            return self._expression(before, node.left, f" * {ast.unparse(node.right)}{after}", margin)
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
        elif isinstance(node, ast.List | ast.Tuple):
            opening, closing = ("[", "]") if isinstance(node, ast.List) else ("(", ")")
            items = [("", each) for each in node.elts]
        else:
            return [flat]
        inner = margin + self.indent
        comma = "" if any("is_generator" in vars(each) for _, each in items) else ","
        body = [line for label, each in items for line in self._expression(label, each, comma, inner)]
        return [f"{margin}{before}{opening}", *body, f"{margin}{closing}{after}"] if items else [flat]
