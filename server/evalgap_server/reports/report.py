"""The one result that every format renders: a project, narrowed, compared and gated as asked."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalgap.cache import Cache
from evalgap.model import Agent, Behavior, Finding, Problem, ProblemKind, Severity, Span, Status
from evalgap.review import DECISIONS_PATH, Decision, Reviewed, State
from evalgap.workspace import Progress
from evalgap_server.project import Project
from evalgap_server.wording import STATUS_LABELS, count, tally

if TYPE_CHECKING:
    from evalgap.changes import AgentChange, Change, Comparison, ToolChange
    from evalgap.changes.affected import Affected


class Baseline(NamedTuple):
    name: str
    commit: str
    comparison: "Comparison"


def compared(
    root: Path,
    since: str,
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
    cache: Cache | None = None,
) -> tuple[Project, Baseline]:
    from evalgap.changes import Revision, analyse_baseline, compare

    revision = Revision(root, since)
    before, workspace = analyse_baseline(revision, exclude, progress, cache)
    comparison = compare(before, workspace, workspace.analyse(progress=progress))
    return Project(workspace, State(root), progress, comparison), Baseline(since, revision.commit, comparison)


class NewDecision(NamedTuple):
    place: Span
    subject: str
    decision: Decision


class Gate(NamedTuple):
    result: Literal["passed", "failed", "error"]
    message: str

    @property
    def exit_code(self) -> int:
        return ("passed", "failed", "error").index(self.result)


@dataclass(frozen=True)
class Report:
    project: Project
    paths: Sequence[str] = ()
    """Files and folders, relative to the root. Empty means all."""
    scope: Agent | None = None
    baseline: Baseline | None = None
    fail_on: Severity | None = None

    @cached_property
    def behaviors(self) -> dict[str, Behavior]:
        everything = self.project.analysis.behaviors
        held = set(self.scope.behavior_ids) if self.scope else everything
        return {
            key: each for key, each in everything.items() if key in held and self.includes(each.span.path)
        }

    @cached_property
    def agents(self) -> list[Agent]:
        return [
            each
            for each in ([self.scope] if self.scope else self.project.analysis.agents)
            if self.includes(each.span.path) or not self.behaviors.keys().isdisjoint(each.behavior_ids)
        ]

    @cached_property
    def shown(self) -> list[Reviewed]:
        return self._narrow(self.project.review.shown)

    @cached_property
    def unconfirmed(self) -> list[Reviewed]:
        return self._narrow(self.project.review.unconfirmed)

    @cached_property
    def hidden(self) -> list[Reviewed]:
        return self._narrow(self.project.review.hidden)

    @cached_property
    def featured(self) -> list[Reviewed]:
        """What a reader should look at: findings, then unconfirmed gaps. With a baseline, only the news."""
        gaps = (*self.shown, *self.unconfirmed)
        return [
            each for each in gaps if (self.news(each.finding) if self.baseline else each.finding.is_prominent)
        ]

    @cached_property
    def problems(self) -> list[Problem]:
        """Never narrowed, since an unread test matters to code anywhere. Unreadable files come first."""
        problems = (*self.project.review.problems, *self.project.analysis.problems)
        return sorted(problems, key=lambda each: each.kind is not ProblemKind.UNREADABLE)

    @cached_property
    def status_counts(self) -> dict[Status, int]:
        counts = Counter(self.project.analysis.assessments[each].status for each in self.behaviors)
        return {status: counts[status] for status in Status}

    @cached_property
    def changes(self) -> list["Change"]:
        changes = self.baseline.comparison.changes.values() if self.baseline else ()
        return [each for each in changes if self._concerns(each.behavior)]

    @cached_property
    def agent_changes(self) -> list["AgentChange"]:
        if not self.baseline:
            return []
        comparison = self.baseline.comparison
        agents = {each.id for each in self.agents if self.includes(each.span.path)}
        if self.scope:
            agents.update(comparison.profiles.members[self.scope.id])
        return [
            each
            for each in comparison.agents
            if each.agent_id in agents or (not self.scope and self.includes(each.span.path))
        ]

    @cached_property
    def affected(self) -> "Affected | None":
        """The evals that the change could alter. None without a baseline, or without evals."""
        if not (self.baseline and self.project.analysis.eval_total):
            return None
        from evalgap.changes.affected import affected_evals

        return affected_evals(self.project.workspace, self.baseline.comparison.baseline.revision)

    @cached_property
    def tool_changes(self) -> list["ToolChange"]:
        changes = self.baseline.comparison.tools if self.baseline else ()
        if self.scope:
            changes = tuple(each for each in changes if each.agent == self.scope.name)
        return [each for each in changes if self.includes(each.tool.span.path)]

    @cached_property
    def new_decisions(self) -> list[NewDecision]:
        """The decisions and inline ignores that the baseline lacks, but for those taken back or replaced."""
        if not self.baseline:
            return []
        comparison, behaviors = self.baseline.comparison, self.project.analysis.behaviors
        decided = self.project.review.decided
        standing = set(decided.values())
        places = {
            (decision, behaviors[key].subject): behaviors[key].anchor
            for key, decision in reversed(list(decided.items()))
            if key in behaviors
        }
        stored = [
            NewDecision(
                places.get((entry.decision, each.subject), Span(each.path, 1, 1)),
                each.subject,
                entry.decision,
            )
            for entry in self.project.state.decisions().entries
            if entry.decision
            and entry.decision in standing
            and entry not in comparison.baseline.decisions.entries
            for each in entry.targets
        ]
        inline = [
            NewDecision(decision.comment, behaviors[key].subject, decision)
            for key, decision in decided.items()
            if decision.comment and comparison.is_new(key, decision)
        ]
        return [each for each in dict.fromkeys(stored + inline) if self.includes(each.place.path)]

    def undecided(self, least: Severity) -> list[str]:
        """The ids of the findings at or above a severity that await a decision, worst first."""
        return [each.id for each, decision in self.shown if not decision and each.severity.rank >= least.rank]

    def includes(self, path: str) -> bool:
        return not self.paths or any(f"{path}/".startswith(f"{each}/") for each in self.paths)

    def news(self, finding: Finding) -> list["Change"]:
        """The regressions, then the new gaps, among a finding's behaviours that no decision hides."""
        if not self.baseline:
            return []
        changes, decided = self.baseline.comparison.changes, self.project.review.decided
        live = [
            changes[each]
            for each in finding.behavior_ids
            if each in changes and not (each in decided and decided[each].classification.hides)
        ]
        return [each for delta in ("regression", "new_gap") for each in live if each.delta == delta]

    def needs_baseline(self, finding: Finding) -> bool:
        """Whether only the comparison gives it, so that a command without the baseline does not see it."""
        return self.baseline is not None and finding.id in self.baseline.comparison.own_findings

    def fails(self, finding: Finding) -> bool:
        """Whether a featured finding fails the gate."""
        if self.fail_on is None or finding.severity.rank < self.fail_on.rank:
            return False
        return finding.is_prominent or any(each.counts_despite_doubt for each in self.news(finding))

    @cached_property
    def unread(self) -> list[Problem]:
        """What keeps the gate from judging."""
        decisions = [each for each in self.project.review.problems if each.path == DECISIONS_PATH]
        return self.project.analysis.unreadable + decisions

    @cached_property
    def gate(self) -> Gate | None:
        if self.fail_on is None:
            return None
        if unread := self.unread:
            files = count(len({each.path for each in unread}), "file")
            first = unread[0].place
            return Gate("error", f"The gate cannot judge: {files} could not be read, starting at {first}.")
        failing = [each.finding for each in self.featured if self.fails(each.finding)]
        if not (failing or self.understood):
            return Gate("error", "The gate cannot judge: no agent behaviour could be assessed.")
        unconfirmed = sum(not each.is_certain for each in failing)
        what = count(
            len(failing) - unconfirmed, "new or regressed finding" if self.baseline else "open finding"
        )
        message = f"{what} at or above {self.fail_on}."
        if unconfirmed:
            message = f"{what} and {count(unconfirmed, 'unconfirmed gap')} at or above {self.fail_on}."
        result: Literal["failed", "passed"] = "failed" if failing else "passed"
        return Gate(result, f"Gate {result}: {message}")

    @property
    def understood(self) -> bool:
        return any(
            each.status is not Status.UNAVAILABLE for each in self.project.analysis.assessments.values()
        )

    @property
    def notice(self) -> str | None:
        """What a reader must know before trusting the list, or its absence."""
        analysis = self.project.analysis
        if not analysis.behaviors:
            return (
                "No agent code was recognised, so nothing was assessed. `evalgap doctor` says what was seen."
            )
        if not self.understood:
            return "No behaviour could be assessed. `evalgap doctor` says why."
        if not self.behaviors:
            return f"No agent behaviour is in {self.narrowing}, so nothing there was assessed."
        if not analysis.eval_total:
            return "This repository has no evals that evalgap can see. Start with the high-stakes findings."
        return None

    @property
    def narrowing(self) -> str:
        return ", ".join([*([self.scope.name] if self.scope else []), *self.paths])

    @property
    def summary(self) -> list[str]:
        analysis = self.project.analysis
        statuses = tally({STATUS_LABELS[status]: n for status, n in self.status_counts.items()})
        within = f" in {self.narrowing}" if self.narrowing else ""
        severities = Counter(each.finding.severity for each in self.shown)
        findings = count(len(self.shown), "open finding")
        if self.shown:
            findings += f": {tally({each: severities[each] for each in reversed(Severity)})}"
        if self.unconfirmed:
            findings += f"; {len(self.unconfirmed):,} unconfirmed"
        if self.hidden:
            findings += f"; {len(self.hidden):,} hidden by decisions"
        behaviors = count(len(self.behaviors), "behaviour") + within + (f": {statuses}" if statuses else "")
        totals = f"{count(len(analysis.files), 'file')}, {count(analysis.eval_total, 'eval')}, {behaviors}."
        return [totals, f"{findings}."] if self.understood else [totals]

    @cached_property
    def checkout_prefix(self) -> str:
        """What leads from the top of the git checkout to the root. Code hosts want paths from there."""
        root = self.project.root
        top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), root)
        return "".join(f"{part}/" for part in root.relative_to(top).parts)

    def _narrow(self, findings: Sequence[Reviewed]) -> list[Reviewed]:
        return [each for each in findings if not self.behaviors.keys().isdisjoint(each.finding.behavior_ids)]

    def _concerns(self, behavior: Behavior) -> bool:
        if behavior.id in self.project.analysis.behaviors:
            return behavior.id in self.behaviors
        return behavior.unit_id in self.behaviors or (not self.scope and self.includes(behavior.span.path))
