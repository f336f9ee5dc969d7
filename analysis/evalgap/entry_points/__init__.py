"""Models of the ways into an application that tests take, such as a web client or a command line."""

from typing import Final

from evalgap.entry_points import argparse, click, mcp_clients, rich, typer, web
from evalgap.interpreter.library import Library

LIBRARY: Final = Library.combined(module.LIBRARY for module in (argparse, click, mcp_clients, rich, typer, web))
