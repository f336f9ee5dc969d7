"""Models of Python's built-in functions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Final

from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import (
    calls,
    construction,
    containers,
    expressions,
    handlers,
    modules,
    objects,
    stores,
    unknown_calls,
)
from evalgap.interpreter.library import Library
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    ITEMS,
    MISSING,
    NOTHING,
    OWN_TYPE,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Seq,
    Unknown,
    Value,
    blur,
    derived,
    functions_in,
    join,
    present,
    tagged,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Model,
    Native,
    unwrapped,
)

LIBRARY: Final = Library(is_harmless=True)


def builtin(*names: str, lifts: bool = False) -> Callable[[Model], Model]:
    return LIBRARY.function(*(f"builtins:{name}" for name in names), lifts=lifts)


def exact(items: Sequence[Value]) -> bool:
    return all(type(item) is not Many for item in items)


def nothing(vm: Machine, call: Call) -> Value:
    return None


def anything(vm: Machine, call: Call) -> Value:
    return UNKNOWN


def wrapper_of(vm: Machine, function: Function, model: Model) -> Function:
    """What a decorator makes of a function. It is a function too, so that it binds as a method does."""
    wrapper = vm.heap.new(Function(function.definition, function.closure))
    wrapper.model = model
    return wrapper


@builtin("len", lifts=True)
def _len(vm: Machine, call: Call) -> Value:
    value = call.get(0)
    if type(value) in (str, bytes):
        return len(value)
    if value is None:
        vm.throw(vm.error("TypeError", "object of type 'NoneType' has no len()"))
    if type(value) in (tuple, Seq, Map):
        items = containers.items_of(vm, value)
        if exact(items):
            return len(items)
        claims = NOTHING.union(*(item.claims for item in items if type(item) is Many))
        return Unknown(claims=claims, at_least=sum(type(item) is not Many for item in items))
    if (method := objects.special(vm, value, "__len__")) is not MISSING:
        return calls.call(vm, method, [])
    return Unknown(at_least=sum(len(part or "") for part in getattr(value, "parts", ())))


@builtin("str", lifts=True)
def _str(vm: Machine, call: Call) -> Value:
    if type(value := call.get(0, default="")) is bytes and call.get(1, "encoding"):
        return calls.call_method(vm, value, "decode", call.args[1:], call.kwargs)
    return objects.to_text(vm, value)


@builtin("repr", "ascii", lifts=True)
def _repr(vm: Machine, call: Call) -> Value:
    return text.concat([Many(objects.to_repr(vm, call.get(0)))])


@builtin("format", lifts=True)
def _format(vm: Machine, call: Call) -> Value:
    return text.concat([Many(objects.to_text(vm, call.get(0)))])


@builtin("bool")
def _bool(vm: Machine, call: Call) -> Value:
    return logic.as_bool(vm, call.get(0))


def _are_constant(values: Sequence[Value]) -> bool:
    return all(type(each) in CONSTANT_TYPES for each in values)


def made_of(values: Sequence[Value]) -> Unknown:
    """A result that is not worked out. It may be, or hold, any function among them."""
    return blur(values) if functions_in(values) else derived(*values)


def _try_key(vm: Machine, key: Value, items: Sequence[Value]) -> None:
    """Where the order is not worked out, a key function is followed only if it may lead to a unit."""
    function = unwrapped(key) if items else None
    if function and (function.definition.file.is_test or vm.matters(function.definition)):
        vm.maybe(lambda: calls.call(vm, key, [join([present(each) for each in items])]))


def _numeric(name: str, function: Callable[..., Value]) -> None:
    @builtin(name, lifts=True)
    def model(vm: Machine, call: Call) -> Value:
        arguments = [logic.simplest(argument) for argument in call.args]
        if key := call.kwargs.get("key"):
            _try_key(vm, key, call.args if call.args[1:] else containers.items_of(vm, call.get(0)))
        is_over_items = arguments and type(arguments[0]) in (Seq, tuple)
        if is_over_items and (name == "sum" or (name in ("min", "max") and not arguments[1:])):
            items = containers.items_of(vm, arguments[0])
            if Cases in map(type, items) and all(len(vm.live(each)) == 1 for each in items):
                # Each item is certain, and only marked with where it came from.
                plain = tuple(map(vm.plain, items))
                marks = NOTHING.union(*(vm.live(each)[0][0] for each in items))
                return tagged(model(vm, Call([plain, *call.args[1:]], call.kwargs)), marks)
            if call.kwargs or not items or not _are_constant([*items, *arguments[1:]]):
                vm.risks += name != "sum" and not items and "default" not in call.kwargs
                is_one_of_them = name != "sum" and exact(items) and items
                return join(items) if is_one_of_them else made_of([*items, call.get(None, "default")])
            arguments[0] = items
        elif name in ("int", "float") and arguments and getattr(arguments[0], "claims", None):
            return arguments[0]
        elif call.kwargs or not _are_constant(arguments):
            vm.risks += 1
            return UNKNOWN
        try:
            return function(*arguments)
        except (ValueError, TypeError, OverflowError) as error:
            vm.throw(vm.error(type(error).__name__, str(error)))


for _function in (int, float, abs, min, max, sum, ord, chr):
    _numeric(_function.__name__, _function)


@builtin("round", lifts=True)
def _round(vm: Machine, call: Call) -> Value:
    value, digits = call.get(0), call.get(1, "ndigits")
    known = type(value) in (int, float) and abs(value) < 1e18 and (digits is None or digits in range(20))
    return round(value, digits) if known and type(digits) is not float else UNKNOWN


@builtin("list", "iter", "aiter")
def _list(vm: Machine, call: Call) -> Value:
    if call.args[1:]:  # `iter(function, sentinel)`
        return unknown_calls.call_unknown(vm, Unknown(name="iter"), call)
    return vm.new_list(containers.items_of(vm, call.get(0, default=())))


@LIBRARY.function("collections:deque")
def _deque(vm: Machine, call: Call) -> Value:
    queue = vm.new_list(containers.items_of(vm, call.get(0, "iterable", default=())))

    def overflow(vm: Machine, _: Sequence[Value]) -> None:
        """Once it may be past its length, any item may be gone."""
        if type(limit) is not int or len(queue.items) > limit or not exact(queue.items):
            vm.heap.write(queue, ITEMS, tuple(Many(present(each)) for each in queue.items))

    if (limit := vm.plain(call.get(1, "maxlen"))) is not None:
        queue.on_add = overflow
        overflow(vm, ())
    return queue


@builtin("tuple")
def _tuple(vm: Machine, call: Call) -> Value:
    return tuple(containers.items_of(vm, call.get(0, default=())))


def _set(vm: Machine, call: Call, is_frozen: bool = False) -> Value:
    items = containers.distinct(containers.items_of(vm, call.get(0, default=())))
    return vm.new_list(items, "set", is_frozen)


builtin("set")(_set)
builtin("frozenset")(partial(_set, is_frozen=True))


@builtin("dict")
@LIBRARY.function("collections:OrderedDict", "types:MappingProxyType")
def new_dict(vm: Machine, call: Call) -> Value:
    source = call.get(0, default=())
    if all(type(each) in (Seq, tuple) for each in vm.choices(source)):
        mapping = expressions.dict_of(vm, containers.items_of(vm, source))
    else:
        mapping = vm.new_dict(dict(containers.pairs_of(vm, source)))
    containers.update(vm, mapping, list(call.kwargs.items()))
    if call.is_open:
        containers.set_item(vm, mapping, UNKNOWN, UNKNOWN)
    return mapping


@builtin("sorted")
def sorted_list(vm: Machine, call: Call) -> Value:
    items = list(containers.items_of(vm, call.get(0)))
    key = call.kwargs.get("key")
    are_keys_known = key is None or (exact(items) and len(items) < 50)
    if not are_keys_known:
        _try_key(vm, key, items)
    keys = [calls.call(vm, key, [item]) for item in items] if key and are_keys_known else items
    keys = [_sort_key(vm, each) for each in keys]
    reverse = logic.truth(vm, call.kwargs.get("reverse"))
    comparable = all(type(each) is str for each in keys) or all(type(each) in (int, float) for each in keys)
    if comparable and are_keys_known and reverse is not None:
        order = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        return vm.new_list(items[position] for position in order)
    if len(items) > 1 and exact(items):
        items = [join(items)] * len(items) if len(items) < 5 else [Many(item) for item in items]
    return vm.new_list(items)


def _sort_key(vm: Machine, value: Value) -> Value:
    value = vm.plain(value)
    is_path = (
        type(value) is Instance and type(value.cls) is LibraryClass and "__fspath__" in value.cls.methods
    )
    return objects.to_text(vm, value) if is_path else value


@builtin("reversed")
def _reversed(vm: Machine, call: Call) -> Value:
    return vm.new_list(containers.items_of(vm, call.get(0))[::-1])


@builtin("range", lifts=True)
def _range(vm: Machine, call: Call) -> Value:
    if (
        not call.args
        or any(type(each) is not int or abs(each) > 10**9 for each in call.args)
        or call.get(2) == 0
    ):
        return vm.new_list([Many(UNKNOWN)])
    numbers = range(*call.args[:3])
    return vm.new_list(
        [*numbers[: containers.MAX_ITEMS], *[Many(UNKNOWN)] * (len(numbers) > containers.MAX_ITEMS)]
    )


@builtin("enumerate")
def _enumerate(vm: Machine, call: Call) -> Value:
    index = vm.plain(call.get(1, "start", default=0))
    pairs: list[Value] = []
    for item in containers.items_of(vm, call.get(0)):
        pairs.append(Many((UNKNOWN, item.value)) if type(item) is Many else (index, item))
        index = index + 1 if type(index) is int and type(item) is not Many else UNKNOWN
    return vm.new_list(pairs)


@builtin("zip")
def _zip(vm: Machine, call: Call) -> Value:
    if call.spread:
        return vm.new_list([Many(made_of([*call.args, *call.spread]))])
    columns = [containers.items_of(vm, argument) for argument in call.args]
    if all(map(exact, columns)):
        return vm.new_list(zip(*columns, strict=False))
    if not all(columns):
        return vm.new_list(())
    return vm.new_list([Many(tuple(join([present(item) for item in column]) for column in columns))])


@builtin("map")
def _map(vm: Machine, call: Call) -> Value:
    if call.spread:
        return unknown_calls.call_unknown(vm, Unknown(name="map"), call)
    items = _zip(vm, Call(call.args[1:], {})).items
    results = [calls.call(vm, call.get(0), present(item)) for item in items]
    return vm.new_list(
        Many(new) if type(old) is Many else new for old, new in zip(items, results, strict=True)
    )


@builtin("filter")
def _filter(vm: Machine, call: Call) -> Value:
    kept = []
    for item in containers.items_of(vm, call.get(1)):
        test = present(item) if call.get(0) is None else calls.call(vm, call.get(0), [present(item)])
        if (verdict := logic.truth(vm, test)) is not False:
            kept.append(item if verdict else Many(present(item)))
    return vm.new_list(kept)


@builtin("next", "anext")
def next_item(vm: Machine, call: Call) -> Value:
    source = call.get(0)
    items = containers.items_of(vm, source)
    certain = next((position for position, item in enumerate(items) if type(item) is not Many), None)
    candidates = [present(item) for item in items[: None if certain is None else certain + 1]]
    if certain is None:
        candidates += call.args[1:]
    if not candidates:
        vm.throw(vm.error("StopIteration"))
    if certain == 0 and type(source) is Seq:
        vm.heap.write(source, ITEMS, tuple(items[1:]))
    return join(candidates)


@builtin("any")
def _any(vm: Machine, call: Call) -> Value:
    return logic.any_of(vm, containers.items_of(vm, call.get(0)))


@builtin("all")
def _all(vm: Machine, call: Call) -> Value:
    return logic.all_of(vm, containers.items_of(vm, call.get(0)))


@builtin("isinstance")
def _isinstance(vm: Machine, call: Call) -> Value:
    return kinds.instance_test(vm, call.get(0), call.get(1))


@builtin("issubclass", lifts=True)
def _issubclass(vm: Machine, call: Call) -> Value:
    wanted = call.get(1)
    verdict = kinds.is_subclass(call.get(0), wanted) if hasattr(wanted, "name") else None
    return UNKNOWN if verdict is None else verdict


@builtin("callable", lifts=True)
def _callable(vm: Machine, call: Call) -> Value:
    value = call.get(0)
    if kinds.type_name(value) or type(value) is LocalModule:
        return False
    return UNKNOWN if isinstance(value, Unknown | Instance | External) else True


@builtin("type", lifts=True)
def _type(vm: Machine, call: Call) -> Value:
    value = call.get(0)
    if len(call.args) == 3:
        attributes = {key: present(entry) for key, entry in containers.pairs_of(vm, call.args[2])}
        bases = [
            each for each in containers.items_of(vm, call.args[1]) if type(each) in (Class, LibraryClass)
        ]
        is_test = vm.scope and type(value) is str and vm.scope.module.file.discovery_rules.is_class(value)
        if vm.scope and vm.node and (bases or is_test):
            node = ast.ClassDef(value if type(value) is str else "type", [], [], [], [])
            return vm.heap.new(Class(ast.copy_location(node, vm.node), vm.scope.module, attributes, bases))
        return Native(
            lambda vm, _: vm.heap.new(Instance(External("builtins.object"), dict(attributes), True)),
            is_harmless=True,
        )
    if name := kinds.type_name(value):
        return vm.library.lookup(f"builtins.{name}")
    if type(value) in (Instance, EnumMember):
        return value.cls
    own = objects.special(vm, value, OWN_TYPE)
    return UNKNOWN if own is MISSING else calls.call(vm, own, [])


@builtin("object")
def _object(vm: Machine, call: Call) -> Value:
    return vm.new_instance(External("builtins.object"))


@builtin("getattr", lifts=True)
def _getattr(vm: Machine, call: Call) -> Value:
    thing, name = call.get(0), call.get(1)
    if type(name) is not str:
        return _any_member(vm, thing)
    if len(call.args) < 3:
        return objects.get_attribute(vm, thing, name)

    def or_default(found: Value) -> Value:
        may_be_absent = (type(found) is Unknown and not found.run) or _mock_may_lack(thing, name)
        return join([found, call.args[2]]) if may_be_absent else found

    return _look_up(vm, thing, name, or_default, call.args[2])


def _look_up(vm: Machine, thing: Value, name: str, use: Callable[[Value], Value], otherwise: Value) -> Value:
    """An attribute is absent too if the code that gives it raises `AttributeError`."""

    def find() -> Value:
        return otherwise if (found := objects.find_attribute(vm, thing, name)) is MISSING else use(found)

    return handlers.catching(vm, find, External("builtins.AttributeError"), otherwise)


def _mock_may_lack(thing: Value, name: str) -> bool:
    """A mock has every attribute, unless it has a `spec` or the attribute was deleted."""
    if not isinstance(thing, Instance) or thing.vars.get(name, MISSING) is not MISSING:
        return False
    return "__class__" in thing.vars or (name in thing.vars and type(thing.cls) is LibraryClass)


def _any_member(vm: Machine, thing: Value) -> Value:
    if type(thing) is LocalModule and thing.path.endswith(".py"):
        return blur(list(modules.all_names(vm, thing.path).values()))
    if isinstance(thing, Instance):
        classes = getattr(thing.cls, "mro", ())
        return blur([thing, *(member for cls in classes for member in getattr(cls, "vars", {}).values())])
    return derived(thing)


@builtin("hasattr", lifts=True)
def _hasattr(vm: Machine, call: Call) -> Value:
    thing, name = call.get(0), call.get(1)
    if type(name) is not str or _mock_may_lack(thing, name):
        return UNKNOWN
    is_set = isinstance(thing, Instance) and name in thing.vars
    return _look_up(
        vm, thing, name, lambda found: is_set or type(found) not in (Unknown, External) or UNKNOWN, False
    )


@LIBRARY.function("type:__call__")
def _instantiate(vm: Machine, call: Call) -> Value:
    given = Call(call.args[1:], call.kwargs, None, call.is_open)
    return vm.each(call.get(0), lambda cls: construction.instantiate(vm, cls, given))


builtin("setattr", "delattr")(stores.set_by_name)
LIBRARY.function("object:__setattr__")(partial(stores.set_by_name, is_hooked=False))
LIBRARY.function("object:__new__")(construction.bare_instance)


@builtin("vars")
def _vars(vm: Machine, call: Call) -> Value:
    return objects.get_attribute(vm, call.args[0], "__dict__") if call.args else UNKNOWN


@builtin("globals")
def _globals(vm: Machine, call: Call) -> Value:
    names = vm.scope.module.vars if vm.scope else {}
    return vm.new_dict(
        {name: expressions.look_up(vm, name, vm.scope.module) for name in list(names) if vm.scope}
    )


def _binding(kind: str) -> Model:
    def model(vm: Machine, call: Call) -> Value:
        function = call.get(0)
        if type(function) is Function:
            if not vm.heap.owns(function):
                # Its own module still uses it as it was.
                original, function = function, vm.heap.new(copy(function))
                function.vars = dict(original.vars)
            function.binding = kind
        return function

    return model


for _kind in ("staticmethod", "classmethod", "property"):
    builtin(_kind)(_binding(_kind))
LIBRARY.function("functools:cached_property")(_binding("cached"))
