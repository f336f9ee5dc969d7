"""Finds the root that a path belongs to. Every front end goes through here."""

import os
from pathlib import Path

from evalgap.files.config import CONFIG_FILES, PYPROJECT, load_config, read_settings
from evalgap.files.listing import Listing
from evalgap.files.scope import FileScope
from evalgap.files.source import Disk
from evalgap.model import EvalgapError

STATE_FOLDER = ".evalgap"


def find_root(path: Path) -> Path:
    """The nearest folder with a config or our state, else the git root, else the outermost project."""
    if not os.path.exists(path):
        raise EvalgapError(f"{path}: no such file or folder")
    path = path.resolve()
    start = path if path.is_dir() else path.parent
    root = start
    for folder in (start, *start.parents):
        if os.path.lexists(folder / ".git") or _is_configured(folder):
            root = folder
            break
        if os.path.isfile(folder / PYPROJECT):
            root = folder
    return start if root != start and _excludes(root, start) else root


def _is_configured(folder: Path) -> bool:
    if os.path.isdir(folder / STATE_FOLDER):
        return True
    try:
        return any(read_settings(Disk(folder), name) is not None for name in CONFIG_FILES)
    except EvalgapError:
        return True  # Reading this root reports the fault.


def _excludes(root: Path, folder: Path) -> bool:
    disk = Disk(root)
    try:
        scope = FileScope(load_config(disk))
    except EvalgapError:
        return False
    return not Listing(disk, scope).admits(folder.relative_to(root).as_posix(), is_folder=True)
