"""Puts an outcome into words: what it does, and when. Long code loses whole parts, and is never cut."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from copy import copy
from textwrap import shorten
from typing import Any, Final

from evalgap.behaviors.guards import Guard
from evalgap.behaviors.outcomes import Outcome
from evalgap.behaviors.wording import fields_of, is_failure
from evalgap.index.source import dotted_end, last_name
from evalgap.model import BehaviorType

MAX_CODE: Final = 60
MAX_KEYS: Final = 3
MAX_QUOTE: Final = 70
MAX_SITUATION: Final = 120
_OMITTED: Final = "…"
_MESSAGE_KEY: Final = re.compile(r"error(_message)?$|message|reason|detail|content|text|output_info", re.I)


def describe(action: str, quote: str, situation: str) -> str:
    """Such as "returns an error, 'File not found: …', on FileNotFoundError"."""
    if quote:
        return ", ".join(filter(None, [action, quote, situation]))
    return f"{action} {situation}".rstrip()


def action_of(outcome: Outcome, target: str | None) -> tuple[str, str]:
    """What it does, and the message that it does it with, if that is worth quoting."""
    statement, value = outcome.statement, outcome.value
    if outcome.phrase:
        return outcome.phrase, ""
    if target:
        return f"routes to {'END' if target == '__end__' else target}", ""
    if isinstance(statement, ast.Raise):
        if statement.exc is None:
            return "lets the exception out", ""
        is_told_by_condition = bool(outcome.guards) and not outcome.handler
        quote = "" if is_told_by_condition else _quote(statement.exc)
        return f"raises {last_name(statement.exc) or 'an exception'}", quote
    if not isinstance(statement, ast.Return):
        return "pauses for approval", ""
    if value is None:
        return "returns None", ""
    if outcome.type is BehaviorType.GUARDRAIL_TRIP:
        return "refuses", _quote(value)
    if is_failure(value):
        return "returns an error", _quote(value)
    return f"returns {_quoted(_wording(value)) or _abridged(value, MAX_CODE)}", ""


def situation_of(guards: Sequence[Guard]) -> str:
    """Such as "on OSError", "when amount <= 0", or "on OSError, when retries > 3"."""
    handlers = [each.node for each in guards if isinstance(each.node, ast.ExceptHandler)]
    tests = [each for each in guards if not isinstance(each.node, ast.ExceptHandler)]
    on = f"on {either(caught_by(handlers[-1]))}" if handlers else ""
    return ", ".join(filter(None, [on, f"when {_conditions(tests)}" if tests else ""]))


def caught_by(handler: ast.ExceptHandler) -> list[str]:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = [_exception_name(each) if each else "" for each in kinds]
    return ["any exception" if each in ("", "Exception", "BaseException") else each for each in names]


def _exception_name(kind: ast.expr) -> str:
    """With its module if the name alone says nothing, as in `re.error` and `sqlite3.Error`."""
    name = last_name(kind)
    return dotted_end(kind) if name.lower() == "error" else name


def either(names: Sequence[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} or {last.replace('any ', 'any other ')}" if others else last


def _conditions(guards: Sequence[Guard]) -> str:
    """The innermost say most about an outcome, so the outer ones go first."""
    parts = [_condition(each, is_alone=len(guards) == 1) for each in guards]
    kept = parts[-1:]
    for part in reversed(parts[:-1]):
        if len(" and ".join([part, *kept])) > MAX_SITUATION:
            return " and ".join([_OMITTED, *kept])
        kept.insert(0, part)
    return " and ".join(kept)


def _condition(guard: Guard, is_alone: bool) -> str:
    if (test := guard.test) is None:
        return str(guard)
    test = test.value if isinstance(test, ast.NamedExpr) else test
    words = _abridged(test, MAX_SITUATION if is_alone else MAX_CODE)
    is_choice = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
    return f"({words})" if is_choice and not is_alone else words


def _quote(value: ast.expr) -> str:
    """The message in a text, an exception, a dict or a library's object."""
    waiting = [value]
    for node in waiting:
        if quoted := _quoted(_wording(node)):
            return quoted
        named = [item for key, item in fields_of(node).items() if _MESSAGE_KEY.search(str(key))]
        inner = [
            item for item in fields_of(node).values() if isinstance(item, ast.Call | ast.Dict | ast.List)
        ]
        is_getter = last_name(node) in ("get", "getattr", "pop")
        given = node.args if isinstance(node, ast.Call) else getattr(node, "elts", ())
        waiting += [*named, *(() if is_getter else given), *inner]
    return ""


def _wording(node: ast.expr) -> str:
    """A text with a mark for each part that is computed. Empty for anything else."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_wording(each) or _OMITTED for each in parts)
        case ast.BinOp(left, ast.Add(), right) if _wording(left) or _wording(right):
            return (_wording(left) or _OMITTED) + (_wording(right) or _OMITTED)
        case ast.BinOp(left, ast.Mod()):
            return re.sub(r"%(\(\w+\))?[\d.]*[a-z]", _OMITTED, _wording(left))
        case ast.Call(ast.Attribute(template, "format")):
            return re.sub(r"\{[^{}]*\}", _OMITTED, _wording(template))
    return ""


def _quoted(text: str) -> str:
    """Empty if it has no word of its own. A long one ends after a word."""
    text = re.sub(rf"(['\"`]?){_OMITTED}+\1", _OMITTED, text)
    text = shorten(text, MAX_QUOTE, placeholder=f" {_OMITTED}").replace(f"{_OMITTED} {_OMITTED}", _OMITTED)
    return repr(text) if re.search(r"\w", text) else ""


def _abridged(node: ast.expr, length: int) -> str:
    """As much of an expression's outline as fits."""
    node = node.value if isinstance(node, ast.Await) else node
    text = ast.unparse(node)
    for depth in (3, 2, 1, 0):
        if len(text) > length:
            text = ast.unparse(_Outline(depth).visit(node))
    return " ".join(text.split())


class _Outline(ast.NodeTransformer):
    """Leaves out what is inside more than so many brackets, and long texts."""

    def __init__(self, depth: int) -> None:
        self._depth = depth

    def visit(self, node: ast.AST) -> Any:
        omitted = ast.Name(_OMITTED)
        match node:
            case ast.JoinedStr() | ast.Constant(str()) if len(ast.unparse(node)) > MAX_CODE // 2:
                return ast.Constant(_OMITTED)
            case ast.JoinedStr():
                return node
            case ast.BoolOp(op, [first, second, _, *_]) if not self._depth:
                return ast.BoolOp(op, [self.visit(first), self.visit(second), omitted])
            case ast.Call(function, args, keywords) if not self._depth:
                return ast.Call(self.visit(function), [omitted] if args or keywords else [], [])
            case ast.Dict([*keys]) if (
                not self._depth
                and len(keys) <= MAX_KEYS
                and all(isinstance(each, ast.Constant) for each in keys)
            ):
                return ast.Dict(keys, [omitted] * len(keys))
            case ast.Dict() | ast.Set() | ast.DictComp() | ast.SetComp() if not self._depth:
                return ast.Set([omitted])
            case ast.List() | ast.ListComp() | ast.Tuple() | ast.GeneratorExp() if not self._depth:
                return ast.List([omitted]) if isinstance(node, ast.List | ast.ListComp) else ast.Name("(…)")
        is_bracket = isinstance(node, ast.Call | ast.Dict | ast.Set | ast.List | ast.Tuple | ast.ListComp)
        # A transformer changes a node, and its lists, in place.
        fields = {name: copy(part) if type(part) is list else part for name, part in ast.iter_fields(node)}
        return _Outline(self._depth - is_bracket).generic_visit(type(node)(**fields))
