"""promptfoo: a config, the test files that it includes, and the Python providers that tie it to an agent."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any, Final

from evalgap.evals.datasets.calls import calls_in, names_in
from evalgap.evals.datasets.datafile import JSON, YAML, DataFile, line_of
from evalgap.evals.datasets.fields import fields_of, listed, snake
from evalgap.evals.datasets.grading import f1
from evalgap.evals.datasets.new_case import NewCase, Row, input_like
from evalgap.evals.datasets.rows import Case, RowFault, is_attack
from evalgap.evals.formats import jsonl, tables
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.files import Unreadable
from evalgap.index.source import WORD, FunctionKey
from evalgap.model import Problem
from evalgap.syntax.documents import Malformed

MAX_NESTING: Final = 4
_USED: Final = "trajectory:tool-used"
_SEQUENCE: Final = "trajectory:tool-sequence"
_TOOL_CHECKS: Final = (_USED, "trajectory:tool-args-match", _SEQUENCE, "tool-call-f1")
_IN_CELL: Final = re.compile(rf"((?:not-)?(?:{'|'.join(_TOOL_CHECKS)}))(?:\((\d*\.?\d+)\))?:(.*)", re.DOTALL)
_PYTHON: Final = re.compile(r"(?:file://|python:|exec: *python3? +)([^:\s]+\.py)(?::(\w+))?")
_QUOTED: Final = re.compile(r"""["'`]([\w.-]+)["'`]""")
_VARIABLE: Final = re.compile(r"\{\{\s*(?:vars\.)?(\w+)\s*(?:\|\s*(?:dump|safe|trim)\s*)*\}\}")
_CHECK_OPTIONS: Final = frozenset({"type", "value", "weight", "threshold", "metric", "transform", "config"})
_CODE: Final = ("python", "javascript", "ruby")
_ANY_TOOL: Final = "*"
_BARE_MODEL: Final = re.compile(r"(?!https?:|wss?:|file:|python:|exec:)[a-z-]+:")

Test = tuple[str, int, dict[str, Any]]
"""With its path and its line."""


def _probe(file: DataFile) -> bool:
    return "promptfoo" in file.path or (
        file.mentions("promptfoo", "assert") and {"providers", "tests"} <= file.head_keys
    )


def _read(file: DataFile) -> Rows | None:
    config = fields_of(file.document)
    providers = listed(config.get("providers") or config.get("targets"))
    if not providers or config.keys().isdisjoint(("tests", "scenarios", "redteam")):
        return None
    ids = [str(fields_of(each).get("id", each)) for each in providers]
    file.providers = tuple(
        FunctionKey(script.path, function or "call_api")
        for each in ids
        for name, function in _PYTHON.findall(each)
        if (script := file.beside(name))
    )
    scripts = [each.path for each in file.providers]
    is_bare = all(map(_BARE_MODEL.match, ids))
    file.code = tuple(scripts) if scripts or is_bare else None
    return _cases(file, config, is_bare)


def _cases(file: DataFile, config: dict[str, Any], is_bare: bool) -> Rows:
    defaults = (each for each in _tests(file, config.get("default_test")) if not isinstance(each, RowFault))
    default = next((fields for _, _, fields in defaults), {})
    scenarios = [fields_of(each).get("tests") for each in listed(config.get("scenarios"))]
    for test in _tests(file, [config.get("tests"), *scenarios]):
        if isinstance(test, RowFault):
            yield test
            continue
        path, line, fields = test
        if "provider_output" not in fields:
            case = Case(path, line, str(fields.get("description") or ""), selects_only=is_bare)
            is_alone = fields_of(fields.get("options")).get("disable_default_asserts")
            checks = listed(fields.get("assert")) + listed(None if is_alone else default.get("assert"))
            checks = _written_out(file, checks)
            variables = fields_of(default.get("vars")) | fields_of(fields.get("vars"))
            _apply_all(case, file, default | fields | {"assert": _rendered(checks, variables)}, MAX_NESTING)
            if any(fields_of(each).get("type") in _CODE for each in checks):
                # Code is given the variables too.
                values = (each for value in variables.values() for each in names_in(value))
                case.mentioned += filter(str.isidentifier, values)
            case.is_attack = is_attack(fields)
            yield case
    if redteam := config.get("redteam"):
        yield Case(file.path, line_of(redteam), "redteam", is_attack=is_attack(redteam))


def _tests(file: DataFile, given: object, depth: int = MAX_NESTING) -> Iterator[Test | RowFault]:
    if isinstance(given, dict) and "path" not in given:
        yield file.path, line_of(given), fields_of(given)
    elif isinstance(given, list) and depth:
        for each in given:
            yield from _tests(file, each, depth - 1)
    elif isinstance(name := fields_of(given).get("path", given), str) and depth:
        name = name.removeprefix("file://")
        others = list(file.matching(name) if "*" in name else filter(None, [_file_named(file, name)]))
        if "://" in name:
            # They are on a service, and may expect anything.
            check = {"type": _USED, "value": {"pattern": _ANY_TOOL}}
            yield file.path, line_of(given), {"description": name, "assert": [check]}
        for other in others:
            try:
                yield from _included(other, depth - 1)
            except Malformed as error:
                yield RowFault(Problem(other.path, error.line, error.message), other.text)
            except Unreadable as error:
                yield RowFault(error.problem, other.head)


def _included(file: DataFile, depth: int) -> Iterator[Test | RowFault]:
    if file.path.endswith(JSON + YAML):
        yield from _tests(file, file.document, depth)
    elif file.path.endswith(".jsonl"):
        for line, text, row in jsonl.rows_in(file.text):
            if isinstance(row, Malformed):
                yield RowFault(Problem(file.path, line, str(row)), text)
            else:
                yield file.path, line, fields_of(row)
    elif file.path.endswith(tables.SUFFIXES):
        for record in tables.records_in(file, any) or ():
            yield record if isinstance(record, RowFault) else (file.path, record[0], _from_cells(record[1]))
    else:
        # Code makes these tests, so they may check any tool that it names.
        yield file.path, 1, {"assert": [{"type": "python", "value": file.text}]}


def _file_named(file: DataFile, reference: str) -> DataFile | None:
    """For `file://path`, which may end in `:function`."""
    return file.beside(reference.removeprefix("file://").partition(":")[0])


def _written_out(file: DataFile, checks: list[Any], depth: int = MAX_NESTING) -> list[Any]:
    """With the assertions that are in other files, or under `$ref`, in their places."""
    found = []
    for check in checks if depth else ():
        if isinstance(check, str):
            other = _file_named(file, check)
            inner = other.document if other and other.path.endswith(JSON + YAML) else None
        elif isinstance(pointer := fields_of(check).get("$ref"), str):
            inner = reduce(
                lambda part, key: fields_of(part).get(snake(key)), pointer.split("/")[1:], file.document
            )
        else:
            found.append(check)
            continue
        found += _written_out(file, listed(inner), depth - 1)
    return found


def _rendered(value: Any, variables: dict[str, Any], depth: int = 2 * MAX_NESTING) -> Any:
    """With each `{{name}}` filled in."""
    if isinstance(value, list) and depth:
        return [_rendered(each, variables, depth - 1) for each in value]
    if isinstance(value, dict) and depth:
        return {key: _rendered(each, variables, depth - 1) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    return _VARIABLE.sub(lambda match: str(variables.get(snake(match[1]), match[0])), value)


def _from_cells(record: tables.Cells) -> dict[str, Any]:
    cells = dict(record)
    found = (_IN_CELL.match(cell) for key, cell in record if key.startswith("__expected"))
    checks = [
        {"type": match[1], "threshold": float(match[2] or 1), "value": match[3]} for match in found if match
    ]
    test = {"description": cells.get("__description"), "vars": cells, "assert": checks}
    return test | ({"threshold": _number(given)} if (given := cells.get("__threshold")) else {})


def _number(given: object, default: float = 0) -> float:
    """0, which requires nothing, for what is not one."""
    try:
        return default if given is None else float(str(given))
    except ValueError:
        return 0


def _apply_all(case: Case, file: DataFile, group: dict[str, Any], depth: int, is_needed: bool = True) -> None:
    """A test or set with a threshold passes on its weighted score, whichever assertions fail."""
    checks = list(map(fields_of, listed(group.get("assert"))))
    weights = [_number(each.get("weight"), 1) for each in checks]
    is_needed = is_needed and not group.get("assert_scoring_function")
    for check, weight in zip(checks, weights, strict=True):
        if weight <= 0:
            continue
        is_decisive = is_needed and 1 - weight / sum(map(abs, weights)) < _number(group.get("threshold"), 1)
        if check.get("type") == "assert-set" and depth:
            _apply_all(case, file, check, depth - 1, is_decisive)
        elif is_decisive and check.keys() <= _CHECK_OPTIONS:
            _apply(case, file, check)
        else:
            _apply(spare := Case("", 0), file, check)
            case.mentioned += (*spare.mentioned, *(call.name for call in spare.expected))


def _apply(case: Case, file: DataFile, check: dict[str, Any]) -> None:
    kind, value = str(check.get("type")), check.get("value")
    options = fields_of(value)
    is_code = kind in _CODE
    if not is_code and kind.removeprefix("not-") not in _TOOL_CHECKS:
        # A transform may turn the output into the calls that were made.
        case.mentioned += WORD.findall(str(value)) if "transform" in check else ()
        return
    if isinstance(value, str) and value.startswith("file://") and (other := _file_named(file, value)):
        case.mentioned += _QUOTED.findall(other.head) if is_code else WORD.findall(other.head)
    elif is_code:
        # Code may check anything, so a tool that it names may be checked.
        case.mentioned += _QUOTED.findall(str(value))
    elif "{{" in str(value):
        case.mentioned.append(_ANY_TOOL)
    elif kind == f"not-{_USED}" or (kind == _USED and options.get("max") == 0):
        case.forbidden += names_in(options.get("name", value))
    elif isinstance(pattern := options.get("pattern"), str):
        case.mentioned.append(pattern)
    elif options.get("min") == 0:
        case.mentioned += names_in(value)
    elif kind == "tool-call-f1":
        names, threshold = set(names_in(value)), _number(check.get("threshold"), 1)
        if names and f1(len(names), 1, 0) >= threshold:
            case.mentioned += sorted(names)
        else:
            case.expect(calls_in(value))
            case.is_exclusive |= f1(len(names), 0, 1) < threshold
    elif not kind.startswith("not-"):
        case.expect(calls_in(options.get("steps", value)))
        case.is_exclusive |= kind == _SEQUENCE and options.get("mode") == "exact"


def _new_row(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    kind = _USED if case.expected else f"not-{_USED}"
    variables = input_like(rows[-1].get("vars", {}), case.request, file.keys)
    return {"description": case.name, "vars": variables, "assert": [{"type": kind, "value": case.tool}]}


FORMAT: Final = EvalFormat(reader=Reader("promptfoo", JSON + YAML, _probe, _read, new_row=_new_row))
