"""The language server.

Handlers run on the event loop and read the last result. One worker thread owns the engine.
"""

import sys
from contextlib import redirect_stdout

from evalgap_server.lsp.handlers import create_server
from evalgap_server.lsp.runtime import tuned

__all__ = ["serve"]


def serve() -> None:
    """Speaks LSP on standard input and output until the editor leaves."""
    server = create_server()
    protocol_output = sys.stdout.buffer
    # A forked child closes `sys.stdin`, and would hang on the lock that our blocked read holds.
    with (
        open(sys.stdin.fileno(), "rb", closefd=False) as protocol_input,
        redirect_stdout(sys.stderr),
        tuned(),
    ):
        server.start_io(protocol_input, protocol_output)
