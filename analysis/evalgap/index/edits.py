"""Compares two versions of a file, and tells which of its parts the edit changed.

The body of each function is a part. So is each *plain* binding: a top-level statement that changes
nothing by being there, and matters only to what uses its name. The rest is the file's outline.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Final, TypeVar
from weakref import WeakKeyDictionary

from evalgap.index.source import (
    FUNCTION_NODES,
    WORD,
    Dependency,
    ReadKind,
    SourceFile,
    first_line,
    first_name,
)
from evalgap.syntax import nodes_in
from evalgap.syntax.comments import without_comments

Key = TypeVar("Key")
Lines = list[str | None]
Resolve = Callable[[str], str | None]
"""The repository's file for a module's name, if it has one."""
_SIDE_EFFECTS: Final = (ast.Await, ast.NamedExpr, ast.Lambda)
_INERT_BUILTINS: Final = ("property", "staticmethod", "classmethod", "object", "Exception", "str")
_FEW_NAMES: Final = 20
_parts: WeakKeyDictionary[SourceFile, _Parts] = WeakKeyDictionary()
"""Of the files that were edited, for their next edit."""


def changed_parts(old: SourceFile, new: SourceFile, resolve: Resolve) -> set[Dependency]:
    before = _parts.pop(old, None) or _Parts(old, resolve)
    after = _parts[new] = _Parts(new, resolve)
    names = _differing(before.bindings, after.bindings)
    while more := {name for name, code in after.bindings.items() if _uses(code, names)} - names:
        names |= more
    changed = {Dependency(ReadKind.GLOBAL, new.path, name) for name in names}
    if before.outline != after.outline or any(_uses(code, names) for code in after.outline):
        changed.add(Dependency(ReadKind.OUTLINE, new.path))
    bodies = ({each.dependency: each.text for each in file.outermost} for file in (old, new))
    changed |= _differing(*bodies)
    # A test runner makes a test's object without naming its class.
    return changed | {
        each.dependency
        for each in (new.outermost if names else ())
        if _uses(each.text, names) or (each.is_case and each.top_name in names)
    }


def _differing(before: dict[Key, str], after: dict[Key, str]) -> set[Key]:
    return {key for key, _ in before.items() ^ after.items()}


def _uses(code: str, names: set[str]) -> bool:
    # Most edits change a name or two, which are quicker to rule out than the words are to find.
    may_use = len(names) > _FEW_NAMES or any(name in code for name in names)
    return may_use and not names.isdisjoint(WORD.findall(code))


class _Parts:
    def __init__(self, file: SourceFile, resolve: Resolve) -> None:
        self._rules, self._is_test = file.discovery_rules, file.is_test
        self._cases = {each.node for each in file.outermost if each.is_case}
        self._ours: set[str] = set()
        self._libraries = set(_INERT_BUILTINS)
        for each in file.imports:
            origin = self._ours if each.level or resolve(each.module) else self._libraries
            origin.update([each.alias] if each.name else [each.alias, each.module.partition(".")[0]])
        self._libraries -= self._ours
        self.bindings: dict[str, str] = defaultdict(str)
        """For each name, the code that binds it, and where that stands among what it depends on."""
        self._times_bound = Counter[str]()
        self.outline: list[str] = []
        lines = _without_bodies(file)
        is_enumerated = "globals(" in file.text or "vars(" in file.text
        for node in file.parsed.tree.body:
            names = _names_bound(node)
            if names and not is_enumerated and self._is_plain(node):
                self._bind(names, node, lines)
            else:
                self.outline.append(_code_of(node, lines))
            if not isinstance(node, ast.Import | ast.ImportFrom):
                self._libraries.difference_update(names)

    def _bind(self, names: list[str], node: ast.stmt, lines: Lines) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = (node.level, node.module) if isinstance(node, ast.ImportFrom) else ()
            codes = [f"{source} {each.name} {each.asname}" for each in node.names]
        else:
            code = _code_of(node, lines)
            # Moved past another binding of a name that it uses, it would get another value.
            times_bound = [self._times_bound[word] for word in WORD.findall(code)]
            codes = [f"{times_bound} {code}"] * len(names)
        for name, code in zip(names, codes, strict=True):
            self.bindings[name] += f"{len(self.outline)} {code}\n"
            self._times_bound[name] += 1

    def _is_plain(self, node: ast.stmt, is_member: bool = False) -> bool:
        if isinstance(node, FUNCTION_NODES):
            if node in self._cases:
                return True
            # A lambda is known by its number in the file, which one more before it would change.
            defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
            has_lambda = any(isinstance(each, ast.Lambda) for part in defaults for each in nodes_in(part))
            return not has_lambda and all(map(self._is_from_library, node.decorator_list))
        if isinstance(node, ast.ClassDef):
            return (
                not node.keywords
                and all(map(self._is_from_library, (*node.bases, *node.decorator_list)))
                and all(self._is_plain(each, is_member=True) for each in node.body)
            )
        if isinstance(node, ast.Assign | ast.AnnAssign):
            return bool(_names_bound(node)) and self._are_inert([node.value], may_call=is_member)
        if isinstance(node, ast.Expr):
            return isinstance(node.value, ast.Constant)
        return isinstance(node, ast.Import | ast.ImportFrom | ast.Pass)

    def _is_from_library(self, node: ast.expr) -> bool:
        """Whether a decorator or a base class is a library's, and affects only what it is applied to."""
        if self._rules.registers(node, self._is_test):
            return False
        return first_name(node) in self._libraries and self._are_inert([node], may_call=True)

    def _are_inert(self, nodes: Iterable[ast.expr | None], may_call: bool) -> bool:
        """Whether these run no code of the repository, and load none of its modules."""
        return not any(
            isinstance(each, _SIDE_EFFECTS)
            or (isinstance(each, ast.Name) and each.id in self._ours)
            or (isinstance(each, ast.Call) and not (may_call and first_name(each) in self._libraries))
            for node in nodes
            if node
            for each in nodes_in(node)
        )


def _without_bodies(file: SourceFile) -> Lines:
    """Its lines, but for bodies and what does not parse. A test's decorators go with its body."""
    gaps = list(file.parsed.damaged)
    for definition in file.outermost:
        node = definition.node
        start = first_line(node) if definition.is_case else max(first_line(node.body[0]), node.lineno + 1)
        gaps.append(range(start, (node.end_lineno or 0) + 1))
    lines: Lines = [*file.lines]
    for gap in gaps:
        lines[gap.start - 1 : gap.stop - 1] = [None] * len(gap)
    return lines


def _code_of(node: ast.stmt, lines: Lines) -> str:
    def between(start: int, stop: int | None) -> str:
        return without_comments(
            "\n".join(each for each in lines[start - 1 : stop] if each is not None)
        ).rstrip()

    if not isinstance(node, ast.ClassDef):
        return between(first_line(node), node.end_lineno)
    # Member by member, so that the blank lines around a new test do not change its class.
    header = between(first_line(node), max(first_line(node.body[0]) - 1, node.lineno))
    return "\n".join(filter(None, [header, *(_code_of(each, lines) for each in node.body)]))


def _names_bound(node: ast.stmt) -> list[str]:
    """The names that a statement binds, if it does nothing else and Python itself reads none of them."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        names = [each.asname or each.name.partition(".")[0] for each in node.names]
    elif isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        names = [node.name]
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [getattr(each, "id", "*") for each in targets]
    else:
        return []
    is_read_by_python = any(name.startswith("__") and name != "__all__" for name in names)
    return [] if "*" in names or is_read_by_python else names
