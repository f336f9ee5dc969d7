"""Strings with holes: building them, and comparing them with what an assertion expects."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Final

from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    LIKELY,
    MAX_HINTS,
    NOTHING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    contents_of,
    hints_of,
    present,
)
from evalgap.interpreter.values.entities import Class, Instance

MAX_LENGTH: Final = 50_000
MAX_PARTS: Final = 200
MAX_PIECES: Final = 1_000
"""How much of a container is put into words."""
MAX_PATTERN: Final = 2_000
TELLING_LENGTH: Final = 7
"""Shared wording shorter than this may be chance."""
ANY_TEXT: Final = Text()


class Encoded(Text):
    """Text that `json.dumps` made, which remembers its data."""

    __slots__ = ("data",)

    def __init__(self, data: Value) -> None:
        self.data = data
        self.payload = self

    def __getattr__(self, name: str) -> Value:
        # Most encoded text is only ever decoded again, so it is rendered on first use.
        # Its layout depends on options that are not modelled, hence the hole at the end.
        rendered = concat([*_pieces(self.data, json.dumps, 5), ANY_TEXT])
        self.parts, self.hints = rendered.parts, rendered.hints
        return object.__getattribute__(self, name)


class Streamed(Text):
    """The text of a stream, which remembers its chunks and so which exits each depends on."""

    __slots__ = ("chunks",)

    def __init__(self, chunks: Sequence[Value]) -> None:
        whole = concat([*chunks, ANY_TEXT])
        super().__init__(whole.parts, whole.hints)
        self.chunks = chunks


def concat(pieces: Iterable[Value]) -> Value:
    """Joins strings and texts. Anything else leaves a hole."""
    parts: list[str | None] = []
    hints: frozenset[str] = NOTHING
    payloads: list[Value] = []
    for piece in pieces:
        if type(piece) is str:
            new: Iterable[str | None] = (piece,)
            if "{" in piece or "[" in piece:
                payloads.append(None)
        elif isinstance(piece, Text):
            new, hints = piece.parts, hints | piece.hints
            payloads.append(piece.payload)
        else:
            new, hints = (None,), hints if piece is UNKNOWN else hints | hints_of([piece])
            payloads.append(getattr(present(piece), "payload", None))
        for part in new:
            if part is None:
                if not parts or parts[-1] is not None:
                    parts.append(None)
            elif parts and parts[-1] is not None:
                parts[-1] += part if len(parts[-1]) <= MAX_LENGTH else ""
            elif part:
                parts.append(part)
    longest = 0
    for part in parts:
        if part and len(part) > longest:
            longest = len(part)
    has_too_many_pieces = len(parts) > MAX_PARTS or len(hints) > 3 * MAX_HINTS
    if has_too_many_pieces or longest > MAX_LENGTH:
        return Text((None,), hints_of([*hints, *(part[:MAX_LENGTH] for part in parts if part)]))
    if None not in parts:
        return parts[0] if parts else ""
    return Text(tuple(parts), hints, payloads[0] if len(payloads) == 1 else None)


def shown(value: Value) -> Value:
    """`str(value)`, for anything but a choice or an object with a `__str__` of its own."""
    if type(value) is str or isinstance(value, Text):
        return value
    if type(value) in CONSTANT_TYPES:
        return str(value)
    if type(value) is Unknown and value.run and value.name in ("", "messages"):
        # A whole run as text holds the prompt too, so only a name that is no ordinary word shows a call.
        names = {name: functions for name, functions in value.run.names.items() if "_" in name}
        return replace(value, run=replace(value.run, names=names))
    if type(value) is Unknown and (value.run or value.lost):
        return value
    return concat(_pieces(value, repr, 4))


def _pieces(value: Value, literal: Callable[[Value], str], depth: int) -> list[Value]:
    kind = type(value)
    if kind in CONSTANT_TYPES and kind is not bytes:
        return [literal(value)]
    if isinstance(value, Text):
        quote = literal("")[0]
        return [quote, value, quote]
    if depth and kind is Map:
        pieces: list[Value] = []
        for key, entry in value.entries():
            if len(pieces) > MAX_PIECES:
                return ["{", *pieces[1:], ANY_TEXT]
            both = [*_pieces(key, literal, 0), ": ", *_pieces(present(entry), literal, depth - 1)]
            pieces += [", ", *([Many(concat(both))] if type(entry) is Many or key is OTHER_KEYS else both)]
        return ["{", *pieces[1:], "}"]
    if depth and kind is Seq and value.kind == "list":
        pieces = []
        for item in value.items:
            if len(pieces) > MAX_PIECES:
                return ["[", *pieces[1:], ANY_TEXT]
            pieces += [", ", *_pieces(item, literal, depth - 1)]
        return ["[", *pieces[1:], "]"]
    if isinstance(value, Instance):
        names = [value.cls.name] if type(value.cls) is Class else []
        return [Text((None,), hints_of([*names, *value.vars.values()]))]
    return [Text((None,), hints_of(contents_of(value) or [value]))]


def mapped(text: Value, change: Callable[[str], str]) -> Text:
    """Applies a change that works character by character, such as `lower`."""
    parts = tuple(part if part is None else change(part) for part in text.parts)
    hints = frozenset(change(hint)[:MAX_LENGTH] for hint in text.hints)
    return Text(
        parts if all(len(part or "") <= MAX_LENGTH for part in parts) else (None,), hints, text.payload
    )


def after(whole: Text, count: int) -> Value:
    """`whole[count:]`."""
    start = whole.parts[0] or ""
    if not 0 < count <= len(start):
        return concat([Many(whole)])
    parts = (start[count:], *whole.parts[1:]) if start[count:] else whole.parts[bool(start) :]
    return Text(parts, whole.hints, whole.payload)


def has_text(haystack: Text | Unknown, needle: Value) -> Value:
    """`needle in haystack`: True, `LIKELY` or `UNKNOWN`."""
    if isinstance(needle, Text):
        words = [part for part in needle.parts if part and part.strip()]
        fits = words and all(has_text(haystack, word) is not UNKNOWN for word in words)
        return LIKELY if fits else UNKNOWN
    needle = needle.decode(errors="replace") if type(needle) is bytes else needle
    if type(needle) is not str:
        return UNKNOWN
    known = [part for part in haystack.parts if part] if isinstance(haystack, Text) else []
    if any(needle in part for part in known):
        return True
    if any(needle in hint for hint in haystack.hints):
        return LIKELY
    if len(needle) < TELLING_LENGTH:
        return UNKNOWN
    return LIKELY if any(_overlaps(part, needle) for part in (*known, *haystack.hints)) else UNKNOWN


def _overlaps(part: str, needle: str) -> bool:
    """Whether the needle could run from this part on into a hole, or out of a hole into it."""
    if len(part.strip()) < TELLING_LENGTH - 2:
        return False
    if part in needle:
        return True
    start = part.rfind(needle[:TELLING_LENGTH])
    if start >= 0 and needle.startswith(part[start:]):
        return True
    end = part.find(needle[-TELLING_LENGTH:])
    return end >= 0 and needle.endswith(part[: end + TELLING_LENGTH])


def is_text(text: Text, exact: str) -> Value:
    """`text == exact`: False, `LIKELY` or `UNKNOWN`."""
    if type(text) is Encoded:
        return LIKELY if exact.lstrip()[:1] in ("{", "[", '"') else UNKNOWN
    first, last = text.parts[0], text.parts[-1]
    if not exact.startswith(first or "") or not exact.endswith(last or ""):
        return False
    position = 0
    for part in filter(None, text.parts):
        position = exact.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return LIKELY if position else has_text(text, exact)


def starts_with(text: Text, prefix: str) -> Value:
    known = text.parts[0]
    if known is None:
        return UNKNOWN if has_text(text, prefix) is UNKNOWN else LIKELY
    if known.startswith(prefix):
        return True
    return LIKELY if prefix.startswith(known) else False


def reverse(text: Text) -> Text:
    backwards = mapped(text, lambda part: part[::-1])
    return Text(backwards.parts[::-1], backwards.hints)


_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?[a-zA-Z]+\)|\(\?:|.", re.DOTALL)


def matches(value: Value, pattern: Value) -> Value:
    """Whether `re.search` finds the pattern, judged by its plain wording alone.

    The pattern comes from the scanned code, and running it could take forever.
    """
    if type(pattern) is not str or len(pattern) > MAX_PATTERN:
        return UNKNOWN
    if "(?i)" in pattern:
        pattern = pattern.lower()
        value = value.lower() if type(value) is str else mapped(concat([value, ANY_TEXT]), str.lower)
    choices, is_plain = [[""]], True
    for token in _PATTERN_TOKEN.findall(pattern):
        words = choices[-1]
        if token == "|":
            choices.append([""])
        elif len(token) == 2 and token[0] == "\\" and not token[1].isalnum():
            words[-1] += token[1]
        elif len(token) == 1 and token not in ".^$*+?()":
            words[-1] += token
        else:
            words[-1] = words[-1][:-1] if token[0] in "*?{" else words[-1]
            words.append("")
            is_plain = False
    if type(value) is str:
        if any(all(word in value for word in words) for words in choices):
            return True if is_plain else LIKELY
        return UNKNOWN if "(" in pattern.replace("\\(", "") else False
    if not isinstance(value, Text | Unknown):
        return UNKNOWN
    for words in choices:
        found = [has_text(value, word) for word in words if word.strip()]
        if found and UNKNOWN not in found:
            return True if is_plain and found == [True] else LIKELY
    return UNKNOWN
