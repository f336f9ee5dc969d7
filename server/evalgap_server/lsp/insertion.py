"""Puts a suggested eval into the editor, as an edit that the user can undo."""

from pathlib import Path

from lsprotocol import types

from evalgap.model import EvalgapError
from evalgap.suggestions import Suggestion
from evalgap_server.lsp.positions import line_start, text_edits
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.uris import join, real_path

ECHO_SECONDS = 2
"""How long to wait for the editor to report an edit that it has applied."""


async def insert(session: Session, root: str, suggestion: Suggestion, before: str) -> None:
    """`before` is the text that the suggestion was made from."""
    editor, real = session.editor, join(root, suggestion.path)
    document = session.documents.open.get(real)
    if document and document.text != before:
        remedy = "finish the edit in" if document.is_edited else "reload or close"
        raise EvalgapError(f"Nothing was added: {remedy} {suggestion.path} first.")
    if real_path(Path(real)) != real:
        raise EvalgapError(f"Nothing was added: {suggestion.path} leads through a link.")
    is_new = suggestion.creates_file and not document
    if is_new:
        session.new_files.prepare(Path(real), touch=not editor.creates_files)

    uri = session.documents.uri(real)
    edits = text_edits(before, suggestion.text.removeprefix("\ufeff"), editor.codec)
    if editor.checks_versions:
        target = types.OptionalVersionedTextDocumentIdentifier(uri, document.version if document else None)
        create = [types.CreateFile(uri, options=types.CreateFileOptions(ignore_if_exists=True))]
        steps = [*(create if is_new and editor.creates_files else ()), types.TextDocumentEdit(target, edits)]
        edit = types.WorkspaceEdit(document_changes=steps)
    else:
        edit = types.WorkspaceEdit(changes={uri: edits})
    result = await editor.apply(edit, suggestion.title)
    if not result.applied:
        session.new_files.discard(Path(real))
        raise EvalgapError(f"The editor did not add the eval. {result.failure_reason or ''}".strip())

    place = f"{suggestion.path}:{suggestion.line}"
    is_shown = await editor.show(types.Location(uri, line_start(suggestion.line)))
    if not suggestion.complete:
        editor.tell(f"The eval at {place} has blanks. The gap stays open until you fill them in.")
    elif not is_shown:
        editor.tell(f"Added an eval at {place}.")
    await session.documents.wait_for_edit(real, before, ECHO_SECONDS)
    session.disk_changed(real)
