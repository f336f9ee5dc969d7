"""Tells from a call's arguments which of a function's statements it cannot have reached.

The abstract interpreter is far too slow for a million calls, so plain tests become closures. None of the
scanned code runs: anything but a few operations on JSON values is unknown.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Final

from evalgap.behaviors.guards import Guard
from evalgap.index.source import FUNCTION_NODES, Definition, last_name, names_in
from evalgap.usage.calls import is_hidden, readings
from evalgap.usage.variables import Variables

Arguments = Mapping[str, Any]
Test = Callable[[Arguments], bool | None]
"""None where the arguments do not say."""
_Reader = Callable[[Arguments], Any]

_UNKNOWN: Final = (LookupError, TypeError, ValueError, ArithmeticError)
"""What a reader raises for a value that it cannot know."""
_ANYTHING: Final = Guard(ast.Name("?"))
_COMPARISONS: Final[dict[type, Callable[[Any, Any], Any]]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {"len": len, "abs": abs, "bool": bool}
_METHODS: Final[dict[str, Callable[..., Any]]] = {
    "get": dict.get,
    **{
        name: getattr(str, name)
        for name in ("lower", "upper", "casefold", "strip", "startswith", "endswith", "isdigit", "split")
    },
}
_JSON_TYPES: Final = {"str": (str,), "int": (int,), "float": (int, float), "bool": (bool,)}
_PLAIN_WORDS: Final = frozenset(
    {*_JSON_TYPES, "list", "dict", "List", "Dict", "Optional", "Literal", "Field"}
)


class Conditions:
    """Those of one function. A step is given its state as its first argument."""

    def __init__(self, definition: Definition, is_step: bool) -> None:
        self._definition = definition
        self._is_step = is_step
        self._parameters = {each.arg: each for each in definition.parameters if each.arg != "self"}
        self._types = {
            name: _JSON_TYPES[kind]
            for name, each in self._parameters.items()
            if (kind := _scalar_type(each.annotation)) in _JSON_TYPES
        }
        self._variables = Variables(definition)
        self._ways = dict(_ways(definition.node.body, ()))

    def on_the_way_to(self, statement: ast.stmt) -> tuple[Guard, ...]:
        """The tests around a statement, and those of each earlier way out."""
        return self._ways.get(statement, (_ANYTHING,))

    @property
    def to_the_end(self) -> tuple[Guard, ...] | None:
        """What holds if the function ends with no `return`. None if it cannot."""
        return _past(self._definition.node.body)

    def arguments(self, recorded: Any) -> Arguments:
        """What is known of each parameter."""
        if not (found := readings(recorded)) or not self._parameters:
            return {}
        for given in found:
            if are_keywords := type(given) is dict and given.keys() <= self._parameters.keys():
                break
        if self._is_step:
            return {next(iter(self._parameters)): given} if type(given) is dict else {}
        if type(given) is dict and type(given.get("args")) is list and type(given.get("kwargs")) is dict:
            given = dict(zip(self._parameters, given["args"], strict=False)) | given["kwargs"]
            are_keywords = True
        elif type(given) is str and not given.startswith("{") and (name := self._only_text):
            given, are_keywords = {name: given}, True
        if type(given) is not dict:
            return {}
        known = (self._defaults if are_keywords else {}) | given
        for name, value in given.items():
            # A framework converts a value of another type before the function sees it.
            is_converted = name in self._types and type(value) not in self._types[name] and value is not None
            if is_converted or is_hidden(value):
                del known[name]
        return known

    def test(self, node: ast.expr) -> Test:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.test(node.operand)
            return lambda given: None if (value := inner(given)) is None else not value
        if isinstance(node, ast.BoolOp):
            parts, deciding = [self.test(each) for each in node.values], isinstance(node.op, ast.Or)

            def joined(given: Arguments) -> bool | None:
                values = [each(given) for each in parts]
                return deciding if deciding in values else None if None in values else not deciding

            return joined
        try:
            read = self._reader(node)
        except ValueError:
            return lambda _: None

        def truth(given: Arguments) -> bool | None:
            try:
                return bool(read(given))
            except _UNKNOWN:
                return None

        return truth

    def inputs_of(self, node: ast.AST) -> Iterator[tuple[str, ...]]:
        """The parameters that an expression reads, each with the keys that it looks up in it."""
        if path := self._path(node):
            yield path
        elif isinstance(node, ast.Name) and (value := self._variables.fixed(node.id)):
            yield from self.inputs_of(value)
        else:
            for child in ast.iter_child_nodes(node):
                yield from self.inputs_of(child)

    def _path(self, node: ast.AST) -> tuple[str, ...]:
        if isinstance(node, ast.Name):
            return (node.id,) if node.id in self._parameters else ()
        holder: ast.expr | None = None
        key: ast.expr | None = None
        if isinstance(node, ast.Subscript):
            holder, key = node.value, node.slice
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get":
            holder, key = node.func.value, next(iter(node.args), None)
        if (
            holder
            and isinstance(key, ast.Constant)
            and type(key.value) is str
            and (outer := self._path(holder))
        ):
            return (*outer, key.value)
        return ()

    def _reader(self, node: ast.expr) -> _Reader:
        """Raises `ValueError` for an expression that is not followed."""
        if isinstance(node, ast.Name):
            if node.id in self._parameters and not self._variables.changes[node.id]:
                return operator.itemgetter(node.id)
            if known := self._variables.fixed(node.id):
                return self._reader(known)
        elif isinstance(node, ast.Compare) and len(node.ops) > 1:
            pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
            links = [self._reader(ast.Compare(left, [op], [right])) for left, op, right in pairs]
            return lambda given: all(each(given) for each in links)
        elif isinstance(node, ast.Compare):
            compare, left, right = _COMPARISONS[type(node.ops[0])], node.left, node.comparators[0]
            first, second = self._reader(left), self._reader(right)
            return lambda given: compare(first(given), second(given))
        elif isinstance(node, ast.Subscript):
            return self._applied(operator.getitem, [node.value, node.slice])
        elif isinstance(node, ast.Attribute):
            return self._applied(dict.__getitem__, [node.value, ast.Constant(node.attr)])
        elif isinstance(node, ast.Call) and not node.keywords:
            if isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
                return self._applied(_METHODS[node.func.attr], [node.func.value, *node.args])
            if isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS:
                return self._applied(_FUNCTIONS[node.func.id], node.args)
        try:
            value = ast.literal_eval(node)
        except TypeError:
            raise ValueError from None
        return lambda _: value

    def _applied(self, function: Callable[..., Any], operands: Sequence[ast.expr]) -> _Reader:
        readers = [self._reader(each) for each in operands]

        def read(given: Arguments) -> Any:
            if is_hidden(value := function(*[each(given) for each in readers])):
                raise LookupError
            return value

        return read

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """Only of parameters with plain types, since a framework may fill in any other."""
        return {
            name: value.value
            for name, value in self._definition.defaults.items()
            if isinstance(value, ast.Constant) and (annotation := self._parameters[name].annotation)
            if names_in(annotation) <= _PLAIN_WORDS
        }

    @cached_property
    def _only_text(self) -> str | None:
        """The parameter that a lone value is for, where a tracer has dropped its name."""
        required = [name for name in self._parameters if name not in self._definition.defaults]
        return required[0] if len(required) == 1 and self._types.get(required[0]) == (str,) else None


def _scalar_type(annotation: ast.expr | None) -> str:
    """Such as `int` for `int | None` or `Annotated[int, ...]`."""
    if isinstance(annotation, ast.BinOp) and getattr(annotation.right, "value", ...) is None:
        return _scalar_type(annotation.left)
    if isinstance(annotation, ast.Subscript) and last_name(annotation.value) in ("Annotated", "Optional"):
        return _scalar_type(getattr(annotation.slice, "elts", [annotation.slice])[0])
    return getattr(annotation, "id", "")


def _ways(block: list[ast.stmt], known: tuple[Guard, ...]) -> Iterator[tuple[ast.stmt, tuple[Guard, ...]]]:
    for node in block:
        yield node, known
        if isinstance(node, ast.If):
            yield from _ways(node.body, (*known, Guard(node.test)))
            yield from _ways(node.orelse, (*known, Guard(node.test, False)))
        elif isinstance(node, ast.Match):
            earlier = known
            for case in node.cases:
                test = _as_test(node.subject, case)
                yield from _ways(case.body, (*earlier, Guard(test)))
                earlier += (Guard(test, False),)
        elif not isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
            is_loop = isinstance(node, ast.For | ast.AsyncFor | ast.While)
            yield from _ways(getattr(node, "body", []), (*known, _ANYTHING) if is_loop else known)
            for arm in (*(each.body for each in getattr(node, "handlers", ())), getattr(node, "orelse", [])):
                yield from _ways(arm, (*known, _ANYTHING))
        known += _past([node]) or ()


def _past(block: list[ast.stmt]) -> tuple[Guard, ...] | None:
    """What holds once a block has run to its end. None if it never does."""
    known: tuple[Guard, ...] = ()
    for node in block:
        if isinstance(node, ast.Return | ast.Raise):
            return None
        if isinstance(node, ast.If):
            body, rest = _past(node.body), _past(node.orelse)
            if body is None and rest is None:
                return None
            if body is None or rest is None:
                known += (Guard(node.test, rest is None), *(body or rest or ()))
        elif isinstance(node, ast.Try | ast.With | ast.AsyncWith):
            arms = [
                node.body + getattr(node, "orelse", []),
                *(each.body for each in getattr(node, "handlers", ())),
            ]
            if all(_past(each) is None for each in arms):
                return None
    return known


def _as_test(subject: ast.expr, case: ast.match_case) -> ast.expr:
    patterns = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
    values = [each.value for each in patterns if isinstance(each, ast.MatchValue)]
    is_plain = not case.guard and len(values) == len(patterns)
    return ast.Compare(subject, [ast.In()], [ast.Tuple(values)]) if is_plain else ast.Name("?")
