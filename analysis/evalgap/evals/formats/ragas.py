"""Ragas: the metrics that compare an agent's tool calls with reference ones."""

from __future__ import annotations

from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, settings_of
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, LibraryClass, is_a

NAME: Final = "ragas"
LIBRARY: Final = Library()
METRIC: Final = LIBRARY.define("ragas:ToolCallAccuracy", "ragas:ToolCallF1")
RESULT: Final = LibraryClass("MetricResult")


def _verdict(vm: Machine, sample: Call) -> Value:
    wanted = sample.get(1, "reference_tool_calls", default=UNKNOWN if sample.is_open else None)
    return scoring.calls_match(vm, sample.get(0, "user_input", default=UNKNOWN), wanted, exclusive=True)


@METRIC.method("score", "ascore")
def _score(vm: Machine, call: Call) -> Value:
    return vm.new_instance(RESULT, value=scoring.reported(vm, NAME, _verdict(vm, call)))


@METRIC.method("multi_turn_score", "multi_turn_ascore")
def _score_sample(vm: Machine, call: Call) -> Value:
    return scoring.reported(vm, NAME, _verdict(vm, settings_of(vm.plain(call.get(0, "sample")))))


@LIBRARY.function("ragas:evaluate", "ragas:aevaluate")
def _evaluate(vm: Machine, call: Call) -> Value:
    samples = elements(vm, settings_of(vm.plain(call.get(0, "dataset"))).get(0, "samples", default=UNKNOWN))
    checks_calls = any(is_a(each, METRIC) for each in elements(vm, call.get(1, "metrics")))
    for sample in map(settings_of, samples if vm.runs else ()):
        scoring.require(
            vm, _verdict(vm, sample) if checks_calls else scoring.judged(vm, sample.get(None, "response"))
        )
        scoring.make_eval(vm, NAME)
    return UNKNOWN


FORMAT: Final = EvalFormat(
    LIBRARY, {"ragas": "evaluate aevaluate score ascore multi_turn_score multi_turn_ascore"}
)
