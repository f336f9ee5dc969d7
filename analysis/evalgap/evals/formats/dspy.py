"""DSPy's `Evaluate`, which runs a program on examples and gives each prediction to a metric."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.frameworks.kit.facts import here
from evalgap.interpreter.execution import calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import Call, is_a
from evalgap.model import Eval

NAME: Final = "dspy"
LIBRARY: Final = Library()
EVALUATE: Final = LIBRARY.define("dspy:Evaluate")
EXAMPLE: Final = LIBRARY.define("dspy:Example", "dspy:Prediction")
_INPUTS: Final = hidden("inputs")
_OPTIONS: Final = (
    "program devset metric num_threads display_progress display_table max_errors provide_traceback timeout "
    "straggler_limit save_as_csv save_as_json callback_metadata return_all_scores return_outputs"
)

EVALUATE.method("__init__")(scoring.keep_arguments)
EXAMPLE.method("__getitem__")(lambda vm, call: call.this.vars.get(vm.plain(call.get(0)), UNKNOWN))


@EXAMPLE.method("with_inputs")
def _with_inputs(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _INPUTS, tuple(call.args))
    return call.this


@EVALUATE.method("__call__")
def _evaluate(vm: Machine, call: Call) -> Value:
    given = Call(call.args, call.this.vars | call.kwargs)
    examples = scoring.followed(scoring.elements(vm, given.get(2, "devset")), UNKNOWN)
    for number, example in enumerate(examples, 1):
        run = partial(_run_example, given.get(0, "program"), given.get(1, "metric"), example)
        scoring.defer(
            vm, Eval(f"example {number}", NAME, here(vm)), run, scoring.unknown_option(given, _OPTIONS)
        )
    return UNKNOWN


def _run_example(program: Value, metric: Value, example: Value, vm: Machine) -> None:
    fields = example.vars if is_a(example, EXAMPLE) else {}
    inputs = {key: fields.get(key, UNKNOWN) for key in fields.get(_INPUTS, ()) if type(key) is str}
    prediction = calls.invoke(vm, program, Call([], inputs, is_open=not inputs))
    scoring.apply_scorer(
        vm, metric, Call([example, prediction], {}), prediction, scoring.to_data(vm, example)
    )


FORMAT: Final = EvalFormat(LIBRARY, {"dspy": "Evaluate"})
