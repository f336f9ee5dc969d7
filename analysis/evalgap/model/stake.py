"""The lasting harm that a tool can do."""

from collections.abc import Collection
from enum import Enum


class Stake(Enum):
    """Worst first. Each value says why it matters."""

    MONEY = "it moves money"
    SHELL = "it runs commands or code"
    DELETES = "it deletes or cancels things"
    SENDS = "it sends messages"
    WRITES = "it changes data"


def worst_stake(stakes: Collection[Stake]) -> Stake | None:
    return next((each for each in Stake if each in stakes), None)


def rise_in_stakes(before: Collection[Stake], now: Collection[Stake]) -> Stake | None:
    """The worst new kind of harm. Any stake changes data, and a command can delete or send."""
    implied = {Stake.WRITES} if before else set()
    if Stake.SHELL in before:
        implied |= {Stake.DELETES, Stake.SENDS}
    return worst_stake({*now} - {*before} - implied)
