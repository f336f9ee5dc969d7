"""The rule for options: one that a framework's model does not know is unknown code.

Each framework lists the options that its model reads or knows to be inert. Under any other, a function of the
repository is a hook, and what the option may change is in doubt.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from evalgap.frameworks.kit.parts import Hook, Part, UnknownOption
from evalgap.interpreter.execution import objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import CONSTANT_TYPES, HOLDER, Value, contents_of
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    Partial,
    lineage_of,
    own_members,
    unwrapped,
)

MAX_DEPTH: Final = 5
"""How deep in an option's value a function may lie."""
_INERT: Final = (
    "name *_name title id *_id version *description *instruction *instructions prompt *_prompt "
    "system_message model *_model llm *_llm client model_client model_settings *schema *_type metadata "
    "tags annotations max_* *timeout* *retries verbose debug* stream* cache* strict* trac* session "
    "*memory db *store storage checkpoint* context deps state"
)
"""In every framework, these name a thing, instruct its model, or say where state is kept."""
_HOOK_METHOD: Final = re.compile(r"a?(on|before|after|wrap|intercept)_")


def _pattern(names: str) -> re.Pattern[str]:
    return re.compile("|".join(names.split()).replace("*", r"\w*"))


@dataclass
class KnownOptions:
    """A framework's options, as names separated by spaces, in which `*` stands for anything."""

    library: Library
    read: str
    """Those that its model reads, or that change nothing which an eval could check."""
    callbacks: str = ""
    """Those whose functions it calls during a run, and that leave a tool's call and result as they are."""

    @cached_property
    def patterns(self) -> tuple[re.Pattern[str], ...]:
        return tuple(map(_pattern, (_INERT, self.read, self.callbacks)))


KNOWN: Final[dict[str, KnownOptions]] = {}
"""By the framework's name."""


def option_parts(
    vm: Machine, settings: Mapping[str, Value], framework: str, read: Collection[str] = ()
) -> list[Part]:
    """What these options add that the model does not see. It also knows those in `read`."""
    if framework not in KNOWN:
        return []
    inert, listed, callbacks = KNOWN[framework].patterns
    parts: list[Part] = []
    for key, value in settings.items():
        is_callback = callbacks.fullmatch(key)
        if value is None or not key.isidentifier() or (inert.fullmatch(key) and not is_callback):
            continue
        is_read = not is_callback and (key in read or key[0] == "_" or bool(listed.fullmatch(key)))
        parts += hooks_in(vm, value, KNOWN[framework].library.packages, is_read)
        if not (is_read or is_callback):
            parts.append(UnknownOption(key, value))
    return parts


def hooks_in(
    vm: Machine, value: Value, packages: Collection[str], is_read: bool = False, depth: int = MAX_DEPTH
) -> Iterator[Hook]:
    """The repository's functions in a value. Where a model reads it, only those in objects with no model."""
    if type(value) in CONSTANT_TYPES or not depth:
        return
    inner = contents_of(value)
    if type(value) is Instance and HOLDER not in value.vars:
        lineage = lineage_of(value.cls)
        has_no_model = any(type(each) is External and each.package in packages for each in lineage)
        if type(value.cls) is External and (has_no_model or not is_read):
            inner, is_read = list(value.vars.values()), False
        elif type(value.cls) is Class and (has_no_model or not is_read):
            yield from _hook_methods(vm, value)
    elif type(value) in (Function, Partial) and not is_read:
        yield Hook(value)
    for each in inner:
        yield from hooks_in(vm, each, packages, is_read, depth - 1)


def _hook_methods(vm: Machine, this: Instance) -> Iterator[Hook]:
    if unwrapped(this):
        yield Hook(this, name=this.cls.name)
    for name, member in own_members(this.cls).items():
        if type(member) is Function and member.binding == "method" and _HOOK_METHOD.match(name):
            yield Hook(objects.get_attribute(vm, this, name), name=f"{this.cls.name}.{name}")
