"""The text of the files in scope, with open buffers over the source."""

import hashlib
import io
import tokenize
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from evalgap.files.config import CONFIG_FILES, Config, load_config
from evalgap.files.listing import Listing
from evalgap.files.notebooks import NOTEBOOK, code_of
from evalgap.files.scope import Exclusion, FileScope
from evalgap.files.source import Source, check_size
from evalgap.model import EvalgapError, Problem


class Unreadable(Exception):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class Contents:
    """Reads nothing until it is asked. Any question may raise EvalgapError for a bad config or root."""

    def __init__(self, source: Source, exclude: Sequence[str] = ()) -> None:
        self.source = source
        self._exclude = tuple(exclude)
        self._listing = Listing(source, FileScope(Config()))
        self._stale = {""}
        self._stamps: dict[str, object] = {}
        self._saved: dict[str, str] = {}
        self._buffers: dict[str, str] = {}
        self._digests: dict[str, tuple[str, bytes]] = {}
        """Each with the text that it is of."""
        self._present: dict[str, bool] = {}
        """Each file or buffer that is not excluded, and whether `include` keeps it."""
        self._paths: tuple[str, ...] | None = None
        self._linkable: list[str] | None = None
        self._changes: set[str] = set()
        self.set_aside: dict[str, Problem] = {}
        """Files that count as unreadable until they change, and why."""

    def __getstate__(self) -> dict[str, object]:
        """Another process reads saved text sooner than it could be sent."""
        return self.__dict__ | {"_saved": {}, "_digests": {}}

    @property
    def scope(self) -> FileScope:
        return self._current().scope

    @property
    def config(self) -> Config:
        return self.scope.config

    @property
    def paths(self) -> tuple[str, ...]:
        """Sorted. The same object for as long as no file appears or goes."""
        self._current()
        if self._paths is None:
            self._paths = tuple(sorted(path for path, included in self._present.items() if included))
        return self._paths

    def __contains__(self, path: object) -> bool:
        self._current()
        return isinstance(path, str) and self._present.get(path, False)

    def can_link(self, path: str) -> bool:
        """Whether `text` serves a file that code in scope refers to: `include` does not hide those."""
        self._current()
        return path in self._present

    @property
    def linkable(self) -> Sequence[str]:
        """Every path for which `can_link` holds, sorted."""
        self._current()
        if self._linkable is None:
            self._linkable = sorted(self._present)
        return self._linkable

    def in_scope(self, path: str) -> bool:
        """Whether a file would be among `paths` if it existed."""
        return self._current().admits(path) and self.scope.includes(path)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """What kept folders from being listed."""
        return tuple(sorted(folder.problem for folder in self._current().folders.values() if folder.problem))

    @property
    def excluded(self) -> dict[str, Exclusion]:
        """The excluded paths that were met, sorted. A folder's ends in a slash, and nothing in it was met."""
        found: dict[str, Exclusion] = {}
        for path, folder in self._current().folders.items():
            found |= {f"{path}/": folder.exclusion} if folder.exclusion else folder.excluded
        return dict(sorted(found.items()))

    @property
    def skipped_counts(self) -> dict[str, int]:
        counts = Counter(excluded=len(self.excluded), unreadable=len(self.problems))
        counts["not_included"] = len(self._present) - len(self.paths)
        return dict(+counts)

    def text(self, path: str) -> str:
        """Decoded, without a byte order mark, and with newlines as saved. Of a notebook, its code."""
        if not self.can_link(path):
            raise Unreadable(Problem(path, 1, "This file does not exist, or is excluded"))
        if path in self.set_aside:
            raise Unreadable(self.set_aside[path])
        if path in self._buffers:
            return self._buffers[path]
        if path not in self._saved:
            self._saved[path] = read_text(self.source, path)
        return self._saved[path]

    def digest(self, path: str) -> bytes:
        """Of its `text`."""
        text, known = self.text(path), self._digests.get(path)
        if known is None or known[0] is not text:
            known = self._digests[path] = text, hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        return known[1]

    def text_if_read(self, path: str) -> str | None:
        return self._buffers.get(path, self._saved.get(path))

    def stamp(self, path: str) -> object:
        """The source's stamp when it was last looked at. For unsaved text, one that equals no other."""
        return object() if path in self._buffers else self._stamps.get(path)

    def head(self, path: str, size: int) -> str:
        """The text of its first `size` bytes, whatever the encoding: enough to tell what it holds."""
        if (text := self.text_if_read(path)) is not None:
            return text[:size].encode(errors="replace")[:size].decode(errors="ignore")
        try:
            return self.source.read(path, size)[:size].decode("utf-8-sig", "ignore").replace("\0", "")
        except OSError:
            return ""

    def set_buffer(self, path: str, text: str | None) -> None:
        """Puts unsaved text over a file, or drops it. The config and `.gitignore` count only as saved."""
        if path.endswith(NOTEBOOK):
            return
        before = self._buffers.pop(path, None)
        if text is not None:
            text = self._buffers[path] = text.removeprefix("\ufeff")
        if text == before:
            return
        if self._listing.folders and (before is None or text is None):
            self._settle(path)
            saved = self._saved_text(path)
            before, text = (saved, text) if before is None else (before, saved)
        if text != before and path in self._present:
            self._changes.add(path)

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Has the source looked at again before the next answer: all of it, or some files and folders."""
        self._stale.update([""] if paths is None else ("" if p == "." else p.strip("/") for p in paths))

    @property
    def has_changes(self) -> bool:
        """Whether any have not been taken, or a file that was read has been written to since."""
        is_written = (self.source.stamp(path) != self._stamps.get(path) for path in self._saved)
        return bool(self._changes or self._stale) or any(is_written)

    def take_changes(self) -> set[str]:
        """The files, linkable ones too, whose text changed, appeared or went. At first that is all."""
        self._current()
        changes, self._changes = self._changes, set()
        self.set_aside = {path: why for path, why in self.set_aside.items() if path not in changes}
        return changes

    def _current(self) -> Listing:
        if self._stale:
            self._catch_up()
        return self._listing

    def _catch_up(self) -> None:
        listing = self._listing
        if not self._stale.isdisjoint(("", *CONFIG_FILES)):
            config = load_config(self.source)
            if not listing.folders or config != listing.scope.config:
                listing.scope = FileScope(config, self._exclude)
                self._stale.add("")
        touched = listing.update(self._stale)
        if (problem := listing.folders[""].problem) and problem.path == ".":
            self._stale.update(touched, [""])
            raise EvalgapError(f"{self.source.root}: {problem.message}")
        for path in touched:
            self._restamp(path, named=path in self._stale)
        for path in touched.union(self._buffers):
            self._settle(path)
        self._stale.clear()

    def _restamp(self, path: str, named: bool) -> None:
        before = self._stamps.pop(path, None)
        self._digests.pop(path, None)
        if path not in self._listing.files:
            self._saved.pop(path, None)
            return
        stamp = self._stamps[path] = self.source.stamp(path)
        # Two quick writes can leave the same stamp, so a file that the caller names is always compared.
        if stamp == before and not named:
            return
        saved = self._saved.pop(path, None)
        shown = path in self._present and path not in self._buffers
        if shown and (saved is None or saved != self._saved_text(path)):
            self._changes.add(path)

    def _settle(self, path: str) -> None:
        """Notes whether a path is present and included."""
        listing = self._listing
        before = self._present.pop(path, None)
        if path in listing.files or (path in self._buffers and listing.admits(path)):
            self._present[path] = listing.scope.includes(path)
        if self._present.get(path) != before:
            self._changes.add(path)
            self._paths = self._linkable = None

    def _saved_text(self, path: str) -> str | None:
        if path in self._listing.files and path not in self._saved:
            with suppress(Unreadable):
                self._saved[path] = read_text(self.source, path)
        return self._saved.get(path)


def read_text(source: Source, path: str) -> str:
    try:
        data = source.read(path)
        check_size(path, len(data))
    except OSError as error:
        raise Unreadable(Problem(path, 1, f"Cannot read this file: {error.strerror or error}")) from None
    try:
        if path.endswith(NOTEBOOK):
            return code_of(path, data)
        encoding = "utf-8-sig"
        if path.endswith((".py", ".pyi")):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(Problem(path, line, f"This file is not {error.encoding.upper()} text")) from None
    except (SyntaxError, LookupError, ValueError, RecursionError) as error:
        raise Unreadable(Problem(path, 1, f"Cannot decode this file: {error}")) from None
