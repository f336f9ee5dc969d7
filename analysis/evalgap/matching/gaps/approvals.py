"""Finds untested approval steps that are only a setting, such as `interrupt_before` or `needs_approval`.

They have no code to follow, so an eval counts by running their agent and asserting on the pause.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Final

from evalgap.behaviors.catalog import Catalog, Declared
from evalgap.evals.results import Evals
from evalgap.index.source import WORD
from evalgap.matching.evidence import EvidenceIndex
from evalgap.matching.gaps.base import AgentGap, evidence_of, judged, text_of
from evalgap.matching.gaps.safety import Evaluated
from evalgap.model import Assessment, BehaviorType, Code, Severity, Status

_PAUSES: Final = ("interrupt", ".next", "deferred", "paused", "approvals", "confirmation", "requirements")
_PAUSE: Final = "|".join(map(re.escape, _PAUSES)).replace("next", r"next\b")
_ASSERTS_PAUSE: Final = re.compile(
    rf"assert(?!\s+not\b|False|Not)(?=.{{0,300}}({_PAUSE}))(?!.*(not in|is None|is False|== *(\[\]|\(\)|0)))",
    re.IGNORECASE,
)
_ABOUT_PAUSES: Final = (*_PAUSES, "approv", "reject", "resume", "confirm", "human", "builtins.input")


def approval_gaps(
    catalog: Catalog,
    evals: Evals,
    agents: list[Evaluated],
    known: EvidenceIndex,
    assessments: Mapping[str, Assessment],
) -> Iterator[AgentGap]:
    for step in catalog.declared:
        behavior = step.behavior
        is_step = behavior.type is BehaviorType.APPROVAL
        if is_step and assessments[behavior.id].status is Status.POTENTIALLY_UNCOVERED:
            holders = [each for each in agents if behavior.id in each.agent.behavior_ids]
            yield _gap(step, catalog, evals, holders, known)


def _gap(
    step: Declared, catalog: Catalog, evals: Evals, holders: list[Evaluated], known: EvidenceIndex
) -> AgentGap:
    behavior, codebase = step.behavior, known.links.codebase
    steps = {
        each.target
        for held in holders
        for each in known.links.teams.declared_by(held.agent)
        if each.behavior.type is BehaviorType.APPROVAL
    }
    # An eval may compile a graph anew, without this pause.
    runs = (pair for held in holders for pair in held.runs)
    texts = {
        source: text_of(source, codebase)
        for source, run in runs
        if run.pauses_at is None or step.target in run.pauses_at or step.target not in run.names
    }
    tripping = (
        source
        for source, text in texts.items()
        if _ASSERTS_PAUSE.search(text) and (len(steps) == 1 or step.target in WORD.findall(text))
    )
    # An eval that names the step may be its eval too, though its agent could not be worked out.
    words = WORD.findall(step.target)
    naming = {
        path
        for path in evals.files
        if known.is_near(path, behavior.span.path) and codebase.file(path).words.issuperset(words)
    }
    others = {
        source: text_of(source, codebase)
        for source, trace in (evals.traced if naming else ())
        if source.span.path in naming and (trace.doubts or not trace.runs)
    }
    texts_naming = {source: text for source, text in others.items() if step.target in text}
    unclear = (source for source, text in (texts | texts_naming).items() if _speaks_of_pause(text))
    evidence = evidence_of(tripping, "runs its agent and asserts that it pauses", verifies=True)
    gap = judged(
        behavior,
        Code.UNTRIPPED_GUARDRAIL,
        (Severity.HIGH, "it asks a person for approval"),
        f"No eval verifies that `{behavior.subject}` {behavior.description}.",
        f"Add an eval that runs the agent up to `{behavior.subject}`, and assert that it pauses there.",
        evidence_of(
            (each for held in holders for each in held.evals), "runs its agent, and does not check the pause"
        ),
        closing=evidence or evidence_of(unclear, "may trip it"),
    )
    keys = known.meant(step.target, behavior.span.path)
    tool_id = catalog.units[keys[0]].unit.id if len(keys) == 1 else None
    return replace(gap, tool_id=tool_id, remark="No eval trips its approval step either.")


def _speaks_of_pause(text: str) -> bool:
    return any(map(text.lower().__contains__, _ABOUT_PAUSES))
