"""Reads the commands that a project installs, from its `pyproject.toml` files."""

from __future__ import annotations

import tomllib
from contextlib import suppress
from typing import Any, Final, NamedTuple

from evalgap.files import Contents, Unreadable

PROJECT_FILE: Final = "pyproject.toml"
_TABLES: Final = (("project", "scripts"), ("tool", "poetry", "scripts"))


class ConsoleScript(NamedTuple):
    project_file: str
    module: str
    function: str
    """Its dotted name in the module."""


def console_scripts_in(contents: Contents) -> dict[str, ConsoleScript]:
    """By the command's name. A file that cannot be read declares none."""
    found = {}
    for path in sorted(each for each in contents.linkable if each.endswith(PROJECT_FILE)):
        with suppress(Unreadable, ValueError, RecursionError):
            text = contents.text(path)
            for keys in _TABLES if "scripts" in text else ():
                table: Any = tomllib.loads(text)
                for key in keys:
                    table = table.get(key) if isinstance(table, dict) else None
                for name, target in table.items() if isinstance(table, dict) else ():
                    module, _, function = str(target).partition("[")[0].partition(":")
                    found[name] = ConsoleScript(path, module.strip(), function.strip())
    return found
