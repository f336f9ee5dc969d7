"""Which files git tracks, read from its index as data (see `gitformat-index`).

Git is not asked: many CI images lack it, and it refuses a checkout that another user owns.
"""

import errno
import os
import re
import struct
from functools import lru_cache
from pathlib import Path

_STAT_SIZE = 40
_HAS_MORE_FLAGS = 0x4000
_SHA256 = re.compile(rb"(?im)^\s*objectformat\s*=\s*sha256")


def find_index(folder: Path) -> tuple[Path, Path] | None:
    """The top of the work tree that holds a folder, and its index file, which need not exist."""
    for top in (folder, *folder.parents):
        if os.path.isdir(top / ".git"):
            return top, top / ".git" / "index"
        if pointer := _bytes_of(top / ".git"):  # A linked work tree, or a submodule.
            return top, top / os.fsdecode(pointer.removeprefix(b"gitdir:").strip()) / "index"
    return None


def tracked_in(root: Path, folder: str) -> frozenset[str]:
    """The tracked files in a folder and the folders that hold them, relative to the root. Raises OSError."""
    place = (root / folder).resolve()
    top, index = find_index(place) or (place, None)
    if index is None or not os.path.isfile(index):
        return frozenset()
    status = index.stat()
    below = "".join(f"{name}/" for name in place.relative_to(top).parts)
    return _tracked(index, (status.st_mtime_ns, status.st_size, status.st_ino), below, folder)


@lru_cache(maxsize=64)
def _tracked(index: Path, _stamp: object, below: str, folder: str) -> frozenset[str]:
    common = index.parent / os.fsdecode(_bytes_of(index.parent / "commondir").strip())
    try:
        names = _names(index, hash_size=32 if _SHA256.search(_bytes_of(common / "config")) else 20)
    except (ValueError, IndexError, struct.error):
        raise OSError(errno.EINVAL, "its index is damaged, or of an unknown version") from None
    prefix, found = f"{folder}/" if folder else "", set[str]()
    for name in map(os.fsdecode, names):
        path = prefix + name[len(below) :] if name.startswith(below) else ""
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return frozenset(found)


def _names(index: Path, hash_size: int, is_shared: bool = False) -> list[bytes]:
    data = _bytes_of(index)
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    names, name, entry = [], b"", 12
    for _ in range(count):
        flags = entry + _STAT_SIZE + hash_size
        start = flags + (4 if data[flags] << 8 & _HAS_MORE_FLAGS else 2)
        if version == 4:  # A name is the one before it with another ending, and has no padding.
            dropped, start = _varint(data, start)
            end = data.index(0, start)
            name, entry = name[: len(name) - dropped] + data[start:end], end + 1
        else:
            end = data.index(0, start)
            name, entry = data[start:end], end + 8 - (end - entry) % 8
        names.append(name)
    while entry < len(data) - hash_size:
        extension, size = struct.unpack_from(">4sI", data, entry)
        shared = data[entry + 8 : entry + 8 + hash_size]
        if extension == b"link" and any(shared) and not is_shared:  # A split index.
            names += _names(index.with_name(f"sharedindex.{shared.hex()}"), hash_size, is_shared=True)
        entry += 8 + size
    return names


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A number of variable width, and where it ends."""
    value = -1
    for end in range(start, start + 8):
        value = (value + 1) << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError


def _bytes_of(file: Path) -> bytes:
    return file.read_bytes() if os.path.isfile(file) else b""
