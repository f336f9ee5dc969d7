"""A LangGraph graph's state: its schema, and the reducers that merge each update into it."""

from __future__ import annotations

import ast
from functools import partial
from typing import Final

from evalgap.frameworks.kit.walks import handed_on
from evalgap.frameworks.langchain import MESSAGE
from evalgap.frameworks.langchain.runnables import as_message
from evalgap.index.source import last_name
from evalgap.interpreter.execution import calls, containers, expressions, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.builtins import new_dict
from evalgap.interpreter.stdlib.records import TYPED_DICT, as_data
from evalgap.interpreter.values import (
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    hidden,
    present,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    Native,
    Scope,
    is_a,
    lineage_of,
)

LIBRARY: Final = Library()
MESSAGES_STATE: Final = LIBRARY.define("langgraph:MessagesState")
MESSAGES_STATE.static("__new__")(new_dict)
OVERWRITE: Final = LIBRARY.define("langgraph:Overwrite")
OVERWRITE.method("__init__")(lambda vm, call: vm.heap.write(call.this, "value", call.get(0, "value")))
WHOLE: Final = hidden("whole state")
"""The one key of a state that is not a record, and that each update replaces."""
_EMPTY: Final = {"list": "list", "sequence": "list", "set": "set", "dict": "dict", "mapping": "dict"} | {
    name: name for name in ("int", "float", "str")
}


@LIBRARY.function("langgraph:add_messages")
def _add_messages(vm: Machine, call: Call) -> Value:
    messages = list(_as_items(vm, call.get(0, "left")))
    known = [vm.plain(present(each)) for each in messages]
    for item in _as_items(vm, call.get(1, "right")):
        message = vm.plain(present(item))
        if message is not UNKNOWN and any(message is each for each in known):
            continue
        if _may_displace(vm, message, messages):
            messages = [Many(present(each)) for each in messages]
        if not _is_removal(message):
            converted = vm.lift(partial(as_message, vm), present(item))
            messages.append(Many(converted) if type(item) is Many else converted)
    return vm.new_list(messages)


def _as_items(vm: Machine, value: Value) -> list[Value]:
    """One message, or a list of them."""

    def listed(option: Value) -> Value:
        if type(option) is Unknown:
            return vm.new_list([option, Many(option)])
        return option if type(option) is Seq else vm.new_list([option])

    return list(containers.items_of(vm, vm.lift(listed, value)))


def _is_removal(message: Value) -> bool:
    return type(message) is Instance and getattr(message.cls, "name", "").endswith("RemoveMessage")


def _may_displace(vm: Machine, message: Value, earlier: list[Value]) -> bool:
    """A message takes the place of one that has its id."""
    ids = [
        each.vars.get("id") for item in earlier for each in vm.choices(present(item)) if is_a(each, MESSAGE)
    ]
    own = message.vars.get("id") if is_a(message, MESSAGE) else None
    return _is_removal(message) or (type(own) is str and own in ids)


def _unknown_reducer(vm: Machine, call: Call) -> Value:
    old, new = call.args
    if all(type(each) is Seq for each in vm.choices(new)):
        items = (*containers.items_of(vm, old), *containers.items_of(vm, new))
        return vm.new_list(Many(present(each)) for each in items)
    return unknown_calls.carrying(vm, [new, old])


ADD_MESSAGES: Final = LIBRARY.names["langgraph:add_messages"]
_UNKNOWN_REDUCER: Final = Native(_unknown_reducer)


class Schema:
    """What a state's class says: its keys, their reducers, and what a node is given."""

    def __init__(self, vm: Machine, cls: Value) -> None:
        self.vm = vm
        cls = vm.plain(cls)
        lineage = lineage_of(cls)
        own = [each for each in reversed(lineage) if type(each) is Class]
        bases = [each for each in lineage if type(each) is not Class]
        is_dict = any(each in (TYPED_DICT, MESSAGES_STATE) or type(each) is External for each in bases)
        self.model = cls if type(cls) is Class and not is_dict else None
        self.is_whole = type(cls) is Native
        """Whether it is a plain type, such as `dict`, or stands for a reducer."""
        is_open = any(type(each) is not LibraryClass for each in bases)
        self.reducers: dict[str, Value] = {WHOLE: cls} if cls is ADD_MESSAGES else {}
        if is_open or MESSAGES_STATE in bases:
            self.reducers["messages"] = ADD_MESSAGES
        self._kinds = dict.fromkeys(self.reducers, "list") if not is_open else {}
        for each in own:
            for key, annotation in each.fields.items():
                self._read(key, annotation, each.scope)
        fields = (key for each in own for key in each.fields)
        self.keys = None if is_open else frozenset([*fields, *self.reducers])
        """None if they are not all known."""

    def _read(self, key: str, annotation: ast.expr, scope: Scope) -> None:
        self.reducers.pop(key, None)
        while isinstance(annotation, ast.Subscript) and last_name(annotation) in ("Required", "NotRequired"):
            annotation = annotation.slice
        match annotation:
            case ast.Subscript(slice=ast.Tuple([kind, *_, last])) if last_name(annotation) == "Annotated":
                reducer = self.vm.plain(expressions.evaluate(self.vm, last, scope))
                if type(reducer) in (External, Unknown):
                    self.reducers[key] = _UNKNOWN_REDUCER
                elif type(reducer) is Native or hasattr(reducer, "definition") or hasattr(reducer, "target"):
                    self.reducers[key] = reducer
                    if empty := _EMPTY.get(last_name(kind).lower()):
                        self._kinds[key] = empty
            case ast.Name(name) if not name.islower():
                alias = expressions.look_up(self.vm, name, scope)
                if type(alias) is External and alias.last == "Annotated":
                    self.reducers[key] = _UNKNOWN_REDUCER

    def empty(self) -> Map:
        """A key with a reducer starts as the empty value of its type."""
        vm = self.vm
        return vm.new_dict(
            {
                key: calls.call(vm, vm.library.lookup(f"builtins.{kind}"), [])
                for key, kind in self._kinds.items()
            }
        )

    def changes_in(self, update: Value) -> list[tuple[Value, Value]]:
        vm = self.vm
        if self.is_whole:
            return [] if vm.plain(update) is None else [(WHOLE, update)]
        return containers.pairs_of(vm, vm.lift(partial(as_data, vm, depth=1), update))

    def apply(self, state: Map, changes: list[tuple[Value, Value]]) -> None:
        vm = self.vm
        for key, entry in changes:
            old, new = present(state.vars.get(key, MISSING)), present(entry)
            if key is OTHER_KEYS:
                self.apply(state, [(known, Many(new)) for known, _ in state.entries() if known is not key])
            if is_a(vm.plain(new), OVERWRITE):
                new = objects.get_attribute(vm, new, "value")
            elif key in self.reducers and (old is not MISSING or self.reducers[key] is ADD_MESSAGES):
                new = self._reduced(self.reducers[key], vm.new_list(()) if old is MISSING else old, new)
            elif vm.plain(new) is vm.plain(old) and type(vm.plain(new)) in (Seq, Map, Instance):
                # A node that hands back what it was given has not written it.
                continue
            containers.update(vm, state, [(key, Many(new) if type(entry) is Many else new)])

    def _reduced(self, reducer: Value, old: Value, new: Value) -> Value:
        """The items of a list or dict each keep the mark of their own writer, and the whole gets none."""
        vm = self.vm

        def itemised(value: Value) -> Value:
            kinds = {type(each) for each in vm.choices(value)}
            if kinds == {Seq}:
                return vm.new_list(containers.items_of(vm, value), vm.choices(value)[0].kind)
            return vm.new_dict(dict(containers.pairs_of(vm, value))) if kinds == {Map} else value

        return calls.call(vm, reducer, [itemised(old), itemised(new)])

    def values(self, state: Map) -> Value:
        """A copy of the state, with only the keys of this schema."""
        if self.is_whole:
            return present(state.vars.get(WHOLE))
        keys = self.keys
        return self.vm.new_dict(
            {key: entry for key, entry in state.entries() if keys is None or key is OTHER_KEYS or key in keys}
        )

    def shown(self, state: Map) -> Value:
        """The state as a node is given it."""
        vm = self.vm
        if self.is_whole:
            return handed_on(vm, self.values(state))
        entries = {key: handed_on(vm, entry) for key, entry in state.entries()}
        if not self.model:
            return vm.new_dict(entries)
        given = Call([], {})
        expressions.spread_keywords(vm, vm.new_dict(entries), given)
        return calls.invoke(vm, self.model, given)
