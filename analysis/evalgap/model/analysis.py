"""The result of analysing a workspace."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgap.model.behavior import Agent, Behavior, Unit
from evalgap.model.place import Problem, ProblemKind
from evalgap.model.verdict import Assessment, Eval, Finding

RealInputs = Mapping[str, Mapping[tuple[str, ...], object]]
"""Values that led a real call to an outcome: by its id, then by a parameter's name and any keys inside it."""


class Hurry(NamedTuple):
    """Asks for a result soon, from the evals nearest to some files."""

    paths: Collection[str]
    seconds: float
    """After this long, no further eval is read. After twice as long, the one under way is abandoned."""


@dataclass(frozen=True, slots=True, order=True)
class Proposal:
    """A value for a setting, and a function that it would make a tool."""

    setting: str
    value: str
    path: str
    symbol: str


@dataclass(frozen=True, slots=True)
class Analysis:
    """Everything known about one state of the files, before any decision is applied."""

    behaviors: Mapping[str, Behavior]
    """By id, in order of path and line."""
    assessments: Mapping[str, Assessment]
    """By behaviour id."""
    findings: tuple[Finding, ...]
    """The certain gaps, worst first."""
    units: Mapping[str, Unit]
    agents: tuple[Agent, ...]
    eval_counts: Mapping[str, Mapping[str, int]]
    """How many evals each file holds, by format and then path."""
    problems: tuple[Problem, ...]
    files: tuple[str, ...]
    """Every file in scope."""
    unconfirmed: tuple[Finding, ...] = ()
    """The gaps that would be findings but for a named doubt, worst first."""
    unknown_libraries: Mapping[str, str] = field(default_factory=dict)
    """The packages with no model that are given a unit or an agent, each with a file in which it is."""
    agent_evals: Mapping[str, tuple[Eval, ...]] = field(default_factory=dict)
    """The agent-level evals that run an agent or expect a tool, by its id. A dataset is named as one."""
    usage: Mapping[str, int] = field(default_factory=dict)
    """How many calls in imported traces show each behaviour, by its id. It bears on no verdict."""
    is_early: bool = False
    """Some evals were left unread in a `Hurry`, so only what it calls covered is certain."""

    @property
    def gaps(self) -> tuple[Finding, ...]:
        """The findings, then the unconfirmed gaps."""
        return self.findings + self.unconfirmed

    @property
    def unreadable(self) -> list[Problem]:
        return [each for each in self.problems if each.kind is ProblemKind.UNREADABLE]

    @property
    def complete(self) -> bool:
        return not self.unreadable

    @property
    def eval_files(self) -> set[str]:
        return {path for counts in self.eval_counts.values() for path in counts}

    @property
    def eval_total(self) -> int:
        return sum(sum(counts.values()) for counts in self.eval_counts.values())
