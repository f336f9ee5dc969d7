"""Decides truth, equality and membership for the interpreter's values: yes, no or unknown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.interpreter.machine import Machine, PathEnded
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    HOLDER,
    LIKELY,
    MISSING,
    NOTHING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Claim,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    alternatives,
    contents_of,
    derived,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Instance,
    LocalModule,
    Native,
    Partial,
    class_attribute,
    fields_of,
    is_named_tuple,
    is_record,
    lineage_of,
    own_lineage,
)

_MIXINS: Final = ("str", "int", "StrEnum", "IntEnum")
_NUMBERS_AND_CONTAINERS: Final = frozenset({"collections", "decimal", "fractions", "weakref"})


class EnumMember(Instance):
    """A member of an enum."""

    __slots__ = ()

    @property
    def stands_for(self) -> Value:
        """Its value if it is also a string or a number, else itself."""
        mixed_in = any(getattr(cls, "name", "") in _MIXINS for cls in lineage_of(self.cls))
        return self.vars["value"] if mixed_in else self


def simplest(value: Value) -> Value:
    return value.stands_for if type(value) is EnumMember else value


def truth(vm: Machine, value: Value) -> bool | None:
    kind = type(value)
    if kind in CONSTANT_TYPES:
        return bool(value)
    if kind is Unknown:
        return None
    if kind is Cases:
        (_, first), *others = cases = vm.live(value)
        for guard, _ in cases:
            for exit in guard:
                exit.visit.is_used = True
        verdict = truth(vm, first)
        for _, option in others:
            if verdict is None or truth(vm, option) is not verdict:
                return None
        return verdict
    if isinstance(value, Text):
        return True if any(value.parts) else None
    if kind is tuple or kind is Seq or kind is Map:
        entries = [entry for entry in contents_of(value) if entry is not MISSING]
        return any(type(entry) is not Many for entry in entries) or (None if entries else False)
    if kind is EnumMember and value.stands_for is not value:
        return truth(vm, value.stands_for)
    return None if kind is Instance and any(map(_may_be_false, lineage_of(value.cls))) else True


def _may_be_false(cls: Value) -> bool:
    if type(cls) is Class:
        return "__bool__" in cls.vars or "__len__" in cls.vars
    return type(cls) is Native or (type(cls) is External and cls.package in _NUMBERS_AND_CONTAINERS)


def as_bool(vm: Machine, value: Value) -> Value:
    """`bool(value)`, keeping what it depends on."""
    if type(value) is Cases:
        return vm.lift(partial(as_bool, vm), value)
    if (verdict := truth(vm, value)) is not None:
        return verdict
    if type(value) is Seq:
        return Unknown(claims=NOTHING.union(*(item.claims for item in value.items)))
    return value if type(value) is Unknown else UNKNOWN


def negate(vm: Machine, value: Value) -> Value:
    if type(value) is bool:
        return not value
    if type(value) is Unknown:
        return value.negated()
    return vm.lift(lambda case: not case if type(case) is bool else case.negated(), as_bool(vm, value))


def narrow(vm: Machine, value: Value, wanted: bool) -> Value:
    """Goes on only where the value's truth can be as wanted, and returns what is left of it."""
    cases = tuple(case for case in vm.live(value) if truth(vm, case[1]) in (wanted, None))
    if not cases:
        raise PathEnded
    vm.assume([guard for guard, _ in cases])
    return cases[0][1] if len(cases) == 1 and not cases[0][0] else Cases(cases)


def decide(
    vm: Machine,
    condition: Value,
    yes: Callable[[], Value],
    no: Callable[[], Value],
    learn: Callable[[bool], None] | None = None,
) -> Value:
    """Takes the arm that a condition picks, or else both. `learn` is then told which is being taken."""
    verdict = truth(vm, condition)
    if verdict is not None:
        return yes() if verdict else no()

    def arm(wanted: bool, action: Callable[[], Value]) -> Value:
        if type(condition) is Cases:
            narrow(vm, condition, wanted)
        if learn:
            learn(wanted)
        return action()

    return vm.fork([partial(arm, True, yes), partial(arm, False, no)])


def any_of(vm: Machine, values: Iterable[Value]) -> Value:
    undecided: list[Value] = []
    for entry in values:
        value = as_bool(vm, present(entry))
        if type(entry) is Many:
            undecided.append(False)
        elif truth(vm, value):
            return value
        undecided.append(value)
    open_ended = [value for value in undecided if value is not False]
    if all(type(value) is Unknown for value in open_ended):
        return one_of(open_ended) if open_ended else False
    return join(undecided)


def one_of(verdicts: Sequence[Unknown]) -> Value:
    """That one of these holds, which shows only what they all claim."""
    either, claims = join(verdicts), [each.claims for each in verdicts if each.claims]
    return replace(either, claims=frozenset.intersection(*claims)) if claims else either


def all_of(vm: Machine, values: Iterable[Value]) -> Value:
    result: Value = True
    for position, entry in enumerate(values):
        value = as_bool(vm, present(entry))
        if type(entry) is Many:
            value = vm.lift(_if_present, value)
        result = vm.lift(_both, result, value) if position else value
        if truth(vm, result) is False:
            break
    return result


def _if_present(verdict: Value) -> Value:
    """A verdict on an item that may not be there refutes nothing, and shows no call."""
    if type(verdict) is Unknown and any(each.holds for each in verdict.claims):
        return replace(verdict, claims=frozenset(each for each in verdict.claims if not each.holds))
    return UNKNOWN if verdict is False else verdict


def _both(a: Value, b: Value) -> Value:
    if a is False or b is False:
        return False
    if a is True and b is True:
        return True
    both = derived(a, b)
    one_agrees = any(each is True or each is LIKELY for each in (a, b))
    return LIKELY if one_agrees and not both.claims else both


def claim(about: Unknown, names: Value) -> Unknown:
    """That the run behind a value involved the names in another."""
    if about.run is None or not (found := [name for name in _strings(names, 3) if name in about.run.names]):
        return UNKNOWN
    about.run.mentioned.update(found)
    return Unknown(claims=frozenset(Claim(about.run, name) for name in found))


def _strings(value: Value, depth: int) -> list[str]:
    if type(value) is str:
        return [value]
    if type(value) is Instance and HOLDER in value.vars and (holder := value.vars[HOLDER]):
        return [holder.name]
    return [each for inner in contents_of(value) for each in _strings(inner, depth - 1)] if depth else []


def identical(a: Value, b: Value) -> Value:
    if type(a) is Unknown or type(b) is Unknown:
        flag, other = (a, b) if type(a) is Unknown else (b, a)
        if type(other) is Instance and (claimed := claim(flag, other)) is not UNKNOWN:
            return claimed
        if flag.claims and type(other) is bool:
            return flag if other else flag.negated()
        return True if a is b and a.name else UNKNOWN
    if type(a) is External or type(b) is External:
        if a is None or b is None:
            return False
        return a == b or UNKNOWN
    if type(a) in CONSTANT_TYPES or type(a) is LocalModule:
        return type(a) is type(b) and a == b
    return a is b


def equal(vm: Machine, a: Value, b: Value, depth: int = 8) -> Value:
    if type(a) is Cases or type(b) is Cases:
        return vm.lift(lambda x, y: equal(vm, x, y, depth), a, b)
    if type(a) is EnumMember and type(b) is EnumMember:
        return a is b
    a, b = simplest(a), simplest(b)
    if type(a) in CONSTANT_TYPES:
        if type(b) in CONSTANT_TYPES:
            return a == b
        a, b = b, a
    if type(b) is Unknown:
        a, b = b, a
    if type(a) is Unknown:
        if type(b) is int and 0 <= b < a.at_least:
            return False
        if a.claims and type(b) in (int, float, bool):
            return a.reaching(abs(b)) if b else a.negated()
        if (claimed := claim(a, b)) is not UNKNOWN:
            return claimed
        return LIKELY if type(b) is str and (b in a.hints or _is_json_of(a, b)) else UNKNOWN
    if a is b:
        return UNKNOWN if a is text.ANY_TEXT else True
    if not depth:
        return UNKNOWN
    if isinstance(a, Text) or isinstance(b, Text):
        return _equal_text(a, b) if isinstance(a, Text) else _equal_text(b, a)
    a, b = _as_tuple(a), _as_tuple(b)
    if type(a) is type(b) and type(a) in (tuple, Seq):
        return _equal_items(vm, a, b, depth - 1)
    if type(a) is Map and type(b) is Map:
        return _equal_entries(vm, dict(a.entries()), dict(b.entries()), depth - 1)
    are_of_one_class = type(a) is Instance and type(b) is Instance and a.cls == b.cls
    if are_of_one_class and is_record(a.cls) and class_attribute(a.cls, "__eq__") is MISSING:
        verdict = _equal_records(vm, a, b, depth - 1)
        return UNKNOWN if a.is_open and truth(vm, verdict) is False else verdict
    if any(type(each) in (External, Partial) or _compares_itself(each) for each in (a, b)):
        if type(a) is External and a == b:
            return True
        return False if b is None else UNKNOWN
    return type(a) is LocalModule and a == b


def _is_json_of(answer: Unknown, wanted: str) -> bool:
    """Whether some JSON has a value that went into an agent's answer. Fake models answer so."""
    if not (answer.said_in and wanted.startswith("{")):
        return False
    return any(form.format(hint) in wanted for hint in answer.hints for form in (':"{}"', ":{},", ":{}}}"))


def _as_tuple(value: Value) -> Value:
    is_named = type(value) is Instance and not value.is_open and is_named_tuple(value.cls)
    return tuple(fields_of(value).values()) if is_named else value


def _equal_records(vm: Machine, a: Instance, b: Instance, depth: int) -> Value:
    """Where a class declares its fields, what else an object was given may or may not count."""
    if not (fields := [name for cls in own_lineage(a.cls) for name in cls.fields]):
        return _equal_entries(vm, a.vars, b.vars, depth)
    left, right = fields_of(a) | a.vars, fields_of(b) | b.vars

    def agree_on(names: list[str]) -> Value:
        x, y = ({name: each[name] for name in names if name in each} for each in (left, right))
        return _equal_entries(vm, x, y, depth)

    compared = [name for name in fields if getattr(class_attribute(a.cls, name), "is_compared", True)]
    others = [name for name in left | right if name not in fields]
    if not others:
        return agree_on(compared)
    return all_of(vm, [agree_on(compared), vm.lift(lambda verdict: verdict or UNKNOWN, agree_on(others))])


def _compares_itself(value: Value) -> bool:
    if type(value) is not Instance:
        return False
    lineage = lineage_of(value.cls)
    return class_attribute(value.cls, "__eq__") is not MISSING or any(
        type(cls) in (External, Native) for cls in lineage
    )


def _equal_text(a: Text, b: Value) -> Value:
    if type(b) is str:
        return text.is_text(a, b)
    if isinstance(b, Text):
        return LIKELY if any(a.parts) and a.parts == b.parts else UNKNOWN
    return UNKNOWN if type(b) in (External, Instance) else False


def _equal_items(vm: Machine, a: Value, b: Value, depth: int) -> Value:
    left, right = contents_of(a), contents_of(b)
    vm.charge(len(left))
    if any(type(item) is Many for item in (*left, *right)):
        vague, exact = (left, right) if any(type(item) is Many for item in left) else (right, left)
        if not exact:
            return negate(vm, Seq(vague))
        if sum(type(item) is not Many for item in vague) > len(exact):
            return False
        return vm.lift(lambda verdict: LIKELY if verdict is True else verdict, subset(vm, exact, vague))
    if type(a) is Seq and "set" in (a.kind, b.kind):
        return all_of(vm, [subset(vm, left, right), subset(vm, right, left)])
    if len(left) != len(right):
        return False
    return all_of(vm, (equal(vm, x, y, depth) for x, y in zip(left, right, strict=True)))


def _equal_entries(vm: Machine, a: dict[Value, Value], b: dict[Value, Value], depth: int) -> Value:
    verdicts = []
    for key in a | b:
        x, y = a.get(key, a.get(OTHER_KEYS, MISSING)), b.get(key, b.get(OTHER_KEYS, MISSING))
        if x is MISSING or y is MISSING:
            verdicts.append(UNKNOWN if Many in (type(x), type(y)) else False)
        else:
            verdicts.append(UNKNOWN if key is OTHER_KEYS else equal(vm, present(x), present(y), depth))
    return all_of(vm, verdicts)


def among(vm: Machine, wanted: Value, items: Sequence[Value]) -> Value:
    vm.charge(len(items))
    if type(wanted) is Cases:
        return vm.lift(lambda case: among(vm, case, items), wanted)
    if type(wanted) is Unknown and items:
        # Being one of several names does not show which.
        return claim(wanted, items[0]) if len(items) == 1 else _mention(wanted, items)
    verdicts = (
        Many(equal(vm, wanted, item.value)) if type(item) is Many else equal(vm, wanted, item)
        for item in items
    )
    return any_of(vm, verdicts)


def _mention(about: Unknown, names: Sequence[Value]) -> Unknown:
    claim(about, tuple(names))
    return UNKNOWN


def subset(vm: Machine, some: Sequence[Value], others: Sequence[Value]) -> Value:
    verdicts = (
        Many(among(vm, item.value, others)) if type(item) is Many else among(vm, item, others)
        for item in some
    )
    return all_of(vm, verdicts)


def constants(vm: Machine, value: Value) -> list[Value] | None:
    """Every constant that the value can be, or None if it can be anything else."""
    found = [simplest(option) for option in alternatives(vm.plain(value))]
    return found if all(type(option) in CONSTANT_TYPES for option in found) else None
