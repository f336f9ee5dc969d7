"""Idle evals: those that cannot fail or never run, and how a model reports one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.visits import Check


class Idle(NamedTuple):
    """Why an eval is idle. Neither part may hold a position."""

    reason: str
    """Follows the eval's name, as in "gives its tool metric a threshold of 0, so it cannot fail"."""
    remedy: str
    """A sentence."""
    unless_used: str = ""
    """The name of its class, if another file could still derive from that and run it."""


class Asserted(NamedTuple):
    strength: Check
    limit: Check
    """Less than `STRONG` if its failure may not fail the eval."""


IDLE: Final = Note(list[Idle])
CHECKS: Final = Note(list[Asserted])
LOST_CHECKS: Final = Note(list[Idle])
"""Parts of the eval that cannot fail it. They make it idle if it checks nothing else."""


def report_idle(vm: Machine, reason: str, remedy: str) -> None:
    """Gives the running eval an `idle-eval` finding, so it must be certain, and about agent code.

    It takes no credit away: the model must give none. An eval with several cases is idle if all of them are.
    """
    vm.note(IDLE).append(Idle(reason, remedy))


@contextmanager
def losing_failures(vm: Machine, idle: Idle) -> Iterator[None]:
    """For a block whose failed assertions are certain not to fail the eval."""
    checks, outer = vm.note(CHECKS), vm.check_limit
    count, vm.check_limit = len(checks), Check.NONE
    try:
        yield
    finally:
        vm.check_limit = outer
        if len(checks) > count and (vm.visits or vm.runs):
            vm.note(LOST_CHECKS).append(idle)


def why_idle(vm: Machine) -> Idle | None:
    """Of the case that has just run."""
    if any(run.expected for run in vm.runs):
        return None
    has_check = any(each.limit and each.strength >= Check.LOOSE for each in vm.note(CHECKS))
    is_beyond_doubt = not (has_check or vm.dead_ends or vm.doubts)
    return next(iter(vm.note(IDLE) + (vm.note(LOST_CHECKS) if is_beyond_doubt else [])), None)
