"""Lists the suggestions that are available for a finding, quickly and without drafting any."""

from __future__ import annotations

from dataclasses import dataclass
from os.path import commonpath
from typing import Final

from evalgap.frameworks import framework_named
from evalgap.model import Analysis, Behavior, BehaviorType, Code, Finding, UnitKind

_DRAFTED: Final = frozenset(
    {
        Code.UNTESTED_UNIT,
        Code.UNCHECKED_RESULT,
        Code.UNTESTED_FAILURE,
        Code.UNTESTED_BRANCH,
        Code.UNTESTED_ROUTE,
        Code.UNTESTED_HANDOFF,
        Code.UNTESTED_ESCALATION,
        Code.UNTRIPPED_GUARDRAIL,
    }
)
_SAFETY_TITLES: Final = {
    BehaviorType.RESTRAINT: "Add an eval in which this tool must not be called",
    BehaviorType.INJECTION: "Add an eval that plants an instruction",
}
_DATASETS: Final = {"jsonl": (".jsonl", ".ndjson"), "pydantic_evals": (".py",)}


@dataclass(frozen=True, slots=True)
class Suggestion:
    title: str
    path: str
    text: str
    """The file's whole new text."""
    creates_file: bool
    snippet: str
    """Just the eval, to show."""
    line: int
    """Where the eval starts in `text`."""
    complete: bool
    """False if something is left open. What is open skips or fails, and verifies nothing."""


def offers(analysis: Analysis, finding: Finding) -> list[str]:
    """The titles that `suggest` would use."""
    return [
        *targets(analysis, finding),
        *handoff_targets(analysis, finding),
        *safety_targets(analysis, finding),
    ]


def handoff_targets(analysis: Analysis, finding: Finding) -> dict[str, Behavior]:
    behavior = analysis.behaviors.get(finding.behavior_ids[0])
    if behavior is None or finding.code is not Code.UNTESTED_HANDOFF:
        return {}
    is_declared = behavior.unit_id is None and framework_named(behavior.framework).test_style.check_handoff
    return {"Add a test for this handoff": behavior} if is_declared else {}


def safety_targets(analysis: Analysis, finding: Finding) -> dict[str, Behavior]:
    """Each title of an eval that forbids a call, with the behaviour that it is for."""
    behaviors = filter(None, map(analysis.behaviors.get, finding.behavior_ids))
    return {_SAFETY_TITLES[each.type]: each for each in behaviors if each.type in _SAFETY_TITLES}


def targets(analysis: Analysis, finding: Finding) -> dict[str, str | None]:
    """Each title, with the dataset that it adds to, or None for a test."""
    behavior = analysis.behaviors.get(finding.behavior_ids[0])
    if finding.code not in _DRAFTED or behavior is None or behavior.unit_id is None:
        return {}
    unit = analysis.units[behavior.unit_id]
    what = f"`{unit.subject}`" if behavior.is_invocation else "this outcome"
    own = [each for each in finding.behavior_ids if analysis.behaviors[each].type not in _SAFETY_TITLES]
    found: dict[str, str | None] = {f"Add {'tests' if len(own) > 2 else 'a test'} for {what}": None}
    datasets = [
        path
        for kind, ends in _DATASETS.items()
        for path in analysis.eval_counts.get(kind, ())
        if path.endswith(ends)
    ]
    if datasets and unit.kind is UnitKind.TOOL:
        using = {each.eval.span.path for each in analysis.assessments[unit.id].evidence}
        path = min(
            datasets, key=lambda each: (each not in using, -len(commonpath([each, unit.span.path])), each)
        )
        found[f"Add a case to {path}"] = path
    return found
