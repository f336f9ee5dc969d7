"""CrewAI's flows: `@start`, `@listen` and `@router`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from evalgap.frameworks.crewai.crews import KICKOFFS
from evalgap.frameworks.crewai.tools import NAME
from evalgap.frameworks.kit.agents import start_run
from evalgap.frameworks.kit.facts import Holder, HolderFact, LinkFact
from evalgap.frameworks.kit.graphs import declare_step, literal_labels
from evalgap.frameworks.kit.walks import Frontier, Walk, steps_for, then
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import HOLDER, UNKNOWN, Value, alternatives, contents_of, hidden, present
from evalgap.interpreter.values.entities import Call, Class, Function, Instance, Model, Native, unwrapped
from evalgap.model import BehaviorType, UnitKind

LIBRARY: Final = Library()
FLOW: Final = LIBRARY.define("crewai:Flow")
_STEP: Final = hidden("flow step")
_STATE: Final = hidden("state")
_OUTPUT: Final = hidden("output")


@dataclass(frozen=True, slots=True)
class FlowMethod:
    role: str
    triggers: tuple[str, ...]
    """Names of methods, and labels of routers."""
    labels: tuple[str, ...] | None = None


def _triggers(value: Value) -> tuple[str, ...]:
    if function := unwrapped(value):
        return (function.definition.node.name,)
    if type(value) is str:
        return (value,)
    return tuple(name for each in contents_of(value) for name in _triggers(each))


LIBRARY.function("crewai:and_", "crewai:or_")(lambda vm, call: tuple(call.args))


def _marking(role: str) -> Model:
    def model(vm: Machine, call: Call) -> Value:
        def mark(vm: Machine, inner: Call) -> Value:
            if method := unwrapped(inner.get(0)):
                labels = _triggers(call.get(None, "emit")) or literal_labels(vm, method)
                step = FlowMethod(
                    role, _triggers(call.get(0, "condition")), tuple(labels) if labels else None
                )
                vm.heap.write(method, _STEP, step)
            return inner.get(0)

        return Native(mark)

    return model


for _role in ("start", "listen", "router"):
    LIBRARY.function(f"crewai:{_role}")(_marking(_role))


def _steps(cls: Class) -> dict[str, tuple[Function, FlowMethod]]:
    members = {
        name: unwrapped(each)
        for base in reversed(cls.mro)
        if type(base) is Class
        for name, each in base.vars.items()
    }
    return {
        name: (method, step)
        for name, method in members.items()
        if method
        for step in alternatives(method.vars.get(_STEP))
        if type(step) is FlowMethod
    }


def _declare(vm: Machine, cls: Class) -> None:
    file, steps = cls.scope.module.file, _steps(cls)
    cls.vars[HOLDER] = holder = Holder(file.span(cls.node), cls.name)
    vm.facts.append(HolderFact(holder, "flow", NAME, cls.name))
    listeners = tuple(
        (label, name)
        for name, (_, step) in steps.items()
        for label in step.triggers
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
        sources = [each for each in step.triggers if each in steps]
        if step.role == "start":
            sources.append("__start__")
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
    set_field = objects.set_attribute if isinstance(state, Instance) else containers.set_item
    for key, value in containers.pairs_of(vm, call.get(0, "inputs")):
        if type(key) is str:
            set_field(vm, state, key, present(value))

    def listeners(event: str | None) -> Frontier:
        return tuple(name for name, (_, step) in steps.items() if event in step.triggers)

    def possible(label: str | None) -> list[Frontier]:
        if label:
            return [listeners(label)]
        return [(), *((name,) for name, (_, step) in steps.items() if step.triggers)]

    def run_step(name: str, _: Value) -> Value:
        method, step = steps[name]
        arguments = [this.vars.get(_OUTPUT, UNKNOWN)][: len(method.definition.positional) - 1]
        result = calls.finish(vm, calls.call(vm, objects.get_attribute(vm, this, name), arguments))
        following = tuple(each for each in listeners(name) if each != name)
        if step.role == "router":
            return then(vm, following, steps_for(vm, result, possible))
        vm.heap.write(this, _OUTPUT, result)
        return following

    first = tuple(name for name, (_, step) in steps.items() if step.role == "start")
    listening = tuple(name for name, (_, step) in steps.items() if step.triggers)
    successors = {
        name: listening if step.role == "router" else listeners(name) for name, (_, step) in steps.items()
    }
    Walk(vm, this, successors).run(first, run_step)
    return this.vars.get(_OUTPUT, UNKNOWN)
