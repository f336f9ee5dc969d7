"""Drafts a case that expects or forbids a tool, for a dataset that already checks the agent's tools."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, Final

from evalgap.evals.datasets.calls import ARGUMENT_KEYS
from evalgap.evals.datasets.datafile import DataFile
from evalgap.evals.datasets.fields import snake
from evalgap.evals.datasets.new_case import TODO, NewCase, Row, input_like
from evalgap.evals.datasets.rows import INPUTS, Case, Keys, Role
from evalgap.evals.formats import ROW_WRITERS, jsonl
from evalgap.evals.formats.pydantic_evals import correctness
from evalgap.files import Unreadable
from evalgap.index.codebase import Codebase
from evalgap.model import Eval
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.nodes import call, literal
from evalgap.suggestions.output.documents import Place, add_item, add_line
from evalgap.suggestions.output.writer import Written, add_case
from evalgap.syntax.documents import Malformed, parse_document

_NAMES: Final = ("name", "id", "case_id", "description")
_LISTS: Final = ("eval_cases", "cases", "tests")
_TOOL_KEYS: Final = ("name", "tool", "tool_name")
_TOOLS: Final = re.compile("tool|trajectory|call")


def suggestion(codebase: Codebase, title: str, other: Eval, case: NewCase) -> Suggestion | None:
    """`other` is a case that is there already."""
    file = DataFile(other.span.path, codebase)
    try:
        if re.search(rf"\b{re.escape(case.name)}\b", file.text) or case.request in file.text:
            return None
        written = _written(file, other.format, case)
    except (Unreadable, Malformed):
        return None
    return written and Suggestion(
        title, file.path, written.text, False, written.snippet, written.line, TODO not in written.snippet
    )


def _written(file: DataFile, format: str, case: NewCase) -> Written | None:
    if file.path.endswith(".py"):
        return _python_case(file.text, case)
    if format == "jsonl":
        rows = [row for _, _, row in jsonl.rows_in(file.text) if isinstance(row, dict)]
        is_checking = any(_checks_tools(file, each) for each in rows)
        return add_line(file.text, _own_row(file, rows, case)) if is_checking else None
    lists = _lists_in(parse_document(file.path, file.text), ())
    ranked = sorted(lists, key=lambda pair: (snake([*("",), *pair[0]][-1]) not in _LISTS, len(pair[0])))
    for place, rows in ranked:
        if format in ROW_WRITERS or any(_checks_tools(file, each) for each in rows):
            return add_item(file.path, file.text, place, ROW_WRITERS.get(format, _own_row)(file, rows, case))
    return None


def _checks_tools(file: DataFile, row: Row) -> bool:
    cases = (each for each in file.keys.read(row, file.path, 1) if isinstance(each, Case))
    return any(each.expected or each.forbidden for each in cases)


def _lists_in(part: Any, place: Place) -> Iterator[tuple[Place, list[Row]]]:
    if isinstance(part, list) and part and isinstance(part[-1], dict):
        yield place, [each for each in part if isinstance(each, dict)]
    elif isinstance(part, dict):
        yield from (found for key, each in part.items() for found in _lists_in(each, (*place, str(key))))


def _own_row(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    """It has the keys that every row has. What cannot be derived switches it off until that is filled in."""
    keys = file.keys
    checking = [each for each in rows if _checks_tools(file, each)]
    forbidding = [each for each in checking if Role.FORBIDDEN in keys.roles_of(each)]
    model = max(
        reversed(forbidding * (case.arguments is None) or checking), key=lambda each: "[]" not in str(each)
    )
    row = _shaped_like(model, case, keys, set(model).intersection(*rows), is_inside=False)
    return row | ({"skip": f"{TODO}: fill in this case, and take out this key"} if TODO in str(row) else {})


def _shaped_like(model: Row, case: NewCase, keys: Keys, needed: set[str], is_inside: bool) -> Row:
    row: Row = {}
    for key, value in model.items():
        roles = keys.roles_in([key])
        if roles & INPUTS:
            row[key] = input_like(value, case.request, keys)
        elif Role.FORBIDDEN in roles:
            row[key] = [case.tool] if case.arguments is None else []
        elif Role.TOOLS in roles or (is_inside and _TOOLS.search(snake(key)) and not roles):
            row[key] = _calls_like(value, case)
        elif Role.ARGUMENTS in roles or key in ARGUMENT_KEYS:
            row[key] = case.arguments or {}
        elif key in _NAMES:
            row[key] = case.name
        elif isinstance(value, dict) and (key in needed or _TOOLS.search(str(value))):
            row[key] = _shaped_like(value, case, keys, set(value), Role.METADATA not in roles)
        elif key in needed and isinstance(value, list):
            row[key] = []
        elif key in needed:
            row[key] = TODO if roles or is_inside else value
    return row


def _calls_like(value: Any, case: NewCase) -> Any:
    """A name, an object with a name and arguments, or a list of either."""
    item = next(iter(value), "") if isinstance(value, list) else value
    if case.arguments is None:
        return [] if isinstance(value, list) else "none"
    one: Any = case.tool
    if isinstance(item, dict):
        one = {key: case.tool for key in item if key in _TOOL_KEYS} or {"name": case.tool}
        one |= {key: case.arguments for key in item if key in ARGUMENT_KEYS}
    return [one] if isinstance(value, list) else one


def _python_case(text: str, case: NewCase) -> Written | None:
    """For Pydantic Evals. An input that is not text cannot be made of a request."""
    tree = ast.parse(text)
    inputs = [each.value for each in ast.walk(tree) if isinstance(each, ast.keyword) and each.arg == "inputs"]
    is_text = all(isinstance(each, ast.Constant | ast.JoinedStr) for each in inputs)
    check = call(
        ast.Name("ToolCorrectness"), **{key: literal(each) for key, each in correctness(case).items()}
    )
    fields = {"name": case.name, "inputs": case.request if is_text else f"{TODO}: {case.request}"}
    new = call(
        ast.Name("Case"), **{key: literal(each) for key, each in fields.items()}, evaluators=literal((check,))
    )
    imports = [each for each in tree.body if isinstance(each, ast.ImportFrom)]
    if not any(alias.name == "ToolCorrectness" for each in imports for alias in each.names):
        own = [each for each in imports if (each.module or "").startswith("pydantic_evals")]
        after, lines = own[-1].end_lineno if own else 0, text.splitlines(keepends=True)
        line = "from pydantic_evals.evaluators import ToolCorrectness" + ("\r\n" if "\r\n" in text else "\n")
        text = "".join([*lines[:after], line, *lines[after:]])
    return add_case(text, new)
