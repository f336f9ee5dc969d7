"""Graphs that a builder puts together from agents and functions, edge by edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from evalgap.frameworks.kit.agents import become_holder, start_holding
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Cases, Many, Map, Value, hidden
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native

NODES: Final = hidden("nodes")
EDGES: Final = hidden("edges")
_CONDITIONS: Final = hidden("conditions")
"""As plain values, which whoever is handed the graph can run."""


@dataclass(frozen=True, slots=True)
class Wire:
    """Edges from some steps to others, by their names. With no sources, it marks where a run starts."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]
    condition: Value = None
    kind: str = ""


def add_wire(vm: Machine, builder: Instance, wire: Wire) -> None:
    if EDGES in builder.vars:
        containers.extend(vm, builder.vars[EDGES], [wire])
        containers.extend(vm, builder.vars[_CONDITIONS], [wire.condition])


def wires_of(vm: Machine, builder: Instance) -> list[Wire] | None:
    """None if the graph's shape is not certain, so that a run has to be taken to reach any step."""
    nodes, wires = builder.vars.get(NODES), containers.items_of(vm, builder.vars.get(EDGES, UNKNOWN))
    if type(nodes) is not Map or any(type(each) in (Many, Cases) for each in (*wires, *nodes.vars.values())):
        return None
    is_known = all(name in nodes.vars for each in wires for name in (*each.sources, *each.targets))
    return list(wires) if is_known else None


def define_builder(cls: LibraryClass, framework: str, *runs: str) -> None:
    """The builder stands for the graph that it builds, which these methods run."""

    def init(vm: Machine, call: Call) -> Value:
        become_holder(vm, call.this, "graph", framework, call.get(None, "name"))
        start_holding(vm, call.this, None, framework)
        vm.heap.write(call.this, NODES, vm.new_dict({}))
        vm.heap.write(call.this, EDGES, vm.new_list(()))
        vm.heap.write(call.this, _CONDITIONS, vm.new_list(()))

    def unmodelled(vm: Machine, call: Call) -> Value:
        """Its other settings return the builder, for chaining."""
        is_setting = str(call.get(0)).startswith(("set_", "with_", "reset_", "build", "as_agent"))
        return Native(lambda vm, inner: call.this) if is_setting else UNKNOWN

    cls.methods |= {"__init__": init, "__getattr__": unmodelled}
    cls.method(*runs)(lambda vm, call: run_team(vm, call.this, on_error=raised_or_reported(vm)))
