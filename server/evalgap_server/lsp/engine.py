"""The engine of one root. Only the worker thread calls it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from evalgap.cache import Cache
from evalgap.files import Disk, Unreadable
from evalgap.model import Analysis, Cancelled, EvalgapError, Hurry
from evalgap.review import State, apply_decisions
from evalgap.suggestions import Suggestion, suggest
from evalgap.usage import Usage
from evalgap.workspace import Workspace
from evalgap_server.lsp.documents import is_saved
from evalgap_server.lsp.half_typed import breaks
from evalgap_server.lsp.snapshot import Snapshot

if TYPE_CHECKING:
    from evalgap.changes.profiles import Profiles
    from evalgap.changes.prompt_uses import Use


@dataclass(slots=True)
class PendingChanges:
    """What happened since the last update. Paths are relative to the root."""

    buffers: dict[str, str | None] = field(default_factory=dict)
    disk: set[str] = field(default_factory=set)
    saved: bool = False

    def __bool__(self) -> bool:
        return bool(self.buffers or self.disk or self.saved)


class Engine:
    def __init__(self, root: Path) -> None:
        self.state = State(root)
        self._usage = Usage(root)
        self._disk = Disk(root)
        self._buffers: dict[str, str] = {}
        """What the engine sees of each open file: the last text that could be read."""
        self._unseen: dict[str, str | None] = {}
        self._opened: Workspace | None = None
        self._last: tuple[Snapshot, object] | None = None
        self._profiles: tuple[Analysis, Profiles] | None = None

    def update(
        self,
        changes: PendingChanges,
        progress: Callable[[str, int, int], None],
        cancelled: Callable[[], bool],
        seconds: float | None = None,
    ) -> Snapshot:
        """Returns the same object while nothing changes. The changes are kept even if it raises.

        Given `seconds`, the result may be early: the last whole one, less the gaps seen to be closed.
        """
        self._unseen |= changes.buffers
        workspace = self._workspace()
        workspace.refresh(changes.disk)
        try:
            for path, text in list(self._unseen.items()):
                self._set_buffer(path, text)
                del self._unseen[path]
            hurry = Hurry(self._buffers, seconds) if seconds and self._last else None
            analysis = workspace.analyse(progress=progress, cancelled=cancelled, hurry=hurry)
        except (Cancelled, EvalgapError):
            raise
        except Exception:
            self._opened = None  # What it remembers may be half updated.
            raise

        if analysis.is_early and self._last:
            return self._last[0].with_covered_in(analysis)
        analysis, decisions = self._usage.attach(analysis), self.state.decisions()
        texts = {
            path: workspace.contents.text(path)
            for path in {b.anchor.path for b in analysis.behaviors.values()}
        }
        if self._last:
            last, its_decisions = self._last
            if last.analysis is analysis and its_decisions is decisions and last.texts == texts:
                return last
        review = apply_decisions(analysis, decisions, workspace.contents.text)
        snapshot = Snapshot(analysis, review, texts, self._eval_texts(analysis))
        self._last = snapshot, decisions
        return snapshot

    def get_ready(self, cancelled: Callable[[], bool]) -> None:
        """A first result may have come from the cache, with none of what an edit needs."""
        with suppress(Cancelled, EvalgapError):
            self._workspace().work_out(cancelled=cancelled)
            self.store()

    def store(self) -> None:
        """Unsaved text stays out of the cache."""
        if self._opened and all(map(self._is_saved, self._buffers)):
            self._opened.store()

    def record_save(self, snapshot: Snapshot) -> None:
        """The history is about what is on disk, so unsaved text must not reach it."""
        if all(map(self._is_saved, self._buffers)):
            self.state.record_save(snapshot.analysis)

    def suggest(self, finding_id: str) -> list[tuple[Suggestion, str]]:
        """Each suggestion, with the text that it would replace."""
        from evalgap.usage.real_inputs import real_inputs

        workspace = self._workspace()
        analysis = self._usage.attach(workspace.analyse())
        return [
            (suggestion, self._text(suggestion.path))
            for finding in analysis.gaps
            if finding.id == finding_id
            for suggestion in suggest(
                workspace, analysis, finding, real_inputs(self._usage, analysis, workspace.catalog, finding)
            )
        ]

    def uses_at(self, path: str, text: str, line: int, column: int) -> list["Use"]:
        """What gives a model the text at a place. Prompts are traced only once one is asked about."""
        from evalgap.changes.profiles import read_profiles
        from evalgap.changes.prompt_uses import is_prose_at, uses_at

        workspace = self._workspace()
        analysis = workspace.analyse()
        is_current = path in workspace.codebase and self._text(path) == text.removeprefix("\ufeff")
        if not (is_current and is_prose_at(workspace.codebase.file(path), line)):
            return []
        if self._profiles is None or self._profiles[0] is not analysis:
            self._profiles = analysis, read_profiles(workspace)
        return uses_at(analysis, self._profiles[1], path, line, column)

    def _workspace(self) -> Workspace:
        if self._opened is None:
            self._opened = Workspace(self._disk, cache=Cache.for_root(self._disk.root))
            for path, text in self._buffers.items():
                self._opened.set_buffer(path, text)
        return self._opened

    def _set_buffer(self, path: str, text: str | None) -> None:
        if text is None:
            self._buffers.pop(path, None)
        else:
            before = self._text(path)
            if text != before and self._workspace().contents.in_scope(path) and breaks(path, before, text):
                text = before
            self._buffers[path] = text
        self._workspace().set_buffer(path, text)

    def _text(self, path: str) -> str:
        try:
            return self._workspace().contents.text(path)
        except Unreadable:
            return ""

    def _is_saved(self, path: str) -> bool:
        is_scanned = self._workspace().contents.can_link(path)
        return not is_scanned or is_saved(str(self._disk.root / path), self._buffers[path])

    def _eval_texts(self, analysis: Analysis) -> dict[str, str]:
        tests = (path for path in analysis.files if path.endswith(".py") and "test" in path)
        return {path: self._text(path) for path in chain(tests, analysis.eval_files)}
