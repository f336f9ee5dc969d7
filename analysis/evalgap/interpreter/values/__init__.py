"""The interpreter's values: constants, containers, text with holes, unknowns, and choices among them.

Strings, numbers, bytes, booleans, None and tuples stand for themselves.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Final, NewType, TypeAlias

if TYPE_CHECKING:
    from evalgap.index.source import FunctionKey
    from evalgap.interpreter.visits import AgentRun, Exit

Value: TypeAlias = Any
Guard: TypeAlias = "frozenset[Exit]"

CONSTANT_TYPES: Final = frozenset({str, int, float, bool, bytes, type(None)})
NOTHING: Final[frozenset[Any]] = frozenset()
MAX_CHOICES: Final = 6
MAX_GUARDS: Final = 96
MAX_HINTS: Final = 80


class Marker:
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


MISSING: Final = Marker("missing")
ITEMS: Final = Marker("items")
OTHER_KEYS: Final = Marker("other keys")

HiddenName = NewType("HiddenName", str)


def hidden(name: str) -> HiddenName:
    """The name of an attribute or method that only models use. No Python identifier can clash with it."""
    return HiddenName(f"<{name}>")


def is_hidden(name: object) -> bool:
    return type(name) is str and name.startswith("<")


DECORATED: Final = hidden("decorated")
"""Set on a function that went through a decorator which was not followed, and may have added attributes."""
LENT: Final = hidden("lent")
"""Set on an object that a package with no model was given. Holds the methods that it was told to call."""
AROUND: Final = hidden("around")
"""A library class's method that gives a `Manager`, in place of `__enter__` and `__exit__`."""
OWN_TYPE: Final = hidden("own type")
"""A library class's method that answers `type(x)`, where each object has a class of its own."""
HOLDER: Final = hidden("holder")
"""The agent, graph or server that an object stands for."""
REGISTERED: Final = hidden("registered")
"""The list of what is registered with a library's object. Whoever is given the object may add to it."""


@dataclass(frozen=True, slots=True)
class Claim:
    """That an agent's run did, or did not, involve a name."""

    run: AgentRun
    name: str
    holds: bool = True
    score_without: float = 0.0
    """Where the value is a score, the most that it can be though the claim is false."""


@dataclass(slots=True, eq=False)
class Unknown:
    """Any value at all, with what is known about where it came from. Never changed."""

    lost: bool = False
    """It may be the repository's own, where otherwise a library made it."""
    name: str = ""
    """The attribute or key that it was last reached by."""
    holds: frozenset[FunctionKey] = NOTHING
    """Functions that went into it, and that calling it may run."""
    hints: frozenset[str] = NOTHING
    """Text that went into it."""
    run: AgentRun | None = None
    """The agent run that it describes."""
    claims: frozenset[Claim] = NOTHING
    """What follows if it is true."""
    of: Stateful | None = None
    """The object that it is a member of, which keeps whatever is passed to it."""
    at_least: int = 0
    """For a length, the least that it can be."""
    said_in: AgentRun | None = None
    """The run whose answer it is part of. Some answers hold tool calls among their text."""
    library: str = ""
    """The package with no model that it came from."""
    key: str = ""
    """The constant by which it, or the object that it is a member of, was looked up."""

    def reaching(self, threshold: float) -> Unknown:
        """That a score is at least this, which shows only the claims that it could not do without."""
        if not any(claim.score_without for claim in self.claims):
            return self if threshold > 0 else UNKNOWN
        needed = (claim for claim in self.claims if claim.score_without < threshold)
        return Unknown(claims=frozenset(replace(claim, score_without=0.0) for claim in needed))

    def negated(self) -> Unknown:
        if not self.claims:
            return UNKNOWN
        return Unknown(claims=frozenset(replace(claim, holds=not claim.holds) for claim in self.claims))


UNKNOWN: Final = Unknown()
LOST: Final = Unknown(lost=True)
LIKELY: Final = Unknown()
"""The result of a comparison that is undecided, though the wording on both sides agrees."""


class Text:
    """A string with holes. `parts` holds its known runs, and None for each hole."""

    __slots__ = ("hints", "parts", "payload")

    def __init__(
        self, parts: tuple[str | None, ...] = (None,), hints: frozenset[str] = NOTHING, payload: Value = None
    ) -> None:
        self.parts = parts
        self.hints = hints
        self.payload = payload
        """The JSON that it is, or that it frames as `data: {...}` does."""


@dataclass(slots=True, eq=False)
class Many:
    """Stands in a container for an element that may be there any number of times, or not at all."""

    value: Value
    claims: frozenset[Claim] = NOTHING
    """What follows if it is there."""


class Cases:
    """One of several values. Each holds only if the visits in its guard left by those exits."""

    __slots__ = ("options",)

    def __init__(self, options: tuple[tuple[Guard, Value], ...]) -> None:
        self.options = options


class Stateful:
    """Something that can change. Its `vars` are written only through the heap."""

    __slots__ = ("author", "owner", "transient", "vars")

    def __init__(self, state: dict[Any, Value]) -> None:
        self.vars = state
        self.owner: str | None = None
        self.author: Any = None
        self.transient = False

    def joined(self, key: Any, values: list[Value]) -> Value:
        """The value of a key after paths that left it at these values meet."""
        if MISSING in values:
            values = [value for value in values if value is not MISSING]
        return join(values) if values else MISSING

    def functions(self, depth: int) -> frozenset[FunctionKey]:
        """The repository's functions that whoever is handed this could call."""
        return functions_in(self.vars.values(), depth - 1) if self.vars else NOTHING


class Seq(Stateful):
    """A list, a set, or what a generator yields."""

    __slots__ = ("is_frozen", "kind", "on_add")

    def __init__(self, items: Iterable[Value], kind: str = "list", is_frozen: bool = False) -> None:
        super().__init__({ITEMS: tuple(items)})
        self.kind = kind
        self.is_frozen = is_frozen
        self.on_add: Any = None

    @property
    def items(self) -> tuple[Value, ...]:
        items: tuple[Value, ...] = self.vars[ITEMS]
        return items

    def joined(self, key: Any, values: list[Value]) -> Value:
        shortest = min(map(len, values))
        if all(len(items) == shortest for items in values):
            return tuple(_join_entries(column) for column in zip(*values, strict=True))
        shared = 0
        while shared < shortest and all(same(items[shared], values[0][shared]) for items in values):
            shared += 1
        rest = {id(present(item)): item for items in values for item in items[shared:]}
        extra = [item if type(item) is Many else Many(item) for item in rest.values()]
        if len(extra) > MAX_HINTS:
            extra = [Many(join([item.value for item in extra]))]
        return (*values[0][:shared], *extra)


class Map(Stateful):
    """A dict. The entry under `OTHER_KEYS`, if any, stands for keys that are not known."""

    __slots__ = ("default",)

    def __init__(self, entries: dict[Any, Value]) -> None:
        super().__init__(entries)
        self.default: Value = None

    def entries(self) -> list[tuple[Value, Value]]:
        return [(key, value) for key, value in self.vars.items() if value is not MISSING]

    def joined(self, key: Any, values: list[Value]) -> Value:
        return _join_entries(values)


def present(entry: Value) -> Value:
    """A container's element, taken to be there."""
    return entry.value if type(entry) is Many else entry


def _join_entries(entries: Sequence[Value]) -> Value:
    if all(entry is entries[0] for entry in entries):
        return entries[0]
    value = join([present(entry) for entry in entries if entry is not MISSING])
    return Many(value) if any(entry is MISSING or type(entry) is Many for entry in entries) else value


def same(a: Value, b: Value) -> bool:
    return a is b or (type(a) is type(b) and type(a) in CONSTANT_TYPES and bool(a == b))


def options(value: Value) -> tuple[tuple[Guard, Value], ...]:
    return value.options if type(value) is Cases else ((NOTHING, value),)


def alternatives(value: Value) -> list[Value]:
    return [option for _, option in options(value)]


def tagged(value: Value, guard: Guard) -> Value:
    """The value, marked as depending on these exits."""
    if not guard:
        return value
    if type(value) is Many:
        return Many(tagged(value.value, guard), value.claims)
    return Cases(tuple((own | guard, option) for own, option in options(value)))


def join(values: Sequence[Value]) -> Value:
    """A value that stands for any of these."""
    first = values[0]
    for value in values:
        if value is not first:
            break
    else:
        return first
    groups: dict[Guard, dict[object, Value]] = {}
    for value in values:
        for guard, option in value.options if type(value) is Cases else ((NOTHING, value),):
            kind = type(option)
            is_constant = kind in CONSTANT_TYPES or (kind is tuple and _is_names(option))
            key = (kind, option) if is_constant else id(option)
            if guard in groups:
                groups[guard][key] = option
            else:
                groups[guard] = {key: option}
    if len(groups) > MAX_GUARDS:
        return blur([option for group in groups.values() for option in group.values()])
    merged: list[tuple[Guard, Value]] = []
    for guard, group in groups.items():
        for option in _thinned([*group.values()]) if len(group) > 1 else group.values():
            merged.append((guard, option))
    return merged[0][1] if len(merged) == 1 and not merged[0][0] else Cases(tuple(merged))


def _thinned(group: list[Value]) -> list[Value]:
    """Fewer values that stand for the same choices, so that joins cannot grow without bound."""
    unknowns, others, numbers = list[Value](), list[Value](), 0
    for value in group:
        (unknowns if type(value) is Unknown else others).append(value)
        numbers += type(value) is int or type(value) is float
    if numbers > 1:
        others = [value for value in others if type(value) not in (int, float)]
    if numbers > 1 or len(unknowns) > 1:
        group = [*others, LIKELY if LIKELY in unknowns else derived(*unknowns)]
    if len(group) <= MAX_CHOICES:
        return group
    limit = MAX_GUARDS if all(map(_is_names, group)) else MAX_CHOICES
    are_callbacks = all(value in (None, UNKNOWN) or hasattr(value, "definition") for value in group)
    if len(group) <= (2 * limit if are_callbacks else limit):
        return group
    return [_common_text(group) if all(isinstance(value, str | Text) for value in group) else blur(group)]


def _is_names(value: Value) -> bool:
    return type(value) is tuple and all(type(each) is str for each in value)


def _common_text(texts: list[Value]) -> Text:
    columns = zip(*(text if type(text) is str else text.parts[0] or "" for text in texts), strict=False)
    start = "".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    return Text((start, None) if start else (None,), hints_of(texts))


def blur(values: Sequence[Value]) -> Unknown:
    """Gives up on telling values apart, but for their wording and that any may be called."""
    base = derived(*values)
    parts = (part for each in values for part in (each if type(each) is tuple else (each,)))
    fields = (field for each in parts if hasattr(each, "cls") for field in each.vars.values())
    hints = base.hints | hints_of([each for each in fields if type(each) in (str, Text, Cases)], 1)
    return Unknown(True, "", base.holds | functions_in(values), hints, base.run, base.claims)


def hints_of(values: Iterable[Value], depth: int = 3) -> frozenset[str]:
    """The pieces of text that these values are made of."""
    return _gather(values, depth)[0]


def _gather(values: Iterable[Value], depth: int) -> tuple[frozenset[str], list[Unknown]]:
    """The text and the unknowns in some values, looking only so deep and so far."""
    words: set[str] = set()
    unknowns: list[Unknown] = []
    for _ in range(depth + 1):
        inner: list[Value] = []
        for value in values:
            kind = type(value)
            if kind is str:
                words.add(value)
            elif kind is Unknown:
                if value is not UNKNOWN:
                    unknowns.append(value)
                    if len(words) < MAX_HINTS:
                        words |= value.hints
            elif kind in _CONTAINERS:
                inner += contents_of(value)[:MAX_HINTS]
            elif isinstance(value, Text) and len(words) < MAX_HINTS:
                words.update(filter(None, value.parts), value.hints)
        if not inner:
            break
        values = inner[:MAX_HINTS]
    return frozenset(words) if len(words) <= 2 * MAX_HINTS else frozenset(sorted(words)[:MAX_HINTS]), unknowns


_CONTAINERS: Final = frozenset({tuple, Seq, Map, Many, Cases})


def contents_of(value: Value) -> Sequence[Value]:
    """The values directly inside a container or a choice."""
    kind = type(value)
    if kind is tuple:
        return value  # type: ignore[no-any-return]
    if kind is Seq:
        return value.items  # type: ignore[no-any-return]
    if kind is Map:
        return list(value.vars.values())
    if kind is Many:
        return (value.value,)
    return alternatives(value) if kind is Cases else ()


def derived(*sources: Value) -> Unknown:
    """The unknown result of some operation on these values."""
    hints, traced = _gather(sources, 2)
    lost, holds, run, claims = False, NOTHING, None, NOTHING
    for each in traced:
        lost, run = lost or each.lost, run or each.run
        if each.holds or each.claims:
            holds, claims = holds | each.holds, claims | each.claims
    return Unknown(lost, "", holds, hints, run, claims) if hints or traced else UNKNOWN


def functions_in(values: Iterable[Value], depth: int = 6) -> frozenset[FunctionKey]:
    """The repository's functions that whoever is handed these values could call."""
    found: frozenset[FunctionKey] = NOTHING
    # Level by level, so that a container which is held many times is looked into once.
    for left in range(depth, 0, -1):
        inner: dict[int, Value] = {}
        for value in values:
            kind = type(value)
            if kind in CONSTANT_TYPES:
                continue
            if kind is Unknown:
                found |= value.holds
            elif kind in _CONTAINERS:
                for each in value.vars.values() if kind is Seq else contents_of(value):
                    inner[id(each)] = each
            elif hasattr(value, "functions"):
                found |= value.functions(left)
        if not inner:
            break
        values = inner.values()
    return found
