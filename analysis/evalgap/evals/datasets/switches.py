"""Reads the fields that switch a row on or off, as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Final

_ON_KEYS: Final = ("enabled", "enable", "active")
_OFF_KEYS: Final = ("skip", "skipped", "disable", "disabled", "xfail")
_OTHER_USES: Final = {
    **dict.fromkeys(("ignore", "ignored", "exclude", "excluded"), True),
    **dict.fromkeys(("include", "included", "run"), False),
}
"""Keys that may also hold a list or a command, each with the flag that switches the row off."""
_AFFIX: Final = re.compile(r"^(is|should|to)_|_(test|case|row|eval|this|flag)$")
_YES: Final = re.compile(r"true|t|yes|y|on|x|[✓✔✅]\ufe0f?|1([.,]0+)?|=?true\(\)")
_NO: Final = re.compile(r"false|f|no|n|off|0([.,]0+)?|=?false\(\)")
_BLANK: Final = re.compile(r"|-|#?n/?a|nan|<na>|none|null|\[\]|\{\}")
_SAYS_OFF: Final = re.compile(r"skip(ped)?|disabled|inactive|ignored?|xfail|deprecated|retired")
_REASON: Final = re.compile(r"flaky|todo|tbd|wip|broken|slow|(?!.*\b(skip|disabl)).*\S\s+\S.*", re.DOTALL)


class UnclearSwitch(Exception):
    def __init__(self, key: str, value: object) -> None:
        held = f"holds {str(value)[:40]!r}" if value else "is empty"
        super().__init__(f"`{key}` {held}, which may mean either yes or no; write true or false")


def flag_in(value: object) -> bool | None:
    text = _text(value)
    return True if _YES.fullmatch(text) else False if _NO.fullmatch(text) else None


def _text(value: object) -> str:
    return str(value).strip().lower()


def is_ticked(key: str, value: object) -> bool:
    return _bare(key) in (*_ON_KEYS, "include", "included", "run") and bool(flag_in(value))


@lru_cache(maxsize=4096)
def _bare(key: str) -> str:
    return _AFFIX.sub("", key)


def is_switched_off(fields: Mapping[str, object]) -> bool:
    """Raises `UnclearSwitch`."""
    return any(_switches_off(written, value) for written, value in fields.items())


def _switches_off(written: str, value: object) -> bool:
    if (key := _bare(written)) in _OTHER_USES:
        is_word = key != "run" and isinstance(value, str) and value.isalpha()
        if is_word and flag_in(value) is None and not _BLANK.fullmatch(_text(value)):
            raise UnclearSwitch(written, value)
        return flag_in(value) is _OTHER_USES[key]
    if key in ("status", "state"):
        return isinstance(value, str) and bool(_SAYS_OFF.fullmatch(_text(value)))
    if key == "skip_reason":
        return not _BLANK.fullmatch(_text(value))
    if key not in (*_ON_KEYS, *_OFF_KEYS) or _BLANK.fullmatch(text := _text(value)):
        return False
    if (flag := flag_in(value)) is not None:
        return flag == (key in _OFF_KEYS)
    if _SAYS_OFF.fullmatch(text) or (key in _OFF_KEYS and _REASON.fullmatch(text)):
        return True
    raise UnclearSwitch(written, value)
