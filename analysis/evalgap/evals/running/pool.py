"""Shares a large cold scan's test files among fresh Python processes.

They are started directly, and not by `multiprocessing`, which would import the caller's main module again
and put the current folder, which may be the scanned one, on their path.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from queue import SimpleQueue
from threading import Thread
from typing import Final

from evalgap.evals.running.run_file import FileResult, Job, run_file
from evalgap.index.source import Dependency
from evalgap.interpreter.execution.modules import Modules
from evalgap.interpreter.machine import Focus
from evalgap.runtime import keep_all, keep_survivors, stop_keeping, with_room_to_work

MAX_WORKERS: Final = 5
TEXT_PER_WORKER: Final = 400_000
"""Characters of tests that make it worth starting one more process."""
SWITCH_SECONDS: Final = 0.0005

Answer = tuple[FileResult, dict[str, frozenset[Dependency]]]


def run_all(
    modules: Modules,
    fresh_modules: Callable[[], Modules],
    focus: Focus,
    jobs: Sequence[Job],
    poll: Callable[[], None],
) -> Generator[FileResult]:
    """Runs files for the first time, here and in as many processes as they keep busy."""
    sizes = {job: len(modules.codebase.file(job.path).text) for job in jobs}
    count = min(_cores() - 1, MAX_WORKERS, len(jobs) - 1, sum(sizes.values()) // TEXT_PER_WORKER)
    waiting = deque(sorted(jobs, key=sizes.__getitem__, reverse=True))
    answers: SimpleQueue[Answer | Job] = SimpleQueue()
    with ExitStack() as stack:
        if count > 0:
            # What is in memory by now stays, so the collection after each file need not walk it.
            keep_all()
            stack.callback(stop_keeping)
            # A worker stands idle until its feeder gets a turn.
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SWITCH_SECONDS)
        for _ in range(count):
            worker, setup = _start_worker(), pickle.dumps((fresh_modules, replace(focus)))
            stack.enter_context(worker)
            feeder = Thread(target=_feed, args=(worker, setup, waiting, answers))
            feeder.start()
            stack.callback(feeder.join)
            stack.callback(worker.kill)
        stack.callback(waiting.clear)
        for _ in jobs:
            answer = (answers.empty() and _next_of(waiting)) or answers.get()
            if isinstance(answer, Job):
                yield _run_and_release(modules, focus, answer, poll, is_large=count > 0)
            else:
                modules.dependencies = answer[1] | modules.dependencies
                poll()
                yield answer[0]


def _cores() -> int:
    """Those that this process may use, which in a container are often few of the machine's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _next_of(waiting: deque[Job]) -> Job | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _run_and_release(
    modules: Modules, focus: Focus, job: Job, poll: Callable[[], None], is_large: bool
) -> FileResult:
    result = run_file(modules, focus, job, {}, poll)
    if is_large and not any(each.holds(job.path) for each in focus.preludes.values()):
        # Test files are most of a repository, and their trees most of the memory.
        modules.release(job.path)
        keep_survivors()
    return result


def _start_worker() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-c", f"import {__name__} as pool; pool.work()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _feed(
    worker: subprocess.Popen[bytes], setup: bytes, waiting: deque[Job], answers: SimpleQueue[Answer | Job]
) -> None:
    """Keeps a worker busy. If it dies, its job goes back to the main process."""
    assert worker.stdin and worker.stdout
    job = None
    try:
        with worker.stdin as requests:
            requests.write(setup)
            while job := _next_of(waiting):
                pickle.dump(job, requests)
                requests.flush()
                answers.put(pickle.load(worker.stdout))
    except (OSError, EOFError, pickle.UnpicklingError):
        if job:
            answers.put(job)


def work() -> None:
    with suppress(EOFError):
        with_room_to_work(_answer_requests)


def _answer_requests() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    fresh_modules, focus = pickle.load(requests)
    modules, sent = fresh_modules(), set[str]()
    while True:
        result = _run_and_release(modules, focus, pickle.load(requests), lambda: None, is_large=True)
        pickle.dump(
            (result, {path: modules.dependencies[path] for path in modules.dependencies.keys() - sent}),
            replies,
        )
        replies.flush()
        sent.update(modules.dependencies)
