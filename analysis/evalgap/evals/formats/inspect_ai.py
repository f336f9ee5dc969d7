"""Inspect: a `Task` gives each sample to its solvers in turn, and the resulting state to its scorers."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, kind_of, settings_of
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.facts import here
from evalgap.frameworks.kit.interceptors import ask, record
from evalgap.interpreter.execution import calls, containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, functions_in, hidden
from evalgap.interpreter.values.entities import Call, LibraryClass, Native, is_a, unwrapped
from evalgap.model import Eval

NAME: Final = "inspect"
LIBRARY: Final = Library()
TASK: Final = LIBRARY.define("inspect_ai:Task")
OUTPUT: Final = LIBRARY.define("inspect_ai:ModelOutput")
STATE: Final = LibraryClass("TaskState")
MATCH: Final = LibraryClass("Scorer")
_SPAN: Final = hidden("span")
_OPTIONS: Final = (
    "dataset setup solver cleanup scorer metrics model config model_roles sandbox epochs fail_on_error "
    "continue_on_fail message_limit token_limit turn_limit time_limit working_limit cost_limit display_name "
    "name description version metadata tags viewer max_samples max_messages"
)

# The letters that they are stand for these scores.
LIBRARY.constant(1.0, "inspect_ai:CORRECT")
LIBRARY.constant(0.0, "inspect_ai:INCORRECT")
LIBRARY.function("inspect_ai:MemoryDataset")(lambda vm, call: call.get(0, "samples"))
LIBRARY.function("inspect_ai:chain")(lambda vm, call: tuple(call.args))
LIBRARY.function("inspect_ai:as_solver")(lambda vm, call: call.get(0, "agent"))
LIBRARY.function(*(f"inspect_ai:{each}" for each in ("includes", "match", "exact")))(
    lambda vm, call: vm.new_instance(MATCH)
)
OUTPUT.static("from_content")(lambda vm, call: record(vm, OUTPUT, completion=call.get(1, "content")))


@LIBRARY.function(*(f"inspect_ai:{each}" for each in ("task", "solver", "scorer", "agent", "tool")))
def _register(vm: Machine, call: Call) -> Value:
    return call.get(0) if unwrapped(call.get(0)) else Native(_register)


@TASK.method("__init__")
def _init_task(vm: Machine, call: Call) -> Value:
    """The `inspect` command runs whichever it finds. One that a test makes runs only if the test runs it."""
    scoring.keep_arguments(vm, Call(call.args, call.kwargs | {_SPAN: here(vm)}, call.this))
    if not scoring.is_in_test(vm):
        _run_task(vm, call.this)


@LIBRARY.function("inspect_ai:eval", "inspect_ai:eval_async", "inspect_ai:eval_set")
def _evaluate(vm: Machine, call: Call) -> Value:
    for each in each_of(vm, call.get(0, "tasks")):
        if is_a(task := calls.call(vm, each, []) if unwrapped(each) else each, TASK):
            _run_task(vm, task)
    return UNKNOWN


def _run_task(vm: Machine, task: Value) -> None:
    given = settings_of(task)
    steps = each_of(vm, given.get(1, "setup")) + each_of(vm, given.get(2, "solver"))
    samples = scoring.followed(elements(vm, given.get(0, "dataset", default=(UNKNOWN,))), UNKNOWN)
    for number, sample in enumerate(samples, 1):
        run = partial(_run_sample, settings_of(sample), steps, each_of(vm, given.get(4, "scorer")))
        source = Eval(f"sample {number}", NAME, task.vars.get(_SPAN) or here(vm))
        scoring.defer(vm, source, run, scoring.unknown_option(given, _OPTIONS))


def _run_sample(sample: Call, steps: list[Value], scorers: list[Value], vm: Machine) -> None:
    text, absent = sample.get(0, "input", default=UNKNOWN), UNKNOWN if sample.is_open else None
    wanted = sample.get(2, "target", default=absent)
    metadata = sample.get(4, "metadata", default=absent) or vm.new_dict({})
    expected = scoring.to_data(vm, (wanted, metadata))
    target = record(vm, STATE, text=wanted, target=tuple(each_of(vm, wanted)))
    state = record(
        vm, STATE, input=text, input_text=text, metadata=metadata, target=target, output=record(vm, OUTPUT)
    )
    for step in steps:
        if function := unwrapped(step):
            generate = Native(lambda vm, call: call.get(0, "state"))
            ask(vm, step, *(state, generate)[: len(function.definition.positional)])
        elif functions := functions_in([step]):
            vm.doubt(f"Inspect may run what `{kind_of(step) or 'this solver'}` is given", functions=functions)
    answer = objects.get_attribute(vm, objects.get_attribute(vm, state, "output"), "completion")
    for scorer in scorers:
        if is_a(scorer, MATCH) and type(wanted) is str and wanted:
            scoring.require_exactly(vm, _includes(vm, answer, wanted))
        else:
            scoring.apply_scorer(vm, scorer, Call([state, target], {}), answer, expected)


def _includes(vm: Machine, answer: Value, wanted: str) -> Value:
    """These scorers pass over case and punctuation, so a mismatch rules nothing out."""
    return vm.lift(
        lambda found: UNKNOWN if found is False else found, containers.contains(vm, answer, wanted)
    )


FORMAT: Final = EvalFormat(LIBRARY, {"inspect_ai": "Task eval eval_async eval_set"})
