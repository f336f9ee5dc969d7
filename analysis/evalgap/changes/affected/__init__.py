"""Selects the evals that a change could alter."""

from evalgap.changes.affected.selection import Affected, Selected, Selector, affected_evals

__all__ = ["Affected", "Selected", "Selector", "affected_evals"]
