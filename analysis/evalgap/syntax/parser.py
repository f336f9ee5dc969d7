"""Parses with the host Python."""

import ast
import warnings
from dataclasses import dataclass

from evalgap.model import Problem
from evalgap.syntax.lines import split_lines


@dataclass(frozen=True, slots=True)
class Parsed:
    tree: ast.Module
    """Columns are UTF-8 byte offsets, as always in `ast`."""
    problems: tuple[Problem, ...] = ()
    damaged: tuple[range, ...] = ()
    """The lines, counted from 1, that the tree leaves out."""


def parse(path: str, text: str) -> Parsed:
    try:
        with warnings.catch_warnings(action="ignore"):
            return Parsed(ast.parse(text))
    except SyntaxError as error:
        problem = Problem(path, error.lineno or 1, f"Syntax error: {error.msg}")
    except (RecursionError, MemoryError):
        problem = Problem(path, 1, "This file nests too deeply to be parsed")
    except ValueError as error:
        problem = Problem(path, 1, f"This file is not Python source: {error}")
    return Parsed(ast.Module([], []), (problem,), (range(1, len(split_lines(text)) + 1),))


def parses(text: str) -> bool:
    return not parse("", text).problems
