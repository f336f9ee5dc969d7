"""Reads expected tool calls from names, call objects, chat messages and the text of a cell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple, cast

from evalgap.evals.datasets.fields import fields_of, literal_in
from evalgap.evals.datasets.switches import flag_in

NO_TOOL: Final = ("none", "no tool", "no tools", "no_tool")
_BLANK: Final = ("", "-", "n/a", "null", "nan")
_SEPARATOR: Final = re.compile(r"[,;|\uff0c\u3001\r\n]|-?>|→")
MAX_DEPTH: Final = 5
ARGUMENT_KEYS: Final = ("arguments", "args", "params", "parameters", "tool_input", "input_parameters")
_CALL_KEYS: Final = (*ARGUMENT_KEYS, "name", "tool", "tool_name", "function", "tool_calls", "role", "content")
"""A mapping with none of these has each tool's name as a key, and its arguments as the value."""


class ExpectedCall(NamedTuple):
    name: str
    arguments: Mapping[str, Any] | None = None


def is_negated(fields: Mapping[str, Any]) -> bool:
    keys = ("called", "should_call", "count", "times", "max")
    return any(flag_in(fields[key]) is False for key in keys if key in fields)


def names_in(value: object) -> list[str]:
    return [call.name for call in calls_in(value)]


def calls_in(value: object, depth: int = MAX_DEPTH) -> Iterator[ExpectedCall]:
    """The calls that names, call objects or chat messages stand for."""
    if not depth:
        return
    if isinstance(value, str):
        yield from _calls_in_text(value.strip(), depth)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from calls_in(each, depth - 1)
    elif fields := fields_of(value):
        name = fields.get("name") or fields.get("tool") or fields.get("tool_name")
        is_by_name = fields.keys().isdisjoint(_CALL_KEYS)
        if is_by_name and all(isinstance(each, dict | None) for each in fields.values()):
            yield from (ExpectedCall(str(key), each) for key, each in cast(dict[Any, Any], value).items())
        elif "role" in fields or "content" in fields or not isinstance(name, str):
            yield from calls_in(fields.get("tool_calls") or fields.get("function"), depth - 1)
        elif not is_negated(fields) and not flag_in(fields.get("optional")):
            given = next((fields[key] for key in ARGUMENT_KEYS if key in fields), None)
            yield ExpectedCall(name.strip(), arguments_in(given))


def _calls_in_text(text: str, depth: int) -> Iterator[ExpectedCall]:
    if text.startswith(("[", "{")) and (data := literal_in(text)) is not None:
        yield from calls_in(data, depth - 1)
    elif text.endswith(")") and (names := re.findall(r"(?:^|[,;|]|-?>)\s*([\w.-]+)\([^()]*\)", text)):
        yield from map(ExpectedCall, names)
    elif text.lower() not in (*NO_TOOL, *_BLANK):
        parts = (part.strip().strip("[]'\"") for part in _SEPARATOR.split(text))
        yield from (ExpectedCall(part) for part in parts if part)


def arguments_in(given: object) -> Mapping[str, Any] | None:
    given = literal_in(given) if isinstance(given, str) else given
    return given if isinstance(given, dict) else None
