"""Traces an expression back to the code that gives it its value, through names, attributes and calls.

The interpreter says what a value is where it can be known. A prompt seldom can, so this says what it is
written as, wherever that is, and what is left over is known only at run time.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Final

from evalgap.behaviors.identity import digest, tokens
from evalgap.changes.profiles.bindings import Binding, bindings_in
from evalgap.changes.profiles.conditions import holds
from evalgap.changes.profiles.sources import (
    CALLABLES,
    Finder,
    Scope,
    Source,
    defaults_of,
    is_typed_only,
    keywords_of,
    name_of,
)
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, SourceFile, last_name
from evalgap.syntax import children_of, nodes_in

MAX_DEPTH: Final = 60
MAX_CALLS: Final = 6
"""How many calls deep a value is sought."""
MAX_ORIGINS: Final = 400

LOOKUPS: Final = ("get", "getenv", "pop", "getattr")


class Foreign(ast.Name):
    """A library's name, or a built-in one."""


class _Module(ast.Name):
    """One of the repository's, by its file or folder."""


class Tracer(Finder):
    def __init__(self, codebase: Codebase) -> None:
        super().__init__(codebase)
        self._origins: dict[Source, list[Source]] = {}
        self._depth = 0
        self._bindings = cache(bindings_in)
        self._parameter_names = cache(_parameter_names)
        self.callers = cache(self._find_callers)

    def shape(self, where: Source, nodes: Sequence[ast.AST]) -> str:
        """A digest of some code, with the constants that it uses, and without any variable's name."""
        parts: list[object] = [tokens(nodes, named=False)]
        for each in (inner for node in nodes for inner in nodes_in(node)):
            if isinstance(each, ast.Name | ast.Attribute) and last_name(each).isupper():
                values = (origin.node for origin in self.origins(where.part(each)))
                parts.append(tokens(value for value in values if isinstance(value, ast.expr)))
            elif isinstance(each, ast.Constant | ast.Attribute):
                parts.append(each.value if isinstance(each, ast.Constant) else each.attr)
        return digest(*parts)

    def origins(self, source: Source) -> list[Source]:
        """All that its value may be, or be put together from. What cannot be traced stands for itself."""
        if source not in self._origins:
            self._origins[source] = [source]
            if self._depth < MAX_DEPTH:
                self._depth += 1
                try:
                    found = [each for step in self._step(source) for each in self._onwards(source, step)]
                    self._origins[source] = list(dict.fromkeys(found))[:MAX_ORIGINS] or [source]
                finally:
                    self._depth -= 1
        return self._origins[source]

    def _onwards(self, source: Source, step: Source) -> list[Source]:
        if step is source:
            return [step]
        if step.condition is None:
            return self.origins(step)
        found = self.origins(step._replace(condition=None))
        return [each if each.condition else each._replace(condition=step.condition) for each in found]

    def results(self, function: Source, call: Source | None = None) -> list[Source]:
        """What a function returns or yields."""
        scope = self.inside(function, call)
        if isinstance(function.node, ast.Lambda):
            return [Source(function.node.body, scope)]
        found = []
        for each in self._bindings(function.node).get("return", ()):
            is_taken = self._holds(each.condition, scope)
            found += self._value_of(each, scope, is_taken)
            if is_taken and isinstance(each.statement, ast.Return) and each.condition:
                break
        return found

    def _holds(self, test: ast.expr | None, scope: Scope) -> bool | None:
        return test is None or holds(
            test, lambda each: [one.node for one in self.origins(Source(each, scope))]
        )

    def callees(self, call: Source) -> list[Source]:
        """The repository's functions that a call may enter."""
        assert isinstance(call.node, ast.Call)
        return [each for each in self.origins(call.part(call.node.func)) if isinstance(each.node, CALLABLES)]

    def entries(self, source: Source, depth: int = MAX_CALLS) -> Iterator[tuple[str, Source]]:
        """The keywords of a call or the entries of a dict, with those that `**` spreads."""
        node = source.node
        for key, value in keywords_of(node).items():
            yield key, Source(value, source.scope, source.condition)
        spread = [each.value for each in getattr(node, "keywords", ()) if not each.arg]
        if isinstance(node, ast.Dict):
            spread = [value for key, value in zip(node.keys, node.values, strict=True) if key is None]
        elif isinstance(node, ast.Call) and last_name(node) == "dict":
            spread = [*node.args, *spread]
        for each in (origin for value in spread if depth for origin in self.origins(source.part(value))):
            if (
                isinstance(each.node, ast.Dict)
                or name_of(each.node)[:1].isupper()
                or name_of(each.node) == "dict"
            ):
                yield from self.entries(each, depth - 1)

    def member(self, owner: Source, name: str) -> list[Source]:
        """What an attribute of a module, a class or an object is written as. Empty if that is not known."""
        node = owner.node
        if isinstance(node, _Module):
            found = self._bound(name, self.module(node.id), None) if node.id in self.codebase else []
            inner = self.codebase.submodule(node.id, name)
            found = [each for each in found if not isinstance(each.node, Foreign)]
            return found or ([owner.part(_Module(inner))] if inner else [])
        if isinstance(node, Foreign):
            return [owner.part(Foreign(name))]
        if isinstance(node, ast.ClassDef):
            return self._of_class(owner, None, name)
        if isinstance(node, ast.Call):
            classes = list(self._classes(owner.part(node.func)))
            has_init = any(self._of_class(each, None, "__init__") for each in classes)
            if name in keywords_of(node) and not has_init:
                return [owner.part(keywords_of(node)[name])]
            if found := [each for cls in classes for each in self._of_class(cls, owner, name)]:
                return found
            # Such as `Runtime[Context].context`: a library's wrapper holds an object of its type argument.
            if isinstance(node.func, ast.Subscript) and name in ("context", "deps"):
                return [self.any_instance(owner.part(node.func.slice))]
        return [owner] if isinstance(node, ast.Constant) and name == "value" else []

    def _step(self, source: Source) -> list[Source]:
        node, part = source.node, source.part
        match node:
            case Foreign() | _Module():
                return []
            case ast.Name(name):
                return self._named(name, source)
            case ast.Await(value) | ast.NamedExpr(_, value) | ast.Starred(value):
                return [part(value)]
            case ast.IfExp(test, body, orelse):
                if (answer := self._holds(test, source.scope)) is not None:
                    return [part(body if answer else orelse)]
                return [Source(body, source.scope, part(test)), part(orelse)]
            case ast.BoolOp(_, values):
                return [*map(part, values)]
            case ast.Attribute(value, name):
                found = [each for owner in self.origins(part(value)) for each in self.member(owner, name)]
                return [source if each.node is _ANYTHING else each for each in found]
            case ast.Subscript(value, key):
                return self._items(part(value), part(key))
            case ast.Call():
                return self._returned(source, node)
        return []

    def _returned(self, source: Source, call: ast.Call) -> list[Source]:
        name, given, keywords = last_name(call), [*map(source.part, call.args)], keywords_of(call)
        if functions := self.callees(source):
            entered = source.scope.functions
            new = (each for each in functions if each.node not in entered and len(entered) < MAX_CALLS)
            return [each for function in new for each in self.results(function, source)]
        if name in ("cast", "partial", "copy", "deepcopy") and given:
            return [given[-1 if name == "cast" else 0]]
        if name == "copy" and isinstance(call.func, ast.Attribute):
            return [source.part(call.func.value)]
        if name in LOOKUPS and given:
            owner = call.func.value if isinstance(call.func, ast.Attribute) else None
            found = self._items(source.part(owner), given[0]) if owner else []
            defaults = given[2:] if name == "getattr" else given[1:]
            return [*(found or [source]), *defaults, *map(source.part, keywords.values())]
        return []

    def _items(self, container: Source, key: Source) -> list[Source]:
        """A key that is not known may pick any item."""
        keys = [each.node for each in self.origins(key)]
        wanted = [each.value for each in keys if isinstance(each, ast.Constant)]
        is_known = len(wanted) == len(keys)
        found: list[Source] = []
        for each in self.origins(container):
            pairs: Iterable[tuple[object, ast.expr]] = ()
            if isinstance(each.node, ast.Dict):
                names = (getattr(name, "value", name) for name in each.node.keys)
                pairs = zip(names, each.node.values, strict=True)
            elif isinstance(each.node, ast.List | ast.Tuple):
                pairs = enumerate(each.node.elts)
            found += (each.part(item) for name, item in pairs if not is_known or name in wanted)
        return found

    def _named(self, name: str, use: Source) -> list[Source]:
        scope: Scope | None = use.scope
        while scope:
            if found := self._bound(name, scope, use.node if scope is use.scope else None):
                return [use if each.node is _ANYTHING else each for each in found]
            scope = scope.outer
        return [use.part(Foreign(name))]

    def _bound(self, name: str, scope: Scope, use: ast.AST | None) -> list[Source]:
        """What a scope gives a name: by the time of `use`, or else at any time."""
        found: list[Source] = []
        for each in reversed(self._bindings(scope.node).get(name, ())):
            statement, line = each.statement, getattr(use, "lineno", None)
            has_body = hasattr(statement, "body") and not hasattr(statement, "decorator_list")
            if line is None or (statement.end_lineno or 0) < line or (has_body and statement.lineno <= line):
                is_taken = self._holds(each.condition, scope)
                found[:0] = self._value_of(each, scope, is_taken)
                is_sure = is_taken if each.condition else statement in getattr(scope.node, "body", ())
                if each.replaces and is_sure:
                    return found
        return [*self._parameter(name, scope), *found] or self._starred(name, scope)

    def _starred(self, name: str, scope: Scope) -> list[Source]:
        stars = self._bindings(scope.node).get("*", ())
        found = (each for star in stars for each in self._imported(star.statement, name, scope))
        paths = (
            each.node.value.id
            for each in found
            if isinstance(each.node, ast.Attribute) and isinstance(each.node.value, _Module)
        )
        having = (
            path for path in paths if path in self.codebase and name in self._bindings(self.module(path).node)
        )
        return [Source(ast.Attribute(_Module(path), name), scope) for path in having]

    def _value_of(self, binding: Binding, scope: Scope, is_taken: bool | None) -> list[Source]:
        if is_taken is False:
            return []
        if isinstance(binding.value, ast.alias):
            return self._imported(binding.statement, binding.value.name, scope, binding.value.asname)
        condition = Source(binding.condition, scope) if binding.condition and not is_taken else None
        return [Source(binding.value, scope, condition)]

    def _imported(
        self, statement: ast.stmt, name: str, scope: Scope, alias: str | None = None
    ) -> list[Source]:
        resolve, importer = self.codebase.resolve, scope.file.path
        if not isinstance(statement, ast.ImportFrom):
            path = resolve(name if alias else name.partition(".")[0], importer)
            return [Source(_Module(path) if path else Foreign(name), scope)]
        path = resolve(statement.module or "", importer, statement.level)
        if path == importer and (inner := self.codebase.submodule(importer, name)):
            return [Source(_Module(inner), scope)]
        if not path or path == importer:
            return [Source(Foreign(name), scope)]
        # One step at a time, so that modules which import each other end.
        return [Source(ast.Attribute(_Module(path), name), scope)]

    def _parameter(self, name: str, scope: Scope) -> list[Source]:
        if not isinstance(function := scope.node, CALLABLES):
            return []
        signature, outer, this = function.args, scope.outer or scope, scope.this
        if name not in self._parameter_names(signature):
            return []
        named = {each.arg: (each.annotation, default) for each, default in defaults_of(signature).items()}
        if this and (first := next(iter(named), "")) in ("self", "cls"):
            del named[first]
            if name == first:
                return [
                    this.part(this.node.func) if name == "cls" and isinstance(this.node, ast.Call) else this
                ]
        calls = [scope.call] if scope.call else self.callers(function, scope.file)
        if name not in named:
            extra = (pair for call in calls for pair in self.entries(call) if pair[0] not in named)
            spread = [each._replace(node=ast.Dict([ast.Constant(key)], [each.node])) for key, each in extra]  # type: ignore[list-item]
            return (
                spread
                if signature.kwarg and signature.kwarg.arg == name and calls
                else [Source(_ANYTHING, scope)]
            )
        annotation, default = named[name]
        defaults, found = [Source(default, outer)] if default else [], []
        for call in calls:
            given = dict(zip(named, getattr(call.node, "args", ()), strict=False))
            passed = [value for key, value in self.entries(call) if key == name]
            found += [call.part(given[name])] if name in given else passed or defaults
        typed = [self.any_instance(Source(annotation, outer))] if annotation else []
        return found or [Source(_ANYTHING, scope), *defaults, *typed]

    def _find_callers(self, function: ast.AST, file: SourceFile) -> list[Source]:
        """Outside the tests. A constructor's are those of its class."""
        target = function
        if name_of(function) == "__init__":
            classes = (each for each in nodes_in(file.parsed.tree) if isinstance(each, ast.ClassDef))
            target = next((each for each in classes if function in each.body), function)
        name = name_of(target)
        return [
            each
            for each in dict.fromkeys(self.mentions(name, among=f"{name}(") if name else ())
            if isinstance(each.node, ast.Call) and last_name(each.node.func) == name
            if any(callee.node is target for callee in self.origins(each.part(each.node.func)))
        ]

    def _classes(self, source: Source) -> Iterator[Source]:
        return (each for each in self.origins(source) if isinstance(each.node, ast.ClassDef))

    def lineage(self, cls: Source) -> list[Source]:
        """A class, and those of its bases that are the repository's."""
        found = [cls]
        for each in found:
            bases = (
                getattr(base, "value", base) if type(base) is ast.Subscript else base
                for base in getattr(each.node, "bases", ())
            )
            found += [one for base in bases for one in self._classes(each.part(base)) if one not in found]
        return found

    def _of_class(self, cls: Source, instance: Source | None, name: str) -> list[Source]:
        is_open = instance is None or is_typed_only(instance)
        for each in self.lineage(cls):
            body, found = self.inside(each), []
            for method in getattr(each.node, "body", ()) if instance else ():
                if isinstance(method, FUNCTION_NODES):
                    built_by = None if is_open or method.name != "__init__" else instance
                    scope = self.inside(Source(method, body, None, instance), built_by)
                    found += self._bound(f"self.{name}", scope, None)
            for value in self._bound(name, body, None):
                found += self._as_member(value._replace(this=instance or self.any_instance(cls)))
            fields = self._bindings(each.node).get(f"{name}:", ())
            if instance and fields and not (found and not is_open and not _spreads(instance.node)):
                found += [Source(_ANYTHING, body), self.any_instance(Source(fields[0].value, body))]
            if found:
                return found
        return []

    def _as_member(self, value: Source) -> list[Source]:
        node = value.node
        if isinstance(node, FUNCTION_NODES):
            is_property = any(last_name(each).endswith("property") for each in node.decorator_list)
            return self.results(value) if is_property else [value]
        if isinstance(node, ast.Call) and last_name(node).lower() == "field":
            keywords = keywords_of(node)
            if factory := keywords.get("default_factory"):
                return [value.part(ast.Call(factory, [], []))]
            return [*map(value.part, [keywords["default"]] if "default" in keywords else node.args[:1])]
        return [value._replace(this=None)]


_ANYTHING: Final = ast.Name("anything")
"""Stands for a value that comes at run time. The name or attribute that has it is then its own origin."""


def _parameter_names(signature: ast.arguments) -> set[str]:
    return {each.arg for each in children_of(signature) if type(each) is ast.arg}


def _spreads(call: ast.AST) -> bool:
    return any(each.arg is None for each in getattr(call, "keywords", ()))
