"""Walks a graph of steps as a run would, whatever the framework, and ties each step to the route to it."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Final

from evalgap.frameworks.kit.facts import Holder
from evalgap.frameworks.kit.graphs import label_of
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Definition, kept_with_definition
from evalgap.interpreter import logic
from evalgap.interpreter.escapes import runnable_with
from evalgap.interpreter.execution import containers
from evalgap.interpreter.heap import Version, changes, common_ancestor
from evalgap.interpreter.limits import STEP_LIMIT, TOO_MUCH_WORK, OutOfSteps
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import (
    MISSING,
    NOTHING,
    UNKNOWN,
    Cases,
    Guard,
    Many,
    Map,
    Seq,
    Value,
    alternatives,
    contents_of,
    join,
    present,
    tagged,
)
from evalgap.interpreter.visits import Exit, Visit

START: Final = "__start__"
END: Final = "__end__"
MAX_CERTAIN_ROUNDS: Final = 60
MAX_ROUNDS: Final = 5 * MAX_CERTAIN_ROUNDS
MAX_UNCERTAIN_LAPS: Final = 3
MAX_OPTIONAL_TARGETS: Final = 3
MAX_ORDERED_PATHS: Final = 12
MAX_TRACED_CASES: Final = 4
FEW_MERGES: Final = 20
MANY_MERGES: Final = 600
_ARRIVED: Final = "\1arrived "

Frontier = tuple[str, ...]
"""The steps that come next. Where that is uncertain, a step gives a choice of these."""
Plan = Callable[[Frontier], tuple[Frontier, Frontier]]
"""Splits a frontier into the steps to run now and those that wait. With none to run, the path ends."""
Paths = list[tuple[Version, Value]]


@dataclass(frozen=True, slots=True)
class Passage:
    """A walk's move from one step to the next."""

    graph: Holder | None
    source: str
    target: str
    visits: tuple[Visit, ...]
    """The target's first, if it made one."""
    route: Guard
    is_only_way: bool
    """Whether no path came to the target from another step at that point."""


PASSAGES: Final = Note(list[Passage])
"""Each move from one step to another that a walk may have made."""


class Walk:
    """One run of a graph, in rounds. Paths that arrive at the same steps are joined."""

    def __init__(
        self, vm: Machine, graph: Value, successors: Mapping[str, Collection[str]], mail: Map | None = None
    ) -> None:
        """`successors` are the steps that may follow each. `mail` is what an earlier run left undelivered."""
        self.vm = vm
        self.cause: Guard = NOTHING
        """The exits without which the step under way would not have run."""
        self.is_certain = True
        """Whether every path of the walk goes through the step under way."""
        self._graph = graph
        self._successors = successors
        self._ways_in = Counter(target for targets in successors.values() for target in set(targets))
        self._mail = mail or vm.new_dict({})
        self._arrivals = vm.new_dict({})
        self._letters: dict[str, tuple[str, Sequence[Value]]] = {}
        self._waiting: dict[Frontier, Paths] = {}
        self._finished: Paths = []
        self._reach: dict[Frontier, frozenset[str]] = {}

    def to(self, step: str, *messages: Value) -> str:
        """Stands in a frontier for a step that is to run once for each of these messages."""
        address = f"{step}\0{len(self._letters)}"
        self._letters[address] = step, messages
        return address

    def caused(self, value: Value) -> Value:
        """What the step under way gives, marked as depending on the certain routes that led to it."""
        return tagged(value, frozenset(exit for exit in self.cause if len(exit.visit.exits) == 1))

    def held_at(self, frontier: Frontier) -> Value:
        """The steps before which the walk stops, marked as depending on the routes that led to them."""
        arrivals = (present(self._arrivals.vars.get(step, MISSING)) for step in frontier)
        ways = [[guard for guard, _ in self.vm.live(each)] for each in arrivals if each is not MISSING]
        return tagged(frontier, NOTHING.union(*(frozenset.intersection(*each) for each in ways if each)))

    def run(
        self, first: Value, run_step: Callable[[str, Value], Value], plan: Plan = lambda steps: (steps, ())
    ) -> None:
        """`run_step` is given a step and its message, or `MISSING`, and returns the next frontier."""
        vm, waiting = self.vm, self._waiting
        laps: dict[Frontier, Paths] = defaultdict(list)
        widened: set[Frontier] = set()
        merges = vm.merges
        self._send_on((), self._leaving(START, first))
        # A survey walks a graph only for what its steps declare.
        for round in range(MAX_ROUNDS if vm.is_eval else MAX_CERTAIN_ROUNDS):
            if not waiting:
                break
            frontier = min(waiting, key=lambda each: (self._behind(each), len(laps[each])))
            paths = waiting.pop(frontier)
            if frontier in widened:
                if not (waiting or self._finished):
                    self._finished += paths
                continue
            self.is_certain = not (waiting or self._finished) and round < MAX_CERTAIN_ROUNDS
            is_costly = vm.steps > STEP_LIMIT // 2 or (
                not self.is_certain and vm.merges - merges > MANY_MERGES
            )
            allowed = 1 if is_costly else MAX_ROUNDS if self.is_certain else MAX_UNCERTAIN_LAPS
            vm.meet(paths)
            if len(laps[frontier]) >= allowed:
                widened.add(frontier)
                self._widen(laps[frontier][-1])
            laps[frontier].append((vm.heap.now, None))
            vm.attempt(partial(self._round, frontier, run_step, plan))
        if waiting:
            vm.doubt(TOO_MUCH_WORK, functions=runnable_with([self._graph], vm.focus.watched), is_limit=True)
        vm.meet(self._finished + [path for paths in waiting.values() for path in paths])

    def _widen(self, last_lap: tuple[Version, Value]) -> None:
        """Forgets whatever changes from lap to lap, so that one more lap stands for all the rest."""
        vm, log = self.vm, dict(self.vm.log.vars)
        base = common_ancestor(vm.heap.now, last_lap[0])
        vm.meet([(vm.heap.now, None), last_lap])
        for thing, written in changes(base, vm.heap.now).items():
            for key, value in written.items():
                if (more := _growing_on(vm, present(value))) is not MISSING:
                    either = join([present(value), more])
                    vm.heap.write(thing, key, Many(either) if type(value) is Many else either)
        for key, value in log.items():
            if vm.log.vars.get(key) is not value:
                vm.heap.write(vm.log, key, value)

    def _behind(self, frontier: Frontier) -> int:
        """How many other paths may yet arrive here. Waiting for them runs a step once for them all."""
        if len(self._waiting) > MAX_ORDERED_PATHS:
            return 0
        return sum(
            self._leads(other, frontier) and not self._leads(frontier, other)
            for other in self._waiting
            if other != frontier
        )

    def _leads(self, start: Frontier, goal: Frontier) -> bool:
        if start not in self._reach:
            reached = list(start)
            for step in reached:
                reached += [each for each in self._successors.get(step, ()) if each not in reached]
            self._reach[start] = frozenset(reached)
        return self._reach[start].issuperset(goal)

    def _round(self, frontier: Frontier, run_step: Callable[[str, Value], Value], plan: Plan) -> None:
        vm = self.vm
        now, later = plan(frontier)
        if not now:
            self._finished.append((vm.heap.now, None))
            return
        taken = [(step, self._take(self._mail, step), self._take(self._arrivals, step)) for step in now]
        onward: Value = ()
        for step, messages, arrival in taken:
            ways = [] if arrival is MISSING else vm.live(arrival)
            cause = frozenset.intersection(*(guard for guard, _ in ways)) if ways else NOTHING
            self.cause = frozenset(exit for exit in cause if not _only_differs(exit, cause))
            for message in [MISSING] if messages is MISSING else containers.items_of(vm, messages):
                action = partial(self._step, step, present(message), ways, run_step)
                onward = then(vm, onward, vm.fork([action, tuple]) if type(message) is Many else action())
        self._send_on(later, onward)

    def _take(self, box: Map, step: str) -> Value:
        if (entry := box.vars.get(step, MISSING)) is not MISSING:
            self.vm.heap.write(box, step, MISSING)
        return present(entry)

    def _step(
        self,
        step: str,
        message: Value,
        ways: Sequence[tuple[Guard, Value]],
        run_step: Callable[[str, Value], Value],
    ) -> Value:
        vm = self.vm
        before, spent, merges = len(vm.visits), vm.side_call_steps, vm.merges
        try:
            return self._leaving(step, run_step(step, message))
        finally:
            if vm.merges - merges <= FEW_MERGES and vm.steps < STEP_LIMIT // 4:
                # While a run is followed closely, each step's helpers are worth as much as the first's.
                vm.side_call_steps = spent
            visits = vm.visits[before : before + 1]
            is_only_way = len({source for _, source in ways}) == 1
            for guard, source in ways:
                vm.note(PASSAGES).append(
                    Passage(holder_of(self._graph), source, step, tuple(visits), guard, is_only_way)
                )
                for exit in guard:
                    (exit.hinted_by if _only_differs(exit, guard) else exit.follows_from).extend(visits)

    def _leaving(self, source: str, onward: Value) -> Value:
        """Notes, for each step that may come next, where the walk comes from and by which exits."""
        ways: dict[str, list[tuple[Guard, Value]]] = defaultdict(list)
        for guard, targets in self.vm.live(onward):
            for target in targets if type(targets) is tuple else ():
                step = target.partition("\0")[0]
                ways[step].append((guard | self.cause if self._ways_in[step] == 1 else guard, source))
        for step, cases in ways.items():
            earlier = present(self._arrivals.vars.get(step, MISSING))
            others = () if earlier is MISSING else self.vm.live(earlier)
            self.vm.heap.write(self._arrivals, step, Cases(tuple(dict.fromkeys((*others, *cases)))))
        return onward

    def _send_on(self, later: Frontier, onward: Value) -> None:
        vm, start = self.vm, self.vm.heap.now
        for guard, targets in vm.live(onward):
            vm.heap.restore(start)
            vm.assume([guard])
            if type(targets) is not tuple:
                raise OutOfSteps
            frontier = tuple(dict.fromkeys((*later, *map(self._deliver, targets))))
            for step, _ in self._arrivals.entries():
                if step not in frontier:
                    self._take(self._arrivals, step)
            paths = self._waiting.setdefault(frontier, []) if frontier else self._finished
            paths.append((vm.heap.now, None))

    def _deliver(self, address: str) -> str:
        step, messages = self._letters.get(address, (address, ()))
        if messages:
            earlier = self._take(self._mail, step)
            kept = () if earlier is MISSING else containers.items_of(self.vm, earlier)
            self.vm.heap.write(self._mail, step, (*kept, *messages))
        return step


def _only_differs(exit: Exit, route: Guard) -> bool:
    """Whether a route shows no more of a step's fixed result than that the router looks for another."""
    result = getattr(exit.visit.definition.statements[exit.site], "value", None) if exit.site >= 0 else None
    if exit.label or type(result) is not ast.Dict:
        return False
    picks = [each for each in route if each.label]
    named = NOTHING.union(*(_constants_of(each.visit.definition) for each in picks))
    entries = zip(result.keys, result.values, strict=True)
    read = [getattr(value, "value", None) for key, value in entries if getattr(key, "value", ...) in named]
    named |= {each.label for each in picks}
    return bool(read) and all(type(each) in (str, int, float) and each and each not in named for each in read)


@kept_with_definition
def _constants_of(router: Definition) -> frozenset[Value]:
    """Those that it spells, if it compares something with one."""
    nodes = list(ast.walk(router.node))
    compared = (each.comparators[0] for each in nodes if type(each) is ast.Compare)
    constants = (each.value for each in nodes if type(each) is ast.Constant)
    return frozenset(constants) if ast.Constant in map(type, compared) else NOTHING


def _growing_on(vm: Machine, value: Value) -> Value:
    """What a count, a text or a list may yet become, if it is one of several that grow from lap to lap."""
    options = alternatives(value)
    lists = [each for each in options if type(each) is Seq]
    if len({len(each.items) for each in lists}) > 1:
        return vm.new_list(Many(present(item)) for each in lists for item in each.items)
    numbers = {each for each in options if type(each) in (int, float)}
    texts = {each for each in options if type(each) is str and each}
    is_growing = len(numbers) > 1 or any(short in long for short, long in permutations(texts, 2))
    return UNKNOWN if is_growing else MISSING


def then(vm: Machine, onward: Value, more: Value) -> Value:
    """Both sets of next steps, either of which may be a choice."""
    return vm.lift(
        lambda some, others: some + others if type(some) is type(others) is tuple else UNKNOWN, onward, more
    )


def arrival(source: str, target: str) -> str:
    """Stands in a frontier for one of the steps that a target waits for."""
    return f"{_ARRIVED}{source} {target}"


def joined(frontier: Frontier, joins: Iterable[tuple[Sequence[str], str]]) -> tuple[Frontier, Frontier]:
    """A plan: each target runs once all its sources have arrived."""
    for sources, target in joins:
        if (needed := {arrival(source, target) for source in sources}) <= set(frontier):
            frontier = (*(each for each in frontier if each not in (*needed, target)), target)
    waiting = tuple(each for each in frontier if each.startswith(_ARRIVED))
    return tuple(each for each in frontier if each not in waiting), waiting


def either(yes: Frontier, no: Frontier, verdict: Value) -> Value:
    return (yes if verdict else no) if type(verdict) is bool else join([yes, no])


def only_if(vm: Machine, condition: Value, steps: Frontier) -> Value:
    return vm.lift(partial(either, steps, ()), logic.as_bool(vm, condition))


def for_each(vm: Machine, items: Sequence[Value], steps: Callable[[Value], Value]) -> Value:
    """The next steps that some items give together. One that may not be there may give none."""
    onward: Value = ()
    optional: Value = ()
    are_few = sum(type(item) is Many for item in items) <= MAX_OPTIONAL_TARGETS
    for item in items:
        more = steps(item)
        if type(item) is not Many:
            onward = then(vm, onward, more)
        else:
            optional = then(vm, optional, join([more, ()])) if are_few else join([optional, more])
    return then(vm, onward, optional)


def steps_for(vm: Machine, picked: Value, targets: Callable[[str | None], Sequence[Frontier]]) -> Value:
    """The next steps for what a router returned. `targets` gives those possible for a label, or any."""

    def resolve(value: Value) -> Value:
        if type(value) in (Seq, tuple):
            return for_each(vm, contents_of(value), lambda item: steps_for(vm, present(item), targets))
        return join(targets(label_of(value, True)))

    return vm.each(picked, resolve)


def handed_on(vm: Machine, value: Value) -> Value:
    """A value as the next step gets it. It keeps the marks of the exits that gave it, while they are few."""
    if type(value) is Many:
        return Many(handed_on(vm, value.value))
    return vm.plain(value) if len(vm.live(value)) > MAX_TRACED_CASES else value
