"""Finds the files that differ from a revision, in scope or not, and tells what kind each is."""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from evalgap.changes.revision import LINK, SUBMODULE, Revision
from evalgap.files import CONFIG_FILES, Contents, Disk, Source
from evalgap.files.git import ask_git

_SETTINGS: Final = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*\.lock|pylock[^/]*\.toml|package(-lock)?\.json"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in)|environment\.ya?ml"
    r"|\.?pytest\.(ini|toml)|tox\.ini|(uv|pixi|poetry)\.toml|noxfile\.py|sitecustomize\.py|\.python-version"
    rf"|\.env[^/]*|[^/]*\.env|Dockerfile[^/]*|{'|'.join(map(re.escape, CONFIG_FILES))})$"
)
_REQUIREMENT: Final = re.compile(rb"\s*(--?\w|\.|[\w.-]+\s*($|[\[<>=!~;@#+]|:/))")
_STATE: Final = re.compile(r"(^|/)\.(evalgap|agentguard)/")
_LFS_POINTER: Final = b"version https://git-lfs"


def is_setting(path: str) -> bool:
    """Whether it says what is installed, or how the tests are run."""
    return bool(_SETTINGS.search(path))


def changed_files(revision: Revision, contents: Contents) -> set[str]:
    """With those that are new and not yet added to git. Call it inside `with revision`."""
    disk = contents.source
    paths = {*revision.tracked(""), *disk.tracked(""), *contents.linkable}
    return {path for path in paths if not _STATE.search(path) and _differs(path, revision, disk)}


def changed_outside(revision: Revision) -> list[str]:
    """The settings and Python files that differ in the rest of the git repository, as paths from the root."""
    below = os.fsdecode(ask_git(revision.root, "rev-parse", "--show-prefix")[0] or b"").removesuffix("\n")
    if not below:
        return []
    disk = Disk(revision.root.resolve().parents[below.count("/") - 1])
    with Revision(disk.root, revision.commit) as whole:
        paths = (each for each in {*whole.tracked(""), *disk.tracked("")} if not each.startswith(below))
        found = [
            each
            for each in paths
            if (is_setting(each) or each.endswith(".py")) and _differs(each, whole, disk)
        ]
    return sorted(posixpath.relpath(f"/{each}", f"/{below}") for each in found)


def changed_links(revision: Revision) -> Iterator[str]:
    """Links and submodules have no text to compare, so git's index tells."""
    options = ("--cached", "--relative", "--no-renames", "-z")
    fields = (ask_git(revision.root, "diff-index", *options, revision.commit)[0] or b"").split(b"\0")
    for facts, name in zip(fields[::2], fields[1::2], strict=False):
        if not {LINK, SUBMODULE}.isdisjoint(facts.lstrip(b":").split()):
            yield os.fsdecode(name)


def _differs(path: str, revision: Revision, disk: Source) -> bool:
    if not (revision.stamp(path) and disk.stamp(path)):
        return bool(revision.stamp(path) or disk.stamp(path))
    try:
        old = revision.read(path)
        if old.startswith(_LFS_POINTER):
            with (disk.root / path).open("rb") as file:  # It may be too large to read whole.
                if hashlib.file_digest(file, "sha256").hexdigest().encode() in old:
                    return False
        new = disk.read(path)
    except OSError:
        return True
    return old != new and _meaning(path, old) != _meaning(path, new)


def _meaning(path: str, data: bytes) -> object:
    """The same whatever the line endings, and for settings whatever the comments and layout."""
    data = data.replace(b"\r\n", b"\n")
    with suppress(ValueError, RecursionError):
        if path.endswith(".toml"):
            return repr(tomllib.loads(data.decode()))
        if path.endswith(".json"):
            return repr(json.loads(data))
    if is_setting(path) and not path.endswith((".py", ".yml", ".yaml")):
        lines = [line.rstrip() for line in data.splitlines() if line.strip()[:1] not in (b"", b"#")]
        # A prompt may have such a name too, and there `#` starts a heading.
        if not path.endswith((".txt", ".in")) or all(map(_REQUIREMENT.match, lines)):
            return lines
    return data
