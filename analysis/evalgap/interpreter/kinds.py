"""Answers `isinstance` and `issubclass` for the interpreter's values: yes, no or unknown."""

from __future__ import annotations

import abc
import builtins
import collections.abc
import contextlib
import os
from collections.abc import Collection
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    MISSING,
    UNKNOWN,
    Cases,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    present,
)
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Native,
    class_attribute,
    is_named_tuple,
    lineage_of,
    own_members,
)

_PLAIN_BASES: Final = frozenset({"object", "ABC", "Generic", "Protocol"})
_STRUCTURAL: Final = {
    name: cls.__abstractmethods__
    for module in (collections.abc, contextlib, os)
    for name, cls in vars(module).items()
    if isinstance(cls, abc.ABCMeta) and "__subclasshook__" in vars(cls) and name != "Hashable"
}
_LIBRARY_ERRORS: Final = {
    "JSONDecodeError": "ValueError",
    "ValidationError": "ValueError",
    "CancelledError": "BaseException",
}


def type_name(value: Value) -> str | None:
    """The name of the value's type, if that is a built-in one."""
    kind = type(value)
    if kind in CONSTANT_TYPES or kind is tuple:
        return kind.__name__
    if kind is Seq:
        return value.kind  # type: ignore[no-any-return]
    return "dict" if kind is Map else "str" if isinstance(value, Text) else None


def is_closed(cls: Value) -> bool:
    if type(cls) is LibraryClass:
        return cls.is_closed
    is_plain_base = type(cls) in (External, Native) and cls.name.rpartition(".")[2] in _PLAIN_BASES
    return type(cls) is Class or is_plain_base


def builtin_class(cls: Value) -> type | None:
    if type(cls) is Native or (type(cls) is External and cls.name.startswith("builtins.")):
        found = getattr(builtins, cls.name.removeprefix("builtins."), None)
        return found if isinstance(found, type) else None
    return None


def abstract_methods(cls: Class) -> list[str]:
    members = {
        name: each for base in cls.mro[::-1] if type(base) is Class for name, each in base.vars.items()
    }
    return [
        name
        for name, member in members.items()
        if type(member) is Function
        and "abstractmethod" in map(last_name, member.definition.node.decorator_list)
    ]


def is_exception(cls: Value) -> bool:
    return any(
        type(each) in (External, LibraryClass)
        and each.name.endswith(("Error", "Exception", "Retry", "Timeout"))
        for each in lineage_of(cls)
    )


def is_instance(vm: Machine, value: Value, wanted: Value) -> bool | None:
    """`isinstance` for a value that is not a choice. None if it cannot be told."""
    if type(wanted) in (tuple, Cases):
        options = wanted if type(wanted) is tuple else vm.choices(wanted)
        verdicts = {is_instance(vm, value, present(option)) for option in options}
        if type(wanted) is Cases and len(verdicts) > 1:
            return None
        return True if True in verdicts else None if None in verdicts else False
    if wanted is None:
        return value is None
    if type(value) in (Unknown, External) or type(wanted) not in (Class, External, LibraryClass, Native):
        return None
    if (required := _methods_required(wanted)) and wanted not in lineage_of(getattr(value, "cls", None)):
        return _has_methods(value, required)
    if (name := type_name(value)) is not None:
        return _is_builtin_instance(name, wanted)
    if type(value) in (Class, LibraryClass):
        return builtin_class(wanted) in (type, object) or (None if type(wanted) is External else False)
    if not isinstance(value, Instance):
        return None if type(wanted) is not Class and not builtin_class(wanted) else False
    if "__class__" in value.vars:
        return is_subclass(value.vars["__class__"], wanted)
    return is_subclass(value.cls, wanted)


def _methods_required(wanted: Value) -> Collection[str]:
    """Those that make any object an instance of a protocol, or of a class such as `Iterable`."""
    if type(wanted) is External and wanted.package in ("collections", "typing", "os", "contextlib"):
        return _STRUCTURAL.get(wanted.last, ())
    if type(wanted) is not Class or not any(getattr(each, "last", "") == "Protocol" for each in wanted.bases):
        return ()
    methods = (name for name, each in own_members(wanted).items() if type(each) is Function)
    return [*methods, *wanted.fields]


def _has_methods(value: Value, names: Collection[str]) -> bool | None:
    if (builtin := type_name(value)) is not None:
        # A list stands for a generator as well, and a dict for the model made of it.
        has_all = all(hasattr(getattr(builtins, builtin, None), name) for name in names)
        return None if builtin in ("list", "dict") and not has_all else has_all
    if type(value) is not Instance:
        return None
    if all(name in value.vars or class_attribute(value.cls, name) is not MISSING for name in names):
        return True
    is_all_read = all(type(each) is not LibraryClass and is_closed(each) for each in lineage_of(value.cls))
    may_have_more = value.is_open or class_attribute(value.cls, "__getattr__") is not MISSING
    return False if is_all_read and not may_have_more else None


def _is_builtin_instance(name: str, wanted: Value) -> bool | None:
    if real := builtin_class(wanted):
        own = getattr(builtins, name, type(None))
        return issubclass(own, real) or (name, real.__name__) == ("set", "frozenset")
    abstract = {
        "Mapping": ("dict",),
        "MutableMapping": ("dict",),
        "Sequence": ("list", "tuple", "str", "bytes"),
    }
    if type(wanted) is External and wanted.name.startswith(("collections.", "typing.", "numbers.")):
        return name in abstract[wanted.last] if wanted.last in abstract else None
    # Validation may have turned a dict into a model.
    return None if name == "dict" and type(wanted) is Class and len(wanted.mro) > 1 else False


def is_subclass(cls: Value, wanted: Value) -> bool | None:
    lineage, real = lineage_of(cls), builtin_class(wanted)
    if real is object or (real is tuple and is_named_tuple(cls)):
        return True
    name = wanted.name.rpartition(".")[2]
    verdict: bool | None = None if _methods_required(wanted) else False
    for each in lineage:
        if each is wanted:
            return True
        if type(each) is Class:
            continue
        if type(each) not in (External, LibraryClass, Native):
            verdict = None
        elif type(wanted) is not Class:
            own_name = each.name.rpartition(".")[2]
            own = builtin_class(each) or getattr(builtins, _LIBRARY_ERRORS.get(own_name, ""), None)
            derives_as_builtin = real and own and issubclass(own, real)
            if own_name == name or derives_as_builtin:
                return True
            if real in (Exception, BaseException) and not own and is_exception(each):
                return True
            if not own and not is_closed(each) and _may_derive(each, wanted, real):
                verdict = None
    return verdict


def _may_derive(cls: Value, wanted: Value, real: type | None) -> bool:
    if real:
        return type(cls) is External and (issubclass(real, BaseException) or real is dict)
    if type(cls) is External and type(wanted) is External:
        return cls.name.partition(".")[0] == wanted.name.partition(".")[0] or not is_exception(cls)
    return True


def instance_test(vm: Machine, value: Value, wanted: Value) -> Value:
    """`isinstance`, as a value."""

    def test(case: Value) -> Value:
        verdict = is_instance(vm, logic.simplest(case) if builtin_class(wanted) else case, wanted)
        return UNKNOWN if verdict is None else verdict

    return vm.lift(test, value)
