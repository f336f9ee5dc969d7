"""`AgentGap` and helpers to build one. Each has a behaviour of its own, so that it is decided by itself."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from evalgap.index.codebase import Codebase
from evalgap.matching.credit import default_runs_first
from evalgap.matching.findings import MAX_CLOSEST, finding_for
from evalgap.matching.ratings import Rating
from evalgap.model import (
    Assessment,
    Behavior,
    Code,
    Confidence,
    Eval,
    EvalLevel,
    Evidence,
    Finding,
    Severity,
    Span,
    Status,
)


@dataclass(frozen=True, slots=True)
class AgentGap:
    behavior: Behavior
    assessment: Assessment
    finding: Finding | None = None
    """None once an eval closes it."""
    tool_id: str | None = None
    """The tool whose finding, while it has one, takes this in."""
    remark: str = ""
    """What that finding then says of it."""
    agent_id: str | None = None


def evidence_of(evals: Iterable[Eval], note: str, verifies: bool = False) -> tuple[Evidence, ...]:
    evidence = (Evidence(each, EvalLevel.AGENT, verifies, note) for each in dict.fromkeys(evals))
    return tuple(default_runs_first(evidence)[:MAX_CLOSEST])


def citing(code: Code, sentences: str) -> str:
    return f"{sentences.removesuffix('.')} (OWASP {', '.join(code.owasp)})." if code.owasp else sentences


def judged(
    behavior: Behavior,
    code: Code,
    rating: Rating | tuple[Severity, str],
    message: str,
    advice: str,
    closest: tuple[Evidence, ...] = (),
    closing: tuple[Evidence, ...] = (),
) -> AgentGap:
    """Covered if the `closing` evidence verifies it, unconfirmed if that only may, and else a finding."""
    if not closing:
        assessment = Assessment(Status.POTENTIALLY_UNCOVERED, Confidence.HIGH, message, closest)
    else:
        reason = closing[0].sentence
        if closing[0].verifies:
            return AgentGap(behavior, Assessment(Status.COVERED, Confidence.HIGH, reason, closing))
        assessment = Assessment(Status.PARTIALLY_COVERED, Confidence.MEDIUM, reason, closing)
        message = f"No eval is seen to verify that `{behavior.subject}` {behavior.description}."
    finding = finding_for(code, [behavior], rating, citing(code, message), advice, assessment)
    return AgentGap(behavior, assessment, finding)


def first_line(span: Span, codebase: Codebase) -> Span:
    """Where to underline an eval."""
    lines = codebase.file(span.path).lines if span.path in codebase else []
    end = len(lines[span.line - 1]) if len(lines) >= span.line else span.column + 1
    return replace(span, end_line=span.line, end_column=end)


def text_of(source: Eval, codebase: Codebase) -> str:
    """The code of an eval, or of its whole script."""
    span = source.span
    if span.path not in codebase:
        return ""
    file = codebase.file(span.path)
    return "\n".join(file.lines[span.line - 1 : span.end_line]) if span.end_line > span.line else file.text
