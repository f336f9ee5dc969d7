"""Starts the fenced process that reruns evals, and gives it orders."""

from __future__ import annotations

import json
import os
import select
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Final, NamedTuple

from evalgap.evals.observation import Exit
from evalgap.runs.logs import Launch, Name
from evalgap.runs.processes import JOB_VARIABLE, started

SPARE_SECONDS: Final = 10
SLOWDOWN: Final = 3
"""A rerun times out after so many times the first run's time, and the spare seconds."""

Answer = dict[str, Any]


class Candidate(NamedTuple):
    """A case that may reach an outcome."""

    id: str
    seconds: float
    exits: frozenset[Exit] | None
    """None if it was observed by an earlier `verify`, which keeps no cases."""


class Stopped(Exception):
    """The process that reruns evals has gone, or does not answer. Holds the last that it said."""


class Reruns:
    """A fenced process that has loaded the evals, and runs each in a fork of itself."""

    def __init__(self, orders: BinaryIO, answers: BinaryIO, folder: Path, seconds: float) -> None:
        self._orders, self._answers, self._folder = orders, answers, folder
        self._plain: dict[str, Answer] = {}
        self._is_steady: dict[str, bool] = {}
        self._numbers: dict[str, int] = {}
        self.count = 0
        self.cases: dict[Name, list[str]] = defaultdict(list)
        for id, path, name in self._answer(seconds):
            self.cases[path, name].append(id)

    def _answer(self, seconds: float) -> Any:
        if not (select.select([self._answers], [], [], seconds)[0] and (line := self._answers.readline())):
            raise Stopped
        return json.loads(line)

    def run(self, case: Candidate, target: str = "", alteration: str = "") -> Answer:
        steps = self._folder / f"{self._numbers.setdefault(case.id, len(self._numbers))}.steps"
        seconds = SPARE_SECONDS + SLOWDOWN * case.seconds
        order = {"case": case.id, "target": target, "alteration": alteration, "seconds": seconds}
        self.count += 1
        try:
            self._orders.write(f"{json.dumps(order | {'steps': str(steps)})}\n".encode())
        except BrokenPipeError:
            raise Stopped from None
        answer: Answer = self._answer(seconds + SPARE_SECONDS)
        return answer

    def plainly(self, case: Candidate) -> Answer:
        if case.id not in self._plain:
            self._plain[case.id] = self.run(case)
        return self._plain[case.id]

    def is_steady(self, case: Candidate) -> bool:
        """Whether it passes once more, now that it has failed."""
        if case.id not in self._is_steady:
            self._is_steady[case.id] = self.run(case)["end"] == "passed"
        return self._is_steady[case.id]


@contextmanager
def reruns_of(folder: Path, launch: Launch, job: Mapping[str, object], seconds: float) -> Iterator[Reruns]:
    scratch = folder / "fenced-in"
    scratch.mkdir(exist_ok=True)
    with ExitStack() as stack:
        (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
        ours = stack.enter_context(open(orders, "wb", buffering=0)), stack.enter_context(open(answers, "rb"))
        pipes = {"orders": their_orders, "answers": their_answers, "folder": str(scratch)}
        (folder / "job.json").write_text(json.dumps({**job, **pipes}))
        launch = launch._replace(environment={**launch.environment, JOB_VARIABLE: str(folder / "job.json")})
        output = stack.enter_context((folder / "reruns.txt").open("wb"))
        theirs = their_orders, their_answers
        stack.enter_context(started(folder, launch, stdout=output, stderr=subprocess.STDOUT, pass_fds=theirs))
        for each in theirs:
            os.close(each)
        stack.callback(ours[0].close)
        try:
            yield Reruns(*ours, scratch, SPARE_SECONDS + SLOWDOWN * seconds)
        except Stopped:
            said = (folder / "reruns.txt").read_text(errors="replace")
            raise Stopped(said.strip().rpartition("\n")[2]) from None
