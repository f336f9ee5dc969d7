"""promptfoo: a config, the test files that it includes, and the Python providers that tie it to an agent."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Final

from evalgap.evals.datasets.datafile import JSON, YAML, DataFile, line_of
from evalgap.evals.datasets.rows import Case, RowFault, calls_in, fields_of, is_attack, listed, names_in
from evalgap.evals.formats import jsonl, tables
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.files import Unreadable
from evalgap.model import Problem
from evalgap.syntax.documents import Malformed

MAX_NESTING: Final = 4
_USED: Final = "trajectory:tool-used"
_SEQUENCE: Final = "trajectory:tool-sequence"
_TOOL_CHECKS: Final = (_USED, "trajectory:tool-args-match", _SEQUENCE, "tool-call-f1")
_IN_CELL: Final = re.compile(rf"((?:not-)?(?:{'|'.join(_TOOL_CHECKS)}))(?:\([\d.]+\))?:(.*)", re.DOTALL)
_PYTHON: Final = re.compile(r"(?:file://|python:|exec: *python3? +)([^:\s]+\.py)")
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
    scripts = [script.path for each in ids for name in _PYTHON.findall(each) if (script := file.beside(name))]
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
            for check in listed(fields.get("assert")) + listed(None if is_alone else default.get("assert")):
                _apply(case, fields_of(check), MAX_NESTING)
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
        for other in file.matching(name) if "*" in name else filter(None, [file.beside(name)]):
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
            yield (
                record
                if isinstance(record, RowFault)
                else (file.path, record[0], _from_cells(dict(record[1])))
            )


def _from_cells(cells: dict[str, str]) -> dict[str, Any]:
    found = (_IN_CELL.match(cell) for key, cell in cells.items() if key.startswith("__expected"))
    checks = [{"type": match[1], "value": match[2]} for match in found if match]
    return {"description": cells.get("__description"), "vars": cells, "assert": checks}


def _apply(case: Case, check: dict[str, Any], depth: int) -> None:
    kind, value = str(check.get("type")), check.get("value")
    options = fields_of(value)
    if check.get("weight") == 0:
        return
    if kind == "assert-set" and depth:
        for inner in listed(check.get("assert")):
            _apply(case, fields_of(inner), depth - 1)
    elif kind.removeprefix("not-") not in _TOOL_CHECKS:
        # Code may check anything, so a tool that it names may be checked.
        if kind in ("python", "javascript") and isinstance(value, str):
            case.mentioned += re.findall(r"""["'](\w+)["']""", value)
    elif kind == f"not-{_USED}" or (kind == _USED and options.get("max") == 0):
        case.forbidden += names_in(options.get("name", value))
    elif isinstance(pattern := options.get("pattern"), str):
        case.mentioned.append(pattern)
    elif options.get("min") == 0:
        case.mentioned += names_in(value)
    elif not kind.startswith("not-"):
        case.expect(calls_in(options.get("steps", value)))
        is_exact = kind == "tool-call-f1" and check.get("threshold", 1) == 1
        case.is_exclusive |= is_exact or (kind == _SEQUENCE and options.get("mode") == "exact")


FORMAT: Final = EvalFormat(reader=Reader("promptfoo", JSON + YAML, _probe, _read))
