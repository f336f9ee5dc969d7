"""A pytest plugin: stops and notes each write outside a temporary folder, each process and each socket.

They go to the file that `AUDITED_EFFECTS` names. What a library does while it is imported is left alone,
and so is what the files listed in `SUITE_MODULES` do then.
"""

import os
import socket
import sys
import tempfile
from pathlib import Path

ROOT = f"{os.getcwd()}/"
TEMPORARY = f"{os.path.realpath(tempfile.gettempdir())}/"
ALLOWED = (TEMPORARY, os.devnull, *filter(None, [sys.pycache_prefix]))
KEPT = (ROOT, f"{os.path.expanduser('~')}/")
"""The project and the home folder count, even if they lie in the temporary one."""
WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
PATHS_CHANGED = {
    **dict.fromkeys(["os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod", "os.chown"], slice(1)),
    **dict.fromkeys(["os.utime", "shutil.rmtree", "sqlite3.connect"], slice(1)),
    **dict.fromkeys(["os.rename", "shutil.move"], slice(2)),
    **dict.fromkeys(["os.link", "os.symlink"], slice(1, 2)),
}
PROCESSES = {"subprocess.Popen", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill", "os.killpg"}
SOCKETS = {"socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}

SUITE_MODULES = Path(os.environ.get("SUITE_MODULES", os.devnull)).read_text().splitlines()

log = open(os.environ["AUDITED_EFFECTS"], "a", buffering=1)  # noqa: SIM115
current_test = "collection"


def pytest_runtest_logstart(nodeid):
    global current_test
    current_test = nodeid


def is_outside(path):
    if isinstance(path, int) or path == ":memory:":
        return False
    real = f"{os.path.realpath(os.fsdecode(path))}/"
    return real.startswith(KEPT) or not real.startswith(ALLOWED)


def is_effect(event, arguments):
    if event == "open":
        return bool(arguments[2] & WRITES) and is_outside(arguments[0])
    if event == "os.mkdir" and os.path.isdir(arguments[0]):
        return False
    if event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1):
        return False  # Within a folder that `shutil.rmtree` has been allowed to remove.
    if event in PATHS_CHANGED:
        return any(map(is_outside, arguments[PATHS_CHANGED[event]]))
    return event in PROCESSES or event in SOCKETS


def is_a_library_loading():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return (
        bool(frame)
        and frame.f_globals["__name__"] != "__main__"
        and (not frame.f_code.co_filename.startswith(ROOT) or frame.f_code.co_filename in SUITE_MODULES)
    )


def audit(event, arguments):
    if is_effect(event, arguments) and not is_a_library_loading():
        shown = [each for each in arguments[:2] if not isinstance(each, socket.socket)]
        print(current_test, event, shown, file=log)
        raise PermissionError(f"{event} was stopped by the audit hook")


sys.addaudithook(audit)
