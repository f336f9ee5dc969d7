"""Analyses a revision and then the disk in one workspace, so that what did not change is analysed once."""

from collections.abc import Iterable, Sequence

from evalgap.changes.revision import Revision
from evalgap.files import Disk, Entry, Source
from evalgap.model import Analysis
from evalgap.workspace import Progress, Workspace


def analyse_baseline(
    revision: Revision, exclude: Sequence[str] = (), progress: Progress | None = None
) -> tuple[Analysis, Workspace]:
    """The revision's analysis, and a workspace that has moved on to the working tree."""
    switch = _Switch(revision)
    workspace = Workspace(switch, exclude=exclude)
    with revision:
        analysis = workspace.analyse(progress=progress)
    switch.source = Disk(revision.root)
    workspace.refresh()
    return analysis, workspace


class _Switch:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.root = source.root

    def entries(self, folder: str) -> Iterable[Entry]:
        return self.source.entries(folder)

    def read(self, path: str, limit: int = -1) -> bytes:
        return self.source.read(path, limit)

    def tracked(self, folder: str) -> frozenset[str]:
        return self.source.tracked(folder)

    def stamp(self, path: str) -> object:
        return self.source.stamp(path)
