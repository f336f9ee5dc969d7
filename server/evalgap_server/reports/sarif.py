"""SARIF 2.1.0, for code scanning."""

import json
from urllib.parse import quote

from evalgap import __version__
from evalgap.model import Code, Finding, ProblemKind, Severity, Span
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.report import Report
from evalgap_server.wording import evidence_phrase, loudness, plain

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "warning", Severity.LOW: "note"}
# A message's brackets would make links, and its braces placeholders.
_MESSAGE = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})

Json = dict[str, object]


def render(report: Report) -> str:
    run = {
        "tool": {
            "driver": {"name": "evalgap", "version": __version__, "rules": [_rule(code) for code in Code]}
        },
        "columnKind": "unicodeCodePoints",
        "invocations": [_invocation(report)],
        "results": [_result(report, each) for each in _alerts(report)],
        "properties": {"inputsDigest": inputs_digest(report)},
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(code: Code) -> Json:
    meaning = {"text": code.meaning}
    return {
        "id": code,
        "name": code.title().replace("-", ""),
        "shortDescription": meaning,
        "fullDescription": meaning,
        "help": {"text": f"{code.meaning} `evalgap suggest PATH:LINE` drafts the missing eval."},
    }


def _invocation(report: Report) -> Json:
    notifications: list[Json] = [
        {
            "level": "error" if each.kind is ProblemKind.UNREADABLE else "note",
            "message": _message(each.message),
            "locations": [_location(report, Span(each.path, each.line, each.line))],
        }
        for each in report.problems
    ]
    if report.notice:
        notifications.append({"level": "warning", "message": _message(report.notice)})
    return {"executionSuccessful": report.understood, "toolExecutionNotifications": notifications}


def _alerts(report: Report) -> list[Finding]:
    """No hidden finding is among them: GitHub ignores `suppressions`, and would open an alert for it."""
    gaps = (each.finding for each in (*report.shown, *report.unconfirmed))
    return [each for each in gaps if each.is_prominent or report.news(each)]


def _result(report: Report, finding: Finding) -> Json:
    properties: Json = {"severity": finding.severity, "stakes": finding.stakes}
    if finding.doubt:
        properties["doubt"] = {"reason": finding.doubt.reason, "remedy": finding.doubt.remedy}
    result: Json = {
        "ruleId": finding.code,
        "ruleIndex": list(Code).index(finding.code),
        "level": _LEVELS[loudness(finding)],
        "message": _message(f"{finding.message} {finding.advice}"),
        "locations": [_location(report, finding.span)],
        "relatedLocations": [
            {"id": number, "message": _message(evidence_phrase(each)), **_location(report, each.eval.span)}
            for number, each in enumerate(finding.closest, start=1)
        ],
        "partialFingerprints": {"evalgapFinding/v1": finding.id},
        "properties": properties,
    }
    if report.baseline:
        result["baselineState"] = "new" if report.news(finding) else "unchanged"
    return result


def _location(report: Report, span: Span) -> Json:
    region = {"startLine": max(span.line, 1), "endLine": max(span.end_line, 1)}
    if span.end_column:
        region |= {"startColumn": span.column + 1, "endColumn": span.end_column + 1}
    uri = quote(report.checkout_prefix + span.path, errors="surrogateescape")
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": region}
    }


def _message(text: str) -> Json:
    return {"text": plain(text).translate(_MESSAGE)}
