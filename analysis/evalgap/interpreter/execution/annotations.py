"""Reads type annotations, through the aliases that they name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from evalgap.index.source import Dependency, ReadKind, last_name
from evalgap.interpreter.execution import expressions, modules
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Class, LazyImport, LocalModule, Scope

MAX_DEPTH: Final = 6
"""Of aliases for aliases, and of types inside types."""


class Written(NamedTuple):
    """An expression, and where its names are looked up."""

    node: ast.expr
    scope: Scope


def type_arguments(node: ast.expr | None) -> list[ast.expr]:
    """`a` and `b` for `X[a, b]`."""
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def metadata_of(annotation: ast.expr | None) -> list[ast.expr]:
    return type_arguments(annotation)[1:] if annotation and last_name(annotation) == "Annotated" else []


def types_in(annotation: ast.expr | None) -> Iterator[ast.expr]:
    """The members of a union, but for None."""
    match annotation:
        case ast.BinOp(left, _, right):
            yield from (*types_in(left), *types_in(right))
        case ast.Subscript() if last_name(annotation) in ("Annotated", "Required", "NotRequired"):
            yield from types_in(type_arguments(annotation)[0])
        case ast.Subscript() if last_name(annotation) in ("Optional", "Union"):
            yield from (each for member in type_arguments(annotation) for each in types_in(member))
        case ast.Constant(str()):
            yield from types_in(_unquoted(annotation))
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call():
            yield annotation


@lru_cache(maxsize=1_000)
def _unquoted(annotation: ast.Constant) -> ast.expr | None:
    try:
        parsed = ast.parse(str(annotation.value).strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return None
    for node in ast.walk(parsed):
        ast.copy_location(node, annotation)
    return parsed


def alias_of(vm: Machine, node: ast.expr, scope: Scope) -> Written | None:
    """What was assigned to the module's variable that a name stands for."""
    module, name = scope.module, last_name(node)
    source: object = None
    match node:
        case ast.Attribute(ast.Name(owner)):
            source = expressions.look_up(vm, owner, scope)
        case ast.Name() if name in module.vars:
            pass
        case _:
            return None
    for _ in range(MAX_DEPTH):
        if source is not None:
            if type(source) is not LocalModule or source.path not in vm.codebase:
                return None
            module = vm.modules.load(vm, source.path)
        vm.dependencies.add(Dependency(ReadKind.GLOBAL, module.file.path, name))
        bound = module.vars.get(name)
        if type(bound) is not LazyImport or not bound.name:
            break
        source, name = modules.find_module(vm, bound.module, bound.importer, bound.level), bound.name
    is_own_class = type(bound) is Class and bound.name == name
    for statement in () if is_own_class else reversed(module.file.parsed.tree.body):
        match statement:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                ast.Name(target), _, ast.expr() as value
            ) if target == name:
                return Written(value, module)
    return None


def calls_in(vm: Machine, annotation: ast.expr, scope: Scope, depth: int = MAX_DEPTH) -> Iterator[Written]:
    """Such as `AfterValidator(check)`, wherever it stands in the annotation or in its aliases."""
    for part in _calls_and_names(annotation):
        if type(part) is ast.Call:
            yield Written(part, scope)
        elif depth and (alias := alias_of(vm, part, scope)):
            yield from calls_in(vm, *alias, depth - 1)


@lru_cache(maxsize=5_000)
def _calls_and_names(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call() | ast.Name() | ast.Attribute():
            return [node]
        case ast.BinOp():
            parts = [node.left, node.right]
        case ast.Subscript() if last_name(node) == "Literal":
            parts = []
        case ast.Subscript():
            # Text beside a type is a description, and no type in quotes.
            metadata = metadata_of(node)
            inner = (
                each
                for each in type_arguments(node)
                if type(each) is not ast.Constant or each not in metadata
            )
            parts = [node.value, *inner]
        case _:
            parts = list(types_in(node))
    return [each for part in parts for each in _calls_and_names(part)]
