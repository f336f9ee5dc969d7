"""The machine: the state of one run of the interpreter, and how its paths part, end and meet."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Generic, NoReturn, TypeVar

from evalgap.index.codebase import Codebase
from evalgap.index.source import Definition, Dependency, FunctionKey, ReadKind
from evalgap.interpreter.heap import Heap, Version
from evalgap.interpreter.library import Library
from evalgap.interpreter.limits import STEP_LIMIT, OutOfSteps
from evalgap.interpreter.values import (
    MAX_GUARDS,
    NOTHING,
    Cases,
    Guard,
    Map,
    Marker,
    Seq,
    Stateful,
    Value,
    derived,
    join,
    tagged,
)
from evalgap.interpreter.values.entities import Call, External, Function, Instance, LazyImport, Module, Scope
from evalgap.interpreter.visits import SPECULATING, AgentRun, Check, Log, UnfollowedCall, Visit

if TYPE_CHECKING:
    from evalgap.interpreter.execution.modules import Modules

T = TypeVar("T")

TEMPORARY_FILES: Final = Marker("temporary files")
"""The key in `Machine.patched` for what temporary folders hold, while that is known."""
ITEMS_PER_STEP: Final = 16
MERGE_STEPS: Final = 6
"""What joining paths counts for. It is slow, and a sign that little is known."""


class PathEnded(Exception):
    """The current path goes no further. If it goes elsewhere, a `Jump` records that."""


class JumpKind(Enum):
    RETURN = auto()
    RAISE = auto()
    BREAK = auto()
    CONTINUE = auto()
    SUSPEND = auto()
    """A fixture or a context manager has yielded, and is never resumed."""
    SKIP = auto()
    """The eval has skipped itself."""


@dataclass(slots=True, eq=False)
class Jump:
    """A path that left its block early, and waits to be picked up."""

    kind: JumpKind
    value: Value
    version: Version
    scope: Scope | None
    statement: ast.stmt | None
    cut_short: tuple[ast.AST | None, Seq] | None = None
    """The last call of a generator that it left, and what that had yielded."""


@dataclass(frozen=True, slots=True, eq=False)
class Note(Generic[T]):
    """A key under which models pass something on to each other within one case. See `Machine.note`."""

    empty: Callable[[], T]


@dataclass(slots=True)
class Focus:
    """What a run is about."""

    watched: frozenset[FunctionKey] = NOTHING
    leads_there: Callable[[Definition], bool] = lambda definition: False
    label_of: Callable[[Definition, Value], str | None] = lambda definition, value: None
    contributors: dict[str, list[str]] = field(default_factory=dict)
    """For each module, the others that register things with it when they load."""
    preludes: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """What its evals share. They hold values, so a focus must not outlast an edit."""
    _known: dict[FunctionKey, bool] = field(default_factory=dict)

    def matters(self, definition: Definition) -> bool:
        if (answer := self._known.get(key := definition.key)) is None:
            answer = self._known[key] = key in self.watched or self.leads_there(definition)
        return answer


class Machine:
    """One run: of an eval, of a module's top level, or of a factory."""

    def __init__(self, modules: Modules, focus: Focus | None = None, lenient: bool = False) -> None:
        self.modules = modules
        self.codebase: Codebase = modules.codebase
        self.library: Library = modules.library
        self.heap: Heap = modules.heap
        self.focus = focus or Focus(
            leads_there=lambda definition: modules.library.may_build(definition.node.name)
        )
        self.lenient = lenient
        """Trusts no condition in a watched function. For evals that the exact reading would fail."""
        self.unsatisfiable: set[ast.stmt | None] = set()
        """The assertions that a lenient reading found false for every way out of a watched function."""

        self.thorough = False
        """Follows the code between an eval and a unit as far as it follows a unit's own."""
        self.is_eval = focus is not None
        self.on_call: Callable[[Value, Call], None] | None = None
        """Told of every call, whether the code or a model makes it."""
        self.stand_ins: dict[ast.stmt, ast.stmt] = {}
        """Statements to run in the place of others, to see what a change to the code would do."""
        self.facts: list[object] = []
        self.dependencies: set[Dependency] = set()
        self.loaded: dict[str, Module] = {}
        self.followed: dict[LazyImport, Value] = {}
        self.patched = Stateful({})
        """Replaced library names, and other state that models keep in the heap."""
        self.restart(self.heap.now)

    def restart(self, version: Version) -> None:
        """Goes back to an earlier state with a clean record, as for the next case of an eval."""
        self.heap.restore(version)
        self.heap.author = None
        self.jumps: list[Jump] = []
        self.stack: list[Definition] = []
        self.scope: Scope | None = None
        self.statement: ast.stmt | None = None
        self.node: ast.stmt | ast.expr | None = None
        """The call under way in `scope`, or else its statement."""
        self.steps = 0
        self.merges = 0
        self.deadline = 2 * STEP_LIMIT
        self.side_call_limit: int | None = None
        """In a call that leads to nothing watched, the step at which to enter no more functions."""
        self.side_call_steps = 0
        self.abandoned: set[Definition] = set()
        self.risks = 0
        """Counts operations that might raise for reasons that cannot be seen."""

        self.log = Log({})
        self.visits: list[Visit] = []
        self.runs: list[AgentRun] = []
        self.doubts: list[UnfollowedCall] = []
        self.lasting_doubts = 0
        """How many of them came with a prelude, which no further reading changes."""
        self._notes: dict[Note[Any], Any] = {}
        self.observed: set[Visit] | None = None
        """During an assertion, the visits whose writes it has read."""
        self.check_limit = Check.STRONG
        """The most that an assertion counts for here. It is less where a handler may hide its failure."""
        self.expecting = 0
        """How many enclosing blocks of the eval are there to catch an exception."""
        self.closures: list[Function] | None = None
        """If wanted, every function that is defined."""
        self.dead_ends: list[ast.stmt] = []
        """Statements of code known to work that no path came out of."""

    @property
    def inside_unit(self) -> bool:
        """Whether a call of a watched function is under way."""
        return self.heap.author is not None

    def note(self, key: Note[T]) -> T:
        """What models have noted so far, to read or to add to. All paths of the case share it."""
        if key not in self._notes:
            self._notes[key] = key.empty()
        noted: T = self._notes[key]
        return noted

    def set_notes_aside(self, others: dict[Note[Any], Any] | None = None) -> dict[Note[Any], Any]:
        """Returns the notes so far, and goes on with none, or with those set aside earlier."""
        notes, self._notes = self._notes, others or {}
        return notes

    def new_list(self, items: Iterable[Value], kind: str = "list", is_frozen: bool = False) -> Seq:
        sequence = Seq(items, kind, is_frozen)
        self.charge(len(sequence.items))
        return self.heap.new(sequence)

    def new_dict(self, entries: dict[Any, Value]) -> Map:
        self.charge(len(entries))
        return self.heap.new(Map(entries))

    def new_instance(self, cls: Value, /, **attributes: Value) -> Instance:
        return self.heap.new(Instance(cls, attributes))

    def step(self) -> None:
        self.steps += 1
        if self.steps > self.deadline:
            raise OutOfSteps

    def charge(self, items: int) -> None:
        """Counts work on a large container, so that the limit on steps bounds time and memory too."""
        if items >= ITEMS_PER_STEP:
            self.steps += items // ITEMS_PER_STEP - 1
            self.step()

    def observe(self, thing: Stateful) -> None:
        if thing.author is not None and thing.author is not self.heap.author:
            thing.author.is_used = True
        if self.observed is not None and thing.author is not None:
            self.observed.add(thing.author)

    def forget_files(self) -> None:
        """For code that is not followed, and may change what the temporary folders hold."""
        if self.patched.vars.get(TEMPORARY_FILES) is not None:
            self.heap.write(self.patched, TEMPORARY_FILES, None)

    def matters(self, definition: Definition) -> bool:
        """Whether a function may lead to a unit. An edit of it may change the answer, also a no."""
        self.dependencies.add(definition.dependency)
        return self.focus.matters(definition)

    def doubt(self, reason: str, **what: Any) -> None:
        """Records a call that could not be followed, at the place under way."""
        if not (self.is_eval and self.scope and self.node):
            return
        path, line, around = self.scope.module.file.path, self.node.lineno, self.scope.definition
        if around and around.holds(line):
            self.dependencies.add(around.dependency)
            self.doubts.append(UnfollowedCall(around.key, line - around.node.lineno + 1, reason, **what))
        else:
            self.dependencies.add(Dependency(ReadKind.TEXT, path))
            self.doubts.append(UnfollowedCall(FunctionKey(path, ""), line, reason, **what))

    def jump(
        self, kind: JumpKind, value: Value, scope: Scope | None, statement: ast.stmt | None = None
    ) -> NoReturn:
        self.jumps.append(Jump(kind, value, self.heap.now, scope, statement))
        raise PathEnded

    def throw(self, exception: Value) -> NoReturn:
        self.jump(JumpKind.RAISE, exception, None)

    def error(self, name: str, *args: Value) -> Instance:
        """An exception of a library's. A name with no dot is a built-in one."""
        return self.new_instance(External(name if "." in name else f"builtins.{name}"), args=args)

    def take(self, start: int, kind: JumpKind, scope: Scope | None = None) -> list[Jump]:
        """Picks up the jumps of one kind made since there were `start` of them."""
        if len(self.jumps) == start:
            return []
        taken: list[Jump] = []
        left: list[Jump] = []
        for jump in self.jumps[start:]:
            (taken if jump.kind is kind and (scope is None or scope is jump.scope) else left).append(jump)
        self.jumps[start:] = left
        return taken

    def attempt(self, action: Callable[[], Value]) -> list[tuple[Version, Value]]:
        """The state and result after an action, or nothing if no path comes out of it."""
        try:
            value = action()
        except PathEnded:
            return []
        return [(self.heap.now, value)]

    def meet(self, ends: Sequence[tuple[Version, Value]]) -> Value:
        """Goes on from wherever these paths ended."""
        if not ends:
            raise PathEnded
        first, values, is_one_state = ends[0][0], [], True
        for version, value in ends:
            values.append(value)
            is_one_state = is_one_state and version is first
        if not is_one_state:
            self.heap.merge([version for version, _ in ends])
        elif self.heap.now is not first:
            self.heap.restore(first)
        if len(values) == 1:
            return value
        self.steps += MERGE_STEPS
        self.merges += 1
        return join(values)

    def fork(self, arms: Iterable[Callable[[], Value]]) -> Value:
        """Takes each arm from the current state."""
        heap, start, ends = self.heap, self.heap.now, []
        for arm in arms:
            if heap.now is not start:
                heap.restore(start)
            try:
                value = arm()
            except PathEnded:
                continue
            ends.append((heap.now, value))
        return self.meet(ends)

    def maybe(self, action: Callable[[], Value]) -> None:
        self.fork([action, lambda: None])

    def speculate(self) -> None:
        self.heap.write(self.log, SPECULATING, True)

    def pass_waypoint(self, scope: Scope, statement: ast.stmt) -> None:
        if (visit := scope.visit) and (site := visit.definition.sites.get(statement)) is not None:
            visit.waypoints.add(site)
            self.heap.write(self.log, (visit, site), True)

    def live(self, value: Value) -> Sequence[tuple[Guard, Value]]:
        """The cases of a value that are still possible here."""
        if type(value) is not Cases:
            return ((NOTHING, value),)
        log, possible = self.log.vars, []
        for case in value.options:
            for exit in case[0]:
                if exit not in log.get(exit.visit, case[0]):
                    break
            else:
                possible.append(case)
        return possible or value.options

    def choices(self, value: Value) -> list[Value]:
        return [option for _, option in self.live(value)] if type(value) is Cases else [value]

    def plain(self, value: Value) -> Value:
        """The value without its history, if only one is possible."""
        if type(value) is not Cases:
            return value
        return join(self.choices(value))

    def assume(self, guards: Sequence[Guard]) -> None:
        """Narrows the log to the exits under which one of these guards holds."""
        if not guards[0]:
            return
        log = self.log.vars
        unsettled = {exit.visit for exit in guards[0] if len(log.get(exit.visit, ())) != 1}
        for visit in unsettled:
            allowed = [[exit for exit in guard if exit.visit is visit] for guard in guards]
            if all(allowed):
                exits = frozenset(exit for each in allowed for exit in each)
                if exits != log.get(visit):
                    self.heap.write(self.log, visit, exits)

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Applies an action to each case of a value, on a path of its own."""
        if type(value) is not Cases:
            return action(value)
        cases = self.live(value)
        if len(cases) == 1:
            return tagged(action(cases[0][1]), cases[0][0])
        heap, start, ends = self.heap, self.heap.now, []
        for guard, option in cases:
            if heap.now is not start:
                heap.restore(start)
            if guard:
                self.assume([guard])
            try:
                result = action(option)
            except PathEnded:
                continue
            ends.append((heap.now, tagged(result, guard) if guard else result))
        return self.meet(ends)

    def lift(self, operation: Callable[..., Value], *operands: Value) -> Value:
        """Applies an operation to each combination of its operands' cases.

        A case on which it fails is dropped while another works: joins forget which cases belong together.
        """
        for operand in operands:
            if type(operand) is Cases:
                break
        else:
            return operation(*operands)
        combinations, first, last = 1, -1, -1
        for position, operand in enumerate(operands):
            if type(operand) is Cases:
                combinations *= len(operand.options)
                first, last = position if first < 0 else first, position
        before, after = operands[:first], operands[first + 1 :]
        if combinations > 2 * MAX_GUARDS:
            after = tuple(derived(operand) if type(operand) is Cases else operand for operand in after)
        start = len(self.jumps)
        on_case = operation if first == last else partial(self.lift, operation)
        on_case = partial(on_case, *before) if before else on_case
        result = self.each(operands[first], (lambda case: on_case(case, *after)) if after else on_case)
        if combinations > 1:
            del self.jumps[start:]
        return result
