"""Analyses a revision and then the disk in one workspace, so that what did not change is analysed once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evalgap.cache import Cache
from evalgap.changes.profiles import Profiles, read_profiles
from evalgap.changes.revision import Revision
from evalgap.evals.running.setup import new_modules
from evalgap.files import Config, Contents, Disk, FolderEntry, Source
from evalgap.files.config import load_config
from evalgap.model import Analysis, EvalgapError
from evalgap.review import DECISIONS_PATH, Decisions, Review, apply_decisions
from evalgap.review.log import parse_log
from evalgap.workspace import Progress, Workspace


@dataclass(frozen=True, slots=True)
class Baseline:
    """A revision, judged by its own config and decisions."""

    revision: Revision
    config: Config
    analysis: Analysis
    decisions: Decisions
    review: Review
    profiles: Profiles
    alike: Analysis | None = None
    """The working tree with only the evidence from runs that the baseline has too, if any is stored."""


def analyse_baseline(
    revision: Revision,
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
    cache: Cache | None = None,
) -> tuple[Baseline, Workspace]:
    """The baseline, and a workspace that has moved on to the working tree."""
    switch = _Switch(revision)
    workspace = Workspace(switch, exclude=exclude, cache=cache)
    with revision:
        try:
            load_config(revision)
        except EvalgapError:
            revision.borrow_config()  # Or no change that mends it could pass.
        if (runs := workspace.runs).exist():
            runs.admitted = runs.comparable(new_modules(Contents(Disk(revision.root), exclude)).codebase)
        analysis = workspace.work_out(progress=progress)
        decisions = parse_log(revision.read(DECISIONS_PATH) if revision.stamp(DECISIONS_PATH) else b"")
        review = apply_decisions(analysis, decisions, workspace.contents.text)
        profiles = read_profiles(workspace)
        baseline = Baseline(revision, workspace.contents.config, analysis, decisions, review, profiles)
    switch.source = Disk(revision.root)
    workspace.refresh()
    if runs.admitted is not None:
        runs.admitted = frozenset(each.observation.key for each in runs.current)
        baseline = replace(baseline, alike=workspace.analyse(progress=progress))
        runs.admitted = None
    return baseline, workspace


class _Switch:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.root = source.root

    def entries(self, folder: str) -> Iterable[FolderEntry]:
        return self.source.entries(folder)

    def read(self, path: str, limit: int = -1) -> bytes:
        return self.source.read(path, limit)

    def tracked(self, folder: str) -> frozenset[str]:
        return self.source.tracked(folder)

    def stamp(self, path: str) -> object:
        return self.source.stamp(path)
