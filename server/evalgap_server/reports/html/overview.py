"""The lists at the top of the map: the agents' diff, the findings, the unconfirmed gaps and the decisions."""

from collections.abc import Iterator, Sequence

from evalgap.review import Reviewed
from evalgap_server.reports import agent_text, baseline_text
from evalgap_server.reports.html.marks import CHANGES, DECIDED, facets, severity_mark
from evalgap_server.reports.html.markup import Markup, prose, tag
from evalgap_server.reports.html.panels import Panels
from evalgap_server.reports.report import Report
from evalgap_server.wording import count

_NEWS_UNFOLDED = 8
_ROWS_UNFOLDED = 3

Part = tuple[str, str, int, Sequence[Markup]]
"""A section's id, its heading, how many things it lists, and its contents."""


def overview(report: Report, panels: Panels) -> Iterator[Part]:
    if report.baseline:
        entries = agent_text.entries(report)
        yield "changes", "What changed", len(entries), list(_agents_diff(report, entries))
    featured = {each.finding.id for each in report.featured}
    for id, heading, gaps, room in (
        ("findings", "Findings", report.shown, _NEWS_UNFOLDED),
        ("unconfirmed", "Unconfirmed gaps", report.unconfirmed, _ROWS_UNFOLDED),
    ):
        first = [each for each in gaps if each.finding.id in featured]
        rest = [each for each in gaps if each.finding.id not in featured]
        rows = [_row(report, panels, each) for each in first + rest]
        if rows:
            unfolded = len(first) if report.baseline else min(len(first), room)
            yield (
                id,
                heading,
                len(rows),
                _folded(rows, unfolded, "older" if report.baseline else "more" if first else "below high"),
            )
    gaps = [*report.shown, *report.unconfirmed, *report.hidden]
    if rows := [_row(report, panels, each) for each in gaps if each.decision]:
        yield "decisions", "Decisions", len(rows), _folded(rows, _ROWS_UNFOLDED)
    if others := baseline_text.sections(report):
        yield "other-changes", "Other changes", sum(map(len, others.values())), list(_changes(others))


def problems(report: Report) -> Iterator[Markup]:
    if rows := [_place_row(each.place, each.message) for each in report.problems]:
        heading = tag("summary", f"{count(len(rows), 'place')} could not be read or followed")
        yield tag(
            "details",
            heading,
            tag("div", *rows, id="problems"),
            open=None if report.project.analysis.complete else "",
        )


def _agents_diff(report: Report, entries: Sequence[agent_text.Entry]) -> Iterator[Markup]:
    rows = [
        tag(
            "div",
            _place_row(str(each.place), f"{each.who}: {each.what}"),
            tag("pre", *map(_diff_line, each.diff), class_="diff") if each.diff else None,
        )
        for each in entries
    ]
    yield from _folded(rows, _NEWS_UNFOLDED)
    notes = [agent_text.HOLES] if agent_text.shows_holes(entries) else []
    notes += [] if entries else [agent_text.no_entries(report)]
    yield from (tag("p", prose(each), class_="row note") for each in notes + agent_text.what_to_run(report))


def _diff_line(line: str) -> Markup:
    return tag("ins" if line.startswith("+") else "del", line)


def _changes(sections: dict[str, list[tuple[str, str]]]) -> Iterator[Markup]:
    for heading, rows in sections.items():
        yield tag("h3", heading)
        yield from _folded([_place_row(*each) for each in rows], _ROWS_UNFOLDED)


def _folded(rows: Sequence[Markup], unfolded: int, word: str = "more") -> list[Markup]:
    rest = rows[unfolded:]
    return [
        *rows[:unfolded],
        *([tag("details", tag("summary", f"{len(rest):,} {word}"), *rest)] if rest else []),
    ]


def _place_row(place: str, phrase: str) -> Markup:
    return tag("p", prose(phrase), " ", tag("span", place, class_="place"), class_="row")


def _row(report: Report, panels: Panels, reviewed: Reviewed) -> Markup:
    finding, decision = reviewed
    main = report.project.main_behavior(finding)
    change = next((CHANGES[each.delta] for each in report.news(finding)), None)
    marks = (severity_mark(finding), change, decision and DECIDED)
    status = report.project.analysis.assessments[main.id].status
    return tag(
        "a",
        tag("span", *(each.chip for each in marks if each), class_="marks"),
        tag(
            "span",
            prose(finding.message.replace(finding.doubt.remedy, "") if finding.doubt else finding.message),
            " ",
            tag("span", finding.span, class_="place"),
            decision and tag("em", f"It is {decision}."),
        ),
        href=panels.link_to(reviewed),
        class_="row",
        **facets(status, [finding], change, main.subject, main.symbol, finding.code),
    )
