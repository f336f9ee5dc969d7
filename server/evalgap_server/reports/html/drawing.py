"""Draws a graph: cards and labels, placed over an SVG of its edges."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from evalgap.model import BehaviorType, Edge, Status
from evalgap_server.reports.html.cards import Card, chip_width, text_width
from evalgap_server.reports.html.layout import Link, Point, lay_out
from evalgap_server.reports.html.marks import Standing
from evalgap_server.reports.html.markup import SIGNS, WORST_FIRST, Markup, shortened, tag
from evalgap_server.reports.html.panels import Panels
from evalgap_server.reports.report import Report
from evalgap_server.wording import STATUS_LABELS, behavior_phrase

_LONGEST_LABEL = 36
# Sizes are in pixels.
_NARROWEST_BOX = 84.0
_WIDEST_BOX = 420.0
_BOX_PADDING = 24
_LABEL_PADDING = 14


class _Arrow:
    """All the edges from one step to another."""

    def __init__(self, report: Report, panels: Panels, edges: Sequence[Edge]) -> None:
        analysis = report.project.analysis
        behaviors = [analysis.behaviors[key] for key in dict.fromkeys(each.behavior_id for each in edges)]
        statuses = {each: analysis.assessments[each.id].status for each in behaviors}
        worst = min(behaviors, key=lambda each: WORST_FIRST.index(statuses[each]))
        self._standing = Standing(report, behaviors)
        self._marks = list(self._standing.marks(with_severity=False))
        self._link = {each: panels.link(each) for each in behaviors}[worst]
        self._title = "; ".join(f"{behavior_phrase(it)}: {STATUS_LABELS[statuses[it]]}" for it in behaviors)
        label = " | ".join(dict.fromkeys(each.label for each in edges if each.label))
        self._kind = "handoff" if worst.type is BehaviorType.HANDOFF else "route" if label else "always"
        self._label = shortened(label or "handoff" * (self._kind == "handoff"), _LONGEST_LABEL)

    @property
    def label_width(self) -> float:
        if not (self._label or self._marks):
            return 0
        chips = sum(chip_width(each.text) for each in self._marks)
        return text_width(f"? {self._label}") + chips + _LABEL_PADDING

    def line(self, points: Sequence[Point]) -> Markup:
        path, status = _curve(points), self._standing.status
        return tag(
            "a",
            tag("title", self._title),
            tag("path", d=path, class_="reach"),
            tag("path", d=path, class_=f"line {self._kind}", marker_end=f"url(#arrow-{status})"),
            href=self._link,
            class_=f"edge {status}",
            tabindex=-1 if self.label_width else None,
            **self._standing.facets(),
        )

    def label(self, style: str) -> Markup:
        status = self._standing.status
        return tag(
            "a",
            tag("span", tag("i", SIGNS[status]), " ", self._label, *(each.chip for each in self._marks)),
            href=self._link,
            title=self._title,
            class_=f"label {status}",
            style=style,
            **self._standing.facets(self._label),
        )


def draw(report: Report, panels: Panels, edges: Sequence[Edge], cards: Mapping[str, Card]) -> Markup:
    joined: dict[Link, list[Edge]] = {}
    for edge in edges:
        joined.setdefault((edge.source, edge.target), []).append(edge)
    arrows = {link: _Arrow(report, panels, each) for link, each in joined.items()}
    boxes = {
        name: min(max(it.width + _BOX_PADDING, _NARROWEST_BOX), _WIDEST_BOX) for name, it in cards.items()
    }
    labels = {link: each.label_width for link, each in arrows.items()}
    layout = lay_out(boxes, labels)

    def placed(key: str | Link, width: float) -> str:
        return "left:{:.0f}px;top:{:.0f}px;width:{:.0f}px".format(*layout.corners[key], width)

    lines = (each.line(layout.routes[link]) for link, each in arrows.items())
    canvas = tag(
        "div",
        tag("svg", *lines, width=float(layout.width), height=float(layout.height)),
        *(each.render(placed(name, boxes[name])) for name, each in cards.items()),
        *(each.label(placed(link, labels[link])) for link, each in arrows.items() if labels[link]),
        style=f"--width:{layout.width:.0f}px",
    )
    return tag("div", canvas, class_="drawing")


def arrowheads() -> Markup:
    size = {"markerWidth": 9, "markerHeight": 9, "markerUnits": "userSpaceOnUse", "refX": 8, "refY": "4.5"}
    markers = (
        tag(
            "marker", tag("path", d="M0 0L9 4.5L0 9z", class_=each), id=f"arrow-{each}", orient="auto", **size
        )
        for each in Status
    )
    return tag("svg", *markers, class_="definitions", aria_hidden="true")


def _curve(points: Sequence[Point]) -> str:
    bends = (
        f"C{x0:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in pairwise(points)
    )
    return f"M{points[0][0]:.0f} {points[0][1]:.0f}{''.join(bends)}"
