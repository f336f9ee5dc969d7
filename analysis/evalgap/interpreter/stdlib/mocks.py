"""Models of `unittest.mock`'s mock objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from evalgap.index.source import FunctionKey
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import assertions, calls, containers, handlers, mentions, objects, stores
from evalgap.interpreter.idle import CHECKS, Asserted
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    OWN_TYPE,
    UNKNOWN,
    Cases,
    Many,
    Seq,
    Unknown,
    Value,
    functions_in,
    hidden,
    is_hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import Call, Class, External, Instance, LibraryClass, Native
from evalgap.interpreter.visits import Check, Exit, Visit


def spellings(*names: str) -> list[str]:
    return [f"{package}:{name}" for name in names for package in ("unittest.mock", "mock")]


LIBRARY: Final = Library(is_harmless=True)
MOCK: Final = LIBRARY.define(*spellings("Mock", "MagicMock", "AsyncMock", "NonCallableMock"), is_closed=True)
PROPERTY_MOCK: Final = LIBRARY.define(*spellings("PropertyMock"), base=MOCK, is_closed=True)
LIBRARY.constant(UNKNOWN, *spellings("ANY", "DEFAULT"))

_RESULTS: Final[dict[str, Value]] = {"__iter__": (), "__aiter__": (), "__len__": 0, "__contains__": False}
_MAGIC: Final = {*_RESULTS, "__enter__", "__aenter__", "__exit__", "__aexit__", "__getitem__", "__truediv__"}
_GIVEN: Final = hidden("given")
_RECORDS: Final = ("call_", "await_", "mock_calls", "method_calls")


class Mock(Instance):
    __slots__ = ("children",)

    def __init__(self, cls: Value = MOCK) -> None:
        super().__init__(cls)
        self.children: dict[str, Mock] = {}
        """Made on first use and the same on every path, so they are no part of the heap's record."""

    def child(self, name: str) -> Mock:
        if name not in self.children:
            self.children[name] = child = Mock()
            child.owner = self.owner
            if name in _RESULTS:
                child.vars["return_value"] = _RESULTS[name]
        return self.children[name]

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return functions_in([self.vars.get("side_effect"), self.vars.get("wraps")], depth - 1)


@MOCK.static("__new__")
def new_mock(vm: Machine, call: Call) -> Value:
    mock = vm.heap.new(Mock(call.this or MOCK))
    spec = call.get(0, "spec", "spec_set")
    if type(spec) in (Class, LibraryClass, External, Seq, tuple):
        # A list of names leaves it a plain mock.
        mock.vars["__class__"] = MOCK if type(spec) in (Seq, tuple) else spec
    settings = {key: value for key, value in call.kwargs.items() if key not in ("name", "spec", "spec_set")}
    _configure(vm, Call([], settings, mock))
    return mock


@LIBRARY.function(*spellings("create_autospec", "mock_open"))
def _mock_like(vm: Machine, call: Call) -> Value:
    mock = new_mock(vm, Call(call.args[:1], call.kwargs))
    if "read_data" in call.kwargs:
        vm.heap.write(mock, "return_value", UNKNOWN)
    return mock


@MOCK.method("configure_mock")
def _configure(vm: Machine, call: Call) -> Value:
    for dotted, value in call.kwargs.items():
        *path, name = dotted.split(".")
        target = call.this
        for step in path:
            target = objects.get_attribute(vm, target, step)
        stores.set_attribute(vm, target, name, value)


@MOCK.method("__getattr__")
def _attribute(vm: Machine, call: Call) -> Value:
    mock, name = call.this, call.get(0)
    if type(name) is not str:
        return UNKNOWN
    if type(mock) is Mock and OWN_TYPE in mock.children and name in (own := mock.child(OWN_TYPE).vars):
        return vm.each(own[name], lambda member: objects.bound(vm, member, mock, name))
    if name.startswith("assert_"):
        return Native(_assert_called, mock, name) if "not_" not in name else Native(_assert_not_called, mock)
    if name == "called":
        return False
    if name.startswith(_RECORDS):
        # A test may take a function back out of the arguments, and call it.
        return mock.vars.get(_GIVEN, UNKNOWN)
    if name == "side_effect":
        return None
    is_unmodelled_magic = name.startswith("__") and name not in _MAGIC
    if type(mock) is not Mock or is_hidden(name) or is_unmodelled_magic:
        return UNKNOWN
    child = mock.child(name)
    if "wraps" in mock.vars and name != "return_value":
        vm.heap.write(child, "wraps", objects.get_attribute(vm, mock.vars["wraps"], name))
    return child


@MOCK.method(OWN_TYPE)
def _own_type(vm: Machine, call: Call) -> Value:
    return call.this.child(OWN_TYPE) if type(call.this) is Mock else UNKNOWN


@MOCK.method("reset_mock")
def _reset(vm: Machine, call: Call) -> Value:
    waiting = [call.this]
    for mock in waiting:
        vm.heap.write(mock, "called", False)
        waiting += mock.children.values() if type(mock) is Mock else ()


@MOCK.method("__call__")
@PROPERTY_MOCK.method("__get__")
def _call(vm: Machine, call: Call) -> Value:
    mock, visit = call.this, vm.heap.author
    vm.heap.write(mock, "called", True)
    if not visit and (given := functions_in([*call.args, *call.kwargs.values(), mock.vars.get(_GIVEN)], 5)):
        vm.heap.write(mock, _GIVEN, Unknown(holds=given))
    for exit in assertions.exits_behind(vm, [*call.args, *call.kwargs.values()], 2) if vm.visits else ():
        exit.visit.goes_to_mock = True
    while visit:
        visit.mocks.add(mock)
        vm.heap.write(vm.log, (visit, mock), True)
        visit = visit.outer
    effect = mock.vars.get("side_effect") or (None if "return_value" in mock.vars else mock.vars.get("wraps"))
    return vm.each(effect, lambda case: _result(vm, mock, case, call))


def _result(vm: Machine, mock: Mock, effect: Value, call: Call) -> Value:
    if effect is None:
        return objects.get_attribute(vm, mock, "return_value")
    if type(effect) in (Seq, tuple):
        return vm.each(_next_effect(vm, mock, effect), lambda item: _raised_or(vm, item))
    _raised_or(vm, effect, is_whole="side_effect" in mock.vars)
    return calls.invoke(vm, effect, Call(call.args, call.kwargs, None, call.is_open))


def _next_effect(vm: Machine, mock: Mock, effects: Any) -> Value:
    items, used = containers.items_of(vm, effects), mock.vars.get(("used", id(effects)), 0)
    if type(used) is not int or any(type(item) is Many for item in items) or used >= len(items):
        return join([present(item) for item in items] or [UNKNOWN])
    vm.heap.write(mock, ("used", id(effects)), used + 1)
    return items[used]


def _raised_or(vm: Machine, value: Value, is_whole: bool = False) -> Value:
    cls = value.cls if isinstance(value, Instance) else value
    # As a whole effect, a library's object that is not known to be callable is one of its exceptions.
    is_library_object = isinstance(value, Instance) and type(cls) is External
    if kinds.is_exception(cls) or (is_whole and is_library_object):
        vm.throw(handlers.as_exception(vm, value))
    return value


def _callers(vm: Machine, mock: Value) -> list[Visit]:
    return [visit for visit in vm.visits if mock in visit.mocks]


def _keep_exits(vm: Machine, callers: list[Visit], fits: Callable[[Exit], bool]) -> None:
    """Where only one visit may have called a mock, an assertion on the mock rules out some of its exits."""
    if len(callers) == 1 and not vm.lenient and callers[0].exits:
        verdicts = tuple((frozenset([exit]), fits(exit)) for exit in callers[0].exits)
        assertions.verify(vm, Cases(verdicts), Check.NONE)


def _assert_called(vm: Machine, call: Call) -> Value:
    callers = _callers(vm, call.this)
    _keep_exits(vm, callers, lambda exit: call.this in exit.mocks or exit.speculative)
    if not callers:
        is_settled = call.this.vars.get("called") is True and not (call.args or call.kwargs)
        assertions.verify(vm, is_settled or UNKNOWN, Check.LOOSE)
        if vm.runs and call.this.vars.get("called") is not True:
            mentions.by_mock(vm)
    vm.note(CHECKS).append(Asserted(Check.STRONG, vm.check_limit))
    for visit in callers:
        assertions.credit_effects(visit, vm.check_limit)


def _assert_not_called(vm: Machine, call: Call) -> Value:
    _keep_exits(vm, _callers(vm, call.this), lambda exit: not exit.mocks.get(call.this))
    assertions.verify(vm, UNKNOWN, Check.LOOSE)
