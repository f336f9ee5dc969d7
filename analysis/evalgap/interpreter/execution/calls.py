"""Interprets calls: of the repository's functions, of library models, and of unknown code."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from evalgap.index.source import FunctionKey
from evalgap.interpreter import escapes, kinds, watching
from evalgap.interpreter.execution import (
    construction,
    containers,
    expressions,
    objects,
    skimming,
    statements,
    unknown_calls,
)
from evalgap.interpreter.limits import STEP_LIMIT, OutOfSteps
from evalgap.interpreter.machine import JumpKind, Machine, PathEnded
from evalgap.interpreter.values import (
    DECORATED,
    LOST,
    MISSING,
    NOTHING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Unknown,
    Value,
    functions_in,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Field,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    Pending,
    Scope,
    class_attribute,
)

MAX_DEPTH: Final = 40
SIDE_CALL_STEPS: Final = 600
"""How far to follow a call that leads to nothing watched."""
BRIEF_STEPS: Final = 30
SIDE_CALL_BUDGET: Final = 4_000
"""Once one run has spent this many steps on such calls, it follows them only briefly."""


def call(vm: Machine, callee: Value, args: Sequence[Value], kwargs: dict[str, Value] | None = None) -> Value:
    return invoke(vm, callee, Call(list(args), kwargs or {}))


def call_method(
    vm: Machine, owner: Value, name: str, args: Sequence[Value] = (), kwargs: dict[str, Value] | None = None
) -> Value:
    """`owner.name(*args, **kwargs)`."""
    return call(vm, objects.get_attribute(vm, owner, name), args, kwargs)


def finish(vm: Machine, value: Value) -> Value:
    """`await value`."""
    if type(value) is Pending:
        return finish(vm, value.resume())
    if type(value) is Cases and any(type(option) in (Pending, Instance) for _, option in value.options):
        return vm.each(value, lambda case: finish(vm, case))
    if type(value) is Instance and type(value.cls) is LibraryClass and "__await__" in value.cls.methods:
        return value.cls.methods["__await__"](vm, Call([], {}, value))
    return value


def invoke(vm: Machine, callee: Value, call: Call) -> Value:
    kind = type(callee)
    vm.steps += 1
    if vm.on_call:
        vm.on_call(callee, call)
    if kind is Native:
        if callee.lifts and call.spread:
            # Such a model needs all the arguments to compute its result.
            return unknown_calls.call_unknown(vm, Unknown(name=callee.name), call)
        if callee.lifts and Cases in map(type, call.args):
            return vm.lift(partial(_call_with, vm, callee, call.kwargs), *call.args)
        return callee.model(vm, Call(call.args, call.kwargs, callee.this, call.is_open, call.spread))
    if kind is Function:
        if callee.model:
            return callee.model(vm, call)
        if callee.definition.is_coroutine:
            return Pending(partial(enter, vm, callee, call))
        return enter(vm, callee, call)
    if kind is Partial:
        return invoke(vm, callee.target, callee.completed(call))
    if kind is Class and type(maker := class_attribute(callee.metaclass, "__call__")) is Function:
        return construction.made_by(vm, maker, callee, call, construction.instantiate)
    if kind is Class or kind is LibraryClass:
        return construction.instantiate(vm, callee, call)
    if kind is Cases:
        return vm.each(callee, partial(invoke, vm, call=call))
    if (method := objects.special(vm, callee, "__call__")) is not MISSING:
        return invoke(vm, method, call)
    return unknown_calls.call_unknown(vm, callee, call)


def _call_with(vm: Machine, callee: Native, kwargs: dict[str, Value], *args: Value) -> Value:
    return callee.model(vm, Call(list(args), kwargs, callee.this))


def enter(
    vm: Machine,
    function: Function,
    call: Call,
    on_yield: Callable[[Value], None] | None = None,
    matters: bool = False,
) -> Value:
    """Runs a function's body. A generator runs to its end, unless `on_yield` takes what it yields.

    `matters` says that it may lead to a unit, whatever its words.
    """
    definition = function.definition
    vm.dependencies.add(definition.dependency)
    is_test = definition.file.is_test
    matters = bool(matters or is_test or on_yield or not vm.stack or vm.focus.matters(definition))
    matters = matters or (vm.is_eval and not vm.library.steering.isdisjoint(definition.words))
    is_out_of_steps = vm.steps > STEP_LIMIT and not (is_test or definition.is_accessor)
    if is_out_of_steps or len(vm.stack) > MAX_DEPTH:
        return _skip(vm, function, call, matters or bool(_units_given(vm, function, call)))
    max_reentries = 1 if matters else 2
    if vm.stack.count(definition) > max_reentries:
        # Deeper calls are taken to do the same, unless an eval's helper is counting its way somewhere.
        may_be_counting = vm.is_eval and not vm.inside_unit and any(type(each) is int for each in call.args)
        return _skip(vm, function, call, matters and may_be_counting)
    if matters and vm.side_call_limit is None:
        return _run_body(vm, function, call, on_yield)
    if matters:
        return _resuming(vm, partial(_run_body, vm, function, call, on_yield))
    if vm.side_call_limit is None:
        return _follow_for_result(vm, function, call)
    if vm.steps < vm.side_call_limit:
        return _run_body(vm, function, call, None)
    if _units_given(vm, function, call):
        return _resuming(vm, partial(_run_body, vm, function, call, None))
    return _skip(vm, function, call, False)


def _follow_for_result(vm: Machine, function: Function, call: Call) -> Value:
    """Follows a call that leads to nothing watched, for its result alone, while that stays cheap."""
    before, jumps, steps = vm.heap.now, len(vm.jumps), vm.steps
    allowance = _allowance(vm, function, call)
    is_too_long = len(function.definition.statements) > allowance // 4
    if is_too_long or function.definition in vm.abandoned:
        return _abandon(vm, function, call)
    vm.side_call_limit, vm.deadline = steps + allowance, steps + 2 * allowance
    try:
        result = _run_body(vm, function, call, None)
        if vm.steps - steps > SIDE_CALL_STEPS and vm.side_call_limit and not vm.inside_unit:
            vm.abandoned.add(function.definition)
        return result
    except PathEnded:
        if not vm.lenient or vm.expecting or vm.side_call_limit is None:
            raise
        # The eval passes, so a call that seems bound to fail may have been misread.
        vm.heap.restore(before)
    except OutOfSteps:
        if vm.side_call_limit is None:
            raise
        vm.heap.restore(before)
        del vm.jumps[jumps:]
    finally:
        vm.side_call_steps += vm.steps - steps if vm.side_call_limit else 0
        vm.side_call_limit, vm.deadline = None, 2 * STEP_LIMIT
    return _abandon(vm, function, call)


def _abandon(vm: Machine, function: Function, call: Call) -> Value:
    """Gives up on a costly side call, unless what it is given lets it run a unit after all."""
    if _units_given(vm, function, call):
        return _run_body(vm, function, call, None)
    vm.abandoned.add(function.definition)
    return _skip(vm, function, call, False)


def _units_given(vm: Machine, function: Function, call: Call) -> frozenset[FunctionKey]:
    if not vm.is_eval or vm.inside_unit:
        return NOTHING
    return escapes.units_given_to(function, [*call.args, *call.kwargs.values()], vm.focus.watched)


def _allowance(vm: Machine, function: Function, call: Call) -> int:
    """Results matter most to a unit and to the eval itself, and little to the code between the two."""
    given = (*call.args[:3], *call.kwargs.values())
    may_be_wrapper = function.definition.outer or any(
        type(each) in (Function, Partial) for argument in given for each in vm.choices(argument)
    )
    # What is made of an eval's own text, such as a parsed command, tends to decide where the eval goes.
    is_given_text = bool(call.args) and type(call.args[0]) is str and not call.kwargs
    is_given_text = is_given_text and all(type(each) in (str, Map) for each in call.args)
    # What is made of a unit's result, such as its printed form, is what the eval will check.
    is_given_result = any(type(each) is Cases and each.options[0][0] for each in call.args)
    is_telling = is_given_text or is_given_result
    if may_be_wrapper or (is_telling and vm.is_eval and vm.side_call_steps <= SIDE_CALL_BUDGET):
        return SIDE_CALL_STEPS
    is_between = vm.is_eval and not vm.thorough and not vm.inside_unit and not vm.stack[-1].file.is_test
    has_steps_to_spare = vm.steps < STEP_LIMIT // 2
    budget = SIDE_CALL_BUDGET * ((4 if has_steps_to_spare else 2) if vm.thorough else 1)
    return BRIEF_STEPS if is_between or vm.side_call_steps > budget else SIDE_CALL_STEPS


def _resuming(vm: Machine, action: Callable[[], Value]) -> Value:
    """Runs code that matters, from a side call. If something watched runs, it is no longer a side call."""
    limits, seen = (vm.side_call_limit, vm.deadline), len(vm.visits) + len(vm.runs)
    vm.side_call_limit, vm.deadline = None, 2 * STEP_LIMIT
    try:
        return action()
    finally:
        if seen == len(vm.visits) + len(vm.runs):
            vm.side_call_limit, vm.deadline = limits


def _run_body(vm: Machine, function: Function, call: Call, on_yield: Callable[[Value], None] | None) -> Value:
    # Not while a module loads: others of its import cycle may already hold the half of it.
    if vm.is_eval and vm.modules.poll:
        vm.modules.poll()
    definition, closure = function.definition, function.closure
    scope = vm.heap.new(Scope(_arguments(vm, function, call), closure.module, closure, definition))
    if function.defining_class and call.args:
        scope.this = (function.defining_class, call.args[0])
    yielded = None
    if definition.is_generator and on_yield is None:
        yielded = items = vm.new_list(())
        on_yield = lambda value: containers.extend(vm, items, [value])  # noqa: E731
    scope.on_yield = on_yield
    place, start = (vm.scope, vm.statement, vm.node), len(vm.jumps)
    watch = watching.Watch(vm, scope, start) if definition.key in vm.focus.watched else watching.UNWATCHED
    run = statements.run_forgivingly if definition.is_case else statements.run
    vm.stack.append(definition)
    try:
        with watch:
            ends = vm.attempt(partial(run, vm, definition.node.body, scope))
            returns = vm.take(start, JumpKind.RETURN, scope)
            if on_yield:
                returns += vm.take(start, JumpKind.SUSPEND, scope)
            if yielded:
                ends = [(version, yielded) for version, _ in ends]
                for jump in returns:
                    jump.value = yielded
                for jump in vm.jumps[start:]:
                    jump.cut_short = (place[2], yielded)
            ends = watch.exits(ends, returns)
        scope.transient = not scope.captured
        return vm.meet(ends)
    finally:
        vm.stack.pop()
        vm.scope, vm.statement, vm.node = place


def _skip(vm: Machine, function: Function, call: Call, matters: bool) -> Value:
    """What stands for a call that is not followed: anything, probably worded as the function is."""
    arguments, definition = [*call.args, *call.kwargs.values()], function.definition
    callbacks = functions_in([each for each in arguments if type(each) in (Function, Partial)], 2)
    # A wrapper calls the function that it closes over.
    name, wrapped = definition.node.name, functions_in([function.vars.get("__wrapped__")])
    if matters:
        reason = f"following `{name}` would pass the limit on steps or depth"
        reached = callbacks | wrapped | {definition.key} | _units_given(vm, function, call)
        vm.doubt(reason, functions=reached, is_limit=True)
    elif (callbacks and name != "__init__") or definition.outer:
        reason = f"`{name}` was not followed, and may call what it is given"
        vm.doubt(reason, functions=callbacks | wrapped, is_limit=True)
    vm.risks += 1
    vm.forget_files()
    containers.forget(vm, arguments, definition.key)
    skimming.forget_writes(vm, function, call.args, call.kwargs)
    if name == "__init__" and isinstance(this := call.get(0), Instance) and vm.heap.owns(this):
        this.is_open = True
    if messages := definition.raised_strings:
        _may_raise(vm, function, messages)
    return unknown_calls.carrying(vm, [*arguments, Unknown(hints=definition.strings - messages)], LOST)


def _may_raise(vm: Machine, function: Function, messages: frozenset[str]) -> None:
    """For a skipped call in a unit. A `raise` whose message the eval quotes is as likely as a return."""
    if not (unit := vm.scope and vm.scope.visit):
        return
    quoted = [each for caller in vm.stack if caller.is_case for each in caller.strings if each.strip()]
    line, definition = vm.node.lineno if vm.node else 0, function.definition
    for statement in definition.statements if quoted else ():
        match statement:
            case ast.Raise(ast.Call(ast.Name() as name)) if any(
                each in definition.file.text_of(statement) for each in quoted
            ):
                cls = vm.plain(expressions.evaluate(vm, name, function.closure))
                if kinds.is_exception(cls):
                    error = vm.new_instance(cls, args=(Unknown(hints=messages),))
                    error.is_open = True
                    vm.maybe(partial(vm.throw, error))
                    return
    if any(
        type(each) is ast.Try and each.handlers and each.lineno < line < each.handlers[0].lineno
        for each in unit.definition.statements
    ):
        vm.maybe(partial(_raise_perhaps, vm, Unknown(hints=messages)))


def _raise_perhaps(vm: Machine, exception: Value) -> None:
    vm.speculate()
    vm.throw(exception)


def fits_parameters(callee: Value, call: Call) -> bool:
    """False if the call is sure to give a keyword that the function lacks, or to leave a parameter out."""
    if type(callee) is Partial:
        return fits_parameters(callee.target, callee.completed(call))
    if type(callee) is not Function or callee.model or call.is_open or DECORATED in callee.vars:
        return True
    definition = callee.definition
    required = {each.arg for each in definition.parameters[len(call.args) :]} - definition.defaults.keys()
    return definition.accepts(frozenset(call.kwargs)) and required <= call.kwargs.keys()


def _arguments(vm: Machine, function: Function, call: Call) -> dict[str, Value]:
    definition = function.definition
    signature = definition.node.args
    names = dict(zip(definition.positional, call.args, strict=False))
    extra = dict(call.kwargs)
    for parameter in definition.parameters[len(names) :]:
        name = parameter.arg
        if name in extra:
            names[name] = extra.pop(name)
        elif name in definition.defaults and not call.is_open:
            if (default := function.defaults.get(name, MISSING)) is MISSING:
                default = expressions.evaluate(vm, definition.defaults[name], function.closure)
            names[name] = construction.default_of(vm, default) if type(default) is Field else default
        else:
            names[name] = UNKNOWN
    if signature.vararg:
        rest = tuple(call.args[len(definition.positional) :])
        names[signature.vararg.arg] = (*rest, Many(UNKNOWN)) if call.is_open else rest
    if signature.kwarg:
        names[signature.kwarg.arg] = vm.new_dict(
            extra | {OTHER_KEYS: Many(UNKNOWN)} if call.is_open else extra
        )
    return names
