"""CrewAI's flows: `@start`, `@listen` and `@router`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import Final

from evalgap.frameworks.crewai.crews import KICKOFFS
from evalgap.frameworks.crewai.tools import NAME
from evalgap.frameworks.kit.agents import start_run
from evalgap.frameworks.kit.facts import Holder, HolderFact, LinkFact
from evalgap.frameworks.kit.graphs import declare_step, literal_labels
from evalgap.frameworks.kit.walks import START, Frontier, Walk, arrival, joined, steps_for, then
from evalgap.interpreter.execution import calls, containers, expressions, stores
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    HOLDER,
    UNKNOWN,
    Value,
    alternatives,
    contents_of,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    Model,
    Native,
    own_members,
    unwrapped,
)
from evalgap.model import BehaviorType, UnitKind

LIBRARY: Final = Library()
FLOW: Final = LIBRARY.define("crewai:Flow")
_STEP: Final = hidden("flow step")
_STATE: Final = hidden("state")
_OUTPUT: Final = hidden("output")


@dataclass(frozen=True, slots=True)
class Condition:
    """It holds once every event in one of its groups has come. An event is a method's name or a label."""

    groups: tuple[tuple[str, ...], ...] = ()

    @property
    def events(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(chain(*self.groups)))


@dataclass(frozen=True, slots=True)
class FlowMethod:
    role: str
    condition: Condition
    labels: tuple[str, ...] | None = None


def _any_of(value: Value) -> Condition:
    if type(value) is Condition:
        return value
    if function := unwrapped(value):
        value = function.definition.node.name
    if type(value) is str:
        return Condition(((value,),))
    return Condition(tuple(group for each in contents_of(value) for group in _any_of(each).groups))


@LIBRARY.function("crewai:and_")
def _all_of(vm: Machine, call: Call) -> Value:
    known = [groups for each in call.args if (groups := _any_of(each).groups)]
    return Condition(tuple(tuple(chain(*each)) for each in product(*known)))


LIBRARY.function("crewai:or_")(lambda vm, call: _any_of(tuple(call.args)))


def _marking(role: str) -> Model:
    def model(vm: Machine, call: Call) -> Value:
        def mark(vm: Machine, inner: Call) -> Value:
            if method := unwrapped(inner.get(0)):
                labels = _any_of(call.get(None, "emit")).events or literal_labels(vm, method)
                step = FlowMethod(role, _any_of(call.get(0, "condition")), tuple(labels) if labels else None)
                vm.heap.write(method, _STEP, step)
            return inner.get(0)

        return Native(mark)

    return model


for _role in ("start", "listen", "router"):
    LIBRARY.function(f"crewai:{_role}")(_marking(_role))


def _steps(cls: Class) -> dict[str, tuple[Function, FlowMethod]]:
    return {
        name: (method, step)
        for name, member in own_members(cls).items()
        if (method := unwrapped(member))
        for step in alternatives(method.vars.get(_STEP))
        if type(step) is FlowMethod
    }


def _starts(steps: dict[str, tuple[Function, FlowMethod]]) -> Frontier:
    """A `start` with a condition waits for it, unless they all have one."""
    starts = {name: step for name, (_, step) in steps.items() if step.role == "start"}
    return tuple(name for name, step in starts.items() if not step.condition.events) or tuple(starts)


def _declare(vm: Machine, cls: Class) -> None:
    file, steps = cls.scope.module.file, _steps(cls)
    cls.vars[HOLDER] = holder = Holder(file.span(cls.node), cls.name)
    vm.facts.append(HolderFact(holder, "flow", NAME, cls.name))
    listeners = tuple(
        (label, name)
        for name, (_, step) in steps.items()
        for label in step.condition.events
        if label not in steps or label == name
    )
    for name, (method, step) in steps.items():
        if step.role == "router":
            routes = tuple((each, dict(listeners).get(each, each)) for each in step.labels or ()) or None
            details = {"source": name, "routes": routes, "listeners": listeners}
            declare_step(vm, method, UnitKind.ROUTER, name, NAME, holder, **details)
        else:
            declare_step(vm, method, UnitKind.NODE, name, NAME, holder)
        node = method.definition.node
        span = method.definition.file.span(node.decorator_list[0] if node.decorator_list else node)
        sources = [each for each in step.condition.events if each in steps]
        if name in _starts(steps):
            sources.append(START)
        kind, description = BehaviorType.WORKFLOW_TRANSITION, f"is followed by {name}"
        vm.facts += (LinkFact(kind, holder, span, source, name, description, NAME) for source in sources)


FLOW.on_subclass = _declare


@FLOW.getter("state", "_state")
def _state(vm: Machine, this: Value) -> Value:
    if _STATE not in this.vars:
        bases = this.cls.node.bases if type(this.cls) is Class else ()
        declared = next((base.slice for base in bases if hasattr(base, "slice")), None)
        cls = declared and expressions.evaluate(vm, declared, this.cls.scope)
        vm.heap.write(this, _STATE, calls.call(vm, cls, []) if type(cls) is Class else vm.new_dict({}))
    return this.vars[_STATE]


@FLOW.method(*KICKOFFS)
def _kickoff(vm: Machine, call: Call) -> Value:
    if type(call.this.cls) is not Class:
        return UNKNOWN
    this, steps = call.this, _steps(call.this.cls)
    vm.heap.write(this, HOLDER, this.cls.vars.get(HOLDER))
    start_run(vm, this, [])
    state = _state(vm, this)
    set_field = stores.set_attribute if isinstance(state, Instance) else containers.set_item
    for key, value in containers.pairs_of(vm, call.get(0, "inputs")):
        if type(key) is str:
            set_field(vm, state, key, present(value))

    inputs = vm.new_dict({})  # By listener, the result of the step that set it off.
    groups = [(group, name) for name, (_, step) in steps.items() for group in step.condition.groups]
    listening = tuple(dict.fromkeys(name for _, name in groups))

    def listeners(event: str) -> Frontier:
        return tuple(name for group, name in groups if event in group)

    def notify(event: str, result: Value, but: str = "") -> Frontier:
        waiting = [(group, name) for group, name in groups if event in group and name != but]
        containers.update(vm, inputs, [(name, result) for _, name in waiting])
        return tuple(arrival(event, name) if group[1:] else name for group, name in waiting)

    def possible(given: Value, label: str | None) -> list[Frontier]:
        if label:
            # Releases differ in whether a listener is given the label or the router's own input.
            return [notify(label, join([label, given]))]
        containers.update(vm, inputs, [(name, UNKNOWN) for name in listening])
        return [(), *((name,) for name in listening)]

    def run_step(name: str, _: Value) -> Value:
        (method, step), given = steps[name], present(inputs.vars.get(name, UNKNOWN))
        arguments = [given][: len(method.definition.positional) - 1]
        result = calls.finish(vm, calls.call_method(vm, this, name, arguments))
        following = notify(name, result, but=name)
        if step.role == "router":
            return then(vm, following, steps_for(vm, result, partial(possible, given)))
        vm.heap.write(this, _OUTPUT, result)
        return following

    successors = {
        name: listening if step.role == "router" else listeners(name) for name, (_, step) in steps.items()
    }
    Walk(vm, this, successors).run(
        _starts(steps), run_step, partial(joined, joins=[each for each in groups if each[0][1:]])
    )
    return this.vars.get(_OUTPUT, UNKNOWN)
