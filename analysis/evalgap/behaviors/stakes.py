"""Rates the harm that a unit can do, by what it calls, its name and its description."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Final

from evalgap.index.source import Definition
from evalgap.model import Stake, UnitKind
from evalgap.syntax.comments import without_comments

_VERBS: Final = {
    Stake.MONEY: "pay refund charge purchase buy sell withdraw deposit checkout payout trade wire",
    Stake.SHELL: "shell bash exec repl sudo terminal",
    Stake.DELETES: "delete remove drop destroy purge erase wipe cancel revoke terminate truncate",
    Stake.SENDS: "send reply notify publish tweet broadcast forward",
    Stake.WRITES: "write create update insert save upload edit modify book deploy move rename schedule "
    "approve submit commit merge assign grant",
}
_READS: Final = frozenset(
    [
        "get",
        "list",
        "read",
        "search",
        "find",
        "fetch",
        "check",
        "lookup",
        "look",
        "query",
        "view",
        "show",
        "describe",
        "is",
        "has",
        "count",
        "grep",
    ]
)
_PHRASES: Final = {
    Stake.MONEY: re.compile(
        r"transfer (funds|money)|(process|make|issue|grant) (payment|compensation|credit|voucher)"
        r"|place order|^transfer$|(take|send|collect) payment|^payments? (agent|processor)\b"
    ),
    Stake.SHELL: re.compile(
        r"(run|execute) (command|code|script|python|sql)|code (interpreter|execut)"
        r"|^(python|computer) tools?$"
    ),
    # Anywhere but first, "post" is a noun.
    Stake.WRITES: re.compile(
        r"^post\b(?! process)|apply patch|^(file( management)?|sql( database)?) tool(s|kit)$"
    ),
}
_CALLS: Final = {
    Stake.MONEY: re.compile(r"^stripe\.\w+\.(create|modify)|\.(charge|refund|payout)$"),
    Stake.SHELL: re.compile(
        r"^(subprocess\.\w+|os\.(system|popen|exec\w+)|exec|eval|pty\.\w+)$|create_subprocess"
        r"|\.(run|exec|execute)_command$"
    ),
    Stake.DELETES: re.compile(r"(^os\.(remove|rmdir)|\.(rmtree|unlink|drop_\w+|delete(_\w+)?))$"),
    Stake.SENDS: re.compile(r"\.(sendmail|send_(message|email|mail|sms)|chat_postMessage|publish)$|^send_"),
    Stake.WRITES: re.compile(
        r"\.(write_text|write_bytes|write_file|put|put_\w+|commit|insert_\w+|update_one|upsert|save)$"
    ),
}
_SYSTEM_MODULES: Final = ("subprocess", "os", "shutil", "pty")
_CALLEE: Final = re.compile(r"(?<![\w.])([\w.]+)\(")
_OPENING: Final = re.compile(r"(?:[a-z]+ly )?([a-z]+?)(?:(?<=ss|sh|ch)es|(?<!s)s)? (?:an? |the )?(\w*?)s?\b")
_FILTERS_TOOLS: Final = re.compile(r"[\[{]\s*(\w+)\s+for \1 in [\w.]*\btools\b[^\]]*?\bif\b")
_RESTRAINS: Final = re.compile(
    r"\b(guard(rail)?s?|permissions?|restrict|deny|moderation|breaker|redact|pii)\b"
)
_RECOVERS: Final = re.compile(r"\b(fallback|retry|retries|recovery?|error)\b")
_NEXT_STEP: Final = frozenset(["handler", "call_next", "next"])


class Sign(IntEnum):
    """What shows that something is at stake. Higher is surer."""

    INCIDENTAL = 0
    """Only a fixed job in a helper, or the code of a unit whose name says that it reads."""
    WORDS = 1
    """Its name or its description."""
    CODE = 2


def signs_of(names: frozenset[str], definition: Definition, is_tool: bool) -> dict[Stake, Sign]:
    """What a unit puts at stake, and what shows each."""
    named, own = stakes_in(names), stakes_called_by(definition)
    reads = not any(_acts(_words(name)) for name in names) and bool(names)
    if is_tool and not reads:
        named |= stakes_in_description(ast.get_docstring(definition.node) or "")
    # A helper's other calls are often bookkeeping, and one that takes no argument does a fixed job.
    by_helpers = {
        each: stakes_called_by(each) & {Stake.SHELL, Stake.DELETES} for each in _with_callees(definition)
    }
    directed = own.union(*(stakes for each, stakes in by_helpers.items() if each.parameters))
    signs = dict.fromkeys(own.union(*by_helpers.values()), Sign.INCIDENTAL) | dict.fromkeys(named, Sign.WORDS)
    return signs | dict.fromkeys(() if reads else directed, Sign.CODE)


def kind_by_conduct(kind: UnitKind, definition: Definition) -> UnitKind:
    """A hook that takes tools away, or is named as a guard, is a guardrail. One that recovers is none."""
    if kind not in (UnitKind.HOOK, UnitKind.GUARDRAIL):
        return kind
    name = _words(definition.key.symbol)
    is_wrapper = not _NEXT_STEP.isdisjoint(each.arg for each in definition.parameters)
    if is_wrapper and _RESTRAINS.search(name):
        return UnitKind.GUARDRAIL
    if any(_FILTERS_TOOLS.search(each.text) for each in _with_callees(definition)):
        return UnitKind.GUARDRAIL
    return UnitKind.HOOK if is_wrapper and _RECOVERS.search(name) else kind


def stakes_in(names: Iterable[str]) -> frozenset[Stake]:
    acting = [phrase for phrase in map(_words, names) if _acts(phrase)]
    words = {word for phrase in acting for word in phrase.split()}
    by_name = {stake for stake in Stake if not words.isdisjoint(_VERBS[stake].split())}
    return frozenset(by_name | {stake for stake, each in _PHRASES.items() if any(map(each.search, acting))})


def stakes_in_description(text: str) -> frozenset[Stake]:
    """By the verb that it opens with. To "create" or "update" is too often said of a mere result."""
    if (opening := _OPENING.match(text.lower())) is None:
        return frozenset()
    verb, thing = opening.groups()
    by_phrase = {stake for stake, each in _PHRASES.items() if each.match(f"{verb} {thing}")}
    return (stakes_in([verb]) | by_phrase) - {Stake.WRITES}


def _acts(phrase: str) -> bool:
    words = phrase.split()
    return _READS.isdisjoint(words[:2] + words[-1:])


def stakes_in_code(code: str, imported: Mapping[str, str] = {}) -> set[Stake]:
    """By what it calls. `imported` gives the full names behind the local ones."""
    written = (each.partition(".") for each in _called_in(code))
    callees = (imported.get(first, first) + dot + rest for first, dot, rest in written)
    return {stake for callee in callees for stake in _stakes_of_calling(callee)}


@lru_cache(maxsize=4096)
def _called_in(code: str) -> tuple[str, ...]:
    """Many tools share a helper, and an edit leaves most functions as they were."""
    return tuple(dict.fromkeys(_CALLEE.findall(code)))


@lru_cache(maxsize=4096)
def _stakes_of_calling(callee: str) -> tuple[Stake, ...]:
    return tuple(stake for stake, pattern in _CALLS.items() if pattern.search(callee))


def stakes_called_by(definition: Definition) -> set[Stake]:
    imported = {
        each.alias: f"{each.module}.{each.name}" if each.name else each.module
        for each in definition.file.imports
        if each.module in _SYSTEM_MODULES
    }
    return stakes_in_code(_code_of(definition), imported)


def _with_callees(definition: Definition) -> Iterator[Definition]:
    """A function, and those of its file that it calls, however indirectly."""
    owner, reached = definition.key.symbol.rpartition(".")[0], [definition]
    for each in reached:
        yield each
        for callee in _called_in(_code_of(each)):
            symbol = owner + callee.removeprefix("self") if callee.startswith("self.") else callee
            helper = definition.file.find(symbol)
            if helper and helper not in reached:
                reached.append(helper)


def stakes_of_request(method: str, name: str) -> frozenset[Stake]:
    """For an operation of an API. A POST whose name says that it reads is taken at its word."""
    if method in ("GET", "HEAD", "OPTIONS") or (
        method == "POST" and _words(name).partition(" ")[0] in _READS
    ):
        return frozenset()
    return frozenset([Stake.DELETES]) if method == "DELETE" else stakes_in([name]) | {Stake.WRITES}


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _code_of(definition: Definition) -> str:
    """The body's text, without its docstring and comments."""
    body = definition.node.body
    body = body[1:] if ast.get_docstring(definition.node, clean=False) else body
    lines = definition.file.lines[body[0].lineno - 1 : definition.node.end_lineno] if body else []
    return without_comments("\n".join(lines))
