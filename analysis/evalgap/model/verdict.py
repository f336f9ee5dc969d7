"""Data types for results: evals, evidence, assessments and findings."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from evalgap.model.behavior import Severity
from evalgap.model.place import Problem, Span


class EvalLevel(StrEnum):
    UNIT = "unit"
    """Calls the code itself."""
    AGENT = "agent"
    """Runs an agent and looks at what it did."""


class OnRequest(StrEnum):
    """What it takes to run a test that a plain run of pytest leaves out on purpose."""

    PATH = "path"
    """Naming it, or its file or folder."""
    MARKER = "marker"
    CONDITION = "condition"
    """A command-line flag, a key or another environment variable."""


@dataclass(frozen=True, slots=True)
class Eval:
    """One test function, with all its parameters, or one case of a dataset."""

    name: str
    """`test_refund`, `TestRefund.test_limit`, or a case's name."""
    format: str
    """`pytest`, `unittest`, `jsonl`, `pydantic_evals`, ..."""
    span: Span
    cases: int = field(default=1, compare=False)
    """How many evals it stands for. A whole dataset may be named as one."""
    on_request: OnRequest | None = None
    """None if it runs by default."""
    is_scripted: bool = field(default=False, compare=False)
    """Whether a script answers for the model of each agent that it runs."""

    @property
    def is_test(self) -> bool:
        """Whether it is a test function, and not a script or a case of a dataset."""
        return self.format in ("pytest", "unittest")

    def __hash__(self) -> int:
        return hash(self.name) ^ hash(self.span.path) ^ self.span.line


class Evidence(NamedTuple):
    """What one eval does for one behaviour."""

    eval: Eval
    level: EvalLevel
    verifies: bool
    note: str
    """A phrase that follows the eval's name, such as "reaches it but checks only its type"."""
    observed: bool = False
    """Whether a run by `evalgap verify` showed it."""

    @property
    def sentence(self) -> str:
        return f"{self.eval.name} {self.note}."


class Status(StrEnum):
    COVERED = "covered"
    PARTIALLY_COVERED = "partially_covered"
    POTENTIALLY_UNCOVERED = "potentially_uncovered"
    UNAVAILABLE = "unavailable"


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


@dataclass(frozen=True, slots=True)
class Assessment:
    status: Status
    confidence: Confidence
    reason: str
    """One sentence that explains the status."""
    evidence: tuple[Evidence, ...] = ()
    """Closest first. Those that verify it, if any do."""
    doubts: tuple[Problem, ...] = ()
    """What could not be read, when the status is `unavailable`."""

    @property
    def is_gap(self) -> bool:
        return self.status is not Status.COVERED

    @property
    def is_certain(self) -> bool:
        return self.confidence is Confidence.HIGH

    @property
    def is_verified_only_on_request(self) -> bool:
        verifying = [each.eval for each in self.evidence if each.verifies]
        return bool(verifying) and all(each.on_request for each in verifying)

    @property
    def verified_by(self) -> str:
        """A sentence on the levels of the evals that verify it, or nothing if none does."""
        levels = {each.level for each in self.evidence if each.verifies}
        if EvalLevel.AGENT not in levels:
            return "Verified by a unit test only." if levels else ""
        by = "both a unit test and an agent-level eval" if len(levels) > 1 else "an agent-level eval only"
        of_agents = (each.eval for each in self.evidence if each.verifies and each.level is EvalLevel.AGENT)
        if all(each.is_scripted for each in of_agents):
            return f"Verified by {by}. A scripted model shows the wiring, not that a real one will choose it."
        return f"Verified by {by}."


class Code(StrEnum):
    """The kinds of finding. Each value is a diagnostic code."""

    UNTESTED_UNIT = "untested-unit"
    UNCHECKED_RESULT = "unchecked-result"
    UNTESTED_FAILURE = "untested-failure"
    UNTESTED_BRANCH = "untested-branch"
    UNTESTED_ROUTE = "untested-route"
    UNTESTED_HANDOFF = "untested-handoff"
    UNTESTED_ESCALATION = "untested-escalation"
    UNTRIPPED_GUARDRAIL = "untripped-guardrail"
    STALE_EXPECTATION = "stale-expectation"
    UNMAPPED_ROUTE = "unmapped-route"
    UNWIRED_GUARDRAIL = "unwired-guardrail"
    UNREAD_EXPECTATION = "unread-expectation"
    IDLE_EVAL = "idle-eval"
    UNFORBIDDEN_TOOL = "unforbidden-tool"
    UNTESTED_INJECTION = "untested-injection"
    REMOVED_GUARDRAIL = "removed-guardrail"
    LEFT_SCOPE = "left-scope"
    LOST_COVERAGE = "lost-coverage"
    UNEVALUATED_CHANGE = "unevaluated-change"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    @property
    def owasp(self) -> tuple[str, ...]:
        """Its entries in the OWASP Top 10 for LLM Applications 2025, and for Agentic Applications 2026."""
        return _OWASP.get(self, ())


_MEANINGS = {
    Code.UNTESTED_UNIT: "No eval reaches this tool or step.",
    Code.UNCHECKED_RESULT: "Evals run this code, and none checks what it does.",
    Code.UNTESTED_FAILURE: "No eval verifies this failure or fallback.",
    Code.UNTESTED_BRANCH: "No eval verifies this branch's result.",
    Code.UNTESTED_ROUTE: "No eval verifies that this route is taken.",
    Code.UNTESTED_HANDOFF: "No eval verifies this handoff.",
    Code.UNTESTED_ESCALATION: "No eval verifies this escalation.",
    Code.UNTRIPPED_GUARDRAIL: "No eval trips this guardrail or approval step.",
    Code.STALE_EXPECTATION: "An eval or a prompt expects a tool or route that its agent does not have.",
    Code.UNMAPPED_ROUTE: "A router returns a label that its map lacks.",
    Code.UNWIRED_GUARDRAIL: "A guardrail is given to no agent or run, or can never run where it is.",
    Code.UNREAD_EXPECTATION: "An eval expects something that none of its evaluators reads.",
    Code.IDLE_EVAL: "A test of agent code cannot fail, or never runs.",
    Code.UNFORBIDDEN_TOOL: "No eval has a case in which this risky tool must not be called.",
    Code.UNTESTED_INJECTION: "No eval plants an instruction in the untrusted content that this agent reads.",
    Code.REMOVED_GUARDRAIL: "An agent lost a guardrail or approval step that it had in the baseline.",
    Code.LEFT_SCOPE: "A change put agent code where it is no longer assessed.",
    Code.LOST_COVERAGE: "An eval verified this in the baseline, and none does now in a plain run.",
    Code.UNEVALUATED_CHANGE: "What a model is given has changed, and no agent-level eval would meet it.",
}
_OWASP = {
    Code.UNFORBIDDEN_TOOL: ("LLM06:2025", "ASI02"),
    Code.UNTESTED_INJECTION: ("LLM01:2025", "ASI01"),
}


class Urgency(IntEnum):
    """Orders the findings of one severity. Higher comes first."""

    FURTHER_PATH = auto()
    """An outcome of a unit whose worst ones are listed already."""
    PATH = auto()
    INCIDENTAL_HARM = auto()
    NAMED_CHANGE = auto()
    CHANGE = auto()
    REFUSAL = auto()
    USUAL = auto()
    NAMED_HARM = auto()
    HARM = auto()
    SAFEGUARD = auto()


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why a gap is not certain."""

    reason: str
    """A sentence that names the eval or the code that could not be followed."""
    remedy: str
    """A sentence on what would settle it."""
    problems: tuple[Problem, ...] = ()
    """What could not be followed. Empty if the doubt is only whether an eval's check bears on it."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A gap. It is certain, or else unconfirmed: the same finding but for a named doubt."""

    id: str
    code: Code
    behavior_ids: tuple[str, ...]
    """The main one first, then those folded in."""
    severity: Severity
    stakes: str
    """Why it has this severity, such as "it deletes data"."""
    message: str
    advice: str
    """The eval to add, in a sentence."""
    span: Span
    """What an editor underlines."""
    closest: tuple[Evidence, ...] = ()
    doubt: Doubt | None = None
    """Set only if it is unconfirmed. The message then ends with its reason and remedy."""
    urgency: Urgency = Urgency.USUAL
    parts: tuple["Finding", ...] = ()
    """The findings that it joins into one item. They part again if they are decided differently."""

    @property
    def is_certain(self) -> bool:
        return self.doubt is None

    @property
    def is_prominent(self) -> bool:
        """Whether it is shown unasked. Of the unconfirmed gaps, only the high ones are."""
        return self.is_certain or self.severity is Severity.HIGH
