"""Users' decisions about findings, and the history of findings from scan to scan.

state = State(root)
review = apply_decisions(analysis, state.decisions(), workspace.contents.text)
state.decide(analysis, review.shown[0].finding, Classification.VALID_LATER)
"""

from evalgap.review.apply import Review, Reviewed, apply_decisions
from evalgap.review.decision import Classification, Decision, Reason
from evalgap.review.folder import DECISIONS_PATH
from evalgap.review.lifecycle import ScanChanges
from evalgap.review.log import Decisions
from evalgap.review.state import State

__all__ = [
    "DECISIONS_PATH",
    "Classification",
    "Decision",
    "Decisions",
    "Reason",
    "Review",
    "Reviewed",
    "ScanChanges",
    "State",
    "apply_decisions",
]
