"""Reruns evals behind the fence, each in a fork, plainly or with one outcome altered. PYTEST_DONT_REWRITE

An altered run must keep to the path of the plain one through the application, and ends where it would not.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import gc
import marshal
import os
import platform
import random
import re
import select
import signal
import sys
import tempfile
import threading
import unittest
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from io import FileIO
from json import dumps, loads
from os import _exit
from time import monotonic
from types import FrameType
from typing import Any, NoReturn

from . import alter
from .fence import Fence
from .watch import FOLDER, Probe, eval_of, hook, read

MAX_STEPS = 1_000_000
NEXT = "next "
"""Before an alteration of what follows a route."""
MAX_SAMPLES = 20
"""How many values of one outcome are looked at for ways to alter them."""
_CHECKERS = re.compile(
    r"(?<![a-z])((py|unit)?test(s|ing)?|mock|(deep|agent|open)?evals?|evaluation|snapshot|syrupy)\b"
)
"""In the name of a library's module that checks for an eval."""


class Rerun(Probe):
    marks_blocks = True

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__()
        self.job = job
        self.order: dict[str, Any] = {}
        """What this fork is to do. Empty in the process that forks."""
        self._fence = Fence([job["folder"], f"{FOLDER}/probed-code"], self._on_fence)
        self._orders, self._answers = FileIO(job["orders"]), FileIO(job["answers"], "w")
        self._steps: dict[str, list[object]] = defaultdict(list)
        self._expected: dict[str, list[object]] = {}
        self._choices: dict[tuple[str, str | None], list[dict[str, None]]] = {}
        """For each outcome that was reached, the broad and the narrow ways to alter it."""
        self._samples: dict[object, int] = defaultdict(int)
        self._routes: list[tuple[str, str | None]] = []
        """Those picked since the last other outcome."""
        self._refusals: deque[tuple[tuple[str, str | None], object]] = deque(maxlen=MAX_SAMPLES)
        self._awaited: set[str] = set()
        """The outcomes that ended in an exception which the eval required."""
        self._is_altered = self._is_partial = False
        self._ending = threading.RLock()

    def start(self) -> None:
        platform.platform()  # Libraries ask for it, and the first time it starts `uname`.
        sys.dont_write_bytecode = True
        for name in [
            name for name in os.environ if name.upper().endswith("_PROXY") or name.startswith("XDG_")
        ]:
            del os.environ[name]
        folder = tempfile.tempdir = self.job["folder"]
        os.environ.update(HOME=folder, TMPDIR=folder)
        self.install()
        self._fence.build()
        if not self.job["is_pytest"]:
            self.serve([])
            sys.excepthook = lambda _, error, __: self.fail(error)
            for name in ("addError", "addFailure", "addSubTest"):
                setattr(unittest.TestResult, name, lambda *given: given[-1] and self.fail(given[-1][1]))
            atexit.register(lambda: self._tell(**self._report()))

    def log(self, *event: object) -> None:
        pass

    def serve(self, cases: list[tuple[str, str, str]]) -> None:
        """Returns in a new fork for each order."""
        gc.freeze()
        self._answers.write(f"{dumps(cases)}\n".encode())
        while line := self._orders.readline():
            order, (reader, writer) = loads(line), os.pipe()
            if not (child := self._fence.fork()):
                self.order, self._answers = order, FileIO(writer, "w")
                self._steps.clear()
                self._samples.clear()
                self._choices.clear()
                self._routes.clear()
                self._expected = marshal.loads(read(order["steps"])) if order["alteration"] else {}
                random.seed(0)
                return
            os.close(writer)
            answer = self._wait(child, reader, monotonic() + order["seconds"])
            self._answers.write(f"{dumps(answer)}\n".encode())
        _exit(0)

    def _wait(self, child: int, reader: int, deadline: float) -> dict[str, Any]:
        said = b""
        with FileIO(reader) as pipe:
            while ready := select.select([pipe], [], [], max(deadline - monotonic(), 0))[0]:
                said += (more := pipe.read(1 << 16))
                if not more:
                    break
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1] if ready else self._fence.end(child))
        if not ready or code == -signal.SIGSYS:
            return {"end": "fenced" if ready else "timed_out"}
        # A script's exit code is its verdict.
        ends = {"end": "passed" if code == 0 else "failed" if code > 0 else "crashed"}
        return {**ends, **loads(said.splitlines()[-1])} if said.endswith(b"\n") else {"end": "crashed"}

    # Ending a fork.

    def _report(self) -> dict[str, object]:
        if not self.order["alteration"]:
            with FileIO(self.order["steps"], "w") as file:
                file.write(marshal.dumps(dict(self._steps)))
        choices = [(_target(*key), *key, list(map(list, each))) for key, each in self._choices.items()]
        facts = {"is_altered": self._is_altered, "is_partial": self._is_partial}
        return {**facts, "choices": choices, "entered": list(self._steps), "awaited": list(self._awaited)}

    def _tell(self, **answer: object) -> None:
        self._answers.write(f"{dumps(answer)}\n".encode())

    def end(self, how: str, is_quoted: bool = False) -> NoReturn:
        self._ending.acquire()  # Several threads may get here at once.
        report = self._report() if how == "passed" else {"is_altered": self._is_altered}
        self._tell(end=how, is_quoted=is_quoted, **report)
        _exit(0)

    def fail(self, error: BaseException | None, otherwise: str = "crashed") -> NoReturn:
        if error and self._is_failed_check(error):
            self.end("failed", any(type(each) is str and alter.NOISE in each for each in error.args))
        self.end("fenced" if isinstance(error, PermissionError) and not self._is_altered else otherwise)

    def _on_fence(self, what: str) -> None:
        if self.order:
            self.end("fenced")
        raise PermissionError(f"A rerun by evalgap may not reach {what}.")

    def _is_failed_check(self, error: BaseException) -> bool:
        """Whether an eval's assertion failed, and not one of the code under test."""
        if type(error).__name__ == "Failed":
            return "Timeout" not in str(error)
        if not isinstance(error, AssertionError):
            return any(map(self._is_failed_check, getattr(error, "exceptions", ())))
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        return trace is not None and self._role_of(trace.tb_frame) in ("eval", "checker")

    def _role_of(self, frame: FrameType) -> str:
        filename = frame.f_code.co_filename
        if path := self.path_of(filename):
            return "eval" if self.files[path]["is_test"] or path == self.job["script"] else "application"
        name = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "__eq__" or _CHECKERS.search(name):
            return "checker"
        return "python" if name.partition(".")[0] in sys.stdlib_module_names else "library"

    # What the compiled code calls.

    def enters(self, place: str) -> None:
        self.steps(place, 0)

    def steps(self, function: str, step: object) -> None:
        taken = self._steps[function]
        if self._is_altered and self._expected.get(function, [])[len(taken) : len(taken) + 1] != [step]:
            # Code that tidies up after a failed assertion takes another path too.
            self.fail(sys.exc_info()[1], "diverted")
        if len(taken) < MAX_STEPS:
            taken.append(step)

    def passes(self, place: str, label: str | None = None) -> None:
        self._reach(place, label)

    def _reach(self, place: str, label: str | None) -> bool:
        """Whether it is the outcome to alter."""
        if label is not None:
            self.steps(place, label)
        self._samples[place, label] += 1
        self._choices.setdefault((place, label), [{}, {}])
        return _target(place, label) == self.order.get("target")

    def gives(self, place: str, value: Any) -> Any:
        key, kind = (place, self.label_of(place, value)), self.plan["kinds"][place]
        is_target, caller = self._reach(*key), sys._getframe(1).f_back
        receiver = self._role_of(caller) if caller else "python"
        owners, name = [(key, "")], self.order["alteration"] if is_target else ""
        if kind == "route" and receiver != "eval":
            # Another route could lead anywhere. This one is checked if the step that it leads to is.
            self._routes.append(key)
            return value
        if kind == "refusal" and alter.fields_of(value):
            self._refusals.append((key, value))
        routes, self._routes = self._routes, []
        owners += ((each, NEXT) for each in routes)
        if not name or name.startswith(NEXT):
            is_next = any(_target(*each) == self.order.get("target") for each in routes)
            name = self.order["alteration"].removeprefix(NEXT) if is_next else ""
        is_sampled = not self.order.get("alteration") and (routes or self._samples[key] <= MAX_SAMPLES)
        broad, narrow = (
            alter.alterations(value, kind, receiver == "library") if name or is_sampled else ([], [])
        )
        for owner, prefix in owners if is_sampled else ():
            for known, names in zip(self._choices[owner], (broad, narrow), strict=True):
                known.update(
                    dict.fromkeys(prefix + each for each in names if not (prefix and each == "keys"))
                )
        if name not in (*broad, *narrow):
            self._is_partial |= is_target and not broad
            return value
        self._is_altered = True
        # What returns nothing is there for its effects.
        self._is_partial |= value is None or not is_target
        return alter.altered(value, kind, name, self._look)

    def raises(self, place: str, error: Any) -> Any:
        is_target, self._routes = self._reach(place, None), []
        self._choices[place, None][0]["text"] = None
        error = error() if isinstance(error, type) else error
        if isinstance(raised := sys.exc_info()[1] if error is None else error, BaseException):
            self._refusals.append(((place, None), raised))
            if is_target:
                alter.reword(raised)
                self._is_altered = self._is_partial = True
        return error

    def _look(self, decides: bool) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and (frame.f_globals is vars(alter) or self._role_of(frame) in ("checker", "python")):
            frame = frame.f_back
        if not frame or self._role_of(frame) != "eval":
            self.fail(sys.exc_info()[1], "diverted")
        if decides and frame.f_lineno not in _lines_of_checks(frame.f_code.co_filename):
            self.end("diverted")

    def watch_expectations(self, context: Any) -> None:
        """An eval that waits for an exception would fail without it. It is not made to go without."""
        plain = context.__exit__

        def leave(this: Any, kind: Any, error: Any, trace: Any) -> Any:
            held = set(map(id, _held_by(error) if error else ()))
            self._awaited.update(_target(*key) for key, each in self._refusals if id(each) in held)
            return plain(this, kind, error, trace)

        context.__exit__ = leave


def _held_by(error: BaseException) -> list[object]:
    """The exceptions that led to it, and what each was made from, such as a guardrail's answer."""
    chain = [error]
    for each in chain:
        more = (each.__cause__, each.__context__, *getattr(each, "exceptions", ()))
        chain += [other for other in more if other is not None and id(other) not in map(id, chain)]
    fields = [value for each in chain for value in vars(each).values()]
    return [*chain, *fields, *(value for each in fields for value in alter.fields_of(each).values())]


def _target(place: str, label: str | None) -> str:
    return f"{place} {label or ''}"


@cache
def _lines_of_checks(filename: str) -> frozenset[int]:
    def is_check(node: Any) -> bool:
        called = getattr(node, "func", None)
        return isinstance(node, ast.Assert) or getattr(called, "attr", "").startswith("assert")

    checks: Iterator[Any] = filter(is_check, ast.walk(ast.parse(read(filename))))
    return frozenset(line for each in checks for line in range(each.lineno, each.end_lineno + 1))


def start(job: str) -> None:
    rerun = Rerun(loads(read(job)))
    rerun.watch_expectations(unittest.case._AssertRaisesContext)
    rerun.start()


# The pytest plugin.


def _rerun() -> Rerun:
    rerun: Rerun = builtins.__evalgap__  # type: ignore[attr-defined]
    return rerun


@hook(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Iterator[None]:
    """One process, which measures nothing and writes no report."""
    early_config.known_args_namespace.cov_source = []
    folder = _rerun().job["folder"]
    os.environ["PYTEST_DEBUG_TEMPROOT"] = folder
    yield


@hook(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    vars(config.option).update(numprocesses=0, dist="no", tx=[], cov_source=[], basetemp=None, forked=False)
    vars(config.option).update(
        log_file=os.devnull, xmlpath=None, htmlpath=None, report_log=None, usepdb=False
    )
    vars(config.option).update(cacheclear=False, lf=False, stepwise=False, continue_on_collection_errors=True)
    yield


def pytest_ignore_collect(collection_path: Any) -> bool | None:
    path = _rerun().path_of(str(collection_path)) if collection_path.suffix == ".py" else None
    is_spare = path and path not in _rerun().job["paths"] and collection_path.name != "__init__.py"
    return True if is_spare else None


@hook(tryfirst=True)
def pytest_runtestloop(session: Any) -> None:
    rerun, pytest = _rerun(), sys.modules["pytest"]
    if not rerun.job["is_pytest"]:
        return
    rerun.watch_expectations(type(pytest.raises(Exception)))
    for name in rerun.job["libraries"]:
        # Once here, and not in each fork.
        with suppress(BaseException):
            if name not in sys.modules and not name.endswith("__main__"):
                __import__(name)
    items = {each.nodeid: each for each in session.items}
    rerun.serve([(name, *eval_of(rerun, each)) for name, each in items.items()])
    sys.modules["_pytest.runner"].runtestprotocol(items[rerun.order["case"]], log=False, nextitem=None)
    rerun.end("passed")


@hook(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Iterator[None]:
    """The first failure ends the run, before pytest spends time on describing it."""
    if _rerun().job["is_pytest"]:
        for each in filter(None, (call.excinfo, *(getattr(item, "_excinfo", None) or ()))):
            _rerun().fail(each.value)
    yield
