"""Reads text that the host rejects: newer syntax is rewritten, and each faulty statement left out."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from evalgap.syntax.host import TOO_DEEP, Rejected, host_parse, to_bytes, to_text
from evalgap.syntax.lines import unify_newlines
from evalgap.syntax.newer import outline, rewrite_line
from evalgap.syntax.rewrite import Rewrite
from evalgap.syntax.scanner import logical_lines

_MAX_INDENTS = 100
_CLAUSE = re.compile(rb"(?:elif|else|except|finally)\b")
_COMPOUND = re.compile(rb"(?:async|def|class|if|elif|else|for|while|try|except|finally|with)\b")
_MATCH = re.compile(rb"match\b.*:$")
_DEFINITION = re.compile(rb"@|(?:async|def|class)\b")


class SyntaxFault(NamedTuple):
    error: Rejected
    lines: range


class _SourceLine(NamedTuple):
    start: int
    end: int
    indent: bytes
    text: bytes

    @property
    def width(self) -> int:
        return len(self.indent.rpartition(b"\f")[2].expandtabs())


_Lines = list[_SourceLine]


def recover(text: str) -> tuple[ast.Module, list[SyntaxFault]]:
    """A `pass` stands where a statement was left out. Raises Rejected if nothing can be saved."""
    code = to_bytes(unify_newlines(text)) + b"\n"
    rewrite = Rewrite(code)
    try:
        lines = []
        for line in logical_lines(code):
            shape = outline(code, line)
            if not line.unfinished:
                rewrite_line(rewrite, line, shape)
            lines.append(_SourceLine(line.start, line.end, line.indent, shape.strip()))
        if rewrite.code() != code:
            try:
                return rewrite.repaired(host_parse(to_text(rewrite.code()))), []
            except Rejected:
                pass
        faults = _mend_block(rewrite, lines, depth=0)
        return rewrite.repaired(host_parse(to_text(rewrite.code()))), faults
    except RecursionError:
        raise Rejected(TOO_DEEP) from None


def _mend_block(rewrite: Rewrite, block: _Lines, depth: int) -> list[SyntaxFault]:
    faults = []
    margin = block[0] if depth else _SourceLine(0, 0, b"", b"")
    for statement in _statements(block, margin.width):
        error = _check(rewrite, statement, margin.indent)
        if error and depth < _MAX_INDENTS and statement[0].width == margin.width:
            inner = [fault for body in _bodies(statement) for fault in _mend_block(rewrite, body, depth + 1)]
            if inner and not (error := _check(rewrite, statement, margin.indent)):
                faults += inner
        if error:
            start, end = statement[0].start, statement[-1].end
            faults.append(SyntaxFault(error, range(rewrite.line(start), rewrite.line(end) + 1)))
            rewrite.replace_lines(start, end, margin.indent + b"pass")
    return faults


def _check(rewrite: Rewrite, statement: _Lines, indent: bytes) -> Rejected | None:
    """Parses a statement by itself, at the indentation of its block."""
    start, end = statement[0].start, statement[-1].end
    lead = b"if 1:\n%spass\n" % indent if indent else b""
    try:
        host_parse(to_text(lead + rewrite.code(start, end) + b"\n"))
    except Rejected as error:
        first = rewrite.line(start)
        shift = first - 1 - lead.count(b"\n")
        message = re.sub(r"(?<=line )\d+", lambda number: str(int(number[0]) + shift), error.message)
        return Rejected(message, max(first, min(error.line + shift, rewrite.line(end))))
    return None


def _statements(block: _Lines, width: int) -> Iterator[_Lines]:
    """Each statement with its decorators, clauses and bodies. A run of misaligned lines is one too."""
    statement: _Lines = []
    head = None
    for line in block:
        if head and not _continues(head, line, width):
            yield statement
            statement = []
        if not statement or line.width == width:
            head = line
        statement.append(line)
    if statement:
        yield statement


def _continues(head: _SourceLine, line: _SourceLine, width: int) -> bool:
    if head.width != width:
        return line.width != width
    if line.width != width:
        return line.width > width and _opens_block(head)
    if head.text.startswith(b"@"):
        return bool(_DEFINITION.match(line.text))
    return bool(_CLAUSE.match(line.text)) and _opens_block(head)


def _opens_block(line: _SourceLine) -> bool:
    return line.text.endswith(b":") or bool(_COMPOUND.match(line.text))


def _bodies(statement: _Lines) -> Iterator[_Lines]:
    width = statement[0].width
    bodies: list[_Lines] = []
    for line in statement:
        if line.width > width:
            bodies[-1].append(line)
        else:
            bodies.append([])
    for body in filter(None, bodies):
        if _MATCH.match(statement[0].text):
            # A `case` does not parse by itself.
            for case in _statements(body, body[0].width):
                yield from _bodies(case)
        else:
            yield body
