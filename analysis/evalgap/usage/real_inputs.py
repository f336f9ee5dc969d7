"""Reads from an export the values that led a real call to an outcome, for a draft to use."""

from __future__ import annotations

import ast
import math
import os
from collections.abc import Iterator
from typing import Any, Final

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.model import Analysis, EvalgapError, Finding, RealInputs
from evalgap.usage import store
from evalgap.usage.attaching import Usage
from evalgap.usage.calls import RecordedCall
from evalgap.usage.exports import Export
from evalgap.usage.matcher import Matcher

MAX_POINTERS: Final = 3
MAX_TEXT: Final = 2_000
"""Characters of one value."""

_ORDERINGS: Final = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def real_inputs(
    usage: Usage, analysis: Analysis, catalog: Catalog, finding: Finding, *, with_text: bool = False
) -> RealInputs:
    """By outcome, the numbers that its own conditions compare by size. `with_text` adds all they read."""
    found = _found(usage, analysis, catalog, finding, with_text) if analysis.usage else {}
    if with_text and not found:
        raise EvalgapError(
            "No imported call gives a value for this finding's conditions. The traces show none that "
            "depends on its arguments, or their files have changed."
        )
    return found


def _found(
    usage: Usage, analysis: Analysis, catalog: Catalog, finding: Finding, with_text: bool
) -> RealInputs:
    places, matcher, found = usage.tally(analysis).places, Matcher(catalog), {}
    for entry in catalog.units.values():
        for branch in entry.branches:
            if (id := branch.behavior.id) not in finding.behavior_ids or id not in places:
                continue
            conditions = matcher.fitter(entry).conditions
            needed = [
                path for test in _tests(entry, branch, with_text) for path in conditions.inputs_of(test)
            ]
            if needed and (call := next(_calls(usage, places[id], matcher, id), None)):
                values = {path: _at(path, conditions.arguments(call.arguments)) for path in needed}
                found[id] = {path: each for path, each in values.items() if _may_take(each, with_text)}
    return {id: inputs for id, inputs in found.items() if inputs}


def _tests(entry: UnitEntry, branch: Branch, with_text: bool) -> list[ast.AST]:
    guards = branch.outcome.guards if branch.definition is entry.definition else ()
    tests = [test for each in guards if (test := each.subject or each.test)]
    if with_text:
        return [*tests]
    parts = (node for test in tests for node in ast.walk(test) if isinstance(node, ast.Compare))
    return [each for each in parts if isinstance(each.ops[0], _ORDERINGS)]


def _calls(usage: Usage, places: list[int], matcher: Matcher, outcome_id: str) -> Iterator[RecordedCall]:
    """A file may have changed or gone since it was imported, so each call is tied again."""
    with store.reading(usage.root) as stored:
        pointers = stored.pointers(places, MAX_POINTERS)
    for path, start in pointers:
        for line, call in (
            Export(path).calls(start) if os.path.isfile(path) and os.access(path, os.R_OK) else ()
        ):
            if line > start:
                break
            if call.arguments and (match := matcher.match(call)) and outcome_id in match.outcome_ids:
                yield call


def _at(path: tuple[str, ...], value: Any) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _may_take(value: Any, with_text: bool) -> bool:
    if type(value) in (int, float):
        return type(value) is int or math.isfinite(value)
    return with_text and value is not None and len(str(value)) <= MAX_TEXT
