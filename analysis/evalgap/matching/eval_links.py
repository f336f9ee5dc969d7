"""Records which evals run which team of agents, and the names that they expect but the team lacks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgap.evals.datasets.dataset_index import Dataset
from evalgap.evals.trace import Run
from evalgap.index.codebase import Codebase
from evalgap.matching.teams import Team, Teams
from evalgap.model import Eval, Span


class MissingName(NamedTuple):
    """A name that an eval requires of a team, and that the team does not have."""

    name: str
    kind: str
    source: Eval
    place: Span
    team: Team
    is_elsewhere: bool
    """Whether it is a tool of the repository all the same."""


@dataclass(slots=True)
class EvalLinks:
    teams: Teams
    codebase: Codebase
    datasets: dict[Team, list[Dataset]] = field(default_factory=lambda: defaultdict(list))
    runs: dict[Team, list[tuple[Eval, Run]]] = field(default_factory=lambda: defaultdict(list))
    """By evals that are code."""
    missing: list[MissingName] = field(default_factory=list)
