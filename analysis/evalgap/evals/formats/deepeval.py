"""DeepEval: test cases, goldens, and the metrics that `assert_test` and `evaluate` apply to them."""

from __future__ import annotations

from typing import Final

from evalgap.evals.datasets.calls import names_in
from evalgap.evals.datasets.grading import all_or_nothing, recall
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import IN_A_FILE, elements, kind_of, settings_of, to_data
from evalgap.evals.trace import IGNORES_ROWS, PASS_MARKS
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.idle import report_idle
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Many, Value
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, is_a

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
_LOWER_IS_BETTER: Final = ("BiasMetric", "ToxicityMetric", "HallucinationMetric")
_EXACT: Final = (*_CORRECTNESS, "ToolPermissionMetric", "ExactMatchMetric")
"""The metrics that can earn credit."""
_METRIC_OPTIONS: Final = (
    "threshold strict_mode flaky should_exact_match should_consider_ordering evaluation_params "
    "available_tools allowed_tools denied_tools model system_one_model eval_mode evaluation_template "
    "include_reason async_mode verbose_mode score success"
)
_RUNNER_OPTIONS: Final = (
    "test_case test_cases golden metrics classifiers metric_collection hyperparameters mcp_servers "
    "identifier official run_async async_config display_config cache_config error_config print_results "
    "show_indicator use_cache write_cache verbose_mode max_concurrent throttle_value ignore_errors "
    "skip_on_missing_params"
)
for _name in (*_CORRECTNESS, *_READ_NO_EXPECTATION, "ExactMatchMetric", "GEval"):
    LIBRARY.define(f"deepeval:{_name}", base=METRIC)


@METRIC.method("__init__")
def _init_metric(vm: Machine, call: Call) -> Value:
    kind = kind_of(call.this)
    position = 1 if kind in _CORRECTNESS else 0 if kind == "ExactMatchMetric" else None
    call.kwargs = call.kwargs | {"threshold": call.get(position, "threshold", default=0.5)}
    scoring.keep_arguments(vm, call)


def _field(case: Value, name: str) -> Value:
    return case.vars.get(name) if isinstance(case, Instance) else UNKNOWN


def _verdict(vm: Machine, metric: Value, case: Value) -> Value:
    kind, given = kind_of(metric), settings_of(metric)
    # A golden is checked against the trace, and a conversation against its turns.
    called = UNKNOWN if kind_of(case) == "Golden" else _field(case, "turns") or _field(case, "tools_called")
    if kind in _CORRECTNESS:
        is_exact = given.get(None, "should_exact_match") is True
        grading = all_or_nothing if is_exact else recall
        return scoring.calls_match(vm, called, _field(case, "expected_tools"), is_exact, grading)
    if kind == "ToolPermissionMetric":
        allowed, denied = (to_data(vm, given.get(None, key)) for key in ("allowed_tools", "denied_tools"))
        others = scoring.tools_offered(vm) - {*names_in(allowed)}
        return scoring.choices_were(vm, (), [*names_in(denied), *(others if type(allowed) is list else ())])
    if kind == "ExactMatchMetric":
        return logic.equal(vm, _field(case, "actual_output"), _field(case, "expected_output"))
    if kind not in (*_READ_NO_EXPECTATION, "GEval") and called is not None:
        scoring.doubt_tools(vm, "what this metric makes of the tool calls is not known")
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


def _threshold(vm: Machine, metric: Value) -> float | None:
    """0 if every score passes, and None if it cannot be told."""
    given, kind = settings_of(metric), kind_of(metric)
    if not is_a(metric, METRIC) or kind in _LOWER_IS_BETTER or given.get(None, "strict_mode") is True:
        return 1
    threshold = vm.plain(given.get(None, "threshold", default=UNKNOWN))
    if threshold is None:
        return 0
    return max(threshold, 0) if isinstance(threshold, int | float) else None


def _success(vm: Machine, metric: Value, score: Value) -> Value:
    threshold = _threshold(vm, metric)
    if threshold is None and kind_of(metric) in _EXACT:
        scoring.doubt_score(vm, "this metric's threshold is only known when it runs")
        return UNKNOWN
    if threshold and kind_of(metric) in _CORRECTNESS:
        is_exact = metric.vars.get("should_exact_match") is True
        vm.note(PASS_MARKS).append(1 if is_exact else threshold)
    return True if threshold == 0 else scoring.passing(score, threshold or 1)


def _why_idle(vm: Machine, metric: Value, case: Value) -> str:
    if _field(case, "flaky") is True:
        return "marks its test case as flaky"
    if _field(metric, "flaky") is True:
        return f"marks `{kind_of(metric) or 'its metric'}` as flaky"
    return f"gives `{kind_of(metric)}` no threshold above 0" if _threshold(vm, metric) == 0 else ""


def _is_understood(vm: Machine, metric: Value) -> bool:
    if kind_of(metric) not in _EXACT:
        return True
    if any(logic.truth(vm, metric.vars.get(key)) is None for key in ("flaky", "strict_mode")):
        scoring.doubt_score(vm, "whether this metric can fail is only known when it runs")
        return False
    return scoring.knows_options(vm, settings_of(metric), _METRIC_OPTIONS)


def _apply(vm: Machine, case: Value, call: Call) -> None:
    metrics = elements(vm, call.get(1, "metrics")) if scoring.knows_options(vm, call, _RUNNER_OPTIONS) else []
    idle = [(metric, why) for metric in metrics if (why := _why_idle(vm, metric, case))]
    for metric in metrics:
        _note_readings(vm, metric, case)
        if not _why_idle(vm, metric, case) and _is_understood(vm, metric):
            success = _success(vm, metric, _verdict(vm, metric, case))
            if kind_of(metric) == "ExactMatchMetric":
                scoring.require_exactly(vm, success)
            else:
                scoring.require(vm, success)
    for metric, why in idle if vm.runs or vm.visits else ():
        if len(idle) == len(metrics) or kind_of(metric) in _CORRECTNESS:
            vm.note(PASS_MARKS).append(IGNORES_ROWS)
            effect = "its evaluation cannot fail" if len(idle) == len(metrics) else "no tool need be called"
            report_idle(vm, f"{why}, so {effect}", "Give it a metric that can fail it.")
    if vm.runs:
        scoring.make_eval(vm, NAME)


@LIBRARY.function("deepeval:assert_test")
def _assert_test(vm: Machine, call: Call) -> Value:
    _apply(vm, vm.plain(call.get(0, "test_case", "golden")), call)


@LIBRARY.function("deepeval:evaluate")
def _evaluate(vm: Machine, call: Call) -> Value:
    for case in elements(vm, call.get(0, "test_cases")):
        _apply(vm, case, call)
    return UNKNOWN


@METRIC.method("measure")
def _measure(vm: Machine, call: Call) -> Value:
    metric, case = call.this, vm.plain(call.get(0, "test_case"))
    _note_readings(vm, metric, case)
    score = _verdict(vm, metric, case) if _is_understood(vm, metric) else UNKNOWN
    success = _success(vm, metric, score)
    vm.heap.write(metric, "score", scoring.reported(vm, NAME, score))
    vm.heap.write(metric, "success", UNKNOWN if success is True else success)
    return score


METRIC.method("a_measure")(scoring.coroutine(_measure))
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
