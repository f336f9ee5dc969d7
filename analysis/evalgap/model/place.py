"""Data types for source locations and problems, and evalgap's exceptions."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A stretch of a file. The path is POSIX and relative to the root.

    Lines start at 1 and break at LF, CR and CRLF only. Columns start at 0 and count code points.
    """

    path: str
    line: int
    end_line: int
    column: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class ProblemKind(StrEnum):
    UNREADABLE = "unreadable"
    """A file, or part of one, could not be read. The scan is incomplete."""
    DYNAMIC = "dynamic"
    """The code was read, but decides something only when it runs."""
    LIMIT = "limit"
    """Following the code took more than a stated limit allows."""
    SETTING = "setting"
    """A name in the config matches nothing, or imported traces or evidence from runs cannot be used."""


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    path: str
    line: int
    message: str
    kind: ProblemKind = ProblemKind.UNREADABLE

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class EvalgapError(Exception):
    """A fault that the user can mend. The message says how, and is shown as it is."""


class Cancelled(Exception):
    """The caller no longer wants the result. The workspace stays usable."""
