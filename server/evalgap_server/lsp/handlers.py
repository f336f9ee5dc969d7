"""Registers a handler for each LSP request and notification."""

import os
from collections.abc import Awaitable, Callable
from functools import partial, reduce
from importlib import metadata
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from evalgap.model import EvalgapError
from evalgap_server.lsp import commands
from evalgap_server.lsp.actions import actions
from evalgap_server.lsp.documents import Document, is_saved
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.hover import hover, prompt_hover
from evalgap_server.lsp.lenses import lenses
from evalgap_server.lsp.outline import OUTLINE, Node, outline
from evalgap_server.lsp.positions import apply_change
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.uris import join, local_path, real_path
from evalgap_server.lsp.view import View
from evalgap_server.lsp.watchdog import watch


class Protocol(LanguageServerProtocol):
    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls leaves a request that it cannot decode unanswered, and the editor would wait for ever."""
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                refusal = JsonRpcInvalidParams(f"Invalid params for {data['method']}")
                self._send_response(data["id"], error=refusal.to_response_error())
                raise refusal from error
            raise


class Server(LanguageServer):
    session: Session

    def report_server_error(self, error: Exception, source: Any) -> None:
        """Invalid params are for the editor's log, and not for its user."""
        if not isinstance(error, JsonRpcInvalidParams):
            super().report_server_error(error, source)

    def shutdown(self) -> None:
        """However the editor leaves, a running scan must not keep the process alive."""
        if hasattr(self, "session"):
            self.session.stop()
        super().shutdown()  # type: ignore[no-untyped-call]

    def view_of(self, uri: str) -> tuple[View, str] | None:
        found = self.session.locate(real) if (real := _real(uri)) else None
        view = self.session.view(found[0]) if found else None
        return (view, found[1]) if view and found else None


def create_server() -> Server:
    # VS Code holds whole texts back for 250 ms, but sends incremental changes at once.
    sync = types.TextDocumentSyncKind.Incremental
    server = Server(
        "evalgap", metadata.version("evalgap"), text_document_sync_kind=sync, protocol_cls=Protocol
    )
    # The session keeps the documents: pygls miscounts lines after a form feed, and leaks on each keystroke.
    for method in (
        types.TEXT_DOCUMENT_DID_OPEN,
        types.TEXT_DOCUMENT_DID_CHANGE,
        types.TEXT_DOCUMENT_DID_CLOSE,
    ):
        del server.protocol.fm.builtin_features[method]
    for method, handler in _HANDLERS.items():
        server.feature(method, _OPTIONS.get(method))(handler)
    for name, command in _COMMANDS.items():
        server.command(name)(_reporting(command))
    server.command(commands.RESCAN)(_rescan)
    return server


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    ls.session = Session(Editor(ls))
    ls.session.set_settings(params.initialization_options)
    ls.session.set_folders(_folder_uris(ls) or list(filter(None, [ls.workspace.root_uri])))


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    async def leave_with_the_editor() -> None:
        await watch(ls.session, ls.process_id)
        ls.session.stop()
        os._exit(1)  # The thread that reads the protocol cannot be woken.

    ls.session.editor.start(ls.session.run())
    ls.session.editor.start(leave_with_the_editor())
    ls.session.editor.watch_files()


def _shutting_down(ls: Server, params: None) -> None:
    """An editor that has its answer may end the process at once."""
    ls.session.new_files.discard_all()


def _folders_changed(ls: Server, params: types.DidChangeWorkspaceFoldersParams) -> None:
    ls.session.set_folders(_folder_uris(ls))


def _settings_changed(ls: Server, params: types.DidChangeConfigurationParams) -> None:
    async def fetch() -> None:
        if (settings := await ls.session.editor.settings()) is not None:
            ls.session.set_settings(settings)

    if params.settings:
        ls.session.set_settings(params.settings)
    else:
        ls.session.editor.start(fetch())


def _files_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    for path in filter(None, (local_path(change.uri) for change in params.changes)):
        # The file itself may have become a link, and then it has left the scan.
        ls.session.disk_changed(join(real_path(path.parent), path.name))
        ls.session.disk_changed(real_path(path))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    opened = params.text_document
    if real := _real(opened.uri):
        text = opened.text.removeprefix("\ufeff")
        ls.session.set_document(real, Document(opened.uri, text, opened.version, not is_saved(real, text)))
        ls.session.look_again(real)


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    changed = params.text_document
    if (real := _real(changed.uri)) and (document := ls.session.documents.open.get(real)):
        text = reduce(
            partial(apply_change, codec=ls.session.editor.codec), params.content_changes, document.text
        ).removeprefix("\ufeff")
        ls.session.set_document(real, Document(changed.uri, text, changed.version, not is_saved(real, text)))


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    if real := _real(params.text_document.uri):
        ls.session.saved(real)
        ls.session.look_again(real)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if real := _real(params.text_document.uri):
        ls.session.set_document(real, None)
        ls.session.new_files.discard(Path(real))
        ls.session.disk_changed(real)


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    if (found := ls.view_of(params.text_document.uri)) is None:
        return None
    verdict = hover(*found, params.position, ls.session.editor)
    return verdict or await prompt_hover(ls.session, *found, params.position)


def _lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    found = ls.view_of(params.text_document.uri)
    return lenses(*found) if found else []


async def _actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    found = ls.view_of(params.text_document.uri)
    return await actions(ls.session, *found, params) if found else []


async def _outline(ls: Server, params: object) -> list[Node]:
    await ls.session.settled()
    return outline(ls.session.views(), ls.session.reports, gaps_only=bool(getattr(params, "gapsOnly", False)))


async def _rescan(ls: Server, *ignored: object) -> None:
    ls.session.look_again()
    await ls.session.settled()


def _reporting(
    command: Callable[[Session, commands.Argument], Awaitable[None]],
) -> Callable[[Server, commands.Argument], Awaitable[None]]:
    async def run(ls: Server, argument: commands.Argument) -> None:
        try:
            await command(ls.session, argument)
        except EvalgapError as error:
            ls.session.editor.tell(str(error), types.MessageType.Warning)

    return run


def _real(uri: str) -> str | None:
    path = local_path(uri)
    return real_path(path) if path else None


def _folder_uris(ls: Server) -> list[str]:
    return [folder.uri for folder in ls.workspace.folders.values()]


_HANDLERS: dict[str, Callable[..., object]] = {
    types.INITIALIZE: _initialize,
    types.INITIALIZED: _initialized,
    types.SHUTDOWN: _shutting_down,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: _folders_changed,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION: _settings_changed,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES: _files_changed,
    types.TEXT_DOCUMENT_DID_OPEN: _opened,
    types.TEXT_DOCUMENT_DID_CHANGE: _changed,
    types.TEXT_DOCUMENT_DID_SAVE: _saved,
    types.TEXT_DOCUMENT_DID_CLOSE: _closed,
    types.TEXT_DOCUMENT_HOVER: _hover,
    types.TEXT_DOCUMENT_CODE_LENS: _lenses,
    types.TEXT_DOCUMENT_CODE_ACTION: _actions,
    OUTLINE: _outline,
}
_OPTIONS = {types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionOptions([types.CodeActionKind.QuickFix])}
_COMMANDS = {
    commands.ADD_EVAL: commands.add_eval,
    commands.DECIDE: commands.decide,
    commands.UNDO: commands.undo,
    commands.SHOW_EVALS: commands.show_evals,
}
