"""Applies decisions and inline ignores to an analysis. Pure, and quick enough for every keystroke."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from evalgap.model import Analysis, Behavior, Finding, Problem, Span, Stake
from evalgap.review.decision import Classification, Decision
from evalgap.review.ignores import MARKER, Ignore, read_ignores
from evalgap.review.lapses import stake_beyond
from evalgap.review.log import Decisions
from evalgap.review.targets import Locator


class Reviewed(NamedTuple):
    finding: Finding
    decision: Decision | None


@dataclass(frozen=True, slots=True)
class Review:
    """An analysis as the user should see it."""

    shown: tuple[Reviewed, ...]
    """Worst first. One that has a decision should be shown quieter."""
    unconfirmed: tuple[Reviewed, ...]
    """The same, for gaps that are not certain."""
    hidden: tuple[Reviewed, ...]
    """Findings, then unconfirmed gaps."""
    decided: Mapping[str, Decision]
    """By behaviour id, whether or not the behaviour is still a gap, or still there."""
    problems: tuple[Problem, ...]
    """Lines of the decisions file that cannot be read, and ignores that give no reason."""

    @property
    def everything(self) -> tuple[Reviewed, ...]:
        return self.shown + self.unconfirmed + self.hidden


def apply_decisions(
    analysis: Analysis,
    decisions: Decisions,
    read_text: Callable[[str], str],
    is_outdated: Callable[[str, Decision], bool] | None = None,
) -> Review:
    """`read_text`, such as `workspace.contents.text`, is asked only for files with a unit or a finding.

    `is_outdated` rules out a decision on a behaviour by what only a baseline shows.
    """
    locator = Locator(analysis)
    decided, lapsed = _stored(decisions, locator)
    paths = {each.span.path for group in (analysis.units.values(), analysis.gaps) for each in group}
    ignores = {path: read_ignores(text) for path in paths if MARKER in (text := read_text(path))}
    if ignores:
        decided.update(_ignored(analysis, locator, ignores))
    for behavior_id in [
        key for key, decision in decided.items() if is_outdated and is_outdated(key, decision)
    ]:
        decision = decided.pop(behavior_id)
        renewal = "give the comment a new reason" if decision.comment else "decide again"
        lapsed[behavior_id] = f"It was {decision} before this change. To accept the change, {renewal}."

    shown: list[Reviewed] = []
    unconfirmed: list[Reviewed] = []
    hidden: list[Reviewed] = []
    untouched = decided.keys().isdisjoint
    for finding in (part for each in analysis.gaps for part in _apart(each, decided)):
        still_open = shown if finding.is_certain else unconfirmed
        if (main := finding.behavior_ids[0]) in lapsed and main not in decided:
            finding = replace(finding, message=f"{finding.message} {lapsed[main]}")
        if untouched(finding.behavior_ids):
            still_open.append(Reviewed(finding, None))
        else:
            reviewed = _judge(finding, decided, analysis)
            is_hidden = reviewed.decision and reviewed.decision.classification.hides
            (hidden if is_hidden else still_open).append(reviewed)

    unexplained = sorted(
        Problem(path, ignore.line, "This ignore has no effect until a reason follows it.")
        for path, found in ignores.items()
        for ignore in found
        if not ignore.reason
    )
    problems = (*decisions.problems, *unexplained)
    return Review(tuple(shown), tuple(unconfirmed), tuple(hidden), decided, problems)


def _stored(decisions: Decisions, locator: Locator) -> tuple[dict[str, Decision], dict[str, str]]:
    """The decisions that hold, and a sentence on each that has lapsed, by behaviour id."""
    made: dict[str, list[tuple[Decision, Stake | None]]] = defaultdict(list)
    for entry in decisions.entries:
        decision = entry.decision
        for target in entry.targets:
            found = locator.find(target)
            stake = stake_beyond(target, locator.head_of(min(found.values()))) if found else None
            ids = [found.get(each, each) for each in target.ids]
            for behavior_id in dict.fromkeys((*ids, *locator.helpers_taken_in(target, found))):
                if decision:
                    made[behavior_id].append((decision, stake))
                else:
                    del made[behavior_id][-1 if entry.only_latest else 0 :]
    latest = [(key, *each[-1]) for key, each in made.items() if each]
    decided = {key: decision for key, decision, stake in latest if not stake}
    lapsed = {key: _lapse(decision, stake) for key, decision, stake in latest if stake}
    return decided, lapsed


def _lapse(decision: Decision, stake: Stake) -> str:
    return f"It was {decision}, but has changed, and that decision is not known to allow that {stake.value}."


def _apart(finding: Finding, decided: Mapping[str, Decision]) -> Iterator[Finding]:
    """A finding, or else its parts, if what was decided on one does not hold for all."""
    verdicts = {each in decided and decided[each].classification for each in finding.behavior_ids}
    if finding.parts and len(verdicts) > 1:
        yield from (each for part in finding.parts for each in _apart(part, decided))
    else:
        yield finding


def _judge(finding: Finding, decided: Mapping[str, Decision], analysis: Analysis) -> Reviewed:
    """A finding is decided only when each of its behaviours is, and hidden only when each is."""
    found = [decided[each] for each in finding.behavior_ids if each in decided]
    if len(found) == len(finding.behavior_ids):
        return Reviewed(finding, next((each for each in found if not each.classification.hides), found[0]))
    if earlier := decided.get(finding.behavior_ids[0]):
        new = (analysis.behaviors[each].description for each in finding.behavior_ids if each not in decided)
        since = f"Not part of the decision that it is {earlier.classification.label}: {'; '.join(new)}."
        finding = replace(finding, message=f"{finding.message.rstrip('.')}. {since}")
    return Reviewed(finding, None)


def _ignored(
    analysis: Analysis, locator: Locator, ignores: Mapping[str, Iterable[Ignore]]
) -> Iterator[tuple[str, Decision]]:
    by_path = defaultdict(list)
    for behavior in analysis.behaviors.values():
        if behavior.span.path in ignores:
            by_path[behavior.span.path].append(behavior)
    for path, behaviors in by_path.items():
        by_line = defaultdict(list)
        for behavior in behaviors:
            for line in _lines(behavior):
                by_line[line].append(behavior)
        for ignore in filter(lambda each: each.reason, ignores[path]):
            comment = Span(path, ignore.line, ignore.line)
            decision = Decision(Classification.SUPPRESSED, note=ignore.reason, comment=comment)
            for behavior in by_line[ignore.applies_to]:
                for each in (behavior, *locator.outcomes(behavior.id)):
                    yield each.id, decision


def _lines(behavior: Behavior) -> Iterable[int]:
    """Where an ignore for this behaviour may stand."""
    if behavior.is_invocation:
        return {behavior.span.line, behavior.anchor.line}
    return range(behavior.span.line, behavior.span.end_line + 1)
