"""Reads a row's keys and values, however they are spelt or wrapped."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from functools import lru_cache
from typing import Any

from evalgap.syntax import split_camel_case


@lru_cache(maxsize=4096)
def snake(key: object) -> str:
    words = split_camel_case(unicodedata.normalize("NFKC", str(key))).lower()
    return "_".join(words.replace("(s)", "s").replace("-", " ").rstrip("?:* ").split())


def fields_of(value: object) -> dict[str, Any]:
    """A mapping with its keys in snake case. Anything else has no fields."""
    return {snake(key): entry for key, entry in value.items()} if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def literal_in(text: str) -> object:
    """A cell that holds JSON, or a Python literal as pandas writes one."""
    if "," not in text:
        # An array, as NumPy prints one.
        text = re.sub(r"'\s+'", "', '", text)
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
