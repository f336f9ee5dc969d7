"""Tools that are functions: given to a project's own decorator, registry or record, or listed in a table."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.dispatch import behind_lambda, table_in
from evalgap.frameworks.kit.tools import name_of
from evalgap.frameworks.own_tools.classes import is_offered
from evalgap.frameworks.own_tools.offers import SCHEMA_KEYS, Offers, fields_of, names_a_tool, schemas_in
from evalgap.index.source import Definition, Dependency, ReadKind, SourceFile, last_name
from evalgap.interpreter import exploration
from evalgap.interpreter.execution.unknown_calls import note_handover
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Map, Value, contents_of, present
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Module,
    class_attribute,
    own_lineage,
    unwrapped,
)
from evalgap.syntax import children_of, nodes_in

Found = tuple[Function, str | None]
"""A tool's function, and its name if that is not the function's."""

TOOL_TABLE: Final = (
    r"_*(?:\w+_)?(?:tools|tools?_(?:map|mapping|registry|functions|funcs|handlers|impls|dispatch|table|list))"
)
_TOOL_WORD: Final = re.compile(r"(?<![a-z])tool|Tool|TOOL")
_TOOL_DECORATOR: Final = re.compile(r"(?:(?:register|function|define|as|llm|ai)_)?tool")
_NAME: Final = re.compile(r"(?:tool_|function_|action_)?(?:name|id$|key$)")
_KEEPS: Final = re.compile(r"append|add|setdefault|_*register\w*|add_\w+")
_WRAPPER_ATTRIBUTES: Final = {*functools.WRAPPER_ASSIGNMENTS, "__signature__", "__wrapped__"}
_FUNCTION_FIELDS: Final = re.compile(
    r"_?(?:tool_)?(?:func|fn|function|handler|callable|callback|impl|execute|executor|run|coroutine|call)"
)


def kept_in(registrar: Definition) -> set[str]:
    """Where a function keeps what it is given: in these containers and records, or under these marks."""
    nodes = nodes_in(registrar.node)
    given = {each.arg for each in nodes if type(each) is ast.arg} - {"self"}
    given |= {each.name for each in nodes[1:] if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}

    def holds(node: ast.AST) -> bool:
        called = {each.func for each in nodes_in(node) if type(each) is ast.Call}
        return any(
            type(each) is ast.Name and each.id in given and each not in called for each in nodes_in(node)
        )

    given |= {last_name(each.targets[0]) for each in nodes if type(each) is ast.Assign and holds(each.value)}
    places = set()
    for node in nodes:
        if type(node) is ast.Assign and type(target := node.targets[0]) is not ast.Name:
            is_mark = type(target) is ast.Attribute and last_name(target.value) in given
            if is_mark or (type(target) is ast.Subscript and holds(node.value)):
                places.add(last_name(target))
        elif type(node) is ast.Call and last_name(node) == "setattr" and holds(node.args[0]):
            places.add(ast.unparse(node.args[1]).strip("'"))
        elif type(node) is ast.Call and holds(ast.Tuple([*node.args, *fields_of(node).values()])):
            if type(node.func) is ast.Attribute and _KEEPS.fullmatch(node.func.attr):
                places.update([last_name(node.func.value), node.func.attr])
            elif names_a_tool(last_name(node)):
                places.add(last_name(node))
    return places - _WRAPPER_ATTRIBUTES


def registers_tools(registrar: Definition, offers: Offers) -> bool:
    """Whether it keeps a function where the schemas for a model are made from."""
    if not (places := kept_in(registrar)):
        return False
    is_named_so = any(map(_TOOL_WORD.search, [*places, registrar.key.symbol]))
    feeds_schemas = any(each in offers.words and not _KEEPS.fullmatch(each) for each in places)
    return is_named_so or feeds_schemas or any(schemas_in(registrar.file, registrar.node))


def _makes_tools(vm: Machine, callee: Value, offers: Offers) -> bool:
    if type(callee) is Class:
        return is_offered(vm, callee, offers)
    if function := unwrapped(callee):
        vm.dependencies.add(Dependency(ReadKind.TEXT, function.definition.key.path))
    return bool(function and registers_tools(function.definition, offers))


def all_definitions(file: SourceFile) -> list[Definition]:
    found = list(file.outermost)
    for each in found:
        found += file.inside(each) if each.text.count("def ") > 1 else ()
    return found


def decorated(vm: Machine, module: Module) -> Iterator[tuple[Function, ast.expr, Value]]:
    """Each function with each of its decorators, as written and as a value."""
    for definition in all_definitions(module.file):
        for node in definition.node.decorator_list:
            function = exploration.function_for(vm, module, definition)
            named = node.func if type(node) is ast.Call else node
            yield function, node, exploration.value_at_rest(vm, module, definition.outer, named)


def decorated_classes(vm: Machine, module: Module, offers: Offers) -> Iterator[ast.ClassDef]:
    for cls in (each for each in module.file.parsed.tree.body if type(each) is ast.ClassDef):
        named = (node.func if type(node) is ast.Call else node for node in cls.decorator_list)
        if any(_makes_tools(vm, exploration.value_at_rest(vm, module, None, each), offers) for each in named):
            yield cls


def registered(vm: Machine, module: Module, offers: Offers) -> Iterator[Found]:
    for function, node, decorator in decorated(vm, module):
        is_a_librarys = type(decorator) is External and bool(_TOOL_DECORATOR.fullmatch(decorator.last))
        if is_a_librarys:
            vm.scope, vm.node = module, node
            note_handover(vm, decorator.package, frozenset([function.definition.key]))
        if is_a_librarys or _makes_tools(vm, decorator, offers):
            yield function, _name_among(vm, module, function.definition.outer, node)
    for around, node in _expressions(module.file):
        fields = fields_of(node)
        if "tools" in fields and type(node) is ast.Call:
            if type(exploration.value_at_rest(vm, module, around, node.func)) is Class:
                yield from _listed(vm, module, around, fields["tools"])
        elif type(node) is ast.Dict or _may_be_registration(node, offers):
            yield from _in_record(vm, module, around, node, offers)
    for name, value in list(module.vars.items()):
        if re.fullmatch(TOOL_TABLE, name, re.I):
            yield from _in_table(vm, value)


def _expressions(file: SourceFile) -> Iterator[tuple[Definition | None, ast.Call | ast.Dict]]:
    """Each call and dict, with the function that it is in."""
    pending: list[tuple[Definition | None, ast.AST]] = [(None, file.parsed.tree)]
    for around, node in pending:
        if isinstance(node, ast.Call | ast.Dict):
            yield around, node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            around = file.definition(node, around)
        pending += ((around, each) for each in children_of(node))


def _may_be_registration(call: ast.expr, offers: Offers) -> bool:
    name = last_name(call)
    is_record = name[:1].isupper() and any(map(_FUNCTION_FIELDS.fullmatch, fields_of(call)))
    return bool(_TOOL_WORD.search(name) or _KEEPS.fullmatch(name) or is_record or name in offers.words)


def _in_record(
    vm: Machine, module: Module, around: Definition | None, node: ast.Call | ast.Dict, offers: Offers
) -> Iterator[Found]:
    """`Tool("name", …, function)`, `registry.add(function)`, or a dict with a schema and a function."""
    fields = fields_of(node)
    candidates = [value for key, value in fields.items() if _FUNCTION_FIELDS.fullmatch(key)]
    if type(node) is ast.Dict:
        is_tool = "name" in fields and not fields.keys().isdisjoint(SCHEMA_KEYS) and "description" in fields
        candidates = candidates if is_tool else []
    elif type(node) is ast.Call:
        candidates = candidates or node.args
    values = (exploration.value_at_rest(vm, module, around, each) for each in candidates)
    function = next(filter(None, map(_function, values)), None)
    if not function and "functions" not in fields:
        return
    if type(node) is ast.Call:
        if not _makes_tools(vm, exploration.value_at_rest(vm, module, around, node.func), offers):
            return
        yield from _listed(vm, module, around, fields["functions"]) if "functions" in fields else ()
    name = _name_among(vm, module, around, node)
    if function and (name or not _is_adapter(function.definition)):
        yield behind_lambda(vm, function), name


def _is_adapter(function: Definition) -> bool:
    """Whether it only fits whatever function its maker is given to the project's way of calling tools."""
    given = function.outer.positional if function.outer else []
    return any(re.search(rf"\b{each}\(", function.text) for each in given)


def _function(value: Value) -> Function | None:
    """A function as written. An object that can be called is left to the rules for classes."""
    return None if hasattr(value, "cls") and "__wrapped__" not in value.vars else unwrapped(value)


def _name_among(vm: Machine, module: Module, around: Definition | None, node: ast.expr) -> str | None:
    fields = fields_of(node)
    if type(node) is ast.Call:
        callee = exploration.value_at_rest(vm, module, around, node.func)
        fields |= zip(_parameters_of(callee), node.args, strict=False)
    values = (
        exploration.value_at_rest(vm, module, around, fields[key]) for key in fields if _NAME.match(key)
    )
    return next(filter(None, (name_of(vm, each) for each in values)), None)


def _parameters_of(callee: Value) -> list[str]:
    function = unwrapped(class_attribute(callee, "__init__") if type(callee) is Class else callee)
    if function:
        return [each for each in function.definition.positional if each not in ("self", "cls")]
    return (
        [name for cls in own_lineage(callee)[::-1] for name in cls.fields]
        if type(callee) is Class
        else ["name"]
    )


def _listed(vm: Machine, module: Module, around: Definition | None, node: ast.expr) -> Iterator[Found]:
    """The functions in a list, each of which may be wrapped in a call."""
    if isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.Call):
        parts = [node.generators[0].iter] if type(node) is ast.ListComp else getattr(node, "elts", None)
        for each in getattr(node, "args", [])[:1] if parts is None else parts:
            yield from _listed(vm, module, around, each)
    else:
        value = exploration.value_at_rest(vm, module, around, node)
        yield from _in_table(vm, value if contents_of(value) else (value,))


def _in_table(vm: Machine, value: Value) -> Iterator[Found]:
    if type(value) is Map:
        yield from ((function, name) for name, function in table_in(vm, value).items())
    else:
        yield from ((function, None) for each in contents_of(value) if (function := _function(present(each))))
