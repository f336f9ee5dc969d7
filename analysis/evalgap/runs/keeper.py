"""Runs a command, and ends every process that it started once it is over or evalgap is gone.

A script: `keeper.py FOLDER COMMAND...`. Its standard input is a pipe from evalgap. A byte on it asks to stop,
and its end means that evalgap was killed, and left the folder behind.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from glob import glob

CANNOT_START = 127
GRACE_SECONDS = 2
"""For the command to tidy up after an interrupt."""
_ADOPT_ORPHANS = 36


def _children() -> list[int]:
    found = []
    for path in glob("/proc/[0-9]*/stat"):
        with suppress(OSError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.split("/")[2]))
    return found


def _end(command: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        if command.poll() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(command.pid)], capture_output=True)
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        if command.returncode is None:
            os.killpg(command.pid, signal.SIGINT)
            command.wait(GRACE_SECONDS)
    with suppress(OSError):
        os.killpg(command.pid, signal.SIGKILL)
    command.wait()
    # Those that left the group become our children as their parents end.
    while sys.platform == "linux" and (children := _children()):
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def main(folder: str, *words: str) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    over, said = threading.Event(), []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: over.set())
    try:
        command = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True, close_fds=False)
    except OSError as error:
        print(f"{words[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(CANNOT_START)

    def finish_after(wait: Callable[[], object]) -> None:
        try:
            wait()
        finally:
            over.set()

    for wait in (command.wait, lambda: said.append(os.read(0, 1))):
        threading.Thread(target=finish_after, args=[wait]).start()
    over.wait()
    _end(command)
    if said == [b""]:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(command.wait() % 256)


if __name__ == "__main__":
    main(*sys.argv[1:])
