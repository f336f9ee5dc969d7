"""Measures `evalgap affected` on the labelled packages.

Each verified `return` or `raise` is edited in turn. The selection has to hold the test that the labels say
notices it. The edit is made to the baseline, so that one analysis of a package serves for all its sites.
"""

import argparse
import ast
import json
import sys
from statistics import median

from accuracy import GROUPS
from corpus import checkout

from evalgap.changes.affected import Selector
from evalgap.files import Disk
from evalgap.runtime import with_room_to_work
from evalgap.workspace import Workspace


def edited(file, line):
    """With something else in place of the statement on this line."""
    exits = (each for each in ast.walk(file.parsed.tree) if isinstance(each, ast.Return | ast.Raise))
    span = file.span(next(each for each in exits if each.lineno == line))
    lines = list(file.lines)
    lines[line - 1 : span.end_line] = [f"{lines[line - 1][: span.column]}raise Edited"]
    return "\n".join(lines)


def measure(labels):
    """The missed sites, and for each site the share of the package's test functions that is selected."""
    workspace = Workspace(Disk(checkout(labels)))
    selector, misses, shares = Selector(workspace), [], []
    for site in (each for each in labels["sites"] if each["label"] == "verified"):
        path = site["path"]
        found = selector.select({path: edited(workspace.codebase.file(path), site["line"])})
        ids = {each.node_id for each in found.tests}
        if not any({test.partition("[")[0], test.partition("::")[0]} & ids for test in site["tests"]):
            misses.append(f"{path}:{site['line']} {site['unit']}: {site['tests'][0]}")
        shares.append(sum(each.cases for each in found.tests) / (found.test_total + found.unrelated_total))
    return misses, shares


def print_row(name, misses, shares):
    print(f"{name:34}{len(shares):5} sites {len(misses):3} missed {median(shares):7.1%} selected", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("packages", nargs="*", help="names of label files (default: all)")
    wanted = parser.parse_args().packages
    files = [file for folder in GROUPS.values() for file in sorted(folder.glob("*.json"))]
    all_misses, all_shares, medians = [], [], []
    for file in files:
        if not file.stem.endswith(".thinned") and (not wanted or file.stem in wanted):
            misses, shares = with_room_to_work(lambda file=file: measure(json.loads(file.read_bytes())))
            print_row(file.stem, misses, shares)
            print("".join(f"    {miss}\n" for miss in misses), end="")
            all_misses, all_shares, medians = (
                all_misses + misses,
                all_shares + shares,
                [*medians, median(shares)],
            )
    print_row("all", all_misses, all_shares)
    print(f"The median of the packages' medians is {median(medians):.1%}.")
    return bool(all_misses)


if __name__ == "__main__":
    sys.exit(main())
