"""Labels each `return` and `raise` of a package's units by running and mutating its own test suite.

Install the package and what its tests need, with pytest-asyncio and pytest-timeout, in a virtualenv.
Read what --list finds against the source, and correct it in the config, a JSON object:

    package, version, sha256   the pinned source distribution
    frameworks, needs          for the reader: what it uses, and what else its virtualenv must hold
    extra                      {"path-glob::name-glob": kind} for units that the patterns miss
    ignore, exclude            ["path-glob::name-glob"] that are no units; [path globs] that are no source
    unobserved                 ["path-glob::name-glob"] that tests which are left out reach under another name
    env, pytest_args           for the suite
    max_sleep                  caps asyncio.sleep, in seconds

The labels go into the folder above the config's. The suite runs in a sandbox, which needs Linux and root.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from corpus import checkout
from labeller.sandbox import Sandbox
from labeller.units import find_units

SITE_KEYS = ("path", "unit", "unit_line", "unit_end", "line", "stmt", "label", "reason", "tests")
SPAWNS_PYTHON = re.compile(
    r"(stdio_client|StdioServerParameters|StdioTransport|MCPServerStdio|run_server_in_process)\("
    r"|multiprocessing\.Process\("
    r"|(subprocess\.(Popen|run|check_output|check_call)|create_subprocess_exec)\(\s*\[?\s*"
    r"(sys\.executable|[\"'](python|uv))"
)


def pytest_arguments(sandbox, config):
    plain = ["-q", "-p", "no:cacheprovider", "-p", "no:randomly", "-o", "addopts=", "--tb=no", "--timeout=20"]
    arguments = ["--rootdir", sandbox.root, "--continue-on-collection-errors", *config.get("pytest_args", [])]
    return ["-m", "pytest", *plain, *arguments]


def run_mutants(sandbox, config, sites, budget):
    job, result = sandbox.work / "job.json", sandbox.work / "result.json"
    orders = {"sites": sites, "root": sandbox.root, "result": result, "log": sandbox.log}
    orders |= {"max_sleep": config.get("max_sleep"), "baseline_timeout": budget * 0.7}
    job.write_text(json.dumps(orders | {"deadline": time.time() + budget}, default=str))
    arguments = [*pytest_arguments(sandbox, config), "-p", "labeller.plugin"]
    sandbox.run_python(arguments, budget + 60, LABEL_JOB=job)
    print(sandbox.log.read_text(errors="replace")[-4000:], file=sys.stderr)
    if not result.exists():
        sys.exit("The suite gave no result.")
    summary = json.loads(result.read_bytes())
    if not summary["tests"]["passed"]:
        sys.exit("No test passed. Does the virtualenv hold everything that the tests import?")
    return summary


def unobserved_tests(source, units, result):
    """The text of the test files that did not run whole, or that run code in another process."""
    texts = [
        (source / path).read_text(errors="replace")
        for path in result["incomplete_files"]
        if (source / path).is_file()
    ]
    for file in {*source.rglob("test_*.py"), *source.rglob("*_test.py")}:
        path, text = file.relative_to(source).as_posix(), file.read_text(errors="replace")
        uncollected = path not in result["collected_files"] and "def test" in text
        if (uncollected or SPAWNS_PYTHON.search(text)) and all(unit["path"] != path for unit in units):
            texts.append(text)
    return "\n".join(texts)


def final_site(site, unobserved, config):
    named = rf"(?<![A-Za-z0-9])({'|'.join(map(re.escape, site['names']))})(?![A-Za-z0-9_])"
    listed = any(fnmatch(f"{site['path']}::{site['unit']}", glob) for glob in config.get("unobserved", []))
    if site["label"] == "never_run" and (listed or re.search(named, unobserved)):
        site = site | {"label": "unknown", "reason": "unit_named_in_incomplete_test_file"}
    return {key: site[key] for key in SITE_KEYS if site[key] is not None}


def crosscheck(sandbox, config, sites, dropped, budget):
    """Holds what the probes saw against a plain run under coverage.py."""
    data, report = sandbox.work / "coverage", f"--include={sandbox.root}/*"
    measure = ["-m", "coverage", "run", "--rcfile=/dev/null", f"--data-file={data}", report]
    arguments = [*pytest_arguments(sandbox, config), *(f"--deselect={test}" for test in dropped)]
    sandbox.run_python([*measure, *arguments], budget, COVERAGE_CORE="sysmon")
    code = (
        "import coverage, json, sys; data = coverage.CoverageData(sys.argv[1]); data.read();"
        "print(json.dumps({file: data.lines(file) for file in data.measured_files()}))"
    )
    lines = json.loads(subprocess.check_output([sandbox.python, "-c", code, data]))
    differing = [
        f"{site['path']}:{site['line']}"
        for site in sites
        if site["run"] != (site["line"] in lines.get(str(sandbox.root / site["path"]), []))
    ]
    print(f"coverage.py disagrees on {len(differing)} of {len(sites)} sites", *differing)


def write_labels(path, header, units, sites):
    """One record a line, so that a change of label is easy to review."""
    units, sites = (",\n".join(map(json.dumps, records)) for records in (units, sites))
    path.write_text(f'{json.dumps(header)[:-1]},\n"units": [\n{units}\n],\n"sites": [\n{sites}\n]}}\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", type=Path)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--list", action="store_true", help="only print the units")
    job.add_argument("--python", type=Path, help="the interpreter of the package's virtualenv")
    parser.add_argument("--thinned", action="store_true", help="blank two in three tests first")
    parser.add_argument("--budget", type=int, default=420, help="in seconds")
    parser.add_argument("--crosscheck", action="store_true", help="also run the suite under coverage.py")
    options = parser.parse_args()

    config = json.loads(options.config.read_bytes())
    source = checkout(config, "thinned" if options.thinned else "")
    units, sites = find_units(source, config)
    if options.list:
        for unit in units:
            print("{path}:{unit_line} {unit_kind} {unit}".format_map(unit))
        return
    with tempfile.TemporaryDirectory() as work:
        sandbox = Sandbox(source, Path(work), options.python.absolute(), config.get("env", {}))
        result = run_mutants(sandbox, config, sites, options.budget)
        sites = [site | verdict for site, verdict in zip(sites, result["verdicts"], strict=True)]
        if options.crosscheck:
            crosscheck(sandbox, config, sites, result["dropped"], options.budget)
    unobserved = unobserved_tests(source, units, result)
    sites = [final_site(site, unobserved, config) for site in sites]

    header = {key: config[key] for key in ("package", "version", "sha256", "frameworks")}
    header |= {
        "tests": result["tests"],
        "pytest_args": config.get("pytest_args", []),
        "thinned": options.thinned,
    }
    name = f"{options.config.stem}{'.thinned' if options.thinned else ''}.json"
    write_labels(options.config.resolve().parents[1] / name, header, units, sites)
    print(name, result["tests"], dict(Counter(site["label"] for site in sites)))


if __name__ == "__main__":
    main()
