"""Models of printing with rich, which lays text out in ways that are not worked out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from evalgap.interpreter.execution import containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.stdlib.data import dumps
from evalgap.interpreter.values import Cases, Seq, Value, contents_of, hidden, present, tagged
from evalgap.interpreter.values.entities import Call, External, Instance, is_a

LIBRARY: Final = Library()
CONSOLE: Final = LIBRARY.define("rich:Console")
_CONTAINER: Final = LIBRARY.define("rich:Table", "rich:Text", "rich:Tree")
_PARTS: Final = hidden("parts")
MAX_NESTING: Final = 4


@_CONTAINER.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _PARTS, vm.new_list([*call.args, call.get(None, "title", default="")]))


@_CONTAINER.method("add_row", "add_column", "append", "add")
def _add(vm: Machine, call: Call) -> Value:
    if type(parts := call.this.vars.get(_PARTS)) is Seq:
        containers.extend(vm, parts, [*call.args, *call.spread])
    return call.this


def _shown(vm: Machine, values: Iterable[Value], depth: int = MAX_NESTING) -> Iterator[Value]:
    """The text in some values, and in the panels, tables and containers among them."""
    for value in map(present, values):
        is_renderable = is_a(value, _CONTAINER) or (type(value) is Instance and type(value.cls) is External)
        inner = list(value.vars.values()) if is_renderable else contents_of(value)
        if type(value) is Cases:
            for guard, option in vm.live(value):
                yield from (tagged(each, guard) for each in _shown(vm, [option], depth))
        elif inner and depth:
            yield from _shown(vm, inner, depth - 1)
        else:
            yield streams.loosely(vm, value)


@LIBRARY.function("rich:print", "rich:pprint")
@CONSOLE.method("print", "log", "out", "rule")
def _print(vm: Machine, call: Call) -> Value:
    file = call.this.vars.get("file") if call.this else call.get(None, "file")
    streams.write(vm, file, _shown(vm, call.args))


@LIBRARY.function("rich:print_json")
@CONSOLE.method("print_json")
def _print_json(vm: Machine, call: Call) -> Value:
    given = call.get(0, "json") or dumps(vm, Call([call.get(None, "data")], {}))
    streams.write(vm, call.this and call.this.vars.get("file"), [given])


CONSOLE.method("input")(lambda vm, call: streams.read_line(vm))
LIBRARY.function("rich:escape")(lambda vm, call: streams.loosely(vm, call.get(0, "markup")))
