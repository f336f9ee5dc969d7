"""CrewAI projects: `@CrewBase` classes with their config files, and crews written wholly in JSON."""

from __future__ import annotations

import posixpath
from typing import Final

from evalgap.frameworks.crewai.crews import AGENT, CONFIG_KEY, CREW, TASK
from evalgap.frameworks.crewai.tools import BASE_TOOL, NAME
from evalgap.frameworks.kit.configs import at_word, imported, read_config
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution import calls, containers, modules, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import locate
from evalgap.interpreter.values import LOST, UNKNOWN, Map, Seq, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Model,
    Partial,
    own_members,
)
from evalgap.model import UnitKind

LIBRARY: Final = Library()
PROJECT: Final = LibraryClass("CrewBase")
_ROLE: Final = hidden("crew role")
_CONFIG_FILES: Final = {"agents": hidden("agents file"), "tasks": hidden("tasks file")}


def _marking(role: str) -> Model:
    def mark(vm: Machine, call: Call) -> Value:
        method = call.get(0)
        if type(method) is Function:
            vm.heap.write(method, _ROLE, role)
            if role in ("agent", "task", "crew") and vm.heap.owns(method):
                method.model = lambda vm, inner: _once(vm, method, role, inner)
            elif role.endswith("kickoff"):
                declare_unit(vm, method, UnitKind.HOOK, None, NAME)
        return method

    return mark


for _role in (
    "callback",
    "llm",
    "cache_handler",
    "output_json",
    "output_pydantic",
    "agent",
    "task",
    "crew",
    "tool",
    "before_kickoff",
    "after_kickoff",
):
    LIBRARY.function(f"crewai.project:{_role}")(_marking(_role))


def _once(vm: Machine, method: Function, role: str, call: Call) -> Value:
    """A factory method gives one object for each project."""
    this = call.get(0)
    if not isinstance(this, Instance):
        return calls.enter(vm, method, call)
    if (role, method) not in this.vars:
        vm.heap.write(this, (role, method), made := calls.enter(vm, method, call))
        for when in ("before", "after") if role == "crew" and isinstance(made, Instance) else ():
            hooks = _methods(this, f"{when}_kickoff")
            vm.heap.write(made, f"{when}_kickoff_callbacks", tuple(hooks.values()))
            for hook in hooks.values():
                declare_unit(vm, hook, UnitKind.HOOK, None, NAME, holder=holder_of(made))
    return this.vars[role, method]


def _methods(this: Instance, role: str) -> dict[str, Value]:
    return {
        name: Partial(each, (this,))
        for name, each in own_members(this.cls).items()
        if type(each) is Function and each.vars.get(_ROLE) == role
    }


@LIBRARY.function("crewai:CrewBase")
def _crew_base(vm: Machine, call: Call) -> Value:
    cls = call.get(0)
    if type(cls) is Class and vm.heap.owns(cls):
        for kind in ("agents", "tasks"):
            given = cls.vars.pop(f"{kind}_config", None)
            relative = given if type(given) is str else f"config/{kind}.yaml"
            cls.vars[_CONFIG_FILES[kind]] = posixpath.normpath(
                posixpath.join(posixpath.dirname(cls.scope.module.file.path), relative)
            )
            cls.vars.pop(kind, None)
        cls.mro.append(PROJECT)
    return cls


def _config(vm: Machine, this: Instance, kind: str) -> Value:
    if (kept := f"{kind}_config") not in this.vars:
        vm.heap.write(
            this, kept, data := read_config(vm, objects.get_attribute(vm, this, _CONFIG_FILES[kind]))
        )
        for key, entry in data.entries() if type(data) is Map else ():
            if type(entry) is Map:
                vm.heap.write(entry, CONFIG_KEY, key)
                _link_methods(vm, this, entry)
    return this.vars[kept]


def _link_methods(vm: Machine, this: Instance, entry: Map) -> None:
    """Replaces the names of factory methods with what they make."""
    for key, role in (("tools", "tool"), ("agent", "agent"), ("context", "task")):
        methods, named = _methods(this, role), entry.vars.get(key)
        if named is not None:
            names = named.items if type(named) is Seq else [named]
            made = [
                calls.call(vm, methods[name], []) if name in methods else name
                for name in names
                if type(name) is str
            ]
            vm.heap.write(entry, key, vm.new_list(made) if type(named) is Seq or not made else made[0])


PROJECT.getter("agents_config")(lambda vm, this: _config(vm, this, "agents"))
PROJECT.getter("tasks_config")(lambda vm, this: _config(vm, this, "tasks"))
PROJECT.getter("agents")(
    lambda vm, this: vm.new_list(calls.call(vm, each, []) for each in _methods(this, "agent").values())
)
PROJECT.getter("tasks")(
    lambda vm, this: vm.new_list(calls.call(vm, each, []) for each in _methods(this, "task").values())
)


@LIBRARY.function("crewai:load_crew")
def _load_crew(vm: Machine, call: Call) -> Value:
    path = locate(vm, call.get(0, "source", "path"))
    return (read_crew(vm, path) if path else UNKNOWN, UNKNOWN)


def read_crew(vm: Machine, path: str) -> Value:
    crew = read_config(vm, path)
    if type(crew) is not Map or "tasks" not in crew.vars or f"{path}c" in vm.codebase.contents:
        return UNKNOWN
    made: dict[Value, Value] = {}
    for name in containers.items_of(vm, crew.vars.get("agents") or ()):
        stem = posixpath.join(posixpath.dirname(path), "agents", name if type(name) is str else "")
        file = f"{stem}.jsonc" if f"{stem}.jsonc" in vm.codebase.contents else f"{stem}.json"
        if type(entry := read_config(vm, file)) is Map:
            with at_word(vm, file, "role"):
                made[name] = calls.call(vm, AGENT, [], _resolved(vm, path, entry, made) | {CONFIG_KEY: name})
    agents, tasks = list(made.values()), []
    for number, entry in enumerate(containers.items_of(vm, crew.vars["tasks"]), 1):
        if type(entry) is Map:
            name = given if type(given := entry.vars.get("name")) is str else f"task {number}"
            with at_word(vm, path, f'"{name}"'):
                made[name] = calls.call(vm, TASK, [], _resolved(vm, path, entry, made) | {CONFIG_KEY: name})
            tasks.append(made[name])
    with at_word(vm, path, "{"):
        members = {"agents": vm.new_list(agents), "tasks": vm.new_list(tasks)}
        return calls.call(vm, CREW, [], _resolved(vm, path, crew, made) | members)


def _resolved(vm: Machine, path: str, entry: Map, made: dict[Value, Value]) -> dict[str, Value]:
    """An entry's settings, with each reference replaced by what it refers to."""

    def resolve(key: str, value: Value) -> Value:
        if type(value) is Seq:
            return vm.new_list(resolve(key, item) for item in value.items)
        if type(value) is Map and type(dotted := value.vars.get("python")) is str:
            module, _, name = dotted.rpartition(".")
            return imported(vm, path, module, name)
        if type(value) is not str:
            return value
        if key == "tools":
            return _tool(vm, path, value)
        return made.get(value, value) if key in ("agent", "context", "manager_agent") else value

    return {key: resolve(key, value) for key, value in entry.entries() if type(key) is str}


def _tool(vm: Machine, path: str, reference: str) -> Value:
    kind, _, name = reference.rpartition(":")
    if kind == "custom":
        file = posixpath.join(posixpath.dirname(path), "tools", f"{name}.py")
        vm.dependencies.add(Dependency(ReadKind.NAME, name))
        names = modules.all_names(vm, file).values() if file in vm.codebase else ()
        found: Value = next((each for each in names if type(each) is Class and BASE_TOOL in each.mro), LOST)
    elif kind and kind != "platform":
        found = imported(vm, path, kind, name)
    else:
        found = External(f"crewai_tools.{name}")
    return vm.heap.new(Instance(found, {}, is_open=True)) if type(found) is Class else found
