"""Lays a directed graph out in rows, top to bottom, so that no edge passes through a box or a label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf
from statistics import fmean

BOX_HEIGHT = 48
LABEL_HEIGHT = 20
_ROW_GAP = 26
_GAP = 20
_SWEEPS = 4

Link = tuple[str, str]
Point = tuple[float, float]
_Slot = str | tuple[Link, int]
"""A box, or the lane that an edge takes through one row. Rows of boxes and rows of labels alternate."""


@dataclass(frozen=True, slots=True)
class Layout:
    width: float
    height: float
    corners: Mapping[str | Link, Point]
    """The top left of each box, and of each link's label."""
    routes: Mapping[Link, Sequence[Point]]
    """From source to target."""


def lay_out(boxes: Mapping[str, float], labels: Mapping[Link, float]) -> Layout:
    """Takes the width of each box, and of each link's label."""
    row_of = {name: 2 * rank for name, rank in _ranks(list(boxes), list(labels)).items()}
    rows: dict[int, list[_Slot]] = defaultdict(list)
    widths: dict[_Slot, float] = defaultdict(float, boxes.items())
    for name, number in row_of.items():
        rows[number].append(name)
    chains: dict[Link, list[_Slot]] = {}
    labelled: dict[Link, tuple[Link, int]] = {}
    for link, width in labels.items():
        top, bottom = sorted(link, key=row_of.__getitem__)
        lanes = [(link, number) for number in range(row_of[top] + 1, max(row_of[bottom], row_of[top] + 2))]
        chains[link] = [top, *lanes, bottom]
        labelled[link] = lanes[0] if top == link[0] else lanes[-1]
        widths[labelled[link]] = width
        for lane in lanes:
            rows[lane[1]].append(lane)

    ordered = [rows[number] for number in range(max(rows) + 1)]
    centres = _centres(ordered, list(chains.values()), widths)
    heights = [
        LABEL_HEIGHT * any(map(widths.__getitem__, row)) if number % 2 else BOX_HEIGHT
        for number, row in enumerate(ordered)
    ]
    tops = [0, *accumulate(each + _ROW_GAP for each in heights)]
    corners: dict[str | Link, Point] = {
        **{name: (centres[name] - boxes[name] / 2, tops[row_of[name]]) for name in boxes},
        **{link: (centres[lane] - widths[lane] / 2, tops[lane[1]]) for link, lane in labelled.items()},
    }
    ports = _ports(chains, centres, corners, boxes)
    routes = {}
    for link, chain in chains.items():
        lanes = [slot for slot in chain if not isinstance(slot, str)]
        through = [(centres[it], tops[it[1]] + side) for it in lanes for side in (0, heights[it[1]])]
        if link[0] == link[1]:
            (x, y), _ = through
            through = [(x - _GAP / 3, y + 4), (x + _GAP / 3, y + 4)]
        points = [ports[link, 0], *dict.fromkeys(through), ports[link, -1]]
        routes[link] = points if chain[0] == link[0] else points[::-1]
    width = max(centres[slot] + widths[slot] / 2 for slot in centres)
    return Layout(width + _GAP / 2, tops[-1] - _ROW_GAP, corners, routes)


def _ranks(names: list[str], links: Sequence[Link]) -> dict[str, int]:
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
    rank_of = dict.fromkeys(names, 0)
    placed = set()
    for name in reversed(finished):
        placed.add(name)
        for target in targets[name]:
            if target not in placed:
                rank_of[target] = max(rank_of[target], rank_of[name] + 1)
    return rank_of


def _centres(
    rows: list[list[_Slot]], chains: list[list[_Slot]], widths: Mapping[_Slot, float]
) -> dict[_Slot, float]:
    """Sweeps up and down, moving each slot towards those that it is joined to."""
    above: dict[_Slot, list[_Slot]] = defaultdict(list)
    below: dict[_Slot, list[_Slot]] = defaultdict(list)
    for chain in chains:
        for upper, lower in pairwise(chain[:-1] if chain[0] == chain[-1] else chain):
            above[lower].append(upper)
            below[upper].append(lower)
    centres: dict[_Slot, float] = {}
    for row in rows:
        centres |= _spread(dict.fromkeys(row, 0.0), widths)
    around = {slot: above[slot] + below[slot] for slot in centres}
    for neighbours, sweep in [(below, rows[::-1]), (above, rows)] * _SWEEPS + [(around, rows)] * _SWEEPS:
        for row in sweep:
            wanted = {slot: fmean(centres[each] for each in neighbours[slot] or [slot]) for slot in row}
            row.sort(key=wanted.__getitem__)
            centres |= _spread({slot: wanted[slot] for slot in row}, widths)
    _straighten(rows, chains, widths, centres)
    left = min(centres[slot] - widths[slot] / 2 for slot in centres) - _GAP / 2
    return {slot: x - left for slot, x in centres.items()}


def _straighten(
    rows: list[list[_Slot]],
    chains: list[list[_Slot]],
    widths: Mapping[_Slot, float],
    centres: dict[_Slot, float],
) -> None:
    """Puts each long edge's lanes below one another, for as many rows as their neighbours leave room."""
    pairs = [pair for row in rows for pair in pairwise(row)]
    on_right, on_left = dict(pairs), {right: left for left, right in pairs}

    def limit(lane: _Slot, neighbours: Mapping[_Slot, _Slot], side: int) -> float:
        if (other := neighbours.get(lane)) is None:
            return side * inf
        return centres[other] - side * ((widths[lane] + widths[other]) / 2 + _GAP - 1)

    for chain in chains * _SWEEPS:
        run: list[_Slot] = []
        low, high = -inf, inf
        for lane in chain[1:-1]:
            left, right = limit(lane, on_left, -1), limit(lane, on_right, 1)
            if max(low, left) > min(high, right):
                run, low, high = [], -inf, inf
            run.append(lane)
            low, high = max(low, left), min(high, right)
            centres.update(dict.fromkeys(run, min(max(centres[run[0]], low), high)))


def _spread(wanted: Mapping[_Slot, float], widths: Mapping[_Slot, float]) -> dict[_Slot, float]:
    """The centres nearest to those wanted, in this order and with gaps. Slots that collide move as one."""
    ends = accumulate(widths[slot] + _GAP for slot in wanted)
    packed = {slot: end - widths[slot] / 2 for slot, end in zip(wanted, ends, strict=True)}
    blocks: list[list[float]] = []
    for slot, x in wanted.items():
        blocks.append([x - packed[slot]])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    shifts = (shift for block in blocks for shift in [fmean(block)] * len(block))
    return {slot: packed[slot] + shift for slot, shift in zip(wanted, shifts, strict=True)}


def _ports(
    chains: Mapping[Link, list[_Slot]],
    centres: Mapping[_Slot, float],
    corners: Mapping[str | Link, Point],
    widths: Mapping[str, float],
) -> dict[tuple[Link, int], Point]:
    """Where each chain's first and last end meets its box. Those on one side spread along it."""
    sides: dict[tuple[str, int], list[tuple[float, Link, int]]] = defaultdict(list)
    for link, chain in chains.items():
        sides[str(chain[0]), BOX_HEIGHT].append((centres[chain[1]], link, 0))
        sides[str(chain[-1]), BOX_HEIGHT if link[0] == link[1] else 0].append((centres[chain[-2]], link, -1))
    return {
        (link, end): (corners[name][0] + widths[name] * place / (len(met) + 1), corners[name][1] + side)
        for (name, side), met in sides.items()
        for place, (_, link, end) in enumerate(sorted(met, key=lambda it: (it[:2], -it[2])), start=1)
    }
