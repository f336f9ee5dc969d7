"""LangSmith: `evaluate` over examples that the repository writes out, or over a dataset on the service."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, settings_of
from evalgap.frameworks.kit.facts import here
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import MISSING, UNKNOWN, Map, Seq, Unknown, Value, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native, is_a, unwrapped
from evalgap.model import Eval

NAME: Final = "langsmith"
LIBRARY: Final = Library()
CLIENT: Final = LIBRARY.define("langsmith:Client", "langsmith:AsyncClient")
RECORD: Final = LibraryClass("Record")
MATCHER: Final = LibraryClass("Matcher")
_RUNNER_OPTIONS: Final = (
    "target data evaluators summary_evaluators metadata experiment experiment_prefix description client "
    "max_concurrency num_repetitions blocking upload_results error_handling"
)

Example = tuple[Value, Value]
"""Its inputs and its reference outputs."""


def _dataset_named(vm: Machine, call: Call) -> Value:
    return vm.plain(call.get(None, "dataset_name", "dataset_id"))


@CLIENT.method("create_dataset", "read_dataset")
def _dataset(vm: Machine, call: Call) -> Value:
    name = call.get(0, "dataset_name")
    return vm.new_instance(RECORD, name=name, id=name)


CLIENT.method("list_examples")(_dataset_named)


def _example(row: Value) -> Example:
    given = settings_of(row)
    unknown = UNKNOWN if given.is_open else None
    reference = given.get(None, "outputs", "reference_outputs", default=unknown)
    return given.get(None, "inputs", default=UNKNOWN), reference


_STORED: Final = Note(dict[str, list[Example]])
"""The examples that the eval has uploaded, by the name of their dataset."""


def _store(vm: Machine, call: Call, examples: list[Example]) -> None:
    if type(name := _dataset_named(vm, call)) is str:
        vm.note(_STORED).setdefault(name, []).extend(examples)


@CLIENT.method("create_examples")
def _create_examples(vm: Machine, call: Call) -> Value:
    inputs, outputs = (elements(vm, call.get(None, key)) for key in ("inputs", "outputs"))
    paired = list(zip(inputs, outputs + [None] * len(inputs), strict=False))
    _store(vm, call, paired + [_example(each) for each in elements(vm, call.get(None, "examples"))])
    return UNKNOWN


@CLIENT.method("create_example")
def _create_example(vm: Machine, call: Call) -> Value:
    _store(vm, call, [(call.get(0, "inputs"), call.get(None, "outputs", "reference_outputs"))])
    return UNKNOWN


@CLIENT.method("evaluate")
@LIBRARY.function("langsmith:evaluate")
def _evaluate(vm: Machine, call: Call) -> Value:
    data = vm.plain(call.get(1, "data"))
    data = data.vars.get("name") if is_a(data, RECORD) else data
    if type(data) in (Seq, tuple):
        examples = [_example(each) for each in elements(vm, data)]
    else:
        stored = vm.note(_STORED).get(data) if type(data) is str else None
        examples = [(UNKNOWN, UNKNOWN)] if stored is None else stored
    evaluators = elements(vm, call.get(2, "evaluators"))
    is_summarised = call.get(None, "summary_evaluators") is not None
    name = data if type(data) is str else "example"
    for number, example in enumerate(scoring.followed(examples, (UNKNOWN, UNKNOWN)), 1):
        run = partial(_run_example, call.get(0, "target"), example, evaluators, is_summarised)
        source = Eval(f"{name} {number}" if len(examples) > 1 else name, NAME, here(vm))
        scoring.defer(vm, source, run, scoring.unknown_option(call, _RUNNER_OPTIONS))
    return UNKNOWN


CLIENT.method("aevaluate")(LIBRARY.function("langsmith:aevaluate")(scoring.coroutine(_evaluate)))


def _run_example(
    target: Value, example: Example, evaluators: list[Value], is_summarised: bool, vm: Machine
) -> None:
    inputs, reference = example
    runner = objects.special(vm, target, "invoke") if isinstance(target, Instance) else MISSING
    outputs = calls.finish(vm, calls.call(vm, target if runner is MISSING else runner, [inputs]))
    if type(reference) is Map:
        is_read = (scoring.may_read(each, "reference_outputs", "example") for each in evaluators)
        scoring.note_reading(vm, "expected output", is_summarised or any(is_read))
    given = {"inputs": inputs, "outputs": outputs, "reference_outputs": reference}
    records = {
        "run": vm.new_instance(RECORD, inputs=inputs, outputs=outputs),
        "example": vm.new_instance(RECORD, inputs=inputs, outputs=reference),
    }
    for evaluator in evaluators:
        if function := unwrapped(evaluator):
            if type(reference) is Unknown and scoring.LOOKS_AT_CALLS.search(function.definition.text):
                scoring.doubt_tools(vm, "this dataset is not in the repository, and may expect tool calls")
            names = [each.arg for each in function.definition.parameters if each.arg in given | records]
            verdict = calls.call(vm, evaluator, [], {name: (given | records)[name] for name in names})
            scoring.require_own(vm, function, calls.finish(vm, verdict), outputs)
        elif type(evaluator) is Native and type(result := calls.call(vm, evaluator, [], given)) is Map:
            scoring.require(vm, present(result.vars.get("score", UNKNOWN)))
        else:
            scoring.require(vm, scoring.judged(vm, outputs))


@LIBRARY.function("langsmith:expect", "expect:value")
def _expect(vm: Machine, call: Call) -> Value:
    return vm.new_instance(MATCHER, value=call.get(0, "value"))


@MATCHER.method("to_equal")
def _to_equal(vm: Machine, call: Call) -> Value:
    scoring.require_exactly(vm, logic.equal(vm, call.this.vars["value"], call.get(0, "value")))


@MATCHER.method("to_contain")
def _to_contain(vm: Machine, call: Call) -> Value:
    scoring.require_exactly(vm, containers.contains(vm, call.this.vars["value"], call.get(0, "value")))


@MATCHER.method(
    "against", "to_be_less_than", "to_be_greater_than", "to_be_between", "to_be_approximately", "to_be_none"
)
def _to_be(vm: Machine, call: Call) -> Value:
    scoring.require(vm, scoring.judged(vm, call.this.vars["value"]))


FORMAT: Final = EvalFormat(LIBRARY, {"langsmith": "evaluate aevaluate"})
