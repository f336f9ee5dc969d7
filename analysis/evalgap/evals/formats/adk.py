"""Google ADK: eval sets in their old and new shapes, `test_config.json`, and `AgentEvaluator`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from evalgap.evals.datasets.datafile import JSON, DataFile, line_of
from evalgap.evals.datasets.rows import Case, ExpectedCall, RowFault, calls_in, fields_of, is_attack, listed
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.files import Unreadable
from evalgap.index.codebase import folders_above
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution import calls, containers, modules, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, Instance, LocalModule
from evalgap.model import Problem
from evalgap.syntax.documents import Malformed

NAME: Final = "adk"
CONFIG: Final = "test_config.json"
LIBRARY: Final = Library()
EVALUATOR: Final = LIBRARY.define("google.adk:AgentEvaluator")
_TOOL_METRICS: Final = ("tool_trajectory_avg_score", "tool_parameter_match")
_SUFFIXES: Final = (".test.json", ".evalset.json")


class _Criteria(NamedTuple):
    checks_calls: bool = True
    is_exact: bool = True
    checks_arguments: bool = True


def _criteria_for(file: DataFile) -> _Criteria | RowFault:
    if (config := file.beside(CONFIG)) is None:
        return _Criteria()
    try:
        criteria = fields_of(fields_of(config.document).get("criteria"))
    except Malformed as error:
        return RowFault(Problem(config.path, error.line, error.message), file.text)
    except Unreadable as error:
        return RowFault(error.problem, file.text)
    for given in (criteria[metric] for metric in _TOOL_METRICS if metric in criteria):
        options = fields_of(given)
        if options.get("threshold", given) != 0:
            is_exact = str(options.get("match_type", "EXACT")).upper() in ("EXACT", "0")
            return _Criteria(True, is_exact, not options.get("ignore_args"))
    return _Criteria(checks_calls=False)


def _probe(file: DataFile) -> bool:
    if file.path.endswith(_SUFFIXES):
        return file.mentions('"query"', "eval_cases", "evalcases")
    return file.mentions("eval_cases", "evalcases", "expected_tool_use")


def _read(file: DataFile) -> Rows | None:
    document = file.document
    first = fields_of(next(iter(listed(document)), None))
    if (
        isinstance(document, dict)
        and "eval_cases" in first
        and ("eval_set_id" in first or file.path.endswith(_SUFFIXES))
    ):
        cases = [
            (each, "eval_id", fields_of(each).get("conversation")) for each in listed(first["eval_cases"])
        ]
    elif isinstance(document, list) and "data" in first:
        cases = [(each, "name", fields_of(each).get("data")) for each in document]
    elif isinstance(document, list) and "query" in first:
        # The whole file is one conversation.
        cases = [({"name": posixpath.basename(file.path).partition(".")[0]}, "name", document)]
    else:
        return None
    return _cases(file, cases)


def _cases(file: DataFile, cases: list[tuple[Any, str, Any]]) -> Rows:
    if isinstance(criteria := _criteria_for(file), RowFault):
        yield criteria
        return
    for row, name_key, turns in cases:
        case = Case(file.path, line_of(row), str(fields_of(row).get(name_key) or ""))
        case.is_attack = file.may_attack and is_attack([case.name, turns])
        wanted = [call for turn in listed(turns) for call in _calls_of(fields_of(turn))]
        if criteria.checks_calls:
            case.expect(call if criteria.checks_arguments else ExpectedCall(call.name) for call in wanted)
            case.is_exclusive = criteria.is_exact and bool(turns)
        elif wanted:
            case.ignored = f"expected tool calls that nothing compares, since {CONFIG} has no tool metric"
        yield case


def _calls_of(turn: dict[str, Any]) -> Iterator[ExpectedCall]:
    data = fields_of(turn.get("intermediate_data"))
    yield from calls_in([turn.get("expected_tool_use"), data.get("tool_uses")])
    for event in listed(data.get("invocation_events")):
        parts = listed(fields_of(fields_of(event).get("content")).get("parts"))
        yield from calls_in([fields_of(part).get("function_call") for part in parts])


@EVALUATOR.static("evaluate", "evaluate_eval_set")
def _evaluate(vm: Machine, call: Call) -> Value:
    """Runs the agent once. What each case expects is read from its file."""
    _note_eval_sets(vm, call.get(1, "eval_dataset_file_path_or_dir"))
    if isinstance(agent := _agent(vm, call), Instance):
        runner = calls.call(vm, vm.library.lookup("google.adk.runners.InMemoryRunner"), [], {"agent": agent})
        events = calls.call(vm, objects.get_attribute(vm, runner, "run_async"), [], {"new_message": UNKNOWN})
        containers.items_of(vm, calls.finish(vm, events))
        scoring.require(vm, UNKNOWN)
        scoring.make_eval(vm, NAME)
    return None


def _agent(vm: Machine, call: Call) -> Value:
    found = vm.plain(call.get(0, "agent_module"))
    if type(found) is str and vm.scope:
        found = modules.find_module(vm, found, vm.scope.module.file.path)
    for name in ("agent", "root_agent"):
        if type(found) is LocalModule or name in getattr(found, "vars", ()):
            inner = vm.plain(objects.find_attribute(vm, found, name))
            if type(inner) is LocalModule or (name == "root_agent" and inner is not MISSING):
                found = inner
    wanted = call.get(3, "agent_name")
    return _agent_named(vm, found, wanted) if type(wanted) is str else found


def _agent_named(vm: Machine, root: Value, name: str) -> Value:
    """The sub-agent of this name, at any depth, or else the root."""
    agents = [root]
    for agent in agents:
        fields = agent.vars if isinstance(agent, Instance) else {}
        if fields.get("name") == name:
            return agent
        agents += [each for each in scoring.elements(vm, fields.get("sub_agents")) if each not in agents]
    return root


def _note_eval_sets(vm: Machine, path: Value) -> None:
    folder = vm.plain(objects.to_text(vm, path))
    if scoring.note_dataset(vm, path) or type(folder) is not str or not vm.scope:
        return
    starts = [""] if folder.startswith("/") else folders_above(vm.scope.module.file.path)
    folders = tuple(f"{posixpath.normpath(posixpath.join(each, folder)).lstrip('/')}/" for each in starts)
    inside = (each for each in vm.codebase.contents.paths if each.startswith(folders))
    vm.dependencies.update(Dependency(ReadKind.TEXT, each) for each in inside if each.endswith(".test.json"))


FORMAT: Final = EvalFormat(
    LIBRARY, {"google": "evaluate evaluate_eval_set"}, Reader(NAME, JSON, _probe, _read)
)
