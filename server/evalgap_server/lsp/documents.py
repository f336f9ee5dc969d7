"""The folders and files that the editor has open."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from evalgap.files import Disk
from evalgap.syntax import split_lines
from evalgap_server.lsp.uris import join, local_path, real_path, within


class Document(NamedTuple):
    uri: str
    text: str
    version: int
    is_edited: bool
    """An unedited text only mirrors its file, and gives way once that changes or goes."""


def is_saved(real: str, text: str) -> bool:
    """Editors differ in how they end lines and files."""
    path = Path(real)
    try:
        saved = Disk(path.parent).read(path.name).decode("utf-8-sig", "replace")
    except OSError:
        return False
    return saved == text or split_lines(saved.rstrip()) == split_lines(text.rstrip())


@dataclass(frozen=True, slots=True)
class _WorkspaceFolder:
    real: str
    uri: str
    """As the editor spells it, which may be through a link, or with either case of a drive's letter."""


class Documents:
    def __init__(self) -> None:
        self.open: dict[str, Document] = {}
        """By real path."""
        self._mirrors: set[str] = set()
        """The unedited ones, while they match their files."""
        self._folders: list[_WorkspaceFolder] = []
        self._changed = asyncio.Event()

    @property
    def folders(self) -> list[Path]:
        """Where to look for roots: in the workspace, or without one, beside each open Python file."""
        if self._folders:
            return [Path(folder.real) for folder in self._folders]
        return [Path(real).parent for real in self.open if real.endswith(".py")]

    def set_folders(self, uris: list[str]) -> None:
        self._folders = [_WorkspaceFolder(real_path(path), uri) for uri in uris if (path := local_path(uri))]

    def put(self, real: str, document: Document | None) -> None:
        if document:
            self.open[real] = document
        else:
            self.open.pop(real, None)
        self._mirrors.discard(real)
        if document and not document.is_edited:
            self._mirrors.add(real)
        self._changed.set()

    def outdated(self, real: str) -> list[str]:
        """The unedited documents at or below a path whose files have changed or gone since the last call."""
        found = [
            each
            for each in self._mirrors
            if within(real, each) is not None and not is_saved(each, self.open[each].text)
        ]
        self._mirrors.difference_update(found)
        return found

    def is_in_view(self, real: str) -> bool:
        return real in self.open or any(within(folder.real, real) is not None for folder in self._folders)

    def uri(self, real: str) -> str:
        """The editor's own spelling, so that it takes the file for the one that it shows."""
        if document := self.open.get(real):
            return document.uri
        for folder in self._folders:
            if (path := within(folder.real, real)) is not None:
                return join(folder.uri, quote(os.fsencode(path)))
        return Path(real).as_uri()

    async def wait_for_edit(self, real: str, before: str, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while real not in self.open or self.open[real].text == before:
                    self._changed.clear()
                    await self._changed.wait()
