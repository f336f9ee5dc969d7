"""A gap that no single function shows. Each has a behaviour of its own, so that it is decided by itself."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Final

from evalgap.behaviors.identity import digest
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
from evalgap.semantics.codebase import Codebase

MAX_EVIDENCE: Final = 3


@dataclass(frozen=True, slots=True)
class Gap:
    behavior: Behavior
    assessment: Assessment
    finding: Finding | None = None
    """None once an eval closes it, or may."""
    tool_id: str | None = None
    """The tool whose finding, while it has one, takes this in."""
    remark: str = ""
    """What that finding then says of it."""
    agent_id: str | None = None


def evidence_of(evals: Iterable[Eval], note: str, verifies: bool = False) -> tuple[Evidence, ...]:
    first = list(dict.fromkeys(evals))[:MAX_EVIDENCE]
    return tuple(Evidence(each, EvalLevel.AGENT, verifies, note) for each in first)


def settled(evidence: tuple[Evidence, ...]) -> Assessment:
    """Covered if the evidence verifies it. Otherwise the evidence may, which is too unsure for a finding."""
    reason = f"{evidence[0].eval.name} {evidence[0].note}."
    if evidence[0].verifies:
        return Assessment(Status.COVERED, Confidence.HIGH, reason, evidence)
    return Assessment(Status.PARTIALLY_COVERED, Confidence.MEDIUM, reason, evidence)


def citing(code: Code, sentences: str) -> str:
    return f"{sentences.removesuffix('.')} (OWASP {', '.join(code.owasp)})." if code.owasp else sentences


def opened(
    behavior: Behavior,
    code: Code,
    rating: tuple[Severity, str],
    message: str,
    advice: str,
    closest: tuple[Evidence, ...] = (),
) -> Gap:
    assessment = Assessment(Status.POTENTIALLY_UNCOVERED, Confidence.HIGH, message, closest)
    message = citing(code, message)
    id = digest("finding", behavior.id)
    return Gap(
        behavior,
        assessment,
        Finding(id, code, (behavior.id,), *rating, message, advice, behavior.anchor, closest),
    )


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
