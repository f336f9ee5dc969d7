"""The vocabulary that every layer shares. Plain, frozen data."""

from evalgap.model.analysis import Analysis, Hurry, Proposal, RealInputs
from evalgap.model.behavior import (
    Agent,
    Behavior,
    BehaviorType,
    Edge,
    Safeguard,
    Severity,
    Step,
    Unit,
    UnitKind,
)
from evalgap.model.place import Cancelled, EvalgapError, Problem, ProblemKind, Span
from evalgap.model.stake import Stake, rise_in_stakes, worst_stake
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
    Urgency,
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
    "Hurry",
    "OnRequest",
    "Problem",
    "ProblemKind",
    "Proposal",
    "RealInputs",
    "Safeguard",
    "Severity",
    "Span",
    "Stake",
    "Status",
    "Step",
    "Unit",
    "UnitKind",
    "Urgency",
    "rise_in_stakes",
    "worst_stake",
]
