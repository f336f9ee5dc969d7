"""Runs the pages in `styles/`: many ways to test one tool, each with its verdict.

A heading reads `## OUTCOME VERDICT: title`. The outcome is the tool's `raise`, its `error` or its `success`.
It is `covered`, in `doubt`, or a `gap`, and `idle` is a gap whose test has a finding too. A block with no
path is `tests/test_it.py`, after the usual imports. pytest itself confirms each verdict but `doubt`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evalgap.files import Disk
from evalgap.model import Code, Status
from evalgap.workspace import Workspace

TOOL = '''import logging

from langchain_core.tools import tool

logger = logging.getLogger("loans")


@tool
def renew(weeks: int) -> dict:
    """Renew a loan."""
    if weeks > 4:
        raise ValueError("four weeks at most")
    if weeks < 1:
        logger.warning("refused")
        return {"ok": False, "error": "one week at least"}
    return {"ok": True, "due": f"in {weeks} weeks"}
'''
UNTESTED = "from langchain_core.tools import tool\n\n@tool\ndef delete_card(): ...\n"
OUTCOMES = {
    "raise": 'raise ValueError("four',
    "error": 'return {"ok": False',
    "success": 'return {"ok": True',
}
IMPORTS = "import asyncio, unittest, pytest\nfrom library.loans import renew\n"
LIBRARY = """class tool:
    def __init__(self, func): self.func, self.name = func, func.__name__
    def invoke(self, given):
        if type(given.get("weeks")) is not int: raise ValueError("refused by the schema")
        return self.func(**given)
    async def ainvoke(self, given): return self.func(**given)
"""
PASSES = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
BLOCK = re.compile(r"^```\w* *(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read_cases():
    for page in sorted(Path(__file__).with_name("styles").glob("*.md")):
        for section in re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            outcome, verdict, title = re.match(r"(\w+) (\w+): (.*)", section).groups()
            files = {
                path or "tests/test_it.py": IMPORTS * (not path) + text.replace("$TOOL\n", TOOL)
                for path, text in BLOCK.findall(section)
            }
            if "$TOOL" not in section:
                files = {"library/__init__.py": "", "library/loans.py": TOOL} | files
            yield pytest.param(outcome, verdict, files, id=f"{page.stem}: {title}")


CASES = list(read_cases())


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def place_of(outcome, files):
    """In the first file that has the tool."""
    path = next(path for path, text in files.items() if TOOL in text)
    return path, files[path].partition(OUTCOMES[outcome])[0].count("\n") + 1


@pytest.mark.parametrize(("outcome", "verdict", "files"), CASES)
@pytest.mark.parametrize("read_everything", [True, False])
def test_verdict(tmp_path, outcome, verdict, files, read_everything):
    write(tmp_path, files | {"cards.py": UNTESTED})
    analysis = Workspace(Disk(tmp_path), read_everything=read_everything).analyse()
    by_place = {(each.span.path, each.span.line): key for key, each in analysis.behaviors.items()}
    assessment = analysis.assessments[by_place[place_of(outcome, files)]]
    found = "covered" if assessment.status is Status.COVERED else "gap" if assessment.is_certain else "doubt"
    if any(each.code is Code.IDLE_EVAL for each in analysis.findings):
        found = "idle" if found == "gap" else f"{found} and idle"
    assert found == verdict, assessment.reason
    assert any(each.span.path == "cards.py" for each in analysis.findings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "verdict", "files"), [each for each in CASES if each.values[1] != "doubt"]
)
def test_pytest_agrees(tmp_path, outcome, verdict, files):
    """The suite passes, and fails once the outcome is altered just if that is covered."""

    def run():
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            "-ppytest_asyncio.plugin",
        ]
        command += ["-o", "asyncio_default_fixture_loop_scope=function"]
        settings = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )

    write(tmp_path, files | {"site/langchain_core/tools.py": LIBRARY})
    if "ModuleNotFoundError" in (before := run()).stdout + before.stderr:
        pytest.skip("it needs a library, or its project to be installed")
    assert before.returncode in PASSES, before.stdout
    path, _ = place_of(outcome, files)
    start = OUTCOMES[outcome]
    altered = files[path].replace(start, f"return {{'ok': {outcome == 'error' or None}}}; {start}")
    write(
        tmp_path,
        {path: altered.replace('logger.warning("refused")', "pass") if outcome == "error" else altered},
    )
    assert (run().returncode not in PASSES) == (verdict == "covered")
