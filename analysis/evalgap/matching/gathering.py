"""Builds the index of evidence from the evals' traces, the datasets, and the code that could not be read."""

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.results import Evals
from evalgap.matching.datasets import Replay, add_datasets
from evalgap.matching.evidence import Evidence
from evalgap.semantics.codebase import Codebase
from evalgap.semantics.references import References


def gather_evidence(
    catalog: Catalog, evals: Evals, codebase: Codebase, references: References, replay: Replay
) -> Evidence:
    known = Evidence(catalog, evals, codebase, references)
    add_datasets(known, catalog, evals, references, replay)
    known.add_unreadable_code(evals)
    return known
