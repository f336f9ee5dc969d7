"""Indexes a dataset by the names that it gives, so that more rows take no longer to match."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from evalgap.evals.datasets.calls import ExpectedCall
from evalgap.evals.datasets.grading import recall
from evalgap.evals.datasets.rows import Case, RowFault, is_attack
from evalgap.evals.trace import Run
from evalgap.index.source import WORD, FunctionKey
from evalgap.model import Eval, Problem, Span

MAX_LISTED: Final = 20
"""Cases kept for one name, and faults reported for one file."""
MAX_REPLAYS: Final = 100
"""Distinct sets of expected arguments that are followed into one tool."""
MAX_PLACES: Final = 200
LONGEST_ROW: Final = 500
"""How many lines of a row are searched for a name."""


@dataclass(slots=True)
class CasesForName:
    """The first cases that give one name, by what they say of it."""

    expected: list[Eval] = field(default_factory=list)
    unguided: list[Eval] = field(default_factory=list)
    """Those of them that give no arguments to follow."""
    exercised: list[Eval] = field(default_factory=list)
    mentioned: list[Eval] = field(default_factory=list)
    forbidden: list[Eval] = field(default_factory=list)
    routed: list[Eval] = field(default_factory=list)
    replays: dict[str, tuple[Eval, bool]] = field(default_factory=dict)
    """By their arguments as JSON, the first case with those, and whether it checks the call."""
    recall_without: float = 1.0
    """The least share of its expected calls that any case is left with, if these are not made."""

    def absorb(self, other: CasesForName) -> None:
        for role in ("expected", "unguided", "exercised", "mentioned", "forbidden", "routed"):
            for source in getattr(other, role):
                _keep(getattr(self, role), source)
        for arguments, (source, checks) in other.replays.items():
            if len(self.replays) < MAX_REPLAYS:
                self.replays.setdefault(arguments, (source, checks))
            elif checks:
                _keep(self.unguided, source)
        self.recall_without = min(self.recall_without, other.recall_without)

    def as_mentions(self) -> CasesForName:
        return CasesForName(mentioned=[*self.expected, *self.exercised, *self.mentioned, *self.routed])


@dataclass(slots=True)
class Dataset:
    whole: Eval
    """All its cases as one."""
    names: dict[str, CasesForName] = field(default_factory=dict)
    places: dict[str, Span] = field(default_factory=dict)
    """Where the first names that it requires are written."""
    exclusive: list[tuple[Eval, frozenset[str]]] = field(default_factory=list)
    """Cases that fail on any call but these. Each rules out a name that all before it allow."""
    attacks: list[tuple[Eval, Case]] = field(default_factory=list)
    ignored: tuple[Eval, str] | None = None
    """The first case with an expectation that nothing compares, and why."""
    problems: list[Problem] = field(default_factory=list)
    unread: dict[str, Problem] = field(default_factory=dict)
    """The words in the parts that could not be read."""
    code: tuple[str, ...] | None = None
    """The Python files that it says it runs, if its format says."""
    providers: tuple[FunctionKey, ...] = ()
    """The functions that its runner calls for each case, if its format says."""
    sees_into_tools: bool = True
    """Whether it sees the calls of an agent that is used as a tool."""
    is_of_agents: bool = True
    """Whether it is plainly about some agent, even if it names nothing of one."""
    is_loaded: bool = False
    """Whether an eval that was followed opens or imports it."""
    runs: tuple[tuple[Eval, Run], ...] = ()
    """The runs of agents by code that loads it."""


def summarise(
    path: str, format: str, rows: Iterable[Case | RowFault], lines_of: Callable[[str], list[str]]
) -> Dataset:
    name = posixpath.basename(path)
    dataset, count, faults = Dataset(Eval(name, format, Span(path, 1, 1))), 0, 0
    is_about_attacks = is_attack(path)
    for row in rows:
        if isinstance(row, Case):
            count += 1
            row.is_attack |= is_about_attacks
            add_case(dataset, row, eval_of(row, format))
            continue
        faults += 1
        if faults <= MAX_LISTED:
            dataset.problems.append(row.problem)
        dataset.unread.update(dict.fromkeys(WORD.findall(row.text), dataset.problems[-1]))
    if faults > MAX_LISTED:
        dataset.problems.append(Problem(path, 1, f"{faults - MAX_LISTED:,} more rows cannot be read"))
    dataset.whole = Eval(name, format, dataset.whole.span, count)
    dataset.places = {
        name: place_of(name, span, lines_of(span.path)) for name, span in dataset.places.items()
    }
    return dataset


def eval_of(case: Case, format: str) -> Eval:
    return Eval(case.name or f"line {case.line}", format, Span(case.path, case.line, case.line))


def add_case(dataset: Dataset, case: Case, source: Eval) -> None:
    def cases_for(name: str) -> CasesForName:
        return dataset.names.get(name) or dataset.names.setdefault(name, CasesForName())

    names = [call.name for call in case.expected]
    for call in case.expected:
        _keep((own := cases_for(call.name)).expected, source)
        own.recall_without = min(own.recall_without, recall(len(names), names.count(call.name), 0))
        if not case.selects_only and not _add_replay(own, call, source, checks=True):
            _keep(own.unguided, source)
    for call in case.exercised:
        _keep((own := cases_for(call.name)).exercised, source)
        _add_replay(own, call, source, checks=False)
    for name in case.mentioned:
        _keep(cases_for(name).mentioned, source)
    for name in case.forbidden:
        _keep(cases_for(name).forbidden, source)
    for name in case.routes:
        _keep(cases_for(name).routed, source)
    required = [*(call.name for call in case.expected), *case.routes]
    if len(dataset.places) < MAX_PLACES:
        for name in required:
            dataset.places.setdefault(name, source.span)
    if case.is_exclusive:
        _add_exclusive(dataset, source, frozenset([*required, *case.mentioned, *case.allowed]))
    has_room = case.is_attack and len(dataset.attacks) < MAX_PLACES
    if has_room and (case.forbidden or case.is_exclusive or not dataset.attacks):
        dataset.attacks.append((source, case))
    if case.ignored and not dataset.ignored:
        dataset.ignored = source, case.ignored


def _add_exclusive(dataset: Dataset, source: Eval, allowed: frozenset[str]) -> None:
    earlier = [each for _, each in dataset.exclusive]
    if not earlier or (len(earlier) < MAX_LISTED and not allowed >= frozenset.intersection(*earlier)):
        dataset.exclusive.append((source, allowed))


def merged(parts: Sequence[Dataset]) -> Dataset:
    """The files of one folder as one dataset."""
    first = parts[0].whole
    name = f"{posixpath.dirname(first.span.path)}/"
    whole = Dataset(replace(first, name=name, cases=sum(each.whole.cases for each in parts)))
    whole.code, whole.is_of_agents = parts[0].code, parts[0].is_of_agents
    whole.providers, whole.sees_into_tools = parts[0].providers, parts[0].sees_into_tools
    for part in parts:
        for key, cases in part.names.items():
            whole.names.setdefault(key, CasesForName()).absorb(cases)
        for source, allowed in part.exclusive:
            _add_exclusive(whole, source, allowed)
        whole.places.update(each for each in part.places.items() if each[0] not in whole.places)
        whole.attacks += part.attacks[: MAX_PLACES - len(whole.attacks)]
        whole.ignored = whole.ignored or part.ignored
        whole.problems += part.problems
        whole.unread |= part.unread
    return whole


def _keep(evals: list[Eval], source: Eval) -> None:
    if len(evals) < MAX_LISTED and (not evals or evals[-1] is not source):
        evals.append(source)


def _add_replay(cases: CasesForName, call: ExpectedCall, source: Eval, checks: bool) -> bool:
    """Whether the call's arguments will be followed into the tool."""
    if call.arguments is None or len(cases.replays) >= MAX_REPLAYS:
        return False
    try:
        arguments = json.dumps(call.arguments, sort_keys=True)
    except (TypeError, ValueError, RecursionError):
        return False
    if not cases.replays.get(arguments, (source, False))[1]:
        cases.replays[arguments] = source, checks
    return True


def place_of(name: str, row: Span, lines: list[str]) -> Span:
    """Where a name is written, at or soon after the start of its row."""
    for number, line in enumerate(lines[row.line - 1 : row.line + LONGEST_ROW], row.line):
        columns = [found + 1 for quote in "\"'" if (found := line.rfind(f"{quote}{name}{quote}")) >= 0]
        if (column := max(columns, default=line.rfind(name))) >= 0:
            return Span(row.path, number, number, column, column + len(name))
    return row
