"""A model of the runner with which tests call a click or typer command."""

from __future__ import annotations

from typing import Final

from evalgap.entry_points.click.runtime import spellings
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.values import Text, Value, hidden
from evalgap.interpreter.values.entities import Call, LibraryClass, Manager

LIBRARY: Final = Library()
RUNNER: Final = LIBRARY.define(*spellings("CliRunner"), "typer:CliRunner")
_RESULT: Final = LibraryClass("Result")


@RUNNER.method("invoke")
def _invoke_in_test(vm: Machine, call: Call) -> Value:
    command, buffer = call.get(0, "cli", "app"), streams.new_buffer(vm)
    arguments = call.get(1, "args")
    given = {
        key: value for key, value in call.kwargs.items() if key in ("obj", "default_map", "standalone_mode")
    }
    given["args"] = () if arguments is None else arguments
    state: dict[Value, Value] = {**streams.terminal(vm, buffer, call.get(2, "input"))}
    for variables in (call.this.vars.get("env"), call.get(3, "env")):
        state |= {("os.environ", key): value for key, value in containers.pairs_of(vm, variables)}
    result = vm.new_instance(_RESULT, **{hidden("output"): buffer})
    lets_through = call.get(4, "catch_exceptions", default=call.this.vars.get("catch_exceptions")) is False

    def program() -> None:
        value = calls.call_method(vm, command, "main", [], given)
        vm.heap.write(result, "return_value", value)

    def run() -> None:
        status, error = streams.exit_status(vm, program, lets_through)
        vm.heap.write(result, "exit_code", status)
        vm.heap.write(result, "exception", error)

    streams.replacing(vm, state, run)
    return result


RUNNER.method("isolated_filesystem")(lambda vm, call: Manager(lambda block: block(Text())))
_RESULT.getter("output", "stdout", "stderr")(
    lambda vm, this: streams.contents(vm, this.vars[hidden("output")])
)
