"""Models of Python's built-ins, of the standard library, and of pydantic."""

from typing import Final

from evalgap.interpreter.library import Library
from evalgap.interpreter.stdlib import (
    builtins,
    collections,
    data,
    dispatch,
    environment,
    files,
    imports,
    mocks,
    patches,
    patterns,
    processes,
    records,
    reflection,
    runtime,
    streams,
    strings,
    temporary,
    validation,  # noqa: F401  It adds to the classes of `records`.
)

STANDARD: Final = Library.combined(
    module.LIBRARY
    for module in (
        temporary,  # First, so that it hears of every call that has no model.
        builtins,
        collections,
        data,
        dispatch,
        environment,
        files,
        imports,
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
