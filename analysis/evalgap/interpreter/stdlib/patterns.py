"""Models of the `re` module. Its results are exact for a known pattern on known text."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.interpreter.execution import calls, expressions, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import LIKELY, MISSING, Many, Unknown, Value, regex, text
from evalgap.interpreter.values.entities import Call, Instance, is_a, unwrapped

LIBRARY: Final = Library(is_harmless=True)
PATTERN: Final = LIBRARY.define("re:Pattern")
MATCH: Final = LIBRARY.define("re:Match")
SEARCHES: Final = ("search", "match", "fullmatch")
_REFERENCE: Final = re.compile(r"\\([1-9](?!\d)|g<\w+>|n|t|\\)")
_ESCAPES: Final = {"n": "\n", "t": "\t", "\\": "\\"}

_FLAGS: Final = "A ASCII I IGNORECASE M MULTILINE S DOTALL U UNICODE X VERBOSE"
for _name in _FLAGS.split():
    LIBRARY.constant(int(getattr(re, _name)), f"re:{_name}")


@LIBRARY.function("re:compile")
def _compile(vm: Machine, call: Call) -> Value:
    pattern = vm.plain(call.get(0, "pattern"))
    if is_a(pattern, PATTERN):
        return pattern
    # In a unit, the pattern may be an invalid one that the eval gave it.
    vm.risks += vm.inside_unit or type(pattern) is not str
    return vm.new_instance(PATTERN, pattern=pattern, options=vm.plain(call.get(1, "flags", default=0)))


@LIBRARY.function("re:escape", lifts=True)
def _escape(vm: Machine, call: Call) -> Value:
    return re.escape(call.get(0)) if type(call.get(0)) is str else text.concat([Many(call.get(0))])


def _define(
    name: str, parameters: str, model: Callable[[Machine, Instance, dict[str, Value]], Value]
) -> None:
    """As a method of a pattern, and as a function that is given the pattern first and its flags last."""
    names = parameters.split()

    def method(vm: Machine, call: Call) -> Value:
        given = dict(zip(names, call.args, strict=False)) | call.kwargs
        is_plain = len(call.args) <= len(names) and given.keys() <= set(names) and not call.is_open

        def on(subject: Value) -> Value:
            result = model(vm, call.this, given | {"string": subject}) if is_plain else MISSING
            if result is not MISSING:
                return result
            vm.risks += 1
            if unwrapped(given.get("repl")):
                vm.maybe(lambda: calls.call(vm, given["repl"], [unknown_calls.carrying(vm, [subject])]))
            return unknown_calls.carrying(vm, [subject, given.get("repl")])

        return vm.lift(on, given.get("string"))

    def function(vm: Machine, call: Call) -> Value:
        flags = call.get(len(names) + 1, "flags", default=0)
        pattern = _compile(vm, Call([call.get(0, "pattern"), flags], {}))
        rest = {key: value for key, value in call.kwargs.items() if key not in ("pattern", "flags")}
        return method(vm, Call(call.args[1 : len(names) + 1], rest, pattern, call.is_open))

    PATTERN.method(name)(method)
    LIBRARY.function(f"re:{name}")(function)


def _matches(vm: Machine, pattern: Instance, subject: Value, how: str = "finditer") -> list[Instance] | None:
    source, flags = pattern.vars.get("pattern"), pattern.vars.get("options")
    if not (type(source) is str and type(flags) is int and type(subject) is str):
        return None
    vm.charge(len(subject) // 16)
    found, parsed = regex.find(source, flags, subject, how), regex.parse(source, flags)
    if found is None:
        return None
    vm.charge(4 * len(found))
    return [
        Instance(MATCH, {"string": subject, "re": pattern, "spans": each, "regex": parsed}) for each in found
    ]


def _search(how: str, vm: Machine, pattern: Instance, given: dict[str, Value]) -> Value:
    if (found := _matches(vm, pattern, given["string"], how)) is not None:
        return next(iter(found), None)
    verdict = text.matches(given["string"], pattern.vars.get("pattern"))
    return LIKELY if verdict is True or verdict is LIKELY else Unknown()


def _group(match: Instance, key: Value, default: Value = None) -> Value:
    span = match.vars["spans"].get(match.vars["regex"].names.get(key, key))
    return default if span is None else match.vars["string"][slice(*span)]


def _groups(match: Instance, default: Value = None) -> tuple[Value, ...]:
    return tuple(_group(match, number + 1, default) for number in range(match.vars["regex"].groups))


def _find_each(vm: Machine, pattern: Instance, given: dict[str, Value]) -> Value:
    found = _matches(vm, pattern, given["string"])
    return MISSING if found is None else vm.new_list(found)


def _find_all(vm: Machine, pattern: Instance, given: dict[str, Value]) -> Value:
    if (found := _matches(vm, pattern, given["string"])) is None:
        return MISSING
    groups = (_groups(each, "") or (_group(each, 0),) for each in found)
    return vm.new_list(each if len(each) > 1 else each[0] for each in groups)


def _cut(
    vm: Machine, pattern: Instance, given: dict[str, Value], between: Callable[[Instance], list[Value]]
) -> list[Value] | None:
    """The text around the matches, and what stands for each match."""
    subject, limit = given["string"], vm.plain(given.get("count", given.get("maxsplit", 0)))
    if (found := _matches(vm, pattern, subject)) is None or type(limit) is not int:
        return None
    pieces, position = [], 0
    for match in found[: limit or None]:
        start, end = match.vars["spans"][0]
        pieces += [subject[position:start], *between(match)]
        position = end
    return [*pieces, subject[position:]]


def _split(vm: Machine, pattern: Instance, given: dict[str, Value]) -> Value:
    pieces = _cut(vm, pattern, given, lambda match: list(_groups(match)))
    return MISSING if pieces is None else vm.new_list(pieces)


def _substitute(vm: Machine, pattern: Instance, given: dict[str, Value]) -> Value:
    template = vm.plain(given.get("repl"))

    def referred_to(match: Instance, reference: re.Match[str]) -> str:
        name = reference[1].removeprefix("g<").removesuffix(">")
        return _ESCAPES.get(reference[1]) or str(_group(match, int(name) if name.isdecimal() else name, ""))

    def replacement(match: Instance) -> list[Value]:
        if unwrapped(template):
            return [calls.call(vm, template, [match])]
        is_known = type(template) is str and "\\" not in _REFERENCE.sub("", template)
        return [_REFERENCE.sub(partial(referred_to, match), template) if is_known else Many(template)]

    pieces = _cut(vm, pattern, given, replacement)
    return MISSING if pieces is None else expressions.join_text(vm, pieces)


for _how in SEARCHES:
    _define(_how, "string", partial(_search, _how))
_define("finditer", "string", _find_each)
_define("findall", "string", _find_all)
_define("split", "string maxsplit", _split)
_define("sub", "repl string count", _substitute)


def _of_match(*names: str) -> Callable[[Callable[..., Value]], None]:
    """A match that a parameter's annotation stands for has no text."""

    def register(read: Callable[..., Value]) -> None:
        def model(vm: Machine, call: Call) -> Value:
            arguments = [vm.plain(each) for each in (*call.args, *call.kwargs.values())]
            is_known = "spans" in call.this.vars and all(type(each) in (int, str) for each in arguments)
            return read(vm, call.this, arguments) if is_known else Unknown()

        MATCH.method(*names)(model)

    return register


def _span(match: Instance, arguments: list[Value]) -> tuple[int, int]:
    key = next(iter(arguments), 0)
    span: tuple[int, int] = match.vars["spans"].get(match.vars["regex"].names.get(key, key), (-1, -1))
    return span


@_of_match("group", "__getitem__")
def _named_groups(vm: Machine, match: Instance, keys: list[Value]) -> Value:
    groups = tuple(_group(match, key) for key in keys or [0])
    return groups if len(groups) > 1 else groups[0]


@_of_match("groupdict")
def _group_dict(vm: Machine, match: Instance, default: list[Value]) -> Value:
    return vm.new_dict({name: _group(match, name, *default[:1]) for name in match.vars["regex"].names})


_of_match("groups")(lambda vm, match, default: _groups(match, *default[:1]))
_of_match("span")(lambda vm, match, arguments: _span(match, arguments))
_of_match("start")(lambda vm, match, arguments: _span(match, arguments)[0])
_of_match("end")(lambda vm, match, arguments: _span(match, arguments)[1])
