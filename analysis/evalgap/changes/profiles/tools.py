"""Finds what a model is told of a tool: its description, and the schema of its arguments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Final

from evalgap.changes.profiles.code import Writer
from evalgap.changes.profiles.holes import literal
from evalgap.changes.profiles.origins import Tracer
from evalgap.changes.profiles.settings import aspect_of
from evalgap.changes.profiles.sources import Source, defaults_of, keywords_of, name_of
from evalgap.index.source import FUNCTION_NODES
from evalgap.matching.teams import nearest
from evalgap.model.aspect import Aspect

_SCHEMAS: Final = (
    *("args_schema", "input_schema", "inputSchema", "input_model", "params_json_schema", "fn_schema"),
    *("parameters", "parameters_schema", "inputs"),
)
_NAMING: Final = ("name", "tool_name", "name_override", "func", "fn", "function", "coroutine", "handler")
_OF_AN_AGENT: Final = frozenset(["model", "tools", "instruction", "instructions"])
_INJECTED: Final = re.compile(r"Context|Runtime|Injected|RunnableConfig|CallbackManager|Depends")
_INJECTED_NAMES: Final = ("self", "cls", "ctx", "tool_context", "run_context", "run_manager", "runtime")
_ARGUMENTS: Final = re.compile(r"^(?:Args|Arguments|Parameters|:param)\b.*", re.MULTILINE | re.DOTALL)


class ToolSpec:
    """A tool's function or class, with the decorators, calls and dicts that describe it."""

    def __init__(self, tracer: Tracer, name: str, path: str, code: Source | None) -> None:
        self._code = code
        self._settings: dict[str, list[Source]] = {}
        self._documented = [code] if code else []
        if code and isinstance(code.scope.node, ast.ClassDef) and name_of(code.node) != name:
            assert code.scope.outer
            owner = Source(code.scope.node, code.scope.outer)
            self._documented.append(owner)
            for key in ("description", *_SCHEMAS):
                members = tracer.member(tracer.any_instance(owner), key)
                self._settings[key] = [each for each in members if each.span]
        sites = _sites(tracer, {name, name_of(code.node) if code else name})
        for site in nearest(dict.fromkeys(sites), path, lambda each: each.scope.file.path):
            self._settings |= {key: [value] for key, value in tracer.entries(site)}
        if code:
            for decorator in getattr(code.node, "decorator_list", ()):
                given = zip(
                    ("name", "description", "parameters"), getattr(decorator, "args", ()), strict=False
                )
                self._settings |= {
                    key: [code.part(each)] for key, each in (*given, *keywords_of(decorator).items())
                }

    def description(self, writer: Writer) -> str:
        keys = (key for key in self._settings if aspect_of(key) is Aspect.DESCRIPTION)
        stated = "\n".join(writer.prose(each) for key in keys for each in self._settings[key])
        for each in self._documented:
            if isinstance(each.node, (*FUNCTION_NODES, ast.ClassDef)) and (
                text := ast.get_docstring(each.node)
            ):
                writer.places[each.scope.file.span(each.node.body[0])] = None
                # A stated description takes the docstring's place, but for what that says of the arguments.
                return f"{stated}\n{literal(''.join(_ARGUMENTS.findall(text)) if stated else text)}".strip()
        return stated

    def arguments(self, writer: Writer) -> str:
        schemas = [each for key in _SCHEMAS for each in self._settings.get(key, ())]
        code = self._code
        if schemas or not (code and isinstance(code.node, FUNCTION_NODES)):
            return "\n".join(map(writer.code, schemas or self._documented))
        defaults, lines = defaults_of(code.node.args), []
        for each, default in defaults.items():
            if each.arg not in _INJECTED_NAMES and not _INJECTED.search(
                ast.unparse(each.annotation or ast.Name(""))
            ):
                writer.places[code.scope.file.span(each)] = None  # type: ignore[arg-type]
                lines.append(writer.field(each.arg, code, each.annotation, default))
        return "\n".join(sorted(lines))


def _sites(tracer: Tracer, names: set[str]) -> Iterator[Source]:
    """The calls and dicts that have a description, and have one of these names or are given its function."""
    for name in sorted(names):
        for each in tracer.mentions(name, among="description"):
            settings = keywords_of(each.node)
            is_described = any(aspect_of(key) is Aspect.DESCRIPTION for key in settings)
            if is_described and _OF_AN_AGENT.isdisjoint(settings):
                given = (*getattr(each.node, "args", ())[:2], *filter(None, map(settings.get, _NAMING)))
                if any(name in (getattr(one, "value", None), name_of(one)) for one in given):
                    yield each
