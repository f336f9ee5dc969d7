"""Lists names in a message."""

from collections.abc import Iterable


def abbreviated(names: Iterable[str], most: int) -> str:
    """`a, b and 5 more`, without repeats. A single name beyond `most` is given and not counted."""
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - most
    return f"{', '.join(distinct[:most])} and {rest:,} more" if rest > 1 else ", ".join(distinct)
