"""A digest of the inputs that a report came from, so that it can be reproduced."""

import hashlib
from contextlib import suppress

from evalgap import __version__
from evalgap.review import DECISIONS_PATH
from evalgap.review.folder import RUNS_PATH
from evalgap_server.reports.report import Report

_READ_SUFFIXES = (
    ".py",
    ".pyi",
    ".ipynb",
    ".toml",
    ".json",
    ".jsonc",
    ".jsonl",
    ".yaml",
    ".yml",
    ".csv",
    ".tsv",
)


def inputs_digest(report: Report) -> str:
    """Covers evalgap's version, the options, the decisions, the usage, and each file that it may read."""
    project = report.project
    contents, analysis = project.workspace.contents, project.analysis
    options = (
        __version__,
        contents.config,
        contents.scope.cli_excludes,
        tuple(report.paths),
        report.scope and report.scope.id,
        report.baseline and report.baseline.commit,
        report.fail_on and report.fail_on.value,
    )
    paths = {path for path in analysis.files if path.endswith(_READ_SUFFIXES)}
    paths.update(*(agent.linked_files for agent in analysis.agents), analysis.eval_files)
    if project.state.decisions().entries:
        paths.add(DECISIONS_PATH)
    # Reading the evidence takes the engine, which a result from the cache does without.
    if contents.source.stamp(RUNS_PATH) and project.workspace.runs.exist():
        paths.add(RUNS_PATH)
    digest = hashlib.sha256(ascii((*options, *sorted(analysis.usage.items()))).encode())
    for path in sorted(paths):
        with suppress(OSError):
            data = contents.source.read(path)
            digest.update(ascii((path, len(data))).encode())
            digest.update(data)
    return f"sha256:{digest.hexdigest()}"
