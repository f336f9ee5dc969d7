"""Short words for verdicts, shared by the hover, the lens and the outline."""

from evalgap.model import Behavior, Status
from evalgap_server.lsp.snapshot import Snapshot

LABELS = {
    Status.COVERED: "verified",
    Status.PARTIALLY_COVERED: "not verified",
    Status.POTENTIALLY_UNCOVERED: "no eval reaches it",
    Status.UNAVAILABLE: "cannot be assessed",
}


def tally(snapshot: Snapshot, unit: Behavior) -> str:
    """Such as "2 of 3 outcomes verified"."""
    assessments = snapshot.analysis.assessments
    statuses = [assessments[outcome.id].status for outcome in snapshot.outcomes.get(unit.id, ())]
    unknown = statuses.count(Status.UNAVAILABLE)
    if unknown == len(statuses):
        return LABELS[Status.UNAVAILABLE if unknown else assessments[unit.id].status]
    noun = "outcome" if len(statuses) == 1 else "outcomes"
    verified = f"{statuses.count(Status.COVERED)} of {len(statuses)} {noun} verified"
    return f"{verified}, {unknown} {LABELS[Status.UNAVAILABLE]}" if unknown else verified
