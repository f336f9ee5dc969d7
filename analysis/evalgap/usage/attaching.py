"""Adds the stored counts to an analysis. Quick enough for every keystroke."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalgap.model import Analysis, BehaviorType, EvalgapError, Finding, Problem, ProblemKind
from evalgap.review.targets import Locator, Target
from evalgap.usage import store
from evalgap.usage.store import USAGE_PATH, Counted


@dataclass(slots=True)
class Tally:
    """The imported calls, by what they mean in the code as it is now."""

    behaviors: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Where each behaviour's calls are in the store."""
    unknown_tools: Counter[str] = field(default_factory=Counter)
    untied: int = 0
    """Calls that fit several behaviours, or a step or handoff that the code does not have."""
    total: int = 0


class Usage:
    """A root's imported traces. It reads them again only when they change."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._stamp: object = None
        self._counts: list[tuple[Counted, Target | None]] = []
        self._last: tuple[Analysis, object, Analysis] | None = None

    def attach(self, analysis: Analysis) -> Analysis:
        """Costs one `stat` where nothing was imported, and returns the same object while nothing changes."""
        if (stamp := self._stamp_now()) is None:
            return analysis
        if not self._last or self._last[0] is not analysis or self._last[1] != stamp:
            try:
                attached = _with_counts(analysis, self.tally(analysis).behaviors)
            except EvalgapError as error:
                problem = Problem(USAGE_PATH, 1, str(error), ProblemKind.SETTING)
                attached = replace(analysis, problems=(*analysis.problems, problem))
            self._last = analysis, stamp, attached
        return self._last[2]

    def tally(self, analysis: Analysis) -> Tally:
        tally, locator = Tally(), Locator(analysis)
        tools = defaultdict(list)
        for each in analysis.behaviors.values():
            if each.type is BehaviorType.TOOL_INVOCATION:
                tools[each.subject].append(each.id)
        for (id, place, calls), target in self._read():
            name = target.subject if target and target.head.type == "tool_invocation" else place.unknown_tool
            # A tool that was written or rewritten since the import is still known by its name.
            found = [*locator.find(target).values()] if target else []
            namesakes = [] if found else tools.get(name or "", [])
            for behavior_id in found or namesakes[: len(namesakes) == 1]:
                tally.behaviors[behavior_id] += calls
                tally.places[behavior_id].append(id)
            if name is not None and not found and not namesakes:
                tally.unknown_tools[name] += calls
            elif not found and len(namesakes) != 1:
                tally.untied += calls
            tally.total += calls
        return tally

    def _read(self) -> list[tuple[Counted, Target | None]]:
        if (stamp := self._stamp_now()) is None:
            return []
        if stamp != self._stamp:
            with store.reading(self.root) as stored:
                counts = stored.counts()
            try:
                self._counts = [(each, _target(each.place.target)) for each in counts]
            except ValueError:
                raise store.damaged("a behaviour's description cannot be read") from None
            self._stamp = stamp
        return self._counts

    def _stamp_now(self) -> object:
        try:
            status = (self.root / USAGE_PATH).lstat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _target(text: str | None) -> Target | None:
    return Target.from_json(text) if text else None


def how_often(analysis: Analysis, behavior_ids: Sequence[str]) -> str:
    """A sentence on the use of a finding's behaviours, or of one. Empty if no trace shows any."""
    if not (times := _times(analysis, behavior_ids)):
        return ""
    amount = "once" if times == 1 else f"{times:,} times"
    main = analysis.behaviors[behavior_ids[0]]
    if main.is_outcome:
        units = {analysis.behaviors[each].unit_id or "" for each in behavior_ids}
        calls = sum(analysis.usage.get(each, 0) for each in units)
        return f"It happened {amount} in {calls:,} call{'' if calls == 1 else 's'}."
    verb = (
        "was called" if main.type is BehaviorType.TOOL_INVOCATION else "ran" if main.unit_id else "happened"
    )
    return f"It {verb} {amount} in the imported traces."


def _times(analysis: Analysis, behavior_ids: Sequence[str]) -> int:
    """An outcome's calls are among those of its unit."""
    used = (analysis.behaviors[each] for each in behavior_ids if each in analysis.usage)
    return sum(
        analysis.usage[each.id] for each in used if each.is_invocation or each.unit_id not in behavior_ids
    )


def _with_counts(analysis: Analysis, counts: Counter[str]) -> Analysis:
    analysis = replace(analysis, usage=dict(counts))

    def told(finding: Finding) -> Finding:
        if not (sentence := how_often(analysis, finding.behavior_ids)):
            return finding
        return replace(finding, message=f"{finding.message} {sentence}", parts=(*map(told, finding.parts),))

    def by_use(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        ordered = sorted(
            findings, key=lambda each: (-each.severity.rank, -_times(analysis, each.behavior_ids))
        )
        return tuple(map(told, ordered))

    return replace(analysis, findings=by_use(analysis.findings), unconfirmed=by_use(analysis.unconfirmed))
