"""Runs the cases in `cases/frameworks/` with the real libraries, and holds our verdicts against the run.

Each case's tests must pass. Then each `return` and `raise` of its units is changed in turn, as the labeller
of the accuracy benchmark does. A covered one must have run and, when changed, fail a test. One with a finding
must fail none.

A case that says `Not run: REASON` is skipped. The tests that it lists after `Needs a live model:` are left
out of both the scan and the run. One that says `Disagrees: HOW` must fail.

The sandbox needs Linux and root.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "benchmarks")]

from label import run_mutants  # noqa: E402
from labeller.sandbox import Sandbox  # noqa: E402
from labeller.units import find_units  # noqa: E402
from libraries import environment, libraries_imported  # noqa: E402
from test_cases import BLOCK, write_case  # noqa: E402

from evalgap.files import Disk  # noqa: E402
from evalgap.model import BehaviorType, Status, UnitKind  # noqa: E402
from evalgap.workspace import Workspace  # noqa: E402

NOT_RUN = re.compile(r"^Not run: (.*)$", re.MULTILINE)
DISAGREES = re.compile(r"^Disagrees: (.*)$", re.MULTILINE)
LIVE = re.compile(r"^Needs a live model: (.*)$", re.MULTILINE)
BUDGET = 240
"""Seconds for one case."""
CONFIG = {"pytest_args": ["-o", "asyncio_mode=auto", "--timeout=90", "--tb=short"]}


def read_cases():
    for page in sorted((TESTS / "cases" / "frameworks").glob("*.md")):
        shared, *sections = re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for section in sections:
            reason = NOT_RUN.search(section) or NOT_RUN.search(shared)
            for name in re.findall(r"test\w+", " ".join(LIVE.findall(section))):
                section = section.replace(f"def {name}(", f"def live_{name}(")
            yield pytest.param(
                dict(BLOCK.findall(shared) + BLOCK.findall(section)),
                id=f"{page.stem}: {section.splitlines()[0]}",
                marks=[pytest.mark.skip(reason=reason[1])]
                if reason
                else [pytest.mark.xfail(reason=each, strict=True) for each in DISAGREES.findall(section)],
            )


def importing_test(files):
    """For a case with no test, one that only shows that the library accepts its code."""
    modules = (path.removesuffix(".py").replace("/", ".") for path in files if path.endswith(".py"))
    return "def test_imports():\n" + "".join(f"    import {each}\n" for each in modules)


def labelled_sites(source, units, python, work):
    """Each `return` and `raise` in these units, with what the tests were seen to do with it."""
    kinds = {f"{each.span.path}::{each.symbol.replace('.<locals>', '')}": each.kind.value for each in units}
    _, sites = find_units(source, {"extra": kinds})
    # The library's byte code is compiled once, when it is installed.
    sandbox = Sandbox(source, work, python, {"PYTHONPYCACHEPREFIX": None})
    result = run_mutants(sandbox, CONFIG, sites, BUDGET)
    assert result["incomplete_files"] == [], "a test does not pass"
    return [site | verdict for site, verdict in zip(sites, result["verdicts"], strict=True)]


def disagreements(analysis, units, sites):
    guardrails = {each.id for each in units if each.kind is UnitKind.GUARDRAIL}
    found = {each for finding in analysis.findings for each in finding.behavior_ids}
    behaviors = [each for each in analysis.behaviors.values() if each.unit_id]
    sharing = Counter((each.span.path, each.span.line) for each in behaviors)
    for behavior in behaviors:
        span, is_unit = behavior.span, behavior.id == behavior.unit_id
        own = [
            each
            for each in sites
            if (each["path"], each["unit_line" if is_unit else "line"]) == span_start(span)
        ]
        labels = {each["label"] for each in own}
        is_covered = analysis.assessments[behavior.id].status is Status.COVERED
        # No change that is tried makes a refusal of the value by which a guardrail lets a run go on.
        lets_through = behavior.unit_id in guardrails and behavior.type is BehaviorType.CONDITIONAL_BRANCH
        unearned = {"never_run"} if lets_through else {"never_run", "run_unchecked"}
        # A unit may also be verified by its effects, or by running to its end.
        if is_covered and not is_unit and labels and labels <= unearned:
            yield f"{span} is covered, but {labels.pop()}"
        # A statement that picks one of several outcomes is verified if any of them is.
        if behavior.id in found and "verified" in labels and (is_unit or sharing[span_start(span)] == 1):
            yield f"{span} has a finding, but is verified"


def span_start(span):
    return span.path, span.line


@pytest.mark.parametrize("files", read_cases())
def test_verdicts(files, tmp_path, cache):
    source, work = tmp_path / "source", tmp_path / "work"
    write_case(source, files)
    workspace = Workspace(Disk(source))
    analysis = workspace.analyse()
    if not any("def test" in text for text in files.values()):
        (source / "test_imports.py").write_text(importing_test(files))
    work.mkdir()
    python = environment(libraries_imported(files), cache)
    units = [each.unit for each in workspace.catalog.units.values()]
    assert list(disagreements(analysis, units, labelled_sites(source, units, python, work))) == []
