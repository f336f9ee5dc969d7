"""Finds a file's imports in its text, without parsing it."""

from __future__ import annotations

import re
from typing import Final, NamedTuple

_FROM_IMPORT: Final = re.compile(r"from +(\.*)([\w.]*) +import *(\([^)]*\)|(?:[^\n\\;#]+|\\\r?\n)*)")
_PLAIN_IMPORT: Final = re.compile(r"\n[ \t]*import +([\w., ]+)")
_IMPORTED_NAME: Final = re.compile(r"#.*|([\w.*]+)(?:\s+as\s+(\w+))?")
_FOR_TYPES: Final = re.compile(r"^if (?:\w+\.)?TYPE_CHECKING:.*\n(?:[ \t\r].*\n|\n)*+(?!el)", re.MULTILINE)
_IMPORTS_LATE: Final = re.compile(r"def __getattr__\(\w+[:)]|import_module|__import__|[lL]azy\w*[.(]")
_NAMESPACES: Final = ("google", "livekit")
"""Below these, each name is a library of its own, which may have a model where its neighbours have none."""


class Import(NamedTuple):
    module: str
    level: int
    name: str | None
    alias: str

    @property
    def package(self) -> str:
        return package_of(f"{self.module}.{self.name}" if self.name else self.module)


def package_of(dotted: str) -> str:
    """The import name of the library that a name belongs to."""
    parts = dotted.split(".", 2)
    return ".".join(parts[:2]) if parts[0] in _NAMESPACES else parts[0]


def imports_in(text: str) -> list[Import]:
    """Every import at any depth. It may hold some that are only in a string."""
    found = [
        Import(module, len(dots), name, alias or name)
        for dots, module, names in _FROM_IMPORT.findall(text)
        for name, alias in _IMPORTED_NAME.findall(names)
        if name
    ]
    return found + [
        Import(module, 0, None, alias or module.rpartition(".")[2])
        for names in _PLAIN_IMPORT.findall(f"\n{text}")
        for module, alias in _IMPORTED_NAME.findall(names)
    ]


def names_for_types(text: str) -> frozenset[str]:
    """What is imported only for type checkers. Code that imports by text may bind such names after all."""
    if "TYPE_CHECKING" not in text or _IMPORTS_LATE.search(text):
        return frozenset()
    declared = {each.alias for block in _FOR_TYPES.findall(text) for each in imports_in(block)}
    return frozenset(declared - {each.alias for each in imports_in(_FOR_TYPES.sub("", text))})
