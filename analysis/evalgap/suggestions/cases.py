"""A case for a dataset that the repository already keeps."""

from __future__ import annotations

import ast
import json
from typing import Any, Final

from evalgap.evals.rows import has_expectation, has_input, read_row
from evalgap.files import DatasetKeys
from evalgap.model import Behavior, Span
from evalgap.suggestions.draft import RESULT
from evalgap.suggestions.nodes import call, literal
from evalgap.suggestions.search import Found
from evalgap.suggestions.writer import Written, add_case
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
    text: str, name: str, behavior: Behavior, found: Found | None, keys: DatasetKeys
) -> tuple[Written, bool] | None:
    """A row shaped like the others, and whether it is complete."""
    rows = [row for row in map(_row, split_lines(text)) if has_input(row, keys)]
    if not rows:
        return None
    new = _derived(rows, name, behavior, found, keys)
    line = json.dumps(new or _left_open(rows[-1], name, behavior, keys), ensure_ascii=text.isascii())
    newline = "\r\n" if "\r\n" in text else "\n"
    text += newline * (not text.endswith(("\n", "\r")))
    return Written(text + line + newline, line + "\n", len(split_lines(text + line))), new is not None


def _row(line: str) -> Any:
    try:
        return parse_json(line)
    except Malformed:
        return None


def _derived(rows: list[Any], name: str, behavior: Behavior, found: Found | None, keys: DatasetKeys) -> Any:
    """Where every row gives this tool's arguments and its result, so can a new one."""
    calls = [read_row(row, Span("", 1, 1), "jsonl", keys).expected for row in rows]
    if not all(len(each) == 1 and each[0].name == behavior.subject and each[0].arguments for each in calls):
        return None
    if (
        not found
        or found.draft.patches
        or found.draft.settings
        or found.draft.setup
        or len(found.checks) != 1
    ):
        return None
    match found.checks[0], rows[-1]:
        case ast.Assert(test=ast.Compare(left=ast.Name(id=variable), ops=[ast.Eq()], comparators=[result])), {
            "input": dict(),
            "expected": _,
        } if variable == RESULT:
            try:
                given = {
                    "input": ast.literal_eval(literal(dict(found.draft.arguments))),
                    "expected": ast.literal_eval(result),
                }
                return _named(rows[-1], name) | json.loads(json.dumps(given))
            except (TypeError, ValueError):
                return None
    return None


def _named(row: dict[str, Any], name: str) -> dict[str, Any]:
    new = {key: name if key in _NAMES else value for key, value in row.items()}
    return new | (
        {"metadata": _named(row["metadata"], name)} if isinstance(row.get("metadata"), dict) else {}
    )


def _left_open(model: dict[str, Any], name: str, behavior: Behavior, keys: DatasetKeys) -> dict[str, Any]:
    """It names no tool, so that it earns no credit as it stands."""
    row: dict[str, Any] = {}
    for key, value in model.items():
        if has_input({key: value}, keys):
            row[key] = _open_input(behavior)
        elif key in _NAMES:
            row[key] = name
        elif isinstance(value, dict):
            row[key] = _left_open(value, name, behavior, keys)
        else:
            text = _OPEN_EXPECTATION if has_expectation({key: value}, keys) else "TODO"
            row[key] = [text] if isinstance(value, list) else text
    return row
