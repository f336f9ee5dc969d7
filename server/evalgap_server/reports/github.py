"""GitHub Actions annotations: workflow commands for the worst findings, and log lines for the rest."""

from collections.abc import Iterator
from typing import NamedTuple

from evalgap.model import Finding, ProblemKind, Severity
from evalgap_server.reports import agent_text, baseline_text
from evalgap_server.reports.report import Report
from evalgap_server.wording import count, loudness, plain, short_id

MAX_PER_LEVEL = 10
"""GitHub drops a step's further annotations without a word."""

_DIFF_LINES = 20
_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "warning", Severity.LOW: "notice"}
_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE = str.maketrans(_IN_MESSAGE)
_PROPERTY = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


class _Annotation(NamedTuple):
    level: str
    path: str
    line: int
    title: str
    message: tuple[str, ...]


def render(report: Report) -> str:
    annotations = list(_annotations(report))
    lines = [plain(each) for each in _agents_diff(report)] if report.baseline else []
    for level in _LEVELS.values():
        alike = [each for each in annotations if each.level == level]
        shown, cut = alike[:MAX_PER_LEVEL], alike[MAX_PER_LEVEL:]
        if cut:
            more = f"GitHub shows no more. This step's log lists {count(len(cut), f'more {level}')}."
            shown[-1] = shown[-1]._replace(message=(*shown[-1].message, more))
        lines += [_command(report, each) for each in shown]
        lines += [_log_line(report, each) for each in cut]
    closing = [*report.summary, report.baseline and baseline_text.headline(report), report.notice]
    closing += agent_text.what_to_run(report) if report.baseline else []
    lines += [plain(each) for each in (*closing, report.gate and report.gate.message) if each]
    return "\n".join(lines)


def _agents_diff(report: Report) -> Iterator[str]:
    entries = [agent_text.abridged(each, _DIFF_LINES) for each in agent_text.entries(report)]
    for each in entries:
        yield f"Changed at {report.checkout_prefix}{each.place}, {each.who}: {each.what}"
        yield from (f"  {line}" for line in each.diff)
    if agent_text.shows_holes(entries):
        yield agent_text.HOLES


def _annotations(report: Report) -> Iterator[_Annotation]:
    """Worst first. A file that could not be read comes before all, since it may hide anything."""
    for problem in report.problems:
        if problem.kind is ProblemKind.UNREADABLE or problem in report.unread:
            level = "error" if report.fail_on and problem in report.unread else "warning"
            yield _Annotation(level, problem.path, problem.line, "evalgap", (problem.message,))
    for finding, decision in sorted(report.featured, key=lambda each: -each.finding.severity.rank):
        title = (
            f"evalgap {finding.code} {short_id(finding.id)}{'' if finding.is_certain else ' (unconfirmed)'}"
        )
        message = tuple(filter(None, (baseline_text.about(report, finding), finding.message, finding.advice)))
        level = _level(report, finding, is_decided=decision is not None)
        yield _Annotation(level, finding.span.path, finding.span.line, title, message)


def _level(report: Report, finding: Finding, is_decided: bool) -> str:
    if report.fails(finding):
        return "error"
    level = "notice" if is_decided else _LEVELS[loudness(finding)]
    return "warning" if report.fail_on and level == "error" else level


def _command(report: Report, annotation: _Annotation) -> str:
    level, path, line, title, message = annotation
    file = plain(report.checkout_prefix + path).translate(_PROPERTY)
    text = "\n".join(map(plain, message)).translate(_MESSAGE)
    return f"::{level} file={file},line={line},title={title.translate(_PROPERTY)}::{text}"


def _log_line(report: Report, annotation: _Annotation) -> str:
    level, path, line, title, message = annotation
    return plain(
        f"Not annotated: {level} at {report.checkout_prefix}{path}:{line}, {title}: {' '.join(message)}"
    )
