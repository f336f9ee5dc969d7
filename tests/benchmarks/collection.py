"""Holds the tests that evalgap collects against `pytest --collect-only`, on the labelled packages.

A test function counts once, whatever its parameters. One that is always skipped or expected to fail is on
neither side. Files that pytest could not import, or that skip themselves here, are left out of both.
pytest runs on a copy, in a sandbox, which needs Linux and root.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from accuracy import LABELS
from corpus import CACHE, checkout
from labeller.sandbox import Sandbox
from suggestions import interpreter

from evalgap.evals.formats.pytest.collection import holds_tests
from evalgap.evals.running.run_file import Job, run_file
from evalgap.evals.running.setup import new_modules
from evalgap.files import Contents, Disk
from evalgap.interpreter.machine import Focus
from evalgap.model import OnRequest
from evalgap.runtime import with_room_to_work

PLUGINS = ["pytest-cov", "pytest-mock"]
PACKAGES = {
    "agentchat-task-agent": ["fastapi", "httpx"],
    "agentic-pr-reviewer": [],
    "ai-flake-sleuth": [],
    "awslabs-aws-location-mcp-server": [],
    "awslabs-memcached-mcp-server": [],
    "bashos": [],
    "corecoder": [],
    "iaccostagent": ["respx"],
    "langclaw": [],
    "mcp-atlassian": ["hypothesis"],
    "okf-agents": [],
    "openai-agents-colony": ["httpx"],
    "pengy": [],
    "pydantic-ai-todo": [],
    "rachel-proxy": [],
    "seele-scholar-agent": [],
    "strands-agents-tools": [],
    "subagents-pydantic-ai": [],
}
"""With what their tests need besides."""


def by_pytest(source, python, environment):
    with tempfile.TemporaryDirectory() as work:
        sandbox, result = Sandbox(source, Path(work), python, environment), Path(work, "collected.json")
        arguments = [
            "-m",
            "pytest",
            "--collect-only",
            "-q",
            "-p",
            "no:cacheprovider",
            "-p",
            "labeller.collected",
        ]
        sandbox.run_python([*arguments, "--rootdir", sandbox.root], 300, COLLECTED=result)
        if not result.exists():
            sys.exit(sandbox.log.read_text(errors="replace")[-2000:])
        return json.loads(result.read_bytes())


def by_evalgap(source):
    """The node id of each test that is not switched off, with what it takes to run it."""
    modules, found = new_modules(Contents(Disk(source))), {}
    for path in modules.codebase.paths:
        if holds_tests(modules.codebase.file(path)):
            for each, trace in run_file(modules, Focus(), Job(path, None), {}, lambda: None).evals:
                if each.is_test and not trace.is_off:
                    found["::".join([path, *each.name.split(".")])] = each.on_request
    return found


def compare(config, python, shows_errors):
    source = checkout(config)
    theirs, ours = (
        by_pytest(source, python, config.get("env", {})),
        with_room_to_work(lambda: by_evalgap(source)),
    )
    running, unread = set(theirs["running"]), tuple(theirs["failed"])
    # A test that waits for a flag or a key is collected or not, as the hook that skips it has it.
    either = {name for name, needs in ours.items() if needs is OnRequest.CONDITION}
    plain = {name for name, needs in ours.items() if not needs and not name.startswith(unread)}
    missed, extra = running - plain - either, plain - running
    for kind, names in {"missed": missed, "extra": extra}.items() if shows_errors else ():
        print(*(f"    {kind}: {name}\n" for name in sorted(names)), sep="", end="")
    return Counter(collected=len(running), missed=len(missed), extra=len(extra), unread=len(unread))


def print_counts(name, counts):
    line = "{collected:6} collected {missed:4} missed {extra:4} extra {unread:4} files left out"
    print(f"{name:34}", line.format_map(counts), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("packages", nargs="*", default=PACKAGES, help="names of labeller configs")
    parser.add_argument(
        "--venvs", type=Path, default=CACHE / "collection", help="where the virtualenvs are kept"
    )
    parser.add_argument("--python", default=sys.executable, help="some packages need 3.12 or later")
    parser.add_argument("--errors", action="store_true", help="show each test on which the two differ")
    options = parser.parse_args()

    pooled = Counter()
    for name in options.packages:
        config = json.loads(next(LABELS.glob(f"**/configs/{name}.json")).read_bytes())
        needs = [*PLUGINS, *PACKAGES.get(name, [])]
        python = interpreter(config, needs, options.venvs.absolute(), options.python)
        pooled.update(counts := compare(config, python, options.errors))
        print_counts(name, counts)
    print_counts("all", pooled)


if __name__ == "__main__":
    main()
