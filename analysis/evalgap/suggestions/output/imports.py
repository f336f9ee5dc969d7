"""Adds imports to a file or a test, where Ruff's `isort` rules want them."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from evalgap.suggestions.output.lint_settings import LintSettings
from evalgap.syntax import parse, split_lines

ImportNode = ast.Import | ast.ImportFrom


class Place(NamedTuple):
    """Of an import, among the others."""

    section: int
    is_from: bool
    module: list[str | int]
    first_name: tuple[int, list[str | int]]


def import_lines(
    imports: Sequence[ImportNode], settings: LintSettings, margin: str, indent: str
) -> list[str]:
    """A block of imports, merged and in order."""
    merged: list[ImportNode] = []
    for node in sorted(imports, key=lambda each: _place(each, settings)):
        if at := [at for at, each in enumerate(merged) if _can_take(each, node, settings)]:
            merged[at[0]] = _with_name(merged[at[0]], node, settings)
        else:
            merged.append(node)
    lines = []
    for _, section in groupby(merged, lambda each: _place(each, settings).section):
        lines += ["", *(line for each in section for line in _lines(each, settings, margin, indent))]
    return lines[1:]


def with_imports(text: str, imports: Sequence[ImportNode], settings: LintSettings, indent: str) -> str:
    """The text must parse. Nothing in it is moved, and it loses no comment."""
    newline = "\r\n" if "\r\n" in text else "\n"
    for wanted in imports:
        lines, tree = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text), parse("", text).tree
        start, end, added = _edit(split_lines(text), tree, wanted, settings, indent)
        if start and not lines[start - 1].endswith(("\n", "\r")):
            lines[start - 1] += newline
        lines[start:end] = [each + newline for each in added]
        text = "".join(lines)
    return text


def _edit(
    lines: Sequence[str], tree: ast.Module, wanted: ImportNode, settings: LintSettings, indent: str
) -> tuple[int, int, list[str]]:
    """The lines to replace, and what with."""
    new, place, blocks = _lines(wanted, settings, "", indent), _place(wanted, settings), list(_blocks(tree))
    if not blocks:
        return _first_import(lines, tree, new)
    for node in (each for block in blocks for each in block if _can_take(each, wanted, settings)):
        own = lines[node.lineno - 1 : node.end_lineno]
        if "#" not in "".join(own):
            is_split = bool(re.search(r",\s*\)\s*$", "".join(own)))
            whole = _lines(_with_name(node, wanted, settings), settings, "", indent, is_split)
            return node.lineno - 1, node.end_lineno or 0, whole
        later = (each for each in node.names if _order(each, settings) > _order(wanted.names[0], settings))
        if (at := next(later, node.names[-1]).lineno - 1) >= node.lineno:
            return at, at, [f"{lines[at].removesuffix(lines[at].lstrip())}{ast.unparse(wanted.names[0])},"]
    # What stands between the blocks may be what puts the project on the path.
    is_library = _module(wanted).partition(".")[0] in (*sys.stdlib_module_names, "pytest")
    block = blocks[0 if is_library else -1]
    if block is not blocks[0] and (excuse := re.search(r"  # noqa: ?E402", lines[block[0].lineno - 1])):
        new[0] += excuse[0]
    at = max((at + 1 for at, each in enumerate(block) if _place(each, settings) <= place), default=0)
    before, after = (
        _place(block[each], settings).section if 0 <= each < len(block) else None for each in (at - 1, at)
    )
    if before == place.section or after is None or (at and after != place.section):
        end = block[at - 1].end_lineno or 0
        return end, end, [""] * (before != place.section) + new
    start = block[at].lineno - 1
    while at and lines[start - 1].startswith("#"):
        start -= 1
    return start, start, new + [""] * (after != place.section)


def _first_import(lines: Sequence[str], tree: ast.Module, new: list[str]) -> tuple[int, int, list[str]]:
    if ast.get_docstring(tree) is not None:
        end = tree.body[0].end_lineno or 0
        return end, end, ["", *new]
    start = next((at for at, each in enumerate(lines) if not each.startswith("#")), len(lines))
    return start, start, new + [""] * (2 if any(lines[start : start + 1]) else 0)


def _blocks(tree: ast.Module) -> Iterator[list[ImportNode]]:
    """The runs of imports that have their lines to themselves, above the first definition."""
    shared = {each for pair in pairwise(tree.body) if pair[0].end_lineno == pair[1].lineno for each in pair}
    block: list[ImportNode] = []
    for node in tree.body:
        if isinstance(node, ImportNode) and node not in shared:
            block.append(node)
        elif block:
            yield block
            block = []
        if hasattr(node, "decorator_list"):
            return
    yield from filter(None, [block])


def _module(node: ImportNode) -> str:
    return "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else node.names[0].name


def _natural(name: str) -> list[str | int]:
    return [int(each) if at % 2 else each for at, each in enumerate(re.split(r"(\d+)", name.lower()))]


def _order(alias: ast.alias, settings: LintSettings) -> tuple[int, list[str | int]]:
    """Constants, then classes, then the rest."""
    name = alias.name
    kind = 0 if len(name) > 1 and name.isupper() else 1 if name[0].isupper() else 2
    return kind if settings.isort.get("order-by-type", True) else 0, _natural(name)


def _place(node: ImportNode, settings: LintSettings) -> Place:
    is_from = isinstance(node, ast.ImportFrom) and not settings.isort.get("force-sort-within-sections")
    module = _module(node)
    return Place(settings.section_of(module), is_from, _natural(module), _order(node.names[0], settings))


def _can_take(node: ImportNode, wanted: ImportNode, settings: LintSettings) -> bool:
    names = [*node.names, *wanted.names]
    is_apart = any(each.asname for each in names) and not settings.isort.get("combine-as-imports")
    return (
        type(node) is type(wanted) is ast.ImportFrom
        and _module(node) == _module(wanted)
        and not (is_apart or names[0].name == "*" or settings.isort.get("force-single-line"))
    )


def _with_name(node: ImportNode, wanted: ImportNode, settings: LintSettings) -> ImportNode:
    assert isinstance(node, ast.ImportFrom)
    names = list(node.names)
    for new in wanted.names:
        names.insert(sum(_order(each, settings) < _order(new, settings) for each in names), new)
    return ast.ImportFrom(node.module, names, node.level)


def _lines(
    node: ImportNode, settings: LintSettings, margin: str, indent: str, is_split: bool = False
) -> list[str]:
    flat = margin + ast.unparse(node)
    if isinstance(node, ast.Import) or not (is_split or len(flat) > settings.width):
        return [flat]
    names = [f"{margin}{indent}{ast.unparse(each)}," for each in node.names]
    return [f"{margin}from {_module(node)} import (", *names, f"{margin})"]
