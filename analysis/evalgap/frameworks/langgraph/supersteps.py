"""One run of a compiled LangGraph graph, superstep by superstep."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import Final

from evalgap.frameworks.kit.graphs import label_of
from evalgap.frameworks.kit.walks import (
    END,
    START,
    Frontier,
    Walk,
    arrival,
    for_each,
    handed_on,
    joined,
    then,
)
from evalgap.frameworks.kit.workflows import is_agent
from evalgap.frameworks.langgraph.builder import BRANCHES, NODE_OPTIONS, NODES, SCHEMA, Successor, step_names
from evalgap.frameworks.langgraph.policies import under_policies
from evalgap.frameworks.langgraph.state import WHOLE, Schema
from evalgap.frameworks.langgraph.steps import (
    BUBBLES_UP,
    COMMAND,
    FINAL,
    FOR_PARENT,
    INTERRUPT,
    REQUEST,
    RUNNING,
    SEND,
    call_node,
)
from evalgap.interpreter.execution import containers, handlers, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    MISSING,
    NOTHING,
    UNKNOWN,
    Guard,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    contents_of,
    functions_in,
    join,
    present,
    tagged,
)
from evalgap.interpreter.values.entities import Instance, LibraryClass, is_a, unwrapped

NODE_ERROR: Final = LibraryClass("NodeError")
PAUSED: Final = "\1paused "
"""In a frontier, before the name of a node that has called `interrupt`."""
HALT: Final = "\1halt"


class GraphRun:
    """Its `thread` holds all that outlasts it: `state`, `mail`, `next`, `interrupts` and `answers`."""

    def __init__(self, vm: Machine, graph: Instance, thread: Instance, options: dict[str, Value]) -> None:
        self.vm = vm
        self.graph = graph
        self.thread = thread
        self.schema = Schema(vm, graph.vars.get(SCHEMA))
        self.nodes: Map = vm.new_dict(dict(containers.pairs_of(vm, graph.vars.get(NODES))))
        self.names = [name for name, _ in self.nodes.entries() if type(name) is str]
        self.branches = [
            (branch, branch is entry)
            for entry in containers.items_of(vm, graph.vars.get(BRANCHES, ()))
            for branch in vm.choices(present(entry))
            if type(branch) is Successor
        ]
        """Each with whether it is certainly there."""
        self.chunks = vm.new_list(())
        """What a stream gives, as pairs of mode and chunk."""
        self.modes: list[str] = options.get("modes", [])
        self._stops = {
            when: self._listed(options.get(f"interrupt_{when}") or graph.vars.get(f"interrupt_{when}"))
            for when in ("before", "after")
        }
        self._limit = options.get("limit")
        self._progress = vm.new_dict({"supersteps": 0, "is_resuming": False})
        self._seen: Map | None = None
        """Where nodes run side by side, the state as it was before any of them."""
        self._successors = self._possible_successors()
        self.walk = Walk(vm, graph, self._successors, thread.vars["mail"])

    @property
    def state(self) -> Map:
        state: Map = self.thread.vars["state"]
        return state

    def _listed(self, setting: Value) -> list[str]:
        """A breakpoint that may not be there stops nothing, so no later node is taken to be unreached."""
        setting = self.vm.plain(setting)
        certain = tuple(each for each in contents_of(setting) if type(each) is not Many)
        return (
            self.names
            if setting == "*"
            else step_names(self.vm, certain if type(setting) in (Seq, tuple) else ())
        )

    def _options(self, name: str) -> dict[str, Value]:
        table = dict(containers.pairs_of(self.vm, self.graph.vars.get(NODE_OPTIONS)))
        both = (containers.pairs_of(self.vm, present(table.get(each))) for each in ("", name))
        return {key: present(value) for pairs in both for key, value in pairs}

    def _words(self, code: Value) -> frozenset[str]:
        keys = functions_in([code], 4)
        definitions = [each for key in keys if key.symbol and (each := self.vm.codebase.definition(key))]
        self.vm.dependencies.update(each.dependency for each in definitions)
        return NOTHING.union(*(each.words for each in definitions))

    def _possible_successors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for branch, _ in self.branches:
            targets = step_names(self.vm, tuple((branch.targets or {}).values()))
            found[branch.source].update(targets or self._named_in(branch.router))
        for name in self.names:
            found[name].update(self._destinations(name))
        return found

    def _named_in(self, code: Value) -> list[str]:
        words = self._words(code)
        return [name for name in self.names if name in words] or self.names

    def _destinations(self, name: str) -> list[str]:
        """Where a node's own `Command` may lead."""
        node = present(self.nodes.vars.get(name))
        declared = step_names(self.vm, self._options(name).get("destinations"))
        return declared or (self._named_in(node) if self._words(node) & {"goto", "Command"} else [])

    def run(self, first: Value, is_resuming: bool) -> None:
        self.vm.heap.write(self._progress, "is_resuming", is_resuming)
        self.vm.heap.write(self.thread, "interrupts", ())
        self.vm.heap.write(self.thread, "next", ())
        self._emit_values()
        self.walk.run(first, self._step, self._plan)

    def _plan(self, frontier: Frontier) -> tuple[Frontier, Frontier]:
        vm, is_resuming = self.vm, self._progress.vars["is_resuming"] is True
        vm.heap.write(self._progress, "is_resuming", False)
        joins = [
            (each.waits_for, to)
            for each, _ in self.branches
            for to in step_names(vm, (each.targets or {}).get(""))
            if each.waits_for
        ]
        frontier = sum(joined(frontier, joins), ())
        paused = [each.removeprefix(PAUSED) for each in frontier if each.startswith(PAUSED)]
        ready = sorted(each for each in frontier if not each.startswith("\1"))
        now = paused or [each for each in ready if self._options(each).get("defer") is not True] or ready
        is_held = paused or HALT in frontier or not set(now).isdisjoint(self._stops["before"])
        vm.heap.write(self.thread, "next", frontier if now else ())
        if is_held and now and not is_resuming:
            vm.heap.write(self.thread, "next", frontier if paused else self.walk.held_at(frontier))
            self.emit("updates", vm.new_dict({"__interrupt__": self.thread.vars["interrupts"]}))
            return (), ()
        if now:
            self._count_superstep()
        self._seen = vm.new_dict(dict(self.state.entries())) if len(now) > 1 else None
        later = (each for each in frontier if each.removeprefix(PAUSED) not in (*now, HALT))
        return tuple(now), tuple(later)

    def _count_superstep(self) -> None:
        vm, count = self.vm, self._progress.vars["supersteps"]
        fail = partial(vm.throw, vm.error("langgraph.errors.GraphRecursionError", UNKNOWN))
        if type(count) is not int:
            if vm.expecting:
                vm.maybe(fail)
        elif type(self._limit) is int and count >= self._limit:
            fail()
        else:
            vm.heap.write(self._progress, "supersteps", count + 1)

    def _step(self, name: str, message: Value) -> Value:
        vm, options = self.vm, self._options(name)
        if (node := containers.entry_of(vm, self.nodes, name)) is MISSING:
            # The library ignores a `goto` that names no node.
            return ()
        answers = vm.note(RUNNING)[-1].answers
        vm.heap.write(self.thread, "next", ())

        def given() -> Value:
            return (
                self.schema.shown(self._seen or self.state) if message is MISSING else handed_on(vm, message)
            )

        def attempt() -> Value:
            containers.update(vm, answers, [("used", 0), ("tasks", 0)])
            return call_node(vm, present(node), given())

        def on_error(error: Value) -> Value:
            again = name if message is MISSING else self.walk.to(name, message)
            if handlers.catches(vm, INTERRUPT, error):
                return self._pause(name, again, error)
            if handlers.catches(vm, FOR_PARENT, error):
                return self._finish(name, objects.get_attribute(vm, error, "command"), follows_edges=False)
            if "error_handler" not in options or handlers.catches(vm, BUBBLES_UP, error):
                vm.heap.write(self.thread, "next", (name,))
                vm.throw(error)
            failure = vm.each(error, lambda each: vm.new_instance(NODE_ERROR, node=name, error=each))
            output = call_node(vm, options["error_handler"], given(), error=failure)
            return self._finish(name, output, follows_edges=False)

        run = partial(under_policies, vm, options, attempt)
        return handlers.converting(vm, run, on_error, partial(self._finish, name))

    def _pause(self, name: str, again: str, error: Value) -> Value:
        vm = self.vm
        request = vm.each(
            error, lambda each: vm.new_instance(REQUEST, value=each.vars.get("value"), id=Text())
        )
        earlier = containers.items_of(vm, self.thread.vars["interrupts"])
        vm.heap.write(self.thread, "interrupts", (*earlier, self.walk.caused(request)))
        return vm.lift(lambda _: (PAUSED + name, again), error)

    def _finish(self, name: str, result: Value, follows_edges: bool = True) -> Value:
        """Takes in what a node returned, and gives the next frontier."""
        vm = self.vm
        vm.heap.write(vm.note(RUNNING)[-1].answers, "given", ())
        vm.heap.write(self.thread, "last", name)
        start, ends, written = vm.heap.now, [], set[Value]()
        for guard, output in vm.live(result):
            vm.heap.restore(start)
            vm.assume([guard])
            ends += vm.attempt(partial(self._take_in, name, output, guard, written))
        onward = vm.meet(ends)
        self._emit_values()
        if follows_edges:
            onward = then(vm, onward, self.onward(name, result, frozenset(written)))
        return then(vm, onward, (HALT,)) if name in self._stops["after"] else onward

    def _take_in(self, name: str, output: Value, guard: Guard, written: set[Value]) -> Value:
        vm = self.vm
        has_commands = type(output) in (Seq, tuple) and any(
            is_a(each, COMMAND)
            for item in containers.items_of(vm, output)
            for each in vm.choices(present(item))
        )

        def take(part: Value, guard: Guard) -> Value:
            is_command = is_a(part, COMMAND)
            if is_command and vm.plain(part.vars["graph"]) is not None:
                command = vm.heap.new(Instance(COMMAND, part.vars | {"graph": None}))
                vm.throw(vm.new_instance(FOR_PARENT, command=self.walk.caused(tagged(command, guard))))
            update = self._update_in(name, part.vars["update"] if is_command else part)
            changes = self.schema.changes_in(self.walk.caused(tagged(update, guard)))
            written.update(key for key, _ in changes)
            self.schema.apply(self.state, changes)
            self._emit_update(name, update, guard)
            if is_command:
                steps = self.steps(part.vars["goto"], None)
            elif type(part) is Unknown:
                steps = join(
                    [(), *((each,) for each in self._destinations(name) or self._unseen_gotos(name, part))]
                )
            else:
                steps = ()
            return steps if steps == () else tagged(steps, guard)

        if not has_commands:
            return take(output, guard)
        return for_each(
            vm,
            containers.items_of(vm, output),
            lambda item: vm.fork([partial(take, part, guard | own) for own, part in vm.live(present(item))]),
        )

    def _unseen_gotos(self, name: str, output: Unknown) -> list[str]:
        """A node with no edge out may go on by a `Command` that a helper or an agent's tool makes."""
        node = self.vm.plain(present(self.nodes.vars.get(name)))
        has_edges = any(branch.source == name for branch, _ in self.branches)
        return self.names if (output.lost or is_agent(node)) and not has_edges else []

    def _update_in(self, name: str, output: Value) -> Value:
        """A prebuilt agent adds to the messages. Only a tool's `Command` makes it change anything else."""
        node = self.vm.plain(present(self.nodes.vars.get(name)))
        if "func" in self.graph.vars:
            is_final = is_a(output, FINAL)
            self.vm.heap.write(self.thread, "previous", output.vars.get("save") if is_final else output)
            return output.vars.get("value") if is_final else output
        is_from_agent = type(output) is Unknown and is_agent(node)
        is_plain = is_from_agent and not self.schema.is_whole and "Command" not in self._words(node)
        return (
            self.vm.new_dict({"messages": output, "structured_response": Many(output)})
            if is_plain
            else output
        )

    def onward(self, source: str, result: Value = None, written: frozenset[Value] = NOTHING) -> Value:
        """Where the edges and routers of a node lead, once it has written these keys."""
        vm = self.vm
        onward: Value = ()
        for branch, is_there in self.branches:
            if branch.source in (source, ""):
                steps = partial(self._follow, branch, result, written)
                onward = then(vm, onward, steps() if is_there else vm.fork([steps, tuple]))
        return onward

    def _follow(self, branch: Successor, result: Value, written: frozenset[Value]) -> Value:
        vm = self.vm
        if branch.router is None:
            steps = self.steps("", branch.targets)
            if not branch.waits_for:
                return steps
            return vm.lift(lambda some: tuple(arrival(branch.source, each) for each in some), steps)
        picked = call_node(vm, branch.router, self.schema.shown(self.state))
        steps = self.steps(picked, branch.targets)
        self._credit_ending(branch, steps)
        is_decided_by_node = WHOLE in written or not written.isdisjoint(self._words(branch.router))
        returned = vm.live(result)
        return tagged(steps, returned[0][0]) if is_decided_by_node and len(returned) == 1 else steps

    def _credit_ending(self, branch: Successor, steps: Value) -> None:
        """A route to the end shows in the keys that another route would have gone on to write."""
        (guard, targets), *others = self.vm.live(steps)
        if targets == () and not others:
            rivals = [self.nodes.vars.get(name) for name in self._successors[branch.source]]
            is_prebuilt = any(not unwrapped(present(each)) for each in rivals if each)
            words = self._words(tuple(rivals)) | ({"messages"} if is_prebuilt else NOTHING)
            for key, entry in self.state.entries():
                if key in words:
                    self.vm.heap.write(self.state, key, tagged(entry, guard))

    def steps(self, picked: Value, targets: dict[str, Value] | None, is_repeated: bool = False) -> Value:
        """The next frontier for a label, a `Send`, or a list of those."""
        vm = self.vm

        def resolve(value: Value) -> Value:
            if type(value) in (Seq, tuple):
                items = containers.items_of(vm, value)
                return for_each(
                    vm, items, lambda item: self.steps(present(item), targets, type(item) is Many)
                )
            label, is_send = label_of(value, True), is_a(value, SEND)
            if label is None:
                names = step_names(vm, tuple((targets or {}).values())) or [*self.names, END]
            elif targets and label in targets and not is_send:
                names = step_names(vm, targets[label]) or [*self.names, END]
            else:
                names = [label]
            if is_send:
                messages = [value.vars["arg"], Many(value.vars["arg"])][: 1 + is_repeated]
                names = [self.walk.to(name, *messages) for name in names if name != END]
            return join([() if name == END else (name,) for name in dict.fromkeys(names)] or [()])

        return vm.each(picked, resolve)

    def start(self, given: Value) -> Value:
        """Takes in a run's input, and gives the first frontier."""
        keys = self.schema.keys
        changes = self.schema.changes_in(given)
        is_part = len(self.vm.note(RUNNING)) > 1 and keys is not None and not self.schema.is_whole
        self.schema.apply(self.state, [each for each in changes if not is_part or each[0] in (keys or ())])
        return self.onward(START)

    def emit(self, mode: str, chunk: Value) -> None:
        if mode in self.modes:
            containers.extend(self.vm, self.chunks, [(mode, chunk)])

    def _emit_values(self) -> None:
        if "values" in self.modes:
            self.emit("values", self.schema.values(self.state))

    def _emit_update(self, name: str, update: Value, guard: Guard) -> None:
        if "updates" in self.modes:
            # That a node ran is all there is to check of one that has a single way out.
            is_all = all(len(exit.visit.definition.sites) == 1 for exit in guard)
            chunk = self.vm.new_dict({name: tagged(update, guard)})
            self.emit("updates", self.walk.caused(tagged(chunk, guard if is_all else NOTHING)))
