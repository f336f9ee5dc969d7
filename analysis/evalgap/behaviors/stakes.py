"""Rates the harm that a unit can do, by its name and by what it calls. Severity follows from this."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from typing import Final

from evalgap.index.source import Definition
from evalgap.model import Stake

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
    ]
)
_PHRASES: Final = {
    Stake.MONEY: re.compile(
        r"transfer (funds|money)|(process|make|issue|grant) (payment|compensation|credit|voucher)"
        r"|place order|^transfer$"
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
    ),
    Stake.DELETES: re.compile(r"(^os\.(remove|rmdir)|\.(rmtree|unlink|drop_\w+|delete(_\w+)?))$"),
    Stake.SENDS: re.compile(r"\.(sendmail|send_(message|email|mail|sms)|chat_postMessage|publish)$|^send_"),
    Stake.WRITES: re.compile(
        r"\.(write_text|write_bytes|put|put_\w+|commit|insert_\w+|update_one|upsert|save)$"
    ),
}
_SYSTEM_MODULES: Final = ("subprocess", "os", "shutil", "pty")
_CALLEE: Final = re.compile(r"(?<![\w.])([\w.]+)\(")


def stakes_in(names: Iterable[str], definition: Definition | None = None) -> frozenset[Stake]:
    phrases = [_words(name) for name in names]
    acting = [
        phrase
        for phrase in phrases
        if _READS.isdisjoint(phrase.split()[:2]) and _READS.isdisjoint(phrase.split()[-1:])
    ]
    words = {word for phrase in acting for word in phrase.split()}
    by_name = {stake for stake in Stake if not words.isdisjoint(_VERBS[stake].split())}
    by_phrase = {stake for stake, pattern in _PHRASES.items() if any(map(pattern.search, acting))}
    return frozenset(by_name | by_phrase | (_stakes_of_body(definition) if definition else set()))


def stakes_in_code(code: str, imported: Mapping[str, str] = {}) -> set[Stake]:
    """By what it calls. `imported` gives the full names behind the local ones."""
    written = (each.partition(".") for each in _CALLEE.findall(code))
    callees = {imported.get(first, first) + dot + rest for first, dot, rest in written}
    return {stake for stake, pattern in _CALLS.items() if any(map(pattern.search, callees))}


def _stakes_of_body(definition: Definition) -> set[Stake]:
    """With the commands and deletions of the helpers in its file. Their other calls are often bookkeeping."""
    file, owner = definition.file, definition.key.symbol.rpartition(".")[0]
    imported = {
        each.alias: f"{each.module}.{each.name}" if each.name else each.module
        for each in file.imports
        if each.module in _SYSTEM_MODULES
    }
    found, reached = set(), [definition]
    for each in reached:
        stakes = stakes_in_code(code := _code_of(each), imported)
        found |= stakes if each is definition else stakes & {Stake.SHELL, Stake.DELETES}
        for callee in dict.fromkeys(_CALLEE.findall(code)):
            helper = file.find(re.sub(r"^self(?=\.)", owner, callee))
            if helper and helper not in reached:
                reached.append(helper)
    return found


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
    """The body's text, without its docstring."""
    body = definition.node.body
    body = body[1:] if ast.get_docstring(definition.node, clean=False) else body
    return "\n".join(definition.file.lines[body[0].lineno - 1 : definition.node.end_lineno]) if body else ""
