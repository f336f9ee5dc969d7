"""Drafts the tests for a finding: searches for one for each outcome, then names them and writes them out."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Final, Protocol

from evalgap.behaviors.catalog import Catalog
from evalgap.files import Contents
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES
from evalgap.model import Analysis, Behavior, Finding, RealInputs, Status
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.draft import RESULT, AccessStep, built
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.names import function_prefix, names_for
from evalgap.suggestions.nodes import assignment, literal, skip_mark, unused, with_own_imports
from evalgap.suggestions.output.lint_settings import lint_settings
from evalgap.suggestions.output.writer import Written, add_tests
from evalgap.suggestions.search.best_first import Found, Search
from evalgap.suggestions.search.files import without_borrowed_files
from evalgap.suggestions.search.filters import filter_in, with_items_to_filter
from evalgap.suggestions.search.trial import tried
from evalgap.suggestions.seeds.selection import Seeds
from evalgap.suggestions.simulation.simulator import Simulator

_MOCK_FIRST: Final = ". First mock "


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
        for position, goal in enumerate(self._goals):
            path = found[0].draft.destination.path if found else None
            best = Search(self._simulator, goal).run(self._seeds.for_file(path, goal.is_pause))
            best = best and self._with_lighter_setup(goal, best)
            best = best and self._with_real_inputs(goal, best)
            if best and best.act:
                self._goals[position], best = self._with_filter_tried(goal, best)
            found.append(best or Found(self._seeds.placeholder(path), is_safe_to_import=False))
        return found

    def _with_lighter_setup(self, goal: Goal, found: Found) -> Found:
        """Without the files that another test wrote, if the test is then whole and shorter."""
        light = Search(self._simulator, goal).run([each] for each in without_borrowed_files(found.draft))
        if light and light.act and not (found.act and _size(goal, found) <= _size(goal, light)):
            return light
        return found

    def _with_filter_tried(self, goal: Goal, found: Found) -> tuple[Goal, Found]:
        """A test of a filter stays open unless it is seen to drop one item and keep another."""
        if goal.branch:
            return goal, found
        with tried(self._simulator, goal, found.draft) as trial:
            if (filtering := filter_in(trial)) is None:
                return goal, found
            seeds = [found.draft, *with_items_to_filter(trial, filtering)]
        goal = replace(goal, filter=filtering)
        best = Search(self._simulator, goal).run([seeds])
        return goal, best if best and best.act else Found(found.draft)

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
        prefix = function_prefix(codebase, path)
        groups: dict[tuple[str, ...], list[ast.stmt]] = {}
        bodies: set[str] = set()
        for goal, each in zip(self._goals, found, strict=True):
            # One test may verify two outcomes, such as a `raise` and the handler that catches it.
            if (body := ast.unparse(_test("test", goal, each))) not in bodies and _todo(goal) not in waiting:
                bodies.add(body)
                names = names_for(goal, each.checks, prefix)
                taken.add(
                    name := next((each for each in names if each not in taken), unused(names[0], taken))
                )
                groups.setdefault(each.draft.destination.classes, []).append(_test(name, goal, each))
        if not groups:
            return None
        tests, imports = self._simulator.linked(path, [each for group in groups.values() for each in group])
        if not all(each.is_safe_to_import for each in found):
            tests, imports = with_own_imports(tests, imports)
        parts: list[Written] = []
        settings = lint_settings(codebase.contents, path)
        for classes, group in groups.items():
            if (
                written := add_tests(text, classes, tests[: len(group)], [] if parts else imports, settings)
            ) is None:
                return None
            parts.append(written)
            text, tests = written.text, tests[len(group) :]
        snippet = "\n\n".join(each.snippet for each in parts)
        line = min(each.line for each in parts)
        return Suggestion(title, path, text, creates_file, snippet, line, all(each.act for each in found))


def _behavior(goal: Goal) -> Behavior:
    return goal.branch.behavior if goal.branch else goal.entry.invocation


def _size(goal: Goal, found: Found) -> int:
    return len(ast.unparse(_test("test", goal, found._replace(checks=()))))


def _todo(goal: Goal) -> str:
    symbol = goal.entry.unit.symbol
    if goal.filter:
        return (
            f"TODO: check what {symbol} drops and keeps of {ast.unparse(goal.filter.node.generators[0].iter)}"
        )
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
