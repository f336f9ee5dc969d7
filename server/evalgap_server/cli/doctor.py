"""`evalgap doctor`. It writes nothing."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping

from evalgap.model import ProblemKind
from evalgap_server.cli.console import emit, pen_for
from evalgap_server.cli.opening import open_report
from evalgap_server.reports import text
from evalgap_server.reports.checkup import Checkup
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import Pen
from evalgap_server.reports.wording import STATUS_LABELS, count, tally

_PROBLEMS_LISTED = 20
_HEADINGS = {
    ProblemKind.UNREADABLE: "Could not be read",
    ProblemKind.DYNAMIC: "Decided only when the code runs",
    ProblemKind.LIMIT: "Past a limit",
}
_READINESS_STYLES = {"ready": "bold green", "partially_assessable": "bold yellow", "inconclusive": "bold red"}


def doctor(options: Namespace) -> None:
    checkup = Checkup(Report(open_report(options, warn=False).project))
    if options.json:
        emit(json.dumps(checkup.facts(), indent=2, sort_keys=True, default=vars))
    else:
        emit(*_lines(checkup, pen_for(checkup.report.project.root)))


def _lines(checkup: Checkup, pen: Pen) -> Iterator[str]:
    report = checkup.report
    project, contents = report.project, report.project.workspace.contents
    python = sum(path.endswith(".py") for path in project.analysis.files)
    reasons = Counter(reason.replace("_", " ") for reason in contents.excluded.values())
    evals = [
        f"{name}: {sum(files.values()):,} in {count(len(files), 'file')}"
        for name, files in sorted(project.analysis.eval_counts.items())
        if files
    ]
    rows = {
        "Root": [str(project.root)],
        "Config": [contents.config.path or "none, so the defaults apply"],
        "Include": [", ".join(contents.config.include)],
        "Exclude": [", ".join((*contents.config.exclude, *contents.scope.cli_excludes))],
        "Files": [f"{len(project.analysis.files):,} in scope, {python:,} of them Python"],
        "Left out": [_listed(reasons)],
        "Not analysed": [_listed(checkup.other_languages)],
        "Frameworks": [f"{name}: {_kinds(kinds)}" for name, kinds in checkup.constructs.items()] or ["none"],
        "Libraries": [", ".join(checkup.modelled_libraries)],
        "No model": [
            f"{name}, given agent code in {path}" for name, path in project.analysis.unknown_libraries.items()
        ],
        "Evals": evals or ["none"],
        "Behaviours": [tally({STATUS_LABELS[s]: n for s, n in report.status_counts.items()}) or "none"],
    }
    for label, values in rows.items():
        for index, value in enumerate(filter(None, values)):
            yield f"{pen(('' if index else label).ljust(13), 'bold')}{pen(value)}"
    for kind, heading in _HEADINGS.items():
        if problems := [each for each in checkup.problems if each.kind is kind]:
            yield from ("", pen(heading, "bold"), *text.problem_lines(problems, pen, _PROBLEMS_LISTED))
    yield ""
    yield f"Readiness: {pen(checkup.readiness.replace('_', ' '), _READINESS_STYLES[checkup.readiness])}"
    yield from (f"  - {pen(each)}" for each in checkup.recommendations())


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{name} ({number:,})" for name, number in sorted(counts.items(), key=lambda each: -each[1])
    )


def _kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(count(number, kind.replace("_", " ")) for kind, number in counts.items())
