"""Ties a call to the behaviours that it shows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from evalgap.behaviors.catalog import Catalog, Declared
from evalgap.behaviors.helpers import twin_name
from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks import HANDOFF_TOOLS
from evalgap.matching.spellings import Spellings
from evalgap.matching.teams import Teams
from evalgap.model import BehaviorType, UnitKind
from evalgap.usage.calls import CallKind, RecordedCall, readings
from evalgap.usage.fitting import Fitter

_NO_TOOLS: Final = ("(merged tools)", "(merged)")
_TOOL_NAME: Final = re.compile(r"[\w.:/-]{1,128}", re.ASCII)
"""What models' APIs allow. Any other name may have been made from a user's text."""
_OF_A_TOOL: Final = {CallKind.TOOL: 4, CallKind.STEP: 2}
_OF_A_STEP: Final = {CallKind.STEP: 4, CallKind.AGENT: 4}
"""The spans that a unit may have, and how likely each is. Langfuse takes some nodes for agents."""

_Candidate = UnitEntry | Declared


class Match(NamedTuple):
    behavior_id: str = ""
    """An invocation, or what is only declared. Empty if there is none, or there are several."""
    outcome_ids: tuple[str, ...] = ()
    unknown_tool: str | None = None
    """The name of a tool that the code lacks. Empty for one that is not fit to be stored."""


AMBIGUOUS: Final = Match()


class Matcher:
    def __init__(self, catalog: Catalog) -> None:
        self._spellings = Spellings(catalog, Teams(catalog, lambda *_: True))
        self._named: dict[str, list[_Candidate]] = defaultdict(list)
        self._held: dict[str, set[str]] = defaultdict(set)
        self._fitters: dict[str, Fitter] = {}
        self._candidates = lru_cache(maxsize=10_000)(self._find_candidates)
        # The sync and async forms of a function are one to a trace, and their findings are joined.
        units = {
            (key.path, twin_name(key.symbol), entry.unit.subject): entry
            for key, entry in sorted(catalog.units.items(), key=lambda pair: pair[1].unit.span, reverse=True)
        }
        candidates: list[_Candidate] = [*units.values(), *catalog.declared]
        for each in candidates:
            for name in each.names:
                self._named[name].append(each)
        handoffs = (each for each in catalog.declared if each.behavior.type is BehaviorType.HANDOFF)
        self._handoff_names = {name for each in handoffs for name in each.names - {each.target}}
        for agent in catalog.agents:
            self._held[agent.name].update(agent.behavior_ids)

    def match(self, call: RecordedCall) -> Match | None:
        """None for a step or an agent that is not the project's: traces are full of libraries' own."""
        kind, name = call.kind, call.name
        if kind is CallKind.TOOL and name in HANDOFF_TOOLS and not self._candidates(kind, name, call.agent):
            given = next((each for each in readings(call.arguments) if type(each) is dict), {})
            kind, name = CallKind.HANDOFF, str(given.get(HANDOFF_TOOLS[name], ""))
        found = self._candidates(kind, name, call.agent)
        if len(found) > 1 or (not found and (kind is CallKind.HANDOFF or name in self._handoff_names)):
            return AMBIGUOUS
        if not found:
            is_tool = kind is CallKind.TOOL and name not in _NO_TOOLS
            return Match(unknown_tool=name if _TOOL_NAME.fullmatch(name) else "") if is_tool else None
        if isinstance(entry := found[0], Declared):
            return Match(entry.behavior.id)
        return Match(entry.unit.id, self.fitter(entry).outcomes(call))

    def fitter(self, entry: UnitEntry) -> Fitter:
        if entry.unit.id not in self._fitters:
            self._fitters[entry.unit.id] = Fitter(entry)
        return self._fitters[entry.unit.id]

    def _find_candidates(self, kind: CallKind, given: str, agent: str) -> Sequence[_Candidate]:
        name = (self._spellings.own(given) or given) if kind is CallKind.TOOL else given
        ranks = [(_rank(each, kind, name, agent), each) for each in self._named.get(name, ())]
        best = max((rank for rank, _ in ranks if rank is not None), default=-1)
        found = [each for rank, each in ranks if rank == best]
        served, held = self._spellings.served(given), self._held.get(agent, ())
        found = [
            each for each in found if isinstance(each, UnitEntry) and each.definition.key in served
        ] or found
        return [each for each in found if _id_of(each) in held] or found


def _id_of(candidate: _Candidate) -> str:
    return candidate.behavior.id if isinstance(candidate, Declared) else candidate.unit.id


def _rank(candidate: _Candidate, kind: CallKind, name: str, agent: str) -> int | None:
    """How likely a call of this kind is to mean it. None if it cannot."""
    if isinstance(candidate, UnitEntry):
        is_tool = candidate.unit.kind is UnitKind.TOOL
        ranks = _OF_A_TOOL if is_tool else _OF_A_STEP
        return ranks[kind] + (candidate.unit.subject == name) if kind in ranks else None
    sort = candidate.behavior.type
    if sort is BehaviorType.HANDOFF:
        is_meant = kind is (CallKind.HANDOFF if name == candidate.target else CallKind.TOOL)
        return 0 if is_meant and agent in ("", candidate.source) else None
    if sort is BehaviorType.TOOL_INVOCATION:
        return 1 if kind is CallKind.TOOL else None
    return 0 if sort is BehaviorType.AGENT and kind in (CallKind.AGENT, CallKind.STEP) else None
