"""Agent code that is still in the repository, and that a change put where it is no longer assessed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalgap.changes.losses import Loss, absence, loss_of
from evalgap.changes.pairing import Pairing
from evalgap.changes.tools import ToolChange
from evalgap.files import Exclusion, FileScope, FolderEntry
from evalgap.index.codebase import Codebase
from evalgap.model import Behavior, BehaviorType, Code, Severity, Span, worst_stake
from evalgap.model.listing import abbreviated
from evalgap.workspace import Workspace

_NAMES_LISTED = 5
_GUARDING = (BehaviorType.GUARDRAIL_TRIP, BehaviorType.APPROVAL, BehaviorType.ESCALATION)

Found = Iterator[tuple[str, Behavior]]
"""Behaviours, each with the file that now holds it."""


def left_scope(pairing: Pairing, tools: Iterable[ToolChange], codebase: Codebase) -> Iterator[Loss]:
    """One for each file."""
    before, in_scope = pairing.before, set(pairing.after.files)
    gone = [each for each in before.behaviors.values() if each.id not in pairing.present_ids]
    known = {*before.files, *(each for each in pairing.disk.tracked("") if each.endswith(".py"))}
    outside = [path for path in sorted(known - in_scope) if pairing.disk.stamp(path)]
    tests = [path for path in codebase.paths if codebase.file(path).is_test]
    strangers = [each.tool for each in tools if each.added and not each.tool.unit_id]
    by_path = defaultdict(list)
    for path, behavior in (
        *_left_in_place(pairing, gone, {*outside, *tests}, codebase),
        *_moved(pairing, gone, strangers, outside, tests),
        *_added(pairing, outside, tests, codebase),
    ):
        by_path[path].append(behavior)
    for path, behaviors in sorted(by_path.items()):
        if path not in in_scope:
            yield _loss(path, behaviors, "is out of scope", "Bring it back into scope")
        elif path in tests:
            yield _loss(path, behaviors, "counts as test code", "Move the agent code out of it")
        else:
            yield _loss(
                path, behaviors, "is no longer recognised", "Register it in a way that evalgap can follow"
            )


def _left_in_place(pairing: Pairing, gone: list[Behavior], hidden: set[str], codebase: Codebase) -> Found:
    """In a file that left the scope, or no longer known for a tool by the config or by its agent."""
    then, now = pairing.baseline.config, codebase.contents.config
    lost_markers = {*then.tool_decorators, *then.tool_base_classes} - {
        *now.tool_decorators,
        *now.tool_base_classes,
    }
    obscured = {
        each for old, new in pairing.agents if pairing.new_unknowns(old, new) for each in old.behavior_ids
    }
    for behavior in gone:
        path = behavior.span.path
        if path in hidden and behavior.type is not BehaviorType.WIRING:
            yield path, behavior
        elif behavior.is_invocation and path in codebase and codebase.file(path).find(behavior.symbol):
            words = codebase.file(path).words
            is_unmarked = any(each.rpartition(".")[2] in words for each in lost_markers)
            was_covered = not pairing.before.assessments[behavior.id].is_gap
            if is_unmarked or (was_covered and behavior.id in obscured):
                yield path, behavior


def _moved(
    pairing: Pairing, gone: list[Behavior], strangers: list[Behavior], outside: list[str], tests: list[str]
) -> Found:
    """Units that turn up in a file that is not assessed, and tools that an agent gained from one."""
    units = [each for each in gone if each.is_invocation]
    # Tests define stand-ins under the same names, so there only the very same code counts.
    copies = [(each, re.compile(re.escape(pairing.source_before(each.span)))) for each in units]
    namesakes = [(each, _definition_of(each.symbol or each.subject)) for each in units + strangers]
    for paths, wanted in ((outside, namesakes), (tests, copies)):
        for path in paths if wanted else ():
            text = pairing.text_after(path)
            for behavior, pattern in wanted:
                if pattern.search(text) and not (
                    behavior.unit_id and pattern.search(pairing.text_before(path))
                ):
                    yield path, behavior


def _definition_of(symbol: str) -> re.Pattern[str]:
    return re.compile(rf"\b(def|class) {re.escape(symbol.partition('.')[0])}\b")


def _added(pairing: Pairing, outside: list[str], tests: list[str], codebase: Codebase) -> Found:
    """In new files that the same change excludes, or that an agent's file imports."""
    scope = codebase.contents.scope
    earlier_scope = FileScope(pairing.baseline.config, scope.cli_excludes)
    imported = {
        f".{name}"
        for agent in pairing.after.agents
        if agent.span.path in codebase
        for each in codebase.file(agent.span.path).imports
        for name in (each.module, f"{each.module}.{each.name}".lstrip("."))
    }
    for path in (*outside, *tests):
        if pairing.baseline.revision.stamp(path) or _exclusion(scope, path) is Exclusion.COMMAND_LINE:
            continue
        module = "." + path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        is_newly_excluded = _exclusion(scope, path) and not _exclusion(earlier_scope, path)
        is_test = codebase.discovery.rules_for(path).is_test_code(path)
        if (is_newly_excluded and not is_test) or module.endswith(tuple(imported)):
            alone = Workspace(_Nothing())
            alone.set_buffer("agent.py", pairing.text_after(path))
            yield from ((path, each) for each in alone.analyse().behaviors.values())


def _exclusion(scope: FileScope, path: str) -> Exclusion | None:
    names = path.split("/")
    entries = (("/".join(names[:depth]), depth < len(names)) for depth in range(1, len(names) + 1))
    by_name = next(filter(None, (scope.by_name(*each) for each in entries)), None)
    return by_name or (None if scope.includes(path) else Exclusion.CONFIG)


class _Nothing:
    """A source with no files, for reading one file by itself."""

    root = Path()

    def entries(self, folder: str) -> list[FolderEntry]:
        return []

    def read(self, path: str, limit: int = -1) -> bytes:
        raise FileNotFoundError(path)

    def tracked(self, folder: str) -> frozenset[str]:
        return frozenset()

    def stamp(self, path: str) -> object:
        return None


def _loss(path: str, behaviors: list[Behavior], why: str, remedy: str) -> Loss:
    rating = Severity.MEDIUM, "nothing in it is assessed"
    if stake := worst_stake({stake for each in behaviors for stake in each.stakes}):
        rating = Severity.HIGH, stake.value
    elif any(each.type in _GUARDING for each in behaviors):
        rating = Severity.HIGH, "it holds a guardrail"
    names = abbreviated((f"`{each.subject}`" for each in behaviors), _NAMES_LISTED)
    message = f"Agent code in `{path}` {why}, so it is not assessed: {names}."
    return loss_of(
        absence(Span(path, 1, 1), path, "left the scope"), Code.LEFT_SCOPE, rating, message, remedy
    )
