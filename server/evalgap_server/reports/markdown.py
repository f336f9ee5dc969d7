"""Markdown for a pull-request comment or a step summary."""

import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten

from evalgap import __version__
from evalgap.model import Finding, ProblemKind
from evalgap.review import Reviewed
from evalgap_server.reports import agent_text, baseline_text
from evalgap_server.reports.agent_text import Entry, abridged
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.report import Report
from evalgap_server.wording import evidence_phrase, grade, more_gaps, plain, short_id

_LONGEST_TEXT = 600
_LONGEST_LINE = 200
_COMMENT_ROOM = 30_000
"""For the findings. GitHub refuses a comment of more than 65,536 characters."""
_ROWS_LISTED = 15
_SCREEN_ENTRIES, _SCREEN_DIFF_LINES, _SCREEN_FINDINGS = 10, 12, 4
_FOLDED_ENTRIES, _FOLDED_DIFF_LINES = 30, 80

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
        yield from _comparison(report, limit)
    else:
        yield from (f"> {_text(each)}" for each in [report.notice] if each)
        yield from _table(report, limit)
        yield from _sections({"Problems": _unread(report)}, limit)
        yield " ".join(map(_text, report.summary))
    yield f"<sub>evalgap {__version__}, inputs `{inputs_digest(report)}`</sub>"


def _comparison(report: Report, limit: int | None) -> Iterator[str]:
    """One screen: what changed, what is now unverified, and what to run. The rest is folded away."""
    entries, sections = agent_text.entries(report), baseline_text.sections(report)
    leading = entries if len(entries) <= _SCREEN_ENTRIES else agent_text.by_agent(entries)
    on_screen = _fitted(leading, _SCREEN_ENTRIES, _SCREEN_DIFF_LINES)
    yield "### What changed"
    yield _entries(on_screen, len(leading)) or _text(agent_text.no_entries(report))
    if agent_text.shows_holes(on_screen):
        yield _text(agent_text.HOLES)
    yield "### What is now unverified"
    yield " ".join(_text(each) for each in (baseline_text.headline(report), report.notice) if each)
    worst = sorted(report.featured, key=lambda each: not report.fails(each.finding))
    if worst:
        yield _list([_line(each.finding) for each in worst], _SCREEN_FINDINGS)
    decisions = sections.pop(baseline_text.DECISIONS, [])
    yield from _sections({baseline_text.DECISIONS: decisions, "Problems": _unread(report)}, limit)
    if to_run := agent_text.what_to_run(report):
        yield "### What to run"
        yield " ".join(map(_text, to_run))
    yield "<details><summary>Details</summary>"
    if on_screen != entries:
        folded = entries if limit is None else _fitted(entries, _FOLDED_ENTRIES, _FOLDED_DIFF_LINES)
        yield _entries(folded, len(entries))
    yield from _table(report, limit)
    yield from _sections(sections, limit)
    yield " ".join(map(_text, report.summary))
    yield "</details>"


def _fitted(entries: Sequence[Entry], most: int, room: int) -> list[Entry]:
    """The diffs share `room` lines, a pair at a time."""
    shares = [0] * len(entries[:most])
    for _ in range(room):
        for position, each in enumerate(entries[:most]):
            more = min(2, len(each.diff) - shares[position])
            shares[position] += more if sum(shares) + more <= room else 0
    return [abridged(each, share) for each, share in zip(entries, shares, strict=False)]


def _entries(entries: Sequence[Entry], total: int) -> str:
    lines = []
    for each in entries:
        lines.append(f"- {_text(each.who)}: {_text(each.what)} · {_code(str(each.place))}")
        if each.diff:
            fence = _fence(" ".join(each.diff)).ljust(3, "`")
            lines += [f"  {plain(line)}" for line in (f"{fence}diff", *each.diff, fence)]
    if rest := total - len(entries):
        lines.append(f"- ... and {rest:,} more")
    return "\n".join(lines)


def _line(finding: Finding) -> str:
    claim = finding.message.removesuffix(f" {finding.doubt.remedy}") if finding.doubt else finding.message
    claim = shorten(claim, _LONGEST_LINE, placeholder=" ...")
    return f"**{grade(finding)}** {_text(claim)} {_code(str(finding.span))} `{short_id(finding.id)}`"


def _table(report: Report, limit: int | None) -> Iterator[str]:
    rows, room = [], _COMMENT_ROOM
    for each in report.featured[:limit]:
        rows.append(_row(report, each))
        room -= len(rows[-1])
        if room < 0 and limit is not None:
            break
    if rows:
        yield "\n".join(["| Severity | Where | Gap | To close | Id |", "|---|---|---|---|---|", *rows])
    if rest := report.featured[len(rows) :]:
        yield f"... and {more_gaps(each.finding for each in rest)}."


def _unread(report: Report) -> list[tuple[str, str]]:
    return [(p.place, p.message) for p in report.problems if p.kind is ProblemKind.UNREADABLE]


def _sections(sections: Mapping[str, Sequence[tuple[str, str]]], limit: int | None) -> Iterator[str]:
    for heading, rows in sections.items():
        if rows:
            yield f"### {heading}"
            lines = [f"{_code(place)} {_text(phrase)}" for place, phrase in rows]
            yield _list(lines, None if limit is None else _ROWS_LISTED)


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


def _list(items: Sequence[str], limit: int | None) -> str:
    lines = [f"- {each}" for each in items[:limit]]
    if rest := len(items) - len(lines):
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
    return f"{_fence(text)} {text} {_fence(text)}" if "`" in text else f"`{text}`"


def _fence(text: str) -> str:
    """More backticks than any run of them in the text."""
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
