"""A mapping from a JSON or YAML file, with its place in the file."""

from typing import Any


class Located(dict[Any, Any]):
    """A mapping that knows the line on which it starts."""

    __slots__ = ("line",)

    def __init__(self, entries: Any = (), line: int = 1) -> None:
        super().__init__(entries)
        self.line = line
