"""Reads from a pydantic class which of its fields may not hold just what they were given."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from evalgap.index.source import MUTATING_METHODS, SourceFile, first_name, kept_with_file, last_name
from evalgap.interpreter.execution.annotations import types_in
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import own_lineage

EVERY_FIELD: Final = "*"
ANY_FIELD: Final = "?"
"""Even one that was not given."""
_TEXT_SETTINGS: Final = {"strip_whitespace": "strip", "to_lower": "lower", "to_upper": "upper"}


class FieldRules(NamedTuple):
    rewritten: frozenset[str]
    aliased: frozenset[str]
    """Those that may be given under a name that is not worked out."""
    keeps_extras: bool
    keeps_enum_values: bool
    text_settings: frozenset[str]
    """Those of `_TEXT_SETTINGS` that its configuration turns on."""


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
            aliased.update([name] if "validation_alias" in words else [])
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.ClassDef):
            words = file.words_of(statement)
            aliased.update([EVERY_FIELD] if "alias_generator" in words else [])
            keeps_extras = keeps_extras or {"extra", "allow"} <= words
    used = file.words_of(node)
    shared = (
        each
        for each in file.parsed.tree.body
        if type(each) is ast.Assign and last_name(each.targets[0]) in used
    )
    settings = switched_on(node).union(*map(switched_on, shared))
    text_settings = frozenset(each.partition("str_")[2] for each in settings).intersection(_TEXT_SETTINGS)
    return FieldRules(
        frozenset(rewritten), frozenset(aliased), keeps_extras, "use_enum_values" in settings, text_settings
    )


@lru_cache(maxsize=2_000)
def switched_on(code: ast.AST) -> frozenset[str]:
    """The keywords, keys and variables that it sets to True."""
    pairs: list[tuple[object, object]] = []
    for node in ast.walk(code):
        match node:
            case ast.keyword(name, value) | ast.Assign([ast.Name(name)], value):
                pairs.append((name, value))
            case ast.Dict(keys, values):
                pairs += zip((getattr(each, "value", None) for each in keys), values, strict=True)
    return frozenset(
        name for name, value in pairs if type(name) is str and getattr(value, "value", None) is True
    )


def tidied(value: Value, settings: Collection[str]) -> Value:
    """Text as `strip_whitespace` and its like leave it."""
    for setting, method in _TEXT_SETTINGS.items():
        value = getattr(value, method)() if setting in settings and type(value) is str else value
    return value


def tidied_for(model: Value, given: dict[str, Value]) -> dict[str, Value]:
    """What a model's fields are given, once its configuration has tidied their text."""
    classes = own_lineage(model)
    settings = [each for cls in classes for each in rules_of(cls.scope.module.file, cls.node).text_settings]
    if not settings:
        return given
    fields = {name: annotation for cls in reversed(classes) for name, annotation in cls.fields.items()}
    texts = [name for name in given if "str" in map(last_name, types_in(fields.get(name)))]
    return given | {name: tidied(given[name], settings) for name in texts}


@lru_cache(maxsize=1_000)
def has_no_rules(node: ast.ClassDef) -> bool:
    keywords = {each.arg for each in ast.walk(node) if isinstance(each, ast.keyword)}
    is_hooked = any(
        getattr(each, "decorator_list", None) or "init" in getattr(each, "name", "") for each in node.body
    )
    return not is_hooked and keywords <= {"default", "default_factory", "description", "title", "frozen"}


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
                if type(node.ctx) is not ast.Load or last_name(node) in MUTATING_METHODS:
                    return True
    return False
