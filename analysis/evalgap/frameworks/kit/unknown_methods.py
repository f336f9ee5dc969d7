"""Keeps sight of the repository's functions that are given to a framework by a call with no model."""

from __future__ import annotations

import re
from typing import Final

from evalgap.frameworks.kit.agent_spec import FRAMEWORK, attach
from evalgap.frameworks.kit.facts import here
from evalgap.frameworks.kit.options import KNOWN, hooks_in
from evalgap.frameworks.kit.parts import UnknownOption
from evalgap.frameworks.kit.tools import is_decorating
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, Unknown, Value
from evalgap.interpreter.values.entities import Call, External, Function, Instance, Native
from evalgap.model import Problem, ProblemKind

_REGISTERS: Final = re.compile(r"_?(add|register|set|use|on|with|before|after)(_|$)")
_ABOUT_CONTROL: Final = re.compile(r"hook|guard|callback|middleware|approv|tool")


def note_functions_given(vm: Machine, callee: Value, call: Call) -> Value:
    if type(callee) is Unknown and type(owner := callee.of) is Instance and FRAMEWORK in owner.vars:
        if is_decorating(vm) or _REGISTERS.match(callee.name):
            return _call_method(vm, owner, callee.name, call)
    elif type(callee) is External and not vm.is_eval and not callee.last[:1].isupper():
        _report(vm, callee, call)
    return MISSING


def _call_method(vm: Machine, owner: Instance, method: str, call: Call) -> Value:
    """An agent or server calls what it is given this way, at a moment that is not known."""
    framework, given = owner.vars[FRAMEWORK], (*call.args, *call.kwargs.values())
    if hooks := list(hooks_in(vm, given, KNOWN[framework].library.packages)):
        attach(vm, owner, [*hooks, UnknownOption(method, given)], framework)
    if not is_decorating(vm):
        return MISSING
    if type(call.get(0)) is Function:
        return call.get(0)
    return Native(lambda vm, inner: _call_method(vm, owner, method, inner))


def _report(vm: Machine, callee: External, call: Call) -> None:
    is_given_function = any(type(each) is Function for each in (*call.args, *call.kwargs.values()))
    may_register = is_decorating(vm) or (is_given_function and _ABOUT_CONTROL.search(callee.last))
    if may_register and any(callee.package in each.library.packages for each in KNOWN.values()):
        place = here(vm)
        message = f"`{callee.last}` is given a function, and what it does with it is not known"
        vm.facts.append(Problem(place.path, place.line, message, ProblemKind.DYNAMIC))
