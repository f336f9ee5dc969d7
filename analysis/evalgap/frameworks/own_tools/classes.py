"""Tools that are classes: which classes are tools, the method that runs each one, and its name."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Final

from evalgap.frameworks.kit.facts import DeclaringName, declare_unit
from evalgap.frameworks.kit.tools import is_abstract, name_of
from evalgap.frameworks.own_tools.offers import Offers, names_a_tool, schemas_in
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter import exploration
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import (
    Class,
    Function,
    Instance,
    LibraryClass,
    Partial,
    own_lineage,
    unwrapped,
)
from evalgap.model import UnitKind

_VERBS: Final = (
    "execute|exec",
    "run",
    "invoke",
    "call",
    "forward|handle|handler|apply|perform|act|use|process",
)
_RUNS: Final = [
    re.compile(rf"_*(?:a_?|async_|do_)?(?:{verbs})(?:_(?:async|sync|tool|impl|action|command))?_*")
    for verbs in _VERBS
]
"""Names of entry methods, the likeliest first."""
_RUNS_IN_PART: Final = re.compile(rf"_*a?({'|'.join(_VERBS[:3])})_")
"""Names of other steps on the way from a model's call to the work, such as `run_checked`."""
_DESCRIBES: Final = re.compile(
    r"name|descri|schema|param|spec|definition|declaration|info|metadata|format|valid|avail|enabled"
    r"|^_*(to|as|is|has|can|should|requires?|needs|on)_|^__|close|cleanup|setup"
)
_NAMES: Final = ("name", "tool_name", "NAME", "_name", "get_name")
_SCHEMAS: Final = re.compile(
    r"schema|spec|definition|declaration|describe|info|to_(param|openai|dict|tool)", re.I
)
_PROSE_OR_SCHEMA: Final = re.compile(rf"descri|param|args|{_SCHEMAS.pattern}", re.I)
_SET_ON_SELF: Final = re.compile(r"self\.(\w+)(?::[^=\n]*)? = ")
_CALLS_HELD_FUNCTION: Final = re.compile(r"self\._?(?:func|fn|function|handler|callback)\(")
_ARGUMENTS: Final = frozenset({"args", "arguments", "params", "parameters", "input", "tool_input"})


def members_of(vm: Machine, cls: Class) -> set[str]:
    """The names of its attributes, methods and fields, and of what its constructors set."""
    found: set[str] = set()
    for each in own_lineage(cls):
        vm.dependencies.add(Dependency(ReadKind.TEXT, each.scope.module.file.path))
        found.update(each.vars, each.fields)
        if init := unwrapped(each.vars.get("__init__")):
            found.update(_SET_ON_SELF.findall(init.definition.text))
    return found


def is_described(vm: Machine, cls: Class) -> bool:
    """Whether it has what a model is told of a tool."""
    return any(_PROSE_OR_SCHEMA.search(each) or each in _NAMES for each in members_of(vm, cls))


def looks_like_tool(vm: Machine, cls: Class) -> bool:
    """Whether it has a name, and a description or a schema."""
    members = members_of(vm, cls)
    return not members.isdisjoint(_NAMES) and any(map(_PROSE_OR_SCHEMA.search, members))


def is_named_in(vm: Machine, cls: Class, offers: Offers) -> bool:
    """Whether it has the name of a schema that is sent."""
    is_possible = offers.names and looks_like_tool(vm, cls) and not _is_a_frameworks(cls)
    return bool(is_possible and entry_methods(vm, cls) and tool_name(vm, cls) in offers.names)


def can_be_run(cls: Class) -> bool:
    return not _is_a_frameworks(cls) and bool(_running(list(_methods(own_lineage(cls)))))


def _is_a_frameworks(cls: Class) -> bool:
    return any(type(each) is LibraryClass and each.on_subclass for each in cls.mro)


def is_offered(vm: Machine, cls: Class, offers: Offers) -> bool:
    """Whether a project that sends tools to a model sends objects of this class."""
    if _is_a_frameworks(cls):
        return False
    if any(names_a_tool(getattr(each, "name", "")) for each in cls.mro):
        return is_described(vm, cls)
    members = members_of(vm, cls)
    # A registry builds schemas too, but of other objects than itself.
    is_one_tool = not members.isdisjoint(_NAMES) or len(own_lineage(cls)) > 1
    fits_a_schema = any(shape <= members for shape in offers.shapes)
    return fits_a_schema or (is_one_tool and any(map(_writes_own_schema, own_lineage(cls))))


def _writes_own_schema(cls: Class) -> bool:
    file = cls.scope.module.file
    return any(
        (isinstance(name := fields.get("name"), ast.Constant) and len(list(schemas_in(file, cls.node))) == 1)
        or (name and ast.unparse(name).startswith(("self.", "cls.", "type(self)")))
        for statement in cls.node.body
        if _SCHEMAS.search(file.lines[statement.lineno - 1]) or "tool" in getattr(statement, "name", "")
        for fields in schemas_in(file, statement)
    )


def entry_methods(vm: Machine, cls: Class) -> dict[str, Function]:
    """The method in which a class does a tool's work, with its async twin, unless subclasses must."""
    lineage = own_lineage(cls)
    methods = _methods(lineage)
    inherited = _methods(lineage[1:])
    left_open = [name for base in lineage for name, each in _methods([base]).items() if is_abstract(vm, each)]
    templates = [inherited[name] for name in _running(list(inherited)) if name not in cls.vars]
    hooks = [name for name in methods if any(f"self.{name}(" in each.definition.text for each in templates)]
    # Of what a base's entry method calls, the step that it leaves to subclasses is the tool's own work.
    steps = [name for name in hooks if name in left_open] or [
        name for name in hooks if name in cls.vars and name in inherited
    ]
    public = [name for name in methods if not name.startswith("_")]
    chosen = (
        _running(left_open)
        or _running(steps)
        or _only_worker(steps, methods)
        or _running(public)
        or _running(list(methods))
        or _only_worker(left_open, methods)
        or list(filter(_RUNS_IN_PART.match, left_open))
        or _only_worker(public, methods)
    )
    return {name: methods[name] for name in chosen if name in methods and not is_abstract(vm, methods[name])}


def _methods(lineage: list[Class]) -> dict[str, Function]:
    return {
        name: function
        for cls in reversed(lineage)
        for name, member in cls.vars.items()
        if (function := unwrapped(member)) and function.binding not in ("property", "cached")
    }


def _running(names: list[str]) -> list[str]:
    return next(filter(None, (list(filter(pattern.fullmatch, names)) for pattern in _RUNS)), [])


def _only_worker(names: list[str], methods: dict[str, Function]) -> list[str]:
    """The one that does more than describe, or else the one that takes a call's arguments."""
    workers = [name for name in dict.fromkeys(names) if name in methods and not _DESCRIBES.search(name)]
    if len(workers) > 1:
        workers = [name for name in workers if _takes_arguments(methods[name])]
    return workers if len(workers) == 1 else []


def _takes_arguments(method: Function) -> bool:
    return bool(method.definition.node.args.kwarg or _ARGUMENTS.intersection(method.definition.positional))


def tool_name(vm: Machine, cls: Class) -> str | None:
    """From an attribute, a property, a getter, the constructor or the schema."""
    before, facts = vm.heap.now, len(vm.facts)
    vm.scope, vm.node = cls.scope, cls.node
    name = None
    for read in _name_sources(vm, cls):
        if (ends := vm.attempt(read)) and (name := ends[0][1]):
            break
        vm.heap.restore(before)
    vm.heap.restore(before)
    del vm.facts[facts:]
    return name


def _name_sources(vm: Machine, cls: Class) -> Iterator[Callable[[], str | None]]:
    def read(member: str, builds: bool) -> str | None:
        value = objects.get_attribute(vm, exploration.any_instance(vm, cls, builds), member)
        value = vm.plain(calls.call(vm, value, []) if type(value) in (Function, Partial) else value)
        if member in _NAMES:
            return name_of(vm, value)
        state = getattr(value, "vars", {})
        return name_of(vm, getattr(vm.plain(state.get("function", value)), "vars", {}).get("name"))

    members = members_of(vm, cls)
    named = [each for each in _NAMES if each in members] or ["name"]
    yield from (partial(read, each, builds) for builds in (False, True) for each in named)
    yield from (partial(read, each, True) for each in sorted(members) if _SCHEMAS.search(each))


def declare_class(vm: Machine, cls: Class, framework: str, is_certain: bool = False) -> None:
    """A class with no name is taken for a base or a wrapper, unless it derives from one, or `is_certain`."""
    vm.facts.append(DeclaringName(cls.name, cls.scope.module.file.path, is_base_class=True))
    if not (entries := entry_methods(vm, cls)):
        return
    name = tool_name(vm, cls)
    own = {method: function for method, function in entries.items() if method in cls.vars}
    is_root = (
        not any(names_a_tool(getattr(each, "name", "")) for each in cls.mro[1:])
        and len(own_lineage(cls)) == 1
    )
    is_wrapper = any(_CALLS_HELD_FUNCTION.search(each.definition.text) for each in own.values())
    if name is None and (not own or is_wrapper or (is_root and not is_certain)):
        return
    # A name that is worked out when the code runs is mostly the class's, in snake case.
    names = [name] if name else [cls.name, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.name).lower()]
    for (method, function), each in product(entries.items(), names):
        declare_unit(vm, function, UnitKind.TOOL, each, framework, rank=0 if method in own else -1)
    inherited, entry = _methods(own_lineage(cls)[1:]), next(iter(entries.values())).definition.key
    for method, function in _methods([cls]).items():
        if method in inherited and method not in entries and _RUNS_IN_PART.match(method):
            declare_unit(vm, function, UnitKind.HELPER, names[0], framework, serves=entry)


def entry_of(vm: Machine, this: Instance) -> Value:
    """An object's entry method, bound."""
    return next((objects.get_attribute(vm, this, each) for each in entry_methods(vm, this.cls)), None)
