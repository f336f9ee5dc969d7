"""What an eval format's module provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from evalgap.evals.rows import Dataset
from evalgap.files import Config
from evalgap.semantics.library import Library


@dataclass(frozen=True, slots=True)
class EvalFormat:
    library: Library = field(default_factory=Library)
    """Models of its Python API."""
    packages: Mapping[str, str] = field(default_factory=dict)
    """Its import names. With each, the names, separated by spaces, by which a script starts its evals."""
    suffixes: tuple[str, ...] = ()
    read: Callable[[str, str, Config], Dataset | None] | None = None
    """Reads a file with one of the suffixes, given its path and text. None if it holds no such evals."""
