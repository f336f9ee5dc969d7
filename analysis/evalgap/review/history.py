"""`history.db`: this clone's scans, and what happened to each finding."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalgap.model import Analysis, EvalgapError
from evalgap.review import folder
from evalgap.review.folder import HISTORY_PATH
from evalgap.review.lifecycle import Event, ScanChanges, Tracked, advance

if TYPE_CHECKING:
    from sqlite3 import Connection

VERSION = 1
LOCK_SECONDS = 5

_SCHEMA = (
    "CREATE TABLE scans (at TEXT NOT NULL, complete INTEGER NOT NULL)",
    """CREATE TABLE findings (
        key INTEGER PRIMARY KEY, finding_id TEXT, behavior_id TEXT, behavior_type TEXT, subject TEXT,
        path TEXT, line INTEGER, code TEXT, severity TEXT, message TEXT, target TEXT, coverage TEXT,
        first_seen TEXT, last_seen TEXT, state TEXT, assessable INTEGER, resolved_by TEXT,
        reopened INTEGER)""",
    "CREATE TABLE events (finding INTEGER NOT NULL, at TEXT, event TEXT, note TEXT)",
    f"PRAGMA user_version = {VERSION}",
)
_COLUMNS = [field.name for field in fields(Tracked)]
_SELECT_FINDINGS = f"SELECT {', '.join(_COLUMNS)} FROM findings ORDER BY key"
_SAVE_FINDING = f"REPLACE INTO findings ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_SAVE_EVENT = "INSERT INTO events VALUES (?, ?, ?, ?)"


class Scan(NamedTuple):
    at: str
    complete: bool


class Happening(NamedTuple):
    finding: int
    """A `Tracked.key`."""
    at: str
    event: str
    note: str


@dataclass(frozen=True, slots=True)
class Past:
    findings: tuple[Tracked, ...] = ()
    events: tuple[Happening, ...] = ()
    scans: tuple[Scan, ...] = ()


class History:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self) -> Past:
        """Creates nothing."""
        if not (self._root / HISTORY_PATH).exists():
            return Past()
        with self._transaction(write=False) as db:
            if _version(db) == 0:
                return Past()
            return Past(
                tuple(Tracked(*row) for row in db.execute(_SELECT_FINDINGS)),
                tuple(map(Happening._make, db.execute("SELECT * FROM events ORDER BY rowid"))),
                tuple(map(Scan._make, db.execute("SELECT * FROM scans ORDER BY rowid"))),
            )

    def record(self, analysis: Analysis, *, even_if_unchanged: bool) -> ScanChanges:
        with self._transaction(write=True) as db:
            now = timestamp()
            steps = list(advance([Tracked(*row) for row in db.execute(_SELECT_FINDINGS)], analysis, now))
            if even_if_unchanged or any(event for _, event in steps):
                db.execute("INSERT INTO scans VALUES (?, ?)", (now, analysis.complete))
                for tracked, event in steps:
                    row = [_storable(getattr(tracked, column)) for column in _COLUMNS]
                    key = db.execute(_SAVE_FINDING, row).lastrowid
                    if event:
                        note = tracked.resolved_by if event is Event.RESOLVED else ""
                        db.execute(_SAVE_EVENT, (key, now, event, _storable(note)))
        return ScanChanges.of(steps)

    def confirm_impact(self, behavior_id: str, note: str) -> None:
        """Notes that the recorded finding on this behaviour led to a real fix, or caught a real fault."""
        with self._transaction(write=True) as db:
            row = db.execute("SELECT key FROM findings WHERE behavior_id = ?", (behavior_id,)).fetchone()
            if row is None:
                raise EvalgapError("This finding is not in the history yet. Run `evalgap scan` first.")
            db.execute(_SAVE_EVENT, (row[0], timestamp(), Event.IMPACT_CONFIRMED, _storable(note)))

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator["Connection"]:
        import sqlite3

        verb = "write" if write else "read"
        try:
            (folder.prepare if write else folder.refuse_links)(self._root)
            path = self._root / HISTORY_PATH
            with closing(sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)) as db, db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if _version(db) == 0 and write:
                    for statement in _SCHEMA:
                        db.execute(statement)
                yield db
        except OSError as error:
            raise EvalgapError(f"Cannot {verb} {HISTORY_PATH}: {error.strerror}.") from None
        except sqlite3.OperationalError as error:
            raise EvalgapError(f"Cannot {verb} {HISTORY_PATH}: {error}.") from None
        except sqlite3.DatabaseError as error:
            raise EvalgapError(
                f"{HISTORY_PATH} is damaged: {error}. Delete it to start afresh; decisions are kept."
            ) from None


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def _version(db: "Connection") -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise EvalgapError(f"A newer evalgap wrote {HISTORY_PATH} (format {version}). Upgrade to use it.")
    if version < 1 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise EvalgapError(f"{HISTORY_PATH} is some other program's database. Move it away.")
    return version


def _storable(value: object) -> object:
    """SQLite refuses a lone surrogate, which a string literal or a file name may hold."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
