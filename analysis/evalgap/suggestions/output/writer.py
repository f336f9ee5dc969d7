"""Adds code to a Python file. Every byte that was there stays as it was."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import libcst as cst

from evalgap.suggestions.output.code_style import CodeStyle
from evalgap.suggestions.output.elide import abridged
from evalgap.syntax import split_lines

ImportNode = ast.Import | ast.ImportFrom


class Written(NamedTuple):
    text: str
    snippet: str
    line: int


def add_tests(
    text: str, classes: Sequence[str], tests: Sequence[ast.stmt], imports: Sequence[ImportNode]
) -> Written | None:
    """At the end of a class, or of the file. None if the file does not parse."""
    short, restored = abridged(text, classes[0] if classes else None)
    if (module := _parsed(short)) is None:
        return None
    style = CodeStyle(_usual_quote(text), module.default_indent)
    sources = ["\n".join(style.lines(each)) + "\n" for each in tests]
    config = module.config_for_parsing
    gap = [cst.EmptyLine(indent=False)] * (1 if classes else 2)
    added = [
        cst.parse_statement(each.replace("\n", module.default_newline), config).with_changes(
            leading_lines=gap
        )
        for each in sources
    ]
    body = _with_imports(list(module.body), imports, config)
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


def add_case(text: str, case: ast.expr) -> Written | None:
    """After the last `Case(...)` of the file's first list of them."""
    if (module := _parsed(text)) is None:
        return None
    cases = next(_lists_of_cases(module), None)
    if cases is None:
        return None
    (snippet,) = CodeStyle(width=sys.maxsize).lines(ast.Expr(case))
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


def _with_imports(
    body: list[cst.BaseStatement], imports: Sequence[ImportNode], config: cst.PartialParserConfig
) -> list[cst.BaseStatement]:
    def order(node: ImportNode) -> tuple[int, bool, str]:
        return _group(_module_of(node)), isinstance(node, ast.ImportFrom), ast.unparse(node)

    for wanted in sorted(imports, key=order):
        line = cst.ensure_type(cst.parse_statement(ast.unparse(wanted), config), cst.SimpleStatementLine)
        head = takewhile(lambda each: not isinstance(each, cst.FunctionDef | cst.ClassDef), body)
        existing = {at: node for at, each in enumerate(head) if (node := _import_in(each))}
        position = next((at for at, node in existing.items() if _can_take(node, wanted)), None)
        if position is None:
            _insert(body, line, _group(_module_of(wanted)), existing)
        else:
            body[position] = body[position].with_changes(body=[_merged(existing[position], line.body[0])])
    return body


def _can_take(node: cst.Import | cst.ImportFrom, wanted: ImportNode) -> bool:
    if not isinstance(node, cst.ImportFrom) or not isinstance(wanted, ast.ImportFrom):
        return False
    return _named_by(node) == wanted.module and not isinstance(node.names, cst.ImportStar)


def _insert(
    body: list[cst.BaseStatement],
    line: cst.SimpleStatementLine,
    group: int,
    existing: Mapping[int, cst.Import | cst.ImportFrom],
) -> None:
    """Puts an import at the end of its group, with a blank line between groups."""
    blank = [cst.EmptyLine()]
    before = [at for at, node in existing.items() if _group(_named_by(node)) <= group]
    if before:
        position, starts_group = before[-1] + 1, _group(_named_by(existing[before[-1]])) < group
    else:
        position = min(existing, default=1 if _has_docstring(body) else 0)
        starts_group = position > 0
        if existing and not getattr(body[position], "leading_lines", ()):
            body[position] = body[position].with_changes(leading_lines=blank)
    body.insert(position, line.with_changes(leading_lines=blank if starts_group else []))


def _has_docstring(body: Sequence[cst.BaseStatement]) -> bool:
    return bool(body) and isinstance(_only(body[0]), cst.Expr) and _code_of(body[0]).rstrip()[-1] in "'\""


def _merged(node: cst.CSTNode, addition: cst.CSTNode) -> cst.CSTNode:
    """Puts a name among those of a `from` import, in order, and spaced as they are."""
    assert isinstance(node, cst.ImportFrom) and isinstance(addition, cst.ImportFrom)
    assert not isinstance(node.names, cst.ImportStar) and not isinstance(addition.names, cst.ImportStar)
    names, new = list(node.names), addition.names[0]
    space = node.lpar and node.lpar.whitespace_after
    if isinstance(space, cst.ParenthesizedWhitespace):
        between = cst.Comma(
            whitespace_after=space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
        )
    else:
        between = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))
    position = sum(each.evaluated_name < new.evaluated_name for each in names)
    # Going last would move the last name's comment.
    if position < len(names) or "#" in _code_of(node):
        names.insert(min(position, len(names) - 1), new.with_changes(comma=between))
    else:
        names[-1:] = [names[-1].with_changes(comma=between), new.with_changes(comma=names[-1].comma)]
    return node.with_changes(names=names)


def _only(node: cst.BaseStatement) -> cst.BaseSmallStatement | None:
    return node.body[0] if isinstance(node, cst.SimpleStatementLine) and len(node.body) == 1 else None


def _import_in(node: cst.BaseStatement) -> cst.Import | cst.ImportFrom | None:
    only = _only(node)
    return only if isinstance(only, cst.Import | cst.ImportFrom) else None


def _named_by(node: cst.Import | cst.ImportFrom) -> str:
    if isinstance(node, cst.Import):
        return node.names[0].evaluated_name
    return "." * len(node.relative) + (_code_of(node.module) if node.module else "")


def _module_of(node: ImportNode) -> str:
    return getattr(node, "module", None) or node.names[0].name


def _group(module: str) -> int:
    """The standard library, then pytest, then the rest."""
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return 0
    return 1 if top == "pytest" else 2
