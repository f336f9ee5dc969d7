"""Skylos agent contracts. A scenario ends once the model has picked its tools, and runs none of them."""

from __future__ import annotations

from typing import Final

from evalgap.evals.datasets.datafile import YAML, DataFile, line_of
from evalgap.evals.datasets.fields import fields_of, listed
from evalgap.evals.datasets.rows import Case
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows


def _probe(file: DataFile) -> bool:
    return file.path.rpartition("/")[2].startswith("agent-test.") or ".skylos/" in file.path


def _read(file: DataFile) -> Rows | None:
    scenarios = listed(fields_of(file.document).get("scenarios"))
    return [row for each in scenarios for row in _scenario(file, each)] or None


def _scenario(file: DataFile, scenario: object) -> Rows:
    tools = fields_of(fields_of(fields_of(scenario).get("expect")).get("tools"))
    for case in file.keys.read(scenario, file.path, line_of(scenario)):
        if isinstance(case, Case):
            case.selects_only = True
            case.is_exclusive |= "exact_sequence" in tools
        yield case


FORMAT: Final = EvalFormat(reader=Reader("skylos", YAML, _probe, _read))
