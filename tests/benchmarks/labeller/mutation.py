"""Changes a returned value into a different one of the same broad type.

values    every leaf, and the length of lists
nones     the leaves that are None
as_error  strings become an error message
keys      the keys of the outermost dict
only:N    the values of the Nth outermost entry
"""

import copy
import dataclasses
import enum
import json
import typing
from contextlib import suppress
from unittest.mock import MagicMock

NOISE = "qzqz"
MAX_DEPTH = 8
# Changing these only crashes the framework.
DISCRIMINATORS = {"type", "tool_call_id", "graph", "kind", "part_kind"}


def mutate(value, mode="values", depth=0):
    if depth > MAX_DEPTH:
        return value
    if value is None:
        return NOISE if mode == "nones" or (depth == 0 and mode == "values") else None
    if _is_mock(value) or isinstance(value, enum.Enum | int | float | bytes | set | frozenset):
        return _other_leaf(value) if mode == "values" else value
    if isinstance(value, str):
        return _mutate_text(value, mode, depth)
    if isinstance(value, dict):
        if mode == "keys":
            return {f"{NOISE}{index}": item for index, item in enumerate(value.values())}
        if not value and mode == "values" and depth <= 1:
            return {NOISE: NOISE}
        return {key: _entry(item, index, mode, depth) for index, (key, item) in enumerate(value.items())}
    if isinstance(value, list) and mode.startswith("only:") and len(value) == 1:
        return [mutate(value[0], mode, depth + 1)]
    if isinstance(value, list | tuple):
        items = [_entry(item, index, mode, depth) for index, item in enumerate(value)]
        if isinstance(value, tuple):
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        return items + (items[-1:] or [NOISE]) if mode == "values" else items
    return _mutate_object(value, mode, depth)


def _entry(item, index, mode, depth):
    if not mode.startswith("only:"):
        return mutate(item, mode, depth + 1)
    return mutate(item, "values", depth + 1) if mode == f"only:{index}" else item


def _is_mock(value):
    return type(value).__module__.startswith(("unittest.mock", "mock"))


def _other_leaf(value):
    if _is_mock(value):
        return MagicMock()
    match value:
        case enum.Enum():
            return next((member for member in type(value) if member is not value), value)
        case bool():
            return not value
        case int() | float():
            return value + 7 if value <= 0 else 0
        case bytes():
            return NOISE.encode()
    return {NOISE}


def _mutate_text(text, mode, depth):
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            data = json.loads(text)
            mutant = mutate(data, mode, depth)
            return text if mutant == data else json.dumps(mutant)
    if mode == "as_error" and "error" not in text.lower():
        return f"Error: {NOISE} error"
    return NOISE if mode == "values" else text


def _mutate_object(value, mode, depth):
    fields = getattr(type(value), "model_fields", None)
    if isinstance(fields, dict):
        names = list(fields)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
    elif depth == 0 and hasattr(value, "__dict__") and not callable(value):
        names = [name for name in vars(value) if not name.startswith("_")]
    elif depth == 0 and type(value).__name__ == "Send":
        names = ["arg"]
    else:
        return value
    mutant = copy.copy(value)
    for index, name in enumerate(name for name in names if name not in DISCRIMINATORS):
        with suppress(Exception):
            old = getattr(value, name)
            new = _entry(old, index, mode, depth)
            annotation = fields[name].annotation if isinstance(fields, dict) else None
            if typing.get_origin(annotation) is typing.Literal and new is not old:
                new = next((choice for choice in typing.get_args(annotation) if choice != old), old)
            object.__setattr__(mutant, name, new)
    return mutant
