"""Lays a directed graph out in rows, top to bottom, so that no edge passes through a box."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

BOX_HEIGHT = 44
_ROW_HEIGHT = 96
_GAP = 26
_SWEEPS = 4

Link = tuple[str, str]
Point = tuple[float, float]
_Slot = str | tuple[Link, int]
"""A box, or the lane that a long edge takes through one row."""


@dataclass(frozen=True, slots=True)
class Layout:
    width: float
    height: float
    corners: Mapping[str, Point]
    """Each box's top left."""
    routes: Mapping[Link, Sequence[Point]]
    """From source to target. A link from a box to itself has none."""


def lay_out(widths: Mapping[str, float], links: Sequence[Link]) -> Layout:
    links = [link for link in links if link[0] != link[1]]
    row_of = _rows(list(widths), links)
    chains: dict[Link, list[_Slot]] = {}
    rows: list[list[_Slot]] = [[] for _ in range(max(row_of.values()) + 1)]
    for name, number in row_of.items():
        rows[number].append(name)
    for link in links:
        top, bottom = sorted(link, key=row_of.__getitem__)
        lanes = [(link, number) for number in range(row_of[top] + 1, row_of[bottom])]
        chains[link] = [top, *lanes, bottom]
        for lane in lanes:
            rows[lane[1]].append(lane)

    def width_of(slot: _Slot) -> float:
        return widths[slot] if isinstance(slot, str) else 0

    width = max(sum(width_of(slot) + _GAP for slot in row) for row in rows) + _GAP
    centres: dict[_Slot, float] = {}

    def place(row: list[_Slot]) -> None:
        x = (width - sum(width_of(slot) + _GAP for slot in row) + _GAP) / 2
        for slot in row:
            centres[slot] = x + width_of(slot) / 2
            x += width_of(slot) + _GAP

    above: dict[_Slot, list[_Slot]] = defaultdict(list)
    below: dict[_Slot, list[_Slot]] = defaultdict(list)
    for upper, lower in (pair for chain in chains.values() for pair in pairwise(chain)):
        above[lower].append(upper)
        below[upper].append(lower)
    for row in rows:
        place(row)
    for neighbours, sweep in [(below, rows[::-1]), (above, rows)] * _SWEEPS:
        for row in sweep:
            row.sort(key=lambda slot: fmean(centres[each] for each in neighbours[slot] or [slot]))
            place(row)

    corners = {name: (centres[name] - widths[name] / 2, row_of[name] * _ROW_HEIGHT) for name in widths}
    routes = _routes(chains, centres, corners, widths)
    return Layout(width, (len(rows) - 1) * _ROW_HEIGHT + BOX_HEIGHT, corners, routes)


def _rows(names: list[str], links: Sequence[Link]) -> dict[str, int]:
    """Each box goes below all that lead to it, leaving aside the links that close a cycle."""
    targets = defaultdict(list)
    for source, target in links:
        targets[source].append(target)
    entered = {target for _, target in links}
    finished: list[str] = []
    seen = set()
    for start in sorted(names, key=entered.__contains__):
        stack = [] if start in seen else [(start, iter(targets[start]))]
        seen.add(start)
        while stack:
            following = next((each for each in stack[-1][1] if each not in seen), None)
            if following is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(targets[following])))
    row_of = dict.fromkeys(names, 0)
    placed = set()
    for name in reversed(finished):
        placed.add(name)
        for target in targets[name]:
            if target not in placed:
                row_of[target] = max(row_of[target], row_of[name] + 1)
    return row_of


def _routes(
    chains: Mapping[Link, list[_Slot]],
    centres: Mapping[_Slot, float],
    corners: Mapping[str, Point],
    widths: Mapping[str, float],
) -> dict[Link, list[Point]]:
    """The edges that meet one side of a box spread along it, so that each can be told apart."""
    sides: dict[tuple[str, int], list[tuple[float, Link]]] = defaultdict(list)
    for link, chain in chains.items():
        sides[str(chain[0]), BOX_HEIGHT].append((centres[chain[1]], link))
        sides[str(chain[-1]), 0].append((centres[chain[-2]], link))
    ports = {
        (link, side): (corners[name][0] + widths[name] * place / (len(met) + 1), corners[name][1] + side)
        for (name, side), met in sides.items()
        for place, (_, link) in enumerate(sorted(met), start=1)
    }
    routes = {}
    for link, chain in chains.items():
        lanes = [slot for slot in chain if not isinstance(slot, str)]
        through = [
            (centres[lane], lane[1] * _ROW_HEIGHT + side) for lane in lanes for side in (0, BOX_HEIGHT)
        ]
        points = [ports[link, BOX_HEIGHT], *through, ports[link, 0]]
        routes[link] = points if chain[0] == link[0] else points[::-1]
    return routes
