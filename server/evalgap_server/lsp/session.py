"""Keeps one result for each root up to date with the editor, and the editor with the results."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ParamSpec, TypeVar

from lsprotocol.types import MessageType

from evalgap.files import find_root
from evalgap.model import Cancelled, EvalgapError
from evalgap.runtime import Collector
from evalgap_server.lsp.diagnostics import Publisher
from evalgap_server.lsp.documents import Document, Documents
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.engine import Engine, PendingChanges
from evalgap_server.lsp.new_files import NewFiles
from evalgap_server.lsp.notices import Notices, status
from evalgap_server.lsp.settings import Settings, read_settings
from evalgap_server.lsp.snapshot import Snapshot
from evalgap_server.lsp.uris import join, within
from evalgap_server.lsp.view import View

P = ParamSpec("P")
T = TypeVar("T")

UNNOTICED_SECONDS = 1.0
"""An update that takes longer shows its progress, since the gaps on screen are behind the text."""
ROUNDS = (0.04, 1.0, None)
"""The seconds for which evals are read before each result, nearest first, until none is left."""
LULL_SECONDS = 2.0
"""Collecting garbage stops everything, so it waits for a pause in typing of this length."""

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class RootState:
    root: str
    engine: Engine
    pending: PendingChanges
    snapshot: Snapshot | None = None
    """The last good result. It outlives a fault."""
    fault: str = ""
    offers: dict[str, tuple[tuple[str, ...], list[str]]] = field(default_factory=dict)
    """By finding id, the titles of the evals that could still be added while certain blanks stood."""


class Session:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.documents = Documents()
        self.projects: dict[str, RootState] = {}
        """By root, the deepest first."""
        self.editing = asyncio.Lock()
        self.new_files = NewFiles()
        self._settings = Settings()
        self._unread_settings: list[object] = []
        self._rooted: list[Path] | None = None
        self._publisher = Publisher(editor)
        self._notices = Notices(editor)
        self._collector = Collector()
        self._announced: object = None
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="engine")
        self._wanted = asyncio.Event()
        self._idle = asyncio.Event()
        self._stopped = False

    def set_settings(self, sent: object) -> None:
        self._unread_settings[:] = [sent]
        self._wake()

    def set_folders(self, uris: list[str]) -> None:
        self.documents.set_folders(uris)
        self._wake()

    def set_document(self, real: str, document: Document | None) -> None:
        if (real in self.documents.open) != bool(document):
            self._publisher.owe(real)
        self.documents.put(real, document)
        self._set_buffer(real, document.text if document else None)
        self._wake()

    def disk_changed(self, real: str) -> None:
        for outdated in self.documents.outdated(real):
            self._set_buffer(outdated, None)
        for project, path in self._holding(real):
            project.pending.disk.add(path)
        for project in self.projects.values():
            if within(real, project.root):
                project.pending.disk.add("")
        self._rooted = None
        self._wake()

    def saved(self, real: str) -> None:
        if document := self.documents.open.get(real):
            self.documents.put(real, document._replace(is_edited=False))
        for project, _ in self._holding(real):
            project.pending.saved = True
        self.disk_changed(real)

    def look_again(self, real: str | None = None) -> None:
        """Has the disk checked for what no watcher reported, in every root or in those that hold a file."""
        for root in self.projects:
            if real is None or within(root, real) is not None:
                self.disk_changed(root)
        self._rooted = None
        self._wake()

    def locate(self, real: str) -> tuple[RootState, str] | None:
        """The root that speaks for a file, and the file's path in it."""
        return next(self._holding(real), None)

    def view(self, project: RootState) -> View | None:
        if project.snapshot is None:
            return None
        return View(project.root, project.snapshot, self._settings, self.documents, self.editor.codec)

    def views(self) -> list[View]:
        return [view for view in map(self.view, self.projects.values()) if view]

    def reports(self, view: View, path: str) -> bool:
        """Whether the user should hear about a file from this root, and not from one nested in it."""
        real = join(view.root, path)
        owner = self.locate(real)
        return bool(owner and owner[0].root == view.root) and self.documents.is_in_view(real)

    @property
    def is_settled(self) -> bool:
        return self._idle.is_set()

    async def settled(self) -> None:
        """Waits until the results take in all that the editor has said."""
        while not self._idle.is_set():
            await self._idle.wait()

    async def on_worker(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._worker.submit(work, *args, **kwargs))

    async def run(self) -> None:
        while not self._stopped:
            await self._wanted.wait()
            self._wanted.clear()
            try:
                await self._catch_up()
            except Exception as error:
                self._notices.say("server", [_describe(error)], MessageType.Error)
            if not self._wanted.is_set():
                self._idle.set()
            if self._collector.is_due and (self._collector.is_overdue or await self._is_left_alone()):
                self._collector.tidy()

    def stop(self) -> None:
        """Returns when the worker has let go, which it does at its next poll."""
        self._stopped = True
        self.new_files.discard_all()
        self._worker.shutdown(cancel_futures=True)
        for project in self.projects.values():
            project.engine.store()

    async def _is_left_alone(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(LULL_SECONDS):
                await self._wanted.wait()
        return not self._wanted.is_set()

    def _wake(self) -> None:
        self._idle.clear()
        self._wanted.set()

    def _set_buffer(self, real: str, text: str | None) -> None:
        for project, path in self._holding(real):
            project.pending.buffers[path] = text

    def _holding(self, real: str) -> Iterator[tuple[RootState, str]]:
        for project in self.projects.values():
            if (path := within(project.root, real)) is not None:
                yield project, path

    async def _catch_up(self) -> None:
        if self._unread_settings:
            self._settings, faults = await self.on_worker(read_settings, self._unread_settings.pop())
            self._notices.say("settings", faults, MessageType.Warning)
        if (folders := self.documents.folders) != self._rooted:
            self._rooted = folders
            roots, faults = await self.on_worker(_find_roots, folders)
            self._notices.say("folders", faults, MessageType.Error)
            self.projects = {root: self.projects.get(root) or self._new_project(root) for root in roots}
        changed = [project for project in self.projects.values() if project.pending]
        if not changed or any(not project.snapshot for project in changed):
            self._publish()
        for project in changed:
            with suppress(Cancelled):
                await self._update(project)

    def _new_project(self, root: str) -> RootState:
        opened = ((within(root, real), document) for real, document in self.documents.open.items())
        buffers: dict[str, str | None] = {path: each.text for path, each in opened if path and each.is_edited}
        return RootState(root, Engine(Path(root)), PendingChanges(buffers, disk={""}))

    async def _update(self, project: RootState) -> None:
        changes, project.pending = project.pending, PendingChanges()
        is_first = project.snapshot is None

        def overtaken() -> bool:
            # Typing must not keep the first result from ever arriving.
            return self._stopped or (not is_first and bool(project.pending.buffers))

        delay = 0 if is_first and not project.fault else UNNOTICED_SECONDS
        try:
            async with self.editor.progress("Scanning for eval gaps", after=delay) as report:
                unseen = changes
                for seconds in ROUNDS:
                    snapshot = await self.on_worker(project.engine.update, unseen, report, overtaken, seconds)
                    if not snapshot.analysis.is_early or overtaken():
                        break
                    project.snapshot, unseen = snapshot, PendingChanges()
                    self._publish()
        except Cancelled:
            raise
        except Exception as error:
            project.fault = _describe(error)
        else:
            if overtaken():
                raise Cancelled
            project.snapshot, project.fault = snapshot, ""
        self._publish()
        self._notices.about(project.root, project.snapshot, project.fault)
        if changes.saved and project.snapshot and not project.fault:
            await self._record_save(project.engine, project.snapshot)
        if is_first:
            await self.on_worker(project.engine.get_ready, lambda: self._stopped)
            self._collector.accept()

    async def _record_save(self, engine: Engine, snapshot: Snapshot) -> None:
        faults = []
        try:
            await self.on_worker(engine.record_save, snapshot)
        except EvalgapError as error:
            faults.append(str(error))
        self._notices.say("history", faults, MessageType.Warning)

    def _publish(self) -> None:
        views = self.views()
        files = [(view, path) for view in views for path in view.paths() if self.reports(view, path)]
        self._publisher.publish(files)
        faults = [project.fault for project in self.projects.values() if project.fault]
        scanning = any(not (project.snapshot or project.fault) for project in self.projects.values())
        results = [(view.snapshot, view.settings) for view in views]
        if (news := (results, faults, scanning, len(files))) != self._announced:
            self._announced = news
            self.editor.send_status(lambda: status(views, files, faults, scanning))
            if views:
                self.editor.refresh_lenses()


def _find_roots(folders: Iterable[Path]) -> tuple[list[str], list[str]]:
    roots, faults = set(), []
    for folder in folders:
        try:
            roots.add(find_root(folder).as_posix())
        except EvalgapError as error:
            faults.append(str(error))
    return sorted(roots, key=len, reverse=True), faults


def _describe(error: Exception) -> str:
    if isinstance(error, EvalgapError):
        return str(error)
    logger.error("Internal error", exc_info=error)
    return f"Internal error, so the gaps shown may be out of date: {error!r}. The server's log has more."
