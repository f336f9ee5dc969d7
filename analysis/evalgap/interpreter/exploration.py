"""Exploration: runs a main block, or a function that no known caller reaches, with unknown arguments."""

from __future__ import annotations

import ast
from collections.abc import Callable

from evalgap.index.source import Definition, SourceFile, kept_with_definition
from evalgap.interpreter.execution import calls, construction, expressions, handlers, objects, statements
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Function,
    Instance,
    Module,
    Scope,
    unwrapped,
)


def main_block(file: SourceFile) -> list[ast.stmt]:
    """The body of `if __name__ == "__main__":`."""
    tests = (each for each in file.parsed.tree.body if isinstance(each, ast.If))
    return next((each.body for each in tests if "__main__" in file.lines[each.lineno - 1]), [])


def run_block(vm: Machine, module: Module, block: list[ast.stmt]) -> None:
    """Runs a script's statements, until one of them can only exit."""
    scope = vm.heap.new(Scope({}, module, module, None))
    for node in block:
        start, dead_ends = len(vm.jumps), len(vm.dead_ends)
        statements.run_forgivingly(vm, [node], scope)
        raised = vm.take(start, JumpKind.RAISE) if len(vm.dead_ends) > dead_ends else []
        if exits := handlers.sort_out(vm, raised, External("builtins.SystemExit"))[0]:
            del vm.dead_ends[dead_ends:]
            vm.meet([(jump.version, None) for jump in exits])
            return


def function_for(vm: Machine, module: Module, definition: Definition) -> Function:
    """A definition as a function, in its class if it has one. Names of enclosing functions are unknown."""
    function = vm.heap.new(Function(definition, module))
    owner: Value = module
    for name in definition.key.symbol.split(".")[:-1]:
        owner = vm.plain(owner.vars.get(name)) if isinstance(owner, Module | Class) else None
    function.defining_class = owner if type(owner) is Class else None
    return function


def any_arguments(vm: Machine, function: Function) -> Call:
    """Arguments that stand for whatever a caller might pass."""
    definition = function.definition
    given = {
        each.arg: construction.example_of(vm, each.annotation, function.closure)
        for each in definition.parameters
    }
    first = definition.positional[0] if definition.positional else None
    if function.defining_class and first in ("self", "cls"):
        del given[first]
        builds = definition.node.name != "__init__"
        return Call(
            [
                function.defining_class
                if first == "cls"
                else any_instance(vm, function.defining_class, builds)
            ],
            given,
        )
    return Call([], given)


def any_instance(vm: Machine, cls: Class, builds: bool) -> Value:
    before = vm.heap.now
    if builds:
        init = unwrapped(objects.find_attribute(vm, cls, "__init__"))
        given = (
            {
                each.arg: construction.example_of(vm, each.annotation, init.closure)
                for each in init.definition.parameters[1:]
            }
            if init
            else {}
        )
        if ends := vm.attempt(lambda: calls.invoke(vm, cls, Call([], given, None, is_open=True))):
            return ends[0][1]
    vm.heap.restore(before)
    return vm.heap.new(Instance(cls, {}, is_open=True))


def run_anyhow(vm: Machine, function: Function) -> Value:
    """Runs a function with any arguments. If it cannot return, the state stays as it was."""
    before = vm.heap.now
    vm.scope, vm.node = function.closure, function.definition.node
    ends = vm.attempt(lambda: calls.enter(vm, function, any_arguments(vm, function)))
    vm.heap.restore(ends[0][0] if ends else before)
    return ends[0][1] if ends else UNKNOWN


def run_with_closures(
    vm: Machine, module: Module, definition: Definition, wanted: Callable[[str], object]
) -> None:
    """Runs a function, and then each wanted function inside it, as a caller of its result might."""
    vm.closures = closures = [function_for(vm, module, definition)]
    done: set[Definition] = set()
    for function in closures:
        inner = function.definition
        is_waiting = inner.dependency == definition.dependency and inner not in done
        if is_waiting and (inner is definition or wanted(inner.body_text)):
            done.add(inner)
            run_anyhow(vm, function)


def value_at_rest(vm: Machine, module: Module, around: Definition | None, node: ast.expr) -> Value:
    """What a constant, a lambda, a name or a chain of attributes stands for in code that is not running."""

    def evaluate(node: ast.expr) -> Value:
        if type(node) is ast.Lambda:
            return function_for(vm, module, module.file.definition(node, around))
        if type(node) is ast.Attribute:
            return objects.get_attribute(vm, evaluate(node.value), node.attr)
        if type(node) is ast.Name:
            return _name_at_rest(vm, module, around, node.id)
        return node.value if type(node) is ast.Constant else UNKNOWN

    before, facts = vm.heap.now, len(vm.facts)
    ends = vm.attempt(lambda: vm.plain(evaluate(node)))
    if not ends:
        vm.heap.restore(before)
    del vm.facts[facts:]
    return ends[0][1] if ends else UNKNOWN


def _name_at_rest(vm: Machine, module: Module, around: Definition | None, name: str) -> Value:
    """A local object is known only by its class."""
    if around is None:
        return expressions.look_up(vm, name, module)
    for parameter in (each for each in around.parameters if each.arg == name):
        cls = function_for(vm, module, around).defining_class if name in ("self", "cls") else None
        if cls:
            return cls if name == "cls" else any_instance(vm, cls, builds=False)
        return construction.example_of(vm, parameter.annotation, module)
    match _first_bindings(around).get(name):
        case ast.FunctionDef() | ast.AsyncFunctionDef() as inner:
            return function_for(vm, module, module.file.definition(inner, around))
        case ast.ImportFrom() as statement:
            statements.run(vm, [statement], scope := vm.heap.new(Scope({}, module, module, None)))
            return expressions.look_up(vm, name, scope)
        case ast.Assign(_, value):
            return construction.example_of(vm, getattr(value, "func", None), module)
    return _name_at_rest(vm, module, around.outer, name)


@kept_with_definition
def _first_bindings(function: Definition) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for statement in reversed(function.statements):
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.Assign([ast.Name(name), *_]):
                found[name] = statement
            case ast.ImportFrom(_, aliases):
                found |= {each.asname or each.name: statement for each in aliases}
    return found


def evaluate_at_end(vm: Machine, function: Function, node: ast.expr) -> Value:
    """The value of an expression in a function's last statement."""
    vm.scope, vm.node = function.closure, function.definition.node
    call, definition = any_arguments(vm, function), function.definition
    names = dict(zip(definition.positional, call.args, strict=False)) | call.kwargs
    scope = vm.heap.new(Scope(names, function.closure.module, function.closure, definition))
    statements.run_forgivingly(vm, definition.node.body[:-1], scope)
    return expressions.evaluate(vm, node, scope)
