"""Models of loading code by its name, its path or its text: `importlib`, `eval` and `exec`."""

from __future__ import annotations

import re
from typing import Final

from evalgap.index.source import Dependency, FunctionKey, ReadKind
from evalgap.interpreter.execution import (
    modules,
    objects,
)
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import nothing
from evalgap.interpreter.stdlib.files import FILES_READ, locate
from evalgap.interpreter.values import (
    LOST,
    MISSING,
    Text,
    Unknown,
    Value,
    hints_of,
    join,
)
from evalgap.interpreter.values.entities import (
    Call,
    External,
    LocalModule,
)

LIBRARY: Final = Library(is_harmless=True)
SPEC: Final = LIBRARY.define("importlib:ModuleSpec")
LOADER: Final = LIBRARY.define("importlib:Loader")


@LIBRARY.function("importlib:import_module", "builtins:__import__", lifts=True)
def import_module(vm: Machine, call: Call) -> Value:
    name = call.get(0, "name")
    if type(name) is not str or not vm.scope:
        vm.risks += 1
        return join(_modules_like(vm, name) or [Unknown(lost=True, hints=hints_of([name]))])
    level = len(name) - len(name.lstrip("."))
    if level and type(package := vm.plain(call.get(1, "package"))) is str:
        name, level = f"{package.rsplit('.', level - 1)[0]}.{name[level:]}".rstrip("."), 0
    module = modules.find_module(vm, name[level:], vm.scope.module.file.path, level)
    vm.risks += vm.inside_unit or type(module) is not LocalModule
    return module


def _modules_like(vm: Machine, name: Value) -> list[Value]:
    """For an eval that fills in one part of a module's name, the repository's modules that it may mean."""
    if not (vm.is_eval and vm.scope and type(name) is Text and name.parts.count(None) == 1 and name.parts[0]):
        return []
    before, after = name.parts[0], name.parts[-1] or ""
    package = modules.find_module(vm, before.rpartition(".")[0], vm.scope.module.file.path)
    if type(package) is not LocalModule:
        return []
    folder = package.path.removesuffix("__init__.py").rstrip("/")
    vm.dependencies.add(Dependency(ReadKind.NAME, folder.rpartition("/")[2]))
    start, end = f"{folder}/{before.rpartition('.')[2]}", after.replace(".", "/")
    like = re.compile(rf"{re.escape(start)}(?!__)\w+{re.escape(end)}(/__init__)?\.py")
    return [LocalModule(path) for path in vm.codebase.paths if like.fullmatch(path)]


@LIBRARY.on_unmodelled.append
def _evaluate(vm: Machine, callee: Value, call: Call) -> Value:
    """What a test gives to `eval` or `exec` may use what its module imports, or be a file that it read."""
    runs_text = type(callee) is External and callee.name in ("builtins.eval", "builtins.exec")
    if runs_text and vm.scope and vm.scope.module.file.is_test and not vm.inside_unit:
        paths = (vm.scope.module.file.path, *(each for each in vm.note(FILES_READ) if each in vm.codebase))
        files = frozenset(FunctionKey(path, "") for path in paths)
        vm.doubt("code is run from text here, and is not followed", functions=files)
    return MISSING


@LIBRARY.function("importlib:spec_from_file_location", "importlib:SourceFileLoader")
def _spec(vm: Machine, call: Call) -> Value:
    """A file's loader and its spec stand in for each other."""
    path = locate(vm, call.get(1, "location", "path"))
    return vm.new_instance(SPEC, module=LocalModule(path) if path else LOST)


SPEC.method("load_module")(lambda vm, call: call.this.vars["module"])
SPEC.method("exec_module")(nothing)
LOADER.method("exec_module")(nothing)
LIBRARY.function("importlib:spec_from_loader")(lambda vm, call: call.get(1, "loader"))


@SPEC.getter("loader")
def _loader(vm: Machine, spec: Value) -> Value:
    """A module is loaded when it is first used."""
    return vm.new_instance(LOADER) if type(spec.vars.get("module")) is LocalModule else Unknown(of=spec)


@LIBRARY.function("importlib:module_from_spec")
def _module_from_spec(vm: Machine, call: Call) -> Value:
    return objects.get_attribute(vm, call.get(0), "module")
