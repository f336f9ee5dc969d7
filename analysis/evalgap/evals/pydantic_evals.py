"""Pydantic Evals: `Case` and `Dataset`, tied to an agent by the task that `evaluate` is given."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.evals.cases import Deferred
from evalgap.evals.format import EvalFormat
from evalgap.frameworks.kit.facts import here
from evalgap.model import Eval
from evalgap.semantics import calls, checks, containers, logic, objects
from evalgap.semantics.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    class_attribute,
    is_a,
    unwrapped,
)
from evalgap.semantics.library import Library
from evalgap.semantics.machine import Machine
from evalgap.semantics.values import MISSING, UNKNOWN, Map, Unknown, Value, contents_of, hints_of, present
from evalgap.semantics.visits import Check

NAME: Final = "pydantic_evals"
LIBRARY: Final = Library()
CASE: Final = LIBRARY.define("pydantic_evals:Case")
DATASET: Final = LIBRARY.define("pydantic_evals:Dataset")
CONTEXT: Final = LibraryClass("EvaluatorContext")
_EXPECTS_TOOLS: Final = {
    "ToolCorrectness": "expected_tools",
    "TrajectoryMatch": "expected_trajectory",
    "ArgumentCorrectness": "tool_name",
}


@CASE.method("__init__")
def _init_case(vm: Machine, call: Call) -> Value:
    objects.initialise(
        vm,
        Call([], {"expected_output": None, "metadata": None, **call.kwargs, "<span>": here(vm)}, call.this),
    )


@DATASET.method("__init__")
def _init_dataset(vm: Machine, call: Call) -> Value:
    for key in ("cases", "evaluators"):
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
            vm.heap.write(
                case, "evaluators", (*containers.items_of(vm, case.vars.get("evaluators", ())), call.get(0))
            )


@DATASET.static("from_file", "from_text", "from_dict")
def _from_file(vm: Machine, call: Call) -> Value:
    return calls.call(vm, DATASET, [], {"cases": UNKNOWN, "evaluators": UNKNOWN})


@DATASET.method("evaluate", "evaluate_sync")
def _evaluate(vm: Machine, call: Call) -> Value:
    shared = containers.items_of(vm, call.this.vars.get("evaluators", UNKNOWN))
    for number, entry in enumerate(containers.items_of(vm, call.this.vars.get("cases", UNKNOWN)), 1):
        case = vm.plain(present(entry))
        fields = dict(case.vars) if is_a(case, CASE) else {"<span>": here(vm), "expected_output": UNKNOWN}
        name = fields["name"] if type(fields.get("name")) is str else f"Case {number}"
        evaluators = [*shared, *containers.items_of(vm, fields.get("evaluators", ()))]
        run = partial(_run_case, call.get(0, "task"), fields, evaluators)
        vm.facts.append(
            Deferred(Eval(name, NAME, fields["<span>"]), run, vm.heap.now if vm.is_eval else None)
        )
    return UNKNOWN


def _run_case(task: Value, fields: dict[str, Value], evaluators: list[Value], vm: Machine) -> None:
    output = calls.finish(vm, calls.call(vm, task, [fields.get("inputs", UNKNOWN)]))
    for evaluator in evaluators:
        _apply(vm, vm.plain(present(evaluator)), fields, output)


def _apply(vm: Machine, evaluator: Value, fields: dict[str, Value], output: Value) -> None:
    if not isinstance(evaluator, Instance) or type(evaluator.cls) is not External:
        return _apply_own(vm, evaluator, fields, output)
    kind, given = evaluator.cls.last, Call(list(evaluator.vars.get("args", ())), evaluator.vars)
    if kind == "EqualsExpected" and fields["expected_output"] is not None:
        checks.verify(vm, logic.equal(vm, output, fields["expected_output"]), Check.STRONG)
    elif kind == "Equals":
        checks.verify(vm, logic.equal(vm, output, given.get(0, "value")), Check.STRONG)
    elif kind == "Contains":
        checks.verify(vm, containers.contains(vm, output, given.get(0, "value")), Check.STRONG)
    elif kind in _EXPECTS_TOOLS:
        _expect(vm, hints_of([given.get(0, _EXPECTS_TOOLS[kind])]))
    elif kind == "HasMatchingSpan":
        _expect(vm, _names_in_query(given.get(0, "query")))
    elif kind in ("LLMJudge", "GEval", "StructuredJudge", "IsInstance"):
        checks.verify(
            vm, vm.lift(lambda _: UNKNOWN, output), Check.WEAK if kind == "IsInstance" else Check.LOOSE
        )
    return None


def _names_in_query(query: Value) -> set[str]:
    if type(query) is str:
        return {query, query.rpartition(" ")[2]}
    if type(query) is Map:
        parts = [value for key, value in query.entries() if not str(key).startswith(("not_", "no_", "or_"))]
    else:
        parts = list(contents_of(query))
    return {name for part in parts for name in _names_in_query(part)}


def _expect(vm: Machine, names: frozenset[str] | set[str]) -> None:
    for run in vm.runs:
        run.expected.update(names & run.names.keys())


def _apply_own(vm: Machine, evaluator: Value, fields: dict[str, Value], output: Value) -> None:
    """A custom evaluator checks something only if it is seen to compare the output with something."""
    is_object = isinstance(evaluator, Instance) and type(evaluator.cls) is Class
    function = unwrapped(class_attribute(evaluator.cls, "evaluate") if is_object else evaluator)
    if function is None:
        return checks.verify(vm, vm.lift(lambda _: UNKNOWN, output), Check.LOOSE)
    spans = Unknown(run=vm.runs[-1]) if vm.runs else UNKNOWN
    context = vm.heap.new(Instance(CONTEXT, fields | {"output": output, "span_tree": spans}))
    verdict = calls.finish(vm, calls.call(vm, function, [evaluator, context] if is_object else [context]))
    compares = any(
        isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.In)
        for node in ast.walk(function.definition.node)
    )
    is_flag = all(type(each) in (bool, Unknown) for each in vm.choices(verdict))
    passed = logic.as_bool(vm, verdict) if is_flag else vm.lift(lambda _: UNKNOWN, output)
    return checks.verify(vm, passed, Check.NONE if not compares else Check.STRONG if is_flag else Check.LOOSE)


FORMAT: Final = EvalFormat(LIBRARY, {"pydantic_evals": "evaluate evaluate_sync"})
