"""Reads home-made datasets in JSON and YAML."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from evalgap.evals.datasets.datafile import JSON, YAML, DataFile, line_of
from evalgap.evals.datasets.fields import fields_of
from evalgap.evals.datasets.rows import INPUTS, Case, Role
from evalgap.evals.datasets.switches import UnclearSwitch, is_switched_off
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.syntax.documents import Malformed

PROBE_ROWS: Final = 20
MAX_NESTING: Final = 4


def _probe(file: DataFile) -> bool:
    return file.may_expect and file.keys.is_eval(file.keys.roles_among(file.head_keys), file.is_among_evals)


def rows_in(file: DataFile, part: object, depth: int = MAX_NESTING) -> Iterator[tuple[str, object]]:
    """The rows in a document, each with the key that it stands under. They may be grouped in any way."""

    def is_row(value: object) -> bool:
        roles = file.keys.roles_of(value)
        return file.keys.is_eval(roles, file.is_among_evals) and Role.RESULT not in roles

    # With no input, a mapping that names tools may be the settings of the cases in it.
    if is_row(part) and not INPUTS.isdisjoint(file.keys.roles_of(part)):
        yield "", part
    elif isinstance(part, list) and any(map(is_row, part[:PROBE_ROWS])):
        yield from (("", row) for row in part if row is not None)
    elif isinstance(part, list | dict) and depth:
        rows = [
            (key if row is inner and isinstance(key, str) else name, row)
            for key, inner in (part.items() if isinstance(part, dict) else enumerate(part))
            for name, row in rows_in(file, inner, depth - 1)
        ]
        yield from rows if rows and not _is_group_off(part) else ()


def _is_group_off(group: object) -> bool:
    settings = {key: each for key, each in fields_of(group).items() if not isinstance(each, dict | list)}
    try:
        return is_switched_off(settings)
    except UnclearSwitch as error:
        raise Malformed(line=line_of(group), message=str(error)) from None


def _read(file: DataFile) -> Rows | None:
    document = file.document
    is_schema = isinstance(document, dict) and ("properties" in document or "openapi" in document)
    rows = [] if is_schema else list(rows_in(file, document))
    return _cases(file, rows) if rows else None


def _cases(file: DataFile, rows: list[tuple[str, object]]) -> Rows:
    keys, line = file.keys, 1
    for name, row in rows:
        for case in keys.read(row, file.path, line := line_of(row, line), file.may_attack):
            if isinstance(case, Case):
                case.name = case.name or name
            yield case


JSON_FORMAT: Final = EvalFormat(reader=Reader("json", JSON, _probe, _read, is_generic=True))
YAML_FORMAT: Final = EvalFormat(reader=Reader("yaml", YAML, _probe, _read, is_generic=True))
