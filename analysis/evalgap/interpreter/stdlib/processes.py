"""Models of starting and ending a process. One of the repository's own programs is followed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Final

from evalgap.index.source import Dependency, FunctionKey, ReadKind
from evalgap.interpreter import logic
from evalgap.interpreter.execution import modules
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import programs, streams
from evalgap.interpreter.stdlib.builtins import anything, nothing
from evalgap.interpreter.stdlib.commands import code_named_in, main_of, program_in, script_at, words_in
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.values import MISSING, UNKNOWN, Seq, Text, Unknown, Value, blur, hidden
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, is_a

LIBRARY: Final = Library()
_PROCESS: Final = LibraryClass("Popen")
SCRIPT_RUNNER: Final = LibraryClass("ScriptRunner")
"""The fixture of pytest-console-scripts."""
_STARTS: Final = re.compile(r"(?i)run|spawn|popen|python|shell|bash")
_OUTPUT: Final = hidden("output")

LIBRARY.constant((3, Unknown(at_least=8), UNKNOWN, UNKNOWN, UNKNOWN), "sys:version_info")
LIBRARY.function("builtins:input")(lambda vm, call: streams.read_line(vm))
LIBRARY.function("sys:exit", "builtins:exit", "builtins:quit")(
    lambda vm, call: streams.exit_with(vm, call.get(0, "code"))
)


def _is_followed(vm: Machine) -> bool:
    vm.risks += 1
    vm.forget_files()
    return bool(vm.is_eval and vm.scope and not vm.inside_unit)


def _doubt(vm: Machine, functions: frozenset[FunctionKey]) -> None:
    if functions:
        vm.doubt(
            "a program of this repository is run here, in a way that is not followed", functions=functions
        )


def _start(vm: Machine, words: Sequence[Value], call: Call) -> Instance | None:
    """The finished process, if it is one of the repository's."""
    folder = call.get(None, "cwd")
    if (program := program_in(vm, words, folder)) is None:
        _doubt(vm, code_named_in(vm, words, folder))
        return None
    process = programs.new_process(vm, program, call.get(None, "env"), call.get(None, "input"))
    status, servers = programs.start(vm, process)
    if servers and vm.stack:
        # The eval may write the protocol's messages itself, or reach the server over the network.
        file, served = vm.stack[0].file, blur(servers).holds
        vm.dependencies.add(Dependency(ReadKind.TEXT, file.path))
        named = frozenset(key for key in served if key.symbol.rpartition(".")[2] in file.words)
        _doubt(vm, served if "tools/call" in file.text else named)
    if call.kwargs.keys().isdisjoint(("stdout", "capture_output")) and streams.is_captured(vm):
        streams.write(vm, None, [streams.contents(vm, process.output)])
    return vm.new_instance(_PROCESS, returncode=status, **{_OUTPUT: process.output})


@LIBRARY.on_unmodelled.append
def _given_import_string(vm: Machine, callee: Value, call: Call) -> Value:
    """In a program that an eval has started, a library may be told what to serve as `module:name`."""
    if programs.is_in_child(vm) and not vm.inside_unit and type(callee) is External and vm.scope:
        _doubt(vm, code_named_in(vm, [each for each in call.args[:1] if type(each) is str and ":" in each]))
    return MISSING


@LIBRARY.on_unmodelled.append
def _given_command(vm: Machine, callee: Value, call: Call) -> Value:
    """A test may have a plug-in's fixture or a library start a program."""
    is_from_test = vm.is_eval and vm.scope and vm.scope.module.file.is_test and not vm.inside_unit
    name = callee.last if type(callee) is External else getattr(callee, "name", "")
    if is_from_test and _STARTS.match(name) and not getattr(callee, "run", None):
        words = [word for each in call.args for word in _command_in(vm, each)]
        if program := program_in(vm, words, call.get(None, "cwd")):
            _doubt(vm, frozenset([FunctionKey(program.path, "")]))
    return MISSING


def _command_in(vm: Machine, value: Value) -> list[Value]:
    is_words = type(value := vm.plain(value)) in (str, Text, Seq, tuple) or is_a(value, PATH)
    return words_in(vm, value) if is_words else [UNKNOWN]


def _finished(vm: Machine, call: Call, checks: Value = False) -> Instance | None:
    process = (
        _start(vm, words_in(vm, call.get(0, "args", "cmd", "command")), call) if _is_followed(vm) else None
    )
    if process and logic.truth(vm, checks):
        _check(vm, Call([], {}, process))
    return process


@_PROCESS.method("check_returncode")
def _check(vm: Machine, call: Call) -> Value:
    status = call.this.vars["returncode"]
    error = vm.error("subprocess.CalledProcessError")
    error.is_open = True
    vm.heap.write(error, "returncode", status)
    return logic.decide(vm, status, partial(vm.throw, error), lambda: None)


@LIBRARY.function("subprocess:run", "subprocess:Popen")
def _run(vm: Machine, call: Call) -> Value:
    process = _finished(vm, call, call.get(None, "check"))
    return process or UNKNOWN


@SCRIPT_RUNNER.method("run", "run_inprocess", "run_subprocess")
def _run_script(vm: Machine, call: Call) -> Value:
    command = call.get(0, "command")
    words = (*call.args, *call.spread) if call.args[1:] or call.spread else command
    return _run(vm, Call([words], call.kwargs | {"stdout": None}))


_PROCESS.getter("success")(lambda vm, this: logic.negate(vm, this.vars["returncode"]))


def _call(vm: Machine, call: Call, checks: bool = False) -> Value:
    process = _finished(vm, call, checks)
    return process.vars["returncode"] if process else UNKNOWN


LIBRARY.function("subprocess:call", "os:system")(_call)
LIBRARY.function("subprocess:check_call")(partial(_call, checks=True))


def _printed(vm: Machine, call: Call, checks: bool = False) -> Value:
    process = _finished(vm, Call(call.args, call.kwargs | {"stdout": None}), checks)
    return _output(vm, process) if process else UNKNOWN


LIBRARY.function("subprocess:getoutput")(_printed)
LIBRARY.function("subprocess:check_output")(partial(_printed, checks=True))
LIBRARY.function("asyncio:create_subprocess_shell")(_run)


@LIBRARY.function("asyncio:create_subprocess_exec")
def _run_words(vm: Machine, call: Call) -> Value:
    return _run(vm, Call([(*call.args, *call.spread)], call.kwargs))


@_PROCESS.getter("stdout", "stderr")
def _output(vm: Machine, this: Value) -> Value:
    return streams.contents(vm, this.vars[_OUTPUT])


_PROCESS.method("communicate")(lambda vm, call: (_output(vm, call.this),) * 2)
_PROCESS.method("wait")(lambda vm, call: call.this.vars["returncode"])
_PROCESS.method("poll")(anything)
_PROCESS.method("terminate", "kill", "send_signal")(nothing)


def _run_here(vm: Machine, path: str | None, name: Value) -> Value:
    """`runpy` runs a file anew, in the eval's own process."""
    if path and _is_followed(vm):
        module = programs.run_file(vm, path, name)
    elif path and name != "__main__" and not vm.is_eval:
        # At a module's top level it stands in for an import.
        vm.dependencies.add(Dependency(ReadKind.TEXT, path))
        module = vm.modules.load(vm, path)
    else:
        return UNKNOWN
    return vm.new_dict({key: modules.module_name(vm, module, key) for key in list(module.vars)})


@LIBRARY.function("runpy:run_module")
def _run_module(vm: Machine, call: Call) -> Value:
    name = vm.plain(call.get(0, "mod_name"))
    return _run_here(vm, main_of(vm, name), call.get(2, "run_name", default=name))


@LIBRARY.function("runpy:run_path")
def _run_path(vm: Machine, call: Call) -> Value:
    given = call.get(0, "path_name")
    if (path := script_at(vm, given)) is None and _is_followed(vm):
        _doubt(vm, code_named_in(vm, words_in(vm, (given,))))
    return _run_here(vm, path, call.get(2, "run_name", default="<run_path>"))
