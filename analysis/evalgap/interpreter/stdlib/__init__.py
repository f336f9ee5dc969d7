"""Models of Python's built-ins, of the standard library, and of pydantic."""

from typing import Final

from evalgap.interpreter.library import Library
from evalgap.interpreter.stdlib import (
    builtins,
    collections,
    data,
    files,
    mocks,
    patches,
    patterns,
    processes,
    records,
    reflection,
    runtime,
    streams,
    strings,
)

STANDARD: Final = Library.combined(
    module.LIBRARY
    for module in (
        builtins,
        collections,
        data,
        files,
        mocks,
        patches,
        patterns,
        processes,
        records,
        reflection,
        runtime,
        streams,
        strings,
    )
)
