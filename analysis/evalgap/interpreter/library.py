"""The registry of library models, in which the interpreter looks up what an import gives."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Final

from evalgap.index.imports import package_of
from evalgap.interpreter.values import MISSING, Value
from evalgap.interpreter.values.entities import Call, Class, External, LibraryClass, Model, Native

if TYPE_CHECKING:
    from evalgap.interpreter.machine import Machine

_BUILDS: Final = re.compile(r"_?(?:a?get|make|build|create|register|load|setup|add)(\w*)")


@dataclass
class Library:
    """Names are written `package:name`, and match `name` imported from `package` or any module below it."""

    is_harmless: bool = False
    """Whether what it models stays inside the process, so that a drafted test may really call it."""
    names: dict[str, Value] = field(default_factory=dict)
    methods: dict[str, dict[str, Native]] = field(default_factory=dict)
    """Methods of the built-in types, by type name."""
    on_decorator: list[Callable[[Machine, ast.expr, Value, Value], None]] = field(default_factory=list)
    """Told of each decorator that has no model: its expression, its value, and what it decorates."""
    on_class: list[Callable[[Machine, Class], None]] = field(default_factory=list)
    on_unmodelled: list[Callable[[Machine, Value, Call], Value]] = field(default_factory=list)
    """Asked about each call that has no model. An answer other than `MISSING` is the call's result."""
    decisions: set[str] = field(default_factory=set)
    """Attributes that a function sets to decide what its framework does next."""
    products: set[str] = field(default_factory=set)
    """Words for what code builds with the library. A function named for building one is worth following."""
    steering: set[str] = field(default_factory=set)
    """Words of code that decides where an eval goes, such as an argument parser. It is always followed."""
    model_methods: set[str] = field(default_factory=set)
    """The methods by which it asks a language model for an answer, and which a test's fake therefore has."""
    server_commands: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Its commands whose `run` starts the server that a file defines, with the names that each looks for."""
    _found: dict[str, Value] = field(default_factory=dict)

    def function(self, *names: str, lifts: bool = False) -> Callable[[Model], Model]:
        def register(model: Model) -> Model:
            for name in names:
                self.names[name] = Native(model, None, name.partition(":")[2], lifts, self.is_harmless)
            return model

        return register

    def method(self, kind: str, *names: str, lifts: bool = False) -> Callable[[Model], Model]:
        def register(model: Model) -> Model:
            for name in names:
                self.methods.setdefault(kind, {})[name] = Native(model, None, name, lifts, self.is_harmless)
            return model

        return register

    def define(self, *names: str, base: LibraryClass | None = None, is_closed: bool = False) -> LibraryClass:
        cls = LibraryClass(
            names[0].partition(":")[2], base, is_closed=is_closed, is_harmless=self.is_harmless
        )
        self.constant(cls, *names)
        return cls

    def constant(self, value: Value, *names: str) -> None:
        self.names.update(dict.fromkeys(names, value))

    def may_build(self, function_name: str) -> bool:
        """Whether a name says that its function builds one of the `products`."""
        built = _BUILDS.match(function_name)
        return built is not None and any(word in built[1] for word in self.products)

    def lookup(self, dotted: str) -> Value:
        if dotted not in self._found:
            package, _, name = dotted.rpartition(".")
            value: Value = MISSING
            while package and value is MISSING:
                value = self.names.get(f"{package}:{name}", MISSING)
                # A method of a class is not the package's function of that name.
                package, _, passed = package.rpartition(".")
                if passed[:1].isupper():
                    break
            self._found[dotted] = External(dotted) if value is MISSING else value
        return self._found[dotted]

    @cached_property
    def packages(self) -> frozenset[str]:
        """The import names that have models."""
        return frozenset(package_of(name.partition(":")[0]) for name in self.names)

    def is_unknown(self, package: str) -> bool:
        return bool(package) and package not in self.packages and package not in sys.stdlib_module_names

    @staticmethod
    def combined(libraries: Iterable[Library]) -> Library:
        whole = Library()
        for library in libraries:
            whole.names |= library.names
            whole.products |= library.products
            whole.steering |= library.steering
            whole.model_methods |= library.model_methods
            whole.server_commands |= library.server_commands
            whole.decisions |= library.decisions
            whole.on_decorator += library.on_decorator
            whole.on_class += library.on_class
            whole.on_unmodelled += library.on_unmodelled
            for kind, methods in library.methods.items():
                whole.methods.setdefault(kind, {}).update(methods)
        return whole
