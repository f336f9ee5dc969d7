"""LangGraph's control flow inside a node: `Command`, `Send`, `interrupt`, and what a node can ask its run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.frameworks.kit.facts import declare_dynamic
from evalgap.frameworks.kit.graphs import ROUTE
from evalgap.frameworks.kit.interceptors import ask
from evalgap.interpreter.execution import calls, containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import JumpKind, Machine, Note
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Map, Value, hidden, present
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, unwrapped

NAME: Final = "LangGraph"
LIBRARY: Final = Library()
COMMAND: Final = LIBRARY.define("langgraph:Command")
SEND: Final = LIBRARY.define("langgraph:Send")
BUBBLES_UP: Final = LIBRARY.define("langgraph:GraphBubbleUp")
"""An exception by which the library steers a run, and which no retry or error handler sees."""
INTERRUPT: Final = LIBRARY.define("langgraph:GraphInterrupt", base=BUBBLES_UP)
NODE_INTERRUPT: Final = LIBRARY.define("langgraph:NodeInterrupt", base=INTERRUPT)
FOR_PARENT: Final = LIBRARY.define("langgraph:ParentCommand", base=BUBBLES_UP)
REQUEST: Final = LibraryClass("Interrupt")
RUNTIME: Final = LIBRARY.define("langgraph:Runtime")
FINAL: Final = LibraryClass("final")
"""What an entrypoint returns to save something other than its result."""
PARENT: Final = "__parent__"
UNKNOWN_OPTIONS: Final = hidden("unknown options")


@dataclass(frozen=True, slots=True)
class Running:
    """A graph that is under way, as its nodes see it."""

    graph: Instance
    config: Value
    runtime: Instance
    answers: Map
    """What the paused node has been resumed with, as `given`, and how many of those it has `used`."""
    is_resumed: bool


RUNNING: Final = Note(list[Running])
"""Outermost first."""


def note_unknown_options(vm: Machine, this: Instance, call: Call, known: str) -> None:
    """An option that is neither modelled nor known to be inert may change which nodes run, and how."""
    unknown = tuple(
        key for key, value in call.kwargs.items() if key not in known.split() and value is not None
    )
    if unknown:
        declare_dynamic(vm, f"what the option `{unknown[0]}` does here is not known")
        earlier = this.vars.get(UNKNOWN_OPTIONS, ())
        given = ((key, call.kwargs[key]) for key in unknown)
        vm.heap.write(this, UNKNOWN_OPTIONS, (*containers.items_of(vm, earlier), *given))


@COMMAND.static("__new__")
def _command(vm: Machine, call: Call) -> Value:
    def build(goto: Value) -> Value:
        fields = {"update": None, "resume": None, "graph": None} | call.kwargs | {"goto": goto}
        return vm.heap.new(Instance(COMMAND, fields | {ROUTE: goto} if "goto" in call.kwargs else fields))

    return vm.each(call.get(None, "goto", default=UNKNOWN if call.is_open else ()), build)


COMMAND.constants["PARENT"] = PARENT


@SEND.method("__init__")
def _send(vm: Machine, call: Call) -> Value:
    node = call.get(0, "node")
    for name, value in {"node": node, ROUTE: node, "arg": call.get(1, "arg")}.items():
        vm.heap.write(call.this, name, value)


@NODE_INTERRUPT.method("__init__")
def _init_interrupt(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "value", call.get(0, "value"))


@LIBRARY.function("langgraph:interrupt")
def _interrupt(vm: Machine, call: Call) -> Value:
    if vm.scope and vm.statement:
        vm.pass_waypoint(vm.scope, vm.statement)
    if not (running := vm.note(RUNNING)):
        return UNKNOWN
    answers = running[-1].answers
    given, used = containers.items_of(vm, answers.vars["given"]), answers.vars["used"]

    def pause() -> Value:
        error = vm.new_instance(INTERRUPT, value=call.get(0, "value"))
        vm.jump(JumpKind.RAISE, error, vm.scope, vm.statement)

    if type(used) is not int or Many in map(type, given):
        return vm.fork([*(lambda each=each: present(each) for each in given), pause])
    if used >= len(given):
        return pause()
    vm.heap.write(answers, "used", used + 1)
    return given[used]


def _of_run(name: str, vm: Machine, call: Call) -> Value:
    running = vm.note(RUNNING)
    return _supplied(running[-1])[name.removeprefix("stream_")] if running else UNKNOWN


for _name in ("config", "runtime", "store", "stream_writer"):
    LIBRARY.function(f"langgraph:get_{_name}")(partial(_of_run, _name))


def _supplied(running: Running) -> dict[str, Value]:
    """What a node is given besides its state, by the name of the parameter."""
    own = running.runtime.vars
    return {
        "config": running.config,
        "runtime": running.runtime,
        "store": own["store"],
        "writer": own["stream_writer"],
        "previous": own["previous"],
    }


def call_node(vm: Machine, node: Value, state: Value, **more: Value) -> Value:
    """Calls a function, or runs a runnable, as a graph does."""

    def run(node: Value) -> Value:
        function, running = unwrapped(node), vm.note(RUNNING)
        if function is None:
            is_foreign = type(node) is Instance and type(node.cls) is External
            runner = objects.get_attribute(vm, node, "invoke") if is_foreign else _runner(vm, node)
            return ask(vm, runner, state)
        supplied = (_supplied(running[-1]) if running else {}) | more
        wanted = [each.arg for each in function.definition.parameters if each.arg not in ("self", "cls")][1:]
        bound = getattr(node, "kwargs", {})
        given = {name: supplied[name] for name in wanted if name in supplied and name not in bound}
        return calls.finish(vm, calls.call(vm, node, [state], given))

    return vm.each(node, run)


def _runner(vm: Machine, node: Value) -> Value:
    """A mock is a function to the library, and not a runnable."""
    method = objects.special(vm, node, "invoke") if type(node) is Instance else MISSING
    return node if method is MISSING else method
