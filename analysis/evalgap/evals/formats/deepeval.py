"""DeepEval: test cases, goldens, and the metrics that `assert_test` and `evaluate` apply to them."""

from __future__ import annotations

from typing import Final

from evalgap.evals.datasets.rows import names_in
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import IN_A_FILE, elements, kind_of, settings_of, to_data
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions, calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Many, Value
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass
from evalgap.interpreter.visits import Check

NAME: Final = "deepeval"
LIBRARY: Final = Library()
DATASET: Final = LIBRARY.define("deepeval:EvaluationDataset")
METRIC: Final = LibraryClass("BaseMetric")
_CORRECTNESS: Final = ("ToolCorrectnessMetric", "ConversationToolCorrectnessMetric")
_READ_NO_EXPECTATION: Final = (
    *("AnswerRelevancyMetric", "FaithfulnessMetric", "ContextualRelevancyMetric", "HallucinationMetric"),
    *("BiasMetric", "ToxicityMetric", "TaskCompletionMetric", "ArgumentCorrectnessMetric"),
    *("PatternMatchMetric", "ToolPermissionMetric"),
)
for _name in (*_CORRECTNESS, *_READ_NO_EXPECTATION, "ExactMatchMetric", "GEval"):
    LIBRARY.define(f"deepeval:{_name}", base=METRIC)
METRIC.method("__init__")(scoring.keep_arguments)


def _field(case: Value, name: str) -> Value:
    return case.vars.get(name) if isinstance(case, Instance) else UNKNOWN


def _verdict(vm: Machine, metric: Value, case: Value) -> Value:
    kind, given = kind_of(metric), settings_of(metric)
    # A golden is checked against the trace, and a conversation against its turns.
    called = UNKNOWN if kind_of(case) == "Golden" else _field(case, "turns") or _field(case, "tools_called")
    if kind in _CORRECTNESS:
        is_exact = given.get(None, "should_exact_match") is True
        return scoring.calls_match(vm, called, _field(case, "expected_tools"), is_exact)
    if kind == "ToolPermissionMetric":
        allowed, denied = (to_data(vm, given.get(None, key)) for key in ("allowed_tools", "denied_tools"))
        others = {name for run in vm.runs for name in run.names} - {*names_in(allowed)}
        return scoring.choices_were(vm, (), [*names_in(denied), *(others if type(allowed) is list else ())])
    if kind == "ExactMatchMetric":
        return logic.equal(vm, _field(case, "actual_output"), _field(case, "expected_output"))
    return scoring.judged(vm, _field(case, "actual_output"))


def _note_readings(vm: Machine, metric: Value, case: Value) -> None:
    kind = kind_of(metric)
    if kind == "GEval":
        parameters = elements(vm, metric.vars.get("evaluation_params", UNKNOWN))
        named = {each.last.lower() if type(each) is External else None for each in parameters}
        reads = {"expected_output", "expected_tools"} if None in named else named
    elif kind in _READ_NO_EXPECTATION:
        reads = set()
    else:
        reads = {"expected_tools"} if kind in _CORRECTNESS else {"expected_output", "expected_tools"}
    for key in ("expected_output", "expected_tools"):
        if (value := _field(case, key)) is not None and to_data(vm, value) is not ...:
            scoring.note_reading(vm, key.replace("_", " "), key in reads)


def _apply(vm: Machine, case: Value, metrics: Value) -> None:
    for metric in elements(vm, metrics) if _field(case, "flaky") is not True else ():
        _note_readings(vm, metric, case)
        if kind_of(metric) == "ExactMatchMetric":
            assertions.verify(vm, _verdict(vm, metric, case), Check.STRONG)
        else:
            scoring.require(vm, _verdict(vm, metric, case))
    if vm.runs:
        scoring.make_eval(vm, NAME)


@LIBRARY.function("deepeval:assert_test")
def _assert_test(vm: Machine, call: Call) -> Value:
    _apply(vm, vm.plain(call.get(0, "test_case", "golden")), call.get(1, "metrics"))


@LIBRARY.function("deepeval:evaluate")
def _evaluate(vm: Machine, call: Call) -> Value:
    for case in elements(vm, call.get(0, "test_cases")):
        _apply(vm, case, call.get(1, "metrics"))
    return UNKNOWN


@METRIC.method("measure", "a_measure")
def _measure(vm: Machine, call: Call) -> Value:
    case = vm.plain(call.get(0, "test_case"))
    _note_readings(vm, call.this, case)
    score = scoring.reported(vm, NAME, _verdict(vm, call.this, case))
    for name in ("score", "success"):
        vm.heap.write(call.this, name, score)
    return score


METRIC.method("is_successful")(lambda vm, call: call.this.vars.get("success", UNKNOWN))


@DATASET.method("__init__")
def _init_dataset(vm: Machine, call: Call) -> Value:
    for position, key in ((0, "goldens"), (None, "test_cases")):
        vm.heap.write(call.this, key, vm.new_list(containers.items_of(vm, call.get(position, key) or ())))


def _add(vm: Machine, dataset: Instance, key: str, item: Value) -> None:
    containers.extend(vm, dataset.vars[key], [item])


DATASET.method("add_golden")(lambda vm, call: _add(vm, call.this, "goldens", call.get(0, "golden")))
DATASET.method("add_test_case")(lambda vm, call: _add(vm, call.this, "test_cases", call.get(0, "test_case")))
DATASET.method("pull")(lambda vm, call: _add(vm, call.this, "goldens", Many(UNKNOWN)))


@DATASET.method(*(f"add_goldens_from_{each}_file" for each in ("json", "jsonl", "csv")))
def _add_from_file(vm: Machine, call: Call) -> Value:
    renamed = [
        key for key, value in call.kwargs.items() if key.endswith("_name") and key.rsplit("_", 2)[0] != value
    ]
    is_read = scoring.note_dataset(vm, call.get(0, "file_path")) and not renamed
    fields = {
        "input": UNKNOWN,
        "expected_output": UNKNOWN,
        "expected_tools": IN_A_FILE if is_read else UNKNOWN,
    }
    _add(vm, call.this, "goldens", calls.call(vm, External("deepeval.dataset.Golden"), [], fields))


@DATASET.method("evals_iterator")
def _iterate(vm: Machine, call: Call) -> Value:
    """Its metrics apply to the trace of whatever the loop runs, and may be set anywhere in that code."""
    goldens = call.this.vars["goldens"]
    expected = [to_data(vm, _field(each, "expected_tools")) for each in elements(vm, goldens)]
    vm.doubt(
        "which metrics check these goldens is only known when they run", names=frozenset(names_in(expected))
    )
    scoring.make_eval(vm, NAME)
    return goldens


FORMAT: Final = EvalFormat(LIBRARY, {"deepeval": "evaluate assert_test measure a_measure evals_iterator"})
