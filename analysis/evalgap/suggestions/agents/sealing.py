"""Finishes an agent-level draft: turns off or mocks all that it would do for real, and writes it out.

A draft in which anything is left that is not known to be harmless is skipped, with the reason.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final, NamedTuple

from evalgap.behaviors.units import UnitEntry
from evalgap.evals.trace import Trace
from evalgap.frameworks.kit.testing import Harness
from evalgap.index.source import Definition, last_name, names_in
from evalgap.interpreter.values.entities import Class, Instance
from evalgap.suggestions.agents.eval_file import Added, EvalFile
from evalgap.suggestions.agents.holdings import Held, Holdings, Scene
from evalgap.suggestions.agents.obtaining import Obtained, is_built_as
from evalgap.suggestions.agents.offline import offline_fixture
from evalgap.suggestions.agents.rehearsal import Rehearsal, rehearsed
from evalgap.suggestions.agents.switching import Switched, Switching
from evalgap.suggestions.available import Suggestion
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.nodes import (
    assignment,
    call,
    dotted,
    is_mock,
    mock,
    ref,
    rewritten,
    skip_mark,
    unused,
)
from evalgap.suggestions.simulation.simulator import Simulator
from evalgap.suggestions.validation.pure_calls import is_harmless
from evalgap.suggestions.validation.side_effects import Effect

MAX_ROUNDS: Final = 12
"""Of following a draft and mocking what that shows."""
_LEFT_OUT: Final = ast.Constant(None)


class Plan(NamedTuple):
    """An agent-level test, before it is made safe."""

    name: str
    script: str
    parts: dict[str, ast.expr]
    scene: Scene = Scene()
    steering: Draft | None = None
    """A unit's draft, whose mocks lead its code the wanted way."""
    under_test: Definition | None = None
    """The guardrail or tool that must stay on."""
    stays_on: Collection[str] = ()
    """Settings that must."""
    is_credited: Callable[[Trace], bool] = lambda _: True
    watched: Sequence[UnitEntry] = ()
    is_live: bool = False
    decorators: Sequence[ast.expr] = ()
    parameters: Sequence[str] = ()
    helpers: str = ""
    todo: str = ""
    """What could not be worked out, if anything."""


@dataclass(slots=True)
class _Measures:
    """What has been done so far to make a plan safe."""

    draft: Draft
    parts: dict[str, ast.expr]
    spellings: Mapping[str, str]
    switched: Switched = field(default_factory=dict)
    is_async: bool = False
    offline: str = offline_fixture(())


class Sealing:
    def __init__(self, simulator: Simulator, file: EvalFile, harness: Harness, obtained: Obtained) -> None:
        self._simulator = simulator
        self._file = file
        self._harness = harness
        self._obtained = obtained

    def suggestion(self, title: str, plans: Iterable[Sequence[Plan]]) -> Suggestion | None:
        """A test for each group of plans, from the first of them that can be completed."""
        file, snippets, is_complete = self._file, list[str](), True
        first = ""
        for group in plans if file.is_writable else ():
            if file.defines(group[0].name):
                continue
            tried: list[tuple[Plan, _Measures, str]] = []
            for plan in group:
                if not tried or tried[-1][2]:
                    tried.append((plan, *self._sealed(plan)))
            plan, measures, todo = tried[0] if tried[-1][2] else tried[-1]
            if (added := self._written(plan, measures, todo)) is None:
                return None
            file.text, is_complete, first = added.text, is_complete and not todo, first or plan.name
            snippets.append(added.snippet)
        if not snippets:
            return None
        snippet = "\n\n".join(snippets)
        return Suggestion(title, file.path, file.text, file.is_new, snippet, file.line_of(first), is_complete)

    def places(self) -> dict[Definition | None, tuple[str, ...]] | None:
        """By function, the setting and attributes that hold it. None if a test cannot get the agent."""
        plan = Plan("test_", "AGENT", {})
        if (added := self._written(plan, self._first_measures(plan), "")) is None:
            return None
        with rehearsed(self._simulator, self._file, added, plan.name) as rehearsal:
            if rehearsal.setup_effect or not isinstance(rehearsal.subject, Instance):
                return None
            held = Holdings(rehearsal.rewound(), self._harness, Scene()).of(rehearsal.subject)
        return {each.definition: each.keys for each in reversed(held)}

    def _first_measures(self, plan: Plan) -> _Measures:
        """Each object that the test builds for the run gets a name, by which it can be looked into."""
        draft = plan.steering or Draft(Destination(self._file.path), CallForm(ast.Name("")), {})
        built = {ast.dump(each) for each in self._obtained.setup}
        own = [each for each in draft.setup if ast.dump(each) not in built]
        setup, parts = [*self._obtained.setup, *own], dict(plan.parts)
        for part in ("CONTEXT", "STATE", *map(str.upper, self._harness.supplied)):
            made = (each for each in ast.walk(parts.get(part, ast.Name(""))) if isinstance(each, ast.Call))
            if not all(map(is_mock, made)):
                name = unused(part.lower(), names_in(self._obtained.name, *setup))
                setup.append(assignment(name, parts[part]))
                parts[part] = ast.Name(name)
        return _Measures(
            replace(draft, setup=tuple(setup), is_borrowed=True), parts, self._harness.spellings(None)
        )

    def _sealed(self, plan: Plan) -> tuple[_Measures, str]:
        """With what is left to do."""
        measures, last, mismatch = self._first_measures(plan), "", ""
        for _ in range(MAX_ROUNDS):
            if (added := self._written(plan, measures, "")) is None:
                break
            if added.text == last:
                if plan.todo or mismatch:
                    return measures, plan.todo or f"give {mismatch} a real value"
                trace = self._simulator.trace_in(plan.watched, self._file.path, added.text, plan.name)
                return measures, "" if plan.is_credited(trace) else "check that the run goes this way"
            with rehearsed(self._simulator, self._file, added, plan.name) as rehearsal:
                if todo := self._improve(plan, measures, rehearsal):
                    return measures, todo
                mismatch = rehearsal.mismatch or (rehearsal.mocked_message if plan.scene.step else "")
            last = added.text
        return measures, "mock what the agent's own code calls"

    def _improve(self, plan: Plan, measures: _Measures, rehearsal: Rehearsal) -> str:
        """Takes the next steps, or says what the user has to do."""
        effect = rehearsal.setup_effect
        measures.offline = offline_fixture(rehearsal.sources)
        if effect:
            return f"mock {effect}"
        if changed := self._file.changed_helper:
            return f"check that {changed}, which was edited, lets nothing out"
        subject, agent = rehearsal.subject, self._obtained.agent
        if agent and not (isinstance(subject, Instance) and is_built_as(subject, agent)):
            return "build the agent"
        if agent and not self._harness.fits(subject):
            return "run this kind of agent"
        if plan.is_live and self._obtained.needs_model:
            return "give the agent its model"
        measures.spellings = self._harness.spellings(subject)
        variables = [
            last_name(each.targets[0]) for each in measures.draft.setup if isinstance(each, ast.Assign)
        ]
        given = rehearsal.values_of(each for each in variables if each not in names_in(self._obtained.name))
        holdings = Holdings(rehearsal.vm, self._harness, plan.scene, ["model"] * plan.is_live)
        held = holdings.of(subject if agent else None, given)
        if not agent:
            held += rehearsal.entered(plan.under_test)
        switching = Switching(rehearsal, self._file, self._harness, plan.under_test, plan.is_live)
        if agent and switching.turn_off(held, self._obtained.name, plan.stays_on, measures.switched):
            return ""
        if foreign := next((each for each in held if each.definition is None), None):
            return f"mock the objects in {foreign.keys[0]}"
        definitions = [each.definition for each in held if each.definition]
        measures.is_async = any(each.is_coroutine for each in definitions)
        if any(self._harness.context in each.words for each in definitions):
            measures.parts.setdefault("CONTEXT", self._any_context(rehearsal, definitions))
        return _mock_effects(measures, rehearsal, held, partial(self._is_wanted, plan))

    def _any_context(self, rehearsal: Rehearsal, readers: list[Definition]) -> ast.expr:
        """A constructor of its own would not have been judged."""
        cls = getattr(rehearsal.subject, "vars", {}).get(self._harness.context_class)
        made = rehearsal.examples.instance(cls) if type(cls) is Class and "__init__" not in cls.vars else None
        return made or self._file.value(self._harness.any_context("\n".join(each.text for each in readers)))

    def _is_wanted(self, plan: Plan, effect: Effect) -> bool:
        """A graph's step may pause, and in a live eval may ask its model."""
        point, written = effect.point, getattr(effect.node, "func", effect.node)
        if not (plan.scene.step and plan.is_live):
            return bool(plan.scene.step) and last_name(written) == "interrupt"
        acting = [callee for callee, _ in point.calls if not is_harmless(point, callee, written)]
        return bool(acting) and all(map(self._harness.is_of_model, acting))

    def _written(self, plan: Plan, measures: _Measures, todo: str) -> Added | None:
        optional = dict.fromkeys(["CONTEXT", *map(str.upper, self._harness.supplied)], _LEFT_OUT)
        parts = {"AGENT": self._obtained.name, **optional, **measures.parts}
        parts |= {name: self._file.value(each, **parts) for name, each in measures.spellings.items()}
        script = self._file.script(plan.script, **parts)
        script = [rewritten(each, partial(self._adapted, measures)) for each in script]
        last = max(at for at, each in enumerate(script) if not isinstance(each, ast.Assert))
        patching = dotted(ref("unittest.mock", "patch"), "multiple")
        items = [ast.withitem(call(patching, name, **new)) for name, new in measures.switched.values()]
        draft = replace(
            measures.draft,
            setup=(*measures.draft.setup, *([ast.With(items, [], lineno=0)] if items else [])),
            fixtures=tuple(map(ast.arg, plan.parameters)),
            decorators=(*([skip_mark(f"TODO: {todo}")] if todo else []), *plan.decorators),
        )
        test = draft.function(plan.name, script[: last + 1], script[last + 1 :])
        offline = "" if plan.is_live else measures.offline
        return self._file.with_test(test, self._obtained.name, offline + plan.helpers)

    def _adapted(self, measures: _Measures, node: ast.AST) -> ast.AST | None:
        if not isinstance(node, ast.Call):
            return None
        keywords = [each for each in node.keywords if not self._is_left_out(each)]
        awaited = measures.is_async and self._harness.coroutines.get(last_name(node))
        if awaited and isinstance(node.func, ast.Attribute):
            coroutine = ast.Call(dotted(node.func.value, awaited), node.args, keywords)
            return call(dotted(ref("asyncio"), "run"), coroutine)
        return ast.Call(node.func, node.args, keywords) if keywords != node.keywords else None

    def _is_left_out(self, keyword: ast.keyword) -> bool:
        return (
            keyword.arg in (self._harness.context, *self._harness.supplied)
            and ast.unparse(keyword.value) == "None"
        )


def _replaced(draft: Draft) -> set[str]:
    return {target for target, each in draft.patches.items() if not each.is_update}


def _mock_effects(
    measures: _Measures, rehearsal: Rehearsal, held: Iterable[Held], is_wanted: Callable[[Effect], bool]
) -> str:
    """Mocks the first effect of each function, or says which one cannot be mocked."""
    known = _replaced(measures.draft)
    for each in held:
        assert each.definition
        effects = rehearsal.effects_of(each.value, each.definition)
        if effect := next((one for one in effects if not is_wanted(one)), None):
            fresh = (one for one in rehearsal.patches_for(effect) if one[0] not in known)
            target, is_async = next(fresh, ("", False))
            if not target:
                return f"mock {effect.name} in {each.definition.key.symbol}"
            if target not in _replaced(measures.draft):
                new = mock(True, return_value=mock()) if is_async else mock()
                measures.draft = measures.draft.with_patch(target, new)
    return ""
