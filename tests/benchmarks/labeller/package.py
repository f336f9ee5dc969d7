"""The source of a package, and a rough way from an expression to the functions that it names."""

import ast
import sys
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

FUNCTION = (ast.FunctionDef, ast.AsyncFunctionDef)
NOT_SOURCE = {"tests", "test", "tests_integ", "testing", "examples", "example", "docs", "scripts"}
NOT_SOURCE |= {"benchmarks", "evals", "samples", "cookbook", "templates", ".venv", "build"}
MAX_HOPS = 5


def last_name(node):
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def own_nodes(scope):
    """The nodes of a scope, without entering nested ones."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*FUNCTION, ast.Lambda, ast.ClassDef)):
            yield from own_nodes(child)


def ancestors(node, kind=ast.AST):
    while node := getattr(node, "parent", None):
        if isinstance(node, kind):
            yield node


def qualified_name(function):
    return ".".join(node.name for node in [function, *ancestors(function, (*FUNCTION, ast.ClassDef))][::-1])


def functions_named(names, nodes):
    return [node for node in nodes if isinstance(node, FUNCTION) and node.name in names]


class Package:
    """Every node gets a `path` and a `parent`."""

    def __init__(self, root, exclude):
        self.nodes = []
        self.classes = defaultdict(list)
        self._top_level = defaultdict(list)
        for file in sorted(root.rglob("*.py")):
            path = file.relative_to(root)
            left_out = NOT_SOURCE & set(path.parts[:-1]) or any(fnmatch(str(path), glob) for glob in exclude)
            if left_out or file.name == "conftest.py":
                continue
            try:
                self._add(path.as_posix(), ast.parse(file.read_bytes()))
            except SyntaxError as error:
                print(f"Skipped {path}: {error}", file=sys.stderr)

    def _add(self, path, module):
        for node in ast.walk(module):
            node.path = path
            self.nodes.append(node)
            for child in ast.iter_child_nodes(node):
                child.parent = node
            if isinstance(node, ast.ClassDef):
                self.classes[node.name].append(node)
        for node in own_nodes(module):
            if isinstance(node, FUNCTION):
                self._top_level[node.name].append(node)

    def resolve(self, node, hops=0):
        if hops > MAX_HOPS:
            return []
        match node:
            case ast.List(items) | ast.Tuple(items):
                return [function for item in items for function in self.resolve(item, hops + 1)]
            case ast.Lambda(body=ast.Call(called)):
                return self.resolve(called, hops + 1)
            case ast.Name():
                return self._name(node, hops + 1)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node, hops + 1)
        return []

    def _name(self, name, hops):
        for scope in ancestors(name, (*FUNCTION, ast.Module)):
            if found := functions_named([name.id], own_nodes(scope)):
                return found
            for node in own_nodes(scope):
                if isinstance(node, ast.ImportFrom):
                    for alias in node.names:
                        if (alias.asname or alias.name) == name.id:
                            return self._imported(alias.name, (node.module or "").rpartition(".")[2])
                elif isinstance(node, ast.Assign) and name.id in [getattr(t, "id", "") for t in node.targets]:
                    return self.resolve(node.value, hops)
            parameters = scope.args.args + scope.args.kwonlyargs if isinstance(scope, FUNCTION) else []
            if name.id in [parameter.arg for parameter in parameters]:
                break
        return []

    def _imported(self, name, module):
        candidates = self._top_level[name]
        return self._in_module(name, module) or (candidates if len(candidates) == 1 else [])

    def _in_module(self, name, module):
        return [each for each in self._top_level[name] if module in Path(each.path).with_suffix("").parts]

    def _attribute(self, node):
        owner = last_name(node.value)
        if owner in ("self", "cls"):
            enclosing = next(ancestors(node, ast.ClassDef), None)
            return functions_named([node.attr], enclosing.body) if enclosing else []
        members = [
            member
            for scope in ancestors(node, (*FUNCTION, ast.Module))
            for made in own_nodes(scope)
            if isinstance(made, ast.Assign) and isinstance(made.value, ast.Call)
            if last_name(made.targets[0]) == owner
            for cls in self.classes.get(last_name(made.value), [])
            for member in cls.body
        ]
        return functions_named([node.attr], members) or self._in_module(node.attr, owner)

    def _call(self, call, hops):
        """`partial(function)`, `wrapper(function)` or `factory()`."""
        for argument in call.args:
            if not isinstance(argument, ast.Call) and (wrapped := self.resolve(argument, hops)):
                return wrapped[:1]
        return [
            function
            for factory in self.resolve(call.func, hops)
            for node in own_nodes(factory)
            if isinstance(node, ast.Return) and isinstance(node.value, ast.Name)
            for function in self.resolve(node.value, hops)
        ]

    def is_tool_class(self, cls, hops=0):
        return hops < 8 and any(
            base.endswith("Tool")
            or any(
                self.is_tool_class(each, hops + 1) for each in self.classes.get(base, []) if each is not cls
            )
            for base in map(last_name, cls.bases)
        )

    def subclasses(self, name, hops=0):
        direct = {
            other
            for other, definitions in self.classes.items()
            if other != name and any(name in map(last_name, cls.bases) for cls in definitions)
        }
        return direct.union(*(self.subclasses(each, hops + 1) for each in direct if hops < MAX_HOPS))
