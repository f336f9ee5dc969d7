"""Models of pytest's public API and of its built-in fixtures."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.evals.formats.pytest.capture import capture_fixture
from evalgap.index.source import WORD, Definition, FunctionKey, SourceFile, kept_with_file, last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import (
    assertions,
    calls,
    containers,
    expressions,
    handlers,
    modules,
    objects,
    stores,
)
from evalgap.interpreter.execution.expectations import raises_anyway
from evalgap.interpreter.idle import CHECKS, Asserted
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine, Note, PathEnded
from evalgap.interpreter.stdlib import temporary
from evalgap.interpreter.stdlib.builtins import anything
from evalgap.interpreter.stdlib.environment import ENVIRON
from evalgap.interpreter.stdlib.files import new_path
from evalgap.interpreter.stdlib.imports import import_module
from evalgap.interpreter.stdlib.patches import reversibly, split_target, start_for, stop_all, undo
from evalgap.interpreter.stdlib.processes import SCRIPT_RUNNER
from evalgap.interpreter.values import MISSING, UNKNOWN, Text, Value, hidden, text
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Module,
    Native,
    Partial,
    Scope,
    is_a,
    unwrapped,
)
from evalgap.interpreter.visits import SPECULATING, Check, Visit
from evalgap.reachability.symbols import names_using

LIBRARY: Final = Library()
MARK: Final = LibraryClass("Mark")
MARKS: Final = hidden("marks")
FIXTURE: Final = hidden("fixture")
FIXTURES: Final = hidden("fixtures")
"""In a module or class, its fixtures that are not simply found by their function's name."""
OPT_IN: Final = hidden("opt-in")
"""On a mark that skips a test unless a flag or a key is given."""
OPT_IN_SKIPS: Final = Note(list[FunctionKey])
"""The functions that may skip the running case for that reason."""
CLEANUPS: Final = Note(list[Partial])
"""What the running case has asked to have called at its end."""
_SWITCHES: Final = frozenset(["environ", "getenv", "getoption", "option"])
_SECRET: Final = re.compile(r"(?i)api.?key|_key\b|credential")
PARAM: Final = LIBRARY.define("pytest:param")
MONKEYPATCH: Final = LIBRARY.define("pytest:MonkeyPatch")
LAZY_FIXTURE: Final = LIBRARY.define(
    "pytest_lazy_fixtures:lf", "pytest_lazyfixture:lazy_fixture", "pytest:lazy_fixture"
)
_MARK_MAKER: Final = LibraryClass("MarkGenerator")
_MOCKER: Final = LibraryClass("MockerFixture")
_RAISED: Final = LibraryClass("ExceptionInfo")
_IS_PATCH: Final = hidden("patch")
LIBRARY.constant(Instance(_MARK_MAKER), "pytest:mark")
LIBRARY.function("pytest:importorskip", lifts=True)(import_module)
LIBRARY.function("pytest:approx")(anything)


@dataclass(frozen=True, slots=True)
class Fixture:
    name: str
    function: Function
    autouse: bool
    params: Value


@LIBRARY.function("pytest:fixture", "pytest_asyncio:fixture")
def _fixture(vm: Machine, call: Call) -> Value:
    def mark(vm: Machine, inner: Call) -> Value:
        function, written = inner.get(0), unwrapped(inner.get(0))
        if type(function) is Function and written and vm.scope:
            name = call.get(None, "name", default=written.definition.node.name)
            fixture = Fixture(name, function, call.get(None, "autouse") is True, call.get(None, "params"))
            vm.heap.write(function, FIXTURE, fixture)
            if fixture.autouse or "name" in call.kwargs:
                vm.heap.write(vm.scope, FIXTURES, (*vm.scope.vars.get(FIXTURES, ()), fixture))
        return function

    return mark(vm, call) if call.args else Native(mark)


def new_mark(vm: Machine, name: str, call: Call | None = None) -> Instance:
    node: ast.AST | None = vm.node
    if name == "skip" and vm.scope and (guard := _guard_of_mark(vm.statement, vm.scope)):
        name, node = "skipif", guard.test
        call = Call([expressions.evaluate(vm, guard.test, vm.scope)], {})
    mark = vm.new_instance(MARK, name=name, given=call or Call([], {}))
    if name == "skipif" and call and vm.scope and node and is_opt_in(vm.scope.module.file, node):
        vm.heap.write(mark, OPT_IN, True)
    return mark


def _guard_of_mark(statement: ast.stmt | None, scope: Scope) -> ast.If | None:
    """The `if` under which a module marks all its tests."""
    is_marking = scope is scope.module and isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr)
    guard = _guard_of(statement, scope.module.file.parsed.tree) if is_marking else None
    return guard if isinstance(guard, ast.If) else None


def is_opt_in(file: SourceFile, node: ast.AST) -> bool:
    """Whether code that skips a test depends on a flag, a key or another environment variable."""
    text = ast.unparse(node)
    return bool(_SECRET.search(text)) or not names_using(file, _SWITCHES).isdisjoint(WORD.findall(text))


_MARK_MAKER.method("__getattr__")(lambda vm, call: new_mark(vm, call.args[0]))


@MARK.method("__call__")
def apply_mark(vm: Machine, call: Call) -> Value:
    target = call.get(0)
    if len(call.args) == 1 and not call.kwargs and type(target) in (Function, Class):
        vm.heap.write(target, MARKS, (*target.vars.get(MARKS, ()), call.this))
        return target
    # A `skip` that has taken on a condition is only being given its reason.
    has_condition = call.this.vars["name"] == "skipif" and call.this.vars["given"].args
    return call.this if has_condition else new_mark(vm, call.this.vars["name"], call)


@LIBRARY.function("pytest:skip", "pytest:xfail")
def skip(vm: Machine, call: Call) -> Value:
    if vm.scope and vm.scope is vm.scope.module and vm.statement in vm.scope.module.file.parsed.tree.body:
        vm.heap.write(vm.scope, "__test__", False)
        return None
    definition = vm.scope.definition if vm.scope else None
    if definition and is_opt_in(definition.file, _guard_of(vm.statement, definition.node)):
        vm.note(OPT_IN_SKIPS).append(definition.key)
    vm.jump(JumpKind.SKIP, None, None)


@kept_with_file
def skips_itself_unless_asked(file: SourceFile) -> bool:
    if "allow_module_level" not in file.text:
        return False
    guards = (each for each in file.parsed.tree.body if isinstance(each, ast.If))
    return any("allow_module_level" in file.words_of(each) and is_opt_in(file, each) for each in guards)


def _guard_of(statement: ast.stmt | None, holder: ast.AST) -> ast.AST:
    """The condition under which a statement runs, with the statement."""
    guards = (each for each in ast.walk(holder) if isinstance(each, ast.If) and statement in each.body)
    return next(guards, statement or ast.Pass())


@LIBRARY.function("pytest:fail")
def fail(vm: Machine, call: Call) -> Value:
    raise PathEnded


def add_cleanup(vm: Machine, call: Call) -> Value:
    vm.note(CLEANUPS).append(Partial(call.get(0), tuple(call.args[1:]), call.kwargs))
    return None


def expect_report(vm: Machine, methods: Collection[str]) -> Manager:
    """A context manager that requires a log record or a warning, as a call of one of these methods makes."""

    def around(block: Callable[[Value], None]) -> None:
        first = len(vm.visits)
        block(UNKNOWN)
        assertions.verify(vm, UNKNOWN, Check.LOOSE)
        for visit in vm.visits[first:]:
            for exit in visit.exits:
                if exit.site >= 0 and _comes_after_call(visit.definition, exit.site, methods):
                    exit.check, exit.fit = max(exit.check, vm.check_limit), exit.fit + 1

    return Manager(around)


def _comes_after_call(definition: Definition, site: int, methods: Collection[str]) -> bool:
    """Whether only the way to this statement makes the call, just before it."""
    statement, previous = definition.statements[site], definition.statements[max(site - 1, 0)]
    is_call = isinstance(previous, ast.Expr) and last_name(previous.value) in methods
    return is_call and previous.col_offset == statement.col_offset


def expect_warning(position: int, vm: Machine, call: Call) -> Value:
    """A context manager, or with a function at this position, that around a call of it."""
    manager = expect_report(vm, ["warn"])
    if not (inline := call.args[position:]):
        return manager
    manager.around(lambda _: calls.call(vm, inline[0], inline[1:], call.kwargs))
    return UNKNOWN


LIBRARY.function("pytest:warns")(partial(expect_warning, 1))
LIBRARY.function("pytest:deprecated_call")(partial(expect_warning, 0))


@LIBRARY.function("pytest:raises")
def _raises(vm: Machine, call: Call) -> Value:
    return expect_exception(
        vm, call.get(0, "expected_exception"), call.get(None, "match"), call.args[1:], call
    )


def expect_exception(vm: Machine, wanted: Value, pattern: Value, inline: list[Value], call: Call) -> Value:
    """A context manager that requires an exception, or with `inline`, that around a call."""

    limit = Check.WEAK if pattern is None and raises_anyway(vm.statement) else Check.STRONG

    def around(block: Callable[[Value], None]) -> None:
        info = vm.new_instance(_RAISED)
        vm.note(CHECKS).append(Asserted(Check.STRONG, vm.check_limit))
        first_jump, first_visit, risks = len(vm.jumps), len(vm.visits), vm.risks
        vm.expecting += 1
        try:
            completed = vm.attempt(lambda: block(info))
        finally:
            vm.expecting -= 1
        caught, _ = handlers.sort_out(vm, vm.take(first_jump, JumpKind.RAISE), wanted)
        ends, avoidable = [], set[Visit]()
        for jump in caught:
            vm.heap.restore(jump.version)
            is_foreseen = type(vm.plain(jump.value)) is Instance and not vm.log.vars.get(SPECULATING)
            if pattern is None and is_foreseen:
                avoidable.update(each for each in vm.visits[first_visit:] if each not in vm.log.vars)
            with assertions.limited(vm, limit):
                ends += vm.attempt(partial(_accept, vm, info, jump.value, wanted, pattern))
        for visit in avoidable:
            # The same kind of exception comes by another way, so it does not show that this one was taken.
            visit.confirmed = False
        if not ends and completed and (vm.risks > risks or vm.lenient):
            # A library raised, at a point that cannot be told, so no visit is known to have returned.
            vm.heap.restore(completed[0][0])
            for visit in vm.visits[first_visit:]:
                vm.heap.write(vm.log, visit, frozenset())
                assertions.credit_effects(visit, Check.LOOSE)
            ends = [(vm.heap.now, None)]
        vm.meet(ends)

    if not inline:
        return Manager(around)
    keywords = {key: value for key, value in call.kwargs.items() if key != "match"}
    around(lambda _: calls.call(vm, inline[0], inline[1:], keywords))
    return UNKNOWN


def _accept(vm: Machine, info: Instance, error: Value, wanted: Value, pattern: Value) -> None:
    handlers.verify_raised(vm, error, wanted, is_exact=pattern is not None)
    if pattern is not None:
        assertions.verify(vm, vm.lift(text.matches, objects.to_text(vm, error), pattern), Check.STRONG)
    for name in ("value", "exception"):
        vm.heap.write(info, name, error)


@_RAISED.method("match")
def _match(vm: Machine, call: Call) -> Value:
    message = objects.to_text(vm, call.this.vars.get("value", UNKNOWN))
    assertions.verify(vm, vm.lift(text.matches, message, call.get(0)), Check.STRONG)
    return True


@MONKEYPATCH.method("setattr", "delattr")
def _set_attribute(vm: Machine, call: Call) -> Value:
    if isinstance(vm.plain(call.get(0)), str | Text):
        (target, name), value = split_target(vm, call.get(0)), call.get(1, "value", default=MISSING)
    else:
        target, name, value = (
            call.get(0),
            vm.plain(call.get(1, "name")),
            call.get(2, "value", default=MISSING),
        )
    if type(name) is str:
        reversibly(vm, call.this, lambda: stores.set_attribute(vm, target, name, value))


@MONKEYPATCH.method("setitem", "delitem")
def _set_item(vm: Machine, call: Call) -> Value:
    value = call.get(2, default=MISSING)
    reversibly(vm, call.this, lambda: containers.set_item(vm, call.get(0), call.get(1), value))


@MONKEYPATCH.method("setenv", "delenv")
def _set_variable(vm: Machine, call: Call) -> Value:
    value = call.get(1, "value", default=MISSING)
    _set_item(
        vm, Call([ENVIRON, call.get(0, "name"), MISSING if type(value) is bool else value], {}, call.this)
    )


MONKEYPATCH.method("undo")(undo)


@MONKEYPATCH.static("context")
def _patch_for_a_block(vm: Machine, call: Call) -> Value:
    patcher = vm.new_instance(MONKEYPATCH)
    leave = partial(undo, vm, Call([], {}, patcher))
    return Manager(lambda block: handlers.protect(vm, partial(block, patcher), leave))


@_MOCKER.method("__getattr__")
def _mocker_attribute(vm: Machine, call: Call) -> Value:
    """pytest-mock offers `unittest.mock`'s names, and starts each patch at once."""
    name, inside_patch = call.args[0], _IS_PATCH in call.this.vars
    if name == "stopall":
        return Native(lambda vm, inner: stop_all("mocker", vm, inner), is_harmless=True)
    if inside_patch and f"patch:{name}" in vm.library.names:
        return Native(
            lambda vm, inner: _started(vm, calls.invoke(vm, vm.library.names[f"patch:{name}"], inner))
        )
    return (
        vm.new_instance(_MOCKER, **{_IS_PATCH: True})
        if name == "patch"
        else vm.library.lookup(f"unittest.mock.{name}")
    )


@_MOCKER.method("__call__")
def _mocker_patch(vm: Machine, call: Call) -> Value:
    return _started(vm, calls.invoke(vm, vm.library.lookup("unittest.mock.patch"), call))


def _started(vm: Machine, patcher: Value) -> Value:
    return start_for("mocker", vm, Call([], {}, patcher)) if isinstance(patcher, Instance) else patcher


_UNMODELLED_FIXTURES: Final = "tmpdir tmp_path_factory caplog recwarn pytestconfig subtests snapshot"
BUILT_IN_FIXTURES: Final[dict[str, Callable[[Machine], Value]]] = {
    "monkeypatch": lambda vm: vm.new_instance(MONKEYPATCH),
    "mocker": lambda vm: vm.new_instance(_MOCKER),
    "script_runner": lambda vm: vm.new_instance(SCRIPT_RUNNER),
    **dict.fromkeys(("capsys", "capfd"), capture_fixture),
    "tmp_path": lambda vm: new_path(vm, temporary.new_folder(vm)),
    **dict.fromkeys(_UNMODELLED_FIXTURES.split(), lambda vm: UNKNOWN),
}


def is_skipped(vm: Machine, marks: list[Instance]) -> bool:
    """Whether the marks keep a test from ever failing a run. A condition that is not known does not."""
    for mark in marks:
        name, condition = mark.vars["name"], mark.vars["given"].get(0, "condition", default=True)
        holds = condition == "True" if type(condition) is str else logic.truth(vm, condition)
        if name == "skip" or (name in ("skipif", "xfail") and holds and not required_exception([mark])):
            return True
    return False


def required_exception(marks: list[Instance]) -> Value:
    """What a strict `xfail` requires its test to raise, if that is not just a failed assertion."""
    for given in (each.vars["given"] for each in marks if each.vars["name"] == "xfail"):
        wanted = given.get(None, "raises")
        is_failure = getattr(wanted, "name", "").endswith("AssertionError")
        if given.get(None, "strict") is True and not (given.args or is_failure) and wanted:
            return wanted
    return None


def marks_in(vm: Machine, value: Value) -> list[Instance]:
    found = [value] if is_a(value, MARK) else containers.items_of(vm, value or ())
    return [each for each in found if is_a(each, MARK)]


def own_value(vm: Machine, holder: Class | Module, name: str, default: Value = None) -> Value:
    """What a class or a module gives for a name that pytest looks for."""
    value = (
        modules.module_name(vm, holder, name) if type(holder) is Module else holder.vars.get(name, MISSING)
    )
    return default if value is MISSING else value
