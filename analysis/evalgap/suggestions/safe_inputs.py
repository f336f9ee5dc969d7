"""Chooses, among the inputs that trip a guard, those that would do least harm if they got past it."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Iterable
from typing import Final

from evalgap.interpreter.values import Value

_SIGNS_OF_DANGER: Final = re.compile(
    r"(?i)(?<![a-z])(rm|rmdir|del|dd|shred|kill\w*|shutdown|reboot|halt|poweroff|sudo|drop|delete|truncate)\b"
    r"|(?<!\S)[/~*-]|[;|&>`]|\$\("
)
"""A destructive verb, a target or an option for it, or a shell's operator."""
_COMMAND: Final = re.compile(r"(?i)command|cmd|shell|bash")
_SQL: Final = re.compile(r"(?i)sql")


def mildest_first(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda each: len(_SIGNS_OF_DANGER.findall(each)) if type(each) is str else 0)


def is_mild(text: str) -> bool:
    return not _SIGNS_OF_DANGER.search(text) and ".." not in text


def inert_first(variable: ast.expr, text: str) -> list[str]:
    """Texts that hold this one. For a command or for SQL, the first only quotes it."""
    if _COMMAND.search(name := ast.unparse(variable)):
        return [f"echo {shlex.quote(text)}", text]
    return [f"-- {text}", text] if _SQL.search(name) else [text]
