"""Test discovery: what the index has to know of a test runner's rules. The runner's module supplies them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from evalgap.index.codebase import Codebase
    from evalgap.index.source import FunctionNode, SourceFile


class DiscoveryRules(Protocol):
    """How tests are told from other code, in one folder."""

    def is_file(self, path: str) -> bool:
        """Whether the runner collects tests from this file."""

    def is_test_code(self, path: str) -> bool:
        """Whether this file holds tests, or is there to support them."""

    def is_class(self, name: str) -> bool: ...

    def is_function(self, name: str) -> bool: ...

    def is_case(self, function: FunctionNode) -> bool:
        """Whether this function of a test file is a test."""

    def registers(self, decorator: ast.expr, in_test_code: bool) -> bool:
        """Whether a decorator makes a function matter to tests that do not use the function's name."""

    def aliases(self, statement: ast.stmt) -> frozenset[str]:
        """Other names by which a test may ask for what a statement defines."""


class Discovery(Protocol):
    """A test runner's rules, as the repository's settings have them."""

    @property
    def import_functions(self) -> Sequence[str]:
        """The runner's own functions that import a module by its name."""

    def rules_for(self, path: str) -> DiscoveryRules: ...

    def implicit_imports(self, codebase: Codebase, file: SourceFile) -> Iterable[str]:
        """The files whose names the runner offers to a file, which need not import them."""

    def loaded_with(self, codebase: Codebase, path: str) -> Iterable[str]:
        """A test file, and the files that the runner would load before it. Nothing for other code."""

    def import_paths(self, codebase: Codebase, path: str) -> Iterable[str]:
        """The folders that the runner has on `sys.path` when it imports a test file, first ones first."""

    def is_invalidated_by(self, changed: Iterable[str]) -> bool:
        """Whether a change to these files changed the rules."""
