"""The editor's URIs, and the real paths that the server knows files by.

A real path is absolute and POSIX, with links resolved, so that each file has one spelling.
"""

import os
from pathlib import Path

from pygls.uris import to_fs_path


def local_path(uri: str) -> Path | None:
    """None for what is not on disk, such as an untitled buffer or a notebook cell."""
    path = to_fs_path(uri)
    return Path(path) if path and "\0" not in path and os.path.isabs(path) else None


def real_path(path: Path) -> str:
    return Path(os.path.realpath(path)).as_posix()


def join(folder: str, path: str) -> str:
    return f"{folder.rstrip('/')}/{path}"


def within(folder: str, path: str) -> str | None:
    """The path relative to the folder, or None if it lies outside."""
    if path == folder:
        return ""
    prefix = join(folder, "")
    return path.removeprefix(prefix) if path.startswith(prefix) else None
