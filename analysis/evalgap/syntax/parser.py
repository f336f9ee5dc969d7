"""Parses with the host Python, and recovers what it rejects."""

import ast
from dataclasses import dataclass
from functools import lru_cache

from evalgap.model import Problem
from evalgap.syntax.host import Rejected, host_parse
from evalgap.syntax.lines import split_lines

_tree_of = lru_cache(maxsize=1)(host_parse)
"""An editor asks whether a buffer parses just before the engine reads it."""


@dataclass(frozen=True, slots=True)
class Parsed:
    tree: ast.Module
    """Columns are UTF-8 byte offsets, as always in `ast`."""
    problems: tuple[Problem, ...] = ()
    damaged: tuple[range, ...] = ()
    """For each problem, the lines that the tree leaves out, counted from 1. A `pass` stands for them."""


def parse(path: str, text: str) -> Parsed:
    try:
        return Parsed(_tree_of(text))
    except Rejected:
        from evalgap.syntax.recovery import SyntaxFault, recover
    try:
        tree, faults = recover(text)
    except Rejected as error:
        tree, faults = ast.Module([], []), [SyntaxFault(error, range(1, len(split_lines(text)) + 1))]
    problems = tuple(Problem(path, error.line, error.message) for error, _ in faults)
    return Parsed(tree, problems, tuple(lines for _, lines in faults))


def parses(text: str) -> bool:
    return not parse("", text).problems
