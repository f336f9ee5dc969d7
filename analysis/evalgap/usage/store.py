"""`calls.db`: for each imported call, a hash of its id, what it was tied to, and its file and line."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from evalgap.model import EvalgapError
from evalgap.review import folder
from evalgap.review.history import timestamp
from evalgap.review.state import LOCK_SECONDS

if TYPE_CHECKING:
    from sqlite3 import Connection

VERSION: Final = 1
USAGE_PATH: Final = f"{folder.FOLDER}/usage/calls.db"

_SCHEMA: Final = f"""
CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB UNIQUE, imported_at TEXT);
CREATE TABLE places (
    id INTEGER PRIMARY KEY, head TEXT, target TEXT, unknown_tool TEXT, calls INTEGER DEFAULT 0);
CREATE TABLE calls (
    key INTEGER, file INTEGER, turn INTEGER, place INTEGER, parent INTEGER, line INTEGER,
    PRIMARY KEY (key, file)) WITHOUT ROWID;
CREATE TABLE turns (id INTEGER PRIMARY KEY);
PRAGMA user_version = {VERSION};
"""
# A call is in each file that held it, and counts as it was last read. Where two tracers each made a span of
# one call, the inner span counts.
_TALLY: Final = """
WITH wrappers AS (
    SELECT outer_call.key FROM calls inner_call
    CROSS JOIN calls outer_call ON outer_call.key = inner_call.parent AND outer_call.key != inner_call.key
    CROSS JOIN places a ON a.id = inner_call.place
    CROSS JOIN places b ON b.id = outer_call.place AND a.head = b.head)
SELECT count(*), place
FROM (SELECT place, max(turn) FROM calls WHERE key NOT IN wrappers GROUP BY key) GROUP BY place
"""
_SETTINGS: Final = "PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; PRAGMA cache_size = -48000;"


class Place(NamedTuple):
    """What some calls were tied to. With no target and no tool, they fit several behaviours."""

    head: str
    """The same for all the outcomes of a unit."""
    target: str | None
    """The behaviours as a `Target` in JSON, by which they are found again after edits."""
    unknown_tool: str | None


class Counted(NamedTuple):
    id: int
    place: Place
    calls: int


class Pointer(NamedTuple):
    path: Path
    line: int


class Store:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def counts(self) -> list[Counted]:
        rows = self._db.execute("SELECT id, head, target, unknown_tool, calls FROM places WHERE calls")
        return [Counted(id, Place(*place), calls) for id, *place, calls in rows]

    def files(self) -> dict[Path, str]:
        """When each was last imported."""
        rows = self._db.execute("SELECT path, imported_at FROM files ORDER BY imported_at")
        return {Path(os.fsdecode(path)): at for path, at in rows}

    def pointers(self, places: Sequence[int], limit: int) -> list[Pointer]:
        """To calls at these places, from the latest import first."""
        rows = self._db.execute(
            "SELECT DISTINCT path, line FROM calls JOIN files ON files.id = file"
            f" WHERE place IN ({', '.join('?' * len(places))}) ORDER BY turn DESC, line LIMIT ?",
            (*places, limit),
        )
        return [Pointer(Path(os.fsdecode(path)), line) for path, line in rows]

    def id_of(self, place: Place) -> int:
        same = "SELECT id FROM places WHERE head = ? AND target IS ? AND unknown_tool IS ?"
        new = "INSERT INTO places (head, target, unknown_tool) VALUES (?, ?, ?)"
        row = self._db.execute(same, place).fetchone()
        return int(row[0] if row else self._db.execute(new, place).lastrowid or 0)

    def add(self, path: Path, rows: Iterable[tuple[int, int, int | None, int]]) -> None:
        """Each row has a call's key, its place, its parent's key and its line."""
        name = os.fsencode(path)
        self._db.execute("INSERT OR IGNORE INTO files (path) VALUES (?)", (name,))
        self._db.execute("UPDATE files SET imported_at = ? WHERE path = ?", (timestamp(), name))
        (file,) = self._db.execute("SELECT id FROM files WHERE path = ?", (name,)).fetchone()
        turn = self._db.execute("INSERT INTO turns DEFAULT VALUES").lastrowid
        self._db.executemany(f"REPLACE INTO calls VALUES (?, {file}, {turn}, ?, ?, ?)", rows)

    def forget(self, path: Path) -> None:
        name = (os.fsencode(path),)
        self._db.execute("DELETE FROM calls WHERE file = (SELECT id FROM files WHERE path = ?)", name)
        self._db.execute("DELETE FROM files WHERE path = ?", name)

    def recount(self) -> None:
        tally = self._db.execute(_TALLY).fetchall()
        self._db.execute("UPDATE places SET calls = 0")
        self._db.executemany("UPDATE places SET calls = ? WHERE id = ?", tally)
        self._db.execute(
            "DELETE FROM places WHERE NOT calls AND id NOT IN (SELECT DISTINCT place FROM calls)"
        )


@contextmanager
def reading(root: Path) -> Iterator[Store]:
    """Takes no lock and writes nothing, since the file is only ever replaced."""
    import sqlite3

    with _explained("read"):
        address = f"{_checked_path(root).absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as db:
            _check_version(db)
            yield Store(db)


@contextmanager
def writing(root: Path) -> Iterator[Store]:
    """Works on a copy, which takes the file's place once all has gone well."""
    import sqlite3

    with _locked(root) as path:
        draft = path.with_suffix(".tmp")
        draft.unlink(missing_ok=True)
        try:
            if is_old := path.exists():
                shutil.copy(path, draft)
            with closing(sqlite3.connect(draft)) as db, db:
                db.executescript(_SETTINGS)
                if not is_old:
                    db.executescript(_SCHEMA)
                _check_version(db)
                yield Store(db)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def erase(root: Path) -> None:
    """Works whatever state the file is in."""
    if os.path.lexists(root / USAGE_PATH):
        with _locked(root) as path:
            path.unlink(missing_ok=True)


@contextmanager
def _locked(root: Path) -> Iterator[Path]:
    from filelock import FileLock, Timeout

    with _explained("write"):
        path = _checked_path(root)
        folder.prepare_ignored(root, USAGE_PATH)
        try:
            with FileLock(path.with_suffix(".lock"), timeout=LOCK_SECONDS):
                yield path
        except Timeout:
            raise EvalgapError("Nothing was changed: another import is under way.") from None


def _checked_path(root: Path) -> Path:
    folder.refuse_links(root)
    path = root / USAGE_PATH
    if link := next((each for each in path.parent.glob("*") if each.is_symlink()), None):
        raise EvalgapError(f"{link.relative_to(root).as_posix()} is a link, and evalgap follows none.")
    return path


def _check_version(db: Connection) -> None:
    import sqlite3

    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise EvalgapError(f"A newer evalgap wrote {USAGE_PATH} (format {version}). Upgrade to use it.")
    if version != VERSION:
        raise sqlite3.DatabaseError("it has no version")


def damaged(cause: object) -> EvalgapError:
    return EvalgapError(f"{USAGE_PATH} is damaged: {cause}. `evalgap import-traces --forget` clears it.")


@contextmanager
def _explained(verb: str) -> Iterator[None]:
    import sqlite3

    try:
        yield
    except OSError as error:
        raise EvalgapError(f"Cannot {verb} {USAGE_PATH}: {error.strerror}.") from None
    except sqlite3.OperationalError as error:
        raise EvalgapError(f"Cannot {verb} {USAGE_PATH}: {error}.") from None
    except sqlite3.DatabaseError as error:
        raise damaged(error) from None
