"""Puts the agents' diff into words, and says which evals to run, for every format that people read."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evalgap.model import Span
from evalgap.model.listing import abbreviated
from evalgap_server.reports.report import Report
from evalgap_server.wording import count

if TYPE_CHECKING:
    from evalgap.changes import AgentChange

HOLES = "What stands in `{braces}` is known only at run time."
_NAMES_LISTED, _AGENTS_LISTED = 6, 3
_SHORT = 70
_VERBS = {"added": "gained", "removed": "lost"}
_NOUNS = {"approval": "approval step{} on", "handoff": "handoff{} to"}


class Entry(NamedTuple):
    """One line of the agents' diff."""

    who: str
    what: str
    place: Span
    diff: Sequence[str] = ()
    has_holes: bool = False
    gist: str = ""
    """For an edit, `what` without its details."""


def entries(report: Report) -> list[Entry]:
    """What several agents share is told once, and an agent's gains and losses together."""
    edits: dict[object, list[AgentChange]] = defaultdict(list)
    parts: dict[object, list[AgentChange]] = defaultdict(list)
    code = [each for each in report.agent_changes if each.aspect == "code"]
    for each in report.agent_changes:
        if each.essence:
            edits[each.essence, each.name].append(each)
        elif each.aspect != "code":
            parts[each.agent, each.agent_id].append(each)
    wiring: dict[str, list[AgentChange]] = defaultdict(list)
    for changes in parts.values():
        wiring["; ".join(_clauses(report, changes))].append(changes[0])
    found = [Entry(_who(group), what, group[0].span) for what, group in wiring.items()]
    found += (_edit(report, group) for group in edits.values())
    # Each agent's entries stand together. Code, which the pull request shows anyway, comes last.
    order = list(dict.fromkeys(_who([each]) for each in report.agent_changes))
    found.sort(key=lambda each: next(n for n, who in enumerate(order) if each.who.startswith(who)))
    names = abbreviated((f"`{each.name}`" for each in code), _NAMES_LISTED)
    holders = [each for each in code if each.agent] or code
    return found + [Entry(_who(holders), f"code changed in {names}", each.span) for each in code[:1]]


def _who(changes: Iterable["AgentChange"]) -> str:
    return abbreviated((each.who if each.agent else "No known agent" for each in changes), _AGENTS_LISTED)


def _edit(report: Report, group: Sequence["AgentChange"]) -> Entry:
    first = group[0]
    diff = () if _is_short(first) else first.diff
    return Entry(
        _who(group), phrase(first) + _evals(report, group), first.span, diff, first.has_holes, phrase(first)
    )


def _clauses(report: Report, changes: Sequence["AgentChange"]) -> Iterator[str]:
    alike = defaultdict(list)
    for each in changes:
        alike[(each.verb, each.kind) if each.name and each.verb in _VERBS else each].append(each)
    is_new = changes[0].aspect == "agent" and changes[0].verb == "added"
    for first, *others in alike.values():
        if first.name and first.verb in _VERBS:
            noun = _NOUNS.get(first.kind, f"{first.kind}{{}}").format("s" * bool(others))
            names = abbreviated(
                (f"`{each.name}`{_stakes(report, each)}" for each in (first, *others)), _NAMES_LISTED
            )
            yield f"{'has' if is_new else _VERBS[first.verb]} {noun} {names}"
        else:
            yield phrase(first)


def phrase(change: "AgentChange") -> str:
    """It follows the name of the agent."""
    aspect, verb, name = change.aspect, change.verb, f"`{change.name}`"
    if verb == "renamed" and not change.essence:
        return f"{f'{change.kind} {name} ' if change.name else ''}renamed from `{change.before}`"
    if verb == "cut off":
        return f"no {'' if change.is_certain else 'known '}edge leads to {name} any more"
    if aspect == "agent":
        return f"{'new' if verb == 'added' else 'removed'} {change.kind}"
    if aspect == "code":
        return f"code changed in {name}"
    if not change.essence:
        return f"{_VERBS[verb]} {_NOUNS.get(change.kind, change.kind).format('')} {name}"
    owner = f" of {change.kind} {name}" if change.name else ""
    what = f"{change.kind} {name}" if change.kind in ("setting", "prompt") else aspect.label + owner
    if not _is_short(change):
        return f"{what} {verb if change.is_certain else 'may have changed'}"
    if verb == "changed":
        return f"{what} changed from `{change.before}` to `{change.after}`"
    return f"{what} set to `{change.after}`" if change.after else f"{what} no longer set to `{change.before}`"


def _is_short(change: "AgentChange") -> bool:
    both = change.before + change.after
    fits = max(len(change.before), len(change.after)) <= _SHORT and "\n" not in both and "`" not in both
    return fits and not change.aspect.is_prose and change.aspect != "arguments"


def _evals(report: Report, group: Sequence["AgentChange"]) -> str:
    """Nothing, unless each agent has some."""
    assert report.baseline
    evals = [report.baseline.comparison.evals_for(each) for each in group]
    number = sum(each.cases for each in set().union(*evals))
    verb, whom = (
        ("expect", "this tool")
        if group[0].is_about_a_tool
        else ("run", "these agents" if group[1:] else "this agent")
    )
    return f" ({count(number, 'eval')} {verb}{'s' * (number == 1)} {whom})" if all(evals) else ""


def _stakes(report: Report, change: "AgentChange") -> str:
    stakes = change.verb == "added" and report.project.stakes.get(change.behavior_id)
    return f" ({stakes})" if stakes else ""


def abridged(entry: Entry, room: int | None) -> Entry:
    """With at most so many lines of its diff. Those removed and those added share the room."""
    if room is None or len(entry.diff) <= room:
        return entry
    signs, turns = Counter[str](), []
    for position, line in enumerate(entry.diff):
        turns.append((signs[line[0]], position))
        signs[line[0]] += 1
    kept = [entry.diff[each] for each in sorted(position for _, position in sorted(turns)[:room])]
    return entry._replace(what=f"{entry.what}, {len(kept)} of {len(entry.diff)} lines shown", diff=kept)


def by_agent(entries: Iterable[Entry]) -> list[Entry]:
    """One for each agent, with no diffs, for a change that is too large to show whole."""
    groups = defaultdict(list)
    for each in entries:
        groups[each.who].append(each)
    return [
        Entry(who, "; ".join(dict.fromkeys(each.gist or each.what for each in group)), group[0].place)
        for who, group in groups.items()
    ]


def shows_holes(shown: Iterable[Entry]) -> bool:
    return any(each.has_holes and "{" in "".join((each.what, *each.diff)) for each in shown)


def no_entries(report: Report) -> str:
    assert report.baseline
    if not report.baseline.comparison.compares_agents:
        return "The agents were not compared, since a changed file could not be read."
    within = f", within {report.narrowing}" if report.narrowing else ""
    return f"No change was seen in any agent's instructions, model, tools or wiring{within}."


def what_to_run(report: Report) -> list[str]:
    """Sentences. Empty if the repository has no evals."""
    assert report.baseline
    if (found := report.affected) is None:
        return []
    if not (found.tests or found.others):
        return ["The change can alter no eval of agent code."]
    lines = []
    if found.tests:
        number = found.test_count
        command = f"pytest $(evalgap affected --baseline {shlex.quote(report.baseline.name)})"
        named = ": " + ", ".join(f"`{each.node_id}`" for each in found.tests) if number <= 3 else ""
        lines.append(f"`{command}` runs {number} of {count(found.test_total, 'test')} of agent code{named}.")
    if found.others:
        paths = abbreviated((f"`{each.path}`" for each in found.others), _NAMES_LISTED)
        lines.append(f"{'Also run' if found.tests else 'Run'} the evals in {paths}.")
    return lines + [f"That is all of them, since {each}." for each in found.everything[:1]]
