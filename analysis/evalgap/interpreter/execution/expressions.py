"""Interprets expressions, and looks up and assigns names."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import (
    assertions,
    calls,
    conditions,
    containers,
    definitions,
    loops,
    modules,
    objects,
    operators,
    stores,
    unawaited,
)
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    CONSTANT_TYPES,
    LOST,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Cases,
    Many,
    Map,
    Unknown,
    Value,
    alternatives,
    derived,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    ClassBody,
    Instance,
    LazyImport,
    Module,
    Native,
    Scope,
    Super,
)

_BUILTINS: Final = {name: f"builtins.{name}" for name in vars(builtins)}


def evaluate(vm: Machine, node: ast.expr, scope: Scope) -> Value:
    # Names and constants are most of all expressions.
    if type(node) is ast.Name:
        value = scope.vars.get(node.id, MISSING)
        if value is MISSING or type(value) is LazyImport or scope.definition is None:
            return look_up(vm, node.id, scope)
        return value
    if type(node) is ast.Constant:
        return node.value if type(node.value) in CONSTANT_TYPES else UNKNOWN
    return _EVALUATORS.get(type(node), _unknown)(vm, node, scope)


def _unknown(vm: Machine, node: ast.expr, scope: Scope) -> Value:
    return UNKNOWN


def look_up(vm: Machine, name: str, scope: Scope) -> Value:
    current: Scope | None = scope
    while current is not None:
        value = current.vars.get(name, MISSING)
        if value is not MISSING:
            if type(value) is LazyImport:
                if value not in vm.followed:
                    vm.followed[value] = modules.follow(vm, value)
                return vm.followed[value]
            if type(value) is Cases and current.definition is None:
                return _with_imports_followed(vm, value)
            return value
        current = current.enclosing
    if scope.module.stars and (value := modules.module_name(vm, scope.module, name)) is not MISSING:
        return value
    if name in _BUILTINS:
        return modules.external(vm, _BUILTINS[name])
    if type(value := scope.module.for_typing.vars.get(name)) is LazyImport:
        return modules.follow(vm, value)
    return Unknown(True, name)


def _with_imports_followed(vm: Machine, value: Cases) -> Value:
    if not any(type(option) is LazyImport for option in alternatives(value)):
        return value
    return join(
        [modules.follow(vm, each) if type(each) is LazyImport else each for each in alternatives(value)]
    )


def bind(vm: Machine, name: str, value: Value, scope: Scope) -> None:
    vm.heap.write(scope.redirects.get(name, scope) if scope.redirects else scope, name, value)


def assign(vm: Machine, target: ast.expr, value: Value, scope: Scope) -> None:
    """Stores a value, or deletes the target if the value is `MISSING`."""
    if type(target) is ast.Name:
        bind(vm, target.id, value, scope)
    elif type(target) is ast.Attribute:
        stores.set_attribute(vm, evaluate(vm, target.value, scope), target.attr, value)
    elif type(target) is ast.Subscript and (owner := _owner_of_namespace(vm, target.value, scope)):
        stores.store(vm, owner, evaluate(vm, target.slice, scope), value)
    elif type(target) is ast.Subscript:
        containers.set_item(vm, evaluate(vm, target.value, scope), evaluate(vm, target.slice, scope), value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(vm, target.elts, value, scope)


def _owner_of_namespace(vm: Machine, node: ast.expr, scope: Scope) -> Module | Instance | None:
    """Whose names a dict holds, if it is written as `globals()`, `vars(x)` or `x.__dict__`."""
    match node:
        case ast.Call(ast.Name("globals")):
            return scope.module
        case ast.Call(ast.Name("vars"), [ast.Name() as name]) | ast.Attribute(ast.Name() as name, "__dict__"):
            return owner if isinstance(owner := vm.plain(evaluate(vm, name, scope)), Instance) else None
    return None


def _unpack(vm: Machine, targets: list[ast.expr], value: Value, scope: Scope) -> None:
    items = [MISSING] * len(targets) if value is MISSING else list(containers.items_of(vm, value))
    star = next((position for position, each in enumerate(targets) if type(each) is ast.Starred), None)
    if any(type(item) is Many for item in items) or len(items) < len(targets) - (star is not None):
        anything = join([present(item) for item in items] or [UNKNOWN])
        items = [Many(anything) if position == star else anything for position in range(len(targets))]
    if star is not None:
        end = len(items) - (len(targets) - star - 1)
        items[star:end] = [vm.new_list(items[star:end])]
    for target, item in zip(targets, items, strict=False):
        assign(vm, target.value if type(target) is ast.Starred else target, item, scope)


def _attribute(vm: Machine, node: ast.Attribute, scope: Scope) -> Value:
    return objects.get_attribute(vm, evaluate(vm, node.value, scope), node.attr)


def _subscript(vm: Machine, node: ast.Subscript, scope: Scope) -> Value:
    return containers.get_item(vm, evaluate(vm, node.value, scope), evaluate(vm, node.slice, scope))


def _slice(vm: Machine, node: ast.Slice, scope: Scope) -> Value:
    bounds = tuple(
        part and vm.plain(evaluate(vm, part, scope)) for part in (node.lower, node.upper, node.step)
    )
    known = all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0
    return slice(*bounds) if known else bounds


def _call(vm: Machine, node: ast.Call, scope: Scope) -> Value:
    func = node.func
    callee: Value
    if type(func) is ast.Attribute:
        if func.attr == "update" and (owner := _owner_of_namespace(vm, func.value, scope)):
            callee = Native(_update_namespace, owner, is_harmless=True)
        else:
            callee = objects.get_attribute(vm, evaluate(vm, func.value, scope), func.attr)
    elif type(func) is ast.Name and func.id == "super":
        return Super(*_elements(vm, node.args, scope)) if node.args[1:] else _super(scope)
    else:
        callee = evaluate(vm, func, scope)
    arguments = _elements(vm, node.args, scope) if node.args else []
    call, is_exact_spread = Call(arguments, {}), False
    for argument in arguments:
        if type(argument) is Many:
            position = arguments.index(argument)
            call.args, call.is_open, call.spread = arguments[:position], True, tuple(arguments[position:])
            break
    for keyword in node.keywords:
        value = evaluate(vm, keyword.value, scope)
        if keyword.arg:
            call.kwargs[keyword.arg] = value
        else:
            spread_keywords(vm, value, call)
            # A model's arguments come like this. A wrapper passes `*args` on as well, from any caller.
            is_exact_spread = type(value) is Map and ast.Starred not in map(type, node.args)
            is_exact_spread = is_exact_spread and Many not in map(type, value.vars.values())
            if type(value) is Cases and type(callee) is Class and scope.module.file.is_test:
                # The test fails if a result's keys do not fit the class.
                assertions.may_depend_on(vm, [value])
    vm.scope, vm.node = scope, node
    if is_exact_spread and vm.is_eval and not calls.fits_parameters(callee, call):
        vm.throw(vm.error("TypeError", UNKNOWN))
    if scope.module.file.is_test and vm.is_eval and not vm.inside_unit:
        return unawaited.invoke(vm, callee, call)
    return calls.invoke(vm, callee, call)


def _update_namespace(vm: Machine, call: Call) -> None:
    for name, entry in (*containers.pairs_of(vm, call.get(0)), *call.kwargs.items()):
        stores.store(vm, call.this, name, present(entry))


def spread_keywords(vm: Machine, mapping: Value, call: Call) -> None:
    """`**mapping`."""
    for key, entry in containers.pairs_of(vm, mapping):
        if type(key) is str:
            call.kwargs[key] = join([entry.value, UNKNOWN]) if type(entry) is Many else entry
        else:
            call.is_open = True


def _super(scope: Scope | None) -> Value:
    while scope is not None and scope.this is None:
        scope = scope.enclosing
    return Super(*scope.this) if scope and scope.this else LOST


def _elements(vm: Machine, nodes: Sequence[ast.expr], scope: Scope) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if type(node) is ast.Starred:
            values += containers.items_of(vm, evaluate(vm, node.value, scope))
            vm.charge(len(values))
        else:
            values.append(evaluate(vm, node, scope))
    return values


def _tuple(vm: Machine, node: ast.Tuple, scope: Scope) -> Value:
    return tuple(_elements(vm, node.elts, scope))


def _list(vm: Machine, node: ast.List, scope: Scope) -> Value:
    return vm.new_list(_elements(vm, node.elts, scope))


def _set(vm: Machine, node: ast.Set, scope: Scope) -> Value:
    return vm.new_list(containers.distinct(_elements(vm, node.elts, scope)), "set")


def _dict(vm: Machine, node: ast.Dict, scope: Scope) -> Value:
    mapping = vm.new_dict({})
    is_fresh = True
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            containers.override(vm, mapping, evaluate(vm, value_node, scope))
            is_fresh = False
            continue
        key, value = evaluate(vm, key_node, scope), evaluate(vm, value_node, scope)
        if is_fresh and type(key) is str:
            mapping.vars[key] = value
        else:
            containers.set_item(vm, mapping, key, value)
            is_fresh = False
    return mapping


def _comprehension(vm: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, scope: Scope) -> Value:
    items = loops.comprehend(vm, node.generators, scope, lambda inner: evaluate(vm, node.elt, inner))
    return vm.new_list(containers.distinct(items), "set") if type(node) is ast.SetComp else vm.new_list(items)


def _dict_comprehension(vm: Machine, node: ast.DictComp, scope: Scope) -> Value:
    def pair(inner: Scope) -> Value:
        # `{**each for each in ...}` has no value.
        return (evaluate(vm, node.key, inner), evaluate(vm, node.value, inner)) if node.value else UNKNOWN

    return dict_of(vm, loops.comprehend(vm, node.generators, scope, pair))


def dict_of(vm: Machine, pairs: Sequence[Value]) -> Value:
    mapping = vm.new_dict({})
    for entry in pairs:
        pair = vm.plain(present(entry))
        key, value = pair if type(pair) is tuple and len(pair) == 2 else (UNKNOWN, derived(pair))
        known = containers.key_of(vm, key)
        containers.update(
            vm, mapping, [(known, Many(value) if type(entry) is Many or known is OTHER_KEYS else value)]
        )
    return mapping


def _joined_string(vm: Machine, node: ast.JoinedStr, scope: Scope) -> Value:
    pieces = [evaluate(vm, part, scope) for part in node.values]
    return join_text(vm, pieces)


def join_text(vm: Machine, pieces: Sequence[Value]) -> Value:
    """Concatenates strings, any of which may be a choice."""
    result: Value = ""
    start = 0
    for position, piece in enumerate(pieces):
        if type(piece) is Cases:
            between = text.concat(pieces[start:position])
            result = vm.lift(lambda *parts: text.concat(parts), result, between, piece)
            start = position + 1
    if not start:
        return text.concat(pieces)
    return vm.lift(lambda *parts: text.concat(parts), result, text.concat(pieces[start:]))


def _formatted(vm: Machine, node: ast.FormattedValue, scope: Scope) -> Value:
    value = evaluate(vm, node.value, scope)
    if node.conversion == ord("r") and type(value) is str:
        return repr(value)
    shown = (objects.to_repr if node.conversion == ord("r") else objects.to_text)(vm, value)
    if node.format_spec or node.conversion not in (-1, ord("s")):
        return vm.lift(lambda case: text.concat([Many(case)]), shown)
    return shown


def _binary(vm: Machine, node: ast.BinOp, scope: Scope) -> Value:
    left, right = evaluate(vm, node.left, scope), evaluate(vm, node.right, scope)
    return vm.lift(partial(operators.binary, vm, type(node.op)), left, right)


def _unary(vm: Machine, node: ast.UnaryOp, scope: Scope) -> Value:
    value = evaluate(vm, node.operand, scope)
    if type(node.op) is ast.Not:
        return logic.negate(vm, value)
    is_minus = type(node.op) is ast.USub
    return vm.lift(lambda case: -case if is_minus and type(case) in (int, float) else UNKNOWN, value)


def _compare(vm: Machine, node: ast.Compare, scope: Scope) -> Value:
    left, verdicts = evaluate(vm, node.left, scope), []
    if len(node.ops) == 1:
        return operators.compare(vm, type(node.ops[0]), left, evaluate(vm, node.comparators[0], scope))
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = evaluate(vm, comparator, scope)
        verdicts.append(operators.compare(vm, type(op), left, right))
        left = right
    return logic.all_of(vm, verdicts)


def closure_of(scope: Scope) -> Scope:
    while type(scope) is ClassBody and scope.enclosing:
        scope = scope.enclosing
    current: Scope | None = scope
    while current and not current.captured:
        current.captured, current = True, current.enclosing
    return scope


def _named(vm: Machine, node: ast.NamedExpr, scope: Scope) -> Value:
    value = evaluate(vm, node.value, scope)
    bind(vm, node.target.id, value, scope)
    return value


def _await(vm: Machine, node: ast.Await, scope: Scope) -> Value:
    return calls.finish(vm, evaluate(vm, node.value, scope))


def _yield(vm: Machine, node: ast.Yield | ast.YieldFrom, scope: Scope) -> Value:
    value = evaluate(vm, node.value, scope) if node.value else None
    if scope.on_yield:
        vm.scope = scope
        for item in containers.items_of(vm, value) if type(node) is ast.YieldFrom else [value]:
            scope.on_yield(item)
    return UNKNOWN


_EVALUATORS: Final[dict[type, Callable[[Machine, Any, Scope], Value]]] = {
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.Tuple: _tuple,
    ast.List: _list,
    ast.Set: _set,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _dict_comprehension,
    ast.JoinedStr: _joined_string,
    ast.FormattedValue: _formatted,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.NamedExpr: _named,
    ast.Await: _await,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    # These modules import this one, so their functions are looked up when first needed.
    ast.Lambda: lambda vm, node, scope: definitions.new_function(vm, node, scope),
    ast.BoolOp: lambda vm, node, scope: conditions.boolean(vm, node, scope),
    ast.IfExp: lambda vm, node, scope: conditions.conditional(vm, node, scope),
}
