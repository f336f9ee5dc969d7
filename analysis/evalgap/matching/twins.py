"""Joins the findings that the sync and async forms of one hook or tool have in common."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalgap.behaviors.helpers import twin_name
from evalgap.matching.findings import joined
from evalgap.model import Analysis, Finding, UnitKind


def with_twins_joined(findings: Iterable[Finding], analysis: Analysis) -> Iterator[Finding]:
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[_likeness(finding, analysis)].append(finding)
    for group in alike.values():
        group.sort(key=lambda each: each.span)
        mains = [analysis.behaviors[each.behavior_ids[0]] for each in group] if len(group) == 2 else []
        if len({each.unit_id for each in mains}) == 2:
            name = f"`{mains[0].subject}`"
            twin = analysis.units[mains[1].unit_id or ""].symbol.rpartition(".")[2]
            yield replace(joined(group), message=group[0].message.replace(name, f"{name} (and `{twin}`)", 1))
        else:
            yield from group


def _likeness(finding: Finding, analysis: Analysis) -> object:
    """What a finding shares with no other but its twin's."""
    main = analysis.behaviors.get(finding.behavior_ids[0])
    unit = main and analysis.units.get(main.unit_id or "")
    if not main or not unit or unit.kind in (UnitKind.NODE, UnitKind.ROUTER):
        return finding.id
    # Two tools with names of their own are two choices for a model, however alike they are.
    name = unit.subject if unit.kind is UnitKind.TOOL else ""
    place = unit.span.path, twin_name(unit.symbol), name
    return place, main.description, finding.code, finding.severity, finding.is_certain
