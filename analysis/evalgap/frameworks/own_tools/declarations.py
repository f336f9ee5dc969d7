"""Declares a module's own tools, and proposes settings for what may be tools but cannot be shown to be."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from evalgap.frameworks.generic import NAME
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.own_tools import classes, functions
from evalgap.frameworks.own_tools.offers import Offers, names_a_tool
from evalgap.interpreter.execution import modules, statements
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Class, Module, Scope, own_lineage, unwrapped
from evalgap.model import Proposal, UnitKind


def _classes_in(vm: Machine, module: Module) -> Iterator[Class]:
    values = (vm.plain(each) for each in list(modules.all_names(vm, module.file.path).values()))
    yield from (each for each in values if type(each) is Class and each.scope.module is module)
    for around in functions.all_definitions(module.file):
        for node in (each for each in around.statements if type(each) is ast.ClassDef and each.bases):
            scope = vm.heap.new(Scope({}, module, module, around))
            vm.attempt(partial(statements.run, vm, [node], scope))
            yield from (each for each in scope.vars.values() if type(each) is Class)


def declare_own_tools(offers: Offers, vm: Machine, module: Module) -> None:
    marked = list(functions.decorated_classes(vm, module, offers))
    for cls in _classes_in(vm, module):
        # A model of a tool's arguments is sent under its own name, and may also do the work.
        is_certain = cls.node in marked or (cls.name in offers.names and classes.can_be_run(cls))
        if is_certain or classes.is_offered(vm, cls, offers) or classes.is_named_in(vm, cls, offers):
            classes.declare_class(vm, cls, NAME, is_certain)
    for function, name in functions.registered(vm, module, offers):
        declare_unit(vm, function, UnitKind.TOOL, name, NAME, rank=0 if name else -1)


def propose_settings(has_model: bool, vm: Machine, module: Module) -> None:
    """With no model in the project, only what is called a tool is proposed."""
    for cls in _classes_in(vm, module):
        root = own_lineage(cls)[-1]
        is_likely = has_model or names_a_tool(root.name)
        if is_likely and root is not cls and classes.looks_like_tool(vm, cls):
            for method in classes.entry_methods(vm, cls).values():
                vm.facts.append(Proposal("tool_base_classes", root.name, *method.definition.key))
    for function, node, decorator in functions.decorated(vm, module):
        spelling = ast.unparse(node.func if type(node) is ast.Call else node)
        is_described = ast.get_docstring(function.definition.node) or "descri" in ast.unparse(node)
        is_likely = bool(has_model and is_described) or "tool" in spelling
        if is_likely and (registrar := unwrapped(decorator)) and functions.kept_in(registrar.definition):
            vm.facts.append(Proposal("tool_decorators", spelling, *function.definition.key))
