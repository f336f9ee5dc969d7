"""Agno's evals: reliability, judged accuracy, and suites of cases."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.evals.formats.scoring import elements, kind_of, settings_of
from evalgap.frameworks.kit.facts import here
from evalgap.interpreter.execution import calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import Call, LibraryClass, is_a
from evalgap.model import Eval

NAME: Final = "agno"
LIBRARY: Final = Library()
RELIABILITY: Final = LIBRARY.define("agno.eval:ReliabilityEval")
JUDGE: Final = LIBRARY.define("agno.eval:AccuracyEval", "agno.eval:AgentAsJudgeEval")
CASE: Final = LIBRARY.define("agno.eval:Case")
RESULT: Final = LibraryClass("ReliabilityResult")
_RELIABILITY_OPTIONS: Final = (
    "name eval_id agent_response team_response expected_tool_calls expected_tool_call_arguments "
    "allow_additional_tool_calls print_results file_path_to_save_results debug_mode db telemetry "
    "show_spinner"
)
_SPAN: Final = hidden("span")


@RELIABILITY.method("run")
def _check_calls(vm: Machine, call: Call) -> Value:
    given = settings_of(call.this)
    is_exclusive = given.get(None, "allow_additional_tool_calls", default=False) is False
    response = given.get(None, "agent_response", "team_response")
    wanted = given.get(None, "expected_tool_calls")
    is_understood = scoring.knows_options(vm, given, _RELIABILITY_OPTIONS)
    verdict = scoring.calls_match(vm, response, wanted, is_exclusive) if is_understood else UNKNOWN
    return vm.new_instance(RESULT, passed=scoring.reported(vm, NAME, verdict))


RELIABILITY.method("arun")(scoring.coroutine(_check_calls))
RESULT.method("assert_passed")(lambda vm, call: scoring.require(vm, call.this.vars["passed"]))


def _run_agent(vm: Machine, given: Call) -> Value:
    if (agent := given.get(None, "agent", "team")) is None:
        return UNKNOWN
    return calls.finish(vm, calls.call_method(vm, agent, "run", [given.get(None, "input", default=UNKNOWN)]))


@JUDGE.method("run", "arun")
def _judge(vm: Machine, call: Call) -> Value:
    output = call.get(None, "output") or _run_agent(vm, settings_of(call.this))
    return scoring.reported(vm, NAME, scoring.judged(vm, output))


@CASE.method("__init__")
def _init_case(vm: Machine, call: Call) -> Value:
    leading = dict(zip(("name", "input", "agent", "team"), call.args, strict=False))
    scoring.keep_arguments(vm, Call([], {**leading, **call.kwargs, _SPAN: here(vm)}, call.this))


@LIBRARY.function(*(f"agno.eval:{name}" for name in ("run_cases", "arun_cases", "cli", "acli")))
def _run_cases(vm: Machine, call: Call) -> Value:
    for number, case in enumerate(elements(vm, call.get(0, "cases")), 1):
        if is_a(case, CASE):
            name = case.vars["name"] if type(case.vars.get("name")) is str else f"Case {number}"
            scoring.defer(
                vm, Eval(name, NAME, case.vars[_SPAN]), partial(_run_case, Call([], dict(case.vars)))
            )
    return UNKNOWN


def _run_case(given: Call, vm: Machine) -> None:
    response, scorer = _run_agent(vm, given), given.get(None, "scorer")
    is_exclusive = given.get(None, "allow_additional_tool_calls") is False
    scoring.require(
        vm, scoring.calls_match(vm, response, given.get(None, "expected_tool_calls"), is_exclusive)
    )
    if kind_of(scorer) == "ToolCallScorer":
        scoring.require(vm, scoring.calls_match(vm, response, settings_of(scorer).get(0, "expected_tools")))


_STARTERS: Final = "ReliabilityEval AccuracyEval AgentAsJudgeEval run_cases arun_cases cli acli"
FORMAT: Final = EvalFormat(LIBRARY, {"agno": _STARTERS})
