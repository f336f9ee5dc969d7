"""Which evals run which team of agents, and the names that they require in vain."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from evalgap.evals.summary import Dataset
from evalgap.evals.trace import Run
from evalgap.matching.teams import Team, Teams
from evalgap.model import Eval, Span
from evalgap.semantics.codebase import Codebase


class Missing(NamedTuple):
    """A name that an eval requires of a team, and that the team does not have."""

    name: str
    kind: str
    source: Eval
    place: Span
    team: Team
    is_elsewhere: bool
    """Whether it is a tool of the repository all the same."""


@dataclass(slots=True)
class Links:
    teams: Teams
    codebase: Codebase
    datasets: dict[Team, list[Dataset]] = field(default_factory=lambda: defaultdict(list))
    runs: dict[Team, list[tuple[Eval, Run]]] = field(default_factory=lambda: defaultdict(list))
    """By evals that are code."""
    missing: list[Missing] = field(default_factory=list)
