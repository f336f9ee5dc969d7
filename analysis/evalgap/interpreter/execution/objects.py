"""Gets attributes, finds special methods, and turns objects into text."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Final

from evalgap.interpreter import kinds
from evalgap.interpreter.escapes import (
    is_unmodelled,
    may_hold_code,
    methods_of,
    only_describes,
    runnable_with,
)
from evalgap.interpreter.execution import calls, construction, containers, modules, stores, unknown_calls
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    DECORATED,
    LENT,
    LOST,
    MISSING,
    NOTHING,
    UNKNOWN,
    Cases,
    Map,
    Stateful,
    Unknown,
    Value,
    derived,
    functions_in,
    hints_of,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Field,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Model,
    Native,
    Partial,
    Super,
    class_attribute,
    fields_of,
    is_record,
    lineage_of,
    unwrapped,
)
from evalgap.interpreter.visits import Visit

PROSE: Final = frozenset({"output", "final_output", "content", "text", "raw", "data", "response"})
"""Where an agent's answer is. A tool's name in there does not show that the tool ran."""
_CALL_PARTS: Final = frozenset(
    {"name", "tool_name", "function_call", "function_response", "tool_calls", "toolUse"}
)

SET_BY: Final = Note(dict[tuple[Instance, str], Visit])
"""The visit that last assigned each attribute. An assertion on it checks that one, and no later writer."""

_CLASS_SPECIALS: Final[dict[str, Callable[[Machine, Class], Value]]] = {
    "__abstractmethods__": lambda vm, cls: vm.new_list(kinds.abstract_methods(cls), "set"),
    "__bases__": lambda vm, cls: tuple(cls.bases) or (External("builtins.object"),),
    "__dict__": lambda vm, cls: vm.new_dict(dict(cls.vars)),
    "__module__": lambda vm, cls: cls.scope.module.vars["__name__"],
    "__subclasses__": lambda vm, cls: Native(
        lambda vm, call: vm.new_list(modules.subclasses_of(vm, cls)), is_harmless=True
    ),
}


@lru_cache(maxsize=10_000)
def as_written(name: str) -> str:
    """`_Cart__total` is `__total` inside its class."""
    return mangled[1] if (mangled := re.fullmatch(r"_[A-Z]\w*?(__\w*[^_])", name)) else name


def member_of(unknown: Unknown, name: str) -> Unknown:
    run = unknown.run or unknown.said_in
    if run and (name in PROSE if unknown.run else name not in _CALL_PARTS):
        return Unknown(hints=unknown.hints, said_in=run)
    if (unknown.holds or unknown.of) and only_describes(name):
        return Unknown(unknown.lost, name, NOTHING, unknown.hints, run)
    key = "" if unknown.name else unknown.key
    of = unknown.of if is_unmodelled(unknown.of) else None
    return Unknown(
        unknown.lost, name, unknown.holds, unknown.hints, run, of=of, library=unknown.library, key=key
    )


def get_attribute(vm: Machine, value: Value, name: str) -> Value:
    if type(value) is Cases:
        return vm.lift(lambda case: get_attribute(vm, case, name), value)
    found = find_attribute(vm, value, name)
    if found is not MISSING:
        return found
    if value is None:
        vm.throw(vm.error("AttributeError", f"'NoneType' object has no attribute '{name}'"))
    vm.risks += 1
    if type(value) is Map:
        # A validated model and the dict that it was made from stand in for each other.
        entry = containers.entry_of(vm, value, name)
        return UNKNOWN if entry is MISSING else present(entry)
    if type(value) in CONSTANT_TYPES:
        return value if name == "value" else UNKNOWN
    if type(value) is Function:
        # A library that was not followed may have wrapped it in an object.
        return Unknown(True, name, functions_in([value], 2))
    if type(value) is Instance and type(value.cls) is Class and LENT in value.vars:
        # The library may have added it, as a way to any method. Its name says nothing of that.
        methods = frozenset(key for own, key in methods_of(value.cls) if own != "__init__")
        return Unknown(True, "", methods, library=vm.choices(value.vars[LENT])[0].library)
    return Unknown(isinstance(value, Instance | Class | LocalModule), name)


def find_attribute(vm: Machine, value: Value, name: str) -> Value:
    """An attribute of a value that is not a choice, or `MISSING` if it has none."""
    kind = type(value)
    if isinstance(value, Instance):
        return _of_instance(vm, value, name)
    if kind is Unknown:
        return member_of(value, name)
    if (builtin := kinds.type_name(value)) is not None:
        if method := vm.library.methods.get(builtin, {}).get(name):
            return Native(method.model, value, name, method.lifts, method.is_harmless)
        return derived(value) if hasattr(getattr(builtins, builtin, None), name) else MISSING
    if kind is External:
        return modules.external(vm, f"{value.name}.{name}")
    if kind is LocalModule:
        return modules.module_attribute(vm, value.path, name)
    if kind is Class or kind is LibraryClass:
        return _of_class(vm, value, name)
    if kind is Super:
        lineage = lineage_of(value.this.cls if isinstance(value.this, Instance) else value.this)
        rest = lineage[lineage.index(value.start) + 1 :] if value.start in lineage else []
        found = inherited(vm, rest, value.this, name)
        if found is MISSING and name == "__init__":
            return Native(construction.initialise, value.this, name)
        if found is MISSING and (default := _of_object(value, name)):
            return Native(default, value.this, name, is_harmless=True)
        is_all_read = value.start in lineage and all(type(each) is Class for each in lineage)
        if found is MISSING and is_all_read and not name.startswith("__"):
            vm.throw(vm.error("AttributeError", f"'super' object has no attribute '{name}'"))
        return _unseen(value.this, name) if found is MISSING else found
    if kind is Function or kind is Partial:
        if name in value.vars:
            return value.vars[name]
        if kind is Partial and type(value.target) is Function and name in value.target.vars:
            return value.target.vars[name]
        if name in ("__name__", "__qualname__", "__doc__") and (function := unwrapped(value)):
            if name != "__doc__":
                return function.definition.node.name
            vm.dependencies.add(function.definition.dependency)
            return ast.get_docstring(function.definition.node)
        return _unseen(value, name) if DECORATED in value.vars or name == "__code__" else MISSING
    if kind is Native:
        if name == "__name__":
            return value.name
        return vm.library.names.get(f"{value.name}:{name}") or Unknown(holds=functions_in([value]))
    return UNKNOWN


def _of_object(parent: Super, name: str) -> Model | None:
    """What `object` and `type` do, which a class that overrides them falls back on."""
    if name == "__setattr__":
        return lambda vm, call: stores.set_by_name(vm, Call([call.this, *call.args], {}), is_hooked=False)
    if name == "__new__" and type not in map(kinds.builtin_class, parent.start.mro):
        return construction.bare_instance
    if name == "__call__" and type(parent.this) is Class:
        return lambda vm, call: construction.instantiate(vm, call.this, call)
    return None


def _of_instance(vm: Machine, this: Instance, name: str) -> Value:
    if this.author is not None:
        setter = None if vm.observed is None else vm.note(SET_BY).get((this, name))
        if setter and vm.observed is not None:
            vm.observed.add(setter)
            setter.is_used = True
        else:
            vm.observe(this)
    if (found := this.vars.get(name, MISSING)) is not MISSING:
        return found
    lineage = lineage_of(this.cls)
    if (found := inherited(vm, lineage, this, name)) is not MISSING:
        return found
    if name == "__class__":
        return this.cls
    if name == "__dict__":
        state = fields_of(this) | this.vars if is_record(this.cls) else this.vars
        return vm.new_dict({key: value for key, value in state.items() if type(key) is str})
    if name == "__dataclass_fields__" and getattr(this.cls, "is_record", False):
        return vm.new_dict(dict.fromkeys(fields_of(this), UNKNOWN))
    if (written := as_written(name)) != name:
        return _of_instance(vm, this, written)
    fallback = inherited(vm, lineage, this, "__getattr__")
    is_asked = type(fallback) is Native or not name.startswith("__")
    if fallback is not MISSING and is_asked:
        return calls.call(vm, fallback, [name])
    if type(this) is EnumMember and type(plain := this.stands_for) is str:
        return find_attribute(vm, plain, name)
    if this.is_open:
        return _of_open_instance(vm, this, name)
    return MISSING if all(map(kinds.is_closed, lineage)) else _unseen(this, name)


def _of_open_instance(vm: Machine, this: Instance, name: str) -> Value:
    for cls in lineage_of(this.cls):
        if type(cls) is Class and name in cls.fields:
            return construction.example_of(vm, cls.fields[name], cls.scope)
    return _unseen(this, name)


def _unseen(thing: Value, name: str) -> Unknown:
    """A member that a library supplies."""
    if not isinstance(thing, Stateful):
        return UNKNOWN
    cls = getattr(thing, "cls", None)
    hints = hints_of(thing.vars.values(), 2) if is_unmodelled(thing) else NOTHING
    if only_describes(name):
        return Unknown(False, name, NOTHING, hints)
    is_inner_part = name.startswith("_") and type(cls) is LibraryClass
    holds = functions_in([thing]) if is_inner_part or may_hold_code(name) else NOTHING
    library = next((each.package for each in lineage_of(cls) if type(each) is External), "")
    return Unknown(False, name, holds, hints, of=thing, library=library)


def inherited(vm: Machine, lineage: list[Value], this: Value, name: str) -> Value:
    for cls in lineage:
        if type(cls) is Class:
            if (found := cls.vars.get(name, MISSING)) is not MISSING:
                return bound(vm, found, this, name)
        elif type(cls) is LibraryClass:
            if (found := vm.patched.vars.get((cls, name), MISSING)) is not MISSING:
                return bound(vm, found, this, name)
            if name in cls.methods:
                return (
                    Native(cls.methods[name], this, name, is_harmless=cls.is_harmless)
                    if isinstance(this, Instance)
                    else _unbound(cls, name)
                )
            if name in cls.properties and isinstance(this, Instance):
                return cls.properties[name](vm, this)
            if name in cls.constants:
                return cls.constants[name]
            if name in cls.statics:
                owner = this.cls if isinstance(this, Instance) else this
                return Native(cls.statics[name], owner, name, is_harmless=cls.is_harmless)
        elif (
            type(cls) is External
            and (found := vm.patched.vars.get(f"{cls.name}.{name}", MISSING)) is not MISSING
        ):
            return bound(vm, found, this, name)
    return MISSING


def _unbound(cls: LibraryClass, name: str) -> Native:
    def model(vm: Machine, call: Call) -> Value:
        def on(this: Value) -> Value:
            # The model of a method relies on being given an object.
            if not isinstance(this, Instance):
                return unknown_calls.carrying(vm, call.args, LOST)
            return cls.methods[name](vm, Call(call.args[1:], call.kwargs, this))

        return vm.each(call.get(0), on)

    return Native(model, name=name, is_harmless=cls.is_harmless)


def bound(vm: Machine, found: Value, this: Value, name: str) -> Value:
    on_instance = isinstance(this, Instance)
    if type(found) is Field:
        return construction.default_of(vm, found)
    if type(found) is not Function or found.binding == "staticmethod":
        if (
            on_instance
            and isinstance(found, Instance)
            and (get := special(vm, found, "__get__")) is not MISSING
        ):
            return calls.call(vm, get, [this, this.cls])
        return found
    if found.binding == "classmethod":
        return Partial(found, (this.cls if on_instance else this,))
    if not on_instance:
        return found
    if found.binding == "method":
        return Partial(found, (this,))
    value = calls.call(vm, found, [this])
    if found.binding == "cached":
        vm.heap.write(this, name, value)
    return value


def _of_class(vm: Machine, cls: Value, name: str) -> Value:
    found = inherited(vm, lineage_of(cls), cls, as_written(name))
    if found is not MISSING:
        return found
    if (found := class_attribute(getattr(cls, "metaclass", None), name)) is not MISSING:
        if type(found) is not Function:
            return found
        if found.binding == "method" and not name.startswith("__"):
            return Partial(found, (cls,))
    if name in ("__name__", "__qualname__"):
        return cls.name
    if type(cls) is Class and name in _CLASS_SPECIALS:
        return _CLASS_SPECIALS[name](vm, cls)
    if name == "__new__":
        return Native(construction.bare_instance, is_harmless=True)
    if all(map(kinds.is_closed, lineage_of(cls))) and not name.startswith("__"):
        return MISSING
    # What a library's base class makes of a class, such as a view, may run the class's methods.
    makes = name.startswith("as_") and type(cls) is Class
    return Unknown(name=name, holds=runnable_with([cls], vm.focus.watched)) if makes else UNKNOWN


def special(vm: Machine, value: Value, name: str) -> Value:
    """A method that syntax calls, such as `__enter__`, if it is known."""
    found = _of_instance(vm, value, name) if isinstance(value, Instance) else MISSING
    return MISSING if type(found) is Unknown else found


def to_repr(vm: Machine, value: Value) -> Value:
    """What `repr(value)` is worded like."""
    if type(value) is Instance and class_attribute(value.cls, "__repr__") is not MISSING:
        return calls.call_method(vm, value, "__repr__")
    return to_text(vm, value)


def to_text(vm: Machine, value: Value) -> Value:
    """`str(value)`."""
    if type(value) is str:
        return value
    if type(value) is Cases:
        return vm.lift(lambda case: to_text(vm, case), value)
    if type(value) is EnumMember:
        return text.concat([(value.vars["name"], value.vars["value"])])
    if type(value) is Instance:
        if (method := special(vm, value, "__str__")) is not MISSING:
            return calls.call(vm, method, [])
        is_all_own = all(type(cls) is Class for cls in lineage_of(value.cls))
        if is_all_own and (method := special(vm, value, "__repr__")) is not MISSING:
            return calls.call(vm, method, [])
        if kinds.is_exception(value.cls):
            arguments = value.vars.get("args", ())
            is_builtin = all(type(cls) is Class or kinds.builtin_class(cls) for cls in lineage_of(value.cls))
            if type(arguments) is tuple and len(arguments) == 1:
                message = to_text(vm, arguments[0])
                if type(message) is str and External("builtins.KeyError") in lineage_of(value.cls):
                    message = repr(arguments[0])
                return (
                    message if is_builtin else vm.lift(lambda m: text.concat([UNKNOWN, m, UNKNOWN]), message)
                )
    return text.shown(value)
