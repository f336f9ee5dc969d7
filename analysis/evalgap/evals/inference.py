"""Carries what an eval's assertions show of one visit over to those before and after it.

Joining paths forgets which exits go together. Each exit remembers the way to it, which restores that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import NOTHING
from evalgap.interpreter.visits import NOT_ENTERED, Exit, Visit

Possible = dict[Visit, frozenset[Any]]
"""For each visit, its exits that are not ruled out, and `NOT_ENTERED` if it may not have happened."""


def possible_exits(vm: Machine) -> Possible:
    log = vm.log.vars
    possible = {each: log[each] for each in vm.visits if each in log and not each.cut_short}
    if vm.dead_ends or all(len(exits) == 1 for exits in possible.values()):
        return possible
    for visit in reversed(possible):
        if possible[visit] and NOT_ENTERED not in possible[visit]:
            for earlier, allowed in presupposed_by(list(possible[visit]), possible).items():
                possible[earlier] = allowed
    for visit, exits in possible.items():
        possible[visit] = frozenset(each for each in exits if _may_follow(each, possible)) or exits
    return possible


def presupposed_by(exits: Sequence[Exit], possible: Possible) -> Possible:
    """What earlier visits must have done, for a later one to have left by any of these exits."""
    candidates = exits[0].given if exits else ()
    shared = (each for each in candidates if each in possible and all(each in other.given for other in exits))
    found = {each: possible[each] & NOTHING.union(*(exit.given[each] for exit in exits)) for each in shared}
    return {visit: allowed for visit, allowed in found.items() if allowed}


def _may_follow(exit: Any, possible: Possible) -> bool:
    return exit is NOT_ENTERED or all(
        not allowed.isdisjoint(possible.get(earlier, allowed)) for earlier, allowed in exit.given.items()
    )
