"""Loads modules once, and keeps what each load read so that an edit redoes only what it touches.

A loaded module is a pure function of the files. What its top level changes in other modules is
rolled back and kept as `effects`, which each run that uses the module applies for itself.
"""

from __future__ import annotations

import posixpath
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Final

from evalgap.index.codebase import Codebase
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution import calls, statements
from evalgap.interpreter.heap import ABSENT, ROOT, Heap, changes
from evalgap.interpreter.library import Library
from evalgap.interpreter.limits import failure
from evalgap.interpreter.machine import Focus, Machine, Note
from evalgap.interpreter.values import ITEMS, LOST, MISSING, Unknown, Value, join, same
from evalgap.interpreter.values.entities import Class, External, LazyImport, LocalModule, Module

_FOLLOWING: Final = Note(list[tuple[Module, str]])
"""The globals whose imports are being followed, which may form a cycle."""


class _Reenter(BaseException):
    """An import cycle was entered at another member than its first."""

    def __init__(self, entered: str, first: str) -> None:
        self.entered = entered
        self.first = first


class Modules:
    def __init__(self, codebase: Codebase, library: Library) -> None:
        self.codebase = codebase
        self.library = library
        self.heap = Heap()
        self.dependencies: dict[str, frozenset[Dependency]] = {}
        """What loading each module read. It outlives the module, and may come from another process."""
        self.poll: Callable[[], None] | None = None
        self._loaded: dict[str, Module] = {}
        self._loading: dict[str, Module] = {}

    @contextmanager
    def run(self, focus: Focus | None = None, lenient: bool = False) -> Iterator[Machine]:
        """A machine whose changes are all undone afterwards."""
        try:
            with self.heap.undone_afterwards():
                yield Machine(self, focus, lenient)
        finally:
            if not self._loading:
                self.heap.forget_authors()

    @contextmanager
    def polling(self, poll: Callable[[], None]) -> Iterator[None]:
        """Calls `poll` as an eval enters a function. It may raise a `BaseException` to abandon the eval."""
        self.poll = poll
        try:
            yield
        finally:
            self.poll = None

    def dependents(self, dependencies: set[Dependency]) -> set[Dependency]:
        """These reads, and every module whose loading made one of them."""
        found, fresh = set(dependencies), dependencies
        while fresh:
            stale = [
                path for path, dependency in self.dependencies.items() if not dependency.isdisjoint(fresh)
            ]
            fresh = {Dependency(ReadKind.MODULE, path) for path in stale} - found
            found |= fresh
        return found

    def invalidate(self, dependencies: set[Dependency], paths: set[str]) -> set[Dependency]:
        """Drops the modules that changed files affect. Adds those modules to `dependencies`."""
        invalidated = self.dependents(dependencies)
        for path in [dependency.subject for dependency in invalidated if dependency.kind is ReadKind.MODULE]:
            self.dependencies.pop(path, None)
        # A module that reads the same still holds the old tree, with the old positions.
        self._loaded = {
            path: module
            for path, module in self._loaded.items()
            if path in self.dependencies and path not in paths and paths.isdisjoint(module.needs)
        }
        return invalidated

    def release(self, path: str) -> None:
        """Frees a test module and its tree, if no other module holds on to them."""
        if self.codebase.file(path).is_test and not any(path in each.needs for each in self._loaded.values()):
            self._loaded.pop(path, None)
            self.codebase.release(path)

    def load(self, vm: Machine, path: str) -> Module:
        if path in vm.loaded:
            return vm.loaded[path]
        vm.dependencies.add(Dependency(ReadKind.MODULE, path))
        module = self._loaded.get(path) or self._in_progress(path) or self._first_load(path)
        arrivals = [each for each in (*module.needs.values(), module) if each.file.path not in vm.loaded]
        for each in arrivals:
            vm.loaded[each.file.path] = each
            if each.effects:
                _apply_effects(self.heap, each)
        if vm.focus.contributors:
            for each in arrivals:
                for contributor in vm.focus.contributors.get(each.file.path, ()):
                    self.load(vm, contributor)
        return module

    def _in_progress(self, path: str) -> Module | None:
        if path not in self._loading:
            return None
        order = list(self._loading)
        first = min(order[order.index(path) :])
        if first != path:
            # The result must not depend on which member of a cycle happened to be asked for first.
            raise _Reenter(path, first)
        return self._loading[path]

    def _first_load(self, path: str) -> Module:
        with self.heap.set_aside():
            wanted = path
            while path not in self._loaded:
                try:
                    self._execute(wanted)
                    wanted = path
                except _Reenter as cycle:
                    if cycle.entered != wanted:
                        raise
                    wanted = cycle.first
        return self._loaded[path]

    def _execute(self, path: str) -> None:
        module = self._loading[path] = Module(self.codebase.file(path))
        module.owner = module.for_typing.owner = self.heap.owner = path
        self.heap.author = None
        try:
            with self.run() as vm:
                vm.loaded[path] = module
                vm.dependencies.add(Dependency(ReadKind.OUTLINE, path))
                try:
                    vm.attempt(lambda: statements.run_forgivingly(vm, module.file.parsed.tree.body, module))
                except Exception as error:
                    # The names that it did not get to are unknown, as if they came from a lost module.
                    line = vm.statement.lineno if vm.statement and vm.scope is module else 1
                    module.stop = failure(path, line, error)
                    vm.facts.append(module.stop)
                    module.stars.append(LazyImport("", None, path))
                written = changes(ROOT, self.heap.now)
        finally:
            del self._loading[path]
        for thing, values in written.items():
            if thing.owner == path:
                thing.vars.update(values)
            elif thing.owner is not None:
                module.effects += [
                    (thing, key, thing.vars.get(key, ABSENT), new) for key, new in values.items()
                ]
        module.initial = dict(module.vars)
        module.needs = {other: each for other, each in vm.loaded.items() if other != path}
        module.facts = vm.facts
        self.dependencies[path] = frozenset(vm.dependencies)
        self._loaded[path] = module


def _apply_effects(heap: Heap, module: Module) -> None:
    """Imports are followed late, on first use, but they take effect as if made before the run began."""
    with heap.at_root():
        for thing, key, old, new in module.effects:
            heap.preset(thing, key, _with_additions(thing.vars[ITEMS], old, new) if key is ITEMS else new)
    # The run may have changed a list already, and its own version of the list lacks the additions.
    author, heap.author = heap.author, None
    for thing, key, old, new in module.effects:
        if key is ITEMS and len(items := _with_additions(thing.vars[ITEMS], old, new)) > len(
            thing.vars[ITEMS]
        ):
            heap.write(thing, ITEMS, items)
    heap.author = author


def _with_additions(items: Sequence[Value], old: Sequence[Value], new: Sequence[Value]) -> tuple[Value, ...]:
    """Several modules may each add to one list."""
    seen = {id(item) for item in (*old, *items)}
    return (*items, *(item for item in new if id(item) not in seen))


def import_now(vm: Machine, imported: LazyImport) -> Value:
    """An import in a function. What it loads may overwrite a patch, unless an earlier eval loaded that."""
    known = len(vm.loaded)
    value = follow(vm, imported, as_loaded=False)
    effects = (each for module in islice(vm.loaded.values(), known, None) for each in module.effects)
    on_load = {(thing, key): new for thing, key, _, new in effects if key is not ITEMS}
    for (thing, key), new in on_load.items():
        if not same(current := thing.vars[key], new):
            vm.heap.write(thing, key, thing.joined(key, [current, new]))
    return value


def find_module(vm: Machine, name: str, importer: str, level: int = 0) -> Value:
    vm.dependencies.add(Dependency(ReadKind.NAME, name.rpartition(".")[2]))
    if (path := vm.codebase.resolve(name, importer, level)) is not None:
        return LocalModule(path)
    return LOST if level or not name else External(name)


def follow(vm: Machine, imported: LazyImport, as_loaded: bool = True) -> Value:
    """What an import binds. `as_loaded` is for one at the top of a module, which patches cannot reach."""
    module = find_module(vm, imported.module, imported.importer, imported.level)
    candidates = vm.codebase.candidates(imported.module, imported.importer, imported.level)
    values = [_take(vm, LocalModule(each), imported, as_loaded) for each in candidates[1:]]
    first = _take(vm, module, imported, as_loaded)
    is_unknown = first is LOST or type(module) is External
    if is_unknown and vm.codebase.may_be_supplied(imported.module, imported.importer, imported.level):
        return Unknown(lost=True, hints=frozenset([imported.name or ""]))
    return join([each for each in (first, *values) if each is not LOST] or [LOST]) if values else first


def _take(vm: Machine, module: Value, imported: LazyImport, as_loaded: bool) -> Value:
    if imported.name is None or module is LOST:
        return module
    if type(module) is External:
        return external(vm, f"{module.name}.{imported.name}", as_loaded)
    if module.path == imported.importer:
        value = _submodule(vm, module.path, imported.name)
    else:
        value = module_attribute(vm, module.path, imported.name, as_loaded)
    if value is MISSING and not imported.level:
        # A local package may share its name with the library that was meant.
        value = vm.library.lookup(f"{imported.module}.{imported.name}")
        return LOST if type(value) is External else value
    return LOST if value is MISSING else value


def external(vm: Machine, name: str, as_loaded: bool = False) -> Value:
    patched = MISSING if as_loaded else vm.patched.vars.get(name, MISSING)
    return vm.library.lookup(name) if patched is MISSING else patched


def module_attribute(vm: Machine, path: str, name: str, as_loaded: bool = False) -> Value:
    module = vm.modules.load(vm, path) if path.endswith(".py") else None
    value = module_name(vm, module, name, as_loaded) if module else MISSING
    if value is not MISSING:
        return value
    submodule = _submodule(vm, path, name)
    if module and "__getattr__" in module.vars:
        value = _loaded_lazily(vm, module, name)
    if submodule is not MISSING and (value is MISSING or type(value) is Unknown):
        return submodule
    return _module_special(vm, path, name) if value is MISSING else value


def _loaded_lazily(vm: Machine, module: Module, name: str) -> Value:
    """What a module's `__getattr__` gives. Its imports for type checkers say what that is meant to be."""
    following = vm.note(_FOLLOWING)
    if (module, name) in following or name == "__dict__":
        return MISSING
    following.append((module, name))
    try:
        if type(declared := module.for_typing.vars.get(name)) is LazyImport:
            return follow(vm, declared)
        before, start = vm.heap.now, len(vm.jumps)
        ends = vm.attempt(lambda: calls.call(vm, module.vars["__getattr__"], [name]))
        vm.heap.restore(ends[0][0] if ends else before)
        del vm.jumps[start:]
        return ends[0][1] if ends else MISSING
    finally:
        following.pop()


def _module_special(vm: Machine, path: str, name: str) -> Value:
    if name == "__dict__":
        return vm.new_dict({each: module_attribute(vm, path, each) for each in own_names(vm, path)})
    if name == "__path__":
        return MISSING if path.endswith(".py") else (f"/{path}",)
    return path.replace("/", ".") if name == "__name__" else MISSING


def all_names(vm: Machine, path: str) -> dict[str, Value]:
    """Everything that a module binds. Whoever looks through them depends on its whole text."""
    vm.dependencies.add(Dependency(ReadKind.TEXT, path))
    return vm.modules.load(vm, path).vars


def own_names(vm: Machine, path: str) -> list[str]:
    """What a module binds, but for what it imports from the standard library."""
    names = all_names(vm, path) if path.endswith(".py") else {}

    def is_standard(value: Value) -> bool:
        is_absolute = type(value) is LazyImport and not value.level
        return is_absolute and value.module.partition(".")[0] in sys.stdlib_module_names

    starred = (follow(vm, star) for star in (vm.loaded[path].stars if names else ()))
    imported = (all_names(vm, each.path) for each in starred if getattr(each, "path", "").endswith(".py"))
    bound = ChainMap(names, *imported)
    return [name for name, value in bound.items() if value is not MISSING and not is_standard(value)]


def modules_in(vm: Machine, folder: str) -> dict[str, str]:
    """The modules and packages directly in a folder, by name, with their files."""
    vm.dependencies.add(Dependency(ReadKind.LISTING, ""))
    paths = vm.codebase.inside(folder) if folder else vm.codebase.paths
    stems = {path.removesuffix(".py").removesuffix("/__init__"): path for path in paths}
    return {
        posixpath.basename(stem): path
        for stem, path in sorted(stems.items())
        if posixpath.dirname(stem) == folder and stem != "__init__"
    }


def subclasses_of(vm: Machine, cls: Class) -> list[Class]:
    """The module-level classes that derive directly from a class. Their modules are taken to be imported."""
    derives = re.compile(rf"class \w+\([^)]*\b{cls.name}\b")
    files = [file for file in map(vm.codebase.file, vm.codebase.paths) if not file.is_test]
    vm.dependencies.update(Dependency(ReadKind.TEXT, file.path) for file in files)
    vm.dependencies.add(Dependency(ReadKind.LISTING, ""))
    paths = [file.path for file in files if cls.name in file.text and derives.search(file.text)]
    paths += [path for path, module in vm.loaded.items() if module.file.is_test]
    bound = (value for path in paths for value in list(all_names(vm, path).values()))
    return [
        each for each in dict.fromkeys(each for each in bound if type(each) is Class) if cls in each.bases
    ]


def _submodule(vm: Machine, path: str, name: str) -> Value:
    if path.endswith(".py") and posixpath.basename(path) != "__init__.py":
        return MISSING
    vm.dependencies.add(Dependency(ReadKind.NAME, name))
    found = vm.codebase.submodule(path, name)
    return MISSING if found is None else LocalModule(found)


def module_name(vm: Machine, module: Module, name: str, as_loaded: bool = False) -> Value:
    """A module's global, following imports."""
    vm.dependencies.add(Dependency(ReadKind.GLOBAL, module.file.path, name))
    value = (module.initial if as_loaded else module.vars).get(name, MISSING)
    may_come_from_star = value is MISSING and module.stars
    if type(value) is not LazyImport and not may_come_from_star:
        return value
    following = vm.note(_FOLLOWING)
    if (module, name) in following:
        return MISSING
    following.append((module, name))
    try:
        if type(value) is LazyImport:
            return follow(vm, value)
        for star in reversed(module.stars):
            source = follow(vm, star)
            if type(source) is LocalModule:
                value = module_attribute(vm, source.path, name, as_loaded=True)
            elif type(source) is External:
                value = vm.library.lookup(f"{source.name}.{name}")
            if value is not MISSING and type(value) is not External:
                return value
        return MISSING
    finally:
        following.pop()
