"""agentevals and openevals: evaluators of trajectories. Each returns a score, which a test has to assert."""

from __future__ import annotations

from typing import Final

from evalgap.evals.datasets.calls import names_in
from evalgap.evals.datasets.fields import fields_of
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat
from evalgap.interpreter import logic
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value, present
from evalgap.interpreter.values.entities import Call, Native

NAME: Final = "agentevals"
LIBRARY: Final = Library()
_MATCH_OPTIONS: Final = "trajectory_match_mode tool_args_match_mode tool_args_match_overrides"


def _spellings(*names: str) -> list[str]:
    return [f"{package}:{name}" for package in ("agentevals", "openevals") for name in names]


def _result(vm: Machine, verdict: Value) -> Value:
    return vm.new_dict({"key": UNKNOWN, "score": scoring.reported(vm, NAME, verdict), "comment": UNKNOWN})


def _messages(vm: Machine, trajectory: Value) -> Value:
    trajectory = vm.plain(trajectory)
    return present(trajectory.vars.get("messages", UNKNOWN)) if type(trajectory) is Map else trajectory


@LIBRARY.function(*_spellings("create_trajectory_match_evaluator", "create_async_trajectory_match_evaluator"))
def _trajectory_match(vm: Machine, options: Call) -> Value:
    mode = vm.plain(options.get(None, "trajectory_match_mode", default="strict"))

    def evaluate(vm: Machine, call: Call) -> Value:
        if not scoring.knows_options(vm, options, _MATCH_OPTIONS):
            return _result(vm, UNKNOWN)
        if mode not in ("strict", "unordered", "superset", "subset"):
            scoring.doubt_score(vm, "what this evaluator's mode requires is not known")
            return _result(vm, UNKNOWN)
        observed, wanted = (_messages(vm, call.get(None, key)) for key in ("outputs", "reference_outputs"))
        if mode != "subset":
            return _result(vm, scoring.calls_match(vm, observed, wanted, mode in ("strict", "unordered")))
        # An allow-list: it passes with no calls at all.
        allowed = names_in(scoring.to_data(vm, wanted))
        others = [name for run in vm.runs if set(allowed) & run.names.keys() for name in run.names]
        return _result(vm, scoring.choices_were(vm, (), [name for name in others if name not in allowed]))

    return Native(evaluate)


@LIBRARY.function(
    "agentevals:graph_trajectory_strict_match", "agentevals:graph_trajectory_strict_match_async"
)
def _graph_match(vm: Machine, call: Call) -> Value:
    steps = fields_of(scoring.to_data(vm, call.get(None, "reference_outputs"))).get("steps")
    nodes = [name.rpartition(":")[2] for name in names_in(steps) if not name.startswith("__")]
    return _result(vm, scoring.calls_match(vm, call.get(None, "outputs"), tuple(nodes) if nodes else UNKNOWN))


@LIBRARY.function(
    *_spellings("create_trajectory_llm_as_judge", "create_async_trajectory_llm_as_judge"),
    *_spellings("create_llm_as_judge", "create_async_llm_as_judge", "create_graph_trajectory_llm_as_judge"),
)
def _judge(vm: Machine, options: Call) -> Value:
    def evaluate(vm: Machine, call: Call) -> Value:
        reference = _messages(vm, call.get(None, "reference_outputs"))
        scoring.mention(vm, names_in(scoring.to_data(vm, reference)))
        return _result(vm, scoring.judged(vm, call.get(None, "outputs")))

    return Native(evaluate)


@LIBRARY.function(
    "agentevals:extract_langgraph_trajectory_from_thread",
    "agentevals:aextract_langgraph_trajectory_from_thread",
)
def _trajectory_of_thread(vm: Machine, call: Call) -> Value:
    """It reads what a graph has saved, and runs none of it."""
    return UNKNOWN


@LIBRARY.function("openevals:exact_match", "openevals:exact_match_async")
def _exact_match(vm: Machine, call: Call) -> Value:
    return _result(vm, logic.equal(vm, call.get(None, "outputs"), call.get(None, "reference_outputs")))


_STARTERS: Final = (
    "create_trajectory_match_evaluator create_async_trajectory_match_evaluator graph_trajectory_strict_match"
)
FORMAT: Final = EvalFormat(LIBRARY, {"agentevals": _STARTERS, "openevals": _STARTERS})
