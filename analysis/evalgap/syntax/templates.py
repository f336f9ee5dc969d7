"""f-strings that the host cannot read (PEP 701), and t-strings (PEP 750), as `ast.JoinedStr`.

`f"a{x!r:>{y}}"` is rewritten as `{_ [x]   [y] }`, so the host parses each expression where it stands.
"""

import ast
import re
from collections.abc import Iterator
from functools import partial

from evalgap.syntax.host import Rejected, host_accepts, host_parse, to_text
from evalgap.syntax.rewrite import Rewrite
from evalgap.syntax.scanner import ReplacementField, String

_Part = str | tuple[ReplacementField, "list[_Part] | None"]


def rewrite_strings(rewrite: Rewrite, groups: list[list[String]]) -> None:
    for group in groups:
        kinds = {string.prefix.strip(b"ru") for string in group}
        start, end = group[0].start, group[-1].end
        if kinds not in ({b"f"}, {b"f", b""}, {b"t"}) or host_accepts(b"(%s)" % rewrite.original[start:end]):
            continue
        try:
            parts = [part for string in group for part in _decode(string.parts, string)]
        except Rejected:
            continue
        rewrite.blank(start, end)
        rewrite.put(start, b"{_")
        rewrite.put(end - 1, b"}")
        for field in _fields(parts):
            rewrite.put(field.start, b"[%s]" % rewrite.original[field.start + 1 : field.end])
            rewrite_strings(rewrite, field.strings)
        rewrite.repair(start, ast.Set, partial(_restore, parts))


def _decode(parts: list[bytes | ReplacementField], string: String) -> list[_Part]:
    decoded: list[_Part] = []
    for part in parts:
        if isinstance(part, ReplacementField):
            decoded += [to_text(part.echo), (part, None if part.spec is None else _decode(part.spec, string))]
        else:
            decoded.append(_unescape(part, string))
    return decoded


def _unescape(text: bytes, string: String) -> str:
    # The full stop keeps a last quote or backslash off the closing quote.
    literal = b"%s%s%s.%s" % (re.sub(b"[^r]", b"", string.prefix), string.quote, text, string.quote)
    match host_parse(to_text(literal)).body:
        case [ast.Expr(ast.Constant(str(value)))]:
            return value[:-1]
    raise Rejected("Syntax error: invalid string")


def _fields(parts: list[_Part]) -> Iterator[ReplacementField]:
    for part in parts:
        if not isinstance(part, str):
            yield part[0]
            yield from _fields(part[1] or [])


def _restore(parts: list[_Part], stand_in: ast.Set) -> ast.JoinedStr:
    expressions = []
    node = stand_in.elts[0]
    while isinstance(node, ast.Subscript):
        expressions.append(node.slice)
        node = node.value
    return _join(parts, expressions, stand_in)


def _join(parts: list[_Part], expressions: list[ast.expr], place: ast.expr) -> ast.JoinedStr:
    """Takes the expressions from the end of the list."""
    values: list[ast.expr] = []
    text = ""
    for part in parts:
        if isinstance(part, str):
            text += part
            continue
        field, spec = part
        conversion = field.conversion or (b"r" if field.echo and spec is None else None)
        value = ast.FormattedValue(
            expressions.pop(),
            ord(conversion) if conversion else -1,
            None if spec is None else _join(spec, expressions, place),
        )
        values += [ast.Constant(text), value] if text else [value]
        text = ""
    values += [ast.Constant(text)] if text else []
    return ast.copy_location(ast.JoinedStr([ast.copy_location(value, place) for value in values]), place)
