"""Finds tools, graph nodes, routers and validators by pattern, with their `return` and `raise` sites."""

import ast
from dataclasses import dataclass, field
from fnmatch import fnmatch

from labeller.package import (
    FUNCTION,
    Package,
    ancestors,
    functions_named,
    last_name,
    own_nodes,
    qualified_name,
)

DECORATORS = dict.fromkeys(["tool", "tool_plain", "function_tool", "call_tool"], "tool")
DECORATORS |= dict.fromkeys(["output_validator", "result_validator"], "validator")
WRAPPERS = {
    "from_function",
    "add_tool",
    "add_function",
    "Tool",
    "FunctionTool",
    "StructuredTool",
    *DECORATORS,
}
TOOL_LISTS = {"bind_tools", "ToolNode", "FunctionToolset"}
ENTRY_METHODS = {"_run", "_arun", "__call__", "run"}


@dataclass
class Unit:
    kind: str
    names: set = field(default_factory=set)
    """What a test might call it."""
    routes: list = field(default_factory=list)


def find_units(root, config):
    """The units and their sites. The config's `extra`, `ignore` and `exclude` correct the patterns."""
    package = Package(root, config.get("exclude", []))
    found = {}

    def add(function, kind, names=(), routes=()):
        unit = found.setdefault(function, Unit(kind))
        unit.names.update(names)
        unit.routes += routes
        if function.name not in ENTRY_METHODS:
            unit.names.add(function.name)
        elif isinstance(function.parent, ast.ClassDef):
            unit.names.add(function.parent.name)

    for node in package.nodes:
        for registration in _registrations(node, package):
            add(*registration)
    for function in (node for node in package.nodes if isinstance(node, FUNCTION)):
        key = f"{function.path}::{qualified_name(function)}"
        for glob, kind in config.get("extra", {}).items():
            if fnmatch(key, glob):
                add(function, kind)
        if any(fnmatch(key, glob) for glob in config.get("ignore", [])):
            found.pop(function, None)

    units, sites = [], []
    for function in sorted(found, key=lambda function: (function.path, function.lineno)):
        place = {
            "path": function.path,
            "unit": qualified_name(function),
            "unit_kind": found[function].kind,
            "unit_line": function.lineno,
            "unit_end": function.end_lineno,
        }
        units.append(place)
        sites += [place | site for site in _sites(function, found)]
    return units, sites


def _registrations(node, package):
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            for decorator in node.decorator_list:
                if last_name(decorator) in DECORATORS:
                    yield node, DECORATORS[last_name(decorator)], _given_names(decorator)
        case ast.ClassDef() if package.is_tool_class(node):
            values = [member.value for member in node.body if _assigns(member, "name")]
            names = [text for value in values for text in _strings(ast.walk(value))]
            for method in functions_named(["_run", "_arun"], node.body):
                yield method, "tool", [*names, *package.subclasses(node.name)]
        case ast.stmt(parent=ast.Module(body), value=ast.Dict(keys, values)) if _assigns(node, "TOOL_SPEC"):
            names = _strings(
                value for key, value in zip(keys, values, strict=True) if _literal(key) == "name"
            )
            for function in functions_named(names, body):
                yield function, "tool"
        case ast.Call():
            for reference, *details in _references(node):
                for function in package.resolve(reference):
                    yield function, *details


def _references(call):
    """The expressions that a call registers, each with its kind, names and routes."""
    called, arguments = last_name(call.func), call.args
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if called in WRAPPERS:
        for reference in [*map(keywords.get, ("func", "coroutine", "function", "fn")), *arguments[:1]]:
            yield reference, DECORATORS.get(called, "tool"), _given_names(call) + _given_names(call.func)
    yield keywords.get("tools"), "tool"
    if called in TOOL_LISTS and arguments:
        yield arguments[0], "tool"
    if called == "add_node" and (arguments or "action" in keywords):
        yield keywords.get("action") or arguments[:2][-1], "node", _given_names(call)
    if called in ("add_conditional_edges", "set_conditional_entry_point"):
        router, targets, *_ = *arguments[called == "add_conditional_edges" :], None, None
        targets = keywords.get("path_map") or targets
        labels = targets.keys if isinstance(targets, ast.Dict) else getattr(targets, "elts", [])
        yield keywords.get("path") or router, "router", (), [_route(label) for label in labels]


def _sites(function, found):
    unit = found[function]
    nodes = list(own_nodes(function))
    exits = [node for node in nodes if isinstance(node, ast.Return | ast.Raise)]
    # A factory for one unit stands for that unit.
    factory = next(ancestors(function, FUNCTION), None)
    alone = factory and (not unit.names or sum(factory in ancestors(other) for other in found) == 1)
    names = unit.names | {factory.name} if alone and factory.name != "__init__" else unit.names
    routes = list(unit.routes)
    if unit.kind == "router":
        for value in (getattr(node, "value", None) for node in exits):
            routes += map(_route, [value.body, value.orelse] if isinstance(value, ast.IfExp) else [value])
    for node in exits:
        yield {
            "line": node.lineno,
            "column": node.col_offset,
            "stmt": "raise" if isinstance(node, ast.Raise) else "return",
            "updates_nothing": unit.kind == "node"
            and ast.unparse(node) in ("return", "return None", "return {}"),
            "in_generator": any(isinstance(each, ast.Yield | ast.YieldFrom) for each in nodes),
            "names": sorted(names or [function.name]),
            "routes": [route for route in dict.fromkeys(routes) if route is not None],
        }


def _assigns(node, name):
    match node:
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, value):
            return value is not None and last_name(target) == name
    return False


def _given_names(call):
    if not isinstance(call, ast.Call):
        return []
    return _strings([keyword.value for keyword in call.keywords if keyword.arg == "name"] + call.args[:1])


def _literal(node):
    return node.value if isinstance(node, ast.Constant) else None


def _strings(nodes):
    return [value for value in map(_literal, nodes) if isinstance(value, str)]


def _route(node):
    return "__end__" if last_name(node) == "END" else _literal(node)
