"""Finds the files that a package installer put in a folder, so that they are not taken for the user's."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from evalgap.files.source import Source

MIN_DISTRIBUTIONS: Final = 5
"""A folder with fewer holds a package that was unpacked in order to be read."""


def installed_in(source: Source, folder: str, names: Iterable[str]) -> frozenset[str]:
    """The files that the `RECORD` of each distribution in a folder lists, and the folders that hold them."""
    records = [posixpath.join(folder, name, "RECORD") for name in names if name.endswith(".dist-info")]
    prefix, found = posixpath.join(folder, ""), set[str]()
    for record in records if len(records) >= MIN_DISTRIBUTIONS else ():
        with suppress(OSError):
            for row in source.read(record).decode(errors="replace").splitlines():
                path = row.partition(",")[0]
                while path and prefix + path not in found:
                    found.add(prefix + path)
                    path = path.rpartition("/")[0]
    return frozenset(found)
