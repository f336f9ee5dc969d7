"""Ragas: the metrics that compare an agent's tool calls with reference ones."""

from __future__ import annotations

from typing import Final

from evalgap.evals.datasets.grading import all_or_nothing, f1
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, settings_of
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, LibraryClass, is_a

NAME: Final = "ragas"
LIBRARY: Final = Library()
METRIC: Final = LIBRARY.define("ragas:ToolCallAccuracy")
F1: Final = LIBRARY.define("ragas:ToolCallF1", base=METRIC)
RESULT: Final = LibraryClass("MetricResult")
_METRIC_OPTIONS: Final = "name strict_order arg_comparison_metric"
_RUNNER_OPTIONS: Final = (
    "dataset metrics llm embeddings experiment_name callbacks run_config token_usage_parser "
    "raise_exceptions show_progress batch_size return_executor allow_nest_asyncio"
)
METRIC.method("__init__")(scoring.keep_arguments)


def _verdict(vm: Machine, metric: Value, sample: Call) -> Value:
    if not scoring.knows_options(vm, settings_of(metric), _METRIC_OPTIONS):
        return UNKNOWN
    wanted = sample.get(1, "reference_tool_calls", default=UNKNOWN if sample.is_open else None)
    grading = f1 if is_a(metric, F1) else all_or_nothing
    return scoring.calls_match(vm, sample.get(0, "user_input", default=UNKNOWN), wanted, True, grading)


@METRIC.method("score")
def _score(vm: Machine, call: Call) -> Value:
    return vm.new_instance(RESULT, value=scoring.reported(vm, NAME, _verdict(vm, call.this, call)))


@METRIC.method("multi_turn_score")
def _score_sample(vm: Machine, call: Call) -> Value:
    return scoring.reported(vm, NAME, _verdict(vm, call.this, settings_of(vm.plain(call.get(0, "sample")))))


@LIBRARY.function("ragas:evaluate")
def _evaluate(vm: Machine, call: Call) -> Value:
    samples = elements(vm, settings_of(vm.plain(call.get(0, "dataset"))).get(0, "samples", default=UNKNOWN))
    is_understood = scoring.knows_options(vm, call, _RUNNER_OPTIONS)
    metrics = [each for each in elements(vm, call.get(1, "metrics")) if is_understood and is_a(each, METRIC)]
    for sample in map(settings_of, samples if vm.runs else ()):
        verdicts = [_verdict(vm, metric, sample) for metric in metrics]
        for verdict in verdicts or [scoring.judged(vm, sample.get(None, "response"))]:
            scoring.require(vm, verdict)
        scoring.make_eval(vm, NAME)
    return UNKNOWN


METRIC.method("ascore")(scoring.coroutine(_score))
METRIC.method("multi_turn_ascore")(scoring.coroutine(_score_sample))
LIBRARY.function("ragas:aevaluate")(scoring.coroutine(_evaluate))

FORMAT: Final = EvalFormat(
    LIBRARY, {"ragas": "evaluate aevaluate score ascore multi_turn_score multi_turn_ascore"}
)
