"""LangGraph's functional API: an `entrypoint` is a graph of one node, which calls its tasks itself."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import become_holder
from evalgap.frameworks.kit.graphs import declare_step
from evalgap.frameworks.kit.tools import decorator, shown_name
from evalgap.frameworks.kit.walks import START
from evalgap.frameworks.langgraph.builder import BRANCHES, BUILDER, SCHEMA, Successor, add_node, compile_graph
from evalgap.frameworks.langgraph.policies import under_policies
from evalgap.frameworks.langgraph.steps import FINAL, NAME, RUNNING, UNKNOWN_OPTIONS, note_unknown_options
from evalgap.interpreter.execution import calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.runtime import future_of
from evalgap.interpreter.values import MISSING, Value, functions_in, present
from evalgap.interpreter.values.entities import Call, LibraryClass, unwrapped
from evalgap.model import UnitKind

LIBRARY: Final = Library()
ENTRYPOINT: Final = LIBRARY.define("langgraph:entrypoint")
ENTRYPOINT.constants["final"] = FINAL
TASK: Final = LibraryClass("TaskFunction")
_POLICIES: Final = ("retry_policy", "retry", "cache_policy", "timeout")


@ENTRYPOINT.method("__call__")
def _entrypoint(vm: Machine, call: Call) -> Value:
    function, options = call.get(0), dict(call.this.vars)
    name, builder = shown_name(vm, function), vm.new_instance(BUILDER)
    become_holder(vm, builder, "graph", NAME, name)
    vm.heap.write(builder, SCHEMA, vm.library.lookup("builtins.object"))
    vm.heap.write(
        builder, "context_schema", options.pop("context_schema", options.pop("config_schema", None))
    )
    vm.heap.write(builder, BRANCHES, vm.new_list([Successor(START, None, {"": name})]))
    add_node(
        vm, Call([name, function], {key: options.pop(key) for key in _POLICIES if key in options}, builder)
    )
    graph = compile_graph(vm, Call(list(options.pop("args", ())), options, builder))
    vm.heap.write(graph, "func", function)
    return graph


def _task(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    task = vm.new_instance(TASK, **options.kwargs, func=function)
    declare_step(vm, function, UnitKind.NODE, name, NAME, None)
    note_unknown_options(vm, task, options, " ".join(("name", *_POLICIES)))
    return task


LIBRARY.function("langgraph:task")(decorator(_task, "name"))
TASK.getter("__wrapped__")(lambda vm, this: this.vars["func"])


@TASK.method("__call__")
def _start_task(vm: Machine, call: Call) -> Value:
    """A resumed run starts its entrypoint again, and gets each finished task's result without running it."""
    task, running = call.this, vm.note(RUNNING)
    function = task.vars["func"]
    if UNKNOWN_OPTIONS in task.vars:
        vm.doubt("this task has an option whose effect is not known", functions=functions_in([task]))

    def run() -> Value:
        return calls.finish(vm, calls.invoke(vm, function, Call(call.args, call.kwargs, None, call.is_open)))

    def remembered() -> Value:
        memory = running[-1].answers
        count = memory.vars.get("tasks", 0)
        key = (unwrapped(function), count)
        vm.heap.write(memory, "tasks", count + 1 if type(count) is int else count)
        if not (running[-1].is_resumed and type(count) is int) or memory.vars.get(key, MISSING) is MISSING:
            vm.heap.write(memory, key, under_policies(vm, task.vars, run))
        return present(memory.vars[key])

    return future_of(vm, remembered if running else partial(under_policies, vm, task.vars, run))
