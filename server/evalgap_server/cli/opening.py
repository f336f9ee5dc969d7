"""Opens the project and builds its report, from the options that the commands share."""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from evalgap.cache import Cache
from evalgap.files import find_root
from evalgap.model import EvalgapError, Severity
from evalgap.review import DECISIONS_PATH
from evalgap.runtime import keep_all
from evalgap_server.cli.console import complain, progress
from evalgap_server.project import Project, UnknownId, relative_to
from evalgap_server.reports.report import Report, compared

_USUAL_BASELINES = ("HEAD", "origin/HEAD", "origin/main", "main", "master", "HEAD^")


def locate(options: Namespace) -> tuple[Path, list[str]]:
    """The root, and the paths below it that the report is narrowed to."""
    start: Path = options.repository or options.root or Path()
    given: list[Path] = [path if path.exists() else start / path for path in options.paths] or [start]
    for path in (start, *given):
        if not path.exists():
            raise EvalgapError(f"{path}: no such file or folder")
    if options.root and not options.root.is_dir():
        raise EvalgapError(f"--root {options.root}: not a folder")
    roots = {options.root.resolve()} if options.root else {find_root(path) for path in given}
    root = roots.pop() if len(roots) == 1 else find_root(Path(os.path.commonpath(roots)))
    paths = []
    for path in given:
        if (relative := relative_to(root, path)) is None:
            raise EvalgapError(f"{path} lies outside the root, {root}")
        paths.append(relative)
    return root, [] if "." in paths else sorted(set(paths))


def least_severity(options: Namespace) -> Severity:
    return Severity(options.severity or Severity.LOW)


def open_report(options: Namespace, *, warn: bool = True, since: str | None = None) -> Report:
    root, paths = locate(options)
    cache = Cache.for_root(root, is_read_only=options.no_save)
    with progress(not options.no_progress) as show:
        if since is None:
            project, baseline = Project.open(root, options.exclude, show, cache), None
        else:
            project, baseline = compared(root, since, options.exclude, show, cache)
    # The analysis lives to the end, and the next collection would walk all of it.
    keep_all()
    project.workspace.store()
    if warn:
        for problem in project.review.problems:
            if problem.path == DECISIONS_PATH:
                complain(str(problem))
    return Report(project, paths, project.agent(options.scope) if options.scope else None, baseline)


def open_report_holding(
    options: Namespace, find: Callable[[Project, str], object] = Project.behavior, *, warn: bool = True
) -> Report:
    """A report in which `find` knows the id. For one that the tree alone lacks, it tries some baselines."""
    report = open_report(options, warn=warn, since=options.baseline)
    try:
        find(report.project, options.id)
    except UnknownId:
        if report.baseline:
            raise
        return _comparison_holding(options)
    return report


def _comparison_holding(options: Namespace) -> Report:
    from evalgap.changes import Revision

    root, tried = locate(options)[0], set()
    for name in _USUAL_BASELINES:
        with suppress(EvalgapError):
            if (commit := Revision(root, name).commit) not in tried:
                tried.add(commit)
                report = open_report(options, warn=False, since=name)
                report.project.behavior(options.id)
                return report
    raise UnknownId(
        f"No finding or behaviour has the id {options.id!r}. `evalgap findings` lists them. "
        "For one that a comparison gave, pass the same --baseline."
    )


def keep_history(project: Project) -> None:
    """Brings the history up to date if there is one. A failure here must not hide what did succeed."""
    try:
        if not project.is_compared:
            project.state.record_save(project.analysis)
    except EvalgapError as error:
        complain(str(error))
