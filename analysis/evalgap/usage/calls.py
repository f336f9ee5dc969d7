"""`RecordedCall`: one run of a tool, step or agent, whichever format recorded it."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, Final, NamedTuple

from pydantic_core import from_json

MAX_REPR: Final = 20_000
"""Characters of a value written as Python's `repr`, which is slow to parse."""

_HIDDEN: Final = ("[Scrubbed due to", "__REDACTED__", "[REDACTED", "<REDACTED", "<not serializable>")
_SOLE_WRAPPERS: Final = ("output", "result", "input")
_EXCEPTION_NAME: Final = re.compile(r"(?:\w+\.)*([A-Z]\w*)(?:\(|: |$)")


class CallKind(IntEnum):
    TOOL = auto()
    STEP = auto()
    """A node, router or guardrail, or any other traced function."""
    HANDOFF = auto()
    AGENT = auto()


class Failure(NamedTuple):
    exception: str
    """Its class's own name. Empty if that was not recorded."""
    message: str

    @classmethod
    def of(cls, message: object, exception: object = None) -> Failure:
        named = _EXCEPTION_NAME.match(str(exception or message or ""))
        return cls(named[1] if named else "", str(message or ""))

    @property
    def is_pause(self) -> bool:
        return self.exception in ("GraphInterrupt", "NodeInterrupt", "ApprovalRequired")


@dataclass(slots=True)
class RecordedCall:
    kind: CallKind
    name: str
    """For a handoff, the agent that takes over."""
    trace_id: object
    id: object
    parent_id: object
    arguments: Any = None
    """As they were recorded. None if they were not."""
    result: Any = None
    failure: Failure | None = None
    agent: str = ""
    """The agent that made the call, where the span says."""
    has_tripped: bool | None = None
    """For a guardrail, where the span says."""


def is_hidden(value: object) -> bool:
    """Whether a tracer has put a notice in a value's place."""
    return type(value) is str and value.startswith(_HIDDEN)


def readings(value: Any) -> list[Any]:
    """All that a recorded value may stand for, outermost first. Empty if it was not recorded.

    Tracers encode a value and wrap it, each in their own way, and a function may return just such a wrapper.
    """
    found: list[Any] = []
    while value is not None and not (type(value) is str and value.startswith(_HIDDEN)):
        found.append(value)
        if (value := _inside(value)) is None:
            return [] if found[-1] == {} else found
    return []


def _inside(value: Any) -> Any:
    if type(value) is str:
        return _parsed(value) if value.startswith(("{", "[", '"')) else None
    if type(value) is list:
        return value[0].get("text") if len(value) == 1 and type(value[0]) is dict else None
    if type(value) is not dict:
        return None
    if len(value) == 1:
        [(key, inner)] = value.items()
        if key in _SOLE_WRAPPERS:
            return inner
    if value.get("type") == "tool":
        return value.get("data", value.get("content"))
    if value.get("type") == "constructor":
        return value.get("kwargs")
    return value.get("content") if "isError" in value or "tool_call_id" in value else None


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        if not text.startswith(("{'", "['", "[{'")) or len(text) > MAX_REPR:
            return None
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
