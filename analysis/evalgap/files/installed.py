"""Tells the packages that an installer put in a folder from the code that was written there."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from evalgap.files.source import Source

MIN_DISTRIBUTIONS: Final = 5
"""A folder with fewer holds a package that was unpacked in order to be read."""
_TOP_NAME: Final = re.compile(r'^"?([^/,\n]+)', re.MULTILINE)
# Some distributions install these by mistake, into a project's own folders of the same name.
_SHARED_NAMES: Final = frozenset({"test", "tests", "evals"})


def installed_in(source: Source, folder: str, names: Iterable[str]) -> frozenset[str]:
    """Those of a folder's names that the `RECORD` of a distribution in it lists."""
    records = [f"{folder}/{name}/RECORD".lstrip("/") for name in names if name.endswith(".dist-info")]
    found: set[str] = set()
    for record in records if len(records) >= MIN_DISTRIBUTIONS else ():
        with suppress(OSError):
            found.update(_TOP_NAME.findall(source.read(record).decode(errors="replace")))
    return frozenset(found) - _SHARED_NAMES
