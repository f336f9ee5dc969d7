"""Tells the calls on what a framework hands to a hook or tool, which in a draft is data or a mock."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final

from evalgap.index.source import Definition, last_name
from evalgap.interpreter.values import CONSTANT_TYPES, Map, Seq, Unknown, Value, alternatives, contents_of
from evalgap.interpreter.values.entities import Module
from evalgap.interpreter.visits import AgentRun
from evalgap.suggestions.examples import positional_of
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import scope_of

SUPPLIED: Final = Unknown(run=AgentRun({}))
"""An argument from the framework. Its run tells it from any other value that is not known."""
_CONVERSIONS: Final = ("getattr", "str", "list", "dict", "reversed", "sorted", "enumerate", "next", "iter")
_LITERALS: Final = (ast.Constant, ast.JoinedStr, ast.Compare)
_Seen = frozenset[tuple[Definition, str]]


def is_supplied(point: ProgramPoint, node: ast.expr, seen: _Seen = frozenset()) -> bool:
    """Whether every value that it may have is part of such an argument, or is plain data."""
    match node:
        case ast.Call(ast.Name(name), arguments) if name in _CONVERSIONS:
            return all(is_supplied(point, each, seen) for each in arguments)
        case ast.Call(ast.Attribute(inner, "get" | "pop" | "setdefault"), [_, default]):
            return is_supplied(point, inner, seen) and is_supplied(point, default, seen)
        case ast.Call(ast.Name()) if exits := _exits_of(point, node):
            return all(is_supplied(each, value, seen) for each, value in exits)
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Await(inner) | ast.Call(inner):
            return is_supplied(point, inner, seen)
        case ast.BoolOp(values=parts) | ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts):
            return all(is_supplied(point, each, seen) for each in parts)
        case ast.IfExp(_, one, other) | ast.BinOp(one, _, other):
            return is_supplied(point, one, seen) and is_supplied(point, other, seen)
        case ast.Name(name) if type(scope_of(point, name)) is Module:
            return _is_table(point.value(node))
        case ast.Name(name) if definition := point.definition:
            variable = (definition, name)
            return variable in seen or _holds_only_supplied(point, definition, name, seen | {variable})
    return isinstance(node, _LITERALS)


def _is_table(value: Value, is_whole: bool = True) -> bool:
    """Of constants alone. One that is empty is there to be filled, with anything."""
    if type(value) not in (Map, Seq, tuple):
        return type(value) in CONSTANT_TYPES and not (is_whole and value is None)
    parts = contents_of(value)
    return bool(parts or not is_whole) and all(_is_table(each, False) for each in parts)


def _exits_of(point: ProgramPoint, call: ast.expr) -> list[tuple[ProgramPoint, ast.expr]]:
    """What a helper returned to this call."""
    inner = (
        each for each in point.vm.points if (at := each.caller) and (at.node, at.scope) == (call, point.scope)
    )
    return [
        (each, each.node.value) for each in inner if isinstance(each.node, ast.Return) and each.node.value
    ]


def _holds_only_supplied(point: ProgramPoint, definition: Definition, name: str, seen: _Seen) -> bool:
    values = list(_bound_to(definition, name))
    is_parameter = any(each.arg == name for each in definition.parameters)
    if not (_is_given_supplied(point, definition, name, seen) if is_parameter else values):
        return False
    return all(each is not None and is_supplied(point, each, seen) for each in values)


def _is_given_supplied(point: ProgramPoint, definition: Definition, name: str, seen: _Seen) -> bool:
    scope = scope_of(point, name)
    start = next((each for each in point.vm.points if each.scope is scope), point)
    caller = start.caller
    if caller is None or caller.scope.module.file.is_test:
        values = alternatives(start.value(ast.Name(name)))
        return all(type(each) is Unknown and each.run is SUPPLIED.run for each in values)
    if not isinstance(site := caller.node, ast.Call) or ast.Starred in map(type, site.args):
        return False
    given: dict[str | None, ast.expr] = dict(zip(positional_of(definition), site.args, strict=False))
    given |= {each.arg: each.value for each in site.keywords}
    is_direct = last_name(site) == definition.node.name
    return is_direct and name in given and is_supplied(caller, given[name], seen)


def _bound_to(definition: Definition, name: str) -> Iterator[ast.expr | None]:
    """What each binding of a name takes its value from. None where that is not written out."""
    sources: dict[ast.AST, ast.expr | None] = {}
    for node in ast.walk(definition.node):
        match node:
            case ast.Assign(targets, value):
                sources |= {part: value for target in targets for part in ast.walk(target)}
            case (
                ast.AnnAssign(target, value=value)
                | ast.AugAssign(target, value=value)
                | ast.NamedExpr(target, value)
                | ast.For(target, value)
                | ast.AsyncFor(target, value)
                | ast.comprehension(target, value)
                | ast.withitem(value, ast.expr() as target)
            ):
                sources |= dict.fromkeys(ast.walk(target), value)
            case ast.Name(found, ast.Store()) if found == name:
                yield sources.get(node)
            case ast.Global(names) | ast.Nonlocal(names) if name in names:
                yield None
