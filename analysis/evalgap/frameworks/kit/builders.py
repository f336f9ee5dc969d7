"""Graphs that a builder puts together from agents and functions, edge by edge."""

from __future__ import annotations

from evalgap.frameworks.kit.agents import become_holder, start_holding
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, LibraryClass, Native


def define_builder(cls: LibraryClass, framework: str, *runs: str) -> None:
    """The builder stands for the graph that it builds, which these methods run."""

    def init(vm: Machine, call: Call) -> Value:
        become_holder(vm, call.this, "graph", framework, call.get(None, "name"))
        start_holding(vm, call.this, None, framework)

    def unmodelled(vm: Machine, call: Call) -> Value:
        """Its other settings return the builder, for chaining."""
        is_setting = str(call.get(0)).startswith(("set_", "with_", "reset_", "build", "as_agent"))
        return Native(lambda vm, inner: call.this) if is_setting else UNKNOWN

    cls.methods |= {"__init__": init, "__getattr__": unmodelled}
    cls.method(*runs)(lambda vm, call: run_team(vm, call.this, on_error=raised_or_reported(vm)))
