"""Watches and changes the sites of units. It is compiled in at import, so no source file changes."""

import ast
import builtins
import os
from collections import defaultdict
from importlib.machinery import SourceFileLoader

from labeller.mutation import NOISE, mutate


class MutantError(Exception):
    pass


class Anything(str):
    """Returned in place of a raise. It survives indexing and attributes, so a test reaches its assert."""

    def __getitem__(self, key):
        return self

    def __getattr__(self, name):
        if name.startswith(("_", "model_")):
            raise AttributeError(name)
        return self

    def get(self, *_):
        return self


def unit_key(site):
    return f"{site['path']}:{site['unit_line']}"


class Probe:
    """Sites are known by their index."""

    anything = Anything(NOISE)

    def __init__(self, sites):
        self.sites = sites
        self.entered, self.finished = set(), set()
        self.routes_seen = defaultdict(set)
        self.mutant = self.mode = None
        self.changed = False

    def install(self, root):
        builtins._label_probe_ = self
        by_file = defaultdict(dict)
        for index, site in enumerate(self.sites):
            by_file[os.path.realpath(os.path.join(root, site["path"]))][site["line"], site["column"]] = index
        get_plain_code = SourceFileLoader.get_code

        def get_code(loader, name):
            if not (indexes := by_file.get(os.path.realpath(loader.path))):
                return get_plain_code(loader, name)
            tree = _Instrumenter(self.sites, indexes).visit(ast.parse(loader.get_data(loader.path)))
            return compile(tree, loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code

    def returning(self, index, value):
        self.finished.add(index)
        site = self.sites[index]
        if site["unit_kind"] == "router" and isinstance(value, str | bool):
            self.routes_seen[unit_key(site)].add(value)
        if index != self.mutant:
            return value
        new = self._other_route(site, value) if self.mode.startswith("route:") else self._other_value(value)
        if not _differs(value, new):
            return value
        self.changed = True
        return new

    def _other_route(self, site, value):
        others = [route for route in dict.fromkeys(site["routes"]) if route != value]
        choice = int(self.mode.removeprefix("route:"))
        return others[choice] if choice < len(others) else mutate(value) if choice == 0 else value

    def _other_value(self, value):
        try:
            return mutate(value, self.mode)
        except Exception:
            return value

    def returns_instead_of_raising(self, index):
        self.entered.add(index)
        self.finished.add(index)
        if index != self.mutant:
            return False
        self.changed = True
        if self.mode == "other_exception":
            raise MutantError(NOISE) from None
        return True


def _differs(old, new):
    try:
        return old is not new and bool(old != new)
    except Exception:
        return True


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, sites, indexes):
        self.sites, self.indexes = sites, indexes

    def visit_Return(self, node):
        if (index := self.indexes.get((node.lineno, node.col_offset))) is None:
            return node
        entering = _statement(f"_label_probe_.entered.add({index})", node)
        if self.sites[index]["in_generator"] and node.value is None:
            return [entering, node]
        returning = _statement(f"return _label_probe_.returning({index}, None)", node)
        if node.value is not None:
            returning.value.args[1] = node.value
        return [entering, returning]

    def visit_Raise(self, node):
        if (index := self.indexes.get((node.lineno, node.col_offset))) is None:
            return node
        value = "" if self.sites[index]["in_generator"] else "_label_probe_.anything"
        return [
            _statement(f"if _label_probe_.returns_instead_of_raising({index}): return {value}", node),
            node,
        ]


def _statement(code, place):
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement
