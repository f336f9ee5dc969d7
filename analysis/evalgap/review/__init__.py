"""What users decide about findings, and what becomes of findings over time.

state = State(root)
review = apply_decisions(analysis, state.decisions(), workspace.contents.text)
state.decide(analysis, review.shown[0].finding, Classification.VALID_LATER)
"""

from evalgap.review.apply import Review, Reviewed, apply_decisions
from evalgap.review.decision import Classification, Decision, Reason
from evalgap.review.folder import DECISIONS_PATH
from evalgap.review.lifecycle import Changes
from evalgap.review.log import Decisions
from evalgap.review.state import State

__all__ = [
    "DECISIONS_PATH",
    "Changes",
    "Classification",
    "Decision",
    "Decisions",
    "Reason",
    "Review",
    "Reviewed",
    "State",
    "apply_decisions",
]
