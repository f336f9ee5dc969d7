"""Models of the ways into an application that tests take, such as a web client or a command line."""

from typing import Final

from evalgap.interpreter.library import Library

LIBRARY: Final = Library.combined([])
