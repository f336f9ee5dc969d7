"""A trial: simulates one draft, and scores how near it gets to the goal and what stands in the way."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Final, NamedTuple

from evalgap.evals.formats.pytest.discovery import conftests_above
from evalgap.index.source import Definition, last_name, names_in, statements_in
from evalgap.interpreter import logic
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import MISSING, Map, Seq, Stateful
from evalgap.interpreter.values.entities import Call, Instance
from evalgap.suggestions.draft import RESULT, AccessPath, AccessStep, Draft
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.goals import Goal, blocks_of
from evalgap.suggestions.nodes import assignment, origin_of
from evalgap.suggestions.simulation.simulator import ProgramPoint, Recorder, Simulator
from evalgap.suggestions.simulation.value_origins import scope_of
from evalgap.suggestions.validation.broken_guards import StandIns
from evalgap.suggestions.validation.hazards import Hazard, mismatches_among
from evalgap.suggestions.validation.side_effects import Effect, Effects, effect_of_importing
from evalgap.suggestions.validation.type_mismatches import invalid_fields
from evalgap.suggestions.validation.validity import is_valid

MAX_REACHABLE: Final = 3_000
_RAISED: Final = "raised_by_the_unit"


class Obstacle(NamedTuple):
    """Where a run first goes wrong."""

    position: int
    """Of the stop, on the way."""
    line: int
    hazard: Hazard | None = None
    wrong_exit: ProgramPoint | None = None


class Score(NamedTuple):
    """How far a draft gets. Higher is closer."""

    position: int
    line: int
    safety: int
    """Minus the number of its hazards."""


class Trial:
    def __init__(self, simulator: Simulator, vm: Recorder, goal: Goal, draft: Draft) -> None:
        self.vm = vm
        self.goal = goal
        self.draft = draft
        self.examples = Examples(simulator, vm, draft.destination.path)
        catching = ast.ExceptHandler(ast.Name("BaseException"), _RAISED, [ast.Pass()])
        act: list[ast.stmt] = [
            ast.Expr(ast.Name(each.alias)) for each in draft.patches.values() if each.alias
        ]
        act.append(ast.Try([assignment(RESULT, draft.call)], [catching], [ast.Pass()], []))
        test = simulator.follow(vm, draft.destination, draft.function("test_draft", act))
        own = [each for each in vm.points if each.definition is test]
        starts = [
            each for each in own if isinstance(each.node, ast.Try) and each.node.handlers[0].name == _RAISED
        ]
        self.start = starts[0] if starts else None
        self.points = vm.points[self.start.order :] if self.start else []
        self.ends = [
            each for each in self.points if each.definition is test and isinstance(each.node, ast.Pass)
        ]
        self.reached: dict[ast.AST, ProgramPoint] = {each.node: each for each in reversed(self.points)}
        self.is_cut_short = any(each.is_limit for each in vm.doubts)
        self._run = list(vm.points)
        self._last_own = own[-1].order if own else len(self._run)
        self._own = self.points if draft.is_borrowed or not own else vm.points[own[0].order :]
        """The points that the draft answers for, and whose calls it can mock."""

    @property
    def is_entered(self) -> bool:
        return self.goal.entry.definition.node.body[0] in self.reached and self._gives_valid_input

    @cached_property
    def _gives_valid_input(self) -> bool:
        assert self.start
        unit, form = self.goal.entry.definition, self.draft.form
        for each in self.vm.points:
            is_own = each.scope is self.start.scope
            if (
                is_own
                and isinstance(each.node, ast.Call)
                and any(invalid_fields(each, each.node, self.examples))
            ):
                return False
        if not form.is_mediated:
            return True
        given = self.draft.arguments
        return all(
            is_valid(self.start.value(given[each.arg]), each.annotation, unit.defaults.get(each.arg))
            for each in unit.parameters
            if each.arg in given and ast.Lambda not in map(type, ast.walk(given[each.arg]))
            if not (form.as_json and each.arg in form.positional)
        )

    @cached_property
    def effects(self) -> list[Effect]:
        """One for each place. A pause is none in a graph of its own."""
        found = {(each.point.node, each.name): each for each in Effects(self._run, self._is_preparing)}
        return [
            each
            for each in found.values()
            if not (self.draft.form.in_graph and last_name(each.node) == "interrupt")
        ]

    def _is_preparing(self, point: ProgramPoint) -> bool:
        is_tear_down = self._last_own < point.order < len(self._run) and all(
            each.scope is not getattr(self.start, "scope", None) for each in point.frames()
        )
        return point.scope.module.file.is_test or is_tear_down or self._origin(point) < self._own[0].order

    def _origin(self, point: ProgramPoint) -> int:
        """When in the run it happened, or may have."""
        return next((each.order for each in point.frames() if each.order < len(self._run)), len(self._run))

    @cached_property
    def hazards(self) -> list[Hazard]:
        mismatches = list(mismatches_among(self._own, self.examples))
        return sorted([*self.effects, *mismatches], key=lambda each: self._origin(each.point))

    @cached_property
    def import_effect(self) -> str:
        """What the files that the test imports or patches, and its `conftest.py` files, do as they load."""
        assert self.start
        codebase, destination = self.vm.codebase, self.draft.destination.path
        origins = filter(
            None, map(origin_of, ast.walk(self.draft.function("test", [ast.Expr(self.draft.call)])))
        )
        names = [*(each.module for each in origins)]
        names += [
            target.rsplit(".", cut)[0]
            for target in self.draft.patches
            for cut in range(1, target.count(".") + 1)
        ]
        paths = filter(None, (codebase.resolve(name, destination) for name in names))
        return effect_of_importing(self.start, [destination, *conftests_above(codebase, destination), *paths])

    @cached_property
    def obstacle(self) -> Obstacle | None:
        way, goal = self.goal.way, self.goal
        target = self.reached.get(way[-1].statement)
        places = [(self._line_of(each.point), each) for each in self.hazards]
        handled: list[Obstacle] = []
        for position, (definition, statement, toward) in enumerate(way):
            following = way[position + 1].statement if position + 1 < len(way) else None
            # What is inside the block that the way leads into belongs to later stops.
            onward = next((block for block in blocks_of(statement) if toward in block), [])
            later = range(onward[0].lineno, (onward[-1].end_lineno or 0) + 1) if onward else range(0)
            lines = {*range(statement.lineno, (statement.end_lineno or 0) + 1)}.difference(later)
            found = [
                Obstacle(position, line, hazard)
                for (place, line), hazard in places
                if place is None or (place is definition and line in lines)
            ]
            found += [
                Obstacle(position, each.lineno, wrong_exit=self.reached[each])
                for each in statements_in(ast.Module([statement], []))
                if isinstance(each, ast.Return | ast.Raise) and each in self.reached and each.lineno in lines
                if each not in goal.exits and not self._is_caught(each, statement)
            ]
            if isinstance(statement, ast.Try) and onward is statement.body:
                # The handlers and `finally` come after the body, so they say nothing of how far it got.
                handled += (each for each in found if each.wrong_exit)
                found = [each for each in found if each.line <= statement.lineno]
            if found:
                return min(found, key=lambda each: each.line)
            if toward and (
                self.is_undecided(statement) or self._may_not_raise(definition, statement, toward)
            ):
                return Obstacle(position, statement.lineno)
            if following and following not in self.reached:
                inside = (each.lineno for each in statements_in(statement) if each in self.reached)
                return Obstacle(position, max(inside, default=statement.lineno))
        last = Obstacle(len(way) - 1, way[-1].statement.lineno)
        if self.hazards:
            return last._replace(hazard=self.hazards[0])
        if handled and not isinstance(way[-1].statement, ast.Raise):
            return last
        return None if target and len(self.ends) == 1 and self._ends_well() else last

    def _is_caught(self, exit: ast.stmt, within: ast.stmt) -> bool:
        """Whether it raises in the body of a `try`, as `return call()` may. The handler tells the rest."""
        for each in (within, *statements_in(within)):
            if (
                isinstance(each, ast.Try)
                and each.handlers
                and exit in statements_in(ast.Module(each.body, []))
            ):
                is_handled = any(handler.body[0] in self.reached for handler in each.handlers)
                if is_handled or isinstance(exit, ast.Raise):
                    return True
        return False

    def is_undecided(self, statement: ast.stmt) -> bool:
        """Whether it is an `if` that may go either way."""
        point = self.reached.get(statement)
        return bool(
            point
            and isinstance(statement, ast.If)
            and logic.truth(self.vm, point.value(statement.test)) is None
        )

    def _may_not_raise(self, definition: Definition, statement: ast.stmt, toward: ast.stmt) -> bool:
        """Whether the run goes on past a `try`, though the handler on the way leaves the function."""
        handlers = (each.body for each in getattr(statement, "handlers", ()) if toward in each.body)
        after = [each for each in definition.statements if each.lineno > (statement.end_lineno or 0)]
        leaves = any(isinstance(each[-1], ast.Return | ast.Raise) for each in handlers)
        return leaves and toward in self.reached and bool(after) and after[0] in self.reached

    def _line_of(self, point: ProgramPoint) -> tuple[Definition | None, int]:
        """The place on the way under which something happened."""
        on_way = {each.definition for each in self.goal.way}
        frame = next((each for each in point.frames() if each.definition in on_way), None)
        return (frame.definition, frame.node.lineno) if frame else (None, 0)

    def _ends_well(self) -> bool:
        branch = self.goal.branch
        raises = isinstance(self.goal.way[-1].statement, ast.Raise)
        if self.is_cut_short or self._reads_unbound or (self.raised is not MISSING and not raises):
            return False
        if branch is None or branch.outcome.label is None:
            return True
        return self.vm.focus.label_of(branch.definition, self.result) == branch.outcome.label

    @property
    def _reads_unbound(self) -> bool:
        """Whether its last statement needs a variable that an exception kept from being assigned."""
        definition, statement, _ = self.goal.way[-1]
        assigned = names_in(
            *(node for each in definition.statements if isinstance(each, ast.Assign) for node in each.targets)
        )
        if not isinstance(statement, ast.Return | ast.Raise):
            return False
        stored = [each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Store)]
        read = (names_in(statement) & assigned) - names_in(*stored)
        return any(scope_of(self.reached[statement], each) is None for each in read)

    @property
    def score(self) -> Score:
        if (obstacle := self.obstacle) is None:
            return Score(len(self.goal.way), 0, 0)
        return Score(obstacle.position, obstacle.line, -len(self.hazards))

    @property
    def result(self) -> object:
        return self.ends[0].value(ast.Name(RESULT))

    @property
    def raised(self) -> object:
        end = self.ends[0]
        return end.work_out(lambda: self.vm.plain(end.scope.vars.get(_RAISED, MISSING)))

    def calls_of(self, variable: str) -> list[tuple[ProgramPoint, Call]]:
        """Where and how the run calls what one of the test's variables holds."""
        assert self.start
        wanted = self.start.value(ast.Name(variable))
        return [(each, given) for each in self.vm.points for callee, given in each.calls if callee is wanted]

    def path_to(self, thing: object) -> tuple[str, AccessPath] | None:
        """How the test can name an object before its call."""
        return self._reachable.get(id(thing))

    @cached_property
    def _reachable(self) -> dict[int, tuple[str, AccessPath]]:
        assert self.start
        before = self.vm.heap.now
        self.vm.heap.restore(self.start.version)
        found: dict[int, tuple[str, AccessPath]] = {}
        queue: list[tuple[str, AccessPath, object]] = [
            (name, (), each) for name, each in self.start.scope.vars.items()
        ]
        for name, steps, value in queue:
            value = self.vm.plain(value)
            if isinstance(value, Stateful) and id(value) not in found and len(found) < MAX_REACHABLE:
                found[id(value)] = (name, steps)
                queue += [(name, (*steps, step), each) for step, each in parts_of(value)]
        self.vm.heap.restore(before)
        return found


def parts_of(value: object) -> Iterator[tuple[AccessStep, object]]:
    if isinstance(value, Map):
        yield from (
            (AccessStep("key", key), each) for key, each in value.entries() if type(key) in (str, int)
        )
    elif isinstance(value, Seq) and value.kind == "list":
        yield from ((AccessStep("key", position), each) for position, each in enumerate(value.items))
    elif isinstance(value, Instance) and (
        isinstance(value, Mock) or hasattr(value.cls, "node") or "Namespace" in getattr(value.cls, "name", "")
    ):
        attributes = getattr(value, "children", {}) | value.vars
        yield from (
            (AccessStep("attribute", key), each)
            for key, each in attributes.items()
            if str(key).isidentifier()
        )


@contextmanager
def tried(
    simulator: Simulator, goal: Goal, draft: Draft, stand_ins: StandIns | None = None
) -> Iterator[Trial]:
    with simulator.machine(goal.entry) as vm:
        vm.stand_ins = dict(stand_ins or {})
        yield Trial(simulator, vm, goal, draft)
