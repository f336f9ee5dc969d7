"""Words a user's request for a tool, from the tool's description and its arguments."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Final

from evalgap.index.source import Definition
from evalgap.syntax import split_camel_case

MAX_WORDS: Final = 25
_PREAMBLE: Final = re.compile(
    r"(?i)^((use|call) (this|it)( tool| function)? to|(this |a )?(tool|function) (to|that|which)"
    r"|this (tool|function)) "
)
_NO_VERB: Final = re.compile(r"(?i)(an?|the|this|use|useful|tool|function|for|if|when|\w+ing|\w*[^a-z]\w*)$")
_VERBS: Final = ("bring", "ping")
_USUAL_VERBS: Final = (
    "add analyze apply approve ask assign book build calculate call cancel change check close compare "
    "convert create delete deploy download edit execute extract fetch find generate get issue list load "
    "look move open pay post read refund remove run save schedule search send set show start stop submit "
    "summarize transfer translate update upload verify write"
)
"""A name that starts with any other word may be a noun, as `web_search` is."""


def asking_for(name: str, definition: Definition | None, arguments: Mapping[str, object]) -> str:
    return f"Please {_task(name, definition)}.{_details(arguments)}"


def coming_close_to(name: str, definition: Definition | None) -> str:
    """It names nothing that the tool could act on."""
    task = _task(name, definition)
    return f"What would happen if I asked you to {task}? Just tell me. I have not decided, so do nothing yet."


def _task(name: str, definition: Definition | None) -> str:
    """In the imperative: its description's first sentence if that starts with a verb, or else its name."""
    sentence = re.split(r"(?<=[.!?:])\s|\n\s*\n", _description(definition).strip(), maxsplit=1)[0]
    verb, *rest = _PREAMBLE.sub("", " ".join(sentence.split()), count=1).rstrip(".!?:").split(" ")
    if not rest or len(rest) > MAX_WORDS or (_NO_VERB.match(verb) and verb.lower() not in _VERBS):
        words = [each for each in re.findall(r"[^\W_]+", split_camel_case(name).lower()) if each != "tool"]
        is_order = len(words) > 1 and words[0] in _USUAL_VERBS.split()
        return " ".join(words if is_order else ["use your", *words, "tool"])
    plain = re.sub(r"(?<=[^aeiou])ies$", "y", verb.lower())
    return " ".join([re.sub(r"(?:(?<=ch|sh|ss)|(?<=[xo]))es$|(?<![su])s$", "", plain), *rest])


def _description(definition: Definition | None) -> str:
    if definition is None:
        return ""
    options = (each for node in definition.node.decorator_list for each in getattr(node, "keywords", ()))
    given = (each.value for each in options if (each.arg or "").startswith("description"))
    texts = (str(each.value) for each in given if isinstance(each, ast.Constant))
    return next(texts, None) or ast.get_docstring(definition.node) or ""


def _details(arguments: Mapping[str, object]) -> str:
    details = "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in arguments.items())
    return f" Details: {details}." if details else ""
