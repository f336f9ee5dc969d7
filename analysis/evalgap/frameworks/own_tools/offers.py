"""Reads from a file's syntax what it offers a model: tool schemas, and what they are made from."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.index.source import WORD, SourceFile, last_name
from evalgap.interpreter.values import NOTHING
from evalgap.syntax import nodes_in

SCHEMA_KEYS: Final = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_TOOL_PROTOCOL: Final = re.compile(r"tool_(?:calls\b|use\b|choice)|toolSpec|tools/call|function_declarations")
_GIVES_TOOLS: Final = re.compile(
    r"""tools=(?!None)|tools["']\]? ?[=:]|tool_call\b|function_call\b|functions="""
    r"""|\{tools?[\w.]*\}|\.description\}"""
)
_FUNCTION_SCHEMA: Final = re.compile(r"""["']type["']: ?["']function["']""")
_MODEL_WORDS: Final = re.compile(
    r"openai|anthropic|(?<![a-z])llm|litellm|ollama|genai|gemini|bedrock|mistral|groq|cohere\b|langchain"
    r"|\bmcp\b|system_prompt|completions|messages\.create"
)
_FOR_A_MODEL: Final = re.compile(r"""tool|["']function["']|function_?decl|input_?schema|openai|llm""", re.I)
_NAMES_TOOL: Final = re.compile(
    r"(?:Tool|TOOL)(?:Base|ABC|Interface|Protocol|Spec|Def|Definition|Entry|Handler|Metadata|Info|Executor)?$"
)


@dataclass(frozen=True, slots=True)
class Offers:
    names: frozenset[str] = NOTHING
    """Of the schemas that are written out."""
    shapes: frozenset[frozenset[str]] = NOTHING
    """For each schema that is built from an object, the attributes that are read from it."""
    words: frozenset[str] = NOTHING
    """Those of the code that builds schemas, among which is the registry that it goes through."""

    @staticmethod
    def combined(parts: Iterable[Offers]) -> Offers:
        parts = [each for each in parts if each is not NO_OFFERS]
        return Offers(
            NOTHING.union(*(each.names for each in parts)),
            NOTHING.union(*(each.shapes for each in parts)),
            NOTHING.union(*(each.words for each in parts)),
        )


NO_OFFERS: Final = Offers()


def names_a_tool(class_name: str) -> bool:
    """`BaseTool` and `ToolSpec` do. `ToolCall` and `Toolbar` do not."""
    return bool(_NAMES_TOOL.search(class_name))


def talks_to_a_model(file: SourceFile) -> bool:
    text = file.text.lower()
    is_chat = "messages" in text and ("model=" in text or '"assistant"' in text or '"model"' in text)
    return is_chat or bool(_MODEL_WORDS.search(text))


def sends_tools(file: SourceFile) -> bool:
    """Whether it gives tools to a model, or reads a model's calls of them."""
    text = file.text
    if "tool" not in text and "function" not in text:
        return False
    is_schema = "parameters" in text and _FUNCTION_SCHEMA.search(text)
    return bool(
        is_schema or _TOOL_PROTOCOL.search(text) or (_GIVES_TOOLS.search(text) and talks_to_a_model(file))
    )


def offers_in(file: SourceFile) -> Offers:
    text = file.text
    has_schema_key = "name" in text and any(key in text for key in SCHEMA_KEYS)
    if not (has_schema_key and _FOR_A_MODEL.search(text)) and not _FUNCTION_SCHEMA.search(text):
        return NO_OFFERS
    names, shapes, words = set(), set(), set()
    for statement in _parts(file.parsed.tree.body):
        for fields in schemas_in(file, statement):
            if isinstance(name := fields.get("name"), ast.Constant):
                names.add(str(name.value))
            else:
                words.update(WORD.findall(file.text_of(statement)))
                shapes.add(_attributes_read(fields))
    return Offers(frozenset(names), frozenset(shapes - {NOTHING}), frozenset(words))


def _parts(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield from _parts(statement.body) if isinstance(statement, ast.ClassDef) else [statement]


def schemas_in(file: SourceFile, statement: ast.stmt) -> Iterator[dict[str, ast.expr]]:
    """The fields of each tool schema that a statement writes, as a dict or as a call."""
    text = file.text_of(statement)
    if any(key in text for key in (*SCHEMA_KEYS, "function")) and _FOR_A_MODEL.search(text):
        for fields in map(fields_of, nodes_in(statement)):
            is_whole = "name" in fields and not fields.keys().isdisjoint(SCHEMA_KEYS)
            is_wrapper = fields.keys() == {"type", "function"} and not fields_of(fields["function"])
            if is_whole or is_wrapper:
                yield fields


def fields_of(node: ast.AST) -> dict[str, ast.expr]:
    """The named entries of a dict, or the keyword arguments of a call."""
    if type(node) is ast.Call:
        return {each.arg: each.value for each in node.keywords if each.arg}
    pairs = zip(node.keys, node.values, strict=True) if type(node) is ast.Dict else ()
    return {key.value: value for key, value in pairs if type(key) is ast.Constant and type(key.value) is str}


def _attributes_read(fields: dict[str, ast.expr]) -> frozenset[str]:
    """From an object other than `self`, and only if its schema is among them."""
    read = {
        key: last_name(node)
        for key in ("name", "function", *SCHEMA_KEYS)
        for node in (nodes_in(fields[key]) if key in fields else ())
        if type(node) is ast.Attribute and type(node.value) is ast.Name
        if node.value.id not in ("self", "cls")
        and not node.attr.startswith("__")
        and not hasattr(dict, node.attr)
    }
    return frozenset(read.values()) if read.keys() - {"name"} else NOTHING
