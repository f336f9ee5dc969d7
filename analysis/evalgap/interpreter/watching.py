"""Records a call of a unit: makes an exit of each way out, and marks each result with its exit."""

from __future__ import annotations

from typing import Final, Self

from evalgap.interpreter.heap import Version
from evalgap.interpreter.machine import Jump, Machine
from evalgap.interpreter.values import MISSING, Cases, Guard, Value, hints_of, options, tagged
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import FELL_THROUGH, PROPAGATED, SPECULATING, Exit, Visit

Ends = list[tuple[Version, Value]]
RECENT_VISITS: Final = 24
"""How far back an exit remembers the way to it. Those visits remember the rest."""


class Unwatched:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def exits(self, ends: Ends, returns: list[Jump]) -> Ends:
        """Every way for the call to return."""
        return [(jump.version, jump.value) for jump in returns] + ends


UNWATCHED: Final = Unwatched()


class Watch(Unwatched):
    def __init__(self, vm: Machine, scope: Scope, start: int) -> None:
        assert scope.definition
        self.vm = vm
        self.scope = scope
        self.start = start
        self.visit = scope.visit = Visit(scope.definition, vm.heap.author)
        arguments = [value for name, value in scope.vars.items() if name != "self"]
        self.visit.given_text = hints_of(arguments, 2)

    def __enter__(self) -> Self:
        vm = self.vm
        vm.visits.append(self.visit)
        self.was_speculating = vm.log.vars.get(SPECULATING, False)
        if self.was_speculating:
            vm.heap.write(vm.log, SPECULATING, False)
        vm.heap.author = self.visit
        return self

    def __exit__(self, *_: object) -> None:
        self.vm.heap.author = self.visit.outer

    def exits(self, ends: Ends, returns: list[Jump]) -> Ends:
        sites = self.visit.definition.sites
        for jump in self.vm.jumps[self.start :]:
            own = jump.scope is self.scope and jump.statement is not None
            site = sites[jump.statement] if own and jump.statement else PROPAGATED
            jump.version, jump.value = self._leave(jump.version, site, jump.value, None)
        found: Ends = []
        ways = [(jump.version, sites[jump.statement], jump.value) for jump in returns if jump.statement]
        for version, site, value in ways + [(version, FELL_THROUGH, value) for version, value in ends]:
            self.vm.heap.restore(version)
            routes: dict[str | None, list[tuple[Guard, Value]]] = {}
            for guard, option in self.vm.live(value):
                routes.setdefault(self.vm.focus.label_of(self.visit.definition, option), []).append(
                    (guard, option)
                )
            for label, cases in routes.items():
                found.append(self._leave(version, site, Cases(tuple(cases)), label))
        return found

    def _leave(self, version: Version, site: int, value: Value, label: str | None) -> tuple[Version, Value]:
        vm, visit = self.vm, self.visit
        vm.heap.restore(version)
        log = vm.log.vars
        passed = {each: log.get((visit, each), MISSING) for each in visit.waypoints}
        exit = Exit(
            visit,
            site,
            options(value)[0][1],
            label,
            speculative=log.get(SPECULATING, False),
            via={each: certain for each, certain in passed.items() if certain is not MISSING},
            mocks={mock: log[visit, mock] for mock in visit.mocks if (visit, mock) in log},
            given={each: log[each] for each in vm.visits[-RECENT_VISITS:] if each in log},
        )
        visit.exits.append(exit)
        guard = frozenset([exit])
        vm.heap.write(vm.log, visit, guard)
        if self.was_speculating:
            vm.speculate()
        return vm.heap.now, tagged(value, guard)
