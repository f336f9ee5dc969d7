"""What changed between a git revision and the working tree."""

from evalgap.changes.baseline import analyse_baseline
from evalgap.changes.comparison import Change, Comparison, Delta, ToolChange, compare
from evalgap.changes.revision import Revision

__all__ = ["Change", "Comparison", "Delta", "Revision", "ToolChange", "analyse_baseline", "compare"]
