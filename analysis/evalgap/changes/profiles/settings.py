"""The usual names of the settings for each aspect of an agent."""

import re
from typing import Final

from evalgap.model.aspect import Aspect

_SETTINGS: Final = {
    Aspect.OUTPUT_TYPE: re.compile(
        r"(output|result|response|text)_(type|schema|format|model|pydantic|json|cls)|structured_output\w*"
    ),
    Aspect.INSTRUCTIONS: re.compile(
        r"(\w*_)?(instructions?|prompt|prompt_templates)|system(_message)?|role|goal|backstory|signature"
        r"|expected_output|(state|messages)_modifier|additional_context|subagents"
    ),
    Aspect.DESCRIPTION: re.compile(r"(\w*_)?description(_override)?"),
    Aspect.MODEL: re.compile(
        r"(?!(before|after)_)(\w*_)?(model|llm)(_name|_id|_client)?|lm|(chat_)?client|service"
    ),
    Aspect.MODEL_SETTINGS: re.compile(
        r"model_(settings|kwargs)|generat\w+_config|llm_config|temperature|top_[pk]|max_\w*tokens|seed|stop"
        r"|reasoning\w*|thinking\w*|verbosity|tool_choice|parallel_tool_calls|\w+_penalty|default_options"
        r"|planner"
    ),
}
_PARTS: Final = re.compile(
    r"name|id|config|(\w*_)?(tools|toolsets)|handoffs|(sub_|managed_)?agents|tasks|members|participants"
    r"|edges|nodes|steps"
)
"""These are compared as tools, handoffs and edges."""
_PLUMBING: Final = re.compile(
    r"(^|_)((api|access|secret|private)_?key|token|secret|password|credentials?|headers|auth|authorization"
    r"|env|timeout|retries|verbose|debug\w*|tags|metadata|callbacks|http_client|stream\w*)$",
    re.IGNORECASE,
)
_SECRET: Final = re.compile(r"\b(sk-|gh[ops]_|xox.-|AIza|Bearer )[\w-]{12}|://[^/@\s]+:[^/@\s]+@")


def aspect_of(setting: str) -> Aspect | None:
    if _PARTS.fullmatch(setting) or is_plumbing(setting) or not setting.isidentifier():
        return None
    return next((aspect for aspect, names in _SETTINGS.items() if names.fullmatch(setting)), Aspect.SETTING)


def is_plumbing(setting: str) -> bool:
    """Whether it is no part of what a model sees. Some of these must not be repeated in a comment."""
    return bool(_PLUMBING.search(setting))


def is_secret(text: str) -> bool:
    return bool(_SECRET.search(text))
