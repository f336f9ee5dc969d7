"""Tells what the project's own suite already does, so that one more test adds nothing by doing it too."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator
from itertools import takewhile
from typing import Final

from evalgap.evals.formats.pytest.discovery import conftests_above, settings_for
from evalgap.evals.formats.pytest.selection import left_out_file
from evalgap.index.codebase import Codebase, folders_above
from evalgap.suggestions.simulation.simulator import ProgramPoint

REPEATABLE: Final = ("mkdir", "makedirs")
"""A second call of these changes nothing. Most effects, such as a deletion, count each time."""
_IMPORTS: Final = (ast.Import, ast.ImportFrom)


def loaded_by_the_suite(codebase: Codebase, destination: str) -> set[str]:
    """The files whose top level a plain run of pytest is sure to run, as it would for a test in this file."""
    queue, found = list(_collected(codebase, destination)), set()
    for path in queue:
        if path in codebase and path not in found:
            found.add(path)
            queue += packages_above(path)
            if not codebase.file(path).is_test:
                imports = (
                    each for each in codebase.file(path).parsed.tree.body if isinstance(each, _IMPORTS)
                )
                queue += (each for node in imports for each in files_named_by(codebase, node, path))
    return found


def packages_above(path: str) -> list[str]:
    return [posixpath.join(each, "__init__.py") for each in folders_above(path)]


def _collected(codebase: Codebase, destination: str) -> Iterator[str]:
    """The test's own files, and what other tests import first.

    An import after some other statement does not count, nor does one under another `conftest.py`:
    that may be what makes it safe.
    """
    conftests = conftests_above(codebase, destination)
    for path in conftests:
        yield from (path, *_imported_first(codebase, path))
    for path in codebase.paths:
        settings = settings_for(codebase, path)
        if not codebase.discovery.rules_for(path).is_file(path) or left_out_file(settings, path):
            continue
        if path == destination:
            yield path
        if set(conftests_above(codebase, path)) <= set(conftests):
            yield from _imported_first(codebase, path)


def _imported_first(codebase: Codebase, path: str) -> Iterator[str]:
    tree = codebase.file(path).parsed.tree
    body = tree.body[ast.get_docstring(tree) is not None :]
    for node in takewhile(lambda each: isinstance(each, _IMPORTS), body):
        assert isinstance(node, _IMPORTS)
        for each in files_named_by(codebase, node, path):
            if each in codebase and codebase.file(each).is_test:
                return  # A helper may prepare for the imports below it.
            yield each


def files_named_by(codebase: Codebase, node: ast.Import | ast.ImportFrom, importer: str) -> list[str]:
    names = [each.name for each in node.names]
    if isinstance(node, ast.ImportFrom):
        names = [node.module or "", *(f"{node.module or ''}.{each}".lstrip(".") for each in names)]
    found = (codebase.resolve(name, importer, getattr(node, "level", 0)) for name in names)
    return [each for each in found if each]


def is_in_autouse_fixture(point: ProgramPoint) -> bool:
    # Further out than a test stands the fixture that ran before it, which did not call it.
    definitions = filter(None, takewhile(bool, (each.definition for each in point.frames())))
    decorators = (node for each in definitions for node in each.node.decorator_list)
    return any(
        each.arg == "autouse" and getattr(each.value, "value", None) is True
        for node in decorators
        for each in getattr(node, "keywords", ())
    )
