"""The fence around reruns: no network but their own servers, no new process, no write outside a folder.

Python's audit events say what was tried. The kernel holds native code too, with Landlock and seccomp.
"""

from __future__ import annotations

import ctypes
import os
import socket
import struct
import sys
from collections.abc import Callable
from os.path import realpath
from typing import Any

from .watch import is_loopback

_MACHINES = ("x86_64", "aarch64")
_ARCHITECTURES = (0xC000003E, 0xC00000B7)
_CALLS = {
    "socket": (41, 198),
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "pidfd_send_signal": (424, 424),
    "ptrace": (101, 117),
    "io_uring_setup": (425, 425),
    "seccomp": (317, 277),
}
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _KILL, _REFUSE, _MISSING = 0x7FFF0000, 0x80000000, 0x50000 | 13, 0x50000 | 38
_CLONE_THREAD, _DUMPABLE, _NO_NEW_PRIVILEGES = 0x10000, 4, 38
_FROM_PYTHON = 0x0E7A16A9
"""A spare argument that marks the sockets whose use Python audits. Native code can open no other."""
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_PROCESS_EVENTS = "subprocess.Popen os.system os.exec os.spawn os.posix_spawn os.fork os.forkpty os.killpg"
_CHANGED_PATHS = {
    **dict.fromkeys(("os.remove", "os.rmdir"), ((0, 1),)),
    **dict.fromkeys(("os.mkdir", "os.chmod"), ((0, 2),)),
    **dict.fromkeys(("os.chown", "os.utime"), ((0, 3),)),
    **dict.fromkeys(("os.rename", "os.link"), ((0, 2), (1, 3))),
    **dict.fromkeys(("os.truncate", "os.setxattr", "os.removexattr"), ((0, None),)),
    "os.symlink": ((1, 2),),
}
"""For each event, the positions of a path that it changes, and of the folder that the path starts from."""

Instruction = tuple[int, int, int, int]


def _call(number: int | None, *arguments: Any) -> int:
    wide = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    if (result := int(ctypes.CDLL(None, use_errno=True).syscall(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    """0 where no fence can be built."""
    if sys.platform != "linux" or os.uname().machine not in _MACHINES or sys.maxsize < 1 << 32:
        return 0
    try:
        return _call(_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def _number(name: str) -> int | None:
    return _CALLS[name][_MACHINES.index(os.uname().machine)]


def _limit_writes(folders: list[str]) -> None:
    version = landlock_version()
    to_files = 1 << 1 | (1 << 14 if version >= 3 else 0)
    changes = to_files | 0b111111111 << 4 | (1 << 13 if version >= 2 else 0)
    keeps_signals_in = 0b11 if version >= 6 else 0
    rules = _call(_CREATE_RULESET, struct.pack("QQQ", changes, 0, keeps_signals_in), 24, 0)
    for path, allowed in (*((each, changes) for each in folders), (os.devnull, to_files)):
        descriptor = os.open(path, os.O_PATH)
        _call(_ADD_RULE, rules, 1, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    _call(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _limit_calls(rules: dict[str, list[Instruction]]) -> None:
    architecture = _ARCHITECTURES[_MACHINES.index(os.uname().machine)]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), *_answer(_KILL)]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 1 << 30), *_answer(_KILL)]
    for name, rule in rules.items():
        if (number := _number(name)) is not None:
            program += [(_IF_EQUAL, 0, len(rule), number), *rule]
    program += _answer(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    _call(_number("seccomp"), 1, 1, struct.pack("HP", len(program), ctypes.addressof(code)))


def _answer(action: int) -> list[Instruction]:
    return [(_RETURN, 0, 0, action)]


def _if_argument(position: int, test: int, value: int, action: int) -> list[Instruction]:
    return [(_LOAD, 0, 0, 16 + 8 * position), (test, 0, 1, value), *_answer(action)]


class Fence:
    """`met` is told what was tried, and does not return."""

    def __init__(self, folders: list[str], met: Callable[[str], None]) -> None:
        self._folders = tuple(os.path.join(realpath(each), "") for each in folders)
        self._met = met
        self._sockets: list[Any] = []
        self._is_forking = False

    def build(self) -> None:
        """Must come before any thread starts."""
        # A process that the kernel ends must leave no core dump.
        for option, value in ((_DUMPABLE, 0), (_NO_NEW_PRIVILEGES, 1)):
            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
        # Locks between threads are files there. Python's own writes to it still meet the fence.
        _limit_writes([*self._folders, *filter(os.path.isdir, ["/dev/shm"])])
        # Looking up "localhost" tries local and datagram sockets, and does without them.
        sockets = [
            *_if_argument(3, _IF_EQUAL, _FROM_PYTHON, _ALLOW),
            *_if_argument(0, _IF_EQUAL, socket.AF_UNIX, _REFUSE),
            *_if_argument(1, _IF_ANY_BIT, socket.SOCK_DGRAM, _REFUSE),
            *_answer(_KILL),
        ]
        fatal = dict.fromkeys(("execve", "execveat", "ptrace"), _answer(_KILL))
        _limit_calls({"socket": sockets, "io_uring_setup": _answer(_MISSING), **fatal})
        self._mark_sockets()
        handlers: dict[str, Callable[..., None]] = {
            **dict.fromkeys(_PROCESS_EVENTS.split(), self._on_process),
            **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), self._on_send),
            **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), self._on_lookup),
            "socket.bind": lambda server, _: self._sockets.append(server),
            "os.kill": lambda process, _: None if process == os.getpid() else self._on_process(),
            "open": self._on_open,
            "sqlite3.connect": self._on_database,
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)
            elif event in _CHANGED_PATHS and not (event == "os.mkdir" and os.path.isdir(arguments[0])):
                for path, folder in _CHANGED_PATHS[event]:
                    self._check_write(arguments[path], folder and arguments[folder])

        sys.addaudithook(audit)

    def fork(self) -> int:
        """The child can start no process, and signal none but itself."""
        self._is_forking = True
        child = os.fork()
        self._is_forking = False
        if not child:
            own = [*_if_argument(0, _IF_EQUAL, os.getpid(), _ALLOW), *_answer(_KILL)]
            rules = {
                "clone": [*_if_argument(0, _IF_ANY_BIT, _CLONE_THREAD, _ALLOW), *_answer(_KILL)],
                "clone3": _answer(_MISSING),
                **dict.fromkeys(("kill", "tgkill", "rt_sigqueueinfo"), own),
                **dict.fromkeys(("fork", "vfork", "tkill", "pidfd_send_signal"), _answer(_KILL)),
            }
            _limit_calls(rules)
        return child

    def end(self, child: int) -> int:
        """Returns its status."""
        _call(_number("kill"), child, 9)
        return os.waitpid(child, 0)[1]

    def _mark_sockets(self) -> None:
        plain, number = socket.socket.__init__, _number("socket")

        def create(new: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: Any = None) -> None:
            if fileno is None:
                family = socket.AF_INET if family == -1 else family
                type, proto = socket.SOCK_STREAM if type == -1 else type, max(proto, 0)
                fileno = _call(number, family, type | socket.SOCK_CLOEXEC, proto, _FROM_PYTHON)
            plain(new, family, type, proto, fileno)

        socket.socket.__init__ = create  # type: ignore[method-assign,assignment]

    def _on_process(self, *_: object) -> None:
        if not self._is_forking:
            self._met("a process")

    def _on_lookup(self, host: Any, *_: object) -> None:
        if not is_loopback(host.decode() if isinstance(host, bytes) else host):
            self._met("the network")

    def _on_send(self, client: Any, address: Any) -> None:
        """Another process's port may be a proxy, a model or a database."""
        if address is None:
            return
        own = [
            each.getsockname() for each in self._sockets if each.fileno() >= 0 and each.type == client.type
        ]
        if isinstance(address, tuple):
            is_own = is_loopback(address[0]) and address[1] in [
                each[1] for each in own if type(each) is tuple
            ]
        else:
            is_own = address in own
        if not is_own:
            self._met("the network")

    def _on_open(self, path: Any, _mode: object, flags: int) -> None:
        if flags & _WRITES and not isinstance(path, int):
            self._check_write(path, None)

    def _on_database(self, path: Any) -> None:
        name = os.fsdecode(path)
        if name and not any(each in name for each in (":memory:", "mode=memory", "mode=ro", "immutable=1")):
            self._check_write(name.removeprefix("file:").partition("?")[0], None)

    def _check_write(self, path: Any, folder: int | None) -> None:
        name = f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path)
        real = realpath(os.path.join(f"/proc/self/fd/{folder}", name) if folder and folder > 0 else name)
        if real != os.devnull and not f"{real}/".startswith(self._folders):
            self._met("a file")
