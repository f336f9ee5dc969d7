"""Calls of code that has neither source nor a model, and the doubt that they leave.

A unit is in doubt just where something that can run it reaches such a call. A result that reaches one in a
test may be checked there.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Final

from evalgap.index.source import Dependency, FunctionKey, ReadKind, last_name
from evalgap.interpreter import kinds
from evalgap.interpreter.escapes import (
    Handover,
    is_unmodelled,
    methods_of,
    only_describes,
    only_inspects,
    runnable_with,
    runs_nothing,
)
from evalgap.interpreter.execution import assertions, calls, modules, skimming
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    DECORATED,
    LENT,
    MAX_CHOICES,
    MISSING,
    NOTHING,
    UNKNOWN,
    Cases,
    Map,
    Unknown,
    Value,
    contents_of,
    derived,
    functions_in,
    hints_of,
    tagged,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    LocalModule,
    Pending,
    Scope,
    own_members,
)
from evalgap.interpreter.visits import RUNS_CODE, Check

_ASSERTS: Final = re.compile(r"assert|expect|should|verify|snapshot|regression|\bcheck")
_CALLS_BY_NAME: Final = re.compile(r"dispatch|invoke|execute|^_?(a?call|a?run|get_tool|use_tool)")
_CLASS_NAME: Final = re.compile(r"[A-Z](?![A-Z]*_[A-Z_]+$)")
_IMPORT_PATH: Final = re.compile(r"(?P<module>\w[\w.]*)[:.](?P<name>\w+)")
_SCRIPT: Final = re.compile(r"(?P<stem>\w+)\.py\b")
_LOOKS_UP: Final = re.compile(r"a?(get|find|lookup|resolve)(_|$)")
_HOOK: Final = re.compile(r"default|cls|key|object_\w*hook|parse_(int|float|constant)|on(error|exc)")


def doubt_hooks(vm: Machine, call: Call) -> bool:
    """For a function that calls nothing but what it is given as `default=` or the like.

    True if that may change its result.
    """
    hooks = {name: each for name, each in call.kwargs.items() if each is not None and _HOOK.fullmatch(name)}
    for name, hook in hooks.items() if vm.is_eval else ():
        methods = frozenset(key for _, key in methods_of(hook)) if type(hook) is Class else NOTHING
        if functions := methods | functions_in([hook], 3):
            reason = f"what is given as `{name}` may be called here, and is not followed"
            vm.doubt(reason, functions=functions)
    # A type such as `float` or `Decimal` leaves each number equal to what it was.
    return any(not name.startswith("parse_") or type(hook) is Function for name, hook in hooks.items())


def note_handover(vm: Machine, library: str, functions: frozenset[FunctionKey]) -> None:
    if not vm.is_eval and vm.scope and vm.node and vm.library.is_unknown(library):
        vm.facts.append(Handover(library, vm.scope.module.file.span(vm.node), functions))


def call_unknown(vm: Machine, callee: Value, call: Call) -> Value:
    for ask in vm.library.on_unmodelled:
        if (answer := ask(vm, callee, call)) is not MISSING:
            return answer
    vm.risks += 1
    awaited = [calls.finish(vm, each) for each in call.args if type(each) is Pending]
    if awaited:
        return awaited[0]
    arguments, member = [*call.args, *call.spread, *call.kwargs.values()], _as_member(vm, callee)
    is_inspection = type(callee) is External and only_inspects(callee.name)
    if not is_inspection or "validate" in member.name:
        _may_check(vm, callee.name if type(callee) is External else member.name, arguments)
    may_import = vm.is_eval and not is_inspection and (member.library or type(callee) is External)
    named = _named_by_path(vm, arguments) if may_import else ()
    given = runnable_with([*arguments, *named], vm.focus.watched)
    if vm.library.is_unknown(member.library) and not is_inspection:
        given |= _lend(vm, member, arguments) | _patched_into(vm, member.library)
    if is_inspection:
        doubt_hooks(vm, call)
    if given and not is_inspection:
        note_handover(vm, member.library, given)
    takes_one_function = len(arguments) == 1 and type(arguments[0]) is Function
    is_decorator = takes_one_function and not member.name and not member.lost
    if vm.is_eval and not is_inspection and not is_decorator:
        skimming.forget_callbacks(vm, arguments)
    if type(callee) is External and _CLASS_NAME.match(member.name):
        # A known library's object waits to be used. An unknown one's may act at once, or on any touch.
        if given and not is_inspection and (member.library or _is_discarded(vm, member.name)):
            _record_doubt(vm, member, call, given)
        return vm.heap.new(Instance(callee, {"args": tuple(call.args), **call.kwargs}, is_open=True))

    if type(member.of) is Instance and not runs_nothing(member.name):
        skimming.forget_state(vm, member.of)
    held = _held_by_receiver(vm, member)
    is_kept = bool(given) and _keep(vm, member, given)
    if is_decorator:
        # A library's decorator, which is taken to leave the function callable as it was.
        vm.heap.write(arguments[0], DECORATED, True)
        return arguments[0]
    if vm.is_eval and not member.run and not is_inspection:
        is_method = type(callee) is not External
        is_inert = is_method and runs_nothing(member.name) and not _may_be_request(member, call)
        if not is_inert:
            _record_doubt(vm, member, call, given | held)
        elif given and not is_kept:
            _record_doubt(vm, member, call, given)
        elif member.lost or member.holds:
            _record_doubt(vm, member, call, NOTHING)
    key = call.args[0] if call.args and type(call.args[0]) is str and _LOOKS_UP.match(member.name) else ""
    holds = NOTHING if only_describes(member.name) else given | held
    of = member.of if is_unmodelled(member.of) else None
    origin = Unknown(holds=holds, of=of, library=member.library, key=key)
    return carrying(vm, [member, *arguments], origin)


def _lend(vm: Machine, member: Unknown, arguments: Sequence[Value]) -> frozenset[FunctionKey]:
    """A library that has one of the repository's objects may add methods to it, and call its own by name."""
    kept = (
        [*member.of.vars.values(), *contents_of(member.of.vars.get("args"))]
        if type(member.of) is Instance
        else []
    )
    found: frozenset[FunctionKey] = NOTHING
    for each in (one for given in (*arguments, *kept) for one in contents_of(given)[:MAX_CHOICES] or [given]):
        if type(each) is Instance and type(each.cls) is Class:
            names, methods = hints_of(arguments), methods_of(each.cls)
            named = frozenset(key for name, key in methods if name in names or name.startswith("on_"))
            found |= named
            if not vm.inside_unit and (named or LENT not in each.vars):
                held = named | functions_in([each.vars.get(LENT)])
                vm.heap.write(each, LENT, Unknown(holds=held, library=member.library))
    return found


def _patched_into(vm: Machine, library: str) -> frozenset[FunctionKey]:
    """A library may itself call what an eval has put in the place of one of its functions."""
    patches = vm.patched.vars.items()
    own = [each for name, each in patches if type(name) is str and name.startswith(f"{library}.")]
    return functions_in(own, 3)


def store_in_unknown(vm: Machine, target: Value, value: Value) -> None:
    """For an assignment to an attribute or an item of what a library with no model made."""
    library = target.package if type(target) is External else target.library
    if vm.library.is_unknown(library) and (
        units := runnable_with([value], vm.focus.watched) & vm.focus.watched
    ):
        vm.doubt(f"`{library}` is given this, and may run it", functions=units, library=library)


def _is_from_test(vm: Machine) -> bool:
    return vm.is_eval and vm.scope is not None and vm.scope.module.file.is_test


def _named_by_path(vm: Machine, arguments: Sequence[Value]) -> Iterator[Value]:
    """What a library is pointed to with text such as "shop.agent:build", or a test's "ui.py"."""
    settings = [inner for each in arguments if type(each) is Map for inner in contents_of(each)]
    for each in (*arguments, *settings):
        if type(each) is str and _is_from_test(vm) and (script := _SCRIPT.search(each)):
            stem = script["stem"]
            vm.dependencies.add(Dependency(ReadKind.NAME, stem))
            yield from map(LocalModule, vm.codebase.scripts_called(stem))
        elif type(each) is str and (path := _IMPORT_PATH.fullmatch(each)) and vm.scope:
            module = modules.find_module(vm, path["module"], vm.scope.module.file.path)
            if type(module) is LocalModule:
                yield (found := modules.module_attribute(vm, module.path, path["name"]))
                yield from own_members(found).values() if type(found) is Class else ()


def _as_member(vm: Machine, callee: Value) -> Unknown:
    if type(callee) is Unknown:
        return callee
    if type(callee) is External:
        return Unknown(
            name=callee.last, library=callee.package if vm.library.is_unknown(callee.package) else ""
        )
    return Unknown(of=callee) if type(callee) is Instance else UNKNOWN


def _held_by_receiver(vm: Machine, member: Unknown) -> frozenset[FunctionKey]:
    # What a unit inherits from a library, and calls on itself, is there to serve it.
    serves_unit = vm.inside_unit and not is_unmodelled(member.of) and not RUNS_CODE.search(member.name)
    return (
        member.holds if serves_unit or not member.of else runnable_with([member, member.of], vm.focus.watched)
    )


def _is_discarded(vm: Machine, name: str) -> bool:
    statement = vm.statement
    return type(statement) is ast.Expr and statement.value is vm.node and last_name(statement.value) == name


def _may_be_request(member: Unknown, call: Call) -> bool:
    """`get` is a dict's method, and also a web client's."""
    path = call.get(0, "url")
    return member.name == "get" and not (type(path) is str and "/" not in path) and member.of is not None


def _keep(vm: Machine, member: Unknown, given: frozenset[FunctionKey]) -> bool:
    """Has a method's object hold what the method is given. False if that object cannot be told."""
    if member.of is not None:
        vm.heap.write(member.of, given, Unknown(holds=given))
        return True
    node = vm.node
    while isinstance(node, ast.Call | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    scope: Scope | None = vm.scope
    while isinstance(node, ast.Name) and scope is not None:
        if type(receiver := scope.vars.get(node.id)) is Unknown:
            vm.heap.write(scope, node.id, replace(receiver, holds=receiver.holds | given))
            return True
        scope = None if node.id in scope.vars else scope.enclosing
    return False


def _may_check(vm: Machine, name: str, arguments: Sequence[Value]) -> None:
    if not vm.visits or vm.inside_unit:
        return
    if _ASSERTS.search(name):
        assertions.verify(vm, UNKNOWN, Check.LOOSE)
    elif _is_from_test(vm) and vm.check_limit and not runs_nothing(name):
        assertions.may_depend_on(vm, arguments)


def _record_doubt(vm: Machine, member: Unknown, call: Call, functions: frozenset[FunctionKey]) -> None:
    # Inside a tool, a like-named method is its dependency's.
    names = NOTHING if vm.inside_unit else _names_meant(vm, member, call)
    if functions or names:
        what = f"`{member.name}`" if member.name else "a function"
        vm.doubt(
            f"{what} is called here, and which code that runs could not be worked out",
            names=names,
            functions=functions,
            method=member.name,
            keywords=frozenset(call.kwargs),
            key=member.key,
            library=member.library if functions and vm.library.is_unknown(member.library) else "",
        )


def _names_meant(vm: Machine, member: Unknown, call: Call) -> frozenset[str]:
    """The names of the units that a call may run although it was not seen to be given them."""
    name, may_be_anything = member.name, member.lost and not member.name
    names = {name} if name and (member.lost or member.holds) else set()
    may_look_up = member.library and _is_from_test(vm) and not runs_nothing(name)
    if may_be_anything or may_look_up or _CALLS_BY_NAME.search(name):
        names.update(each for each in [*call.args, *call.kwargs.values()][:2] if type(each) is str)
    if may_be_anything or (member.lost and RUNS_CODE.search(name)):
        names.update(hint for hint in member.hints if hint.isidentifier())
    return frozenset(names)


def _wording(value: Value) -> Value:
    """What is made of an exception may repeat its message."""
    return value.vars.get("args") if type(value) is Instance and kinds.is_exception(value.cls) else value


def carrying(vm: Machine, sources: Sequence[Value], origin: Unknown = UNKNOWN) -> Value:
    """An unknown result that is like `origin`, and still depends on whatever its sources depend on."""
    traced = next((each for each in sources if type(each) is Cases and each.options[0][0]), None)
    if traced is not None:
        others = [each for each in sources if each is not traced]
        cases = [
            (guard, vm.plain(carrying(vm, [option, *map(vm.plain, others)], origin)))
            for guard, option in vm.live(traced)
        ]
        return Cases(tuple(cases)) if len(cases) > 1 else tagged(cases[0][1], cases[0][0])
    base = derived(
        *(_wording(each) for each in sources if type(each) is str or type(each) not in CONSTANT_TYPES)
    )
    if base is UNKNOWN and not (origin.lost or origin.holds or origin.of or origin.library):
        return UNKNOWN
    lost, holds = origin.lost or base.lost, base.holds | origin.holds
    return Unknown(
        lost, "", holds, base.hints, base.run, of=origin.of, library=origin.library, key=origin.key
    )
