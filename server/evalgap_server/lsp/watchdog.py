"""Polls for the few changes that no editor can be relied on to report."""

import asyncio
import os
from pathlib import Path

from evalgap.files import Disk
from evalgap.files.tracked import find_index
from evalgap.review import DECISIONS_PATH
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.uris import join

SECONDS = 2


async def watch(session: Session, editor_id: int | None) -> None:
    """Returns if the editor's process ends. Each round costs a few `stat` calls for each root."""
    # In a container the id names no process that we can see, and on Windows the probe would kill it.
    watched_id = (
        editor_id if os.name == "posix" and editor_id and editor_id > 0 and _is_alive(editor_id) else 0
    )
    stamps: dict[tuple[str, Path], object] = {}
    while not watched_id or _is_alive(watched_id):
        await asyncio.sleep(SECONDS)
        before, stamps = stamps, {}
        for root in session.projects:
            for sentinel, path in _sentinels(Path(root)).items():
                stamp = stamps[root, sentinel] = Disk(sentinel.parent).stamp(sentinel.name)
                if stamp != before.get((root, sentinel)):
                    session.disk_changed(join(root, path))


def _sentinels(root: Path) -> dict[Path, str]:
    """Files to poll, and the path that each stands for: Neovim on Linux and Helix watch no files."""
    sentinels = {root / DECISIONS_PATH: DECISIONS_PATH}
    if repository := find_index(root):
        _, index = repository
        # Git appends to its log after each checkout, pull and reset.
        sentinels |= {index: ".git/index", index.parent / "logs" / "HEAD": ""}
    return sentinels


def _is_alive(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except PermissionError:
        pass
    except (OSError, OverflowError):
        return False
    return True
