"""Values that code defines: scopes, functions, classes and their instances."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from evalgap.index.imports import package_of
from evalgap.index.source import Definition, FunctionKey, SourceFile
from evalgap.interpreter.values import MISSING, NOTHING, Stateful, Value, functions_in
from evalgap.model import Problem

if TYPE_CHECKING:
    from evalgap.interpreter.machine import Machine
    from evalgap.interpreter.visits import Visit


class Scope(Stateful):
    __slots__ = ("captured", "definition", "enclosing", "module", "on_yield", "redirects", "this", "visit")

    def __init__(
        self, names: dict[str, Value], module: Module, enclosing: Scope | None, definition: Definition | None
    ) -> None:
        super().__init__(names)
        self.module = module
        self.enclosing = enclosing
        self.definition = definition
        self.captured = False
        self.redirects: dict[str, Scope] | None = None
        """Where `global` and `nonlocal` send a name."""
        self.visit: Visit | None = None
        self.on_yield: Callable[[Value], None] | None = None
        self.this: tuple[Class, Value] | None = None
        """What `super()` starts from."""

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return NOTHING


class ClassBody(Scope):
    """Its names are not visible from the methods inside it."""

    __slots__ = ()


class Module(Scope):
    __slots__ = ("effects", "facts", "file", "for_typing", "initial", "needs", "stars", "stop")

    def __init__(self, file: SourceFile) -> None:
        name = file.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        package = name if file.path.endswith("__init__.py") else name.rpartition(".")[0]
        super().__init__(
            {"__name__": name, "__package__": package, "__file__": f"/{file.path}"}, self, None, None
        )
        if file.path.endswith("__init__.py"):
            self.vars["__path__"] = (f"/{file.path.removesuffix('__init__.py')}",)
        self.file = file
        self.for_typing = Scope({}, self, None, None)
        """What it binds under `if TYPE_CHECKING`, which only its own annotations can use."""
        self.stars: list[LazyImport] = []
        self.initial = self.vars
        """Its names once loaded, before any test patches them."""
        self.needs: dict[str, Module] = {}
        """Every module that loading it loaded."""
        self.effects: list[tuple[Stateful, Any, Value, Value]] = []
        """What loading it changed in other modules: object, key, old value and new value."""
        self.facts: list[object] = []
        self.stop: Problem | None = None
        """Why its top level was not followed to the end."""


@dataclass(slots=True, eq=False)
class LazyImport:
    """An import that has not been followed yet."""

    module: str
    name: str | None
    importer: str
    level: int = 0


@dataclass(frozen=True, slots=True)
class LocalModule:
    """A module of the repository, by its file or its folder."""

    path: str

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return frozenset([FunctionKey(self.path, "")])


@dataclass(frozen=True, slots=True)
class External:
    """Something of a library's that has no model, by its dotted name."""

    name: str

    @property
    def last(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def package(self) -> str:
        return package_of(self.name)


class Function(Stateful):
    __slots__ = ("binding", "closure", "defaults", "defining_class", "definition", "model")

    def __init__(self, definition: Definition, closure: Scope) -> None:
        super().__init__({})
        self.definition = definition
        self.closure = closure
        self.defaults: dict[str, Value] = {}
        """Those fixed as it was defined. The others are worked out at each call."""
        self.binding = "method"
        """What it becomes in a class: `method`, `staticmethod`, `classmethod`, `property` or `cached`."""
        self.defining_class: Class | None = None
        self.model: Model | None = None
        """What a library's decorator made of it, which is called in its place."""

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return super().functions(depth) | {self.definition.key}


class Partial(Stateful):
    """A callable with some arguments given already. A bound method is one."""

    __slots__ = ("args", "is_open", "kwargs", "target")

    def __init__(
        self,
        target: Value,
        args: tuple[Value, ...],
        kwargs: dict[str, Value] | None = None,
        is_open: bool = False,
    ) -> None:
        super().__init__({})
        self.target = target
        self.args = args
        self.kwargs = kwargs or {}
        self.is_open = is_open

    def completed(self, call: Call) -> Call:
        return Call([*self.args, *call.args], self.kwargs | call.kwargs, None, self.is_open or call.is_open)

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return functions_in([self.target], depth)


class Class(Stateful):
    __slots__ = ("bases", "fields", "is_record", "metaclass", "mro", "name", "node", "scope")

    def __init__(self, node: ast.ClassDef, scope: Scope, names: dict[str, Value], bases: list[Value]) -> None:
        super().__init__(names)
        self.name = node.name
        self.node = node
        self.scope = scope
        self.bases = bases
        lineage = [each for base in bases for each in lineage_of(base)]
        # A shared ancestor comes after all that derive from it.
        self.mro: list[Value] = [self, *reversed(dict.fromkeys(reversed(lineage)))]
        self.metaclass: Value = next(
            (each.metaclass for each in self.mro[1:] if getattr(each, "metaclass", None)), None
        )
        self.is_record = False
        """Whether a decorator gives it an `__init__` from its fields."""
        self.fields = {
            statement.target.id: statement.annotation
            for statement in node.body
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
        }

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return NOTHING


class Instance(Stateful):
    __slots__ = ("cls", "is_open")

    def __init__(self, cls: Value, attributes: dict[Any, Value] | None = None, is_open: bool = False) -> None:
        super().__init__(attributes or {})
        self.cls = cls
        self.is_open = is_open
        """Whether it may have attributes that were never seen being set."""

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        found = super().functions(depth)
        for cls in lineage_of(self.cls):
            if type(cls) is LibraryClass:
                for name in cls.entry_points:
                    found |= functions_in([class_attribute(self.cls, name)], depth)
        return found


@dataclass(slots=True)
class Call:
    """The arguments that a library model is called with."""

    args: list[Value]
    kwargs: dict[str, Value]
    this: Value = None
    is_open: bool = False
    """Whether `*` or `**` passed more that is not known."""
    spread: tuple[Value, ...] = ()
    """The positional arguments from the first uncertain one on."""

    def get(self, position: int | None, *names: str, default: Value = None) -> Value:
        if position is not None and position < len(self.args):
            return self.args[position]
        for name in names:
            if name in self.kwargs:
                return self.kwargs[name]
        return default


Model: TypeAlias = "Callable[[Machine, Call], Value]"


@dataclass(slots=True, eq=False)
class Native:
    """A library function, as its model."""

    model: Model
    this: Value = None
    name: str = ""
    lifts: bool = False
    """Whether it is called once for each case of its arguments, and so depends on them."""
    is_harmless: bool = False
    """Whether the real function stays inside the process: no file, socket, program or model."""

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        return functions_in([self.this], depth)


@dataclass(slots=True, eq=False)
class LibraryClass:
    """A library's class, as models of its methods."""

    name: str
    base: LibraryClass | None = None
    methods: dict[str, Model] = field(default_factory=dict)
    properties: dict[str, Callable[[Machine, Value], Value]] = field(default_factory=dict)
    statics: dict[str, Model] = field(default_factory=dict)
    constants: dict[str, Value] = field(default_factory=dict)
    """Attributes of the class that are not methods."""
    entry_points: tuple[str, ...] = ()
    """Methods that the library calls on a subclass."""
    on_subclass: Callable[[Machine, Class], None] | None = None
    on_set: Callable[[Machine, Instance, str], None] | None = None
    """Told after an attribute of an instance is assigned."""
    is_closed: bool = False
    """Whether an attribute with no model can be taken not to exist."""
    is_harmless: bool = False
    """Whether the methods that have a model are."""

    def method(self, *names: str) -> Callable[[Model], Model]:
        return _registrar(self.methods, names)

    def static(self, *names: str) -> Callable[[Model], Model]:
        """Registers a method called on the class. `__new__` replaces construction altogether."""
        return _registrar(self.statics, names)

    def getter(self, *names: str) -> Callable[[Callable[[Machine, Value], Value]], Any]:
        return _registrar(self.properties, names)


def _registrar(table: dict[str, Any], names: tuple[str, ...]) -> Callable[[Any], Any]:
    def register(model: Any) -> Any:
        table.update(dict.fromkeys(names, model))
        return model

    return register


@dataclass(slots=True, eq=False)
class Pending:
    """A coroutine. Nothing in it runs until it is awaited."""

    resume: Callable[[], Value]


@dataclass(slots=True, eq=False)
class Manager:
    """A context manager, as a function that runs the `with` block, given the value for `as`."""

    around: Callable[[Callable[[Value], None]], None]


@dataclass(slots=True, eq=False)
class Field:
    """A declared default, as from `dataclasses.field` or `pydantic.Field`."""

    default: Value = MISSING
    factory: Value = None
    alias: Value = None
    is_positional: bool = True
    is_dumped: bool = True
    is_compared: bool = True


@dataclass(slots=True, eq=False)
class Super:
    start: Class
    this: Value


def lineage_of(cls: Value) -> list[Value]:
    if type(cls) is Class:
        return cls.mro
    if type(cls) is LibraryClass and cls.base:
        return [cls, *lineage_of(cls.base)]
    return [cls]


def own_lineage(cls: Value) -> list[Class]:
    """The class and those of its bases that are the repository's."""
    return [each for each in lineage_of(cls) if type(each) is Class]


def own_members(cls: Value) -> dict[str, Value]:
    """All that the repository's own classes in a lineage define, the bases' first."""
    return {name: member for each in reversed(own_lineage(cls)) for name, member in each.vars.items()}


def class_attribute(cls: Value, name: str) -> Value:
    """What the repository's own classes in a lineage give for a name."""
    for each in lineage_of(cls):
        if type(each) is Class and (value := each.vars.get(name, MISSING)) is not MISSING:
            return value
    return MISSING


def is_record(cls: Value) -> bool:
    """Whether its objects are made from, and compared by, what they hold."""
    return type(cls) is not Class or any(
        type(each) is LibraryClass or getattr(each, "is_record", False) for each in cls.mro
    )


def is_named_tuple(cls: Value) -> bool:
    return any(type(each) is LibraryClass and each.name == "NamedTuple" for each in lineage_of(cls))


def fields_of(this: Instance) -> dict[str, Value]:
    """What an object holds in the fields that its class declares, with the defaults that it keeps."""
    names = (name for cls in reversed(own_lineage(this.cls)) for name in cls.fields)
    held = {name: this.vars.get(name, class_attribute(this.cls, name)) for name in names}
    return {name: value for name, value in held.items() if value is not MISSING}


def is_a(value: Value, cls: Value) -> bool:
    return isinstance(value, Instance) and any(each is cls for each in lineage_of(value.cls))


def unwrapped(value: Value) -> Function | None:
    """The function as written, under its decorators, partials and bindings."""
    for _ in range(12):
        if isinstance(value, Function | Instance) and "__wrapped__" in value.vars:
            value = value.vars["__wrapped__"]
        elif type(value) is Partial:
            value = value.target
        elif type(value) is Instance:
            value = class_attribute(value.cls, "__call__")
        else:
            break
    return value if type(value) is Function else None
