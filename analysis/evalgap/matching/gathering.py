"""Builds the index of evidence from the evals' traces, the datasets, and the code that could not be read."""

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.results import Evals
from evalgap.index.codebase import Codebase
from evalgap.matching.datasets import Replay, add_datasets
from evalgap.matching.evidence import EvidenceIndex
from evalgap.reachability.names import Reachability


def gather_evidence(
    catalog: Catalog, evals: Evals, codebase: Codebase, reachability: Reachability, replay: Replay
) -> EvidenceIndex:
    known = EvidenceIndex(catalog, evals, codebase, reachability)
    add_datasets(known, catalog, evals, reachability, replay)
    known.add_unreadable_code(evals)
    return known
