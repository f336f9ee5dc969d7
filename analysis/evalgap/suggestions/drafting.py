"""Drafts the tests for a finding: searches for one for each outcome, then names them and writes them out."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Final, Protocol

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.units import Branch
from evalgap.files import Contents
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, last_name
from evalgap.model import Analysis, Behavior, Finding, RealInputs, Status
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.draft import RESULT, AccessStep, built
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import assignment, literal, skip_mark, unused, with_own_imports
from evalgap.suggestions.output.writer import Written, add_tests
from evalgap.suggestions.search.best_first import Found, Search
from evalgap.suggestions.seeds.selection import Seeds
from evalgap.suggestions.simulation.simulator import Simulator
from evalgap.syntax import split_camel_case

MAX_NAME_WORDS: Final = 5
_MOCK_FIRST: Final = ". First mock "
_FILLER: Final = (
    *("a", "an", "the", "is", "are", "was", "be", "has", "been", "to", "of", "in", "for", "with", "and"),
    *("that", "this", "error", "status", "content", "text"),
)
"""Words that say nothing in a test's name."""


class WorkspaceView(Protocol):
    """What is needed of a workspace."""

    contents: Contents

    @property
    def catalog(self) -> Catalog: ...

    @property
    def codebase(self) -> Codebase: ...


class Drafting:
    def __init__(
        self, project: WorkspaceView, analysis: Analysis, finding: Finding, real: RealInputs
    ) -> None:
        self._project = project
        self._real = real
        self._simulator = Simulator(project.codebase)
        units = list(project.catalog.units.values())
        main = analysis.behaviors[finding.behavior_ids[0]]
        entry = next(each for each in units if each.unit.id == main.unit_id)
        self._seeds = Seeds(self._simulator, analysis, entry, units)
        goals = [Goal(entry, each) for each in entry.branches if each.behavior.id in finding.behavior_ids]
        self._goals = [
            each
            for each in goals or [Goal(entry, None)]
            if analysis.assessments[_behavior(each).id].status is not Status.COVERED
        ]

    def suggestion(self, title: str) -> Suggestion | None:
        return self._tests(title, self._search()) if self._goals else None

    def _search(self) -> list[Found]:
        """A draft for each goal, all in one file."""
        found: list[Found] = []
        for goal in self._goals:
            path = found[0].draft.destination.path if found else None
            best = Search(self._simulator, goal).run(self._seeds.for_file(path, goal.is_pause))
            best = best and self._with_real_inputs(goal, best)
            found.append(best or Found(self._seeds.placeholder(path), is_safe_to_import=False))
        return found

    def _with_real_inputs(self, goal: Goal, found: Found) -> Found:
        """With values from a real call in place of made-up ones, if the test is then whole and safe."""
        draft = found.draft
        for (name, *keys), value in self._real.get(_behavior(goal).id, {}).items():
            steps = tuple(AccessStep("key", each) for each in keys)
            if given := built(draft.arguments.get(name), steps, literal(value)):
                draft = draft.with_argument(name, given)
        real = Search(self._simulator, goal).run([[draft]]) if draft is not found.draft else None
        return real if real and real.act else found

    def _tests(self, title: str, found: Sequence[Found]) -> Suggestion | None:
        codebase, path = self._project.codebase, found[0].draft.destination.path
        creates_file = path not in codebase
        file = None if creates_file else codebase.file(path)
        if (file and file.problems) or not self._project.contents.in_scope(path):
            return None
        text, nodes = (file.text, list(ast.walk(file.parsed.tree))) if file else ("", [])
        taken = {each.name for each in nodes if isinstance(each, FUNCTION_NODES)}
        waiting = {
            str(each.value).partition(_MOCK_FIRST)[0] for each in nodes if isinstance(each, ast.Constant)
        }
        groups: dict[tuple[str, ...], list[ast.stmt]] = {}
        for goal, each in zip(self._goals, found, strict=True):
            if _todo(goal) not in waiting:
                taken.add(name := unused(_test_name(goal), taken))
                groups.setdefault(each.draft.destination.classes, []).append(_test(name, goal, each))
        if not groups:
            return None
        tests, imports = self._simulator.linked(path, [each for group in groups.values() for each in group])
        if not all(each.is_safe_to_import for each in found):
            tests, imports = with_own_imports(tests, imports)
        parts: list[Written] = []
        for classes, group in groups.items():
            if (written := add_tests(text, classes, tests[: len(group)], [] if parts else imports)) is None:
                return None
            parts.append(written)
            text, tests = written.text, tests[len(group) :]
        snippet = "\n\n".join(each.snippet for each in parts)
        line = min(each.line for each in parts)
        return Suggestion(title, path, text, creates_file, snippet, line, all(each.act for each in found))


def _behavior(goal: Goal) -> Behavior:
    return goal.branch.behavior if goal.branch else goal.entry.invocation


def _todo(goal: Goal) -> str:
    symbol = goal.entry.unit.symbol
    if goal.branch:
        return f"TODO: check that {symbol} {goal.branch.behavior.description}"
    return f"TODO: check what {symbol} does"


def _test(name: str, goal: Goal, found: Found) -> ast.stmt:
    draft = found.draft
    if found.act:
        return draft.function(name, found.act, found.checks)
    # The comparison with `...` keeps it from passing if only the skip is taken out.
    test = draft.function(
        name,
        [assignment(RESULT, draft.call)],
        [ast.Assert(ast.Compare(ast.Name(RESULT), [ast.Eq()], [literal(...)]))],
    )
    assert isinstance(test, FUNCTION_NODES)
    unmocked = f"{_MOCK_FIRST}{found.unmocked}" if found.unmocked else ""
    test.decorator_list.insert(0, skip_mark(_todo(goal) + unmocked))
    return test


def _test_name(goal: Goal) -> str:
    words = re.findall(r"[a-z\d]+", goal.entry.unit.subject.lower())
    if branch := goal.branch:
        about = split_camel_case(_about(branch)).replace("'", "").lower()
        telling = [
            each for each in re.findall("[a-z]+", about) if branch.outcome.handler or each not in _FILLER
        ]
        words += telling[:MAX_NAME_WORDS]
    return "_".join(["test", *words])


def _about(branch: Branch) -> str:
    """What tells an outcome from the others: its route, its exception, its message or its condition."""
    outcome, behavior = branch.outcome, branch.behavior
    if outcome.label:
        return branch.effect
    if outcome.handler:
        return f"on {last_name(outcome.handler.type) if outcome.handler.type else 'failure'}"
    constants = (node.value for node in ast.walk(outcome.statement) if isinstance(node, ast.Constant))
    if sentences := [each for each in constants if isinstance(each, str) and " " in each.strip()]:
        return " ".join(sentences)
    return f"when {behavior.condition}" if behavior.condition else "result"
