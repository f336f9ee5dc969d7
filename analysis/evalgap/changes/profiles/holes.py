"""Text with holes, each of which stands for something that is known only at run time."""

import re
from typing import Final

_OPEN, _MIDDLE, _CLOSE = "\ue000", "\ue001", "\ue002"
_SLASH: Final = "\ue003"
"""In a hole, so that a path splits only where it is known to."""
_MARKS: Final = dict.fromkeys(map(ord, (_OPEN, _MIDDLE, _CLOSE, _SLASH)))
_HOLE: Final = re.compile(f"{_OPEN}([^{_MIDDLE}]*){_MIDDLE}([^{_CLOSE}]*){_CLOSE}")
_TOKEN: Final = re.compile(r"\w+|[^\w\s]")


def hole(label: str, essence: str = "") -> str:
    """`label` is shown. `essence` is compared, and holds no name that the code is free to change."""
    return _marked(f"{{{label}}}", essence)


def own_name(name: str) -> str:
    """One of the repository's names: shown, and never compared."""
    return _marked(name, "")


def literal(text: str) -> str:
    return text.translate(_MARKS)


def _marked(label: str, essence: str) -> str:
    label, essence = (" ".join(literal(each).split()).replace("/", _SLASH) for each in (label, essence))
    return f"{_OPEN}{label}{_MIDDLE}{essence}{_CLOSE}"


OR: Final = f" {own_name('|')} "
"""Stands between the values that something may have."""


def relabelled(text: str, name: str) -> str:
    """A text that is one hole is shown by the variable that holds it, unless an environment variable does."""
    match = _HOLE.fullmatch(text)
    return f"{_OPEN}{{{name}}}{_MIDDLE}{match[2]}{_CLOSE}" if match and match[1][:2] != "{$" else text


def shown(text: str) -> str:
    return _HOLE.sub(r"\1", text).replace(_SLASH, "/")


def essence(text: str) -> list[str]:
    """The words, signs and holes, whatever their layout."""
    return _TOKEN.findall(_HOLE.sub(rf" {_OPEN} \2 ", text))


def wording(text: str) -> list[str]:
    """The words and signs that are known."""
    return _TOKEN.findall(_HOLE.sub(" ", text))


def is_worded(text: str) -> bool:
    return bool(_HOLE.sub("", text).strip())


def has_holes(text: str) -> bool:
    return f"{_OPEN}{{" in text


def as_pattern(text: str) -> str:
    """A regular expression for a file's name, in which a hole stands for anything."""
    return "[^/]*".join(map(re.escape, _HOLE.sub(_OPEN, text).split(_OPEN)))
