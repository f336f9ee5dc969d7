"""Reads what a project's Ruff settings ask of a test file. With none, Ruff's defaults apply."""

from __future__ import annotations

import posixpath
import re
import sys
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Final

from evalgap.files import Contents, Unreadable
from evalgap.index.codebase import folders_above, paths_below

WIDTH: Final = 88
STANDARD, THIRD_PARTY, FIRST_PARTY, RELATIVE = range(1, 5)
"""The sections of imports, in order. `__future__` comes before them all."""
_FILES: Final = (".ruff.toml", "ruff.toml", "pyproject.toml")


@dataclass(frozen=True, slots=True)
class LintSettings:
    width: int = WIDTH
    quote: str = ""
    """Empty if it is not set."""
    rules: Mapping[str, bool] = field(default_factory=dict)
    """Whether the rules with each prefix apply."""
    isort: Mapping[str, Any] = field(default_factory=dict)
    is_own: Callable[[str], bool] = lambda package: False

    def checks(self, code: str) -> bool:
        """The longest prefix decides. `D` is no prefix of `DTZ001`."""
        family = code.rstrip("0123456789")
        prefixes = [code[:size] for size in range(len(code), len(family) - 1, -1)]
        return next((self.rules[each] for each in (*prefixes, "ALL") if each in self.rules), False)

    def section_of(self, module: str) -> int:
        package = module.partition(".")[0]
        if self.isort.get("no-sections") and package != "__future__":
            return FIRST_PARTY
        for key, section in (("known-first-party", FIRST_PARTY), ("known-third-party", THIRD_PARTY)):
            if any(fnmatchcase(name, each) for each in _words(self.isort, key) for name in (package, module)):
                return section
        if package in ("", "__future__"):
            return 0 if package else RELATIVE
        if package in sys.stdlib_module_names:
            return STANDARD
        return FIRST_PARTY if self.is_own(package) else THIRD_PARTY

    @property
    def required_imports(self) -> list[str]:
        lines = _words(self.isort, "required-imports")
        return [each for each in lines if re.fullmatch(r"from __future__ import \w+", each)]


def lint_settings(contents: Contents, path: str) -> LintSettings:
    folder, table = _nearest(contents, path)
    lint = table | _table(table, "lint")
    for_file = (
        code
        for key in ("per-file-ignores", "extend-per-file-ignores")
        for glob in _table(lint, key)
        if any(fnmatchcase(each, glob.replace("**/", "*")) for each in _spellings(path, folder))
        for code in _words(_table(lint, key), glob)
    )
    rules = dict.fromkeys(_words(lint, "select") + _words(lint, "extend-select"), True)
    rules |= dict.fromkeys(_words(lint, "ignore") + _words(lint, "extend-ignore"), False)
    for prefix in for_file:
        rules = {
            key: each for key, each in rules.items() if not re.fullmatch(rf"{re.escape(prefix)}\d*", key)
        }
        rules[prefix] = False
    roots = [
        posixpath.normpath(posixpath.join(folder, each)) for each in _words(table, "src") or (".", "src")
    ]

    def is_own(package: str) -> bool:
        places = [posixpath.normpath(posixpath.join(each, package)) for each in roots]
        return any(f"{each}.py" in contents or paths_below(each, contents.paths) for each in places)

    width = table.get("line-length")
    quote = {"single": "'", "double": '"'}.get(str(_table(table, "format").get("quote-style")), "")
    return LintSettings(width if type(width) is int else WIDTH, quote, rules, _table(lint, "isort"), is_own)


def _nearest(contents: Contents, path: str) -> tuple[str, dict[str, Any]]:
    """The settings and their folder, or else none and the project's folder."""
    projects = []
    for folder in folders_above(path):
        for name in _FILES:
            with suppress(Unreadable, ValueError, RecursionError):
                table = tomllib.loads(contents.text(posixpath.join(folder, name)))
                projects.append(folder)
                if "ruff" in name or (table := _table(_table(table, "tool"), "ruff")):
                    return folder, table
    return next(iter(projects), ""), {}


def _spellings(path: str, folder: str) -> tuple[str, str]:
    return posixpath.basename(path), path.removeprefix(f"{folder}/")


def _table(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    return inner if isinstance(inner := table.get(key), dict) else {}


def _words(table: Mapping[str, Any], key: str) -> list[str]:
    return [str(each) for each in listed] if isinstance(listed := table.get(key), list) else []
