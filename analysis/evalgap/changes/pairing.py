"""The baseline and the working tree side by side, with each behaviour paired with its earlier self."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from evalgap.changes.baseline import Baseline
from evalgap.files import Source
from evalgap.model import Agent, Analysis, Behavior, BehaviorType, Problem, ProblemKind, Span
from evalgap.review.targets import Locator


class Pairing:
    def __init__(self, baseline: Baseline, after: Analysis, disk: Source) -> None:
        self.baseline = baseline
        self.before = baseline.analysis
        self.after = after
        self.disk = disk
        self.present_ids = _pair(self.before, after)
        """For each behaviour of the baseline that still exists, moved or renamed as it may be."""
        self.earlier_ids = {new: old for old, new in self.present_ids.items()}

    @cached_property
    def agents(self) -> list[tuple[Agent, Agent]]:
        """Those on both sides, as they were and as they are."""
        present = {each.id: each for each in self.after.agents}
        return [
            (old, present[self.present_ids[old.id]])
            for old in self.before.agents
            if old.id in self.present_ids
        ]

    @cached_property
    def unread_changes(self) -> set[str]:
        """The changed files that could not be read."""
        return {each.path for each in self.after.unreadable if self.is_edited(each.path)}

    def present(self, earlier_id: str) -> Behavior | None:
        return self.after.behaviors.get(self.present_ids.get(earlier_id, ""))

    def earlier(self, present_id: str) -> Behavior | None:
        return self.before.behaviors.get(self.earlier_ids.get(present_id, ""))

    def new_names(self, earlier_ids: Iterable[str]) -> dict[str, str]:
        return _new_names(self.before, self.after, self.present_ids, earlier_ids)

    def unknowns(self, agent: Agent) -> list[Problem]:
        """What an agent's file leaves to run time."""
        return list(_unknowns(self.after, agent))

    def new_unknowns(self, old: Agent, new: Agent) -> list[Problem]:
        """What an agent's file now leaves to run time, and did not before."""
        known = {each.message for each in _unknowns(self.before, old)}
        return [each for each in self.unknowns(new) if each.message not in known]

    def is_edited(self, path: str) -> bool:
        return self.text_before(path) != self.text_after(path)

    def text_before(self, path: str) -> str:
        return _text(self.baseline.revision, path)

    def source_before(self, span: Span) -> str:
        return "\n".join(self.text_before(span.path).split("\n")[span.line - 1 : span.end_line])

    def text_after(self, path: str) -> str:
        return _text(self.disk, path)


def _text(source: Source, path: str) -> str:
    """Enough to search, in scope or not, and whatever the encoding. Empty if there is no such file."""
    try:
        return source.read(path).decode("utf-8-sig", "ignore").replace("\0", "").replace("\r\n", "\n")
    except OSError:
        return ""


def _unknowns(analysis: Analysis, agent: Agent) -> Iterator[Problem]:
    doubts = {doubt for each in analysis.assessments.values() for doubt in each.doubts}
    return (
        each
        for each in analysis.problems
        if each.kind is ProblemKind.DYNAMIC and each.path == agent.span.path and each not in doubts
    )


def _pair(before: Analysis, after: Analysis) -> dict[str, str]:
    pairs = {each: each for each in before.behaviors if each in after.behaviors}
    locator, taken = Locator(after), set(pairs)
    for target in Locator(before).describe([each for each in before.behaviors if each not in pairs]):
        for old, new in locator.find(target).items():
            if new not in taken:
                taken.add(new)
                pairs[old] = new
    pairs |= _pair_renamed_agents(before, after, pairs)
    return pairs | _pair_renamed_links(before, after, pairs)


def _new_names(
    before: Analysis, after: Analysis, pairs: Mapping[str, str], ids: Iterable[str]
) -> dict[str, str]:
    """By the old name, for those of these behaviours that were renamed."""
    names = (
        (before.behaviors[each].subject, after.behaviors[pairs[each]].subject)
        for each in ids
        if each in pairs
    )
    return {old: new for old, new in names if old != new}


def _pair_renamed_links(before: Analysis, after: Analysis, pairs: Mapping[str, str]) -> dict[str, str]:
    """An edge, a handoff or an approval step is named after its ends, and follows their renaming."""

    def essence(link: Behavior, names: Mapping[str, str]) -> tuple[str, ...]:
        return link.type, names.get(link.subject, link.subject), names.get(link.action, link.action)

    names, taken = _new_names(before, after, pairs, pairs), set(pairs.values())
    newcomers = {
        essence(each, {}): each.id
        for each in after.behaviors.values()
        if not each.unit_id and each.id not in taken
    }
    return {
        old.id: new
        for old in before.behaviors.values()
        if old.id not in pairs and not old.unit_id and not names.keys().isdisjoint((old.subject, old.action))
        if (new := newcomers.pop(essence(old, names), None))
    }


def _pair_renamed_agents(before: Analysis, after: Analysis, pairs: Mapping[str, str]) -> dict[str, str]:
    """An agent has no shape of its own, so it is known by its variable, by what it holds or by its prose."""
    taken = set(pairs.values())
    newcomers = [agent for agent in after.agents if agent.id not in taken]
    renamed = {}
    for old in (agent for agent in before.agents if agent.id not in pairs):
        held = {pairs.get(each) for each in _held(before, old)}
        rounds = (
            [
                new
                for new in newcomers
                if old.symbol and (old.span.path, old.symbol) == (new.span.path, new.symbol)
            ],
            [new for new in newcomers if held and held == _held(after, new)],
            [new for new in newcomers if old.prose and old.prose == new.prose],
            [new for new in newcomers if held and held <= _held(after, new)],
        )
        if new := next((fits[0] for fits in rounds if len(fits) == 1), None):
            renamed[old.id] = new.id
            newcomers.remove(new)
    return renamed


def _held(analysis: Analysis, agent: Agent) -> set[str]:
    """Its tools and steps, without the guards that the same change may have taken off."""
    guards = {each.behavior_id for each in agent.guards}
    return {
        each.id
        for each in map(analysis.behaviors.__getitem__, agent.behavior_ids)
        if each.id not in guards and (each.is_tool_or_step or each.type is BehaviorType.WORKFLOW_TRANSITION)
    }
