"""Interprets calls: of the repository's functions, of library models, and of unknown code."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from evalgap.semantics import checks, construction, containers, expressions, objects, statements, watching
from evalgap.semantics.entities import (
    Call,
    Class,
    External,
    Field,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    Pending,
    Scope,
)
from evalgap.semantics.limits import STEP_LIMIT, OutOfSteps
from evalgap.semantics.machine import JumpKind, Machine
from evalgap.semantics.source import FunctionKey
from evalgap.semantics.values import (
    CONSTANT_TYPES,
    DECORATED,
    MISSING,
    NOTHING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Unknown,
    Value,
    derived,
    functions_in,
    tagged,
)
from evalgap.semantics.visits import RUNS_CODE, Check

MAX_DEPTH: Final = 40
ASIDE_STEPS: Final = 600
"""How far to follow a call that leads to nothing watched."""
BRIEF_STEPS: Final = 30
ASIDE_BUDGET: Final = 4_000
"""Once one run has spent this many steps on such calls, it follows them only briefly."""
_SENDS_REQUESTS: Final = ("get", "post", "put", "patch", "delete", "request", "send")
_TAKES_TOOLS: Final = re.compile(r"(install|register|add|set|use|with)_\w*tool")
_ASSERTS: Final = re.compile(r"assert|expect|should|verify|snapshot|regression|\bcheck")
_CALLS_BY_NAME: Final = re.compile(r"dispatch|invoke|execute|^_?(a?call|a?run|get_tool|use_tool)")


def call(vm: Machine, callee: Value, args: Sequence[Value], kwargs: dict[str, Value] | None = None) -> Value:
    return invoke(vm, callee, Call(list(args), kwargs or {}))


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
        call = Call(call.args, call.kwargs, callee.this, call.is_open, call.spread)
        if callee.lifts and any(type(argument) is Cases for argument in call.args):
            return vm.lift(
                lambda *args: callee.model(vm, Call(list(args), call.kwargs, call.this)), *call.args
            )
        return callee.model(vm, call)
    if kind is Function:
        if callee.model:
            return callee.model(vm, call)
        if callee.definition.is_coroutine:
            return Pending(lambda: enter(vm, callee, call))
        return enter(vm, callee, call)
    if kind is Partial:
        whole = Call([*callee.args, *call.args], callee.kwargs | call.kwargs, None, call.is_open)
        return invoke(vm, callee.target, whole)
    if kind is Class or kind is LibraryClass:
        return construction.instantiate(vm, callee, call)
    if kind is Cases:
        return vm.each(callee, lambda case: invoke(vm, case, call))
    if (method := objects.special(vm, callee, "__call__")) is not MISSING:
        return invoke(vm, method, call)
    return _unmodelled(vm, callee, call)


def enter(
    vm: Machine, function: Function, call: Call, on_yield: Callable[[Value], None] | None = None
) -> Value:
    """Runs a function's body. A generator runs to its end, unless `on_yield` takes what it yields."""
    definition = function.definition
    vm.reads.add(definition.read)
    is_test = definition.file.is_test
    matters = bool(is_test or on_yield or not vm.stack or vm.focus.matters(definition))
    is_out_of_steps = vm.steps > STEP_LIMIT and not is_test
    if is_out_of_steps or len(vm.stack) > MAX_DEPTH:
        return _skip(vm, function, call, matters)
    max_reentries = 1 if matters else 2
    if vm.stack.count(definition) > max_reentries:
        # Deeper calls are taken to do the same, unless an eval's helper is counting its way somewhere.
        may_be_counting = vm.is_eval and not vm.inside_unit and any(type(each) is int for each in call.args)
        return _skip(vm, function, call, matters and may_be_counting)
    if matters and vm.aside is None:
        return _run_body(vm, function, call, on_yield)
    if matters:
        return _resuming(vm, partial(_run_body, vm, function, call, on_yield))
    if vm.aside is None:
        return _aside(vm, function, call)
    return _run_body(vm, function, call, None) if vm.steps < vm.aside else _skip(vm, function, call, False)


def _aside(vm: Machine, function: Function, call: Call) -> Value:
    """Follows a call that leads to nothing watched, for its result alone, while that stays cheap."""
    before, jumps, steps = vm.heap.now, len(vm.jumps), vm.steps
    allowance = _allowance(vm, function, call)
    is_too_long = len(function.definition.statements) > allowance // 4
    if is_too_long or function.definition in vm.abandoned:
        vm.abandoned.add(function.definition)
        return _skip(vm, function, call, False)
    vm.aside, vm.deadline = steps + allowance, steps + 2 * allowance
    try:
        return _run_body(vm, function, call, None)
    except OutOfSteps:
        if vm.aside is None:
            raise
        vm.heap.restore(before)
        del vm.jumps[jumps:]
        vm.abandoned.add(function.definition)
        return _skip(vm, function, call, False)
    finally:
        vm.steps_aside += vm.steps - steps if vm.aside else 0
        vm.aside, vm.deadline = None, 2 * STEP_LIMIT


def _allowance(vm: Machine, function: Function, call: Call) -> int:
    """Results matter most to a unit and to the eval itself, and little to the code between the two."""
    may_be_wrapper = function.definition.outer or any(
        type(each) in (Function, Partial) for each in call.args[:3]
    )
    if may_be_wrapper:
        return ASIDE_STEPS
    is_between = vm.is_eval and not vm.thorough and not vm.inside_unit and not vm.stack[-1].file.is_test
    budget = 2 * ASIDE_BUDGET if vm.thorough else ASIDE_BUDGET
    return BRIEF_STEPS if is_between or vm.steps_aside > budget else ASIDE_STEPS


def _resuming(vm: Machine, action: Callable[[], Value]) -> Value:
    """Runs code that matters, which an aside led to. If something watched runs, it is an aside no longer."""
    limits, seen = (vm.aside, vm.deadline), len(vm.visits) + len(vm.runs)
    vm.aside, vm.deadline = None, 2 * STEP_LIMIT
    try:
        return action()
    finally:
        if seen == len(vm.visits) + len(vm.runs):
            vm.aside, vm.deadline = limits


def _run_body(vm: Machine, function: Function, call: Call, on_yield: Callable[[Value], None] | None) -> Value:
    definition, closure = function.definition, function.closure
    scope = vm.heap.new(Scope(_arguments(vm, function, call), closure.module, closure, definition))
    if function.home and call.args:
        scope.this = (function.home, call.args[0])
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
    name = definition.node.name
    if matters:
        reason = f"following `{name}` would pass the limit on steps or depth"
        vm.doubt(reason, functions=callbacks | {definition.key}, is_limit=True)
    elif (callbacks and name != "__init__") or definition.outer:
        # A wrapper calls the function that it closes over.
        callbacks |= functions_in([function.vars.get("__wrapped__")], 2)
        reason = f"`{name}` was not followed, and may call what it is given"
        vm.doubt(reason, functions=callbacks, is_limit=True)
    vm.risks += 1
    containers.forget(vm, arguments)
    if name == "__init__" and isinstance(this := call.get(0), Instance) and vm.heap.owns(this):
        this.is_open = True
    return carrying(vm, [*arguments, Unknown(hints=definition.strings)], lost=True)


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


def _unmodelled(vm: Machine, callee: Value, call: Call) -> Value:
    for ask in vm.library.on_unmodelled:
        if (answer := ask(vm, callee, call)) is not MISSING:
            return answer
    vm.risks += 1
    awaited = [finish(vm, each) for each in call.args if type(each) is Pending]
    if awaited:
        return awaited[0]
    arguments = [*call.args, *call.kwargs.values()]
    if type(callee) is External and callee.last[:1].isupper():
        return vm.heap.new(Instance(callee, {"args": tuple(call.args), **call.kwargs}, is_open=True))

    known = callee if type(callee) is Unknown else Unknown(holds=functions_in([callee]))
    name = callee.last if type(callee) is External else known.name
    given = functions_in(arguments, 5)
    if given and known.of is not None:
        vm.heap.write(known.of, given, Unknown(holds=given))
    takes_one_function = len(arguments) == 1 and type(arguments[0]) is Function
    is_library_decorator = takes_one_function and not name and not known.lost
    if is_library_decorator:
        # It is taken to leave the function callable as it was.
        vm.heap.write(arguments[0], DECORATED, True)
        return arguments[0]
    follows_a_unit = vm.visits and not vm.inside_unit
    if follows_a_unit and _ASSERTS.search(callee.name if type(callee) is External else name):
        checks.verify(vm, UNKNOWN, Check.LOOSE)
    if vm.is_eval and not known.run:
        _record_doubt(vm, known, name, arguments, given)
    return carrying(vm, [known, *arguments], holds=given, of=known.of)


def _record_doubt(
    vm: Machine, callee: Unknown, name: str, arguments: list[Value], given: frozenset[FunctionKey]
) -> None:
    functions: frozenset[FunctionKey] = NOTHING
    may_send_to_app = name in _SENDS_REQUESTS and callee.of
    is_called_by_variable = type(getattr(vm.node, "func", None)) in (ast.Name, ast.Subscript)
    if RUNS_CODE.search(name) or may_send_to_app:
        functions = callee.holds | given
    elif not name or (callee.holds and is_called_by_variable):
        functions = callee.holds | (functions_in(arguments, 2) if callee.holds else given)
    elif _TAKES_TOOLS.search(name):
        functions = given
    may_be_ours = callee.lost or callee.holds
    may_be_anything = callee.lost and not name
    names = {name} if name and may_be_ours else set()
    if may_be_anything or _CALLS_BY_NAME.search(name):
        names.update(each for each in arguments[:2] if type(each) is str)
    if may_be_anything or (callee.lost and RUNS_CODE.search(name)):
        names.update(hint for hint in callee.hints if hint.isidentifier())
    if vm.inside_unit:
        # Inside a tool, a like-named method is its dependency's.
        names = set()
    if functions or names:
        what = f"`{name}`" if name else "a function"
        reason = f"{what} is called here, and which code that runs could not be worked out"
        vm.doubt(reason, names=frozenset(names), functions=functions)


def carrying(
    vm: Machine,
    sources: Sequence[Value],
    lost: bool = False,
    holds: frozenset[Value] = NOTHING,
    of: Value = None,
) -> Value:
    """An unknown result that still depends on whatever its sources depend on."""
    traced = next((each for each in sources if type(each) is Cases and each.options[0][0]), None)
    if traced is not None:
        others = [each for each in sources if each is not traced]
        cases = [
            (guard, vm.plain(carrying(vm, [option, *map(vm.plain, others)], lost, holds, of)))
            for guard, option in vm.live(traced)
        ]
        return Cases(tuple(cases)) if len(cases) > 1 else tagged(cases[0][1], cases[0][0])
    base = derived(*(each for each in sources if type(each) is str or type(each) not in CONSTANT_TYPES))
    carries_nothing = base is UNKNOWN and not (lost or holds or of)
    if carries_nothing:
        return UNKNOWN
    return Unknown(lost or base.lost, "", base.holds | holds, base.hints, base.run, NOTHING, of)
