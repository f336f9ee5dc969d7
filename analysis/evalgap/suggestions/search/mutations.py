"""Mutations: changes to a draft that may get it past its obstacle, likeliest and least intrusive first."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Final

from evalgap.index.source import WORD, Definition, last_name, names_in, statements_in
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import MISSING, Map, Text
from evalgap.suggestions.draft import ASYNC_ITEMS, FILLED_DICT, RAISES, AccessStep, Draft
from evalgap.suggestions.example_texts import text_in_place_of
from evalgap.suggestions.goals import Stop, way_to
from evalgap.suggestions.nodes import literal, mock, own_expressions, rewritten, swapped
from evalgap.suggestions.search.conditions import OTHER, Conditions
from evalgap.suggestions.search.failures import exception_for
from evalgap.suggestions.search.files import (
    OTHER_PATHS,
    moved_to_temporary_folder,
    names_a_path,
    paths_built_in,
    with_file,
)
from evalgap.suggestions.search.overrides import Overrides
from evalgap.suggestions.search.trial import Obstacle, Trial, parts_of
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import source_of
from evalgap.suggestions.validation.hazards import Hazard, Mismatch
from evalgap.suggestions.validation.side_effects import Effect
from evalgap.suggestions.validation.temporary_files import LISTINGS, READS, file_use

MAX_POOL: Final = 8
MAX_GUESSES: Final = 30
MAX_SEARCHED: Final = 400
"""Values in which keys and ids are looked for."""


class Mutations:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._draft = trial.draft
        self._overrides = Overrides(trial)
        self._conditions = Conditions(trial)
        self._filled: set[ProgramPoint] = set()

    def past(self, obstacle: Obstacle) -> Iterator[Draft]:
        stop, reached = self._trial.goal.way[obstacle.position], self._trial.reached
        if stop.statement not in reached:
            return
        handler = next(
            (each for each in getattr(stop.statement, "handlers", ()) if stop.toward in each.body), None
        )
        if handler:
            yield from self._raising(stop.statement, handler)
        if obstacle.hazard:
            yield from self.defusing(obstacle.hazard)
            return
        is_astray = stop.toward not in reached or self._trial.is_undecided(stop.statement)
        if stop.toward and not handler and is_astray:
            yield from self._steering(stop, True)
        if obstacle.wrong_exit:
            yield from self._avoiding(stop, obstacle.wrong_exit)
        else:
            yield from self._meeting_guards(stop)
        for inner in (stop.statement, *statements_in(stop.statement)):
            if inner in reached:
                yield from self._mending(reached[inner])
        for failed in self._failures(reached[stop.statement]):
            yield from self._mending(failed)
            yield from self._calming(failed)
        yield _without_failures(self._draft)

    def _failures(self, start: ProgramPoint) -> Iterator[ProgramPoint]:
        """The statements from here on that may have raised: each `raise`, and the last before a handler."""
        later = (each for each in self._trial.points if each.order >= start.order)
        passed = [each for each in later if isinstance(each.node, ast.stmt)]
        tries = (each.node for each in self._trial.points if isinstance(each.node, ast.Try))
        handling = {handler.body[0] for each in tries for handler in each.handlers}
        for at, point in enumerate(passed):
            is_handled = any(each.node in handling for each in passed[at + 1 : at + 3])
            if (is_handled or isinstance(point.node, ast.Raise)) and not point.scope.module.file.is_test:
                yield point

    def _avoiding(self, stop: Stop, wrong_exit: ProgramPoint) -> Iterator[Draft]:
        assert isinstance(wrong_exit.node, ast.stmt)
        for each in reversed(way_to(stop.definition, ast.Module([stop.statement], []), wrong_exit.node)):
            if each.toward:
                yield from self._steering(each, False)

    def _calming(self, point: ProgramPoint) -> Iterator[Draft]:
        """Keeps away from a `raise`: by the conditions around it, or by a `return` before it."""
        if not isinstance(point.node, ast.Raise) or (holder := point.definition) is None:
            return
        for each in reversed(way_to(holder, holder.node, point.node)):
            if each.toward:
                yield from self._steering(each, False)
            elif isinstance(each.statement, ast.If) and isinstance(each.statement.body[-1], ast.Return):
                yield from self._steering(each._replace(toward=each.statement.body[0]), True)

    def _meeting_guards(self, stop: Stop) -> Iterator[Draft]:
        """Those within the outcome's own statement, as in `return a if condition else b`."""
        if (branch := self._trial.goal.branch) and stop.statement is branch.outcome.statement:
            for guard in reversed(branch.outcome.guards):
                if isinstance(guard.node, ast.expr) and guard.node.lineno >= stop.statement.lineno:
                    yield from self._making(self._trial.reached[stop.statement], guard.node, guard.holds)

    def _steering(self, stop: Stop, enter: bool) -> Iterator[Draft]:
        """Into the block that the stop leads into, or away from it."""
        statement = stop.statement
        if (point := self._trial.reached.get(statement)) is None:
            return
        if isinstance(statement, ast.If | ast.While):
            yield from self._making(point, statement.test, (stop.toward in statement.body) == enter)
        elif isinstance(statement, ast.For | ast.AsyncFor):
            has_items = (stop.toward in statement.body) == enter
            if has_items and type(point.value(statement.iter)) is Mock:
                # A mock is true, and still has no items.
                steps = ASYNC_ITEMS if isinstance(statement, ast.AsyncFor) else ()
                yield from self._overrides.set(self._draft, point, statement.iter, literal([mock()]), steps)
            yield from self._making(point, statement.iter, has_items)
        elif isinstance(statement, ast.Match):
            pattern = next(each.pattern for each in statement.cases if stop.toward in each.body)
            values = [each.value for each in ast.walk(pattern) if isinstance(each, ast.MatchValue)]
            test = ast.Compare(statement.subject, [ast.In()], [ast.Tuple(values or [literal(OTHER)])])
            yield from self._making(point, test, enter)

    def _making(self, point: ProgramPoint, test: ast.expr, wanted: bool) -> Iterator[Draft]:
        draft = self._draft
        solved = list(islice(self._conditions.make(draft, point, test, wanted), MAX_GUESSES))
        by_arguments = [each for each in solved if replace(each, arguments=draft.arguments) == draft]
        yield from by_arguments
        yield from islice(self._guesses(point, test), MAX_GUESSES)
        yield from (each for each in solved if each not in by_arguments)
        yield from self._filling(point, test)
        lists = (name for name, each in draft.arguments.items() if isinstance(each, ast.List) and each.elts)
        yield from (draft.with_argument(name, literal([])) for name in lists)
        if draft.is_borrowed and not (draft.patches or draft.settings or self._trial.hazards):
            # Much is refused the second time, or before there is anything to work on.
            yield replace(draft, setup=(*draft.setup, ast.Expr(draft.call)))

    def _filling(self, point: ProgramPoint, test: ast.expr) -> Iterator[Draft]:
        """For a condition on what the code has gathered: leads the run to each `append`, or away from it."""
        if (holder := point.definition) and point not in self._filled:
            self._filled.add(point)
            for each in holder.statements:
                if each.lineno < point.node.lineno and _filled_by(each) in names_in(test):
                    yield from self._switching(holder, each)

    def _switching(self, holder: Definition, statement: ast.stmt) -> Iterator[Draft]:
        """Toward a statement that the run missed, or away from one that it reached."""
        reached = self._trial.reached
        for stop in reversed(way_to(holder, holder.node, statement)):
            if stop.toward and (statement in reached or stop.toward not in reached):
                yield from self._steering(stop, statement not in reached)
            elif isinstance(skip := stop.statement, ast.If) and skip.body[-1] in reached:
                yield from self._steering(stop._replace(toward=skip.body[-1]), False)

    def _guesses(self, point: ProgramPoint, test: ast.expr) -> Iterator[Draft]:
        """Changes one constant in the arguments that a condition depends on, to a value that is at hand."""
        feeding = self._feeding(point, test)
        words = {word for _, node in feeding for word in WORD.findall(ast.unparse(node))}
        values = [
            at.value(node)
            for at, tree in feeding
            for node in ast.walk(tree)
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        ]
        numbers = [each for each in values if type(each) in (int, float)]
        start = self._trial.start
        assert start
        variables = {name: start.value(ast.Name(name)) for name in list(start.scope.vars)}
        texts = [
            literal(each) for each in dict.fromkeys([OTHER, *_identifiers([*values, *variables.values()])])
        ]
        texts += [ast.Name(name) for name, value in variables.items() if isinstance(value, str | Text)]
        for name, argument in self._draft.arguments.items():
            for built in paths_built_in(name, argument) if "path" in " ".join(words) else ():
                yield from (
                    self._draft.with_argument(name, swapped(argument, built, each)) for each in OTHER_PATHS
                )
            if name not in words:
                continue
            for leaf in _leaves(argument, words):
                current = (
                    variables.get(leaf.id) if isinstance(leaf, ast.Name) else getattr(leaf, "value", None)
                )
                outside = [literal("../outside")] * (type(current) is str and names_a_path(name))
                others = _others(current, texts, numbers)[:MAX_POOL]
                for each in [*others[:2], *outside, *others[2:]]:
                    yield self._draft.with_argument(name, swapped(argument, leaf, each))

    def _feeding(self, point: ProgramPoint, node: ast.expr) -> list[tuple[ProgramPoint, ast.expr]]:
        """The expression, and those that its variables were computed from."""
        found = [(point, node)]
        for at, each in found:
            if len(found) >= MAX_GUESSES:
                break
            for name in sorted(names_in(each)):
                source = source_of(at, name)
                if source and source.point.scope is point.scope and (source.point, source.node) not in found:
                    found.append((source.point, source.node))
        return found

    def _mending(self, point: ProgramPoint) -> Iterator[Draft]:
        """Supplies what a statement fails to find."""
        if isinstance(point.node, ast.Assert):
            yield from self._conditions.make(self._draft, point, point.node.test, True)
        for node in own_expressions(point.node):
            if (use := file_use(point, node)) and use.action in READS and use.entry is None:
                content = None if use.action in LISTINGS else text_in_place_of(ast.Name("content"))
                yield with_file(self._draft, use, content)
            if isinstance(node, ast.Call) and last_name(node) == "loads" and point.value(node) is MISSING:
                yield from self._overrides.set(
                    self._draft, point, [*node.args, node][0], literal(json.dumps(FILLED_DICT))
                )
            if not isinstance(node, ast.Subscript | ast.Attribute) or not isinstance(node.ctx, ast.Load):
                continue
            if point.value(node) is MISSING and (holder := point.value(node.value)) is not MISSING:
                if (
                    isinstance(node, ast.Subscript)
                    and type(holder) is Map
                    and not isinstance(node.slice, ast.Constant)
                ):
                    yield from self._making(point, ast.Compare(node.slice, [ast.In()], [node.value]), True)
                yield from self._overrides.set(
                    self._draft, point, node, self._conditions.example(point, node)
                )

    def defusing(self, hazard: Hazard) -> Iterator[Draft]:
        on_way = {each.definition for each in self._trial.goal.way}
        if isinstance(hazard, Mismatch):
            if isinstance(hazard.node, ast.Await) and hazard.point.definition not in on_way:
                # A helper that awaits a mock is itself the simpler thing to mock.
                caller = next((each for each in hazard.point.frames() if each.definition in on_way), None)
                yield from self._mocking_call(caller) if caller else ()
            yield from self._overrides.set(self._draft, hazard.point, hazard.node, hazard.value)
            return
        if file_use(hazard.point, hazard.point.node):
            yield moved_to_temporary_folder(self._draft, self._trial.goal.entry.definition)
        frames = list(takewhile(lambda each: not each.scope.module.file.is_test, hazard.point.frames()))
        # The outermost call that can be mocked, short of mocking the code under test.
        inside = next((at for at, each in enumerate(frames) if each.definition in on_way), len(frames))
        for each in reversed(frames[: inside + 1]):
            if each is hazard.point:
                yield from self._mocking(hazard)
            yield from self._mocking_call(each)
        if hazard.target and not hazard.target.startswith("builtins."):
            yield self._draft.with_patch(hazard.target, mock())

    def _mocking_call(self, point: ProgramPoint) -> Iterator[Draft]:
        if isinstance(node := point.node, ast.Call):
            yield from self._overrides.set(self._draft, point, node, self._conditions.example(point, node))

    def _mocking(self, effect: Effect) -> Iterator[Draft]:
        """For an effect that is not a call as written: an import, a callback, a special method."""
        if effect.module:
            name = self._trial.examples.module_name(effect.module)
            yield from filter(
                None, [self._draft.with_entry("sys.modules", (AccessStep("key", name),), mock())]
            )
        elif isinstance(node := effect.node, ast.Call) and node.func is not getattr(
            effect.point.node, "func", None
        ):
            yield from self._overrides.set(self._draft, effect.point, node, mock())

    def _raising(self, statement: ast.stmt, handler: ast.ExceptHandler) -> Iterator[Draft]:
        """Has something in the body of a `try` raise what the handler catches."""
        assert isinstance(statement, ast.Try)
        point, body = self._trial.reached[statement], ast.Module(statement.body, [])
        if (exception := exception_for(handler, statement, point, self._trial.examples)) is None:
            return
        for own in statements_in(body):
            raised = own.exc if isinstance(own, ast.Raise) else None
            if raised and point.definition and last_name(raised) == last_name(exception):
                yield from self._switching(point.definition, own)
        nodes = set(ast.walk(body))
        made = [each for each in self._trial.points if isinstance(each.node, ast.Call)]
        real = {frame for each in self._trial.hazards for frame in each.point.frames()}

        def is_dependency(each: ProgramPoint) -> bool:
            return each in real or type(each.value(each.node.func)) is Mock  # type: ignore[union-attr]

        direct = [each for each in made if each.node in nodes]
        under = (each for each in made if each.caller and not {*each.caller.frames()}.isdisjoint(direct))
        inner = [*filter(is_dependency, under)]
        real |= {frame for each in inner for frame in each.frames() if frame.definition is point.definition}
        calls = [*direct, *inner]
        for each in sorted(calls, key=lambda each: not is_dependency(each))[:MAX_POOL]:
            assert isinstance(each.node, ast.Call)
            if not is_dependency(each) and last_name(exception) not in ("RuntimeError", "Exception"):
                # A conversion is better made to fail by what it is given.
                yield from islice(self._guesses(each, each.node), 3)
            if "log" not in ast.unparse(each.node.func).lower():
                yield from self._overrides.set(self._draft, each, each.node, exception, (RAISES,))
        match statement.body[0]:
            case ast.Import(names=[ast.alias(name=module), *_]) | ast.ImportFrom(module=str(module), level=0):
                missing = self._draft.with_entry("sys.modules", (AccessStep("key", module),), literal(None))
                if missing and "Import" in last_name(exception):
                    yield missing


def _filled_by(statement: ast.stmt) -> str | None:
    match statement:
        case (
            ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "add")))
            | ast.AugAssign(ast.Name(name))
            | ast.Assign([ast.Subscript(ast.Name(name))])
        ):
            return name
    return None


def _without_failures(draft: Draft) -> Draft:
    """The test that the set-up comes from may have wanted a mock to fail."""
    calm = (
        rewritten(each, _without_side_effect)
        for each in draft.setup
        if not (isinstance(each, ast.Assign) and last_name(each.targets[0]) == "side_effect")
    )
    return replace(draft, setup=tuple(calm))


def _without_side_effect(node: ast.AST) -> ast.AST | None:
    if not isinstance(node, ast.Call) or "patch" not in ast.unparse(node.func):
        return None
    return ast.Call(node.func, node.args, [each for each in node.keywords if each.arg != "side_effect"])


def _others(current: object, texts: list[ast.expr], numbers: list[float]) -> list[ast.expr]:
    """Values of the same type to try instead."""
    if isinstance(current, str | Text):
        # Its shape may be what got the run this far, as that of `/help me` is.
        reworded = re.sub(r"[A-Za-z]\w*", OTHER, current, count=1) if type(current) is str else OTHER
        return [texts[0], literal(reworded), *texts[1:]]
    if type(current) is bool:
        return [literal(not current)]
    if isinstance(current, int | float):
        near = [current + 1, current - 1, 0, *(each + 1 for each in numbers), *numbers]
        return [literal(type(current)(each)) for each in dict.fromkeys(near)]
    return []


def _leaves(node: ast.expr, words: set[str]) -> Iterator[ast.expr]:
    """The constants and variables in an argument, leaving out the fields that none of the words name."""
    if isinstance(node, ast.Call):
        yield from (leaf for each in node.args for leaf in _leaves(each, words))
        yield from (
            leaf for each in node.keywords if each.arg in words for leaf in _leaves(each.value, words)
        )
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if getattr(key, "value", None) in words:
                yield from _leaves(value, words)
    elif isinstance(node, ast.List | ast.Tuple):
        yield from (leaf for each in node.elts for leaf in _leaves(each, words))
    elif isinstance(node, ast.Constant | ast.Name):
        yield node


def _identifiers(values: list[object]) -> Iterator[str]:
    """The keys and ids that these values hold."""
    queue = list(values)
    for value in islice(queue, MAX_SEARCHED):
        for (kind, name), part in parts_of(value):
            if kind == "key" and type(name) is str and type(part) not in (str, int, float, bool):
                yield name
            if type(part) is str and str(name).endswith(("id", "key", "name", "code")):
                yield part
            queue.append(part)
