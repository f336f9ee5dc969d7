"""Adds code to a Python file. Every byte that was there stays as it was."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import libcst as cst

from evalgap.suggestions.output.code_style import CodeStyle
from evalgap.suggestions.output.elide import abridged
from evalgap.suggestions.output.imports import ImportNode, with_imports
from evalgap.suggestions.output.lint_settings import LintSettings
from evalgap.syntax import parse, split_lines


class Written(NamedTuple):
    text: str
    snippet: str
    line: int


def add_tests(
    text: str,
    classes: Sequence[str],
    tests: Sequence[ast.stmt],
    imports: Sequence[ImportNode],
    settings: LintSettings,
) -> Written | None:
    """At the end of a class, or of the file. None if the file does not parse."""
    if not text:
        header = ['"""Drafted evals."""'] * settings.checks("D100")
        text = "\n\n".join(header + settings.required_imports) + "\n" * bool(
            header or settings.required_imports
        )
    short, restored = abridged(text, classes[0] if classes else None)
    if (module := _parsed(short)) is None or parse("", short).problems:
        return None
    if imports:
        module = cst.parse_module(with_imports(short, imports, settings, module.default_indent))
    is_typed = settings.checks("ANN201") or bool(re.search(r"(?m)^ *(async )?def test.* -> None:", text))
    width = settings.width - len(module.default_indent) * len(classes)
    style = CodeStyle(
        settings.quote or _usual_quote(text), module.default_indent, replace(settings, width=width)
    )
    needs_docstring = settings.checks("D102" if classes else "D103")
    tests = [_declared(each, is_typed, needs_docstring) for each in tests]
    sources = ["\n".join(style.lines(each)) + "\n" for each in tests]
    config = module.config_for_parsing
    gap = [cst.EmptyLine(indent=False)] * (1 if classes else 2)
    added = [
        cst.parse_statement(each.replace("\n", module.default_newline), config).with_changes(
            leading_lines=gap
        )
        for each in sources
    ]
    body = list(module.body)
    # A comment that ends the file stays where it was, above the new tests.
    if not classes and not _ends_in_main_block(body):
        added[0] = added[0].with_changes(leading_lines=[*module.footer, *gap])
        module = module.with_changes(footer=[], has_trailing_newline=True)
    new = restored(module.with_changes(body=_appended(body, classes, added)).code)
    new = new.lstrip("\n") if not text else new
    first = sources[0].split("\n")
    head = next(at for at, line in enumerate(first) if line.startswith(("def ", "async def ")))
    line = (
        max(at for at, each in enumerate(split_lines(new), 1) if each.strip() == first[head].strip()) - head
    )
    return Written(new, "\n\n".join(sources), line)


def _declared(test: ast.stmt, is_typed: bool, needs_docstring: bool) -> ast.stmt:
    assert isinstance(test, ast.FunctionDef | ast.AsyncFunctionDef)
    test = copy(test)
    test.returns = ast.Constant(None) if is_typed else None
    if needs_docstring and ast.get_docstring(test) is None:
        words = test.name.removeprefix("test_").replace("_", " ")
        test.body = [ast.Expr(ast.Name(f'"""Check that {words}."""')), *test.body]
    return test


def add_case(text: str, case: ast.expr) -> Written | None:
    """After the last `Case(...)` of the file's first list of them."""
    if (module := _parsed(text)) is None:
        return None
    cases = next(_lists_of_cases(module), None)
    if cases is None:
        return None
    (snippet,) = CodeStyle(settings=LintSettings(sys.maxsize)).lines(ast.Expr(case))
    *others, last = cases.elements
    closing, ending = cases.rbracket.whitespace_before, cases.rbracket
    between = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    if isinstance(closing, cst.ParenthesizedWhitespace):
        # What ends the last case's line, a comment perhaps, stays on that line.
        margin = getattr(cases.lbracket.whitespace_after, "last_line", closing.last_line)
        between = cst.Comma(whitespace_after=closing.with_changes(last_line=margin))
        ending = cst.RightSquareBracket(
            closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
        )
    elements = [
        *others,
        last.with_changes(comma=between),
        cst.Element(cst.parse_expression(snippet), last.comma),
    ]
    new = cst.ensure_type(
        module.deep_replace(cases, cases.with_changes(elements=elements, rbracket=ending)), cst.Module
    ).code
    return Written(
        new, snippet + "\n", next(at for at, each in enumerate(split_lines(new), 1) if snippet in each)
    )


def _usual_quote(text: str) -> str:
    """Docstrings do not count."""
    return "'" if text.count("'") > text.replace('"""', "").count('"') else '"'


def _lists_of_cases(node: cst.CSTNode) -> Iterator[cst.List]:
    last = node.elements[-1].value if isinstance(node, cst.List) and node.elements else None
    if isinstance(last, cst.Call) and re.match(r"Case\b", _code_of(last.func)):
        yield cst.ensure_type(node, cst.List)
    for child in node.children:
        yield from _lists_of_cases(child)


def _parsed(text: str) -> cst.Module | None:
    try:
        module = cst.parse_module(text)
    except (cst.ParserSyntaxError, RecursionError):
        return None
    return module if module.code == text else None


def _code_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def _ends_in_main_block(body: Sequence[cst.BaseStatement]) -> bool:
    return bool(body) and isinstance(body[-1], cst.If) and "__main__" in _code_of(body[-1].test)


def _appended(
    body: Sequence[cst.BaseStatement], classes: Sequence[str], added: Sequence[cst.BaseStatement]
) -> list[cst.BaseStatement]:
    result = list(body)
    if not classes:
        end = len(result) - 1 if _ends_in_main_block(result) else len(result)
        return [*result[:end], *added, *result[end:]]
    for position, node in reversed(list(enumerate(result))):
        if (
            isinstance(node, cst.ClassDef)
            and node.name.value == classes[0]
            and isinstance(node.body, cst.IndentedBlock)
        ):
            result[position] = node.with_changes(
                body=node.body.with_changes(body=_appended(node.body.body, classes[1:], added))
            )
            return result
    return [*result, *added]
