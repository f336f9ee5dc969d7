"""Finds a draft's side effects: each call not known to be harmless, in all the code that it may run."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Final, NamedTuple

from evalgap.index.source import Definition, last_name
from evalgap.interpreter.execution import statements
from evalgap.interpreter.heap import ROOT
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.values import MISSING, Unknown, Value, alternatives
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    Module,
    Native,
    is_a,
    unwrapped,
)
from evalgap.suggestions.nodes import call, dotted, own_expressions
from evalgap.suggestions.simulation.simulator import ProgramPoint, TopLevel
from evalgap.suggestions.simulation.value_origins import scope_of
from evalgap.suggestions.validation import unseen_code
from evalgap.suggestions.validation.existing_suite import (
    REPEATABLE,
    files_named_by,
    is_in_autouse_fixture,
    loaded_by_the_suite,
    packages_above,
)
from evalgap.suggestions.validation.pure_calls import is_derived_from_pure, is_foreign, is_harmless, name_of
from evalgap.suggestions.validation.setup_calls import is_preparation
from evalgap.suggestions.validation.temporary_files import asks_a_mocked_stat, stays_in_temporary_folder

MAX_NESTING: Final = 4
"""Of callbacks within callbacks. What lies deeper counts as an effect."""
_CALLS_AT_THE_END: Final = ("addfinalizer", "addCleanup", "register", "finalize", "signal", "callback")
_PATCHES: Final = ("patch", "multiple", "setattr", "delattr")
_RUNS_LATER: Final = ("submit", "run_in_executor", "create_task", "ensure_future", "run_coroutine_threadsafe")


class Effect(NamedTuple):
    point: ProgramPoint
    node: ast.expr
    """The call, spelled out if the code only implies it."""
    module: str = ""
    """For an import, the file whose top level has the effect."""
    target: str = ""
    """For a library's function, its dotted name."""

    @property
    def name(self) -> str:
        return ast.unparse(getattr(self.node, "func", self.node))


class Effects:
    """`is_preparing` tells the points of set-up, which may do more than the unit may."""

    def __init__(
        self,
        points: Sequence[ProgramPoint],
        is_preparing: Callable[[ProgramPoint], bool],
        judges_imports: bool = True,
    ) -> None:
        self._judges_imports = judges_imports
        self._points = points
        self._is_preparing = is_preparing
        self._entered = {each.definition for each in points}
        self._reached: set[ast.AST] = {each.node for each in points}
        self._judged: set[object] = set()

    def __iter__(self) -> Iterator[Effect]:
        if self._points:
            yield from self._in_points(self._points, 0)
            yield from self._in_objects()

    def _in_points(self, points: Sequence[ProgramPoint], depth: int) -> Iterator[Effect]:
        for point in points:
            for callee, given in list(point.calls):
                yield from self._in_call(point, callee, given, depth)
                if self._judges_imports and not is_in_autouse_fixture(point):
                    yield from _harmful_patch(point, callee, given)
            if isinstance(point.node, ast.stmt) and self._is_new(point.node):
                yield from self._following(point, unseen_code.passed_over(point, self._reached), depth)
                if not self._is_preparing(point):
                    yield from _implied_calls(point)
                    yield from self._following(point, unseen_code.idle_handlers(point, self._reached), depth)
                if point.definition and self._judges_imports and not is_in_autouse_fixture(point):
                    yield from _harmful_imports(point)

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._judged
        self._judged.add(thing)
        return is_new

    def _is_allowed(self, point: ProgramPoint, callee: Value, given: Call, written: ast.expr) -> bool:
        return not asks_a_mocked_stat(point, written) and (
            is_harmless(point, callee, written)
            or (self._is_preparing(point) and is_preparation(point, callee, given, written))
            or (name_of(callee, written) in REPEATABLE and is_in_autouse_fixture(point))
            or stays_in_temporary_folder(point, name_of(callee, written))
            or _is_of_an_unbound_local(point, written)
        )

    def _in_call(self, point: ProgramPoint, callee: Value, given: Call, depth: int) -> Iterator[Effect]:
        written = _callee_at(point)
        name = name_of(callee, written)
        if not self._is_allowed(point, callee, given, written) or _is_left_running(point, name):
            target = callee.name if type(callee) is External else ""
            yield Effect(point, call(_spelling(point, callee) or written), target=target)
        elif type(callee) is Class:
            hooks = unseen_code.class_hooks(point, callee) if self._is_new(callee) else ()
            yield from self._following(point, hooks, depth)
        elif type(callee) is Function:
            others = list(unseen_code.registered_with(point, callee))
            # The interpreter takes deeper calls to do the same.
            others += [callee] * (sum(each.definition is callee.definition for each in point.frames()) > 1)
            runs = (unseen_code.calling(point, each) for each in others if self._is_new(each.definition))
            yield from self._following(point, runs, depth)
        elif _may_call_back(point, callee, name):
            for callback in unseen_code.callbacks_in(point, callee, given, name):
                yield from self._in_callback(point, callback, depth)

    def _in_callback(
        self, point: ProgramPoint, callback: unseen_code.Callback, depth: int
    ) -> Iterator[Effect]:
        value, written, is_called = callback
        if function := unwrapped(value):
            # Set-up hands over many functions only to register them.
            may_run = function.definition not in self._entered and not self._is_preparing(point)
            is_clean_up = last_name(_callee_at(point)) in ("addfinalizer", "addCleanup", "callback")
            if (is_called or may_run or is_clean_up) and self._is_new(function.definition):
                yield from self._following(point, [unseen_code.calling(point, value)], depth)
        elif type(value) is Class:
            yield from self._following(
                point, unseen_code.class_hooks(point, value, is_handed_over=True), depth
            )
        elif is_called or not self._is_preparing(point):
            while hasattr(value, "target"):
                value = value.target
            if not self._is_allowed(point, value, Call([], {}), written):
                yield Effect(point, call(written))

    def _in_objects(self) -> Iterator[Effect]:
        last = self._points[-1]
        makers = {callee: each for each in self._points for callee, _ in each.calls if type(callee) is Class}
        for this in unseen_code.objects_in(self._points):
            point = makers.get(this.cls, last)
            at_the_end = replace(point, version=last.version)
            at_the_end.vm.heap.restore(last.version)
            yield from self._following(
                at_the_end, list(unseen_code.special_methods(last, this, self._entered)), 0
            )
        for module in dict.fromkeys(each.scope.module for each in self._points):
            if module.file.is_test:
                yield from self._following(last, unseen_code.tear_downs(last, module), 0)

    def _following(
        self, point: ProgramPoint, runs: Iterable[unseen_code.Unseen], depth: int
    ) -> Iterator[Effect]:
        for action, outlives_mocks in runs:
            points = point.explore(action) if depth < MAX_NESTING else None
            effects = list(self._in_points(points or (), depth + 1))
            uses_a_mock = any(type(callee) is Mock for each in points or () for callee, _ in each.calls)
            if points is None or (outlives_mocks and (effects or uses_a_mock)):
                yield Effect(point, call(_callee_at(point)))
            else:
                yield from effects


def _callee_at(point: ProgramPoint) -> ast.expr:
    """As it is written. A statement calls things too: a decorator, a property, an `__enter__`."""
    node = point.node
    if isinstance(node, ast.With | ast.AsyncWith):
        return dotted(node.items[0].context_expr, "__enter__")
    return (
        node.func if isinstance(node, ast.Call) else node if isinstance(node, ast.expr) else ast.Name("...")
    )


def _is_of_an_unbound_local(point: ProgramPoint, written: ast.expr) -> bool:
    """Past a broken handler, Python raises before it calls a method of what the `try` failed to assign."""
    match written, point.definition:
        case ast.Attribute(ast.Name(name)), Definition(statements=own) as holder if point.vm.stand_ins:
            targets = (target for each in own if isinstance(each, ast.Assign) for target in each.targets)
            is_local = name in (each.id for each in targets if isinstance(each, ast.Name))
            is_shared = not holder.words.isdisjoint({"global", "nonlocal"})
            return is_local and not is_shared and scope_of(point, name) is None
    return False


def _may_call_back(point: ProgramPoint, callee: Value, name: str) -> bool:
    """What set-up gives to a framework or a client is kept for later, and followed if the test gets there."""
    if type(callee) is Native:
        return callee.is_harmless and not (name == "__init__" and is_a(callee.this, MODEL))
    return type(callee) in (External, Unknown) and (
        name in _CALLS_AT_THE_END or is_harmless(point, callee, _callee_at(point))
    )


def _spelling(point: ProgramPoint, callee: Value) -> ast.expr | None:
    """The argument that names it, if a library was handed it to call."""
    if not isinstance(node := point.node, ast.Call):
        return None
    arguments = [*node.args, *(each.value for each in node.keywords)]
    named = (each for each in arguments if isinstance(each, ast.Name | ast.Attribute))
    return next((each for each in named if type(callee) is External and point.value(each) == callee), None)


def _is_left_running(point: ProgramPoint, name: str) -> bool:
    """Whether it starts work that nothing waits for, and that may go on after the mocks are gone."""
    if name not in _RUNS_LATER or point.definition is None or point.scope.module.file.is_test:
        return False
    is_mocked = any(type(callee) is Mock for callee, _ in point.calls[:1])
    is_dropped = any(
        type(each) is ast.Expr and each.value is point.node for each in point.definition.statements
    )
    return not is_mocked and (is_dropped or point.definition.words.isdisjoint({"result", "await", "with"}))


def _implied_calls(point: ProgramPoint) -> Iterator[Effect]:
    """The special methods that a statement calls on a library's objects."""
    node, uses = point.node, []
    if isinstance(node, ast.With | ast.AsyncWith):
        uses += [(each.context_expr, "__enter__") for each in node.items]
    elif isinstance(node, ast.For | ast.AsyncFor):
        uses.append((node.iter, "__iter__"))
    elif isinstance(node, ast.AugAssign):
        uses.append((node.target, "__iadd__"))
    for each in own_expressions(node):
        if isinstance(each, ast.Subscript):
            uses.append((each.value, "__getitem__" if isinstance(each.ctx, ast.Load) else "__setitem__"))
    for holder, method in uses:
        is_judged = isinstance(holder, ast.Call) and not unwrapped(point.value(holder.func))
        if not is_judged and any(
            _acts(point, holder, each, method) for each in alternatives(point.value(holder))
        ):
            yield Effect(point, call(dotted(holder, method)))


def _acts(point: ProgramPoint, holder: ast.expr, value: Value, method: str) -> bool:
    if type(value) is Instance:
        return type(value.cls) is External and is_foreign(value)
    if type(value) not in (Unknown, External) or is_derived_from_pure(point, holder):
        return False
    is_global = isinstance(holder, ast.Name) and type(scope_of(point, holder.id)) is Module
    return method == "__enter__" or (method == "__setitem__" and is_global)


def _harmful_imports(point: ProgramPoint) -> Iterator[Effect]:
    for path in _imported_by(point):
        if effect := effect_of_importing(point, [path]):
            yield Effect(point, ast.Name(effect), path)


def _harmful_patch(point: ProgramPoint, callee: Value, given: Call) -> Iterator[Effect]:
    """Patching by a dotted name imports the modules in that name."""
    if type(callee) is Native and callee.name in _PATCHES and type(target := given.get(0, "target")) is str:
        names = (target.rsplit(".", cut)[0] for cut in range(target.count(".") + 1))
        paths = (point.vm.codebase.resolve(name, point.scope.module.file.path) for name in names)
        if effect := effect_of_importing(point, filter(None, paths)):
            yield Effect(point, ast.Name(effect))


def _imported_by(point: ProgramPoint) -> Iterator[str]:
    """The repository's files that a statement imports, but for those that a mock stands in for."""
    node, vm, importer = point.node, point.vm, point.scope.module.file.path
    if not isinstance(node, ast.Import | ast.ImportFrom) or point.scope is point.scope.module.for_typing:
        return
    vm.heap.restore(point.version)
    replaced = [key[1] for key in vm.patched.vars if type(key) is tuple and key[0] == "sys.modules"]
    mocked = {
        vm.codebase.resolve(each, importer)
        for each in replaced
        if type(each) is str and vm.patched.vars["sys.modules", each] is not MISSING
    }
    yield from (each for each in files_named_by(vm.codebase, node, importer) if each not in mocked)


def effect_of_importing(point: ProgramPoint, paths: Iterable[str]) -> str:
    """An effect of loading these files, the packages that hold them, or what they import. Or nothing.

    A module is loaded once in a run, so one that the suite loads anyway adds none.
    """
    vm, wanted = point.vm, list(paths)
    if not _first_effect(point, wanted, set()):
        return ""
    if vm.destination not in vm.suite_loads:
        vm.suite_loads[vm.destination] = loaded_by_the_suite(vm.codebase, vm.destination)
    return _first_effect(point, wanted, vm.suite_loads[vm.destination])


def _first_effect(point: ProgramPoint, paths: list[str], loaded: set[str]) -> str:
    vm, queue, seen = point.vm, list(paths), set(loaded)
    for path in queue:
        if path in vm.codebase and path not in seen:
            seen.add(path)
            if path not in vm.top_levels:
                vm.top_levels[path] = _top_level(replace(point, version=ROOT), path)
            effect, imports = vm.top_levels[path]
            if effect:
                return effect
            queue += [*imports, *packages_above(path)]
    return ""


def _top_level(start: ProgramPoint, path: str) -> TopLevel:
    vm, place = start.vm, f"the top level of {path}"
    module = Module(vm.codebase.file(path))
    points = start.explore(partial(statements.run_forgivingly, vm, module.file.parsed.tree.body, module))
    if points is None:
        return TopLevel(place, ())
    imports = [found for each in points for found in _imported_by(each)]
    first = next(iter(Effects(points, lambda _: True, judges_imports=False)), None)
    return TopLevel(f"{first.name} at {place}" if first else "", imports)
