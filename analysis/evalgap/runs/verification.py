"""`evalgap verify`: observes the user's command, proves what it reached, and stores the evidence."""

from __future__ import annotations

import os
import shlex
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.evals.observation import COMMAND, Exit, Observation, Proof, Result
from evalgap.index.codebase import Codebase
from evalgap.model import Analysis, EvalgapError
from evalgap.review.folder import refuse_links
from evalgap.runs.logs import Launch, Logs, Name
from evalgap.runs.observing import Observer
from evalgap.runs.parts import WHOLE
from evalgap.runs.probe.fence import landlock_version
from evalgap.runs.processes import set_up_probe, started
from evalgap.runs.proving import Candidate, Prover, Reruns, Stopped, reruns_of
from evalgap.runs.sites import watched_in
from evalgap.runs.store import Key, Record, StoredRuns, save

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
    seconds: dict[str, float] = field(default_factory=dict)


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
        self._watched = watched_in(catalog)
        self._records = {each.observation.key: each for each in stored.current}
        self._digest = digest(os.path.basename(launch.words[0]), *launch.words[1:])
        self._summary = Summary()

    def run(self, *, prove: bool, reuse: bool) -> Summary:
        """Stores nothing until all is done."""
        refuse_links(self._root)
        summary, can_prove = self._summary, prove and landlock_version() > 0
        passed = [each for each in self._observations() if reuse and each.result is Result.PASSED]
        if any(each.command == self._digest and not (can_prove and self._open(each)) for each in passed):
            summary.kept = 1
        else:
            with tempfile.TemporaryDirectory(prefix="evalgap-", ignore_cleanup_errors=True) as name:
                folder = Path(name).resolve()
                current = [(each.path, each.name) for each in passed if not each.command]
                set_up_probe(folder, self._codebase, self._watched, current, self._launch.words[-1])
                logs, observer = self._observe(folder)
                if can_prove:
                    self._prove(folder, logs, observer)
            save(self._root, [*self._records.values()], self._codebase, self._catalog, self._stored.digests)
        if prove and not can_prove:
            summary.warnings.append("Nothing was proved: the fence around reruns needs Linux with Landlock.")
        summary.observations = self._observations()
        return summary

    def _observations(self) -> list[Observation]:
        return [each.observation for each in self._records.values()]

    def _open(self, seen: Observation) -> list[Exit]:
        """What it reached, and has not been tried on, and no eval is proved to check."""
        untried = [exit for exit, proof in seen.exits.items() if proof is Proof.REACHED]
        others = self._observations() if untried else ()
        return [exit for exit in untried if all(each.exits.get(exit) is not Proof.NOTICED for each in others)]

    # Observing.

    def _observe(self, folder: Path) -> tuple[Logs, Observer]:
        self._say(f"Observing {shlex.join(self._launch.words)}")
        began = time.time()
        with started(folder, self._launch, stdout=_STANDARD_ERROR) as command:
            code = command.wait()
        self._summary.seconds["observing"] = time.time() - began
        logs = Logs(folder)
        observer = Observer(logs, self._codebase, self._watched)
        records = list(self._records_of(logs, observer, code))
        self._refuse_edits(records, began)
        self._records |= {each.observation.key: each for each in records}
        self._summary.kept = len(logs.current)
        for path in sorted(observer.unprobed):
            how = (
                f"An installed copy, {logs.stale[path]}, ran in place of"
                if path in logs.stale
                else "The probe could not enter"
            )
            self._summary.warnings.append(f"{how} {path}, so this run cannot show what is never reached.")
        return logs, observer

    def _records_of(self, logs: Logs, observer: Observer, code: int) -> Iterator[Record]:
        ended = f"The command ended with code {code}"
        if not logs.is_probed:
            raise EvalgapError(f"{ended}, and started no Python 3.10 or newer here that reads PYTHONPATH.")
        if logs.sessions:
            tests = list(observer.tests())
            if not (tests or logs.current):
                raise EvalgapError(f"{ended}, and ran no test in {self._root}. Its output is above.")
            self._summary.results.update(each.observation.result for each in tests)
            yield from tests
            if (early := observer.command("", "Loading the tests", COMMAND, "pytest", Result.SKIPPED))[
                0
            ].calls:
                yield early._replace(observation=_at_first_unit(early.observation))
            return
        if not observer.loaded:
            raise EvalgapError(f"{ended}, and loaded no Python file of {self._root}. Its output is above.")
        result = Result.FAILED if code else Result.PASSED
        self._summary.results[result] += 1
        script = self._script()
        is_bare = script and self._launch.words[-1].endswith(os.path.basename(script))
        name = os.path.basename(script or self._launch.words[0])
        record = observer.command(
            script or min(observer.loaded), name, "script" if is_bare else COMMAND, self._digest, result
        )
        if code and not record.observation.calls:
            raise EvalgapError(f"{ended} before it reached any agent code. Its output is above.")
        yield record

    def _script(self) -> str:
        """The project's Python file that the command names."""
        paths = (
            os.path.relpath(Path(self._launch.folder, each), self._root)
            for each in self._launch.words
            if each.endswith(".py")
        )
        return next((path for each in paths if (path := Path(each).as_posix()) in self._codebase), "")

    def _refuse_edits(self, records: list[Record], began: float) -> None:
        """Code was read before the run, and data only now. An edit since then must outdate the evidence."""
        groups = {group for each in records for group in each.rests_on}
        data = {
            part
            for group in groups
            for part in group
            if part.name == WHOLE and part.path not in self._codebase
        }
        edited = {
            part
            for part in data
            if (path := self._root / part.path).is_file() and path.stat().st_mtime > began
        }
        for part in data:
            self._stored.digests.of(part, self._codebase)
        records[:] = [each for each in records if all(map(edited.isdisjoint, each.rests_on))]
        self._summary.warnings += (
            f"{path} changed during the run, so the evals that read it show nothing."
            for path, _ in sorted(edited)
        )

    # Proving.

    def _prove(self, folder: Path, logs: Logs, observer: Observer) -> None:
        began = time.time()
        for launch in logs.sessions or filter(None, [logs.command]):
            ran = {(*name, "") for name in (*logs.cases, *logs.current)}
            keys = [key for key in self._records if key in ran or key[2] == self._digest]
            noticed = {
                exit
                for each in self._observations()
                for exit, proof in each.exits.items()
                if proof is Proof.NOTICED
            }
            waiting: dict[Exit, list[Key]] = defaultdict(list)
            for key in keys:
                for exit, proof in self._records[key].observation.exits.items():
                    if proof is Proof.REACHED and exit not in noticed:
                        waiting[exit].append(key)
            if not waiting:
                break
            job = {
                "is_pytest": bool(logs.sessions),
                "script": self._script(),
                "paths": sorted({key[0] for keys in waiting.values() for key in keys}),
                "libraries": list(logs.libraries),
            }
            self._say(f"Proving 0/{len(waiting)}")
            try:
                with reruns_of(folder, launch, job, self._summary.seconds["observing"]) as reruns:
                    self._prove_all(waiting, reruns, logs, observer)
            except Stopped:
                said = (folder / "reruns.txt").read_text(errors="replace").strip().rpartition("\n")[2]
                self._summary.warnings.append(
                    f"The command stopped behind the fence, so proofs are missing. {said}".strip()
                )
        if not (logs.sessions or logs.command):
            self._summary.warnings.append(
                "Nothing was proved: give the Python command itself, and not a script that starts it."
            )
        self._summary.seconds["proving"] = time.time() - began

    def _prove_all(
        self, waiting: dict[Exit, list[Key]], reruns: Reruns, logs: Logs, observer: Observer
    ) -> None:
        entered: dict[Name, set[str]] = defaultdict(set)
        prover = Prover(reruns, observer, lambda name, places: entered[name].update(places))
        cases = {key: self._cases(key, reruns, logs, observer) for keys in waiting.values() for key in keys}
        sites = {(each.definition.key, each.number): each for each in observer.sites.values()}
        for number, (exit, keys) in enumerate(sorted(waiting.items(), key=lambda pair: pair[0][:2]), 1):
            assessments = map(self._analysis.assessments.__getitem__, sites[exit[:2]].behavior_ids)
            likely = {
                (it.eval.span.path, it.eval.name)
                for each in assessments
                for it in each.evidence
                if it.verifies
            }
            # Those that are read to check it come first, as one failure is enough.
            for key in sorted(
                keys, key=lambda key: (key[:2] not in likely, sum(each.seconds for each in cases[key]))
            ):
                if not cases[key] and len(logs.sessions) > 1:
                    continue
                proof = prover.proof(exit, key[:2], cases[key]) if cases[key] else Proof.FENCED
                seen, rests_on = self._records[key]
                alone = frozenset(observer.functions(entered.pop(key[:2], ()))).difference(*rests_on)
                seen = replace(seen, exits={**seen.exits, exit: proof})
                self._records[key] = Record(seen, (*rests_on, alone) if alone else rests_on)
                if proof is Proof.NOTICED:
                    break
            self._say(f"Proving {number}/{len(waiting)}")
        self._summary.reruns += reruns.count

    def _cases(self, key: Key, reruns: Reruns, logs: Logs, observer: Observer) -> list[Candidate]:
        if not logs.sessions:
            return [Candidate("", self._summary.seconds["observing"], None)]
        first = {each.id: each for each in logs.cases.get(key[:2], ())}
        return [
            Candidate(id, first[id].seconds, frozenset(observer.exits(first[id].events.left)))
            if id in first
            else Candidate(id, 1, None)
            for id in reruns.cases[key[:2]]
        ]


def _at_first_unit(seen: Observation) -> Observation:
    """It is no eval, so it neither fails nor is rerun."""
    return replace(seen, path=min(seen.calls).path, exits=dict.fromkeys(seen.exits, Proof.UNCLEAR))
