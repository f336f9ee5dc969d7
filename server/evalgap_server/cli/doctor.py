"""`evalgap doctor`. It writes nothing."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping

from evalgap.model import ProblemKind
from evalgap_server.cli.console import emit, styler_for
from evalgap_server.cli.opening import open_report
from evalgap_server.reports import text
from evalgap_server.reports.diagnosis import Diagnosis
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import STATUS_LABELS, count, tally

_PROBLEMS_LISTED = 20
_HEADINGS = {
    ProblemKind.UNREADABLE: "Could not be read",
    ProblemKind.DYNAMIC: "Decided only when the code runs",
    ProblemKind.LIMIT: "Past a limit",
    ProblemKind.SETTING: "Settings and stored data that are not used",
}
_READINESS_STYLES = {"ready": "bold green", "partially_assessable": "bold yellow", "inconclusive": "bold red"}


def doctor(options: Namespace) -> None:
    diagnosis = Diagnosis(Report(open_report(options, warn=False).project))
    if options.json:
        emit(json.dumps(diagnosis.facts(), indent=2, sort_keys=True, default=vars))
    else:
        emit(*_lines(diagnosis, styler_for(diagnosis.report.project.root)))


def _lines(diagnosis: Diagnosis, styler: Styler) -> Iterator[str]:
    report = diagnosis.report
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
        "Not analysed": [_listed(diagnosis.other_languages)],
        "Frameworks": [f"{name}: {_kinds(kinds)}" for name, kinds in diagnosis.constructs.items()]
        or ["none"],
        "Libraries": [", ".join(diagnosis.modelled_libraries)],
        "No model": [
            f"{name}, given agent code in {path}" for name, path in project.analysis.unknown_libraries.items()
        ],
        "Evals": evals or ["none"],
        "Behaviours": [tally({STATUS_LABELS[s]: n for s, n in report.status_counts.items()}) or "none"],
    }
    for label, values in rows.items():
        for index, value in enumerate(filter(None, values)):
            yield f"{styler(('' if index else label).ljust(13), 'bold')}{styler(value)}"
    for kind, heading in _HEADINGS.items():
        if problems := [each for each in diagnosis.problems if each.kind is kind]:
            yield from ("", styler(heading, "bold"), *text.problem_lines(problems, styler, _PROBLEMS_LISTED))
    yield ""
    readiness = styler(diagnosis.readiness.replace("_", " "), _READINESS_STYLES[diagnosis.readiness])
    yield f"Readiness: {readiness}"
    yield from (f"  - {styler(each)}" for each in diagnosis.recommendations())


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{name} ({number:,})" for name, number in sorted(counts.items(), key=lambda each: -each[1])
    )


def _kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(count(number, kind.replace("_", " ")) for kind, number in counts.items())
