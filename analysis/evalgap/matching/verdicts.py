"""Builds the final analysis from the catalogue and the evidence."""

from __future__ import annotations

from collections.abc import Iterable

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.units import UnitEntry
from evalgap.blame import working_on
from evalgap.evals.results import Evals
from evalgap.matching.assessments import assess_declared, assess_unit
from evalgap.matching.evidence import EvidenceIndex
from evalgap.matching.findings import declared_findings, unit_findings
from evalgap.matching.gaps.collect import with_gaps
from evalgap.model import Analysis, Assessment, Behavior, Finding, Problem


def conclude(
    catalog: Catalog, evals: Evals, known: EvidenceIndex, problems: Iterable[Problem], files: tuple[str, ...]
) -> Analysis:
    behaviors: list[Behavior] = []
    assessments: dict[str, Assessment] = {}
    findings: list[Finding] = []
    for entry in catalog.units.values():
        with working_on(entry.definition.key.path):
            behaviors += [entry.invocation, *(branch.behavior for branch in entry.branches)]
            assessments.update(assess_unit(entry, known, _damage_in(entry)))
            findings += unit_findings(entry, assessments)
    for declared in catalog.declared:
        with working_on(declared.behavior.span.path):
            behaviors.append(declared.behavior)
            assessments[declared.behavior.id] = assessment = assess_declared(declared, known)
            findings += declared_findings(declared, assessment)
    doubts = {doubt for assessment in assessments.values() for doubt in assessment.doubts}
    behaviors.sort(
        key=lambda each: (each.span.path, each.span.line, not each.is_invocation, each.span.column)
    )
    analysis = Analysis(
        {behavior.id: behavior for behavior in behaviors},
        assessments,
        (),
        {entry.unit.id: entry.unit for entry in catalog.units.values()},
        tuple(catalog.agents),
        {format: dict(counts) for format, counts in sorted(evals.counts.items())},
        tuple(sorted({*problems, *catalog.problems, *evals.problems, *doubts})),
        files,
        unknown_libraries=known.unknown_libraries,
    )
    return with_gaps(analysis, findings, catalog, evals, known)


def _damage_in(entry: UnitEntry) -> list[Problem]:
    """Syntax errors inside a unit, or right after what is left of it."""
    span = entry.unit.span
    file = entry.definition.file
    damaged = file.parsed.damaged if file.problems else ()
    inside = any(span.line <= lines.start <= span.end_line + 1 for lines in damaged)
    return list(file.problems) if inside else []
