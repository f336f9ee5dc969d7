"""Idle evals: those that cannot fail or never run, and how a model reports one."""

from __future__ import annotations

from typing import Final, NamedTuple

from evalgap.interpreter.machine import Machine, Note


class Idle(NamedTuple):
    """Why an eval is idle. Neither part may hold a position."""

    reason: str
    """Follows the eval's name, as in "gives its tool metric a threshold of 0, so it cannot fail"."""
    remedy: str
    """A sentence."""


IDLE: Final = Note(list[Idle])


def report_idle(vm: Machine, reason: str, remedy: str) -> None:
    """Gives the running eval an `idle-eval` finding, so it must be certain, and about agent code.

    It takes no credit away: the model must give none. An eval with several cases is idle if all of them are.
    """
    vm.note(IDLE).append(Idle(reason, remedy))
