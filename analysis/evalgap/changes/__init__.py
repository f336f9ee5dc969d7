"""Compares the working tree's analysis with that of a git revision."""

from evalgap.changes.agent_diff import AgentChange
from evalgap.changes.baseline import Baseline, analyse_baseline
from evalgap.changes.comparison import Comparison, compare
from evalgap.changes.deltas import Change, Delta
from evalgap.changes.revision import Revision
from evalgap.changes.tools import ToolChange

__all__ = [
    "AgentChange",
    "Baseline",
    "Change",
    "Comparison",
    "Delta",
    "Revision",
    "ToolChange",
    "analyse_baseline",
    "compare",
]
