"""Tells whether an eval could be expecting a failure or a refusal, by what its checks say.

An eval of the happy path may pass through a guardrail, and even trip it. If nothing in it could fit the
refusal, it does not verify that, so which way it went need not be known.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Final

from evalgap.files import Unreadable
from evalgap.index.source import (
    Definition,
    Dependency,
    FunctionKey,
    ReadKind,
    SourceFile,
    kept_with_definition,
    kept_with_file,
    last_name,
)
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import hints_of
from evalgap.interpreter.visits import Check, Exit

_TROUBLE: Final = re.compile(
    r"\b(err(or\w*)?|fail\w*|except\w*|rais\w+|invalid|illegal|bad|wrong|missing|unknown|unsupported|empty"
    r"|refus\w+|reject\w*|den(y|ies|ied|ial)|declin\w+|block\w*|forbid\w*|prevent\w*|disallow\w*|abort\w*"
    r"|trip\w*|guard\w*|unauthori\w+|unsafe|violat\w+|limit\w*|exceed\w*|timeout|timed|cancel\w*|retry"
    r"|attack\w*|inject\w*|jailbreak\w*|malicious|harmful|toxic\w*|misuse|leak\w*|pii"
    r"|topic|scope|adversarial|redact\w*|policy|warn\w*|caplog"
    r"|sorry|apolog\w+|unfortunately|afraid|unable|cannot|t|not|no|never|only|without)\b"
)
"""Words of an eval that is about something going wrong. `t` is what is left of "can't"."""
_NOTHING_CALLED: Final = re.compile(r"(tool\w*|calls|trajectory)['\"]?\s*[:=]\s*\[\s*\]|[^\W\x00-\x7f]", re.I)
"""A case in which no tool may run, or one in a language whose words for trouble are not known."""
_CHECKS: Final = re.compile(r"assert|expect|should|verify|snapshot|regression|golden|judge|^check", re.I)
_PLAIN_CHECKS: Final = re.compile(
    r"assert(_(called|awaited)(_once)?(_with)?|_any_(call|await)|True|Is(Instance|NotNone)|_test)$"
)
_PLAIN_TESTS: Final = re.compile(
    r"isinstance|hasattr|len|bool|get|exists|is_(file|dir)|strip|(start|end)swith"
)
_CASES_PATH: Final = re.compile(r"eval|test|case|dataset|scenario")


@dataclass(frozen=True, slots=True)
class _Wording:
    """What a part of an eval says."""

    is_open: bool
    """Whether it may expect any failure at all."""
    sought: frozenset[str] = frozenset()
    """The texts, keys and attributes that its assertions look for."""
    pairs: frozenset[tuple[str, str]] = frozenset()
    """For cases that a library judges, each two words that follow one another."""


def mark_unexpected(vm: Machine, origin: FunctionKey) -> None:
    """Marks the exits that no check of the case which has just run could fit, should they be failures."""
    exits = [each for visit in vm.visits for each in visit.exits if _is_checked_from_afar(each)]
    if not exits or any(run.forbidden and not run.expected for run in vm.runs):
        return
    wordings = []
    for wording in _wordings(vm, origin):
        if wording.is_open:
            return
        wordings.append(wording)
    for exit in exits:
        exit.is_unexpected = not _may_fit(exit, wordings)


def _may_fit(exit: Exit, wordings: Sequence[_Wording]) -> bool:
    """Whether an eval has the exit's wording, or a word that its function is on the lookout for."""
    definition = exit.visit.definition
    statements = [definition.statements[site] for site in (exit.site, *exit.via) if site >= 0]
    hints = hints_of([exit.value])
    if not (any(" " in each for each in hints) or any(map(_has_own_wording, statements))):
        return True
    text = " ".join([*map(ast.unparse, statements), *hints]).lower()
    pairs, triggers = set(pairwise(_words(text).split())), _triggers_in(definition)
    return any(
        pairs & each.pairs
        or any(sought in text for sought in each.sought)
        or any(word in triggers for pair in each.pairs for word in pair)
        for each in wordings
    )


def _has_own_wording(statement: ast.stmt) -> bool:
    """Whether it raises, or gives a message or a flag that is written out."""
    nodes = list(ast.walk(statement))
    keys = {key for each in nodes if isinstance(each, ast.Dict) for key in each.keys}
    constants = (each.value for each in nodes if isinstance(each, ast.Constant) and each not in keys)
    return isinstance(statement, ast.Raise) or any(
        type(each) is bool or re.search("[ _]", str(each)) for each in constants
    )


def _triggers_in(definition: Definition) -> set[str]:
    """The words of the texts that a function looks for, as in `"password" in prompt`."""
    tests = (each for each in ast.walk(definition.node) if isinstance(each, ast.Compare))
    sought = (each.left for each in tests if isinstance(each.ops[0], ast.In))
    return {
        word for each in sought if isinstance(each, ast.Constant) for word in _words(str(each.value)).split()
    }


def _is_checked_from_afar(exit: Exit) -> bool:
    """Whether a check may bear on it, though none was seen to be on its very value."""
    if exit.visit.by_agent:
        return not exit.fit and bool(exit.check or exit.visit.effects)
    return exit.check <= Check.WEAK and exit.visit.effects >= Check.LOOSE


def _wordings(vm: Machine, origin: FunctionKey) -> Iterator[_Wording]:
    """Of the eval's own code, and of the helpers, constants and data files that it has used."""
    codebase = vm.codebase
    test = codebase.definition(origin) if origin.symbol else None
    if test and test.is_case:
        yield _of_function(test)
    else:
        vm.dependencies.add(Dependency(ReadKind.TEXT, origin.path))
        file = codebase.file(origin.path)
        yield _of_cases(file.text)
        yield _of_assertions(file.parsed.tree)
    for kind, path, part in list(vm.dependencies):
        if path not in codebase:
            if kind is ReadKind.TEXT and path in codebase.contents:
                yield _of_data_file(vm, path)
        elif kind is ReadKind.BODY and codebase.file(path).is_test:
            if helper := codebase.definition(FunctionKey(path, part)):
                yield _of_function(helper)
        elif kind is ReadKind.GLOBAL and _CASES_PATH.search(path):
            yield _of_constant(codebase.file(path), part)


def _of_data_file(vm: Machine, path: str) -> _Wording:
    try:
        return _of_cases(vm.codebase.contents.text(path))
    except Unreadable:
        return _Wording(is_open=True)


@kept_with_file
def _of_constant(file: SourceFile, name: str) -> _Wording:
    statements = (each for each in file.parsed.tree.body if isinstance(each, ast.Assign | ast.AnnAssign))
    return _of_cases("\n".join(file.text_of(each) for each in statements if name in file.words_of(each)))


@lru_cache(maxsize=50)
def _of_cases(text: str) -> _Wording:
    words = _words(text)
    is_open = bool(_TROUBLE.search(words) or _NOTHING_CALLED.search(text))
    return _Wording(is_open, pairs=frozenset(() if is_open else pairwise(words.split())))


@kept_with_definition
def _of_function(definition: Definition) -> _Wording:
    nodes = list(ast.walk(definition.node))
    ruling_out = {inner for each in nodes if _rules_out_trouble(each) for inner in ast.walk(each)}
    fields = ("name", "id", "attr", "arg", "value")
    terms = (getattr(each, field, None) for each in nodes if each not in ruling_out for field in fields)
    cases, checks = (
        _of_cases(" ".join(str(each) for each in terms if type(each) is str)),
        _of_assertions(definition.node),
    )
    return _Wording(cases.is_open or checks.is_open, checks.sought, cases.pairs)


def _of_assertions(root: ast.AST) -> _Wording:
    tests: list[ast.expr] = []
    for node in ast.walk(root):
        if isinstance(node, ast.Assert) and not _rules_out_trouble(node):
            tests.append(node.test)
        elif isinstance(node, ast.Call) and _CHECKS.search(name := last_name(node)) and name[0].islower():
            if name in ("assertEqual", "assertIn") and len(node.args) > 1:
                tests.append(ast.Compare(node.args[0], [ast.Eq()], node.args[1:2]))
            elif not _PLAIN_CHECKS.match(name):
                return _Wording(is_open=True)
            else:
                tests += node.args[:1] if name == "assertTrue" else ()
    sought = (
        str(each.value).lower() if isinstance(each, ast.Constant) else each.attr
        for test in tests
        for each in ast.walk(test)
        if (isinstance(each, ast.Constant) and isinstance(each.value, str))
        or (isinstance(each, ast.Attribute) and each is test)
    )
    return _Wording(not all(map(_says_what_it_wants, tests)), frozenset(sought))


def _rules_out_trouble(node: ast.AST) -> bool:
    """As `assert "error" not in result` and `assert not result.is_error` do."""
    match node:
        case ast.Assert(
            ast.UnaryOp(ast.Not(), ast.Attribute(attr=str(word)))
            | ast.Compare(ast.Attribute(attr=str(word)), [ast.Is()], [ast.Constant(None | False)])
            | ast.Compare(ast.Constant(str(word)), [ast.NotIn()])
        ):
            return bool(re.search("error|fail|exception", word, re.IGNORECASE))
    return False


def _says_what_it_wants(test: ast.expr) -> bool:
    """Whether it asks for something that is written out, and not for nothing, which a refusal may leave."""
    match test:
        case ast.BoolOp(_, parts):
            return all(map(_says_what_it_wants, parts))
        case ast.Call(ast.Name("any" | "all"), [ast.GeneratorExp(element) | ast.ListComp(element)]):
            return _says_what_it_wants(element)
        case ast.Call(_, arguments):
            is_written_out = not last_name(test).endswith("with") or all(map(_is_something, arguments))
            return bool(_PLAIN_TESTS.fullmatch(last_name(test))) and is_written_out
        case ast.Compare(_, [ast.IsNot()], [ast.Constant(None)]) | ast.Compare(_, [ast.Gt() | ast.GtE()]):
            return True
        case ast.Compare(left, [ast.Eq() | ast.Is() | ast.In()], [right]):
            return _is_something(left) or _is_something(right)
    return isinstance(test, ast.Name | ast.Attribute | ast.Subscript)


def _is_something(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        is_error_status = type(node.value) is int and 400 <= node.value < 600
        return bool(node.value) and not is_error_status
    parts = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", ())
    return bool(parts) and all(map(_is_something, parts))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", text)).lower()
