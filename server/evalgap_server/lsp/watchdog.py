"""Polls for the changes that the editor cannot be relied on to report."""

import asyncio
import os
from pathlib import Path

from evalgap.files import Disk
from evalgap.files.tracked import find_index
from evalgap.review import DECISIONS_PATH
from evalgap.review.folder import RUNS_PATH
from evalgap.usage import USAGE_PATH
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.uris import join

SECONDS = 2
FILES_PER_ROUND = 200
"""Where the editor watches no files, a root with more is looked over in fewer rounds, at the same cost."""


async def watch(session: Session, editor_id: int | None) -> None:
    """Returns if the editor's process ends."""
    # In a container the id names no process that we can see, and on Windows the probe would kill it.
    watched_id = (
        editor_id if os.name == "posix" and editor_id and editor_id > 0 and _is_alive(editor_id) else 0
    )
    stamps: dict[tuple[str, Path], object] = {}
    rounds = 0
    while not watched_id or _is_alive(watched_id):
        await asyncio.sleep(SECONDS)
        rounds += 1
        before, stamps = stamps, {}
        for root, project in session.projects.items():
            if project.snapshot and not session.editor.watches:
                size = len(project.snapshot.analysis.files)
                if rounds % (1 + size // FILES_PER_ROUND) == 0:
                    session.disk_changed(root)
            for sentinel, path in _sentinels(Path(root)).items():
                stamp = stamps[root, sentinel] = Disk(sentinel.parent).stamp(sentinel.name)
                if stamp != before.get((root, sentinel)):
                    session.disk_changed(join(root, path))


def _sentinels(root: Path) -> dict[Path, str]:
    """Files to poll, and the path that each stands for: Helix reports only its own writes."""
    sentinels = {root / path: path for path in (DECISIONS_PATH, RUNS_PATH, USAGE_PATH)}
    if repository := find_index(root):
        _, index = repository
        # Git rewrites its index whenever it changes a tracked file: checkout, pull, stash, restore or mv.
        sentinels[index] = ""
    return sentinels


def _is_alive(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except PermissionError:
        pass
    except (OSError, OverflowError):
        return False
    return True
