"""Django's test clients and management commands. Neither is followed, so what they may run is in doubt."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from evalgap.index.source import Dependency, FunctionKey, ReadKind
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Unknown, Value
from evalgap.interpreter.values.entities import Call, External, Instance

LIBRARY: Final = Library()
ROUTES: Final = "urls"
"""The name of the modules that list a site's views."""
CLIENT_CLASSES: Final = ("Client", "AsyncClient", "APIClient")
CLIENT_NAMES: Final = ("client", "async_client", "admin_client")
"""As fixtures, and as attributes of a test case."""


def _modules_called(vm: Machine, name: str) -> frozenset[FunctionKey]:
    vm.dependencies.add(Dependency(ReadKind.NAME, name))
    return frozenset(FunctionKey(path, "") for path in vm.codebase.scripts_called(name))


def site_client(vm: Machine, builders: Iterable[FunctionKey] = ()) -> Value:
    """A client that may reach any of the site's views, and whatever these functions lead to."""
    site = Unknown(holds=_modules_called(vm, ROUTES).union(builders))
    return vm.heap.new(Instance(External("django.test.Client"), {"site": site}, is_open=True))


@LIBRARY.on_unmodelled.append
def _client(vm: Machine, callee: Value, call: Call) -> Value:
    is_for_tests = type(callee) is External and callee.name.startswith(
        ("django.test.", "rest_framework.test.")
    )
    return site_client(vm) if is_for_tests and callee.last in CLIENT_CLASSES else MISSING


@LIBRARY.function("django.core.management:call_command")
def _call_command(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    names = (each for each in vm.choices(call.get(0, "command_name")) if type(each) is str)
    commands = frozenset(key for name in names for key in _modules_called(vm, name))
    vm.doubt("a management command runs here, and is not followed", functions=commands)
    return UNKNOWN
