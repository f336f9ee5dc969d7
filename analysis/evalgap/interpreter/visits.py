"""The records that a run leaves: calls of units, their exits, agents' runs, and doubts."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Final, NamedTuple

from evalgap.index.source import Definition, FunctionKey
from evalgap.interpreter.values import MISSING, NOTHING, Marker, Stateful, Unknown, Value

FELL_THROUGH: Final = -1
"""The site of an exit at the end of the body."""
PROPAGATED: Final = -2
"""The site of an exception that passed through from a callee."""
SPECULATING: Final = Marker("speculating")
RUNS_CODE: Final = re.compile(
    r"(^|_)a?(run|invoke|call|exec|execute|stream|dispatch|handler?|submit|kickoff"
    r"|fn|func|function|coroutine|apply|map|batch|main|wrapped)(_|$)"
)
"""Names of methods that may run the functions that their object holds."""


class Check(IntEnum):
    """How well assertions pin something down."""

    NONE = 0
    UNMET = 1
    """Only a text that it does not give."""
    WEAK = 2
    """Only its type or its presence."""
    LOOSE = 3
    """Something that may depend on it, or only what it is not."""
    STRONG = 4


@dataclass(slots=True, eq=False)
class Visit:
    """One call of a watched function."""

    definition: Definition
    outer: Visit | None
    exits: list[Exit] = field(default_factory=list)
    effects: Check = Check.NONE
    mocks: set[Any] = field(default_factory=set)
    confirmed: bool = False
    """An assertion could only be seen to hold by way of it."""
    by_agent: bool = False
    """An agent made the call, so assertions see its result only through the agent's."""
    cut_short: bool = False
    """Its exits are not to be trusted: a limit was hit, or the eval contradicts all of them."""
    waypoints: set[int] = field(default_factory=set)
    """Sites that matter without ending the visit: a `raise` that it catches itself, a pause for approval."""
    goes_to_mock: bool = False
    given_text: frozenset[str] = NOTHING
    """The strings in its arguments, which any of its messages may repeat."""
    is_used: bool = False
    """Whether a condition has depended on its result, or other code has read what it changed."""

    @property
    def is_without_influence(self) -> bool:
        """Whether nothing that is known for certain afterwards can be its doing."""
        is_lost = self.goes_to_mock or all(type(each.value) is Unknown for each in self.exits)
        return not self.is_used and (is_lost or bool(self.outer and self.outer.is_without_influence))


@dataclass(slots=True, eq=False)
class Exit:
    """One way for a visit to end."""

    visit: Visit
    site: int
    value: Value = None
    label: str | None = None
    """The route that it picks."""
    speculative: bool = False
    """Taken only if a library raises, which nothing suggests."""
    via: dict[int, bool] = field(default_factory=dict)
    """The waypoints on the way here, and whether each is certain."""
    mocks: dict[Any, bool] = field(default_factory=dict)
    """Likewise the mocks called on the way."""
    follows_from: list[Visit] = field(default_factory=list)
    """For a route, the visits that it led to, whose being checked checks the route."""
    hinted_by: list[Visit] = field(default_factory=list)
    """Like those, where many another result would have led there too. They check only that it ran."""
    given: dict[Visit, frozenset[Any]] = field(default_factory=dict)
    """For the visits just before it, the exits that they must have taken for a path to get here."""
    is_among_output: bool = False
    """Its result is printed with much else, so an assertion on that text checks it only if it fits."""
    fit: int = 0
    """How much of what the assertions expect it is known to give."""
    check: Check = Check.NONE
    is_contradicted: bool = False
    """An assertion is false of its result, and so holds only if the eval got some other."""
    is_unexpected: bool = False
    """If it is a failure or a refusal, no check of the eval could fit it."""


NOT_ENTERED: Final = Marker("not entered")


class Log(Stateful):
    """For each visit, the exits that it can have taken on the way to this point.

    Under `(visit, waypoint or mock)`, whether the visit passed it for certain or only may have.
    """

    __slots__ = ()

    def joined(self, key: Any, values: list[Value]) -> Value:
        if type(key) is Visit:
            return NOTHING.union(*({NOT_ENTERED} if value is MISSING else value for value in values))
        return all(value is True for value in values)


@dataclass(slots=True, eq=False)
class AgentRun:
    """One run of an agent whose model is free to choose."""

    names: dict[str, frozenset[FunctionKey]]
    """Everything that it can call or hand off to, with the functions behind each name."""
    is_complete: bool = True
    """Whether those are known to be all."""
    agent: str = ""
    mentioned: set[str] = field(default_factory=set)
    suspected: set[str] = field(default_factory=set)
    """Tools that a check may need, though it does not look at the calls."""
    expected: set[str] = field(default_factory=set)
    forbidden: set[str] = field(default_factory=set)
    output: Check = Check.NONE
    agent_files: frozenset[str] = NOTHING
    """The files that build it and the agents that it leads to, if known. They tell it from its namesakes."""
    origin: str = ""
    """Where the agent itself is built, if known."""
    is_scripted: bool = False
    """Whether a stand-in answers for its model, which then chooses nothing."""
    replies: frozenset[str] = NOTHING
    """What that stand-in is written to say, whatever the tools give."""
    pauses_at: frozenset[str] | None = None
    """The steps at which it is set to wait for a person, if all are known."""


class UnfollowedCall(NamedTuple):
    """A call that could not be followed, and what it might have run."""

    within: FunctionKey
    line: int
    """Counted from the start of that function, or of the file for none, so that it survives other edits."""
    reason: str
    names: frozenset[str] = NOTHING
    functions: frozenset[FunctionKey] = NOTHING
    """Everything that these lead to is in doubt too."""
    is_limit: bool = False
    method: str = ""
    """The name that was called. A function of that name must accept the `keywords`."""
    keywords: frozenset[str] = NOTHING
    key: str = ""
    """What the callee, or its object, was looked up by. If a unit has this name, no other is meant."""
    library: str = ""
    """The package with no model that makes the call."""
