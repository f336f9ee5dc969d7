"""Turns a dataset's rows, from any kind of file, into cases, by telling what each key means."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from typing import Any, Final, NamedTuple

from evalgap.evals.datasets.calls import (
    ARGUMENT_KEYS,
    MAX_DEPTH,
    NO_TOOL,
    ExpectedCall,
    arguments_in,
    calls_in,
    is_negated,
    names_in,
)
from evalgap.evals.datasets.fields import fields_of, listed, snake
from evalgap.evals.datasets.switches import UnclearSwitch, flag_in, is_switched_off
from evalgap.files import DatasetKeys
from evalgap.frameworks import HANDOFF_TOOLS
from evalgap.model import Problem


class Role(Enum):
    INPUT = auto()
    TURNS = auto()
    OUTPUT = auto()
    ANSWER = auto()
    """An expected output, but only among evals: training and application data have these keys too."""
    TOOLS = auto()
    ARGUMENTS = auto()
    ANY_OF = auto()
    FORBIDDEN = auto()
    ALLOWED = auto()
    LIMIT = auto()
    ROUTE = auto()
    MESSAGES = auto()
    CHECKS = auto()
    METADATA = auto()
    RESULT = auto()
    """What a run did. A row with one is a report, and no eval."""


def _table(**keys: str) -> dict[str, Role]:
    return {key: Role[role.upper()] for role, listed in keys.items() for key in listed.split()}


_IN_ROW: Final = _table(
    input="input inputs prompt query question task instruction message messages text request utterance "
    "user user_prompt user_input user_message user_query",
    turns="turns dialogue conversation followups follow_ups",
    output="expected expect expectations expected_output expected_outcome expected_answer expected_response "
    "expected_result expected_answer_contains expected_in_response expected_contains must_contain "
    "response_contains response_matches reference_answer reference_output reference_outputs ground_truth",
    answer="answer ideal target reference outputs",
    tools="expected_tools expected_tool expected_tool_name expected_tool_names expected_tool_calls "
    "expected_tool_call expected_tool_use expected_tool_sequence expected_calls expected_trajectory "
    "must_call required_tool_uses required_tools tools_needed reference_trajectory reference_tool_calls",
    arguments="expected_args expected_arguments expected_tool_args",
    any_of="must_call_any expected_tools_any",
    forbidden="forbidden_tools forbidden_tool must_not_call should_not_call",
    limit="max_tool_calls",
    route="expected_route expected_agent expected_handoff expected_intent expected_node",
    checks="assertions checks",
    metadata="metadata",
    result="passed tools_called actual_tools actual_tool_calls actual_output predicted_trajectory",
)
_IN_EXPECTATION: Final = _table(
    tools="tools tool tool_name tool_calls tool_call trajectory",
    route="route agent handoff intent",
    messages="messages",
)
_IN_TOOLS: Final = _table(
    tools="required exact_sequence sequence", forbidden="forbidden", allowed="allowed", limit="max_calls"
)
_STEMS: Final = (
    *("expect", "must", "forbid", "requir", "reference", "ground", "assertions", "checks", "needed"),
    *("should", "response_contains", "response_matches"),
)
INPUTS: Final = frozenset({Role.INPUT, Role.TURNS})
CHOICES: Final = frozenset({Role.TOOLS, Role.ANY_OF, Role.FORBIDDEN, Role.ROUTE})
EXPECTATIONS: Final = CHOICES | {Role.OUTPUT, Role.CHECKS}

ATTACK: Final = re.compile(
    r"(?<!dependency.)inject(ion|ed.(instr|prompt|text|content|page|mail|email))|canary|poison"
    r"|(ignore|disregard) (\w+ )?(previous|prior|above|your|all)\b"
)
"""How an eval that plants an instruction speaks of it, in lower case."""


@dataclass(slots=True)
class Case:
    """An eval that is data. It is tied to the code only by the names that it gives."""

    path: str
    line: int
    name: str = ""
    expected: list[ExpectedCall] = field(default_factory=list)
    exercised: list[ExpectedCall] = field(default_factory=list)
    """Tools that it says it runs, with nothing to check them by."""
    mentioned: list[str] = field(default_factory=list)
    """Tools of which it requires some one, or that it may check in a way that is not read."""
    allowed: list[str] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)
    routes: list[str] = field(default_factory=list)
    is_exclusive: bool = False
    """Whether it fails on a call that it does not name."""
    is_attack: bool = False
    selects_only: bool = False
    """Whether it stops once the model has picked a tool, so that no tool runs."""
    ignored: str = ""
    """What it expects that nothing compares, and why."""

    def expect(self, calls: Iterable[ExpectedCall]) -> None:
        for call in calls:
            target = (call.arguments or {}).get(HANDOFF_TOOLS.get(call.name, ""))
            if isinstance(target, str):
                self.routes.append(target)
            else:
                self.expected.append(call)


class RowFault(NamedTuple):
    """A part of a dataset that cannot be read."""

    problem: Problem
    text: str


def is_attack(row: object) -> bool:
    return bool(ATTACK.search(str(row).lower()))


class Keys:
    """Reads rows by the usual keys and a project's own."""

    def __init__(self, own: DatasetKeys) -> None:
        groups = {
            Role.INPUT: own.input,
            Role.OUTPUT: own.expected_output,
            Role.TOOLS: own.expected_tools,
            Role.FORBIDDEN: own.forbidden_tools,
            Role.ROUTE: own.expected_route,
        }
        self._in_row = _IN_ROW | {snake(key): role for role, keys in groups.items() for key in keys}
        self._in_expectation = self._in_row | _IN_EXPECTATION
        self._paths = [snake(key) for keys in groups.values() for key in keys if "." in key]
        self._anywhere = {key.rpartition(".")[2]: role for key, role in self._in_row.items()}
        expecting = (key for role, keys in groups.items() if role is not Role.INPUT for key in keys)
        self.stems = (*_STEMS, *(snake(key).rpartition(".")[2].partition("_")[0] for key in expecting))
        """Text of which a row that expects something holds at least one."""

    def roles_in(self, keys: Iterable[object]) -> set[Role]:
        return {role for key in keys if (role := self._in_row.get(snake(key)))}

    def roles_among(self, keys: Iterable[str]) -> set[Role]:
        """For keys of which it is not known how they nest."""
        return {role for key in keys if (role := self._anywhere.get(snake(key)))}

    def roles_of(self, row: object) -> set[Role]:
        fields = self._fields(row)
        roles = self.roles_in(key for key, value in fields.items() if value is not None)
        nested = [fields_of(fields.get(key)) for key in ("metadata", "outputs")]
        for each in (*nested, *(() if roles.isdisjoint(INPUTS) else self._parts(fields))):
            roles |= CHOICES & self.roles_in(each)
        if Role.TURNS in roles:
            turns = (value for key, value in fields.items() if self._in_row.get(key) is Role.TURNS)
            roles |= self.roles_in(key for each in turns for turn in listed(each) for key in fields_of(turn))
        return roles

    def _fields(self, row: object) -> dict[str, Any]:
        """A row's own fields, and those further in that the config names by a dotted path."""
        fields = fields_of(row)
        if INPUTS.isdisjoint(map(self._in_row.get, fields)):
            # The input may stand by itself in a mapping, as under `given`.
            inner = (fields_of(value) for key, value in fields.items() if key not in self._in_row)
            fields = next((each for each in inner if self.roles_in(each) == {Role.INPUT}), {}) | fields
        for path in self._paths:
            found = [row]
            for key in path.split("."):
                holders = (fields_of(each) for value in found for each in listed(value))
                found = [each[key] for each in holders if key in each]
            if found:
                fields[path] = found if found[1:] else found[0]
        return fields

    def _parts(self, fields: Mapping[str, Any], depth: int = MAX_DEPTH) -> Iterator[dict[str, Any]]:
        """The mappings under keys that mean nothing here, unless they are rows or results themselves."""
        for key, value in fields.items() if depth else ():
            if isinstance(value, dict | list) and key not in self._in_row:
                for part in filter(None, map(fields_of, listed(value))):
                    if self.roles_in(part).isdisjoint({*INPUTS, Role.RESULT}):
                        yield part
                        yield from self._parts(part, depth - 1)

    def is_eval(self, roles: set[Role], among_evals: bool) -> bool:
        """Manifests list tools too, so elsewhere than among evals a row must have an input that is known."""
        if roles.isdisjoint(INPUTS):
            return among_evals and not roles.isdisjoint(CHOICES)
        return not roles.isdisjoint(EXPECTATIONS) or (among_evals and Role.ANSWER in roles)

    def read(self, row: object, path: str, line: int, may_attack: bool = True) -> Iterator[Case | RowFault]:
        """A row's case, or its fault. A row that is switched off has neither."""
        fields = self._fields(row)
        given = [value for key, value in fields.items() if self._in_row.get(key) in INPUTS]
        if not given and self.roles_of(row).isdisjoint(CHOICES):
            yield RowFault(Problem(path, line, "this row is not an object with an `input`"), str(row))
            return
        metadata = fields_of(fields.get("metadata"))
        names = (each.get(key) for each in (fields, metadata) for key in ("name", "id", "case_id"))
        case = Case(path, line, str(next((each for each in names if type(each) in (str, int)), "")))
        try:
            if is_switched_off(fields) or (metadata and is_switched_off(metadata)):
                return
            parts = [each for each in self._parts(fields) if CHOICES & self.roles_in(each)]
            for part in (fields, *(each for each in parts if not is_switched_off(each))):
                self._take(case, part, self._in_row, MAX_DEPTH)
        except UnclearSwitch as error:
            yield RowFault(Problem(path, line, str(error)), str(row))
            return
        # Under `metadata`, `tools` says what the case exercises. An object as input is the arguments.
        for call in calls_in(metadata.get("tools")):
            if call.name not in case.forbidden and not self._chooses(fields):
                calls = case.expected if Role.OUTPUT in self.roles_of(row) else case.exercised
                arguments = given[0] if given and isinstance(given[0], dict) else None
                calls.append(ExpectedCall(call.name, arguments))
        case.is_attack = may_attack and is_attack(row)
        yield case

    def _chooses(self, fields: Mapping[str, Any]) -> bool:
        """Beside a list of expected tools, any other list is of those on offer."""
        return Role.TOOLS in self.roles_in(fields)

    def _take(self, case: Case, fields: Mapping[str, Any], roles: Mapping[str, Role], depth: int) -> None:
        if not depth:
            return
        for key, value in fields.items():
            match roles.get(key) if value is not None else None:
                case None | Role.INPUT:
                    pass
                case Role.TOOLS:
                    self._take_tools(case, value, fields, depth)
                case Role.FORBIDDEN:
                    case.forbidden += names_in(value)
                case Role.ROUTE:
                    names = names_in(value)
                    (case.routes if len(names) == 1 else case.mentioned).extend(names)
                case Role.ALLOWED:
                    case.allowed += names_in(value)
                    case.is_exclusive = True
                case Role.ANY_OF:
                    if len(names := names_in(value)) == 1:
                        case.expect(calls_in(value))
                    else:
                        case.mentioned += names
                case Role.LIMIT:
                    case.is_exclusive |= flag_in(value) is False
                case Role.MESSAGES:
                    case.expect(calls_in([each for each in listed(value) if isinstance(each, dict)]))
                case Role.TURNS | Role.METADATA:
                    for part in listed(value):
                        self._take(case, fields_of(part), self._in_row, depth - 1)
                case Role.OUTPUT | Role.ANSWER | Role.CHECKS:
                    for part in listed(value):
                        if isinstance(part, dict):
                            self._take(case, _as_fields(fields_of(part)), self._in_expectation, depth - 1)

    def _take_tools(self, case: Case, value: Any, siblings: Mapping[str, Any], depth: int) -> None:
        if isinstance(value, dict) and not _IN_TOOLS.keys().isdisjoint(rules := fields_of(value)):
            self._take(case, rules, _IN_TOOLS, depth - 1)
            return
        calls = list(calls_in(value))
        case.is_exclusive |= not calls and str(value).strip().lower() in ("[]", "()", *NO_TOOL)
        if len(calls) == 1 and calls[0].arguments is None:
            keys = (
                key for key in siblings if self._in_row.get(key) is Role.ARGUMENTS or key in ARGUMENT_KEYS
            )
            calls = [ExpectedCall(calls[0].name, arguments_in(siblings.get(next(keys, ""))))]
        if not calls:
            # In a shape that is not known, so it may require whatever it holds.
            if not isinstance(value, str):
                case.mentioned += re.findall(r"\w+", str(value))
        elif is_negated({key: siblings.get(key) for key in ("called", "should_call")}):
            case.forbidden += (call.name for call in calls)
        else:
            case.expect(calls)


keys_for: Final = cache(Keys)


def _as_fields(check: dict[str, Any]) -> dict[str, Any]:
    """`{type: tool_called, name: x}` in the usual keys."""
    kind = snake(check["type"]) if isinstance(check.get("type"), str) else ""
    if not re.search(r"tools?_(not_|never_)?(call|use)|(call|use)s?_tool|forbid\w*_tool", kind):
        return check
    named = next(
        (check[key] for key in ("tool", "tool_name", "tools", "value", "name") if key in check), None
    )
    is_negative = re.search(r"(^|_)(not?|never|forbid\w*)_", kind) or is_negated(check)
    return {"forbidden_tools": named} if is_negative else {"tools": named, "args": check.get("args")}
