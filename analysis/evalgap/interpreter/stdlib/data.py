"""Models of reading and writing JSON and YAML, and of `copy`."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, construction, containers, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Text,
    Value,
    contents_of,
    derived,
    text,
)
from evalgap.interpreter.values.entities import Call
from evalgap.syntax.documents import Malformed, parse_yaml

LIBRARY: Final = Library(is_harmless=True)
MAX_NODES: Final = 50_000
MAX_SCRIPT_DEPTH: Final = 5
MAX_SCRIPT_ITEMS: Final = 20


def from_data(vm: Machine, data: object) -> Value:
    """Parsed JSON or YAML as a value. What lies past the limit on size is unknown."""
    left = MAX_NODES

    def convert(part: object, depth: int) -> Value:
        nonlocal left
        left -= 1
        if left < 0 or depth > 50:
            return UNKNOWN
        if isinstance(part, dict):
            return vm.new_dict({key: convert(entry, depth + 1) for key, entry in part.items()})
        if isinstance(part, list):
            items = [convert(item, depth + 1) for item in part if left > 0]
            return vm.new_list(items + [Many(UNKNOWN)] * (len(items) < len(part)))
        return part if type(part) in CONSTANT_TYPES else UNKNOWN

    return convert(data, 0)


class _NotConstant(Exception):
    pass


def _constant_data(value: Value, depth: int) -> object:
    if depth and type(value) is Map and all(type(key) is str for key in value.vars):
        return {key: _constant_data(entry, depth - 1) for key, entry in value.entries()}
    if depth and type(value) in (Seq, tuple) and len(items := contents_of(value)) <= MAX_SCRIPT_ITEMS:
        return [_constant_data(item, depth - 1) for item in items]
    if type(value) not in CONSTANT_TYPES or type(value) is bytes:
        raise _NotConstant
    return value


@LIBRARY.function("json:dumps", "orjson:dumps", lifts=True)
def dumps(vm: Machine, call: Call) -> Value:
    unknown_calls.doubt_hooks(vm, call)
    # A test's scripted answer is read as text first, where most other JSON is only ever decoded again.
    file = vm.scope.module.file if vm.scope else None
    if file and file.is_test and not call.kwargs and "orjson" not in file.packages:
        with suppress(_NotConstant):
            return text.concat([json.dumps(_constant_data(call.get(0), MAX_SCRIPT_DEPTH))])
    vm.risks += "default" not in call.kwargs and type(call.get(0)) not in CONSTANT_TYPES
    return text.Encoded(construction.copy_of(vm, call.get(0)))


@LIBRARY.function("json:loads", "orjson:loads", lifts=True)
def loads(vm: Machine, call: Call) -> Value:
    source = call.get(0)
    if unknown_calls.doubt_hooks(vm, call):
        vm.risks += 1
        return derived(source)
    if type(source) is Text and source.payload and (source.parts[0] or "").lstrip()[:1] in '{["':
        vm.risks += 1
        source = source.payload
    if type(source) is text.Encoded:
        return _decoded(vm, source.data)
    try:
        if type(source) in (str, bytes):
            return from_data(vm, json.loads(source))
        if type(source) is Text and (start := (source.parts[0] or "").strip())[:1].isupper():
            json.loads(start)
    except (ValueError, RecursionError) as error:
        vm.throw(vm.error("json.JSONDecodeError", str(error)))
    vm.risks += 1
    return derived(source)


def _decoded(vm: Machine, data: Value, depth: int = MAX_SCRIPT_DEPTH) -> Value:
    """A copy of what was encoded, with lists for tuples and text for keys."""
    inner, data = partial(_decoded, vm, depth=depth - 1), logic.simplest(data)
    if type(data) is Cases:
        return Cases(tuple((guard, _decoded(vm, each, depth)) for guard, each in data.options))
    if type(data) is Many:
        return Many(_decoded(vm, data.value, depth), data.claims)
    if depth and type(data) in (Seq, tuple):
        return vm.new_list(map(inner, containers.items_of(vm, data)))
    if depth and type(data) is Map:
        entries = containers.pairs_of(vm, data)
        return vm.new_dict(
            {json.dumps(key) if type(key) in (int, bool) else key: inner(each) for key, each in entries}
        )
    return data


def _read(vm: Machine, source: Value) -> Value:
    return source if isinstance(source, str | Text) else calls.call_method(vm, source, "read")


@LIBRARY.function("json:load", lifts=True)
def _load(vm: Machine, call: Call) -> Value:
    return vm.lift(lambda source: loads(vm, Call([source], call.kwargs)), _read(vm, call.get(0)))


@LIBRARY.function("yaml:safe_load", "yaml:load", lifts=True)
def _load_yaml(vm: Machine, call: Call) -> Value:
    vm.risks += 1
    if type(source := _read(vm, call.get(0))) is not str:
        return derived(source)
    try:
        return from_data(vm, parse_yaml(source))
    except Malformed:
        return UNKNOWN


@LIBRARY.function("copy:copy")
def _copy(vm: Machine, call: Call) -> Value:
    return construction.copy_of(vm, call.get(0))


@LIBRARY.function("copy:deepcopy")
def _deep_copy(vm: Machine, call: Call) -> Value:
    return construction.deep_copy_of(vm, call.get(0))
