"""The interface of a tree of files, and its implementation for the disk."""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from evalgap.files.tracked import tracked_in

MAX_PYTHON_MIB = 16
MAX_DATA_MIB = 256

_IO_REPARSE_TAG_MOUNT_POINT = 0xA0000003
# A file may have become a link or a pipe since it was listed.
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool


class Source(Protocol):
    """The disk, or a git revision. Paths are POSIX and relative to the root, which is ""."""

    @property
    def root(self) -> Path: ...

    def entries(self, folder: str) -> Iterable[FolderEntry]:
        """The files and folders directly inside, without links. Raises OSError."""

    def read(self, path: str, limit: int = -1) -> bytes:
        """With a limit, it may stop after that many bytes. Raises OSError."""

    def tracked(self, folder: str) -> frozenset[str]:
        """What git tracks in the root or in a nested repository, folders included. Raises OSError."""

    def stamp(self, path: str) -> object:
        """A value that changes when the content may have, or None if the file is absent."""


def check_size(path: str, size: int) -> None:
    limit = MAX_PYTHON_MIB if path.endswith(".py") else MAX_DATA_MIB
    if size > limit << 20:
        raise OSError(errno.EFBIG, f"it is larger than the limit of {limit} MiB")


class Disk:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self._prefix = os.path.join(self.root, "")

    def entries(self, folder: str) -> list[FolderEntry]:
        found = []
        with os.scandir(self._prefix + folder) as items:
            for item in items:
                if item.is_file(follow_symlinks=False):
                    found.append(FolderEntry(item.name, False))
                elif item.is_dir(follow_symlinks=False) and not _is_junction(item):
                    found.append(FolderEntry(item.name, True))
        return found

    def read(self, path: str, limit: int = -1) -> bytes:
        with open(self._prefix + path, "rb", opener=_open_plain_file) as file:
            check_size(path, os.fstat(file.fileno()).st_size if limit < 0 else limit)
            return file.read(limit)

    def tracked(self, folder: str) -> frozenset[str]:
        return tracked_in(self.root, folder)

    def stamp(self, path: str) -> object:
        try:
            status = os.lstat(self._prefix + path)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _open_plain_file(path: str, flags: int) -> int:
    return os.open(path, flags | _OPEN_FLAGS)


def _is_junction(item: os.DirEntry[str]) -> bool:
    if os.name != "nt":
        return False
    return getattr(item.stat(follow_symlinks=False), "st_reparse_tag", 0) == _IO_REPARSE_TAG_MOUNT_POINT
