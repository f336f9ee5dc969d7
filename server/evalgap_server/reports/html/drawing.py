"""Draws an agent's behaviours as SVG."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from evalgap.model import Behavior, Edge, Status
from evalgap_server.reports.html.layout import BOX_HEIGHT, Link, Point, lay_out
from evalgap_server.reports.html.markup import SIGNS, WORST_FIRST, Markup, tag
from evalgap_server.reports.html.panels import Panels
from evalgap_server.wording import STATUS_LABELS, behavior_phrase

# Sizes are in pixels.
_CHARACTER = 7.4
_NARROWEST_BOX = 84.0
_LONGEST_LABEL = 34
_PAGE_WIDTH = 920
_MARGIN = 8
_PIP = 11
_RAIL = 18
_ENDS = {"__start__": "START", "__end__": "END"}


class Artist:
    def __init__(self, panels: Panels) -> None:
        self._panels = panels
        self._project = panels.project

    def flow(self, edges: Sequence[Edge], steps: dict[str, Behavior]) -> Markup:
        """Steps or agents, with the routes and handoffs between them."""
        links: dict[Link, list[Behavior]] = {}
        for edge in edges:
            links.setdefault((edge.source, edge.target), []).append(
                self._project.analysis.behaviors[edge.behavior_id]
            )
        widths = {name: _width(name) for link in links for name in link}
        layout = lay_out(widths, list(links))
        shapes = []
        for link, behaviors in links.items():
            if route := layout.routes.get(link):
                shapes.append(self._edge(_curve(route), behaviors))
            else:
                x, y = layout.corners[link[0]]
                shapes.append(self._edge(f"M{x + widths[link[0]]:.0f} {y + 10} c28 -8 28 32 0 24", behaviors))
        shapes += [self._box(name, steps.get(name), layout.corners[name], widths[name]) for name in widths]
        return _svg(layout.width, layout.height, shapes)

    def fan(self, holder: str, held: Sequence[Behavior]) -> Markup:
        """A holder with what it holds hanging from rails, worst first. It grows downward, however many."""
        held = sorted(held, key=lambda each: WORST_FIRST.index(self._status(each)))
        width = max(_width(each.subject) for each in held)
        columns = max(int(_PAGE_WIDTH // (width + _RAIL)), 1)
        rails, boxes = [], [self._box(holder, None, (0, 0), _width(holder))]
        for index, behavior in enumerate(held):
            row, column = divmod(index, columns)
            x, y = 2 * _RAIL + column * (width + _RAIL), (row + 1) * (BOX_HEIGHT + _RAIL) + _MARGIN
            rails.append(f"M{_RAIL} {BOX_HEIGHT}V{y - _RAIL // 2}H{x + width / 2:.0f}V{y}")
            boxes.append(self._box(behavior.subject, behavior, (x, y), width))
        right = max(_RAIL + min(columns, len(held)) * (width + _RAIL), _width(holder))
        return _svg(right, y + BOX_HEIGHT, [tag("path", d="".join(rails), class_="rail"), *boxes])

    def _box(self, name: str, behavior: Behavior | None, corner: Point, width: float) -> Markup:
        x, y = map(float, corner)
        name = _ENDS.get(name, name)
        label = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}\u2026"
        frame = tag("rect", x=x, y=y, width=width, height=BOX_HEIGHT, rx=7)
        if behavior is None:
            text = tag("text", label, x=x + width / 2, y=y + 27, text_anchor="middle")
            return tag("g", tag("title", name), frame, text, class_="box bare")
        status = self._status(behavior)
        pips = list(self._pips(behavior, x + 11, y + 28, room=int((width - 22) // _PIP)))
        return tag(
            "a",
            tag("title", f"{name} ({behavior.anchor}): {STATUS_LABELS[status]}"),
            frame,
            tag("text", f"{SIGNS[status]} {label}", x=x + 10, y=y + (20 if pips else 27)),
            *pips,
            href=self._panels.link(behavior),
            class_=f"box {status}",
        )

    def _pips(self, behavior: Behavior, x: float, y: float, room: int) -> Iterator[Markup]:
        """One small square for each outcome. They narrow if there are many."""
        outcomes = self._project.outcomes(behavior.id)
        pitch = _PIP * min(room / max(len(outcomes), 1), 1)
        for index, outcome in enumerate(outcomes):
            status = self._project.analysis.assessments[outcome.id].status
            place = {"x": x + index * pitch, "y": y, "width": max(pitch - 3, 1.0), "height": 8}
            yield tag("rect", tag("title", outcome.description), **place, class_=f"pip {status}")

    def _edge(self, path: str, behaviors: Sequence[Behavior]) -> Markup:
        assessments = self._project.analysis.assessments
        worst = min(behaviors, key=lambda each: WORST_FIRST.index(assessments[each.id].status))
        status = assessments[worst.id].status
        return tag(
            "a",
            tag("title", f"{behavior_phrase(worst)}: {STATUS_LABELS[status]}"),
            tag("path", d=path, class_="reach"),
            tag("path", d=path, class_="line", marker_end=f"url(#arrow-{status})"),
            href=self._panels.link(worst),
            class_=f"edge {status} {worst.type}",
        )

    def _status(self, behavior: Behavior) -> Status:
        """A unit is green only if all its outcomes are."""
        assessments = self._project.analysis.assessments
        own = assessments[behavior.id].status
        if own is not Status.COVERED:
            return own
        statuses = {own, *(assessments[each.id].status for each in self._project.outcomes(behavior.id))}
        worst = min(statuses, key=WORST_FIRST.index)
        return Status.PARTIALLY_COVERED if worst is Status.POTENTIALLY_UNCOVERED else worst


def arrowheads() -> Markup:
    size = {"markerWidth": 10, "markerHeight": 10, "markerUnits": "userSpaceOnUse"}
    markers = (
        tag(
            "marker",
            tag("path", d="M0 0L10 5L0 10z", class_=status),
            id=f"arrow-{status}",
            refX=9,
            refY=5,
            orient="auto",
            **size,
        )
        for status in Status
    )
    return tag("svg", *markers, class_="definitions", aria_hidden="true")


def _width(name: str) -> float:
    return max((min(len(name), _LONGEST_LABEL) + 2) * _CHARACTER + 20, _NARROWEST_BOX)


def _curve(points: Sequence[Point]) -> str:
    bends = (
        f"C{x0:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {(y0 + y1) / 2:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in pairwise(points)
    )
    return f"M{points[0][0]:.0f} {points[0][1]:.0f}{''.join(bends)}"


def _svg(width: float, height: float, shapes: Sequence[Markup]) -> Markup:
    width, height = round(width + 2 * _MARGIN), round(height + 2 * _MARGIN)
    frame = f"{-_MARGIN} {-_MARGIN} {width} {height}"
    return tag("div", tag("svg", *shapes, width=width, height=height, viewBox=frame), class_="drawing")
