"""Gives a dict the keys that a unit takes for granted, which a search would add one at a time."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from evalgap.index.source import Definition
from evalgap.interpreter.values.entities import Scope, unwrapped
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import literal


def with_keys_read(examples: Examples, definition: Definition, parameter: str, given: ast.expr) -> ast.expr:
    if not isinstance(given, ast.Dict):
        return given
    scope, keys, values = examples.scope_of(definition), [*given.keys], [*given.values]
    annotation = next(each.annotation for each in definition.parameters if each.arg == parameter)
    for key, read in _keys_read(definition, parameter).items():
        if key not in (getattr(each, "value", None) for each in keys):
            declared, owner = examples.member(annotation, scope, key) or (None, scope)
            value = examples.of(declared, owner, key)
            if ast.unparse(value) == "{}":
                readers = _receivers(examples, definition, read)
                inner = (each for pair in readers for each in _keys_read(*pair))
                value = literal({each: _example(examples, declared, owner, each) for each in inner})
            keys.append(literal(key))
            values.append(value)
    return ast.Dict(keys, values)


def _example(examples: Examples, whole: ast.expr | None, scope: Scope, key: str) -> ast.expr:
    declared, owner = examples.member(whole, scope, key) or (None, scope)
    return examples.of(declared, owner, key)


def _keys_read(definition: Definition, name: str) -> Mapping[str, ast.Subscript]:
    subscripts = (each for each in ast.walk(definition.node) if isinstance(each, ast.Subscript))
    own = (each for each in subscripts if ast.unparse(each.value) == name and isinstance(each.ctx, ast.Load))
    return {key: each for each in own if type(key := getattr(each.slice, "value", None)) is str}


def _receivers(
    examples: Examples, definition: Definition, part: ast.expr
) -> Iterator[tuple[Definition, str]]:
    """The functions that read a part of the state, each with the name by which it does."""
    spelled = ast.unparse(part)
    yield definition, spelled
    for each in definition.statements:
        if isinstance(each, ast.Assign) and each.value is part and isinstance(each.targets[0], ast.Name):
            yield from _receivers(examples, definition, each.targets[0])
    for node in (each for each in ast.walk(definition.node) if isinstance(each, ast.Call)):
        given = [*map(ast.unparse, node.args)]
        if spelled in given and isinstance(node.func, ast.Name):
            callee = unwrapped(examples.evaluated(node.func, examples.scope_of(definition)))
            names = callee.definition.positional[given.index(spelled) :] if callee else ()
            yield from ((callee.definition, each) for each in names[:1] if callee)
