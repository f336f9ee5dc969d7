"""Describes behaviours so that they can be found again after a move, a rename or a rewording.

Finding them is a pure function of the description and the tree. A description also names the code
that only looked the same at the time, so that deleting a tool never hands its decision to a twin.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from posixpath import basename
from typing import TYPE_CHECKING
from zlib import crc32

from evalgap.model import Analysis, Behavior, BehaviorType, Stake

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MAX_LOOKALIKES = 40


@dataclass(frozen=True, slots=True)
class Mark:
    """One behaviour as it was."""

    id: str
    type: str
    condition: str = ""
    action: str = ""
    structure: str = ""
    position: int = 0
    """Its place among its unit's outcomes."""


@dataclass(frozen=True, slots=True)
class Target:
    """Some behaviours of one unit, or one behaviour that is only declared."""

    path: str
    symbol: str
    subject: str
    head: Mark
    """The unit's invocation, or the declared behaviour."""
    whole: bool
    """Whether the head itself is meant, or only locates the outcomes."""
    outcomes: tuple[Mark, ...] = ()
    siblings: tuple[str, ...] = ()
    """Checksums of the text of all the unit's outcomes."""
    lookalikes: tuple[str, ...] = ()
    """`path::symbol` of other code with the same name or shape."""
    crowded: bool = False
    """There were too many lookalikes to list."""
    stakes: tuple[str, ...] | None = None
    """The names of what was at stake. None in decisions from before that was stored."""

    @property
    def ids(self) -> tuple[str, ...]:
        outcomes = tuple(mark.id for mark in self.outcomes)
        return (self.head.id, *outcomes) if self.whole else outcomes

    def as_json(self) -> str:
        return json.dumps(self, default=lambda each: {name: getattr(each, name) for name in each.__slots__})

    @staticmethod
    def from_json(text: str) -> "Target":
        """Raises `ValueError`."""
        return _adapter().validate_python(json.loads(text))


@cache
def _adapter() -> "TypeAdapter[Target]":
    from pydantic import TypeAdapter

    return TypeAdapter(Target)


class Locator:
    """Describes and finds behaviours in one analysis. It builds its indexes only if something moved."""

    def __init__(self, analysis: Analysis) -> None:
        self._behaviors = analysis.behaviors
        self._assessments = analysis.assessments

    def describe(self, behavior_ids: Sequence[str]) -> tuple[Target, ...]:
        """One target for each unit among these behaviours."""
        by_head = defaultdict(set)
        for behavior_id in behavior_ids:
            by_head[self.head_of(behavior_id).id].add(behavior_id)
        return tuple(self._describe(self._behaviors[head], ids) for head, ids in by_head.items())

    def find(self, target: Target) -> dict[str, str]:
        """The present id of each of the target's behaviours that still exists, by its id then."""
        ids = target.ids
        found = {old: old for old in ids if old in self._behaviors}
        if len(found) == len(ids):
            return found
        head = self._behaviors.get(target.head.id) or self._find_head(target)
        if head is None:
            return found
        if target.whole:
            found[target.head.id] = head.id
        for mark in target.outcomes:
            if mark.id not in found and (outcome := self._find_outcome(target, mark, head)):
                found[mark.id] = outcome.id
        return found

    def helpers_taken_in(self, target: Target, found: Mapping[str, str]) -> list[str]:
        """The failures in a tool's helpers that a decision on the whole tool could not list.

        One that stores no stakes dates from before they were behaviours. It holds for them only while the
        tool's code is as it was, and no eval verifies the tool.
        """
        head = self._behaviors.get(found.get(target.head.id, ""))
        if not head or target.stakes is not None or head.structure != target.head.structure:
            return []
        listed = {head.symbol, *(self._behaviors[each].symbol for each in found.values())}
        outcomes = self.outcomes(head.id) if self._assessments[head.id].is_gap else ()
        return [each.id for each in outcomes if each.symbol not in listed]

    def head_of(self, behavior_id: str) -> Behavior:
        """The invocation of its unit, or else the behaviour itself."""
        return self._behaviors[self._behaviors[behavior_id].unit_id or behavior_id]

    def outcomes(self, unit_id: str) -> Sequence[Behavior]:
        return self._outcomes.get(unit_id, ())

    def _describe(self, head: Behavior, ids: set[str]) -> Target:
        outcomes = self.outcomes(head.id)
        groups = self._namesakes(head.type, head.symbol, head.subject), self._same_shape(_mark(head))
        listed = [group for group in groups if len(group) <= MAX_LOOKALIKES]
        others = {_address(b) for group in listed for b in group if b is not head}
        return Target(
            path=head.span.path,
            symbol=head.symbol,
            subject=head.subject,
            head=_mark(head),
            whole=head.id in ids,
            outcomes=tuple(_mark(b, position) for position, b in enumerate(outcomes) if b.id in ids),
            siblings=tuple(sorted({_checksum(b) for b in outcomes})),
            lookalikes=tuple(sorted(others)),
            crowded=len(listed) < len(groups),
            stakes=tuple(each.name.lower() for each in Stake if each in head.stakes),
        )

    def _find_head(self, target: Target) -> Behavior | None:
        was = target.head
        known_symbols = {address.rpartition("::")[2] for address in target.lookalikes} - {target.symbol}

        def new(candidates: Iterable[Behavior]) -> list[Behavior]:
            return [
                b
                for b in candidates
                if _address(b) not in target.lookalikes and b.symbol not in known_symbols
            ]

        namesakes = [
            b for b in new(self._namesakes(was.type, target.symbol, target.subject)) if _same_text(was, b)
        ]
        twins = (
            [] if target.crowded else [b for b in new(self._same_shape(was)) if self._is_renamed(target, b)]
        )
        return _first_unique(
            (b for b in namesakes if b.span.path == target.path),
            (b for b in namesakes if b.structure == was.structure),
            (b for b in namesakes if basename(b.span.path) == basename(target.path) and not target.crowded),
            (b for b in twins if b.span.path == target.path),
            (b for b in twins if b.unit_id),
            (b for b in namesakes if self._has_its_outcomes(target, b) and target.siblings),
        )

    def _is_renamed(self, target: Target, head: Behavior) -> bool:
        if head.unit_id:
            return self._has_its_outcomes(target, head)
        # A handoff to the same agent is another one, for as long as the agent that made the first exists.
        source_remains = self._heads.get((BehaviorType.AGENT, "subject", target.subject))
        return _same_text(target.head, head) and not source_remains

    def _has_its_outcomes(self, target: Target, head: Behavior) -> bool:
        return all(self._find_outcome(target, mark, head) for mark in target.outcomes)

    def _find_outcome(self, target: Target, was: Mark, head: Behavior) -> Behavior | None:
        outcomes = self.outcomes(head.id)
        changed = [b for b in outcomes if _checksum(b) not in target.siblings]
        same_place = (
            outcomes[was.position : was.position + 1] if head.structure == target.head.structure else ()
        )
        has_message = "'" in was.action
        tests: tuple[tuple[Sequence[Behavior], Callable[[Behavior], bool]], ...] = (
            (outcomes, lambda b: _same_text(was, b)),
            (changed, lambda b: b.type == was.type and b.condition == was.condition),
            (changed, lambda b: b.action == was.action and (b.structure == was.structure or has_message)),
            (changed, lambda b: b.structure == was.structure and _renamed(was, b)),
        )
        for candidates, fits in tests:
            if found := _first_unique(
                filter(fits, candidates), (b for b in same_place if b in candidates and fits(b))
            ):
                return found
        return None

    def _namesakes(self, kind: str, symbol: str, subject: str) -> list[Behavior]:
        by_subject = [
            b for b in self._heads.get((kind, "subject", subject), ()) if b.symbol != symbol or not symbol
        ]
        return [*(self._heads.get((kind, "symbol", symbol), ()) if symbol else ()), *by_subject]

    def _same_shape(self, mark: Mark) -> Sequence[Behavior]:
        return self._heads.get((mark.type, "structure", mark.structure or mark.action), ())

    @cached_property
    def _heads(self) -> dict[tuple[str, str, str], list[Behavior]]:
        index: dict[tuple[str, str, str], list[Behavior]] = defaultdict(list)
        for b in self._behaviors.values():
            if not b.is_outcome:
                index[b.type, "symbol", b.symbol].append(b)
                index[b.type, "subject", b.subject].append(b)
                if shape := b.structure or b.action:
                    index[b.type, "structure", shape].append(b)
        return index

    @cached_property
    def _outcomes(self) -> dict[str, list[Behavior]]:
        index = defaultdict(list)
        for b in self._behaviors.values():
            if b.unit_id and b.is_outcome:
                index[b.unit_id].append(b)
        return index


def _mark(b: Behavior, position: int = 0) -> Mark:
    return Mark(b.id, b.type.value, b.condition, b.action, b.structure, position)


def _address(b: Behavior) -> str:
    return f"{b.span.path}::{b.symbol}"


def _checksum(b: Behavior) -> str:
    return f"{crc32(ascii((b.condition, b.action)).encode()):08x}"


def _same_text(was: Mark, now: Behavior) -> bool:
    return was.condition == now.condition and was.action == now.action


def _renamed(was: Mark, now: Behavior) -> bool:
    """Whether the text differs only in a name or two, each changed wherever it stands."""
    before, after = (re.findall(r"\w+", f"{each.condition} {each.action}") for each in (was, now))
    if len(before) != len(after):
        return False
    swaps = {(old, new) for old, new in zip(before, after, strict=True) if old != new}
    names = all(old.isidentifier() and new.isidentifier() for old, new in swaps)
    return names and len(swaps) == len(dict(swaps)) <= 2


def _first_unique(*rounds: Iterable[Behavior]) -> Behavior | None:
    return next((matches[0] for matches in map(list, rounds) if len(matches) == 1), None)
