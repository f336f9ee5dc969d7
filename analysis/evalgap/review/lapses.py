"""When a decision no longer holds, because more is at stake than when it was made."""

from evalgap.behaviors.stakes import stakes_in, stakes_in_code
from evalgap.model import Behavior, Stake, rise_in_stakes
from evalgap.review.targets import Target


def stake_beyond(target: Target, head: Behavior) -> Stake | None:
    """What a unit now puts at stake that a decision on it did not weigh."""
    if target.stakes is not None:
        weighed = {each for each in Stake if each.name.lower() in target.stakes}
    elif head.structure == target.head.structure:
        return None
    else:
        # It stores no stakes and the code has changed, so it vouches only for what its own text shows.
        code = "\n".join(f"{mark.condition}\n{mark.action}" for mark in target.outcomes)
        weighed = stakes_in_code(code) | stakes_in([target.subject, target.symbol.rpartition(".")[2]])
    return rise_in_stakes(weighed, head.stakes)
