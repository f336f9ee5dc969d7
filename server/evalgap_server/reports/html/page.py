"""Assembles the HTML report from its sections."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

from evalgap import __version__
from evalgap.model import Agent, Behavior, BehaviorType, Status
from evalgap_server.reports import baseline_text
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.html.drawing import Artist, arrowheads
from evalgap_server.reports.html.markup import WORST_FIRST, Markup, badge, prose, severity_badge, tag
from evalgap_server.reports.html.panels import Panels
from evalgap_server.reports.report import Report
from evalgap_server.wording import count

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>evalgap map</title>"""
_LEGEND = (
    "A box is a tool or step, and its squares are its outcomes. A thick arrow is a route or a handoff, "
    "and a thin one is always taken. Click any of them."
)
_FINDINGS_UNFOLDED = 5


class _Section(NamedTuple):
    name: str
    path: str
    about: str
    behaviors: Sequence[Behavior]
    agent: Agent | None = None


def render(report: Report) -> str:
    panels = Panels(report)
    artist = Artist(panels)
    sections = list(_sections(report))
    main = tag(
        "main",
        *_overview(report, panels),
        *(
            tag(
                "section",
                tag("h2", each.name, " ", _tally(report, each)),
                tag("p", each.about, class_="place"),
                *_drawings(each, artist),
                id=f"section-{number}",
            )
            for number, each in enumerate(sections)
        ),
        tag("p", f"evalgap {__version__}, inputs {inputs_digest(report)}", class_="place"),
    )
    style = Markup(files(__package__).joinpath("map.css").read_text(encoding="utf-8"))
    navigation = tag("nav", tag("a", tag("h1", "evalgap"), href="#top"), *_contents(report, sections))
    return "\n".join(
        (_HEAD, tag("style", style), arrowheads(), navigation, main, *panels.render(), "</html>")
    )


def _contents(report: Report, sections: Sequence[_Section]) -> Iterator[Markup]:
    for path, group in groupby(enumerate(sections), key=lambda each: each[1].path):
        yield tag("p", tag("bdi", path), class_="place", title=path)
        for number, each in group:
            yield tag(
                "a", tag("span", each.name), _tally(report, each), href=f"#section-{number}", title=each.name
            )


def _overview(report: Report, panels: Panels) -> Iterator[Markup]:
    headlines = (
        report.gate and report.gate.message,
        report.baseline and baseline_text.headline(report),
        report.notice,
    )
    yield from (tag("p", prose(each), class_="notice") for each in headlines if each)
    yield tag("p", " ".join(report.summary), class_="summary")
    yield tag("p", *map(badge, Status), " ", _LEGEND, class_="note")
    rows = [
        tag(
            "a",
            severity_badge(finding),
            tag("span", prose(finding.message), " ", tag("span", finding.span, class_="place")),
            href=panels.link(report.project.main_behavior(finding)),
            class_="row",
        )
        for finding, _ in report.featured
    ]
    yield from rows[:_FINDINGS_UNFOLDED]
    if rest := rows[_FINDINGS_UNFOLDED:]:
        yield tag("details", tag("summary", count(len(rest), "more finding")), *rest)
    if problems := [
        tag("p", f"{p.path}:{p.line}: ", prose(p.message), class_="note") for p in report.problems
    ]:
        heading = tag("summary", f"{count(len(problems), 'place')} could not be read or followed")
        yield tag("details", heading, *problems, open=None if report.project.analysis.complete else "")


def _sections(report: Report) -> Iterator[_Section]:
    """Each agent that holds something; then what none holds."""
    rest = {key: each for key, each in report.behaviors.items() if each.type is not BehaviorType.AGENT}
    held: set[str] = set()
    for agent in report.agents:
        if behaviors := [rest[each] for each in agent.behavior_ids if each in rest]:
            held.update(agent.behavior_ids)
            yield _Section(
                agent.name, agent.span.path, f"{agent.framework} {agent.kind}, {agent.span}", behaviors, agent
            )
    if loose := [each for key, each in rest.items() if key not in held]:
        where = count(len({each.span.path for each in loose}), "file")
        yield _Section("No known agent", "", f"Held by no agent that evalgap can see, in {where}", loose)


def _drawings(section: _Section, artist: Artist) -> Iterator[Markup]:
    shown = {each.id for each in section.behaviors}
    edges = [each for each in section.agent.edges if each.behavior_id in shown] if section.agent else []
    drawn = {each.behavior_id for each in edges}
    names = {name for each in edges for name in (each.source, each.target)}
    heads = [each for each in section.behaviors if each.unit_id in (None, each.id) and each.id not in drawn]
    steps = {each.subject: each for each in heads if each.subject in names}
    if edges:
        yield artist.flow(edges, steps)
    routers = {
        each.unit_id for each in section.behaviors if each.id in drawn and each.type is BehaviorType.ROUTE
    }
    if others := [each for each in heads if steps.get(each.subject) is not each and each.id not in routers]:
        yield artist.fan(section.name, others)


def _tally(report: Report, section: _Section) -> Markup:
    counts = Counter(report.project.analysis.assessments[each.id].status for each in section.behaviors)
    return tag("span", *(badge(each, counts[each]) for each in WORST_FIRST if counts[each]), class_="tally")
