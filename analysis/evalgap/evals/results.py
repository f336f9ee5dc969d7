"""The results of the suite: each eval's trace, the datasets, and the problems met on the way."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from evalgap.evals.datasets.dataset_index import Dataset
from evalgap.evals.observation import Observation
from evalgap.evals.running.run_file import Traced
from evalgap.model import Eval, Problem


@dataclass(slots=True)
class Evals:
    traced: list[Traced] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    problems: list[Problem] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """The Python files whose evals were run."""
    are_all_read: bool = True
    observed: dict[Eval, Observation] = field(default_factory=dict)
    """The evals whose traces hold what a real run showed."""
