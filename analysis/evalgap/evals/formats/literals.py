"""Home-made datasets in Python: dicts, or calls of a project's own record class, at the top of a module.

Rows in a test file, and an eval library's cases, are left to the interpreter, which sees what is asserted.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Final

from evalgap.evals.datasets.datafile import DataFile
from evalgap.evals.datasets.rows import CHOICES, Role, RowFault
from evalgap.evals.formats.eval_format import EvalFormat, Reader, Rows
from evalgap.evals.formats.pytest.collection import holds_tests
from evalgap.index.source import SourceFile, last_name
from evalgap.syntax.located import Located

MAX_DEPTH: Final = 10
_LIBRARIES: Final = ("pydantic_evals", "deepeval", "agno", "ragas")
_KEYWORD: Final = re.compile(r"\b(\w+)=")
_PLACE: Final = re.compile(r"eval|golden|case|scenario|dataset|bench")


def _probe(file: DataFile) -> bool:
    codebase = file.codebase
    if (
        not _PLACE.search(file.path.lower())
        or file.path not in codebase
        or file.path.startswith(codebase.library_folders)
    ):
        return False
    if holds_tests(codebase.file(file.path)) or not file.mentions(*file.keys.stems):
        return False
    roles = file.keys.roles_in(file.head_keys | set(_KEYWORD.findall(file.head)))
    return file.keys.is_eval(roles, False) and (file.is_among_evals or not roles.isdisjoint(CHOICES))


class _Literals:
    """Turns expressions into plain data. What is not written out becomes `...`."""

    def __init__(self, source: SourceFile) -> None:
        body = source.parsed.tree.body
        self.assigned = {
            last_name(each.targets[0] if isinstance(each, ast.Assign) else each.target): each.value
            for each in body
            if isinstance(each, ast.Assign | ast.AnnAssign) and each.value
        }
        self._fields = {
            each.name: [last_name(field.target) for field in each.body if isinstance(field, ast.AnnAssign)]
            for each in body
            if isinstance(each, ast.ClassDef)
        }
        self._foreign = {each.alias for each in source.imports if each.module.startswith(_LIBRARIES)}
        self._data: dict[ast.expr, object] = {}

    def data(self, node: ast.expr, depth: int = MAX_DEPTH) -> object:
        if node not in self._data:
            self._data[node] = self._convert(node, depth - 1) if depth else ...
        return self._data[node]

    def _convert(self, node: ast.expr, depth: int) -> object:
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.Name(name):
                return self.data(self.assigned[name], depth) if name in self.assigned else ...
            case ast.Attribute(owner, "name" | "__name__"):
                return last_name(owner)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [self.data(each, depth) for each in items]
            case ast.Call(ast.Name("tuple" | "list" | "set" | "frozenset"), [inner]):
                return self.data(inner, depth)
            case ast.Dict(keys, values):
                pairs = [
                    (key.value, each)
                    for key, each in zip(keys, values, strict=True)
                    if isinstance(key, ast.Constant)
                ]
            case ast.Call(callee, args, keywords) if last_name(callee) not in self._foreign:
                positional = zip(self._fields.get(last_name(callee), ()), args, strict=False)
                pairs = [*positional, *((each.arg, each.value) for each in keywords if each.arg)]
            case _:
                return ...
        return Located([(key, self.data(each, depth)) for key, each in pairs], node.lineno)


def _rows_in(file: DataFile, part: object, seen: set[int]) -> Iterator[Located]:
    if isinstance(part, list | dict) and id(part) not in seen:
        seen.add(id(part))
        roles = file.keys.roles_of(part)
        if isinstance(part, Located) and file.keys.is_eval(roles, False):
            is_wanted = file.is_among_evals or not roles.isdisjoint(CHOICES)
            if is_wanted and Role.RESULT not in roles:
                yield part
            return
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _rows_in(file, inner, seen)


def _read(file: DataFile) -> Rows | None:
    literals = _Literals(source := file.codebase.file(file.path))
    values = [literals.data(node) for node in literals.assigned.values()]
    # A row counts once it is in a collection: a lone one may be a turn of another, or a template.
    collections = [each for each in values if isinstance(each, list | dict) and not file.keys.roles_of(each)]
    rows = sorted(_rows_in(file, collections, set()), key=lambda row: row.line)
    cases = [case for row in rows for case in file.keys.read(row, file.path, row.line, file.may_attack)]
    if cases or file.is_among_evals:
        cases += (RowFault(problem, source.text) for problem in source.problems)
    return cases or None


FORMAT: Final = EvalFormat(reader=Reader("python", (".py",), _probe, _read, is_generic=True))
