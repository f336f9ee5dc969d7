"""Source that is being rewritten so that the running Python can parse it, and the repairs to its tree."""

import ast
import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from typing import Any

Repair = Callable[[Any], ast.AST]


class Rewrite:
    """No edit moves anything, so that the host's positions are those of the original."""

    def __init__(self, original: bytes) -> None:
        self.original = original
        self._code = bytearray(original)
        self._line_starts = [0, *(found.end() for found in re.finditer(b"\n", original))]
        self._insertions: list[tuple[int, bytes]] = []
        self._repairs: dict[tuple[int, int], tuple[type[ast.AST], Repair]] = {}

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def put(self, offset: int, code: bytes) -> None:
        self._code[offset : offset + len(code)] = code

    def blank(self, start: int, end: int) -> None:
        self.put(start, re.sub(b"[^\n]", b" ", self._code[start:end]))

    def insert(self, offset: int, code: bytes) -> None:
        """Moves the rest of that line, unless a space follows to take the place of."""
        if self._code[offset : offset + 1] == b" ":
            self.put(offset, code)
        else:
            insort(self._insertions, (offset, code))

    def replace_lines(self, start: int, end: int, code: bytes) -> None:
        self.blank(start, end)
        self._insertions[self._between(start, end)] = [(start, code)]

    def code(self, start: int = 0, end: int | None = None) -> bytes:
        end = len(self._code) if end is None else end
        pieces: list[bytes | bytearray] = []
        for offset, code in self._insertions[self._between(start, end)]:
            pieces += [self._code[start:offset], code]
            start = offset
        return b"".join([*pieces, self._code[start:end]])

    def _between(self, start: int, end: int) -> slice:
        return slice(bisect_left(self._insertions, (start,)), bisect_left(self._insertions, (end + 1,)))

    def repair(self, offset: int, kind: type[ast.AST], repair: Repair) -> None:
        """Has the node of this kind that starts here replaced, once its children have been."""
        line = self.line(offset)
        self._repairs[line, offset - self._line_starts[line - 1]] = kind, repair

    def repaired(self, tree: ast.Module) -> ast.Module:
        _Repairer(self._repairs).generic_visit(tree)
        return tree


class _Repairer(ast.NodeTransformer):
    def __init__(self, repairs: dict[tuple[int, int], tuple[type[ast.AST], Repair]]) -> None:
        self._repairs = repairs
        self._lines = sorted(line for line, _ in repairs)

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.stmt | ast.expr):
            return self.generic_visit(node)
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if bisect_left(self._lines, first) == bisect_right(self._lines, node.end_lineno or first):
            return node
        self.generic_visit(node)
        found = self._repairs.get((node.lineno, node.col_offset))
        return ast.copy_location(found[1](node), node) if found and type(node) is found[0] else node
