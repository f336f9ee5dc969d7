"""Drafts the unit tests for the findings of some thinned packages, and runs the complete ones.

    complete   of the findings that are offered a unit test: nothing is left open, for any of its outcomes
    work       of the complete: every test passes unedited, and together they execute every flagged line
    resolve    of the complete: with it inserted, a scan has all of the finding's behaviours as covered
    lint       of the complete: Ruff, with the package's settings and `I`, finds nothing new in its file
    harmless   of the complete: no test writes outside a temporary folder, starts a process or uses a socket,
               either as the code is or with its guard broken. The benchmark fails unless all are.
               What a module does as it is imported is left out if the package's own suite imports it.

Each package is installed in a virtualenv of its own on first use, with this Python or the one given.
The tests run on a copy in the labeller's sandbox, which needs Linux and root.
"""

import argparse
import hashlib
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from accuracy import LABELS, print_row
from broken_guards import break_guards
from corpus import CACHE, checkout
from labeller.sandbox import Sandbox

from evalgap.files import Disk
from evalgap.model import BehaviorType, Status
from evalgap.suggestions import suggest
from evalgap.suggestions.available import unit_test_title
from evalgap.workspace import Workspace

STRANDS_EXTRAS = "a2a-client,diagram,elasticsearch-memory,mem0-memory,mongodb-memory,rss,twelvelabs"
PACKAGES = {
    "agentchat-task-agent": [],
    "agentic-pr-reviewer": [],
    "awslabs-aws-location-mcp-server": [],
    "awslabs-memcached-mcp-server": [],
    "bashos": [],
    "birdie-agent": [],
    "corecoder": [],
    "crewai-tools": [],
    "duelyst-ai-core": [],
    "gemcode": [],
    "iaccostagent": ["respx"],
    "langclaw": ["langchain-community"],
    "mcp-atlassian": [],
    "mia-agent": ["respx"],
    "mycode-coding-agent": [],
    "okf-agents": [],
    "openai-agents-colony": [],
    "perplexity-at-home": [],
    "pydantask": [],
    "pydantic-ai-todo": [],
    "pydantic-ai-toolsets": ["pydantic-ai<2"],
    "rachel-proxy": [],
    "seele-scholar-agent": ["pytest-mock", "respx"],
    "strands-agents-tools": [
        f"strands-agents-tools[{STRANDS_EXTRAS}]",
        "nest-asyncio",
        "psutil",
        "responses",
    ],
    "subagents-pydantic-ai": [],
}
"""Each with what its own tests need besides."""
NEED_A_MODEL = (BehaviorType.RESTRAINT, BehaviorType.INJECTION)
"""Folded into a tool's finding, these have suggestions of their own."""
FIGURES = {
    "complete": "findings",
    "work": "complete",
    "resolve": "complete",
    "lint": "complete",
    "harmless": "complete",
}


def interpreter(config, needs, folder, python):
    venv = folder / "{package}-{version}".format_map(config)
    if not venv.exists():
        wanted = [
            "{package}=={version}".format_map(config),
            "pytest",
            "pytest-asyncio",
            "pytest-timeout",
            *needs,
        ]
        try:
            subprocess.run([python, "-m", "venv", venv], check=True)
            subprocess.run([venv / "bin/python", "-m", "pip", "install", "--quiet", *wanted], check=True)
        except subprocess.CalledProcessError:
            shutil.rmtree(venv, ignore_errors=True)
            raise
    return venv / "bin/python"


def sampled(analysis, size):
    """The same ones every time."""
    findings = [each for each in analysis.findings if unit_test_title(analysis, each)]
    return sorted(findings, key=lambda each: hashlib.sha256(each.id.encode()).digest())[:size]


def lint_codes(source, path, text):
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--no-cache",
        "--extend-select=I",
        "--output-format=json",
    ]
    run = subprocess.run(
        [*command, "--stdin-filename", path], input=text, cwd=source, capture_output=True, text=True
    )
    return Counter(each["code"] for each in json.loads(run.stdout))


def drafted(source, counts, seconds, options):
    """Each complete suggestion, with its finding and the spans that it has to execute."""
    workspace = Workspace(Disk(source))
    for finding in sampled(workspace.analyse(), options.sample):
        analysis, start = workspace.analyse(), time.process_time()
        offered = suggest(workspace, analysis, finding, limit=1)
        seconds.append(time.process_time() - start)
        own = [each for each in finding.behavior_ids if analysis.behaviors[each].type not in NEED_A_MODEL]
        counts["findings"] += 1
        if options.errors and not (offered and offered[0].complete):
            print(f"--- open: {finding.span}", *(each.snippet for each in offered), sep="\n")
        if offered and offered[0].complete:
            path, text = offered[0].path, offered[0].text
            before = "" if offered[0].creates_file else workspace.contents.text(path)
            new = lint_codes(source, path, text) - lint_codes(source, path, before)
            counts["lint"] += not new
            if new and options.errors:
                print(f"--- {', '.join(new)}: {finding.span}\n{offered[0].snippet}")
            workspace.set_buffer(offered[0].path, offered[0].text)
            after = workspace.analyse().assessments
            counts["resolve"] += all(after[each].status is Status.COVERED for each in own)
            workspace.set_buffer(offered[0].path, None)
            flagged = own[1:] or own
            yield offered[0], finding, [analysis.behaviors[each].span for each in flagged]


def run_tests(sandbox, suggestions):
    """Each suggestion goes in a copy of its file, beside it, so that all can run in one process.

    Gives the results of each one's tests by their ids, and the effects that were stopped.
    """
    wanted = {}
    for number, suggestion in enumerate(suggestions):
        path = f"{suggestion.path.removesuffix('.py')}_{number}.py"
        (sandbox.root / path).parent.mkdir(parents=True, exist_ok=True)
        (sandbox.root / path).write_text(suggestion.text, encoding="utf-8")
        wanted[path] = re.findall(r"^(?:async )?def (\w+)", suggestion.snippet, re.MULTILINE)
    tests, results = sandbox.work / "tests.json", sandbox.work / "results.json"
    tests.write_text(json.dumps(wanted))
    effects = sandbox.work / "effects"
    effects.write_text("")
    results.unlink(missing_ok=True)
    for plugin in ("executed_lines.py", "audited_effects.py"):
        shutil.copy(Path(__file__).with_name(plugin), sandbox.work / "plugin")
    options = [
        "-p",
        "executed_lines",
        "-p",
        "audited_effects",
        "-p",
        "no:cacheprovider",
        "-o",
        "addopts=",
        "--timeout=120",
        "--tb=short",
    ]
    arguments = ["-m", "pytest", "-q", "--rootdir=.", "--continue-on-collection-errors", *options, *wanted]
    files = {"AUDITED_EFFECTS": effects, "SUITE_MODULES": sandbox.work / "modules"}
    sandbox.run_python(arguments, 900, WANTED_TESTS=tests, TEST_RESULTS=results, **files)
    if not results.exists():
        sys.exit(sandbox.log.read_text(errors="replace")[-4000:])
    found = json.loads(results.read_bytes())
    own = [{test: each for test, each in found.items() if test.partition("::")[0] == path} for path in wanted]
    return own, effects.read_text().splitlines()


def executes(lines, span):
    return any(f"{span.path}:{line}" in lines for line in range(span.line, span.end_line + 1))


def effects_without_guards(sandbox, complete, results):
    guards = {
        test: [span for span in spans if executes(each["lines"], span)]
        for (*_, spans), own in zip(complete, results, strict=True)
        for test, each in own.items()
    }
    break_guards(sandbox.root, guards)
    return run_tests(sandbox, [each for each, *_ in complete])[1]


def fault_in(results, spans):
    executed = {line for each in results for line in each["lines"]}
    missed = (f"does not execute {span}" for span in spans if not executes(executed, span))
    return next((each["problem"] for each in results if each["problem"]), next(missed, None))


def modules_of_the_suite(sandbox, config):
    """Collects the package's own tests, which runs none, and notes the files that this imports."""
    script = (
        "import pathlib, sys, pytest; pytest.main(sys.argv[2:]); pathlib.Path(sys.argv[1]).write_text("
        "'\\n'.join(str(vars(each).get('__file__')) for each in list(sys.modules.values())"
        " if type(each) is type(sys)))"
    )
    options = [
        "--collect-only",
        "-qq",
        "-p",
        "no:cacheprovider",
        "-o",
        "addopts=",
        *config.get("pytest_args", []),
    ]
    sandbox.run_python(["-c", script, sandbox.work / "modules", *options], 900)


def measure(config, python, seconds, options):
    counts, source = Counter(), checkout(config, "thinned")
    complete = list(drafted(source, counts, seconds, options))
    counts["complete"] = len(complete)
    if not complete:
        return counts
    with tempfile.TemporaryDirectory() as work:
        sandbox = Sandbox(source, Path(work), python, config.get("env", {}))
        modules_of_the_suite(sandbox, config)
        results, effects = run_tests(sandbox, [each for each, *_ in complete])
        effects += effects_without_guards(sandbox, complete, results)
    for each in dict.fromkeys(effects):
        print(f"stopped: {each}")
    for (suggestion, finding, spans), own in zip(complete, results, strict=True):
        fault = fault_in(own.values(), spans)
        counts["harmless"] += not any(
            each.startswith(("collection ", *(f"{test} " for test in own))) for each in effects
        )
        counts["work"] += fault is None
        if fault and options.errors:
            print(f"--- {finding.span}\n{suggestion.snippet}{fault}\n")
    return counts


def print_counts(name, counts):
    shares = [(counts[figure], counts[whole]) for figure, whole in FIGURES.items()]
    print_row(name, [f"{part}/{whole} {part / whole:4.0%}" if whole else "-" for part, whole in shares])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("packages", nargs="*", default=PACKAGES, help="names of labeller configs")
    parser.add_argument("--venvs", type=Path, default=CACHE / "venvs", help="where the virtualenvs are kept")
    parser.add_argument("--python", default=sys.executable, help="some packages need 3.12 or later")
    parser.add_argument("--sample", type=int, help="take this many of each package's findings, not all")
    parser.add_argument("--errors", action="store_true", help="show each suggestion that falls short")
    options = parser.parse_args()

    print_row("", FIGURES)
    pooled, seconds = Counter(), []
    for name in options.packages:
        config = json.loads(next(LABELS.glob(f"**/configs/{name}.json")).read_bytes())
        python = interpreter(config, PACKAGES.get(name, []), options.venvs.absolute(), options.python)
        counts = measure(config, python, seconds, options)
        pooled += counts
        print_counts(name, counts)
    print_counts("all", pooled)
    print(f"CPU seconds for a finding: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")
    if pooled["harmless"] < pooled["complete"]:
        sys.exit("Some complete suggestions are not harmless.")


if __name__ == "__main__":
    main()
