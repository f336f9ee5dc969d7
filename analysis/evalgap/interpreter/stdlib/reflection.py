"""Models of code that looks through code: `dir`, `inspect`, `pkgutil` and entry points."""

from __future__ import annotations

import posixpath
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.index.source import WORD
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import calls, containers, modules, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import read_file
from evalgap.interpreter.stdlib.patches import resolve
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Many,
    Text,
    Unknown,
    Value,
    derived,
    hints_of,
    is_hidden,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Native,
    Partial,
    own_lineage,
)

LIBRARY: Final = Library(is_harmless=True)
MODULE_INFO: Final = LIBRARY.define("pkgutil:ModuleInfo", is_closed=True)
ENTRY_POINT: Final = LIBRARY.define("importlib.metadata:EntryPoint")
ENTRY_POINT.is_harmless = False


def _is_library_data(value: Value) -> bool:
    """Such as a compiled pattern. Each one would pass any test that a search puts to a module's members."""
    return type(value) is Unknown and not value.lost and not value.holds


def _member_names(vm: Machine, thing: Value) -> list[str] | None:
    """The names that the repository's code gives to a module, class or object. None for anything else."""
    if type(thing) is LocalModule:
        names = modules.own_names(vm, thing.path)
        return sorted(each for each in names if not _is_library_data(objects.get_attribute(vm, thing, each)))
    cls = thing.cls if type(thing) is Instance else thing
    if type(cls) is not Class:
        return None
    holders = [thing, *own_lineage(cls)]
    found = {name for each in holders for name, value in each.vars.items() if value is not MISSING}
    return sorted(name for name in found if type(name) is str and not is_hidden(name))


@LIBRARY.function("builtins:dir", lifts=True)
def _dir(vm: Machine, call: Call) -> Value:
    names = _member_names(vm, call.get(0))
    return derived(*call.args) if names is None else vm.new_list(names)


@LIBRARY.function("builtins:id", lifts=True)
def _identity(vm: Machine, call: Call) -> Value:
    return id(call.get(0)) if type(call.get(0)) in (Class, Function) else UNKNOWN


@LIBRARY.function("inspect:getmembers", lifts=True)
def _members(vm: Machine, call: Call) -> Value:
    thing, predicate = call.get(0, "object"), call.get(1, "predicate")
    if (names := _member_names(vm, thing)) is None:
        return derived(thing)
    pairs = [(name, objects.get_attribute(vm, thing, name)) for name in names]
    verdicts = [predicate is None or logic.truth(vm, calls.call(vm, predicate, [each])) for _, each in pairs]
    return vm.new_list(
        pair if verdict else Many(pair)
        for pair, verdict in zip(pairs, verdicts, strict=True)
        if verdict is not False
    )


def _kind_test(name: str, holds: Callable[[Value], bool]) -> None:
    @LIBRARY.function(f"inspect:{name}", lifts=True)
    def model(vm: Machine, call: Call) -> Value:
        value = call.get(0)
        return UNKNOWN if type(value) in (Unknown, External, Native) else holds(value)


def _is_method(value: Value) -> bool:
    return type(value) is Partial and getattr(value.target, "defining_class", None) is not None


_kind_test("isclass", lambda value: type(value) in (Class, LibraryClass))
_kind_test("isfunction", lambda value: type(value) is Function)
_kind_test("ismethod", _is_method)
_kind_test("isroutine", lambda value: type(value) is Function or _is_method(value))
_kind_test("ismodule", lambda value: type(value) is LocalModule)
_kind_test("isabstract", lambda value: type(value) is Class and bool(kinds.abstract_methods(value)))


@LIBRARY.function("inspect:getdoc", lifts=True)
def _docstring(vm: Machine, call: Call) -> Value:
    return objects.get_attribute(vm, call.get(0), "__doc__")


def _modules_on(vm: Machine, call: Call, is_deep: bool) -> Value:
    prefix, found = vm.plain(call.get(1, "prefix", default="")), list[Value]()

    def walk(folder: str, prefix: str) -> None:
        for name, path in modules.modules_in(vm, folder).items():
            is_package = posixpath.basename(path) == "__init__.py"
            found.append(
                vm.new_instance(MODULE_INFO, module_finder=UNKNOWN, name=prefix + name, ispkg=is_package)
            )
            if is_package and is_deep:
                walk(posixpath.dirname(path), f"{prefix}{name}.")

    for entry in containers.items_of(vm, call.get(0, "path", default=UNKNOWN)):
        folder = vm.plain(objects.to_text(vm, entry))
        if type(folder) is str and type(prefix) is str:
            walk(posixpath.normpath(folder).strip("/."), prefix)
        else:
            found.append(
                Many(vm.new_instance(MODULE_INFO, module_finder=UNKNOWN, name=Text(), ispkg=UNKNOWN))
            )
    return vm.new_list(found)


# Not harmless: they read folders.
LIBRARY.constant(Native(partial(_modules_on, is_deep=False), name="iter_modules"), "pkgutil:iter_modules")
LIBRARY.constant(Native(partial(_modules_on, is_deep=True), name="walk_packages"), "pkgutil:walk_packages")


@MODULE_INFO.method("__iter__")
def _info_fields(vm: Machine, call: Call) -> Value:
    return vm.new_list(call.this.vars.values())


@MODULE_INFO.method("__getitem__")
def _info_field(vm: Machine, call: Call) -> Value:
    return containers.get_item(vm, _info_fields(vm, call), call.get(0))


def _entry_points(vm: Machine, call: Call) -> Value:
    """The plug-ins that the project itself declares. Those of other distributions hold no unit."""
    vm.risks += 1
    if type(group := vm.plain(call.get(None, "group"))) is not str:
        return UNKNOWN
    texts = {name: read_file(vm, name) for name in ("pyproject.toml", "setup.cfg", "setup.py")}
    declaring = [name for name, text in texts.items() if type(text) is str and group in text]
    try:
        project = tomllib.loads(texts["pyproject.toml"])["project"] if declaring == ["pyproject.toml"] else {}
    except (tomllib.TOMLDecodeError, KeyError):
        return UNKNOWN
    if declaring and not project:
        return UNKNOWN
    declared = project.get("entry-points", {}).get(group, {})
    return vm.new_list(vm.new_instance(ENTRY_POINT, name=name, value=path) for name, path in declared.items())


LIBRARY.constant(Native(_entry_points, name="entry_points"), "importlib.metadata:entry_points")


def _locate(vm: Machine, call: Call) -> Value:
    """What "shop.tools:refund" or "shop.tools.refund" names."""
    vm.risks += 1
    path = call.get(0, "name", "path")
    if type(path) is not str:
        return Unknown(lost=True, hints=frozenset(WORD.findall(" ".join(hints_of([path])))))
    return resolve(vm, ".".join(WORD.findall(path.partition("[")[0])))


# Not harmless: they import.
LIBRARY.constant(Native(_locate, name="locate", lifts=True), "pkgutil:resolve_name", "pydoc:locate")
ENTRY_POINT.method("load")(lambda vm, call: _locate(vm, Call([call.this.vars.get("value")], {})))
