"""Makes up example values, as code, for a type annotation or for a value that the interpreter knows."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from itertools import count
from typing import Final

from evalgap.frameworks import TEST_STYLES
from evalgap.frameworks.kit.testing import Template
from evalgap.index.source import Definition, last_name
from evalgap.interpreter.execution import expressions
from evalgap.interpreter.execution.annotations import metadata_of, type_arguments
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import temporary
from evalgap.interpreter.stdlib.records import ENUM, MODEL, NAMED_TUPLE, TYPED_DICT
from evalgap.interpreter.values import CONSTANT_TYPES, MISSING, Map, Seq, Value, contents_of
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LazyImport,
    Module,
    Scope,
    own_lineage,
)
from evalgap.suggestions.example_texts import MESSAGE, made_up, said_about
from evalgap.suggestions.nodes import (
    call,
    dotted,
    filled_value,
    identifier,
    is_mock,
    literal,
    mock,
    ref,
    swapped,
)
from evalgap.suggestions.simulation.simulator import Simulator
from evalgap.syntax import parses

MAX_DEPTH: Final = 4
LONGEST_TEXT: Final = 200
LONGEST_LIST: Final = 5
_PLAIN: Final[dict[str, object]] = {"int": 1, "float": 1.0, "bool": True, "bytes": b"data"}
_LISTS: Final = ("list", "List", "Sequence", "Iterable", "Collection")
_OF_FRAMEWORKS: Final = {name: each for style in TEST_STYLES for name, each in style.examples.items()}
_STANDARD: Final = {
    "datetime": Template(
        "datetime.fromisoformat('2025-01-01T09:00:00+00:00')", ("from datetime import datetime",)
    ),
    "date": Template("date(2025, 1, 1)", ("from datetime import date",)),
    "Decimal": Template("Decimal(1)", ("from decimal import Decimal",)),
    "UUID": Template("UUID(int=1)", ("from uuid import UUID",)),
}
_OBJECTS: Final = (
    "cfg",
    "ctx",
    "context",
    "runtime",
    "agent",
    "client",
    "llm",
    "store",
    "handler",
    "checkpointer",
)
"""With no type to go by, names that end so are not of text."""
_DICTS: Final = ("dict", "Dict", "Mapping", "MutableMapping")
_WRAPPERS: Final = ("Optional", "Union", "Required", "NotRequired", "Final")
_BARE: Final = ("ABC", "Generic", "Protocol", "object")
"""Bases whose constructor takes no fields."""
_SAMPLES: Final = {r"\d": "1", r"\w": "a", r"\s": " ", r"\S": "a", r"\b": "", "^": "", "$": "", ".": "a"}


class Examples:
    def __init__(self, simulator: Simulator, vm: Machine, importer: str) -> None:
        self._simulator = simulator
        self._vm = vm
        self._importer = importer

    def module_name(self, path: str) -> str:
        return self._simulator.module_name(path, self._importer)

    def evaluated(self, node: ast.expr, scope: Scope) -> Value:
        self._vm.scope = scope
        ends = self._vm.attempt(lambda: expressions.evaluate(self._vm, node, scope))
        return self._vm.choices(ends[0][1])[0] if ends else MISSING

    def scope_of(self, definition: Definition) -> Module:
        return self._vm.modules.load(self._vm, definition.file.path)

    def arguments(self, definition: Definition, validated: bool = False) -> dict[str, ast.expr]:
        """What a call must give. Unless a framework has `validated` them, a `Field(...)` is no default."""
        scope, found = self.scope_of(definition), {}
        for each in definition.parameters:
            default = definition.defaults.get(each.arg)
            if each.arg in ("self", "cls") or (default and not _is_field(default)):
                continue
            if (declared := _default_in(default)) is None:
                docs = said_about(each.arg, ast.get_docstring(definition.node) or "")
                found[each.arg] = self.of(each.annotation, scope, each.arg, default, docs=docs)
            elif not validated:
                found[each.arg] = self.known(self.evaluated(declared, scope)) or literal(None)
        return found

    def of(
        self,
        annotation: ast.expr | None,
        scope: Scope,
        name: str,
        field: ast.expr | None = None,
        depth: int = 0,
        docs: str = "",
    ) -> ast.expr:
        limits = _limits(annotation, field)
        described = (node for each in (annotation, field) if each for node in ast.walk(each))
        docs += " ".join(str(each.value) for each in described if isinstance(each, ast.Constant))
        docs += f" examples={ast.unparse(limits['examples'])}" if "examples" in limits else ""
        annotation = next(options_of(annotation), None)
        kind = last_name(annotation) if annotation else "Any"
        inner, least = type_arguments(annotation), _least(limits)
        if kind == "Any" and name in ("state", "inputs", "config"):
            return literal({})
        if kind == "str" or (kind == "Any" and not name.endswith(_OBJECTS)):
            if "pattern" in limits and type(pattern := self.evaluated(limits["pattern"], scope)) is str:
                return literal(sample_of(pattern))
            text = self._simulator.texts.of(name, scope.module.file.path, docs)
            most = getattr(limits.get("max_length"), "value", None)
            return made_up(
                text.ljust(min(int(least), LONGEST_TEXT), "x")[: most if type(most) is int else None]
            )
        if kind in _PLAIN:
            return literal(least if least and kind in ("int", "float") else _PLAIN[kind])
        if kind == "Literal" and inner:
            return self.known(self.evaluated(inner[0], scope)) or mock()
        if kind in _DICTS:
            return literal({})
        if kind in _OF_FRAMEWORKS and type(self.evaluated(ast.Name(kind), scope)) is not Class:
            return filled_value(_OF_FRAMEWORKS[kind], TEXT=made_up(MESSAGE))
        imported = scope.module.vars.get(kind)
        origin = imported.module if type(imported) is LazyImport else getattr(imported, "name", "")
        if template := _OF_FRAMEWORKS.get(f"{str(origin).partition('.')[0]}:{kind}"):
            return filled_value(template, TEXT=made_up(MESSAGE))
        if kind in _STANDARD and type(self.evaluated(annotation or ast.Name(kind), scope)) is not Class:
            return filled_value(_STANDARD[kind])
        if kind == "Path":
            return ast.Name("tmp_path")
        if kind in _LISTS and depth >= MAX_DEPTH - 1 and not least:
            return literal([])
        if depth > MAX_DEPTH or annotation is None:
            return mock()
        if kind in _LISTS:
            item = self.of(inner[0] if inner else None, scope, name.removesuffix("s"), None, depth + 1, docs)
            return literal([item] * max(not (depth and is_mock(item)), min(int(least), LONGEST_LIST)))
        if kind in ("tuple", "Tuple"):
            parts = (each for each in inner if getattr(each, "value", None) is not ...)
            names = (f"{name}_{number}" for number in count(1))
            return literal(tuple(self.of(each, scope, next(names), None, depth + 1) for each in parts))
        if kind.lower() in ("set", "frozenset"):
            return call(ast.Name(kind.lower()))
        if (
            kind in ("RunContext", "RunContextWrapper", "ToolRuntime")
            and inner
            and last_name(inner[0]) != "Any"
        ):
            held = self.of(inner[0], scope, name, None, depth + 1)
            return mock(**{"deps" if kind == "RunContext" else "context": held})
        if alias := _alias(annotation, scope, self._vm):
            return self.of(*alias, name, field, depth + 1)
        cls = self.evaluated(annotation.value if isinstance(annotation, ast.Subscript) else annotation, scope)
        if type(cls) is not Class:
            return literal({}) if kind.endswith(("State", "Config")) else mock()
        made = self.instance(cls, depth) if _is_data(cls) and not is_abstract(cls) else None
        # A model refuses a mock for a field.
        is_refused = MODEL in cls.mro and any(is_mock(each.value) for each in getattr(made, "keywords", ()))
        return made if made and not is_refused else mock()

    def instance(self, cls: Class, depth: int = 0) -> ast.expr | None:
        if ENUM in cls.mro:
            return next((self.known(each) for each in cls.vars.values() if type(each) is EnumMember), None)
        if _is_dict(cls):
            bases = (getattr(each, "name", "").rpartition(".")[2] for each in cls.mro)
            template = next(filter(None, map(_OF_FRAMEWORKS.get, bases)), None)
            return filled_value(template, TEXT=made_up(MESSAGE)) if template else literal({})
        if (name := self.known(cls)) is None:
            return None
        init = next((each.vars["__init__"] for each in own_lineage(cls) if "__init__" in each.vars), None)
        if type(init) is Function:
            return call(name, **self.arguments(init.definition))
        required = (
            key
            for each in TEST_STYLES
            for base, keys in each.required.items()
            if base in cls.mro
            for key in keys
        )
        given = {key: made_up(identifier(cls.name)) for key in required if key not in fields_of(cls)}
        given |= {
            key: self.of(node.annotation, owner.scope, key, node.value, depth + 1)
            for key, (owner, node) in fields_of(cls).items()
            if node.value is None or (_is_field(node.value) and _default_in(node.value) is None)
        }
        bases = (each for each in cls.mro if type(each) is not Class)
        is_given = any(getattr(each, "name", "").rpartition(".")[2] not in _BARE for each in bases)
        return call(name, **given) if _is_data(cls) or is_given else call(name)

    def known(self, value: Value, depth: int = 0) -> ast.expr | None:
        """Code for a value that is known in full."""
        value = self._vm.plain(value)
        if type(value) in CONSTANT_TYPES:
            return literal(value) if is_portable(value) else None
        if type(value) is External:
            module, _, name = value.name.rpartition(".")
            if not module:
                return None
            return ast.Name(name) if module == "builtins" else ref(module, name)
        if type(value) is Class:
            is_global = type(value.scope) is Module
            return ref(self.module_name(value.scope.module.file.path), value.name) if is_global else None
        if type(value) is EnumMember:
            return (owner := self.known(value.cls)) and dotted(owner, value.vars["name"])
        if depth > MAX_DEPTH:
            return None
        if type(value) is tuple or (type(value) is Seq and value.kind == "list"):
            items = [self.known(each, depth + 1) for each in contents_of(value)]
            return literal(tuple(items) if type(value) is tuple else items) if all(items) else None
        if type(value) is Map and value.default is None:
            entries = {key: self.known(each, depth + 1) for key, each in value.entries()}
            is_known = all(is_portable(key) and each for key, each in entries.items())
            return literal(entries) if is_known else None
        if type(value) is Instance and type(value.cls) is Class and _is_data(value.cls) and not value.is_open:
            given = {
                key: self.known(value.vars[key], depth + 1)
                for key in fields_of(value.cls)
                if key in value.vars
            }
            owner = self.known(value.cls)
            return call(owner, **given) if owner and all(given.values()) else None  # type: ignore[arg-type]
        return None

    def class_named(self, spelled: ast.expr, scope: Scope, cls: Value = MISSING) -> ast.expr | None:
        """A test's name for a class, by way of the unit's own import if the class has a model."""
        root, cls = spelled, self.evaluated(spelled, scope) if cls is MISSING else cls
        while isinstance(root, ast.Attribute):
            root = root.value
        if (name := self.known(cls)) or not isinstance(root, ast.Name):
            return name
        imported = scope.module.vars.get(root.id)
        if type(imported) is not LazyImport or imported.level:
            return None
        return swapped(spelled, root, ref(imported.module, imported.name))

    def filled_dict(self, annotation: ast.expr, scope: Scope, name: str) -> ast.expr | None:
        """With one entry, if the types of its keys and values are given."""
        kinds = type_arguments(next(options_of(annotation), None))
        if len(kinds) != 2 or last_name(kinds[1]) in ("Any", "object"):
            return None
        one = name.removesuffix("s")
        return ast.Dict([self.of(kinds[0], scope, f"{one}_id")], [self.of(kinds[1], scope, one)])

    def member(self, annotation: ast.expr | None, scope: Scope, name: str) -> tuple[ast.expr, Scope] | None:
        """The annotation of a field of the annotated class."""
        annotation = next(options_of(annotation), None)
        return field_annotation(self.evaluated(annotation, scope), name) if annotation else None


def is_portable(value: Value) -> bool:
    """Whether it is a constant that can be written down, and is the same in a real run."""
    if type(value) is float:
        return math.isfinite(value)
    return type(value) in CONSTANT_TYPES and not (type(value) is str and temporary.PREFIX in value)


def positional_of(definition: Definition) -> list[str]:
    """The parameters that a caller may give by position."""
    return [each for each in definition.positional if each not in ("self", "cls")]


def field_annotation(cls: Value, name: str) -> tuple[ast.expr, Scope] | None:
    """As its class declares it, or a method, or as a property returns it."""
    if type(cls) is not Class:
        return None
    if name in (fields := fields_of(cls)):
        return fields[name][1].annotation, fields[name][0].scope
    for owner in own_lineage(cls):
        for node in ast.walk(owner.node):
            match node:
                case ast.AnnAssign(ast.Attribute(ast.Name("self"), found), annotation) if found == name:
                    return annotation, owner.scope
                case ast.FunctionDef(found, returns=ast.expr() as annotation) if found == name:
                    return annotation, owner.scope
    return None


def fields_of(cls: Class) -> dict[str, tuple[Class, ast.AnnAssign]]:
    return {
        node.target.id: (owner, node)
        for owner in reversed(own_lineage(cls))
        for node in owner.node.body
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
        if not node.target.id.startswith("_") and last_name(node.annotation) != "ClassVar"
    }


def item_annotation(annotation: ast.expr | None) -> ast.expr | None:
    """Of what a list or a dict holds, if that is anything in particular."""
    annotation = next(options_of(annotation), None)
    kinds = type_arguments(annotation) if annotation and last_name(annotation) in (*_LISTS, *_DICTS) else []
    return kinds[-1] if kinds and last_name(kinds[-1]) not in ("Any", "object") else None


def allows_none(annotation: ast.expr | None) -> bool:
    return annotation is None or any(word in ast.unparse(annotation) for word in ("None", "Optional", "Any"))


def sample_of(pattern: str) -> str:
    """Text that a simple regular expression finds."""
    needed = re.sub(r"\([^()]*[^\\()]\)[*?]|(?<=\()\?(:|P<\w+>|[a-z]+(?=\)))", "", pattern).partition("|")[0]
    pieces = re.findall(r"(\\.|\[.*?\]|[^()])(?:\{(\d{1,2})[^}]*\}|[+*?])?", needed)
    return "".join(
        _SAMPLES.get(atom, atom[1:2] if atom[0] in "\\[" else atom) * int(count or 1)
        for atom, count in pieces
    )


def _limits(annotation: ast.expr | None, default: ast.expr | None) -> dict[str | None, ast.expr]:
    """The keywords of a `Field(...)`, which may be the default or be in `Annotated[...]`."""
    extras = metadata_of(annotation)
    return {each.arg: each.value for field in (*extras, default) for each in getattr(field, "keywords", ())}


def _least(limits: dict[str | None, ast.expr]) -> float:
    """The least value or length that they allow."""
    given = (getattr(limits.get(key), "value", None) for key in ("ge", "min_length"))
    return next((each for each in given if isinstance(each, int | float)), 0)


def is_abstract(cls: Class) -> bool:
    members = {name: each for owner in reversed(own_lineage(cls)) for name, each in owner.vars.items()}
    functions = (each.definition.node for each in members.values() if type(each) is Function)
    return any(last_name(each) == "abstractmethod" for node in functions for each in node.decorator_list)


def _is_dict(cls: Class) -> bool:
    return TYPED_DICT in cls.mro or any(
        type(each) is not Class and str(getattr(each, "name", "")).endswith("State") for each in cls.mro
    )


def _is_data(cls: Class) -> bool:
    return cls.is_record or _is_dict(cls) or any(each in cls.mro for each in (MODEL, ENUM, NAMED_TUPLE))


def _is_field(default: ast.expr) -> bool:
    return isinstance(default, ast.Call) and last_name(default) in ("Field", "field")


def _default_in(field: ast.expr | None) -> ast.expr | None:
    if not isinstance(field, ast.Call):
        return None
    given = {each.arg: each.value for each in field.keywords}
    if "default_factory" in given:
        return call(given["default_factory"])
    default = field.args[0] if field.args else given.get("default")
    return None if getattr(default, "value", None) is ... else default


def options_of(annotation: ast.expr | None) -> Iterator[ast.expr]:
    """The types that it allows, other than None."""
    if isinstance(annotation, ast.Constant):
        if isinstance(text := annotation.value, str) and parses(text):
            yield from (
                each for node in ast.parse(text).body for each in options_of(getattr(node, "value", None))
            )
    elif isinstance(annotation, ast.BinOp):
        yield from (*options_of(annotation.left), *options_of(annotation.right))
    elif isinstance(annotation, ast.Subscript) and last_name(annotation) == "Annotated":
        yield from options_of(type_arguments(annotation)[0])
    elif isinstance(annotation, ast.Subscript) and last_name(annotation) in _WRAPPERS:
        yield from (each for part in type_arguments(annotation) for each in options_of(part))
    elif annotation:
        yield annotation


def _alias(annotation: ast.expr, scope: Scope, vm: Machine) -> tuple[ast.expr, Scope] | None:
    """What a name such as `Status = Literal["open", "closed"]` stands for."""
    module, name = scope.module, last_name(annotation)
    imported = module.vars.get(name)
    if type(imported) is LazyImport:
        path = vm.codebase.resolve(imported.module, imported.importer, imported.level)
        module = vm.modules.load(vm, path) if path and path in vm.codebase else module
    for node in module.file.parsed.tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Subscript | ast.BinOp):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if last_name(target) == name:
                return node.value, module
    return None
