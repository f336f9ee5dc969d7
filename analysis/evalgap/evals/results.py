"""What running and reading a repository's evals gives: traces, datasets, counts and problems."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from evalgap.evals.files import Traced
from evalgap.evals.summary import Dataset
from evalgap.model import Problem


@dataclass(slots=True)
class Evals:
    traced: list[Traced] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    problems: list[Problem] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """The Python files whose evals were run."""
