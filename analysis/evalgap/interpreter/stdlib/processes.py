"""Models of starting a process, which may be one of the repository's own programs."""

from __future__ import annotations

from typing import Final

from evalgap.index.source import FunctionKey
from evalgap.interpreter.execution.modules import find_module, module_attribute
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import locate
from evalgap.interpreter.values import UNKNOWN, Value, contents_of, hints_of
from evalgap.interpreter.values.entities import Call, LocalModule

LIBRARY: Final = Library()


@LIBRARY.function(
    *(f"subprocess:{name}" for name in ("run", "Popen", "call", "check_call", "check_output")),
    *(f"runpy:{name}" for name in ("run_module", "run_path")),
    "asyncio:create_subprocess_exec",
    "os:system",
)
def _start(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    if vm.is_eval and vm.scope and not vm.inside_unit:
        parts = [*call.args, *contents_of(call.get(0, "args"))]
        words = [word for text in sorted(hints_of(parts)) for word in text.split()[:20]]
        programs = {path for each in (*parts, *words) if (path := locate(vm, each)) and path.endswith(".py")}
        if "-m" in words or type(call.get(0)) is str:
            programs.update(
                filter(None, (_program(vm, word) for word in words if word.replace(".", "_").isidentifier()))
            )
        if programs:
            reason = "a program of this repository is run here, in a way that is not followed"
            vm.doubt(reason, functions=frozenset(FunctionKey(path, "") for path in programs))
    return UNKNOWN


def _program(vm: Machine, name: str) -> str | None:
    assert vm.scope
    module = find_module(vm, name, vm.scope.module.file.path)
    if type(module) is not LocalModule:
        return None
    main = module_attribute(vm, module.path, "__main__")
    return main.path if type(main) is LocalModule else module.path
