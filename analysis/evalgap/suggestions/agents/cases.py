"""Drafts a case that expects or forbids a tool, for a dataset that already checks the agent's tools."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any, Final, NamedTuple

from evalgap.evals.datasets.calls import ARGUMENT_KEYS
from evalgap.evals.datasets.datafile import DataFile
from evalgap.evals.datasets.fields import fields_of, snake
from evalgap.evals.datasets.rows import INPUTS, Case, Keys, Role
from evalgap.evals.formats import jsonl
from evalgap.evals.formats.adk.eval_sets import config_for
from evalgap.files import Unreadable
from evalgap.index.codebase import Codebase
from evalgap.model import Eval
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.nodes import call, literal
from evalgap.suggestions.output.documents import Place, add_item, add_line
from evalgap.suggestions.output.writer import Written, add_case
from evalgap.syntax.documents import Malformed, parse_document

TODO: Final = "TODO"
_NAMES: Final = ("name", "id", "case_id", "description")
_LISTS: Final = ("eval_cases", "cases", "tests")
_TOOL_KEYS: Final = ("name", "tool", "tool_name")
_TOOLS: Final = re.compile("tool|trajectory|call")


class NewCase(NamedTuple):
    name: str
    request: str
    tool: str
    arguments: dict[str, Any] | None
    """None if the tool must not be called."""

    @property
    def expected(self) -> list[str]:
        return [] if self.arguments is None else [self.tool]


Row = dict[str, Any]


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
        if format in _ROWS or any(_checks_tools(file, each) for each in rows):
            return add_item(file.path, file.text, place, _ROWS.get(format, _own_row)(file, rows, case))
    return None


def _checks_tools(file: DataFile, row: Row) -> bool:
    cases = (each for each in file.keys.read(row, file.path, 1) if isinstance(each, Case))
    return any(each.expected or each.forbidden for each in cases)


def _lists_in(part: Any, place: Place) -> Iterator[tuple[Place, list[Row]]]:
    if isinstance(part, list) and part and isinstance(part[-1], dict):
        yield place, [each for each in part if isinstance(each, dict)]
    elif isinstance(part, dict):
        yield from (found for key, each in part.items() for found in _lists_in(each, (*place, str(key))))


def _input_like(value: Any, request: str, keys: Keys) -> Any:
    """The request, in the shape of another case's input."""
    if isinstance(value, list) and value:
        return [_input_like(value[-1], request, keys)]
    if isinstance(value, dict):
        texts = [key for key, each in value.items() if isinstance(each, str | list) and key != "role"]
        asked = next(
            (key for key in texts if keys.roles_in([key]) & INPUTS),
            max(texts, key=lambda key: len(value[key]), default=None),
        )
        return {**value, asked: _input_like(value[asked], request, keys)} if asked else f"{TODO}: {request}"
    return request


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
            row[key] = _input_like(value, case.request, keys)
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


def _adk_case(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    """Unless its config says otherwise, ADK compares the answer too."""
    config = config_for(file)[0]
    answer = f"{TODO}: the answer" if config is None or config.mentions("response_match") else None
    last = fields_of(rows[-1])
    if "conversation" not in last:
        uses = [{"tool_name": each, "tool_input": case.arguments} for each in case.expected]
        turn: Row = {"query": case.request, "expected_tool_use": uses, "reference": answer or ""}
        return {"name": case.name, "data": [turn]} if "data" in last else turn
    turn = {
        "user_content": {"role": "user", "parts": [{"text": case.request}]},
        **({"final_response": {"role": "model", "parts": [{"text": answer}]}} if answer else {}),
        "intermediate_data": {
            "tool_uses": [{"name": each, "args": case.arguments} for each in case.expected]
        },
    }
    session = {"session_input": last["session_input"]} if last.get("session_input") else {}
    return {"eval_id": case.name, "conversation": [turn], **session}


def _correctness(case: NewCase) -> Row:
    return {"expected_tools": case.expected, **({"allow_extra": True} if case.expected else {})}


def _pydantic_case(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    inputs = _input_like(rows[-1].get("inputs"), case.request, file.keys)
    return {"name": case.name, "inputs": inputs, "evaluators": [{"ToolCorrectness": _correctness(case)}]}


def _promptfoo_test(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    kind = "trajectory:tool-used" if case.expected else "not-trajectory:tool-used"
    variables = _input_like(rows[-1].get("vars", {}), case.request, file.keys)
    return {"description": case.name, "vars": variables, "assert": [{"type": kind, "value": case.tool}]}


_ROWS: Final[dict[str, Callable[[DataFile, list[Row], NewCase], Row]]] = {
    "adk": _adk_case,
    "pydantic_evals": _pydantic_case,
    "promptfoo": _promptfoo_test,
}


def _python_case(text: str, case: NewCase) -> Written | None:
    """For Pydantic Evals. An input that is not text cannot be made of a request."""
    tree = ast.parse(text)
    inputs = [each.value for each in ast.walk(tree) if isinstance(each, ast.keyword) and each.arg == "inputs"]
    is_text = all(isinstance(each, ast.Constant | ast.JoinedStr) for each in inputs)
    check = call(
        ast.Name("ToolCorrectness"), **{key: literal(each) for key, each in _correctness(case).items()}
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
