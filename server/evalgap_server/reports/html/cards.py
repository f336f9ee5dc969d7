"""The card that stands for a tool, a step or an agent, in a list or in a drawing."""

from typing import NamedTuple
from unicodedata import east_asian_width

from evalgap_server.reports.html.marks import CHANGED, Mark, Standing
from evalgap_server.reports.html.markup import SIGNS, Markup, tag
from evalgap_server.wording import STATUS_LABELS

# Sizes are in pixels, and follow map.css.
_CHARACTER = 7.3
_CHIP_CHARACTER = 7.0
_CHIP_PADDING = 18
_PIP = 11
_PIPS_AT_FULL_SIZE = 10


class Card(NamedTuple):
    name: str
    standing: Standing | None = None
    """None for what is not assessed, such as START."""
    link: str | None = None
    note: str | None = None
    is_changed: bool = False

    @property
    def marks(self) -> list[Mark]:
        return [*self.standing.marks(), *[CHANGED] * self.is_changed] if self.standing else []

    def render(self, style: str | None = None) -> Markup:
        if not (it := self.standing):
            return tag("span", tag("b", self.name), class_="card bare", title=self.name, style=style)
        pips = tag("span", *(tag("i", class_=each) for each in it.pips), class_="pips") if it.pips else None
        marks = [each for each in (pips, *(mark.chip for mark in self.marks)) if each]
        return tag(
            "a",
            tag("b", tag("i", SIGNS[it.status]), " ", self.name),
            tag("span", *marks, class_="marks") if marks else None,
            self.note and tag("span", self.note, class_="place"),
            href=self.link,
            title=f"{self.name}: {STATUS_LABELS[it.status]}",
            class_=f"card {it.status}{' settled' * it.is_settled}",
            style=style,
            **it.facets(self.name),
        )

    @property
    def width(self) -> float:
        """Of its contents, on two lines."""
        if not (it := self.standing):
            return text_width(self.name)
        marks = sum(chip_width(each.text) for each in self.marks)
        return max(text_width(f"? {self.name}") + 4, marks + _PIP * min(len(it.pips), _PIPS_AT_FULL_SIZE))


def text_width(text: str) -> float:
    return _CHARACTER * sum(2 if east_asian_width(each) in "WF" else 1 for each in text)


def chip_width(text: str) -> float:
    return _CHIP_CHARACTER * len(text) + _CHIP_PADDING
