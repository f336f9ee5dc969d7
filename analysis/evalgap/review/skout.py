"""Reads the decisions in a Skout Scan database, and finds the behaviours that they were about."""

import ast
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field, ValidationError

from evalgap.model import Analysis, Behavior, BehaviorType, EvalgapError
from evalgap.review.decision import Classification, LogEntry, Reason
from evalgap.review.targets import Locator

DATABASE_PATH = ".agentguard/agentguard.db"

_BEHAVIOR = ("structured_explanation", "behavior")


class SkoutFinding(BaseModel):
    finding_id: str
    behavior_type: str
    behavior_subject: str
    source_file: str
    source_symbol: str | None = None
    confirmed_impact: bool = False
    excerpt: str | None = Field(None, validation_alias=AliasPath("source_evidence", 0, "excerpt"))
    condition: str | None = Field(None, validation_alias=AliasPath(*_BEHAVIOR, "condition", "expression"))
    target: str | None = Field(None, validation_alias=AliasPath(*_BEHAVIOR, "action", "target"))


class _Feedback(BaseModel):
    finding_id: str
    disposition: Classification
    occurred_at: datetime
    reason: str | None = None
    feedback_reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class ImportedDecision:
    finding: SkoutFinding
    classification: Classification
    behavior: Behavior | None
    """None if nothing in the tree matches it without doubt."""
    entry: LogEntry | None


def read_decisions(database: Path, analysis: Analysis) -> Iterator[ImportedDecision]:
    """The latest decision on each finding. It keeps its time, so that any made here since then wins."""
    findings, latest = _read(database)
    locator = Locator(analysis)
    by_name = defaultdict(list)
    for head in analysis.behaviors.values():
        if not head.is_outcome:
            for name in _names(head):
                by_name[name].append(head)
    matches = {each.finding_id: _match(each, by_name, analysis, locator) for each in findings}
    claimed = {behavior.id for behavior in matches.values() if behavior}
    finding_ids = {held: finding.id for finding in analysis.findings for held in finding.behavior_ids}
    for finding in findings:
        if (feedback := latest.get(finding.finding_id)) is None:
            continue
        entry = None
        if behavior := matches[finding.finding_id]:
            # Skout Scan has no finding for an ordinary return, so those go with their tool.
            along = [
                each for each in _outcomes_then(finding, locator.outcomes(behavior.id)) if each not in claimed
            ]
            entry = LogEntry(
                at=feedback.occurred_at,
                classification=feedback.disposition,
                finding_id=finding_ids.get(behavior.id, finding.finding_id),
                targets=locator.describe([behavior.id, *along]),
                reason=feedback.feedback_reason,
                note=feedback.reason or "",
            )
        yield ImportedDecision(finding, feedback.disposition, behavior, entry)


def _read(database: Path) -> tuple[list[SkoutFinding], dict[str, _Feedback]]:
    if not database.is_file():
        raise EvalgapError(f"There is no Skout Scan database at {database}. --database names another.")
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)) as db:
            rows = db.execute("SELECT payload FROM findings ORDER BY finding_id")
            findings = [SkoutFinding.model_validate_json(payload) for (payload,) in rows]
            rows = db.execute("SELECT payload FROM feedback_events ORDER BY occurred_at, event_id")
            events = [_Feedback.model_validate_json(payload) for (payload,) in rows]
    except (sqlite3.Error, ValidationError) as error:
        cause = str(error).partition("\n")[0]
        raise EvalgapError(f"{database} cannot be read as a Skout Scan database: {cause}.") from None
    return findings, {event.finding_id: event for event in events}


def _match(
    finding: SkoutFinding, by_name: dict[str, list[Behavior]], analysis: Analysis, locator: Locator
) -> Behavior | None:
    head = _head(finding, by_name, analysis)
    if head and finding.behavior_type == "tool_invocation":
        return head
    outcomes = locator.outcomes(head.id) if head else ()
    excerpt, condition = _squeeze(finding.excerpt), _squeeze(finding.condition)
    said = [
        b for b in outcomes if excerpt and (excerpt in _squeeze(b.action) or _squeeze(b.action) in excerpt)
    ]
    guarded = [b for b in outcomes if condition and _squeeze(b.condition) == condition]
    routes = [
        b
        for b in (() if outcomes or not finding.target else analysis.behaviors.values())
        if b.span.path == finding.source_file
        and b.type in (BehaviorType.ROUTE, BehaviorType.HANDOFF, BehaviorType.ESCALATION)
        and _squeeze(b.action).removeprefix("return") == _squeeze(finding.target)
    ]
    return _only([b for b in said if b in guarded]) or _only(said) or _only(guarded) or _only(routes)


def _head(finding: SkoutFinding, by_name: dict[str, list[Behavior]], analysis: Analysis) -> Behavior | None:
    named = by_name.get(finding.behavior_subject, [])
    if not named and finding.behavior_type != "tool_invocation":
        named = by_name.get(finding.source_symbol or "", [])
    named = [each for each in named if not each.symbol.endswith("._arun")] or named
    if here := [each for each in named if each.span.path == finding.source_file]:
        return _only(here) or _only([each for each in here if each.symbol == finding.source_symbol])
    if finding.source_symbol == finding.behavior_subject:
        return None if finding.source_file in analysis.files else _only(named)  # Its file has moved.
    # A CrewAI tool is recorded under the agent that holds it, not where it is defined.
    holders = [agent for agent in analysis.agents if agent.span.path == finding.source_file]
    held = [each for each in named if any(each.id in agent.behavior_ids for agent in holders)]
    return _only(held) or _only([each for each in named if each.unit_id])


def _names(head: Behavior) -> set[str]:
    """A tool may be known by its class or its method. What is only declared has its holder's symbol."""
    return {head.subject, head.symbol, *head.symbol.split(".")} if head.unit_id else {head.subject}


def _outcomes_then(finding: SkoutFinding, outcomes: Sequence[Behavior]) -> list[str]:
    """Leaves out those that the tool has gained since, if the database has its source."""
    try:
        (function,) = ast.parse(finding.excerpt or "").body
    except (SyntaxError, ValueError, RecursionError):
        function = None
    source = ast.unparse(function) if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) else None
    return [each.id for each in outcomes if source is None or _squeeze(each.action) in _squeeze(source)]


def _only(behaviors: Sequence[Behavior]) -> Behavior | None:
    return behaviors[0] if len(behaviors) == 1 else None


def _squeeze(code: str | None) -> str:
    """Source text without what formatting changes."""
    return re.sub(r"""[\s()'",]""", "", code or "")
