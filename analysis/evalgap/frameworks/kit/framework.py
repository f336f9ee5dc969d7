"""What a framework's module provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evalgap.semantics.entities import Module
from evalgap.semantics.library import Library
from evalgap.semantics.machine import Machine


@dataclass(frozen=True, slots=True)
class Framework:
    name: str
    packages: Mapping[str, Sequence[str]]
    """Its import names. With each, names in its `__init__.py` by which a vendored copy is recognised."""
    words: str
    """Names, separated by spaces, of which code that declares something must use one."""
    library: Library
    on_module: Callable[[Machine, Module], None] | None = None
    """Finds what a module declares by convention, with no call."""
    documents: Mapping[str, Callable[[Machine, str], None]] = field(default_factory=dict)
    """Readers of the files that declare agents with no Python, by file name."""
