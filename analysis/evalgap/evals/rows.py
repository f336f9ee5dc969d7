"""Dataset rows, whatever file they come from: which keys mean what."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Final

from evalgap.files import DatasetKeys
from evalgap.model import Eval, Problem, Span

_INPUT: Final = "input inputs prompt query question task instruction message messages user_prompt user_input"
_OUTPUT: Final = (
    "expected expected_output expected_outcome reference reference_answer ground_truth expected_answer "
    "expected_answer_contains expected_in_response must_contain"
)
_TOOLS: Final = (
    "expected_tools expected_tool expected_tool_calls expected_tool_call expected_tool_use expected_tool_sequence "
    "must_call required_tool_uses required_tools tools_needed reference_trajectory reference_tool_calls"
)
_FORBIDDEN: Final = "forbidden_tools must_not_call"
_ROUTE: Final = "expected_route expected_agent expected_handoff expected_intent"
_NESTS: Final = ("expected", "expect", "expected_output", "assertions", "checks", "metadata", "outputs")
_CALLS_IN_NEST: Final = ("tools", "tool", "tool_calls", "tool_call", "tool_name")


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    name: str
    arguments: str | None = None
    """A JSON object, if the case gives them."""


@dataclass(frozen=True, slots=True)
class Case:
    """An eval that is data. It is tied to the code only by the names that it gives."""

    eval: Eval
    expected: tuple[ExpectedCall, ...] = ()
    forbidden: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    exercised: tuple[ExpectedCall, ...] = ()
    """Tools that it says it runs, with nothing to check them by."""


@dataclass(frozen=True, slots=True)
class Dataset:
    cases: tuple[Case, ...]
    problems: tuple[Problem, ...] = ()
    unread: tuple[tuple[Problem, frozenset[str]], ...] = ()
    """Each part that could not be read, with the words in it."""


@cache
def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip()).lower()


def _normalised(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {_snake(key): value for key, value in row.items() if isinstance(key, str)}


def _values(fields: Mapping[str, Any], known: str, configured: tuple[str, ...]) -> list[Any]:
    return [fields[key] for key in _keys(known, configured) if key in fields]


@cache
def _keys(known: str, configured: tuple[str, ...]) -> tuple[str, ...]:
    return (*known.split(), *map(_snake, configured))


def has_input(row: object, keys: DatasetKeys) -> bool:
    return isinstance(row, dict) and bool(_values(_normalised(row), _INPUT, keys.input))


def has_expectation(row: object, keys: DatasetKeys) -> bool:
    configured = (*keys.expected_output, *keys.expected_tools, *keys.forbidden_tools, *keys.expected_route)
    known = f"{_OUTPUT} {_TOOLS} {_FORBIDDEN} {_ROUTE} expect assertions"
    return isinstance(row, dict) and bool(_values(_normalised(row), known, configured))


def read_row(row: Mapping[Any, Any], span: Span, format: str, keys: DatasetKeys) -> Case:
    top = _normalised(row)
    nests = {key: _normalised(top[key]) for key in _NESTS if isinstance(top.get(key), dict)}
    fields = {key: value for nest in nests.values() for key, value in nest.items()} | top
    given = next(iter(_values(top, _INPUT, keys.input)), None)
    named = [
        nest[key]
        for name, nest in nests.items()
        if name != "metadata"
        for key in _CALLS_IN_NEST
        if key in nest
    ]
    expected = [*_calls(_values(fields, _TOOLS, keys.expected_tools) + named)]
    # Under `metadata`, `tools` says what the case exercises, and an object as input gives the arguments.
    listed = [
        ExpectedCall(each.name, _encoded(given)) for each in _calls(nests.get("metadata", {}).get("tools"))
    ]
    forbidden = tuple(each.name for each in _calls(_values(fields, _FORBIDDEN, keys.forbidden_tools)))
    listed = [each for each in listed if each.name not in forbidden]
    is_checked = any(value is not None for value in _values(top, _OUTPUT, keys.expected_output))
    routes = _values(fields, _ROUTE, keys.expected_route) + [
        nest["route"] for nest in nests.values() if "route" in nest
    ]
    name = next(
        (fields[key] for key in ("name", "id", "case_id") if isinstance(fields.get(key), str | int)), None
    )
    return Case(
        Eval(f"line {span.line}" if name is None else str(name), format, span),
        (*expected, *(listed if is_checked else ())),
        forbidden,
        tuple(each.name for each in _calls(routes)),
        () if is_checked else tuple(listed),
    )


def _encoded(arguments: object) -> str | None:
    try:
        return json.dumps(arguments, sort_keys=True, default=str) if isinstance(arguments, dict) else None
    except (TypeError, ValueError, RecursionError):
        return None


def _calls(value: object, depth: int = 4) -> Iterator[ExpectedCall]:
    if isinstance(value, str) and value:
        yield ExpectedCall(value.strip())
    elif isinstance(value, list | tuple) and depth:
        for each in value:
            yield from _calls(each, depth - 1)
    elif isinstance(value, dict) and depth:
        fields = _normalised(value)
        if isinstance(name := next(iter(_values(fields, "name tool tool_name", ())), None), str):
            yield ExpectedCall(
                name, _encoded(next(iter(_values(fields, "arguments args params tool_input", ())), None))
            )
        else:
            yield from _calls(fields.get("function") or fields.get("required"), depth - 1)
