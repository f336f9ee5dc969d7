"""Decides each behaviour's status, such as covered, from the evidence for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.behaviors.catalog import Declared
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.evals.observation import LOADING, Observation, Proof, Result
from evalgap.evals.trace import OutcomeHit, Run, UnitCall
from evalgap.interpreter.visits import Check
from evalgap.matching.credit import (
    as_hit_of,
    check_on,
    could_check,
    default_runs_first,
    is_trouble,
    verifies_outcome,
    verifies_unit,
)
from evalgap.matching.evidence import MAX_EVIDENCE, EvidenceIndex, UnitEvidence
from evalgap.model import (
    Assessment,
    BehaviorType,
    Confidence,
    Eval,
    EvalLevel,
    Evidence,
    Problem,
    ProblemKind,
    Status,
)

_LACKS: Final = {
    Check.NONE: "asserts nothing about the result",
    Check.UNMET: "expects a text that it does not give",
    Check.WEAK: "checks only the result's type or presence",
    Check.LOOSE: "has no assertion that is seen to depend on it",
    Check.STRONG: "has assertions that fit other outcomes as well",
}


_PROVED: Final = "is proved to check it: it fails if the outcome is different"
_NOUNS: Final = {
    BehaviorType.TOOL_INVOCATION: "tool",
    BehaviorType.WORKFLOW_TRANSITION: "edge",
    BehaviorType.GUARDRAIL_TRIP: "guardrail",
    BehaviorType.APPROVAL: "approval step",
}
_VERBS: Final = {
    UnitCall: ("runs", "run", "checks what it does"),
    OutcomeHit: ("reaches", "reach", "checks it"),
}


def _level(by_agent: bool) -> EvalLevel:
    return EvalLevel.AGENT if by_agent else EvalLevel.UNIT


def _proof(seen: Observation | None, record: UnitCall | OutcomeHit) -> Proof | None:
    place = (record.site, record.label) if isinstance(record, OutcomeHit) else ()
    return seen.proof_of(record.function, *place) if seen else None


def _unless_passed(seen: Observation | None) -> str:
    if seen is None or seen.result is Result.PASSED or seen.name == LOADING:
        return ""
    return (
        f", but {'failed' if seen.result is Result.FAILED else 'did not run in full'} under `evalgap verify`"
    )


def _checking(source: Eval, record: UnitCall | OutcomeHit, known: EvidenceIndex) -> Evidence:
    (reaches, reach, checks), seen = _VERBS[type(record)], known.observed.get(source)
    note = f"{reaches} it and {checks}{_unless_passed(seen)}"
    if proof := _proof(seen, record):
        checks = "checks its effects, though not its result" if proof is Proof.UNNOTICED else checks
        note = f"was observed to {reach} it, and {checks}{_unless_passed(seen)}"
    return Evidence(
        source,
        _level(record.by_agent),
        True,
        _PROVED if proof is Proof.NOTICED else note,
        observed=bool(proof),
    )


def _reaching(source: Eval, record: UnitCall | OutcomeHit, known: EvidenceIndex, lack: str) -> Evidence:
    (reaches, reach, _), seen = _VERBS[type(record)], known.observed.get(source)
    note = f"{reaches if record.certain else f'may {reach}'} it, and {lack}{_unless_passed(seen)}"
    if (proof := _proof(seen, record)) is Proof.UNNOTICED:
        note = f"{reaches} it, and is proved not to check its result: it still passes when that is altered"
    elif proof:
        note = f"was observed to {reach} it, and {proof.obstacle or lack}"
    return Evidence(source, _level(record.by_agent), False, note, observed=bool(proof))


def _listed(evidence: Iterable[Evidence]) -> tuple[Evidence, ...]:
    """One item for each eval, the first that it has. Both levels are kept in view."""
    unique: dict[Eval, Evidence] = {}
    for each in evidence:
        unique.setdefault(each.eval, each)
    items = list(unique.values())
    others = [each for each in items[MAX_EVIDENCE:] if each.level is not items[0].level]
    return (*items[:MAX_EVIDENCE], *others[:1])


def _notes(evals: Iterable[Eval], note: str, verifies: bool = False) -> list[Evidence]:
    first = sorted(dict.fromkeys(evals), key=lambda each: bool(each.on_request))[:MAX_EVIDENCE]
    return [Evidence(each, EvalLevel.AGENT, verifies, note) for each in first]


def _covered(evidence: Iterable[Evidence]) -> Assessment:
    listed = _listed(default_runs_first(sorted(evidence, key=lambda each: _PROVED not in each.note)))
    return Assessment(Status.COVERED, Confidence.HIGH, listed[0].sentence, listed)


def _partial(evidence: Iterable[Evidence], is_sure: bool) -> Assessment:
    listed = _listed(evidence)
    confidence = Confidence.HIGH if is_sure else Confidence.MEDIUM
    return Assessment(Status.PARTIALLY_COVERED, confidence, listed[0].sentence, listed)


def _unavailable(doubts: Iterable[Problem], evidence: Iterable[Evidence] = ()) -> Assessment:
    ordered = tuple(sorted(doubts))[:MAX_EVIDENCE]
    reason = f"At {ordered[0].place}, {ordered[0].message}."
    return Assessment(Status.UNAVAILABLE, Confidence.LOW, reason, _listed(evidence), ordered)


def _unreached(unit_evidence: UnitEvidence, kind: str) -> Assessment:
    if unit_evidence.mentioned_by:
        evidence = _notes(unit_evidence.mentioned_by, "names it, but is not seen to require it")
        return Assessment(
            Status.POTENTIALLY_UNCOVERED, Confidence.MEDIUM, evidence[0].sentence, _listed(evidence)
        )
    evidence = _notes(unit_evidence.forbidden_by, "only forbids it") + _notes(
        unit_evidence.offered_to, f"runs its agent, and neither expects nor checks this {kind}"
    )
    count = sum(each.cases for each in set(unit_evidence.offered_to))
    runs = (
        "1 eval runs this agent; it does not expect or check"
        if count == 1
        else f"{count} evals run this agent; none expects or checks"
    )
    reason = f"{runs} this {kind}." if count else f"No eval reaches this {kind}."
    return Assessment(Status.POTENTIALLY_UNCOVERED, Confidence.HIGH, reason, _listed(evidence))


def assess_unit(
    entry: UnitEntry, known: EvidenceIndex, damage: Sequence[Problem]
) -> Iterator[tuple[str, Assessment]]:
    unit_evidence = known.by_function[entry.definition.key]
    doubts = unit_evidence.doubts.union(damage)
    invocation = _assess_invocation(entry, unit_evidence, doubts, known)
    yield entry.invocation.id, invocation
    for branch in entry.branches:
        own = known.by_function[branch.definition.key]
        assessment = _assess_branch(branch, entry, own, unit_evidence, doubts | own.doubts, known)
        yield branch.behavior.id, assessment or invocation


def _assess_invocation(
    entry: UnitEntry,
    unit_evidence: UnitEvidence,
    doubts: set[Problem],
    known: EvidenceIndex,
) -> Assessment:
    verifying = [
        _checking(source, each, known) for source, each in unit_evidence.calls if verifies_unit(entry, each)
    ]
    if verifying or unit_evidence.expected_by:
        return _covered(
            verifying + _notes(unit_evidence.expected_by, "expects the agent to call it", verifies=True)
        )
    calls = sorted(unit_evidence.calls, key=lambda pair: (-pair[1].check, not pair[1].certain))
    reaching = [
        _reaching(source, each, known, _LACKS[min(each.check, Check.LOOSE)]) for source, each in calls
    ]
    if doubts := doubts | _blind_spots(unit_evidence):
        return _unavailable(doubts, reaching)
    if reaching:
        return _partial(reaching, calls[0][1].check <= Check.WEAK and not unit_evidence.mentioned_by)
    unreached = _unreached(unit_evidence, entry.unit.kind.value)
    if unreached.is_certain and known.is_settled_by_runs(entry.definition.key):
        return replace(unreached, reason=f"{unreached.reason} A run of the evals observed no call of it.")
    return unreached


def _blind_spots(unit_evidence: UnitEvidence) -> set[Problem]:
    message = "this eval runs it, and which way it then goes could not be worked out"
    return {
        Problem(source.span.path, source.span.line, message, ProblemKind.DYNAMIC)
        for source, each in unit_evidence.calls
        if each.blind
    }


def _hits(branch: Branch, unit_evidence: UnitEvidence, entry: UnitEntry) -> Iterator[tuple[Eval, OutcomeHit]]:
    for site in branch.sites:
        for source, hit in unit_evidence.hits.get(site, ()):
            if own := as_hit_of(entry, branch, hit):
                yield source, own


def _lack(branch: Branch, hit: OutcomeHit) -> str:
    if check_on(branch, hit) < Check.LOOSE or could_check(branch, hit):
        return _LACKS[check_on(branch, hit)]
    return f"expects no {'refusal' if branch.behavior.type is BehaviorType.GUARDRAIL_TRIP else 'failure'}"


def _assess_branch(
    branch: Branch,
    entry: UnitEntry,
    own: UnitEvidence,
    unit: UnitEvidence,
    doubts: set[Problem],
    known: EvidenceIndex,
) -> Assessment | None:
    """None if nothing reaches the unit at all."""
    hits = sorted(
        _hits(branch, own, entry),
        key=lambda pair: (not could_check(branch, pair[1]), -check_on(branch, pair[1]), not pair[1].certain),
    )
    verifying = [_checking(source, each, known) for source, each in hits if verifies_outcome(branch, each)]
    routed = _expecting_route(branch, entry, known)
    if verifying or routed:
        return _covered(verifying + _notes(routed, "expects this route", verifies=True))
    near = [_reaching(source, each, known, _lack(branch, each)) for source, each in hits]
    calls = sorted([*unit.calls, *(own.calls if own is not unit else ())], key=lambda pair: -pair[1].check)
    for source, each in calls[:MAX_EVIDENCE]:
        is_seen = bool(_proof(known.observed.get(source), each))
        note = f"{'was observed to run' if is_seen else 'runs'} {entry.unit.subject}, but not this way"
        near.append(Evidence(source, _level(each.by_agent), False, note, observed=is_seen))
    near += _notes(
        unit.expected_by, f"expects a call of {entry.unit.subject}, but does not check this outcome"
    )
    if is_trouble(branch):
        # Were it required after all, that would still not check this.
        near += _notes(unit.mentioned_by, f"names {entry.unit.subject}, but does not check this outcome")
    if doubts := doubts | _blind_spots(own) | _blind_spots(unit):
        return _unavailable(doubts, near)
    if not near:
        return None
    may_be_checked = (hits and could_check(branch, hits[0][1])) or (
        branch.is_shown_by_effects and unit.unguided
    )
    return _partial(near, not may_be_checked)


def _expecting_route(branch: Branch, entry: UnitEntry, known: EvidenceIndex) -> list[Eval]:
    """Dataset cases that name this route, if only one statement picks it."""
    label = branch.label
    if label is None or sum(each.label == label for each in entry.branches) > 1:
        return []
    names = dict.fromkeys([label, branch.behavior.action])
    return [each for name in names for each in known.expected_routes.get((entry.definition.key, name), ())]


def assess_declared(declared: Declared, known: EvidenceIndex) -> Assessment:
    behavior, near = declared.behavior, partial(_near, declared, known)
    is_of_one_agent = behavior.type in (BehaviorType.AGENT, BehaviorType.WORKFLOW_TRANSITION)
    runs = [
        (each, run)
        for name in dict.fromkeys([declared.source, behavior.symbol])
        for each, run in (known.runs_of(name, behavior.id) if is_of_one_agent else known.runs.get(name, ()))
        if declared.is_among(run.agent_files)
    ]
    if behavior.type is BehaviorType.AGENT:
        runs = [pair for pair in runs if not known.is_built_elsewhere(pair[1], declared.origin)]
        checking = near(each for each, run in runs if run.output is Check.STRONG)
        verifying = _notes(checking, "runs it and checks the result", verifies=True)
        reaching = _notes(near(each for each, _ in runs), "runs it, and is not seen to check the result")
    elif behavior.type is BehaviorType.WORKFLOW_TRANSITION:
        verifying, reaching = _following_edge(declared, runs, known)
    else:
        verifying, reaching = _expecting_choice(declared, runs, known)
        taking = near(known.taking.get((declared.source, declared.target), ()))
        if taking and behavior.type is BehaviorType.HANDOFF:
            return _assess_taken(taking, verifying, declared, runs)
    if verifying:
        return _covered(verifying)
    if reaching:
        return _partial(reaching, is_sure=False)
    mentioning = near(
        each for each, run in runs if not declared.names.isdisjoint(run.mentioned - run.forbidden)
    )
    if declared.is_risky_delegation:
        # A fake model may call it, or an eval may expect a tool that only it leads to.
        mentioning += near(known.evals_naming(declared.target))
        ours = {each for each, _ in runs}
        for key in declared.delegated or ():
            mentioning += filter(ours.__contains__, known.by_function[key].expected_by)
    unit_evidence = UnitEvidence(offered_to=near(each for each, _ in runs), mentioned_by=mentioning)
    return _unreached(unit_evidence, _NOUNS.get(behavior.type, behavior.type.value))


def _near(declared: Declared, known: EvidenceIndex, evals: Iterable[Eval]) -> list[Eval]:
    return [each for each in evals if known.is_near(each.span.path, declared.behavior.span.path)]


def _following_edge(
    declared: Declared, runs: list[tuple[Eval, Run]], known: EvidenceIndex
) -> tuple[list[Evidence], list[Evidence]]:
    """What verifies it, and what only may reach it."""
    this_graph = (None, (declared.agent_file, declared.behavior.symbol))
    passed = known.passed.get((declared.source, declared.target), [])
    passed = [pair for pair in passed if pair[1].graph in this_graph or not declared.agent_file]
    checking = _near(declared, known, (each for each, step in passed if step.checked))
    return (
        _notes(checking, "follows it and checks the next step", verifies=True),
        _notes(_near(declared, known, (each for each, _ in (*passed, *runs))), "may follow it"),
    )


def _expecting_choice(
    declared: Declared, runs: list[tuple[Eval, Run]], known: EvidenceIndex
) -> tuple[list[Evidence], list[Evidence]]:
    """What verifies a tool or a handoff, and what may be about another agent's."""
    if declared.behavior.type not in (BehaviorType.TOOL_INVOCATION, BehaviorType.HANDOFF):
        return [], []
    asking = (each for name in sorted(declared.names) for each in known.expected_names.get(name, ()))
    expecting, vague = _near(declared, known, asking), []
    if declared.behavior.type is BehaviorType.HANDOFF:
        expecting = [
            each for each in expecting if any(map(declared.is_among, known.agent_files.get(each, [()])))
        ]
    if declared.rivals:
        # Several agents hand off to this target, so what counts is which of them the eval starts from.
        ours = {each for each, _ in runs}
        theirs = {each for rival in declared.rivals for each, _ in known.runs.get(rival, ())}
        vague = [each for each in expecting if each not in ours | theirs]
        expecting = [each for each in expecting if each in ours]
    return (
        _notes(expecting, "expects it", verifies=True),
        _notes(vague, f"expects {declared.target}, which other agents hand off to as well"),
    )


def _assess_taken(
    taking: list[Eval], verifying: list[Evidence], declared: Declared, runs: list[tuple[Eval, Run]]
) -> Assessment:
    """A handoff that a run took. Altering it would reroute the run, so reading decides who checks it."""
    if verifying:
        note = "was observed to take it, and expects it"
        return _covered(
            each._replace(note=note, observed=True) if each.eval in taking else each for each in verifying
        )
    note = "was observed to take it, and is not seen to expect it"
    evidence = [Evidence(each, EvalLevel.AGENT, False, note, observed=True) for each in taking]
    # Where the run of the agent was read too, so were the assertions on it.
    read = {each for each, run in runs if declared.names.isdisjoint(run.mentioned)}
    return _partial(evidence, is_sure=read.issuperset(taking))
