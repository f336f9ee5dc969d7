"""Builds HTML and escapes its text. It is the only way that text gets into the page."""

import re
from html import escape

from evalgap.model import Status
from evalgap_server.wording import STATUS_LABELS, visible

SIGNS = {
    Status.COVERED: "\u2713",
    Status.PARTIALLY_COVERED: "\u25d0",
    Status.POTENTIALLY_UNCOVERED: "\u2717",
    Status.UNAVAILABLE: "?",
}
WORST_FIRST = (Status.POTENTIALLY_UNCOVERED, Status.PARTIALLY_COVERED, Status.UNAVAILABLE, Status.COVERED)


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Escapes all but `Markup`, and leaves None out. `class_` is `class`, and `data_new` `data-new`."""
    pairs = "".join(
        f' {key.strip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(
        each if isinstance(each, Markup) else _text(each) for each in children if each is not None
    )
    return Markup(f"<{name}{pairs}>" + ("" if name == "input" else f"{inner}</{name}>"))


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}"
    # Entities show as written, and a CI runner that sees the page in its log takes them for no command.
    return escape(visible(str(value))).replace("::", ":&#58;").replace("##[", "##&#91;")


def prose(text: str) -> Markup:
    """A sentence in which backticks mark code. They stay, since some may be the repository's own."""
    pieces = re.split(r"`([^`]+)`", text)
    tick = tag("i", "`")
    return tag("span", *(tag("code", tick, it, tick) if n % 2 else it for n, it in enumerate(pieces)))


def shortened(text: str, limit: int) -> str:
    """Without its middle, since two conditions often start alike."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\u2026{text[1 - limit // 2 :]}"


def chip(text: object, kind: str, title: str | None = None) -> Markup:
    return tag("span", text, class_=f"chip {kind}", title=title)


def status_chip(status: Status, label: object = None) -> Markup:
    return chip(f"{SIGNS[status]} {label or STATUS_LABELS[status]}", status, STATUS_LABELS[status])
