"""The ways to alter what a unit gives, so that an eval which checks it fails.

None flips a flag or picks another route. What decides is withheld instead: an assertion finds it different,
and any other code that looks at it ends the run.
"""

from __future__ import annotations

import copy
import enum
import json
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

NOISE = "zqxj"
MAX_DEPTH = 8
MAX_FIELDS = 8
_PLUMBING = ("type", "kind", "part_kind", "role", "id", "tool_call_id", "tool_calls", "goto", "graph")
"""Fields by which a framework finds its way."""

Look = Callable[[bool], None]
"""Is told that code looks at a withheld value, and whether to decide by it. It may end the run."""


class Withheld:
    """Has the type, size and parts of a value, and equals nothing."""

    def __init__(self, value: Any, look: Look) -> None:
        self._value, self._look = value, look

    def _part(self, take: Callable[..., Any], *arguments: Any) -> Withheld:
        self._look(False)
        return Withheld(take(self._value, *arguments), self._look)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __getattr__(self, name: str) -> Withheld:
        if name in ("_value", "_look") or not hasattr(self._value, name):
            raise AttributeError(name)
        return self._part(getattr, name)

    def __getitem__(self, key: Any) -> Withheld:
        return self._part(operator.getitem, key._value if type(key) is Withheld else key)

    def __call__(self, *arguments: Any, **keywords: Any) -> Withheld:
        return self._part(lambda value: value(*arguments, **keywords))

    def __iter__(self) -> Iterator[Withheld]:
        self._look(False)
        return (Withheld(each, self._look) for each in self._value)

    def __len__(self) -> int:
        return len(self._value)

    def __bool__(self) -> bool:
        if not isinstance(self._value, bool):
            return bool(self._value)
        self._look(True)
        return not self._value

    def __eq__(self, other: object) -> bool:
        self._look(True)
        return self is other

    def __lt__(self, other: Any) -> Any:
        self._look(True)
        return self._value < other

    def __gt__(self, other: Any) -> Any:
        self._look(True)
        return self._value > other

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __contains__(self, _: object) -> bool:
        self._look(True)
        return False

    def __hash__(self) -> int:
        self._look(True)
        return 0

    def __str__(self) -> str:
        self._look(False)
        return NOISE

    def __repr__(self) -> str:
        return NOISE

    def __deepcopy__(self, _: object) -> Withheld:
        return self


def alterations(value: Any, kind: str, is_for_library: bool) -> tuple[list[str], list[str]]:
    """Those that would change this value, the most telling first. Then those of one field at a time, for
    when all at once derail the run before it gets to an assertion.

    `kind` is "result", "failure", "refusal" or "route".
    """
    count = len(fields_of(value))
    fields = range(min(count, MAX_FIELDS) if count > 1 else 0)
    broad = {
        "result": ["text", "flags", "error", "longer"],
        "failure": ["text", "flags"],
        "refusal": ["text"],
    }.get(kind, [])
    narrow = [f"{name} {number}" for number in fields for name in broad[:2]]
    broad, narrow = (
        [name for name in names if altered(value, kind, name, lambda _: None) is not value]
        for names in (broad, narrow)
    )
    if kind == "result" and type(value) is str and not value.startswith(("{", "[")):
        return broad, narrow  # It has been altered in full.
    if kind == "result" and type(value) is dict and value:
        return [*broad, "keys"], narrow
    # A framework may take anything but `False` itself for consent.
    return broad if is_for_library and isinstance(value, bool) else [*broad, "whole"], narrow


def altered(value: Any, kind: str, alteration: str, look: Look) -> Any:
    """The value itself if nothing changes. It is never changed in place."""
    name, _, field = alteration.partition(" ")
    if name == "whole":
        return Withheld(value, look)
    if name == "keys":
        return {f"{NOISE}{number}": each for number, each in enumerate(value.values())}
    change = _Change(name, kind == "result", look)
    if not field:
        return change.of(value, 0)
    key, old = list(fields_of(value).items())[int(field)]
    return _with_fields(value, {key: change.field(value, key, old, 1)})


def reword(error: BaseException) -> None:
    """It keeps its class, so that whatever caught it still does."""
    change = _Change("text", False, lambda _: None)
    error.args = tuple(change.of(each, 1) for each in error.args)
    vars(error).update({name: change.of(each, 1) for name, each in fields_of(error).items()})


class _Change:
    """Of a failure or a refusal it changes only the prose. A single word may be the verdict."""

    def __init__(self, name: str, is_result: bool, look: Look) -> None:
        self._name, self._is_result, self._look = name, is_result, look

    def of(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            return value
        is_flag = isinstance(value, bool | enum.Enum) or (value is None and self._is_result)
        if self._name == "flags" and (is_flag or self._is_verdict(value)):
            return Withheld(value, self._look) if depth else value
        if is_flag or value is None:
            return value
        if isinstance(value, str):
            return self._text(value, depth)
        if isinstance(value, int | float):
            # Past an upper bound, or below a lower one, and never to zero, which only says that it is absent.
            smaller = value / 1000 if isinstance(value, float) else min(value, 1)
            new = {"text": 3 * value + 7, "error": smaller}.get(self._name, value)
            return new if self._is_result and new != value else value
        if type(value) in (list, tuple):
            items = [self.of(each, depth + 1) for each in value]
            if type(value) is list and self._name == "longer":
                return items + (items[-1:] or [NOISE])
            return value if all(map(operator.is_, items, value)) else type(value)(items)
        fields = fields_of(value)
        return _with_fields(
            value, {key: self.field(value, key, each, depth + 1) for key, each in fields.items()}
        )

    def field(self, owner: Any, key: Any, value: Any, depth: int) -> Any:
        is_units_own = depth == 1 and type(owner) is dict
        return value if key in _PLUMBING and not is_units_own else self.of(value, depth)

    def _is_verdict(self, value: Any) -> bool:
        is_word = isinstance(value, str) and " " not in value
        return not self._is_result and (is_word or isinstance(value, int | float))

    def _text(self, text: str, depth: int) -> str:
        if self._name != "flags" and text.startswith(("{", "[")):
            with suppress(ValueError):
                data = json.loads(text)
                return text if (new := self.of(data, depth + 1)) is data else json.dumps(new)
        if self._name in ("flags", "longer") or self._is_verdict(text):
            return text
        return f"Error: {NOISE} failed" if self._name == "error" else f"{NOISE} {NOISE}"


def fields_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(value)
    if callable(value) or type(value).__module__ in ("builtins", "unittest.mock"):
        return {}
    names = [*getattr(type(value), "__dataclass_fields__", ()), *getattr(type(value), "_fields", ())]
    fields = {name: getattr(value, name, None) for name in names} or getattr(value, "__dict__", {})
    return {name: each for name, each in fields.items() if not name.startswith("_")}


def _with_fields(value: Any, fields: dict[Any, Any]) -> Any:
    old = fields_of(value)
    if not (changed := {key: each for key, each in fields.items() if each is not old[key]}):
        return value
    with suppress(Exception):
        if isinstance(value, tuple):
            return value._replace(**changed)  # type: ignore[attr-defined]
        new = copy.copy(value)
        for key, each in changed.items() if new is not value else ():
            (operator.setitem if isinstance(new, dict) else object.__setattr__)(new, key, each)
        return new
    return value
