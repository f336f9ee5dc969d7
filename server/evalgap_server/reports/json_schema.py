"""The shapes of JSON output. `docs/report.schema.json` is generated from them. Fields are only ever added."""

from dataclasses import dataclass, field
from typing import Literal

from evalgap.model import BehaviorType, Code, Confidence, EvalLevel, OnRequest, ProblemKind, Severity, Status
from evalgap.model.aspect import Aspect
from evalgap.review import Classification, Reason

Delta = Literal["new_gap", "regression", "improvement", "added_covered", "removed", "uncertain"]


@dataclass
class Evidence:
    """What one eval does for one behaviour."""

    eval: str
    path: str
    line: int
    format: str
    level: EvalLevel
    verifies: bool
    note: str
    on_request: OnRequest | None
    observed: bool
    scripted: bool


@dataclass
class Problem:
    """Something that could not be read or followed."""

    path: str
    line: int
    message: str
    kind: ProblemKind


@dataclass
class Usage:
    """How many calls in the imported traces show a behaviour."""

    calls: int


@dataclass
class Behavior:
    """An invocation spans its function, an outcome its statement. The model sees `subject` as its name."""

    id: str
    type: BehaviorType
    subject: str
    path: str
    line: int
    end_line: int
    status: Status
    confidence: Confidence
    description: str
    reason: str
    framework: str
    symbol: str
    unit_id: str | None
    evidence: list[Evidence]
    doubts: list[Problem]
    usage: Usage | None = field(default=None, init=False)  # A report leaves it out unless it is set.


@dataclass
class Decision:
    """A recorded decision, or an inline ignore."""

    classification: Classification
    reason: Reason | None
    note: str
    inline: bool


@dataclass
class Doubt:
    """Why a gap is unconfirmed, what would settle it, and the places that could not be followed."""

    reason: str
    remedy: str
    problems: list[Problem]


@dataclass
class Finding:
    """A gap, certain unless it has a `doubt`. `behavior_ids` has the main one first, then those folded in."""

    id: str
    behavior_ids: list[str]
    severity: Severity
    message: str
    path: str
    line: int
    code: Code
    subject: str
    stakes: str
    advice: str
    closest: list[Evidence]
    decision: Decision | None
    change: Delta | None
    doubt: Doubt | None


@dataclass
class Agent:
    """An agent, graph, crew, flow or server. `--scope` takes its `selector`."""

    id: str
    name: str
    selector: str
    kind: str
    framework: str
    path: str
    line: int
    behavior_ids: list[str]


@dataclass
class Change:
    """A behaviour whose status or stakes differ from the baseline's. A removed one has its old place."""

    delta: Delta
    behavior_id: str
    subject: str
    description: str
    path: str
    line: int
    before: Status | None
    after: Status | None
    lost_evidence: list[Evidence]


@dataclass
class ToolChange:
    """A tool that an agent gained or lost."""

    change: Literal["added", "removed"]
    agent: str | None
    tool: str
    path: str
    line: int
    stakes: str | None


@dataclass
class Eval:
    """A test function, a script, or a dataset with its number of cases."""

    name: str
    path: str
    line: int
    format: str
    cases: int


@dataclass
class AgentChange:
    """One difference in an agent. It is not `certain` if it lies only in what is known at run time."""

    agent: str | None
    agent_id: str | None
    aspect: Aspect
    change: Literal["added", "removed", "changed", "renamed", "cut off"]
    name: str | None
    path: str
    line: int
    summary: str
    diff: list[str]
    certain: bool
    evals: list[Eval]
    finding_id: str | None


@dataclass
class NewDecision:
    """A decision or inline ignore that the baseline lacks."""

    subject: str
    path: str
    line: int
    decision: Decision | None


@dataclass
class Baseline:
    """The comparison that `--baseline` asked for."""

    revision: str
    commit: str
    changes: list[Change]
    tool_changes: list[ToolChange]
    new_decisions: list[NewDecision]
    agent_changes: list[AgentChange]


@dataclass
class Gate:
    """The verdict that `--fail-on` asked for."""

    fail_on: Severity
    result: Literal["passed", "failed", "error"]
    message: str


@dataclass
class Summary:
    """Files and evals are counted in the whole root, the rest within the report."""

    files: int
    evals: int
    behaviors: dict[Status, int]
    open_findings: int
    unconfirmed: int
    hidden_findings: int
    notice: str | None


@dataclass
class ScanReport:
    """The output of `evalgap scan --format json`. Paths are POSIX, from the root; lines start at 1."""

    schema_version: Literal[1]
    evalgap_version: str
    inputs_digest: str
    complete: bool
    summary: Summary
    gate: Gate | None
    findings: list[Finding]
    unconfirmed: list[Finding]
    hidden_findings: list[Finding]
    behaviors: list[Behavior]
    agents: list[Agent]
    problems: list[Problem]
    baseline: Baseline | None


@dataclass
class Explanation:
    """One behaviour, its outcomes if it is a unit's invocation, and its finding if it is a gap."""

    behavior: Behavior
    outcomes: list[Behavior]
    finding: Finding | None
    source: str


@dataclass
class Suggestion:
    """An eval to add. One that is not `complete` has parts to fill in, and closes nothing until they are."""

    title: str
    path: str
    line: int
    creates_file: bool
    complete: bool
    snippet: str
