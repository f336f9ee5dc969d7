"""Escape analysis: which of the repository's functions some code could run with the values it is given."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from evalgap.index.source import Definition, FunctionKey
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    NOTHING,
    REGISTERED,
    Unknown,
    Value,
    contents_of,
    functions_in,
    is_hidden,
)
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Native,
    Partial,
    Scope,
    class_attribute,
    lineage_of,
    own_lineage,
    unwrapped,
)
from evalgap.interpreter.visits import RUNS_CODE
from evalgap.model import Span

MAX_OBJECTS: Final = 2_000
"""How many values to look at, nearest first."""
_RUNS_CALLBACKS: Final = frozenset(
    [
        "asyncio",
        "atexit",
        "bdb",
        "builtins",
        "cProfile",
        "cmd",
        "concurrent",
        "contextlib",
        "contextvars",
        "doctest",
        "functools",
        "heapq",
        "http",
        "itertools",
        "multiprocessing",
        "operator",
        "pdb",
        "profile",
        "runpy",
        "sched",
        "signal",
        "socketserver",
        "threading",
        "timeit",
        "unittest",
        "weakref",
        "wsgiref",
        "xmlrpc",
    ]
)
_ONLY_INSPECTS: Final = re.compile(
    r"builtins\.(?!(map|filter|sorted|min|max|iter|eval|exec)$)|(pydantic|pydantic_core|typing_extensions|loguru"
    r"|structlog|rich|yaml|jsonschema)\.|langchain\w*\.[\w.]*convert_to_(openai|json)_"
)
_BUILTIN_METHODS: Final = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))
_DESCRIBES: Final = re.compile(
    r"_*(\w*_)?(name|names|description|doc|title|id|schema|annotations|parameters|metadata|tags|args|fields)_*$"
    r"|(is|has|assert)(_|[A-Z])|(draw|print|dump|describe|model|log)_"
    r"|a?(get|list)_(graph|state|state_history|config|prompts?|subgraphs)$"
    r"|to_(dict|json|str|string)$|(dict|json|debug|info|warn|warning|error|exception|a?close|reset)$"
)
_HOLDS_CODE: Final = re.compile(r"tool|server|manager|agent|app|node|graph|^(with_|bind|clone|as_)")
_HANDS_ON: Final = re.compile(
    r"_?(add(?!_done_callback)|register|set|include|mount|attach|with|bind|as|to|from|a?get|a?list|find)(_(?!response|answer|result|output|reply)|$)"
    r"|(clone|compile|build|\w+_app|__a?(enter|exit)__)$"
)


@dataclass(frozen=True, slots=True)
class Handover:
    """A fact: a package that has no model is given these functions."""

    library: str
    span: Span
    functions: frozenset[FunctionKey]


def is_unmodelled(thing: Value) -> bool:
    """Whether it is an object of a library with no model, or a function that one may have wrapped."""
    return type(thing) is Function or (type(thing) is Instance and type(thing.cls) is External)


@lru_cache(maxsize=20_000)
def may_hold_code(member: str) -> bool:
    """Whether a library object's member of this name may give whoever has it the object's functions."""
    return bool(_HOLDS_CODE.search(member) or RUNS_CODE.search(member))


@lru_cache(maxsize=20_000)
def only_describes(member: str) -> bool:
    """Whether a library object's member of this name is plain data, or a method that gives some."""
    return bool(_DESCRIBES.match(member))


@lru_cache(maxsize=20_000)
def runs_nothing(member: str) -> bool:
    """Whether a method of this name only keeps what it is given, or hands out what its object holds."""
    return member in _BUILTIN_METHODS or only_describes(member) or bool(_HANDS_ON.match(member))


@lru_cache(maxsize=20_000)
def only_inspects(function: str) -> bool:
    """Whether a library's function, by its dotted name, is known to call nothing that it is given."""
    package = function.partition(".")[0]
    is_plain_stdlib = package in sys.stdlib_module_names and package not in _RUNS_CALLBACKS
    return is_plain_stdlib or bool(_ONLY_INSPECTS.match(function))


def units_given_to(
    function: Function, arguments: Iterable[Value], watched: frozenset[FunctionKey]
) -> frozenset[FunctionKey]:
    """The units that one of the repository's functions could run by way of its arguments or its closure."""
    definitions = _with_methods_named(function)
    if not function.definition.calls_a_variable and not any(
        _has_running_word(each.words) for each in definitions
    ):
        return NOTHING
    words = NOTHING.union(*(each.words for each in definitions))
    return runnable_with([*arguments, *_captured(function)], watched, words) & watched


@lru_cache(maxsize=20_000)
def _has_running_word(words: frozenset[str]) -> bool:
    return any(map(RUNS_CODE.search, words))


def _with_methods_named(function: Function) -> list[Definition]:
    """It, and the methods of its class that it names."""
    cls, words = function.defining_class, function.definition.words
    names = {name for each in own_lineage(cls) for name in words.intersection(each.vars)}
    named = (unwrapped(class_attribute(cls, name)) for name in names)
    return [function.definition, *(each.definition for each in named if each)]


def runnable_with(
    values: Iterable[Value], watched: frozenset[FunctionKey], words: frozenset[str] | None = None
) -> frozenset[FunctionKey]:
    """The functions in these values, in what they hold, and in what their closures use.

    Code that uses only these `words` cannot get at any other attribute of the repository's own objects.
    """
    found: set[FunctionKey] = set()
    waiting = [each for each in values if type(each) not in CONSTANT_TYPES]
    seen = set(map(id, waiting))
    classes: set[int] = set()
    for value in waiting:
        kind = type(value)
        if kind is Function:
            found.add(value.definition.key)
        elif kind is Unknown:
            found |= value.holds
        elif kind is LocalModule:
            found.add(FunctionKey(value.path, ""))
        elif kind in (Instance, Class) and id(cls := value.cls if kind is Instance else value) not in classes:
            classes.add(id(cls))
            found.update(_called_by_libraries(cls, watched))
        elif kind is not Instance and isinstance(value, Instance):  # Such as a mock.
            found |= functions_in([value])
        if kind is Instance and type(value.cls) is External:
            found.update(_methods_of_classes_in(value))
        if len(waiting) < MAX_OBJECTS:
            for inner in _inside(value, words):
                if type(inner) not in CONSTANT_TYPES and id(inner) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
    return frozenset(found)


def _methods_of_classes_in(holder: Instance) -> Iterator[FunctionKey]:
    """A library's object that was given a class, as a factory is, may hand out an object of it."""
    for cls in (*contents_of(holder.vars.get("args")), *holder.vars.values()):
        yield from (key for _, key in (methods_of(cls) if type(cls) is Class else ()))


def methods_of(cls: Class) -> Iterator[tuple[str, FunctionKey]]:
    for own in own_lineage(cls):
        members = own.vars.items()
        yield from ((name, method.definition.key) for name, each in members if (method := unwrapped(each)))


def _inside(value: Value, words: frozenset[str] | None) -> Iterable[Value]:
    kind = type(value)
    if kind is Instance and words and type(value.cls) is Class:
        return [each for name, each in value.vars.items() if name in words or is_hidden(name)]
    if kind is Instance:
        return [*value.vars.values(), *_class_settings(value.cls)]
    if isinstance(value, Instance):  # Such as a mock, whose `__class__` is only a spec.
        members = (*value.vars.items(), *getattr(value, "children", {}).items())
        named = ((name, each) for name, each in members if type(name) is str and not is_hidden(name))
        return [each for name, each in named if name != "__class__" and (not words or name in words)]
    if kind is Class:
        return _class_settings(value)
    if kind is Function:
        return (*value.vars.values(), *_captured(value))
    if kind is Partial:
        return (value.target, *value.args, *value.kwargs.values())
    return (value.this,) if kind is Native else contents_of(value)


def _has_unknown_base(cls: Value) -> bool:
    return any(type(each) is External and not only_inspects(each.name) for each in lineage_of(cls))


def _class_settings(cls: Value) -> list[Value]:
    """The class attributes that a library's base class may read."""
    own = (each for each in lineage_of(cls) if type(each) is Class and _has_unknown_base(cls))
    return [value for each in own for value in each.vars.values() if type(value) is not Function]


def _captured(function: Function) -> Iterator[Value]:
    yield from function.defaults.values()
    scope: Scope | None = function.closure
    while scope is not None and scope.definition is not None:
        for name, value in scope.vars.items():
            if name in function.definition.words:
                yield from _parts_used(function, name, value)
        scope = scope.enclosing


def _parts_used(function: Function, name: str, value: Value) -> Iterable[Value]:
    """A function that only reads an application's attributes, as in `app.state`, runs none of its routes."""
    if type(value) is Instance and REGISTERED in value.vars:
        used = re.findall(rf"(?<![\w.]){name}\b\.?(\w*)", function.definition.body_text)
        if all(each in value.vars for each in used):
            return [value.vars[each] for each in used]
    return (value,)


def _called_by_libraries(cls: Value, watched: frozenset[FunctionKey]) -> Iterator[FunctionKey]:
    """A library knows its own base class's methods by name. Of any other class it can call only the units."""
    lineage, has_unknown_base = lineage_of(cls), _has_unknown_base(cls)
    known = {"__call__"}.union(*(each.entry_points for each in lineage if type(each) is LibraryClass))
    for each in lineage:
        for name, member in each.vars.items() if type(each) is Class else ():
            method = member if type(member) is Function and not member.vars else unwrapped(member)
            key = method.definition.key if method else None
            if key and (key in watched or name in known or (has_unknown_base and name != "__init__")):
                yield key
