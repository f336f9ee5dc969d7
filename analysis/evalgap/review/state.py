"""A repository's stored decisions and history."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalgap.model import Analysis, EvalgapError, Finding, Problem
from evalgap.review import folder
from evalgap.review.decision import Classification, LogEntry, Reason
from evalgap.review.folder import DECISIONS_PATH
from evalgap.review.history import History
from evalgap.review.lifecycle import ScanChanges
from evalgap.review.log import Decisions, format_line, parse_log
from evalgap.review.targets import Locator

LOCK_SECONDS = 10


class State:
    """Cheap to make, and safe to use from several threads and processes at once.

    Whatever cannot be saved raises `EvalgapError`, and leaves what was stored as it was.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.history = History(root)
        self._path = root / DECISIONS_PATH
        self._last_read: tuple[object, Decisions] = (None, Decisions())

    @property
    def exists(self) -> bool:
        return (self.root / folder.FOLDER).exists()

    def decisions(self) -> Decisions:
        """Costs one `stat`, and returns the very same object, until the file changes. Never raises."""
        stamp = self._stamp()
        if stamp != self._last_read[0]:
            try:
                decisions = parse_log(self._read())
            except EvalgapError as error:
                decisions = Decisions(problems=(Problem(DECISIONS_PATH, 1, str(error)),))
            self._last_read = stamp, decisions
        return self._last_read[1]

    def decide(
        self,
        analysis: Analysis,
        finding: Finding,
        classification: Classification | None,
        reason: Reason | None = None,
        note: str = "",
    ) -> None:
        """Saves a decision on all of a finding's behaviours. None undoes every earlier one."""
        self.decide_behaviors(analysis, finding.behavior_ids, classification, reason, note)

    def undo_latest(self, analysis: Analysis, finding: Finding) -> None:
        targets = Locator(analysis).describe(finding.behavior_ids)
        self.append([LogEntry(self._now(), None, finding.id, targets, only_latest=True)])

    def decide_behaviors(
        self,
        analysis: Analysis,
        behavior_ids: Sequence[str],
        classification: Classification | None,
        reason: Reason | None = None,
        note: str = "",
    ) -> None:
        if reason and reason not in (fitting := classification.reasons if classification else ()):
            choices = f"choose from {', '.join(fitting)}" if fitting else "it takes only a note"
            raise EvalgapError(f"The reason {reason} does not fit {classification or 'undo'}: {choices}.")
        targets = Locator(analysis).describe(behavior_ids)
        finding_id = next((each.id for each in analysis.gaps if behavior_ids[0] in each.behavior_ids), "")
        self.append([LogEntry(self._now(), classification, finding_id, targets, reason, note)])

    def append(self, entries: Iterable[LogEntry]) -> None:
        from filelock import FileLock, Timeout

        lines = b"".join(map(format_line, entries))
        try:
            folder.prepare(self.root)
            with FileLock(self._path.with_suffix(".lock"), timeout=LOCK_SECONDS):
                old = self._read()
                if problems := parse_log(old).problems:
                    raise EvalgapError(f"Nothing was saved. {problems[0]}")
                ends_a_line = old.endswith(b"\n") or not old
                folder.replace_file(self._path, old + (b"" if ends_a_line else b"\n") + lines)
        except Timeout:
            raise EvalgapError(f"Nothing was saved: another process has locked {DECISIONS_PATH}.") from None
        except OSError as error:
            raise EvalgapError(
                f"Nothing was saved: cannot write {DECISIONS_PATH}: {error.strerror}."
            ) from None

    def record_scan(self, analysis: Analysis) -> ScanChanges:
        """For a scan that the user asked for. It counts even if nothing changed."""
        return self.history.record(analysis, even_if_unchanged=True)

    def record_save(self, analysis: Analysis) -> ScanChanges:
        """For an editor: writes nothing until `.evalgap/` exists, and then only if a state changed."""
        if not self.exists:
            return ScanChanges()
        return self.history.record(analysis, even_if_unchanged=False)

    def _now(self) -> datetime:
        """A teammate's clock may run ahead, and the latest decision must still win."""
        now, known = datetime.now(UTC), self.decisions().entries
        return max(now, known[-1].moment + timedelta(microseconds=1)) if known else now

    def _stamp(self) -> object:
        try:
            status = self._path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            return error.errno
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _read(self) -> bytes:
        try:
            folder.refuse_links(self.root)
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise EvalgapError(f"Cannot read {DECISIONS_PATH}: {error.strerror}.") from None
