"""Keeps an analysis between runs, in the user's cache folder, with a record of the files that it rests on.

An entry that is damaged, outdated or being replaced costs time and nothing else.
"""

from __future__ import annotations

import copyreg
import hashlib
import io
import os
import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Final, NamedTuple

from evalgap.files import Contents, Disk, Unreadable
from evalgap.model import Analysis
from evalgap.review.folder import RunsStamp, replace_file
from evalgap.runtime import made_to_last

MAX_BYTES: Final = 512 << 20
"""For all repositories together. The entries that were used longest ago go first."""
WORTH_STORING: Final = 4
"""Stored stages are replaced once catching up takes this many times as long as loading them did."""
_SUFFIX: Final = ".evalgap"
_CHECKSUM_BYTES: Final = 4

Reducers = Mapping[type, Callable[[Any], Any]]


class Entry(NamedTuple):
    changed: set[str]
    """The files that differ from those that it was stored for."""
    load: Callable[[], Any]


class Cache:
    def __init__(self, folder: Path, *, is_read_only: bool = False) -> None:
        self._folder = folder / "scans"
        self.is_read_only = is_read_only

    @staticmethod
    def for_root(root: Path, *, is_read_only: bool = False) -> Cache | None:
        """None if it is turned off, or would lie in the repository, which is not trusted to supply one."""
        if os.environ.get("EVALGAP_NO_CACHE"):
            return None
        if not (folder := os.environ.get("EVALGAP_CACHE_DIR")):
            from platformdirs import user_cache_dir

            folder = user_cache_dir("evalgap", appauthor=False)
        paths = (Path(os.path.abspath(folder)), Path(folder).resolve())
        is_inside = any(each.is_relative_to(top) for each in paths for top in (root, root.resolve()))
        return None if is_inside else Cache(paths[1], is_read_only=is_read_only)

    def find(self, key: object, contents: Contents) -> Entry | None:
        path = self._path(key)
        try:
            with path.open("rb") as file:
                is_own = sys.platform == "win32" or os.fstat(file.fileno()).st_uid == os.getuid()
                checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            if not is_own or checksum != _checksum(data):
                return None
            if not self.is_read_only:
                path.touch()
        except OSError:
            return None
        stream = io.BytesIO(data)
        stored: dict[str, object] = pickle.load(stream)
        changed = stored.keys() ^ set(contents.linkable)
        changed.update(path for path, was in stored.items() if not _is_as_before(contents, path, was))
        return Entry(changed, partial(made_to_last, _Unpickler(stream, contents).load))

    def store(self, key: object, contents: Contents, value: object, reducers: Reducers | None = None) -> None:
        """`reducers` are pickle's, for the parts of the value that are not to be stored as they are."""
        if self.is_read_only:
            return
        stream = io.BytesIO()
        pickle.dump({path: _mark(contents, path) for path in contents.linkable}, stream)
        pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {
            **copyreg.dispatch_table,
            Contents: lambda _: (_present_contents, ()),
            **(reducers or {}),
        }
        with suppress(OSError, RecursionError):
            pickler.dump(value)
            data = stream.getvalue()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            replace_file(self._path(key), _checksum(data) + data)
            self._evict()

    def _path(self, key: object) -> Path:
        return self._folder / f"{_digest((key, sys.version, _build()))}{_SUFFIX}"

    def _evict(self) -> None:
        entries = [(path.stat(), path) for path in self._folder.glob(f"*{_SUFFIX}*")]
        room = MAX_BYTES
        for status, path in sorted(entries, key=lambda each: each[0].st_mtime_ns, reverse=True):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)


class StoredWork:
    """One workspace's two entries, its result and its stages, and when each is worth storing."""

    def __init__(self, cache: Cache, contents: Contents, key: object) -> None:
        self._cache, self._contents, self._key = cache, contents, key
        self._result: Analysis | None = None
        """The one that the cache is known to hold."""
        self._basis: object = None
        """What the last analysis rests on, besides the files' text."""
        self._seconds_to_spare = 0.0
        """How much more work it takes to make the stages worth storing."""

    def result(self) -> Analysis | None:
        """The one that was stored for just these files."""
        if not (entry := self._cache.find((self._key, "result"), self._contents)) or entry.changed:
            return None
        basis, analysis = entry.load()
        self._result = analysis if basis == self._present_basis() else None
        return self._result

    def stages(self) -> tuple[Any, set[str]] | None:
        """With the files that have changed since."""
        start = time.process_time()
        if not (entry := self._cache.find((self._key, "stages"), self._contents)):
            return None
        stages = entry.load()
        self._seconds_to_spare = WORTH_STORING * (time.process_time() - start)
        return stages, entry.changed

    @contextmanager
    def analysing(self) -> Iterator[None]:
        """Notes what an analysis rests on, and how much work it is."""
        start, self._basis = time.process_time(), self._present_basis()
        yield
        self._seconds_to_spare -= time.process_time() - start

    def store_result(self, analysis: Analysis) -> None:
        if analysis is not self._result:
            self._cache.store((self._key, "result"), self._contents, (self._basis, analysis))
            self._result = analysis

    def store_stages(self, stages: object, reducers: Reducers) -> None:
        if self._seconds_to_spare <= 0:
            start = time.process_time()
            self._cache.store((self._key, "stages"), self._contents, stages, reducers)
            self._seconds_to_spare = time.process_time() - start

    def _present_basis(self) -> object:
        contents = self._contents
        return contents.config, contents.paths, contents.problems, RunsStamp.on(Disk(contents.source.root))


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, contents: Contents) -> None:
        super().__init__(stream)
        self._contents = contents

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda: self._contents) if found is _present_contents else found


def _present_contents() -> None:
    """Stands in a stored value for the files of whoever loads it."""


def _mark(contents: Contents, path: str) -> object:
    """The digest of a file that was read whole, which a new checkout keeps. For any other, its stamp."""
    return (contents.stamp(path),) if contents.text_if_read(path) is None else contents.digest(path)


def _is_as_before(contents: Contents, path: str, mark: object) -> bool:
    try:
        return mark == (contents.digest(path) if type(mark) is bytes else (contents.stamp(path),))
    except Unreadable:
        return False


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


@cache
def _build() -> str:
    """Tells one state of the engine's code from any other, also between releases."""
    return _digest(sorted(_sources(os.path.dirname(__file__))))


def _sources(folder: str) -> Iterator[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for each in entries:
            if each.name.endswith(".py"):
                yield each.name, each.stat().st_size, each.stat().st_mtime_ns
            elif each.name != "__pycache__" and each.is_dir():
                yield from _sources(each.path)
