"""Interprets indexing, membership and iteration on lists, dicts, tuples and strings."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import islice
from typing import Any, Final

from evalgap.index.source import FunctionKey
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, objects, unknown_calls
from evalgap.interpreter.logic import EnumMember, simplest
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    ITEMS,
    LIKELY,
    MISSING,
    OTHER_KEYS,
    REGISTERED,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Stateful,
    Text,
    Unknown,
    Value,
    blur,
    contents_of,
    derived,
    join,
    present,
    same,
    tagged,
    text,
)
from evalgap.interpreter.values.entities import Class, External, Function, Instance, LibraryClass, Native

MAX_ITEMS: Final = 5_000
MAX_CHARACTERS: Final = 80
"""The longest text that a loop goes through character by character."""


def key_of(vm: Machine, value: Value) -> Any:
    """The value as a dict key, or `OTHER_KEYS` if which key it is cannot be told."""
    if type(value) is str:
        return value
    value = simplest(vm.plain(value))
    if type(value) is tuple:
        vm.step()
        parts = tuple(key_of(vm, part) for part in value)
        return OTHER_KEYS if any(part is OTHER_KEYS for part in parts) else parts
    if type(value) is Text and value is not text.ANY_TEXT:
        # A generated id is unknown, yet equal to itself.
        return value
    known = type(value) in CONSTANT_TYPES or type(value) in (
        EnumMember,
        Class,
        External,
        Function,
        Native,
        LibraryClass,
    )
    return value if known else OTHER_KEYS


def entry_of(vm: Machine, mapping: Map, key: Value) -> Value:
    """A dict's value for a key: the value, a `Many` if the key may be absent, or `MISSING`."""
    vm.observe(mapping)
    known, state = key_of(vm, key), mapping.vars
    if known is not OTHER_KEYS and (entry := state.get(known, MISSING)) is not MISSING:
        return entry
    if type(key) is Unknown and key.run:
        # What a live model might pick is no evidence of what it does pick.
        return Many(Unknown(run=key.run))
    vague = known is OTHER_KEYS or type(known) is Text
    possible = [
        present(entry)
        for each, entry in mapping.entries()
        if vague or each is OTHER_KEYS or type(each) is Text
    ]
    return Many(join(possible)) if possible else MISSING


def get_item(vm: Machine, container: Value, key: Value) -> Value:
    kind = type(container)
    if kind is Cases or (type(key) is Cases and kind is not Unknown):
        return vm.lift(lambda one, index: get_item(vm, one, index), container, key)
    if kind is Map:
        entry = entry_of(vm, container, key)
        if entry is MISSING and container.default is not None:
            entry = calls.call(vm, container.default, [])
            set_item(vm, container, key, entry)
        elif entry is MISSING:
            vm.throw(vm.error("KeyError", key))
        elif type(entry) is Many:
            vm.risks += 1
        return present(entry)
    if kind is Unknown:
        vm.risks += 1
        return objects.member_of(container, key if type(key) is str else container.name)
    if kind is Seq or kind is tuple:
        return _element(vm, container, simplest(key))
    if kind is str and type(key) in (int, slice):
        return container[key] if type(key) is slice or abs(key) < len(container) else text.ANY_TEXT
    if kind is str or isinstance(container, Text):
        if type(key) is str:
            vm.throw(vm.error("TypeError", "string indices must be integers"))
        if type(container) is Text and type(key) is slice and key.start and key == slice(key.start, None):
            return text.after(container, key.start)
        return text.concat([Many(container)])
    if container is None:
        vm.throw(vm.error("TypeError", "'NoneType' object is not subscriptable"))
    if kind is Class and type(key) is str and type(container.vars.get(key)) is EnumMember:
        return container.vars[key]
    is_annotated = kind is External and container.last == "Annotated" and type(key) is tuple
    if is_annotated and any(type(each) is Instance and type(each.cls) is LibraryClass for each in key):
        # What a library declares there, as with `Depends`, has to outlive an alias.
        return vm.new_instance(container, __origin__=key[0], __metadata__=key[1:])
    if kind in (Class, LibraryClass, External, Native):
        return container
    if (method := objects.special(vm, container, "__getitem__")) is not MISSING:
        return calls.call(vm, method, [key])
    # A validated model and the dict that it was made from stand in for each other.
    return objects.get_attribute(vm, container, key) if type(key) is str else derived(container)


def _element(vm: Machine, container: Value, key: Value) -> Value:
    items = items_of(vm, container)
    exact = all(type(item) is not Many for item in items)
    if type(key) is slice or type(key) is tuple:
        part = items[key] if exact and type(key) is slice else [Many(present(item)) for item in items]
        return tuple(part) if type(container) is tuple else vm.new_list(part)
    if type(key) is int:
        ordered = items if key >= 0 else items[::-1]
        wanted = key if key >= 0 else -key - 1
        candidates: list[Value] = []
        certain = 0
        for item in ordered:
            if type(item) is Many or candidates or certain == wanted:
                candidates.append(present(item))
            certain += type(item) is not Many
            if certain > wanted:
                break
        items = candidates
    elif type(key) is str:
        items = ()
    if not items:
        vm.throw(vm.error("IndexError", "list index out of range"))
    return join([present(item) for item in items])


def set_item(vm: Machine, container: Value, key: Value, value: Value) -> None:
    """Stores a value, or deletes the key if the value is `MISSING`."""
    kind = type(container)
    if kind is Cases:
        vm.each(container, lambda one: set_item(vm, one, key, value))
    elif kind is Map:
        known = key_of(vm, key)
        if known is not OTHER_KEYS:
            vm.heap.write(container, known, value)
            return
        names = logic.constants(vm, key)
        for name in names or (
            [each for each, _ in container.entries()] if value is MISSING else [OTHER_KEYS]
        ):
            either = container.joined(name, [container.vars.get(name, MISSING), value])
            vm.heap.write(container, name, either if name is not OTHER_KEYS else Many(present(either)))
    elif kind is Seq:
        items, key = list(container.items), vm.plain(key)
        if type(key) is int and value is not MISSING and -len(items) <= key < len(items):
            items[key] = value
        elif type(key) is slice and key == slice(None):
            items = [] if value is MISSING else list(items_of(vm, value))
        else:
            new = [] if value is MISSING else items_of(vm, value) if type(key) is slice else [value]
            items = [Many(present(item)) for item in (*items, *new)]
        vm.heap.write(container, ITEMS, tuple(items))
    elif kind is Unknown or kind is External:
        unknown_calls.store_in_unknown(vm, container, value)
    elif (method := objects.special(vm, container, "__setitem__")) is not MISSING and value is not MISSING:
        calls.call(vm, method, [key, value])
    elif (method := objects.special(vm, container, "__delitem__")) is not MISSING and value is MISSING:
        calls.call(vm, method, [key])


def extend(vm: Machine, sequence: Seq, new: Sequence[Value]) -> None:
    items = sequence.items
    if sequence.kind == "set":
        new = distinct(new, items)
    if len(items) + len(new) > MAX_ITEMS:
        items, new = items[: MAX_ITEMS // 2], [Many(blur([*items[MAX_ITEMS // 2 :], *new]))]
    vm.heap.write(sequence, ITEMS, (*items, *new))
    if sequence.on_add:
        sequence.on_add(vm, new)


def _constant(value: Value) -> Value:
    """The one constant that a value is, whatever it depends on, or else `MISSING`."""
    if type(value) is Cases and len(value.options) == 1:
        value = value.options[0][1]
    return value if type(value) in CONSTANT_TYPES else MISSING


def distinct(items: Sequence[Value], known: Sequence[Value] = ()) -> list[Value]:
    """The items that a set would add. One that may equal another may not be added."""
    seen = {constant for item in known if (constant := _constant(item)) is not MISSING}
    found: list[Value] = []
    for item in items:
        if (constant := _constant(item)) is not MISSING:
            if constant not in seen:
                seen.add(constant)
                found.append(item)
        elif not any(same(item, other) for other in (*known, *found)):
            vague = type(item) in (Unknown, Text, Cases) and (known or found)
            found.append(Many(item) if vague else item)
    return found


def items_of(vm: Machine, value: Value) -> Sequence[Value]:
    """What iterating gives, with a `Many` for each part that is uncertain."""
    kind = type(value)
    if kind is tuple:
        return value  # type: ignore[no-any-return]
    if kind is Seq:
        vm.observe(value)
        return value.items  # type: ignore[no-any-return]
    if kind is Map:
        return [key for key, _ in pairs_of(vm, value, keys_only=True)]
    if kind is Cases:
        cases = [(guard, items_of(vm, option)) for guard, option in vm.live(value) if option is not None]
        if len(cases) == 1:
            return [tagged(item, cases[0][0]) for item in cases[0][1]]
        versions = [tuple(tagged(item, guard) for item in items) for guard, items in cases]
        return Seq(()).joined(ITEMS, versions) if versions else ()
    if kind is str and len(value) <= MAX_CHARACTERS:
        return list(value)
    if kind is Unknown:
        return [Many(objects.member_of(value, value.name))]
    if kind is Class and (members := [each for each in value.vars.values() if type(each) is EnumMember]):
        return list(dict.fromkeys(members))
    is_async = isinstance(vm.statement, ast.AsyncFor)
    for name in ("__aiter__", "__iter__") if is_async else ("__iter__", "__aiter__"):
        if (method := objects.special(vm, value, name)) is not MISSING:
            iterator = calls.call(vm, method, [])
            if not isinstance(iterator, Instance) and iterator != ():
                return items_of(vm, iterator)
            if iterator == ():
                return ()
    return [Many(derived(value))]


def pairs_of(vm: Machine, value: Value, keys_only: bool = False) -> list[tuple[Value, Value]]:
    """A mapping's keys and values. An entry that may be absent has its value, or its key, in a `Many`."""
    value = vm.plain(value) if len(vm.live(value)) > 1 or keys_only else value
    if type(value) is Cases:
        cases = vm.live(value)
        if len(cases) == 1:
            return [(key, tagged(entry, cases[0][0])) for key, entry in pairs_of(vm, cases[0][1])]
        versions = [dict(pairs_of(vm, option)) for _, option in cases]
        keys = {key: None for version in versions for key in version}
        return [(key, Map({}).joined(key, [each.get(key, MISSING) for each in versions])) for key in keys]
    if type(value) is not Map:
        return [] if value is None else [(OTHER_KEYS, Many(derived(value)))]
    vm.observe(value)
    if not keys_only:
        return value.entries()
    return [
        (Many(UNKNOWN if key is OTHER_KEYS else key) if type(entry) is Many else key, entry)
        for key, entry in value.entries()
    ]


def update(vm: Machine, mapping: Map, pairs: Sequence[tuple[Value, Value]]) -> None:
    for key, entry in pairs:
        if type(entry) is Many and (old := mapping.vars.get(key, MISSING)) is not MISSING:
            either = join([present(old), entry.value])
            entry = Many(either) if type(old) is Many else either
        vm.heap.write(mapping, key, entry)


def override(vm: Machine, mapping: Map, other: Value) -> None:
    """`mapping.update(other)`. Keys of the other that are not known may be any of the mapping's."""
    pairs = pairs_of(vm, other)
    if (rest := dict(pairs).get(OTHER_KEYS, MISSING)) is not MISSING:
        update(vm, mapping, [(key, Many(present(rest))) for key, _ in mapping.entries()])
    update(vm, mapping, pairs)


def contains(vm: Machine, container: Value, item: Value) -> Value:
    kind = type(container)
    if kind is Cases or type(item) is Cases:
        return vm.lift(lambda one, wanted: contains(vm, one, wanted), container, item)
    container, item = simplest(container), simplest(item)
    if type(container) in (str, bytes):
        if type(item) is type(container):
            return item in container
        if type(item) is Text:
            return all(part in container for part in item.parts if part) and LIKELY
        return UNKNOWN
    if kind is Unknown and (claimed := logic.claim(container, item)) is not UNKNOWN:
        return claimed
    if kind is Unknown or isinstance(container, Text):
        # Mere likeness matters only to an assertion.
        is_worth_it = not vm.inside_unit or (type(item) is str and any(getattr(container, "parts", ())))
        verdict = text.has_text(container, item) if is_worth_it else UNKNOWN
        may_be_in_result = verdict is not True and kind is not Unknown and vm.visits and not vm.inside_unit
        return _in_results(vm, container, item, verdict) if may_be_in_result else verdict
    if kind is Map:
        entry = entry_of(vm, container, item)
        if type(entry) is Many:
            return LIKELY if key_of(vm, item) in container.vars.keys() - {OTHER_KEYS} else UNKNOWN
        # Whoever wrote the value made the key be there.
        return vm.lift(lambda _: entry is not MISSING, entry)
    if kind is Seq or kind is tuple:
        return logic.among(vm, item, items_of(vm, container))
    if container is None:
        vm.throw(vm.error("TypeError", "argument of type 'NoneType' is not iterable"))
    if (method := objects.special(vm, container, "__contains__")) is not MISSING:
        return calls.call(vm, method, [item])
    return UNKNOWN


def _in_results(vm: Machine, whole: Text, item: Value, otherwise: Value) -> Value:
    """`item in whole`, marked as a unit's result is if that is where in JSON or a stream it is found."""

    item = item.decode(errors="replace") if type(item) is bytes else item

    def search(case: Value) -> Value:
        return text.has_text(text.concat([text.shown(case), text.ANY_TEXT]), item)

    waiting: list[Value] = [whole]
    for value in islice(waiting, MAX_ITEMS):
        if type(value) is Cases and value.options[0][0]:
            verdict = vm.lift(search, value)
            if any(each is not UNKNOWN for each in vm.choices(verdict)):
                return verdict
        elif type(value) is text.Streamed:
            waiting += value.chunks
        elif isinstance(value, Text):
            waiting += [value.payload.data] if value.payload else []
        else:
            waiting += contents_of(value)
    return otherwise


def forget(vm: Machine, values: Sequence[Value], by: FunctionKey) -> None:
    """Makes the containers passed to a function that was not followed uncertain, as it may fill them."""
    for value in values:
        if type(value) is Instance and type(registered := value.vars.get(REGISTERED)) is Seq:
            extend(vm, registered, [Many(Unknown(holds=frozenset([by])))])
        if isinstance(value, Stateful) and value.owner == vm.heap.owner:
            if type(value) is Seq:
                extend(vm, value, [Many(UNKNOWN)])
            elif type(value) is Map:
                set_item(vm, value, UNKNOWN, UNKNOWN)
