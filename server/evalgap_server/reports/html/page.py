"""Assembles the map from its sections."""

import tomllib
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from itertools import groupby

from evalgap import __version__
from evalgap.files import Unreadable
from evalgap_server.project import Project
from evalgap_server.reports import baseline_text
from evalgap_server.reports.digest import inputs_digest
from evalgap_server.reports.html.agents import Agents
from evalgap_server.reports.html.drawing import arrowheads
from evalgap_server.reports.html.legend import filters, legend
from evalgap_server.reports.html.markup import Markup, prose, tag
from evalgap_server.reports.html.overview import Part, overview, problems
from evalgap_server.reports.html.panels import Panels
from evalgap_server.reports.report import Report

# The policy lets only our own script run, and nothing load.
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'">
<meta name="viewport" content="width=device-width, initial-scale=1">"""


def render(report: Report) -> str:
    panels = Panels(report)
    agents, lists = Agents(report, panels), list(overview(report, panels))
    name = _name_of(report.project)
    headlines = (
        report.gate and report.gate.message,
        report.baseline and baseline_text.headline(report),
        report.notice,
    )
    main = tag(
        "main",
        filters(report),
        tag("p", id="missing", class_="notice", role="alert", hidden=""),
        *(tag("p", prose(each), class_="notice") for each in headlines if each),
        tag("p", " ".join(report.summary), class_="summary"),
        *problems(report),
        *(tag("section", tag("h2", heading), *body, id=id) for id, heading, _, body in lists),
        legend(report),
        *map(agents.render, agents.sections),
        tag("footer", f"evalgap {__version__}, inputs {inputs_digest(report)}", class_="place"),
    )
    navigation = tag("nav", tag("h1", name, " ", tag("small", "evalgap map")), *_contents(lists, agents))
    style, script = (
        Markup(files(__package__).joinpath(it).read_text("utf-8")) for it in ("map.css", "map.js")
    )
    return "\n".join(
        (
            _HEAD.format(script=b64encode(sha256(script.encode()).digest()).decode()),
            tag("title", f"{name}: evalgap map"),
            tag("style", style),
            arrowheads(),
            navigation,
            main,
            *panels.render(),
            tag("script", script),
            "</html>",
        )
    )


def _name_of(project: Project) -> str:
    with suppress(Unreadable, tomllib.TOMLDecodeError, KeyError, TypeError):
        return str(tomllib.loads(project.workspace.contents.text("pyproject.toml"))["project"]["name"])
    return project.root.name


def _contents(lists: Sequence[Part], agents: Agents) -> Iterator[Markup]:
    for id, heading, number, _ in lists:
        yield tag("a", tag("span", heading), tag("span", f"{number:,}", class_="note"), href=f"#{id}")
    for path, sections in groupby(agents.sections, key=lambda each: each.agent and each.agent.span.path):
        links = (tag("a", tag("span", it.name), agents.tally(it), href=f"#{it.id}") for it in sections)
        yield tag("div", path and tag("p", tag("bdi", path), class_="place", title=path), *links)
