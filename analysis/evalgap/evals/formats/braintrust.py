"""Braintrust: `Eval` runs a task on each row, and gives its output to scorers, such as those of autoevals."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, kind_of, settings_of
from evalgap.frameworks.kit.facts import here
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, unwrapped
from evalgap.model import Eval

NAME: Final = "braintrust"
LIBRARY: Final = Library()
HOOKS: Final = LibraryClass("EvalHooks")
_OPTIONS: Final = (
    "name data task scores classifiers experiment_name trial_count metadata tags is_public update reporter "
    "timeout max_concurrency project_id base_experiment_name base_experiment_id git_metadata_settings "
    "repo_info description summarize_scores no_send_logs parameters on_start stream parent state "
    "enable_cache"
)


@LIBRARY.function("braintrust:Eval")
def _evaluate(vm: Machine, call: Call) -> Value:
    data, name = call.get(1, "data", default=UNKNOWN), vm.plain(call.get(0, "name"))
    data = calls.finish(vm, calls.call(vm, data, [])) if unwrapped(data) else data
    scorers = elements(vm, call.get(3, "scores"))
    for number, row in enumerate(scoring.followed(elements(vm, data), UNKNOWN), 1):
        source = Eval(f"{name if type(name) is str else 'case'} {number}", NAME, here(vm))
        run = partial(_run_row, call.get(2, "task"), settings_of(row), scorers)
        scoring.defer(vm, source, run, scoring.unknown_option(call, _OPTIONS))
    return UNKNOWN


LIBRARY.function("braintrust:EvalAsync")(scoring.coroutine(_evaluate))


def _run_row(task: Value, row: Call, scorers: list[Value], vm: Machine) -> None:
    absent = UNKNOWN if row.is_open else None
    given = {
        key: row.get(position, key, default=absent) for position, key in enumerate(("input", "expected"))
    }
    given["metadata"] = row.get(2, "metadata", default=absent) or vm.new_dict({})
    expected = scoring.to_data(vm, (given["expected"], given["metadata"]))
    hooks = vm.heap.new(Instance(HOOKS, dict(given), is_open=True))
    takes_hooks = (function := unwrapped(task)) and len(function.definition.parameters) == 2
    output = calls.finish(vm, calls.call(vm, task, [given["input"], hooks][: 2 if takes_hooks else 1]))
    given |= {"output": output, "trace": scoring.trace_of_last_run(vm)}
    for scorer in scorers:
        if (scorer.last if type(scorer) is External else kind_of(scorer)) == "ExactMatch":
            scoring.require_exactly(vm, logic.equal(vm, output, given["expected"]))
        else:
            scoring.apply_scorer(vm, scorer, Call([], given), output, expected)


FORMAT: Final = EvalFormat(LIBRARY, {"braintrust": "Eval EvalAsync"})
