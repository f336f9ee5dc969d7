"""Measures `evalgap verify` on a labelled application: its verdicts, and its cost against the plain suite.

    python tests/benchmarks/verify.py fixtures/accuracy/applications/configs/bashos.json --python PYTHON

The virtualenv needs what `label.py` asks for, and pytest-cov. Everything runs on a copy, in the labeller's
sandbox, which needs Linux and root. Times are CPU seconds of all processes, the least of `--repeat` runs.
"""

import argparse
import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from corpus import checkout
from labeller.sandbox import ENVIRONMENT
from scoring import _is_covered, _owners, _says_unit_is_unreached

EVALGAP = [sys.executable, "-m", "evalgap_server"]
NEVER_RUN = re.compile(r"169\.254\.|metadata\.google|\bpkill\b|\bkillall\b")


class Copy:
    """No network but loopback, its own processes, a scratch home, and nothing else to write to."""

    def __init__(self, source, work, python, config):
        self.work, self.root = work, shutil.copytree(source, work / "copy", symlinks=True)
        for name in ("home", "tmp"):
            (work / name).mkdir()
        paths = [each for each in (self.root / "src", self.root) if each.is_dir()]
        self.environment = {
            **ENVIRONMENT,
            "PATH": f"{python.parent}:/usr/bin:/bin",
            "HOME": work / "home",
            "TMPDIR": work / "tmp",
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "PYTHONPYCACHEPREFIX": work / "pyc",
            "EVALGAP_NO_CACHE": "1",
            **config.get("env", {}),
        }
        tests = (each for each in self.root.rglob("test_*.py") if NEVER_RUN.search(each.read_text()))
        self.pytest = [python, "-m", "pytest", "-q", "-o", "addopts=", "--tb=no", "--timeout=60"]
        self.pytest += ["--continue-on-collection-errors", *config.get("pytest_args", [])]
        self.pytest += [f"--ignore={each}" for each in tests]

    def run(self, *command):
        """Its output, its CPU time and its wall time."""
        settings = [f"{name}={value}" for name, value in self.environment.items() if value is not None]
        steps = [
            ["ip", "link", "set", "lo", "up"],
            ["mount", "--bind", self.work, self.work],
            ["mount", "-o", "remount,bind,ro", "/"],
            ["cd", self.root],
            ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "env", "-i", *settings, *command],
            ["exit"],
        ]
        script = " && ".join(shlex.join(map(str, each)) for each in steps)
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.time()
        done = subprocess.run([*unshare, "bash", "-c", script], capture_output=True, text=True)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if "a bug in evalgap" in done.stderr:
            print(done.stderr[-3000:], file=sys.stderr)
        return done.stdout or done.stderr, cpu, time.time() - began

    def verify(self, *options):
        return self.run(*EVALGAP, "verify", "--root", ".", *options, "--", *self.pytest)

    def report(self):
        return json.loads(self.run(*EVALGAP, "scan", "--root", ".", "--no-save", "--json")[0])

    def forget(self):
        shutil.rmtree(self.root / ".evalgap", ignore_errors=True)


def score(labels, report):
    """A decided site agrees if it is covered just where its label is "verified"."""
    counts, behaviors = Counter(), {each["id"]: each for each in report["behaviors"]}
    claimed = {id for each in report["findings"] for id in each["behavior_ids"]}
    mains = [behaviors[each["behavior_ids"][0]] for each in report["findings"]]
    for site in (each for each in labels["sites"] if each["label"] != "unknown"):
        owners, is_covered = _owners(site, report), _is_covered(site, report)
        is_gap = any(each["id"] in claimed for each in owners)
        is_gap = is_gap or any(_says_unit_is_unreached(each, site) for each in mains)
        verdict = "agrees" if is_covered == (site["label"] == "verified") else "disagrees"
        counts[verdict := verdict if is_covered or is_gap else "undecided"] += 1
        if verdict != "agrees":
            reasons = " ".join(f"[{each['status']}] {each['reason']}" for each in owners) or "[no behaviour]"
            counts[f"  {verdict}: {site['path']}:{site['line']} is {site['label']}: {reasons}"] = 0
    return counts


def after_an_edit(copy, report):
    """Adds a statement to the proved unit with the fewest lines. Returns how many evals reach it, and ran."""
    stored = json.loads((copy.root / ".evalgap/runs/evidence.json").read_bytes())["runs"][0]
    reaching = Counter(tuple(key) for each in stored["evals"] for key in each["calls"])
    units = [each for each in report["behaviors"] if (each["path"], each.get("symbol")) in reaching]
    unit = min(
        (each for each in units if each["type"].endswith("invocation") and each["end_line"] > each["line"]),
        key=lambda each: (each["type"] != "tool_invocation", each["id"]),
    )
    lines = (path := copy.root / unit["path"]).read_text().split("\n")
    lines[unit["end_line"] - 1] += "; pass"
    path.write_text("\n".join(lines))
    unfinished = sum(each["result"] != "passed" and not each["command"] for each in stored["evals"])
    ran = re.search(r"Observed ([\d,]+)", copy.verify()[0])[1]
    count = reaching[unit["path"], unit["symbol"]]
    return f"{count} evals reach {unit['symbol']}, {unfinished} had not passed, and {ran} ran again"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("--python", type=Path, required=True, help="that of the package's virtualenv")
    parser.add_argument("--thinned", action="store_true", help="with two in three tests blanked")
    parser.add_argument("--repeat", type=int, default=0, help="also time each way of running, so many times")
    parser.add_argument(
        "--gremlins", action="store_true", help="also time pytest-gremlins on the returns in units' files"
    )
    parser.add_argument("--output", type=Path, help="a file for what `verify --disagreements` prints")
    options = parser.parse_args()

    config, variant = json.loads(options.config.read_bytes()), "thinned" if options.thinned else ""
    name = ".".join(filter(None, [options.config.stem, variant]))
    labels = json.loads((options.config.resolve().parents[1] / f"{name}.json").read_bytes())
    with tempfile.TemporaryDirectory() as work:
        copy = Copy(checkout(config, variant), Path(work), options.python.absolute(), config)
        read, times = score(labels, copy.report()), defaultdict(list)
        if options.repeat:
            copy.run(*copy.pytest)  # Compiles the libraries.
        coverage = ["COVERAGE_CORE=ctrace", *copy.pytest, "--cov=.", "--cov-context=test", "--cov-report="]
        ways = {
            "plain": partial(copy.run, *copy.pytest),
            "coverage.py": partial(copy.run, *coverage),
            "scan": partial(copy.run, *EVALGAP, "scan", "--root", ".", "--no-save"),
            "observe": partial(copy.verify, "--observe-only"),
            "prove": partial(copy.verify, "--disagreements"),
        }
        for way in [*ways] * options.repeat or ["prove"]:
            copy.forget()
            said, cpu, _ = ways[way]()
            times[way].append(cpu)
            print(f"{name}, {way}:", said.strip().split("\n")[0 if way in ("observe", "prove") else -1])
        if options.output:
            options.output.write_text(said)
        print(said.partition("\n\n")[0])
        report = copy.report()
        for title, counts in (("Read", read), ("Verified", score(labels, report))):
            print(title, {each: counts[each] for each in ("agrees", "disagrees", "undecided")})
        print(*(each for each in counts if each.startswith(" ")), sep="\n")
        print("CPU seconds:", {way: round(min(each), 2) for way, each in times.items()}, flush=True)
        if options.gremlins:
            files = ",".join(sorted({each["path"] for each in labels["units"]}))
            gremlins = ["--gremlins", "--gremlin-operators=return", f"--gremlin-targets={files}"]
            said, cpu, _ = copy.run(*copy.pytest, *gremlins)
            print(said[-900:], f"pytest-gremlins: {cpu:.1f} CPU seconds", sep="\n")
        if options.repeat:
            print(after_an_edit(copy, report))


if __name__ == "__main__":
    main()
