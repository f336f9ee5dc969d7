"""The vocabulary that every layer shares. Plain, frozen data."""

from evalgap.model.analysis import Analysis
from evalgap.model.behavior import Agent, Behavior, BehaviorType, Edge, Severity, Unit, UnitKind
from evalgap.model.place import Cancelled, EvalgapError, Problem, ProblemKind, Span
from evalgap.model.verdict import (
    Assessment,
    Code,
    Confidence,
    Doubt,
    Eval,
    EvalLevel,
    Evidence,
    Finding,
    OnRequest,
    Status,
)

__all__ = [
    "Agent",
    "Analysis",
    "Assessment",
    "Behavior",
    "BehaviorType",
    "Cancelled",
    "Code",
    "Confidence",
    "Doubt",
    "Edge",
    "Eval",
    "EvalLevel",
    "EvalgapError",
    "Evidence",
    "Finding",
    "OnRequest",
    "Problem",
    "ProblemKind",
    "Severity",
    "Span",
    "Status",
    "Unit",
    "UnitKind",
]
