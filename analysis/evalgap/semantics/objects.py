"""Attributes, construction and class tests."""

from __future__ import annotations

import ast
import builtins
import re
from typing import Final

from evalgap.semantics import calls, containers, expressions, logic, modules, text
from evalgap.semantics.entities import (
    Call,
    Class,
    External,
    Field,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Native,
    Partial,
    Scope,
    Super,
    class_attribute,
    lineage_of,
    unwrapped,
)
from evalgap.semantics.logic import Member
from evalgap.semantics.machine import Machine
from evalgap.semantics.values import (
    CONSTANT_TYPES,
    LOST,
    MISSING,
    NOTHING,
    UNKNOWN,
    Cases,
    Map,
    Seq,
    Stateful,
    Text,
    Unknown,
    Value,
    derived,
    functions_in,
    hints_of,
    present,
)
from evalgap.semantics.visits import RUNS_CODE

_PROSE: Final = frozenset({"output", "final_output", "content", "text", "raw", "data", "response"})
"""Where an agent's answer is. A tool's name in there does not show that the tool ran."""
_CALL_PARTS: Final = frozenset(
    {"name", "tool_name", "function_call", "function_response", "tool_calls", "toolUse"}
)
_MAY_HOLD_CODE: Final = re.compile(
    rf"tool|server|manager|agent|app|node|graph|^(with_|bind|clone|as_)|^(get|post|put|patch|delete|request|send)$|{RUNS_CODE.pattern}"
)
_PLAIN_BASES: Final = frozenset({"object", "ABC", "Generic", "Protocol"})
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


def member_of(unknown: Unknown, name: str) -> Unknown:
    run = unknown.run or unknown.said_in
    if run and (name in _PROSE if unknown.run else name not in _CALL_PARTS):
        return Unknown(hints=unknown.hints, said_in=run)
    return Unknown(unknown.lost, name, unknown.holds, unknown.hints, run, NOTHING, unknown.of)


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
    return Unknown(isinstance(value, Instance | Class | LocalModule | Function), name)


def find_attribute(vm: Machine, value: Value, name: str) -> Value:
    """An attribute of a value that is not a choice, or `MISSING` if it has none."""
    kind = type(value)
    if isinstance(value, Instance):
        return _of_instance(vm, value, name)
    if kind is Unknown:
        return member_of(value, name)
    if (builtin := type_name(value)) is not None:
        if method := vm.library.methods.get(builtin, {}).get(name):
            return Native(method.model, value, name, method.lifts)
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
        found = _inherited(vm, rest, value.this, name)
        if found is MISSING and name == "__init__":
            return Native(initialise, value.this)
        return _unseen(value.this, name) if found is MISSING else found
    if kind is Function or kind is Partial:
        if name in value.vars:
            return value.vars[name]
        if name in ("__name__", "__qualname__", "__doc__") and (function := unwrapped(value)):
            node = function.definition.node
            return ast.get_docstring(node) if name == "__doc__" else node.name
        return _unseen(value, name) if "<decorated>" in value.vars or name == "__code__" else MISSING
    if kind is Native:
        if name == "__name__":
            return value.name
        return vm.library.names.get(f"{value.name}:{name}", UNKNOWN)
    return UNKNOWN


def _of_instance(vm: Machine, this: Instance, name: str) -> Value:
    vm.observe(this)
    if (found := this.vars.get(name, MISSING)) is not MISSING:
        return found
    lineage = lineage_of(this.cls)
    if (found := _inherited(vm, lineage, this, name)) is not MISSING:
        return found
    if name == "__class__":
        return this.cls
    if name == "__dict__":
        return vm.new_dict({key: value for key, value in this.vars.items() if type(key) is str})
    fallback = _inherited(vm, lineage, this, "__getattr__")
    if fallback is not MISSING and (type(fallback) is Native or not name.startswith("__")):
        return calls.call(vm, fallback, [name])
    if type(this) is Member and type(plain := this.stands_for) is str:
        return find_attribute(vm, plain, name)
    if this.is_open:
        return _of_open_instance(vm, this, name)
    return MISSING if all(map(_is_closed, lineage)) else _unseen(this, name)


def _of_open_instance(vm: Machine, this: Instance, name: str) -> Value:
    for cls in lineage_of(this.cls):
        if type(cls) is Class and name in cls.fields:
            return example_of(vm, cls.fields[name], cls.scope)
    return _unseen(this, name)


def _is_closed(cls: Value) -> bool:
    if type(cls) is LibraryClass:
        return cls.is_closed
    return type(cls) is Class or (
        type(cls) in (External, Native) and cls.name.rpartition(".")[2] in _PLAIN_BASES
    )


def _unseen(thing: Value, name: str) -> Unknown:
    """A member that a library supplies."""
    if not isinstance(thing, Stateful):
        return UNKNOWN
    holds = functions_in([thing]) if _MAY_HOLD_CODE.search(name) else NOTHING
    unmodelled = type(thing) is Function or (type(thing) is Instance and type(thing.cls) is External)
    hints = hints_of(thing.vars.values(), 2) if unmodelled else NOTHING
    return Unknown(False, name, holds, hints, of=thing if unmodelled else None)


def _inherited(vm: Machine, lineage: list[Value], this: Value, name: str) -> Value:
    for cls in lineage:
        if type(cls) is Class:
            if (found := cls.vars.get(name, MISSING)) is not MISSING:
                return _bound(vm, found, this, name)
        elif type(cls) is LibraryClass:
            if (found := vm.patched.vars.get((cls, name), MISSING)) is not MISSING:
                return _bound(vm, found, this, name)
            if name in cls.methods:
                return (
                    Native(cls.methods[name], this, name)
                    if isinstance(this, Instance)
                    else _unbound(cls, name)
                )
            if name in cls.properties and isinstance(this, Instance):
                return cls.properties[name](vm, this)
            if name in cls.statics:
                return Native(cls.statics[name], this.cls if isinstance(this, Instance) else this, name)
        elif (
            type(cls) is External
            and (found := vm.patched.vars.get(f"{cls.name}.{name}", MISSING)) is not MISSING
        ):
            return _bound(vm, found, this, name)
    return MISSING


def _unbound(cls: LibraryClass, name: str) -> Native:
    def model(vm: Machine, call: Call) -> Value:
        def on(this: Value) -> Value:
            # The model of a method relies on being given an object.
            if not isinstance(this, Instance):
                return calls.carrying(vm, call.args, lost=True)
            return cls.methods[name](vm, Call(call.args[1:], call.kwargs, this))

        return vm.each(call.get(0), on)

    return Native(model)


def _bound(vm: Machine, found: Value, this: Value, name: str) -> Value:
    on_instance = isinstance(this, Instance)
    if type(found) is Field:
        return default_of(vm, found)
    if type(found) is not Function or found.binding == "staticmethod":
        if on_instance and type(found) is Instance and (get := special(vm, found, "__get__")) is not MISSING:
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
    found = _inherited(vm, lineage_of(cls), cls, name)
    if found is not MISSING:
        return found
    if name in ("__name__", "__qualname__"):
        return cls.name
    if name == "__new__":
        return Native(lambda vm, call: vm.new_instance(call.get(0)))
    return MISSING if all(map(_is_closed, lineage_of(cls))) and not name.startswith("__") else UNKNOWN


def special(vm: Machine, value: Value, name: str) -> Value:
    """A method that syntax calls, such as `__enter__`, if it is known."""
    found = _of_instance(vm, value, name) if isinstance(value, Instance) else MISSING
    return MISSING if type(found) is Unknown else found


def set_attribute(vm: Machine, target: Value, name: str, value: Value) -> None:
    kind = type(target)
    if kind is Cases:
        vm.each(target, lambda case: set_attribute(vm, case, name, value))
    elif kind is LocalModule and target.path.endswith(".py"):
        vm.heap.write(vm.modules.load(vm, target.path), name, value)
    elif kind is External:
        vm.heap.write(vm.patched, f"{target.name}.{name}", value)
    elif kind is LibraryClass:
        vm.heap.write(vm.patched, (target, name), value)
    elif isinstance(target, Instance):
        declared = class_attribute(target.cls, name)
        if type(declared) is Function and "setter" in declared.vars and value is not MISSING:
            calls.call(vm, declared.vars["setter"], [target, value])
        else:
            vm.heap.write(target, name, value)
            if told := next(
                filter(None, (getattr(cls, "on_set", None) for cls in lineage_of(target.cls))), None
            ):
                told(vm, target, name)
    elif isinstance(target, Stateful) and kind is not Seq:
        vm.heap.write(target, name, value)


def instantiate(vm: Machine, cls: Value, call: Call) -> Value:
    lineage = lineage_of(cls)
    for each in lineage:
        if type(each) is LibraryClass and "__new__" in each.statics:
            return each.statics["__new__"](vm, Call(call.args, call.kwargs, cls, call.is_open))
    this = vm.heap.new(Instance(cls, {"args": tuple(call.args)} if is_exception(cls) else {}, call.is_open))
    own_init = type(cls) is Class and "__init__" in cls.vars
    init = (
        MISSING
        if getattr(cls, "is_record", False) and not own_init
        else _inherited(vm, lineage, this, "__init__")
    )
    if init is MISSING:
        initialise(vm, Call(call.args, call.kwargs, this, call.is_open))
    else:
        calls.invoke(vm, init, call)
    return this


def initialise(vm: Machine, call: Call) -> None:
    """The `__init__` of a dataclass, of a pydantic model, and of any library class that has no model."""
    this, given = call.this, dict(call.kwargs)
    if not isinstance(this, Instance):
        return
    this.is_open = this.is_open or call.is_open
    classes = [cls for cls in reversed(lineage_of(this.cls)) if type(cls) is Class]
    names = list({name: None for cls in classes for name in cls.fields})
    if call.args and (is_exception(this.cls) or not names):
        given["args"] = tuple(call.args)
    else:
        given = dict(zip(names, call.args, strict=False)) | given
    for name in names:
        default = class_attribute(this.cls, name)
        if name in given or name in this.vars:
            continue
        if type(default) is Field and type(default.alias) is str and default.alias in given:
            given[name] = given[default.alias]
        elif call.is_open and name != "name":
            given[name] = UNKNOWN
        elif type(default) is Field:
            given[name] = default_of(vm, default)
        elif type(default) in (Seq, Map):
            given[name] = copy_of(vm, default)
    for name, value in given.items():
        vm.heap.write(this, name, value)
    members = {name: member for cls in classes for name, member in cls.vars.items()}
    for name, member in members.items():
        if name in ("__post_init__", "model_post_init") or (
            type(member) is Function and "after" in member.vars
        ):
            calls.call(vm, member, [this])


def default_of(vm: Machine, field: Field) -> Value:
    if field.factory is not None:
        return calls.call(vm, field.factory, [])
    return UNKNOWN if field.default is MISSING else copy_of(vm, field.default)


def copy_of(vm: Machine, value: Value, depth: int = 1) -> Value:
    """A copy that shares everything deeper than `depth`."""
    kind = type(value)
    if not depth or kind not in (Seq, Map, Instance, Cases):
        return value
    if kind is Cases:
        return vm.lift(lambda case: copy_of(vm, case, depth), value)
    if kind is Seq:
        return vm.new_list([copy_of(vm, item, depth - 1) for item in value.items], value.kind)
    state = {key: copy_of(vm, entry, depth - 1) for key, entry in value.vars.items()}
    return vm.new_dict(state) if kind is Map else vm.heap.new(Instance(value.cls, state, value.is_open))


def example_of(vm: Machine, annotation: ast.expr | None, scope: Scope) -> Value:
    """Any value of the annotated type, for code whose caller is not known."""
    if (
        isinstance(annotation, ast.Constant)
        and type(annotation.value) is str
        and annotation.value.isidentifier()
    ):
        annotation = ast.copy_location(ast.Name(annotation.value, ast.Load()), annotation)
    while isinstance(annotation, ast.Subscript | ast.BinOp):
        annotation = annotation.value if isinstance(annotation, ast.Subscript) else annotation.left
    if not isinstance(annotation, ast.Name | ast.Attribute):
        return LOST
    cls = expressions.evaluate(vm, annotation, scope)
    if type(cls) not in (Class, LibraryClass):
        return UNKNOWN if type(cls) in (Native, External) else LOST
    if any(type(each) is LibraryClass and "__new__" in each.statics for each in lineage_of(cls)):
        return UNKNOWN
    unset = {name: UNKNOWN for each in lineage_of(cls) if type(each) is Class for name in each.fields}
    example = vm.heap.new(Instance(cls, {}, is_open=True))
    example.vars = {name: UNKNOWN for name in unset if class_attribute(cls, name) is not MISSING}
    return example


def coerced(vm: Machine, value: Value, annotation: ast.expr | None, scope: Scope) -> Value:
    """The value as validation leaves it, where the annotation names a model and the value is plain data."""
    if annotation is None or type(value) not in (Map, Seq):
        return value
    if type(value) is Seq:
        if not any(type(item) is Map for item in value.items):
            return value
        return vm.new_list(coerced(vm, item, annotation, scope) for item in value.items)
    names = [node for node in ast.walk(annotation) if isinstance(node, ast.Name)]
    if not any(node.id.lower() in ("dict", "mapping") for node in names):
        for node in names:
            if type(cls := expressions.look_up(vm, node.id, scope)) is Class:
                given = Call([], {})
                expressions.spread_keywords(vm, value, given)
                return calls.invoke(vm, cls, given)
    return value


def to_text(vm: Machine, value: Value) -> Value:
    """`str(value)`."""
    if type(value) is str:
        return value
    if type(value) is Cases:
        return vm.lift(lambda case: to_text(vm, case), value)
    if type(value) is Member:
        return text.concat([(value.vars["name"], value.vars["value"])])
    if type(value) is Instance:
        if (method := special(vm, value, "__str__")) is not MISSING:
            return calls.call(vm, method, [])
        if is_exception(value.cls):
            arguments = value.vars.get("args", ())
            is_builtin = all(type(cls) is Class or _builtin_class(cls) for cls in lineage_of(value.cls))
            if type(arguments) is tuple and len(arguments) == 1:
                message = to_text(vm, arguments[0])
                return (
                    message if is_builtin else vm.lift(lambda m: text.concat([UNKNOWN, m, UNKNOWN]), message)
                )
    return text.shown(value)


def _builtin_class(cls: Value) -> type | None:
    if type(cls) is Native or (type(cls) is External and cls.name.startswith("builtins.")):
        found = getattr(builtins, cls.name.removeprefix("builtins."), None)
        return found if isinstance(found, type) else None
    return None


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
    if (name := type_name(value)) is not None:
        return _is_builtin_instance(name, wanted)
    if not isinstance(value, Instance):
        return None if type(wanted) is not Class and not _builtin_class(wanted) else False
    if "__class__" in value.vars:
        return is_subclass(value.vars["__class__"], wanted)
    return is_subclass(value.cls, wanted)


def _is_builtin_instance(name: str, wanted: Value) -> bool | None:
    if real := _builtin_class(wanted):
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
    lineage, real = lineage_of(cls), _builtin_class(wanted)
    name = wanted.name.rpartition(".")[2]
    verdict: bool | None = False
    for each in lineage:
        if each is wanted or type(each) is Class:
            if each is wanted:
                return True
        elif type(each) not in (External, LibraryClass, Native):
            verdict = None
        elif type(wanted) is not Class:
            own_name = each.name.rpartition(".")[2]
            own = _builtin_class(each) or getattr(builtins, _LIBRARY_ERRORS.get(own_name, ""), None)
            if own_name == name or (real and own and issubclass(own, real)):
                return True
            if real in (Exception, BaseException) and not own and is_exception(each):
                return True
            if not own and not _is_closed(each) and _may_derive(each, wanted, real):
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
        verdict = is_instance(vm, logic.simplest(case) if _builtin_class(wanted) else case, wanted)
        return UNKNOWN if verdict is None else verdict

    return vm.lift(test, value)
