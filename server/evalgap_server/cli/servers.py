"""`evalgap server` and `evalgap mcp`."""

from argparse import Namespace
from importlib.util import find_spec

from evalgap.model import EvalgapError


def language_server(_: Namespace) -> None:
    from evalgap_server.lsp import serve

    serve()


def mcp_server(options: Namespace) -> None:
    if find_spec("mcp") is None:
        raise EvalgapError("This needs the MCP SDK: run `pip install '.[mcp]'` in a clone of evalgap.")
    from evalgap_server.cli.opening import locate
    from evalgap_server.mcp import create_server

    create_server(locate(options)[0]).run()
