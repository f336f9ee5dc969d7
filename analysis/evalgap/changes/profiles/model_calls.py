"""Finds where a function calls a model by itself, or sets the prompt of a call that a framework makes."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Final

from evalgap.changes.profiles.origins import Foreign, Tracer
from evalgap.changes.profiles.settings import aspect_of
from evalgap.changes.profiles.sources import Source, keywords_of, name_of
from evalgap.index.source import SourceFile, dotted_end, kept_with_file, last_name
from evalgap.model.aspect import Aspect
from evalgap.syntax import children_of

MAX_DEPTH: Final = 3
"""How many calls below a function to look."""
SIGNS: Final = re.compile(
    r"\b(messages|contents|system|system_\w+|instructions) ?=(?!=)|\.a?(invoke|stream|batch)\("
    r"|generate_content|send_message\(|(responses|llm)\.\w+\("
)
"""A function whose text has none of these calls no model."""
_REQUEST: Final = re.compile(
    r"a?(create|parse|stream|completions?|complete|chat|generate|converse|call|tool_runner)(_\w+)?"
)
_RUN: Final = re.compile(
    r"a?(invoke|stream|batch|predict|call|complete|chat)|generate_content\w*|send_message"
)
_MODEL: Final = re.compile(
    r"Chat[A-Z](?!rompt)\w*|\w*(chat_model|ChatOpenAI|GenerativeModel)|LLM|(\w*_)?llm|model"
)
_SYSTEM: Final = re.compile(r"(\w*_)?system_(prompt|message|instruction)s?|instructions?")
_ABOUT_MODELS: Final = re.compile(r"agent|llm|openai|anthropic|genai|prompt", re.IGNORECASE)
_PROMPT: Final = ("messages", "contents", "input", "prompt", "system")

Found = Iterator[tuple[Aspect, str, Source]]
"""Each with the name of its setting."""


def reached_from(tracer: Tracer, function: Source, stops_at: Callable[[Source], bool]) -> Iterator[Source]:
    """A function and those that it calls, each in the scope of its own body."""
    waiting = [Source(function.node, tracer.inside(function))]
    seen: set[object] = {function.node}
    for each in waiting:
        yield each
        for node in _calls_in(each) if len(each.scope.functions) < MAX_DEPTH else ():
            for callee in tracer.callees(each.part(node)):
                # What calls a model is read once for each call, since each may give it another prompt.
                key = (callee.node, node) if may_call_a_model(callee) else callee.node
                if key not in seen and not stops_at(callee):
                    seen.add(key)
                    waiting.append(Source(callee.node, tracer.inside(callee, each.part(node))))


def may_call_a_model(function: Source) -> bool:
    first, last = getattr(function.node, "lineno", 1), getattr(function.node, "end_lineno", None)
    return has_signs(function.scope.file, first, last)


@kept_with_file
def has_signs(file: SourceFile, first: int = 1, last: int | None = None) -> bool:
    """Whether some lines, or all, may call a model."""
    return bool(SIGNS.search("\n".join(file.lines[first - 1 : last])))


def requests_in(tracer: Tracer, function: Source, is_agent: Callable[[Source], bool]) -> Found:
    """What a function's own body gives to models."""
    for node in _calls_in(function) if may_call_a_model(function) else ():
        source = function.part(node)
        if not is_agent(source) and not tracer.callees(source):
            yield from _request(tracer, source, node)


def prompts_set_by(tracer: Tracer, function: Source, is_agent: Callable[[Source], bool]) -> Found:
    """What a hook makes the instructions of its agent."""
    decorators = getattr(function.node, "decorator_list", ())
    if Aspect.INSTRUCTIONS in (aspect_of(last_name(each)) for each in decorators) and function.scope.outer:
        yield Aspect.INSTRUCTIONS, "", Source(function.node, function.scope.outer)
    for node in _walk(function):
        source, slots = function.part(node), keywords_of(node)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Attribute):
            slots = {node.targets[0].attr: node.value}
        elif isinstance(node, ast.Call) and (is_agent(source) or tracer.callees(source)):
            continue
        elif isinstance(node, ast.Call) and last_name(node) in ("SystemMessage", "append_instructions"):
            slots = {"instructions": next(iter([*node.args, *slots.values()]), node.func)}
        for name, value in slots.items():
            if _SYSTEM.fullmatch(name):
                yield Aspect.INSTRUCTIONS, "", source.part(value)


def _calls_in(function: Source) -> Iterator[ast.Call]:
    return (each for each in _walk(function) if isinstance(each, ast.Call))


def _walk(function: Source) -> Iterator[ast.AST]:
    """In the order of the source."""
    body = getattr(function.node, "body", [])
    waiting = list(reversed(body)) if isinstance(body, list) else [body]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(children_of(node))


def _request(tracer: Tracer, source: Source, call: ast.Call) -> Found:
    name, given = last_name(call), list(tracer.entries(source))
    keys = {key for key, _ in given}
    receiver = source.part(call.func.value) if isinstance(call.func, ast.Attribute) else None
    chain = list(_chain(tracer, receiver, MAX_DEPTH * 3)) if receiver and _RUN.fullmatch(name) else []
    if any(aspect is Aspect.MODEL for aspect, *_ in chain):
        yield from chain
        yield from ((Aspect.INSTRUCTIONS, "", source.part(each)) for each in call.args[:1])
    elif not (_is_a_request(call, keys) and _ABOUT_MODELS.search(source.scope.file.text)):
        return
    for key, value in sorted(given, key=lambda pair: pair[0]):
        aspect = Aspect.INSTRUCTIONS if key in _PROMPT else aspect_of(key)
        if key == "config" and "contents" in keys:
            for inner, setting in (pair for each in tracer.origins(value) for pair in tracer.entries(each)):
                yield from [(kind, inner, setting)] if (kind := aspect_of(inner)) else []
        elif aspect and aspect is not Aspect.SETTING:
            yield aspect, key, value


def _is_a_request(call: ast.Call, keys: set[str]) -> bool:
    """Of a provider's API. Whatever is given a system prompt counts too, such as an unknown agent class."""
    name = last_name(call)
    if _REQUEST.fullmatch(name) and "model" in keys:
        return not keys.isdisjoint((*_PROMPT, "instructions"))
    if _REQUEST.fullmatch(name) and "messages" in keys:
        return name != "create" or dotted_end(call.func) in ("completions.create", "messages.create")
    has_model = any(aspect_of(each) is Aspect.MODEL for each in keys)
    return any(
        _SYSTEM.fullmatch(each) and (has_model or "system" in each or name == "__init__") for each in keys
    )


def _chain(tracer: Tracer, source: Source, depth: int) -> Found:
    """The model that something runs, and the prompts and output types that are piped or bound to it."""
    written = name_of(source.node)
    for each in tracer.origins(source) if depth else ():
        match node := each.node:
            case ast.BinOp(left, ast.BitOr(), right):
                for side in (left, right):
                    yield from _chain(tracer, each.part(side), depth - 1)
            case ast.Call(ast.Attribute(owner, method), arguments) if method.startswith(("with_", "bind")):
                yield from _chain(tracer, each.part(owner), depth - 1)
                if method == "with_structured_output":
                    schemas = arguments[:1] or [*keywords_of(node).values()][:1]
                    yield from ((Aspect.OUTPUT_TYPE, "", each.part(schema)) for schema in schemas)
                for key, value in tracer.entries(each):
                    yield from (
                        [(Aspect.MODEL_SETTINGS, key, value)]
                        if aspect_of(key) is Aspect.MODEL_SETTINGS
                        else []
                    )
            case ast.Call(function) if "Prompt" in ast.unparse(function):
                yield Aspect.INSTRUCTIONS, "", each
            case ast.Call(function):
                callee = tracer.origins(each.part(function))[0].node
                is_library_model = isinstance(callee, Foreign) and _MODEL.fullmatch(callee.id)
                if is_library_model or (
                    isinstance(callee, Foreign | ast.Subscript) and _MODEL.fullmatch(written)
                ):
                    yield Aspect.MODEL, "", each
            case ast.Name() | ast.Attribute() if _MODEL.fullmatch(name_of(node)) or _MODEL.fullmatch(written):
                yield Aspect.MODEL, "", each
