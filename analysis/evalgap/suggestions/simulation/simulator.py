"""The simulator: interprets a test that is in no file yet, and records each point that it passes."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from evalgap.behaviors.units import UnitEntry
from evalgap.evals.formats.pytest.collection import Item
from evalgap.evals.formats.pytest.runner import run_test
from evalgap.evals.running.focus import FocusInputs
from evalgap.evals.running.setup import whole_library
from evalgap.evals.trace import Trace
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.source import Definition
from evalgap.interpreter.execution import expressions, modules, statements
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.heap import Version
from evalgap.interpreter.library import Library
from evalgap.interpreter.limits import OutOfSteps
from evalgap.interpreter.machine import Focus, Machine
from evalgap.interpreter.values import MISSING, Value, same
from evalgap.interpreter.values.entities import Call, Class, Function, LazyImport, LocalModule, Module, Scope
from evalgap.suggestions.draft import Destination
from evalgap.suggestions.example_texts import ExampleTexts
from evalgap.suggestions.names import function_prefix
from evalgap.suggestions.nodes import Origin, dotted, origin_of, rewritten, unused
from evalgap.suggestions.simulation import library_models

Linked = tuple[list[ast.stmt], list[ast.Import | ast.ImportFrom]]


class TopLevel(NamedTuple):
    """What importing one file does."""

    effect: str
    """A call that is not known to be harmless, with its place. Empty if there is none."""
    imports: Sequence[str]


TopLevels = dict[str, TopLevel]


@cache
def _drafting_library() -> Library:
    return Library.combined([whole_library(), library_models.LIBRARY])


@dataclass(frozen=True, slots=True, eq=False)
class ProgramPoint:
    """A point in a run, at which expressions can still be evaluated."""

    vm: Recorder
    scope: Scope
    node: ast.stmt | ast.expr
    version: Version
    order: int
    caller: ProgramPoint | None
    calls: list[tuple[Value, Call]] = field(default_factory=list)
    """Made here, by the code or by the model of a library that it calls."""

    @property
    def definition(self) -> Definition | None:
        return self.scope.definition

    def frames(self) -> Iterator[ProgramPoint]:
        """This point, then the call that led to it, and so on outwards."""
        frame: ProgramPoint | None = self
        while frame:
            yield frame
            frame = frame.caller

    @property
    def is_dropped(self) -> bool:
        """Whether it is a call whose result goes unused."""
        unused = (each.value for each in getattr(self.definition, "statements", ()) if type(each) is ast.Expr)
        return any(self.node in (each, getattr(each, "value", None)) for each in unused)

    @property
    def has_entered_code(self) -> bool:
        return any(each.caller is self for each in self.vm.points[self.order + 1 : self.order + 2])

    def explore(self, action: Callable[[], Value]) -> list[ProgramPoint] | None:
        """The points of something that may happen here. None if it cannot be followed to its end."""
        return self.vm.explore(self, action)

    def value(self, node: ast.expr, scope: Scope | None = None) -> Value:
        """`MISSING` if evaluating it raises."""
        return self.work_out(lambda: self.vm.plain(expressions.evaluate(self.vm, node, scope or self.scope)))

    def work_out(self, action: Callable[[], Value]) -> Value:
        vm = self.vm
        vm.heap.restore(self.version)
        vm.scope, vm.steps, vm.lenient = self.scope, 0, False
        try:
            ends = vm.attempt(action)
        except (OutOfSteps, RecursionError):
            return MISSING
        return ends[0][1] if ends else MISSING


class _SeenEnough(BaseException):
    """Ends a run. No handler in the interpreter catches it."""


class Recorder(Machine):
    """A machine that notes each statement and call, and never supposes that a library raises."""

    def __init__(
        self, modules: Modules, focus: Focus, top_levels: TopLevels, suite_loads: dict[str, set[str]]
    ) -> None:
        self.points: list[ProgramPoint] = []
        self.is_recording = False
        self.is_last: Callable[[ProgramPoint], bool] | None = None
        self._callers: dict[Scope, ProgramPoint | None] = {}
        self._latest: dict[tuple[Scope, ast.AST], ProgramPoint] = {}
        self._current: ProgramPoint | None = None
        self.top_levels = top_levels
        self.destination = ""
        """The file of the test that is followed."""
        self.suite_loads = suite_loads
        """By destination, the files that the project's own suite loads."""
        super().__init__(modules, focus)
        self.on_call = self._note_call

    def explore(self, start: ProgramPoint, action: Callable[[], Value]) -> list[ProgramPoint] | None:
        first, doubts = len(self.points), len(self.doubts)
        self.heap.restore(start.version)
        self.scope, self.steps, self.lenient = start.scope, 0, False
        self.node = None
        self._current = replace(start, order=first, calls=[])
        self.points.append(self._current)
        self.is_recording, self.is_last = True, None
        try:
            self.attempt(action)
        except (OutOfSteps, RecursionError):
            return None
        finally:
            self.is_recording = False
        return None if any(each.is_limit for each in self.doubts[doubts:]) else self.points[first + 1 :]

    def _note_call(self, callee: Value, call: Call) -> None:
        if self.is_recording and self._current and not self.lenient:
            self._current.calls.append((callee, call))

    @property
    def risks(self) -> int:
        return 0

    @risks.setter
    def risks(self, _: int) -> None:
        pass

    @property
    def node(self) -> ast.stmt | ast.expr | None:
        return self._node

    @node.setter
    def node(self, node: ast.stmt | ast.expr | None) -> None:
        self._node = node
        if self.is_recording and node and self.scope and not self.lenient:
            self._note(self.scope, node)

    def _note(self, scope: Scope, node: ast.stmt | ast.expr) -> None:
        caller = self._callers.setdefault(scope, self._current)
        earlier = self._latest.get((scope, node))
        # Coming back from a call is no new point.
        inner = self._current
        while inner and inner.caller is not earlier:
            inner = inner.caller
        if not (earlier and inner):
            earlier = ProgramPoint(self, scope, node, self.heap.now, len(self.points), caller)
            self._latest[scope, node] = earlier
            self.points.append(earlier)
            if self.is_last and self.is_last(earlier):
                raise _SeenEnough
        self._current = earlier


class Simulator:
    """It has modules and a heap of its own, so the workspace's stay as they are."""

    def __init__(self, codebase: Codebase) -> None:
        self.codebase = codebase
        self._modules = Modules(codebase, _drafting_library())
        self._top_levels: TopLevels = {}
        self._suite_loads: dict[str, set[str]] = {}
        self.module_name = cache(self._module_name)
        self.texts = ExampleTexts(codebase)
        self.steps = 0
        """Of all the tests that it has followed."""

    @contextmanager
    def machine(self, *entries: UnitEntry) -> Iterator[Recorder]:
        with self._modules.run():
            yield Recorder(self._modules, _focus(entries), self._top_levels, self._suite_loads)

    def follow(
        self,
        vm: Recorder,
        destination: Destination,
        test: ast.stmt,
        until: Callable[[Definition, ProgramPoint], bool] | None = None,
    ) -> Definition:
        """Records a run of the test, whole or `until` a point. Returns the test as the machine read it."""
        module, item = self._item(vm, destination, test)
        vm.destination = destination.path
        vm.is_recording, vm.is_last = True, until and partial(until, item.function.definition)
        was_stopped = False
        try:
            run_test(vm, module, item)
        except _SeenEnough:
            was_stopped = True
        finally:
            vm.is_recording = False
        self.steps += vm.steps
        if was_stopped:
            vm.restart(vm.heap.now)
        return item.function.definition

    def trace(self, entry: UnitEntry, destination: Destination, test: ast.stmt) -> Trace:
        """What a scan would see the test do."""
        with self._modules.run(_focus([entry])) as vm:
            vm.library = whole_library()
            return run_test(vm, *self._item(vm, destination, test))

    def follow_in(self, vm: Recorder, path: str, text: str, name: str) -> Definition:
        """`follow`, for a test in a file that would have this text."""
        module, item = self._item_in(vm, path, text, name)
        vm.is_recording, vm.destination = True, path
        try:
            run_test(vm, module, item)
        finally:
            vm.is_recording = False
        return item.function.definition

    def trace_in(self, entries: Sequence[UnitEntry], path: str, text: str, name: str) -> Trace:
        with self._modules.run(_focus(entries)) as vm:
            vm.library = whole_library()
            return run_test(vm, *self._item_in(vm, path, text, name))

    def _item_in(self, vm: Machine, path: str, text: str, name: str) -> tuple[Module, Item]:
        """Its other tests are left out."""
        module = Module(file := self.codebase.new_file(path, text))
        shared = [each for each in file.parsed.tree.body if not getattr(each, "name", "").startswith("test")]
        statements.run_forgivingly(vm, shared, module)
        definition = next(each for each in reversed(file.outermost) if each.node.name == name)
        return module, Item(name, Function(definition, module), ())

    def _item(self, vm: Machine, destination: Destination, test: ast.stmt) -> tuple[Module, Item]:
        (test,), imports = self._linked(vm, destination.path, [test])
        file = self.codebase.new_file(destination.path, ast.unparse(ast.Module([*imports, test], [])))
        module = Module(file)
        if destination.path in self.codebase:
            existing = self._modules.load(vm, destination.path)
            module.vars.update(existing.vars)
            module.stars = existing.stars
        statements.run_forgivingly(vm, file.parsed.tree.body[:-1], module)
        classes: list[Class] = []
        for name in destination.classes:
            if type(found := (classes[-1] if classes else module).vars.get(name)) is Class:
                classes.append(found)
        function = Function(file.outermost[-1], module)
        function.defining_class = classes[-1] if classes else None
        name = f"{function_prefix(self.codebase, destination.path)}draft"
        return module, Item(name, function, tuple(classes))

    def linked(self, path: str, tests: list[ast.stmt]) -> Linked:
        """The tests as a file must spell them, and the imports that it lacks for that."""
        with self._modules.run(Focus()) as vm:
            return self._linked(vm, path, tests)

    def _linked(self, vm: Machine, path: str, tests: list[ast.stmt]) -> Linked:
        module = (
            self._modules.load(vm, path)
            if path in self.codebase
            else Module(self.codebase.new_file(path, ""))
        )
        spelled: dict[Origin, str] = {}
        imports: list[ast.Import | ast.ImportFrom] = []

        def spell(node: ast.AST) -> ast.AST | None:
            if (origin := origin_of(node)) is None:
                return None
            if origin not in spelled:
                name = origin.name or origin.module
                wanted = modules.follow(vm, LazyImport(origin.module, origin.name, path))
                bound = modules.module_name(vm, module, name) if name in module.vars else MISSING
                if origin.name and bound == LocalModule(self.codebase.resolve(origin.module, path) or ""):
                    name = f"{name}.{name}"  # The file has the module under its function's name.
                elif not (same(bound, wanted) or bound == wanted):
                    alias = unused(name, {*map(str, module.vars), *spelled.values()})
                    names = [ast.alias(name, None if alias == name else alias)]
                    imports.append(
                        ast.ImportFrom(origin.module, names, 0) if origin.name else ast.Import(names)
                    )
                    name = alias
                spelled[origin] = name
            first, *rest = spelled[origin].split(".")
            return dotted(ast.Name(first), *rest)

        return [rewritten(test, spell) for test in tests], imports

    def _module_name(self, path: str, importer: str) -> str:
        """The dotted name by which a test imports a file.

        The test's own spelling comes first: under another name it is another module, which no patch reaches.
        """
        stem = _stem(path)
        imports = self.codebase.file(importer).imports if importer in self.codebase else []
        spelled = {
            name for each in imports if not each.level for name in (each.module, f"{each.module}.{each.name}")
        }
        places = {
            _stem(found): name for name in sorted(spelled) if (found := self.codebase.resolve(name, importer))
        }
        if known := next((each for each in (stem, *folders_above(stem)) if each in places), None):
            return places[known] + stem.removeprefix(known).replace("/", ".")
        folders = folders_above(stem)
        for root in reversed(folders[1:]):
            # A folder with no `__init__.py` may be a package too, as the other tests show.
            name = stem.removeprefix(f"{root}/" if root else "").replace("/", ".")
            if not _is_import_root(top := name.partition(".")[0]) and self.texts.tests_import(top):
                return name
        packages = [
            each
            for each in folders[:-1]
            if posixpath.join(each, "__init__.py") in self.codebase and not _is_import_root(each)
        ]
        start = posixpath.dirname(packages[-1] if packages else stem)
        roots = [each for each in folders if _is_import_root(each) or importer.startswith(f"{each}/")]
        root = start if packages else next(iter(roots), "")
        return stem.removeprefix(f"{root}/" if root else "").replace("/", ".")


def _is_import_root(folder: str) -> bool:
    name = posixpath.basename(folder)
    return name == "src" or not name.isidentifier()


def _stem(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")


def _focus(entries: Sequence[UnitEntry]) -> Focus:
    return replace(FocusInputs.at(entries).focus, leads_there=lambda _: True)
