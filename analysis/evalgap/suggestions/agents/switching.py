"""Turns off those of an agent's settings that would get in the way of a draft, or do harm in it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence

from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Definition
from evalgap.interpreter.values import Value, functions_in
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.holdings import Held
from evalgap.suggestions.agents.obtaining import global_name
from evalgap.suggestions.agents.rehearsal import Rehearsal
from evalgap.suggestions.nodes import dotted

Switched = dict[str, tuple[ast.expr, dict[str, ast.expr]]]
"""By the place that builds an agent: its name in the test, and the new values of its settings."""


class Switching:
    """A script's run keeps only what is under test. A live one keeps all that is harmless."""

    def __init__(
        self, rehearsal: Rehearsal, file: EvalFile, harness: Harness, tested: Definition | None, is_live: bool
    ) -> None:
        self._rehearsal = rehearsal
        self._file = file
        self._harness = harness
        self._tested = tested
        self._is_live = is_live

    def turn_off(self, held: Sequence[Held], first: ast.expr, but: Collection[str], done: Switched) -> bool:
        """Adds to what is `done`, and tells whether there was anything to add."""
        rehearsal, is_changed = self._rehearsal, False
        for agent in dict.fromkeys([rehearsal.subject, *(each.agent for each in held if each.agent)]):
            holder = holder_of(agent)
            assert holder
            name = global_name(rehearsal.examples, rehearsal.rewound(), holder.span.path, agent)
            name = first if agent is rehearsal.subject else name
            for setting in self._harness.switches:
                own = [each for each in held if each.agent is agent and each.keys[0] == setting]
                is_open = setting not in but and setting not in done.get(holder.origin, (name, {}))[1]
                if name and is_open and (new := self._new_value(name, agent, setting, own)):
                    done.setdefault(holder.origin, (name, {}))[1][setting] = new
                    is_changed = True
        return is_changed

    def _new_value(self, name: ast.expr, agent: Value, setting: str, held: list[Held]) -> ast.expr | None:
        others = [each for each in held if each.definition is None or each.definition is not self._tested]
        value = self._rehearsal.rewound().plain(agent.vars.get(setting))
        if not self._is_in_the_way(setting, value, others):
            return None
        if others == held:
            return self._file.value(self._harness.switches[setting])
        assert self._tested
        key, vm = self._tested.key, self._rehearsal.rewound()
        items = (each for each in each_of(vm, value) if key in functions_in([each], 3))
        # Picked from the setting, so that it is gone on the day that the wiring is.
        one = global_name(self._rehearsal.examples, vm, key.path, next(items, key))
        return one and self._file.value(
            "[each for each in ALL if each is ONE]", ALL=dotted(name, setting), ONE=one
        )

    def _is_in_the_way(self, setting: str, value: Value, others: list[Held]) -> bool:
        functions = [(each.value, each.definition) for each in others if each.definition]
        is_foreign = len(functions) < len(others)
        if setting in self._harness.data:
            # An instruction may name a part of the state that no earlier step has set.
            return not (self._is_live or value is None or (type(value) is str and "{" not in value))
        if setting == "tools":
            is_needed = self._is_live or any(each is not self._tested for _, each in functions)
            return is_foreign and not is_needed
        if self._is_live:
            return is_foreign or any(any(self._rehearsal.effects_of(*each)) for each in functions)
        return bool(others)
