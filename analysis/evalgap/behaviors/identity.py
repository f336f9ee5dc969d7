"""Ids that stay the same across reformatting, edits elsewhere, and versions of Python."""

import ast
from collections.abc import Iterable, Iterator
from hashlib import sha256


def digest(*parts: object) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()[:16]


def tokens(nodes: Iterable[ast.AST | None], named: bool = True) -> str:
    """The code's shape, with its names and literals unless `named` is false."""
    return " ".join(token for node in nodes if node for token in _tokens(node, named))


def _tokens(root: ast.AST, named: bool) -> Iterator[str]:
    # In the order of `ast.walk`, which is slow.
    nodes: list[object] = [root]
    for node in nodes:
        if isinstance(node, ast.Constant):
            if node.value != "":
                yield repr(node.value) if named or not isinstance(node.value, str) else "text"
        elif isinstance(node, ast.AST) and not isinstance(node, ast.expr_context):
            yield type(node).__name__
            for field in node._fields:
                part = getattr(node, field, None)
                nodes += part if type(part) is list else [part]
            if named and (
                name := getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)
            ):
                yield name
