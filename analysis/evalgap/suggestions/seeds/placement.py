"""Chooses the file that a new test goes in, when it is not copied from an existing test."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from typing import Final

from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.selection import left_out_file
from evalgap.files import PROJECT_FILES
from evalgap.index.codebase import Codebase, folders_above
from evalgap.suggestions.nodes import identifier, unused

_PROJECT_FILES: Final = (*PROJECT_FILES, "requirements.txt")
"""Above an agent's code, a list of requirements marks a project too."""


def file_for_tests_of(codebase: Codebase, path: str) -> str:
    """The test file that is named after the file, or else a new one among the other tests."""
    stem = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
    name, folder = "test_" + re.sub(r"\W", "_", stem).strip("_"), _test_folder(codebase, path)
    package = identifier(posixpath.basename(posixpath.dirname(path)))
    tree = re.sub(r"(^|/)(tests?)/.*", r"\1\2", folder)
    for each in codebase.paths:
        if each.startswith(f"{tree}/") and re.fullmatch(
            rf"{name}(_{package})?(_\d+)?\.py", posixpath.basename(each)
        ):
            imported = {
                codebase.resolve(line.module, each, line.level) for line in codebase.file(each).imports
            }
            if (path in imported or each == f"{folder}/{name}.py") and _is_collected(codebase, each):
                return each
    # pytest cannot import two test files of one name.
    taken = {posixpath.basename(each).removesuffix(".py") for each in codebase.paths}
    if name in taken and package not in ("", stem):
        name = f"{name}_{package}"
    patterns = settings_for(codebase, f"{folder}/{name}.py").python_files or ()
    names = [
        name,
        *(
            posixpath.basename(each).replace("*", name.removeprefix("test_"), 1).removesuffix(".py")
            for each in patterns
        ),
    ]
    paths = [posixpath.join(folder, f"{unused(each, taken)}.py") for each in names if each.isidentifier()]
    return next((each for each in paths if _is_collected(codebase, each)), paths[0])


def _is_collected(codebase: Codebase, path: str) -> bool:
    """By a plain run, as far as pytest's settings tell."""
    return left_out_file(settings_for(codebase, path), path) is None


def _test_folder(codebase: Codebase, path: str) -> str:
    """The nearest one, unless pytest is set to start somewhere else."""
    tests = [each for each in codebase.paths if codebase.discovery.rules_for(each).is_test_code(each)]
    folders = {folder for each in tests for folder in folders_above(each)}
    nearest = _nearest_folder(codebase, path, folders)
    settings = settings_for(codebase, f"{nearest}/test_.py")
    collected = Counter(posixpath.dirname(each) for each in tests if _is_collected(codebase, each))
    beside = posixpath.basename(posixpath.dirname(path))
    mirrors = [f"{nearest}/unit/{beside}", f"{nearest}/{beside}"]
    for folder in (
        *filter(collected.__contains__, mirrors),
        *folders.intersection([f"{nearest}/unit"]),
        nearest,
        *sorted(collected, key=lambda each: -collected[each]),
    ):
        left_out = left_out_file(settings, posixpath.join(folder, "test_.py"), any_name=True)
        if left_out is None and f"{folder}/".startswith(settings.folder):
            return folder
    return nearest


def _nearest_folder(codebase: Codebase, path: str, test_folders: set[str]) -> str:
    for folder in folders_above(path):
        for name in ("tests", "test"):
            if posixpath.join(folder, name) in test_folders:
                return posixpath.join(folder, name)
        if is_project(codebase, folder) or not posixpath.basename(folder).isidentifier():
            return posixpath.join(folder, "tests")
    return "tests"


def is_project(codebase: Codebase, folder: str) -> bool:
    """In a package, `setup.py` is a module like any other, and `requirements.txt` is data."""
    is_package = posixpath.join(folder, "__init__.py") in codebase
    names = ("pyproject.toml",) if is_package else _PROJECT_FILES
    return any(posixpath.join(folder, each) in codebase.contents for each in names)
