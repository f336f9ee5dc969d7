"""`unittest.TestCase` and its assertions."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.entry_points.web import django
from evalgap.evals.formats.pytest.api import (
    add_cleanup,
    apply_mark,
    expect_exception,
    expect_report,
    expect_warning,
    fail,
    new_mark,
    skip,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.stdlib.runtime import enter_context
from evalgap.interpreter.values import UNKNOWN, Value, text
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    Manager,
    Scope,
    class_attribute,
    unwrapped,
)
from evalgap.interpreter.visits import Check

LIBRARY: Final = Library()
TEST_CASE: Final = LIBRARY.define("unittest:TestCase")
LIBRARY.define("unittest:IsolatedAsyncioTestCase", base=TEST_CASE)
_OF_LIBRARY: Final = LIBRARY.define("django.test:TestCase", base=TEST_CASE)
_BUILDS_APP: Final = ("get_application", "get_app", "create_app")
"""What the test cases of aiohttp, Tornado and Flask-Testing call for the application to serve."""


@LIBRARY.on_class.append
def _adopt(vm: Machine, cls: Class) -> None:
    """Libraries name their own subclasses of `TestCase` after it."""
    if TEST_CASE not in cls.mro and any(map(is_test_case_of_library, cls.mro)):
        cls.mro += [_OF_LIBRARY, TEST_CASE]


def _client(vm: Machine, case: Instance) -> Value:
    builders = (unwrapped(class_attribute(case.cls, name)) for name in _BUILDS_APP)
    return django.site_client(vm, (each.definition.key for each in builders if each))


for _name in (*django.CLIENT_NAMES, "http_client", "fetch"):
    _OF_LIBRARY.getter(_name)(_client)


def is_test_case_of_library(base: Value) -> bool:
    return type(base) is External and base.last.endswith("TestCase")


_LOG_LEVELS: Final = ("debug", "info", "warning", "warn", "error", "exception", "critical")
_MEANINGS: Final = {
    "Equal DictEqual ListEqual TupleEqual SetEqual MultiLineEqual SequenceEqual Equals": "a == b",
    "NotEqual": "a != b",
    "True": "a",
    "False": "not a",
    "Is": "a is b",
    "IsNot": "a is not b",
    "IsNone": "a is None",
    "IsNotNone": "a is not None",
    "In": "a in b",
    "NotIn": "a not in b",
    "IsInstance": "isinstance(a, b)",
    "NotIsInstance": "not isinstance(a, b)",
    "Greater": "a > b",
    "GreaterEqual": "a >= b",
    "Less": "a < b",
    "LessEqual": "a <= b",
    "CountEqual": "set(a) == set(b)",
    "AlmostEqual": "a + unknown == b",
    "StartsWith": "a.startswith(b)",
    "EndsWith": "a.endswith(b)",
}


def _assertion(meaning: ast.expr, vm: Machine, call: Call) -> Value:
    assert vm.scope
    written = vm.node.args if isinstance(vm.node, ast.Call) else []
    operands = {
        "a": call.get(0, "first", "member", "expr", "obj", "d1", "list1", "seq1"),
        "b": call.get(1, "second", "container", "cls", "d2", "list2", "seq2"),
    }
    scope = Scope(operands | {"unknown": UNKNOWN}, vm.scope.module, None, vm.scope.definition)
    assertions.assert_that(vm, meaning, scope, as_written=_as_written(meaning, written))


def _as_written(meaning: ast.expr, operands: list[ast.expr]) -> ast.expr:
    """The `assert` that the call amounts to, by which to judge how much it pins down."""
    if (
        isinstance(meaning, ast.Compare)
        and len(operands) > 1
        and isinstance(meaning.comparators[0], ast.Name)
    ):
        return ast.Compare(operands[0], meaning.ops, operands[1:2])
    if isinstance(meaning, ast.Compare) and operands:
        return ast.Compare(operands[0], meaning.ops, meaning.comparators)
    if isinstance(meaning, ast.UnaryOp):
        return _as_written(meaning.operand, operands)
    return operands[0] if isinstance(meaning, ast.Name) and operands else meaning


for _names, _meaning in _MEANINGS.items():
    TEST_CASE.method(*(f"assert{name}" for name in _names.split()))(
        partial(_assertion, ast.parse(_meaning, mode="eval").body)
    )


@TEST_CASE.method("assertRegex")
def _assert_regex(vm: Machine, call: Call) -> Value:
    assertions.verify(vm, vm.lift(text.matches, call.get(0), call.get(1)), Check.STRONG)


TEST_CASE.method("assertRaises")(
    lambda vm, call: expect_exception(vm, call.get(0), None, call.args[1:], call)
)
TEST_CASE.method("assertRaisesRegex")(
    lambda vm, call: expect_exception(vm, call.get(0), call.get(1), call.args[2:], call)
)
TEST_CASE.method("subTest")(lambda vm, call: Manager(lambda block: block(UNKNOWN)))
TEST_CASE.method("assertWarns")(partial(expect_warning, 1))
TEST_CASE.method("assertWarnsRegex")(partial(expect_warning, 2))


@TEST_CASE.method("assertLogs")
def _assert_logs(vm: Machine, call: Call) -> Value:
    level = call.get(1, "level", default="INFO")
    lowest = str(getattr(level, "last", level)).lower()
    return expect_report(vm, _LOG_LEVELS[_LOG_LEVELS.index(lowest) :] if lowest in _LOG_LEVELS else ())


TEST_CASE.method("setUp", "asyncSetUp", "__init__")(nothing)
TEST_CASE.method("addCleanup", "addAsyncCleanup")(add_cleanup)
TEST_CASE.method("enterContext", "enterAsyncContext")(enter_context)
TEST_CASE.method("skipTest")(skip)
TEST_CASE.method("fail")(fail)


LIBRARY.function("unittest:SkipTest")(skip)


@LIBRARY.function("unittest:skip", "unittest:expectedFailure")
def _skipped(vm: Machine, call: Call) -> Value:
    return apply_mark(vm, Call(call.args, {}, new_mark(vm, "skip")))


LIBRARY.function("unittest:skipIf")(lambda vm, call: new_mark(vm, "skipif", call))
LIBRARY.function("unittest:skipUnless")(
    lambda vm, call: new_mark(vm, "skipif", Call([logic.negate(vm, call.get(0, "condition"))], {}))
)
