"""Finds mocks and made-up values of a type that would fail for real, though the interpreter accepts them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.values import Map, Seq, Value, contents_of
from evalgap.interpreter.values.entities import Class
from evalgap.suggestions.example_texts import name_read_by, text_for, text_in_place_of
from evalgap.suggestions.examples import Examples, fields_of
from evalgap.suggestions.nodes import literal, mock, own_expressions
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import source_of
from evalgap.suggestions.validation.pure_calls import needs_real_values
from evalgap.suggestions.validation.validity import is_valid

Mismatch = tuple[ast.expr, ast.expr]
"""An expression, and what it should give instead."""
MAX_DEPTH: Final = 5
_ORDERINGS: Final = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def type_mismatches_in(point: ProgramPoint) -> Iterator[Mismatch]:
    """Those of the point's statement, without the statements inside it."""
    for node in own_expressions(point.node):
        yield from _in_expression(point, node)
    match point.node:
        case ast.Assign([ast.Tuple(items)], value) if type(point.value(value)) in (Mock, Map, str):
            yield value, literal(tuple(mock() for _ in items))
        case ast.With(items) | ast.AsyncWith(items):
            managers = (each.context_expr for each in items)
            yield from ((each, mock()) for each in managers if type(point.value(each)) in (Map, str, bool))


def invalid_fields(point: ProgramPoint, node: ast.Call, examples: Examples) -> Iterator[Mismatch]:
    """What a class that validates its fields would refuse."""
    cls = point.value(node.func)
    fields = fields_of(cls) if type(cls) is Class and MODEL in cls.mro else {}
    if last_name(node).endswith("Message") and type(cls) is not Class:
        texts = [*node.args[:1], *(each.value for each in node.keywords if each.arg == "content")]
        yield from _mocks_among(point, texts)
    for each in node.keywords:
        if each.arg in fields:
            owner, field = fields[each.arg]
            if not is_valid(point.value(each.value), field.annotation, field.value):
                yield each.value, examples.of(field.annotation, owner.scope, each.arg, field.value)


def _in_expression(point: ProgramPoint, node: ast.expr) -> Iterator[Mismatch]:
    match node:
        case ast.Compare(left, [op, *_], others) if isinstance(op, _ORDERINGS):
            yield from _mocks_among(point, [left, *others], 1)
        case ast.Compare(left, [ast.In() | ast.NotIn(), *_], [whole, *_]) if type(point.value(whole)) is str:
            yield from _mocks_among(point, [left])
        case ast.FormattedValue(value) if node.format_spec:
            yield from _mocks_among(point, [value], 1)
        case ast.Call(ast.Attribute(holder, "decode")) if type(point.value(holder)) is Mock:
            yield holder, literal(text_for(name_read_by(holder)).encode())
        case ast.Call(ast.Attribute(holder, "strip" | "rstrip" | "splitlines")):
            yield from _mocks_among(point, [holder])
        case ast.Attribute(_, "stdout" | "stderr") if _is_finished_process(point, node):
            yield from _mocks_among(point, [node], "" if node.attr == "stderr" else None)
        case ast.Attribute(_, "returncode", ast.Load()):
            yield from _mocks_among(point, [node], 0)
        case ast.Call() if node.args:
            yield from _in_arguments(point, node)
        case ast.Subscript(holder, _, ast.Load()) if last_name(holder) == "environ":
            if type(point.value(node)) is not str:
                yield node, text_in_place_of(node)
        case ast.Subscript(holder, ast.Constant(str())) if type(point.value(holder)) is str:
            yield holder, literal({})
        case ast.Attribute(ast.Name() | ast.Subscript() as holder, name) if _lacks(point.value(holder), name):
            yield holder, mock()


def _is_finished_process(point: ProgramPoint, stream: ast.Attribute) -> bool:
    """Whether its streams are text, as those of what `subprocess.run(..., text=True)` gives."""
    source = source_of(point, stream.value.id) if isinstance(stream.value, ast.Name) else None
    is_run = source and last_name(source.node) == "run"
    return bool(is_run and point.definition and "decode" not in point.definition.words)


def _in_arguments(point: ProgramPoint, node: ast.Call) -> Iterator[Mismatch]:
    name, first = last_name(node), node.args[0]
    if name in ("loads", "model_validate_json"):
        yield from _mocks_among(point, [first], "{}")
    elif name == "dumps" and not any(each.arg == "default" for each in node.keywords):
        refused = list(_not_json(first, point.value(first)))
        yield from ((each, text_in_place_of(each)) for each in refused if each is not first)
        if refused:
            yield first, literal({})
    elif name == "join" and type(point.value(getattr(node.func, "value", node.func))) is str:
        if type(joined := point.value(first)) is Seq:
            mocks = (at for at, each in enumerate(joined.items) if type(each) is Mock)
            yield from ((ast.Subscript(first, literal(at)), text_in_place_of(first)) for at in mocks)
    elif needs_real_values(point, node.func):
        takes_bytes = re.search(r"b\d\dencode|^(md5|sha\d+|compress)$", name)
        yield from _mocks_among(point, node.args, b"data" if takes_bytes else None)


def _mocks_among(
    point: ProgramPoint, operands: Iterable[ast.expr], instead: object = None
) -> Iterator[Mismatch]:
    """Each with what to give instead, which by default is text."""
    mocks = (each for each in operands if type(point.value(each)) is Mock)
    return ((each, text_in_place_of(each) if instead is None else literal(instead)) for each in mocks)


def _lacks(value: Value, attribute: str) -> bool:
    """Whether it is of a built-in type that has no such attribute."""
    if type(value) is Map:
        return not value.default and not hasattr(dict, attribute)
    if type(value) is Seq:
        return value.kind == "list" and not hasattr(list, attribute)
    return type(value) in (str, int) and not hasattr(value, attribute)


def _not_json(node: ast.expr, value: Value, depth: int = MAX_DEPTH) -> Iterator[ast.expr]:
    """The parts of a value that `json.dumps` would refuse."""
    if type(value) in (Mock, bytes):
        yield node
    elif depth and type(value) in (Map, Seq, tuple):
        parts = value.entries() if type(value) is Map else enumerate(contents_of(value))
        for key, part in parts:
            inner = ast.Subscript(node, literal(key)) if type(key) in (str, int) else node
            yield from _not_json(inner, part, depth - 1)
