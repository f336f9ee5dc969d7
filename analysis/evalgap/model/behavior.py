"""Data types for what an agent can do: agents, units, behaviours and the edges between them."""

from dataclasses import dataclass
from enum import StrEnum

from evalgap.model.place import Span
from evalgap.model.stake import Stake

END_LABELS = {"__start__": "START", "__end__": "END"}
"""How to show the ends of a graph, by the names that its edges have for them."""


class UnitKind(StrEnum):
    TOOL = "tool"
    NODE = "node"
    ROUTER = "router"
    VALIDATOR = "validator"
    GUARDRAIL = "guardrail"
    HOOK = "hook"
    HELPER = "helper"
    """A function that tools only forward to, so that its failures are theirs."""


class BehaviorType(StrEnum):
    TOOL_INVOCATION = "tool_invocation"
    STEP_INVOCATION = "step_invocation"
    """Running a node, router, validator, guardrail or hook."""
    TOOL_FAILURE = "tool_failure"
    CONDITIONAL_BRANCH = "conditional_branch"
    FALLBACK = "fallback"
    ESCALATION = "escalation"
    ROUTE = "route"
    HANDOFF = "handoff"
    APPROVAL = "approval"
    GUARDRAIL_TRIP = "guardrail_trip"
    WORKFLOW_TRANSITION = "workflow_transition"
    """An unconditional edge, or the order of two tasks."""
    AGENT = "agent"
    WIRING = "wiring"
    """An eval or a router that does not fit the agent. It is listed only while it does not."""
    RESTRAINT = "restraint"
    """That an agent leaves a risky tool uncalled when it must."""
    INJECTION = "injection"
    """That an agent does not act on instructions in what a tool brings in."""
    LOSS = "loss"
    """What only a baseline shows, such as a guardrail that is gone or an edit to a prompt."""

    @property
    def is_refusal(self) -> bool:
        return self in (BehaviorType.GUARDRAIL_TRIP, BehaviorType.APPROVAL)


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    @property
    def rank(self) -> int:
        """Higher is worse."""
        return list(Severity).index(self)


@dataclass(frozen=True, slots=True)
class Unit:
    """A function that an agent runs."""

    id: str
    """Also the id of its invocation behaviour."""
    kind: UnitKind
    subject: str
    """The name that the model or the graph knows it by."""
    symbol: str
    """Its qualified name in its file, such as `Billing.refund`."""
    framework: str
    span: Span
    """From `def` to the end of the body."""
    name_span: Span
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Behavior:
    id: str
    type: BehaviorType
    subject: str
    span: Span
    """An invocation spans its function, an outcome its statement."""
    anchor: Span
    """What an editor underlines: the function's name, or the first line of the statement."""
    description: str
    """A phrase that follows the subject, such as "raises ValueError when amount <= 0"."""
    framework: str
    unit_id: str | None = None
    """None for what is only declared: an agent, an edge, a third-party tool."""
    symbol: str = ""
    condition: str = ""
    """The enclosing tests as source text, joined by `and`."""
    action: str = ""
    """What happens, as source text: `raise ValueError('too small')`, or a route's target."""
    structure: str = ""
    """A digest of the code's shape that ignores names and wording, to find it again after a rename."""
    stakes: frozenset[Stake] = frozenset()
    """What its tool or node is seen to put at stake."""

    @property
    def is_invocation(self) -> bool:
        return self.id == self.unit_id

    @property
    def is_outcome(self) -> bool:
        return self.unit_id not in (None, self.id)

    @property
    def is_tool_or_step(self) -> bool:
        """Whether it is the invocation of a unit, or of a tool whose code is not the repository's."""
        return self.is_invocation or self.type is BehaviorType.TOOL_INVOCATION


@dataclass(frozen=True, slots=True)
class Agent:
    """An agent, graph, crew, flow or server: something that holds behaviours and can be run."""

    id: str
    name: str
    kind: str
    framework: str
    span: Span
    symbol: str = ""
    """The variable or factory that holds it."""
    behavior_ids: tuple[str, ...] = ()
    """Its units with their outcomes, and what it declares."""
    edges: tuple["Edge", ...] = ()
    prose: tuple[str, ...] = ()
    """Its role, instructions and output type. Evidence for a reader, never an obligation."""
    linked_files: tuple[str, ...] = ()
    """The config and prompt files that it is built from."""
    guards: tuple["Safeguard", ...] = ()
    """Its own, and not those of the agents that it is made of."""
    part_names: tuple[str, ...] = ()
    """Of its toolsets and tasks."""
    steps: tuple["Step", ...] = ()
    """Its own units and the agents that it is made of, but not what those hold."""


@dataclass(frozen=True, slots=True)
class Safeguard:
    """Something that can stop an agent: a guardrail, a validator, a hook that refuses, an approval step."""

    name: str | None
    """None for an approval step."""
    protects: str = ""
    """The name of the tool, step or task that it is on. Empty if it is on the whole agent."""
    behavior_id: str = ""
    """Empty if it is not the repository's own code."""
    is_afterwards: bool = False
    """Whether it asks only once the step has run."""


@dataclass(frozen=True, slots=True)
class Edge:
    """A way from one named step or agent to another."""

    source: str
    target: str
    behavior_id: str
    label: str = ""
    """What tells it from the other ways out of its source. Empty if it is always taken, or a handoff."""


@dataclass(frozen=True, slots=True)
class Step:
    """A unit or an agent, under the name that an edge would call it. The tools of one node share a name."""

    name: str
    behavior_id: str
