"""`evalgap verify`, the one command that runs the user's code."""

import os
import shutil
import signal
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from evalgap.cache import Cache
from evalgap.evals.observation import Exit, Proof, Result
from evalgap.files import Disk
from evalgap.matching.evidence import MAX_EVIDENCE
from evalgap.model import Analysis, Assessment, EvalgapError
from evalgap.model.listing import abbreviated
from evalgap.review import State
from evalgap.runs.logs import Launch
from evalgap.runs.verification import Summary, Verification
from evalgap.workspace import Workspace
from evalgap_server.cli.console import complain, emit
from evalgap_server.cli.opening import locate
from evalgap_server.project import Project
from evalgap_server.wording import STATUS_LABELS, behavior_phrase, count, plain, tally

MAX_NAMED = 3


def verify(options: Namespace) -> None:
    root = locate(options)[0]
    words = options.words[options.words[:1] == ["--"] :]
    launch = Launch(words or _pytest_of(root), os.getcwd() if words else str(root), _users_environment())
    if not shutil.which(launch.words[0]):
        raise EvalgapError(f"Cannot start {launch.words[0]}: there is no such program.")
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        complain("Reading the project")
        workspace = Workspace(Disk(root), cache=Cache.for_root(root))
        analysis = workspace.work_out()
        workspace.store()
        if not analysis.behaviors:
            raise EvalgapError("No agent code was found to watch. `evalgap doctor` says why.")
        run = Verification(analysis, workspace.catalog, workspace.codebase, workspace.runs, launch, complain)
        summary = run.run(prove=not options.observe_only, reuse=not options.all)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    after = Project(workspace, State(root))
    workspace.runs.admitted = frozenset()
    read = Project(workspace, after.state)
    lines = [*_what_ran(summary), *_what_was_proved(summary), *summary.warnings, _verdicts(read, after)]
    lines += _disagreements(read.analysis, after.analysis) if options.disagreements else ()
    emit(*map(plain, lines))


def _pytest_of(root: Path) -> list[str]:
    """That of the project's virtualenv, or else the one on the path, or else our own."""
    found = shutil.which("pytest")
    folders = [root / name / scripts for name in (".venv", "venv") for scripts in ("bin", "Scripts")]
    for folder in (*folders, *([Path(found).parent] if found else [])):
        if shutil.which("pytest", path=folder) and (python := shutil.which("python", path=folder)):
            return [python, "-m", "pytest"]
    return [found] if found else [sys.executable, "-m", "pytest"]


def _users_environment() -> dict[str, str]:
    ours = () if sys.flags.safe_path else ("PYTHONSAFEPATH",)
    return {name: value for name, value in os.environ.items() if name not in ours}


def _what_ran(summary: Summary) -> Iterator[str]:
    if summary.results:
        results = tally({each: summary.results[each] for each in Result})
        yield f"Observed {count(summary.results.total(), 'eval')}: {results}."
    if summary.kept:
        yield f"Left out {count(summary.kept, 'eval')} whose evidence still holds. --all runs them too."


def _what_was_proved(summary: Summary) -> Iterator[str]:
    by_exit: dict[Exit, dict[str, Proof]] = defaultdict(dict)
    for seen in summary.observations:
        for exit, proof in seen.exits.items():
            by_exit[exit][seen.name] = proof
    proved = dict.fromkeys(("proved to be checked", "proved to be unchecked", "not proved"), 0)
    obstacles: dict[str, set[str]] = defaultdict(set)
    for proofs in by_exit.values():
        if Proof.NOTICED in proofs.values():
            proved["proved to be checked"] += 1
            continue
        proved["proved to be unchecked" if {*proofs.values()} == {Proof.UNNOTICED} else "not proved"] += 1
        for name, proof in proofs.items():
            obstacles[proof.obstacle].add(name)
    if by_exit:
        reruns = f" That took {count(summary.reruns, 'rerun')}." if summary.reruns else ""
        yield f"Evals reach {count(len(by_exit), 'outcome')}: {tally(proved)}.{reruns}"
    for obstacle, names in sorted(obstacles.items()):
        if obstacle:
            yield f"  Proves nothing, as it {obstacle}: {abbreviated(sorted(names), MAX_NAMED)}."


def _verdict(assessment: Assessment) -> str:
    return STATUS_LABELS[assessment.status] if assessment.is_certain else "unconfirmed"


def _verdicts(read: Project, run: Project) -> str:
    def counts(project: Project) -> str:
        covered = sum(not each.is_gap for each in project.analysis.assessments.values())
        findings = count(len(project.review.shown), "finding")
        return f"{covered:,} covered, {findings}, {len(project.review.unconfirmed):,} unconfirmed"

    return f"Now {counts(run)}. By reading alone: {counts(read)}. `evalgap scan` lists them."


def _disagreements(read: Analysis, run: Analysis) -> Iterator[str]:
    wrong: list[list[str]] = []
    settled: list[list[str]] = []
    for id, behavior in run.behaviors.items():
        then, now = read.assessments.get(id, run.assessments[id]), run.assessments[id]
        lines = [f"{behavior.anchor}: {behavior_phrase(behavior)}"]
        if _verdict(then) != _verdict(now):
            lines += [f"  Read as {_verdict(then)}: {then.reason}", f"  Run as {_verdict(now)}: {now.reason}"]
            (wrong if then.is_certain else settled).append(lines)
        elif discredited := _discredited(then, now):
            wrong.append([*lines, f"  Covered, but not by these, as was read: {', '.join(discredited)}"])
    for title, items in (("Reading and running disagree", wrong), ("Running settled the doubt", settled)):
        yield from ("", f"{title} on {count(len(items), 'behaviour')}.")
        yield from (line for each in items for line in each)


def _discredited(then: Assessment, now: Assessment) -> list[str]:
    """Nothing can be said if the list of evals is cut short."""
    kept = {each.eval for each in now.evidence if each.verifies}
    lost = [each.eval.name for each in then.evidence if each.verifies and each.eval not in kept]
    return lost if len(now.evidence) < MAX_EVIDENCE else []
