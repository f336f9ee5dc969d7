"""Google ADK: `AgentEvaluator`, which runs an agent on eval sets."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from typing import Final

from evalgap.evals.datasets.datafile import JSON, DataFile
from evalgap.evals.datasets.rows import Case
from evalgap.evals.formats import scoring
from evalgap.evals.formats.adk.eval_sets import (
    CONFIG,
    TOOL_METRICS,
    Criteria,
    config_beside,
    criteria_for,
    criteria_in,
    is_eval_set,
    new_eval_case,
    read_eval_set,
)
from evalgap.evals.formats.eval_format import EvalFormat, Reader
from evalgap.evals.trace import IGNORES_ROWS, PASS_MARKS
from evalgap.files import Unreadable
from evalgap.index.codebase import folders_above
from evalgap.index.source import ANY_DATA_FILE, Dependency, ReadKind
from evalgap.interpreter.execution import calls, containers, modules, objects
from evalgap.interpreter.idle import report_idle
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.data import from_data, loads
from evalgap.interpreter.stdlib.files import FILES_READ, locate, read_file
from evalgap.interpreter.values import MISSING, UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, Instance, LocalModule
from evalgap.syntax.documents import Malformed

NAME: Final = "adk"
LIBRARY: Final = Library()
CONFIG_CLASS: Final = LIBRARY.define("google.adk:EvalConfig")
EVALUATOR: Final = LIBRARY.define("google.adk:AgentEvaluator")
_RUNNER_OPTIONS: Final = (
    "agent_module agent_name eval_dataset_file_path_or_dir eval_set eval_config criteria num_runs "
    "parallelism initial_session_file print_detailed_results output_file app_name artifact_service "
    "eval_set_results_manager"
)


def _evaluate(vm: Machine, call: Call, config: object = None) -> Value:
    """Runs the agent once. What each case expects is read from its file."""
    paths = _eval_sets(vm, call)
    if isinstance(agent := _agent(vm, call), Instance):
        place = vm.scope, vm.node
        runner = calls.call(vm, vm.library.lookup("google.adk.runners.InMemoryRunner"), [], {"agent": agent})
        events = calls.call_method(vm, runner, "run_async", [], {"new_message": UNKNOWN})
        containers.items_of(vm, calls.finish(vm, events))
        vm.scope, vm.node = place
        files = [DataFile(path, vm.codebase) for path in paths]
        if scoring.knows_options(vm, call, _RUNNER_OPTIONS):
            with suppress(Malformed, Unreadable):  # The reader reports it.
                _score(vm, files, None if config is None else criteria_in(config))
        for path in (path for file in files for path in file.depends_on):
            vm.dependencies.add(Dependency(ReadKind.TEXT, path) if path else ANY_DATA_FILE)
        scoring.make_eval(vm, NAME)
    return None


def _score(vm: Machine, files: list[DataFile], given: Criteria | None) -> None:
    """Leaves the cases to the reader, unless they are run with another config than it takes."""
    used = {file: given or config_beside(file) for file in files}
    if not any(each.can_fail for each in used.values() or [given or Criteria()]):
        report_idle(
            vm,
            "has no metric with a threshold above 0, so its evaluation cannot fail",
            "Raise the thresholds.",
        )
        return
    scoring.require(vm, UNKNOWN)
    if given and given.threshold is None:
        scoring.doubt_score(vm, "what this config requires is only known when it runs")
    elif any(criteria != criteria_for(file) for file, criteria in used.items()):
        vm.note(PASS_MARKS).append(IGNORES_ROWS)
        rows = (row for file, criteria in used.items() for row in read_eval_set(file, criteria) or ())
        for case in (row for row in rows if isinstance(row, Case)):
            names = [*(call.name for call in case.expected), *case.routes]
            scoring.require(vm, scoring.choices_were(vm, names, exclusive=case.is_exclusive))
            scoring.choices_were(vm, case.mentioned)
            if names or case.ignored:
                scoring.note_reading(vm, "expected tools", not case.ignored)
    elif given and not files:
        scoring.doubt_score(vm, "the tools that this eval expects are only known when it runs")


def _evaluate_with_config(vm: Machine, call: Call) -> Value:
    criteria, config = call.get(2, "criteria"), call.get(3, "eval_config", default=UNKNOWN)
    data = {"criteria": scoring.to_data(vm, criteria)} if criteria else scoring.to_data(vm, config)
    return _evaluate(vm, Call(call.args[:1], call.kwargs), data or ...)


@CONFIG_CLASS.static("model_validate_json")
def _parse_config(vm: Machine, call: Call) -> Value:
    return loads(vm, call)


CONFIG_CLASS.static("model_validate")(lambda vm, call: call.get(0))
CONFIG_CLASS.method("__init__")(scoring.keep_arguments)


@LIBRARY.function("google.adk:get_evaluation_criteria_or_default")
def _load_config(vm: Machine, call: Call) -> Value:
    return loads(vm, Call([read_file(vm, call.get(0, "eval_config_file_path"))], {}))


@EVALUATOR.static("find_config_for_test_file")
def _find_config(vm: Machine, call: Call) -> Value:
    if (path := locate(vm, call.get(0, "test_file"))) is None:
        return UNKNOWN
    config = f"/{posixpath.join(posixpath.dirname(path), CONFIG)}"
    default = {"criteria": {TOOL_METRICS[0]: 1.0}}
    return _load_config(vm, Call([config], {})) if locate(vm, config) else from_data(vm, default)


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


def _eval_sets(vm: Machine, call: Call) -> list[str]:
    """The files that it is given by path, or else those that the eval has read. Ties them to the eval."""
    path = call.get(1, "eval_dataset_file_path_or_dir")
    folder = None if path is None else vm.plain(objects.to_text(vm, path))
    if found := scoring.note_dataset(vm, path):
        return [found]
    if type(folder) is not str or not vm.scope:
        read = (DataFile(each, vm.codebase) for each in vm.note(FILES_READ))
        return [each.path for each in read if each.path.endswith(JSON) and is_eval_set(each)]
    starts = [""] if folder.startswith("/") else folders_above(vm.scope.module.file.path)
    folders = tuple(f"{posixpath.normpath(posixpath.join(each, folder)).lstrip('/')}/" for each in starts)
    vm.dependencies.add(ANY_DATA_FILE)
    paths = vm.codebase.contents.paths
    inside = [each for each in paths if each.startswith(folders) and each.endswith(".test.json")]
    vm.dependencies.update(Dependency(ReadKind.TEXT, each) for each in inside)
    return inside


EVALUATOR.static("evaluate")(scoring.coroutine(_evaluate))
EVALUATOR.static("evaluate_eval_set")(scoring.coroutine(_evaluate_with_config))

FORMAT: Final = EvalFormat(
    LIBRARY,
    {"google.adk": "evaluate evaluate_eval_set"},
    Reader(NAME, JSON, is_eval_set, read_eval_set, sees_into_tools=False, new_row=new_eval_case),
)
