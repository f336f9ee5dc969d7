"""Skims a function that is not followed, and makes uncertain whatever it is seen to write to.

Left as it was, that state would send a unit down one path for certain, when the eval has set up another.
A skim takes each statement once, whatever its conditions, and runs nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Final

from evalgap.index.source import ADDING_METHODS, REMOVING_METHODS, Definition
from evalgap.interpreter.execution import containers, expressions, modules
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Stateful,
    Value,
    alternatives,
    join,
)
from evalgap.interpreter.values.entities import (
    Class,
    Function,
    Instance,
    LazyImport,
    LocalModule,
    Native,
    Partial,
    Scope,
    class_attribute,
    own_members,
    unwrapped,
)

MAX_DEPTH: Final = 3
_ANY_ITEMS: Final = Many(UNKNOWN)
_WRITE_NOTHING: Final = Note(set[tuple[Value, ...]])
"""The functions, each with the objects that it was given, that need no second skim."""


def forget_writes(vm: Machine, function: Function, args: Sequence[Value], kwargs: dict[str, Value]) -> None:
    key = (function, *map(_object_in, (*args, *kwargs.values())))
    if key not in vm.note(_WRITE_NOTHING):
        skim = _Skim(vm)
        skim.call(function, key[1 : len(args) + 1], kwargs)
        if not skim.has_written:
            vm.note(_WRITE_NOTHING).add(key)


def forget_state(vm: Machine, this: Instance) -> None:
    """For a method that an object inherits from a library, which may call any of the object's own."""
    for name, member in own_members(this.cls).items():
        if type(member) is Function and name != "__init__":
            forget_writes(vm, member, [this], {})


def forget_callbacks(vm: Machine, given: Sequence[Value]) -> None:
    """For a library that may call the functions that it is given."""
    for each in given:
        if type(each) in (Function, Partial):
            _Skim(vm).call(each, [], {})
        elif type(each) is Native:
            _Skim(vm).use_method(each.this, each.name)


def forget_variables(vm: Machine, scope: Scope, names: Iterable[str]) -> None:
    """For statements that may have run already. Objects other than containers are left as they are."""
    for name in sorted(names):
        if type(value := scope.vars.get(name, MISSING)) in CONSTANT_TYPES:
            vm.heap.write(scope, name, join([value, UNKNOWN]))
        else:
            _Skim(vm).change_items(value, removes=False)


class _Skim:
    def __init__(self, vm: Machine) -> None:
        self.vm = vm
        self.results: dict[Definition, Value] = {}
        self.depth = 0
        self.has_written = False

    def call(self, callee: Value, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        """What it returns, if that is an object that exists already."""
        if type(callee) is Partial:
            return self.call(callee.target, [*callee.args, *args], callee.kwargs | kwargs)
        if self.depth == MAX_DEPTH or type(callee) is not Function or not (function := unwrapped(callee)):
            return UNKNOWN
        definition, closure = function.definition, function.closure
        if definition not in self.results:
            self.vm.dependencies.add(definition.dependency)
            names = {each.arg: kwargs.get(each.arg, UNKNOWN) for each in definition.parameters}
            names.update(zip(definition.positional, args, strict=False))
            scope = Scope(names, closure.module, closure, definition)
            self.results[definition], self.depth = UNKNOWN, self.depth + 1
            self.results[definition], self.depth = self._body(definition, scope), self.depth - 1
        return self.results[definition]

    def use_method(self, owner: Value, name: str) -> None:
        if name in ADDING_METHODS or name in REMOVING_METHODS:
            self.change_items(owner, removes=name in REMOVING_METHODS)

    def _body(self, definition: Definition, scope: Scope) -> Value:
        result: Value = UNKNOWN
        shared: list[str] = []
        for statement in definition.statements:
            if type(statement) is ast.Assign:
                value = self._read(statement.value, scope)
                for target in statement.targets:
                    self._write(target, value, scope, shared)
            elif type(statement) is ast.Expr:
                self._read(statement.value, scope)
            elif type(statement) is ast.Return:
                result = self._read(statement.value, scope)
            elif type(statement) is ast.AnnAssign:
                self._write(statement.target, self._read(statement.value, scope), scope, shared)
            elif isinstance(statement, (ast.AugAssign, ast.For, ast.AsyncFor)):
                self._write(statement.target, UNKNOWN, scope, shared)
            elif isinstance(statement, (ast.Global, ast.Nonlocal)):
                shared += statement.names
            elif type(statement) is ast.Delete:
                for target in statement.targets:
                    self._write(target, MISSING, scope, shared)
        return result

    def _read(self, node: ast.expr | None, scope: Scope) -> Value:
        if type(node) is ast.Name:
            return _object_in(expressions.look_up(self.vm, node.id, scope))
        if type(node) is ast.Attribute:
            return self._attribute(self._read(node.value, scope), node.attr)
        if type(node) is ast.Call:
            return self._call_at(node, scope)
        return self._read(node.value, scope) if type(node) is ast.Await else UNKNOWN

    def _call_at(self, node: ast.Call, scope: Scope) -> Value:
        if type(node.func) is not ast.Attribute:
            callee = self._read(node.func, scope)
        else:
            owner, name = self._read(node.func.value, scope), node.func.attr
            self.use_method(owner, name)
            callee = self._attribute(owner, name)
        if self.depth == MAX_DEPTH or type(callee) not in (Function, Partial):
            return UNKNOWN
        kwargs = {each.arg: self._read(each.value, scope) for each in node.keywords if each.arg}
        return self.call(callee, [self._read(each, scope) for each in node.args], kwargs)

    def _attribute(self, owner: Value, name: str) -> Value:
        if type(owner) is LocalModule:
            return _object_in(modules.module_attribute(self.vm, owner.path, name))
        if type(owner) is not Instance and type(owner) is not Class:
            return UNKNOWN
        if type(owner) is Instance and name in owner.vars:
            return _object_in(owner.vars[name])
        cls = owner.cls if type(owner) is Instance else owner
        if type(member := class_attribute(cls, name)) is not Function or member.binding == "staticmethod":
            return _object_in(member)
        if member.binding in ("property", "cached"):
            return self.call(member, [owner], {})
        return Partial(member, (cls if member.binding == "classmethod" else owner,))

    def _write(self, target: ast.expr, value: Value, scope: Scope, shared: list[str]) -> None:
        """Deletes the target if the value is `MISSING`. The `shared` names are global or nonlocal."""
        match target:
            case ast.Name() if target.id not in shared:
                scope.vars[target.id] = value
            case ast.Name(name):
                holder = scope.enclosing
                while holder and name not in holder.vars:
                    holder = holder.enclosing
                self._reassign(holder, name)
            case ast.Attribute(owner, name):
                self._reassign(self._read(owner, scope), name)
            case ast.Subscript(owner, ast.Constant(str(key))):
                self._change_entry(self._read(owner, scope), key, MISSING if value is MISSING else UNKNOWN)
            case ast.Subscript(owner):
                self.change_items(self._read(owner, scope), removes=value is MISSING)
            case ast.Tuple(parts):
                for part in parts:
                    self._write(part, UNKNOWN, scope, shared)

    def _reassign(self, owner: Value, name: str) -> None:
        if type(owner) is LocalModule and owner.path.endswith(".py"):
            owner = self.vm.modules.load(self.vm, owner.path)
        if isinstance(owner, (Instance, Class, Scope)):
            self.has_written = True
            old = owner.vars.get(name, class_attribute(getattr(owner, "cls", owner), name))
            is_data = old is not MISSING and type(old) not in (Function, LazyImport)
            if is_data and not any(each is UNKNOWN for each in alternatives(old)):
                self.vm.heap.write(owner, name, join([old, UNKNOWN]))

    def _change_entry(self, mapping: Value, key: str, new: Value) -> None:
        if type(mapping) is Map:
            self.has_written = True
            self.vm.heap.write(mapping, key, mapping.joined(key, [mapping.vars.get(key, MISSING), new]))

    def change_items(self, container: Value, removes: bool) -> None:
        if type(container) not in (Seq, Map):
            return
        self.has_written = True
        if removes:
            containers.set_item(self.vm, container, UNKNOWN, MISSING)
        elif type(container) is Map and OTHER_KEYS not in container.vars:
            containers.set_item(self.vm, container, UNKNOWN, UNKNOWN)
        elif type(container) is Seq and _ANY_ITEMS not in container.items:
            containers.extend(self.vm, container, [_ANY_ITEMS])


def _object_in(value: Value) -> Value:
    """The first of a value's cases that may lead to state."""
    for each in alternatives(value) if type(value) is Cases else (value,):
        if isinstance(each, (Stateful, LocalModule)):
            return each
    return UNKNOWN
