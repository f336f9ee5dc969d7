"""`AgentSpec`: describes a framework's agent class by the attributes that hold its tools and other parts."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from evalgap.frameworks.kit.agents import (
    become_holder,
    declare_additions,
    each_of,
    keep_settings,
    list_of,
    settings_of,
    start_holding,
)
from evalgap.frameworks.kit.facts import PLACES, Holder, declare_dynamic, declare_link, placed_at
from evalgap.frameworks.kit.interceptors import Around, Interceptor, pausing_if
from evalgap.frameworks.kit.options import KNOWN, option_parts
from evalgap.frameworks.kit.parts import (
    Approval,
    Handoff,
    Hook,
    Member,
    Part,
    Step,
    UnknownOption,
    declare_part,
)
from evalgap.frameworks.kit.safeguards import declare_library_guard
from evalgap.frameworks.kit.schemas import SIGNATURE
from evalgap.frameworks.kit.tools import LISTS_TOOLS, UNKNOWN_OPTIONS, Tool, holder_of, name_of, tools_in
from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, expressions, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import HOLDER, MISSING, UNKNOWN, Unknown, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Instance,
    LibraryClass,
    class_attribute,
    lineage_of,
    own_lineage,
    unwrapped,
)
from evalgap.model import BehaviorType

Reader: TypeAlias = "Callable[[Machine, Value], Iterable[Part]]"
PARTS: Final = hidden("parts")
"""The parts that an agent's methods gave it."""
FRAMEWORK: Final = hidden("framework")
"""The framework whose options an agent or server was checked against."""
NEEDS_APPROVAL: Final = hidden("needs approval")


@dataclass(frozen=True, slots=True)
class AgentSpec:
    """How a framework's class of agents is put together."""

    framework: str
    parts: Mapping[str, Reader] = field(default_factory=dict)
    """By attribute, what each of its items adds to the agent."""
    positional: str = ""
    """The names of the constructor's first parameters."""
    model: str = "model"
    kind: str = "agent"
    history: str = ""
    """The attributes in which it keeps what a run did."""
    has_own_tools: bool = False
    """Whether the framework adds tools that the code does not list."""
    schema: Value = SIGNATURE
    """Whether it holds a tool's arguments against its schema."""


_SPECS: Final[dict[LibraryClass, AgentSpec]] = {}


def define_agent(cls: LibraryClass, spec: AgentSpec) -> None:
    """Gives a class its constructor, unless it has one, which must then call `equip`."""
    _SPECS[cls] = spec
    cls.methods.setdefault("__init__", init_agent)
    cls.methods |= dict.fromkeys(("clone", "model_copy", "deep_copy"), _copy)
    cls.on_set = _on_set


def _copy(vm: Machine, call: Call) -> Value:
    own = {key: value for key, value in call.this.vars.items() if type(key) is str and key.isidentifier()}
    changes = Call([], own | call.kwargs)
    expressions.spread_keywords(vm, changes.kwargs.pop("update", None), changes)
    copy = calls.invoke(vm, call.this.cls, changes)
    original, made = holder_of(call.this), holder_of(copy)
    if original and made and vm.scope and vm.scope.module.file.is_test:
        # An eval's copy of an agent stands for it.
        vm.heap.write(copy, HOLDER, made._replace(origin=original.origin))
    return copy


def spec_of(agent: Value) -> AgentSpec | None:
    lineage = lineage_of(agent.cls) if isinstance(agent, Instance) else ()
    return next((_SPECS[each] for each in lineage if type(each) is LibraryClass and each in _SPECS), None)


def init_agent(vm: Machine, call: Call) -> Value:
    this, spec = call.this, spec_of(call.this)
    assert spec
    settings = settings_of(call, spec.positional)
    name = settings.get("name") or class_attribute(this.cls, "name")
    become_holder(vm, this, spec.kind, spec.framework, name, settings)
    lists: dict[str, Value] = {key: vm.new_list(()) for key in ("tools", *spec.parts) if key.endswith("s")}
    if call.is_open:
        lists["tools"] = UNKNOWN
    own = {key: value for key, value in lists.items() if class_attribute(this.cls, key) is MISSING}
    keep_settings(vm, this, own | settings)
    start_holding(vm, this, this.vars.get("tools"), spec.framework)
    equip(vm, this)
    read_options(vm, this, call.kwargs, spec.framework)


def read_options(vm: Machine, this: Instance, settings: Mapping[str, Value], framework: str) -> None:
    """Gives a new agent, toolset or server the parts that lie in options which its model does not read."""
    read = [name for cls in own_lineage(this.cls) for name in cls.fields]
    if spec := spec_of(this):
        read += [*spec.parts, *spec.positional.split(), *spec.history.split()]
    if framework in KNOWN:
        vm.heap.write(this, FRAMEWORK, framework)
    if parts := option_parts(vm, settings, framework, read):
        attach(vm, this, parts, framework)


def read_tool_options(vm: Machine, tool: Instance, settings: Mapping[str, Value], framework: str) -> None:
    """`read_options`, for a tool. The doubt goes with its function, by whatever way that is run."""
    parts = option_parts(vm, settings, framework)
    attach_to_tool(vm, tool, [each for each in parts if type(each) is Hook], framework)
    unknown = tuple((each.name, each.value) for each in parts if type(each) is UnknownOption)
    for each in tools_in(vm, tool) if unknown else ():
        if function := unwrapped(each.target):
            vm.heap.write(function, UNKNOWN_OPTIONS, unknown)


def attach_to_tool(vm: Machine, tool: Instance, parts: Collection[Part], framework: str) -> None:
    """As a holder of its own, a tool brings these parts to each agent that is given it."""
    if parts:
        if not holder_of(tool):
            become_holder(vm, tool, "toolset", framework, tool.vars.get("name"))
        attach(vm, tool, parts, framework)


def equip(vm: Machine, agent: Instance) -> None:
    """Declares the parts in a new agent's attributes."""
    if spec := spec_of(agent):
        for key in spec.parts:
            _watch(vm, agent, spec, key)


def _on_set(vm: Machine, agent: Instance, key: str) -> None:
    spec = spec_of(agent)
    if spec and key == "tools":
        start_holding(vm, agent, agent.vars.get(key), spec.framework)
    if spec and key in spec.parts:
        _watch(vm, agent, spec, key)


def _watch(vm: Machine, agent: Instance, spec: AgentSpec, key: str) -> None:
    """Declares an attribute's items, now and as they are added."""

    def declare(vm: Machine, items: Value) -> None:
        found = [] if vm.is_eval else each_of(vm, items)
        for item, node in zip(found, _written(vm, key, len(found)), strict=True):
            with placed_at(vm, vm.scope.module.file.span(node) if node and vm.scope else None):
                if type(item) is Unknown and key != "tools":
                    declare_dynamic(vm, f"`{key}` is only fully known when the code runs")
                declare_library_guard(vm, key, item, holder_of(agent))
                for part in spec.parts[key](vm, item):
                    declare_part(vm, part, spec.framework, holder_of(agent))

    declare(vm, value := agent.vars.get(key))
    declare_additions(vm, value, declare)


def _written(vm: Machine, key: str, count: int) -> Sequence[ast.expr | None]:
    """The expressions for an attribute's items, where the code under way lists them one by one."""
    if vm.note(PLACES):
        return [None] * count
    keywords = [each.value for each in getattr(vm.node, "keywords", ()) if each.arg == key]
    for node in keywords or [*getattr(vm.node, "args", ()), getattr(vm.statement, "value", None)]:
        if isinstance(node, ast.List) and len(node.elts) == count:
            return node.elts
    if keywords:
        return [keywords[0]] * count
    if count == 1 and isinstance(vm.node, ast.Call) and last_name(vm.node) == "append" and vm.node.args:
        return vm.node.args[:1]
    return [None] * count


def attach(vm: Machine, agent: Instance, parts: Iterable[Part], framework: str) -> None:
    """Gives an agent parts that are in none of its attributes."""
    held = list_of(vm, agent, PARTS)
    for part in parts:
        containers.extend(vm, held, [part])
        declare_part(vm, part, framework, holder_of(agent))


def parts_of(vm: Machine, agent: Instance) -> list[Part]:
    spec = spec_of(agent)
    return [
        part
        for key, read in (spec.parts.items() if spec else ())
        for item in each_of(vm, agent.vars.get(key))
        for part in read(vm, item)
    ] + each_of(vm, agent.vars.get(PARTS))


def agent_name(vm: Machine, agent: Value) -> str | None:
    """The name of an agent, given the agent or the name."""
    return holder.name if (holder := holder_of(agent)) else name_of(vm, agent)


def members(vm: Machine, agent: Value) -> Iterator[Part]:
    yield Member(agent)


def handoffs(tool_name: Callable[[str], str] | None = None) -> Reader:
    """Reads agents, or their names, that may take over."""

    def read(vm: Machine, agent: Value) -> Iterator[Part]:
        if name := agent_name(vm, agent):
            yield Handoff(name, agent, (tool_name(name),) if tool_name else ())

    return read


def hooks(
    refusal: str | None = None,
    *,
    always: bool = False,
    is_guardrail: bool = False,
    around: Around | None = None,
) -> Reader:
    return lambda vm, function: intercepting(Hook(function, refusal, always, None, is_guardrail), around)


def intercepting(hook: Hook, around: Around | None, tools: frozenset[str | None] | None = None) -> list[Part]:
    """A hook and, if it takes part in tool calls, how it does."""
    return (
        [hook, Interceptor(hook.function, around, tools)] if around and unwrapped(hook.function) else [hook]
    )


def class_hooks(base: LibraryClass, framework: str, refusals: Mapping[str, str | None]) -> None:
    """Makes a library class the base of those whose methods of these names are hooks, used or not."""

    def declare(vm: Machine, cls: Class) -> None:
        for method, refusal in refusals.items():
            declare_part(vm, Hook(cls.vars.get(method), refusal, name=f"{cls.name}.{method}"), framework)

    base.on_subclass = declare


def methods_of(vm: Machine, this: Value, names: Iterable[str]) -> Iterator[tuple[str, Value]]:
    """Those of these methods that the repository's own code gives an object."""
    for name in names if isinstance(this, Instance) else ():
        if unwrapped(class_attribute(this.cls, name)):
            yield name, objects.get_attribute(vm, this, name)


def require_approval(
    vm: Machine, tool: Instance, flag: Value, framework: str, asks: Around | None = None
) -> None:
    """Notes that a tool waits for a person, always or when a function says so. `asks` calls that function."""
    if flag is not None and logic.truth(vm, flag) is not False:
        vm.heap.write(tool, NEEDS_APPROVAL, flag is True)
        if name := name_of(vm, tool.vars.get("name")):
            declare_part(vm, Approval(name), framework, become_holder(vm, tool, "toolset", framework, name))
            if unwrapped(flag):
                routes = (("True", "a person's approval"), ("False", name))
                parts = [Interceptor(flag, pausing_if(asks))] if asks else []
                attach(vm, tool, [Step(flag, None, name, routes), *parts], framework)


AGENT_TOOL: Final = LibraryClass("AgentTool")


def agent_tool(vm: Machine, agent: Value, name: Value = None) -> Instance:
    """An agent as the tool of another."""
    return vm.new_instance(AGENT_TOOL, agent=agent, name=name or agent_name(vm, agent) or UNKNOWN)


@AGENT_TOOL.method(LISTS_TOOLS)
def _list_agent_tool(vm: Machine, call: Call) -> Value:
    agent = vm.plain(call.this.vars.get("agent"))
    inner = holder_of(agent)

    def declare(vm: Machine, name: str, framework: str, holder: Holder | None) -> None:
        description = f"runs the agent {inner.name}" if inner else "runs another agent"
        ends = (holder.name if holder else "", name)
        declare_link(vm, BehaviorType.TOOL_INVOCATION, holder, ends, description, framework, agent=inner)

    return [Tool(name_of(vm, call.this.vars.get("name")), None, call.this, declare=declare)]
