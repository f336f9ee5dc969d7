"""GitHub Actions annotations: one workflow command for each finding."""

from evalgap.model import ProblemKind, Severity
from evalgap_server.reports import news
from evalgap_server.reports.report import Report
from evalgap_server.reports.wording import plain, short_id

_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "warning", Severity.LOW: "notice"}
_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_MESSAGE = str.maketrans(_IN_MESSAGE)
_PROPERTY = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})


def render(report: Report) -> str:
    lines = []
    for finding, decision in report.featured:
        level = "notice" if decision else _LEVELS[finding.severity]
        if report.fail_on:
            fails = finding.severity.rank >= report.fail_on.rank
            level = "error" if fails else level.replace("error", "warning")
        message = filter(None, (news.about(report, finding), finding.message, finding.advice))
        title = f"evalgap {finding.code} {short_id(finding.id)}"
        lines.append(_command(report, level, finding.span.path, finding.span.line, title, *message))
    for problem in report.problems:
        if problem.kind is ProblemKind.UNREADABLE:
            lines.append(_command(report, "warning", problem.path, problem.line, "evalgap", problem.message))
    closing = [*report.summary, report.baseline and news.headline(report), report.notice]
    lines += [plain(each) for each in (*closing, report.gate and report.gate.message) if each]
    return "\n".join(lines)


def _command(report: Report, level: str, path: str, line: int, title: str, *message: str) -> str:
    file = plain(report.checkout_prefix + path).translate(_PROPERTY)
    text = "\n".join(map(plain, message)).translate(_MESSAGE)
    return f"::{level} file={file},line={line},title={title.translate(_PROPERTY)}::{text}"
