"""Reads `parametrize` marks into tables, with one row for each case."""

from __future__ import annotations

from collections.abc import Sequence

from evalgap.evals.formats.pytest.api import PARAM, is_skipped, marks_in
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Many, Value, join, present
from evalgap.interpreter.values.entities import Call, Instance, is_a

Row = dict[str, Value]


def tables_of(vm: Machine, marks: Sequence[Instance]) -> list[list[Row]]:
    return [table_of(vm, mark.vars["given"]) for mark in marks if mark.vars["name"] == "parametrize"]


def table_of(vm: Machine, given: Call) -> list[Row]:
    spelled = vm.plain(given.get(0, "argnames"))
    names = (
        [name.strip() for name in spelled.split(",") if name.strip()]
        if type(spelled) is str
        else list(containers.items_of(vm, spelled))
    )
    indirect = given.get(2, "indirect", default=False)
    keys = [
        f"{name}[]" if indirect is True or (indirect and name in containers.items_of(vm, indirect)) else name
        for name in names
    ]
    rows = []
    for entry in map(present, containers.items_of(vm, given.get(1, "argvalues"))):
        if is_a(entry, PARAM):
            if is_skipped(vm, marks_in(vm, entry.vars.get("marks"))):
                continue
            values: Sequence[Value] = entry.vars.get("args", ())
        else:
            values = (
                [entry] if type(spelled) is str and "," not in spelled else containers.items_of(vm, entry)
            )
        if len(values) != len(keys) or any(type(each) is Many for each in values):
            values = [join([present(each) for each in values] or [UNKNOWN])] * len(keys)
        rows.append(dict(zip(keys, values, strict=True)))
    return rows
