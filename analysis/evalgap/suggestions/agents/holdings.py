"""Finds all that an agent holds and a run of it may set going: the repository's functions, and libraries'."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Final, NamedTuple

from evalgap.behaviors.helpers import twin_name
from evalgap.frameworks.kit.agent_spec import agent_name, spec_of
from evalgap.frameworks.kit.agents import TOOLS
from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.tools import tools_in
from evalgap.index.source import Definition, names_in
from evalgap.interpreter.execution import calls, expressions, modules, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import HOLDER, Map, Seq, Unknown, Value, contents_of, is_hidden
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    Native,
    Partial,
    Scope,
    is_a,
    lineage_of,
    own_lineage,
    unwrapped,
)
from evalgap.suggestions.agents.steering import chosen_parameters
from evalgap.suggestions.examples import fields_of, options_of
from evalgap.suggestions.validation.pure_calls import is_foreign

_CONNECTS: Final = re.compile(r"(?i)toolset|toolkit|mcp|server|launch|graph")
"""Among tools and modelled objects, those that act as soon as a run starts, or that hide what they run."""
_BUILDS_SOMETHING: Final = re.compile(
    r"default_factory=(?!list|dict|set|.*(time|uuid|now))|^(?![Ff]ield\()[\w.]+\("
)
"""A field's default that may be any object."""
GIVEN: Final = "what the test gives it"
_Found = tuple[tuple[str, ...], Value, Definition | None]


class Held(NamedTuple):
    agent: Instance | None
    keys: tuple[str, ...]
    """The setting that holds it, and the attributes that lead on from there."""
    value: Value
    definition: Definition | None
    """None for what is not the repository's code, and is not known to be harmless."""


class Scene(NamedTuple):
    """What a script has the agent do."""

    tool: str = ""
    """The one tool that may run."""
    target: str = ""
    """The agent that takes over."""
    source: str = ""
    step: str = ""
    """In a graph, the step that runs, after the routers of the source."""


class Holdings:
    def __init__(self, vm: Machine, harness: Harness, scene: Scene, ignored: Collection[str] = ()) -> None:
        self._vm = vm
        self._harness = harness
        self._scene = scene
        self._ignored = {*ignored, *harness.replaced, _plain(HOLDER)}
        self._idle: set[tuple[str, str]] = set()
        self._tools: set[int] = set()
        self._agents: list[Instance] = []

    def of(self, first: Instance | None, given: Sequence[Value] = ()) -> list[Held]:
        """With those of the agent that takes over, if that runs, and of what the test gives the run."""
        self._agents = [first] if first else []
        found = [Held(None, *each) for each in self._within((GIVEN,), tuple(given), {id(first)})]
        for agent in self._agents:
            parts = self._harness.parts(self._vm, agent, self._scene.source, self._scene.step)
            # What is in a setting as well is found there, and is gone once a test turns that off.
            own = {_plain(key): each for key, each in parts.items() if key != TOOLS or "tools" not in parts}
            for key, value in own.items():
                found += (Held(agent, *each) for each in self._under((), key, value, {id(agent)}))
        return [each for each in found if not (each.definition and self._is_idle(each.definition))]

    def _under(self, keys: tuple[str, ...], key: str, value: Value, seen: set[int]) -> Iterator[_Found]:
        if key in self._ignored and GIVEN not in keys:
            return
        if key in ("tools", _plain(TOOLS)):
            self._note_tools(value)
        yield from self._within((*keys, key), value, seen)

    def _note_tools(self, value: Value) -> None:
        tools = tools_in(self._vm, value)
        bodies = [(each.name, _twins(body.definition)) for each in tools if (body := unwrapped(each.target))]
        called = {body for name, body in bodies if name in (self._scene.tool, None)}
        self._idle |= {body for _, body in bodies} - called
        self._tools |= {id(each.value) for each in tools if each.name not in (None, self._scene.tool)}

    def _within(self, keys: tuple[str, ...], value: Value, seen: set[int]) -> Iterator[_Found]:
        if id(value) in seen:
            return
        if isinstance(value, Instance | Function | Partial | Seq | Map | Class):
            seen.add(id(value))
        if type(value) in (Function, Partial) and (function := unwrapped(value)):
            yield keys, value, function.definition
            yield from self._in_arguments(keys, function, seen)
        elif type(value) is Mock:
            set_up = [each for key, each in value.vars.items() if key != "__class__" and not is_hidden(key)]
            yield from self._within(keys, (*set_up, *value.children.values()), seen)
        elif GIVEN in keys and type(value) is Instance and type(value.cls) is not Class:
            if (is_foreign(value) or is_a(value, PATH)) and not value.cls.name.endswith("Message"):
                yield keys, value, None
        elif spec_of(value) and not (self._scene.source or self._scene.step):
            takes_over = self._is_target(value) and self._harness.on_handoff
            if (takes_over or keys[0] == self._harness.members) and value not in self._agents:
                self._agents.append(value)
        elif self._is_foreign(keys, value):
            yield keys, value, None
        elif type(value) is Class or (type(value) is Instance and type(value.cls) is Class):
            for name, method in self._methods(value):
                yield from self._within((*keys, name), method, seen)
            is_handed_over = type(value) is Class or GIVEN in keys
            if is_handed_over:
                yield from self._by_way_of((*keys, GIVEN), value, seen)
            for key, each in list(value.vars.items()) if type(value) is Instance else ():
                if is_handed_over or type(each) in (Function, Partial, Seq, tuple):
                    yield from self._under(keys, _plain(key), each, seen)
        elif self._scene.step and id(value) in self._tools and type(getattr(value, "cls", None)) is External:
            return  # A graph runs nothing of a tool that is not called.
        elif isinstance(value, Instance):
            is_passed_by = "agent" in value.vars and not self._is_target(value.vars["agent"])
            for key, each in list(value.vars.items()):
                if not (is_passed_by and key in self._harness.on_handoff):
                    yield from self._under(keys, _plain(key), each, seen)
        else:
            for each in _inside(value):
                yield from self._within(keys, each, seen)

    def _in_arguments(self, keys: tuple[str, ...], function: Function, seen: set[int]) -> Iterator[_Found]:
        """The framework builds an object of a parameter's class from what the model says."""
        definition = function.definition
        chosen = [] if self._is_idle(definition) else chosen_parameters(definition)
        for each in definition.parameters:
            if each.arg in chosen:
                yield from self._named_in(keys, each.annotation, function.closure, seen)

    def _by_way_of(self, keys: tuple[str, ...], value: Value, seen: set[int]) -> Iterator[_Found]:
        """What code can get from an object that it is handed, given the object or its class.

        A call on what it is handed is taken to be harmless, so that must hold for all of these.
        """
        cls = getattr(value, "cls", value)
        for owner, field in fields_of(cls).values() if value is cls else ():
            if field.value and _BUILDS_SOMETHING.search(ast.unparse(field.value)):
                yield from self._default_of(keys, field.value, owner.scope, seen)
            yield from self._named_in(keys, field.annotation, owner.scope, seen)
        for owner in own_lineage(cls):
            module = owner.scope.module
            parts = (each for each in owner.node.body if _may_give_something(each))
            for name in sorted(names_in(*parts) & module.vars.keys()):
                # A call of a library's function is judged where it is made.
                if type(named := modules.module_name(self._vm, module, name)) not in (External, Native):
                    yield from self._within(keys, named, seen)
            for name, member in owner.vars.items():
                if type(member) in (Instance, Unknown) and name not in (*owner.fields, "model_config"):
                    yield from self._within(keys, member, seen)

    def _default_of(
        self, keys: tuple[str, ...], field: ast.expr, scope: Scope, seen: set[int]
    ) -> Iterator[_Found]:
        """A factory of the repository's is held, and so is what it makes."""
        vm, options = self._vm, {each.arg: each.value for each in getattr(field, "keywords", ())}
        written, before, vm.scope = options.get("default_factory"), vm.heap.now, scope
        factories = vm.attempt(lambda: expressions.evaluate(vm, written, scope)) if written else []
        factory = vm.plain(factories[0][1]) if factories else None
        ends = vm.attempt(lambda: calls.call(vm, factory, [])) if type(factory) in (Function, Class) else []
        found: list[_Found] = [] if ends else [(keys, factory, None)]
        for version, made in ends:
            vm.heap.restore(version)
            found += self._within(keys, (factory, vm.plain(made)), seen)
        vm.heap.restore(before)
        yield from found

    def _named_in(
        self, keys: tuple[str, ...], annotation: ast.expr | None, scope: Scope, seen: set[int]
    ) -> Iterator[_Found]:
        names = (each for tree in options_of(annotation) for each in ast.walk(tree) if type(each) is ast.Name)
        for name in names:
            if type(value := modules.module_name(self._vm, scope.module, name.id)) in (Class, Function):
                yield from self._within(keys, value, seen)

    def _is_idle(self, definition: Definition) -> bool:
        return _twins(definition) in self._idle

    def _is_target(self, agent: Value) -> bool:
        return agent_name(self._vm, self._vm.plain(agent)) == self._scene.target

    def _is_foreign(self, keys: tuple[str, ...], value: Value) -> bool:
        if type(value) is Unknown:
            return bool(value.holds) or not self._is_data(keys)
        if type(value) is Partial:
            return True
        if type(value) is Map:
            # A provider's own kind of tool, which has it call a server, or a sub-agent built elsewhere.
            is_taking_over = "runnable" in value.vars and value.vars.get("name") == self._scene.target
            return bool(is_taking_over or value.vars.get("type") == "mcp")
        cls = value.cls if type(value) is Instance else value if type(value) is External else None
        library = next((each for each in lineage_of(cls) if type(each) is not Class), None) if cls else None
        name = getattr(library, "name", "").rpartition(".")[2]
        if not name or self._is_data(keys) or re.fullmatch(self._harness.harmless, name):
            return False
        is_unmodelled = type(library) is External and library.package != "builtins" and type(cls) is not Class
        is_agent = bool(spec_of(value))
        return is_agent or bool(_CONNECTS.search(name)) or (is_unmodelled and id(value) not in self._tools)

    def _is_data(self, keys: tuple[str, ...]) -> bool:
        return GIVEN not in keys and any(each in self._harness.data for each in keys)

    def _methods(self, value: Class | Instance) -> Iterator[tuple[str, Value]]:
        """Those that a library may call. The object's own code is followed into the rest."""
        cls = value.cls if isinstance(value, Instance) else value
        this = Instance(cls, is_open=True) if type(value) is Class else value
        members = {name: each for owner in reversed(own_lineage(cls)) for name, each in owner.vars.items()}
        functions = {name: each for name, each in members.items() if type(each) is Function}
        for name, function in functions.items():
            others = (each.definition.text for each in functions.values() if each is not function)
            is_helper = name.startswith("_") and any(f"self.{name}(" in text for text in others)
            if name != "__init__" and not is_helper and function.binding not in ("property", "cached"):
                yield name, objects.get_attribute(self._vm, this, name)
        if type(value) is Instance:
            yield from ((name, each) for name, each in members.items() if type(each) in (Seq, tuple))


def _plain(key: object) -> str:
    return str(key).strip("<>")


def _twins(definition: Definition) -> tuple[str, str]:
    """The same for a tool's sync and async bodies."""
    path, symbol = definition.key
    return path, twin_name(symbol) if "." in symbol else symbol


def _may_give_something(member: ast.stmt) -> bool:
    return ast.Lambda in (kinds := set(map(type, ast.walk(member)))) or ast.Return in kinds


def _inside(value: Value) -> Collection[Value]:
    if is_dataclass(value) and "frameworks" in type(value).__module__:
        return [getattr(value, each.name) for each in fields(value)]
    return contents_of(value)
