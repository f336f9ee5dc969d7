"""Models of the methods of `str`."""

from __future__ import annotations

import string
from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, expressions, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import events
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    UNKNOWN,
    Many,
    Text,
    Value,
    derived,
    hints_of,
    present,
    text,
)
from evalgap.interpreter.values.entities import Call

LIBRARY: Final = Library(is_harmless=True)
_PURE: Final = (
    "capitalize casefold count encode endswith find index isalnum isalpha isdigit islower isnumeric isspace "
    "isupper isidentifier lower lstrip partition removeprefix removesuffix replace rfind rindex rpartition "
    "rsplit isascii isdecimal swapcase "
    "rstrip split splitlines startswith strip title upper"
)


def _is_known(value: Value) -> bool:
    return type(value) in CONSTANT_TYPES or (
        type(value) is tuple and all(type(each) is str for each in value)
    )


def _first_piece(this: Text, method: str, call: Call) -> tuple[str, str] | None:
    """What a split gives first, and the separator after it, if both lie before the first hole."""
    separator, limit = call.get(0, "sep", default=None), call.get(1, "maxsplit", default=-1)
    if (
        method not in ("split", "partition")
        or not isinstance(separator, str | None)
        or type(limit) is not int
        or not limit
    ):
        return None
    piece, found, _ = (this.parts[0] or "").partition(separator or " ")
    return (piece, found) if found and (separator or piece.split() == [piece]) else None


def _method(name: str, vm: Machine, call: Call) -> Value:
    arguments = [logic.simplest(argument) for argument in call.args]
    if type(call.this) in (str, bytes) and all(map(_is_known, [*arguments, *call.kwargs.values()])):
        if name == "replace" and len(call.this) * len(str(call.get(1))) > 100 * text.MAX_LENGTH:
            return text.concat([Many(call.this)])
        try:
            result = getattr(call.this, name)(*arguments, **call.kwargs)
        except (ValueError, TypeError, LookupError) as error:
            vm.throw(vm.error(type(error).__name__, str(error)))
        if type(result) in (str, bytes) and len(result) > max(len(call.this), text.MAX_LENGTH):
            return text.concat([Many(call.this)])
        return vm.new_list(result) if type(result) is list else result
    if isinstance(call.this, Text) and name in _WITH_HOLES:
        return _WITH_HOLES[name](vm, call.this, arguments)
    if not vm.inside_unit and (pieces := events.split(vm, call.this, name, arguments)) is not None:
        return vm.new_list(pieces)
    if type(call.this) is Text and (first := _first_piece(call.this, name, call)):
        rest = text.after(call.this, len("".join(first)))
        if name == "partition":
            return (*first, rest)
        piece = text.concat([Many(rest)])
        return vm.new_list([first[0], *[piece] * (first[1] in arguments), Many(piece)])
    if name.endswith(("split", "splitlines")):
        piece = text.concat([Many(call.this)])
        return vm.new_list([piece, Many(piece)] if arguments and name != "splitlines" else [Many(piece)])
    return UNKNOWN if name.startswith("is") or name.endswith("with") else derived(call.this)


for _name in _PURE.split():
    LIBRARY.method("str", _name, lifts=True)(partial(_method, _name))
LIBRARY.method("bytes", "decode")(partial(_method, "decode"))


@LIBRARY.method("str", "decode")
def _decode(vm: Machine, call: Call) -> Value:
    """Text with holes stands for bytes too, such as a process's output."""
    return call.this


def _affix(vm: Machine, this: Text, arguments: list[Value], backwards: bool = False) -> Value:
    wanted = arguments[0] if arguments and type(arguments[0]) is tuple else arguments[:1]
    if len(arguments) != 1 or any(type(each) is not str for each in wanted):
        return UNKNOWN
    if backwards:
        return logic.any_of(vm, [text.starts_with(text.reverse(this), each[::-1]) for each in wanted])
    return logic.any_of(vm, [text.starts_with(this, each) for each in wanted])


def _stripped(method: str, vm: Machine, this: Text, arguments: list[Value]) -> Value:
    if type(this) is not Text:
        return this
    first, *rest = this.parts
    *middle, last = rest or [None]
    first = first.lstrip() if first and method != "rstrip" else first
    last = last.rstrip() if last and method != "lstrip" else last
    stripped = Text(tuple(part or None for part in (first, *middle, last)), this.hints, this.payload)
    return text.concat([Many(this)]) if arguments else stripped


def _replaced(vm: Machine, this: Text, arguments: list[Value]) -> Value:
    if len(arguments) == 2 and all(type(each) is str and len(each) < 100 for each in arguments):
        return text.mapped(this, lambda part: part.replace(*arguments))
    return text.concat([Many(this), *map(Many, arguments[1:])])


def _without_prefix(vm: Machine, this: Text, arguments: list[Value]) -> Value:
    is_there = _affix(vm, this, arguments) is True
    return text.after(this, len(arguments[0])) if is_there else text.concat([Many(this)])


_WITH_HOLES: Final[dict[str, Callable[[Machine, Text, list[Value]], Value]]] = {
    "lower": lambda vm, this, _: text.mapped(this, str.lower),
    "casefold": lambda vm, this, _: text.mapped(this, str.lower),
    "upper": lambda vm, this, _: text.mapped(this, str.upper),
    "startswith": _affix,
    "endswith": partial(_affix, backwards=True),
    **{name: partial(_stripped, name) for name in ("strip", "lstrip", "rstrip")},
    "replace": _replaced,
    "removeprefix": _without_prefix,
    "encode": lambda vm, this, _: this if this.payload else derived(this),
}


@LIBRARY.method("str", "join")
def _join(vm: Machine, call: Call) -> Value:
    pieces: list[Value] = []
    items = containers.items_of(vm, call.get(0))
    guards = {guard for item in items for guard, _ in vm.live(present(item))}
    if len(guards - {frozenset()}) > 1 and any(type(item) is Many for item in items):
        # The items come from different exits, and each must keep its own.
        return vm.fork([partial(_text_with, vm, present(item)) for item in items])
    for item in items:
        if type(item) is Many:
            pieces += [text.ANY_TEXT, _text_with(vm, item.value)]
        else:
            pieces += [call.this, logic.simplest(item)]
    return expressions.join_text(vm, pieces[1:])


def _text_with(vm: Machine, piece: Value) -> Value:
    if not vm.live(piece)[0][0]:
        return text.concat([Many(piece)])
    return vm.lift(lambda case: text.concat([Many(case)]), piece)


@LIBRARY.method("str", "format")
def _format(vm: Machine, call: Call) -> Value:
    try:
        fields = list(string.Formatter().parse(call.this))
    except (TypeError, ValueError):
        return Text((None,), hints_of([call.this, *call.args, *call.kwargs.values()]))
    pieces, positional = [], iter(call.args)
    for literal, name, spec, conversion in fields:
        pieces.append(literal)
        if name is not None:
            value = (
                call.get(int(name) if name.isdecimal() else None, name, default=UNKNOWN)
                if name
                else next(positional, UNKNOWN)
            )
            pieces.append(Many(value) if spec or conversion else objects.to_text(vm, value))
    return expressions.join_text(vm, pieces)


@LIBRARY.function("textwrap:dedent", "inspect:cleandoc", lifts=True)
def _dedent(vm: Machine, call: Call) -> Value:
    return text.concat([Many(call.get(0))])
