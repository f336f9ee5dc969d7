"""Finds edits to text that is named like a prompt, and that was not traced to any model."""

import ast
import re
from collections.abc import Iterator
from typing import Final

from evalgap.changes.pairing import Pairing
from evalgap.changes.profiles import Profiles, Trait
from evalgap.changes.profiles.holes import literal, wording
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, SourceFile, last_name, statements_in
from evalgap.model import Span

_NAME: Final = re.compile(r"prompt|instruction|system_message|guidance|guideline|persona(?!l)", re.IGNORECASE)
_FILE: Final = re.compile(
    r"(^|/)((\w*[_-])?(prompts?|instructions)([_.-][^/]*)?|skills)/.*\.(md|txt|j2|jinja2?|ya?ml|json|toml)$"
    r"|(prompts?|instructions)[^/]*\.(md|txt|j2|jinja2?|ya?ml)$|\.prompty?$"
)
_FOR_OTHERS: Final = re.compile(r"(^|/)(\.|docs?/|readme)", re.IGNORECASE)
"""Such as what a coding assistant is told about the repository."""
_FEWEST_WORDS: Final = 8


def edited_prompts(
    pairing: Pairing, profiles: Profiles, codebase: Codebase
) -> Iterator[tuple[str, Trait, Trait]]:
    """Each by its name, as it was and as it is."""
    traced = {
        place for _, profile in profiles.everything() for each in profile.values() for place in each.places
    }
    for path in sorted(
        set(pairing.before.files).intersection(pairing.after.files) - pairing.after.eval_files
    ):
        is_code = path in codebase
        if not _may_hold_prompts(path, codebase):
            continue
        old, new = pairing.text_before(path), pairing.text_after(path)
        if old == new:
            continue
        was, now = (
            dict(_prompts_in(codebase.new_file(path, text))) if is_code else {path: _whole(path, text)}
            for text in (old, new)
        )
        for name in (each for each in now if each in was):
            is_traced = any(_overlap(one, other) for one in now[name].places for other in traced)
            if not is_traced and wording(was[name].text) != wording(now[name].text):
                yield name, was[name], now[name]


def _overlap(one: Span, other: Span) -> bool:
    return one.path == other.path and one.line <= other.end_line and other.line <= one.end_line


def _may_hold_prompts(path: str, codebase: Codebase) -> bool:
    if codebase.discovery.rules_for(path).is_test_code(path) or _FOR_OTHERS.search(path):
        return False
    return bool(_NAME.search(path + codebase.file(path).text) if path in codebase else _FILE.search(path))


def _whole(path: str, text: str) -> Trait:
    return Trait(literal(text), (Span(path, 1, text.count("\n") + 1),))


def _prompts_in(file: SourceFile) -> Iterator[tuple[str, Trait]]:
    """Constants and functions, of the module or of its classes. A function may have it in a variable."""
    top = list(statements_in(file.parsed.tree))
    members = (each for cls in top if isinstance(cls, ast.ClassDef) for each in statements_in(cls))
    for statement in (*top, *members):
        name = _name_of(statement)
        is_named = name and (_NAME.search(name) or _NAME.search(file.path))
        inner = statements_in(statement) if isinstance(statement, FUNCTION_NODES) else ()
        parts = [statement] if is_named else [each for each in inner if _NAME.search(_name_of(each))]
        texts = [text for each in parts for text in _texts(each)]
        if len(" ".join(texts).split()) >= _FEWEST_WORDS:
            yield name, Trait(literal("\n".join(texts)), tuple(map(file.span, parts)))


def _name_of(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([target]) | ast.AnnAssign(target) | ast.AugAssign(target):
            return last_name(target)
    return statement.name if isinstance(statement, FUNCTION_NODES) else ""


def _texts(node: ast.AST) -> Iterator[str]:
    """In order, without docstrings and what is only logged, printed or raised."""
    if isinstance(node, ast.Constant) and type(node.value) is str:
        yield node.value
    is_aside = isinstance(node, ast.Expr) and last_name(node.value) not in ("append", "extend", "insert")
    if not (is_aside or isinstance(node, ast.Raise | ast.arguments | ast.Compare)):
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)
