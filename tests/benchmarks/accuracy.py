"""Scores a scanner on real packages whose outcomes were labelled by running their tests.

The pinned source distributions are downloaded on first use. scoring.py defines the figures.
For Skout Scan: --command "SKOUT_VENV/bin/python tests/benchmarks/skout_report.py {}"
"""

import argparse
import json
import shlex
import subprocess
import sys
import sysconfig
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path

from corpus import checkout
from scoring import FIGURES, fraction, score, shortfalls

HERE = Path(__file__).resolve().parent
LABELS = HERE.parents[1] / "fixtures/accuracy"
GROUPS = {"tuning": LABELS} | {
    name: LABELS / name for name in ("held_out", "applications", "more_applications", "unseen_applications")
}
EVALGAP = str(Path(sysconfig.get_path("scripts"), "evalgap"))


def scan(command, root):
    words = [word.replace("{}", str(root)) for word in shlex.split(command)]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def print_row(name, cells):
    print(f"{name:44}" + "".join(f"{cell:>17}" for cell in cells), flush=True)


def print_counts(name, counts):
    fractions = [fraction(counts, figure) for figure in FIGURES]
    cells = [f"{right}/{total} {right / total:4.0%}" if total else "-" for right, total in fractions]
    print_row(name, [*cells, counts["unscored"]])


def trees(labels):
    """What a set is scored on: its own suite, and for a whole suite also the copy without assertions."""
    return [
        checkout(labels, variant) for variant in (["thinned"] if labels["thinned"] else ["", "unchecked"])
    ]


def run(command, label_files, show_errors, jobs):
    print_row("", [*FIGURES, "unscored"])
    pooled = Counter()
    sets = [json.loads(file.read_bytes()) for file in label_files]
    # Every tree is unpacked here, before the scans start, because sets share a download.
    roots = [trees(labels) for labels in sets]
    with ThreadPoolExecutor(jobs) as pool:
        reports = pool.map(partial(scan, command), chain.from_iterable(roots))
        for file, labels, own_roots in zip(label_files, sets, roots, strict=True):
            counts, errors = score(labels, *islice(reports, len(own_roots)))
            pooled += counts
            print_counts(file.stem, counts)
            if show_errors:
                print("".join(f"    {error}\n" for error in errors), end="")
    print_counts("all", pooled)
    return pooled


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sets = parser.add_mutually_exclusive_group()
    sets.add_argument("labels", nargs="*", type=Path, default=[], help="label files; the tuning sets if none")
    for group in [name for name in GROUPS if name != "tuning"]:
        flag = f"--{group.replace('_', '-')}"
        sets.add_argument(flag, action="store_const", dest="group", const=group, help=f"the sets in {group}/")
    sets.add_argument("--check", action="store_true", help="fail if a pooled figure is below floors.json")
    parser.add_argument("--command", default=f"{shlex.quote(EVALGAP)} scan {{}} --format json --no-save")
    parser.add_argument("--errors", action="store_true", help="list each wrong verdict, with its reason")
    parser.add_argument("--jobs", type=int, default=1, help="how many scans to run at a time")
    options = parser.parse_args()

    floors = {options.group or "tuning": {}}
    if options.check:
        floors = json.loads((HERE / "floors.json").read_bytes())
    failures = []
    for group, least in floors.items():
        label_files = options.labels or sorted(GROUPS[group].glob("*.json"))
        pooled = run(options.command, label_files, options.errors, options.jobs)
        failures += [f"{group}: {shortfall}" for shortfall in shortfalls(pooled, least)]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
