"""Adds an item to a list in a JSON Lines, JSON or YAML file. Every byte that was there stays as it was."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from textwrap import indent
from typing import Any

import yaml

from evalgap.suggestions.output.writer import Written
from evalgap.syntax import split_lines
from evalgap.syntax.documents import Malformed, parse_document

Place = Sequence[str | int]
"""The keys and positions that lead from a document to a list in it."""


def add_line(text: str, item: object) -> Written:
    line, newline = json.dumps(item, ensure_ascii=text.isascii()), _newline(text)
    text += "" if text.endswith(("\n", "\r")) else newline
    return Written(text + line + newline, line + "\n", len(split_lines(text + line)))


def add_item(path: str, text: str, place: Place, item: object) -> Written | None:
    """None unless the result reads as the same document with that one item more."""
    try:
        # JSON is YAML, but for its tabs.
        node: Any = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
        for key in place:
            pairs = node.value if isinstance(key, str) else ()
            node = node.value[key] if isinstance(key, int) else next(v for k, v in pairs if k.value == key)
        at, addition, snippet = (_in_brackets if node.flow_style else _in_block)(text, node, item)
        new = text[:at] + addition.replace("\n", _newline(text)) + text[at:]
        wanted = items = parse_document(path, text)
        for key in place:
            items = items[key]
        items.append(item)
        if parse_document(path, new) != wanted:
            return None
    except (yaml.YAMLError, Malformed, StopIteration):
        return None
    return Written(new, snippet, len(split_lines(new[:at] + "-")) + ("\n" in addition[:2]))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _in_brackets(text: str, items: yaml.SequenceNode, item: object) -> tuple[int, str, str]:
    last = items.value[-1]
    start, end = last.start_mark, last.end_mark
    margin, lines = text[start.index - start.column : start.index], text[start.index : end.index].splitlines()
    step = lines[1][len(margin) : -len(lines[1].lstrip())] if lines[1:] and not margin.strip() else None
    snippet = json.dumps(item, ensure_ascii=text.isascii(), indent=step)
    return end.index, f", {snippet}" if margin.strip() else f",\n{indent(snippet, margin)}", snippet + "\n"


def _in_block(text: str, items: yaml.SequenceNode, item: object) -> tuple[int, str, str]:
    last: yaml.Node = items
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    # What ends the last value's line, a comment perhaps, stays on that line.
    end = len(text[: last.end_mark.index].rstrip())
    end += len(split_lines(text[end:] + "\n")[0].rstrip("\r\n"))
    snippet = yaml.safe_dump([item], allow_unicode=True, sort_keys=False, width=sys.maxsize)
    dash = split_lines(text)[items.value[-1].start_mark.line].find("-")
    return end, "\n" + indent(snippet, " " * dash).rstrip("\n"), snippet
