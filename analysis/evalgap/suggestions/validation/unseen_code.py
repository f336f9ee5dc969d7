"""Finds code that a test may run although the interpreter does not: callbacks, special methods, clean-up."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple

from evalgap.index.source import Definition, last_name, names_in, statements_in
from evalgap.interpreter.execution import calls, expressions, objects, statements
from evalgap.interpreter.heap import ROOT, changes
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import UNKNOWN, Unknown, Value, alternatives, contents_of, functions_in
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    Native,
    Partial,
    Scope,
    class_attribute,
    own_lineage,
    unwrapped,
)
from evalgap.suggestions.goals import blocks_of
from evalgap.suggestions.nodes import dotted
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.validation.broken_guards import undecided

MAX_DEPTH: Final = 3
"""How far into containers and attributes objects are looked for."""
_TAKES_FUNCTIONS: Final = re.compile(
    r"reduce|starmap|accumulate|map|filter(false)?|(take|drop)while|groupby|cmp_to_key|iter|call|defaultdict"
    r"|register|finalize|signal"
)
_FUNCTION_KEYWORD: Final = re.compile(
    r"key|default|cls|repl|func|predicate|\w*(hook|factory|callback)|parse_\w+"
)
_ONLY_KEEPS: Final = ("Field", "field", "PrivateAttr", "partial", "isinstance", "issubclass", "cast")
"""Whatever calls what these are given is followed in turn."""
_METHOD_CALLED: Final = {"closing": "close", "aclosing": "aclose", "file": "write", "stream": "write"}
"""By a function of this name, or by one that has this parameter, on the object that it is given."""
_SPECIAL: Final = re.compile(
    r"__(?!(init|call|a?enter|post_init|init_subclass)__)\w+__|(?i:(async)?tear_?down.*)"
)
"""The others are followed wherever they are used."""
_HOOK: Final = re.compile(r"(?i)validator|serializer|computed_field")


class Unseen(NamedTuple):
    action: Callable[[], Value]
    """Runs it, with whatever is not known left open."""
    outlives_mocks: bool = False


class Callback(NamedTuple):
    value: Value
    written: ast.expr
    is_called: bool
    """Whether the library is known to call it, and not only may."""


def callbacks_in(point: ProgramPoint, callee: Value, call: Call, name: str) -> Iterator[Callback]:
    """What a library may call of the arguments that it is given."""
    if name in _ONLY_KEEPS:
        return
    node = point.node if isinstance(point.node, ast.Call) else ast.Call(ast.Name(""), [], [])
    keywords = {each.arg: each.value for each in node.keywords}
    given = [(name, each, [*node.args[at:], node.func][0]) for at, each in enumerate(call.args)]
    given += [(key, each, keywords.get(key, node.func)) for key, each in call.kwargs.items()]
    for role, argument, written in given:
        takes_functions = type(callee) is not Unknown and _TAKES_FUNCTIONS.fullmatch(role)
        is_called = bool(takes_functions if role is name else _FUNCTION_KEYWORD.fullmatch(role))
        for value in alternatives(argument):
            if method := _METHOD_CALLED.get(role):
                bound = point.work_out(partial(objects.get_attribute, point.vm, value, method))
                yield Callback(bound, dotted(written, method), True)
            elif unwrapped(value) or type(value) in (Partial, Native):
                yield Callback(value, written, is_called and type(callee) is not Native)
            elif is_called and (type(value) in (Class, External) or (type(value) is Unknown and value.name)):
                yield Callback(value, written, True)


def calling(point: ProgramPoint, callback: Value, *arguments: Value) -> Unseen:
    vm = point.vm
    return Unseen(lambda: calls.finish(vm, calls.invoke(vm, callback, Call([*arguments], {}, is_open=True))))


def registered_with(point: ProgramPoint, function: Function) -> Iterator[Function]:
    """The functions that a library's wrapper was given to call in its place, as `singledispatch` is."""
    if "<decorated>" in function.vars:
        for key in sorted(functions_in(each for each in function.vars.values() if type(each) is Unknown)):
            if definition := point.vm.codebase.definition(key):
                is_beside = definition.file is function.definition.file
                scope = function.closure if is_beside else point.vm.modules.load(point.vm, key.path)
                yield Function(definition, scope)


def passed_over(point: ProgramPoint, reached: set[ast.AST]) -> Iterator[Unseen]:
    """What the interpreter leaves out of a statement, or leaves undone after it."""
    vm, node, scope = point.vm, point.node, point.scope
    left: Sequence[ast.expr | None] = ()
    match node:
        case ast.Expr(ast.Call() as dropped) if dropped not in reached:
            left = [dropped]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            left = [*node.args.defaults, *node.args.kw_defaults]
        case ast.Raise():
            left = [node.cause]
    for each in left:
        if each and ast.Call in map(type, ast.walk(each)):
            yield Unseen(partial(expressions.evaluate, vm, each, scope))
    if isinstance(getattr(node, "value", None), ast.Yield) and scope.definition:
        for block in _blocks_after(scope.definition.node, node):
            if block and block[0] not in reached:
                yield Unseen(partial(statements.run, vm, block, scope))


def idle_handlers(point: ProgramPoint, reached: set[ast.AST]) -> Iterator[Unseen]:
    """A library may refuse a mock or a made-up value, and so lead to a handler that the run passed by."""
    vm, scope = point.vm, point.scope
    if not isinstance(node := point.node, ast.Try):
        return
    inside = set(statements_in(ast.Module(node.body, [])))
    later = (each for each in vm.points[point.order :] if each.scope is scope and each.node in inside)
    *_, last = point, *later

    def handle(handler: ast.ExceptHandler) -> None:
        vm.heap.restore(last.version)
        vm.heap.write(scope, handler.name, vm.heap.new(Mock()))
        statements.run(vm, handler.body, scope)

    yield from (Unseen(partial(handle, each)) for each in node.handlers if each.body[0] not in reached)


def _blocks_after(holder: ast.AST, target: ast.AST) -> Iterator[list[ast.stmt]]:
    """What a generator may still do once it is resumed at the target."""
    for block in blocks_of(holder):
        for position, statement in enumerate(block):
            if target in ast.walk(statement):
                yield from _blocks_after(statement, target)
                yield block[position + 1 :]
                if isinstance(holder, ast.Try) and block is holder.body:
                    yield from (holder.orelse, holder.finalbody)


def objects_in(points: Sequence[ProgramPoint]) -> list[Instance]:
    """The instances of the repository's classes that these points made, or can have come by."""
    last = points[-1]
    last.vm.heap.restore(last.version)
    level: list[Value] = [each for each in changes(ROOT, last.version) if type(each) is Instance]
    for definition, module in dict.fromkeys((each.definition, each.scope.module) for each in points):
        if definition:
            names = sorted(definition.words & module.vars.keys())
            level += [last.value(ast.Name(name), module) for name in names]
    found: dict[Instance, None] = {}
    for _ in range(MAX_DEPTH):
        own = [
            each for each in level if type(each) is Instance and type(each.cls) is Class and each not in found
        ]
        found |= dict.fromkeys(own)
        level = [inner for each in level for inner in contents_of(each)]
        level += [inner for each in own for holder in (each, each.cls) for inner in holder.vars.values()]
    return list(found)


def special_methods(point: ProgramPoint, this: Instance, entered: set[Definition | None]) -> Iterator[Unseen]:
    """Those of an object's methods that Python or a library calls unasked."""
    classes = own_lineage(this.cls)
    members = {name: member for cls in reversed(classes) for name, member in cls.vars.items()}
    for name, member in members.items():
        if (function := unwrapped(member)) is None or type(member) is Instance:
            continue
        hooks = [each for each in function.definition.node.decorator_list if _HOOK.search(last_name(each))]
        if name.endswith("exit__"):
            opener = unwrapped(class_attribute(this.cls, name.replace("exit", "enter")))
            may_run = opener is None or opener.definition in entered
        else:
            may_run = bool(hooks or _SPECIAL.fullmatch(name))
        if may_run and not (hooks and function.definition in entered):
            given = [_validated(point, this, each) for each in hooks]
            yield _every_way(point, function, this, *given)._replace(outlives_mocks=name == "__del__")
    for cls in classes:
        for field, annotation in cls.fields.items():
            for hook in _annotated_hooks(point, annotation, cls.scope):
                yield calling(point, hook, this.vars.get(field, UNKNOWN))


def class_hooks(point: ProgramPoint, cls: Class, is_handed_over: bool = False) -> Iterator[Unseen]:
    """What calling a class runs besides `__init__`. A library that is given it may call any method."""
    for each in own_lineage(cls):
        named = (point.value(key.value, each.scope) for key in each.node.keywords if key.arg == "metaclass")
        for meta in named:
            if type(meta) is Class:
                hooks = (unwrapped(value) for name, value in meta.vars.items() if name.startswith("__"))
                yield from (_every_way(point, hook, cls) for hook in hooks if hook)
        members = each.vars.values() if is_handed_over else [each.vars.get("_missing_")]
        for function in filter(None, map(unwrapped, members)):
            yield _every_way(point, function, Instance(cls, is_open=True))


def tear_downs(point: ProgramPoint, scope: Scope) -> Iterator[Unseen]:
    for name, value in list(scope.vars.items()):
        if type(value) is Function and _SPECIAL.fullmatch(name) and not name.startswith("__"):
            yield calling(point, value)


def _every_way(point: ProgramPoint, function: Function, *arguments: Value) -> Unseen:
    """When it runs is not known, so neither is the state that it finds. An item of it keeps its type."""
    statements = function.definition.statements
    items = names_in(*(each.target for each in statements if isinstance(each, ast.For)))
    tests = [each for each in statements if isinstance(each, ast.If) and _typed_by(each.test) not in items]
    point.vm.stand_ins.update({each: undecided(each) for each in tests if each not in point.vm.stand_ins})
    return calling(point, function, *arguments)


def _typed_by(test: ast.expr) -> str | None:
    match test:
        case ast.Call(ast.Name("isinstance"), [ast.Name(name), ast.Name("dict" | "str" | "list")]):
            return name
    return None


def _validated(point: ProgramPoint, this: Instance, decorator: ast.expr) -> Value:
    """What a validator is given: its field, or all of them."""
    fields = [each.value for each in getattr(decorator, "args", ()) if isinstance(each, ast.Constant)]
    return this.vars.get(fields[0], UNKNOWN) if fields else point.vm.new_dict(dict(this.vars))


def _annotated_hooks(point: ProgramPoint, annotation: ast.expr, scope: Scope) -> Iterable[Value]:
    makers = (each for each in ast.walk(annotation) if isinstance(each, ast.Call) and each.args)
    return [point.value(each.args[0], scope) for each in makers if _HOOK.search(last_name(each))]
