"""Times evalgap as users meet it: whole commands, start-up included.

scan     a first scan, a later one and one after an edit, beside Skout Scan if --skout names its command
edit     from an edit to its diagnostics over LSP, for a tool file, a test file and a conftest.py
scaling  generated projects, at a large size and at ten times that

Without folders, `scan` and `edit` download pinned source distributions.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from accuracy import EVALGAP, LABELS
from corpus import checkout
from generated import DIRECTIONS, write_project

EDIT_BENCHMARK = Path(__file__).resolve().parents[1] / "lsp/benchmark.py"
SAMPLE_SECONDS = 0.03
LARGE_RELEASE = {
    "package": "openai-agents",
    "version": "0.30.0",
    "sha256": "9070b0b252d378b6eabb878919dce19c544f2b51df22b11e7986d9bbc9840dde",
}
SMALLER_RELEASES = ("pydantic-ai-todo", "mcp-atlassian")


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:7.2f} s {self.mebibytes:5.0f} MiB"

    def times(self, other):
        slower, larger = self.seconds / other.seconds, self.mebibytes / other.mebibytes
        return f"{slower:.1f}x the time, {larger:.1f}x the memory"


def resident_bytes(process):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
    return total


def measure(command):
    """The wall time, the peak of the summed resident memory of all its processes, and the output."""
    samples, ended = [], threading.Event()

    def sample():
        while not ended.wait(SAMPLE_SECONDS):
            samples.append(resident_bytes(process))

    start = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    output, _ = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    sampler.join()
    if process.returncode:
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return Cost(seconds, max(samples, default=0) / 2**20), output


def scan(root, runs, option="--no-cache"):
    """The median time and the greatest memory, and the report."""
    results = [
        measure([EVALGAP, "scan", root, "--format", "json", "--no-save", *option.split()])
        for _ in range(runs)
    ]
    seconds, mebibytes = zip(*(cost for cost, _ in results), strict=True)
    return Cost(statistics.median(seconds), max(mebibytes)), json.loads(results[0][1])


def edit_a_tool(root, report):
    """Puts a statement before the middle one of the outcomes that an eval covers, or else of all."""
    outcomes = [
        (behavior["status"] == "covered", root / behavior["path"], behavior["line"] - 1)
        for behavior in report["behaviors"]
        if behavior["path"].endswith(".py")
    ]
    lines = {path: path.read_bytes().splitlines(keepends=True) for _, path, _ in outcomes}
    returns = [each for each in outcomes if lines[each[1]][each[2]].lstrip().startswith(b"return ")]
    _, path, at = statistics.median_low([each for each in returns if each[0]] or returns)
    lines[path].insert(at, lines[path][at].partition(b"return")[0] + b"edited = True\n")
    path.write_bytes(b"".join(lines[path]))


def time_scan(folder, runs, skout):
    with tempfile.TemporaryDirectory() as scratch:
        # Skout Scan always writes its state, so both get a copy.
        root = shutil.copytree(folder, Path(scratch, "copy"), symlinks=True)
        lines = sum(file.read_bytes().count(b"\n") for file in root.rglob("*.py") if file.is_file())
        ours, report = scan(root, runs)
        print(f"{folder.name}: {lines:,} lines of Python, {len(report['behaviors']):,} behaviours")
        print(f"  first      {ours}", flush=True)
        os.environ["EVALGAP_CACHE_DIR"] = f"{scratch}/cache"
        measure([EVALGAP, "findings", "--root", root])
        print(f"  unchanged  {scan(root, runs, '')[0]}", flush=True)
        edit_a_tool(root, report)
        print(f"  edited     {scan(root, runs, '')[0]}", flush=True)
        if skout:
            theirs, _ = measure([skout, "scan", root, "--no-progress"])
            print(f"  Skout Scan {theirs}   {theirs.times(ours)}", flush=True)


def time_edits(folder):
    def files_below(conftest):
        return sum(1 for _ in conftest.parent.rglob("test_*.py"))

    widest = max(sorted(folder.rglob("conftest.py")), key=files_below, default=None)
    print(f"{folder.name}:", flush=True)
    also = ["--also", widest.relative_to(folder)] if widest else []
    subprocess.run([sys.executable, EDIT_BENCHMARK, folder, *also], check=True)


def time_scaling(direction, runs):
    make, size = DIRECTIONS[direction]
    costs = []
    for count in (size, 10 * size):
        with tempfile.TemporaryDirectory() as scratch:
            cost, report = scan(write_project(Path(scratch), make(count)), runs)
        # A scan that gave up would look fast.
        statuses = {behavior["status"] for behavior in report["behaviors"]}
        if "covered" not in statuses or "unavailable" in statuses or not report["findings"]:
            sys.exit(f"The project with {count:,} {direction} was not understood: {report['problems'][:3]}")
        costs.append(cost)
        growth = cost.times(costs[0]) if count > size else ""
        print(f"{count:>9,} {direction:5} {cost}   {growth}".rstrip(), flush=True)


def default_folders():
    smaller = [json.loads((LABELS / f"configs/{name}.json").read_bytes()) for name in SMALLER_RELEASES]
    return [checkout(release) for release in (*smaller, LARGE_RELEASE)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    scanning, editing, scaling = map(commands.add_parser, ("scan", "edit", "scaling"))
    for command in (scanning, editing):
        command.add_argument("folders", nargs="*", type=lambda name: Path(name).resolve())
    for command in (scanning, scaling):
        command.add_argument("--runs", type=int, default=3, help="of evalgap; the median time counts")
    scanning.add_argument("--skout", help="the `skout` command of Skout Scan 0.1.9, which is run once")
    scaling.add_argument("--only", choices=DIRECTIONS)
    options = parser.parse_args()

    if options.command == "scaling":
        for direction in [options.only] if options.only else DIRECTIONS:
            time_scaling(direction, options.runs)
        return
    for folder in options.folders or default_folders():
        if options.command == "scan":
            time_scan(folder, options.runs, options.skout)
        else:
            time_edits(folder)


if __name__ == "__main__":
    main()
