"""`evalgap metrics`."""

import json
from argparse import Namespace
from dataclasses import asdict, astuple

from evalgap.model import Confidence, Evidence, Status
from evalgap.review import metrics as formulas
from evalgap_server.cli.arguments import BREAKDOWNS
from evalgap_server.cli.console import emit, styler_for
from evalgap_server.cli.opening import open_report
from evalgap_server.project import Project
from evalgap_server.wording import count

_DIMENSIONS = ("functionality", "condition", "expected_outcome")
_COLUMNS = (
    "Total",
    "Reviewed",
    "Valid",
    "Add eval",
    "Covered",
    "Irrelevant",
    "Suppressed",
    "Resolved",
    "Impact",
)


def metrics(options: Namespace) -> None:
    project = open_report(options).project
    past = project.state.history.read()
    recorded = formulas.recorded_findings(past, project.review.decided)
    rates = list(formulas.rates(recorded))
    breakdowns = list(formulas.breakdowns(recorded))
    criteria = list(formulas.criteria(recorded, len(past.scans)))
    reviewed = sum(finding.decision is not None for finding in recorded)
    if options.json:
        summary = {
            "repository": str(project.root),
            "finding_count": len(recorded),
            "reviewed_finding_count": reviewed,
            "scan_count": len(past.scans),
            "metrics": [asdict(each) for each in rates],
            "breakdowns": [asdict(each) for each in breakdowns],
            "criteria": [asdict(each) for each in criteria],
        }
        emit(json.dumps({"summary": summary, "findings": [_finding(project, c) for c in recorded]}, indent=2))
        return
    if not past.scans:
        emit("No scan is recorded yet. Run `evalgap scan`, then `evalgap review`.")
        return
    styler = styler_for(project.root)
    emit(f"{count(len(recorded), 'finding')} in {count(len(past.scans), 'scan')}; {reviewed:,} reviewed.", "")
    rows = [
        (m.name, formulas.percentage(m.rate), f"{m.numerator}/{m.denominator}", m.explanation) for m in rates
    ]
    emit(*styler.table([("Metric", "Rate", "Count", "Findings that count"), *rows]))
    for dimension in BREAKDOWNS:
        if (options.breakdown or BREAKDOWNS[0]) in (dimension, "all"):
            counts = [_cells(each) for each in breakdowns if each.dimension == dimension]
            if counts:
                emit("", *styler.table([(dimension, *_COLUMNS), *counts]))
    targets = [(each.name, each.current, each.target, each.status) for each in criteria]
    emit("", *styler.table([("Criterion", "Now", "Target", "Status"), *targets]))


def _cells(breakdown: formulas.Breakdown) -> list[str]:
    _dimension, *cells = astuple(breakdown)
    return [str(each) for each in cells]


def _finding(project: Project, finding: formulas.RecordedFinding) -> dict[str, object]:
    """In Skout Scan's keys."""
    tracked, decision = finding.tracked, finding.decision
    assessment = project.analysis.assessments.get(tracked.behavior_id)
    evidence = assessment.evidence if assessment else ()
    explanation = assessment and {
        "qualifying_evidence_found": assessment.status is Status.COVERED,
        "reason_codes": [_REASON_CODES[assessment.status]],
        "missing_dimensions": _MISSING[assessment.status],
        "closest_eval_id": _eval_id(evidence[0]) if evidence else None,
        "scan_completeness": "complete" if project.analysis.complete else "incomplete",
        "limitations": [doubt.message for doubt in assessment.doubts],
    }
    return {
        "finding_id": tracked.finding_id,
        "behavior_id": tracked.behavior_id,
        "behavior_type": tracked.behavior_type,
        "subject": tracked.subject,
        "source_file": tracked.path,
        "line": tracked.line,
        "coverage_status": tracked.coverage,
        "confidence": Confidence.HIGH,
        "disposition": decision and decision.classification,
        "feedback_reason": decision and decision.reason,
        "status": tracked.state,
        "assessment_available": bool(tracked.assessable),
        "observed_resolution": finding.resolved,
        "confirmed_impact": finding.confirmed,
        "first_seen": tracked.first_seen,
        "last_seen": tracked.last_seen,
        "verification_evidence": [_evidence(each) for each in evidence],
        "structured_explanation": explanation,
    }


_REASON_CODES = {
    Status.COVERED: "sufficient_matching_evidence",
    Status.PARTIALLY_COVERED: "partial_dimension_match",
    Status.POTENTIALLY_UNCOVERED: "no_qualifying_evidence",
    Status.UNAVAILABLE: "unsupported_evidence_pattern",
}
_MISSING = {
    Status.COVERED: (),
    Status.PARTIALLY_COVERED: ("expected_outcome",),
    Status.POTENTIALLY_UNCOVERED: ("functionality", "expected_outcome"),
    Status.UNAVAILABLE: (),
}


def _evidence(evidence: Evidence) -> dict[str, object]:
    it, span = evidence.eval, evidence.eval.span
    status = Status.COVERED if evidence.verifies else Status.PARTIALLY_COVERED
    return {
        "eval_id": _eval_id(evidence),
        "name": it.name,
        "evidence_type": "automated_test" if it.is_test else "eval_case",
        "source_file": span.path,
        "source_symbol": it.name,
        "source_locations": [{"source_file": span.path, "start_line": span.line, "end_line": span.end_line}],
        "coverage_status": status,
        "confidence": Confidence.HIGH,
        "match_dimensions": _DIMENSIONS if evidence.verifies else _DIMENSIONS[:1],
        "missing_dimensions": _MISSING[status],
    }


def _eval_id(evidence: Evidence) -> str:
    return f"{evidence.eval.span.path}::{evidence.eval.name}"
