"""Pydantic Evals: cases in Python or in a file, tied to an agent by the task that `evaluate` is given."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Final

from evalgap.evals.datasets.calls import ExpectedCall, calls_in
from evalgap.evals.datasets.datafile import JSON, YAML, DataFile, line_of
from evalgap.evals.datasets.fields import fields_of, listed
from evalgap.evals.datasets.new_case import NewCase, Row, input_like
from evalgap.evals.datasets.rows import Case, is_attack
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.evals.formats.scoring import MAX_FOLLOWED_CASES, elements, kind_of, settings_of, to_data
from evalgap.files import Unreadable
from evalgap.frameworks.kit.facts import here
from evalgap.index.source import WORD
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions, calls, construction, containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.conversions import with_models
from evalgap.interpreter.stdlib.data import from_data
from evalgap.interpreter.values import MISSING, UNKNOWN, Text, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    class_attribute,
    is_a,
    unwrapped,
)
from evalgap.interpreter.visits import Check
from evalgap.model import Eval, Span
from evalgap.syntax.documents import Malformed, parse_located_json, parse_yaml

NAME: Final = "pydantic_evals"
LIBRARY: Final = Library()
CASE: Final = LIBRARY.define("pydantic_evals:Case")
DATASET: Final = LIBRARY.define("pydantic_evals:Dataset")
CONTEXT: Final = LibraryClass("EvaluatorContext")
_SPAN: Final = hidden("span")
_CASE_KEYS: Final = ("name", "inputs", "metadata", "expected_output", "evaluators")
_JUDGES: Final = ("LLMJudge", "GEval", "StructuredJudge")
_TOOL_CHECKS: Final = (
    "ToolCorrectness",
    "TrajectoryMatch",
    "ArgumentCorrectness",
    "HasMatchingSpan",
    "MaxToolCalls",
)
_CHECK_OPTIONS: Final = (
    "expected_tools allow_extra expected_trajectory order tool_name expected_arguments match_mode "
    "occurrence query max_calls include_failed evaluation_name"
)
_RUNNER_OPTIONS: Final = (
    "task name task_name metadata max_concurrency progress repeat retry_task retry_evaluators task_timeout "
    "lifecycle"
)
_BUILT_IN: Final = (
    *_JUDGES,
    *_TOOL_CHECKS,
    "Equals",
    "Contains",
    "IsInstance",
    "MaxDuration",
    "MaxModelRequests",
)
"""Besides `EqualsExpected`."""


def _add_tool_check(case: Case, kind: str, given: Call) -> None:
    """`given` holds the evaluator's arguments as plain data."""
    if kind == "ToolCorrectness":
        wanted = given.get(0, "expected_tools")
        case.expect(calls_in(wanted))
        case.is_exclusive |= given.get(1, "allow_extra", default=False) is False and ... not in listed(wanted)
    elif kind == "TrajectoryMatch":
        case.expect(calls_in(given.get(0, "expected_trajectory")))
        case.is_exclusive |= given.get(1, "order") == "exact"
    elif kind == "ArgumentCorrectness":
        case.expect(calls_in({"name": given.get(0, "tool_name"), "args": given.get(1, "expected_arguments")}))
    elif kind == "MaxToolCalls":
        case.is_exclusive |= given.get(0, "max_calls") == 0
    elif kind == "HasMatchingSpan":
        _add_query(case, given.get(0, "query"), holds=True)


def _add_query(case: Case, query: object, holds: bool | None) -> None:
    """`holds` is None where one of several spans will do."""
    for key, value in fields_of(query).items():
        if not isinstance(value, str):
            is_negation = key.startswith(("not_", "no_"))
            inner = None if key == "or_" or holds is None else holds != is_negation
            for part in listed(value):
                _add_query(case, part, inner)
        elif key in ("gen_ai.tool.name", "name_equals", "name_contains"):
            name = value.rpartition(" ")[2]
            if holds is False:
                case.forbidden.append(name)
            elif holds and (key == "gen_ai.tool.name" or "tool" in value.removesuffix(name)):
                case.expect([ExpectedCall(name)])
            elif holds:
                case.exercised.append(ExpectedCall(name))
            else:
                case.mentioned.append(name)


def _specs(given: object) -> Iterator[tuple[str, Call]]:
    """Serialized evaluators: `Name`, `{Name: first argument}` or `{Name: {keywords}}`."""
    for spec in listed(given):
        if isinstance(spec, str):
            yield spec, Call([], {})
        elif isinstance(spec, dict):
            for kind, value in spec.items():
                yield str(kind), Call([], dict(value)) if isinstance(value, dict) else Call([value], {})


@lru_cache(maxsize=16)
def _parsed(text: str, is_json: bool) -> dict[str, Any]:
    """Both the reader and every run of `from_file` need it, and a large file is slow to parse."""
    return fields_of(parse_located_json(text) if is_json else parse_yaml(text))


def _probe(file: DataFile) -> bool:
    return (
        file.mentions("inputs")
        and {"cases", "inputs"} <= file.head_keys
        and "properties" not in file.head_keys
    )


def _read(file: DataFile) -> Rows | None:
    document = _parsed(file.text, file.path.lower().endswith(JSON))
    rows = listed(document.get("cases"))
    keys = {key for row in rows[:MAX_FOLLOWED_CASES] for key in fields_of(row)}
    is_marked = "evaluators" in keys | document.keys() or "$schema" in file.head or "expected_output" in keys
    if not is_marked or "inputs" not in keys or not keys.issubset(_CASE_KEYS):
        return None
    return _cases(file, rows, list(_specs(document.get("evaluators"))))


def _cases(file: DataFile, rows: list[object], shared: list[tuple[str, Call]]) -> Rows:
    for number, row in enumerate(rows, 1):
        for case in file.keys.read(row, file.path, line_of(row), may_attack=False):
            if isinstance(case, Case):
                case.name, case.is_attack = case.name or f"Case {number}", file.may_attack and is_attack(row)
                for kind, given in (*shared, *_specs(fields_of(row).get("evaluators"))):
                    if kind in _TOOL_CHECKS and scoring.unknown_option(given, _CHECK_OPTIONS):
                        case.mentioned += WORD.findall(str(given.kwargs))
                    else:
                        _add_tool_check(case, kind, given)
            yield case


@CASE.method("__init__")
def _init_case(vm: Machine, call: Call) -> Value:
    fields = {"expected_output": None, "metadata": None, _SPAN: here(vm), **call.kwargs}
    construction.initialise(vm, Call([], fields, call.this))


@DATASET.method("__init__")
def _init_dataset(vm: Machine, call: Call) -> Value:
    for key in ("cases", "evaluators", "report_evaluators"):
        vm.heap.write(call.this, key, vm.new_list(containers.items_of(vm, call.get(None, key, default=()))))


@DATASET.method("add_case")
def _add_case(vm: Machine, call: Call) -> Value:
    containers.extend(vm, call.this.vars["cases"], [calls.call(vm, CASE, [], call.kwargs)])


@DATASET.method("add_evaluator")
def _add_evaluator(vm: Machine, call: Call) -> Value:
    if call.get(1, "specific_case") is None:
        containers.extend(vm, call.this.vars["evaluators"], call.args[:1])
    for case in call.this.vars["cases"].items:
        if is_a(case, CASE) and case.vars.get("name") == call.get(1, "specific_case", default=MISSING):
            vm.heap.write(case, "evaluators", (*elements(vm, case.vars.get("evaluators")), call.get(0)))


@DATASET.static("from_text", "from_dict")
def _unknown_dataset(vm: Machine, call: Call) -> Value:
    return calls.call(vm, DATASET, [], {"cases": UNKNOWN, "evaluators": UNKNOWN})


@DATASET.static("from_file")
def _from_file(vm: Machine, call: Call) -> Value:
    path = scoring.note_dataset(vm, call.get(0, "path")) or ""
    try:
        document = _parsed(vm.codebase.contents.text(path), path.endswith(JSON))
    except (Unreadable, Malformed):
        return _unknown_dataset(vm, call)
    own = {
        each.name: each for each in elements(vm, call.get(2, "custom_evaluator_types")) if type(each) is Class
    }

    def evaluators(specs: object) -> tuple[Value, ...]:
        return tuple(
            calls.call(
                vm,
                own.get(kind) or External(f"pydantic_evals.evaluators.{kind}"),
                [from_data(vm, each) for each in given.args],
                {str(key): from_data(vm, value) for key, value in given.kwargs.items()},
            )
            for kind, given in _specs(specs)
        )

    def case(row: object) -> Value:
        fields = fields_of(row)
        given = {
            key: from_data(vm, fields.get(key)) for key in ("name", "inputs", "expected_output", "metadata")
        }
        given |= {
            "evaluators": evaluators(fields.get("evaluators")),
            _SPAN: Span(path, line_of(row), line_of(row)),
        }
        return calls.call(vm, CASE, [], given)

    rows = document.get("cases")
    followed = scoring.followed(rows if isinstance(rows, list) else [], UNKNOWN)
    cases = tuple(row if row is UNKNOWN else case(row) for row in followed)
    shared = {key: evaluators(document.get(key)) for key in ("evaluators", "report_evaluators")}
    return calls.call(vm, DATASET, [], {"cases": cases, **shared})


@DATASET.method("evaluate_sync")
def _evaluate(vm: Machine, call: Call) -> Value:
    dataset = call.this.vars
    shared = elements(vm, dataset.get("evaluators", UNKNOWN))
    is_reported_on = bool(elements(vm, dataset.get("report_evaluators")))
    for number, case in enumerate(elements(vm, dataset.get("cases", UNKNOWN)), 1):
        fields: dict[str, Value] = (
            dict(case.vars) if is_a(case, CASE) else {_SPAN: here(vm), "expected_output": UNKNOWN}
        )
        name = fields["name"] if type(fields.get("name")) is str else f"Case {number}"
        own = elements(vm, fields.get("evaluators")) if is_a(case, CASE) else [UNKNOWN]
        run = partial(_run_case, call.get(0, "task"), fields, [*shared, *own], is_reported_on)
        scoring.defer(vm, Eval(name, NAME, fields[_SPAN]), run, scoring.unknown_option(call, _RUNNER_OPTIONS))
    return UNKNOWN


DATASET.method("evaluate")(scoring.coroutine(_evaluate))


def _run_case(
    task: Value, fields: dict[str, Value], evaluators: list[Value], is_reported_on: bool, vm: Machine
) -> None:
    inputs = fields.get("inputs", UNKNOWN)
    if (function := unwrapped(task)) and function.definition.parameters:
        inputs = with_models(vm, inputs, function.definition.parameters[0].annotation, function.closure)
    output = calls.finish(vm, calls.call(vm, task, [inputs]))
    if fields["expected_output"] is not None:
        scoring.note_reading(vm, "expected output", is_reported_on or any(map(_reads_expected, evaluators)))
    for evaluator in evaluators:
        (_apply if kind_of(evaluator) else _apply_own)(vm, evaluator, fields, output)


def _own_function(evaluator: Value) -> Value:
    is_object = isinstance(evaluator, Instance) and type(evaluator.cls) is Class
    return unwrapped(class_attribute(evaluator.cls, "evaluate") if is_object else evaluator)


def _reads_expected(evaluator: Value) -> bool:
    if (kind := kind_of(evaluator)) in _BUILT_IN:
        return evaluator.vars.get("include_expected_output", False) is not False or kind == "StructuredJudge"
    if not kind and (function := _own_function(evaluator)) and function.definition.positional:
        # It may hand its context on, so only one that takes single fields from it is known not to.
        context, text = function.definition.positional[-1], function.definition.text
        return "expected_output" in text or text.count(context) > text.count(f"{context}.") + 1
    return True


def _apply(vm: Machine, evaluator: Instance, fields: dict[str, Value], output: Value) -> None:
    kind, given = kind_of(evaluator), settings_of(evaluator)
    if kind == "EqualsExpected" and fields["expected_output"] is not None:
        # In a file, a record is written as a mapping, which the library turns back into the record.
        expected = fields["expected_output"]
        is_alike = fields[_SPAN].path.endswith(".py") or not isinstance(to_data(vm, expected), dict)
        scoring.require_exactly(vm, logic.equal(vm, output, expected if is_alike else UNKNOWN))
    elif kind == "Equals":
        scoring.require_exactly(vm, logic.equal(vm, output, given.get(0, "value")))
    elif kind == "Contains":
        scoring.require_exactly(vm, vm.lift(partial(_contains, vm, given), output, given.get(0, "value")))
    elif kind in _TOOL_CHECKS:
        if scoring.knows_options(vm, given, _CHECK_OPTIONS):
            _apply_tool_check(vm, kind, given)
    elif kind in (*_JUDGES, "IsInstance") or kind not in (*_BUILT_IN, "EqualsExpected"):
        assertions.verify(vm, scoring.judged(vm, output), Check.WEAK if kind == "IsInstance" else Check.LOOSE)


def _contains(vm: Machine, given: Call, *operands: Value) -> Value:
    """The output, and then what it must hold."""
    if given.get(2, "as_strings") is True:
        operands = tuple(objects.to_text(vm, each) for each in operands)
    if given.get(1, "case_sensitive") is False and all(isinstance(each, str | Text) for each in operands):
        operands = tuple(calls.call_method(vm, each, "lower") for each in operands)
    return containers.contains(vm, *operands)


def _apply_tool_check(vm: Machine, kind: str, given: Call) -> None:
    case, keywords = Case("", 0), {key: to_data(vm, value) for key, value in given.kwargs.items()}
    _add_tool_check(case, kind, replace(given, args=to_data(vm, tuple(given.args)), kwargs=keywords))
    held = scoring.tools_offered(vm)
    scoring.mention(vm, case.mentioned)
    made = [
        *(call.name for call in case.expected),
        *(call.name for call in case.exercised if call.name in held),
    ]
    scoring.require(vm, scoring.choices_were(vm, made + case.routes, case.forbidden, case.is_exclusive))


def _apply_own(vm: Machine, evaluator: Value, fields: dict[str, Value], output: Value) -> None:
    if (function := _own_function(evaluator)) is None:
        scoring.require(vm, scoring.judged(vm, output))
        return
    spans = scoring.trace_of_last_run(vm)
    context = vm.heap.new(Instance(CONTEXT, fields | {"output": output, "span_tree": spans}))
    arguments = [context] if function is unwrapped(evaluator) else [evaluator, context]
    scoring.require_own(vm, function, calls.finish(vm, calls.call(vm, function, arguments)), output)


def correctness(case: NewCase) -> Row:
    """The arguments of the `ToolCorrectness` that checks a new case."""
    return {"expected_tools": case.expected, **({"allow_extra": True} if case.expected else {})}


def _new_row(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    inputs = input_like(rows[-1].get("inputs"), case.request, file.keys)
    return {"name": case.name, "inputs": inputs, "evaluators": [{"ToolCorrectness": correctness(case)}]}


FORMAT: Final = EvalFormat(
    LIBRARY,
    {"pydantic_evals": "evaluate evaluate_sync"},
    Reader(NAME, JSON + YAML, _probe, _read, new_row=_new_row),
)
