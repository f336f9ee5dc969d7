"""The client editor: its capabilities, and ways to show its user a message or ask a question."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import reduce
from typing import Any
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from evalgap_server.lsp.settings import SECTION

STATUS = "evalgap/status"
ASK = "evalgap/ask"


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self.codec = server.workspace.position_codec
        offered: Any = server.client_capabilities

        def can(capability: str) -> Any:
            names = capability.split(".")
            return reduce(lambda group, name: getattr(group, name, None), names, offered)

        self.reads_markdown = types.MarkupKind.Markdown in (can("text_document.hover.content_format") or ())
        self.creates_files = types.ResourceOperationKind.Create in (
            can("workspace.workspace_edit.resource_operations") or ()
        )
        # Neovim applies `documentChanges` without saying so.
        self.checks_versions = self.creates_files or bool(can("workspace.workspace_edit.document_changes"))
        self.watches = can("workspace.did_change_watched_files.dynamic_registration")
        self._serves_settings = can("workspace.configuration")
        self._refreshes_lenses = can("workspace.code_lens.refresh_support")
        self._shows_progress = can("window.work_done_progress")
        self._shows_documents = can("window.show_document.support")
        experimental = can("experimental")
        ours = experimental.get(SECTION) if isinstance(experimental, dict) else None
        self._extras = ours if isinstance(ours, dict) else {}
        self.asks = bool(self._extras.get("ask") or can("window.show_message"))
        self.hovers_diagnostics = bool(self._extras.get("diagnosticsInHover"))

    def tell(self, message: str, level: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_show_message(types.ShowMessageParams(level, f"evalgap: {message}"))

    async def pick(self, prompt: str, choices: Sequence[str]) -> int | None:
        """The index of the user's choice. Where nobody need or can be asked, that is the first."""
        if len(choices) == 1 or not self.asks:
            return 0
        if self._extras.get("ask"):
            answer = await self._ask(prompt, choices)
        else:
            actions = [types.MessageActionItem(choice) for choice in choices]
            params = types.ShowMessageRequestParams(types.MessageType.Info, prompt, actions)
            item = await self._server.window_show_message_request_async(params)
            answer = item.title if item else None
        return choices.index(answer) if answer in choices else None

    async def ask_text(self, prompt: str) -> str:
        """Empty if the user backs out, and in plain LSP, which cannot ask for text."""
        return (await self._ask(prompt, ()) or "") if self._extras.get("ask") else ""

    async def show(self, location: types.Location) -> bool:
        if not self._shows_documents:
            return False
        params = types.ShowDocumentParams(location.uri, take_focus=True, selection=location.range)
        return (await self._server.window_show_document_async(params)).success

    async def apply(self, edit: types.WorkspaceEdit, label: str) -> types.ApplyWorkspaceEditResult:
        return await self._server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))

    def publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))

    def send_status(self, status: Callable[[], dict[str, object]]) -> None:
        if self._extras.get("status"):
            self._server.protocol.notify(STATUS, status())

    def refresh_lenses(self) -> None:
        if self._refreshes_lenses:
            self._server.workspace_code_lens_refresh(None)

    def watch_files(self) -> None:
        if self.watches:
            # VS Code reports a renamed or deleted folder only as the folder, which a narrower pattern misses.
            options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/*")])
            watcher = types.Registration(SECTION, types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self._server.client_register_capability(types.RegistrationParams([watcher]))

    async def settings(self) -> object:
        if not self._serves_settings:
            return None
        params = types.ConfigurationParams([types.ConfigurationItem(section=SECTION)])
        return next(iter(await self._server.workspace_configuration_async(params)), None)

    @asynccontextmanager
    async def progress(self, title: str, after: float) -> AsyncIterator[Callable[[str, int, int], None]]:
        """Gives a reporter that any thread may call. Work that ends within `after` seconds is not shown."""
        latest: list[types.WorkDoneProgressReport] = []
        finished = asyncio.Event()

        def report(stage: str, done: int, total: int) -> None:
            share = min(100, done * 100 // total) if total else None
            latest[:] = [types.WorkDoneProgressReport(message=stage, percentage=share)]

        def show() -> None:
            if self._shows_progress:
                self.start(self._show_progress(title, latest, finished))

        timer = asyncio.get_running_loop().call_later(after, show)
        try:
            yield report
        finally:
            timer.cancel()
            finished.set()

    def start(self, work: Awaitable[None]) -> None:
        """Runs something in the background. The event loop alone would not keep it alive."""
        task = asyncio.ensure_future(work)
        _running.add(task)
        task.add_done_callback(_running.discard)

    async def _show_progress(
        self, title: str, latest: list[types.WorkDoneProgressReport], finished: asyncio.Event
    ) -> None:
        bar, token = self._server.work_done_progress, str(uuid4())
        with suppress(JsonRpcException):
            await bar.create_async(token)
            bar.begin(token, types.WorkDoneProgressBegin(title, percentage=0))
            while not finished.is_set():
                if latest:
                    bar.report(token, latest.pop())
                with suppress(TimeoutError):
                    await asyncio.wait_for(finished.wait(), 0.1)
            bar.end(token, types.WorkDoneProgressEnd())

    async def _ask(self, prompt: str, choices: Sequence[str]) -> str | None:
        answer = await self._server.protocol.send_request_async(ASK, {"prompt": prompt, "choices": choices})
        return answer if isinstance(answer, str) else None


_running: set[asyncio.Future[None]] = set()
