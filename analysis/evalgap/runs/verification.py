"""`evalgap verify`: observes the user's command, proves what it reached, and stores the evidence."""

from __future__ import annotations

import os
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.evals.observation import COMMAND, Observation, Result
from evalgap.index.codebase import Codebase
from evalgap.model import Analysis, EvalgapError
from evalgap.review.folder import refuse_links
from evalgap.runs.logs import Launch, Logs
from evalgap.runs.observing import Observer
from evalgap.runs.probe.fence import landlock_version
from evalgap.runs.processes import set_up_probe, started
from evalgap.runs.proving import Prover
from evalgap.runs.reruns import Stopped, reruns_of
from evalgap.runs.sites import watched_in
from evalgap.runs.store import Record, StoredRuns, untried

_STANDARD_ERROR = 2


@dataclass(slots=True)
class Summary:
    results: Counter[Result] = field(default_factory=Counter)
    """Of the evals that ran."""
    kept: int = 0
    """Evals that did not run, as their evidence holds."""
    reruns: int = 0
    observations: list[Observation] = field(default_factory=list)
    """All that are stored."""
    warnings: list[str] = field(default_factory=list)


class Verification:
    def __init__(
        self,
        analysis: Analysis,
        catalog: Catalog,
        codebase: Codebase,
        stored: StoredRuns,
        launch: Launch,
        say: Callable[[str], None],
    ) -> None:
        self._analysis, self._catalog, self._codebase, self._stored = analysis, catalog, codebase, stored
        self._launch, self._say = launch, say
        self._root = codebase.contents.source.root
        self._records = {each.observation.key: each for each in stored.current}
        self._digest = digest(os.path.basename(launch.words[0]), *launch.words[1:])
        self._summary = Summary()

    def run(self, *, prove: bool, reuse: bool) -> Summary:
        """Stores nothing until all is done."""
        refuse_links(self._root)
        summary, records, can_prove = self._summary, self._records, prove and landlock_version() > 0
        passed = [key for key, each in records.items() if reuse and each.observation.result is Result.PASSED]
        same = [key for key in passed if key[2] == self._digest]
        if same and not (can_prove and untried(records, same)):
            summary.kept = 1
        else:
            with tempfile.TemporaryDirectory(prefix="evalgap-", ignore_cleanup_errors=True) as name:
                folder, tests = Path(name).resolve(), [key[:2] for key in passed if not key[2]]
                set_up_probe(folder, self._codebase, self._catalog, tests, self._launch.words[-1])
                observer = self._observe(folder)
                if can_prove:
                    self._prove(folder, observer)
            self._stored.save(records.values(), self._codebase, self._catalog)
        if prove and not can_prove:
            summary.warnings.append("Nothing was proved: the fence around reruns needs Linux with Landlock.")
        summary.observations = [each.observation for each in records.values()]
        return summary

    def _observe(self, folder: Path) -> Observer:
        self._say(f"Observing {shlex.join(self._launch.words)}")
        began = time.time()
        with started(folder, self._launch, stdout=_STANDARD_ERROR) as command:
            code = command.wait()
        observer = Observer(logs := Logs(folder), self._codebase, watched_in(self._catalog), began)
        ended = f"The command ended with code {code}"
        if not logs.is_probed:
            raise EvalgapError(f"{ended}, and started no Python 3.10 or newer here that reads PYTHONPATH.")
        new = self._tests(observer, ended) if logs.sessions else [self._command(observer, ended, code)]
        self._records |= {each.observation.key: each for each in new}
        for key, record in [*self._records.items()]:
            if not all(map(observer.edited.isdisjoint, record.rests_on)):
                del self._records[key]
        # Code was read before the run. Data is read now, before it can change further.
        for part in frozenset().union(*{group for each in new for group in each.rests_on}):
            self._stored.digests.of(part, self._codebase)
        self._summary.warnings += _warnings(observer)
        return observer

    def _tests(self, observer: Observer, ended: str) -> list[Record]:
        tests, self._summary.kept = list(observer.tests()), len(observer.logs.current)
        if not (tests or self._summary.kept):
            raise EvalgapError(f"{ended}, and ran no test in {self._root}. Its output is above.")
        self._summary.results.update(each.observation.result for each in tests)
        return [*tests, *observer.outside_tests()]

    def _command(self, observer: Observer, ended: str, code: int) -> Record:
        if not observer.loaded:
            raise EvalgapError(f"{ended}, and loaded no Python file of {self._root}. Its output is above.")
        words, result = self._launch.words, Result.FAILED if code else Result.PASSED
        nearest = min(observer.loaded, key=lambda each: (not self._codebase.file(each).is_test, each))
        path = next(iter(self._named_files()), nearest)
        module = words[words.index("-m") + 1] if "-m" in words[:-1] else ""
        name = os.path.basename(self._script()) or (module if module.isidentifier() else Path(words[0]).name)
        # Given arguments, a script may do only a part of what it is read to do.
        format = "script" if self._script() and os.path.basename(words[-1]) == name else COMMAND
        record = observer.command(path, name, format, self._digest, result)
        if code and not record.observation.calls:
            raise EvalgapError(f"{ended} before it reached any agent code. Its output is above.")
        self._summary.results[result] += 1
        return record

    def _named_files(self) -> list[str]:
        given = (
            Path(os.path.realpath(os.path.join(self._launch.folder, each))) for each in self._launch.words
        )
        paths = (each.relative_to(self._root).as_posix() for each in given if each.is_relative_to(self._root))
        return [each for each in paths if each in self._codebase.contents]

    def _script(self) -> str:
        return next((each for each in self._named_files()[:1] if each in self._codebase), "")

    def _prove(self, folder: Path, observer: Observer) -> None:
        logs, warnings = observer.logs, self._summary.warnings
        launches = [each for each in logs.sessions if each[1]] or [
            (each, set()) for each in logs.commands[-1:]
        ]
        if not launches:
            warnings.append("Nothing was proved: give the Python command, and not a script that starts it.")
        for launch, names in launches:
            own = {
                key for key in self._records if key[2] == self._digest or (not key[2] and key[:2] in names)
            }
            if not (waiting := untried(self._records, own)):
                continue
            paths = sorted({key[0] for keys in waiting.values() for key in keys})
            job = {"paths": paths, "script": self._script(), "libraries": list(logs.libraries)}
            try:
                with reruns_of(folder, launch, job | {"is_pytest": bool(names)}, observer.seconds) as reruns:
                    prover = Prover(reruns, observer, self._records, self._analysis)
                    for number, (exit, keys) in enumerate(waiting.items(), 1):
                        self._say(f"Proving {number}/{len(waiting)}: {exit.function.symbol}")
                        prover.prove(exit, keys)
                    self._summary.reruns += reruns.count
            except Stopped as error:
                warnings.append(f"The command stopped behind the fence, so proofs are missing. {error}")


def _warnings(observer: Observer) -> Iterator[str]:
    for path in sorted(observer.unprobed):
        copy = observer.logs.stale.get(path)
        cause = f"{copy} ran in place of {path}, and differs" if copy else f"The probe could not enter {path}"
        yield f"{cause}, so this run cannot show what is never reached."
    for path, _ in sorted(observer.edited):
        yield f"{path} changed during the run, so the evals that read it show nothing."
