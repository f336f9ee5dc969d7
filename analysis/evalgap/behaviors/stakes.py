"""What is at stake in a unit, judged by its name and by what it calls."""

from __future__ import annotations

import ast
import re
from enum import Enum
from typing import Final

from evalgap.semantics.source import Definition


class Stake(Enum):
    """Worst first. Each value says why it matters."""

    MONEY = "it moves money"
    SHELL = "it runs commands or code"
    DELETES = "it deletes or cancels things"
    SENDS = "it sends messages"
    WRITES = "it changes data"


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
    Stake.SHELL: re.compile(r"(run|execute) (command|code|script|python|sql)|code interpreter"),
    # Anywhere but first, "post" is a noun.
    Stake.WRITES: re.compile(r"^post\b(?! process)"),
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
_CALLEE: Final = re.compile(r"(?<![\w.])([\w.]+)\(")


def stake_in(names: list[str], definition: Definition | None = None) -> Stake | None:
    phrases = [_words(name) for name in names]
    acting = [
        phrase
        for phrase in phrases
        if _READS.isdisjoint(phrase.split()[:2]) and _READS.isdisjoint(phrase.split()[-1:])
    ]
    words = {word for phrase in acting for word in phrase.split()}
    callees = set(_CALLEE.findall(_code_of(definition))) if definition else set()
    for stake in Stake:
        by_name = not words.isdisjoint(_VERBS[stake].split())
        by_phrase = stake in _PHRASES and any(map(_PHRASES[stake].search, acting))
        if by_name or by_phrase or any(map(_CALLS[stake].search, callees)):
            return stake
    return None


def stake_of_request(method: str, name: str) -> Stake | None:
    """For an operation of an API. A POST whose name says that it reads is taken at its word."""
    if method in ("GET", "HEAD", "OPTIONS") or (
        method == "POST" and _words(name).partition(" ")[0] in _READS
    ):
        return None
    return Stake.DELETES if method == "DELETE" else stake_in([name]) or Stake.WRITES


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()


def _code_of(definition: Definition) -> str:
    """The body's text, without its docstring."""
    body = definition.node.body
    body = body[1:] if ast.get_docstring(definition.node, clean=False) else body
    return "\n".join(definition.file.lines[body[0].lineno - 1 : definition.node.end_lineno]) if body else ""
