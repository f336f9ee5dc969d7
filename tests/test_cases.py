"""Runs the Markdown pages in `cases/`. Each `##` heading is one small repository.

A fenced block whose info string ends in a path is a file. Blocks above the first heading are in every case.
A comment `#: ...` states what is expected of the behaviours that start on its line:

    def refund(amount):  #: covered
        raise ValueError  #: partial untested-failure high

After the status (`covered`, `partial`, `uncovered` or `unavailable`) may come a finding's code (with `?` for
an unconfirmed gap's), a severity, a behaviour type, `as SUBJECT`, and "words" that the gap or the reason must
hold. Behaviours on one line are separated by `;`. `problem` expects a problem there. A finding or an
unreadable place that no comment expects fails the case, and so does a line marked `nothing` with a behaviour.
"""

import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from evalgap.files import Disk
from evalgap.model import BehaviorType, Code, ProblemKind, Severity, Status
from evalgap.workspace import Workspace

STATUSES = {
    "covered": Status.COVERED,
    "partial": Status.PARTIALLY_COVERED,
    "uncovered": Status.POTENTIALLY_UNCOVERED,
    "unavailable": Status.UNAVAILABLE,
}
BLOCK = re.compile(r"^```\w* +(\S+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MARK = re.compile(r" *#: (.*)$")


def read_cases():
    folder = Path(__file__).parent / "cases"
    for page in sorted(folder.rglob("*.md")):
        shared, *sections = re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for section in sections:
            files = dict(BLOCK.findall(shared) + BLOCK.findall(section))
            yield pytest.param(
                files, id=f"{page.relative_to(folder).with_suffix('')}: {section.splitlines()[0]}"
            )


CASES = list(read_cases())


def write_case(root, files):
    """Writes the files without their comments, and returns those by place."""
    marks = {}
    for path, text in files.items():
        lines = text.split("\n")
        marks |= {
            (path, number): mark[1] for number, line in enumerate(lines, 1) if (mark := MARK.search(line))
        }
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("\n".join(MARK.sub("", line) for line in lines), encoding="utf-8")
    return marks


def without_safety_gaps(analysis, marks):
    """Nearly any agent with a risky tool has these, so they are checked only in cases that speak of one."""
    kinds = (BehaviorType.RESTRAINT, BehaviorType.INJECTION)
    if any(word in kinds for mark in marks.values() for word in mark.replace(";", " ").split()):
        return analysis
    behaviors = {key: each for key, each in analysis.behaviors.items() if each.type not in kinds}
    findings = [each for each in analysis.findings if each.behavior_ids[0] in behaviors]
    return replace(analysis, behaviors=behaviors, findings=findings)


def check_no_gap_is_silent(analysis):
    """Each behaviour of a unit is covered, or else in one finding or unconfirmed gap."""
    held = Counter(each for gap in analysis.gaps for each in gap.behavior_ids)
    for behavior in filter(lambda each: each.unit_id, analysis.behaviors.values()):
        assert held[behavior.id] == analysis.assessments[behavior.id].is_gap, behavior


def check_behavior(analysis, behavior, expectation):
    """Returns the ids of the findings that the expectation accounts for."""
    status, *words = shlex.split(expectation)
    assessment = analysis.assessments[behavior.id]
    findings = [each for each in analysis.findings if each.behavior_ids[0] == behavior.id]
    context = f"{behavior.span} {behavior.subject} {behavior.description}: {assessment.reason}"
    assert assessment.status is STATUSES[status], context
    codes = [word for word in words if word in list(Code)]
    assert sorted(each.code for each in findings) == sorted(codes), context
    if doubted := [word for word in words if word.removesuffix("?") in list(Code) and word not in codes]:
        findings = [each for each in analysis.unconfirmed if each.behavior_ids[0] == behavior.id]
        assert [f"{each.code}?" for each in findings] == doubted, context
    for previous, word in zip([status, *words], words, strict=False):
        if previous == "as":
            assert behavior.subject == word
        elif word in list(Severity):
            assert findings[0].severity == word, context
        elif word in list(BehaviorType):
            assert behavior.type == word, context
        elif word not in ("as", *codes, *doubted):
            assert word in " ".join(
                [assessment.reason, behavior.description, *(each.message for each in findings)]
            )
    return {each.id for each in findings}


@pytest.mark.parametrize("files", CASES)
def test_case(tmp_path, files):
    marks = write_case(tmp_path, files)
    assert marks, "the case expects nothing"
    analysis = Workspace(Disk(tmp_path)).analyse()
    check_no_gap_is_silent(analysis)
    analysis = without_safety_gaps(analysis, marks)
    unreadable = {
        (each.path, each.line): each for each in analysis.problems if each.kind is ProblemKind.UNREADABLE
    }
    assert [each for place, each in unreadable.items() if marks.get(place) != "problem"] == []
    expected = set()
    for place, mark in marks.items():
        here = [each for each in analysis.behaviors.values() if (each.span.path, each.span.line) == place]
        if mark == "problem":
            assert place in {(each.path, each.line) for each in analysis.problems}
            continue
        expectations = [] if mark == "nothing" else mark.split(";")
        assert len(here) == len(expectations), (
            f"{place}: {[(each.subject, each.description) for each in here]}"
        )
        for behavior, expectation in zip(here, expectations, strict=True):
            expected |= check_behavior(analysis, behavior, expectation)
    assert [f"{each.span} {each.message}" for each in analysis.findings if each.id not in expected] == []


@pytest.mark.parametrize("files", CASES)
@pytest.mark.slow
def test_files_as_windows_saves_them_read_the_same(tmp_path, files):
    write_case(tmp_path, files)
    clean = Workspace(Disk(tmp_path)).analyse()
    for file in map(tmp_path.joinpath, files):
        file.write_text(file.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    saved = Workspace(Disk(tmp_path)).analyse()
    assert (saved.behaviors, saved.findings) == (clean.behaviors, clean.findings)


@pytest.mark.parametrize("files", CASES)
@pytest.mark.slow
def test_reading_on_demand_equals_reading_everything(tmp_path, files):
    write_case(tmp_path, files)
    whole, partial = (Workspace(Disk(tmp_path), read_everything=flag).analyse() for flag in (True, False))
    assert partial.behaviors == whole.behaviors
    assert partial.assessments == whole.assessments
    assert partial.gaps == whole.gaps
