"""Markdown for a pull-request comment or a step summary."""

import re
from collections.abc import Iterator, Sequence

from evalgap import __version__
from evalgap.model import ProblemKind
from evalgap.review import Reviewed
from evalgap_server.reports import baseline_text
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.report import Report
from evalgap_server.wording import count, evidence_phrase, grade, plain, short_id

_LONGEST_TEXT = 600
_COMMENT_ROOM = 40_000
"""For the findings. GitHub refuses a comment of more than 65,536 characters."""
_ROWS_LISTED = 15

_MARKUP = re.compile(r"[\\`*_\[\]|~$!#]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Escaping does not stop GitHub from linking addresses, mentions and issue numbers. A code span does.
_CODE = re.compile(r"`([^`]+)`|([^\s`]*(?:@|://|www\.|#\d)[^\s`]*)")


def render(report: Report, limit: int | None) -> str:
    return "\n\n".join(_blocks(report, limit))


def _blocks(report: Report, limit: int | None) -> Iterator[str]:
    yield "## evalgap"
    if report.gate:
        yield f"**{_text(report.gate.message)}**"
    if report.baseline:
        yield _text(baseline_text.headline(report))
    if report.notice:
        yield f"> {_text(report.notice)}"
    if report.featured:
        rows, room = [], _COMMENT_ROOM
        for each in report.featured[:limit]:
            rows.append(_row(report, each))
            room -= len(rows[-1])
            if room < 0 and limit is not None:
                break
        yield "\n".join(["| Severity | Where | Gap | To close | Id |", "|---|---|---|---|---|", *rows])
        if rest := len(report.featured) - len(rows):
            yield f"... and {count(rest, 'more finding')}."
    unread = [(f"{p.path}:{p.line}", p.message) for p in report.problems if p.kind is ProblemKind.UNREADABLE]
    sections = baseline_text.sections(report)
    if unread:
        sections["Problems"] = unread
    for heading, listed in sections.items():
        yield f"### {heading}"
        yield _list(listed, None if limit is None else _ROWS_LISTED)
    yield " ".join(map(_text, report.summary))
    yield f"<sub>evalgap {__version__}, inputs `{inputs_digest(report)}`</sub>"


def _row(report: Report, reviewed: Reviewed) -> str:
    finding = reviewed.finding
    gap = [baseline_text.about(report, finding), finding.message]
    gap += [f"Closest: {evidence_phrase(each, finding.message)}" for each in finding.closest[:1]]
    gap += [f"It is {reviewed.decision}."] if reviewed.decision else []
    cells = (
        grade(finding),
        _code(str(finding.span), in_table=True),
        "<br>".join(_text(each, in_table=True) for each in gap if each),
        _text(finding.advice, in_table=True),
        f"`{short_id(finding.id)}`",
    )
    return f"| {' | '.join(cells)} |"


def _list(rows: Sequence[tuple[str, str]], limit: int | None) -> str:
    lines = [f"- {_code(place)} {_text(phrase)}" for place, phrase in rows[:limit]]
    if rest := len(rows) - len(lines):
        lines.append(f"- ... and {rest:,} more")
    return "\n".join(lines)


def _text(text: str, in_table: bool = False) -> str:
    """Keeps code spans, and makes all else literal."""
    text = plain(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")
    pieces: list[str] = []
    done = 0
    for match in _CODE.finditer(text):
        between = _literal(text[done : match.start()])
        if pieces and not between:
            between = " "  # Two spans that touched would read as one longer fence.
        pieces += [between, _code(match[1] or match[2], in_table)]
        done = match.end()
    return "".join([*pieces, _literal(text[done:])])


def _literal(text: str) -> str:
    return _MARKUP.sub(_escape, text).translate(_ENTITIES).replace("\\`", "&#96;")


def _escape(match: re.Match[str]) -> str:
    around = match.string[max(match.start() - 1, 0) : match.end() + 1]
    within_a_word = match[0] == "_" and len(around) == 3 and around[0].isalnum() and around[2].isalnum()
    return match[0] if within_a_word else f"\\{match[0]}"


def _code(text: str, in_table: bool = False) -> str:
    text = plain(text).replace("|", "\\|") if in_table else plain(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
