"""Tells how well a recorded value fits the expression that may have made it, by the literals in that."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any, Final

from evalgap.behaviors.wording import is_failure
from evalgap.index.source import last_name
from evalgap.usage.calls import readings

Shape = Callable[[Sequence[Any]], int]
"""Takes a value's readings. Above `UNKNOWN`, the score is the number of letters that were recognised."""

MISFIT: Final = -1
UNKNOWN: Final = 0
MIN_LETTERS: Final = 4
"""Fewer, in a text with blanks to fill, may be there by chance."""
SHORT_TEXT: Final = 200
"""A longer one may have been cut off by the tracer, or quote anything."""

_PLAIN_WORDS: Final = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ,.:_-]*[A-Za-z0-9]")
"""Text that neither JSON nor `repr` escapes."""
_BLANK: Final = "\0"


def shape_of(node: ast.expr) -> Shape:
    if isinstance(node, ast.Call) and last_name(node) in ("dumps", "str") and node.args:
        inner = node.args[0]
        return shape_of(inner) if isinstance(inner, ast.Dict | ast.List) else anything
    if isinstance(node, ast.IfExp):
        first, second = shape_of(node.body), shape_of(node.orelse)
        return lambda found: max(first(found), second(found))
    if isinstance(node, ast.Dict):
        return _mapping(node)
    if isinstance(node, ast.Constant) and not isinstance(node.value, str):
        return _exactly(node.value)
    if isinstance(node, ast.List) and not node.elts:
        return _exactly([])
    if (template := _template(node)) != _BLANK:
        return _text(template.split(_BLANK))
    if isinstance(node, ast.Call | ast.Tuple | ast.List) and (
        last_name(node)[:1].isupper() or is_failure(node)
    ):
        return mentioned_in(node, MISFIT if is_failure(node) else UNKNOWN)
    return anything


def mentioned_in(node: ast.expr, otherwise: int) -> Shape:
    """For what is built from texts in an unknown way, such as an object or an exception."""
    parts = [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []
    templates = [_template(each) for each in parts or getattr(node, "elts", [node])]
    words = _PLAIN_WORDS.findall(max(templates, key=len, default=""))
    if (score := _letters(words)) < MIN_LETTERS:
        return anything

    def fit(found: Sequence[Any]) -> int:
        text = str(found[0])
        return score if all(each in text for each in words) else otherwise

    return fit


def _template(node: ast.expr) -> str:
    """A text with a blank for each part that is not a literal."""
    text = _BLANK
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        text = node.value
    elif isinstance(node, ast.JoinedStr):
        text = "".join(map(_template, node.values))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        text = _template(node.left) + _template(node.right)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        text = re.sub(r"%(\(\w+\))?[-+ #\d.]*[a-z%]", _BLANK, _template(node.left))
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        text = re.sub(r"\{+[^{}]*\}+|[{}]", _BLANK, _template(node.func.value))
    return re.sub(f"{_BLANK}+", _BLANK, text)


def _mapping(node: ast.Dict) -> Shape:
    fields = {
        key.value: shape_of(value)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant) and isinstance(key.value, str)
    }
    is_open, letters = len(fields) < len(node.keys), _letters(list(fields))

    def fit_one(value: Any) -> int:
        if type(value) is not dict:
            return UNKNOWN if _may_be_cut(value) and value.startswith("{") else MISFIT
        if not (value.keys() >= fields.keys() if is_open else value.keys() == fields.keys()):
            return MISFIT
        score = letters
        for key, shape in fields.items():
            if shape is not anything and (found := readings(value[key])):
                if (part := shape(found)) == MISFIT and not is_open:
                    return MISFIT
                score += max(part, UNKNOWN)
        return score

    return lambda found: max(fit_one(each) for each in found if type(each) is dict or each is found[-1])


def anything(_: Sequence[Any]) -> int:
    return UNKNOWN


def _exactly(value: object) -> Shape:
    spellings = {
        str(value).lower(),
        *(("null", "", "{'output': none}", "{'result': none}") if value is None else ()),
    }

    def fit(found: Sequence[Any]) -> int:
        last = found[-1]
        is_same = str(last).lower() in spellings or (type(last) is float and last == value)
        return MIN_LETTERS if is_same else MISFIT

    return fit


def _text(pieces: Sequence[str]) -> Shape:
    """The pieces in order, with anything between them."""
    first, last, letters = pieces[0], pieces[-1], _letters(pieces)
    score = letters + 1 if len(pieces) == 1 else letters if letters >= MIN_LETTERS else UNKNOWN

    def fit_one(text: str) -> int:
        if not text.startswith(first):
            return UNKNOWN if _may_be_cut(text) and text.startswith(first[: SHORT_TEXT // 2]) else MISFIT
        position = len(first)
        for piece in pieces[1:-1]:
            if (position := text.find(piece, position)) < 0:
                break
            position += len(piece)
        is_whole = text.endswith(last, position) if len(pieces) > 1 else len(text) == position
        if position < 0 or not is_whole:
            return UNKNOWN if first and _may_be_cut(text) else MISFIT
        return score if first or last or not _may_be_cut(text) else UNKNOWN

    def fit(found: Sequence[Any]) -> int:
        best = MISFIT
        for each in found:
            if type(each) is str and (score := fit_one(each)) > best:
                best = score
        return best

    return fit


def _may_be_cut(value: object) -> bool:
    return type(value) is str and len(value) > SHORT_TEXT


def _letters(texts: Sequence[str]) -> int:
    return sum(character.isalnum() for text in texts for character in text)
