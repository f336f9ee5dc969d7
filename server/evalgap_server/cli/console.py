"""Writes to standard output, standard error, and the file that takes the output's place."""

import errno
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from evalgap.model import EvalgapError
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import plain

_CLEAR_LINE = "\r\x1b[K"
_PROGRESS_SECONDS = 0.1


def prepare_streams() -> None:
    """What goes to a file or pipe is the same bytes on every system."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if not stream.isatty():
                stream.reconfigure(encoding="utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


def emit(*lines: str, end: str = "\n") -> None:
    _write(sys.stdout, lines, end)


def write_output(path: Path, data: bytes) -> None:
    """For `--output`."""
    try:
        path.write_bytes(data)
    except OSError as error:
        raise EvalgapError(f"Cannot write {path}: {error.strerror}.") from None


def complain(message: str) -> None:
    _write(sys.stderr, [f"evalgap: {plain(line)}" for line in message.split("\n")], "\n")


def _write(stream: TextIO, lines: Sequence[str], end: str) -> None:
    """A reader that has left, such as `head`, is no error, and must not change a gate's exit code."""
    try:
        print(*lines, sep="\n", end=end, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def styler_for(root: Path) -> Styler:
    on_terminal = sys.stdout.isatty()
    colour = not os.environ.get("NO_COLOR") and (
        bool(os.environ.get("FORCE_COLOR")) or _is_capable(on_terminal)
    )
    with suppress(ValueError, OSError):  # Another drive, or a current folder that has gone.
        if on_terminal and root != Path.cwd():
            return Styler(colour, min(os.path.relpath(root), str(root), key=len))
    return Styler(colour)


@contextmanager
def progress(wanted: bool, at_once: bool = False) -> Iterator[Callable[[str, int, int], None] | None]:
    """One line on a terminal, which a quick scan never shows."""
    if not (wanted and _is_capable(sys.stderr.isatty())):
        yield None
        return
    due = time.monotonic() + (0 if at_once else 2 * _PROGRESS_SECONDS)

    def show(stage: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            counter = f" {done:,}/{total:,}" if total else ""
            print(f"{_CLEAR_LINE}{plain(stage)}{counter}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def _is_capable(on_terminal: bool) -> bool:
    return on_terminal and os.environ.get("TERM") != "dumb"
