"""A git revision as a `files.Source`, read from git's objects: no checkout, hook, filter or fetch."""

import errno
import os
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Self

from evalgap.files import CONFIG_FILES, Disk, FolderEntry
from evalgap.files.git import ask_git, start_git
from evalgap.files.source import check_size
from evalgap.model import EvalgapError

LINK, SUBMODULE = b"120000", b"160000"
"""Git's modes for them."""


class Revision:
    """The root as it was. Use it in a `with` block.

    Submodules come from the disk, so that only this repository's code is compared.
    """

    def __init__(self, root: Path, name: str) -> None:
        self._disk = Disk(root)
        self.root = self._disk.root
        self.commit = self._resolve(name)
        self._reader: tuple[int, subprocess.Popen[bytes]] | None = None
        self._blobs: dict[str, tuple[bytes, int]] = {}
        self._folders: dict[str, set[FolderEntry]] = defaultdict(set)
        self._submodules: tuple[str, ...] = ()
        self._borrowed: tuple[str, ...] = ()
        self._list(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reader:
            self._reader[1].kill()
            self._reader[1].communicate()
        self._reader = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_reader": None}

    def entries(self, folder: str) -> list[FolderEntry]:
        if f"{folder}/".startswith(self._submodules):
            return self._disk.entries(folder)
        return sorted(self._folders.get(folder, ()))

    def tracked(self, folder: str) -> frozenset[str]:
        return (
            self._disk.tracked(folder)
            if folder
            else frozenset((*self._blobs, *self._folders, *(path[:-1] for path in self._submodules)))
        )

    def stamp(self, path: str) -> object:
        return self._disk.stamp(path) if self._on_disk(path) else self._blobs.get(path)

    def read(self, path: str, limit: int = -1) -> bytes:
        if self._on_disk(path):
            return self._disk.read(path, limit)
        if path not in self._blobs:
            raise FileNotFoundError(errno.ENOENT, "it is not in this revision")
        blob, size = self._blobs[path]
        check_size(path, size)
        if self._reader is None or self._reader[0] != os.getpid():
            self._reader = os.getpid(), start_git(self.root, "cat-file", "--batch")
        git = self._reader[1]
        assert git.stdin and git.stdout
        git.stdin.write(blob + b"\n")
        git.stdin.flush()
        if not git.stdout.readline().startswith(blob + b" blob"):
            raise OSError(errno.EIO, "git cannot read it")
        return git.stdout.read(size + 1)[:size]

    def borrow_config(self) -> None:
        """Takes the config from the disk, for a revision whose own cannot be read."""
        self._borrowed = CONFIG_FILES
        self._folders[""] -= {FolderEntry(path, False) for path in CONFIG_FILES}
        self._folders[""] |= {FolderEntry(path, False) for path in CONFIG_FILES if self._disk.stamp(path)}

    def _on_disk(self, path: str) -> bool:
        return path in self._borrowed or path.startswith(self._submodules)

    def _resolve(self, name: str) -> str:
        found, complaint = ask_git(
            self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        )
        if found is not None and found.strip().isalnum():
            return found.decode().strip()
        shallow, _ = ask_git(self.root, "rev-parse", "--is-shallow-repository")
        if shallow is None:
            raise EvalgapError(f"--baseline needs a git repository at {self.root}. Git says: {complaint}")
        if shallow.strip() == b"true":
            raise EvalgapError(
                f"The revision {name!r} is not in this shallow clone. "
                "Run `git fetch --unshallow`, or set `fetch-depth: 0` for actions/checkout."
            )
        raise EvalgapError(f"{name!r} names no commit in this repository. Check its spelling, or fetch it.")

    def _list(self, name: str) -> None:
        listing, _ = ask_git(self.root, "ls-tree", "-r", "-z", "--long", self.commit)
        if listing is None or b" BAD\t" in listing:
            raise EvalgapError(
                f"This clone lacks some files of {name!r}, and none is fetched. Clone without --filter."
            )
        for row in listing.split(b"\0")[:-1]:
            facts, _, raw_path = row.partition(b"\t")
            mode, _, blob, size = facts.split()
            path = os.fsdecode(raw_path)
            if mode == SUBMODULE:
                if (self.root / path).is_dir() and (self.root / path).resolve() == self.root.resolve() / path:
                    self._submodules += (f"{path}/",)
                    self._add(path, is_folder=True)
            elif mode != LINK:
                self._blobs[path] = blob, int(size)
                self._add(path, is_folder=False)

    def _add(self, path: str, is_folder: bool) -> None:
        while path:
            folder, _, name = path.rpartition("/")
            known = folder in self._folders
            self._folders[folder].add(FolderEntry(name, is_folder))
            if known:
                return
            path, is_folder = folder, True
