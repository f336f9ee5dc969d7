"""Walks a source within a scope, and keeps the result true one folder at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from evalgap.files.globs import GitIgnore
from evalgap.files.installed import installed_in
from evalgap.files.scope import (
    Exclusion,
    FileScope,
    is_build_output,
    is_virtualenv,
    rules_its_folder,
    unless_tracked,
)
from evalgap.files.source import Source
from evalgap.model import Problem

_GITIGNORE = ".gitignore"
_parse_gitignore = lru_cache(maxsize=256)(GitIgnore)


@dataclass(slots=True)
class Folder:
    entries: Mapping[str, bool]
    """Whether each name in it is a folder."""
    ignores: tuple[GitIgnore, ...] = ()
    installed: frozenset[str] = frozenset()
    tracked: frozenset[str] = frozenset()
    only_tracked: Exclusion | None = None
    """Why all else is left out, in a folder that is entered only for what git tracks in it."""
    exclusion: Exclusion | None = None
    """Set where what the folder holds shows that it is no source."""
    problem: Problem | None = None
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    excluded: dict[str, Exclusion] = field(default_factory=dict)

    @property
    def rules(self) -> object:
        """What it hands down to the folders below, and no file of its own announces."""
        return self.installed, self.tracked, self.only_tracked


class Listing:
    def __init__(self, source: Source, scope: FileScope) -> None:
        self.source = source
        self.scope = scope
        self.folders: dict[str, Folder] = {}
        self.files: set[str] = set()
        """Every file that is not excluded, whatever `include` says."""

    def update(self, paths: Iterable[str]) -> set[str]:
        """Looks again at files, or whole folders. Returns the files that this may have touched."""
        touched = set(paths)
        starts: dict[str, bool] = {}
        for path in touched:
            folder = path
            while folder and folder not in self.folders:
                folder = _parent(folder)
            whole = folder == path or rules_its_folder(path.removeprefix(folder).lstrip("/"))
            starts[folder] = whole or starts.get(folder, False)
            # Only its parent can tell that a folder has gone, or has become a link.
            while folder:
                folder = _parent(folder)
                starts.setdefault(folder, False)
        for folder in sorted(starts):
            if not folder or folder in self.folders:
                touched |= self._walk(folder, starts[folder])
        return touched

    def admits(self, path: str, is_folder: bool = False) -> bool:
        """Whether no exclusion applies to a path, which need not exist.

        Reads only the folders on the way that have not been listed.
        """
        names = path.split("/")
        if any(name in ("", ".", "..") for name in names):
            return False
        folder = self.folders.get("") or self._read("", None)
        walked = ""
        for name in names if is_folder else names[:-1]:
            walked = _join(walked, name)
            if self._exclusion(folder, walked, True):
                return False
            folder = self.folders.get(walked) or self._read(walked, folder)
            if folder.exclusion:
                return False
        return is_folder or not self._exclusion(folder, path, False)

    def _walk(self, start: str, whole: bool) -> set[str]:
        """Lists a folder, then every folder below it if `whole`, or else only the new ones."""
        touched: set[str] = set()
        pending = [start]
        while pending:
            path = pending.pop()
            old = self.folders.get(path) or Folder({})
            new = self.folders[path] = self._read(path, self.folders[_parent(path)] if path else None)
            whole |= bool(old.entries) and new.rules != old.rules
            if not new.exclusion:
                self._sort_entries(path, new)
            self.files -= old.files
            self.files |= new.files
            touched |= old.files | new.files if whole else old.files ^ new.files
            for gone in old.folders - new.folders:
                touched |= self._drop(gone)
            pending += new.folders if whole else new.folders - old.folders
        return touched

    def _drop(self, start: str) -> set[str]:
        dropped: set[str] = set()
        pending = [start]
        while pending:
            folder = self.folders.pop(pending.pop())
            dropped |= folder.files
            pending += folder.folders
        self.files -= dropped
        return dropped

    def _read(self, path: str, parent: Folder | None) -> Folder:
        folder = Folder({}, parent.ignores if parent else ())
        try:
            if parent is None or parent.entries.get(path.rpartition("/")[2]):
                folder.entries = dict(self.source.entries(path))
        except OSError as error:
            folder.problem = Problem(path or ".", 1, f"Cannot list this folder: {error.strerror or error}")
        if parent:
            _inherit(folder, path, parent)
        if parent and path in parent.installed:
            folder.installed = parent.installed
            if all(f"{path}/{name}" in parent.installed for name in folder.entries.keys() - {"__pycache__"}):
                folder.exclusion = Exclusion.INSTALLED
        if folder.exclusion:
            return folder
        folder.installed = folder.installed or installed_in(self.source, path, folder.entries)
        if parent is None or ".git" in folder.entries:
            try:
                folder.tracked = self.source.tracked(path)
            except OSError as error:
                message = f"Cannot tell which files git tracks: {error.strerror or error}"
                folder.problem = folder.problem or Problem(_join(path, ".git"), 1, message)
        if folder.entries.get(_GITIGNORE) is False:
            file = _join(path, _GITIGNORE)
            try:
                text = self.source.read(file).decode("utf-8-sig", "surrogateescape")
                folder.ignores = (_parse_gitignore(path, text), *folder.ignores)
            except OSError as error:
                folder.problem = Problem(file, 1, f"Cannot read this file: {error.strerror or error}")
        return folder

    def _exclusion(self, parent: Folder, path: str, is_folder: bool) -> Exclusion | None:
        if not is_folder and path in parent.installed:
            return Exclusion.INSTALLED
        exclusion = self.scope.by_name(path, is_folder)
        if exclusion or path in parent.tracked:
            return exclusion
        return parent.only_tracked or unless_tracked(path, is_folder, parent.ignores)

    def _sort_entries(self, path: str, folder: Folder) -> None:
        for name, is_folder in folder.entries.items():
            entry = _join(path, name)
            if exclusion := self._exclusion(folder, entry, is_folder):
                folder.excluded[f"{entry}/" if is_folder else entry] = exclusion
            else:
                (folder.folders if is_folder else folder.files).add(entry)


def _inherit(folder: Folder, path: str, parent: Folder) -> None:
    """Notes how much of a folder below the root is source: all, what git tracks, or nothing."""
    folder.tracked = parent.tracked
    folder.only_tracked = parent.only_tracked or unless_tracked(path, True, parent.ignores)
    if is_virtualenv(folder.entries):
        folder.exclusion = Exclusion.VIRTUALENV
    elif is_build_output(path, folder.entries, parent.entries):
        folder.only_tracked = Exclusion.BUILD_OUTPUT
        folder.exclusion = None if path in parent.tracked else Exclusion.BUILD_OUTPUT


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
