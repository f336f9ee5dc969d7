"""Analyses a git revision to compare a project with."""

from evalgap.workspace import Workspace

from evalgap.changes import Revision, compare
from evalgap_server.reports.project import Progress, Project
from evalgap_server.reports.report import Baseline


def baseline(project: Project, revision: Revision, progress: Progress | None = None) -> Baseline:
    with revision:
        exclude = project.workspace.contents.scope.cli_excludes
        before = Workspace(revision, exclude=exclude).analyse(progress=progress)
    return Baseline(revision.name, revision.commit, compare(before, project.analysis))
