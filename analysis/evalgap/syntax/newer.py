"""Rewrites syntax that is newer than the host. What is valid in no Python is left for the host to reject."""

import ast
import re
from collections.abc import Iterator

from evalgap.syntax.host import host_accepts
from evalgap.syntax.rewrite import Rewrite
from evalgap.syntax.scanner import Line
from evalgap.syntax.templates import rewrite_strings

_NAME = rb"[\w\x80-\xff]+"
_SIMPLE_STATEMENT = rb"(?:^|[;:])\s*"
_GENERIC = re.compile(rb"\s*(?:(?:async\s+)?def|(class))\s+%s\s*\[" % _NAME)
_TYPE_ALIAS = re.compile(rb"%s(type)\s+(%s)\s*(?=[\[=])" % (_SIMPLE_STATEMENT, _NAME))
_ALIAS_VALUE = re.compile(rb"\s*=([^;]*)")
_VARIADIC = re.compile(rb"(^|,)\s*(?:\*\s*(%s\s*=)\s*\*|\*\*?(?=\s*%s\s*(?:[,=]|$)))" % (_NAME, _NAME))
_STARRED_ITEM = re.compile(rb"(?:^|,)\s*\*")
_LAZY_IMPORT = re.compile(rb"%s(lazy\s+(import|from))\b" % _SIMPLE_STATEMENT)
_EXCEPT = re.compile(rb"\s*except\b(?:\s*\*)?")
_UNPACKING = re.compile(rb"[(\[{]\s*(\*\*?)")
_MARK = re.compile(rb"[()\[\]{},:]|\bfor\b")


def outline(code: bytes, line: Line) -> bytes:
    """A logical line with each string as `[]`, and comments and line breaks as spaces. Offsets stay."""
    text = bytearray(code[line.start : line.end].replace(b"\\\n", b"  ").replace(b"\n", b" "))
    for start, end in line.comments:
        if end <= line.end:
            text[start - line.start : end - line.start] = b" " * (end - start)
    for group in line.strings:
        start, end = group[0].start, group[-1].end
        if end <= line.end:
            text[start - line.start : end - line.start] = b"[]".ljust(end - start)
    return bytes(text)


def rewrite_line(rewrite: Rewrite, line: Line, text: bytes) -> None:
    """`text` is the line's outline."""
    rewrite_strings(rewrite, line.strings)
    for apply_rule in (_type_parameters, _type_aliases, _lazy_imports, _exception_list, _unpacking):
        apply_rule(rewrite, text, line.start)


def _type_parameters(rewrite: Rewrite, text: bytes, base: int) -> None:
    """PEP 695 and 696. `def f[T](x)` becomes `def f(   x)`: the tree has no type parameters."""
    found = _GENERIC.match(text)
    if not found or not (end := _end_of_type_parameters(text, found.end())):
        return
    following = text[end:].lstrip()
    if following.startswith(b"("):
        rewrite.blank(base + found.end(), base + len(text) - len(following) + 1)
    elif found[1]:
        rewrite.blank(base + found.end(), base + end)
        rewrite.put(base + end - 1, b")")
    else:
        return
    rewrite.put(base + found.end() - 1, b"(")


def _type_aliases(rewrite: Rewrite, text: bytes, base: int) -> None:
    """PEP 695. `type X[T] = v` becomes `_=   X[:] = v`, and then the assignment `X = v`."""
    for found in _TYPE_ALIAS.finditer(text):
        end: int | None = found.end()
        if generic := text.startswith(b"[", found.end()):
            end = _end_of_type_parameters(text, found.end() + 1)
        value = end and _ALIAS_VALUE.match(text, end)
        if not end or not value or not host_accepts(b"%s = 0\nif %s: 0" % (found[2], value[1])):
            continue
        rewrite.put(base + found.start(1), b"_=  ")
        if generic:
            rewrite.blank(base + found.end() + 1, base + end - 1)
            rewrite.insert(base + found.end() + 1, b":")
        rewrite.repair(base + found.start(1), ast.Assign, _restore_alias)


def _restore_alias(node: ast.Assign) -> ast.Assign:
    target = node.targets[1]
    name = target.value if isinstance(target, ast.Subscript) else target
    if isinstance(name, ast.Name):
        name.ctx = ast.Store()
    return ast.Assign([name], node.value)


def _end_of_type_parameters(text: bytes, start: int) -> int | None:
    """The offset after the closing bracket, if the list is valid. Without stars it reads as parameters."""
    for mark in _top_level(text, start):
        if mark[0] == b"]" and host_accepts(
            b"def _(*, %s): 0" % _VARIADIC.sub(rb"\1\2", text[start : mark.start()])
        ):
            return mark.end()
    return None


def _lazy_imports(rewrite: Rewrite, text: bytes, base: int) -> None:
    """PEP 810. A lazy import binds the same names as a plain one."""
    for found in _LAZY_IMPORT.finditer(text):
        rewrite.blank(base + found.start(1), base + found.end(1))
        rewrite.put(base + found.start(1), found[2])


def _exception_list(rewrite: Rewrite, text: bytes, base: int) -> None:
    """PEP 758. `except A, B:` becomes `except(A, B):`."""
    if not (found := _EXCEPT.match(text)):
        return
    is_list = False
    for mark in _top_level(text, found.end()):
        is_list = is_list or mark[0] == b","
        if mark[0] == b":":
            if is_list and not _STARRED_ITEM.search(text[found.end() : mark.start()]):
                rewrite.insert(base + found.end(), b"(")
                rewrite.put(base + mark.start(), b")")
                rewrite.insert(base + mark.end(), b":")
            return


def _unpacking(rewrite: Rewrite, text: bytes, base: int) -> None:
    """PEP 798. The stars of `[*a for a in b]` and `{**a for a in b}` are taken out, and put back after."""
    for found in _UNPACKING.finditer(text):
        mark = next(_top_level(text, found.end()), None)
        kind = {b"[": ast.ListComp, b"{": ast.SetComp, b"(": ast.GeneratorExp}[found[0][:1]]
        if mark and mark[0] == b"for" and (found[1] == b"*" or kind is ast.SetComp):
            rewrite.blank(base + found.start(1), base + found.end(1))
            rewrite.repair(base + found.start(), kind, _restore_star if found[1] == b"*" else _restore_stars)


def _restore_star(node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> ast.expr:
    node.elt = ast.copy_location(ast.Starred(node.elt, ast.Load()), node.elt)
    return node


def _restore_stars(node: ast.SetComp) -> ast.expr:
    return ast.DictComp(node.elt, None, node.generators)  # type: ignore[arg-type, unused-ignore]


def _top_level(text: bytes, start: int) -> Iterator[re.Match[bytes]]:
    """The commas, colons and `for`s outside further brackets, up to and with the closing bracket."""
    depth = 0
    for mark in _MARK.finditer(text, start):
        if mark[0] in b"([{":
            depth += 1
            continue
        if not depth:
            yield mark
        if mark[0] in b")]}":
            if not depth:
                return
            depth -= 1
