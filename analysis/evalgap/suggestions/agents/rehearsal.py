"""Follows an agent-level draft and all that its agent holds, to see what it would do for real."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, takewhile

from evalgap.evals.formats.pytest.discovery import conftests_above
from evalgap.index.source import Definition, last_name
from evalgap.interpreter.execution import calls
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import Value, contents_of
from evalgap.interpreter.values.entities import Call, Partial, unwrapped
from evalgap.suggestions.agents.eval_file import Added, EvalFile
from evalgap.suggestions.agents.holdings import Held
from evalgap.suggestions.agents.steering import as_mapping
from evalgap.suggestions.agents.supplied import SUPPLIED, is_supplied
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import own_expressions
from evalgap.suggestions.simulation.simulator import ProgramPoint, Recorder, Simulator
from evalgap.suggestions.simulation.value_origins import scope_of, source_of
from evalgap.suggestions.validation.broken_guards import undecided
from evalgap.suggestions.validation.hazards import mismatches_among
from evalgap.suggestions.validation.pure_calls import is_harmless
from evalgap.suggestions.validation.setup_calls import STARTS_A_BROWSER
from evalgap.suggestions.validation.side_effects import Effect, Effects, effect_of_importing


class Rehearsal:
    """`subject` is what the draft runs: its agent, or its tool."""

    def __init__(self, simulator: Simulator, vm: Recorder, file: EvalFile, added: Added, name: str) -> None:
        self.vm = vm
        self.examples = Examples(simulator, vm, file.path)
        self._file = file
        self._test = simulator.follow_in(vm, file.path, added.text, name)
        # The cases of one test differ only in text, so the first stands for all.
        own = [each for each in vm.points if each.definition is self._test]
        second = next((each.order for each in own if each.scope is not own[0].scope), None)
        self._points = vm.points[:second]
        spelled = ast.unparse(added.spelled)
        uses = [
            each
            for each in self._points
            if each.definition is self._test and isinstance(each.node, ast.Assign | ast.Expr)
            if any(ast.unparse(part) == spelled for part in ast.walk(each.node.value))
        ]
        self.start = uses[-1] if uses else None
        """Where the run starts, with every patch in place."""
        self.subject: Value = self.start.value(added.spelled) if self.start else None

    @property
    def sources(self) -> list[str]:
        """Of the modules whose loading has been judged."""
        return [self.vm.codebase.file(path).text for path in self.vm.top_levels]

    def rewound(self) -> Recorder:
        """The machine, as it is when the run starts."""
        assert self.start
        self.vm.heap.restore(self.start.version)
        return self.vm

    def values_of(self, variables: Iterable[str]) -> list[Value]:
        assert self.start
        self.rewound()
        return [self.start.scope.vars.get(each) for each in variables]

    def entered(self, definition: Definition | None) -> list[Held]:
        """A function as the run calls it, or else something that is not known."""
        called = (callee for each in self._points for callee, _ in each.calls)
        found = (each for each in called if getattr(unwrapped(each), "definition", None) is definition)
        function = next(found, None)
        return [Held(None, ("the call",), function, function and definition)]

    @cached_property
    def setup_effect(self) -> str:
        """What the imports, the fixtures and the lines around the run do, that no patch can prevent."""
        if self.start is None:
            return "what comes before the run"
        codebase, path = self.vm.codebase, self._file.path
        if effect := effect_of_importing(self.start, [path, *conftests_above(codebase, path)]):
            return effect
        # The suite may start one anyway, but an offline eval could not reach it.
        loading = (each.effect for each in self.vm.top_levels.values())
        if browser := next((each for each in loading if STARTS_A_BROWSER.search(each.partition(" ")[0])), ""):
            return browser
        return self.hindrance.name if self.hindrance else ""

    @cached_property
    def hindrance(self) -> Effect | None:
        """An effect of the lines around the run, or else a `raise` that those before it may come to."""
        # The run itself is judged by what the agent holds, which is more than a scan's model of it runs.
        order = self.start.order if self.start else len(self._points)
        effects = Effects(self._points, lambda _: True)
        around = (each for each in effects if each.point.order < order or not self._is_under_test(each.point))
        raising = (
            Effect(each, ast.Name(f"what makes {each.definition.key.symbol} raise"))
            for each in self._points[:order]
            if isinstance(each.node, ast.Raise) and each.definition and self._is_under_test(each)
        )
        return next((each for each in chain(around, raising) if not self._is_drafted(each)), None)

    @property
    def mismatch(self) -> str:
        """Where the run gives a mock, or a value that was made up, to code that would fail on it."""
        found = mismatches_among(self._points[self.start.order :] if self.start else [], self.examples)
        return next((ast.unparse(each.node) for each in found), "")

    @property
    def mocked_message(self) -> str:
        """Where a step gives a mock as one of its `messages`, which a graph refuses."""
        for point in (each for each in self._points if isinstance(each.node, ast.stmt) and each.definition):
            written = (as_mapping(each).get("messages") for each in own_expressions(point.node))
            for messages in filter(None, written):
                given = point.value(messages)
                if Mock in map(type, (given, *contents_of(given))):
                    return ast.unparse(messages)
        return ""

    def _is_under_test(self, point: ProgramPoint) -> bool:
        """A fixture's tear-down comes after the test's last point, and is not called by it."""
        frames = list(point.frames())
        inner = list(takewhile(lambda each: each.definition is not self._test, frames))
        marks = inner[-1].definition.node.decorator_list if inner and inner[-1].definition else []
        return inner != frames and "fixture" not in map(last_name, marks)

    def _is_drafted(self, effect: Effect) -> bool:
        """Whether it is a call that the draft itself spells out, or one of the harness's helpers."""
        file, line = effect.point.scope.module.file, effect.point.node.lineno
        if file is not self._test.file or not isinstance(effect.node, ast.Call):
            return False
        around = next(each for each in file.parsed.tree.body if line <= (each.end_lineno or 0))
        return around is self._test.node or self._file.is_helper(around)

    def effects_of(self, function: Value, definition: Definition) -> Iterator[Effect]:
        """Whatever it is given, and whichever way its conditions go."""
        assert self.start
        start, tests = self.start, (each for each in definition.statements if isinstance(each, ast.If))
        self.vm.stand_ins |= {each: undecided(each) for each in tests}
        names, inner = [each.arg for each in definition.parameters], function
        while type(inner) is Partial:
            names, inner = (
                [each for each in names[len(inner.args) :] if each not in inner.kwargs],
                inner.target,
            )
        # The framework may leave out one that has a default, and that may be anything.
        given = {name: SUPPLIED for name in names if _is_data(definition.defaults.get(name))}
        invoke = partial(calls.invoke, self.vm, function, Call([], given, is_open=True))
        points = start.explore(lambda: calls.finish(self.vm, invoke()))
        name = ast.Name(definition.key.symbol)
        if points is None or not is_harmless(start, unwrapped(function), name):
            yield Effect(start, name)
        for each in Effects(points or (), lambda _: False):
            if not (isinstance(each.node, ast.Call) and is_supplied(each.point, each.node.func)):
                yield each

    def patches_for(self, effect: Effect) -> Iterator[tuple[str, bool]]:
        """The names whose mock would prevent an effect, nearest to it first, and whether each is awaited."""
        frames = takewhile(lambda each: not each.scope.module.file.is_test, effect.point.frames())
        for frame in frames:
            node = effect.node if frame is effect.point else frame.node
            if isinstance(node, ast.Call) and frame.definition and (name := _global_root(frame, node)):
                awaited = (each.value for each in ast.walk(frame.definition.node) if type(each) is ast.Await)
                is_async = any(_root_of(each) == name for each in awaited)
                yield f"{self.examples.module_name(frame.scope.module.file.path)}.{name}", is_async
            if frame is effect.point and effect.target and not effect.target.startswith("builtins."):
                yield effect.target, False


@contextmanager
def rehearsed(simulator: Simulator, file: EvalFile, added: Added, name: str) -> Iterator[Rehearsal]:
    with simulator.machine() as vm:
        yield Rehearsal(simulator, vm, file, added, name)


def _is_data(default: ast.expr | None) -> bool:
    return default is None or isinstance(default, ast.Constant) or last_name(default) == "Field"


def _root_of(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript | ast.Await):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _global_root(point: ProgramPoint, node: ast.expr) -> str:
    """The module's name that it starts from, by way of any local variables."""
    name = _root_of(node)
    scope = scope_of(point, name)
    source = source_of(point, name) if scope is point.scope else None
    if source and source.point.order < point.order:
        return _global_root(source.point, source.node)
    return name if scope is point.scope.module or (scope is None and name in ("open", "input")) else ""
