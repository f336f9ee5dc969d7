"""Makes and copies instances, as constructors, dataclasses and pydantic models would."""

from __future__ import annotations

import ast
from collections.abc import Callable

from evalgap.index.source import last_name
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import calls, expressions, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    LOST,
    MISSING,
    UNKNOWN,
    Cases,
    Map,
    Seq,
    Unknown,
    Value,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Field,
    Function,
    Instance,
    LibraryClass,
    Native,
    Scope,
    class_attribute,
    is_a,
    lineage_of,
    own_lineage,
)


def instantiate(vm: Machine, cls: Value, call: Call) -> Value:
    for each in lineage_of(cls):
        if type(each) is LibraryClass and "__new__" in each.statics:
            return each.statics["__new__"](vm, Call(call.args, call.kwargs, cls, call.is_open))
    if type(maker := class_attribute(cls, "__new__")) is not Function:
        return _run_init(vm, _allocate(vm, cls, call), call)
    made = made_by(vm, maker, cls, call, _allocate)
    return vm.each(made, lambda this: _run_init(vm, this, call) if is_a(this, cls) else this)


def made_by(
    vm: Machine, maker: Function, cls: Class, call: Call, usual: Callable[[Machine, Class, Call], Value]
) -> Value:
    """What a class's `__new__`, or its metaclass's `__call__`, gives. If unknown, it is as `usual`."""
    made = calls.enter(vm, maker, Call([cls, *call.args], call.kwargs, None, call.is_open), matters=True)
    return vm.each(made, lambda each: usual(vm, cls, call) if type(each) is Unknown else each)


def _allocate(vm: Machine, cls: Value, call: Call) -> Instance:
    state = {"args": tuple(call.args)} if kinds.is_exception(cls) else {}
    return vm.heap.new(Instance(cls, state, call.is_open))


def bare_instance(vm: Machine, call: Call) -> Value:
    """`object.__new__`, and that of a built-in type."""
    return vm.lift(lambda cls: _allocate(vm, cls, Call(call.args[1:], {})), call.get(0))


def _run_init(vm: Machine, this: Instance, call: Call) -> Instance:
    cls = this.cls
    is_generated = getattr(cls, "is_record", False) and "__init__" not in cls.vars
    init = MISSING if is_generated else objects.inherited(vm, lineage_of(cls), this, "__init__")
    if init is MISSING:
        initialise(vm, Call(call.args, call.kwargs, this, call.is_open))
    else:
        calls.invoke(vm, init, call)
    return this


def initialise(vm: Machine, call: Call, validates: bool = True) -> None:
    """The `__init__` of a dataclass, of a pydantic model, and of any library class that has no model."""
    this, given = call.this, dict(call.kwargs)
    if not isinstance(this, Instance):
        return
    if call.is_open and vm.heap.owns(this):
        this.is_open = True
    classes = own_lineage(this.cls)[::-1]
    declared = {name: annotation for cls in classes for name, annotation in cls.fields.items()}
    names = [name for name, annotation in declared.items() if last_name(annotation) != "ClassVar"]
    has_no_place_for_args = call.args and (kinds.is_exception(this.cls) or not names)
    if has_no_place_for_args:
        given["args"] = tuple(call.args)
    else:
        places = (name for name in names if getattr(class_attribute(this.cls, name), "is_positional", True))
        given = dict(zip(places, call.args, strict=False)) | given
    for name in names:
        default = class_attribute(this.cls, name)
        if name in given or name in this.vars:
            continue
        if type(default) is Field and type(default.alias) is str and default.alias in given:
            given[name] = given[default.alias] if default.alias in names else given.pop(default.alias)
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
        is_after_validator = validates and type(member) is Function and "after" in member.vars
        if is_after_validator or name in ("__post_init__", "model_post_init"):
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


def deep_copy_of(vm: Machine, value: Value) -> Value:
    return copy_of(vm, value, depth=4)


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
    unset = {name: UNKNOWN for each in own_lineage(cls) for name in each.fields}
    example = vm.heap.new(Instance(cls, {}, is_open=True))
    example.vars = {name: UNKNOWN for name in unset if class_attribute(cls, name) is not MISSING}
    return example
