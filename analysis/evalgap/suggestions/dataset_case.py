"""Drafts a new case for a dataset that the repository already keeps."""

from __future__ import annotations

import ast
import json
from typing import Any, Final

from evalgap.evals.datasets.rows import EXPECTATIONS, INPUTS, Case, Keys, Role
from evalgap.model import Behavior
from evalgap.suggestions.draft import RESULT
from evalgap.suggestions.nodes import call, literal
from evalgap.suggestions.output.writer import Written, add_case
from evalgap.suggestions.search.best_first import Found
from evalgap.syntax import split_lines
from evalgap.syntax.documents import Malformed, parse_json

_NAMES: Final = ("name", "id", "case_id")
_OPEN_EXPECTATION: Final = "TODO: what should come of it"


def _open_input(behavior: Behavior) -> str:
    return f"TODO: an input on which {behavior.subject} {behavior.description}"


def is_waiting(text: str, behavior: Behavior) -> bool:
    """Whether the dataset already holds an open case for it."""
    return any(json.dumps(_open_input(behavior), ensure_ascii=each) in text for each in (True, False))


def python_case(text: str, name: str, behavior: Behavior) -> Written | None:
    """What leads a model to an outcome cannot be derived, so the case fails until that is filled in."""
    fields = {"name": name, "inputs": _open_input(behavior), "expected_output": _OPEN_EXPECTATION}
    return add_case(text, call(ast.Name("Case"), **{key: literal(value) for key, value in fields.items()}))


def jsonl_case(
    text: str, name: str, behavior: Behavior, found: Found | None, keys: Keys
) -> tuple[Written, bool] | None:
    """A row shaped like the others, and whether it is complete."""
    rows = [row for row in map(_row, split_lines(text)) if keys.roles_of(row) & INPUTS]
    if not rows:
        return None
    new = _derived(rows, name, behavior, found, keys)
    line = json.dumps(new or _left_open(rows[-1], name, behavior, keys), ensure_ascii=text.isascii())
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.endswith(("\n", "\r")):
        text += newline
    return Written(text + line + newline, line + "\n", len(split_lines(text + line))), new is not None


def _row(line: str) -> Any:
    try:
        return parse_json(line)
    except Malformed:
        return None


def _derived(rows: list[Any], name: str, behavior: Behavior, found: Found | None, keys: Keys) -> Any:
    """Where every row gives this tool's arguments and its result, so can a new one."""
    model = rows[-1]
    if not isinstance(model.get("input"), dict) or "expected" not in model:
        return None
    if not all(_gives_arguments(row, behavior.subject, keys) for row in rows):
        return None
    if not found or (result := _plain_result(found)) is None:
        return None
    try:
        arguments = ast.literal_eval(literal(dict(found.draft.arguments)))
        given = json.dumps({"input": arguments, "expected": ast.literal_eval(result)})
    except (TypeError, ValueError):
        return None
    return _named(model, name) | json.loads(given)


def _gives_arguments(row: object, tool: str, keys: Keys) -> bool:
    calls = [call for case in keys.read(row, "", 1) if isinstance(case, Case) for call in case.expected]
    return len(calls) == 1 and calls[0].name == tool and bool(calls[0].arguments)


def _plain_result(found: Found) -> ast.expr | None:
    """What the result is to equal, if the test needs no set-up and checks nothing else."""
    draft = found.draft
    if draft.patches or draft.settings or draft.setup:
        return None
    match found.checks:
        case [ast.Assert(ast.Compare(ast.Name(variable), [ast.Eq()], [result]))] if variable == RESULT:
            return result
    return None


def _named(row: dict[str, Any], name: str) -> dict[str, Any]:
    new = {key: name if key in _NAMES else value for key, value in row.items()}
    if isinstance(row.get("metadata"), dict):
        new["metadata"] = _named(row["metadata"], name)
    return new


def _left_open(model: dict[str, Any], name: str, behavior: Behavior, keys: Keys) -> dict[str, Any]:
    """It names no tool, so that it earns no credit as it stands."""
    row: dict[str, Any] = {}
    for key, value in model.items():
        roles = keys.roles_of({key: value})
        if roles & INPUTS:
            row[key] = _open_input(behavior)
        elif key in _NAMES:
            row[key] = name
        elif isinstance(value, dict):
            row[key] = _left_open(value, name, behavior, keys)
        else:
            text = _OPEN_EXPECTATION if roles & {*EXPECTATIONS, Role.ANSWER} else "TODO"
            row[key] = [text] if isinstance(value, list) else text
    return row
