"""Takes from a unit's draft what leads an agent's run the same way: its input, and its mocks."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.frameworks.kit.agents import texts_held_by
from evalgap.index.source import Definition, last_name, names_in
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.matching.credit import is_trouble
from evalgap.model import UnitKind
from evalgap.suggestions.draft import Draft
from evalgap.suggestions.example_texts import made_up_in
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import dotted, is_mock, literal, rewritten
from evalgap.suggestions.search.best_first import Found, Search
from evalgap.suggestions.search.trial import tried
from evalgap.suggestions.simulation.simulator import Simulator

_INJECTED: Final = re.compile(r"Inject|Runtime|Context|RunnableConfig|^(ctx|\w*_context|runtime)\b")
_TELLING: Final = re.compile(r"[^\\'\"\n\r\t{}]+")
"""Text that reads the same inside a `repr` and inside JSON."""
_KEEPS_TEXT: Final = re.compile(r"[A-Z]|from_|(dumps|dict|str|format|join|reject_content)$")
_LABELS: Final = ("role", "type", "id")
MAX_WAYS: Final = 4
MAX_TEXT: Final = 60


class Data(NamedTuple):
    """A value as a model would write it."""

    value: Any


@dataclass(frozen=True, slots=True)
class Steering:
    goal: Goal
    found: Found
    result_texts: Sequence[ast.expr] = ()
    """Those that went into its result, where the draft has no checks."""

    @property
    def arguments(self) -> Mapping[str, ast.expr]:
        """Those that the framework does not supply."""
        given, own = self.found.draft.arguments, chosen_parameters(self.goal.entry.definition)
        return {name: each for name, each in given.items() if name in own}

    def without_decoding(self) -> tuple[Steering, dict[str, ast.expr]]:
        """With what the draft has `json.loads` give. A run needs the real one, and so the real JSON."""
        draft = self.found.draft
        aliases = {each.alias for target, each in draft.patches.items() if target.endswith("json.loads")}
        decoded = [each for (name, _), each in draft.settings.items() if name in aliases]
        patches = {target: each for target, each in draft.patches.items() if each.alias not in aliases}
        found = self.found._replace(draft=replace(draft, patches=patches))
        return replace(self, found=found), as_mapping(decoded[0] if decoded else None)

    def context(self, attribute: str) -> ast.expr | None:
        """What the draft has under this attribute of the argument that the framework supplies."""
        for name, each in self.found.draft.arguments.items():
            if name not in self.arguments and isinstance(each, ast.Name):
                return dotted(each, attribute)
            value = None if name in self.arguments else _part(each, attribute)
            if value and ast.unparse(value) != "{}":
                return value
        return None

    def named(self, key: str) -> ast.expr | None:
        """An argument of this name, or such a field or key within one."""
        given = self.found.draft.arguments
        parts = (_part(node, key) for each in given.values() for node in ast.walk(each))
        return given.get(key) or next(filter(None, parts), None)

    @property
    def text(self) -> str:
        """The text among its arguments that the search chose, and did not merely make up."""
        keys = {key for each in self.arguments.values() for node in ast.walk(each) for key in _keys(node)}
        texts = [each for tree in self.arguments.values() for each in _texts(tree, keys)]
        made_up = made_up_in(*self.arguments.values())
        return max(
            (each for each in texts if each not in made_up), key=len, default=texts[0] if texts else "Hello"
        )

    @property
    def raising(self) -> ast.Call | None:
        """Its `pytest.raises`, if it has one."""
        managers = (each.items[0].context_expr for each in self.found.act if isinstance(each, ast.With))
        return next((each for each in managers if isinstance(each, ast.Call)), None)

    def wording(self, *elsewhere: str) -> str:
        """Words that its result is sure to hold, and that are in none of these other texts."""
        compared = [each.test for each in self.found.checks if isinstance(each, ast.Assert)]
        expected = [part for each in compared for part in _expected_in(each)]
        written = (
            [self.goal.branch.outcome.value or self.goal.branch.outcome.statement] if self.goal.branch else []
        )
        for trees in (expected, [rewritten(each, _kept) for each in written], self.result_texts):
            keys = {key for tree in trees for node in ast.walk(tree) for key in _keys(node)}
            texts = [text for tree in trees for text in _texts(tree, keys, numbers=trees is expected)]
            pieces = (each[:MAX_TEXT].strip() for text in texts for each in _TELLING.findall(text))
            if telling := [
                each for each in pieces if not any(each in other for other in ("Done.", *elsewhere))
            ]:
                return str(max(telling, key=len))
        return ""


def mocks_of(draft: Draft, *used: ast.expr | None) -> Draft:
    """The draft, with only the set-up that its mocks and these values need."""
    needed = names_in(*filter(None, used)) | {each.alias for each in draft.patches.values()}
    settings = {place: each for place, each in draft.settings.items() if place[0] in needed}
    needed |= names_in(*settings.values())
    setup: list[ast.stmt] = []
    for statement in reversed(draft.setup):
        if isinstance(statement, ast.Assign) and last_name(statement.targets[0]) in needed:
            setup.insert(0, statement)
            needed |= names_in(statement)
    return replace(draft, setup=tuple(setup), settings=settings)


class _Reaching(Search):
    """It is the agent's run that has to earn the credit."""

    def _is_credited(self, found: Found) -> bool:
        return True


def steering_to(simulator: Simulator, goal: Goal, seeds: Iterable[Draft]) -> Steering | None:
    """None unless a draft is seen to reach the goal. It need not know what to assert."""
    found = _Reaching(simulator, goal).run([seeds])
    if found is None:
        return None
    with tried(simulator, goal, found.draft) as trial:
        if not trial.is_entered or trial.obstacle:
            return None
        is_passed_on = goal.entry.unit.kind is UnitKind.TOOL and type(trial.result) is Mock
        if place := is_passed_on and trial.path_to(trial.result):
            # The tool returns what a mock gives it, and a model can only be told text.
            text = literal(f"Result of {goal.entry.unit.subject.replace('_', ' ')}")
            return Steering(goal, Found(found.draft.with_setting(*place, (), text) or found.draft), [text])
        return Steering(goal, found, () if found.act else tuple(map(literal, texts_held_by(trial.result))))


def ways_through(entry: UnitEntry, steer: Callable[[Branch | None], Steering | None]) -> list[Steering]:
    """To a tool's last successes. The fewer values are made up for its mocks, the likelier one is to work."""
    successes: Sequence[Branch | None] = [each for each in reversed(entry.branches) if not is_trouble(each)]
    found = filter(None, map(steer, successes[:MAX_WAYS] or [None]))
    return sorted(found, key=lambda each: len(each.found.draft.settings))


def chosen_parameters(definition: Definition) -> list[str]:
    """Those that the model gives a value."""
    spelled = {each.arg: ast.unparse(each) for each in definition.parameters}
    return [name for name, text in spelled.items() if name != "self" and not _INJECTED.search(text)]


def example_arguments(simulator: Simulator, definition: Definition, path: str) -> dict[str, ast.expr]:
    with simulator.machine() as vm:
        arguments = Examples(simulator, vm, path).arguments(definition, validated=True)
    return {name: each for name, each in arguments.items() if name in chosen_parameters(definition)}


def as_data(node: ast.expr | Mapping[str, ast.expr]) -> Data | None:
    """None if a model could not give it."""
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return Data(value)
        case ast.List(items) | ast.Tuple(items):
            parts = [as_data(each) for each in items]
            return Data([each.value for each in parts if each]) if all(parts) else None
        case ast.Dict(keys) if len(as_mapping(node)) == len(keys):
            return as_data(as_mapping(node))
        case ast.Call(ast.Name(), [], keywords) if not is_mock(node):
            return as_data({each.arg or "": each.value for each in keywords})
        case Mapping():
            values = as_data(ast.List(list(node.values())))
            return values and Data(dict(zip(node, values.value, strict=True)))
    return None


def as_mapping(node: ast.expr | None) -> dict[str, ast.expr]:
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _kept(node: ast.AST) -> ast.AST | None:
    """Most calls give something other than their arguments, such as a key or a pattern."""
    if not isinstance(node, ast.Call) or _KEEPS_TEXT.match(last_name(node)):
        return None
    return rewritten(node.func, _kept)


def _part(node: ast.AST, key: str) -> ast.expr | None:
    if isinstance(node, ast.Dict):
        return as_mapping(node).get(key)
    return next((each.value for each in getattr(node, "keywords", ()) if each.arg == key), None)


def _keys(node: ast.AST) -> list[ast.expr | None]:
    return (
        node.keys if isinstance(node, ast.Dict) else [node.slice] if isinstance(node, ast.Subscript) else []
    )


def _texts(tree: ast.AST, keys: set[ast.expr | None], numbers: bool = False) -> Iterator[str]:
    kinds = (str, int, float) if numbers else (str,)
    roles = {each.value for each in ast.walk(tree) if isinstance(each, ast.keyword) and each.arg in _LABELS}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node not in keys | roles and type(node.value) in kinds:
            yield str(node.value)


def _expected_in(test: ast.expr) -> list[ast.expr]:
    match test:
        case ast.Compare(part, [ast.In()]) | ast.Compare(_, [ast.Eq()], [part]):
            return [part]
    return []
