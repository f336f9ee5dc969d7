"""The `evalgap` command. Each subcommand's module is imported only when it runs."""

import atexit
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from evalgap.model import EvalgapError
from evalgap.runtime import collect_seldom, keep_all
from evalgap_server.cli.arguments import build_parser
from evalgap_server.cli.console import complain, prepare_streams

ERROR, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    # A worker process starts with `python -c`, which would import from the current, scanned, folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Python's last collection would walk the whole analysis, only to exit.
    atexit.register(keep_all)
    collect_seldom()
    prepare_streams()
    parser = build_parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help(sys.stderr)
        return ERROR
    if options.no_cache:
        os.environ["EVALGAP_NO_CACHE"] = "1"
    module, _, function = options.run.partition(".")
    try:
        return int(getattr(import_module(f"{__name__}.{module}"), function)(options) or 0)
    except EvalgapError as error:
        complain(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        # Python would exit with 1, which says that a gate failed.
        import traceback

        traceback.print_exc()
        complain("This is a bug in evalgap. Please report it with the lines above.")
    return ERROR
