"""Writes out the words of a prompt, from wherever its expression takes them."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

from evalgap.behaviors.identity import digest, tokens
from evalgap.changes.profiles.holes import OR, hole, is_worded, literal, relabelled
from evalgap.changes.profiles.linked_files import entry_in, files_named, line_of_entry
from evalgap.changes.profiles.origins import LOOKUPS, Foreign, Tracer
from evalgap.changes.profiles.settings import aspect_of, is_plumbing, is_secret
from evalgap.changes.profiles.sources import CALLABLES, Source, is_typed_only, keywords_of, name_of
from evalgap.files import Unreadable
from evalgap.index.source import last_name
from evalgap.model import Span
from evalgap.model.aspect import Aspect

LEFT_OUT: Final = "left out by evalgap: "
MAX_PARTS: Final = 20_000
MAX_DEPTH: Final = 60
MAX_LENGTH: Final = 400_000
MAX_KEYS: Final = 5
_SHORT: Final = 40
_KEEPS_TEXT: Final = re.compile(
    r"dedent|cleandoc|str|[lr]?strip|lower|upper|title|decode|read|list|tuple|sorted|dumps|fill|format|join"
    r"|replace|escape|a?(invoke|render|partial)|(safe_)?(load|substitute)s?|format_\w+|\w*prompt_with\w+"
    r"|from_(template|messages|string|text)|\w*(Message|Prompt|Template|Content|Part|Block|Param)\w*"
)
"""Library calls whose result has the wording of their receiver and arguments."""
_PATHS: Final = re.compile(r"Path|joinpath|with_name|files|resolve|abspath")
_READS: Final = re.compile(r"open|read_text|get_template|from_(template_)?file|load_prompt")
_RESULTS: Final = re.compile(r"(tool|function)(_result|_call_output)?|ToolMessage|ToolReturnPart")
"""What a tool returned is a matter of its code."""
_ROLES: Final = ("system", "human", "user", "ai", "assistant")
_PLACEHOLDER: Final = re.compile(r"\{\{|\}\}|(?<!\ue000)\{(\w*)[^{}\s]*\}")


class ProseWriter:
    """For one text. `places` gathers where its parts are written."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._written: dict[tuple[str, Source], str] = {}
        self._depth = 0
        self._files: list[Span] = []
        self.places: dict[Span, None] = {}

    def prose(self, source: Source) -> str:
        origins = self._origins(source)
        texts = {self._once(self._prose, each): each for each in origins}
        if len(origins) == 1:
            (text,) = texts
            return relabelled(text, source.node.id) if isinstance(source.node, ast.Name) else text
        worded = {text: each for text, each in texts.items() if is_worded(text)}
        blanks = [text for text in texts if text.strip() and text not in worded]
        blanks = [hole_for(source)] if blanks[1:] else blanks
        if len(blanks) + len(worded) > 1 and all(len(text) < _SHORT and "\n" not in text for text in worded):
            return OR.join([*blanks, *(self._if(each) + text for text, each in worded.items())])
        return _merged([*blanks, *(self._if(each, "\n") + text for text, each in worded.items())])

    def _origins(self, source: Source) -> list[Source]:
        return [each for each in self._tracer.origins(source) if not is_typed_only(each)] or [source]

    def _once(self, write: Callable[[Source], str], source: Source) -> str:
        """Ends on a cycle, and bounds the work. An edit to what is left out still shows, as a doubt."""
        source = source._replace(condition=None)
        if (key := (write.__name__, source)) not in self._written:
            if len(self._written) > MAX_PARTS or self._depth > MAX_DEPTH:
                return hole("…", LEFT_OUT + digest(tokens([source.node])))
            self._written[key] = hole(name_of(source.node) or "…")
            self._depth += 1
            text = write(source)
            self._depth -= 1
            self._written[key] = text if len(text) <= MAX_LENGTH else hole("…", LEFT_OUT + digest(text))
        return self._written[key]

    def _note(self, source: Source) -> None:
        if source.span:
            self.places[source.span] = None

    def _if(self, source: Source, apart: str = "") -> str:
        """The condition under which a value is the one."""
        if (test := source.condition) is None:
            return ""
        assert isinstance(test.node, ast.expr)
        label = f"if {ast.unparse(test.node)}"
        label = label if len(label) <= _SHORT else f"{label[:_SHORT]}…"
        return apart + hole(label, self._tracer.shape(test, [test.node])) + (apart or " ")

    def _all(self, where: Source, nodes: Sequence[ast.AST], between: str = "\n") -> str:
        return between.join(filter(None, (self.prose(where.part(each)) for each in nodes)))

    def _prose(self, source: Source) -> str:
        match node := source.node:
            case ast.Constant(None):
                return ""
            case ast.Constant(value):
                self._note(source)
                return literal(str(value))
            case ast.JoinedStr(values):
                self._note(source)
                parts: list[Any] = [getattr(each, "value", "") for each in values]
                return "".join(literal(x) if type(x) is str else self.prose(source.part(x)) for x in parts)
            case ast.BinOp(left, ast.Mod(), right):
                given = iter(getattr(right, "elts", None) or keywords_of(right).values() or [right])
                template = self.prose(source.part(left))
                return re.sub(
                    r"%(\(\w+\))?[\d.]*[sdfr]", lambda _: self._all(source, [next(given, right)]), template
                )
            case ast.BinOp(left, ast.Div(), right):
                return self._all(source, [left, right], "/")
            case ast.BinOp(_, ast.Add()):
                terms = list(_terms(node))
                return self._all(source, terms, "\n" * any(isinstance(each, ast.List) for each in terms))
            case ast.Tuple([ast.Constant(role), content]) if role in _ROLES:
                return self.prose(source.part(content))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._all(source, items)
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                inner = Source(item, self._tracer.inside(source))
                is_plain = isinstance(item, ast.Name)
                return "\n".join(
                    [
                        *([] if is_plain else [self.prose(inner)]),
                        self._all(source, [each.iter for each in loops]),
                    ]
                )
            case ast.Dict():
                return self._message(source)
            case ast.Subscript() | ast.Call() if (entry := self._entry(source, ())) is not None:
                return entry
            case ast.Call():
                return self._made_by(source, node)
        if isinstance(node, CALLABLES):
            texts = {self.prose(each._replace(condition=None)): each for each in self._tracer.results(source)}
            return _merged(self._if(each, "\n") + text for text, each in texts.items() if text)
        return self._other(source)

    def _other(self, source: Source) -> str:
        return hole_for(source)

    def _message(self, source: Source) -> str:
        entries = dict(self._tracer.entries(source))
        kinds = (getattr(entries[key].node, "value", "") for key in ("role", "type") if key in entries)
        if any(_RESULTS.fullmatch(str(each)) for each in kinds):
            return ""
        for key in ("content", "text", "parts", "messages"):
            if key in entries:
                return self.prose(entries[key])
        # A dict may describe an agent, whose tools are no part of its prompt.
        steering = [key for key in entries if (aspect := aspect_of(key)) and aspect.steers_the_model]
        is_an_agent = "name" in entries and any(aspect_of(key) is Aspect.INSTRUCTIONS for key in steering)
        keys = ["name", *steering] if is_an_agent else [key for key in entries if not is_plumbing(key)]
        texts = ((key, self.prose(entries[key])) for key in keys)
        return "\n".join(f"{key}: {text}" for key, text in texts if is_worded(text))

    def _made_by(self, source: Source, call: ast.Call) -> str:
        """The result of a library's call."""
        name = last_name(call)
        if _RESULTS.fullmatch(name):
            return ""
        if not any(each.fullmatch(name) for each in (_KEEPS_TEXT, _READS, _PATHS)):
            return hole_for(source)
        owner = source.part(call.func.value) if isinstance(call.func, ast.Attribute) else None
        is_method = owner and not all(isinstance(each.node, Foreign) for each in self._origins(owner))
        receiver = self.prose(owner) if owner and is_method else ""
        if name.endswith("invoke") and not is_worded(receiver):
            return hole("an answer")
        given = [self.prose(source.part(each)) for each in call.args]
        if _READS.fullmatch(name):
            path = (
                given[0]
                if given and (name != "read_text" and not (name == "open" and is_method))
                else receiver
            )
            paths = files_named(path, source.scope.file.path, self._tracer.codebase.contents.paths)
            return "\n".join(map(self._read, paths)) or hole_for(source)
        if _PATHS.fullmatch(name) or (name == "join" and not is_method):
            return "/".join([receiver, *given])
        if name == "join":
            return "".join(given)
        if name == "replace" and given[1:]:
            return receiver.replace(given[0], given[1]) if is_worded(given[0]) else receiver
        named = {key: self.prose(value) for key, value in self._tracer.entries(source)}
        if name == "format":
            return _formatted(receiver, given, named)
        if name.endswith(("strip", "decode")):
            return receiver
        settings = (text for key, text in sorted(named.items()) if key != "role" and not is_plumbing(key))
        return "\n".join(filter(None, [receiver, *given, *settings]))

    def _read(self, path: str) -> str:
        try:
            text = self._tracer.codebase.contents.text(path)
        except Unreadable:
            return hole(posixpath.basename(path))
        self._files.append(whole := Span(path, 1, text.count("\n") + 1))
        self.places[whole] = None
        return literal(text)

    def _entry(self, source: Source, keys: tuple[object, ...]) -> str | None:
        """What keys pick from a file of data. None if that is not what this is."""
        match source.node:
            case ast.Subscript(owner, key) | ast.Call(ast.Attribute(owner, "get"), [key, *_]):
                chosen = getattr(self._tracer.origins(source.part(key))[0].node, "value", None)
                owners = self._origins(source.part(owner)) if len(keys) < MAX_KEYS else ()
                found = (self._entry(each, (chosen, *keys)) for each in owners)
                return next((each for each in found if each is not None), None)
            case ast.Call() if keys and last_name(source.node).endswith(("load", "loads")):
                reader = ProseWriter(self._tracer)
                text = reader.prose(source)
                for whole in reader._files[:1]:
                    self.places[replace(whole, line=line_of_entry(text, keys))] = None
                    return entry_in(whole.path, text, keys)
        return None


def hole_for(source: Source) -> str:
    """Named by the last step of the expression, which a renamed variable leaves as it was."""
    node = source.node.value if isinstance(source.node, ast.Await) else source.node
    match node:
        case ast.Subscript(owner, ast.Constant(str(key))):
            return hole("$" * (last_name(owner) == "environ") + key, key)
        case ast.Call(function, arguments):
            keys = [
                each.value for each in arguments if isinstance(each, ast.Constant) and type(each.value) is str
            ]
            if last_name(node) in LOOKUPS and keys:
                is_variable = (
                    last_name(node) == "getenv" or name_of(getattr(function, "value", node)) == "environ"
                )
                return hole("$" * is_variable + keys[0], keys[0])
            # Such as the name and version of a prompt in a registry.
            keys = [each for each in keys if re.fullmatch(r"[\w./:-]{1,60}", each) and not is_secret(each)]
            return hole(f"{last_name(node)}({', '.join(keys)})", " ".join(keys))
        case ast.Attribute(_, name) | Foreign(name):
            return hole(name, name)
    return hole(name_of(node) or "…")


def _merged(alternatives: Iterable[str]) -> str:
    """What an earlier one has said is not said again, or nested choices would multiply."""
    lines: list[str] = []
    for each in alternatives:
        said = {line for line in lines if len(line) > _SHORT}
        lines += [line for line in each.split("\n") if line not in said]
    return "\n".join(lines)


def _terms(total: ast.expr) -> Iterator[ast.expr]:
    waiting = [total]
    while waiting:
        match node := waiting.pop():
            case ast.BinOp(left, ast.Add(), right):
                waiting += [right, left]
            case _:
                yield node


def _formatted(template: str, given: Sequence[str], named: Mapping[str, str]) -> str:
    in_order, known = iter(given), {**named, **{str(position): text for position, text in enumerate(given)}}

    def filled(match: re.Match[str]) -> str:
        if (name := match[1]) is None:
            return match[0][0]
        return known.get(name, match[0]) if name else next(in_order, match[0])

    return _PLACEHOLDER.sub(filled, template)
