"""Interprets `def`, `class` and `import` statements, and applies decorators."""

from __future__ import annotations

import ast
from functools import partial

from evalgap.index.source import FunctionNode, last_name
from evalgap.interpreter.escapes import Handover
from evalgap.interpreter.execution import calls, expressions, modules, objects, statements
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import DECORATED, MISSING, UNKNOWN, Cases, Unknown, Value
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    ClassBody,
    External,
    Function,
    Instance,
    LazyImport,
    LibraryClass,
    Native,
    Scope,
    class_attribute,
    unwrapped,
)


def run_def(vm: Machine, node: FunctionNode, scope: Scope) -> None:
    function = new_function(vm, node, scope)
    if node.decorator_list and last_name(node.decorator_list[0]) in ("setter", "deleter"):
        if type(getter := scope.vars.get(node.name)) is Function:
            vm.heap.write(getter, last_name(node.decorator_list[0]), function)
        return
    if vm.closures is not None:
        vm.closures.append(function)
    # An eval's decorators are read when it is run, so that editing them leaves its module as it was.
    value = function if function.definition.is_case else decorated(vm, node.decorator_list, function, scope)
    expressions.bind(vm, node.name, value, scope)


def new_function(vm: Machine, node: FunctionNode | ast.Lambda, scope: Scope) -> Function:
    definition = scope.module.file.definition(node, scope.definition)
    function = vm.heap.new(Function(definition, expressions.closure_of(scope)))
    if node.args.defaults or node.args.kw_defaults:
        at_hand = ((name, each) for name, each in definition.defaults.items() if _is_at_hand(each, scope))
        function.defaults = {name: expressions.evaluate(vm, each, scope) for name, each in at_hand}
    return function


def _is_at_hand(default: ast.expr, scope: Scope) -> bool:
    """Whether a default may differ by the time of a call, and costs no call or import to work out now."""
    match default:
        case ast.Name(name):
            value = scope.vars.get(name, MISSING)
            return bool(scope.definition) or (value is not MISSING and type(value) not in (LazyImport, Cases))
        case ast.Attribute(owner) | ast.Subscript(owner):
            return bool(scope.definition) and _is_at_hand(owner, scope)
        case ast.List(parts) | ast.Dict(values=parts):
            return all(type(each) is ast.Constant for each in parts)
    return False


def decorated(vm: Machine, decorators: list[ast.expr], value: Value, scope: Scope) -> Value:
    for node in reversed(decorators):
        decorator = expressions.evaluate(vm, node, scope)
        vm.scope, vm.node = scope, node
        if type(decorator) is not Native:
            for tell in vm.library.on_decorator:
                tell(vm, node, decorator, value)
        doubts, facts = len(vm.doubts), len(vm.facts)
        ends = vm.attempt(lambda: calls.call(vm, decorator, [value]))  # noqa: B023
        # Decorating a function does not run it.
        del vm.doubts[doubts:]
        vm.facts[facts:] = (each for each in vm.facts[facts:] if type(each) is not Handover)
        result = vm.meet(ends)
        results = [each for each in vm.choices(result) if not _is_opaque(each)]
        # A decorator that cannot be followed is taken to leave the function callable as it was.
        for each in results:
            if type(each) is Function and unwrapped(each) is each and each is not unwrapped(value):
                vm.heap.write(each, "__wrapped__", value)
        if results:
            value = result if type(result) is Cases and len(results) > 1 else results[0]
        elif type(value) is Function:
            vm.heap.write(value, DECORATED, True)
    return value


def _is_opaque(value: Value) -> bool:
    if isinstance(value, Instance):
        return type(value.cls) is External or type(value) is not Instance
    return value is None or type(value) is Unknown


def run_class(vm: Machine, node: ast.ClassDef, scope: Scope) -> None:
    bases = [_without_arguments(vm, base, scope) for base in node.bases]
    body = vm.heap.new(ClassBody({}, scope.module, scope, scope.definition))
    statements.run_forgivingly(vm, node.body, body)
    cls = vm.heap.new(Class(node, expressions.closure_of(scope), dict(body.vars), bases))
    if named := next((each.value for each in node.keywords if each.arg == "metaclass"), None):
        cls.metaclass = vm.plain(expressions.evaluate(vm, named, scope))
    for name, member in list(cls.vars.items()):
        if type(member) is Instance and class_attribute(member.cls, "__set_name__") is not MISSING:
            calls.call_method(vm, member, "__set_name__", [cls, name])
        if (function := unwrapped(member)) and function.defining_class is None and vm.heap.owns(function):
            function.defining_class = cls
    vm.scope, vm.node = scope, node
    for base in cls.mro[1:]:
        if type(base) is LibraryClass and base.on_subclass:
            base.on_subclass(vm, cls)
            break
    hook = next(
        (
            each
            for base in cls.mro[1:]
            if type(base) is Class and (each := base.vars.get("__init_subclass__"))
        ),
        None,
    )
    if hook:
        vm.maybe(lambda: calls.call(vm, hook, [cls]))
    _tell_metaclass(vm, cls)
    for tell in vm.library.on_class:
        tell(vm, cls)
    expressions.bind(vm, node.name, decorated(vm, node.decorator_list, cls, scope), scope)


def _tell_metaclass(vm: Machine, cls: Class) -> None:
    for name, first in (("__new__", cls.metaclass), ("__init__", cls)):
        if type(method := class_attribute(cls.metaclass, name)) is Function:
            arguments, before = [first, cls.name, tuple(cls.bases), vm.new_dict(dict(cls.vars))], vm.heap.now
            vm.meet(vm.attempt(partial(calls.enter, vm, method, Call(arguments, {}))) or [(before, None)])


def _without_arguments(vm: Machine, base: ast.expr, scope: Scope) -> Value:
    value = expressions.evaluate(vm, base.value if isinstance(base, ast.Subscript) else base, scope)
    return vm.choices(value)[0]


def run_import(vm: Machine, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
    path = scope.module.file.path
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.ImportFrom):
            imported = LazyImport(node.module or "", None if name == "*" else alias.name, path, node.level)
        else:
            imported = LazyImport(alias.name if alias.asname else name, None, path)
        if name == "*":
            scope.module.stars.append(imported)
        elif _is_mocked(vm, imported):
            expressions.bind(vm, name, UNKNOWN, scope)
        elif scope.definition is None:
            vm.heap.write(scope, name, imported)
        else:
            expressions.bind(vm, name, _import_in_function(vm, imported), scope)
            if isinstance(node, ast.Import):
                # It may be imported only for what it registers.
                modules.import_now(vm, LazyImport(alias.name, "__name__", path))


def _is_mocked(vm: Machine, imported: LazyImport) -> bool:
    """Whether a test's file, or one that is loaded before it, has put a mock in a local module's place."""
    codebase, path = vm.codebase, imported.importer
    if not any(imported.module in each.mocked for each in codebase.setups_around(path)):
        return False
    replaced = vm.patched.vars.get(("sys.modules", imported.module))
    may_be_restored = "sys.modules" in codebase.file(path).text and not isinstance(replaced, Instance)
    return not may_be_restored and codebase.resolve(imported.module, path) is not None


def _import_in_function(vm: Machine, imported: LazyImport) -> Value:
    vm.risks += 1
    replaced = vm.patched.vars.get(("sys.modules", imported.module), MISSING)
    if replaced is None:
        vm.throw(vm.error("ModuleNotFoundError", f"No module named '{imported.module}'"))
    if replaced is not MISSING:
        return objects.get_attribute(vm, replaced, imported.name) if imported.name else replaced
    return modules.import_now(vm, imported)
