"""Reads once a costly start that many evals share, such as their autouse fixtures, and replays it for each.

Like a module's top level, a prelude is read from a clean state, and so is a pure function of the files.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from copy import copy
from typing import Final, Generic, TypeVar

from evalgap.interpreter.heap import ROOT, changes, made_between
from evalgap.interpreter.limits import STEP_LIMIT, OutOfSteps
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Module

T = TypeVar("T")

WORTH_SHARING: Final = 1_000
"""Steps. A shorter start is read as part of each eval."""


class Prelude(Generic[T]):
    def __init__(self, vm: Machine, action: Callable[[Machine], T | None], thorough: bool) -> None:
        """`action` gives None if what it did holds for one eval alone."""
        self.result: T | None = None
        with vm.heap.set_aside(), vm.modules.run(vm.focus, vm.lenient) as own:
            own.thorough = thorough
            try:
                ends = own.attempt(lambda: action(own))
            except (OutOfSteps, RecursionError):
                ends = []
            written, made = changes(ROOT, vm.heap.now), made_between(ROOT, vm.heap.now)
        if ends and own.steps >= WORTH_SHARING and not (own.visits or own.runs):
            self.result = ends[0][1]
        for thing in made:
            thing.vars.update(written.pop(thing))
        self._written, self.dependencies, self.steps = written, own.dependencies, own.steps
        self._end, self._machine, self._notes = copy(own), own, own.set_notes_aside()

    def holds(self, path: str) -> bool:
        return path in self._end.loaded

    def fits(self, vm: Machine, module: Module) -> bool:
        """Whether an eval, and loading its module, have changed nothing that the prelude might have read."""
        changers = (each.file.path for each in (module, *module.needs.values()) if each.effects)
        is_changed = any(thing.owner for thing in changes(ROOT, vm.heap.now))
        return not is_changed and all(map(self.holds, changers))

    def replay(self, vm: Machine) -> None:
        """Its steps do not count against the eval's."""
        end = self._end
        for path in end.loaded:
            vm.modules.load(vm, path)
        counterparts: dict[Value, Value] = {end.log: vm.log, end.patched: vm.patched}
        for thing, values in self._written.items():
            for key, value in values.items():
                vm.heap.write(counterparts.get(thing, thing), key, value)
        vm.set_notes_aside({key: copy(noted) for key, noted in self._notes.items()})
        vm.facts += end.facts
        vm.doubts += end.doubts
        vm.lasting_doubts = len(vm.doubts)
        vm.dead_ends += end.dead_ends
        # A coroutine or context manager that it made holds its machine, and has to act on this one.
        self._machine.__dict__ = vm.__dict__


def prelude_for(vm: Machine, key: Hashable, action: Callable[[Machine], T | None]) -> Prelude[T] | None:
    """The one that may stand for an action, if there is one. `key` is all that the action depends on."""
    if vm.on_call or vm.visits or vm.expecting:
        return None
    prelude: Prelude[T] | None = vm.focus.preludes.get((key, vm.lenient))
    if prelude is None:
        if (prelude := Prelude(vm, action, thorough=True)).steps > STEP_LIMIT:
            costly, prelude = prelude, Prelude(vm, action, thorough=False)
            prelude.dependencies |= costly.dependencies
        vm.focus.preludes[key, vm.lenient] = prelude
    vm.dependencies |= prelude.dependencies
    return prelude if prelude.result is not None else None
