"""Finds which of a file's module-level names use which others, by words alone."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Final, NamedTuple

from evalgap.index.source import (
    FUNCTION_NODES,
    WORD,
    Definition,
    SourceFile,
    kept_with_file,
    last_name,
    statements_in,
)
from evalgap.interpreter.values import NOTHING

Names = frozenset[str]
_BINDERS: Final = (*FUNCTION_NODES, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.AugAssign)
_GETS_LOGGER: Final = ("getLogger", "get_logger", "getChild")
_DISPATCHERS: Final = ("group", "singledispatch")
"""Decorators that make a function into something that others are registered with."""
_ATTRIBUTE_SET: Final = re.compile(r"self\.(\w+)(?::[^=\n]*)? = (.*)")


class Symbol(NamedTuple):
    """A module-level statement."""

    names: Names
    """What it binds, and the variables that it may change."""
    words: Names


@kept_with_file
def symbols_of(file: SourceFile) -> list[Symbol]:
    body = [each for each in file.parsed.tree.body if not isinstance(each, ast.Import | ast.ImportFrom)]
    words = [file.words_of(each) for each in body]
    bound = [bound_by(each) for each in body]
    variables = {
        name for each, names in zip(body, bound, strict=True) if _may_be_registry(each) for name in names
    }
    by_name = {name: used for names, used in zip(bound, words, strict=True) for name in names}
    return [
        Symbol(
            names | _changed_by(each, used, by_name, variables) | file.discovery_rules.aliases(each),
            used,
        )
        for each, names, used in zip(body, bound, words, strict=True)
    ]


def _may_be_registry(node: ast.stmt) -> bool:
    """Whether later statements could add functions to what this one binds."""
    value = getattr(node, "value", None)
    if isinstance(value, ast.Tuple):
        return any(isinstance(each, ast.Call) for each in value.elts)
    if isinstance(value, ast.Call):
        # Nearly every function uses its module's logger, and none is called through it.
        return last_name(value) not in _GETS_LOGGER
    decorators = map(last_name, getattr(node, "decorator_list", ()))
    return isinstance(value, ast.List | ast.Dict | ast.Set) or any(
        each in _DISPATCHERS for each in decorators
    )


@kept_with_file
def bound_at(file: SourceFile, line: int) -> Names:
    """What the module-level statement on a line binds."""
    around = (each for each in file.parsed.tree.body if each.lineno <= line <= (each.end_lineno or 0))
    return NOTHING.union(*map(bound_by, around))


def bound_by(node: ast.stmt) -> Names:
    if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        return frozenset([node.name])
    if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
        return frozenset(["__main__"])
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return frozenset(
            each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
        )
    # The statements inside a nested block come by themselves.
    return NOTHING.union(*(bound_by(each) for each in statements_in(node) if isinstance(each, _BINDERS)))


def _changed_by(node: ast.stmt, words: Names, by_name: Mapping[str, Names], variables: set[str]) -> Names:
    """The variables that a call, a decorator or a metaclass may register something with."""
    if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        bases = (
            each
            for each in getattr(node, "bases", ())
            if "__init_subclass__" in by_name.get(last_name(each), ())
        )
        parts = (*node.decorator_list, *getattr(node, "keywords", ()), *bases)
        words = frozenset(each.id for part in parts for each in ast.walk(part) if isinstance(each, ast.Name))
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(receiver), method)) if method.startswith(
                ("add", "register")
            ):
                return frozenset({receiver} & variables)
        return NOTHING
    elif "__main__" in words:
        return NOTHING
    return (
        words.union(*(by_name[word] for word in words if word in by_name and word not in variables))
        & variables
    )


@kept_with_file
def names_using(file: SourceFile, names: Names) -> Names:
    """These names, and every module-level name in the file that uses one, however indirectly."""
    found, rest = set(names), symbols_of(file)
    while reached := [symbol for symbol in rest if not found.isdisjoint(symbol.words)]:
        rest = [symbol for symbol in rest if found.isdisjoint(symbol.words)]
        found.update(*(symbol.names for symbol in reached))
    return frozenset(found)


@kept_with_file
def is_only_looked_into(file: SourceFile, alias: str) -> bool:
    """Whether an import's name is used only as in `alias.member`, and so never handed on whole."""
    is_imported = any(
        each.alias == alias and (each.name or not each.module.startswith(f"{alias}."))
        for each in file.imports
    )
    users = (each for each in file.parsed.tree.body if is_imported and alias in file.words_of(each))
    nodes = [node for each in users for node in ast.walk(each)]
    bases = {each.value for each in nodes if type(each) is ast.Attribute and each.attr[:2] != "__"}
    uses = {each for each in nodes if type(each) is ast.Name and each.id == alias}
    return bool(uses) and uses <= bases


@kept_with_file
def idle_methods(file: SourceFile, names: Names, watched: Names) -> Names:
    """The methods that use none of these names, nor a method or attribute of their class that does."""
    classes: dict[str, list[Definition]] = defaultdict(list)
    for each in file.outermost:
        if each.top_name in names and "." in each.key.symbol:
            classes[each.top_name].append(each)
    idle: list[Definition] = []
    for name, rest in classes.items():
        relevant = set(names - {name})
        while found := [each for each in rest if each.key.symbol in watched or relevant & each.words]:
            rest = [each for each in rest if each not in found]
            for each in found:
                relevant.update({each.node.name} - {"__init__"}, _attributes_set(each, relevant))
        idle += rest
    return frozenset(each.key.symbol for each in idle)


@kept_with_file
def globals_used_by(file: SourceFile, symbol: str) -> Names:
    """The words of a function that may be other module-level names."""
    if (function := file.find(symbol)) is None:
        return NOTHING
    return _words_behind(function) - {function.top_name} - _parameters_in_scope(function)


def _words_behind(function: Definition) -> Names:
    """Its words, with those of the methods and attributes of its class that it uses, however indirectly."""
    members: dict[str, set[str]] = defaultdict(set)
    for each in function.file.outermost:
        if each.top_name == function.top_name and "." in each.key.symbol:
            members[each.node.name] |= each.words
            for name, value in _ATTRIBUTE_SET.findall(each.text):
                members[name].update(WORD.findall(value))
    words = set(function.words)
    while used := words & members.keys():
        words.update(*map(members.pop, used))
    return frozenset(words)


def _parameters_in_scope(function: Definition | None) -> Names:
    """They hide the module's names. In a test they stand for its fixtures instead."""
    if function is None or function.file.is_test:
        return NOTHING
    defaults = (
        each.id for node in function.defaults.values() for each in ast.walk(node) if type(each) is ast.Name
    )
    return (
        _parameters_in_scope(function.outer)
        .union(each.arg for each in function.parameters)
        .difference(defaults)
    )


def _attributes_set(method: Definition, relevant: set[str]) -> list[str]:
    """What a method sets on its object. Of a constructor, only what it sets from something relevant."""
    pairs = _ATTRIBUTE_SET.findall(method.text)
    is_constructor = method.node.name == "__init__"
    return [name for name, value in pairs if not is_constructor or relevant.intersection(WORD.findall(value))]
