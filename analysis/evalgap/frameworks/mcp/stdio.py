"""One of the repository's own MCP servers, as a client sees it that starts it as a process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Final

from evalgap.frameworks.kit.tools import LISTS_TOOLS, Tool, prefixed, tools_in
from evalgap.index.source import FunctionKey
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import programs
from evalgap.interpreter.stdlib.commands import Program, program_in, words_in
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.values import Map, Text, Unknown, Value, hidden, join, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, LocalModule, is_a

LAUNCH: Final = LibraryClass("StdioServer")
_PROGRAM: Final = hidden("program")
_RUNNING: Final = hidden("running")
_NESTED: Final = ("params", "server_params", "connection_params", "mcpServers")


def launch_in(vm: Machine, value: Value, cls: LibraryClass = LAUNCH, depth: int = 3) -> Instance | None:
    """The server that a script's path or some settings start, if it is the repository's."""
    value = vm.plain(value)
    if is_a(value, LAUNCH):
        return value if cls is LAUNCH else vm.heap.new(Instance(cls, dict(value.vars)))
    if isinstance(value, str | Text) or is_a(value, PATH):
        return _launch(vm, cls, {"command": "python", "args": (value,)})
    if not depth or not isinstance(value, Map | Instance):
        return None
    if "command" in value.vars:
        return _launch(vm, cls, value.vars)
    inner = [value.vars[key] for key in _NESTED if key in value.vars]
    only = [present(each) for each in value.vars.values()] if type(value) is Map else []
    return launch_in(vm, (inner or only)[0], cls, depth - 1) if len(inner or only) == 1 else None


def _launch(vm: Machine, cls: LibraryClass, settings: Mapping[Value, Value]) -> Instance | None:
    command, arguments = settings["command"], settings.get("args")
    words = words_in(vm, (command, *containers.items_of(vm, arguments)) if arguments else command)
    if (program := program_in(vm, words, settings.get("cwd"))) is None:
        return None
    # Code that is not followed may start it too.
    state = {**settings, _PROGRAM: program, hidden("module"): LocalModule(program.path)}
    return vm.heap.new(Instance(cls, state))


def with_server(vm: Machine, launch: Instance, action: Callable[[Value], Value]) -> Value:
    """Acts on the server inside its process, which starts when first needed."""
    program: Program = launch.vars[_PROGRAM]
    if type(running := launch.vars.get(_RUNNING)) is not tuple:
        if vm.on_call:
            # Whoever judges what the code does must know that it starts a program.
            vm.on_call(vm.library.lookup("subprocess.Popen"), Call([], {}))
        process = programs.new_process(vm, program, launch.vars.get("env"))
        unknown = Unknown(holds=frozenset([FunctionKey(program.path, "")]))
        running = (process, join(programs.start(vm, process)[1] or [unknown]))
        if vm.is_eval:
            vm.heap.write(launch, _RUNNING, running)
    process, server = running
    return programs.inside(vm, process, lambda: vm.each(server, action))


def served_tools(vm: Machine, launch: Instance) -> list[Tool]:
    found: list[Tool] = []
    with_server(vm, launch, lambda server: found.extend(tools_in(vm, server)))
    return found


@LAUNCH.method(LISTS_TOOLS)
def _tools(vm: Machine, call: Call) -> Value:
    return prefixed(served_tools(vm, call.this), call.this.vars.get("tool_prefix"))
