"""Models an agent of any framework: the tools that it holds, and the record of a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.facts import Holder, HolderFact, here, symbol_here
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall
from evalgap.frameworks.kit.schemas import SIGNATURE, schema_of
from evalgap.frameworks.kit.tools import Tool, declare_tool, declare_tools, holder_of, name_of, tools_in
from evalgap.interpreter.execution import construction, containers, handlers, objects
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.stdlib.files import FILES_READ
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    HOLDER,
    MISSING,
    NOTHING,
    Cases,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    contents_of,
    functions_in,
    hidden,
    hints_of,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call, Class, External, Instance, LibraryClass
from evalgap.interpreter.visits import AgentRun

TOOLS: Final = hidden("held tools")
PAUSES_AT: Final = hidden("pauses at")
MAX_PROSE: Final = 300
MAX_NESTING: Final = 3
_PROSE_KEYS: Final = (
    "role",
    "goal",
    "backstory",
    "description",
    "instruction",
    "instructions",
    "system_prompt",
    "prompt",
    "output_type",
)
LISTENERS: Final = Note(list[Seq])
"""Lists that are told the outcome of each agent's run."""


@dataclass(frozen=True, slots=True)
class ScriptedCall:
    """A tool call written out in an eval, for a fake model to make."""

    name: Value
    arguments: Value
    origin: Value = None


def settings_of(call: Call, positional: str) -> dict[str, Value]:
    """A constructor's arguments by name, given the names of its first parameters."""
    return dict(zip(positional.split(), call.args, strict=False)) | call.kwargs


def become_holder(
    vm: Machine,
    this: Instance,
    kind: str,
    framework: str,
    name: Value = None,
    settings: Mapping[str, Value] | None = None,
) -> Holder:
    """Declares a new object to be an agent, graph, server or toolset."""
    symbol, place = symbol_here(vm), here(vm)
    function = vm.scope.definition.key.symbol if vm.scope and vm.scope.definition else ""
    holder = Holder(place, name_of(vm, name) or symbol or kind, f"{place.path}::{function}::{symbol}")
    vm.heap.write(this, HOLDER, holder)
    if not vm.is_eval:
        prose = tuple(
            f"{key}: {words}" for key in _PROSE_KEYS if (words := _prose(vm, (settings or {}).get(key)))
        )
        linked = tuple(dict.fromkeys(vm.note(FILES_READ)))
        given = tuple((key, _spelled(vm, each)) for key, each in (settings or {}).items() if type(key) is str)
        vm.facts.append(HolderFact(holder, kind, framework, symbol, prose, linked, given))
    return holder


def _spelled(vm: Machine, value: Value) -> str | None:
    value = vm.plain(value)
    spelling = text.shown(value) if type(value) in (*CONSTANT_TYPES, Map, Seq) else None
    return spelling if type(spelling) is str else None


def _prose(vm: Machine, value: Value) -> str:
    value = vm.plain(value)
    if type(value) in (Class, External):
        return value.name  # type: ignore[no-any-return]
    parts = [value] if type(value) is str else [part or "…" for part in getattr(value, "parts", ())]
    return " ".join("".join(parts).split())[:MAX_PROSE]


def hold(vm: Machine, this: Instance, tools: Value, framework: str) -> None:
    """Gives an agent, toolset or server more tools."""
    if tools is not None:
        containers.extend(vm, list_of(vm, this, TOOLS), [tools])
        declare_tools(vm, tools, framework, holder_of(this))


def list_of(vm: Machine, this: Instance, name: str) -> Seq:
    """A list that an object keeps under a name, made when it is first needed."""
    if type(kept := this.vars.get(name)) is not Seq:
        vm.heap.write(this, name, kept := vm.new_list(()))
    return kept


def start_holding(vm: Machine, this: Instance, tools: Value, framework: str) -> None:
    """`hold`, for a constructor. What is later added to a list given here is the agent's too."""
    vm.heap.write(this, TOOLS, vm.new_list(()))
    hold(vm, this, tools, framework)
    holder = holder_of(this)
    declare_additions(vm, tools, lambda vm, added: declare_tools(vm, added, framework, holder))


def declare_additions(vm: Machine, setting: Value, declare: Callable[[Machine, Value], None]) -> None:
    """Has what is later added to a list declared, for each of the agents that were given it."""
    if type(setting) is Seq and setting.owner == vm.heap.owner and not vm.is_eval:
        earlier = setting.on_add

        def on_add(vm: Machine, added: Sequence[Value]) -> None:
            if earlier:
                earlier(vm, added)
            declare(vm, tuple(added))

        setting.on_add = on_add


def held_tools(vm: Machine, this: Value) -> list[Tool]:
    return tools_in(vm, this.vars.get(TOOLS, Unknown(lost=True)))


def each_of(vm: Machine, value: Value) -> list[Value]:
    """What a setting holds, where it may be one thing, a list of them, or None."""
    items = [
        item
        for option in vm.choices(value)
        for item in (containers.items_of(vm, option) if type(option) in (Seq, tuple) else [option])
    ]
    return [each for item in items for each in vm.choices(present(item)) if each not in (None, MISSING)]


def keep_settings(vm: Machine, this: Value, settings: dict[str, Value]) -> None:
    """Makes these the attributes of a new object."""
    construction.initialise(vm, Call([], settings, this))


def name_tool(vm: Machine, this: Instance, name: Value, framework: str) -> None:
    """For a tool class whose constructor is given the name."""
    vm.heap.write(this, "name", name)
    for tool in tools_in(vm, this) if type(name) is str else ():
        declare_tool(vm, replace(tool, rank=1), framework)


_SCRIPTED: Final = Note(list[ScriptedCall])
"""The tool calls that a fake model has been given since an agent last ran."""
_PLAYED: Final = Note(list[ScriptedCall])


def script(vm: Machine, name: Value, arguments: Value, origin: Value = None) -> None:
    vm.note(_SCRIPTED).append(ScriptedCall(name, arguments, origin))


def scripted_calls(vm: Machine) -> list[ScriptedCall]:
    """The calls scripted since an agent last ran. If there are none, those that it ran before."""
    fresh, played = vm.note(_SCRIPTED), vm.note(_PLAYED)
    if fresh:
        played[:] = fresh
        fresh.clear()
    return list(played)


def is_fake(model: Value) -> bool:
    """Whether a model is one that the repository or a framework's test kit supplies."""
    return isinstance(model, Instance) and type(model.cls) in (Class, LibraryClass)


def start_run(vm: Machine, agent: Value, tools: Sequence[Tool], others: Iterable[str] = ()) -> AgentRun:
    """Records that an agent runs with these tools, and these other names that it can call or hand off to."""
    names = dict.fromkeys(others, NOTHING)
    for tool in tools:
        if tool.name:
            names[tool.name] = names.get(tool.name, NOTHING) | functions_in([tool.target], 3)
    holder = holder_of(agent)
    run = AgentRun(names, not any(map(_may_hide_names, tools)), holder.name if holder else "")
    run.origin = holder.origin if holder else ""
    if type(steps := getattr(agent, "vars", {}).get(PAUSES_AT)) is tuple:
        run.pauses_at = frozenset(steps)
    vm.runs.append(run)
    vm.risks += 1
    return run


def _may_hide_names(tool: Tool) -> bool:
    """A third party's tool or toolset is known only by its class, which is not what a model calls it."""
    return tool.name is None or type(getattr(tool.value, "cls", tool.value)) is External


def run_agent(
    vm: Machine,
    agent: Value,
    tools: Sequence[Tool],
    planned: Sequence[ScriptedCall] = (),
    *,
    others: Collection[str] = (),
    injected: Mapping[str, Value] | None = None,
    on_error: Callable[[Value], Value] | None = None,
    steps: Sequence[Callable[[], Value]] = (),
    opening: Sequence[Callable[[], Value]] = (),
    interceptors: Sequence[Interceptor] = (),
    is_resumed: bool = False,
    schema: Value = SIGNATURE,
) -> Value:
    """Runs an agent, and returns a value that stands for everything that the run gave.

    `planned` are the calls that its model is known to make: a live model has none. `on_error` is what the
    framework makes of a tool's exception, by default its text. `steps` are what always runs afterwards.
    `opening` runs first, and nothing else does if one of those is sure to raise.
    """
    run = start_run(vm, agent, tools, others)
    # A handoff that is scripted must exist for the run to go on, so a check on the run may check it.
    run.mentioned.update({name_of(vm, call.name) or "" for call in planned}.intersection(others))
    first, results = len(vm.visits), []
    tool_calls = [
        ToolCall(
            tool,
            call.arguments,
            interceptors,
            injected or {},
            schema_of(vm, tool.value) if schema is SIGNATURE else schema,
            is_resumed,
        )
        for call in planned
        for tool in tools
        if tool.target is not None and tool.name == name_of(vm, call.name)
    ]
    actions: list[Callable[[], Value]] = [partial(each.proceed, vm) for each in tool_calls]
    returned: list[Value] = []

    def noting_return(action: Callable[[], Value]) -> Value:
        returned.append(action())
        return returned[-1]

    for position, action in enumerate((*opening, *actions, *steps)):
        handle = on_error or partial(objects.to_text, vm)
        results.append(handlers.converting(vm, partial(noting_return, action), handle))
        if len(returned) <= position < len(opening):
            break
    for visit in vm.visits[first:]:
        visit.by_agent = True
    outcome = outcome_of(vm, run, results)
    for listener in vm.note(LISTENERS):
        containers.extend(vm, listener, [Many(outcome)])
    return outcome


def texts_held_by(message: Value, depth: int = MAX_NESTING) -> list[str]:
    """Those that a library's object was built from, such as a model's response from its parts."""
    is_of_library = isinstance(message, Instance) and type(message.cls) is not Class
    if not (is_of_library and depth) or HOLDER in message.vars:
        return []
    parts = [each for part in message.vars.values() for each in contents_of(part) or [part]]
    return [
        text for each in parts for text in ([each] if type(each) is str else texts_held_by(each, depth - 1))
    ]


def outcome_of(vm: Machine, run: AgentRun, results: Sequence[Value]) -> Value:
    """A run's result, in which the wording of each tool's result may be found."""
    traced = [
        (
            guard,
            Unknown(run=run, hints=hints_of([option, objects.to_text(vm, option), *texts_held_by(option)])),
        )
        for result in results
        for guard, option in vm.live(result)
        if guard
    ]
    return Cases((*traced, (NOTHING, Unknown(run=run)))) if traced else Unknown(run=run)
