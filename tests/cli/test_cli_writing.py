import errno
import os
import subprocess

import pytest
from sample_repo import COMMAND, RAISE, TOOLS

from evalgap_server.cli import explain

TESTS = "tests/test_tools.py"


@pytest.mark.parametrize("has_tests", [True, False])
@pytest.mark.slow
def test_parallel_writers_keep_each_others_tests(repo, has_tests):
    names = [f"city_{letter}" for letter in "abcd"]
    tool = '\n\n@tool\ndef {0}(name: str) -> str:\n    """Say it."""\n    return "{0}"\n'
    repo.write({"shop/tools.py": TOOLS + "".join(map(tool.format, names))})
    if not has_tests:
        (repo.root / TESTS).unlink()
    commands = [[*COMMAND, "suggest", repo.finding(name)["id"], "--write"] for name in names]
    for writer in [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in commands]:
        assert "closes the finding" in writer.communicate()[0]
    assert set(repo.gaps()).isdisjoint(names)


def test_an_eval_is_drafted_again_if_its_file_changes_first(repo, monkeypatch):
    def edit_first(project):
        monkeypatch.setattr(explain, "keep_history", lambda project: None)
        repo.write({TESTS: repo.read(TESTS) + "\n\ndef test_other():\n    assert refund\n"})

    monkeypatch.setattr(explain, "keep_history", edit_first)
    assert "closes the finding" in repo.ok("suggest", RAISE, "--write")
    assert "def test_other" in repo.read(TESTS)


def test_the_file_keeps_its_identity(repo):
    """Its owner, mode and hard links all belong to the inode."""
    os.link(repo.root / TESTS, repo.root / "linked.txt")
    before = repo.snapshot()
    repo.ok("suggest", RAISE, "--write")
    assert repo.snapshot().keys() == before.keys()
    assert (repo.root / TESTS).samefile(repo.root / "linked.txt")
    assert "pytest.raises" in repo.read("linked.txt")


def test_a_failed_write_leaves_the_old_text(repo, monkeypatch):
    def fail_once(descriptor):
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        raise OSError(errno.ENOSPC, "No space left on device")

    before = repo.read(TESTS)
    monkeypatch.setattr(os, "fsync", fail_once)
    assert "No space left" in repo.run("suggest", RAISE, "--write").err
    assert repo.read(TESTS) == before


@pytest.mark.parametrize(
    ("setting", "written"),
    [
        (f"addopts = --ignore={TESTS}", "tests/test_tools_2.py"),
        ("python_files = check_*.py", "tests/check_tools.py"),
    ],
)
def test_an_eval_goes_in_a_file_that_pytest_collects(repo, setting, written):
    repo.write({"pytest.ini": f"[pytest]\n{setting}"})
    assert repo.ok("suggest", RAISE, "--write").startswith(f"Wrote {written}:")
    assert "refund" not in repo.gaps()
