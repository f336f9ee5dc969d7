"""`Draft`: a test under construction, with its set-up, its one call, and the patches that steer that call."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

from evalgap.frameworks import TEST_STYLES
from evalgap.index.source import last_name, names_in
from evalgap.suggestions.nodes import (
    ASYNC_METHODS,
    MOCKS,
    assignment,
    call,
    dotted,
    filled_value,
    is_mock,
    literal,
    mock,
    ref,
    unused,
)

RESULT: Final = "result"
FILLED_DICT: Final = {"key": "value"}
"""For a dict that only must not be empty."""
MAX_ITEMS: Final = 10
"""Of a list that is made up to have an item at some position."""

_IDLE_FIXTURES: Final = ("monkeypatch", "tmp_path", "mocker")
"""These do nothing unless the test uses them."""


class AccessStep(NamedTuple):
    """One step into a value: an `attribute`, a `key`, or the result of a `call` or an `awaited` one."""

    kind: str
    name: object = None


AccessPath = tuple[AccessStep, ...]
RETURN_VALUE: Final = AccessStep("attribute", "return_value")
SIDE_EFFECT: Final = AccessStep("attribute", "side_effect")
ASYNC_ITEMS: Final = (AccessStep("attribute", "__aiter__"), AccessStep("call"))
"""From a mock to the list that `async for` goes through."""
RAISES: Final = AccessStep("raises")
"""Follows a call, to make it raise the value and not return it."""


class Destination(NamedTuple):
    """Where a test goes."""

    path: str
    classes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class CallForm:
    """How a unit is called."""

    callee: ast.expr
    leading: tuple[ast.expr, ...] = ()
    """What comes before the unit's own arguments, such as its name."""
    positional: tuple[str, ...] = ()
    as_mapping: bool = False
    as_json: bool = False
    trailing: tuple[ast.expr, ...] = ()
    options: tuple[ast.keyword, ...] = ()
    runner: ast.expr | None = None
    """What runs the coroutine, if the test does not await it."""
    is_awaited: bool = False
    in_graph: bool = False
    """Whether the call runs a graph around the unit, which a pause needs."""

    @property
    def is_mediated(self) -> bool:
        """Whether a framework stands between, which validates the arguments and may add to the result."""
        holder = getattr(self.callee, "value", self.callee)
        return (
            self.as_mapping
            or last_name(self.callee) in ("run", "arun", "entrypoint")
            or (isinstance(holder, ast.Attribute) and holder.attr == "tool")
        )

    def applied(self, arguments: Mapping[str, ast.expr]) -> ast.expr:
        first = [*self.leading, *(arguments[name] for name in self.positional)]
        named = {name: value for name, value in arguments.items() if name not in self.positional}
        if self.as_mapping:
            mapping = call(dotted(ref("json"), "dumps"), literal(named)) if self.as_json else literal(named)
            node = call(self.callee, *first, mapping, *self.trailing)
        else:
            node = call(self.callee, *first, *self.trailing, **named)
        node.keywords += self.options
        whole = call(self.runner, node) if self.runner else node
        return ast.Await(whole) if self.is_awaited else whole


class Patch(NamedTuple):
    value: ast.expr
    alias: str = ""
    is_update: bool = False
    """Whether it changes entries of a dict, and does not replace it."""
    is_for_isolation: bool = False
    """Whether it empties shared state, which this test alone would not need."""


@dataclass(frozen=True, slots=True)
class Draft:
    destination: Destination
    form: CallForm
    arguments: Mapping[str, ast.expr]
    setup: tuple[ast.stmt, ...] = ()
    """A `with` that has no body holds all that follows it."""
    teardown: tuple[ast.stmt, ...] = ()
    fixtures: tuple[ast.arg, ...] = ()
    decorators: tuple[ast.expr, ...] = ()
    is_async: bool = False
    is_borrowed: bool = False
    """Whether its set-up is an existing test's, and so known to work and to be safe."""
    is_built_first: bool = False
    """Whether a set-up of its own comes before the patches, as a borrowed one does."""
    patches: Mapping[str, Patch] = field(default_factory=dict)
    settings: Mapping[tuple[str, AccessPath], ast.expr] = field(default_factory=dict)

    def with_argument(self, name: str, value: ast.expr) -> Draft:
        return replace(self, arguments={**self.arguments, name: value})

    def with_patch(self, target: str, value: ast.expr) -> Draft:
        taken = names_in(*self.setup) | {each.arg for each in self.fixtures}
        taken |= {each.alias for each in self.patches.values()}
        alias = (
            unused(f"mock_{target.rpartition('.')[2].strip('_').lower()}", taken) if is_mock(value) else ""
        )
        return replace(self, patches={**self.patches, target: Patch(value, alias)})

    def with_entry(self, target: str, steps: AccessPath, value: ast.expr) -> Draft | None:
        entries = built(self.patches[target].value if target in self.patches else None, steps, value)
        if entries is None:
            return None
        return replace(self, patches={**self.patches, target: Patch(entries, is_update=True)})

    def with_setting(self, name: str, path: AccessPath, inside: AccessPath, value: ast.expr) -> Draft | None:
        """Sets what `path` leads to from a variable, to something that has the value `inside` it."""
        current, whole = None, path + inside
        for (other, start), earlier in self.settings.items():
            if other == name and whole[: len(start)] == start:
                path, inside, current = start, whole[len(start) :], earlier
                break
        kept = {
            key: each for key, each in self.settings.items() if (key[0], key[1][: len(path)]) != (name, path)
        }
        new = built(current, inside, value)
        return replace(self, settings={**kept, (name, path): new}) if new else None

    def function(self, name: str, act: Sequence[ast.stmt], checks: Sequence[ast.stmt] = ()) -> ast.stmt:
        """The test. `checks` stand outside every `with`."""
        patches, left = self._folded()
        settings = [assignment(followed(*place), each) for place, each in left.items()]
        used, built_here = names_in(*settings, *act, *checks), names_in(*self.setup)
        items = [_patching(target, each, used) for target, each in patches.items()]
        patching = [ast.With(items, [], lineno=0)] if items else []
        is_patched_last = self.is_borrowed or self.is_built_first
        # What the set-up builds with a patched name has to find that prepared.
        early = (
            []
            if is_patched_last
            else [each for each in settings if built_here.isdisjoint(names_in(each) - {*MOCKS})]
        )
        opening = [*self.setup, *patching] if is_patched_last else [*patching, *early, *self.setup]
        body: list[ast.stmt] = [*(each for each in settings if each not in early), *act, *self.teardown]
        for statement in reversed(opening):
            is_open = isinstance(statement, ast.With | ast.AsyncWith) and not statement.body
            body = [_around(statement, body)] if is_open else [statement, *body]
        named = names_in(*body, *checks)
        fixtures = [each for each in self.fixtures if each.arg in named or each.arg not in _IDLE_FIXTURES]
        if "tmp_path" in named - {each.arg for each in fixtures}:
            fixtures.append(ast.arg("tmp_path"))
        kind = ast.AsyncFunctionDef if self.is_async else ast.FunctionDef
        signature = ast.arguments([], fixtures, None, [], [], None, [])
        return kind(name, signature, [*body, *checks], list(self.decorators), None, lineno=0)

    def _folded(self) -> tuple[dict[str, Patch], dict[tuple[str, AccessPath], ast.expr]]:
        """A mock's only setting goes in the call that makes it, if that is a plain result or failure."""
        patches, settings = dict(self.patches), dict(self.settings)
        later = names_in(*self.setup) - {*MOCKS} | {each.alias for each in patches.values()}
        for target, patch in self.patches.items():
            match [path for name, path in settings if name == patch.alias]:
                case [(step,) as path] if step in (RETURN_VALUE, SIDE_EFFECT):
                    if later.isdisjoint(names_in(value := settings[patch.alias, path])):
                        del settings[patch.alias, path]
                        made = mock(last_name(patch.value) == "AsyncMock", **{str(step.name): value})
                        patches[target] = patch._replace(value=made)
        return patches, settings

    @property
    def call(self) -> ast.expr:
        return self.form.applied(self.arguments)


def _around(header: ast.stmt, body: list[ast.stmt]) -> ast.stmt:
    assert isinstance(header, ast.With | ast.AsyncWith)
    if len(body) == 1 and isinstance(inner := body[0], ast.With) and isinstance(header, ast.With):
        return ast.With([*header.items, *inner.items], inner.body, lineno=0)
    return type(header)(header.items, body, lineno=0)


def _patching(target: str, patch: Patch, used: set[str]) -> ast.withitem:
    function = ref("unittest.mock", "patch")
    node = call(dotted(function, "dict") if patch.is_update else function, literal(target), patch.value)
    if patch.is_update and patch.is_for_isolation:
        node = call(node.func, literal(target), clear=literal(True))
    match patch.value:
        case ast.Call(ast.Name("MagicMock"), [], [] | [ast.keyword("return_value" | "side_effect")] as given):
            node = ast.Call(function, [literal(target)], given)
    return ast.withitem(node, ast.Name(patch.alias) if patch.alias in used else None)


def followed(variable: str, steps: AccessPath) -> ast.expr:
    base: ast.expr = ast.Name(variable)
    for kind, name in steps:
        base = ast.Subscript(base, literal(name)) if kind == "key" else ast.Attribute(base, str(name))
    return base


def built(
    current: ast.expr | None, steps: AccessPath, value: ast.expr, is_async: bool = False
) -> ast.expr | None:
    """Code like `current` in which the steps lead to the value. None if it cannot be changed so.

    `is_async` is for a method that Python itself awaits.
    """
    if not steps:
        return value
    (kind, name), rest = steps[0], steps[1:]
    is_placeholder = isinstance(current, ast.Constant) or getattr(current, "id", "") == "tmp_path"
    if is_placeholder or (kind == "key" and is_mock(current)):
        current = None
    if kind == "key":
        return _with_item(current, name, rest, value)
    if (
        name == "tool_calls"
        and not rest
        and (current is None or last_name(current).endswith(("Message", "Mock")))
    ):
        return reply_calling([{}] if getattr(value, "elts", None) or is_mock(value) else [])
    if kind != "attribute":
        name, rest = ("side_effect", ()) if rest == (RAISES,) else ("return_value", rest)
        keywords = current.keywords if isinstance(current, ast.Call) and is_mock(current) else []
        keywords = [each for each in keywords if (name, each.arg) != ("side_effect", "return_value")]
        current = ast.Call(mock(kind == "awaited" or is_async).func, [], keywords)
    elif current is None:
        # A mock takes `name` as its own.
        current = call(ref("types", "SimpleNamespace")) if name == "name" else mock(is_async)
    if not isinstance(current, ast.Call) or not last_name(current)[:1].isupper():
        return None
    if current.args:
        is_text = len(current.args) == 1 and name in ("text", "content") and not rest
        return ast.Call(current.func, [value], current.keywords) if is_text else None
    return _with_keyword(current, str(name), rest, value)


def _with_keyword(current: ast.Call, name: str, rest: AccessPath, value: ast.expr) -> ast.expr | None:
    given = {each.arg: each.value for each in current.keywords}
    if name == "__aiter__" and rest:
        # Only the mock's own `__aiter__` makes an async iterator of a list, so it must not be replaced.
        keyword, inner = None, _with_item(given.get(None), "__aiter__.return_value", rest[1:], value)
    else:
        keyword, inner = name, built(given.get(name), rest, value, name in ASYNC_METHODS)
    if inner is None:
        return None
    given[keyword] = inner
    return ast.Call(current.func, [], [ast.keyword(*each) for each in given.items()])


def reply_calling(tools: Sequence[Mapping[str, object]]) -> ast.expr:
    """A model's message with a call for each of these, which hold what differs from the usual one."""
    calls = [{"name": "search", "args": {}, "id": "1", **each} for each in tools]
    return filled_value(
        next(filter(None, (each.tool_call_message for each in TEST_STYLES))), CALLS=literal(calls)
    )


def _with_item(current: ast.expr | None, key: object, rest: AccessPath, value: ast.expr) -> ast.expr | None:
    if isinstance(key, int) and (current is None or isinstance(current, ast.List | ast.Tuple)):
        items: list[ast.expr | None] = [*current.elts] if current else []
        size = key + 1 if key >= 0 else -key
        if size > MAX_ITEMS:
            return None
        items += [None] * (size - len(items))
        items[key] = inner = built(items[key], rest, value)
        # A list's items are alike. What is unpacked is not, and a mock passes for anything.
        is_unpacked = isinstance(current, ast.Tuple) or (current is None and key > 0)
        filled = [each or (mock() if is_unpacked else inner) for each in items]
        return inner and (ast.Tuple if is_unpacked else ast.List)(list(filter(None, filled)))
    current = current or ast.Dict([], [])
    if not isinstance(current, ast.Dict):
        return None
    is_filler = ast.unparse(current) == repr(FILLED_DICT) and key not in FILLED_DICT
    keys, values = ([], []) if is_filler else (list(current.keys), list(current.values))
    position = next((at for at, each in enumerate(keys) if getattr(each, "value", ...) == key), len(keys))
    if (inner := built(values[position] if position < len(keys) else None, rest, value)) is None:
        return None
    keys[position : position + 1], values[position : position + 1] = [literal(key)], [inner]
    return ast.Dict(keys, values)
