"""The language server.

Handlers run on the event loop and read the last result. One worker thread owns the engine.
"""

import sys
from contextlib import redirect_stdout

from evalgap_server.lsp.handlers import create_server

__all__ = ["serve"]


def serve() -> None:
    """Speaks LSP on standard input and output until the editor leaves."""
    # At the default 5 ms, a request loses the interpreter to a busy worker for that long, many times over.
    sys.setswitchinterval(0.0005)
    server = create_server()
    protocol_output = sys.stdout.buffer
    # A forked child closes `sys.stdin`, and would hang on the lock that our blocked read holds.
    with open(sys.stdin.fileno(), "rb", closefd=False) as protocol_input, redirect_stdout(sys.stderr):
        server.start_io(protocol_input, protocol_output)
