"""The probe: logs which functions each eval enters, which ways out it takes, and which files it reads.

It is compiled into the project's modules as they load, so no file changes. A process and those that it
starts append to one log, whose order tells which eval an event belongs to. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import builtins
import marshal
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader

# Bound here, as a test may patch the modules that they come from.
from io import FileIO
from json import dumps, loads
from os import fsdecode, getcwd, getpid
from os.path import abspath, basename, dirname, join, normpath, realpath
from time import monotonic
from types import CodeType
from zlib import crc32

TYPE_CHECKING = False  # Each process that a test starts would pay for importing `typing`.
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")

FOLDER = dirname(dirname(abspath(__file__)))
"""Holds the plan and the logs, and is on `PYTHONPATH`."""
LOG_VARIABLE = "EVALGAP_PROBE_LOG"
NAME = "__evalgap__"
_SHEDS_PROBE = re.compile(
    r"python\S*(\s+-\w+)*\s+-[a-zA-Z]*[IES]|\benv\s+-i|\b(docker|podman|ssh|sudo|[tn]ox)\s"
)
_COMPILES_BYTECODE = re.compile(rb"\b(numba|torch\.jit)\b")
_WRITES = os.O_WRONLY | os.O_RDWR


def checksum(source: bytes) -> int:
    return crc32(source.replace(b"\r\n", b"\n"))


def read(path: str) -> bytes:
    with FileIO(path) as file:
        return file.readall()


class Probe:
    """A place is `path:line:column`. The plan gives the labels that each watched statement may pick."""

    marks_blocks = False

    def __init__(self) -> None:
        self.plan = loads(read(f"{FOLDER}/plan.json"))
        self.files: dict[str, dict[str, Any]] = self.plan["files"]
        self.root = os.path.join(self.plan["root"], "")
        self.log_path = os.environ.get(LOG_VARIABLE) or f"{FOLDER}/command.log"
        self.owner = 0
        """This process's id, once it runs tests of its own."""
        self.logged: set[object] = set()
        self._paths: dict[str, str | None] = {}
        self._probed: dict[int, CodeType] = {}
        self._with_units = {each["checksum"] for each in self.files.values() if each["has_units"]}
        self._libraries: dict[str, CodeType] = {}
        self._adapters: dict[str, Callable[[dict[str, Any]], None]] = {}
        """What to do to a library's module once it has loaded."""
        self._copies = {(basename(path), each["checksum"]): path for path, each in self.files.items()}
        self._handlers: dict[str, Callable[..., None]] = {
            "exec": self._on_exec,
            "compile": self._on_compile,
            "open": self._on_open,
            "os.rename": lambda _, target, *__: self._on_open(target, None, _WRITES),
            "sqlite3.connect": self._on_database,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "os.system": self._on_command,
            "socket.connect": self._on_connect,
        }

    def install(self) -> None:
        setattr(builtins, NAME, self)
        plain_code, handlers = SourceFileLoader.get_code, self._handlers

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if name in self._adapters and (code := plain_code(loader, name)):
                self._libraries[name] = code
                return compile(f"{NAME}.loads_library(globals())", loader.path, "exec")
            is_plain = type(loader).source_to_code is SourceFileLoader.source_to_code
            return (is_plain and self._code_of(loader.path)) or plain_code(loader, name)

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                try:
                    handlers[event](*arguments)
                except Exception:
                    # A test may have patched anything, and must not fail for it.
                    self.log_once("unseen", True)
            elif event == "cpython.run_file":
                self._on_script(*arguments)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
        audit.__cantrace__ = True  # type: ignore[attr-defined]
        sys.addaudithook(audit)
        plugins = os.environ.get("PYTEST_PLUGINS", "").split(",")
        os.environ["PYTEST_PLUGINS"] = ",".join(
            filter(None, dict.fromkeys([*plugins, type(self).__module__]))
        )

    def observe(self) -> None:
        self.install()
        self.launch = [sys.executable, *sys.orig_argv[1:]], os.getcwd(), dict(os.environ)
        is_command = basename(sys.orig_argv[-1]) == self.plan["last_word"]
        self.log("started", self.launch if is_command else None)
        self._adapters = {"subprocess": self._follow_processes, "socket": self._follow_servers}
        for name in self._adapters.keys() & sys.modules.keys():
            self._adapters[name](vars(sys.modules[name]))
        self._adapters.update(dict.fromkeys(self.plan["handoff_signs"], self._follow_handoffs))

    def log(self, *event: object) -> None:
        # A process that outlives the run finds the folder gone.
        with suppress(OSError), FileIO(self.log_path, "a") as file:
            file.write(f"{dumps([getpid(), *event])}\n".encode())

    def log_once(self, *event: object) -> None:
        if event not in self.logged:
            self.logged.add(event)
            self.log(*event)

    def _is_importing(self) -> bool:
        frame: Any = sys._getframe(2)
        while frame and not (frame.f_code.co_name == "<module>" and id(frame.f_code) in self._probed):
            frame = frame.f_back
        return bool(frame) and frame.f_globals.get("__name__") != "__main__"

    # What the compiled code calls.

    def enters(self, place: str) -> None:
        if place not in self.logged:
            self.logged.add(place)
            self.log("entered", place, self._is_importing())

    def passes(self, place: str, label: str | None = None) -> None:
        # A server cannot tell when the next eval begins, so it reports each time.
        (self.log_once if self.owner == getpid() else self.log)("left", place, label)

    def gives(self, place: str, value: T) -> T:
        self.passes(place, self.label_of(place, value))
        return value

    def raises(self, place: str, error: T) -> T:
        self.passes(place)
        return error

    def loads_library(self, module: dict[str, Any]) -> None:
        exec(self._libraries[module["__name__"]], module)
        self._adapters[module["__name__"]](module)

    def label_of(self, place: str, value: object) -> str | None:
        """Only a label that the plan names, so that no result is ever logged."""
        labels = self.plan["sites"][place]
        picked = [each for each in dict.fromkeys(_labels_in(value) if labels else ()) if each in labels]
        return "\n".join(picked) or None

    # Compiling.

    def path_of(self, filename: str) -> str | None:
        """The project's file that this is, or is an installed copy of."""
        if filename not in self._paths:
            real = realpath(filename)
            path: str | None = real[len(self.root) :].replace(os.sep, "/")
            if not (real.startswith(self.root) and path in self.files):
                path = self._original_of(real)
            self._paths[filename] = path
        return self._paths[filename]

    def _original_of(self, real: str) -> str | None:
        tail = "/" + real.replace(os.sep, "/").rpartition("site-packages/")[2]
        namesakes = [path for path in self.plan["by_name"].get(basename(real), ()) if os.path.isfile(real)]
        installed = [path for path in namesakes if f"/{path}".endswith(tail)]
        if installed or (namesakes and basename(real) != "__init__.py" and "site-packages" not in real):
            copy = self._copies.get((basename(real), checksum(read(real))))
            if not copy and any(self.files[path]["has_units"] for path in installed):
                self.log_once("stale", installed[0], real)
            return installed[0] if copy and len(installed) == 1 else copy
        return None

    def _code_of(self, filename: str) -> CodeType | None:
        if (path := self.path_of(filename)) is None or self.files[path]["is_test"]:
            return None
        source = read(filename)
        if checksum(source) != self.files[path]["checksum"] or _COMPILES_BYTECODE.search(source):
            return None
        kind = f"{sys.implementation.cache_tag}-{sys.flags.optimize}-{self.marks_blocks}"
        kept = f"{FOLDER}/probed-code/{crc32(os.fsencode(filename))}-{checksum(source)}-{kind}"
        try:
            code: CodeType = marshal.loads(read(kept))
        except (OSError, EOFError, ValueError):
            from .instrument import compiled

            try:
                code = compiled(source, filename, path, self.plan["sites"], self.marks_blocks)
            except SyntaxError:
                return None
            with suppress(OSError), FileIO(kept, "x") as file:
                file.write(marshal.dumps(code))
        self._probed[id(code)] = code
        return code

    # Audit events.

    def _on_exec(self, code: Any) -> None:
        if getattr(code, "co_name", "") == "<module>" and (path := self.path_of(code.co_filename)):
            self.log_once("loaded", path, id(code) in self._probed)

    def _on_compile(self, source: Any, filename: Any) -> None:
        if filename == "<string>" and type(source) is bytes and checksum(source) in self._with_units:
            self.log_once("unseen", True)

    def _on_script(self, filename: str) -> None:
        """Python compiles a script without a loader, so this runs it in Python's place."""
        if code := self._code_of(filename):
            main = vars(sys.modules["__main__"])
            main.update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
            exec(code, main)
            raise SystemExit

    def _on_open(self, file: Any, _mode: object = None, flags: int = 0) -> None:
        if (path := self._below_root(file)) and not path.endswith((".py", ".pyc")):
            self.log_once("wrote" if flags & _WRITES else "read", path, self._is_importing())

    def _on_database(self, file: Any) -> None:
        self._on_open(file)
        self.log_once("database", self._below_root(file))

    def _on_listing(self, folder: Any) -> None:
        frame: Any = sys._getframe(2)
        while frame and basename(frame.f_code.co_filename).strip("_<>").startswith(_WALKERS):
            frame = frame.f_back
        if frame and self.path_of(frame.f_code.co_filename) and (path := self._below_root(folder or ".")):
            self.log_once("listed", path, self._is_importing())

    def _below_root(self, file: Any) -> str | None:
        with suppress(TypeError, ValueError, OSError):
            if (full := normpath(join(getcwd(), fsdecode(file))) + os.sep).startswith(self.root):
                return full[len(self.root) : -1].replace(os.sep, "/") or "."
        return None

    def _on_command(self, command: Any) -> None:
        words = command if isinstance(command, list | tuple) else [command]
        if _SHEDS_PROBE.search(" ".join(map(str, words))):
            self.log_once("unseen", True)

    def _on_connect(self, _socket: object, address: Any) -> None:
        if isinstance(address, tuple) and is_loopback(address[0]):
            self.log_once("connected", address[1])

    # Libraries.

    def _follow_handoffs(self, module: dict[str, Any]) -> None:
        """A declared handoff runs none of the project's code, so a method of its framework has to tell."""
        from functools import reduce, wraps
        from inspect import iscoroutinefunction, signature

        (owner, name), *ways = (each.split(".") for each in self.plan["handoff_signs"][module["__name__"]])
        if not (plain := getattr(module.get(owner), name, None)) or owner not in module:
            return

        def watched(*given: Any, **named: Any) -> Any:
            with suppress(TypeError, KeyError, AttributeError):
                arguments = signature(plain).bind(*given, **named).arguments
                if (pair := [reduce(getattr, rest, arguments[first]) for first, *rest in ways]) in self.plan[
                    "handoffs"
                ]:
                    self.log("handoffs", *pair)
            return plain(*given, **named)

        async def awaited(*given: Any, **named: Any) -> Any:
            return await watched(*given, **named)

        setattr(module[owner], name, wraps(plain)(awaited if iscoroutinefunction(plain) else watched))

    def _follow_servers(self, module: dict[str, Any]) -> None:
        def listen(server: Any, *backlog: int) -> None:
            plain(server, *backlog)
            if isinstance(address := server.getsockname(), tuple):
                self.log("listened", address[1])

        plain, module["socket"].listen = module["socket"].listen, listen

    def _follow_processes(self, module: dict[str, Any]) -> None:
        """A process that is given an environment of its own is probed too."""
        plain = module["Popen"]._execute_child

        def execute(process: Any, command: Any, *rest: Any) -> None:
            self._on_command(command)
            given = os.environ if rest[5] is None else rest[5]
            environment = {os.fsdecode(name): value for name, value in given.items()}
            paths = os.fsdecode(environment.get("PYTHONPATH", "")).split(os.pathsep)
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([FOLDER, *paths])))
            # The probe adds itself again where it loads. Elsewhere pytest would not find it.
            plugins = os.fsdecode(environment.pop("PYTEST_PLUGINS", "")).split(",")
            if others := ",".join(each for each in plugins if each != __name__):
                environment["PYTEST_PLUGINS"] = others
            plain(process, command, *rest[:5], environment | {LOG_VARIABLE: self.log_path}, *rest[6:])

        module["Popen"]._execute_child = execute


_WALKERS = ("glob", "pathlib", "local.py", "abc.py", "os.py", "frozen os", "shutil", "init__.py")
"""The standard library's files that list a folder for their caller."""


def is_loopback(host: object) -> bool:
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1?|0\.0\.0\.0|", str(host or "")))


def _labels_in(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for each in value:
            yield from _labels_in(each)
    elif type(value) in (str, bool, int, type(None)):
        yield str(value)
    else:
        for name in ("_value_", "goto", "route", "node", "actions", "tripwire_triggered"):
            with suppress(AttributeError):
                # Not `getattr`, which a mock answers without end.
                field = object.__getattribute__(value, name)
                yield from _labels_in(bool(field) if name == "tripwire_triggered" else field)


# The pytest plugin.


def hook(**options: bool) -> Callable[[T], T]:
    """What `pytest.hookimpl` does."""

    def mark(function: Any) -> Any:
        function.pytest_impl = options
        return function

    return mark


def eval_of(probe: Probe, item: Any) -> tuple[str, str]:
    """Its file and its name, without parameters."""
    path = probe._below_root(realpath(item.path)) or ""
    if not hasattr(item, "originalname"):
        return path, basename(path)
    classes = [each.name for each in item.listchain()[:-1] if getattr(each, "cls", None)]
    return path, ".".join([*classes, item.originalname])


class Session:
    """Writes into the log where each test, and each fixture that tests share, begins and ends."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._results: set[str] = set()

    def _mark(self, *event: object) -> None:
        self._probe.logged.clear()
        self._probe.log(*event)

    def pytest_itemcollected(self, item: Any) -> None:
        self._probe.log("collected", *eval_of(self._probe, item))

    @hook(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        current = set(map(tuple, self._probe.plan["current"]))
        if skipped := [each for each in items if eval_of(self._probe, each) in current]:
            items[:] = [each for each in items if eval_of(self._probe, each) not in current]
            config.hook.pytest_deselected(items=skipped)
            self._probe.log("current", sorted({eval_of(self._probe, each) for each in skipped}))

    @hook(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        if is_shared := fixturedef.scope != "function":
            self._mark("began")
        yield
        if is_shared:
            self._mark("fixture", fixturedef.argname, fixturedef.baseid)

    @hook(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self._results, self._fixtures, start = set(), set(getattr(item, "fixturenames", ())), monotonic()
        self._mark("began")
        yield
        result = next((each for each in ("failed", "skipped", "passed") if each in self._results), "failed")
        code = getattr(_unwrapped(getattr(item, "function", None)), "__code__", None)
        function = code and (self._probe.path_of(code.co_filename), code.co_firstlineno)
        facts = item.nodeid, result, monotonic() - start, sorted(self._fixtures), function
        self._mark("test", *eval_of(self._probe, item), *facts)

    @hook(tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> None:
        """By now it has those that it asked for as it ran."""
        self._fixtures.update(getattr(getattr(item, "_request", None), "fixturenames", ()))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self._results.add(report.outcome if report.outcome in ("passed", "skipped") else "failed")

    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == 5 and self._probe.plan["current"]:
            session.exitstatus = 0  # No test ran, as none had to.
        files = {
            name: getattr(each, "__dict__", {}).get("__file__") for name, each in list(sys.modules.items())
        }
        libraries = [
            name for name, file in files.items() if type(file) is str and not self._probe.path_of(file)
        ]
        self._mark("finished", libraries)


def _unwrapped(function: Any) -> Any:
    from inspect import unwrap

    return function and unwrap(function)


def pytest_configure(config: Any) -> None:
    probe = getattr(builtins, NAME, None)
    # A pytest that a test starts is part of that test.
    if probe and "PYTEST_CURRENT_TEST" not in os.environ:
        is_worker, earlier = hasattr(config, "workerinput"), probe.log_path
        probe.owner = getpid()
        probe.log_path = os.environ[LOG_VARIABLE] = f"{FOLDER}/{getpid()}-{monotonic()}.log"
        leader, launch = (earlier, None) if is_worker else (probe.log_path, probe.launch)
        probe.log("session", leader, launch, not any("[" in each for each in config.args))
        config.pluginmanager.register(Session(probe))
