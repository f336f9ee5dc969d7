"""Holds the suggestions for the example agents against the real frameworks.

Each must be complete, resolve its finding, pass beside the example's own tests, and fail once its outcome
is changed. The frameworks are installed in a scratch virtualenv, unless --python has them already.
"""

import argparse
import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

from evalgap.files import Disk
from evalgap.model import BehaviorType, Status
from evalgap.suggestions import offers, suggest
from evalgap.workspace import Workspace

EXAMPLES = sorted(
    each.parent for each in Path(__file__).resolve().parents[2].glob("fixtures/*/pyproject.toml")
)
# The frameworks take seconds to import, so one process does that and forks for each run.
FORKING = """
import importlib, json, os, sys, pytest
libraries, runs = json.loads(sys.argv[1])
for name in libraries:
    importlib.import_module(name)
for folder, arguments in runs:
    if not os.fork():
        os.chdir(folder)
        sys.stdout = open("log", "w", buffering=1)
        os.dup2(sys.stdout.fileno(), 1)
        os._exit(pytest.main(["-q", "-p", "no:cacheprovider", *arguments]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
LIBRARIES = ("crewai", "langgraph.graph", "pydantic_ai")


NEED_A_MODEL = (BehaviorType.RESTRAINT, BehaviorType.INJECTION)


def install(folder):
    projects = [tomllib.loads((each / "pyproject.toml").read_text())["project"] for each in EXAMPLES]
    venv.create(folder)
    wanted = [name for each in projects for name in each["dependencies"]]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", *wanted], check=True
    )
    return folder / "bin/python"


def change_outcome(file, span):
    """Makes each way out that lies in the span give something else."""
    tree = ast.parse(file.read_text())
    for node in ast.walk(tree):
        if span.line <= getattr(node, "lineno", 0) <= span.end_line:
            if isinstance(node, ast.Return):
                node.value = ast.Constant("changed")
            elif isinstance(node, ast.Raise):
                node.exc = ast.Name("NotImplementedError")
            elif isinstance(node, ast.Assign) and node.lineno == span.line:
                node.value = ast.Constant("changed")
    file.write_text(ast.unparse(tree))


def plan(example, scratch):
    """Each run: what it shows, its folder, pytest's arguments, and the exit code that it must have."""
    workspace = Workspace(Disk(example))
    analysis = workspace.analyse()
    for finding in analysis.findings:
        # That an agent leaves a tool alone takes a request for a live model, which is left open.
        own = [each for each in finding.behavior_ids if analysis.behaviors[each].type not in NEED_A_MODEL]
        if not own or not offers(analysis, finding):
            continue
        name = f"{example.name}/{finding.span}"
        preferred, *others = suggest(workspace, analysis, finding)
        closing = (each for each in others if each.complete and "closes no gap" not in each.title)
        for suggestion in (preferred, *closing):
            copy = shutil.copytree(example, tempfile.mkdtemp(dir=scratch), dirs_exist_ok=True)
            Path(copy, suggestion.path).write_text(suggestion.text)
            after = Workspace(Disk(Path(copy))).analyse().assessments
            covered = [each for each in own if after[each].status is Status.COVERED]
            # An eval of the wiring is for the call, and need not take every way out of the tool.
            if not suggestion.complete or not set(own if suggestion is preferred else own[:1]) <= set(
                covered
            ):
                sys.exit(f"{name}: this does not resolve the finding:\n{suggestion.snippet}")
            yield f"{name} passes", copy, [], 0
            tests = re.findall(r"^def (test\w+)", suggestion.snippet, re.MULTILINE)
            for each in covered[1:] or (own if suggestion is preferred else ()):
                span = analysis.behaviors[each].span
                changed = shutil.copytree(copy, tempfile.mkdtemp(dir=scratch), dirs_exist_ok=True)
                change_outcome(Path(changed, span.path), span)
                yield (
                    f"{name} notices a change at {span}",
                    changed,
                    [f"{suggestion.path}::{test}" for test in tests],
                    1,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, help="an interpreter that has the frameworks and pytest")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as scratch:
        python = python or install(Path(scratch, "venv"))
        runs = [run for example in EXAMPLES for run in plan(example, scratch)]
        job = json.dumps([LIBRARIES, [run[1:3] for run in runs]])
        quiet = {"CREWAI_DISABLE_TELEMETRY": "true", "OTEL_SDK_DISABLED": "true"}
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": scratch,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            **quiet,
        }
        codes = subprocess.check_output([python, "-c", FORKING, job], env=environment, cwd=scratch).split()
        wrong = [run for run, code in zip(runs, codes, strict=True) if int(code) != run[3]]
        for claim, folder, *_ in wrong:
            print(f"Not so: {claim}\n{Path(folder, 'log').read_text()}")
    print(f"{len(runs) - len(wrong)} of {len(runs)} runs ended as they should.")
    sys.exit(bool(wrong) or not runs)


if __name__ == "__main__":
    main()
