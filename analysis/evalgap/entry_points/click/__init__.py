"""Models of click, on which typer is built too."""

from typing import Final

from evalgap.entry_points.click import commands, parameters, runtime, testing
from evalgap.interpreter.library import Library

LIBRARY: Final = Library.combined(module.LIBRARY for module in (commands, parameters, runtime, testing))
