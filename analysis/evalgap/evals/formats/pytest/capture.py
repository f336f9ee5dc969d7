"""Models of pytest's `capsys` and `capfd`, which hand a test what has been printed."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import streams
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Call, LibraryClass

_FIXTURE: Final = LibraryClass("CaptureFixture")
_RESULT: Final = LibraryClass("CaptureResult")


def capture_fixture(vm: Machine) -> Value:
    return vm.new_instance(_FIXTURE, buffer=streams.capture(vm))


@_FIXTURE.method("readouterr")
def _read(vm: Machine, call: Call) -> Value:
    return vm.new_instance(_RESULT, buffer=streams.drain(vm, call.this.vars["buffer"]))


@_RESULT.getter("out", "err")
def _text(vm: Machine, this: Value) -> Value:
    return streams.contents(vm, this.vars["buffer"])


_RESULT.method("__getitem__")(lambda vm, call: _text(vm, call.this))
_RESULT.method("__iter__")(lambda vm, call: (_text(vm, call.this),) * 2)
