"""What pytest has around one test: the plug-ins, hooks and fixtures that it sees, and its set-up."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Final

from evalgap.entry_points.web import django
from evalgap.evals.formats.pytest.api import (
    BUILT_IN_FIXTURES,
    CLEANUPS,
    FIXTURE,
    FIXTURES,
    LAZY_FIXTURE,
    OPT_IN,
    Fixture,
    is_opt_in,
    own_value,
    skips_itself_unless_asked,
)
from evalgap.evals.formats.pytest.collection import Item
from evalgap.evals.formats.pytest.discovery import conftests_above, fixture_files_near, settings_for
from evalgap.evals.formats.pytest.hooks import generated_parameters, ignored_by_hooks, modify_item
from evalgap.evals.formats.pytest.parameters import Row, table_of
from evalgap.evals.formats.pytest.request import REQUEST, SESSION
from evalgap.evals.formats.pytest.selection import LeftOut, left_out_by_expression, left_out_by_path
from evalgap.evals.formats.pytest.settings import from_root, is_within
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution import assertions, calls, containers, modules, objects, suspension
from evalgap.interpreter.execution.preludes import prelude_for
from evalgap.interpreter.machine import JumpKind, Machine, PathEnded
from evalgap.interpreter.stdlib.patches import PATCHINGS, start
from evalgap.interpreter.values import MISSING, UNKNOWN, Seq, Unknown, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LocalModule,
    Module,
    Native,
    class_attribute,
    is_a,
    own_lineage,
    unwrapped,
)
from evalgap.interpreter.visits import Check
from evalgap.model import OnRequest

MODULE_SET_UP: Final = ("setup_module", "setUpModule", "setup_function")
_SET_UP: Final = ("setUpClass", "setup_class", "setUp", "asyncSetUp", "setup_method")
_TEAR_DOWN: Final = ("asyncTearDown", "tearDown", "teardown_method", "tearDownClass", "teardown_class")
MODULE_TEAR_DOWN: Final = ("teardown_function", "tearDownModule", "teardown_module")
_AFTER_YIELD: Final = hidden("after yield")


class Session:
    """One test's view of the run."""

    def __init__(self, vm: Machine, module: Module, item: Item) -> None:
        self.vm = vm
        self.item = item
        vm.dependencies.add(Dependency(ReadKind.NAME, "conftest"))
        conftests = conftests_above(vm.codebase, module.file.path)
        self.modules = [module, *(vm.modules.load(vm, path) for path in conftests)]
        self._load_plugins(settings_for(vm.codebase, module.file.path).plugins, module)
        for each in self.modules:
            named = own_value(vm, each, "pytest_plugins", ())
            self._load_plugins([named] if type(named) is str else containers.items_of(vm, named), each)
        classes = [base for cls in reversed(item.classes) for base in own_lineage(cls)]
        self.holders: list[Class | Module] = [*classes, *self.modules]
        self.values: dict[Fixture | str, Value] = {}
        """Of the fixtures that are set up. pytest's own are under their names."""
        self.row: Row = {}
        self.this: Value = None

    def _load_plugins(self, names: Sequence[Value], asking: Module) -> None:
        vm, file = self.vm, asking.file
        found = (modules.find_module(vm, name, file.path) for name in names if type(name) is str)
        paths = [each.path for each in found if type(each) is LocalModule and each.path in vm.codebase]
        for path in paths:
            if (plugin := vm.modules.load(vm, path)) not in self.modules:
                self.modules.append(plugin)

    def _hooks(self, *names: str) -> list[Function]:
        found = (unwrapped(own_value(self.vm, each, name)) for name in names for each in self.modules[1:])
        return [each for each in found if each]

    def left_out(self, marks: list[Instance]) -> LeftOut | None:
        """Why a plain run of pytest would not run the test. A reason that switches it off comes first."""
        vm, item, file = self.vm, self.item, self.modules[0].file
        settings, hooks = (
            settings_for(vm.codebase, file.path),
            self._hooks("pytest_collection_modifyitems", "pytest_runtest_setup"),
        )
        marks, by_hooks = modify_item(vm, hooks, file.path, item.node_id(file.path, settings.folder), marks)
        ignored, maybe_ignored = self._ignored()
        needs_condition = (
            any(OPT_IN in each.vars for each in marks)
            or skips_itself_unless_asked(file)
            or any(is_within(file.path, glob) for glob in maybe_ignored)
        )
        reasons = [
            by_hooks,
            ignored_by_hooks(vm, self._hooks("pytest_ignore_collect"), file.path),
            left_out_by_path(settings, file.path, item, ignored),
            left_out_by_expression(settings, file.path, item, [each.vars["name"] for each in marks]),
            LeftOut(OnRequest.CONDITION) if needs_condition else None,
        ]
        return min(filter(None, reasons), key=lambda each: (bool(each.on_request), each.doubt), default=None)

    def _ignored(self) -> tuple[list[str], list[str]]:
        """The globs that a `conftest.py` always leaves out, and those that it does unless asked."""
        always, unless_asked = [], []
        for module in self.modules[1:]:
            for name in ("collect_ignore", "collect_ignore_glob"):
                for entry in containers.items_of(self.vm, own_value(self.vm, module, name, ())):
                    for pattern in self.vm.choices(present(entry)):
                        if type(pattern) is not str:
                            continue
                        glob = from_root(posixpath.dirname(module.file.path), pattern)
                        if type(entry) is str:
                            always.append(glob)
                        elif is_opt_in(module.file, ast.Name(name)):
                            unless_asked.append(glob)
        return always, unless_asked

    def _generated_tables(self, fixtures: list[str]) -> list[list[Row]]:
        """Calls on different paths through a hook may fill the same parameters. Any of their rows may run."""
        own = (unwrapped(own_value(self.vm, each, "pytest_generate_tests")) for each in self.holders)
        hooks = [each for each in own if each]
        tables: dict[frozenset[str], list[Row]] = {}
        for call in generated_parameters(self.vm, hooks, self.item, fixtures):
            for row in table_of(self.vm, call) if type(call.get(0, "argnames")) in (str, tuple, Seq) else ():
                tables.setdefault(frozenset(row), []).append(row)
        return list(tables.values())

    def _find(self, name: str) -> Iterator[Fixture]:
        """The fixtures of this name, nearest first."""
        for holder in self.holders:
            yield from _fixtures_in(self.vm, holder, name)
        if name != "request" and name not in BUILT_IN_FIXTURES:
            yield from self._find_in_any_plugin(name)

    def _find_in_any_plugin(self, name: str) -> Iterator[Fixture]:
        """The test is taken to pass, so something supplies what it asks for."""
        vm = self.vm
        for path in fixture_files_near(vm.codebase, self.modules[0].file.path):
            vm.dependencies.add(Dependency(ReadKind.GLOBAL, path, name))
            vm.dependencies.add(Dependency(ReadKind.OUTLINE, path))
            if name in vm.codebase.file(path).words:
                yield from _fixtures_in(vm, vm.modules.load(vm, path), name)

    def fixture_tables(self, names: list[str]) -> list[list[Row]]:
        tables, wanted = [], [*self._autouse(), *names]
        for name in wanted:
            if fixture := next(self._find(name), None):
                self.vm.dependencies.add(fixture.function.definition.dependency)
                wanted += [each for each in _requested(fixture.function) if each not in wanted]
                if fixture.params is not None:
                    tables.append(table_of(self.vm, Call([name, fixture.params, True], {})))
        return tables + self._generated_tables(wanted)

    def _autouse(self) -> list[str]:
        return [
            each.name
            for holder in reversed(self.holders)
            for each in holder.vars.get(FIXTURES, ())
            if each.autouse
        ]

    def run(self, test: Value, patches: list[Instance], used: list[str], row: Row) -> None:
        vm = self.vm
        self.values, self.row = {}, row
        vm.scope, vm.node = self.modules[0], self.item.function.definition.node
        self.this = vm.new_instance(self.item.classes[-1]) if self.item.classes else None
        hooks = [own_value(vm, self.modules[0], name) for name in MODULE_SET_UP]
        if not any(map(unwrapped, hooks)):
            self._take_shared_fixtures()
        vm.note(SESSION).append(self)
        for hook in filter(unwrapped, hooks):
            self._survive(partial(self._call_hook, hook))
        for name in (*self._autouse(), *used):
            self.value(name)
        for name in _SET_UP if self.this else ():
            if class_attribute(self.this.cls, name) is not MISSING:
                self._survive(partial(self._call_hook, objects.get_attribute(vm, self.this, name)))
        calls.finish(vm, calls.invoke(vm, test, self._arguments(test, patches, None)))
        for cleanup in reversed(vm.note(CLEANUPS)):
            self._survive(partial(self._call_hook, cleanup))
        self._tear_down()

    def _tear_down(self) -> None:
        vm, this = self.vm, self.this
        fixtures = [each.function for each in reversed(self.values) if type(each) is Fixture]
        own = [name for name in _TEAR_DOWN if this and class_attribute(this.cls, name) is not MISSING]
        methods = [objects.get_attribute(vm, this, name) for name in own]
        functions = [own_value(vm, self.modules[0], name) for name in MODULE_TEAR_DOWN]
        hooks = [*methods, *filter(unwrapped, functions)]
        rests = (rest for each in fixtures for rest in vm.choices(each.vars.get(_AFTER_YIELD)))
        for step in (*hooks, *(each for each in rests if type(each) is Native)):
            self._follow_for_units(step)
        texts = [each.definition.text.partition("yield")[2] for each in fixtures]
        for hook in filter(None, map(unwrapped, methods)):
            vm.dependencies.add(hook.definition.dependency)
            texts.append(hook.definition.text)
        if any("assert" in text for text in texts):
            assertions.verify(vm, UNKNOWN, Check.LOOSE)

    def _follow_for_units(self, teardown: Value) -> None:
        """It may run once after many tests, so it says nothing of this one but which units it runs."""
        vm = self.vm
        before, jumps, dead_ends = vm.heap.now, len(vm.jumps), len(vm.dead_ends)
        seen = len(vm.visits) + len(vm.runs)
        with assertions.limited(vm, Check.NONE):
            ends = vm.attempt(partial(self._call_hook, teardown))
        ends = ends or [(jump.version, None) for jump in vm.jumps[jumps:]] or [(vm.heap.now, None)]
        del vm.jumps[jumps:], vm.dead_ends[dead_ends:]
        vm.meet(ends if len(vm.visits) + len(vm.runs) > seen else [(before, None)])

    def _take_shared_fixtures(self) -> None:
        """Those that a `conftest.py` or plug-in gives every test, unless this one has its own say in them."""
        vm, shared = self.vm, self.modules[1:]
        prelude = prelude_for(vm, tuple(shared), partial(_SharedSession.set_up, self))
        if not (prelude and prelude.result and prelude.fits(vm, self.modules[0])):
            return
        names = [each if isinstance(each, str) else each.name for each in prelude.result]
        own = self.holders[: -len(shared)]
        is_given = any(name in self.row or f"{name}[]" in self.row for name in names)
        if not (is_given or any(any(_fixtures_in(vm, each, name)) for each in own for name in names)):
            prelude.replay(vm)
            self.values = dict(prelude.result)

    def _call_hook(self, hook: Value) -> None:
        calls.finish(self.vm, calls.call(self.vm, hook, []))

    def _arguments(self, function: Value, patches: Sequence[Instance], asking: Fixture | None) -> Call:
        written = unwrapped(function)
        assert written
        call = Call(
            [self.this] if self.this and written.definition.positional[:1] in (["self"], ["cls"]) else [],
            {},
        )
        names = _requested(written)[sum(each.vars["passes_mock"] for each in patches) :]
        call.kwargs = {name: self.value(name, asking) for name in names}
        self.vm.scope = written.closure
        for patch in patches:
            mock = start(self.vm, Call([], {}, patch))
            call.args += [mock] * patch.vars["passes_mock"]
        return call

    def value(self, name: str, asking: Fixture | None = None) -> Value:
        if name in self.row:
            given = self.row[name]
            other = given.vars.get("args", ())[:1] if is_a(given, LAZY_FIXTURE) else ()
            return (
                self.value(other[0])
                if other and type(other[0]) is str and other[0] not in self.row
                else given
            )
        if name == "request":
            param = self.row.get(f"{asking.name}[]", UNKNOWN) if asking else UNKNOWN
            return self.vm.new_instance(REQUEST, param=param)
        fixture = next((each for each in self._find(name) if each is not asking), None)
        if fixture is None and name in BUILT_IN_FIXTURES:
            if name not in self.values:
                self.values[name] = BUILT_IN_FIXTURES[name](self.vm)
            return self.values[name]
        if fixture is None:
            return self._of_plugin(name)
        if fixture not in self.values:
            self.values[fixture] = Unknown(lost=True)
            self.values[fixture] = self._survive(partial(self._set_up, fixture))
        return self.values[fixture]

    def instance(self) -> Value:
        """Of the test's class."""
        return self.this

    def _of_plugin(self, name: str) -> Value:
        """pytest-flask makes its client from the `app` fixture, and pytest-django from the site."""
        if name == "client" and next(self._find("app"), None):
            return calls.call_method(self.vm, self.value("app"), "test_client")
        self.vm.dependencies.add(Dependency(ReadKind.NAME, django.ROUTES))
        is_for_site = name in django.CLIENT_NAMES and self.vm.codebase.scripts_called(django.ROUTES)
        return django.site_client(self.vm) if is_for_site else Unknown(lost=True)

    def _set_up(self, fixture: Fixture) -> Value:
        vm, function = self.vm, fixture.function
        call = self._arguments(function, function.vars.get(PATCHINGS, ()), fixture)
        if not function.definition.is_generator:
            return calls.finish(vm, calls.invoke(vm, function, call))
        return suspension.up_to_yield(vm, function, call, partial(vm.heap.write, function, _AFTER_YIELD))

    def _survive(self, action: Callable[[], Value]) -> Value:
        vm = self.vm
        before, start_at = vm.heap.now, len(vm.jumps)
        if ends := vm.attempt(action):
            return ends[0][1]
        if any(jump.kind is JumpKind.SKIP for jump in vm.jumps[start_at:]):
            raise PathEnded
        vm.heap.restore(before)
        vm.dead_ends.append(self.item.function.definition.node)
        return Unknown(lost=True)


class _SharedSession(Session):
    """What all the tests under the same `conftest.py` files have in common."""

    def __init__(self, vm: Machine, first: Session) -> None:
        self.vm, self.item, self.modules = vm, first.item, first.modules
        self.holders = list(first.modules[1:])
        self.values, self.row, self.this = {}, {}, None
        self.is_common = True

    @staticmethod
    def set_up(first: Session, vm: Machine) -> dict[Fixture | str, Value] | None:
        session = _SharedSession(vm, first)
        for module in session.modules[1:]:
            vm.modules.load(vm, module.file.path)
        vm.note(SESSION).append(session)
        for name in session._autouse():
            session.value(name)
        return session.values if session.is_common else None

    def _set_up(self, fixture: Fixture) -> Value:
        self.vm.node = fixture.function.definition.node
        return super()._set_up(fixture)

    def instance(self) -> Value:
        self.is_common = False

    def _find_in_any_plugin(self, name: str) -> Iterator[Fixture]:
        """Which those are depends on where the test is."""
        self.is_common = False
        yield from ()


def _fixtures_in(vm: Machine, holder: Class | Module, name: str) -> Iterator[Fixture]:
    yield from (each for each in holder.vars.get(FIXTURES, ()) if each.name == name)
    if type(value := own_value(vm, holder, name)) is Function and FIXTURE in value.vars:
        yield value.vars[FIXTURE]


def _requested(function: Function) -> list[str]:
    definition = (unwrapped(function) or function).definition
    return [
        each.arg
        for each in definition.parameters
        if each.arg not in ("self", "cls") and each.arg not in definition.defaults
    ]
