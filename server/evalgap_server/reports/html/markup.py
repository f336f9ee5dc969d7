"""Builds HTML and escapes its text. It is the only way that text gets into the page."""

import re
from html import escape

from evalgap.model import Finding, Status
from evalgap_server.wording import STATUS_LABELS, grade, plain

SIGNS = {
    Status.COVERED: "\u2713",
    Status.PARTIALLY_COVERED: "\u25d0",
    Status.POTENTIALLY_UNCOVERED: "\u2717",
    Status.UNAVAILABLE: "?",
}
WORST_FIRST = (Status.POTENTIALLY_UNCOVERED, Status.PARTIALLY_COVERED, Status.UNAVAILABLE, Status.COVERED)


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """Escapes all but `Markup`, and leaves None out. `class_` is `class`, and `text_anchor` `text-anchor`."""
    pairs = "".join(
        f' {key.strip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(
        each if isinstance(each, Markup) else _text(each) for each in children if each is not None
    )
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def prose(text: str) -> Markup:
    """A sentence of ours, in which backticks mark code."""
    pieces = re.split(r"`([^`]+)`", text)
    return tag("span", *(tag("code", each) if index % 2 else each for index, each in enumerate(pieces)))


def badge(status: Status, label: object = None) -> Markup:
    text = f"{SIGNS[status]} {STATUS_LABELS[status] if label is None else label}"
    return tag("span", text, class_=f"badge {status}", title=STATUS_LABELS[status])


def _text(value: object) -> str:
    return f"{value:.0f}" if isinstance(value, float) else escape(plain(str(value)))


def severity_badge(finding: Finding) -> Markup:
    return tag(
        "span", grade(finding), class_=f"severity {finding.severity if finding.is_certain else 'unavailable'}"
    )
