"""Tools, whatever the framework: finding them in a value, and declaring them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.facts import (
    DeclaringName,
    Holder,
    Includes,
    declare_dynamic,
    declare_link,
    declare_unit,
    placed_at,
)
from evalgap.interpreter.execution import calls, construction, containers, handlers, modules, objects
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import (
    HOLDER,
    MISSING,
    UNKNOWN,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    contents_of,
    hidden,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Model,
    Native,
    class_attribute,
    lineage_of,
    own_lineage,
    unwrapped,
)
from evalgap.model import BehaviorType, UnitKind

MISSING_TOOLS: Final = Note(list[tuple[str, str]])
"""The origin of each server that was asked for a tool which it lacks, with the name."""
LISTS_TOOLS: Final = hidden("tools")
"""A library class's method of this name returns the `Tool`s that an instance is or holds."""
TOOL_NAME: Final = hidden("tool name")
"""Marks a function that a decorator made a tool of and left callable."""
UNKNOWN_OPTIONS: Final = hidden("unknown options")
"""On a tool's function: the options that it was declared with and that no model knows, as pairs."""
FACTORY_ARGUMENTS: Final = Note(list[Value])
"""What the run that is starting gives to the functions that pick its tools."""
_FACTORY: Final = LibraryClass("ToolFactory")
_BEING_LISTED: Final = Note(list[Instance])
"""The toolsets whose tools are being listed, one of which may hold itself."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str | None
    """None if it cannot be worked out."""
    target: Value = None
    """What running it calls. None for a third party's tool."""
    value: Value = None
    """The object that the framework has for it."""
    rank: int = 0
    declare: Callable[[Machine, str, str, Holder | None], None] | None = None
    """Declares a tool that has no function, given its name, its framework and its holder."""
    parts: tuple[Value, ...] = ()
    """The hooks that it has from the wrappers and servers by way of which it is held."""

    @property
    def is_unresolved(self) -> bool:
        return self.name is None and self.target is None


def name_of(vm: Machine, value: Value) -> str | None:
    value = vm.plain(value)
    value = value.vars["value"] if type(value) is EnumMember else value
    return value if type(value) is str else None


def class_name(value: Value) -> str:
    """Empty if it is not known to be an object of some class."""
    return getattr(getattr(value, "cls", None), "name", "")


def tool_for(vm: Machine, function: Value, name: Value = None, value: Value = None) -> Tool:
    """A tool that calls a function, and by default has its name."""
    if name is None and unwrapped(function):
        name = objects.get_attribute(vm, function, "__name__")
    if name is None and type(function) is Class:
        name = function.name
    return Tool(name_of(vm, name), function, function if value is None else value)


def shown_name(vm: Machine, function: Value, name: Value = None) -> Value:
    """What a tool object has as its `name`: the one given, or else its function's."""
    return tool_for(vm, function, name).name or UNKNOWN


def tools_in(vm: Machine, value: Value, depth: int = 8) -> list[Tool]:
    """Every tool that a value is or holds."""
    vm.steps += 1
    if value is None or not depth:
        return []
    if type(value) is Map and (schema := schema_name(vm, value)):
        return [Tool(schema, None, value)]
    if inner := contents_of(value):
        return [
            tool for each in inner if each is not MISSING for tool in tools_in(vm, present(each), depth - 1)
        ]
    if type(value) in (Seq, tuple, Map):
        return []
    if type(value) is Function and TOOL_NAME in value.vars:
        return [tool_for(vm, value, value.vars[TOOL_NAME])]
    if type(value) is Instance and (lister := objects.special(vm, value, LISTS_TOOLS)) is not MISSING:
        nesting = vm.note(_BEING_LISTED)
        if value in nesting:
            return []
        nesting.append(value)
        try:
            return calls.call(vm, lister, [])  # type: ignore[no-any-return]
        finally:
            nesting.pop()
    if unwrapped(value):
        function = getattr(value, "target", value)
        return [tool_for(vm, value, function.vars.get(TOOL_NAME) if type(function) is Function else None)]
    if type(value) is LocalModule:
        return module_tools(vm, value)
    foreign = value.cls if type(value) is Instance else value
    if type(foreign) in (External, Class):
        given = value.vars.get("name") if type(value) is Instance else None
        return [Tool(given if type(given) is str else foreign.name.rpartition(".")[2], None, value)]
    return [Tool(value if type(value) is str else None, None, value)]


def tool_factory(vm: Machine, function: Value) -> Instance:
    """Stands for the tools that a function picks when a run starts."""
    return vm.new_instance(_FACTORY, function=function)


_FACTORY.method(LISTS_TOOLS)(lambda vm, call: tools_in(vm, picked_by(vm, call.this.vars["function"])))


def picked_by(vm: Machine, factory: Value) -> Value:
    """All that a function which picks tools or agents may return."""
    pick = partial(calls.invoke, vm, factory, Call(list(vm.note(FACTORY_ARGUMENTS)), {}, None, is_open=True))
    return handlers.converting(vm, lambda: calls.finish(vm, pick()), lambda error: None)


def module_tools(vm: Machine, module: LocalModule) -> list[Tool]:
    """A module's decorated tools, and the function that its `TOOL_SPEC` describes."""
    names = modules.all_names(vm, module.path) if module.path.endswith(".py") else {}
    tools = [
        tool_for(vm, each, each.vars[TOOL_NAME])
        for each in names.values()
        if type(each) is Function and TOOL_NAME in each.vars
    ]
    if type(spec := names.get("TOOL_SPEC")) is Map and (name := schema_name(vm, spec)) in names:
        tools.append(tool_for(vm, names[name], name, module))
    return tools


def schema_name(vm: Machine, schema: Map) -> str | None:
    inner = vm.plain(schema.vars.get("function"))
    return name_of(vm, (inner if type(inner) is Map else schema).vars.get("name") or schema.vars.get("type"))


def prefixed(tools: Sequence[Tool], prefix: Value, separator: str = "_") -> list[Tool]:
    if prefix is None or prefix == "":
        return list(tools)
    if type(prefix) is not str:
        return [replace(tool, name=None) for tool in tools]
    return [
        replace(tool, name=tool.name and f"{prefix}{separator}{tool.name}", rank=tool.rank + 1)
        for tool in tools
    ]


def holder_of(value: Value) -> Holder | None:
    return value.vars.get(HOLDER) if isinstance(value, Instance) else None


def declare_tools(vm: Machine, value: Value, framework: str, holder: Holder | None = None) -> None:
    """Declares the tools in a value, as the holder's if there is one."""
    if vm.is_eval:
        return
    for part in _holders_in(value):
        if holder:
            vm.facts.append(Includes(holder, part))
    for tool in tools_in(vm, value):
        declare_tool(vm, tool, framework, holder)


def _holders_in(value: Value) -> Iterator[Holder]:
    if holder := holder_of(value):
        yield holder
    for each in contents_of(value):
        if holder := holder_of(present(each)):
            yield holder


def declare_tool(vm: Machine, tool: Tool, framework: str, holder: Holder | None = None) -> None:
    if any(map(unwrapped, vm.choices(tool.target))):
        declare_unit(vm, tool.target, UnitKind.TOOL, tool.name, framework, holder=holder, rank=tool.rank)
    elif tool.name and tool.declare:
        tool.declare(vm, tool.name, framework, holder)
    elif tool.name and type(schema := tool.target or tool.value) is Class:
        with placed_at(vm, schema.scope.module.file.span(schema.node)):
            ends = ("", tool.name)
            declare_link(
                vm, BehaviorType.TOOL_INVOCATION, holder, ends, "is a tool that is only a schema", framework
            )
    elif tool.name:
        ends = (holder.name if holder else "", tool.name)
        declare_link(vm, BehaviorType.TOOL_INVOCATION, holder, ends, "is a tool defined elsewhere", framework)
    else:
        declare_dynamic(vm, "some of the tools given here are only known when the code runs")


def decorator(register: Callable[[Machine, Value, Value, Call], Value], *name_keywords: str) -> Model:
    """The model of a decorator used as `@x`, `@x("name")`, `@x(name=...)`, `x(function)` or `x(func=...)`.

    `register` is given the function, the name or None, and the call that holds the options.
    """

    def model(vm: Machine, call: Call) -> Value:
        name = next(
            (each for each in call.args if isinstance(each, str | Text)), call.get(None, *name_keywords)
        )
        given = (each for each in call.args if not isinstance(each, str | Text | None))
        function = next(given, call.get(None, "func"))
        call = replace(call, kwargs={key: value for key, value in call.kwargs.items() if key != "func"})
        if function is None or (type(function) is Unknown and len(call.args) == 1 and is_decorating(vm)):
            return Native(lambda vm, inner: register(vm, inner.get(0), name or function, call))
        return register(vm, function, name, call)

    return model


def is_decorating(vm: Machine) -> bool:
    return any(vm.node is each for each in getattr(vm.statement, "decorator_list", ()))


def is_abstract(vm: Machine, function: Function) -> bool:
    vm.dependencies.add(function.definition.dependency)
    node = function.definition.node
    body = [
        each
        for each in node.body
        if not isinstance(getattr(each, "value", None), ast.Constant) or type(each) is ast.Return
    ]
    refuses = len(body) == 1 and isinstance(body[0], ast.Raise) and "NotImplemented" in ast.unparse(body[0])
    return refuses or all(isinstance(each, ast.Pass) for each in body)


def function_tool(cls: LibraryClass, attribute: str) -> None:
    """Makes a library class one of tools that have a `name`, and keep their function in this attribute."""

    def as_tool(vm: Machine, call: Call) -> Value:
        state = call.this.vars
        return [Tool(name_of(vm, state.get("name")), state.get(attribute), call.this)]

    cls.methods[LISTS_TOOLS] = as_tool


def define_tool(cls: LibraryClass, framework: str, attribute: str, positions: tuple[int, int]) -> None:
    """A `function_tool` with a constructor, which takes the function and the name at these positions.

    The function's keyword is the attribute, less any leading underscore.
    """

    def init(vm: Machine, call: Call) -> None:
        function = call.get(positions[0], attribute.lstrip("_"))
        name = shown_name(vm, function, call.get(positions[1], "name"))
        construction.initialise(vm, Call([], {attribute: function, "name": name}, call.this))
        declare_tools(vm, call.this, framework)

    function_tool(cls, attribute)
    cls.methods["__init__"] = init


def tool_decorator(cls: LibraryClass, attribute: str, name_keyword: str = "name") -> Model:
    """The model of a decorator that hands its function, as this attribute, and its options to a class."""

    def wrap(vm: Machine, function: Value, name: Value, options: Call) -> Value:
        own = {"name": shown_name(vm, function, name), attribute: function}
        return calls.call(vm, cls, [], options.kwargs | own)

    return decorator(wrap, name_keyword)


def mark_function(vm: Machine, function: Function, attributes: Mapping[str, Value]) -> None:
    """For a decorator whose result has these attributes, and can still be called."""
    for key, value in attributes.items():
        vm.heap.write(function, key, value)


def mark_tool(vm: Machine, function: Value, name: Value, framework: str) -> Value:
    """Declares a tool whose decorator leaves it a function, or a method, that can be called as it was."""
    if type(function) is not Function:
        declare_tool(vm, tool_for(vm, function, name), framework)
    else:
        mark_function(vm, function, {TOOL_NAME: shown_name(vm, function, name)})
        declare_tools(vm, function, framework)
    return function


def tool_methods(vm: Machine, this: Instance) -> tuple[Value, ...]:
    """The object's methods that have been marked as tools."""
    names = {name: None for cls in own_lineage(this.cls) for name in cls.vars}
    members = ((name, class_attribute(this.cls, name)) for name in names)
    marked = (name for name, each in members if type(each) is Function and TOOL_NAME in each.vars)
    return tuple(objects.get_attribute(vm, this, name) for name in marked)


def class_tool(
    base: LibraryClass, framework: str, *methods: str, rename: Callable[[str], str] = str, name: str = "name"
) -> None:
    """Makes a library class the base of tools that do their work in these methods."""

    def public_name(vm: Machine, thing: Value, cls: Value) -> str:
        return rename(name_of(vm, objects.find_attribute(vm, thing, name)) or cls.name)

    def declare(vm: Machine, cls: Class) -> None:
        vm.facts.append(DeclaringName(cls.name, cls.scope.module.file.path, is_base_class=True))
        for method in methods:
            function = unwrapped(class_attribute(cls, method))
            if function and not is_abstract(vm, function):
                rank = 0 if method in cls.vars else -1
                declare_unit(vm, function, UnitKind.TOOL, public_name(vm, cls, cls), framework, rank=rank)

    def as_tool(vm: Machine, call: Call) -> Value:
        return [
            Tool(public_name(vm, call.this, call.this.cls), body_of(vm, call.this, methods), call.this, -1)
        ]

    base.entry_points, base.on_subclass, base.methods[LISTS_TOOLS] = methods, declare, as_tool


def adopt(vm: Machine, cls: Class, base: LibraryClass) -> None:
    """Makes a class derive from a library's, as it does by way of classes that cannot be read."""
    if not vm.heap.owns(cls):
        return
    cls.mro += [each for each in lineage_of(base) if each not in cls.mro]
    if base.on_subclass:
        base.on_subclass(vm, cls)


def body_of(vm: Machine, this: Instance, methods: Sequence[str]) -> Value:
    """The first of these that the object has, as the repository's code or as a replacement for it."""
    for name in methods:
        if this.vars.get(name) is not None or class_attribute(this.cls, name) is not MISSING:
            return objects.get_attribute(vm, this, name)
    return None


def by_name(vm: Machine, tools: Sequence[Tool]) -> Map:
    """The tools as the dict that frameworks keep."""
    mapping = vm.new_dict({})
    for tool in tools:
        containers.set_item(vm, mapping, tool.name or Unknown(), tool.value)
    return mapping
