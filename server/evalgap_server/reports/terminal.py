"""Colour, and lines made safe for a terminal. Importing rich would cost a small scan a fifth of its time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent

from evalgap.model import Severity, Status
from evalgap_server.wording import plain

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_LONGEST_SOURCE_LINE = 140

COLOURS: dict[str, str] = {
    Severity.HIGH: "bold red",
    Severity.MEDIUM: "bold yellow",
    Severity.LOW: "bold blue",
    Status.COVERED: "green",
    Status.PARTIALLY_COVERED: "yellow",
    Status.POTENTIALLY_UNCOVERED: "red",
    Status.UNAVAILABLE: "magenta",
}


@dataclass(frozen=True, slots=True)
class Styler:
    """Everything that is printed goes through one, and so through `plain`."""

    colour: bool = False
    to_root: str = ""
    """The way from the current folder to the root, so that a terminal can open a path on a click."""

    def __call__(self, text: str, style: str = "") -> str:
        if not (self.colour and style):
            return plain(text)
        return f"\x1b[{';'.join(str(_CODES[each]) for each in style.split())}m{plain(text)}\x1b[0m"

    def place(self, place: object) -> str:
        return self(os.path.normpath(f"{self.to_root}/{place}") if self.to_root else str(place), "cyan")

    def source(self, lines: Sequence[tuple[int, str]], marked: int | None = None) -> list[str]:
        texts = dedent("\n".join(text.expandtabs(4) for _, text in lines)).split("\n")
        return [
            self(f"  {'>' if number == marked else ' '}{number:>5} | ", "dim")
            + self(_clip(text), "bold" if number == marked else "")
            for (number, _), text in zip(lines, texts, strict=False)
        ]

    def table(self, rows: Sequence[Sequence[str]]) -> list[str]:
        """The first row is the heading."""
        rows = [[plain(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return [self(lines[0], "bold"), *lines[1:]]


def _clip(text: str) -> str:
    return text if len(text) <= _LONGEST_SOURCE_LINE else f"{text[:_LONGEST_SOURCE_LINE]}..."
