"""What LangGraph does when a node or task fails or takes too long: retries, and time limits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Final

from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.langgraph.steps import BUBBLES_UP
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, handlers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.runtime import SLEEPS
from evalgap.interpreter.values import UNKNOWN, Unknown, Value
from evalgap.interpreter.values.entities import External, Instance, unwrapped

MAX_ATTEMPTS: Final = 6
_NEVER_RETRIED: Final = tuple(
    External(f"builtins.{name}Error")
    for name in [
        "Value",
        "Type",
        "Arithmetic",
        "Import",
        "Lookup",
        "Name",
        "Syntax",
        "Runtime",
        "Reference",
        "OS",
    ]
)


def under_policies(vm: Machine, options: Mapping[str, Value], action: Callable[[], Value]) -> Value:
    policies = each_of(vm, options.get("retry_policy", options.get("retry")))

    def attempt(number: int) -> Value:
        def on_error(error: Value) -> Value:
            is_open = number < MAX_ATTEMPTS and not handlers.catches(vm, BUBBLES_UP, error)
            again = is_open and logic.any_of(vm, [_retries(vm, each, error, number) for each in policies])
            return logic.decide(vm, again, lambda: attempt(number + 1), lambda: vm.throw(error))

        return handlers.converting(vm, lambda: _within(vm, options.get("timeout"), action), on_error)

    return attempt(1) if policies else _within(vm, options.get("timeout"), action)


def _within(vm: Machine, timeout: Value, action: Callable[[], Value]) -> Value:
    """An eval that is meant to run out of time gets there by sleeping."""
    before = len(vm.note(SLEEPS))
    result, limit = action(), vm.plain(timeout)
    sleeps = vm.note(SLEEPS)[before:]
    are_numbers = all(type(each) in (int, float) for each in (limit, *sleeps))
    if limit is None or not sleeps or (are_numbers and sum(sleeps) < limit):
        return result
    error = vm.error("langgraph.errors.NodeTimeoutError")
    return logic.decide(vm, are_numbers or UNKNOWN, lambda: vm.throw(error), lambda: result)


def _retries(vm: Machine, policy: Value, error: Value, attempts: int) -> Value:
    if type(policy) is not Instance:
        return attempts == 1 and UNKNOWN
    limit, wanted = vm.plain(policy.vars.get("max_attempts", 3)), vm.plain(policy.vars.get("retry_on"))
    if type(limit) is int and attempts >= limit:
        return False
    if unwrapped(wanted):
        return logic.all_of(vm, [calls.call(vm, wanted, [error]), type(limit) is int or UNKNOWN])
    if wanted is not None:
        verdict = None if type(wanted) is Unknown else handlers.catches(vm, tuple(each_of(vm, wanted)), error)
    elif handlers.catches(vm, External("builtins.ConnectionError"), error):
        verdict = True
    else:
        is_fault = handlers.catches(vm, _NEVER_RETRIED, error)
        verdict = None if is_fault is None else not is_fault
    return verdict is not False and ((verdict and type(limit) is int) or UNKNOWN)
