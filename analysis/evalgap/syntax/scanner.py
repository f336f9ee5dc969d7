"""Finds the logical lines and string literals of any Python version, finished or half typed.

The host's tokenizer cannot: it knows only its own strings, and stops at the first fault.
"""

import re
from dataclasses import dataclass, field

_MAX_BRACKETS = 200

_LINE_START = re.compile(rb"^([ \t\f]*)[^ \t\f\n#]", re.MULTILINE)
_TOKEN = re.compile(rb"""'''|\"\"\"|#[^\n]*|\\\n|['"()\[\]{}\n]""")
_FIELD_TOKEN = re.compile(_TOKEN.pattern + rb"|[!=<>]=|[!=:]")
_FIELD_TAIL = re.compile(rb"(=(?:\s|#[^\n]*\n)*)?(?:!([rsa])\s*)?([:}])")
_PREFIX = re.compile(rb"(?<![\w\x80-\xff])(?:r[bft]|[bft]r|[rbuft])?\Z", re.IGNORECASE)
_STRING_TOKEN = re.compile(rb"""\\.|['"\n]""", re.DOTALL)
_TEMPLATE_TOKEN = re.compile(rb"""\\N\{[\w -]+\}|\\[^{}]|[{}'"\n]""")
_RAW_TEMPLATE_TOKEN = re.compile(rb"""\\[^{}]|[{}'"\n]""")
_BETWEEN_STRINGS = re.compile(rb"(?:\s|\\\n|#[^\n]*\n)*")
_ONLY_A_STATEMENT = re.compile(rb"[ \t]*(?:def|class|return|import|assert|raise|while|try|with|pass)[\s:]")
# The quotes that close this string look more like the start of a docstring or of a value.
_ENDS_LIKE_A_START = re.compile(rb"""(?::[ \t]*\n[ \t]*|= |\(|return )[rf]?(?:\"\"\"|''')\Z""")


@dataclass(slots=True)
class ReplacementField:
    """A replacement field. `start` is at its brace, `end` just after its expression."""

    start: int
    end: int
    strings: list[list["String"]]
    echo: bytes
    """What `{x=}` prints before the value."""
    conversion: bytes | None
    spec: list["bytes | ReplacementField"] | None


@dataclass(slots=True)
class String:
    start: int
    end: int
    prefix: bytes
    quote: bytes
    parts: list[bytes | ReplacementField]


@dataclass(slots=True)
class Line:
    """A logical line. Offsets are into the scanned bytes."""

    start: int
    indent: bytes
    end: int = 0
    strings: list[list[String]] = field(default_factory=list)
    """Literals that stand side by side are one group."""
    comments: list[tuple[int, int]] = field(default_factory=list)
    unfinished: bool = False


class _Unfinished(Exception):
    pass


def logical_lines(code: bytes) -> list[Line]:
    """Line breaks in `code` are all LF, and it ends in one."""
    scanner = _Scanner(code)
    lines = scanner.lines()
    if scanner.lacks_triple_quote:
        # One missing triple quote turns every later one inside out, so blame the first that looks wrong.
        for string in (string for line in lines for group in line.strings for string in group):
            text = code[string.start : string.end]
            if b"\n" in text and _ENDS_LIKE_A_START.search(text):
                return _Scanner(code, unclosed=string.start).lines()
    return lines


class _Scanner:
    def __init__(self, code: bytes, unclosed: int = -1) -> None:
        self.code = code
        self.lacks_triple_quote = False
        self._unclosed = unclosed
        self._comments: list[tuple[int, int]] = []

    def lines(self) -> list[Line]:
        lines = []
        position = 0
        while found := _LINE_START.search(self.code, position):
            line = Line(found.start(), found[1])
            self._comments = line.comments
            try:
                line.end = self._code(found.end(1), line.strings, _TOKEN)
            except _Unfinished:
                line.end, line.unfinished = self._likely_end(line), True
            lines.append(line)
            position = line.end
        return lines

    def _likely_end(self, line: Line) -> int:
        """An unfinished line takes in those that are indented further, or that close a bracket."""
        end = self.code.index(b"\n", line.start)
        for found in _LINE_START.finditer(self.code, end):
            if len(found[1]) <= len(line.indent) and found[0][-1] not in b")]}":
                break
            end = self.code.index(b"\n", found.start())
        return end

    def _code(self, position: int, strings: list[list[String]], tokens: re.Pattern[bytes]) -> int:
        """Returns where the logical line, or the expression of a field, ends."""
        in_field = tokens is _FIELD_TOKEN
        depth = 0
        while depth <= _MAX_BRACKETS and (found := tokens.search(self.code, position)):
            token, position = found[0], found.end()
            if not depth and token in ((b"!", b"=", b":", b"}") if in_field else (b"\n",)):
                return found.start()
            if token in (b"(", b"[", b"{"):
                depth += 1
            elif token in (b")", b"]", b"}"):
                depth = max(depth - 1, 0)
            elif token[0] in b"'\"":
                string = self._string(found.start(), token)
                if strings and _BETWEEN_STRINGS.fullmatch(self.code, strings[-1][-1].end, string.start):
                    strings[-1].append(string)
                else:
                    strings.append([string])
                position = string.end
            elif token.startswith(b"#"):
                self._comments.append(found.span())
            elif token == b"\n" and _ONLY_A_STATEMENT.match(self.code, position):
                break
        raise _Unfinished

    def _string(self, at: int, quote: bytes) -> String:
        found = _PREFIX.search(self.code, max(at - 2, 0), at)
        prefix = found[0].lower() if found else b""
        string = String(at - len(prefix), 0, prefix, quote, [])
        if string.start == self._unclosed:
            raise _Unfinished
        string.end = self._parts(at + len(quote), string, string.parts, closer=quote)
        return string

    def _parts(
        self, position: int, string: String, parts: list[bytes | ReplacementField], closer: bytes
    ) -> int:
        """Reads the body of a string, or a format spec, and returns the offset after its closer."""
        tokens = _STRING_TOKEN
        if b"f" in string.prefix or b"t" in string.prefix:
            tokens = _RAW_TEMPLATE_TOKEN if b"r" in string.prefix else _TEMPLATE_TOKEN
        start = position
        while found := tokens.search(self.code, position):
            token, at, position = found[0], found.start(), found.end()
            if self.code.startswith(closer, at):
                parts.append(self.code[start:at])
                return at + len(closer)
            if token in (b"{", b"}") and closer != b"}" and self.code.startswith(token, position):
                parts.append(self.code[start:position])
                start = position = position + 1
            elif token == b"{":
                parts.append(self.code[start:at])
                start = position = self._field(at, string, parts)
            elif token in (b"}", string.quote) or (token == b"\n" and len(string.quote) == 1):
                raise _Unfinished
        self.lacks_triple_quote = True
        raise _Unfinished

    def _field(self, at: int, string: String, parts: list[bytes | ReplacementField]) -> int:
        strings: list[list[String]] = []
        end = self._code(at + 1, strings, _FIELD_TOKEN)
        tail = _FIELD_TAIL.match(self.code, end)
        if not tail:
            raise _Unfinished
        echo = self.code[at + 1 : tail.end(1)] if tail[1] else b""
        spec: list[bytes | ReplacementField] | None = [] if tail[3] == b":" else None
        parts.append(ReplacementField(at, end, strings, echo, tail[2], spec))
        return tail.end() if spec is None else self._parts(tail.end(), string, spec, closer=b"}")
