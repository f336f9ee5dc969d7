"""What an eval did when `evalgap verify` ran it. It holds no argument, result or prompt."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Final, NamedTuple

from evalgap.index.source import FunctionKey

COMMAND: Final = "command"
"""The format of all that a command does outside pytest's tests, which counts as one eval."""
LOADING: Final = "Loading the tests"
"""The name of that eval under pytest."""


class Proof(StrEnum):
    """What running showed of an eval and an outcome."""

    REACHED = auto()
    NOTICED = auto()
    """With the outcome altered, one of its assertions fails."""
    UNNOTICED = auto()
    UNCLEAR = auto()
    """It crashed or was ended before an assertion, or the outcome cannot be altered in full."""
    FENCED = auto()
    FLAKY = auto()
    TIMED_OUT = auto()
    FAILING = auto()
    """It failed or was skipped, with nothing altered."""

    @property
    def obstacle(self) -> str:
        """Why nothing was proved, as a phrase about the eval."""
        return _OBSTACLES.get(self, "")


_OBSTACLES: Final = {
    Proof.FENCED: "met the fence when rerun",
    Proof.FLAKY: "is flaky or needs other evals to run first",
    Proof.TIMED_OUT: "timed out when rerun",
    Proof.FAILING: "did not pass",
}


def most_telling(proofs: Iterable[Proof]) -> Proof | None:
    """One failure proves a check. That there is none takes every attempt."""
    return min(proofs, key=lambda each: (each is not Proof.NOTICED, each is Proof.UNNOTICED), default=None)


class Result(StrEnum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()
    """Some of its cases, or all, did not run."""


class Exit(NamedTuple):
    """A way out of a function that a run took."""

    function: FunctionKey
    site: int
    label: str | None


@dataclass(frozen=True, slots=True)
class Observation:
    """One test function with all its parameters, or one command."""

    path: str
    name: str
    format: str
    result: Result
    is_whole: bool
    """Whether it passed and the probe saw all that it ran. Only then does it show what it does not reach."""
    calls: frozenset[FunctionKey]
    exits: Mapping[Exit, Proof]
    handoffs: frozenset[tuple[str, str]]
    """The declared ones that it took, by the names of the two agents."""
    command: str = ""
    """For a command, a digest of its words, which may hold a prompt."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.path, self.name, self.command

    def proof_of(
        self, function: FunctionKey, site: int | None = None, label: str | None = None
    ) -> Proof | None:
        """For one outcome, or with no site for a call. None if it was not seen."""
        proofs = [
            proof
            for exit, proof in self.exits.items()
            if exit.function == function
            and site in (None, exit.site)
            and (label or exit.label) == (exit.label or label)
        ]
        if not proofs and site is None and function in self.calls:
            return Proof.REACHED if self.result is Result.PASSED else Proof.FAILING
        return most_telling(proofs)
