"""Reads from a pydantic class which of its fields may not hold just what they were given."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.index.source import SourceFile, first_name, kept_with_file, last_name

EVERY_FIELD: Final = "*"
ANY_FIELD: Final = "?"
"""Even one that was not given."""
_MUTATORS: Final = ("pop", "update", "setdefault", "append", "extend", "insert", "remove", "sort", "clear")


class FieldRules(NamedTuple):
    rewritten: frozenset[str]
    aliased: frozenset[str]
    """Those that may be given under a name that is not worked out."""
    keeps_extras: bool


@kept_with_file
def rules_of(file: SourceFile, node: ast.ClassDef) -> FieldRules:
    rewritten: set[str] = set()
    aliased: set[str] = set()
    keeps_extras = any(each.arg == "extra" and "allow" in ast.unparse(each.value) for each in node.keywords)
    for statement in node.body:
        if isinstance(statement, ast.FunctionDef):
            rewritten.update(_rewritten_by(statement))
        elif isinstance(statement, ast.AnnAssign) and last_name(statement.target) != "model_config":
            words, name = file.words_of(statement), last_name(statement.target)
            rewritten.update([name] if words & _validating_names(file) else [])
            aliased.update([name] if "validation_alias" in words else [])
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.ClassDef):
            words = file.words_of(statement)
            aliased.update([EVERY_FIELD] if "alias_generator" in words else [])
            keeps_extras = keeps_extras or {"extra", "allow"} <= words
    return FieldRules(frozenset(rewritten), frozenset(aliased), keeps_extras)


@kept_with_file
def _validating_names(file: SourceFile) -> frozenset[str]:
    """`AfterValidator` and its like, and the file's type aliases that use one."""
    kinds = file.words & {"AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator"}
    aliases = (each for each in file.parsed.tree.body if kinds and type(each) is ast.Assign)
    return kinds.union(last_name(each.targets[0]) for each in aliases if kinds & file.words_of(each))


def _rewritten_by(method: ast.FunctionDef) -> Iterator[str]:
    for mark in method.decorator_list:
        kind, arguments = last_name(mark), getattr(mark, "args", ())
        if kind in ("field_validator", "validator") and _may_change(method):
            yield from (getattr(each, "value", EVERY_FIELD) for each in arguments)
        elif kind in ("model_validator", "root_validator") and "after" not in ast.unparse(mark):
            yield from (EVERY_FIELD, ANY_FIELD) if _may_change(method) else ()


def _may_change(validator: ast.FunctionDef) -> bool:
    """False for one that only refuses a value or hands it back."""
    value = next((each.arg for each in validator.args.args if each.arg not in ("cls", "self")), "")
    for node in ast.walk(validator):
        match node:
            case ast.Return(result) if getattr(result, "id", None) != value:
                return True
            case ast.Name() | ast.Subscript() | ast.Attribute() if first_name(node) == value:
                if type(node.ctx) is not ast.Load or last_name(node) in _MUTATORS:
                    return True
    return False
