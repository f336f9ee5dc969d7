"""Tells which release of a library a project is held to, by its lock file or its requirements."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from evalgap.files import Contents, Unreadable
from evalgap.frameworks.kit.testing import Releases
from evalgap.index.codebase import Codebase, folders_above

Version = tuple[int, ...]
_LOCKS: Final = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_REQUIREMENTS: Final = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|Pipfile|(.*requirements|constraints).*\.(txt|in)"
)
_CLAUSE: Final = re.compile(r"(?<![>!=<~])(===?|~=|<=?|\^|~)\s*(\d{1,9}(?:\.\d{1,9})*)")
_ANY: Final = sys.maxsize


def is_held_to(codebase: Codebase, path: str, releases: Releases) -> bool:
    """Whether the newest release that the file's project allows is among these, and the project uses it."""
    for folder in folders_above(path):
        if newest := _newest(codebase.contents, folder, releases.distribution):
            return releases.since <= newest < releases.before and _imports(codebase, path, releases.module)
    return False


def _imports(codebase: Codebase, path: str, module: str) -> bool:
    """Whether the file does, or one of the repository's that it imports."""
    imports = codebase.file(path).imports
    near = {codebase.resolve(each.module, path, each.level) for each in imports}
    imports = [
        *imports,
        *(each for file in near if file and file in codebase for each in codebase.file(file).imports),
    ]
    return any(each.module.partition(".")[0] == module for each in imports)


def _newest(contents: Contents, folder: str, distribution: str) -> Version | None:
    name = re.sub(r"[-_.]", "[-_.]", distribution)
    locked = re.compile(
        rf'(?:name = "{name}"\s+version = |"{name}": {{[^}}]*?"version": )"=*(\d[\d.]{{0,30}})'
    )
    required = re.compile(
        rf"""(?im)^(?:[^#\n]*["']|\s*){name}(?![\w.-])(?:\[[^\]\n]*\])?(?:\s*=\s*(?:{{[^}}\n]*?version\s*=\s*)?["'])?([^"'#;\n]*)"""
    )
    for text in _texts(contents, [posixpath.join(folder, each) for each in _LOCKS]):
        if found := locked.search(text):
            return _version(found[1])
    paths = [
        each
        for each in contents.linkable
        if posixpath.dirname(each) == folder and _REQUIREMENTS.fullmatch(posixpath.basename(each))
    ]
    wishes = [each for text in _texts(contents, paths) for each in required.findall(text)]
    # Poetry takes a bare version to be exact.
    clauses = [
        each for wish in wishes for each in _CLAUSE.findall(f"=={wish}" if wish[:1].isdigit() else wish)
    ]
    return min(
        (_ceiling(sign, _version(each)) for sign, each in clauses), default=(_ANY,) if wishes else None
    )


def _texts(contents: Contents, paths: list[str]) -> Iterator[str]:
    for path in paths:
        with suppress(Unreadable):
            yield contents.text(path)


def _version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)))


def _ceiling(sign: str, version: Version) -> Version:
    """The newest version that one clause allows."""
    places = [at for at, each in enumerate(version) if each] or [0]
    if sign == "<":
        return (*version[: places[-1]], version[places[-1]] - 1, _ANY)
    kept = {"~=": -1, "~": 2, "^": places[0] + 1}.get(sign, len(version))
    return (*version[:kept], _ANY)
