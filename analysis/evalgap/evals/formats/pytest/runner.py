"""Runs one test function as pytest would: once for each set of parameters, unless its marks forbid."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice, product
from math import prod
from typing import Final

from evalgap.evals.formats.pytest.api import (
    MARKS,
    OPT_IN_SKIPS,
    expect_exception,
    is_skipped,
    marks_in,
    own_value,
    required_exception,
)
from evalgap.evals.formats.pytest.collection import Item
from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.parameters import Row, tables_of
from evalgap.evals.formats.pytest.session import Session
from evalgap.evals.formats.pytest.settings import MAKES_THREADS_FAIL
from evalgap.evals.run_case import run_case, stopped
from evalgap.evals.trace import Trace
from evalgap.interpreter.execution import definitions
from evalgap.interpreter.limits import STEP_LIMIT
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.patches import PATCHINGS
from evalgap.interpreter.stdlib.runtime import THREADS_CAN_FAIL
from evalgap.interpreter.values import Value, join
from evalgap.interpreter.values.entities import Call, Class, ClassBody, Function, Instance, Module, unwrapped
from evalgap.model import OnRequest

MAX_CASES: Final = 120


def run_test(vm: Machine, module: Module, item: Item) -> Trace:
    definition, trace = item.function.definition, Trace()
    vm.dependencies.add(definition.dependency)
    function, test = _decorated(vm, item)
    has_results_as_parameters = bool(vm.visits)
    owners = [function, *([test] if test is not function else []), *reversed(item.classes)]
    marks = _marks_on(vm, owners, item, module)
    if is_skipped(vm, marks):
        return Trace(is_off=True)
    patches = [patch for owner in owners for patch in owner.vars.get(PATCHINGS, ())]
    session = Session(vm, module, item)
    if left_out := session.left_out(marks):
        trace.on_request, trace.is_off = left_out.on_request, not left_out.on_request
        if left_out.doubt:
            trace.doubts.add(stopped(definition.key, left_out.doubt, is_limit=False))
        if trace.is_off:
            return trace
    # What its decorators are given, they may run.
    trace.add_doubts(vm)
    tables, used = tables_of(vm, marks), _arguments_of(marks, "usefixtures")
    given = {name for table in tables for row in table for name in row}
    tables += session.fixture_tables([each for each in (*used, *definition.positional) if each not in given])
    filters = str(_arguments_of(marks, "filterwarnings"))
    if settings_for(vm.codebase, module.file.path).threads_can_fail or MAKES_THREADS_FAIL.search(filters):
        vm.heap.write(vm.patched, THREADS_CAN_FAIL, True)

    def run(row: Row, number: int) -> None:
        if has_results_as_parameters:
            row = row | _made_anew(vm, item, number, prod(map(len, tables)))
        if wanted := required_exception(marks):
            expectation = expect_exception(vm, wanted, None, [], Call([], {}))
            expectation.around(lambda _: session.run(test, patches, used, row))
        else:
            session.run(test, patches, used, row)

    start_from = vm.heap.now
    rows, steps = product(*tables), 0
    for count, parts in enumerate(rows):
        is_last = count == MAX_CASES or steps > STEP_LIMIT
        if is_last:
            # Past the limits, one case stands for all that are left.
            left = [tables[0][count:]] if len(tables) == 1 else tables
            row = {key: join([each[key] for each in table]) for table in left for key in table[0]}
        else:
            row = _merged(parts)
        run_case(vm, start_from, partial(run, row, count), trace, definition.key)
        steps += vm.steps
        if vm.note(OPT_IN_SKIPS):
            trace.on_request = trace.on_request or OnRequest.CONDITION
        if is_last:
            break
    trace.is_off = not (trace.cases or trace.on_request)
    return trace


def _decorated(vm: Machine, item: Item) -> tuple[Function, Value]:
    """The test as written, and what its decorators make of it."""
    definition, closure = item.function.definition, item.function.closure
    function = vm.heap.new(Function(definition, closure))
    function.defining_class = cls = item.function.defining_class
    scope = ClassBody(dict(cls.vars), closure.module, closure, None) if cls else closure
    ends = vm.attempt(partial(definitions.decorated, vm, definition.node.decorator_list, function, scope))
    return function, ends[0][1] if ends and unwrapped(ends[0][1]) else function


def _marks_on(vm: Machine, owners: Sequence[Value], item: Item, module: Module) -> list[Instance]:
    bases = [base for cls in item.classes for base in cls.mro[1:] if type(base) is Class]
    holders: list[Class | Module] = [*item.classes, *bases, module]
    marks = [mark for owner in (*owners, *bases) for mark in owner.vars.get(MARKS, ())]
    return marks + [mark for holder in holders for mark in marks_in(vm, own_value(vm, holder, "pytestmark"))]


def _arguments_of(marks: Sequence[Instance], name: str) -> list[Value]:
    return [each for mark in marks if mark.vars["name"] == name for each in mark.vars["given"].args]


def _made_anew(vm: Machine, item: Item, number: int, cases: int) -> Row:
    """The parameters of one of so many cases. A unit's result counts only in the case that called it."""
    tables = tables_of(vm, _decorated(vm, item)[0].vars.get(MARKS, ()))
    is_whole = prod(map(len, tables)) == cases
    return _merged(next(islice(product(*tables), number, None))) if is_whole else {}


def _merged(parts: Sequence[Row]) -> Row:
    return {key: value for part in parts for key, value in part.items()}
