"""A case that is to be added to a dataset, which each format writes in its own way."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

from evalgap.evals.datasets.rows import INPUTS, Keys

TODO: Final = "TODO"

Row = dict[str, Any]


class NewCase(NamedTuple):
    name: str
    request: str
    tool: str
    arguments: dict[str, Any] | None
    """None if the tool must not be called."""

    @property
    def expected(self) -> list[str]:
        return [] if self.arguments is None else [self.tool]


def input_like(value: Any, request: str, keys: Keys) -> Any:
    """The request, in the shape of another case's input."""
    if isinstance(value, list) and value:
        return [input_like(value[-1], request, keys)]
    if isinstance(value, dict):
        texts = [key for key, each in value.items() if isinstance(each, str | list) and key != "role"]
        asked = next(
            (key for key in texts if keys.roles_in([key]) & INPUTS),
            max(texts, key=lambda key: len(value[key]), default=None),
        )
        return {**value, asked: input_like(value[asked], request, keys)} if asked else f"{TODO}: {request}"
    return request
