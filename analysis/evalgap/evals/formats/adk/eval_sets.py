"""ADK's eval sets, in their old and new shapes, and the configs that say how they are scored."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from evalgap.evals.datasets.calls import ExpectedCall, calls_in
from evalgap.evals.datasets.datafile import DataFile, line_of
from evalgap.evals.datasets.fields import fields_of, listed
from evalgap.evals.datasets.grading import all_or_nothing, recall
from evalgap.evals.datasets.new_case import TODO, NewCase, Row
from evalgap.evals.datasets.rows import Case, RowFault, is_attack
from evalgap.evals.formats import scoring
from evalgap.evals.formats.eval_format import Rows
from evalgap.files import Unreadable
from evalgap.index.codebase import folders_above
from evalgap.interpreter.values.entities import Call
from evalgap.model import Problem
from evalgap.syntax.documents import Malformed

CONFIG: Final = "test_config.json"
_TRANSFER: Final = "transfer_to_agent"
TOOL_METRICS: Final = ("tool_trajectory_avg_score", "tool_parameter_match")
_SUFFIXES: Final = (".test.json", ".evalset.json")
_CRITERION_OPTIONS: Final = (
    "threshold match_type ignore_args args_matcher include_intermediate_responses_in_final"
)
_COMMAND_FILES: Final = ("Makefile", "justfile", "Taskfile.yml", "pyproject.toml")
_SCRIPTS: Final = (".github/workflows/*", "*.sh")
_NAMED_CONFIG: Final = re.compile(r"""--config_file_path[= ]+["']?([\w./-]+\.json)""")


class Criteria(NamedTuple):
    """What a config makes of expected calls."""

    threshold: float | None = 1.0
    """Of its tool metric. 0 if it has none, and None if what it requires cannot be told."""
    is_exact: bool = True
    checks_arguments: bool = True
    scores_each_call: bool = False
    """Otherwise a turn's calls are right or wrong together."""
    can_fail: bool = True


def criteria_in(config: object) -> Criteria:
    """`...` stands for what is not known."""
    if not isinstance(given := fields_of(config).get("criteria", ...), dict):
        return Criteria(None)
    if not all(isinstance(key, str) and key.isidentifier() for key in given):
        return Criteria(None)
    options = {
        name: fields_of(each) if isinstance(each, dict) else {"threshold": each}
        for name, each in fields_of(given).items()
    }
    for name in (each for each in TOOL_METRICS if each in options):
        own, is_of_calls = options[name], name == "tool_parameter_match"
        threshold = own.get("threshold")
        if not isinstance(threshold, int | float) or scoring.unknown_option(
            Call([], own), _CRITERION_OPTIONS
        ):
            return Criteria(None)
        if threshold > 0:
            is_exact = not is_of_calls and str(own.get("match_type", "EXACT")).upper() in ("EXACT", "0")
            return Criteria(threshold, is_exact, not own.get("ignore_args"), is_of_calls)
    if fields_of(config).get("custom_metrics"):
        return Criteria(None)
    return Criteria(0, can_fail=any(each.get("threshold") != 0 for each in options.values()))


def config_beside(file: DataFile) -> Criteria:
    """As `AgentEvaluator.evaluate` finds it. Raises `Malformed` or `Unreadable`."""
    return criteria_in(config.document) if (config := file.beside(CONFIG)) else Criteria()


def config_for(file: DataFile) -> tuple[DataFile | None, bool]:
    """The config that a file is run with, as far as files show, and whether that is certain."""
    if named := list(_named_by_commands(file)):
        return named[0], len({each.path for each in named}) == 1
    if usual := file.beside(CONFIG):
        return usual, True
    nearby = (each for glob in ("*config*.json", "../*config*.json") for each in file.matching(glob))
    folders = folders_above(file.path)[:2]
    others = (
        each for each in nearby if posixpath.dirname(each.path) in folders and not each.path.endswith(CONFIG)
    )
    return next((each for each in others if each.mentions('"criteria"')), None), False


def _named_by_commands(file: DataFile) -> Iterator[DataFile]:
    """The configs in the `adk eval` commands that speak of this file or its folder."""
    ups = ["../" * depth for depth in range(file.path.count("/") + 1)]
    commands = [file.beside(up + name) for up in ups for name in _COMMAND_FILES]
    commands += [each for glob in _SCRIPTS for each in file.matching(ups[-1] + glob)]
    folder, name = (f"/{file.path}".split("/"))[-2:]
    for command in filter(None, commands):
        lines = command.head.replace("\\\n", " ").splitlines() if command.mentions("config_file_path") else ()
        for line in (each for each in lines if name in each or re.search(rf"{re.escape(folder)}/[*$]", each)):
            paths = _NAMED_CONFIG.findall(line)
            yield from filter(None, (command.beside(each) or file.beside(ups[-1] + each) for each in paths))


def criteria_for(file: DataFile) -> Criteria | RowFault:
    config, is_certain = config_for(file)
    if config is None:
        return Criteria()
    try:
        criteria = criteria_in(config.document)
    except Malformed as error:
        return RowFault(Problem(config.path, error.line, error.message), file.text)
    except Unreadable as error:
        return RowFault(error.problem, file.text)
    return criteria if is_certain or criteria.threshold else Criteria(None)


def is_eval_set(file: DataFile) -> bool:
    if file.path.endswith(_SUFFIXES):
        return file.mentions('"query"', "eval_cases", "evalcases")
    return file.mentions("eval_cases", "evalcases", "expected_tool_use")


def read_eval_set(file: DataFile, criteria: Criteria | None = None) -> Rows | None:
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
    return _cases(file, cases, criteria or criteria_for(file))


def _cases(file: DataFile, cases: list[tuple[Any, str, Any]], criteria: Criteria | RowFault) -> Rows:
    if isinstance(criteria, RowFault):
        yield criteria
        return
    for row, name_key, turns in cases:
        case = Case(file.path, line_of(row), str(fields_of(row).get(name_key) or ""))
        case.is_attack = file.may_attack and is_attack([case.name, turns])
        wanted = [list(_calls_of(fields_of(turn))) for turn in listed(turns)]
        if criteria.threshold != 0:
            _expect(case, wanted, criteria)
        elif any(wanted):
            config = posixpath.basename(each.path) if (each := config_for(file)[0]) else "its config"
            case.ignored = f"expected tool calls that nothing compares, since {config} scores none"
        yield case


def _expect(case: Case, turns: list[list[ExpectedCall]], criteria: Criteria) -> None:
    """The score is a mean over the turns, so below 1 a threshold lets some of them go wrong."""
    threshold = criteria.threshold or 0

    def score_without(name: str) -> float:
        grading = recall if criteria.scores_each_call else all_or_nothing
        scored = [[call.name for call in turn] for turn in turns if turn or not criteria.scores_each_call]
        return sum(grading(len(names), names.count(name), 0) for names in scored) / len(scored)

    for call in (call for turn in turns for call in turn):
        if threshold >= 1 or score_without(call.name) < threshold:
            case.expect(
                [call if criteria.checks_arguments or call.name == _TRANSFER else ExpectedCall(call.name)]
            )
        else:
            case.mentioned.append(call.name)
    case.is_exclusive = criteria.is_exact and bool(turns) and recall(len(turns), 1, 0) < threshold


def _calls_of(turn: dict[str, Any]) -> Iterator[ExpectedCall]:
    data = fields_of(turn.get("intermediate_data"))
    yield from calls_in([turn.get("expected_tool_use"), data.get("tool_uses")])
    for event in listed(data.get("invocation_events")):
        parts = listed(fields_of(fields_of(event).get("content")).get("parts"))
        yield from calls_in([fields_of(part).get("function_call") for part in parts])


def new_eval_case(file: DataFile, rows: list[Row], case: NewCase) -> Row:
    """Unless its config says otherwise, ADK compares the answer too."""
    config = config_for(file)[0]
    answer = f"{TODO}: the answer" if config is None or config.mentions("response_match") else None
    last = fields_of(rows[-1])
    if "conversation" not in last:
        uses = [{"tool_name": each, "tool_input": case.arguments} for each in case.expected]
        turn: Row = {"query": case.request, "expected_tool_use": uses, "reference": answer or ""}
        return {"name": case.name, "data": [turn]} if "data" in last else turn
    turn = {
        "user_content": {"role": "user", "parts": [{"text": case.request}]},
        **({"final_response": {"role": "model", "parts": [{"text": answer}]}} if answer else {}),
        "intermediate_data": {
            "tool_uses": [{"name": each, "args": case.arguments} for each in case.expected]
        },
    }
    session = {"session_input": last["session_input"]} if last.get("session_input") else {}
    return {"eval_id": case.name, "conversation": [turn], **session}
